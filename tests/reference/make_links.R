# Writes links.json, which README.md describes. Run from this folder: Rscript make_links.R
#
# glm and polr give the estimates. Their packages' other statistics mostly use the expected information, so
# each is worked out here from its definition, with numerical derivatives.

source("R/cases.R")

LINKS <- list(
  probit = list(curve = pnorm, density = dnorm),
  cloglog = list(curve = function(t) -expm1(-exp(t)), density = function(t) ifelse(is.finite(t), exp(t - exp(t)), 0))
)

# Central differences with Richardson's extrapolation. The result has a column for each element of `at`.
jacobian <- function(f, at, steps) {
  columns <- lapply(seq_along(at), function(place) {
    step <- replace(0 * at, place, steps[place])
    across <- function(step) as.vector(f(at + step) - f(at - step))
    (8 * across(step) - across(2 * step)) / (12 * steps[place])
  })
  do.call(cbind, columns)
}

# Both kinds of model are P(label j) = G(bound j) - G(bound j - 1), with bounds that are linear in the parameters.
# A binary model's one bound is x b, and the event lies below it. An ordinal model's bounds are cut j - x b.
model_of <- function(matrix, y, link) {
  is_ordinal <- is.factor(y)
  count <- if (is_ordinal) nlevels(y) else 2
  list(
    link = LINKS[[link]], is_ordinal = is_ordinal, count = count, label = if (is_ordinal) as.integer(y) else 2 - y,
    bounds = bound_matrices(matrix, is_ordinal, count)
  )
}

bound_matrices <- function(matrix, is_ordinal, count) {
  if (!is_ordinal) return(list(matrix))
  lapply(seq_len(count - 1), function(cut) cbind(diag(count - 1)[rep(cut, nrow(matrix)), , drop = FALSE], -matrix[, -1, drop = FALSE]))
}

bounds_at <- function(model, b) cbind(-Inf, do.call(cbind, lapply(model$bounds, `%*%`, b)), Inf)
probabilities <- function(model, b) {
  below <- model$link$curve(bounds_at(model, b))
  below[, -1, drop = FALSE] - below[, -ncol(below), drop = FALSE]
}
own_probabilities <- function(model, b) probabilities(model, b)[cbind(seq_along(model$label), model$label)]
log_likelihood <- function(model, b) sum(log(own_probabilities(model, b)))

row_scores <- function(model, b) {
  densities <- model$link$density(bounds_at(model, b))
  parts <- lapply(seq_along(model$bounds), function(bound) {
    ((model$label == bound) - (model$label == bound + 1)) * densities[, bound + 1] * model$bounds[[bound]]
  })
  Reduce(`+`, parts) / own_probabilities(model, b)
}
score <- function(model, b) colSums(row_scores(model, b))
steps_of <- function(model) 1e-3 / apply(abs(do.call(rbind, model$bounds)), 2, max)
information <- function(model, b) -jacobian(function(b) score(model, b), b, steps_of(model))

# Newton's method from near the peak, with the parameters that are `held` staying as they start.
polished <- function(model, b, held = integer()) {
  free <- setdiff(seq_along(b), held)
  for (iteration in 1:30) {
    step <- solve(information(model, b)[free, free], score(model, b)[free])
    b[free] <- b[free] + step
    if (max(abs(step / steps_of(model)[free])) < 1e-8) return(b)
  }
  stop("Newton's method didn't converge")
}

