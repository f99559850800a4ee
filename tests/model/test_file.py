"""The model file: a faithful copy, closed to damage, and open for ever."""

import copy
import dataclasses
import importlib
import json
import pkgutil
import random
import re
import typing
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from support.models import EVERY_FIT, awkward, fitted, table, training

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.base.errors import ModelFileError
from oddsmith.columns.levels import value_name
from oddsmith.storage.notes import AnyNote
from oddsmith.storage.schema import VERSION
from oddsmith.storage.text import checksum

SAVED = sorted((Path(__file__).parent / "saved").glob("version_*/*.json"))
TRIES = 30
TABLES = ("coefficients", "effects", "whole_model", "measures", "confusion")
FACTS = (
    "method",
    "link",
    "setup",
    "notes",
    "choice",
    "recalibration",
    "costs",
    "selection",
    "labels",
    "parts",
)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return od.load(folder / "model.json")


def assert_same_model(loaded, model, rows):
    assert_frame_equal(loaded.predict(rows), model.predict(rows), check_exact=True)
    for name in (*TABLES, "odds_ratios" if model.link == "logit" else "marginal_effects"):
        assert_frame_equal(getattr(loaded, name)(), getattr(model, name)(), check_exact=True)
    loaded = fitted_of(loaded)
    model = fitted_of(model)
    for name in FACTS:
        assert getattr(loaded, name) == getattr(model, name), name
    assert model.penalty is None or dataclasses.astuple(loaded.penalty) == dataclasses.astuple(model.penalty)
    assert loaded.equations.encoding == model.equations.encoding
    assert loaded.equations.dependencies == model.equations.dependencies
    assert (loaded.results.losses, loaded.results.trials) == (model.results.losses, model.results.trials)
    for name in ("parameters", "centres", "kept", "correction"):
        np.testing.assert_array_equal(getattr(loaded.equations, name), getattr(model.equations, name), name)
    np.testing.assert_array_equal(covariance_of(loaded), covariance_of(model))


def covariance_of(model):
    covariance = model.equations.covariance
    return covariance and covariance.matrix


@pytest.mark.parametrize("name", EVERY_FIT)
def test_a_loaded_model_is_the_same_model(name, tmp_path):
    model = fitted(name)
    loaded = reloaded(model, tmp_path)
    assert_same_model(loaded, model, awkward())
    assert loaded.export("python") == model.export("python")
    first = (tmp_path / "model.json").read_bytes()
    loaded.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == first


@pytest.mark.parametrize(
    ("formula", "options", "rule"),
    [
        ("y ~ 1", {}, 0),
        ("y ~ 0 + offset(exposure) + dose", {}, 1),
        ("y ~ age", {"weights": "dose", "split": (0.5, 0.5)}, "alarms <= 0"),
        ("flag ~ age", {}, "recall >= 0.9, fpr <= 0.1"),
        ("y ~ age + I(stars > 3)", {}, "min fn"),
        ("cbind(count, stars) ~ dose", {"penalty": "elastic-net"}, "cost fn=3 fp=1"),
        ("grade ~ age", {"ordered": True, "penalty": od.Lasso(1e6)}, None),
        ("grade ~ age + far", {"split": (0.6, 0.2, 0.2)}, None),
    ],
)
def test_unusual_models(formula, options, rule, tmp_path):
    model = od.fit(training(), formula, **options)
    model = model if rule is None else model.decide(rule)
    assert_same_model(reloaded(model, tmp_path), model, awkward())


def test_a_large_covariance_is_packed_without_loss(tmp_path):
    generator = np.random.default_rng(0)
    rows = pl.DataFrame({"town": [f"t{number}" for number in range(310)] * 4, "y": np.arange(1240) < 620})
    rows = rows.with_columns(x=generator.normal(size=1240))
    model = od.fit(rows, "y")
    assert_same_model(reloaded(model, tmp_path), model, rows)
    assert (tmp_path / "model.json").stat().st_size < 13 * 311 * 312 / 2


