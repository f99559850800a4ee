import shutil

import pytest
from support.app import CREDIT, running


@pytest.fixture
def client(tmp_path, monkeypatch):
    """A new launch. The working folder has credit.csv, as the code that the app shows expects."""
    shutil.copy(CREDIT, tmp_path)
    monkeypatch.chdir(tmp_path)
    with running(tmp_path / "scratch") as started:
        yield started


@pytest.fixture
def credit(client):
    """An analysis of the example, which is open."""
    client.send("POST", "example")
    terms = [{"column": name} for name in ("Seniority", "Records", "Income")]
    return {
        "source": {"file": "credit.csv"},
        "outcome": "Status",
        "event": "bad",
        "rows": {"split": [60, 20, 20]},
        "models": [{"terms": terms, "missing": "indicator"}],
    }