fit_of <- function(matrix, y, link) {
  model <- model_of(matrix, y, link)
  if (model$is_ordinal) {
    slopes <- matrix[, -1, drop = FALSE]
    own <- MASS::polr(if (ncol(slopes)) y ~ slopes else y ~ 1, method = link, control = list(reltol = 1e-14, maxit = 1000))
    start <- setNames(c(own$zeta, coef(own)), c(names(own$zeta), colnames(slopes)))
  } else {
    own <- suppressWarnings(glm.fit(matrix, y, family = binomial(link), control = TIGHT))
    start <- own$coefficients
  }
  b <- polished(model, start)
  covariance <- solve(information(model, b))
  errors <- sqrt(diag(covariance))
  loss <- function(b) -log_likelihood(model, b)
  by_optim <- optimHess(b, loss, control = list(ndeps = steps_of(model)))
  stopifnot(
    abs(own$deviance / 2 - loss(b)) < 1e-6, abs(b - start) < 1e-3 * errors,
    abs(sqrt(diag(solve(by_optim))) / errors - 1) < 1e-3
  )
  c(model, list(b = b, covariance = covariance, errors = setNames(errors, names(b)), peak = -loss(b)))
}

# The same fit's probabilities for other rows, in oddsmith's order. Of two labels, only the event's.
reported <- function(fit, prepared, rows, b = fit$b) {
  fit$bounds <- bound_matrices(design(prepared, rows), fit$is_ordinal, fit$count)
  found <- probabilities(fit, b)
  if (fit$is_ordinal) found else found[, 1, drop = FALSE]
}

delta_errors <- function(fit, f) {
  gradients <- jacobian(f, fit$b, steps_of(fit))
  sqrt(rowSums(gradients %*% fit$covariance * gradients))
}

profile <- function(fit) {
  profile_table(fit$b, fit$errors, fit$peak, function(column, value) {
    start <- fit$b + fit$covariance[, column] / fit$covariance[column, column] * (value - fit$b[[column]])
    log_likelihood(fit, polished(fit, start, column))
  })
}

# For each row: its leverage, and one Newton step towards the fit without it.
influence <- function(fit) {
  n <- length(fit$label)
  k <- length(fit$b)
  scores <- row_scores(fit, fit$b)
  own <- array(-jacobian(function(b) row_scores(fit, b), fit$b, steps_of(fit)), c(n, k, k))
  whole <- solve(fit$covariance)
  list(
    leverage = sapply(seq_len(n), function(row) sum(fit$covariance * own[row, , ])),
    steps = t(sapply(seq_len(n), function(row) solve(whole - own[row, , ], scores[row, ])))
  )
}

sandwich_errors <- function(fit, prepared, cluster) {
  n <- length(fit$label)
  k <- length(fit$b)
  scores <- row_scores(fit, fit$b)
  errors <- function(steps, factor = 1) named(setNames(sqrt(factor * colSums(steps^2)), names(fit$b)))
  found <- list(
    HC0 = errors(scores %*% fit$covariance), HC1 = errors(scores %*% fit$covariance, n / (n - k)),
    HC3 = errors(influence(fit)$steps)
  )
  if (is.null(cluster)) return(list(robust = found))
  sums <- rowsum(scores, prepared$rows[[cluster]])
  factor <- nrow(sums) / (nrow(sums) - 1)
  list(robust = found, clustered = list(
    cluster = cluster, HC0 = errors(sums %*% fit$covariance, factor),
    HC1 = errors(sums %*% fit$covariance, factor * (n - 1) / (n - k))
  ))
}

diagnostics <- function(fit) {
  p <- own_probabilities(fit, fit$b)
  signs <- if (fit$is_ordinal) 1 else 3 - 2 * fit$label
  found <- influence(fit)
  lapply(list(
    deviance = signs * sqrt(-2 * log(p)), pearson = signs * sqrt((1 - p) / p), leverage = found$leverage,
    cooks_distance = rowSums(found$steps %*% solve(fit$covariance) * found$steps) / length(fit$b)
  ), unname)
}

