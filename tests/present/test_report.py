"""The report's file: what it holds, what it must not hold, and its size."""

import html
import json
import re
from datetime import date, timedelta
from pathlib import Path

import jinja2
import numpy as np
import polars as pl
import pytest
from scipy import sparse

import oddsmith as od
from oddsmith.api.scores import labelled_of
from oddsmith.present.report import bundle
from oddsmith.present.report.stored import CompiledTemplates

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


@pytest.fixture
def written(tmp_path):
    """Writes a report, and gives its text without the libraries and the data that its scripts read."""

    def write(subject, *arguments, **options):
        subject.report(path := tmp_path / "report.html", *arguments, **options)
        assert path.stat().st_size < 3_000_000
        text = path.read_text(encoding="utf-8").replace(bundle.vega_bundle(), "")
        return text, json.loads(re.search(r'id="report-data">(.*?)</script>', text, re.DOTALL)[1])

    return write


def sample(rows, seed=0, spread=1.5, centre=-1):
    random = np.random.default_rng(seed)
    logits = random.normal(centre, spread, rows)
    return random.random(rows) < np.exp(-np.logaddexp(0, -logits)), logits


def counts_at(split, stop):
    return tuple(split["columns"][cell][stop] for cell in ("tp", "fp", "fn", "tn"))


def counted_by_hand(labels, alarms):
    return tuple(
        int(cell.sum()) for cell in (labels & alarms, ~labels & alarms, labels & ~alarms, ~labels & ~alarms)
    )


def logit_of(text):
    if text.startswith("logit"):
        return float(text.split()[1])
    return {"0": -np.inf, "1": 37}.get(text) or np.log(float(text) / (1 - float(text)))


def test_every_stop_has_the_exact_counts_in_every_split(written):
    labels, x = sample(30_000)
    model = od.fit(x[:, None], labels, split=(0.6, 0.2, 0.2)).decide("recall >= 0.9", confidence=0.95)
    explorer = written(model)[1]["explorer"]
    assert 500 < len(explorer["texts"]) <= 2_000
    assert [split["name"] for split in explorer["splits"]] == ["train", "validation", "test"]
    for split in explorer["splits"]:
        scores = model.scores(split["name"])
        for stop, text in enumerate(explorer["texts"]):
            alarms = labelled_of(scores).values >= logit_of(text) - 1e-9
            assert counts_at(split, stop) == counted_by_hand(labelled_of(scores).is_event, alarms), text
        assert counts_at(split, explorer["opening"]["stop"]) == scores.counts(model.choice)
    # Beside the chosen threshold, a stop is a single row.
    chosen, columns = explorer["opening"]["stop"], explorer["splits"][1]["columns"]
    alarms = np.add(columns["tp"], columns["fp"])
    changed = abs(alarms - alarms[chosen])
    assert set(changed[chosen - 6 : chosen + 7]) >= {0, 1, 2, 3, 4}


@pytest.mark.parametrize("scale", ["logit", "probability", "score"])
@pytest.mark.parametrize(("spread", "decimals"), [(1.5, 1), (40, 12)], ids=["tied", "saturated"])
def test_stops_run_from_all_alarms_to_none_on_any_scale(written, scale, spread, decimals):
    labels, logits = sample(300, spread=spread)
    logits = logits.round(decimals)
    values = {"logit": logits, "probability": np.exp(-np.logaddexp(0, -logits)), "score": 1e6 * logits}[scale]
    scores = od.scores(labels, **{scale: values})
    explorer = written(scores)[1]["explorer"]
    (split,) = explorer["splits"]
    alarms = np.add(split["columns"]["tp"], split["columns"]["fp"])
    assert (alarms[0], alarms[-1]) == (300, 0)
    assert set(alarms) == set(scores.sweep().select(pl.col("tp") + pl.col("fp")).to_series())
    assert all(counts_at(split, stop) == scores.counts(text) for stop, text in enumerate(explorer["texts"]))


