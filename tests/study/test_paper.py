"""The reports for Word and Excel, read back as other programs would read them."""

import json
import re
import zipfile
from pathlib import Path

import docx
import numpy as np
import openpyxl
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal
from support.dependent import fit_afresh, model_of, visits

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.cli.running import run
from oddsmith.present.paper import figures
from oddsmith.present.paper.methods.inference import inference_paragraph
from oddsmith.present.paper.methods.model import model_paragraph
from oddsmith.present.paper.methods.rows import rows_paragraph
from oddsmith.present.paper.numerals import Estimate, p_value, percent
from oddsmith.present.paper.study import Study

NHEFS = Path(__file__).parents[2] / "examples" / "nhefs.dta"
FORMULA = "death ~ quit + sex + age + exercise + cholesterol"
DASH = "\N{EN DASH}"


def tables_in(path):
    """Each table's cells, by its first heading."""
    tables = [
        [[cell.text for cell in row.cells] for row in table.rows] for table in docx.Document(path).tables
    ]
    return {rows[0][0] or rows[1][0]: rows for rows in reversed(tables)}


def text_in(path):
    return "\n".join(paragraph.text for paragraph in docx.Document(path).paragraphs)


def methods_of(model, **options):
    study = Study(fitted_of(model), {"validate": False, **options})
    return " ".join(paragraph(study) for paragraph in (rows_paragraph, model_paragraph, inference_paragraph))


@pytest.fixture(scope="module")
def nhefs():
    return od.fit(NHEFS, FORMULA)


@pytest.fixture(scope="module")
def paper(nhefs, tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "paper.docx"
    nhefs.report(path, risks="quit", steps={"age": 10})
    return path


def test_word_has_the_models_own_figures_under_the_files_labels(nhefs, paper):
    tables = tables_in(paper)
    rows = od.read(NHEFS).drop_nulls("cholesterol")
    died = rows.filter(death="Yes")["age"]
    age = next(row for row in tables["Characteristic"] if row[0] == "Age, years, mean (SD)")
    assert age[3] == f"{died.mean():.1f} ({died.std():.1f})"

    ratio = nhefs.odds_ratios({"age": 10}, only="age").row(0, named=True)
    age = next(row for row in tables["Variable"] if row[0] == "Age, years (per 10)")
    assert age[1] == "318/1,613 (19.7)"
    assert age[4:] == [
        f"{ratio['odds_ratio']:.2f} ({ratio['lower']:.2f}{DASH}{ratio['upper']:.2f})",
        "<0.001",
    ]
    assert ["Male", "195/794 (24.6)", "1 (reference)", "", "1 (reference)", ""] in tables["Variable"]

    assert tables["Exposure"][-1][1].startswith(f"{100 * nhefs.risks('quit')['risk'][1]:.1f} (")
    assert tables["Measure"][1][::3] == ["AUC", f"{nhefs.validate()['corrected'][0]:.3f}"]
    assert tables["Step"][-1] == ["Analysed", "", "1,613"]


def test_word_has_described_figures_and_repeating_headers(paper):
    document = docx.Document(paper)
    assert len(document.inline_shapes) == 4
    assert all(shape._inline.docPr.get("descr") for shape in document.inline_shapes)
    assert all(table._tbl.xpath("w:tr[1]/w:trPr/w:tblHeader") for table in document.tables)


def test_excel_has_a_sheet_for_each_table_with_numbers_in_full(nhefs, tmp_path):
    nhefs.report(tmp_path / "paper.xlsx", steps={"cholesterol": 1}, validate=False)
    book = openpyxl.load_workbook(tmp_path / "paper.xlsx")
    names = [
        "Characteristics",
        "Odds ratios",
        "Tests",
        "Performance",
        "Flow",
        "Coefficients",
        "Figures",
        "Methods",
    ]
    assert book.sheetnames == names
    for name, table in (("Odds ratios", nhefs.crude_and_adjusted()), ("Coefficients", nhefs.coefficients())):
        header, *rows = book[name].values
        assert list(header) == table.columns
        assert_frame_equal(pl.DataFrame(rows, table.schema, orient="row"), table, rel_tol=1e-14, abs_tol=0)
    assert next(row for row in book["Characteristics"].values if row[3] == "n")[4:7] == (1613, 1295, 318)


def test_users_text_stays_text(tmp_path):
    levels = {"a": "=1+1", "b": "</w:t><b>&amp;\x07", "c": "http://example.org/{x}"}
    data = visits().with_columns(pl.col("arm").replace(levels))
    model = od.fit(data, "sick ~ dose + arm + strata(block)")
    label = "@SUM(A1)\nconstructor"
    for name in ("paper.docx", "paper.xlsx"):
        model.report(tmp_path / name, variable_labels={"arm": label})
    names = {row[0] for row in tables_in(tmp_path / "paper.docx")["Variable"]}
    assert {"=1+1", "</w:t><b>&amp;\\x07", "@SUM(A1)\\nconstructor"} < names
    cells = [
        cell for sheet in openpyxl.load_workbook(tmp_path / "paper.xlsx") for row in sheet for cell in row
    ]
    assert "=1+1" in {cell.value for cell in cells}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)


