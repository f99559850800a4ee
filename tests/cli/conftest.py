import json
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import oddsmith as od
from oddsmith.cli.running import run

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def words(self):
        """The output without its line breaks and padding."""
        assert self.status == 0, self.err
        return " ".join(self.out.split())

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "credit.json"
    od.fit(CREDIT, "Status ~ Age + Income + Records + Job", event="bad", split=(60, 20, 20)).save(path)
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch, saved):
    """The working folder, with credit.csv, a model of it, and the five scores of the textbook example."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    shutil.copy(CREDIT, tmp_path)
    shutil.copy(saved, tmp_path)
    (tmp_path / "scores.csv").write_text("y,z\n0,-2\n0,-0.5\n1,0\n1,0.5\n1,2\n")
    return tmp_path


@pytest.fixture
def oddsmith(folder, capsys):
    def call(line):
        return Ran(run([*shlex.split(line), "--quiet"]), *capsys.readouterr())

    return call
