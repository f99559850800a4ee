# Writes mixed.json: models with one random effect, from lme4 and ordinal. Run from this folder.

suppressMessages({
  library(lme4)
  library(ordinal)
})

save_as <- function(name, table) write.csv(table, sprintf("data/%s.csv", name), row.names = FALSE, quote = FALSE)
save_as("cbpp", with(lme4::cbpp, data.frame(herd, period = paste0("p", period), sick = incidence, well = size - incidence, size)))

# Few nodes need the modes exactly. Many don't, and lme4's search for them can fail if it is held too tightly.
control_for <- function(nodes) {
  glmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-8), tolPwrss = if (nodes < 10) 1e-11 else 1e-7)
}

# The estimates, and the loss as a function of the standard deviation followed by them.
by_lme4 <- function(formula, rows, link, nodes) {
  fit <- glmer(formula, rows, binomial(link), nAGQ = nodes, control = control_for(nodes))
  deviance <- glmer(formula, rows, binomial(link), nAGQ = nodes, control = control_for(nodes), devFunOnly = TRUE)
  effects <- ranef(fit, condVar = TRUE)[[1]]
  list(
    estimates = fixef(fit), std_dev = unname(getME(fit, "theta")),
    loss = function(point) tryCatch(deviance(point) / 2, error = function(error) Inf),
    modes = effects[[1]], mode_errors = sqrt(drop(attr(effects, "postVar"))), levels = rownames(effects)
  )
}

binary_values <- function(case, rows) {
  formula <- as.formula(case$formula)
  link <- if (is.null(case$arguments$link)) "logit" else case$arguments$link
  fit <- by_lme4(formula, rows, link, case$arguments$nodes)
  best <- c(fit$std_dev, fit$estimates)
  least <- fit$loss(best)
  errors <- sqrt(diag(solve(optimHess(best, fit$loss))))[-1]
  held <- function(std_dev) nlminb(fit$estimates, function(b) fit$loss(c(std_dev, b)))$objective
  excess <- function(std_dev) 2 * (held(std_dev) - least) - qchisq(0.95, 1)
  lower <- if (excess(0) < 0) 0 else uniroot(excess, c(0, fit$std_dev), tol = 1e-6)$root
  upper <- uniroot(excess, c(fit$std_dev, 2.5 * fit$std_dev), tol = 1e-6)$root
  statistics <- sapply(case$tested, function(term) {
    smaller <- by_lme4(update(formula, paste(". ~ . -", term)), rows, link, case$arguments$nodes)
    2 * (smaller$loss(c(smaller$std_dev, smaller$estimates)) - least)
  }, simplify = FALSE)
  found <- list(
    estimate = unname(fit$estimates), std_error = unname(errors), std_dev = fit$std_dev, limits = c(lower, upper),
    statistics = statistics, levels = head(fit$levels, 8), modes = head(fit$modes, 8)
  )
  # For counts lme4's likelihood has other constants, and for other links its curvature is the expected one.
  if (!grepl("cbind", case$formula)) found$log_likelihood <- -least
  if (link == "logit") found$mode_errors <- head(fit$mode_errors, 8)
  found
}

ordinal_values <- function(case, rows) {
  formula <- as.formula(case$formula)
  outcome <- all.vars(formula)[1]
  rows[[outcome]] <- factor(rows[[outcome]], case$arguments$ordered, ordered = TRUE)
  group <- tail(all.vars(formula), 1)
  rows[[group]] <- factor(rows[[group]])
  link <- if (is.null(case$arguments$link)) "logit" else case$arguments$link
  # In clmm, unlike clm and polr, the two Gumbel curves have each other's names.
  if (link == "cloglog") link <- "loglog"
  fit_of <- function(formula) {
    do.call(clmm, list(formula, data = rows, link = link, nAGQ = case$arguments$nodes))
  }
  fit <- fit_of(formula)
  statistics <- sapply(case$tested, function(term) {
    2 * (fit$logLik - fit_of(update(formula, paste(". ~ . -", term)))$logLik)
  }, simplify = FALSE)
  list(
    estimate = unname(coef(fit)), std_error = unname(head(sqrt(diag(vcov(fit))), -1)), std_dev = fit$ST[[1]][[1]],
    log_likelihood = fit$logLik, statistics = statistics, levels = head(levels(rows[[group]]), 8),
    modes = head(ranef(fit)[[1]][[1]], 8), mode_errors = sqrt(head(condVar(fit)[[1]][[1]], 8))
  )
}

case <- function(data, formula, tested, ...) {
  file <- if (data == "ohio") "../../examples/ohio.csv" else sprintf("data/%s.csv", data)
  list(file = file, formula = formula, tested = tested, arguments = list(...))
}
herds <- "cbind(sick, well) ~ period + (1 | herd)"
judges <- "rating ~ temp + contact + (1 | judge)"
cases <- list(
  ohio = case("ohio", "resp ~ age + smoke + (1 | id)", "smoke", nodes = 25),
  bacteria = case("bacteria", "y ~ trt + week + (1 | ID)", c("trt", "week"), event = "y", nodes = 25),
  three_nodes = case("bacteria", "y ~ trt + week + (1 | ID)", "trt", event = "y", nodes = 3),
  probit = case("bacteria", "y ~ trt + week + (1 | ID)", "trt", event = "y", link = "probit", nodes = 25),
  slope = case("bacteria", "y ~ trt + week + (0 + week | ID)", "trt", event = "y", nodes = 25),
  counts = case("cbpp", herds, "period", nodes = 25),
  offset = case("cbpp", paste(herds, "+ offset(size / 20)"), "period", link = "cloglog", nodes = 25),
  wine = case("wine", judges, c("temp", "contact"), ordered = 1:5, nodes = 25),
  wine_laplace = case("wine", judges, "temp", ordered = 1:5, nodes = 1),
  wine_probit = case("wine", judges, "temp", ordered = 1:5, link = "probit", nodes = 25),
  wine_cloglog = case("wine", judges, "temp", ordered = 1:5, link = "cloglog", nodes = 25),
  cheese = case("cheese", "rating ~ 1 + (1 | additive)", NULL, ordered = 1:9, weights = "count", nodes = 11),
  housing = case("housing", "Sat ~ Infl + Cont + (1 | Type)", "Cont", ordered = c("Low", "Medium", "High"), weights = "Freq", nodes = 1)
)

values_of <- function(case) {
  rows <- read.csv(case$file, stringsAsFactors = TRUE)
  if (!is.null(case$arguments$weights)) rows <- rows[rep(seq_len(nrow(rows)), rows[[case$arguments$weights]]), ]
  found <- if (is.null(case$arguments$ordered)) binary_values(case, rows) else ordinal_values(case, rows)
  c(case[c("file", "formula", "arguments")], found)
}
versions <- sapply(c("base", "lme4", "ordinal"), function(name) format(packageVersion(name)), simplify = FALSE)
values <- list(versions = versions, cases = lapply(cases, values_of))
jsonlite::write_json(values, "mixed.json", auto_unbox = TRUE, digits = 8, pretty = 1)