SAID = {
    "plain": "logistic regression model by maximum likelihood",
    "Firth": "Firth's penalised likelihood.*by profile penalised likelihood",
    "penalised": r"ridge penalty on standardised predictors; strength 1\).*no confidence intervals",
    "probit": "probit regression.*average marginal effects",
    "clustered": r"40 clusters \(clinic\).*CR2 estimator and Satterthwaite",
    "survey": r"weights \(weight\), with 40 primary sampling units \(clinic\) in 4 strata.*Taylor",
    "mixed": "Hermite quadrature.*an intercept for each clinic",
    "conditional": r"conditional on the matched sets \(block\)",
}


@pytest.mark.parametrize("kind", SAID)
def test_the_methods_say_what_was_done_and_nothing_that_was_not(kind):
    text = methods_of(model_of(kind))
    assert [each for each, words in SAID.items() if re.search(words, text)] in ([kind], ["plain", kind])
    assert "No observation was excluded" in text
    assert ("Crude odds ratios" in text) == (kind not in ("penalised", "probit"))


def test_the_methods_follow_missing_values_splits_selection_and_thresholds(nhefs):
    assert "complete-case" in methods_of(nhefs)
    assert "Missing values of Serum cholesterol were" in methods_of(
        od.fit(NHEFS, FORMULA, missing="indicator")
    )
    assert "intervals are by profile likelihood" in methods_of(nhefs, interval="profile")
    assert re.search(
        "stepwise by the Bayesian.*removed Quit smoking.*no confidence", methods_of(nhefs.stepwise("bic"))
    )
    model = fit_afresh("clustered", split=(60, 20, 20), seed=4).decide("max f1")
    assert re.search(
        r"\(seed 4\), with each clinic kept whole.*“max f1” on the validation", methods_of(model)
    )


def test_the_methods_tell_of_separation():
    data = visits().with_columns(sick=pl.when(pl.col("arm") == "c").then(1).otherwise("sick"))
    assert re.search(
        "Firth's.*because the data were separated", methods_of(od.fit(data.head(200), "sick ~ dose + arm"))
    )
    assert "partly separated" in methods_of(od.fit(data, "sick ~ dose + arm"))


def test_a_leak_is_told_on_the_first_page(tmp_path):
    data = visits().with_columns(copy=pl.col("sick") + pl.col("dose") / 100)
    od.fit(data, "sick ~ copy + arm").report(tmp_path / "paper.docx")
    assert "leak" in text_in(tmp_path / "paper.docx").partition("Table ")[0].lower()


def test_a_loaded_model_gives_what_it_can_and_says_what_it_lacks(tmp_path):
    model_of("conditional").save(tmp_path / "model.json")
    od.load(tmp_path / "model.json").report(tmp_path / "paper.docx")
    assert tables_in(tmp_path / "paper.docx")["Variable"][0] == ["Variable", "OR (95%\xa0CI)", "P"]
    assert "A model file holds no rows" in text_in(tmp_path / "paper.docx")
    assert "Crude" not in text_in(tmp_path / "paper.docx")


