# Writes values.json, which README.md describes. Run from this folder: Rscript make_values.R

library(splines)
for (file in list.files("R", full.names = TRUE)) source(file)

case <- function(data, formula, ..., extras = NULL, non_parallel_exists = NULL) {
  file <- if (data == "credit") "../../examples/credit.csv" else sprintf("data/%s.csv", data)
  arguments <- list(...)
  names(arguments) <- as.character(names(arguments))
  list(file = file, formula = formula, arguments = arguments, extras = extras, non_parallel_exists = non_parallel_exists)
}

binary <- list(
  credit = case("credit", "Status ~ .", event = "bad", extras = list(hosmer_lemeshow = hosmer_lemeshow)),
  mroz = case("mroz", "lfp ~ .", event = "yes", extras = list(
    hosmer_lemeshow = hosmer_lemeshow, nested = nested("lfp ~ k5 + age + lwg + inc"), stepwise = stepwise
  )),
  pima = case("pima", "type ~ .", event = "Yes", extras = list(
    diagnostics = row_diagnostics, hosmer_lemeshow = hosmer_lemeshow, stepwise = stepwise
  )),
  birthwt = case("birthwt", "low ~ age + lwt + race + smoke + ht + ui", event = 1, extras = list(
    diagnostics = row_diagnostics, nested = nested("low ~ lwt + smoke")
  )),
  one_number = case("pima", "type ~ glu", event = "Yes", extras = list(inverse = inverse_prediction)),
  factor_by_factor = case("titanic", "survived ~ sex * passengerClass", event = "yes"),
  number_by_factor = case("birthwt", "low ~ lwt * race + smoke", event = 1),
  number_by_number = case("cowles", "volunteer ~ sex + neuroticism * extraversion", event = "yes"),
  three_way = case("titanic", "survived ~ age * sex * passengerClass", event = "yes", extras = list(stepwise = stepwise)),
  slopes_without_main_effect = case("titanic", "survived ~ sex + passengerClass + age:passengerClass", event = "yes"),
  factor_within_factor = case("titanic", "survived ~ sex + sex:passengerClass", event = "yes"),
  no_intercept = case("birthwt", "low ~ race + lwt + smoke - 1", event = 1),
  no_intercept_numbers = case("pima", "type ~ glu + bp + ped - 1", event = "Yes"),
  reference_level = case("birthwt", 'low ~ C(race, reference="white") + C(smoke) + lwt', event = 1),
  transforms = case("pima", "type ~ log(glu) + sqrt(ped) + I(bmi / age)", event = "Yes"),
  offset = case("pima", "type ~ glu + bmi + offset(log(age))", event = "Yes"),
  polynomial = case("mroz", "lfp ~ poly(age, 2) + poly(inc, 3) + k5", event = "yes", extras = list(
    new_predictions = at_new_rows(age = c(22, 41.5, 70), inc = c(5, 20, 110), k5 = c(1, 0, 0))
  )),
  spline = case("pima", "type ~ ns(age, df=4) + glu", event = "Yes", extras = list(
    new_predictions = at_new_rows(age = c(15, 33.5, 80), glu = c(100, 120, 140))
  )),
  weights = case("admissions", "Admit ~ Gender + Dept", event = "Admitted", weights = "Freq"),
  weights_saturated = case("admissions", "Admit ~ Gender * Dept", event = "Admitted", weights = "Freq", extras = list(
    nested = nested("Admit ~ Dept")
  )),
  grouped = case("menarche", "cbind(reached, not_yet) ~ age", extras = list(inverse = inverse_prediction)),
  grouped_factors = case("lizards", "cbind(grahami, opalinus) ~ height + diameter + light + time"),
  grouped_spline = case("menarche", "cbind(reached, not_yet) ~ ns(age, df=3)"),
  grouped_polynomial = case("menarche", "cbind(reached, not_yet) ~ poly(age, 2)"),
  clustered = case("bacteria", "y ~ trt + week", event = "y", extras = list(clustered = clustered_by("ID")))
)

aliased <- list(sum_of_columns = case("birthwt", "low ~ smoke + ht + risks + lwt", event = 1))

firth <- list(
  endometrial = case("endometrial", "HG ~ NV + PI + EH", event = 1),
  birthwt = case("birthwt", "low ~ lwt + race + smoke + ht", event = 1),
  grouped = case("lizards", "cbind(grahami, opalinus) ~ height + diameter + light + time")
)

multinomial <- list(
  womenlf = case("womenlf", "partic ~ hincome + children + region"),
  interaction = case("womenlf", "partic ~ hincome * children"),
  alligators = case("alligators", "foodchoice ~ lake + size", weights = "freq"),
  housing = case("housing", "Sat ~ Infl + Type + Cont", weights = "Freq")
)

satisfaction <- c("Low", "Medium", "High")
ordinal <- list(
  cheese = case("cheese", "rating ~ additive", ordered = 1:9, weights = "count"),
  wine = case("wine", "rating ~ temp + contact", ordered = 1:5),
  interaction = case("wine", "rating ~ temp * contact", ordered = 1:5),
  housing = case("housing", "Sat ~ Infl + Type + Cont", ordered = satisfaction, weights = "Freq", non_parallel_exists = TRUE),
  womenlf = case("womenlf", "partic ~ hincome + children", ordered = c("not.work", "parttime", "fulltime"))
)

penalised <- list(
  pima = case("pima", "type ~ .", event = "Yes"),
  factor = case("birthwt", "low ~ age + lwt + race + smoke + ht + ui", event = 1),
  weights = case("admissions", "Admit ~ Gender + Dept", event = "Admitted", weights = "Freq")
)

penalised_multinomial <- list(
  womenlf = case("womenlf", "partic ~ hincome + children + region"),
  weights = case("alligators", "foodchoice ~ lake + size", weights = "freq")
)

solved <- function(cases, values) {
  lapply(cases, function(case) c(case[c("file", "formula", "arguments")], Filter(Negate(is.null), values(case))))
}
packages <- c("base", "brglm2", "car", "glmnet", "MASS", "ordinal", "sandwich", "VGAM")
values <- list(
  versions = sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE),
  aliased = solved(aliased, aliased_values),
  firth = solved(firth, firth_values),
  multinomial = solved(multinomial, multinomial_values),
  ordinal = solved(ordinal, ordinal_values),
  penalised = solved(penalised, glmnet_values),
  penalised_multinomial = solved(penalised_multinomial, glmnet_values),
  binary = solved(binary, binary_values)
)

# jsonlite stops at 15 digits, so numbers are spelt here.
spelt <- function(numbers) {
  text <- paste(ifelse(is.na(numbers), "null", sprintf("%.17g", numbers)), collapse = ", ")
  structure(if (length(numbers) == 1) text else sprintf("[%s]", text), class = "json")
}
spell <- function(item) if (is.list(item)) lapply(item, spell) else if (is.numeric(item)) spelt(item) else item
jsonlite::write_json(spell(values), "values.json", json_verbatim = TRUE, auto_unbox = TRUE, null = "null", pretty = 1)
