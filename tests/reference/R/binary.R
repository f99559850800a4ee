# Binary models by maximum likelihood.

# glm's covariance uses the weights from before its last step, hence the second fit.
converged_glm <- function(formula, rows) {
  first <- glm(formula, binomial, rows, control = TIGHT)
  fit <- do.call(glm, list(formula, binomial, rows, start = coef(first), control = TIGHT))
  stopifnot(fit$converged, fit$rank == length(coef(fit)))
  fit
}
log_likelihood <- function(fit) -fit$deviance / 2

binary_values <- function(case) {
  prepared <- prepare(case)
  fit <- converged_glm(prepared$formula, prepared$rows)
  has_intercept <- attr(terms(fit), "intercept")
  null <- converged_null(fit, has_intercept)
  tests <- car::Anova(fit, type = 2, test.statistic = "LR")
  list(
    n = nobs(fit),
    coefficients = wald_table(coef(fit), sqrt(diag(vcov(fit)))),
    whole_model = whole_model(log_likelihood(fit), null, fit$rank, has_intercept, nobs(fit)),
    effects = keyed(rownames(tests), statistic = tests[[1]], df = tests[[2]], p_value = tests[[3]]),
    profile = binary_profile(fit),
    robust = sapply(c("HC0", "HC1", "HC3"), simplify = FALSE, function(type) {
      named(sqrt(diag(sandwich::vcovHC(fit, type))))
    }),
    lack_of_fit = lack_of_fit(fit, prepared),
    marginal_effects = if (is.null(fit$offset)) marginal_effects(fit, prepared$rows),
    vif = if (has_intercept && nrow(tests) > 1) inflation(fit),
    predictions = c(list(rows = sample_rows(prepared)$.row), predictions(fit, sample_rows(prepared)))
  ) |> c(lapply(case$extras, function(extra) extra(fit, prepared)))
}

converged_null <- function(fit, has_intercept) {
  ones <- matrix(1, nobs(fit), has_intercept)
  log_likelihood(glm.fit(ones, fit$y, family = binomial(), offset = fit$offset, control = TIGHT))
}

binary_profile <- function(fit) {
  matrix <- model.matrix(fit)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  covariance <- vcov(fit)
  profile_table(coef(fit), sqrt(diag(covariance)), log_likelihood(fit), function(column, value) {
    start <- coef(fit) + covariance[, column] / covariance[column, column] * (value - coef(fit)[[column]])
    log_likelihood(glm.fit(matrix[, -column, drop = FALSE], fit$y,
      family = binomial(), offset = offset + value * matrix[, column], start = start[-column], control = TIGHT
    ))
  })
}

lack_of_fit <- function(fit, prepared) {
  pattern <- do.call(paste, prepared$rows[all.vars(prepared$formula[[3]])])
  saturated <- sum(dbinom(fit$y, 1, ave(fit$y, pattern), log = TRUE))
  patterns <- length(unique(pattern))
  if (patterns == fit$rank) return(NULL)
  c(
    list(patterns = patterns, saturated_log_likelihood = saturated),
    chi_square(2 * (saturated - log_likelihood(fit)), patterns - fit$rank)
  )
}

inflation <- function(fit) {
  found <- suppressMessages(car::vif(fit))
  if (is.matrix(found)) keyed(rownames(found), gvif = found[, 1], df = found[, 2]) else keyed(names(found), gvif = found, df = 1)
}

predictions <- function(fit, rows) {
  link <- predict(fit, rows, se.fit = TRUE)
  lapply(list(
    logit = link$fit, logit_std_error = link$se.fit, probability = plogis(link$fit),
    lower = plogis(link$fit - Z * link$se.fit), upper = plogis(link$fit + Z * link$se.fit)
  ), unname)
}

# A number's effect is a derivative through every term that holds it; a 0/1 column's or a level's is a change.
marginal_effects <- function(fit, rows) {
  b <- coef(fit)
  matrix_with <- function(name, values) {
    rows[[name]][] <- values
    model.matrix(delete.response(terms(fit)), rows)
  }
  of_number <- function(name) {
    step <- 1e-4 * sd(rows[[name]])
    across <- function(step) matrix_with(name, rows[[name]] + step) - matrix_with(name, rows[[name]] - step)
    slope <- (8 * across(step) - across(2 * step)) / (12 * step)
    p <- fitted(fit)
    each <- p * (1 - p) * drop(slope %*% b)
    gradient <- colMeans(p * (1 - p) * slope + (1 - 2 * p) * each * model.matrix(fit))
    matrix(c(mean(each), gradient), 1, dimnames = list(name))
  }
  mean_at <- function(name, value) {
    matrix <- matrix_with(name, value)
    c(mean(plogis(matrix %*% b)), colMeans(drop(dlogis(matrix %*% b)) * matrix))
  }
  of_levels <- function(name) {
    means <- t(sapply(levels(rows[[name]]), function(level) mean_at(name, level)))
    rownames(means) <- paste0(name, rownames(means))
    sweep(means, 2, means[1, ])[-1, , drop = FALSE]
  }
  of_zero_or_one <- function(name) {
    matrix(mean_at(name, 1) - mean_at(name, 0), 1, dimnames = list(name))
  }
  found <- do.call(rbind, lapply(all.vars(formula(fit)[[3]]), function(name) {
    values <- rows[[name]]
    if (is.factor(values)) of_levels(name) else if (all(values %in% 0:1)) of_zero_or_one(name) else of_number(name)
  }))
  gradients <- found[, -1, drop = FALSE]
  wald_table(found[, 1], sqrt(rowSums(gradients %*% vcov(fit) * gradients)), rownames(found))
}

