# Writes survey.json, and the tables in survey/. Run from this folder: Rscript make_survey.R
#
# svyglm gives the binary logit. It takes the expected information under other links, svyolr differences its
# Hessian coarsely, and survey has no multinomial model. So those models are maximised here from their
# definitions, and survey's svytotal or withReplicates then gives the design's variance.

suppressMessages(library(survey))
data(nhanes)
data(api)

schools <- function(table, columns) {
  table$grade <- as.integer(cut(table$api00, c(0, 550, 650, 750, 1000)))
  table$won <- as.integer(table$awards == "Yes")
  table[c("won", "grade", "stype", "meals", "ell", "mobility", "api99", "pw", columns)]
}
nhanes$agecat <- c("a", "b", "c", "d")[nhanes$agecat]
nhanes$age <- match(nhanes$agecat, letters)
tables <- list(
  nhanes = nhanes, apistrat = schools(apistrat, "fpc"), apiclus1 = schools(apiclus1, c("dnum", "fpc")),
  apiclus2 = schools(apiclus2, "dnum")
)
dir.create("survey", showWarnings = FALSE)
for (name in names(tables)) {
  path <- sprintf("survey/%s.csv", name)
  write.csv(tables[[name]], path, row.names = FALSE, na = "", quote = FALSE)
  tables[[name]] <- read.csv(path, stringsAsFactors = TRUE)
}
# Stratum 75 keeps one cluster, and stratum 86 two.
tables$lonely <- subset(tables$nhanes, SDMVSTRA != 75 | SDMVPSU == 1)
tables$paired <- subset(tables$nhanes, SDMVPSU < 3)

SAMPLING <- list(
  nhanes = list(weights = "WTMEC2YR", strata = "SDMVSTRA", cluster = "SDMVPSU"),
  apistrat = list(weights = "pw", strata = "stype", population = "fpc"),
  apiclus1 = list(weights = "pw", cluster = "dnum", population = "fpc"),
  apiclus2 = list(weights = "pw", cluster = "dnum")
)
SAMPLING$lonely <- SAMPLING$paired <- SAMPLING$nhanes
TIGHT <- glm.control(epsilon = 1e-14, maxit = 100)

design_of <- function(table, sampling) {
  named <- function(name) if (is.null(sampling[[name]])) NULL else reformulate(sampling[[name]])
  ids <- if (is.null(sampling$cluster)) ~1 else named("cluster")
  svydesign(ids, strata = named("strata"), weights = named("weights"), fpc = named("population"), nest = TRUE, data = tables[[table]])
}
in_r <- function(formula) as.formula(gsub("C(", "factor(", formula, fixed = TRUE))
in_domain <- function(design, domain) if (is.null(domain)) design else design[eval(str2lang(domain), design$variables), ]

# Binary logits.

logit_values <- function(formula, design) {
  first <- svyglm(in_r(formula), design, family = quasibinomial(), control = TIGHT)
  # glm's covariance is that of the step before its last, so it is fitted again from the optimum.
  fit <- do.call(svyglm, list(in_r(formula), design, family = quasibinomial(), control = TIGHT, start = unname(coef(first))))
  table <- unname(summary(fit)$coefficients)
  terms <- attr(terms(fit), "term.labels")
  tests <- lapply(terms, function(term) regTermTest(fit, term))
  # The average slope in the last column, with the covariates held as they are.
  weights <- fit$prior.weights
  slope <- function(b) weighted.mean(dlogis(model.matrix(fit) %*% b), weights) * b[length(b)]
  gradient <- numDeriv::grad(slope, coef(fit), method.args = list(d = 1e-3))
  list(
    estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], lower = unname(confint(fit)[, 1]), df = fit$df.residual,
    f = sapply(tests, function(test) test$Ftest[1]), f_p_value = sapply(tests, function(test) test$p[1]),
    slope = unname(slope(coef(fit))), slope_std_error = sqrt(drop(gradient %*% vcov(fit) %*% gradient))
  )
}