def test_only_an_unedited_document_is_replaced(tmp_path):
    path = tmp_path / "table.docx"
    od.characteristics(visits(), "sick ~ dose", report=path)
    od.characteristics(visits(), "sick ~ arm", report=path)
    assert zipfile.ZipFile(path).testzip() is None
    document = docx.Document(path)
    document.add_paragraph("A week's work.")
    document.save(path)
    with pytest.raises(od.DataError, match="would destroy it"):
        model_of("plain").report(path)
    assert "A week's work." in text_in(path)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("paper.docx", {"rows": True}, "no single rows"),
        ("page.html", {"risks": "arm"}, "is for a report in Word or Excel"),
        ("paper.docx", {"risk": "arm"}, "The nearest is risks"),
        ("paper.docx", {"steps": 10}, "Give columns and their steps"),
        ("paper.docx", {"validate": 50}, "would mix groups"),
        ("paper.doc", {}, ".docx"),
    ],
)
def test_refusals_write_nothing(name, options, words, tmp_path):
    with pytest.raises(od.OddsmithError, match=words):
        model_of("mixed").report(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_figures_read_as_journals_print_them():
    assert list(map(p_value, (0.0004, 0.04996, 0.0623, 0.456, 0.998))) == [
        "<0.001",
        "0.0499",
        "0.062",
        "0.46",
        ">0.99",
    ]
    assert list(map(percent, (0, 0.0001, 0.9999, 1))) == ["0.0", "<0.1", ">99.9", "100.0"]
    assert Estimate(1.00042, 1.0001, 1.0007).as_ratio() == f"1.0004 (1.0001{DASH}1.0007)"
    assert Estimate(85.0, 2.3, float("inf")).as_ratio() == f"NE (2.30{DASH}∞)"
    assert Estimate(-0.001, -0.3, 0.2).text() == "0.00 (\N{MINUS SIGN}0.30 to 0.20)"


def test_the_commands(nhefs, tmp_path, capsys):
    path = tmp_path / "paper.docx"
    options = ["--risks", "quit", "--variable-label", "sex=Gender", "--characteristics-by", "quit"]
    assert run(["analyse", str(NHEFS), FORMULA, "--report", str(path), *options]) == 0
    tables = tables_in(path)
    assert tables["Characteristic"][0][2] == "Quit smoking by 1982"
    assert tables["Characteristic"][2][0] == "Gender, n (%)"
    assert "Exposure" in tables
    assert run(["analyse", str(NHEFS), FORMULA, "--report", str(path), "--level", "0.9"]) != 0
    capsys.readouterr()

    assert run(["fit", str(NHEFS), FORMULA, "--show", "crude-and-adjusted,flow", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["flow"] == nhefs.flow().to_dicts()
    assert run(["characteristics", str(NHEFS), "death", "--report", str(tmp_path / "one.xlsx")]) == 0
    assert re.search(r"Female +830 \(51.0\)", capsys.readouterr().out)
    assert openpyxl.load_workbook(tmp_path / "one.xlsx").sheetnames[0] == "Characteristics"


def test_the_methods_tell_of_curves_and_searches():
    text = methods_of(od.fit(NHEFS, 'death ~ s(age, monotone="up") + s(exercise) + ns(weight, 2) + pairs()'))
    for words in (
        "Age by a non-decreasing penalised",
        "exercise by category effects shrunk",
        "knots at",
        "screened",
    ):
        assert words in text


def test_a_scorecard_has_its_bins_and_points(tmp_path):
    card = od.fit(NHEFS, "death ~ bins(age) + sex").to_points()
    card.report(tmp_path / "card.docx")
    effects, points = (
        [[cell.text for cell in row.cells] for row in table.rows]
        for table in docx.Document(tmp_path / "card.docx").tables[1:3]
    )
    bins = card.scorecard().filter(pl.col("count") > 0, term="age")
    assert [row[0] for row in effects[-len(bins) :]] == bins["bin"].to_list()
    assert [int(row[3]) for row in points[-len(bins) - 1 : -1]] == bins["points"].to_list()
    assert re.search("bins were chosen.*rounded to whole points: 600", text_in(tmp_path / "card.docx"))


def test_an_imputed_paper_says_so(tmp_path):
    od.fit(NHEFS, FORMULA, missing=od.Impute(3)).report(tmp_path / "paper.docx")
    text = text_in(tmp_path / "paper.docx")
    assert re.search(r"3 imputations.*Serum cholesterol \(16 missing; predictive mean matching\)", text)
    assert re.search("Rubin's rules.*D1", text)
    assert "excluded" not in text
    assert re.search(r"\(points\) and smoothed \(line\)\. .*imputed data sets were stacked", text)
    assert re.search("Decision curve.*imputed data sets were stacked", text)
    assert ["Missing, n", "16", "16", "0", ""] in tables_in(tmp_path / "paper.docx")["Characteristic"]


@pytest.mark.parametrize("options", [{}, {"weights": od.Sampling("weight")}], ids=["plain", "survey"])
def test_the_curves_after_imputation_are_of_every_row_and_have_no_band(options, monkeypatch):
    # The sick lack the dose more often, so the complete rows alone would look badly calibrated.
    is_lost = (pl.int_range(pl.len()) % 2 == 0) & (pl.col("sick") == 1)
    data = visits().with_columns(pl.when(~is_lost).then("dose"))
    model = od.fit(data, "sick ~ dose + arm", missing=od.Impute(3), **options)
    tables = model.completed_tables()
    probability = model.predict(tables)["probability"].to_numpy()
    sick = tables["sick"].to_numpy()
    weights = tables["weight"].to_numpy() if options else np.ones(len(sick))

    drawn = []
    monkeypatch.setattr(figures, "panel", drawn.append)
    study = Study(fitted_of(model), {})
    figures.performance_figure(study)
    figures.decision_figure(study)
    _, calibration, decisions = drawn

    bins = pl.DataFrame(calibration["datasets"]["bins"])
    assert bins["n"].sum() == pytest.approx(len(data))
    assert np.average(bins["observed"], weights=bins["n"]) == pytest.approx(np.average(sick, weights=weights))
    assert {each["mark"]["type"] for each in calibration["layer"]}.isdisjoint({"area"})
    point = [row for row in decisions["datasets"]["benefits"] if row["policy"] == "Model"][20]
    odds = point["threshold"] / (1 - point["threshold"])
    benefit = np.average((probability >= point["threshold"]) * np.where(sick, 1, -odds), weights=weights)
    assert point["benefit"] == pytest.approx(benefit, rel=1e-3)  # The chart keeps four digits.


def test_the_methods_name_a_logged_column_by_its_label_and_a_survey_s_bootstrap():
    assert "were log(Age) and Sex" in methods_of(od.fit(NHEFS, "death ~ log(age) + sex"))
    survey = od.fit(visits(), "sick ~ dose", weights=od.Sampling("weight", strata="arm"))
    assert "observations within strata, with Rao and Wu's rescaling" in methods_of(survey, validate=10)


def test_table_1_in_a_terminal_keeps_its_groups_side_by_side(capsys):
    label = (
        "age=How old were you, in whole years, on the day on which you were first examined for this study?"
    )
    assert run(["characteristics", str(NHEFS), "exercise ~ age", "--variable-label", label]) == 0
    text = capsys.readouterr().out
    sizes = od.read(NHEFS)["exercise"].value_counts().sort("exercise")["count"]
    assert re.search(r"\n  n +1,629 +" + " +".join(map(str, sizes)) + "\n", text)
    assert text.count("Overall") == 1
    assert max(map(len, text.splitlines())) <= 100


def test_table_1_says_what_it_passes_over_and_whom_it_describes(tmp_path, capsys):
    days = pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(pl.len()) % 50)
    rows = visits()["sick", "dose", "arm", "weight"].with_row_index("id").with_columns(seen=days)
    rows.write_parquet(tmp_path / "rows.parquet")
    command = ["characteristics", str(tmp_path / "rows.parquet"), "sick", "--sampling", "weight", "--domain"]
    assert run([*command, "arm != a", "--report", str(tmp_path / "one.docx")]) == 0
    assert re.search(
        r"Not described: weight \(weights\), id \(.+\) and seen \(date\)", capsys.readouterr().out
    )
    assert "subpopulation (arm != a)" in text_in(tmp_path / "one.docx")
    assert run([*command, "dose > 1000"]) == 2
    assert "is in the domain" in capsys.readouterr().err


def test_table_1_says_that_it_applied_a_file_s_own_weight(tmp_path, capsys):
    path = tmp_path / "weighted.sav"
    pyreadstat.write_sav(pl.DataFrame({"times": [1, 2, 4], "dose": [1.5, 2.5, 6.5]}).to_pandas(), path)
    content = bytearray(path.read_bytes())
    content[76] = 1  # The header's place for the number of the weight's column, which pyreadstat can't write.
    path.write_bytes(content)
    assert run(["characteristics", str(path)]) == 0
    text = capsys.readouterr().out
    assert re.search(r"\n  n +7\n", text)
    assert "The file is weighted by times, so each row counts that many times" in text