# Extras: each takes the fit and the prepared case.

row_diagnostics <- function(fit, prepared) {
  lapply(list(
    deviance = residuals(fit, "deviance"), pearson = residuals(fit, "pearson"),
    leverage = hatvalues(fit), cooks_distance = cooks.distance(fit)
  ), unname)
}

hosmer_lemeshow <- function(fit, prepared) {
  group <- cut(fitted(fit), quantile(fitted(fit), 0:10 / 10), include.lowest = TRUE)
  n <- as.vector(table(group))
  observed <- as.vector(rowsum(fit$y, group))
  expected <- as.vector(rowsum(fitted(fit), group))
  statistic <- sum((observed - expected)^2 / (expected * (1 - expected / n)))
  c(chi_square(statistic, 8), list(n = n, observed = observed, expected = expected))
}

clustered_by <- function(column) function(fit, prepared) {
  errors <- function(...) named(sqrt(diag(sandwich::vcovCL(fit, prepared$rows[[column]], ...))))
  list(cluster = column, HC0 = errors(type = "HC0"), HC1 = errors(type = "HC1"), unadjusted = errors(cadjust = FALSE))
}

nested <- function(smaller) function(fit, prepared) {
  right <- as.formula(sub(".*~", ".y ~", smaller))
  test <- anova(converged_glm(right, prepared$rows), fit)
  c(list(formula = smaller), chi_square(test$Deviance[2], test$Df[2]))
}

at_new_rows <- function(...) function(fit, prepared) c(list(data = list(...)), predictions(fit, data.frame(...)))

inverse_prediction <- function(fit, prepared) {
  probability <- c(0.1, 0.5, 0.9)
  dose <- MASS::dose.p(fit, p = probability)
  # Fieller's limits are the doses at which the logit's Wald test just rejects.
  limits <- sapply(qlogis(probability), function(logit) {
    form <- tcrossprod(coef(fit) - c(logit, 0)) - Z^2 * vcov(fit)
    stopifnot(form[2, 2] > 0)
    sort(Re(polyroot(c(form[1, 1], 2 * form[1, 2], form[2, 2]))))
  })
  list(
    probability = probability, estimate = as.vector(dose), std_error = as.vector(attr(dose, "SE")),
    lower = limits[1, ], upper = limits[2, ]
  )
}

# Takes the best single move until none helps. step() has no AICc, but it confirms every search by BIC.
stepwise <- function(fit, prepared) {
  rows <- prepared$rows
  scope <- terms(fit)
  every <- attr(scope, "term.labels")
  formula_of <- function(labels) reformulate(c("1", labels), ".y")
  spelt <- function(labels) sapply(strsplit(labels, ":"), function(parts) paste(sort(parts), collapse = ":"))
  in_scope <- function(labels) if (length(labels)) every[spelt(every) %in% spelt(labels)] else character()
  search <- function(criterion, start, direction) {
    score <- function(labels) {
      model <- glm(formula_of(labels), binomial, rows, control = TIGHT)
      if (criterion == "bic") BIC(model) else aicc(log_likelihood(model), model$rank, nrow(rows))
    }
    kept <- first <- if (start == "full") every else character()
    repeat {
      drops <- if (direction != "forward") in_scope(drop.scope(formula_of(kept)))
      adds <- if (direction != "backward") in_scope(add.scope(formula_of(kept), scope))
      moves <- c(list(kept), lapply(drops, function(term) setdiff(kept, term)), lapply(adds, c, kept))
      best <- which.min(sapply(moves, score))
      if (best == 1) break
      kept <- in_scope(moves[[best]])
    }
    if (criterion == "bic") {
      begun <- do.call(glm, list(formula_of(first), binomial, rows))
      ended <- step(begun, list(lower = ~1, upper = formula(scope)), direction = direction, k = log(nrow(rows)), trace = 0)
      stopifnot(identical(in_scope(attr(terms(ended), "term.labels")), kept))
    }
    list(criterion = criterion, start = start, direction = direction, terms = I(kept), value = score(kept))
  }
  unname(Map(
    search, rep(c("bic", "aicc"), each = 4), c("full", "full", "empty", "empty"), c("backward", "both", "forward", "both")
  ))
}

# glm can't find rank at so tight a tolerance, so a loose fit names the aliased columns and a tight one omits them.
aliased_values <- function(case) {
  prepared <- prepare(case)
  loose <- coef(glm(prepared$formula, binomial, prepared$rows))
  aliased <- names(loose)[is.na(loose)]
  fit <- converged_glm(update(prepared$formula, paste(". ~ . -", aliased)), prepared$rows)
  list(
    n = nobs(fit),
    aliased = I(aliased),
    coefficients = wald_table(coef(fit)[names(loose)], sqrt(diag(vcov(fit)))[names(loose)], names(loose)),
    whole_model = whole_model(log_likelihood(fit), share_log_likelihood(fit$y), fit$rank, 1, nobs(fit))
  )
}
