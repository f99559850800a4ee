"""A budget at scoring time: `top` in `predict`, in `predict_to` and on the command line."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.models import fitted, training

import oddsmith as od
from oddsmith.cli import main

MODEL_ROWS = {"x": [0, 1, 2, 3, 4, 5], "y": ["no", "no", "yes", "no", "yes", "yes"]}


@pytest.fixture(scope="module")
def model():
    return od.fit(MODEL_ROWS, "y ~ x").decide("recall >= 0.99, fpr <= 0.01", data=MODEL_ROWS)


@pytest.fixture(scope="module")
def rows():
    """With many ties, and some rows that can't be scored."""
    values = np.random.default_rng(0).integers(-1, 12, 1000)
    return pl.DataFrame({"x": values}).select(pl.col("x").replace(-1, None))


def by_sorting(rows, count):
    """Python's sort keeps equal rows in their order."""
    values = rows["x"].to_list()
    scored = [place for place, value in enumerate(values) if value is not None]
    decisions = dict.fromkeys(scored, "no")
    decisions |= dict.fromkeys(sorted(scored, key=lambda place: -values[place])[:count], "yes")
    return [decisions.get(place) for place in range(len(values))]


@pytest.mark.parametrize(
    ("top", "count"), [(200, 200), (1, 1), (0, 0), (5000, 5000), (0.29, 290), (0.0019, 1), (np.int64(7), 7)]
)
def test_the_highest_rows_get_the_alarms_and_a_tie_goes_to_the_earlier(top, count, model, rows):
    found = model.predict(rows, top=top)
    assert found["decision"].to_list() == by_sorting(rows, count)
    assert_frame_equal(found.drop("decision"), model.predict(rows).drop("decision"))


def test_rows_whose_probabilities_round_to_one_are_still_ranked(model):
    found = model.predict({"x": [100, 300, 200]}, top=1)
    assert found.select("probability", "decision").rows() == [(1.0, "no"), (1.0, "yes"), (1.0, "no")]


def test_a_few_rows_of_a_matrix():
    model = od.fit(np.array(MODEL_ROWS["x"], float)[:, None], [0, 0, 1, 0, 1, 1])
    assert model.predict(np.array([[-3.0], [-1.0], [-2.0]]), top=1)["decision"].to_list() == [0, 1, 0]


@pytest.mark.parametrize(("top", "text", "count"), [(130, "130", 130), (0.02, "2%", 20)])
def test_the_budget_is_for_all_the_partitions_together(top, text, count, model, rows, tmp_path):
    (folder := tmp_path / "rows").mkdir()
    for number, part in enumerate(rows.iter_slices(100)):
        part.write_parquet(folder / f"{number}.parquet")
    model.save(saved := tmp_path / "model.json")
    model.predict_to(written := tmp_path / "written.parquet", folder, top=top, stream=True)
    arguments = [
        "predict",
        saved,
        folder,
        "--top",
        text,
        "--reasons",
        "1",
        "--stream",
        "-o",
        tmp_path / "out.csv",
    ]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(list(map(str, arguments)))
    printed = pl.read_csv(tmp_path / "out.csv")
    assert printed.columns == ["x", "probability", "decision", "problem", "reason_1"]
    for found in (model.predict(folder, top=top, stream=True), pl.read_parquet(written), printed):
        assert found["decision"].to_list() == by_sorting(rows, count)


def test_mistakes_are_explained(model, rows):
    for top in (-1, 1.0, 2.5, True, "5%", float("nan")):
        with pytest.raises(od.RuleError, match="top is"):
            model.predict(rows, top=top)
    with pytest.raises(od.FitError, match="has no event"):
        fitted("ordinal").predict(training(), top=5)
