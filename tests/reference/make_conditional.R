# Writes conditional.json: survival's clogit(method = "exact") on public tables.
# Run from this folder: Rscript make_conditional.R
#
# Tests drop a term's columns from the model matrix. Profile limits come from refits with a coefficient held
# by an offset. Counts are expanded into repeated rows.

suppressPackageStartupMessages(library(survival))
CONTROL <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 100)

fit_columns <- function(y, x, set, held) {
  clogit(y ~ x + offset(held) + strata(set), method = "exact", control = CONTROL)
}

reference <- function(table, formula, data, y, terms, set, offset = numeric(nrow(data)), arguments = NULL) {
  matrix <- model.matrix(terms, data)
  term_of <- attr(matrix, "assign")[-1]
  x <- matrix[, -1, drop = FALSE]
  whole <- fit_columns(y, x, set, offset)
  best <- whole$loglik[2]
  errors <- sqrt(diag(vcov(whole)))
  limit <- function(column, side) {
    excess <- function(value) {
      held <- fit_columns(y, x[, -column, drop = FALSE], set, offset + value * x[, column])
      2 * (best - held$loglik[2]) - qchisq(0.95, 1)
    }
    uniroot(excess, coef(whole)[column] + side * c(1, 4) * errors[column], tol = 1e-10)$root
  }
  without <- function(term) fit_columns(y, x[, term_of != term, drop = FALSE], set, offset)$loglik[2]
  list(
    table = table, formula = formula, arguments = arguments, n = nrow(data),
    estimate = unname(coef(whole)), std_error = unname(errors),
    log_likelihood = best, null_log_likelihood = whole$loglik[1],
    statistic = 2 * (best - sapply(unique(term_of), without)),
    lower = sapply(seq_along(term_of), limit, side = -1), upper = sapply(seq_along(term_of), limit, side = 1)
  )
}

bacteria <- MASS::bacteria
births <- MASS::birthwt
people <- esoph[rep(rep(seq_len(nrow(esoph)), 2), c(esoph$ncases, esoph$ncontrols)), ]
people$case <- rep(1:0, c(sum(esoph$ncases), sum(esoph$ncontrols)))
people$alcgp <- factor(people$alcgp, sort(levels(people$alcgp), method = "radix"), ordered = FALSE)
people$tobgp <- factor(people$tobgp, sort(levels(people$tobgp), method = "radix"), ordered = FALSE)

cases <- list(
  infert = reference(
    "datasets/infert", "case ~ spontaneous + induced + strata(stratum)",
    infert, infert$case, ~ spontaneous + induced, infert$stratum
  ),
  retinopathy = reference(
    "survival/retinopathy", "status ~ trt + risk + strata(id)",
    retinopathy, retinopathy$status, ~ trt + risk, retinopathy$id
  ),
  bacteria = reference(
    "MASS/bacteria", "y ~ week + I(week^2) + strata(ID)",
    bacteria, as.integer(bacteria$y == "y"), ~ week + I(week^2), bacteria$ID, arguments = list(event = "y")
  ),
  births = reference(
    "MASS/birthwt", "low ~ age + smoke + ht + offset(-log(lwt)) + strata(race, ui)",
    births, births$low, ~ age + smoke + ht, interaction(births$race, births$ui), -log(births$lwt)
  ),
  esoph = reference(
    "datasets/esoph", "cbind(ncases, ncontrols) ~ alcgp + tobgp + strata(agegp)",
    people, people$case, ~ alcgp + tobgp, people$agegp
  )
)
versions <- list(R = as.character(getRversion()), survival = as.character(packageVersion("survival")))
jsonlite::write_json(
  list(versions = versions, cases = cases), "conditional.json",
  auto_unbox = TRUE, digits = NA, pretty = TRUE, null = "null"
)