def test_a_wide_model_takes_little_room(tmp_path):
    matrix = sparse.random_array((200, 20_000), density=0.01, rng=0, format="csr")
    model = od.fit(matrix, np.arange(200) % 2, penalty=od.Ridge(1))
    assert_same_model(reloaded(model, tmp_path), model, matrix)
    assert (tmp_path / "model.json").stat().st_size < 150 * 20_000


def test_it_holds_no_cell_of_any_row(tmp_path):
    generator = np.random.default_rng(1)
    lines = [
        f"P-{9000 + row},${price}.25,{age},{row % 2}"
        for row, (price, age) in enumerate(generator.integers(20, 900, (200, 2)))
    ]
    lines[0], lines[50] = "P-8000,$431.77,40,1", "P-8001,$20.25,ask Jo Smith,1"
    (tmp_path / "data.csv").write_text(
        "\n".join(["patient_id,price,age,y", *lines, ",,,", "Checked by Al Jones,,,"])
    )
    model = od.fit(tmp_path / "data.csv", "y")
    loaded = reloaded(model, tmp_path)
    for private in ("431.77", "Jo Smith", "Al Jones"):
        assert private in " ".join(map(str, model.notes))
        assert private not in (tmp_path / "model.json").read_text()
    assert [note.kind for note in loaded.notes] == [note.kind for note in model.notes]
    assert not any(text in (tmp_path / "model.json").read_text() for text in ("P-9", str(tmp_path)))


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("others", [0, 5])
def test_no_note_keeps_the_label_of_a_rare_level(link, others, tmp_path):
    """Not in its facts either, whether the separated levels are named or only counted."""
    towns = ["big"] * 100 + ["large"] * 100 + ["hamlet"] * 2 + [f"farm {number}" for number in range(others)]
    outcomes = ["well", "stricken"] * 100 + ["stricken"] * (2 + others)
    model = od.fit({"town": towns, "y": outcomes}, "y ~ town", event="stricken", link=link)
    model.save(tmp_path / "model.json")
    notes = json.dumps(json.loads((tmp_path / "model.json").read_bytes())["notes"])
    assert "separation" in [note.kind for note in model.notes]
    assert "stricken" not in notes
    assert "well" not in notes


def test_every_kind_of_note_can_be_saved():
    """A note that the schema doesn't know would stop its model from being saved."""
    for module in pkgutil.walk_packages(od.__path__, "oddsmith."):
        if module.name.endswith("notes"):
            importlib.import_module(module.name)
    later_layers = ("oddsmith.present", "oddsmith.cli", "oddsmith.export", "oddsmith.api")
    defined = {kind for kind in subclasses(od.Note) if not kind.__module__.startswith(later_layers)}
    assert defined == set(typing.get_args(AnyNote))


def subclasses(base):
    return [each for kind in base.__subclasses__() for each in (kind, *subclasses(kind))]


@pytest.mark.parametrize("name", EVERY_FIT)
def test_a_loaded_model_prints_the_same(name, tmp_path):
    """But for how a threshold would vary in other samples, which takes the rows."""
    loaded, fresh = (
        " ".join(str(model).split()) for model in (reloaded(fitted(name), tmp_path), fitted(name))
    )
    assert loaded == re.sub(r" Other such samples would choose .*? \(95% interval\)\.", "", fresh)


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ({"design": {"strata": "region"}}, "design"),
        ({"family": {"kind": "binary", "link": "cauchit", "labels": ["no", "yes"]}}, "cauchit"),
        ({"estimator": {"method": "laplace"}}, "laplace"),
        ({"notes": [{"note": "few_clusters"}]}, "few_clusters"),
    ],
)
def test_a_part_from_a_later_release_asks_for_an_upgrade(part, name, tmp_path):
    fitted("ridge").save(path := tmp_path / "model.json")
    content = json.loads(path.read_bytes()) | {"written_by": "oddsmith 9.0"} | part
    content["checksum"] = checksum(json.dumps(content))
    path.write_text(json.dumps(content))
    with pytest.raises(ModelFileError, match=rf"oddsmith 9\.0.*{name}.*Upgrade"):
        od.load(path)


