"""The tests of a crossed model's terms, whose refits run side by side."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od

GROUPS = "(1 | person) + (1 | item)"


@pytest.fixture(scope="module")
def answers():
    random = np.random.default_rng(5)
    numbers = random.normal(size=(3000, 5))
    person = random.integers(80, size=3000)
    item = random.integers(30, size=3000)
    effects = random.normal(size=80)[person] + random.normal(0, 0.6, 30)[item]
    is_right = random.logistic(size=3000) < numbers @ [1, -0.5, 0.2, 0.05, 0] + effects
    return pl.DataFrame(numbers, list("abcde")).with_columns(y=is_right, person=person, item=item)


def effect_tests(answers):
    return od.fit(answers, f"y ~ a + b + c + d + e + {GROUPS}").effects()


def test_threads_change_no_bit(answers, monkeypatch):
    monkeypatch.setattr("oddsmith.estimators.mixed.estimate._FEWEST_THREADED_ROWS", 0)
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    alone = effect_tests(answers)
    monkeypatch.setenv("ODDSMITH_THREADS", "4")
    assert_frame_equal(effect_tests(answers), alone, check_exact=True)


def test_each_is_the_likelihood_ratio_of_a_separate_fit(answers):
    def log_likelihood(terms):
        return od.fit(answers, f"y ~ {' + '.join(terms)} + {GROUPS}").whole_model()["log_likelihood"][0]

    whole = log_likelihood("abcde")
    expected = [2 * (whole - log_likelihood("abcde".replace(term, ""))) for term in "abcde"]
    assert effect_tests(answers)["statistic"].to_list() == pytest.approx(expected, rel=1e-6, abs=1e-5)