# Label by label, and within a label in the formula's order.
marginal_effects <- function(fit, prepared) {
  rows <- prepared$rows
  mean_with <- function(name, values, b) {
    rows[[name]][] <- values
    colMeans(reported(fit, prepared, rows, b))
  }
  effects_of <- function(name, b) {
    values <- rows[[name]]
    if (is.factor(values)) {
      means <- do.call(rbind, lapply(levels(values), function(level) mean_with(name, level, b)))
      return(sweep(means, 2, means[1, ])[-1, , drop = FALSE])
    }
    if (all(values %in% 0:1)) return(t(mean_with(name, 1, b) - mean_with(name, 0, b)))
    t(jacobian(function(shift) mean_with(name, values + shift, b), 0, 1e-3 * sd(values)))
  }
  every <- function(b) as.vector(do.call(rbind, lapply(all.vars(prepared$formula[[3]]), effects_of, b)))
  list(estimate = every(fit$b), std_error = delta_errors(fit, every))
}

# The first and last labels get the limits of their one bound, through the curve. The others' are on the log-odds.
predictions <- function(fit, prepared) {
  rows <- sample_rows(prepared)
  bounds <- bound_matrices(design(prepared, rows), fit$is_ordinal, fit$count)
  limits <- function(scale, back) {
    middle <- as.vector(scale(fit$b))
    margin <- Z * delta_errors(fit, scale)
    data.frame(probability = back(middle), lower = back(middle - margin), upper = back(middle + margin))
  }
  of_label <- function(label) {
    if (label == 1) return(limits(function(b) bounds[[1]] %*% b, fit$link$curve))
    if (label == fit$count) return(limits(function(b) -bounds[[label - 1]] %*% b, function(t) 1 - fit$link$curve(-t)))
    limits(function(b) qlogis(reported(fit, prepared, rows, b)[, label]), plogis)
  }
  c(list(rows = rows$.row), do.call(rbind, lapply(if (fit$is_ordinal) seq_len(fit$count) else 1, of_label)))
}

# For a model of one number: where the event, or a label above each cut, has each probability.
inverse_prediction <- function(fit) {
  probability <- c(0.1, 0.5, 0.9)
  one <- function(probability, bound) {
    below <- if (fit$is_ordinal) 1 - probability else probability
    target <- uniroot(function(t) fit$link$curve(t) - below, c(-10, 10), tol = 1e-14)$root
    row_at <- function(x) drop(bound_matrices(cbind(1, x), fit$is_ordinal, fit$count)[[bound]])
    root <- function(b) (target - sum(row_at(0) * b)) / sum((row_at(1) - row_at(0)) * b)
    excess <- function(x) (sum(row_at(x) * fit$b) - target)^2 - Z^2 * drop(row_at(x) %*% fit$covariance %*% row_at(x))
    estimate <- root(fit$b)
    error <- delta_errors(fit, root)
    limit <- function(side) uniroot(excess, sort(estimate + c(0, 50 * side * error)), tol = 1e-13)$root
    data.frame(estimate, std_error = error, lower = limit(-1), upper = limit(1))
  }
  grid <- expand.grid(probability = probability, bound = seq_along(fit$bounds))
  c(list(probability = probability), do.call(rbind, Map(one, grid$probability, grid$bound)))
}

hosmer_lemeshow <- function(fit) {
  expected <- probabilities(fit, fit$b)
  risk <- if (fit$is_ordinal) 1 - expected[, 1] else expected[, 1]
  group <- cut(risk, quantile(risk, 0:10 / 10), include.lowest = TRUE)
  observed <- rowsum(diag(fit$count)[fit$label, ], group)
  expected <- rowsum(expected, group)
  chi_square(sum((observed - expected)^2 / expected), 8 * (fit$count - 1) + fit$count - 2)
}

lack_of_fit <- function(fit, prepared) {
  counts <- table(do.call(paste, prepared$rows[all.vars(prepared$formula[[3]])]), fit$label)
  saturated <- sum((counts * log(counts / rowSums(counts)))[counts > 0])
  chi_square(2 * (saturated - fit$peak), nrow(counts) * (fit$count - 1) - length(fit$b))
}

