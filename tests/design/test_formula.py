"""Formulas give formulaic's columns, mistakes get clear errors, and nothing is ever run."""

import random

import formulaic
import numpy as np
import pandas as pd
import pytest

import oddsmith as od


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    columns = {name: generator.uniform(1, 3, 500) for name in ("a", "b", "c", "net income")}
    columns |= {
        "site": generator.choice(["east", "north", "west"], 500),
        "arm": generator.choice(["p", "q"], 500),
    }
    return pd.DataFrame(
        {**columns, "grade": generator.integers(1, 4, 500), "y": generator.integers(0, 2, 500)}
    )


@pytest.mark.parametrize(
    "right",
    [
        "a + b + site",
        "a * b * arm",
        "(a + b + site)^2",
        "(a + b + site)**2 - a:b",
        "site / a",
        "site * arm - 1",
        "0 + a + site",
        "a + a:site",
        "site:arm + site",
        "C(grade) * a",
        "`net income` + log(a) + I(a / b - c) + I(-a ** 2)",
    ],
)
def test_the_same_model_as_formulaic_builds(table, right):
    matrix = formulaic.model_matrix(right, table).to_numpy(dtype=float)
    flat = pd.DataFrame(matrix).add_prefix("m").assign(y=table["y"])
    model, expected = od.fit(table, f"y ~ {right}"), od.fit(flat, "y ~ . - 1")
    np.testing.assert_allclose(
        model.predict(table)["probability"], expected.predict(flat)["probability"], rtol=1e-8
    )
    np.testing.assert_allclose(
        model.coefficients()["estimate"].sort(), expected.coefficients()["estimate"].sort(), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ 1", ["Intercept"]),
        ("y ~ . - a - b - c - `net income` - site", ["Intercept", "arm[q]", "grade"]),
        ("y ~ b:a + a", ["Intercept", "a", "b:a"]),
        ('y ~ C(site, reference="west")', ["Intercept", "site[east]", "site[north]"]),
        ("y ~ grade + C(grade, reference=2)", ["Intercept", "grade[1]", "grade[3]"]),
        ("y~I( a>2 )+poly(b,2)", ["Intercept", "I(a > 2)", "poly(b, 2)[1]", "poly(b, 2)[2]"]),
        ("Y ~ A + SITE", ["Intercept", "a", "site[north]", "site[west]"]),
    ],
)
def test_names(table, formula, terms):
    assert od.fit(table, formula).coefficients()["term"].to_list() == terms


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - sight", 'no column "sight".*Did you mean "site"'),
        ("y ~ net income", "backticks"),
        ("y ~ a +", "ends too soon"),
        ("y ~ a^2", r"write I\(a\^2\)"),
        ("y ~ a + y", "on both sides"),
        ("y ~ log(site)", "site holds text"),
        ("y ~ log(a - 2)", r"log\(a - 2\) is infinite or undefined in \d+ rows"),
        ('y ~ C(site, reference="south")', "Choose the reference from east, north and west"),
        ("y ~ poly(grade, 3)", "more than 3 distinct values"),
        ("y ~ ns(a, knots=[9])", "knot outside"),
        ("y ~ a * offset(b)", "not simply added"),
        ("y ~ -1", "nothing to fit"),
        ("log(y) ~ a", "left side"),
        ('y ~ __import__("os")', "can't be used there"),
        ("y ~ " + "(" * 21 + "a" + ")" * 21, "limit is 20"),
        ("y ~ " + "a + " * 30_000 + "a", "limit is 100,000"),
        ("y ~ (" + " + ".join(f"I(a + {k})" for k in range(40)) + ")^9", "20,000 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes(table, formula, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.fit(table, formula)


def test_a_spline_of_a_column_that_is_mostly_zero(table):
    zeros = table.assign(a=np.where(table["a"] < 2.2, 0, table["a"]))
    assert od.fit(zeros, "y ~ ns(a, df=3)").effects()["df"].to_list() == [3]


def test_mangled_formulas_raise_only_our_errors(table):
    generator = random.Random(0)
    pieces = [
        *'~+-*/:^().,=`"[]<01 ',
        "a",
        "site",
        "C(",
        "I(",
        "poly(",
        "ns(",
        "offset(",
        "cbind(",
        "1e999",
        "é",
    ]
    starts = [
        'y ~ a * C(site, reference="west") - 1',
        "y ~ poly(a, 2) + ns(b, knots=[2]):arm",
        "y ~ . + offset(I(c / 2))",
    ]
    fitted = 0
    for _ in range(700):
        text = generator.choice(starts)
        for _ in range(generator.randint(1, 2)):
            place = generator.randrange(len(text))
            text = text[:place] + generator.choice(pieces) + text[place + generator.randint(0, 3) :]
        try:
            od.fit(table, text).odds_ratios()
            fitted += 1
        except od.OddsmithError:
            pass
    assert 10 < fitted < 600
