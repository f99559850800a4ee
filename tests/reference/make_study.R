# Writes study.json: tables of characteristics, and crude and adjusted odds ratios. Run it in this folder.
#
# `characteristics` and `ratios` each hold, by case, a list of rows under oddsmith's column names.
suppressMessages({library(survey); library(survival); library(lme4); library(jsonlite)})
tight <- glm.control(epsilon = 1e-14, maxit = 100)

# Yang and Dalton's standardised difference between two vectors of shares.
of_shares <- function(p, q) {
  covariance <- (diag(p) - p %o% p + diag(q) - q %o% q) / 2
  sqrt(drop((p - q) %*% MASS::ginv(covariance) %*% (p - q)))
}
over_pairs <- function(items, difference) mean(combn(items, 2, function(two) difference(two[[1]], two[[2]])))

# `shares`, `moments` and `quartiles` take a column's name and flags for the rows of a group.
describe <- function(data, by, names, shares, moments, quartiles) {
  values <- sort(unique(na.omit(data[[by]])))
  groups <- c(list(rep(TRUE, nrow(data))), lapply(values, function(value) data[[by]] %in% value))
  titles <- c("(all)", as.character(values))
  unlist(recursive = FALSE, lapply(names, function(name) {
    x <- data[[name]]
    if (is.factor(x)) {
      found <- lapply(groups, function(rows) shares(name, rows))
      difference <- over_pairs(found[-1], of_shares)
      return(unlist(recursive = FALSE, lapply(seq_along(levels(x)), function(k) lapply(seq_along(groups), function(g) list(
        variable = name, level = levels(x)[k], group = titles[g], n = sum(x[groups[[g]]] %in% levels(x)[k]),
        missing = sum(is.na(x[groups[[g]]])), share = found[[g]][k], std_difference = difference)))))
    }
    found <- lapply(groups, function(rows) moments(name, rows))
    difference <- over_pairs(found[-1], function(a, b) abs(a[1] - b[1]) / sqrt((a[2] + b[2]) / 2))
    lapply(seq_along(groups), function(g) {
      q <- quartiles(name, groups[[g]])
      list(variable = name, group = titles[g], missing = sum(is.na(x[groups[[g]]])), mean = found[[g]][1],
           std_dev = sqrt(found[[g]][2]), lower_quartile = q[1], median = q[2], upper_quartile = q[3],
           std_difference = difference)
    })
  }))
}

titanic <- read.csv("data/titanic.csv", stringsAsFactors = TRUE)
plain <- describe(titanic, "passengerClass", c("age", "sex", "survived"),
  function(name, rows) as.vector(prop.table(table(titanic[rows, name]))),
  function(name, rows) c(mean(titanic[rows, name], na.rm = TRUE), var(titanic[rows, name], na.rm = TRUE)),
  function(name, rows) unname(quantile(titanic[rows, name], 1:3 / 4, na.rm = TRUE)))

schools <- read.csv("survey/apistrat.csv", stringsAsFactors = TRUE)
sampled <- svydesign(~1, strata = ~stype, weights = ~pw, data = schools)
weighted <- describe(schools, "won", c("meals", "stype"),
  function(name, rows) unname(coef(svymean(reformulate(name), sampled[rows, ]))),
  function(name, rows) unname(c(coef(svymean(reformulate(name), sampled[rows, ])), coef(svyvar(reformulate(name), sampled[rows, ])))),
  function(name, rows) unname(coef(svyquantile(reformulate(name), sampled[rows, ], 1:3 / 4, qrule = "math"))))

# `fit` takes the names of some terms, and gives their estimates, covariance and degrees of freedom.
ratios <- function(terms, fit) {
  figures <- function(model, kind) {
    error <- sqrt(diag(as.matrix(model$covariance))[names(model$estimates)])
    margin <- qt(0.975, model$df) * error
    table <- data.frame(exp(model$estimates), exp(model$estimates - margin), exp(model$estimates + margin),
                        2 * pt(-abs(model$estimates / error), model$df))
    setNames(table, paste0(kind, "_", c("odds_ratio", "lower", "upper", "p_value")))
  }
  crude <- do.call(rbind, lapply(terms, function(term) figures(fit(term), "crude")))
  `rownames<-`(cbind(crude, figures(fit(terms), "adjusted")), NULL)
}
slopes <- function(estimates, model, df = Inf) list(estimates = estimates, covariance = vcov(model), df = df)

complete <- na.omit(titanic)
nhanes <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = read.csv("survey/nhanes.csv"))
housing <- read.csv("data/housing.csv")
housing$Sat <- ordered(housing$Sat, c("Low", "Medium", "High"))
ohio <- read.csv("../../examples/ohio.csv")

write_json(path = "study.json", auto_unbox = TRUE, digits = 12, list(
  characteristics = list(plain = plain, survey = weighted),
  ratios = list(
    plain = ratios(c("age", "sex", "passengerClass"), function(terms) {
      model <- glm(reformulate(terms, "survived"), binomial, complete, control = tight)
      slopes(coef(model)[-1], model)
    }),
    survey = ratios(c("factor(race)", "agecat"), function(terms) {
      model <- svyglm(reformulate(terms, "HI_CHOL"), nhanes, family = quasibinomial, control = tight)
      slopes(coef(model)[-1], model, model$df.residual)
    }),
    ordinal = ratios(c("Infl", "Cont"), function(terms) {
      model <- MASS::polr(reformulate(terms, "Sat"), housing, Freq, Hess = TRUE, control = list(reltol = 1e-15))
      slopes(coef(model), model)
    }),
    mixed = ratios(c("age", "smoke"), function(terms) {
      model <- glmer(reformulate(c(terms, "(1 | id)"), "resp"), ohio, binomial, nAGQ = 25,
                     control = glmerControl("bobyqa", optCtrl = list(rhoend = 1e-9)))
      slopes(fixef(model)[-1], model)
    }),
    matched = ratios(c("spontaneous", "induced"), function(terms) {
      model <- clogit(reformulate(c(terms, "strata(stratum)"), "case"), infert)
      slopes(coef(model), model)
    }))))
