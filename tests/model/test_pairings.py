"""Every call on every kind of model gives a result or a refusal, as the table in docs/abilities.md says."""

from contextlib import suppress
from pathlib import Path

import pytest
from support.dependent import arguments, fit_afresh, model_of, new_visits, table_for, visits

import oddsmith as od

PAGE = Path(__file__).parents[2] / "docs" / "abilities.md"
KINDS = ["plain", "Firth", "penalised", "probit", "clustered", "survey", "mixed", "conditional", "imputed"]
KINDS += ["additive"]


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
    od.fit(table_for(kind), formula.replace("sick", "grade"), ordered=True, **options).proportional_odds()


def compared(kind, _):
    formula, options = arguments(kind)
    od.compare(od.fit(table_for(kind), formula.replace(" + arm", ""), **options), model_of(kind))


def binned(kind, term):
    formula, options = arguments(kind)
    return od.fit(visits(), formula.replace("s(dose)", "dose + s(weight)").replace("dose", term), **options)


def saved(kind, folder):
    model_of(kind).save(folder / "model.json")
    assert str(od.load(folder / "model.json")) == str(model_of(kind))


class OnModel:
    """A call that needs nothing but the model, so that a loaded one can be tried too."""

    def __init__(self, call):
        self.call = call

    def __call__(self, kind, _):
        self.call(model_of(kind))


CALLS = {
    "fit(stream=True)": streamed,
    "fit(split=)": lambda kind, _: str(fit_afresh(kind, split=(60, 20, 20))),
    "summary": OnModel(lambda model: model.summary()),
    "report": lambda kind, folder: model_of(kind).report(folder / "page.html", rows=True),
    'report("paper.docx")': lambda kind, folder: model_of(kind).report(folder / "paper.docx"),
    "characteristics": OnModel(lambda model: model.characteristics()),
    "crude_and_adjusted": OnModel(lambda model: model.crude_and_adjusted()),
    "flow": OnModel(lambda model: model.flow()),
    "save": saved,
    "coefficients": OnModel(lambda model: model.coefficients()),
    'coefficients("profile")': OnModel(lambda model: model.coefficients("profile")),
    'coefficients(errors="HC0")': OnModel(lambda model: model.coefficients(errors="HC0")),
    "coefficients(cluster=)": OnModel(lambda model: model.coefficients(cluster="rater")),
    "odds_ratios": OnModel(lambda model: model.odds_ratios()),
    "effects": OnModel(lambda model: model.effects()),
    "whole_model": OnModel(lambda model: model.whole_model()),
    "shapes": OnModel(lambda model: model.shapes()),
    "od.compare": compared,
    "completed_tables": OnModel(lambda model: model.completed_tables()),
    "variances": OnModel(lambda model: model.variances()),
    "group_effects": OnModel(lambda model: model.group_effects()),
    "marginal_effects": OnModel(lambda model: model.marginal_effects()),
    "risks": OnModel(lambda model: model.risks("arm")),
    "contrast": OnModel(lambda model: model.contrast({"dose": 1}, {"dose": 0})),
    "covariance": OnModel(lambda model: model.covariance()),
    "inverse_predict": OnModel(lambda model: model.inverse_predict(0.5, "dose")),
    "contributions": OnModel(lambda model: model.contributions(3)),
    "residuals": OnModel(lambda model: model.residuals()),
    "variance_inflation": OnModel(lambda model: model.variance_inflation()),
    "lack_of_fit": OnModel(lambda model: model.lack_of_fit()),
    "hosmer_lemeshow": OnModel(lambda model: model.hosmer_lemeshow()),
    "proportional_odds": proportional_odds,
    "stepwise": OnModel(lambda model: model.stepwise()),
    "validate": OnModel(lambda model: model.validate(10)),
    "fit: bins(x)": lambda kind, _: str(binned(kind, "bins(dose)")),
    "fit: bins(x, edges=)": lambda kind, _: str(binned(kind, "bins(dose, edges=[0, 1])")),
    "scorecard": lambda kind, _: binned(kind, "bins(dose, edges=[0, 1])").scorecard(),
    "to_points": lambda kind, _: str(binned(kind, "bins(dose, edges=[0, 1])").to_points().decide("max f1")),
    "path": OnModel(lambda model: model.path()),
    "measures": OnModel(lambda model: (model.measures(), model.measures(new_visits()))),
    "confusion": OnModel(lambda model: (model.confusion(), model.confusion(new_visits()))),
    "scores": OnModel(lambda model: [str(model.scores(rows)) for rows in ("out-of-fold", visits(seed=7))]),
    "decide": OnModel(lambda model: str(model.decide("max f1"))),
    "decide(confidence=)": guarantee,
    "cost_matrix": OnModel(lambda model: model.cost_matrix()),
    "recalibrate": OnModel(lambda model: str(model.recalibrate())),
    "predict": OnModel(lambda model: model.predict(new_visits())),
    "predict(interval=True)": OnModel(lambda model: model.predict(new_visits(), interval=True)),
    "predict(reasons=)": OnModel(
        lambda model: (model.predict(new_visits(), reasons=2), model.export("sql", reasons=2))
    ),
    "predict(top=)": OnModel(lambda model: model.predict(new_visits(), top=2)),
    "predict_to": lambda kind, folder: model_of(kind).predict_to(folder / "scores.csv", new_visits()),
    "predict_pandas": OnModel(lambda model: model.predict_pandas(new_visits().to_pandas())),
    "monitor": OnModel(lambda model: str(model.monitor(new_visits()))),
    "export": OnModel(lambda model: [model.export(to) for to in ("sql", "python", "javascript", "onnx")]),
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


FURTHER_KINDS = ["slopes", "ordinal mixed", "probit mixed", "ordinal survey", "multinomial clustered"]
FURTHER_KINDS += ["imputed probit survey", "imputed ordinal clustered"]
FURTHER_KINDS += ["additive probit survey", "additive multinomial clustered"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "is_loaded"),
    [
        *((kind, True) for kind in KINDS[4:]),
        ("conditional", False),
        *(pytest.param(kind, False, marks=pytest.mark.slow) for kind in FURTHER_KINDS),
    ],
)
def test_no_call_or_chart_fails_but_by_a_refusal(kind, is_loaded, tmp_path):
    model = model_of(kind)
    if is_loaded:
        model.save(tmp_path / "model.json")
        model = od.load(tmp_path / "model.json")
    model.report(tmp_path / "page.html", data=None if kind == "conditional" else visits(seed=7))
    for each in CALLS.values():
        if isinstance(each, OnModel):
            with suppress(od.OddsmithError):
                each.call(model)
    for name in dir(model.chart):
        if not name.startswith("_"):
            predictors = ["dose"] if name == "profile" else []
            with suppress(od.OddsmithError):
                getattr(model.chart, name)(*predictors)
