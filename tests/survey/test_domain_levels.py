"""A domain's condition on the levels of a column."""

import pyreadstat
import pytest
from support.dependent import visits

import oddsmith as od


@pytest.mark.parametrize("domain", ["grade != 1", "grade >= 2", "grade != Low"])
def test_a_number_is_compared_with_the_codes(domain, tmp_path):
    rows = visits().to_pandas()[["sick", "dose", "weight"]]
    rows["grade"] = (rows.index % 4).where(rows.index % 4 > 0)
    labels = {"grade": {1: "Low", 2: "Middle", 3: "High"}}
    pyreadstat.write_sav(rows, tmp_path / "t.sav", variable_value_labels=labels)
    model = od.fit(tmp_path / "t.sav", "sick ~ dose", weights=od.Sampling("weight", domain=domain))
    assert model.flow()["n"][-1] == (rows["grade"] >= 2).sum()
    assert model.measures(tmp_path / "t.sav")["auc"][0] == pytest.approx(model.measures()["auc"][0])


CALLS = {
    "fit": lambda path, design: od.fit(path, "sick ~ dose", weights=design),
    "streamed": lambda path, design: od.fit(path, "sick ~ dose", weights=design, stream=True),
    "characteristics": lambda path, design: od.characteristics(path, "sick ~ dose", weights=design),
    "scores": lambda path, design: od.scores("sick", score="dose", table=path, weights=design),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("level", ["Hihg", "3"])
def test_leaving_out_a_level_that_no_row_has_is_refused(call, level, tmp_path):
    rows = visits().to_pandas()[["sick", "dose", "weight"]]
    rows.assign(grade=["Low", "High"] * (len(rows) // 2)).to_csv(tmp_path / "t.csv", index=False)
    CALLS[call](tmp_path / "t.csv", od.Sampling("weight", domain="grade != High"))
    with pytest.raises(od.DataError, match=f"grade is {level}, but there are none: grade holds High and Low"):
        CALLS[call](tmp_path / "t.csv", od.Sampling("weight", domain=f"grade != {level}"))