def test_what_needs_the_rows_says_so(tmp_path):
    loaded = reloaded(fitted("guarantee"), tmp_path)
    assert fitted("guarantee").choice.printed in str(loaded)
    for call in (lambda: loaded.scores("test"), lambda: loaded.coefficients("profile"), loaded.recalibrate):
        with pytest.raises(od.OddsmithError, match="rows"):
            call()
    lenient = reloaded(loaded.decide(0.2), tmp_path)
    assert_frame_equal(lenient.predict(awkward()), fitted("guarantee").decide(0.2).predict(awkward()))
    assert "0.2" in str(lenient)


def test_saving_never_replaces_the_data(tmp_path):
    training().select("y", "age").write_csv(data := tmp_path / "data.csv")
    with pytest.raises(od.OddsmithError, match="is an input"):
        od.fit(data, "y").save(data)
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_files_of_every_version_still_open(path, tmp_path):
    """The last bits of exp and log differ from one processor to another."""
    model = od.load(path)
    stored = pl.read_csv(path.with_suffix(".csv"))
    if model.method == "conditional":
        assert_frame_equal(model.odds_ratios(), stored, rel_tol=1e-12, abs_tol=0)
    else:
        found = model.predict(path.parent / "rows.csv")
        assert_frame_equal(
            found.drop("decision", "problem"), stored.drop("decision"), rel_tol=0, abs_tol=1e-13
        )
        assert list(map(value_name, found["decision"])) == list(map(value_name, stored["decision"]))
    assert model.formula[:20] in str(model)
    model.save(tmp_path / "again.json")
    before, after = (json.loads(each.read_bytes()) for each in (path, tmp_path / "again.json"))
    for content in (before, after):
        del content["written_by"], content["version"], content["checksum"]
    if path.parent.name == "version_1":
        assert model.choice is None or model.choice.chosen_on == before["choice"].pop("chosen_on")
        before = in_todays_layout(before)
    if model.recalibration and path.parent.name == "version_1":  # It gave thresholds before recalibration.
        for restated in ("threshold", "printed", "same_range", "basis"):
            del before["choice"][restated]
    kept = dict(leaves(after))
    assert {trail: kept.get(trail) for trail, _ in leaves(before)} == dict(leaves(before))


def in_todays_layout(content):
    """Where format 2 keeps each value of format 1. It leaves out those that are at their defaults."""
    content["family"] = {name: content.pop(name) for name in ("kind", "labels")}
    content["estimator"] = {name: content.pop(name, None) for name in ("method", "penalty", "selection")}
    for note in content["notes"]:
        note["text"] = note.pop("message")
    if choice := content["choice"]:
        choice["basis"] = {"text": choice.pop("reason")}
        choice["promise"] = {"text": choice.pop("guarantee")}
    if content["intercept_correction"] == 0:
        del content["intercept_correction"]
    return content


def test_a_released_file_still_knows_its_training_rows():
    model = od.load(SAVED[0].with_name("footprint.json"))
    with pytest.raises(od.OddsmithError, match="was fitted to"):
        model.decide("recall >= 0.5", confidence=0.9, data=training()[:850])
    fresh = model.decide("recall >= 0.5", confidence=0.9, data=table(850, seed=99, holes=0.04))
    assert fresh.choice.tp > fresh.choice.fn


def test_a_released_file_with_true_and_false_beside_review():
    model = od.load(SAVED[0].parent.parent / "released/true_false_review.json")
    cells = model.confusion()
    assert cells["actual"].to_list() == ["False"] * 3 + ["True"] * 3
    assert cells["predicted"].to_list() == ["False", "True", "review"] * 2
    assert cells["count"].sum() == 300


def test_this_version_has_its_files():
    assert any(path.parent.name == f"version_{VERSION}" for path in SAVED)


