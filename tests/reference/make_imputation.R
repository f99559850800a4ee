# Writes imputation.json. Run from this folder: Rscript make_imputation.R
#
# Gaps are made in the birth weights, and mice fills them. `gaps` has each column's rows, counted from 0, and
# `imputed` its values there in each completed table. The rest is mice's pooling of the fits to those tables.
# D1 needs the package mitml.

suppressMessages(library(mice))
tight <- glm.control(epsilon = 1e-14, maxit = 100)
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)[c("low", "age", "lwt", "race", "smoke")]
set.seed(18)
for (column in c("lwt", "race", "smoke")) births[runif(nrow(births)) < 0.1 + 0.15 * births$low, column] <- NA
imputed <- mice(births, m = 7, printFlag = FALSE)
tables <- complete(imputed, "all")

# A second fit from the optimum takes the covariance there.
fits <- function(formula) as.mira(lapply(tables, function(table) {
  glm(formula, binomial, table, control = tight, start = coef(glm(formula, binomial, table, control = tight)))
}))
test <- function(larger, smaller) {
  result <- D1(fits(larger), fits(smaller))$result
  list(statistic = result[1], df = result[2], denominator_df = result[3], p_value = result[4])
}
formula <- low ~ age + log(lwt) + race + smoke
whole <- fits(formula)
pooled <- pool(whole)
table <- summary(pooled, conf.int = TRUE)

# An average over the rows, with its variance by a numerical delta method, pooled by pool.scalar.
pooled_average <- function(average) {
  each <- mapply(function(fit, table) {
    at <- function(coefficients) average(`[[<-`(fit, "coefficients", coefficients), table)
    gradient <- sapply(seq_along(coef(fit)), function(place) {
      step <- replace(0 * coef(fit), place, 1e-5)
      (at(coef(fit) + step) - at(coef(fit) - step)) / 2e-5
    })
    c(at(coef(fit)), gradient %*% vcov(fit) %*% gradient)
  }, getfit(whole), tables)
  result <- pool.scalar(each[1, ], each[2, ], n = nrow(births), k = nrow(table))
  list(estimate = result$qbar, std_error = sqrt(result$t), df = result$df)
}
risk <- function(fit, table, value) mean(predict(fit, transform(table, smoke = value), type = "response"))

incomplete <- c("lwt", "race", "smoke")
jsonlite::write_json(list(
  gaps = lapply(births[incomplete], function(column) which(is.na(column)) - 1),
  imputed = lapply(imputed$imp[incomplete], function(values) unname(lapply(values, as.vector))),
  coefficients = list(
    estimate = table$estimate, std_error = table$std.error, df = table$df, p_value = table$p.value,
    lower = table$`2.5 %`, upper = table$`97.5 %`, missing_information = pooled$pooled$fmi
  ),
  effects = list(
    age = test(formula, update(formula, ~ . - age)),
    `log(lwt)` = test(formula, update(formula, ~ . - log(lwt))),
    race = test(formula, update(formula, ~ . - race)),
    smoke = test(formula, update(formula, ~ . - smoke))
  ),
  whole_model = test(formula, low ~ 1),
  nested = test(formula, low ~ age + log(lwt)),
  crude_smoke = summary(pool(fits(low ~ smoke)), conf.int = TRUE)[2, c("estimate", "2.5 %", "97.5 %")] |> unlist() |> unname(),
  risk = pooled_average(function(fit, table) risk(fit, table, 1)),
  difference = pooled_average(function(fit, table) risk(fit, table, 1) - risk(fit, table, 0)),
  versions = sapply(c("mice", "mitml"), function(name) as.character(packageVersion(name)), simplify = FALSE)
), "imputation.json", digits = 12, auto_unbox = TRUE)
