import gzip
import io
import json
import runpy
import sqlite3
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from openpyxl import load_workbook
from polars.testing import assert_frame_equal

import oddsmith as od

FIT = 'fit credit.csv "Status ~ Age + Income + Records" --event bad'


def by(key, rows):
    return {row[key]: row for row in rows}


def test_fit_gives_the_numbers_of_r(oddsmith):
    found = oddsmith('fit credit.csv "Status ~ ." --event bad --json').json
    records = by("term", found["coefficients"])["Records[yes]"]
    assert (records["estimate"], records["std_error"]) == pytest.approx(
        (1.8183995, 0.10947705)
    )  # epsilon = 1e-14
    assert by("term", found["effects"])["Income"]["statistic"] == pytest.approx(119.61333)
    assert found["whole_model"][0]["log_likelihood"] == pytest.approx(-1682.095491)
    assert (found["measures"][0]["n"], found["notes"][0]["kind"], found["choice"]) == (
        4039,
        "dropped_rows",
        None,
    )


@pytest.mark.parametrize(
    ("words", "keywords"),
    [
        (
            "--missing indicator --split 70/30 --seed 3",
            {"missing": "indicator", "split": (70, 30), "seed": 3},
        ),
        ("--split 60/20/20 --by Price", {"split": od.Split((60, 20, 20), by="Price")}),
        ("--split 60/20/20 --time Price", {"split": od.Split((60, 20, 20), time="Price")}),
        ("--weights Time --offset Seniority", {"weights": "Time", "offset": "Seniority"}),
        ("--penalty firth", {"penalty": "firth"}),
        ("--penalty ridge --strength 50 --no-standardize", {"penalty": od.Ridge(50, standardize=False)}),
        ("--penalty elastic-net --strength 50 --mix 0.2", {"penalty": od.ElasticNet(50, 0.2)}),
    ],
)
def test_fit_passes_each_option_on(oddsmith, words, keywords):
    model = od.fit("credit.csv", "Status ~ Age + Income + Records", event="bad", **keywords)
    assert oddsmith(f"{FIT} {words} --json").json["coefficients"] == model.coefficients().to_dicts()


def test_the_main_job_saves_what_python_would(oddsmith):
    ran = oddsmith(
        f'{FIT} --missing indicator --split 60/20/20 --rule "recall >= 0.9" --confidence 95% --recalibrate '
        "--save new.json --report new.html"
    )
    model = od.fit(
        "credit.csv", "Status ~ Age + Income + Records", event="bad", missing="indicator", split=(60, 20, 20)
    )
    model = model.recalibrate().decide("recall >= 0.9", confidence=0.95)
    assert ran.words == " ".join(str(model).split())
    assert_frame_equal(od.load("new.json").predict("credit.csv"), model.predict("credit.csv"))
    assert "Records" in Path("new.html").read_text()
    assert "Guarantee With 95% confidence" in oddsmith("show new.json").words


def test_full_tables_steps_and_profile_intervals(oddsmith):
    model = od.fit("credit.csv", "Status ~ Age + Income + Records", event="bad")
    profile = oddsmith(f"{FIT} --interval profile --json").json["coefficients"]
    assert profile == model.coefficients("profile").to_dicts() != model.coefficients().to_dicts()
    words = oddsmith(f"{FIT} --step income=50 --step Age=30:40 --show coefficients").words
    assert all(part in words for part in ("Income per 50", "Age 30 to 40", "std_error", "Intercept"))
    oddsmith(f"{FIT} --show effects --output effects.parquet")
    assert_frame_equal(pl.read_parquet("effects.parquet"), model.effects())


def test_a_rule_that_fails_after_the_fit_writes_nothing(oddsmith, folder):
    ran = oddsmith(f'{FIT} --split 60/20/20 --rule "recall >= 0.99" --save new.json')
    assert (ran.status, ran.out, (folder / "new.json").exists()) == (2, "", False)
    assert "The model was fitted" in ran.err
    assert "--missing indicator" in ran.err


def test_a_mistake_in_what_to_show_keeps_the_model(oddsmith):
    ran = oddsmith(f"{FIT} --step Agee=10 --save new.json")
    assert (ran.status, od.load("new.json").event) == (2, "bad")
    assert "Saved the model" in ran.err


