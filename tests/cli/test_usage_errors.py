"""Help, and the errors that a mistaken command gets."""

import re
import shlex

import pytest

import oddsmith as od
from oddsmith.cli.catalogue import COMMANDS
from oddsmith.cli.parser import parse

FIT = "fit credit.csv Status --event bad"
# No such file exists, so a mistake that is reported with it was found before any reading.
EARLY = "fit absent.csv y"
PYTHON = re.compile(r'\w\(\)|\b(od|model|scores)\.\w+\(|\w=["(]|\b(True|False|None)\b')
MISTAKES = {
    "fitt": "The nearest is fit",
    "fit credit.csv": "Missing FORMULA",
    "fit credit.csv Status ~ Age": "Put quotes around a formula",
    "fit credit.csv Status": "--event bad",
    "fit credit.csv Statos": "Status",
    "fit credt.csv Status": "credit.csv",
    f"{FIT} --wieghts Time": "The nearest is --weights",
    f"{FIT} --keep 5,6": "goes with images",
    f"{FIT} --save credit.csv": "is an input",
    f"{EARLY} --save a.json --report ./A.json": "--save and --report both name",
    f"{EARLY} --report nowhere/a.html": "doesn't exist",
    f"{EARLY} --show effects --output a.docx": ".csv",
    f"{EARLY} --output a.csv": "exactly one with --show",
    f"{EARLY} --show coefs": "Choose from coefficients",
    f"{EARLY} --rule 'recal > .9'": "recall >= 0.9",
    f"{EARLY} --rule 'recall >= 0.9' --confidence 0.95": "--split 60/20/20",
    f"{EARLY} --rule 'recall >= 0.9' --split 60/20/20 --confidence 95": "0.95",
    f"{EARLY} --rule 'max f1' --split 60/20/20 --confidence 0.95": "needs a limit",
    f"{EARLY} --confidence 0.95": "goes with a rule",
    f"{EARLY} --link probbit": "--link probit",
    f"{FIT} --link probit --penalty firth": "logit",
    "fit credit.csv Job~Age --link probit": "--ordered",
    f"{EARLY} --strength 2": "--penalty ridge",
    f"{EARLY} --penalty ridge --mix 0.5": "--penalty elastic-net",
    f"{EARLY} --split 60/30/20": "sum to 110",
    f"{EARLY} --split part --by person": "give shares",
    f"{EARLY} --seed -1": "whole number from 0",
    f"{EARLY} --group pixel=28by28": "pixel=28x28",
    "threshold scores.csv --label y": "--logit",
    "threshold scores.csv --label y --probability z": "--logit",
    "threshold scores.csv --label y --logit z --at 0.3;0.5": "isn't a number",
    "threshold scores.csv --label y --logit z --show costs": "--costs",
    "threshold scores.csv --label y --score z --show calibration": "with --probability or --logit",
    "threshold scores.csv --label y --score z --show at": "with --at or --rule",
    "analyse credit.csv Records~Age --against Records~Price": "oddsmith threshold, with --compare",
    "analyse credit.csv Records~Age+Price --inverse 0.5 --variable Age --at Prize=1": "for --at",
    "fit credit.csv Records~Age --step Agee=10": "for --step",
    f"{FIT} --no-stream --scheduler nowhere": "Leave out --no-stream",
    "decide credit.json --rule 'max f1'": "--data",
    "decide credit.json --rule 0.3 --save credit.json": "is an input",
    "predict credit.csv credit.json": "credit.csv",
    "predict credit.json scores.csv": "Age",
    "predict credit.json credit.csv --output credit.csv": "is an input",
    "export credit.json --to onnx": "--output",
    "export credit.json --to cobol": "javascript",
}


@pytest.mark.parametrize(("line", "hint"), MISTAKES.items())
def test_a_mistake_gives_the_next_step_and_changes_nothing(oddsmith, folder, line, hint):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    ran = oddsmith(line)
    assert (ran.status, ran.out) == (2, "")
    assert hint in ran.err
    assert not PYTHON.search(ran.err)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_model_from_python_is_answered_with_options_that_work(oddsmith, folder):
    table = od.read("scores.csv")
    od.fit(table["z"].to_numpy()[:, None], table["y"], penalty="firth").save("bare.json")
    od.fit("credit.csv", "Job ~ Age").save("jobs.json")
    (folder / "bare.csv").write_text("y,x1\n0,1\n1,2\n")
    for line, advice in (
        ("evaluate bare.json bare.csv", "--label y"),
        ("evaluate jobs.json credit.csv --at 0.2", "--event partime"),
    ):
        assert oddsmith(line).err.endswith(f" {advice}\n")
        assert oddsmith(f"{line} {advice}").status == 0


def test_an_error_spells_out_escapes(oddsmith, folder):
    (folder / "odd.csv").write_text("y,x\n" + "\x1b[2Ja,1\nb,2\n" * 5)
    ran = oddsmith("fit odd.csv y")
    assert "\\x1b[2Ja" in ran.err
    assert "\x1b" not in ran.err


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse([name, "--help"])
    example = capsys.readouterr().out.partition("Example:\n")[2].partition("\n\n")[0]
    assert parse([*shlex.split(example.replace("\\\n", ""))[1:], "--json"]).command == name
