# Writes validation.json: rms's bootstrap validation, with the resamples that it drew. Run from this folder:
# Rscript make_validation.R

suppressMessages(library(rms))
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
fit <- lrm(low ~ age + lwt + race + smoke + ui, births, x = TRUE, y = TRUE, eps = 1e-10, maxit = 50)
count <- 20

set.seed(1)
table <- validate(fit, B = count, eps = 1e-10, maxit = 50)
set.seed(1)
drawn <- replicate(count, tabulate(sample(nrow(births), replace = TRUE), nrow(births)))

# rms rounds the probabilities of a resample's own Dxy, so AUC is also worked out here from the ranks.
auc <- function(score, y) somers2(score, y)[["C"]]
gaps <- apply(drawn, 2, function(copies) {
  rows <- rep(seq_along(copies), copies)
  score <- predict(lrm(formula(fit), births[rows, ], eps = 1e-10, maxit = 50), births)
  auc(score[rows], births$low[rows]) - auc(score, births$low)
})

row_of <- function(name) as.list(setNames(table[name, c(1, 4, 5)], c("apparent", "optimism", "corrected")))
jsonlite::write_json(list(
  drawn = t(drawn),
  dxy = row_of("Dxy"), auc_optimism = mean(gaps),
  brier = row_of("B"), calibration_intercept = row_of("Intercept"), calibration_slope = row_of("Slope")
), "validation.json", digits = 12, auto_unbox = TRUE)
