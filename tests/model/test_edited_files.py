"""A model file that was edited by hand does what it shows, or is refused."""

import json
from pathlib import Path

import pytest
from support.awkward_rows import awkward_rows
from support.models import EVERY_FIT, awkward, fitted, training

import oddsmith as od
from oddsmith.base.errors import ModelFileError
from oddsmith.storage.text import checksum

SAVED = sorted((Path(__file__).parent / "saved").glob("version_*/*.json"))


def edited(model, folder, changes=()):
    """Each change is a path such as choice.cut, and its new value."""
    model.save(path := folder / "model.json")
    content = json.loads(path.read_bytes())
    del content["checksum"]
    for trail, value in dict(changes).items():
        *parents, last = (int(key) if key.isdigit() else key for key in trail.split("."))
        holder = content
        for key in parents:
            holder = holder[key]
        holder[last] = value
    path.write_text(json.dumps(content))
    return od.load(path)


@pytest.fixture(scope="module")
def plain():
    return od.fit(training(), "y ~ dose + I(age > 65) + site").decide(0.3)


LOGIT = 0.4054651081081644  # Of 0.6.
EVERY_THRESHOLD = {
    "choice.rule": "0.6",
    "choice.threshold": 0.6,
    "choice.printed": "0.6",
    "choice.threshold_logit": LOGIT,
    "choice.cut": LOGIT,
}


@pytest.mark.parametrize(
    "changes",
    [
        *({field: value} for field, value in EVERY_THRESHOLD.items()),
        {"choice.threshold": 0.6, "choice.rule": "0.6"},
        EVERY_THRESHOLD,  # Its counts are still those of 0.3.
        {"choice.same_range": [0.5, 0.7]},
        {"choice.confidence": 0.95},
        {"choice.labels": ["yes", "no"]},
        {"choice": None},
        {"intercept_correction": 0.5},
        {"setup.formula": "y ~ dose + site"},
        {"setup.missing": "indicator"},
        {"encoding.variables.0.expression.name": "size"},
        {"encoding.variables.1.expression.rest.0.1.value": 70},
        {"encoding.variables.1.expression.rest.0.0": "<"},
    ],
    ids=lambda changes: "+".join(changes),
)
def test_fields_that_say_one_thing_must_agree(plain, changes, tmp_path):
    with pytest.raises(ModelFileError, match=r"contradicts itself.*use decide"):
        edited(plain, tmp_path, changes)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("review", {"choice.review_threshold": 0.01}),
        ("review", {"choice.review_cut": -9}),
        ("review", {"choice.rule": "recall >= 0.99, fpr <= 0.05"}),
        ("review", {"choice.rule": "recall >= 0.8, fpr <= 0.001"}),
        ("guarantee", {"choice.confidence": 0.99}),
        ("guarantee", {"choice.rule": "recall >= 0.7"}),
        ("firth", {"choice.rule": "0.9"}),
        ("ridge", {"estimator.method": "lasso"}),
        ("isotonic", {"recalibration.method": "logistic"}),
        ("isotonic", {"recalibration.slope": 2}),
        ("costs", {"costs": None}),
        ("probit", {"family.link": "logit"}),
        ("guarantee", {"family.link": "probit"}),
    ],
)
def test_so_must_those_of_other_models(name, changes, tmp_path):
    with pytest.raises(ModelFileError, match="contradicts itself"):
        edited(fitted(name), tmp_path, changes)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("probit", {"family.link": "cauchit"}),
        ("probit", {"estimator.method": "firth"}),
        ("probit", {"family.kind": "ordinal"}),
        ("multinomial", {"family.link": "probit"}),
        ("multinomial", {"family.kind": "binary"}),
        ("multinomial", {"notes.0.rows_by_column": []}),
        ("multinomial", {"covariance": None}),
    ],
)
def test_a_model_that_no_fit_gives_is_refused(name, changes, tmp_path):
    with pytest.raises(ModelFileError, match="is damaged"):
        edited(fitted(name), tmp_path, changes)


