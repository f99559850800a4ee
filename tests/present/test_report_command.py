"""The command that the report offers, in a browser. Any request or console error fails a test."""

import json
import re
import shlex
import shutil
from contextlib import chdir

import pytest
from support.reports import (
    BAND,
    CELLS,
    CREDIT,
    FIT,
    MODELS,
    assert_decides_as_shown,
    command,
    counts,
    figures,
    four_terms,
)

import oddsmith as od
from oddsmith.cli.running import run


@pytest.fixture
def oddsmith(folder, capsys):
    """Runs a command line in the reports' folder, and gives its JSON."""

    def call(line):
        capsys.readouterr()
        with chdir(folder):
            status = run([*shlex.split(line.removeprefix("oddsmith ")), "--json", "--quiet"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out)

    return call


@pytest.mark.parametrize("name", ["guaranteed", "band", "isotonic"])
def test_the_command_saves_what_is_on_screen(opened, oddsmith, folder, name):
    model, page = opened(name)

    def saved():
        oddsmith(command(page))
        loaded = od.load(folder / shlex.split(command(page))[-1])
        assert_decides_as_shown(page, loaded, model)
        return loaded.choice

    assert saved() == model.choice
    page.fill("#prevalence", "2")
    assert (saved().guarantee, saved().prevalence) == (model.choice.guarantee, 0.02)
    page.press("PageUp", on="#slider")
    moved = saved()
    assert (moved.guarantee, moved.prevalence) == (None, 0.02)
    assert ("A moved line has no guarantee" in page.text("#command-remark")) == (name != "isotonic")


def test_without_a_model_file_the_command_fits_again(show, oddsmith, folder):
    first = oddsmith(f'{FIT} --rule="{BAND}" --confidence 0.95 --report unsaved.html --report-rows')
    page = show(folder / "unsaved.html")
    assert oddsmith(command(page))["choice"] == first["choice"]
    page.press("PageDown", on="#slider")
    oddsmith(command(page))
    assert_decides_as_shown(page, od.load(folder / shlex.split(command(page))[-1]), four_terms())


def test_the_command_runs_where_the_first_did_and_names_no_home(show, oddsmith, folder, monkeypatch):
    home = folder.parent
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    shutil.copy(CREDIT, table := home / "above.csv")
    for options, start in (
        ("", 'oddsmith fit "~/above.csv" '),
        (f"--save '{folder / 'out' / 'm.json'}'", "oddsmith decide out/m.json "),
    ):
        first = oddsmith(f"fit '{table}' 'Status ~ Age' --event bad --rule 0.3 {options} --report home.html")
        assert str(home) not in (folder / "home.html").read_text("utf-8")
        page = show(folder / "home.html")
        assert command(page).startswith(start)
        assert oddsmith(command(page))["choice"]["threshold"] == first["choice"]["threshold"] == 0.3


def test_in_python_the_command_is_a_call(show, folder):
    model = MODELS["band"]()
    model.report(folder / "python.html")
    page = show(folder / "python.html")
    for guarantee in (model.choice.guarantee, None):
        with chdir(folder):
            exec(command(page), {"model": model})
        saved = od.load(folder / re.search(r'save\("(.*)"\)', command(page))[1])
        assert saved.choice.guarantee == guarantee
        assert_decides_as_shown(page, saved, model)
        page.press("PageUp", on="#review-slider")


@pytest.mark.parametrize(
    "line",
    [
        "threshold scores.csv --label y --probability p --at 0.3 --prevalence 0.02",
        "evaluate out/guaranteed.json credit.csv --at 0.3 --prevalence 0.02",
    ],
    ids=["threshold", "evaluate"],
)
def test_the_page_opens_at_the_figures_of_its_command(named_report, show, oddsmith, folder, line):
    named_report("guaranteed")
    (expected,) = oddsmith(f"{line} --report counted.html")["at"]
    page = show(folder / "counted.html")
    split = "data" if line.startswith("evaluate") else "scores"
    assert counts(page, split) == tuple(expected[cell] for cell in CELLS)
    assert figures(page, split)["precision"] == f"{expected['precision']:.1%}"
    assert f"precision would be {expected['precision']:.1%}" in page.text("#answer")
    assert page.texts(".card b")[-1] == figures(page, split)["accuracy"] == f"{expected['accuracy']:.1%}"
    choice = oddsmith(command(page))["choice"]
    assert (choice["threshold"], choice["prevalence"]) == (0.3, 0.02)


def test_a_rule_at_another_event_rate_has_one_precision(show, oddsmith, folder):
    line = 'threshold scores.csv --label y --probability p --rule "precision >= 0.7" --prevalence 0.03'
    tp, fp, fn, tn = (oddsmith(f"{line} --report rate.html")["at"][0][cell] for cell in CELLS)
    caught = 0.03 * tp / (tp + fn)
    precision = f"{caught / (caught + 0.97 * fp / (fp + tn)):.1%}"
    page = show(folder / "rate.html")
    assert page.text("h1") == "A threshold on p for y: 1"
    assert figures(page, "scores")["precision"] == precision
    assert f"precision would be {precision}" in page.text("#answer")


def test_the_command_for_outside_scores_is_whole(show, oddsmith, folder):
    line = 'threshold scores.csv --label y --probability p --at 0.001,0.01,0.1 --rule "recall >= 0.6"'
    first = oddsmith(f"{line} --confidence 0.9 --show roc -o roc.csv --report outside.html")
    page = show(folder / "outside.html")
    assert oddsmith(command(page))["choice"] == first["choice"]
    page.press("PageUp", on="#slider")
    (again,) = oddsmith(command(page))["at"]
    assert counts(page, "scores") == tuple(again[cell] for cell in CELLS)