def test_binned_scores_stop_only_where_their_counts_are_exact(written, tmp_path, monkeypatch):
    monkeypatch.setattr("oddsmith.decision.bins.MOST_SCORES", 100)
    monkeypatch.setattr("oddsmith.decision.bins.MOST_BINS", 2_000)
    labels, x = sample(20_000)
    pl.DataFrame({"x": x, "y": labels}).write_parquet(path := tmp_path / "rows.parquet")
    streamed, held = (od.fit(path, "y", split=(0.6, 0.2, 0.2), stream=stream) for stream in (True, False))
    assert labelled_of(streamed.scores("train")).binned_up_to is not None
    text, data = written(streamed.decide(0.2), rows=True)
    assert "The fitted curve" in text
    assert data["explorer"]["rows"] == []
    assert len(data["explorer"]["texts"]) <= 1_000
    for split in data["explorer"]["splits"]:
        exact = held.scores(split["name"]).at(*data["explorer"]["texts"])
        assert (split["columns"]["tp"], split["columns"]["fp"]) == (
            exact["tp"].to_list(),
            exact["fp"].to_list(),
        )


def test_by_default_no_cell_of_any_row_is_in_the_file(written, tmp_path):
    labels, x = sample(400)
    income = (50_000 + 9_000 * x).round(3)
    table = pl.DataFrame(
        {
            "id": [f"person-{number}" for number in range(400)],
            "income": ["call Ann Smith", *map(str, income[1:])],
            "loan": np.random.default_rng(1).uniform(1_000, 9_000, 400).round(3),
            "y": labels,
        }
    )
    table.write_csv(source := tmp_path / "private-folder.csv")
    model = od.fit(source, "y ~ income + loan", split=(0.6, 0.2, 0.2)).decide("cost fn=loan fp=900")
    text, data = written(model)
    scores = model.scores("test")
    secrets = ["Ann Smith", "person-", str(tmp_path), *map(str, income), *map(str, table["loan"])]
    secrets += [f"{value:.9f}"[:-1] for value in (*scores.probability, *np.abs(labelled_of(scores).values))]
    assert [secret for secret in secrets if len(secret) > 6 and secret in text] == []
    assert "can&#39;t be read" in text
    assert data["explorer"]["rows"] == []

    text, data = written(model, rows=True)
    assert "Ann Smith" in text
    assert "holds some single rows" in text
    assert len(data["explorer"]["rows"]) == labelled_of(model.scores("validation")).n


def test_no_bin_under_the_curve_stands_for_a_few_rows(written):
    labels, x = sample(60)
    model = od.fit({"x": np.append(x, 40), "y": np.append(labels, True)}, "y ~ x")
    curve, *_ = (each for each in written(model)[1]["charts"] if {"curve", "bins"} <= set(each["datasets"]))
    bins = pl.DataFrame(curve["datasets"]["bins"])
    assert bins["n"].min() >= 5
    assert bins["n"].sum() == 61
    assert (bins["n"] * bins["probability"]).sum() == pytest.approx(labels.sum() + 1)


def test_rows_are_the_two_hundred_nearest_to_the_threshold(written):
    labels, logits = sample(5_000)
    rows = written(od.scores(labels, logit=logits), 0.3, rows=True)[1]["explorer"]["rows"]
    order = np.argsort(logits)
    middle = logits[order].searchsorted(np.log(0.3 / 0.7))
    assert {int(row["cells"][0].replace(",", "")) for row in rows} == set(order[middle - 100 : middle + 100])


def test_the_answer_is_about_held_out_rows_or_says_that_it_is_not(written):
    model = od.fit(CREDIT, "Status ~ Income + Records", event="bad", split=(0.6, 0.2, 0.2)).decide(
        "max youden"
    )
    test, text = model.scores("test"), written(model)[0]
    text = re.sub("</?span[^>]*>", "", text)
    caught = test.counts(model.choice).tp / labelled_of(test).swept.events
    assert labelled_of(test).unscored_events > 0
    assert f"catches {100 * caught:.1f}% of the scored rows labelled bad" in text
    assert f"without a score, {labelled_of(test).unscored_events} of them labelled bad" in text
    assert "on the test rows" in text
    assert "by always answering good" in text
    assert "The model has seen these rows" in written(od.fit(CREDIT, "Status ~ Records", event="bad"))[0]


def test_a_loaded_model_gets_what_needs_no_rows_and_with_data_the_explorer(written, tmp_path):
    model = od.fit(CREDIT, "Status ~ log(Amount) + Job", event="bad", split=(0.6, 0.2, 0.2)).decide(0.3)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    text, data = written(loaded)
    assert data["explorer"] is None
    assert all(title in text for title in ("Odds ratios", "Coefficients", "What if?"))
    assert f">{model.scores('test').counts(0.3).tp}</b>" in text
    amount = next(each for each in data["profiler"]["predictors"] if each["name"] == "Amount")
    assert amount["low"] <= 100 < amount["start"] < 4_000 <= amount["high"] <= 5_500

    new = od.read(CREDIT).tail(900)
    explorer = written(loaded, data=new)[1]["explorer"]
    assert counts_at(explorer["splits"][0], explorer["opening"]["stop"]) == loaded.scores(new).counts(0.3)
    assert "raises an alarm from a probability of 0.4" in written(loaded.decide(0.4))[0]


