# Firth's method (brglm2), and ridge, lasso and elastic net (glmnet).

# The greatest penalised log-likelihood with the `held` coefficients fixed, under the full model's penalty.
firth_peak <- function(matrix, y, b, held = integer()) {
  free <- setdiff(seq_along(b), held)
  objective <- function(b) {
    logit <- drop(matrix %*% b)
    sum(plogis((2 * y - 1) * logit, log.p = TRUE)) + determinant(crossprod(sqrt(dlogis(logit)) * matrix))$modulus[[1]] / 2
  }
  for (iteration in 1:5000) {
    p <- plogis(drop(matrix %*% b))
    leverage <- hat(sqrt(p * (1 - p)) * matrix, intercept = FALSE)
    part <- matrix[, free, drop = FALSE]
    score <- crossprod(part, y - p + leverage * (0.5 - p))
    step <- drop(solve(crossprod(sqrt(p * (1 - p) * (1 + leverage)) * part), score))
    if (sum(step * score) < 1e-18) return(objective(b))
    while (!isTRUE(objective(replace(b, free, b[free] + step)) > objective(b) - 1e-11)) step <- step / 2
    b[free] <- b[free] + step
  }
  stop("Firth's objective did not converge")
}

firth_values <- function(case) {
  prepared <- prepare(case)
  control <- brglm2::brglmControl(type = "AS_mean", epsilon = 1e-12, maxit = 1000)
  fit <- glm(prepared$formula, binomial, prepared$rows, method = brglm2::brglmFit, control = control)
  matrix <- design(prepared)
  b <- coef(fit)
  std_error <- sqrt(diag(vcov(fit)))
  peak <- firth_peak(matrix, fit$y, b)
  stopifnot(fit$converged, abs(firth_peak(matrix, fit$y, 0 * b) - peak) < 1e-10)
  test <- function(held) chi_square(2 * (peak - firth_peak(matrix, fit$y, 0 * b, held)), length(held))
  terms <- attr(terms(fit), "term.labels")
  list(
    n = nobs(fit),
    coefficients = wald_table(b, std_error),
    log_likelihood = log_likelihood(fit),
    penalised_log_likelihood = peak,
    whole_model = test(seq_along(b)[-1]),
    coefficient_tests = setNames(lapply(seq_along(b), test), colnames(matrix)),
    effects = setNames(lapply(seq_along(terms), function(term) test(which(attr(matrix, "assign") == term))), terms),
    profile = profile_table(b, std_error, peak, function(column, value) {
      firth_peak(matrix, fit$y, b + vcov(fit)[, column] / std_error[[column]]^2 * (value - b[[column]]), column)
    })
  )
}

glmnet_values <- function(case) {
  prepared <- prepare(case)
  matrix <- design(prepared)[, -1]
  y <- prepared$rows$.y
  n <- nrow(matrix)
  sample <- sample_rows(prepared)
  one_fit <- function(mix, standardize, strength) {
    fit <- glmnet::glmnet(matrix, y, if (is.factor(y)) "multinomial" else "binomial",
      alpha = mix, lambda = strength / n, standardize = standardize, thresh = 1e-24, maxit = 1e7
    )
    b <- if (is.factor(y)) sapply(coef(fit), as.vector) else as.matrix(coef(fit))
    rownames(b) <- c("Intercept", colnames(matrix))
    probabilities <- function(matrix) matrix(predict(fit, matrix, type = "response"), nrow(matrix))
    p <- probabilities(matrix)
    actual <- if (is.factor(y)) outer(y, levels(y), "==") else y
    log_likelihood <- sum(log(if (is.factor(y)) p[actual] else ifelse(y == 1, p, 1 - p)))
    scale <- if (standardize) apply(matrix, 2, sd) * sqrt((n - 1) / n) else 1
    scaled <- b[-1, , drop = FALSE] * scale
    # The optimality conditions, in the units that the values claim.
    pull <- crossprod(base::scale(matrix, scale = FALSE), actual - p) / scale / strength - (1 - mix) * scaled
    stopifnot(ifelse(scaled == 0, abs(pull) - mix, abs(pull - mix * sign(scaled))) < 1e-6)
    predicted <- probabilities(design(prepared, sample)[, -1])
    list(
      strength = strength, mix = mix, standardize = standardize, log_likelihood = log_likelihood,
      objective = strength * sum((1 - mix) / 2 * scaled^2 + mix * abs(scaled)) - log_likelihood,
      estimates = if (is.factor(y)) apply(b, 2, as.list) else as.list(b[, 1]),
      predictions = if (is.factor(y)) label_predictions(sample, predicted, levels(y)) else list(rows = sample$.row, probability = predicted[, 1])
    )
  }
  grid <- expand.grid(strength = c(1, 8), standardize = c(TRUE, FALSE), mix = c(0, 0.5, 1))
  list(n = n, fits = Map(one_fit, grid$mix, grid$standardize, grid$strength))
}
