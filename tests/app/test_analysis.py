"""One description of the analysis gives the app's model, the Python, the command and the saved file."""

import io
import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from docx import Document
from openpyxl import load_workbook
from support.app import CREDIT, EXAMPLES, run_commands, run_python

import oddsmith as od

# The files in this folder are never rewritten: every release must open them.
SAVED = Path(__file__).with_name("saved")


def terms(*columns, shape="plain"):
    return [{"column": name, "shape": shape} for name in columns]


def awkward_table():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    columns = {
        "it's $x `!`": x,
        "age": np.where(np.arange(300) % 20, random.integers(20, 70, 300), 999),
        "<b>site</b>": random.choice(['say "a"', "b c", "é"], 300),
        "ward": random.choice(["1.1", "1.10", "2", "3", "4", "5", "6", "7"], 300),
        "n": random.integers(1, 4, 300),
        "grade": np.array(["low", "mid", "high"])[np.digitize(x + random.logistic(size=300), [-1, 1])],
        "y?": np.where(x + random.logistic(size=300) > 0, "-yes", "no"),
    }
    return pl.DataFrame(columns).write_csv().encode()


STATUS = {"source": {"file": "credit.csv"}, "outcome": "Status", "event": "bad"}
SPLIT = {"split": [60, 20, 20]}
AWKWARD = {
    "source": {"file": "-my table.csv", "reading": {"na": {"age": [999]}}},
    "outcome": "y?",
    "event": "-yes",
}
ODD_TERMS = terms("it's $x `!`", "age", "<b>site</b>")
CASES = {
    "guarantee": (
        STATUS | {"rows": SPLIT | {"seed": 2}, "categories": {"Home": "rent", "Time": None}},
        {
            "terms": terms("Home", "Time", "Age"),
            "interactions": [["Home", "Age"]],
            "rule": "recall >= 90%",
            "confidence": 0.9,
        },
    ),
    "curves": (
        STATUS | {"rows": SPLIT},
        {"terms": terms("Age", "Income", shape="curve"), "finds_pairs": True, "rule": "0.4, review 0.2"},
    ),
    "scorecard": (STATUS, {"terms": terms("Age", "Job", shape="bins"), "points": True}),
    "penalty": (
        STATUS | {"rows": {"split": [70, 30], "time": "Age"}},
        {"formula": "Seniority * Records", "penalty": "lasso", "rule": "cost fn=5 fp=1", "prevalence": 0.1},
    ),
    "imputation": (AWKWARD, {"terms": ODD_TERMS, "missing": "impute", "link": "probit"}),
    "names": (
        AWKWARD | {"categories": {"<b>site</b>": 'say "a"'}, "rows": {"weights": "n", "cluster": "ward"}},
        {"terms": ODD_TERMS, "rule": "max f1"},
    ),
    "mixed": (AWKWARD, {"terms": ODD_TERMS, "groups": ["ward"]}),
    "ordinal": (
        AWKWARD | {"outcome": "grade", "event": None, "order": ["low", "mid", "high"]},
        {"terms": ODD_TERMS, "rule": "cost `high`->`low`=5"},
    ),
    "survey": (
        {
            "source": {"file": "nhanes.csv"},
            "outcome": "HI_CHOL",
            "rows": {
                "weights": "WTMEC2YR",
                "weighting": "sampling",
                "strata": "SDMVSTRA",
                "cluster": "SDMVPSU",
            },
        },
        {"terms": terms("agecat")},
    ),
    "repeated identifier": (
        {"source": {"file": "ohio.csv"}, "outcome": "resp", "rows": SPLIT},
        {"terms": terms("age", "smoke")},
    ),
    "matched": (
        {"source": {"file": "infert.csv"}, "outcome": "case"},
        {"terms": terms("spontaneous", "induced"), "sets": "stratum"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_code_gives_the_model_on_screen(client, case):
    shared, model = CASES[case]
    analysis = shared | {"models": [model]}
    name = analysis["source"]["file"]
    content = (EXAMPLES / name).read_bytes() if (EXAMPLES / name).exists() else awkward_table()
    Path(name).write_bytes(content)
    client.upload(name, content)
    for tab in ("summary", "tables", "compare"):
        assert "<b>site" not in client.work("view", analysis, step="model", tab=tab)["result"]["html"]
    Path("app.json").write_bytes(client.download("model", analysis))
    code = client.code(analysis, step="use")
    run_python(code["python"])["model"].save("python.json")
    run_commands(code["command"])
    own, *others = (od.load(path) for path in ("app.json", "python.json", "model.json"))
    assert own.formula == code["formula"]
    for other in others:
        assert other.coefficients().equals(own.coefficients())
        assert str(other) == str(own)


def test_a_command_that_cannot_say_a_label_is_not_offered(client, credit):
    credit["source"]["reading"] = {"na": {"Home": ["a,b"]}}
    code = client.code(credit, step="model")
    assert code["command"].startswith("#")
    assert 'na={"Home": ["a,b"]}' in code["python"]


@pytest.mark.parametrize(
    "screen",
    [
        *({"step": "model", "tab": tab} for tab in ("summary", "checks", "tables", "profiler", "compare")),
        {"step": "threshold", "per": "Job"},
    ],
    ids=str,
)
def test_covered_test_rows_change_nothing_on_screen(client, credit, screen):
    table = pl.read_csv(CREDIT).head(900).with_columns(part=pl.Series(["train", "validation", "test"] * 300))
    is_test = pl.col("part") == "test"
    changed = table.with_columns(Seniority=pl.when(is_test).then(pl.col("Age")).otherwise("Seniority"))
    credit["rows"] = {"split": "part"}
    credit["models"][0]["rule"] = "recall >= 80%"
    covered, shown = [], []
    for each in (table, changed):
        client.upload("credit.csv", each.write_csv().encode())
        for shows_test, views in ((False, covered), (True, shown)):
            credit["models"][0]["shows_test"] = shows_test
            views.append(client.work("view", credit, **screen)["result"]["html"])
    assert covered[0] == covered[1]
    assert (shown[0] != shown[1]) == (screen.get("tab") in ("summary", "checks", None))


def test_the_ranking_sees_only_training_rows(client, credit):
    table = pl.read_csv(CREDIT).with_columns(part=pl.Series(["train", "validation"] * 2227))
    given_away = pl.when(part="validation").then(100 * (pl.col("Status") == "bad")).otherwise("Age")
    rankings = []
    for each in (table, table.with_columns(Age=given_away)):
        client.upload("credit.csv", each.write_csv().encode())
        rankings.append(client.work("ranking", credit | {"rows": {"split": "part"}})["result"]["terms"])
    assert rankings[0] == rankings[1]
    assert len(rankings[0]) == 13


@pytest.mark.parametrize(
    ("left_out", "more", "expected"),
    [
        ((), [], "."),
        (("Age", "Debt"), [], ". - Age - Debt"),
        (("Age",), terms("Age", shape="curve"), ". + s(Age)"),
        (("Age",), terms("Age", shape="log"), None),
        ((), terms("client_id"), None),  # A dot would pass over it.
    ],
)
def test_a_dot_stands_for_the_ticks_only_where_it_means_them(client, credit, left_out, more, expected):
    table = pl.read_csv(CREDIT)
    client.upload("credit.csv", table.with_row_index("client_id").write_csv().encode())
    names = [name for name in table.columns[1:] if name not in left_out]
    credit["models"][0]["terms"] = terms(*names) + more
    formula = client.code(credit, step="model")["formula"]
    assert formula == f"Status ~ {expected}" if expected else "." not in formula


def test_compared_models_have_their_own_figures(client, credit):
    credit["models"].append({"name": "Small", "terms": terms("Records"), "missing": "indicator"})
    html = client.work("view", credit, step="model", tab="compare")["result"]["html"]
    cells = re.findall(r'number">([^<]*)', re.search(r">AUC</th>(.*?)</tr>", html, re.DOTALL)[1])
    fits = [
        od.fit(CREDIT, f"Status ~ {right}", event="bad", missing="indicator", split=(60, 20, 20))
        for right in ("Seniority + Records + Income", "Records")
    ]
    assert cells == [f"{each.scores('validation').auc:.3f}" for each in fits]


def test_the_first_saved_format_opens(client, credit):
    content = (SAVED / "version_1.json").read_bytes()
    analysis = client.upload("any name", content)["analysis"]
    Path("app.json").write_bytes(client.download("model", analysis))
    expected = od.fit(
        CREDIT,
        'Status ~ C(Home, reference="owner") + Records + log(Amount) + Records:log(Amount)',
        event="bad",
        link="probit",
        missing="indicator",
        split=(60, 20, 20),
        seed=3,
        na={"Home": ["ignore"], "Age": [68]},
    ).decide("recall >= 0.9", confidence=0.95)
    assert od.load("app.json").predict(CREDIT).equals(expected.predict(CREDIT))
    assert (
        client.code(analysis | {"current": 0}, step="model")["formula"] == "Status ~ s(Seniority) + bins(Age)"
    )
    assert client.upload("again.json", client.download("analysis", analysis))["analysis"] == analysis


@pytest.mark.parametrize(
    ("change", "words"),
    [({"version": 2, "new": 1}, "Upgrade"), ({"current": 5}, "damaged"), ({"models": []}, "damaged")],
)
def test_a_newer_or_damaged_analysis_is_refused(client, change, words):
    content = json.dumps(json.loads((SAVED / "version_1.json").read_bytes()) | change)
    assert words in client.upload("a.json", content)["error"]


def test_every_download_is_a_file_of_its_kind(client, credit):
    starts = {
        "report": b"<!doctype html",
        "word": b"PK",
        "excel": b"PK",
        "sql spark": b"--",
        "javascript": b"//",
    }
    credit["models"][0]["shows_test"] = True
    for kind, start in starts.items():
        assert client.download(kind, credit).lstrip().startswith(start), kind


def test_whatever_gives_the_test_figures_asks_to_uncover_them(client, credit):
    client.upload("new.csv", CREDIT.read_bytes(), batch=True)
    screen = {"step": "use", "file": "new.csv"}
    kinds = ("report", "word", "excel", "monitoring")
    answers = [client.work("download", credit, download=kind, **screen) for kind in kinds]
    answers.append(client.work("view", credit, tab="monitor", **screen))
    for answer in answers:
        assert [(each["option"], each["value"]) for each in answer["buttons"]] == [("shows_test", True)]
    assert client.download("scores", credit, **screen).startswith(b"Status,")
    credit["rows"] = {"split": [70, 30]}
    assert client.download("report", credit).startswith(b"<!doctype html")


def requested_table(client, analysis, name):
    """The cells on screen, by the name of their row."""
    html = client.work("view", analysis, step="model", tab="tables", table=name)["result"]["html"]
    rows = re.findall(r'<th scope="row">(.*?)</th>(.*?)</tr>', html, re.DOTALL)
    return {
        name.strip(): [unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", cells)]
        for name, cells in rows
    }


def test_the_flow_of_rows_adds_up_while_test_rows_are_covered(client, credit):
    table = pl.read_csv(CREDIT).head(900).with_columns(part=pl.Series(["train", "validation", "test"] * 300))
    client.upload("credit.csv", table.write_csv().encode())
    flow = requested_table(client, credit | {"rows": {"split": "part"}}, "flow")
    assert list(flow.values()) == [["", "900"], ["300", "600"], ["300", "300"], ["", "300"]]


def test_a_study_s_tables_are_shown_as_a_paper_has_them(client, credit):
    credit["rows"] = {}
    counts = {row[:2]: row[2] for row in pl.read_csv(CREDIT).group_by("Records", "Status").len().rows()}
    odds = {records: counts[records, "bad"] / counts[records, "good"] for records in ("yes", "no")}
    with_records = counts["yes", "bad"] + counts["yes", "good"]
    described = requested_table(client, credit, "characteristics")
    assert described["yes"][0] == f"{with_records} ({100 * with_records / 4454:.1f})"
    ratios = requested_table(client, credit, "crude_and_adjusted")
    assert ratios["yes"][1].startswith(f"{odds['yes'] / odds['no']:.2f} (")

    run_commands(client.code(credit, step="model", tab="tables", table="crude_and_adjusted")["command"])
    written = [[cell.text.strip() for cell in row.cells] for row in Document("paper.docx").tables[1].rows]
    assert all([name, *cells] in written for name, cells in ratios.items())


@pytest.mark.slow
def test_the_code_gives_the_validation_on_screen(client, credit, capsys):
    pl.read_csv(CREDIT).head(150).write_csv("credit.csv")
    client.upload("credit.csv", Path("credit.csv").read_bytes())
    credit["rows"] = {"seed": 3}
    credit["models"][0]["rule"] = "0.3"
    shown = [cells[2] for cells in requested_table(client, credit, "validate").values()]
    code = client.code(credit, step="model", tab="tables", table="validate")
    assert code["python"].endswith("print(model.validate(seed=3))")
    corrected = run_python(code["python"])["model"].validate(seed=3)["corrected"]
    assert [float(text.replace("\N{MINUS SIGN}", "-")) for text in shown] == corrected.round(3).to_list()
    capsys.readouterr()
    run_commands(code["command"], "--json")
    printed = json.loads(capsys.readouterr().out)["validate"]
    assert [row["corrected"] for row in printed] == corrected.to_list()


@pytest.mark.slow
def test_a_paper_is_validated_on_request(client, credit):
    credit["rows"] = {}
    credit["models"] = [{"terms": terms("Seniority", "Age"), "penalty": "firth"}]
    client.upload("credit.csv", pl.read_csv(CREDIT).head(150).write_csv().encode())
    for validates in (False, True):
        workbook = load_workbook(io.BytesIO(client.download("excel", credit, validates=validates)))
        assert ("Validation" in workbook.sheetnames) == validates


def test_a_model_file_is_not_taken_for_a_table(client, credit):
    assert "is a fitted model" in client.upload("model.json", client.download("model", credit))["error"]


def test_compared_odds_ratios_are_for_round_steps(client, credit):
    html = client.work("view", credit, step="model", tab="compare")["result"]["html"]
    formula = "Status ~ Seniority + Records + Income"
    model = od.fit(CREDIT, formula, event="bad", missing="indicator", split=(60, 20, 20))
    slope = model.coefficients().filter(term="Income")["estimate"].item()
    step, shown = re.search(r'>Income per (\d+)</th>.*?number">(?:<.*?>)*([\d.]+)', html, re.DOTALL).groups()
    assert int(step) > 1
    assert shown == f"{np.exp(int(step) * slope):.3f}"
    assert "Income: missing vs the mean" in html


@pytest.mark.parametrize(
    ("table", "title"),
    [
        ("marginal_effects", "Std. error"),
        ("variance_inflation", "Variance inflation factor"),
        ("residuals", "Cook's distance"),
        ("lack_of_fit", "Saturated log-likelihood"),
    ],
)
def test_requested_tables_have_titles_in_words(client, credit, table, title):
    html = client.work("view", credit, step="model", tab="tables", table=table)["result"]["html"]
    titles = list(map(unescape, re.findall(r'<th scope="col".*?>(.*?)</th>', html)))
    assert title in titles
    assert "_" not in "".join(titles)


def test_table_1_says_that_rows_share_clusters(client, credit):
    for rows in ({}, {"cluster": "Age"}):
        screen = {"step": "model", "tab": "tables", "table": "characteristics"}
        html = client.work("view", credit | {"rows": rows}, **screen)["result"]["html"]
        assert ("may share a cluster" in html) == bool(rows)


def test_scores_are_downloaded_for_the_spreadsheet_that_wrote_the_rows(client, credit):
    client.upload("new.csv", b"Seniority;Records;Income\n3;no;351,82\n", batch=True)
    Path("app.json").write_bytes(client.download("model", credit))
    probability = od.load("app.json").predict({"Seniority": 3, "Records": "no", "Income": 351.82})[0, 0]
    screen = {"step": "use", "file": "new.csv"}
    line = client.download("scores", credit, **screen).decode().splitlines()[1]
    assert line == f"3;no;351,82;{str(probability).replace('.', ',')};good;"
    sheet = load_workbook(io.BytesIO(client.download("scores_excel", credit, **screen))).active
    assert list(sheet.values)[1] == (3, "no", 351.82, pytest.approx(probability, rel=1e-15), "good", None)
