"""The additive model as a scikit-learn classifier."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith as od
from oddsmith.sklearn import AdditiveClassifier

CREDIT = pd.read_csv(Path(__file__).parents[1] / "examples" / "credit.csv")
ROWS = CREDIT.drop(columns="Status")


@parametrize_with_checks([AdditiveClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_frame_with_text_and_gaps_gives_the_formulas_model():
    classifier = pickle.loads(pickle.dumps(AdditiveClassifier().fit(ROWS, CREDIT["Status"])))
    expected = od.fit(CREDIT, "Status ~ s(.) + pairs()", event="good").predict(ROWS)["probability"]
    assert classifier.classes_.tolist() == ["bad", "good"]
    assert classifier.predict_proba(ROWS)[:, 1] == pytest.approx(expected.to_numpy())
    assert isinstance(classifier.model_, od.Model)


def test_it_can_be_cross_validated_with_levels_that_a_fold_lacks():
    rows = ROWS.assign(Home=ROWS["Home"].mask(ROWS.index < 2, "boat"), y=ROWS["Age"] % 7)
    assert (
        cross_val_score(AdditiveClassifier(pairs=0), rows, CREDIT["Status"], scoring="roc_auc", cv=3).min()
        > 0.8
    )


def test_a_monotone_column_is_obeyed():
    classifier = AdditiveClassifier(monotone={"Age": -1}).fit(ROWS, CREDIT["Status"])
    ages = ROWS.iloc[[0] * 50].assign(Age=np.arange(18, 68))
    assert (np.diff(classifier.decision_function(ages)) <= 1e-12).all()
    with pytest.raises(ValueError, match="monotone has 'Years'"):
        AdditiveClassifier(monotone={"Years": 1}).fit(ROWS, CREDIT["Status"])


def test_a_row_that_cannot_be_scored_is_an_error():
    classifier = AdditiveClassifier(pairs=0).fit(ROWS, CREDIT["Status"])
    with pytest.raises(ValueError, match=r"1 row can't be scored.*Age"):
        classifier.predict(ROWS.head(2).assign(Age=["30", "old"]))
