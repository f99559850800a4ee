# Writes score_curves.json: partial AUC by pROC, and smooth calibration curves by glm and svyglm on a natural
# spline. Run from this folder: Rscript make_score_curves.R

suppressMessages({library(pROC); library(splines); library(survey)})
women <- read.csv("data/mroz.csv")
women$y <- as.integer(women$lfp == "yes")
women$logit <- (45 - women$age) / 10 + women$lwg - 1

# Age has many ties, so most ranges end inside a sloping piece of the curve.
curve <- roc(women$y, -women$age, direction = "<", quiet = TRUE)
partial <- function(focus, from, to) {
  range <- if (focus == "specificity") 1 - c(from, to) else c(to, from)
  area <- function(correct) as.numeric(auc(curve, partial.auc = range, partial.auc.focus = focus, partial.auc.correct = correct))
  list(over = if (focus == "specificity") "fpr" else "recall", from = from, to = to, area = area(FALSE), standardised = area(TRUE))
}

# The knots are quantiles of the logits, weighted by p (1 - p). There are 325 of the rarer class, so four knots.
knots_of <- function(logit, weights) {
  order <- order(logit)
  reached <- cumsum((weights * dlogis(logit))[order])
  sapply(c(0.05, 0.35, 0.65, 0.95), function(share) logit[order][which(reached >= share * max(reached))[1]])
}
tight <- glm.control(epsilon = 1e-14, maxit = 100)
smooth <- function(fit, knots) {
  ends <- plogis(sort(women$logit)[c(5, nrow(women) - 5)])
  rows <- cbind(1, ns(qlogis(seq(ends[1], ends[2], length.out = 7)), knots = knots[2:3], Boundary.knots = knots[c(1, 4)]))
  list(estimate = drop(rows %*% coef(fit)), std_error = sqrt(rowSums(rows %*% vcov(fit) * rows)))
}
knots <- knots_of(women$logit, 1)
formula <- eval(bquote(y ~ ns(logit, knots = .(knots[2:3]), Boundary.knots = .(knots[c(1, 4)]))))
plain <- glm(formula, binomial, women, control = tight)
women$subject <- (seq_len(nrow(women)) - 1) %% 400
clustered <- svyglm(formula, svydesign(~subject, weights = ~1, data = women), family = quasibinomial, control = tight)

jsonlite::write_json(list(
  partial = list(partial("specificity", 0, 0.7), partial("specificity", 0.13, 0.41),
                 partial("sensitivity", 0.8, 1), partial("sensitivity", 0.5, 0.9)),
  plain = smooth(plain, knots),
  clustered = smooth(clustered, knots)
), "score_curves.json", digits = 12, auto_unbox = TRUE)
