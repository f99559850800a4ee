"""oddsmith's models under scikit-learn's interface."""

from oddsmith.sklearn.additive import AdditiveClassifier
from oddsmith.sklearn.logistic import LogisticRegression

__all__ = ["AdditiveClassifier", "LogisticRegression"]
