# Writes additive.json: mgcv's gam(method = "REML") on public tables.
# Run from this folder: Rscript make_additive.R
#
# A curve is given at its column's deciles, less its mean over the rows. mgcv's bases are thin-plate splines,
# so another program's curves can only be expected to lie within these bands.

suppressPackageStartupMessages(library(mgcv))

reference <- function(file, data, outcome, event, curves, plain, link = "logit") {
  formula <- paste(outcome, "~", paste(c(sprintf("s(%s)", curves), plain), collapse = " + "))
  data[[outcome]] <- data[[outcome]] == event
  model <- gam(as.formula(formula), binomial(link), data, method = "REML")
  curve <- function(name) {
    rows <- data[rep(1, 9), ]
    rows[[name]] <- quantile(data[[name]], 1:9 / 10, names = FALSE)
    found <- predict(model, rows, type = "terms", se.fit = TRUE, unconditional = TRUE)
    term <- sprintf("s(%s)", name)
    list(value = rows[[name]], effect = unname(found$fit[, term]), std_error = unname(found$se.fit[, term]))
  }
  slopes <- summary(model)$p.table[-1, , drop = FALSE]
  list(
    file = file, formula = formula, arguments = list(event = event, link = link, missing = "drop"),
    curves = sapply(curves, curve, simplify = FALSE),
    estimate = I(unname(slopes[, 1])), std_error = I(unname(slopes[, 2]))
  )
}

credit <- read.csv("../../examples/credit.csv", na.strings = c("", "NA"))
credit_curves <- c("Seniority", "Time", "Age", "Expenses", "Amount", "Price")
mroz <- read.csv("data/mroz.csv")
titanic <- na.omit(read.csv("data/titanic.csv", na.strings = c("", "NA")))

cases <- list(
  credit = reference("../../examples/credit.csv", credit, "Status", "bad", credit_curves, "Records"),
  mroz = reference("data/mroz.csv", mroz, "lfp", "yes", c("age", "inc"), c("k5", "wc")),
  pima = reference("data/pima.csv", read.csv("data/pima.csv"), "type", "Yes", c("glu", "age", "bmi"), "ped"),
  titanic = reference("data/titanic.csv", titanic, "survived", "yes", "age", c("sex", "passengerClass"), "probit")
)
versions <- list(R = as.character(getRversion()), mgcv = as.character(packageVersion("mgcv")))
jsonlite::write_json(list(versions = versions, cases = cases), "additive.json", auto_unbox = TRUE, digits = 8, pretty = TRUE)
