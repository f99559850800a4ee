# From a case in oddsmith's terms to rows and a formula for R, and from R's names back to oddsmith's.

TIGHT <- glm.control(epsilon = 1e-14, maxit = 100)
Z <- qnorm(0.975)

read_table <- function(file) read.csv(file, na.strings = "")

# Levels are wrapped in brackets, so that R's own column names come out as site[north].
as_levels <- function(values, reference = NULL) {
  levels <- unique(values[!is.na(values)])
  levels <- levels[order(if (is.character(levels)) tolower(levels) else levels, method = "radix")]
  levels <- c(reference, setdiff(levels, reference))
  factor(values, levels, sprintf("[%s]", levels))
}
unbracket <- function(levels) gsub("^\\[|\\]$", "", levels)

oddsmith_names <- function(names) {
  names <- sub("(Intercept)", "Intercept", names, fixed = TRUE)
  names <- gsub("\\)([0-9]+)", ")[\\1]", names)
  gsub("(I\\(\\w+)/", "\\1 / ", gsub("df = ", "df=", names))
}

# `table` is the file's complete rows. `rows` repeats them by their counts and holds the label as `.y`.
prepare <- function(case) {
  table <- read_table(case$file)
  sides <- trimws(strsplit(case$formula, "~", fixed = TRUE)[[1]])
  targets <- all.vars(str2lang(sides[1]))
  right <- if (sides[2] == ".") paste(setdiff(names(table), targets), collapse = " + ") else sides[2]
  for (name in setdiff(names(Filter(is.character, table)), targets)) table[[name]] <- as_levels(table[[name]])
  pattern <- 'C\\((\\w+)(, reference="([^"]*)")?\\)'
  for (call in regmatches(right, gregexpr(pattern, right))[[1]]) {
    name <- sub(pattern, "\\1", call)
    reference <- if (grepl("reference", call)) sub(pattern, "\\3", call)
    table[[name]] <- as_levels(read_table(case$file)[[name]], reference)
  }
  formula <- as.formula(paste(".y ~", gsub(pattern, "\\1", right)))
  table$.row <- seq_len(nrow(table)) - 1
  table <- table[complete.cases(table[c(targets, all.vars(formula[[3]]))]), ]
  list(formula = formula, table = table, rows = droplevels(expand(table, targets, case$arguments)))
}

expand <- function(table, targets, arguments) {
  repeated <- function(counts) table[rep(seq_len(nrow(table)), counts), ]
  if (length(targets) == 2) {
    return(rbind(cbind(repeated(table[[targets[1]]]), .y = 1), cbind(repeated(table[[targets[2]]]), .y = 0)))
  }
  rows <- if (is.null(arguments$weights)) table else repeated(table[[arguments$weights]])
  labels <- rows[[targets]]
  rows$.y <- if (!is.null(arguments$event)) {
    as.numeric(labels == arguments$event)
  } else if (!is.null(arguments$ordered)) {
    factor(labels, arguments$ordered, ordered = TRUE)
  } else {
    factor(labels, unbracket(levels(as_levels(labels))))
  }
  rows
}

design <- function(prepared, rows = prepared$rows) {
  matrix <- model.matrix(delete.response(terms(prepared$formula)), rows)
  colnames(matrix) <- oddsmith_names(colnames(matrix))
  matrix
}

sample_rows <- function(prepared) prepared$table[unique(round(seq(1, nrow(prepared$table), length.out = 6))), ]

# A table as {name: {column: value}}.
keyed <- function(names, ...) {
  table <- data.frame(..., row.names = NULL)
  setNames(lapply(seq_along(names), function(row) as.list(table[row, , drop = FALSE])), oddsmith_names(names))
}
named <- function(values) setNames(as.list(values), oddsmith_names(names(values)))

wald_table <- function(estimate, std_error, names = base::names(estimate)) {
  statistic <- estimate / std_error
  keyed(names, estimate, std_error, statistic,
    p_value = 2 * pnorm(-abs(statistic)), lower = estimate - Z * std_error, upper = estimate + Z * std_error
  )
}

chi_square <- function(statistic, df) {
  list(statistic = statistic, df = df, p_value = pchisq(statistic, df, lower.tail = FALSE))
}

aicc <- function(log_likelihood, k, n) -2 * log_likelihood + 2 * k + 2 * k * (k + 1) / (n - k - 1)

whole_model <- function(log_likelihood, null, k, null_k, n) {
  c(
    list(log_likelihood = log_likelihood, null_log_likelihood = null),
    chi_square(2 * (log_likelihood - null), k - null_k),
    list(aic = 2 * k - 2 * log_likelihood, aicc = aicc(log_likelihood, k, n), bic = k * log(n) - 2 * log_likelihood)
  )
}

share_log_likelihood <- function(labels) sum(table(labels) * log(table(labels) / length(labels)))

# Each term against the model that lacks it, both without the terms that contain it.
type_two <- function(prepared, log_likelihood_of, df_a_column = 1) {
  matrix <- design(prepared)
  term_of <- attr(matrix, "assign")
  uses <- attr(terms(prepared$formula), "factors") > 0
  tests <- lapply(seq_len(ncol(uses)), function(term) {
    holders <- which(colSums(uses[uses[, term], , drop = FALSE]) == sum(uses[, term]))
    without <- function(terms) log_likelihood_of(matrix[, !term_of %in% terms, drop = FALSE])
    chi_square(2 * (without(setdiff(holders, term)) - without(holders)), df_a_column * sum(term_of == term))
  })
  setNames(tests, oddsmith_names(colnames(uses)))
}

# `held(column, value)` is the greatest log-likelihood with that coefficient fixed.
profile_table <- function(estimate, std_error, peak, held) {
  bound <- function(column, side) {
    excess <- function(distance) {
      sqrt(max(0, 2 * (peak - held(column, estimate[[column]] + side * distance * std_error[[column]])))) - Z
    }
    distance <- uniroot(excess, c(1.8, 2.1), extendInt = "upX", tol = 1e-11)$root
    estimate[[column]] + side * distance * std_error[[column]]
  }
  columns <- seq_along(estimate)
  keyed(names(estimate), lower = sapply(columns, bound, -1), upper = sapply(columns, bound, 1))
}
