# Writes clusters.json: clubSandwich's CR2, with Satterthwaite's t and the HTZ test.
# Run from this folder: Rscript make_clusters.R
#
# Frequencies are expanded into repeated rows. `effects` has only the terms that lie in no interaction.

source("R/cases.R")
suppressMessages(library(clubSandwich))

case <- function(file, formula, cluster, link = "logit", joint = TRUE, ...) {
  list(file = file, formula = formula, arguments = list(cluster = cluster, link = link, ...), joint = joint)
}

cases <- list(
  ohio = case("../../examples/ohio.csv", "resp ~ age + smoke", "id", event = 1),
  bacteria = case("data/bacteria.csv", "y ~ trt + week", "ID", event = "y"),
  bacteria_interaction = case("data/bacteria.csv", "y ~ trt * week", "ID", event = "y"),
  bacteria_cloglog = case("data/bacteria.csv", "y ~ trt + week", "ID", "cloglog", event = "y"),
  cowles = case("data/cowles.csv", "volunteer ~ sex + extraversion + neuroticism", "neuroticism", event = "yes"),
  mroz_probit = case("data/mroz.csv", "lfp ~ k5 + age + wc + inc", "k618", "probit", event = "yes"),
  admissions = case("data/admissions.csv", "Admit ~ Gender", "Dept", event = "Admitted", weights = "Freq"),
  # Each cluster has an indicator of its own, which makes the adjustment singular.
  birthwt_indicators = case("data/birthwt.csv", "low ~ lwt + smoke + race", "race", joint = FALSE, event = 1)
)

htz <- function(model, covariance, columns) {
  test <- Wald_test(model, constrain_zero(columns, coef(model)), covariance, test = "HTZ")
  list(df = test$df_num, statistic = test$Fstat, denominator_df = test$df_denom, p_value = test$p_val)
}

t_rows <- function(table, estimate, names) {
  rows <- lapply(seq_len(nrow(table)), function(row) {
    error <- table$SE[row]
    list(
      estimate = estimate[row], std_error = error, df = table$df[row],
      p_value = 2 * pt(-abs(estimate[row] / error), table$df[row]), lower = table$CI_L[row], upper = table$CI_U[row]
    )
  })
  setNames(rows, names)
}

values_of <- function(case) {
  prepared <- prepare(case)
  rows <- prepared$rows
  family <- binomial(case$arguments$link)
  model <- glm(prepared$formula, family, rows, control = TIGHT)
  # A second fit takes its weights at the optimum, and not a step before it.
  model <- glm(prepared$formula, family, rows, start = coef(model), control = TIGHT)
  covariance <- vcovCR(model, rows[[case$arguments$cluster]], "CR2")
  intervals <- conf_int(model, covariance)
  values <- case[c("file", "formula", "arguments")]
  values$coefficients <- t_rows(intervals, unname(coef(model)), oddsmith_names(names(coef(model))))
  if (!case$joint) return(values)

  terms <- attr(terms(model), "term.labels")
  owners <- attr(model.matrix(model), "assign")
  values$effects <- sapply(drop.scope(model), function(term) {
    htz(model, covariance, which(owners == match(term, terms)))
  }, simplify = FALSE)
  values$whole_model <- htz(model, covariance, which(owners > 0))

  # The third coefficient less the second, and the linear predictor of the first row.
  contrasts <- rbind(first_row = model.matrix(model)[1, ])
  if (length(owners) > 2) contrasts <- rbind(contrasts, difference = replace(0 * owners, 2:3, c(-1, 1)))
  table <- linear_contrast(model, covariance, contrasts)
  values$contrasts <- t_rows(table, table$Est, rownames(contrasts))
  values
}

# Fractional weights aren't expanded. These are a seventh of each mother's age.
weighted <- function() {
  rows <- transform(read_table("data/birthwt.csv"), weight = age / 7)
  model <- glm(low ~ lwt + smoke, quasibinomial, rows, weights = weight, control = TIGHT)
  # The binomial family keeps the dispersion at 1, and only warns of the weights.
  model <- suppressWarnings(glm(low ~ lwt + smoke, binomial, rows, weight, start = coef(model), control = TIGHT))
  t_rows(conf_int(model, vcovCR(model, rows$ftv, "CR2")), unname(coef(model)), oddsmith_names(names(coef(model))))
}

values <- list(versions = list(clubSandwich = format(packageVersion("clubSandwich"))), cases = lapply(cases, values_of))
values$weighted <- weighted()
jsonlite::write_json(values, "clusters.json", digits = I(12), auto_unbox = TRUE, pretty = 1)
