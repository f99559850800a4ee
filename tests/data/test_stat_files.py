"""SPSS, Stata and SAS files: their times, weights, missing values and catalogues."""

import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support.routes import estimates

import oddsmith as od
from oddsmith.base.errors import DataError

SAVED = Path(__file__).parent / "saved"
DAY = date(2024, 3, 5)
NOON = datetime(2024, 3, 5, 12)
SPSS_SECONDS = (NOON - datetime(1582, 10, 14)).total_seconds()
SECONDS_SINCE_1960 = (NOON - datetime(1960, 1, 1)).total_seconds()
DAYS_SINCE_1960 = (DAY - date(1960, 1, 1)).days
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize(
    ("suffix", "formats", "stored", "expected"),
    [
        ("sav", ["DATE11", "ADATE10", "EDATE8", "SDATE10", "MOYR8", "QYR6", "WKYR10"], SPSS_SECONDS, DAY),
        ("sav", ["DATETIME20", "DATETIME23.2", "YMDHMS19"], SPSS_SECONDS, NOON),
        ("sav", ["TIME8", "DTIME11", "MTIME8"], 54 * 3600, 2.25),
        ("sav", ["F8.2", "DOLLAR8", "MONTH3"], 5, 5),
        ("dta", ["%td", "%d", "%-td", "%tdnn/dd/CCYY", "%tdDD_Mon_YY", "%dD_m_Y"], DAYS_SINCE_1960, DAY),
        ("dta", ["%tc", "%tC", "%tcCCYY-NN-DD_HH:MM"], 1000 * SECONDS_SINCE_1960, NOON),
        ("dta", ["%tcHH:MM", "%tchh:MM:SS_am"], 6 * 3600e3, 0.25),
        ("dta", ["%tm", "%tmMon_CCYY"], 64 * 12 + 2, date(2024, 3, 1)),
        ("dta", ["%tm"], -1, date(1959, 12, 1)),
        ("dta", ["%tq"], 64 * 4 + 3, date(2024, 10, 1)),
        ("dta", ["%th"], 64 * 2 + 1, date(2024, 7, 1)),
        ("dta", ["%tw"], 64 * 52 + 2, date(2024, 1, 15)),
        ("dta", ["%ty", "%tg", "%9.0g"], 2024, 2024),
        ("xpt", ["DATE9", "MMDDYY10", "YYMMDDN8", "MONYY7", "WORDDATE", "E8601DA"], DAYS_SINCE_1960, DAY),
        ("xpt", ["DATETIME20", "E8601DT", "DTDATE9"], SECONDS_SINCE_1960, NOON),
        ("xpt", ["TIME8", "HHMM5", "MMSS"], 54 * 3600, 2.25),
    ],
)
def test_times_in_any_display_format(suffix, formats, stored, expected, tmp_path):
    names = {f"x{number}": each for number, each in enumerate(formats)}
    table = pd.DataFrame({name: [float(stored), None] for name in names} | {"y": [0.0, 1.0]})
    WRITERS[suffix](table, path := tmp_path / f"times.{suffix}", variable_format=names)
    assert od.read(path).drop("y").rows() == [(expected,) * len(names), (None,) * len(names)]


def test_hours_do_not_wrap_at_24():
    """R's glm gives this z on the stored seconds."""
    (wait,) = od.fit(SAVED / "spss_duration.sav", "left ~ wait").coefficients("wald")[1:].to_dicts()
    assert wait["estimate"] / wait["std_error"] == pytest.approx(8.16, abs=0.005)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["spss_weight_by.sav", "weighted.sav", "weighted.por"])
def test_the_files_own_weight_is_used(name, stream):
    model = od.fit(SAVED / name, "cured ~ drug", stream=stream)
    assert np.exp(list(estimates(model).values())) == pytest.approx([30 / 70, 3.5])
    assert any("weighted by" in note.message for note in model.notes)
    auc = 0.5 * (60 / 90 + 70 / 110)
    assert model.scores(SAVED / name, stream=stream).auc == pytest.approx(auc)


@pytest.mark.parametrize("stream", [False, True])
def test_the_files_weight_is_no_predictor_and_can_be_overruled(stream):
    path = SAVED / "spss_weight_by.sav"
    assert list(estimates(od.fit(path, "cured ~ .", stream=stream))) == ["Intercept", "drug"]
    assert estimates(od.fit(path, "cured ~ drug", weights=False, stream=stream))["drug"] == pytest.approx(0)
    assert np.exp(estimates(od.fit(path, "cured ~ drug", weights=[1, 1, 1, 2]))["drug"]) == pytest.approx(2)


def test_values_declared_missing_are_missing(tmp_path):
    table = pd.DataFrame({"x": [1.0, 2, 99, 4, -1], "word": ["a", "b", "Z", "a", "b"]})
    ranges = {"x": [99, {"lo": -9, "hi": -1}], "word": ["Z"]}
    labels = {"x": {99: "Refused"}}
    pyreadstat.write_sav(table, tmp_path / "a.sav", missing_ranges=ranges, variable_value_labels=labels)
    assert od.read(tmp_path / "a.sav").rows() == [(1, "a"), (2, "b"), (None, None), (4, "a"), (None, "b")]
    pyreadstat.write_dta(
        pd.DataFrame({"x": [1, 2, "a", 2]}),
        tmp_path / "a.dta",
        missing_user_values={"x": ["a"]},
        variable_value_labels={"x": {1: "low", 2: "high", "a": "Refused"}},
    )
    assert od.read(tmp_path / "a.dta")["x"].to_list() == ["low", "high", None, "high"]


@pytest.mark.parametrize(
    ("catalogues", "is_labelled"),
    [
        (["visits.sas7bcat", "other.sas7bcat"], True),
        (["FORMATS.SAS7BCAT", "other.sas7bcat"], True),
        (["other.sas7bcat"], True),
        (["one.sas7bcat", "other.sas7bcat"], False),
        ([], False),
    ],
)
def test_sas_labels_come_from_the_catalogue_beside_the_table(catalogues, is_labelled, tmp_path):
    path = shutil.copy(SAVED / "labelled.sas7bdat", tmp_path / "visits.sas7bdat")
    for name in catalogues:
        shutil.copy(SAVED / "labelled.sas7bcat", tmp_path / name)
    expected = ["north", "south", "east"] if is_labelled else [1, 2, 3]
    assert od.read(path)["region"].to_list() == expected * 2
    assert len(estimates(od.fit(path, "y ~ region", stream=True))) == 2 + is_labelled


def test_a_damaged_catalogue_is_named(tmp_path):
    (tmp_path / "formats.sas7bcat").write_bytes((SAVED / "labelled.sas7bcat").read_bytes()[:500])
    with pytest.raises(DataError, match=r"formats\.sas7bcat.*move it"):
        od.read(shutil.copy(SAVED / "labelled.sas7bdat", tmp_path))
    assert od.read(shutil.copy(SAVED / "table.sas7bdat", tmp_path)).height
