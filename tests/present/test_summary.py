import io
import math
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of
from oddsmith.inference.effects.steps import readable_step
from oddsmith.present.findings.cautions import hidden_terms
from oddsmith.present.numerals import ratio
from oddsmith.present.sections import Grid, Section
from oddsmith.present.summary import evaluation_summary, scores_summary
from oddsmith.present.terminal import as_text

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


@pytest.fixture(autouse=True)
def _narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture(scope="module")
def decided():
    model = od.fit(CREDIT, "Status ~ .", event="bad", missing="indicator", split=(60, 20, 20))
    return model.decide("recall >= 0.9", confidence=0.95)


def words(thing):
    text = str(thing)
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"\b(None|nan|null)\b", text)
    return " ".join(text.split())


def test_a_plain_fit():
    model = od.fit(CREDIT, "Status ~ .", event="bad")
    text = words(model)
    assert "Event bad, against good Rows 4,039 used in the fit (415 left out)" in text
    # R gives 1.8183995 with a standard error of 0.109477, and a likelihood ratio of 289.58117.
    assert "-- Records yes vs no 6.16 4.97 to 7.64 289.6 <0.0001" in text
    per_unit = model.coefficients().filter(term="Assets")["estimate"][0]
    assert f"Assets per 10,000 {math.exp(10_000 * per_unit):.3f}" in text
    assert "on the fitted rows, which flatter" in text
    assert f"always answering good gives {3013 / 4039:.1%}" in text


def test_a_split_fit_with_a_guarantee(decided):
    text, (tp, fp, fn, tn) = words(decided), decided.scores("test").counts(decided.choice)
    assert text.startswith("Logistic model")
    opening = text.partition("Notes")[0]
    assert "for recall >= 0.9 with 95% confidence" in opening
    assert f"{tp} were caught" in opening
    assert f"{fp} raised a false alarm" in opening
    assert "- Separation: Job = missing has too few rows" in text
    assert decided.choice.guarantee in text
    assert f"Actually bad {tp} caught {fn} missed Actually good {fp} false alarms {tn} cleared" in text
    assert "{:.1%} to {:.1%}".format(*proportion_confint(tp, tp + fn, method="wilson")) in text
    assert len(re.findall(r"0\.\d{3} \(0\.\d{3} to 0\.\d{3}\)", text)) == 6
    assert len(str(decided).splitlines()) < 100


def test_a_loaded_model_shows_what_its_file_holds(decided, tmp_path):
    decided.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert words(loaded).partition("Decisions")[2] == words(decided).partition("Decisions")[2]
    assert words(loaded).partition(" Threshold ")[0] == words(decided).partition(" Threshold ")[0]
    assert "no rows to count" in words(loaded.decide(0.3))


def test_a_choice_out_of_fold_keeps_its_own_outcome():
    model = od.fit(CREDIT, "Status ~ Age + Records", event="bad").decide("max f1")
    assert model.choice.outcome() in words(model)


def test_a_review_band_has_its_column():
    model = od.fit(CREDIT, "Status ~ Seniority + Records", event="bad", split=(60, 40))
    model = model.decide("recall >= 0.9, fpr <= 0.05")
    choice = model.choice
    assert f"{choice.tp} caught {choice.fn - choice.review_events} missed {choice.review_events} " in words(
        model
    )


def test_near_copies_are_not_just_called_weak(tmp_path):
    random = np.random.default_rng(0)
    minutes, other = random.uniform(0, 300, (2, 800))
    table = {"minutes": minutes, "charge": (0.17 * minutes).round(2), "other": other}
    table["y"] = (minutes + other) / 100 + random.logistic(size=800) > 3
    model = od.fit(table, "y ~ .")
    model.report(page := tmp_path / "page.html")
    for text in (words(model), page.read_text("utf-8")):
        assert "Other terms nearly repeat minutes and charge, which" in text
    assert "nearly repeat" not in words(od.fit(table, "y ~ minutes + other"))
    for _ in range(5):  # Their estimates' correlation rounds to -1.
        table["charge"] = minutes + 3e-7 * random.normal(size=800)
        assert "nearly repeat minutes and charge" in hidden_terms(
            fitted_of(od.fit(table, "y ~ minutes + charge"))
        )