def test_a_spreadsheet_export_on_standard_input(oddsmith, monkeypatch):
    text = pl.read_csv("credit.csv").write_csv(separator=";", line_terminator="\r\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    assert oddsmith(FIT.replace("credit.csv", "-")).words == oddsmith(FIT).words


def test_decide_by_a_number_and_on_rows(oddsmith):
    assert oddsmith("decide credit.json --rule 0.31 --save lenient.json --json").json["choice"]["tp"] is None
    scored = od.load("lenient.json").predict("credit.csv").drop_nulls("probability")
    assert ((scored["probability"] >= 0.31) == (scored["decision"] == "bad")).all()
    assert oddsmith("show lenient.json --json").json["confusion"] is None
    ran = oddsmith('decide credit.json --rule "alarms <= 100" --data credit.csv --json')
    assert 90 <= ran.json["choice"]["tp"] + ran.json["choice"]["fp"] <= 100
    assert "Nothing was saved" in ran.err


def test_evaluate_counts_what_predict_decides(oddsmith):
    table = pl.read_csv("credit.csv").head(1000)
    table.rename({"Status": "truth"}).write_csv("some.csv")
    table = table.hstack(od.load("credit.json").predict(table)).drop_nulls("decision")
    found = oddsmith("evaluate credit.json some.csv --label truth --per Records --show lift --json").json
    counted = table.group_by("Status", "decision").len().rows()
    assert {(row["actual"], row["predicted"], row["count"]) for row in found["confusion"]} == set(counted)
    missed = table.filter(Status="bad", decision="good", Records="yes").height
    assert by("Records", found["groups"])["yes"]["fn"] == missed
    assert by("measure", found["intervals"])["auc"]["lower"] < found["measures"][0]["auc"]
    assert len(found["lift"]) == 10
    assert "flatter" not in oddsmith("evaluate credit.json some.csv --label truth --at 0.2,0.3").words
    assert "flatter" in oddsmith("evaluate credit.json credit.csv --report judged.html").words
    assert Path("judged.html").exists()


def test_predict_keeps_the_cells_as_written(oddsmith):
    lines = [
        "id,JOB,Records,Income,Age,remark",
        "007,fixed,no,1.50e2,30,NA",
        "008,pilot,no,150,30,=1+1",
        "009,fixed,no,150,300,",
    ]
    Path("new.csv").write_text("\n".join(lines))
    ran = oddsmith("predict credit.json new.csv")
    out = pl.read_csv(ran.out.encode(), infer_schema=False)
    assert out.columns == [*lines[0].split(","), "probability", "decision", "problem"]
    assert out.row(0)[:6] == tuple(lines[1].split(","))
    assert out.row(1)[5:8] == ("'=1+1", None, None)
    assert "pilot" in out["problem"][1]
    assert ran.err.splitlines()[-1] == "3 rows, 2 problems: 1 not scored, 1 scored but flagged."
    assert oddsmith("predict credit.json new.csv --json").json["predict"][1]["probability"] is None


@pytest.mark.parametrize(("words", "level"), [("--interval", 0.95), ("--interval 80%", 0.8)])
def test_predict_with_intervals(oddsmith, words, level):
    expected = od.load("credit.json").predict("credit.csv", interval=level).row(0, named=True)
    found = oddsmith(f"predict credit.json credit.csv {words} --json").json["predict"][0]
    assert (found["lower"], found["upper"]) == (expected["lower"], expected["upper"])


def test_screen_has_the_baseline_of_each_columns_own_rows(oddsmith):
    found = by("term", oddsmith("screen credit.csv Status --event bad --json").json["screen"])
    known = pl.read_csv("credit.csv").drop_nulls("Income")["Status"]
    assert found["Income"]["baseline_misclassification"] == pytest.approx((known == "bad").mean())
    assert found["Age"]["baseline_misclassification"] == pytest.approx(1254 / 4454)
    assert "misclassification baseline" in oddsmith("screen credit.csv Status --event bad").words


def test_screen_takes_ordered_labels(oddsmith):
    pl.read_csv("credit.csv").select("Age", band=pl.col("Time") // 25).write_csv("bands.csv")
    (found,) = oddsmith("screen bands.csv band --ordered --json").json["screen"]
    expected = od.fit("bands.csv", "band", ordered=True).whole_model()
    assert (found["df"], found["statistic"]) == (1, pytest.approx(expected["statistic"][0], abs=1e-5))


@pytest.mark.parametrize(("income", "has_commas"), [("150,5", True), ("150", True), ("150.5", False)])
def test_predict_answers_semicolons_with_semicolons(oddsmith, income, has_commas):
    Path("new.csv").write_text(f"Job;Records;Income;Age\nfixed;no;{income};30\n")
    row = {"Job": "fixed", "Records": "no", "Income": float(income.replace(",", ".")), "Age": 30}
    probability = repr(od.load("credit.json").predict(row)["probability"][0])
    expected = f"fixed;no;{income};30;{probability.replace('.', ',') if has_commas else probability};good;"
    assert oddsmith("predict credit.json new.csv").out.splitlines()[1] == expected
    for name, separator in (("scored.csv", ";"), ("scored.tsv", "\t")):
        oddsmith(f"predict credit.json new.csv --output {name}")
        assert Path(name).read_text().splitlines()[1] == expected.replace(";", separator)


@pytest.mark.parametrize("separator", ["\t", "|"])
def test_predict_answers_decimal_commas_with_decimal_commas(oddsmith, separator):
    Path("new.csv").write_text("Job;Records;Income;Age\nfixed;no;150,5;30\n".replace(";", separator))
    line = oddsmith("predict credit.json new.csv").out.splitlines()[1]
    assert line.startswith("fixed;no;150,5;30;0,")


def test_predict_writes_a_workbook_with_numbers_and_codes_apart(oddsmith):
    lines = [
        "Job;Records;Income;Age;zip;account;version;note",
        "fixed;no;1.351,82;30;01234;1234567890123456789;1,1;=1+1",
        "fixed;no;NA;41;12345;2;1,10;5",
    ]
    Path("new.csv").write_text("\n".join(lines))
    for _ in range(2):
        assert oddsmith("predict credit.json new.csv --output scored.xlsx").status == 0
    _, first, second = load_workbook("scored.xlsx").active.values
    assert first[:8] == ("fixed", "no", 1351.82, 30, "01234", "1234567890123456789", "1,1", "=1+1")
    assert second[:9] == ("fixed", "no", "NA", 41, "12345", "2", "1,10", "5", None)
    row = {"Job": "fixed", "Records": "no", "Income": 1351.82, "Age": 30}
    assert first[8] == pytest.approx(od.load("credit.json").predict(row)["probability"][0], rel=1e-15)


def test_predict_never_replaces_a_column(oddsmith):
    pl.read_csv("credit.csv").with_columns(Decision=pl.lit("mine")).write_csv("new.csv")
    ran = oddsmith("predict credit.json new.csv --output scored.csv")
    out = pl.read_csv("scored.csv")
    assert out.columns[-4:] == ["Decision", "new_probability", "new_decision", "new_problem"]
    assert (set(out["Decision"]), ran.out) == ({"mine"}, "")
    assert "new_decision" in ran.err


@pytest.mark.parametrize(("words", "kind"), [("", "multinomial"), ("--ordered rent,priv,owner", "ordinal")])
def test_more_than_two_labels(oddsmith, words, kind):
    homes = pl.read_csv("credit.csv").filter(pl.col("Home").is_in(["rent", "priv", "owner"]))
    homes.write_csv("homes.csv")
    homes.head(500).write_csv("some.csv")
    assert oddsmith(f'fit homes.csv "Home ~ Age" {words} --save homes.json --json').json["kind"] == kind
    assert (
        "always answering owner" in oddsmith("evaluate homes.json some.csv --event rent --per Records").words
    )
    assert "probability_priv" in oddsmith("predict homes.json some.csv").out
    decided = oddsmith('decide homes.json --rule "cost rent->*=1000" --save wary.json')
    assert "1,000" in decided.words
    assert set(od.load("wary.json").predict("some.csv")["decision"]) == {"rent"}


def test_images_and_flat_groups_agree(oddsmith):
    random = np.random.default_rng(0)
    labels, pixels = random.integers(4, 7, 300), random.integers(0, 100, (300, 2, 3), dtype=np.uint8)
    pixels[:, 1, 1] += (labels == 6).astype(np.uint8) * 40
    np.save("images.npy", pixels)
    np.save("labels.npy", labels)
    flat = pl.DataFrame(pixels.reshape(300, 6), [f"pixel{n}" for n in range(6)]).with_columns(label=labels)
    flat.filter(pl.col("label") > 4).write_csv("flat.csv")
    source = "--labels labels.npy --keep 5,6"
    from_images = oddsmith(f'fit images.npy "label ~ pixel" {source} --save images.json').words
    assert from_images == oddsmith('fit flat.csv "label ~ pixel" --group pixel=2x3').words
    assert oddsmith(f"screen images.npy label {source} --json").json["screen"][0]["term"] == "pixel_5"
    first = pl.read_csv(oddsmith(f"predict images.json images.npy {source}").out.encode())
    second = pl.read_csv(oddsmith("predict images.json flat.csv --group pixel=2x3").out.encode())
    assert_frame_equal(first, second.drop(f"pixel{n}" for n in range(6)))
    assert "is an input" in oddsmith(f"fit images.npy label {source} --save labels.npy").err


def test_describe_and_screen(oddsmith):
    assert "Income number 381 351 6 to 959" in oddsmith("describe credit.csv").words
    assert by("column", oddsmith("describe credit.csv --json").json["describe"])["Job"]["kind"] == "category"
    assert "Not shown: 10 weaker columns" in oddsmith("screen credit.csv Status --event bad --top 3").words


def test_exports_run(oddsmith):
    row = {"Age": 30, "Income": 100, "Records": "yes", "Job": "fixed"}
    expected = od.load("credit.json").predict([row])["probability"][0]
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    database.execute("create table people as select 30 Age, 100 Income, 'yes' Records, 'fixed' Job")
    query = oddsmith("export credit.json --to sql --dialect sqlite --table people").out
    assert database.execute(query).fetchone()["probability"] == pytest.approx(expected)
    database.close()
    assert oddsmith("export credit.json --to python --output scorer.py").out == ""
    assert runpy.run_path("scorer.py")["predict"](row)["probability"] == pytest.approx(expected)


def test_worksheet_takes_negative_logits(oddsmith):
    oddsmith(
        "worksheet --output own.html --logits -1.25,0,2 --labels 0,1,1 --thresholds 0.4,0.8 --key key.html"
    )
    od.worksheet("same.html", logits=[-1.25, 0, 2], labels=[0, 1, 1], thresholds=[0.4, 0.8])
    assert Path("own.html").read_bytes() == Path("same.html").read_bytes() != Path("key.html").read_bytes()


@pytest.mark.parametrize("line", ["evaluate credit.json", "decide credit.json --rule 'max f1' --data"])
@pytest.mark.parametrize("stream", ["--stream", "--no-stream"])
def test_a_column_that_spoils_every_row_is_named(oddsmith, line, stream):
    pl.read_csv("credit.csv").with_columns(Age=None).write_csv("new.csv")
    ran = oddsmith(f"{line} new.csv {stream}")
    assert ran.status == 2
    assert "can be scored: Age is missing." in ran.err


def test_advice_can_be_followed_in_the_shell(oddsmith, folder):
    ran = oddsmith("decide credit.json --data credit.csv --rule 'recall >= 0.9' --confidence 0.9")
    assert "rows that the fit never saw, or leave out --confidence" in ran.err
    answers = ["no", "yes", "yes"] * 50 + ["maybe"]
    pl.DataFrame({"y": answers, "x": [row % 7 for row in range(151)]}).write_csv("answers.csv")
    assert "from lowest to highest with --ordered" in oddsmith("fit answers.csv y").err
    assert oddsmith("fit answers.csv y --ordered no,maybe,yes --json").json["kind"] == "ordinal"


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_a_whole_job_under_another_link(oddsmith, link):
    formula = "Status ~ Age + Records"
    model = od.fit("credit.csv", formula, event="bad", link=link).decide("recall >= 0.8")
    options = f'credit.csv "{formula}" --event bad --link {link}'
    fitted = oddsmith(f'fit {options} --rule "recall >= 0.8" --save linked.json --json').json
    shown = oddsmith("show linked.json --json").json
    for found in (fitted, shown):
        assert (found["link"], found["odds_ratios"]) == (link, None)
        assert found["coefficients"] == model.coefficients().to_dicts()
        assert found["marginal_effects"] == model.marginal_effects().to_dicts()
    predicted = oddsmith("predict linked.json credit.csv --json").json["predict"]
    assert [row["probability"] for row in predicted] == model.predict("credit.csv")["probability"].to_list()
    title = {"probit": "Probit", "cloglog": "Complementary log-log"}[link]
    assert f"{title} model of the event bad" in oddsmith(f"analyse {options}").words
    assert "--step sets the step" in oddsmith("show linked.json --step Age=10").err
    refused = oddsmith("show linked.json --show odds-ratios")
    assert refused.status == 2
    assert "--show marginal-effects" in refused.err


@pytest.mark.parametrize(
    "command",
    [
        "fit {} Status",
        "fit {} Status --stream",
        "describe {}",
        "predict credit.json {}",
        "evaluate credit.json {}",
    ],
)
def test_a_model_file_is_not_taken_for_a_table(oddsmith, command):
    content = Path("credit.json").read_bytes()
    Path("sorted.txt").write_text(json.dumps(json.loads(content), sort_keys=True))
    Path("packed.json.gz").write_bytes(gzip.compress(content))
    for name in ("credit.json", "sorted.txt", "packed.json.gz"):
        ran = oddsmith(command.format(name))
        assert ran.status != 0
        assert f"{name} is a fitted model, which holds no rows. Give a table" in ran.err