logit <- function(table, formula, ..., sampling = SAMPLING[[table]]) {
  sampling <- c(sampling, list(...))
  options(survey.lonely.psu = if (is.null(sampling$lonely)) "fail" else sampling$lonely)
  design <- in_domain(design_of(table, sampling), sampling$domain)
  c(list(table = table, formula = formula, sampling = sampling), logit_values(formula, design))
}

# Replicates are kept as factors for each cluster, in order of first appearance.
with_replicates <- function(table, type, ...) {
  sampling <- SAMPLING[[table]]
  sampling$population <- NULL
  set.seed(1)
  design <- as.svrepdesign(design_of(table, sampling), type = type, ...)
  first <- !duplicated(tables[[table]][c(sampling$strata, sampling$cluster)])
  list(design = design, factors = unname(as.matrix(design$repweights)[first, ]))
}

replicated <- function(table, formula, method, made, ...) {
  sampling <- list(weights = SAMPLING[[table]]$weights, method = method, ...)
  c(
    list(table = table, formula = formula, sampling = sampling, factors = made$factors),
    logit_values(formula, in_domain(made$design, sampling$domain))
  )
}

# Fay and Train's factors, from neighbouring rows of a Hadamard matrix.
successive_differences <- function(table) {
  data <- tables[[table]]
  clusters <- match(data$dnum, unique(data$dnum))
  signs <- (2 * hadamard(max(clusters) + 1) - 1)[-1, ]
  factors <- 1 + (signs[seq_len(max(clusters)), ] - signs[c(2:max(clusters), 1), ]) / 2^1.5
  design <- svrepdesign(data = data, repweights = factors[clusters, ] * data$pw, weights = ~pw, type = "other", scale = 4 / ncol(factors), rscales = 1, mse = TRUE)
  list(design = design, factors = factors)
}

# Other models, from each row's log-likelihood and scores.

CURVES <- list(
  logit = list(p = plogis, d = dlogis), probit = list(p = pnorm, d = dnorm),
  cloglog = list(p = function(t) -expm1(-exp(t)), d = function(t) ifelse(is.finite(t), exp(t - exp(t)), 0))
)

row_scores <- function(kind, link, x, y) {
  curve <- CURVES[[link]]
  count <- max(y)
  switch(kind,
    binary = function(b) {
      t <- drop(x %*% b)
      x * curve$d(t) * ifelse(y == 2, 1 / curve$p(t), -1 / (1 - curve$p(t)))
    },
    multinomial = function(b) {
      odds <- exp(cbind(0, x %*% matrix(b, ncol(x))))
      do.call(cbind, lapply(2:count, function(label) x * ((y == label) - odds[, label] / rowSums(odds))))
    },
    ordinal = function(b) {
      slopes <- seq_len(ncol(x) - 1)
      t <- drop(x[, -1, drop = FALSE] %*% b[slopes])
      above <- c(b[-slopes], Inf)[y] - t
      below <- c(-Inf, b[-slopes])[y] - t
      cuts <- outer(y, 1:(count - 1), "==") * curve$d(above) - outer(y, 2:count, "==") * curve$d(below)
      cbind(x[, -1, drop = FALSE] * (curve$d(below) - curve$d(above)), cuts) / (curve$p(above) - curve$p(below))
    }
  )
}