@pytest.mark.parametrize(
    ("caught", "verdict"), [(95, None), (88, "no more than chance"), (70, "by more than chance")]
)
def test_rows_that_miss_a_guarantee_are_told_whether_chance_explains_it(decided, caught, verdict):
    rows = od.read(CREDIT).drop_nulls().with_columns(pl.col("Price") + 1)  # No longer the fitted rows.
    alarms = decided.predict(rows)["decision"] == "bad"
    events = pl.concat([rows.filter(alarms).head(caught), rows.filter(~alarms).head(100 - caught)])
    model = fitted_of(decided)
    sections = evaluation_summary(model, model.scored(events.with_columns(Status=pl.lit("bad"))))
    text = words(as_text(sections))
    assert verdict in text if verdict else "guaranteed" not in text


def test_a_penalty_has_no_tests():
    text = words(od.fit(CREDIT, "Status ~ .", event="bad", penalty=od.Lasso(100)))
    assert "Importance" in text
    assert "terms have no effect" in text
    assert "Chi-sq" not in text


@pytest.mark.parametrize("ordered", [None, ["rent", "priv", "owner"]])
@pytest.mark.parametrize("by", [None, "Price"])
def test_more_labels_have_intervals_too(ordered, by):
    homes = pl.read_csv(CREDIT).filter(pl.col("Home").is_in(["rent", "priv", "owner"]))
    model = od.fit(homes, "Home ~ Age + Income", ordered=ordered, split=od.Split((60, 40), by=by))
    text, held = words(model), model.measures().row(1, named=True)
    assert f"Accuracy is {1 - held['misclassification']:.1%} (" in text
    assert f"always answering owner gives {1 - held['baseline_misclassification']:.1%}" in text
    loss, lower, upper = map(float, re.search(r"Log loss \S+ (\S+) \((\S+) to (\S+)\)", text).groups())
    assert loss - 0.1 < lower < loss == round(held["mean_log_loss"], 3) < upper < loss + 0.1


def test_many_terms_levels_and_members_are_cut_short():
    random = np.random.default_rng(0)
    matrix, level = random.normal(size=(4000, 60)), random.integers(0, 40, 4000)
    y = 2 * matrix[:, 41] + 3 * (level == 7) + random.logistic(size=4000) > 0
    text = words(od.fit(matrix, y))
    assert "-- x42 per 1" in text
    assert "Not shown: 44 weaker terms" in text
    text = words(
        od.fit(pl.DataFrame({"y": y, "site": [f"s{each:02}" for each in level], "pixel": matrix}), "y")
    )
    assert "site s07 vs s00" in text
    assert "and 34 weaker" in text
    assert "pixel group of 60 columns" in text
    assert "pixel_" not in text


@pytest.mark.parametrize(
    "formula", ["1", "0 + Job", "Age * Records", "Job:Time", "ns(Age, 3)", "Age + I(2 * Age)"]
)
def test_any_formula_has_a_summary(formula):
    assert "Accuracy is" in words(od.fit(CREDIT, f"Status ~ {formula}", event="bad"))


def test_scores_with_one_label_or_no_alarm():
    assert "all 10 were missed" in words(od.scores([1] * 10 + [0] * 90, probability=[0.0] * 100))
    assert "Only one label" in words(od.scores([0, 0, 0], logit=[1, 2, 3]))


def test_users_text_stays_text(monkeypatch):
    level = ["<script>[bold]", "\x1b[31m\u202e\u00e9\u4e2d"] * 20
    model = od.fit({"y": ["<i>", "b", "b", "<i>", "b"] * 8, "x": level}, "y ~ x", event="<i>").decide(0.4)
    for page in (model._repr_html_(), model.scores()._repr_html_(), model.choice._repr_html_()):
        assert set(re.findall(r"</?(\w+)", page)) <= {
            "div",
            "h4",
            "p",
            "ul",
            "li",
            "b",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }
    assert "Actually &lt;i&gt;" in model._repr_html_()
    assert "\\x1b[31m\\u202e\u00e9\u4e2d" in str(model)
    assert "[bold]" in str(model)
    for encoding, letters in (("ascii", b"\\xe9\\u4e2d"), ("cp1252", b"\xe9\\u4e2d")):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
        print(model, flush=True)
        assert letters in sys.stdout.buffer.getvalue()


