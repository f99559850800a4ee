import pytest

import oddsmith as od

TABLE = {"y": [0, 1, 0, 1, 1, 0], "x": [1, 2, 3, 4, 5, 6]}


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: od.fit(TABLE, "y", weight="x"), "fit has no argument weight. The nearest is weights."),
        (lambda: od.fit(TABLE, "y", sample_weight="x"), "The nearest is weights."),
        (lambda: od.fit(TABLE, formula="y ~ x"), "The nearest is target."),
        (lambda: od.fit(TABLE, "y", family="binomial"), "The labels choose the model"),
        (lambda: od.fit(TABLE, "y", colour="red"), "Its arguments are data, target, event"),
        (lambda: od.read(TABLE, sep=";"), "The nearest is separator."),
        (lambda: od.screen(TABLE, "y", events=1), "The nearest is event."),
        (lambda: od.scores(TABLE["y"], probabilities=[0.5] * 6), "The nearest is probability."),
        (lambda: od.fit(TABLE, "y ~ x").decide(0.5, confidense=0.9), "The nearest is confidence."),
        (lambda: od.fit(TABLE, "y ~ x").predict(TABLE, intervals=True), "The nearest is interval."),
    ],
)
def test_an_unknown_keyword_gets_the_nearest(call, advice):
    with pytest.raises(od.DataError, match=advice):
        call()
