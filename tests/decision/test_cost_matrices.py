"""Decisions by a matrix of costs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import reference

import oddsmith as od
from oddsmith.api.model import fitted_of

PIMA = reference.case("binary", "pima").path
WOMEN = reference.case("multinomial", "womenlf").path


def pima(formula, data=PIMA, **options):
    return od.fit(data, f"type ~ {formula}", **options)


def test_every_spelling_of_a_cost_matrix_decides_alike(tmp_path):
    model = od.fit(WOMEN, "partic ~ hincome + children")
    costs = np.array([[0, 1, 1], [2, 0, 1], [2, 5, 0]])
    labels = list(model.labels)
    probabilities = model.predict(WOMEN).select(f"probability_{label}" for label in labels).to_numpy()
    expected = np.array(labels)[(probabilities @ costs).argmin(axis=1)].tolist()
    assert expected != model.predict(WOMEN)["decision"].to_list()
    named = pd.DataFrame(costs, labels, labels).iloc[::-1]
    named.to_csv(tmp_path / "costs.csv", index_label="actual")
    text = "cost *->fulltime=2 parttime -> not.work = 5"
    decided = model.decide(text)
    for rule in (costs, named, named.to_dict("index"), tmp_path / "costs.csv", decided.cost_matrix()):
        assert fitted_of(model.decide(rule)).costs == fitted_of(decided).costs
    decided.save(tmp_path / "model.json")
    for each in (decided, od.load(tmp_path / "model.json")):
        assert each.predict(WOMEN)["decision"].to_list() == expected
        counts = dict(each.confusion().group_by("predicted").agg(pl.sum("count")).rows())
        assert counts == {label: expected.count(label) for label in labels}


def test_a_cost_matrix_for_two_labels_is_the_cost_rule():
    model = pima("glu")
    assert (
        model.decide({"Yes": {"No": 4}}).choice.threshold == model.decide("cost fn=4 fp=1").choice.threshold
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("recall >= 0.9", "needs two labels"),
        ("cost fulltime->retired=2", "no label"),
        ("cost fulltime->parttime=lots", "Can't read"),
        ("cost fulltime->parttime=2, fulltime->parttime=3", "twice"),
        ([[0, 1], [1, 0]], "in that order"),
        ({"fulltime": {"parttime": float("nan")}}, "finite"),
    ],
)
def test_unusable_costs(rule, message):
    with pytest.raises(od.RuleError, match=message):
        od.fit(WOMEN, "partic ~ hincome").decide(rule)
