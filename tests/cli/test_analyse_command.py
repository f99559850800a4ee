"""`oddsmith analyse` gives the library's tables."""

import json
from unittest.mock import Mock

from support import reference

import oddsmith as od
from oddsmith.cli.running import run
from oddsmith.model.validation import optimism

PIMA = reference.case("binary", "pima").path
WOMEN = reference.case("multinomial", "womenlf").path


def pima(formula, data=PIMA, **options):
    return od.fit(data, f"type ~ {formula}", **options)


def analyse(capsys, *arguments):
    assert run(["analyse", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_gives_the_same_tables(capsys):
    model = pima("glu + age + bp")
    usual = analyse(capsys, PIMA, model.formula, "--interval", "profile")
    assert usual["coefficients"] == model.coefficients("profile").to_dicts()
    for name in ("effects", "lack_of_fit", "hosmer_lemeshow", "variance_inflation", "marginal_effects"):
        assert usual[name] == getattr(model, name)().to_dicts()
    asked = analyse(
        capsys,
        *(PIMA, model.formula, "--against", "type ~ glu", "--row", 3, "--predict", PIMA, "--level", "90%"),
        *("--inverse", "0.2,0.5", "--variable", "glu", "--at", "age=40", "--show", "residuals"),
    )
    assert asked["compare"] == od.compare(model, pima("glu")).to_dicts()
    assert asked["contributions"] == model.contributions(3).to_dicts()
    assert asked["predict"] == model.predict(PIMA, interval=0.9).to_dicts()
    assert (
        asked["inverse_predict"]
        == model.inverse_predict([0.2, 0.5], "glu", at={"age": 40}, level=0.9).to_dicts()
    )
    assert asked["residuals"] == model.residuals().to_dicts()
    assert (
        analyse(capsys, PIMA, model.formula, "--stepwise", "bic")["steps"]
        == model.stepwise("bic").steps.to_dicts()
    )


def test_the_command_takes_costs_as_a_rule(capsys):
    rule = "cost parttime->not.work=5"
    assert run(["fit", str(WOMEN), "partic ~ hincome", "--rule", rule, "--json"]) == 0
    expected = od.fit(WOMEN, "partic ~ hincome").decide(rule).confusion()
    assert json.loads(capsys.readouterr().out)["confusion"] == expected.to_dicts()


def test_a_report_and_the_table_share_one_bootstrap(capsys, monkeypatch, tmp_path):
    expected = pima("glu").validate(20, seed=3).to_dicts()
    watched = Mock(wraps=optimism.optimism_table)
    monkeypatch.setattr(optimism, "optimism_table", watched)
    found = analyse(
        capsys, PIMA, "type ~ glu", "--validate", 20, "--seed", 3, "--report", tmp_path / "a.docx"
    )
    assert found["validate"] == expected
    assert watched.call_count == 1
