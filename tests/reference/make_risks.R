# Writes risks.json. Run from this folder: Rscript make_risks.R
#
# A case has the risk at each value, and the covariance of those risks. They come from predict() on copies of
# the table, with a numerical Jacobian; the survey's come from svypredmeans.

suppressMessages({library(survey); library(sandwich); library(MASS)})
tight <- glm.control(epsilon = 1e-14, maxit = 100)
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
ohio <- read.csv("../../examples/ohio.csv")

standardised <- function(fit, table, column, values, covariance = vcov(fit)) {
  risks <- function(coefficients) {
    fit$coefficients <- coefficients
    sapply(values, function(value) {
      table[[column]][] <- value
      mean(predict(fit, table, type = "response"))
    })
  }
  jacobian <- sapply(seq_along(coef(fit)), function(place) {
    step <- replace(0 * coef(fit), place, 1e-4 * sqrt(covariance[place, place]))
    (risks(coef(fit) + step) - risks(coef(fit) - step)) / (2 * step[place])
  })
  list(risks = unname(risks(coef(fit))), covariance = unname(jacobian %*% covariance %*% t(jacobian)))
}
# A second fit from the optimum takes the covariance there.
logistic <- function(formula, table) {
  glm(formula, binomial, table, control = tight, start = coef(glm(formula, binomial, table, control = tight)))
}

fit <- logistic(low ~ race * smoke + log(lwt) + age + I(age^2), births)
wheeze <- logistic(resp ~ smoke + age, ohio)
nhanes <- read.csv("survey/nhanes.csv", stringsAsFactors = TRUE)
design <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = nhanes)
design <- subset(design, !is.na(HI_CHOL))
margins <- svypredmeans(svyglm(HI_CHOL ~ agecat + RIAGENDR, design, family = quasibinomial, control = tight), ~factor(race))
order <- order(names(coef(margins)))

weights <- model.matrix(fit)[1, ] * 0
weights[c("smoke", "racewhite", "racewhite:smoke", "log(lwt)")] <- c(1, 1, 1, log(100 / 150))

jsonlite::write_json(list(
  race = standardised(fit, births, "race", levels(births$race)),
  smoke = standardised(fit, births, "smoke", 0:1),
  age = standardised(fit, births, "age", c(25, 18, 35)),
  clustered = standardised(wheeze, ohio, "smoke", 0:1, vcovCL(wheeze, ohio$id, type = "HC0")),
  survey = list(risks = unname(coef(margins))[order], covariance = unname(vcov(margins))[order, order]),
  contrast = list(estimate = sum(weights * coef(fit)), variance = drop(weights %*% vcov(fit) %*% weights)),
  covariance = list(terms = names(coef(fit)), matrix = unname(vcov(fit)))
), "risks.json", digits = 12, auto_unbox = TRUE)
