# More than two labels: multinomial (VGAM) and ordinal (ordinal::clm).

label_predictions <- function(sample, probabilities, labels) {
  columns <- lapply(seq_along(labels), function(label) unname(probabilities[, label]))
  c(list(rows = sample$.row), setNames(columns, paste0("probability_", labels)))
}

multinomial_values <- function(case) {
  prepared <- prepare(case)
  y <- prepared$rows$.y
  others <- nlevels(y) - 1
  fit_to <- function(x, ...) {
    VGAM::vglm(y ~ x - 1, VGAM::multinomial(refLevel = 1), epsilon = 1e-12, maxit = 200, criterion = "coefficients", ...)
  }
  log_likelihood_of <- function(x) VGAM::logLik(fit_to(x))
  x <- design(prepared)
  start <- VGAM::coef(fit_to(x))
  fit <- fit_to(x, coefstart = start)
  by_label <- function(values) matrix(values, ncol = others, byrow = TRUE)
  b <- by_label(VGAM::coef(fit))
  std_error <- by_label(sqrt(diag(VGAM::vcov(fit))))
  sample <- sample_rows(prepared)
  odds <- exp(cbind(0, design(prepared, sample) %*% b))
  list(
    n = length(y),
    labels = levels(y),
    coefficients = setNames(lapply(1:others, function(k) wald_table(b[, k], std_error[, k], colnames(x))), levels(y)[-1]),
    whole_model = whole_model(VGAM::logLik(fit), share_log_likelihood(y), length(b), others, length(y)),
    effects = type_two(prepared, log_likelihood_of, others),
    predictions = label_predictions(sample, odds / rowSums(odds), levels(y))
  )
}

converged_clm <- function(formula, ...) {
  fit <- ordinal::clm(formula, ..., control = ordinal::clm.control(gradTol = 1e-10, relTol = 1e-10, convergence = "silent"))
  stopifnot(fit$maxGradient < 1e-6)
  fit
}

ordinal_values <- function(case) {
  prepared <- prepare(case)
  y <- prepared$rows$.y
  # Takes columns that begin with the intercept, which the cuts replace.
  fit_to <- function(x, shift = numeric(length(y))) {
    x <- x[, -1, drop = FALSE]
    converged_clm(if (ncol(x)) y ~ x + offset(shift) else y ~ offset(shift))
  }
  x <- design(prepared)
  fit <- fit_to(x)
  b <- setNames(fit$beta, colnames(x)[-1])
  std_error <- sqrt(diag(vcov(fit)))
  sample <- sample_rows(prepared)
  below <- plogis(outer(-drop(design(prepared, sample)[, -1] %*% b), fit$alpha, "+"))
  freed <- length(b) * (length(fit$alpha) - 1)
  slopes <- x[, -1]
  list(
    n = length(y),
    coefficients = wald_table(c(fit$alpha, b), std_error),
    whole_model = whole_model(fit$logLik, share_log_likelihood(y), fit$edf, length(fit$alpha), length(y)),
    effects = type_two(prepared, function(x) fit_to(x)$logLik),
    profile = profile_table(b, tail(std_error, length(b)), fit$logLik, function(column, value) {
      fit_to(x[, -(column + 1), drop = FALSE], value * x[, column + 1])$logLik
    }),
    predictions = label_predictions(sample, cbind(below, 1) - cbind(0, below), levels(y)),
    proportional_odds = c(
      lapply(score_statistics(x, as.integer(y), fit$alpha, b), chi_square, freed),
      list(likelihood_ratio = if (isTRUE(case$non_parallel_exists)) {
        chi_square(2 * (converged_clm(y ~ 1, nominal = ~slopes)$logLik - fit$logLik), freed)
      })
    )
  )
}

# The score test of the model that gives each cut its own slopes, at the parallel fit.
score_statistics <- function(x, y, cuts, b) {
  score <- expected <- observed <- 0
  # Row k says which cumulative probabilities bound label k, and with what sign.
  bounds <- rbind(diag(length(cuts)), 0) - rbind(0, diag(length(cuts)))
  for (row in seq_along(y)) {
    below <- plogis(cuts - sum(x[row, -1] * b))
    p <- diff(c(0, below, 1))
    slope <- sweep(bounds, 2, below * (1 - below), "*") / p
    own <- slope[y[row], ]
    score <- score + as.vector(own %x% x[row, ])
    expected <- expected + crossprod(sqrt(p) * slope) %x% tcrossprod(x[row, ])
    observed <- observed + (tcrossprod(own) - diag(own * (1 - 2 * below))) %x% tcrossprod(x[row, ])
  }
  # A level with no rows on either side of a cut makes the observed information singular.
  list(
    score = sum(score * MASS::ginv(observed, tol = 1e-12) %*% score),
    score_expected_information = sum(score * solve(expected, score))
  )
}
