"""A model recognises the rows that it was fitted to, and gives no guarantee on them."""

import pytest

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of

FORMULA = "Status ~ Age + Income + Price + Job"


@pytest.fixture(params=["fresh", "loaded", "streamed"])
def fit_as(request, tmp_path):
    def fit(table, formula, **options):
        if request.param == "streamed":
            table.to_parquet(tmp_path / "rows.parquet")
            return od.fit(tmp_path / "rows.parquet", formula, stream=True, **options)
        model = od.fit(table, formula, **options)
        if request.param == "fresh":
            return model
        model.save(tmp_path / "model.json")
        return od.load(tmp_path / "model.json")

    return fit


def test_no_guarantee_on_some_of_the_fitted_rows(credit, fit_as):
    model = fit_as(credit[:3000], FORMULA, missing="indicator")
    for seen in (credit[:400], credit[2000:], credit[::-1]):
        with pytest.raises(od.RuleError, match="was fitted to"):
            model.decide("recall >= 0.8", confidence=0.9, data=seen)
    choice = model.decide("recall >= 0.8", confidence=0.9, data=credit[3000:]).choice
    assert "none of these rows helped to fit the model" in choice.guarantee


def test_a_model_vouches_only_for_its_own_split(credit):
    model = od.fit(credit, FORMULA, missing="indicator", split=(60, 20, 20))
    assert "helped to fit" not in model.decide("recall >= 0.8", confidence=0.9).choice.guarantee


@pytest.mark.parametrize(
    "terms", ["Job", "Age", "Age + Job", "Age * Job + Time + Home", "Price", "Age + Price"]
)
@pytest.mark.parametrize("fitted", [100, 1000, 4000])
def test_new_rows_with_old_scores_are_not_taken_for_fitted(credit, terms, fitted):
    model = od.fit(credit[:fitted], f"Status ~ {terms}")
    assert not labelled_of(model.scores(credit[fitted:])).fitted
    footprint = fitted_of(model).results.footprint
    assert footprint is None or not footprint.are_among(fitted_of(model).scored(credit[fitted:]).rows)