def test_the_files_are_of_every_kind():
    models = [od.load(path) for path in SAVED]
    assert {model.kind for model in models} == {"binary", "multinomial", "ordinal"}
    assert {model.link for model in models} == {"logit", "probit", "cloglog"}
    methods = {"mle", "firth", "ridge", "lasso", "mixed", "conditional", "additive"}
    assert {model.method for model in models} >= methods


def members(value):
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def leaves(value, trail=()):
    if not isinstance(value, dict | list):
        yield trail, value
    for key, item in members(value):
        yield from leaves(item, (*trail, key))


def edited(folder, change):
    text = SAVED[0].read_text(encoding="utf-8")
    content = change(text)
    (folder / "edited.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "edited.json"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is damaged"),
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "[" * 100_000, "is damaged"),
        (lambda text: "age,y\n1,0\n", "not a model file"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: '{"weights": [1]}', "not an oddsmith model"),
        (lambda text: text.replace('"version": 1', '"version": 99, "novelty": 1'), "version 99.*upgrade"),
        (lambda text: text.replace('"seed": 0', '"seed": 7'), "checksum no longer matches"),
        (lambda text: text.replace('"kind"', '"kynd"', 1), "kynd"),
    ],
)
def test_damage_is_explained(change, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        od.load(edited(tmp_path, change))


@pytest.mark.parametrize("path", ["absent.json", ".", None])
def test_what_is_no_file_is_explained(path):
    with pytest.raises(ModelFileError, match="path"):
        od.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: json.dumps(
            json.loads(text, parse_float=lambda x: int(float(x)) if x.endswith(".0") else float(x)),
            sort_keys=True,
        ),
    ],
)
def test_another_layout_is_no_damage(change, tmp_path):
    assert od.load(edited(tmp_path, change)).coefficients().equals(od.load(SAVED[0]).coefficients())


STRANGERS = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2,
    0.5,
    -3.5,
    1e-320,
    1e308,
    -1e308,
    10**30,
    "",
    "x",
    "inf",
    "test",
    "[/b]\n",
    [],
    {},
]


def mangle(content, generator):
    """Change one place, chosen level by level so that long lists don't get all the attention."""
    holder, key = content, generator.choice(list(content))
    while (inside := list(members(holder[key]))) and generator.random() < 0.9:
        holder, key = holder[key], generator.choice(inside)[0]
    action = generator.random()
    if action < 0.15:
        del holder[key]
    elif action < 0.3:
        holder[key] = copy.deepcopy(generator.choice(list(members(holder)))[1])
    else:
        alike = [each for each in STRANGERS if type(each) is type(holder[key]) or each is None]
        holder[key] = generator.choice(alike if action < 0.8 else STRANGERS)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_mangled_file_is_refused_or_else_works(path, tmp_path):
    """Without its checksum, which would refuse them all."""
    generator, rows, refused = random.Random(path.stem), awkward()[35:50], 0
    for _ in range(TRIES):
        content = json.loads(path.read_bytes())
        del content["checksum"]
        mangle(content, generator)
        (tmp_path / "mangled.json").write_text(json.dumps(content))
        try:
            model = od.load(tmp_path / "mangled.json")
        except od.OddsmithError:
            refused += 1
            continue
        target = generator.choice(
            [["python"], ["javascript"], ["onnx"], ["sql", "sqlite"], ["sql", "postgresql"]]
        )
        use(model, rows, *target)
    assert 0 < refused < TRIES


def use(model, rows, to, dialect=None):
    str(model)
    if model.method != "conditional":
        model.export(to, dialect=dialect)
    with suppress(od.OddsmithError):  # It may now name a column that the rows lack.
        model.predict(rows)


def test_a_changed_byte_never_changes_a_model(tmp_path):
    generator, original = random.Random(0), SAVED[-1].read_bytes()
    expected = od.load(SAVED[-1]).coefficients()
    for _ in range(300):
        damaged = bytearray(original)
        damaged[generator.randrange(len(damaged))] = generator.choice(b'0123456789-e", x\xff')
        (tmp_path / "damaged.json").write_bytes(damaged)
        with suppress(od.OddsmithError):
            assert od.load(tmp_path / "damaged.json").coefficients().equals(expected)
