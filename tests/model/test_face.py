"""`Model` shows what the manual describes, and nothing else."""

import copy
import pickle
import re
from pathlib import Path

import pytest
from support.models import awkward, fitted

import oddsmith as od

MANUAL = " ".join(page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
PUBLIC = [name for name in dir(od.Model) if not name.startswith("_")]


@pytest.mark.parametrize("name", PUBLIC)
def test_each_name_is_in_the_manual_and_has_a_docstring(name):
    assert re.search(rf"[`.]{name}\b", MANUAL)
    assert getattr(od.Model, name).__doc__


def test_a_model_has_no_other_names_and_cannot_be_changed():
    model = fitted("ridge")
    assert [name for name in dir(model) if not name.startswith("_")] == PUBLIC
    assert not hasattr(model, "equations")
    with pytest.raises(AttributeError):
        model.method = "mle"


def test_every_way_to_a_model_gives_the_face(tmp_path):
    fitted("stepwise").save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    models = [fitted("stepwise"), fitted("isotonic"), fitted("costs"), loaded, loaded.decide(0.4)]
    assert all(type(model) is od.Model for model in models)
    assert type(fitted("isotonic").scores()) is od.Scores


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_keeps_its_rows(duplicate):
    model = fitted("guarantee")
    other = duplicate(model)
    assert other.predict(awkward()).equals(model.predict(awkward()))
    assert other.scores("test").sweep().equals(model.scores("test").sweep())