other <- function(table, formula, kind, link = "logit", made = NULL, method = NULL) {
  options(survey.lonely.psu = "fail")
  sampling <- SAMPLING[[table]]
  design <- design_of(table, sampling)
  complete <- complete.cases(tables[[table]][all.vars(in_r(formula))])
  design <- design[complete, ]
  frame <- model.frame(in_r(formula), design$variables)
  x <- model.matrix(in_r(formula), frame)
  y <- as.integer(factor(model.response(frame)))
  scores <- row_scores(kind, link, x, y)
  information <- function(b, weights) -numDeriv::jacobian(function(step) colSums(scores(b + step / 100) * weights), 0 * b, method.args = list(eps = 1e-2, r = 3)) * 100
  maximum <- function(b, weights) {
    for (step in 1:30) {
      move <- solve(information(b, weights), colSums(scores(b) * weights))
      b <- b + move
      if (max(abs(move)) < 1e-11) return(b)
    }
    stop("no maximum")
  }
  weights <- weights(design)
  packaged <- NULL
  if (kind == "ordinal") {
    design$variables$label <- factor(y)
    packaged <- svyolr(update(in_r(formula), label ~ .), design, method = sub("logit", "logistic", link), control = list(reltol = 1e-15, maxit = 1000))
  }
  start <- switch(kind,
    binary = coef(glm.fit(x, y - 1, weights / mean(weights), family = quasibinomial(link))),
    multinomial = as.vector(t(coef(nnet::multinom(y ~ x - 1, weights = weights / mean(weights), trace = FALSE)))),
    ordinal = coef(packaged)
  )
  b <- unname(maximum(start, weights))
  case <- list(table = table, formula = formula, link = link, ordered = kind == "ordinal", estimate = b)
  if (!is.null(made)) {
    variance <- vcov(withReplicates(made$design[complete, ], function(weights, data) maximum(b, weights)))
    sampling <- list(weights = sampling$weights, method = method)
    return(c(case, list(sampling = sampling, factors = made$factors, std_error = unname(sqrt(diag(variance))))))
  }
  influence <- scores(b) %*% solve(information(b, weights))
  case <- c(case, list(sampling = sampling, std_error = unname(SE(svytotal(influence, design)))))
  if (kind == "ordinal") case <- c(case, list(svyolr_std_error = unname(sqrt(diag(vcov(packaged)))), df = packaged$df.residual))
  case
}

# Measures of a fixed score. Each is a smooth function of the weights, so svytotal or svyratio linearises it.

measures <- function(table, label, score, cut, made = NULL, method = NULL) {
  sampling <- SAMPLING[[table]]
  design <- if (is.null(made)) design_of(table, sampling) else made$design
  design <- design[!is.na(tables[[table]][[label]]), ]
  y <- design$variables[[label]]
  s <- design$variables[[score]]
  w <- weights(design, "sampling")
  design <- update(design, y = y, caught = y * (s >= cut), right = as.numeric(y == (s >= cut)), logit = (s - mean(s)) / sd(s))
  beats <- sapply(s, function(own) sum((w * (1 - y))[s < own]) + sum((w * (1 - y))[s == own]) / 2) / sum(w * (1 - y))
  beaten <- sapply(s, function(own) sum((w * y)[s > own]) + sum((w * y)[s == own]) / 2) / sum(w * y)
  auc <- sum(w * y * beats) / sum(w * y)
  influence <- ifelse(y == 1, (beats - auc) / sum(w * y), (beaten - auc) / sum(w * (1 - y)))
  case <- list(table = table, label = label, score = score, cut = cut, df = degf(design), auc = auc, auc_std_error = unname(SE(svytotal(cbind(influence), design))))
  accuracy <- svymean(~right, design)
  case <- c(case, list(accuracy = unname(coef(accuracy)), accuracy_std_error = as.vector(SE(accuracy))))
  if (!is.null(made)) {
    f1 <- withReplicates(design, function(w, data) 2 * sum(w * data$caught) / sum(w * (y + (s >= cut))))
    sampling <- list(weights = sampling$weights, method = method)
    return(c(case, list(sampling = sampling, factors = made$factors, f1 = as.vector(coef(f1)), f1_std_error = as.vector(SE(f1)))))
  }
  recall <- svyratio(~caught, ~y, design)
  line <- logit_values("y ~ logit", design)
  c(case, list(sampling = sampling, recall = unname(coef(recall)), recall_std_error = unname(SE(recall)), slope = line$estimate[2], slope_std_error = line$std_error[2]))
}

