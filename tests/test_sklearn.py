"""The scikit-learn estimator against scikit-learn's own."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith.sklearn import LogisticRegression


def sample(classes, rows=200):
    random = np.random.default_rng(classes)
    matrix = random.normal(size=(rows, 6)) + 0.5
    logits = matrix[:, :3] @ random.normal(size=(3, classes))
    labels = np.array(list("cab"))[np.argmax(logits + random.gumbel(size=logits.shape), axis=1)]
    return matrix, labels, random.uniform(0, 2, rows) * (random.random(rows) > 0.1)


def exact(**options):
    solver = "saga" if options.get("l1_ratio") else "newton-cholesky"
    return linear_model.LogisticRegression(solver=solver, tol=1e-12, max_iter=20_000, **options)


@parametrize_with_checks([LogisticRegression(), LogisticRegression(l1_ratio=0.5)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.05, "class_weight": "balanced"},
        {"C": np.inf},
        {"C": np.inf, "fit_intercept": False},
        {"fit_intercept": False, "class_weight": {"a": 3}},
        {"C": 0.1, "l1_ratio": 1},
        {"C": 0.1, "l1_ratio": 0.4, "fit_intercept": False},
    ],
    ids=str,
)
def test_matches_scikit_learn(classes, options):
    matrix, labels, weights = sample(classes)
    expected = exact(**options).fit(matrix, labels, weights)
    for given in (matrix, sparse.csc_matrix(matrix)):
        found = LogisticRegression(**options).fit(given, labels, weights)
        np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-7, strict=True)
        np.testing.assert_allclose(found.intercept_, expected.intercept_, atol=1e-7, strict=True)
        np.testing.assert_array_equal(found.coef_ == 0, expected.coef_ == 0)
        np.testing.assert_allclose(found.predict_proba(given), expected.predict_proba(matrix), atol=1e-7)
        np.testing.assert_array_equal(found.predict(given), expected.predict(matrix))


def test_older_spellings_of_the_penalty():
    matrix, labels, _ = sample(2)
    for old, new in [("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})]:
        found = LogisticRegression(penalty=old, solver="liblinear", max_iter=5).fit(matrix, labels)
        np.testing.assert_allclose(found.coef_, exact(**new).fit(matrix, labels).coef_, atol=1e-7)


def test_grid_search_over_a_pipeline():
    matrix, labels, _ = sample(3)
    table, grid = pd.DataFrame(matrix, columns=list("uvwxyz")), {"logisticregression__C": [0.01, 1, 100]}
    found, expected = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss").fit(table, labels)
        for model in (LogisticRegression(), exact())
    )
    np.testing.assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_a_class_without_weight_is_never_predicted():
    matrix, labels, _ = sample(3)
    found = LogisticRegression(class_weight={"b": 0}).fit(matrix, labels)
    # Two equations share what one would carry, which halves the penalty.
    expected = exact(C=2).fit(matrix[labels != "b"], labels[labels != "b"])
    np.testing.assert_allclose(
        found.predict_proba(matrix)[:, [0, 2]], expected.predict_proba(matrix), atol=1e-8
    )


def test_separated_classes_without_a_penalty_warn():
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert model.predict([[0], [3]]).tolist() == [0, 1]


def test_without_scikit_learn_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['sklearn'] = None; import oddsmith.sklearn"
    assert (
        'pip install ".[sklearn]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
