"""Polars hangs in a process that was forked from one that had used it. No call may wait on it there."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
# Each call gets a child of its own, which an alarm ends if it hangs.
PROGRAM = """
import os, signal, sys
import numpy as np, polars as pl

credit = sys.argv[1]
random = np.random.default_rng(0)
X = random.normal(size=(200, 2))
y = (X[:, 0] + random.logistic(size=200) > 0) * 1
exec(sys.argv[2])
for call in sys.argv[3:]:
    if not os.fork():
        signal.alarm(3)
        import oddsmith as od
        try:
            eval(call)
            print("done", flush=True)
        except od.OddsmithError as error:
            print("refused" if "spawn" in str(error) else error, flush=True)
        os._exit(0)
    if os.wait()[1]:
        print("hung or crashed", flush=True)
"""
FIT = "od.fit(credit, 'Status ~ Age + Job', event='bad')"


def in_children(before, calls, folder):
    command = [sys.executable, "-c", PROGRAM, CREDIT, before, *calls]
    outcomes = subprocess.check_output(command, text=True, cwd=folder).splitlines()
    return dict(zip(calls, outcomes, strict=True))


def test_a_parent_that_used_only_polars_is_noticed(tmp_path):
    expected = {
        FIT: "refused",
        "od.fit(table, 'Records ~ Age')": "refused",
        "od.fit(X, y).predict(X)": "done",
    }
    assert in_children("table = pl.read_csv(credit)", expected, tmp_path) == expected


def test_a_fork_before_any_query_has_everything(tmp_path):
    calls = [f"str({FIT})", f"(pl.read_csv(credit), {FIT})"]
    assert set(in_children("import oddsmith", calls, tmp_path).values()) == {"done"}


def test_no_call_hangs(tmp_path):
    before = f"""
import oddsmith as od
model = {FIT}
model.save("model.json")
str(model)
plain = od.fit(X, y, split=(0.6, 0.2, 0.2))
scores = od.scores(y, logit=X[:, 0])
"""
    on_models = """coefficients() effects() odds_ratios() whole_model() measures() confusion() residuals()
        lack_of_fit() hosmer_lemeshow() variance_inflation() marginal_effects() contributions(0) stepwise()
        recalibrate() decide("min_fn") scores() save("m.json") export("sql") report("r.html") summary()
        coefficients("profile") coefficients(errors="HC3") chart.odds_ratios()"""
    on_scores = """at(0.5) at(0.5,by=y) sweep() decisions(0.5) changes(0.3,0.5) choose("min_fn") measures()
        intervals(0.5) bootstrap("auc") roc() precision_recall() lift() costs(fn=5,fp=1) net_benefit()
        calibration() calibration_line() describe(0.5) compare(scores) report("s.html") chart.roc()"""
    calls = [f"{name}.{call}" for name in ("model", "plain") for call in on_models.split()]
    calls += [f"scores.{call}" for call in on_scores.split()]
    calls = [call.replace("min_fn", "min fn") for call in calls]
    calls += [
        "model.predict(credit)",
        "model.predict({'Age': 30, 'Job': 'fixed'})",
        "plain.predict(X, interval=True)",
        "plain.predict(X * np.nan)",
        "plain.predict_to('p.csv', X)",
        "plain.inverse_predict(0.5, 'x1', at={'x2': 0})",
        "od.load('model.json').coefficients()",
        "od.read(credit)",
        "od.describe(credit)",
        "od.screen(X, y)",
        "od.path(X, y).table()",
        "od.fit(X, np.where(y, 'yes', 'no'))",
        "od.fit(X, pl.Series(np.where(y, 'yes', 'no')))",
        "od.scores(list(map(str, y)), logit=X[:, 0])",
        "od.scores(y, logit=X[:, 0], by=np.where(X[:, 1] > 0, 'a', 'b')).intervals(0.5)",
        "od.images(np.zeros((2, 2, 2)), labels=['a', 'b'])",
        "od.worksheet('w.html')",
    ]
    outcomes = in_children(before, calls, tmp_path)
    faults = {call: each for call, each in outcomes.items() if each not in ("done", "refused")}
    assert not faults, str(faults)
    assert outcomes["plain.coefficients()"] == outcomes["plain.effects()"] == "done"