@pytest.fixture(scope="module")
def curved():
    return od.fit(awkward_rows(), "y ~ s(age, job)")


@pytest.mark.parametrize(
    "changes",
    [
        {"encoding.variables.0.curve.knots.3": 1.0},
        {"encoding.variables.0.curve.knots": []},
        {"encoding.variables.0.curve.period": 0},
        {"encoding.variables.0.curve.monotone": "up"},
        {"encoding.variables.0.curve": None},
        {"encoding.variables.1.shrunk.0": 99},
        {"encoding.variables.1.shrunk": []},
        {"encoding.pairs.0.first.knots.1": 20.5},
        {"encoding.pairs.0.first.variable": "age"},
        {"encoding.pairs.0.second.levels.0": -1},
        {"encoding.pairs.0.searched": True},
        {"encoding.pairs": []},
        {"encoding.terms": [["s(age)", "job"]]},
    ],
    ids=str,
)
def test_curves_and_pairs_that_no_fit_could_give_are_refused(curved, tmp_path, changes):
    assert edited(curved, tmp_path).formula == curved.formula
    with pytest.raises(ModelFileError):
        edited(curved, tmp_path, changes)


def test_the_checksums_error_points_to_decide(plain, tmp_path):
    plain.save(path := tmp_path / "model.json")
    path.write_text(path.read_text("utf-8").replace('"threshold": 0.3', '"threshold": 0.6'), "utf-8")
    with pytest.raises(ModelFileError, match=r"checksum no longer matches.*use decide") as refusal:
        od.load(path)
    assert "delete" not in str(refusal.value)


@pytest.mark.parametrize("name", EVERY_FIT)
def test_a_sound_file_opens_without_its_checksum_and_says_so(name, tmp_path):
    loaded = edited(fitted(name), tmp_path)
    assert loaded.predict(awkward()).equals(fitted(name).predict(awkward()))
    assert [note.kind for note in loaded.notes].count("edited") == 1
    assert edited(loaded, tmp_path).notes == loaded.notes


@pytest.mark.parametrize("method", [None, "logistic", "isotonic"])
@pytest.mark.parametrize(
    "rule",
    [
        0,
        1,
        0.5,
        1e-30,
        0.999999999,
        "logit 40",
        "30%",
        "min fn",
        "min fp",
        "alarms <= 0",
        "fpr <= 0.1",
        "0.6, review 0.2",
    ],
)
def test_so_does_one_with_any_threshold(plain, rule, method, tmp_path):
    models = [plain.decide(rule)]
    if method is not None:
        models = [models[0].recalibrate(method), plain.recalibrate(method).decide(rule)]
    for model in models:
        assert edited(model, tmp_path).choice == model.choice


@pytest.mark.parametrize(
    "rule", ["recall >= 0.625", "specificity >= 0.7", "precision >= 0.55", "recall >= 0.9, fpr <= 0.1"]
)
def test_so_does_one_with_any_guarantee(rule, tmp_path):
    model = fitted("guarantee").decide(rule, confidence=0.875)
    assert edited(model, tmp_path).choice == model.choice


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_so_do_released_files(path, tmp_path):
    content = json.loads(path.read_bytes())
    del content["checksum"]
    (tmp_path / "model.json").write_text(json.dumps(content))
    assert od.load(tmp_path / "model.json").choice == od.load(path).choice


@pytest.mark.parametrize("changes", [{"threshold": 0.6}, {"threshold": 0.6, "threshold_logit": LOGIT}])
def test_an_edited_threshold_is_refused_under_a_new_checksum(plain, changes, tmp_path):
    """As 0.2.1 would save a file that had been edited."""
    plain.save(path := tmp_path / "model.json")
    content = json.loads(path.read_bytes())
    content["choice"] |= changes
    content["checksum"] = checksum(json.dumps(content))
    path.write_text(json.dumps(content))
    with pytest.raises(ModelFileError, match=r'contradicts itself.*"cut"'):
        od.load(path)
