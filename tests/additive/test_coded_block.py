"""The products of coded curves and pairs, against those of the same columns written out."""

import numpy as np
import polars as pl
import pytest

from oddsmith.formula.smooth.curve import Smooth
from oddsmith.matrix import coded, design
from oddsmith.matrix.coded import CodedColumns
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare

ROWS = 301
FORMULAS = [
    "y ~ s(a) + s(b) + s(a, b)",
    "y ~ s(a, city) + s(city, b) + s(city, side) + s(gappy) + s(flat)",
    "y ~ s(gappy, a) + s(flat, a) + b * side + city",
]


def engine_of(formula, monkeypatch, is_coded):
    random = np.random.default_rng(0)
    is_gap = random.random(ROWS) < 0.2
    data = pl.DataFrame(
        {
            "a": random.normal(size=ROWS),
            "b": random.integers(5, size=ROWS),
            "gappy": np.where(is_gap, np.nan, random.exponential(size=ROWS)),
            "flat": np.where(is_gap[::-1], np.nan, 1.0),
            "city": [f"c{code}" for code in random.integers(25, size=ROWS)],
            "side": random.choice(["left", "right", "both"], ROWS),
            "y": random.integers(2, size=ROWS),
        }
    )
    monkeypatch.setattr(design, "_are_factors_sparse", lambda *_: is_coded)
    spec = FitSpec(formula, None, None, None, None, "indicator", None, 0, None)
    return prepare(spec.open(data, {}), spec).engine


def block_of(formula, monkeypatch, is_coded):
    (block,) = engine_of(formula, monkeypatch, is_coded).map(lambda block: block.matrix)
    return block


@pytest.mark.parametrize("formula", FORMULAS)
def test_products(formula, monkeypatch):
    plain = block_of(formula, monkeypatch, is_coded=False).own.T
    block = block_of(formula, monkeypatch, is_coded=True)
    assert isinstance(block.sparse, CodedColumns)
    width = plain.shape[1]
    random = np.random.default_rng(1)
    weights, vectors, along_rows = (
        random.random(ROWS),
        random.normal(size=(2, width)),
        random.random((3, ROWS)),
    )
    gram = plain.T @ (plain * weights[:, None])
    chosen = np.arange(ROWS) % 7 == 0
    wanted = np.arange(0, width, 3)
    pairs = [
        (block.times(vectors), vectors @ plain.T),
        (block.times(np.eye(width)), plain.T),
        (block.transposed_times(along_rows), along_rows @ plain),
        (block.gram(weights), gram),
        (block.squares(weights), gram.diagonal()),
        (block.quadratic(gram), np.einsum("ij,ij->i", plain @ gram, plain)),
        (block.extent(chosen), (plain[chosen].min(axis=0), plain[chosen].max(axis=0))),
        (block.columns(wanted), plain.T[wanted]),
        (block.narrowed(wanted).gram(weights), gram[np.ix_(wanted, wanted)]),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def test_threads_and_runs_of_rows_change_nothing(monkeypatch):
    block = block_of(FORMULAS[1], monkeypatch, is_coded=True)
    weights = np.random.default_rng(2).random(ROWS)
    alone = block.gram(weights)
    monkeypatch.setenv("ODDSMITH_THREADS", "3")
    monkeypatch.setattr(coded, "_FEWEST_THREADED_ROWS", 0)
    np.testing.assert_array_equal(block.gram(weights), alone)
    monkeypatch.setattr(coded, "_CACHED_ROWS", 70)
    np.testing.assert_allclose(block.gram(weights), alone, rtol=1e-12, atol=1e-12)


def test_terms_that_move_to_other_columns_are_shared_and_right(monkeypatch):
    engine = engine_of("y ~ s(a) + s(b) + s(gappy)", monkeypatch, is_coded=True)
    encoding = engine.design.encoding
    wide = engine.restricted(encoding.with_pairs([("s(a)", "s(b)"), ("s(a)", "s(gappy)")]))
    pruned = encoding.with_pairs([("s(a)", "s(gappy)")])
    (before,), (after,) = (each.map(lambda block: block.matrix) for each in (wide, wide.restricted(pruned)))
    assert after.sparse.terms[-1][0].codes is before.sparse.terms[-1][0].codes
    monkeypatch.setattr(design, "_are_factors_sparse", lambda *_: False)
    (plain,) = engine.restricted(pruned).map(lambda block: block.matrix.own)
    np.testing.assert_allclose(after.times(np.eye(pruned.width)), plain, atol=1e-15)


def test_a_value_has_the_same_place_alone_as_among_many():
    curve = Smooth((-1.0, 0.0, 0.5, 2.0))
    values = np.array([-np.inf, -3, -1, -0.2, 0, 0.5, 1.7, 2, 9, np.inf])
    pieces, fractions = curve.locate(np.tile(values, 1000))
    np.testing.assert_array_equal(curve.locate(values), (pieces[: len(values)], fractions[: len(values)]))
    np.testing.assert_array_equal(pieces[: len(values)], [0, 0, 0, 0, 1, 2, 2, 2, 2, 2])
