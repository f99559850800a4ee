"""What a column of text, or of text beside numbers, is taken to hold."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.columns import outcomes, plain_slope, probabilities, slope, terms, write_cells

import oddsmith as od
from oddsmith.columns.infer import text as text_columns

INPUTS = Path(__file__).parent / "inputs"
AGES = np.random.default_rng(1).integers(18, 81, 3000)
Y = outcomes((AGES - 50) / 20)


@pytest.fixture
def today(monkeypatch):
    """Sets the day on which the test seems to run."""

    def set_to(*day):
        monkeypatch.setattr(text_columns, "date", type("Calendar", (), {"today": lambda: date(*day)}))

    set_to(2027, 6, 1)
    return set_to


@pytest.mark.parametrize("holder", ["rows", "pandas", "xlsx", "json", "jsonl"])
@pytest.mark.parametrize("decimal", [None, ","])
def test_a_number_stays_that_number_beside_text(holder, decimal, tmp_path):
    columns = {"x": [1.125, "2,5", 3.375, "1,75", 2.625, "0,5"] * 4, "y": [0, 1, 1] * 8}
    data = {"rows": columns, "pandas": pd.DataFrame(columns)}.get(holder)
    if data is None:
        data = write_cells(tmp_path / f"table.{holder}", columns)
    meant = [1.125, 2.5, 3.375, 1.75, 2.625, 0.5] * 4
    assert od.read(data, decimal=decimal)["x"].to_list() == meant
    model = od.fit(data, "y ~ x", decimal=decimal)
    assert probabilities(model, data) == probabilities(model, {"x": meant})


@pytest.mark.parametrize("stream", [False, True])
def test_one_file_of_numbers_beside_another_of_text(stream, tmp_path):
    write_cells(tmp_path / "a.xlsx", {"x": [1.125, 3.375, 2.625] * 8, "y": [0, 1] * 12})
    write_cells(tmp_path / "b.xlsx", {"x": ["2,5", "1,75", "0,5"] * 8, "y": [0, 1, 1, 1, 1, 0] * 4})
    expected = plain_slope(
        [1.125, 3.375, 2.625] * 8 + [2.5, 1.75, 0.5] * 8, [0, 1] * 12 + [0, 1, 1, 1, 1, 0] * 4
    )
    assert slope(od.fit(tmp_path, "y ~ x", stream=stream)) == pytest.approx(expected)


def test_text_with_two_readings_beside_numbers_is_refused():
    with pytest.raises(od.DataError, match=r"x holds 2,125.* decimal="):
        od.read({"x": [1.5, "2,125", 3.25]})


def test_a_date_stays_that_date_beside_text():
    cells = [date(2024, 1, 2), "25/03/2024", "04/05/2024"]
    assert od.read({"seen": cells})["seen"].to_list() == [cells[0], date(2024, 3, 25), date(2024, 5, 4)]


@pytest.mark.parametrize("stream", [False, True])
def test_percents_beside_fractions_are_put_on_one_scale(stream, tmp_path):
    cells = [f"{age}%" if row < 1500 else str(age / 100) for row, age in enumerate(AGES)]
    pl.DataFrame({"rate": cells, "y": Y}).write_csv(tmp_path / "rates.csv")
    model = od.fit(tmp_path / "rates.csv", "y ~ rate", stream=stream)
    assert slope(model) == pytest.approx(plain_slope(AGES / 100, Y))
    assert len(set(probabilities(model, {"rate": ["57%", 0.57, "0.57", "57,0 %"]}))) == 1


def test_percent_cells_beside_typed_percents():
    assert od.fit(INPUTS / "excel_percent_mixed.xlsx", "default ~ rate").coefficients("wald").select(
        pl.col("estimate") / pl.col("std_error")
    ).item(1, 0) == pytest.approx(8.36, abs=0.005)  # R


def test_percents_beside_points_or_both():
    assert od.read({"rate": ["7%", "12", "30%", "0"]})["rate"].to_list() == [7, 12, 30, 0]
    assert od.read({"rate": ["0.7%", "0.2", "0.4%", "0.5"]})["rate"].to_list() == [0.7, 0.2, 0.4, 0.5]
    with pytest.raises(od.DataError, match=r"7% beside 0\.07, which may be a fraction or a percent"):
        od.read({"rate": ["7%", "12", "30%", "0.07", "25%"]})


def test_fractions_over_one_are_not_taken_for_points():
    with pytest.raises(od.DataError, match=r"110% beside 1\.2, which may be a fraction"):
        od.read({"growth": [1.35, 1.2, "110%", 1.5]})


def test_a_plain_number_is_never_rescaled():
    model = od.fit({"rate": [f"{age}%" for age in AGES], "y": Y}, "y ~ rate")
    by_sign, plain, fraction = probabilities(model, {"rate": ["35%", 35, 0.35]})
    assert (plain, fraction) == (by_sign, None)


def test_new_codes_are_unseen_among_text():
    codes = np.array(["250.1", "V45.81", "12", "1000"])[AGES % 4]
    model = od.fit({"code": codes, "y": Y}, "y ~ code")
    assert probabilities(model, {"code": ["250.10", "012", "1E3", "12.0"]}) == [None] * 4
    assert probabilities(model, {"code": [250.1, 12]}) == probabilities(model, {"code": ["250.1", "12"]})
    numbered = od.fit({"code": AGES % 3 + 11, "y": Y}, "y ~ C(code)")
    assert probabilities(numbered, {"code": ["012", "12.0"]}) == probabilities(numbered, {"code": [12, 12]})


@pytest.mark.parametrize("values", [AGES, AGES // 8])
@pytest.mark.parametrize("every", [2, 25, 50, 100])
def test_refusals_leave_numbers_with_gaps(values, every):
    is_gap = np.arange(len(values)) % every == 0
    words = np.array(["refused", "Don't know"])[AGES % 2]
    model = od.fit({"x": np.where(is_gap, words, values.astype(str)), "y": Y}, "y ~ .")
    assert slope(model) == pytest.approx(plain_slope(np.where(is_gap, np.nan, values), Y))


def test_limits_are_gaps_that_the_model_knows_again():
    table = {"age": np.where(AGES >= 72, "72+", AGES.astype(str)), "y": Y}
    model = od.fit(table, "y ~ age", missing="indicator")
    assert terms(model) == ["age", "age[missing]"]
    assert any("A limit isn't missing at random" in note.message for note in model.notes)
    assert probabilities(model, {"age": ["72+", "ninety"]}) == pytest.approx([Y[AGES >= 72].mean(), None])


@pytest.mark.parametrize("stream", [False, True])
def test_two_digit_birth_years(stream, today):
    model = od.fit(INPUTS / "two_digit_birth_years.csv", "ill ~ birth_date", stream=stream)
    assert slope(model) == pytest.approx(-1.73e-4, abs=5e-7)  # R
    assert probabilities(model, {"birth_date": "05/13/48"}) == probabilities(
        model, {"birth_date": "1948-05-13"}
    )


def dates_from(first, last):
    days = np.random.default_rng(0).integers(0, (date(last, 12, 31) - date(first, 1, 1)).days, 3000)
    return [date(first, 1, 1) + timedelta(int(day)) for day in days]


def written(dates):
    return {"day": [f"{day:%d/%m/%y}" for day in dates], "y": Y}


@pytest.mark.parametrize("years", [(1930, 2010), (1922, 2003), (1927, 2026), (2019, 2026), (1950, 1960)])
def test_two_digit_years_are_never_in_the_future(years, today):
    dates = dates_from(*years)
    assert od.read(written(dates))["day"].to_list() == dates


def test_years_that_run_past_today_need_their_century(today):
    dates = dates_from(2024, 2031)
    with pytest.raises(od.DataError, match=r"century isn't clear.* last_year="):
        od.read(written(dates))
    assert od.read(written(dates), last_year=2040)["day"].to_list() == dates


@pytest.mark.parametrize("in_full", [False, True])
@pytest.mark.parametrize(("years", "meant"), [((1940, 2000), "1930-05-13"), ((2019, 2026), "2030-05-13")])
def test_a_model_keeps_its_century(years, meant, in_full, today, tmp_path):
    dates = dates_from(*years)
    od.fit({"day": dates, "y": Y} if in_full else written(dates), "y ~ day").save(tmp_path / "model.json")
    for year in (2027, 2045):
        today(year, 6, 1)
        model = od.load(tmp_path / "model.json")
        assert probabilities(model, {"day": "13/05/30"}) == probabilities(model, {"day": meant})


@pytest.mark.parametrize("name", ["zip", "ZipCode", "postal_code", "home_postcode", "PLZ"])
@pytest.mark.parametrize("kind", [int, float, str])
def test_postal_codes_are_levels(name, kind, tmp_path):
    codes = np.array([10001, 60601, 94110])[AGES % 3].astype(kind)
    pl.DataFrame({name: codes, "y": Y}).write_parquet(tmp_path / "table.parquet")
    for stream in (False, True):
        model = od.fit(tmp_path / "table.parquet", "y ~ .", stream=stream)
        assert terms(model) == [f"{name}[60601]", f"{name}[94110]"]
        assert probabilities(model, {name: [60601, "60601"]}) == pytest.approx([Y[AGES % 3 == 1].mean()] * 2)


@pytest.mark.parametrize("name", ["zip_population", "income_by_zip", "postings"])
def test_numbers_about_a_place_are_numbers(name):
    assert terms(od.fit({name: AGES * 1000, "y": Y}, "y ~ .")) == [name]


@pytest.mark.parametrize("stream", [False, True])
def test_only_a_column_in_use_refuses_a_fit(stream, tmp_path):
    path = tmp_path / "table.csv"
    seen = np.array(["01/02/2024", "03/04/2024"])[AGES % 2]
    pl.DataFrame({"age": AGES, "seen": seen, "home": None, "y": Y}).write_csv(path)
    expected = od.fit(path, "y ~ age", stream=stream).coefficients("wald")
    assert_frame_equal(od.fit(path, "y ~ . - seen - home", stream=stream).coefficients("wald"), expected)
    with pytest.raises(od.DataError, match="whether day or month comes first"):
        od.fit(path, "y ~ .", stream=stream)
    for formula in ("y ~ age + home", "y ~ . - seen + home", "home ~ . - seen"):
        with pytest.raises(od.DataError, match="home is empty"):
            od.fit(path, formula, stream=stream)
    assert "day or month" in dict(od.describe(path).select("column", "note").rows())["seen"]


def test_a_model_saved_by_0_2_1_reads_percents_and_commas_as_it_did():
    model = od.load(INPUTS / "written_numbers_0.2.1.json")
    written = {"share": "7%", "points": "12%", "rate": "35%", "income": "1,234", "dose": "1,125"}
    meant = {"share": 0.07, "points": 12, "rate": 35, "income": 1234, "dose": 1.125}
    assert probabilities(model, [written, meant]) == [0.5334407149640802] * 2  # As 0.2.1 gave.


def test_a_model_saved_by_0_2_1_reads_a_files_marks_as_it_did(tmp_path):
    """It was fitted to teachers from 5 to 1429, some with fractions, and to incomes from 500 to 8000."""
    model = od.load(INPUTS / "thousands_0.2.1.json")
    (path := tmp_path / "new.csv").write_text("teachers;income\n35,125;1.234\n1,250;2.500\n")
    expected = probabilities(model, {"teachers": [35.125, 1250], "income": [1234, 2500]})
    assert probabilities(model, path) == expected


def test_a_point_between_commas_is_decimal_after_training_on_decimal_commas(tmp_path):
    model = od.fit({"y": Y, "x": [f"{age * 30},5" for age in AGES]}, "y ~ x")
    (path := tmp_path / "new.csv").write_text("x,site\n735.125,a\n")
    assert probabilities(model, path) == probabilities(model, {"x": 735.125})


def test_durations_as_levels():
    table = {"stay": [timedelta(hours=int(age % 3) * 8) for age in AGES], "y": Y}
    rates = [Y[step == AGES % 3].mean() for step in AGES[:9] % 3]
    assert probabilities(od.fit(table, "y ~ C(stay)"), table)[:9] == pytest.approx(rates)


@pytest.mark.parametrize("stream", [False, True])
def test_a_few_lettered_diagnoses_show_that_the_numbers_are_codes(tmp_path, stream):
    codes = ["V45.81" if row % 40 == 0 else f"{200 + age}.1" for row, age in enumerate(AGES)]
    pl.DataFrame({"y": Y, "diagnosis": codes}).write_csv(path := tmp_path / "stays.csv")
    assert len(terms(od.fit(path, "y ~ diagnosis", stream=stream))) == len(set(codes)) - 1


def test_percents_that_lack_their_sign_may_be_as_small_as_the_others():
    rates = AGES - 17
    written = [f"{rate}%" if row % 2 else str(rate) for row, rate in enumerate(rates)]
    assert "1" in written
    assert od.read({"rate": written})["rate"].to_list() == rates.tolist()


def test_new_dates_in_the_other_order_are_refused():
    days = [date(2023, 1, 1) + timedelta(int(age) * 5) for age in AGES]
    model = od.fit({"y": Y, "seen": [f"{day:%d/%m/%Y}" for day in days]}, "y ~ seen")
    expected = probabilities(model, {"seen": days})
    american = {"seen": [f"{day:%m/%d/%Y}" for day in days]}
    with pytest.raises(od.DataError, match=r"seen holds month-first dates, .* dates=.month-first"):
        model.predict(american)
    assert probabilities(model, american, dates="month-first") == expected

    # Dates with one reading, and a few slips among many, stop nothing.
    clear = [row for row, day in enumerate(days) if day.day > 12]
    scored = probabilities(model, {"seen": [american["seen"][row] for row in clear]})
    assert scored == [expected[row] for row in clear]
    slips = [f"{day:%m/%d/%Y}" if row in clear[:3] else f"{day:%d/%m/%Y}" for row, day in enumerate(days)]
    assert probabilities(model, {"seen": slips}) == expected
