"""What the imputations are like, in seeded simulations whose truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import oddsmith as od


def draw(random, log_odds):
    return (random.random(len(log_odds)) < expit(log_odds)).astype(int)


def hidden(random, values, log_odds):
    return pl.Series(values).scatter(np.flatnonzero(draw(random, log_odds)), None)


def assert_near(model, truth):
    """Each estimate is within three of its standard errors, which are small."""
    table = model.coefficients()
    assert table["std_error"].max() < 0.12
    assert (np.abs(table["estimate"].to_numpy() - truth) < 3 * table["std_error"].to_numpy()).all(), table


@pytest.mark.slow
def test_intervals_cover_where_dropping_rows_does_not():
    truth = np.array([-0.5, 0.8, 0.5])
    covered = {"drop": [], "impute": []}
    for seed in range(200):
        random = np.random.default_rng(seed)
        z = random.normal(size=300)
        x = 0.5 * z + random.normal(size=300)
        y = draw(random, truth @ [np.ones(300), x, z])
        table = pl.DataFrame({"y": y, "x": hidden(random, x, -1.8 + y * (1 + 1.5 * z)), "z": z})
        for way, missing in (("drop", "drop"), ("impute", od.Impute(5, iterations=6))):
            limits = od.fit(table, "y ~ x + z", missing=missing, seed=seed).coefficients()
            covered[way].append((limits["lower"].to_numpy() < truth) & (truth < limits["upper"].to_numpy()))
    coverage = {way: np.mean(each, axis=0) for way, each in covered.items()}
    assert coverage["impute"].min() >= 0.93, coverage
    assert coverage["impute"].mean() <= 0.98, coverage
    assert coverage["drop"][[0, 2]].max() < 0.8, coverage


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y ~ x * z", lambda x, z: [x, z, x * z]),
        ("y ~ x + z + I(x^2)", lambda x, z: [x, z, x**2]),
        ("y ~ x + z + I(x > 1)", lambda x, z: [x, z, x > 1]),
    ],
)
def test_interactions_and_curves_are_respected(formula, columns):
    random = np.random.default_rng(1)
    z = random.normal(size=12_000)
    x = 0.5 * z + random.normal(size=len(z))
    y = draw(random, -0.5 + np.array([0.6, 0.4, 1.0]) @ columns(x, z))
    table = pl.DataFrame({"y": y, "x": hidden(random, x, y - 1 + 0.7 * z), "z": z})
    model = od.fit(table, formula, missing=od.Impute(3))
    assert model.coefficients()["estimate"].to_numpy() == pytest.approx([-0.5, 0.6, 0.4, 1.0], abs=0.12)


def test_factors_ordered_columns_and_numbers_together():
    random = np.random.default_rng(2)
    z = random.normal(size=10_000)
    kind = (np.array([0 * z, z, -z]) + random.gumbel(size=(3, len(z)))).argmax(axis=0)
    grade = np.digitize(z + random.logistic(size=len(z)), [-1, 1])
    flag = draw(random, z)
    dose = np.exp(0.5 * z + random.normal(size=len(z)))
    truth = [-1, 0.5, 0.8, -0.6, 0.5, 1.0, 0.7, 0.6]
    y = draw(
        random,
        np.dot(truth, [z * 0 + 1, z, kind == 1, kind == 2, grade == 1, grade == 2, flag, np.log(dose)]),
    )
    grades = pl.Enum(["low", "middle", "high"])
    columns = {
        "kind": np.array(["a", "b", "c"])[kind],
        "grade": pl.Series(grades.categories.gather(grade), dtype=grades),
        "flag": flag,
        "dose": dose,
    }
    gaps = {name: hidden(random, values, -2 + y * (1 + z)) for name, values in columns.items()}
    model = od.fit(
        pl.DataFrame({"y": y, "z": z, **gaps}),
        "y ~ z + kind + grade + flag + log(dose)",
        missing=od.Impute(3),
    )
    assert model.notes[0].methods == ("polytomous", "proportional odds", "logistic", "matching")
    assert_near(model, truth)


@pytest.mark.parametrize("ordered", [True, False])
def test_outcomes_with_three_labels(ordered):
    random = np.random.default_rng(3)
    x = random.normal(size=6000)
    if ordered:
        y = np.digitize(x + random.logistic(size=len(x)), [-1, 1])
    else:
        y = (np.array([0 * x, x, -x]) + random.gumbel(size=(3, len(x)))).argmax(axis=0)
    table = pl.DataFrame({"y": y, "x": hidden(random, x, y - 1.5)})
    model = od.fit(table, "y ~ x", ordered=ordered, missing=od.Impute(3))
    assert_near(model, [-1, 1, 1] if ordered else [0, 1, 0, -1])


def test_an_auxiliary_column_removes_the_bias_of_gaps_that_depend_on_it():
    random = np.random.default_rng(4)
    x = random.normal(size=6000)
    proxy = x + 0.5 * random.normal(size=len(x))
    y = draw(random, x)
    table = pl.DataFrame({"y": y, "x": hidden(random, x, 2 * y * proxy - 1), "proxy": proxy})
    assert od.fit(table, "y ~ x", missing=od.Impute(3)).coefficients()["estimate"][1] < 0.6
    assert_near(od.fit(table, "y ~ x", missing=od.Impute(3, auxiliary="proxy")), [0, 1])


def test_sampling_weights_that_go_with_the_gaps():
    random = np.random.default_rng(5)
    x = random.normal(size=60_000)
    y = draw(random, x - 1)
    is_oversampled = draw(random, 2 * x + y - 1.5)
    chances = np.where(is_oversampled, 0.4, 0.1)
    table = pl.DataFrame(
        {"y": y, "x": hidden(random, x, y * (3 * is_oversampled) - 2), "weight": 1 / chances}
    )
    sample = table.filter(random.random(len(x)) < chances)
    assert_near(od.fit(sample, "y ~ x", weights=od.Sampling("weight"), missing=od.Impute(3)), [-1, 1])


def test_a_cluster_keeps_its_one_value_and_its_rows_stay_alike():
    random = np.random.default_rng(6)
    patient = np.arange(2000) // 5
    height = random.normal(size=400)[patient]
    pressure = random.normal(size=400)[patient] + 0.3 * random.normal(size=2000)
    is_lost = (random.random(400) < 0.2)[patient] | (random.random(2000) < 0.1)
    table = pl.DataFrame(
        {
            "y": draw(random, height + pressure),
            "height": pl.Series(height).scatter(np.flatnonzero(is_lost), None),
            "pressure": hidden(random, pressure, np.full(2000, -1.0)),
            "patient": patient,
        }
    )
    model = od.fit(table, "y ~ height + pressure", cluster="patient", missing=od.Impute(2))
    by_patient = model.completed_tables().group_by("imputation", "patient")
    assert by_patient.agg(pl.col("height").n_unique())["height"].max() == 1
    # Rows imputed one by one would give about 0.7.
    assert np.sqrt(by_patient.agg(pl.col("pressure").var())["pressure"].mean()) < 0.4
    with pytest.raises(od.DataError, match="not in a way that respects height:pressure"):
        od.fit(table, "y ~ height * pressure", cluster="patient", missing="impute")


def test_imputed_numbers_keep_a_spike_and_a_long_tail():
    random = np.random.default_rng(7)
    z = random.normal(size=4000)
    debt = draw(random, z) * np.exp(2 * random.normal(size=len(z)))
    table = pl.DataFrame({"y": draw(random, z), "z": z, "debt": hidden(random, debt, -np.ones(len(z)))})
    gaps = table["debt"].is_null().arg_true()
    tables = od.fit(table, "y ~ debt + z", missing=od.Impute(3)).completed_tables()
    imputed = tables.filter(pl.col("row").is_in(gaps.to_list()))["debt"].to_numpy()
    for cut in (0, 1, 10):
        assert np.mean(imputed > cut) == pytest.approx(np.mean(debt > cut), abs=0.04)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int32])
def test_a_gap_far_out_in_a_long_tail_is_not_pulled_into_the_observed_range(dtype):
    random = np.random.default_rng(0)
    z = random.lognormal(size=12_000)
    x = 100 * (z + 0.4 * random.standard_t(4, len(z)))
    y = draw(random, -1 + 0.008 * x - 0.5 * z)
    table = pl.DataFrame({"y": y, "x": hidden(random, x, y - 1.3 + 0.2 * z).cast(dtype), "z": z})
    model = od.fit(table, "y ~ I(x / 100) + z", missing=od.Impute(3))
    assert_near(model, [-1, 0.8, -0.5])
    imputed = model.completed_tables()["x"]
    assert imputed.dtype == dtype
    assert imputed.max() > table["x"].max()


def test_imputed_numbers_pass_neither_zero_nor_a_ceiling():
    random = np.random.default_rng(0)
    z = random.normal(size=2_000)
    x = np.minimum(np.abs(3 + z + 0.1 * random.normal(size=len(z))), 5)
    table = pl.DataFrame({"y": draw(random, z), "x": hidden(random, x, z**2 - 3), "z": 1.5 * z})
    imputed = od.fit(table, "y ~ x + z", missing=od.Impute(3)).completed_tables()["x"]
    assert imputed.min() > 0
    assert imputed.max() == 5


def test_imputed_values_leave_the_formula_defined():
    random = np.random.default_rng(8)
    start = random.uniform(0, 10, 400)
    stop = start + random.uniform(1, 20, 400)
    table = pl.DataFrame(
        {"y": draw(random, start / 5 - 1), "start": start, "stop": hidden(random, stop, -np.ones(400))}
    )
    tables = od.fit(table, "y ~ log(stop - start)", missing=od.Impute(3)).completed_tables()
    assert (tables["stop"] > tables["start"]).all()
