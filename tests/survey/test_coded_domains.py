"""A domain's condition on a column with value labels."""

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
