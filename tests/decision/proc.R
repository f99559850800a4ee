# Makes proc.json and credit_logits.csv. From the project's root: Rscript tests/decision/proc.R
suppressMessages({ library(pROC); library(jsonlite) })

credit <- na.omit(read.csv("examples/credit.csv", na.strings = c("", "NA"), stringsAsFactors = TRUE))
credit$Status <- as.integer(credit$Status == "bad")
logits <- function(formula) predict(glm(formula, binomial, credit, control = list(epsilon = 1e-14)))
# Rounded as stored. The small model's few distinct values put many ties in the comparison.
rows <- data.frame(bad = credit$Status, full = round(logits(Status ~ .), 9), small = round(logits(Status ~ Records + Job), 9))
write.csv(rows, "tests/decision/credit_logits.csv", row.names = FALSE)

figures <- function(rows) {
  curve <- function(score) roc(rows$bad, score, levels = c(0, 1), direction = "<")
  paired <- roc.test(curve(rows$full), curve(rows$small), method = "delong", paired = TRUE)
  right <- function(score) factor((score >= 0) == rows$bad, c(FALSE, TRUE))
  agreement <- table(right(rows$full), right(rows$small))
  line <- function(formula) unname(coef(summary(glm(formula, binomial, rows, control = list(epsilon = 1e-14))))[, 1:2])
  list(
    rows = nrow(rows),
    full = as.numeric(ci.auc(curve(rows$full))),
    small = as.numeric(ci.auc(curve(rows$small))),
    full_at_80 = as.numeric(ci.auc(curve(rows$full), conf.level = 0.8)),
    paired = list(statistic = unname(paired$statistic), p_value = paired$p.value, interval = as.numeric(paired$conf.int)),
    mcnemar = list(
      chi_squared = unname(mcnemar.test(agreement, correct = FALSE)$statistic),
      p_value = binom.test(agreement[1, 2], agreement[1, 2] + agreement[2, 1])$p.value
    ),
    calibration = list(intercept = line(bad ~ offset(full)), line = line(bad ~ full))
  )
}
write_json(list(all = figures(rows), head = figures(head(rows, 120))), "tests/decision/proc.json",
           digits = NA, auto_unbox = TRUE, pretty = TRUE)