# The score test against the model in which each cut has slopes of its own.
parallel_slopes <- function(fit, matrix) {
  cuts <- fit$count - 1
  fit$bounds <- lapply(seq_len(cuts), function(cut) kronecker(diag(cuts)[cut, , drop = FALSE], matrix))
  b <- unlist(lapply(seq_len(cuts), function(cut) c(fit$b[cut], -fit$b[-seq_len(cuts)])))
  gradient <- score(fit, b)
  chi_square(drop(gradient %*% MASS::ginv(information(fit, b), 1e-12) %*% gradient), (cuts - 1) * (ncol(matrix) - 1))
}

values_of <- function(case, link) {
  prepared <- prepare(case)
  matrix <- design(prepared)
  y <- prepared$rows$.y
  fit <- fit_of(matrix, y, link)
  wants <- function(name) name %in% case$extras
  found <- list(
    file = case$file, formula = case$formula, arguments = c(case$arguments, link = link), n = length(y),
    coefficients = wald_table(fit$b, fit$errors),
    whole_model = whole_model(fit$peak, share_log_likelihood(y), length(fit$b), fit$count - 1, length(y)),
    effects = type_two(prepared, function(columns) fit_of(columns, y, link)$peak),
    profile = profile(fit),
    lack_of_fit = lack_of_fit(fit, prepared),
    marginal_effects = marginal_effects(fit, prepared),
    predictions = predictions(fit, prepared),
    parallel_slopes = if (fit$is_ordinal) parallel_slopes(fit, matrix),
    diagnostics = if (wants("diagnostics")) diagnostics(fit),
    hosmer_lemeshow = if (wants("hosmer_lemeshow")) hosmer_lemeshow(fit),
    inverse = if (wants("inverse")) inverse_prediction(fit)
  )
  c(Filter(Negate(is.null), found), sandwich_errors(fit, prepared, case$cluster))
}

case <- function(data, formula, ..., cluster = NULL, extras = NULL) {
  list(file = sprintf("data/%s.csv", data), formula = formula, arguments = list(...), cluster = cluster, extras = extras)
}

work <- c("not.work", "parttime", "fulltime")
cases <- list(
  birthwt = case("birthwt", "low ~ age + lwt + smoke", event = 1, extras = "diagnostics"),
  interaction = case("birthwt", "low ~ lwt * race + smoke + ht", event = 1),
  pima = case("pima", "type ~ log(glu) + bmi + ped", event = "Yes", extras = "hosmer_lemeshow"),
  one_number = case("pima", "type ~ glu", event = "Yes", extras = "inverse"),
  menarche = case("menarche", "cbind(reached, not_yet) ~ age", extras = "inverse"),
  bacteria = case("bacteria", "y ~ trt + week", event = "y", cluster = "ID"),
  wine = case("wine", "rating ~ temp + contact", ordered = 1:5, cluster = "judge", extras = "diagnostics"),
  housing = case("housing", "Sat ~ Infl + Type + Cont", ordered = c("Low", "Medium", "High"), weights = "Freq"),
  womenlf = case("womenlf", "partic ~ hincome + children", ordered = work, extras = "hosmer_lemeshow"),
  ordered_one_number = case("womenlf", "partic ~ hincome", ordered = work, extras = "inverse")
)

values <- list(versions = sapply(c("base", "MASS"), function(name) format(packageVersion(name)), simplify = FALSE))
for (link in names(LINKS)) values[[link]] <- lapply(cases, values_of, link)

spelt <- function(numbers) {
  text <- paste(sprintf("%.12g", numbers), collapse = ", ")
  structure(if (length(numbers) == 1) text else sprintf("[%s]", text), class = "json")
}
spell <- function(item) if (is.list(item)) lapply(item, spell) else if (is.numeric(item)) spelt(item) else item
jsonlite::write_json(spell(values), "links.json", json_verbatim = TRUE, auto_unbox = TRUE, pretty = 1)
