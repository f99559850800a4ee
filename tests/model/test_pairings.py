"""Every call on every kind of model gives a result or a refusal, as the table in docs/abilities.md says."""

from pathlib import Path

import pytest
from support.dependent import arguments, fit_afresh, model_of, new_visits, visits

import oddsmith as od

PAGE = Path(__file__).parents[2] / "docs" / "abilities.md"
KINDS = ["plain", "Firth", "penalised", "probit", "clustered", "survey", "mixed", "conditional"]


def streamed(kind, folder):
    for number, part in enumerate(visits().iter_slices(300)):
        part.write_parquet(folder / f"{number}.parquet")
    found = fit_afresh(kind, folder, stream=True).coefficients()
    expected = model_of(kind).coefficients()
    for column in ("estimate", "std_error"):
        assert found[column].to_numpy() == pytest.approx(expected[column].to_numpy(), rel=1e-5, nan_ok=True)


def guarantee(kind, _):
    fit_afresh(kind, split=(50, 50)).decide("recall >= 0.5", confidence=0.8)


def proportional_odds(kind, _):
    formula, options = arguments(kind)
    od.fit(visits(), formula.replace("sick", "grade"), ordered=True, **options).proportional_odds()


def compared(kind, _):
    formula, options = arguments(kind)
    od.compare(od.fit(visits(), formula.replace(" + arm", ""), **options), model_of(kind))


def saved(kind, folder):
    model_of(kind).save(folder / "model.json")
    assert str(od.load(folder / "model.json")) == str(model_of(kind))


def on_model(call):
    return lambda kind, _: call(model_of(kind))


CALLS = {
    "fit(stream=True)": streamed,
    "fit(split=)": lambda kind, _: str(fit_afresh(kind, split=(60, 20, 20))),
    "summary": on_model(lambda model: model.summary()),
    "report": lambda kind, folder: model_of(kind).report(folder / "page.html", rows=True),
    "save": saved,
    "coefficients": on_model(lambda model: model.coefficients()),
    'coefficients("profile")': on_model(lambda model: model.coefficients("profile")),
    'coefficients(errors="HC0")': on_model(lambda model: model.coefficients(errors="HC0")),
    "coefficients(cluster=)": on_model(lambda model: model.coefficients(cluster="rater")),
    "odds_ratios": on_model(lambda model: model.odds_ratios()),
    "effects": on_model(lambda model: model.effects()),
    "whole_model": on_model(lambda model: model.whole_model()),
    "od.compare": compared,
    "variances": on_model(lambda model: model.variances()),
    "group_effects": on_model(lambda model: model.group_effects()),
    "marginal_effects": on_model(lambda model: model.marginal_effects()),
    "inverse_predict": on_model(lambda model: model.inverse_predict(0.5, "dose")),
    "contributions": on_model(lambda model: model.contributions(3)),
    "residuals": on_model(lambda model: model.residuals()),
    "variance_inflation": on_model(lambda model: model.variance_inflation()),
    "lack_of_fit": on_model(lambda model: model.lack_of_fit()),
    "hosmer_lemeshow": on_model(lambda model: model.hosmer_lemeshow()),
    "proportional_odds": proportional_odds,
    "stepwise": on_model(lambda model: model.stepwise()),
    "path": on_model(lambda model: model.path()),
    "measures": on_model(lambda model: (model.measures(), model.measures(new_visits()))),
    "confusion": on_model(lambda model: (model.confusion(), model.confusion(new_visits()))),
    "scores": on_model(lambda model: [str(model.scores(rows)) for rows in ("out-of-fold", visits(seed=7))]),
    "decide": on_model(lambda model: str(model.decide("max f1"))),
    "decide(confidence=)": guarantee,
    "cost_matrix": on_model(lambda model: model.cost_matrix()),
    "recalibrate": on_model(lambda model: str(model.recalibrate())),
    "predict": on_model(lambda model: model.predict(new_visits())),
    "predict(interval=True)": on_model(lambda model: model.predict(new_visits(), interval=True)),
    "predict_to": lambda kind, folder: model_of(kind).predict_to(folder / "scores.csv", new_visits()),
    "export": on_model(lambda model: [model.export(to) for to in ("sql", "python", "javascript", "onnx")]),
}


def documented():
    """By call and kind of model, "yes" or "no"."""
    lines = [line for line in PAGE.read_text("utf-8").splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    return {call: dict(zip(header[1:], answers, strict=True)) for call, *answers in rows}


def test_the_table_has_every_call_and_every_kind():
    assert {call: list(answers) for call, answers in documented().items()} == dict.fromkeys(CALLS, KINDS)
    methods = {name for name, value in vars(od.Model).items() if callable(value) and name[0] != "_"}
    assert methods <= CALLS.keys()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", CALLS)
def test_a_pairing_works_or_is_refused_as_the_table_says(call, kind, tmp_path):
    if documented()[call][kind] == "yes":
        CALLS[call](kind, tmp_path)
    else:
        with pytest.raises(od.OddsmithError):
            CALLS[call](kind, tmp_path)