def test_a_printed_choice_spells_out_escapes():
    scores = od.scores(["\x1b[2J", "\x1b[2J", "bad"], logit=[-1, 0, 1], event="bad")
    assert "always answering \\x1b[2J" in str(scores.choose("min fn"))


def test_a_wide_table_continues_below_and_wide_letters_line_up():
    grid = Grid(["key", "first", "second"], [["\u4e2d\u6587", "1", "2"]], "<>>")
    assert as_text([Section("", [grid])], width=16).splitlines() == [
        *["  key   first", "  ----  -----", "  \u4e2d\u6587      1", ""],
        *["  key   second", "  ----  ------", "  \u4e2d\u6587       2"],
    ]


def test_steps_and_ratios_are_readable():
    spans = [(0, 1), (18, 68), (0, 255), (6, 959), (0, 3e5), (0.01, 0.9), (0, 1e-6), (5, 5)]
    assert [readable_step(*span) for span in spans] == [1, 1, 10, 100, 1e5, 0.1, 1e-7, 1]
    values = [1.0021, 0.5, 6.1619, 99.99, 1234.5, 3e-7, math.inf, None]
    assert list(map(ratio, values)) == ["1.002", "0.500", "6.16", "100", "1,234", "3e-07", "∞", "-"]


def test_odds_ratios_for_some_variables_are_rows_of_the_whole_table():
    table = pl.read_csv(CREDIT).with_columns(both=pl.concat_arr("Amount", "Price"))
    model = od.fit(table, "Status ~ Age + Records + both", event="bad")
    wanted = model.odds_ratios().filter(pl.col("term").is_in(["Records[yes]", "both_2"]))
    assert model.odds_ratios(only=["records", "both_2"]).equals(wanted)


def test_a_long_sample_gets_the_normal_interval_for_its_loss():
    random = np.random.default_rng(0)
    logits = random.normal(size=300_000)
    y = logits + random.logistic(size=len(logits)) > 0
    losses = np.logaddexp(0, np.where(y, -logits, logits))
    margin = 1.96 * losses.std() / math.sqrt(len(losses))
    ends = re.search(r"Log loss \S+ (\S+) to (\S+)", words(od.scores(y, logit=logits))).groups()
    assert list(map(float, ends)) == pytest.approx([losses.mean() - margin, losses.mean() + margin], abs=7e-4)


def test_an_interval_never_contradicts_the_test_beside_it(tmp_path):
    model = od.fit({"dose": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [59, 1, 53, 7]}, "y ~ dose", weights="n")
    assert model.odds_ratios()["lower"][0] < 1
    assert model.effects()["p_value"][0] < 0.05
    lower, upper = model.odds_ratios(interval="profile")["lower", "upper"].row(0)
    model.save(tmp_path / "model.json")
    for each in (model, od.load(tmp_path / "model.json")):
        assert f"{ratio(lower)} to {ratio(upper)}" in words(each)


@pytest.mark.parametrize("spread", [1, 3])
def test_an_ordinal_summary_tells_when_the_odds_are_not_proportional(spread, tmp_path):
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 800)
    rating = np.digitize(group + spread**group * random.logistic(size=800), [-1, 1])
    model = od.fit({"group": group, "rating": rating}, "rating", ordered=True)
    model.save(tmp_path / "model.json")
    for each in (model, od.load(tmp_path / "model.json")):
        assert ("The test of proportional odds fails" in words(each)) == (spread > 1)
        assert (each.proportional_odds()["p_value"][0] < 0.001) == (spread > 1)


def test_a_numbered_label_reads_as_one_after_a_count():
    model = od.fit({"x": [None, 1, 2, 3, 4, 5], "y": [1, 0, 1, 0, 1, 0]}, "y")
    assert "1 of the 3 labelled 1 (33%) and 0 of the 3 labelled 0 (0%)" in words(model)


def test_a_review_band_of_scores_has_its_column():
    scores = od.scores([0, 0, 1, 0, 1, 1, 1], score=[1, 2, 3, 4, 5, 6, 7])
    text = words(as_text(scores_summary(labelled_of(scores), scores.choose("6, review 4"))))
    assert "2 caught 1 missed 1 " in text
    assert "0 false alarms 2 cleared 1 " in text