def awkward_models():
    labels, x = sample(600)
    random = np.random.default_rng(3)
    table = pl.DataFrame(
        {
            "y": labels,
            "x": x,
            "constant": np.ones(600),
            "weight": random.uniform(0.5, 2, 600),
            "day": [date(2024, 1, 1) + timedelta(days=int(day)) for day in 200 + 40 * x],
            "who": random.integers(0, 150, 600),
            "kind": random.choice(list("abc"), 600),
            "many": random.integers(0, 40, 600).astype(str),
            "won": random.integers(0, 5, 600),
            "lost": random.integers(1, 5, 600),
        }
    )
    shares = (0.6, 0.2, 0.2)
    return {
        "no predictor": lambda: od.fit(table, "y ~ 1"),
        "constant": lambda: od.fit(table, "y ~ constant"),
        "date": lambda: od.fit(table, "y ~ day"),
        "offset": lambda: od.fit(table, "y ~ x * kind + offset(log(weight))"),
        "grouped": lambda: od.fit(table, "cbind(won, lost) ~ x"),
        "weights": lambda: od.fit(table, "y ~ x + kind", weights="weight").decide("max f1"),
        "subjects": lambda: od.fit(table, "y ~ x", split=od.Split(shares, by="who")).decide("min fn"),
        "band": lambda: od.fit(table, "y ~ x", split=shares).decide("recall >= 0.95, fpr <= 0.05"),
        "prevalence": lambda: od.fit(table, "y ~ x", split=shares).decide("cost fn=9 fp=1", prevalence=0.02),
        "recalibrated": lambda: od.fit(table, "y ~ x").recalibrate("isotonic"),
        "lasso of nothing": lambda: od.fit(table, "y ~ x + kind", penalty=od.Lasso(1e6)),
        "forty labels": lambda: od.fit(table, "many ~ x", penalty=od.Ridge(1)),
        "one label": lambda: od.scores([1, 1, 1], probability=[0.2, 0.5, 1], event=1),
        "backwards": lambda: od.scores(labels, score=-x),
        "one score": lambda: od.scores(labels, score=np.full(600, 7.0)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", awkward_models())
def test_awkward_subjects_get_a_report_without_undefined_figures(written, name):
    text, _ = written(awkward_models()[name](), rows=True)
    visible = re.sub(r"<(script|style).*?</\1>", "", text, flags=re.DOTALL)
    assert '<p class="headline">' in visible
    assert not re.search(r"\b(nan|None|inf)\b", visible)


def test_five_thousand_long_levels_fit_in_the_file(written):
    labels, x = sample(20_000)
    levels = [f"a customer with a long name, number {row % 5_000}" for row in range(20_000)]
    model = od.fit({"y": labels, "x": x, "who": levels}, "y ~ x + C(who)", penalty=od.Ridge(50))
    text, data = written(model)
    assert "the strongest 200 of 5,001 coefficients" in text
    assert sorted(len(each.get("levels", [])) for each in data["profiler"]["predictors"]) == [0, 5_000]


def test_a_hundred_thousand_columns_fit_in_the_file(written):
    matrix = sparse.random_array((600, 100_000), density=2e-4, rng=0, format="csr")
    text, _ = written(od.fit(matrix, sample(600)[0], penalty=od.Ridge(10, standardize=False)))
    assert "of 100,001 coefficients" in text
    assert "too large to carry in the page" in text


def test_a_report_never_replaces_its_data(tmp_path):
    (source := tmp_path / "rows.csv").write_bytes(CREDIT.read_bytes())
    model = od.fit(CREDIT, "Status ~ Age", event="bad")
    for write in (
        lambda: model.report(source, data=source),
        lambda: od.fit(source, "Records ~ Age").report(source),
    ):
        with pytest.raises(od.DataError, match="is an input"):
            write()
    assert source.read_bytes() == CREDIT.read_bytes()


def test_a_page_replaces_only_another_page(tmp_path):
    source, page = tmp_path / "scores.csv", tmp_path / "page"
    source.write_text(text := "y,z\n0,-2\n1,-1\n0,1\n1,2\n")
    model = od.fit(source, "y ~ z")
    for write in (model.scores("train").report, od.fit(od.read(source), "y ~ z").report, od.worksheet):
        with pytest.raises(od.DataError, match="not a web page"):
            write(source)
        write(page)
    assert source.read_text() == text
    assert "Worksheet" in page.read_text("utf-8")


def test_the_bundle_is_built_once_and_again_if_damaged_or_it_cannot_be_kept(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr("vl_convert.javascript_bundle", lambda: built.append(1) or "script")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fetch = bundle.vega_bundle.__wrapped__
    assert (fetch(), fetch(), len(built)) == ("script", "script", 1)
    (stored,) = (tmp_path / "oddsmith").iterdir()
    stored.write_bytes(stored.read_bytes()[:-2])
    assert (fetch(), fetch(), len(built)) == ("script", "script", 2)
    monkeypatch.setenv("XDG_CACHE_HOME", str(stored))  # A file, so no folder can be made in it.
    assert (fetch(), len(built)) == ("script", 3)


def test_compiled_templates_are_kept_and_made_again_if_damaged_or_they_cannot_be_kept(tmp_path, monkeypatch):
    def render():
        loader = jinja2.DictLoader({"page": "{{ 2 + number }}"})
        environment = jinja2.Environment(loader=loader, bytecode_cache=CompiledTemplates())
        return environment.get_template("page").render(number=3)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert render() == "5"
    (stored,) = (tmp_path / "oddsmith").iterdir()
    whole = stored.read_bytes()
    for length in range(0, len(whole), 9):
        stored.write_bytes(whole[:length])
        assert render() == "5"
        assert stored.stat().st_size > length
    monkeypatch.setenv("XDG_CACHE_HOME", str(stored))
    assert render() == "5"


def test_a_note_about_one_rare_level_is_no_banner(written):
    model = od.fit(CREDIT, "Status ~ .", event="bad", missing="indicator", split=(0.6, 0.2, 0.2))
    text = written(model)[0].partition("</noscript>")[2]
    assert "Job = missing" in text
    assert 'class="warning"' not in text
    labels, x = sample(200)
    assert 'class="warning"' in written(od.scores(labels, score=-x))[0].partition("</noscript>")[2]


def test_rare_events_are_spread_over_the_calibration_chart(written):
    labels, logits = sample(100_000, spread=3, centre=-9)
    text, data = written(od.scores(labels, logit=logits))
    (chart,) = (each for each in data["charts"] if "last" in each["datasets"])
    bins = pl.DataFrame(chart["datasets"]["bins"])
    assert "equal in their expected events" in text
    assert bins["n"].sum() == len(labels)
    brier = re.search(r"Brier score.*?>([\d.]+) to ([\d.]+)<", text, re.DOTALL)
    assert float(brier[1]) < np.mean((labels - 1 / (1 + np.exp(-logits))) ** 2) < float(brier[2])
    assert (bins["n"] * bins["observed"]).sum() == pytest.approx(labels.sum())
    expected = bins["n"] * bins["predicted"]
    assert expected.to_list() == pytest.approx([(1 / (1 + np.exp(-logits))).sum() / 10] * 10, rel=0.25)


def test_a_label_that_looks_like_a_figures_name_stays_text(written):
    labels, logits = sample(200)
    scores = od.scores(np.where(labels, "{tp}", "{0} {"), logit=logits, event="{tp}")
    assert "of the rows labelled {tp} and falsely flags" in written(scores)[0]


def test_the_page_tells_what_the_summary_does_in_the_same_words(written):
    model = od.fit(CREDIT, "Job ~ Age + Seniority", ordered=["others", "partime", "freelance", "fixed"])
    model = model.decide("cost others->fixed=17")
    summary = " ".join(str(model).split())
    page = html.unescape(written(model)[0])
    for pattern in (
        r"The test of proportional odds fails.*?fit without ordered",
        r"A ratio above 1 .*?\.",
        r"Chi-sq is .*?\.",
        r"(?<=Accuracy is ).*? gives [\d.]+%",
        r"[\d,]+ used in the fit",
        r"Each row gets .*?\.",
    ):
        assert re.search(pattern, summary)[0] in page
    assert re.search(r"<h3>Costs</h3>.*?>17</td>", page, re.DOTALL)