CHOLESTEROL <- "HI_CHOL ~ C(race) + agecat + RIAGENDR"
AWARDS <- "won ~ meals + ell + mobility"
half_samples <- with_replicates("paired", "BRR")
jackknife <- with_replicates("apiclus1", "JK1")
values <- list(
  versions = list(survey = format(packageVersion("survey"))),
  logit = list(
    nhanes = logit("nhanes", CHOLESTEROL),
    nhanes_weights_alone = logit("nhanes", CHOLESTEROL, sampling = SAMPLING$nhanes["weights"]),
    nhanes_strata_alone = logit("nhanes", CHOLESTEROL, sampling = SAMPLING$nhanes[c("weights", "strata")], domain = "RIAGENDR > 0"),
    nhanes_domain = logit("nhanes", "HI_CHOL ~ RIAGENDR + age", domain = "race == 4 & age > 1"),
    lonely_adjust = logit("lonely", CHOLESTEROL, lonely = "adjust"),
    lonely_average = logit("lonely", CHOLESTEROL, lonely = "average"),
    lonely_certainty = logit("lonely", CHOLESTEROL, lonely = "certainty"),
    apistrat = logit("apistrat", AWARDS),
    apistrat_domain = logit("apistrat", AWARDS, domain = "meals > 30"),
    apiclus1 = logit("apiclus1", AWARDS),
    apiclus1_domain = logit("apiclus1", "won ~ ell", domain = "meals > 60"),
    apiclus2 = logit("apiclus2", AWARDS),
    jk1 = replicated("apiclus1", AWARDS, "jackknife", jackknife),
    jkn = replicated("nhanes", CHOLESTEROL, "JKn", with_replicates("nhanes", "JKn")),
    brr = replicated("paired", CHOLESTEROL, "BRR", half_samples),
    brr_domain = replicated("paired", "HI_CHOL ~ RIAGENDR + age", "BRR", half_samples, domain = "race == 2"),
    fay = replicated("paired", CHOLESTEROL, "Fay", with_replicates("paired", "Fay", fay.rho = 0.3), rho = 0.3),
    bootstrap = replicated("apiclus1", AWARDS, "bootstrap", with_replicates("apiclus1", "subbootstrap", replicates = 30)),
    sdr = replicated("apiclus1", AWARDS, "SDR", successive_differences("apiclus1"), mse = TRUE)
  ),
  other = list(
    probit = other("nhanes", CHOLESTEROL, "binary", "probit"),
    cloglog = other("apistrat", AWARDS, "binary", "cloglog"),
    multinomial_nhanes = other("nhanes", "race ~ HI_CHOL + age", "multinomial"),
    multinomial_apistrat = other("apistrat", "grade ~ meals + ell", "multinomial"),
    multinomial_apiclus1 = other("apiclus1", "stype ~ meals + ell", "multinomial"),
    multinomial_jackknife = other("apiclus1", "stype ~ meals + ell", "multinomial", made = jackknife, method = "JK1"),
    ordinal_nhanes = other("nhanes", "age ~ HI_CHOL + RIAGENDR", "ordinal"),
    ordinal_apistrat = other("apistrat", "grade ~ meals + ell", "ordinal", "probit"),
    ordinal_apiclus1 = other("apiclus1", "grade ~ meals + ell", "ordinal"),
    ordinal_cloglog = other("apiclus2", "grade ~ meals + ell", "ordinal", "cloglog"),
    ordinal_jackknife = other("apiclus1", "grade ~ meals + ell", "ordinal", made = jackknife, method = "JK1")
  ),
  measures = list(
    nhanes = measures("nhanes", "HI_CHOL", "age", 3),
    apistrat = measures("apistrat", "won", "api99", 600),
    apiclus1 = measures("apiclus1", "won", "api99", 600),
    brr = measures("paired", "HI_CHOL", "age", 3, half_samples, "BRR")
  )
)

spelt <- function(numbers) {
  text <- paste(sprintf("%.12g", numbers), collapse = ", ")
  structure(if (length(numbers) == 1) text else sprintf("[%s]", text), class = "json")
}
spell <- function(item) if (is.list(item)) lapply(item, spell) else if (is.numeric(item)) spelt(item) else item
jsonlite::write_json(spell(values), "survey.json", json_verbatim = TRUE, auto_unbox = TRUE, pretty = 1)
