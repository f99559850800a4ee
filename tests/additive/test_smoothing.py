"""The additive estimator: its estimates, its strengths, its bands and its constraints."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from support.reference import FOLDER
from support.routes import fit_by

import oddsmith as od
from oddsmith.base.records import replace
from oddsmith.estimators.additive import stages
from oddsmith.solve.additive import posterior
from oddsmith.solve.additive.search import Precision

MGCV = json.loads((FOLDER / "additive.json").read_text("utf-8"))["cases"]
EVERYTHING = "y ~ s(.) + pairs()"


def made_up(truth, rows=2000, seed=0):
    random = np.random.default_rng(seed)
    x, z, w = random.uniform(-2, 2, (3, rows))
    latent = truth(x, z, w) + random.logistic(size=rows)
    return pl.DataFrame({"x": x, "z": z, "w": w, "y": (latent > 0).astype(int)})


def wave(x, z, w):
    return np.sin(2 * x) + 0.7 * z


def twist(x, z, w):
    return np.sin(2 * x) + 0.8 * z * w


def fit_of(model):
    return model._fitted.results.estimate()


def edf(model):
    return {term.name: term.edf for term in fit_of(model).smoothing.terms}


def pairs_of(model):
    return [name for name in edf(model) if "," in name]


def logits(model, table):
    probabilities = model.predict(table)["probability"].to_numpy()
    return np.log(probabilities / (1 - probabilities))


def written_out(model, table):
    """The design matrix of a model of curves alone, by NumPy's interpolation."""
    columns = [np.ones(len(table))]
    for term in fit_of(model).problem.engine.design.encoding.terms:
        knots = term.axes[0].curve.knots
        values = table[term.variables[0].source_columns[0]].to_numpy()
        columns += [np.interp(values, knots, unit) for unit in np.eye(len(knots))]
    return np.array(columns).T


@pytest.mark.parametrize("name", MGCV)
def test_curves_lie_in_mgcvs_bands_and_plain_terms_agree(name):
    case = MGCV[name]
    table = pl.read_csv(FOLDER / case["file"], null_values="NA")
    model = od.fit(FOLDER / case["file"], case["formula"], **case["arguments"])
    fit = fit_of(model)
    terms = {term.name: term for term in fit.problem.engine.design.encoding.terms}
    for column, curve in case["curves"].items():
        if column == "Expenses":
            continue  # 22% are bad at 45 and from 60, and 42% just above 45. mgcv's basis has no such step.
        term = terms[f"s({column})"]
        table_of_heights = (term.axes[0].curve.knots, fit.parameters[term.columns])
        mean = np.interp(table[column].drop_nulls(), *table_of_heights).mean()
        misses = np.interp(curve["value"], *table_of_heights) - mean - curve["effect"]
        # Where mgcv's curve is a line, its band closes to a point at the mean.
        errors = np.maximum(curve["std_error"], np.median(curve["std_error"]))
        assert (np.abs(misses) < 1.96 * errors).all(), column
    plain = model.coefficients().filter(~pl.col("term").str.contains(r"^s\(|Intercept"))
    assert np.abs((plain["estimate"].to_numpy() - case["estimate"]) / case["std_error"]).max() < 0.5
    assert plain["std_error"].to_numpy() == pytest.approx(case["std_error"], rel=0.06)


def test_the_estimates_their_information_and_their_freedom_are_those_of_the_textbook():
    table = made_up(wave)
    model = od.fit(table, "y ~ s(.)")
    fit = fit_of(model)
    design = written_out(model, table)
    penalty = np.zeros((design.shape[1],) * 2)
    for term, smoothed in zip(fit.problem.engine.design.encoding.terms, fit.smoothing.terms, strict=True):
        penalty[term.columns, term.columns] = np.tensordot(smoothed.strengths, term.penalties, 1)
    probabilities = expit(design @ fit.parameters)
    hessian = design.T * (probabilities * (1 - probabilities)) @ design
    gradient = design.T @ (probabilities - table["y"].to_numpy()) + penalty @ fit.parameters
    covariance = np.linalg.inv(hessian + penalty)
    assert gradient @ covariance @ gradient < 1e-4
    assert fit.information.inverse.diagonal() == pytest.approx(covariance.diagonal(), rel=0.02)
    freedoms = covariance @ hessian
    for term in fit.smoothing.terms:
        assert term.edf == pytest.approx(freedoms.diagonal()[term.columns].sum(), abs=0.03)


def test_the_strengths_maximise_the_restricted_likelihood():
    table = made_up(lambda x, z, w: np.sin(2 * x))
    model = od.fit(table, "y ~ s(x)")
    fit = fit_of(model)
    design = written_out(model, table)
    (term,) = fit.problem.engine.design.encoding.terms
    labels = table["y"].to_numpy()

    def laplace(log_strengths):
        penalty = np.pad(np.tensordot(np.exp(log_strengths), term.penalties, 1), (1, 0))
        slopes = fit.parameters.copy()
        for _ in range(4):
            p = expit(design @ slopes)
            information = design.T * (p * (1 - p)) @ design + penalty
            slopes -= np.linalg.solve(information, design.T @ (p - labels) + penalty @ slopes)
        linear = design @ slopes
        loss = np.logaddexp(0, linear).sum() - labels @ linear + slopes @ penalty @ slopes / 2
        return loss + (np.linalg.slogdet(information)[1] - np.linalg.slogdet(penalty[1:, 1:])[1]) / 2

    found = np.log(fit.smoothing.terms[0].strengths)
    best = minimize(laplace, [0.0, 0.0], method="Nelder-Mead", options={"xatol": 0.05, "fatol": 0.005})
    assert laplace(found) < best.fun + 0.1 < laplace(found + 2)


def test_the_rough_inverse_still_gives_the_exact_minimum():
    random = np.random.default_rng(1)
    columns = random.normal(size=(600, 500))
    hessian = columns.T @ columns
    penalty = np.geomspace(1, 1e6, 500)
    gradient = random.normal(size=500)
    rough = posterior.Posterior.of(hessian, penalty, np.ones(500, dtype=bool))
    covariance = np.linalg.inv(hessian + np.diag(penalty))
    assert 300 < len(rough.loose) < 500
    assert rough.variances == pytest.approx(covariance.diagonal(), rel=0.01)
    assert rough.solve(gradient) == pytest.approx(covariance @ gradient, abs=1e-6)


def test_a_curve_shrinks_to_a_line_or_to_nothing_where_that_is_the_truth():
    found = pl.DataFrame([edf(od.fit(made_up(wave, seed=seed), "y ~ s(.)")) for seed in range(15)]).median()
    assert found["s(x)"].item() > 5
    assert 0.95 < found["s(z)"].item() < 1.5
    assert found["s(w)"].item() < 0.5


def districts(rows, seed=0):
    """A number that acts through 120 narrow steps, whose effects have no order, with some gaps."""
    effects = np.random.default_rng(7).normal(size=120)
    numbers = np.random.default_rng(seed + 100).integers(120, size=rows)
    table = made_up(lambda x, z, w: twist(x, z, w) + effects[numbers], rows, seed)
    return table.with_columns(
        district=pl.Series(numbers + table["x"].to_numpy() / 100).scatter(np.arange(0, rows, 50), None)
    )


@pytest.mark.parametrize("route", ["memory", "folder"])
def test_a_number_with_many_narrow_steps_gets_more_knots(route, tmp_path):
    table = districts(5000)
    formula = "y ~ s(x) + s(z, w) + s(district)"
    model = (
        od.fit(table, formula) if route == "memory" else fit_by(route, table.to_pandas(), tmp_path, formula)
    )
    assert len(model.shapes("x")) == 31
    assert len(model.shapes("district")) > 150
    new = districts(5000, seed=1)
    rounded, new_rounded = (each.with_columns(pl.col("district").round()) for each in (table, new))
    as_factor = od.fit(rounded, "y ~ s(x) + s(z, w) + s(factor(district))")
    assert model.scores(new).auc == pytest.approx(as_factor.scores(new_rounded).auc, abs=0.01)
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").predict(new).equals(model.predict(new))


def test_copies_of_rows_earn_a_curve_no_more_knots():
    table = made_up(wave, 1000)
    model = od.fit(pl.concat([table] * 4), "y ~ s(x) + s(z)")
    assert len(model.shapes("x")) == len(od.fit(table, "y ~ s(x) + s(z)").shapes("x"))


@pytest.mark.parametrize("ordered", [True, False])
def test_a_curve_gets_more_knots_beside_a_pair_that_is_found(ordered):
    table = districts(4000).with_columns(y=pl.col("y") + (pl.col("y") * pl.int_range(4000) % 2))
    model = od.fit(table, EVERYTHING, ordered=ordered)
    assert "s(z, w)" in pairs_of(model)
    assert edf(model)["s(district)"] > 40


# With the least coverage of each. The last is a worst case, since 400 rows seldom show it at all.
TRUTHS = {
    "a wave": (lambda x: np.sin(2 * x), 0.93),
    "a bend that can pass for a line": (lambda x: 0.5 * x + 0.15 * x**2, 0.93),
    "a wave that can pass for nothing": (lambda x: 0.3 * np.sin(2 * x), 0.85),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_bands_and_the_intervals_of_risks_and_odds_ratios_cover(name):
    truth, least = TRUTHS[name]
    grid = np.linspace(-1.9, 1.9, 20)
    covered = []
    for seed in range(60):
        table = made_up(lambda x, z, w: truth(x), 400, seed)
        model = od.fit(table, "y ~ s(x)")
        shape = model.shapes("x")
        start, end = np.random.default_rng(seed).choice(grid, 2, replace=False)
        checks = [
            (shape, truth(shape["number"].to_numpy()) - truth(table["x"].to_numpy()).mean()),
            (model.predict(pl.DataFrame({"x": grid}), interval=True), expit(truth(grid))),
            (model.odds_ratios({"x": (start, end)}), np.exp(truth(end) - truth(start))),
        ]
        covered.append([share_covered(*check) for check in checks])
    bands, risks, ratios = np.mean(covered, axis=0)
    assert least < bands < 0.99
    assert least < risks < 0.99
    assert ratios > least - 0.05  # Of only 60 intervals.


def share_covered(found, truths):
    return np.mean((found["lower"].to_numpy() < truths) & (truths < found["upper"].to_numpy()))


def test_the_band_of_a_curve_that_shrinks_to_nothing_is_as_wide_as_a_plain_lines():
    table = made_up(lambda x, z, w: z, 400)
    table = pl.concat([table, table.with_columns(-pl.col("x"))])
    shrunk = od.fit(table, "y ~ s(x) + z")
    assert edf(shrunk)["s(x)"] < 0.2
    ratios = [model.odds_ratios({"x": (-1, 1)}, only="x") for model in (shrunk, od.fit(table, "y ~ x + z"))]
    widths = [np.log(each["upper"].item() / each["lower"].item()) for each in ratios]
    assert widths[0] == pytest.approx(widths[1], rel=0.3)


def test_a_monotone_curve_is_the_best_that_never_falls():
    table = made_up(wave)
    model = od.fit(table, 'y ~ s(x, monotone="up")')
    fit = fit_of(model)
    rises = np.diff(fit.parameters[1:])
    assert (rises >= 0).all()
    assert fit.smoothing.terms[0].is_held
    # Raising all heights beyond a knot gains nothing. Lowering them would gain only where the curve is level.
    design = written_out(model, table)
    residuals = expit(design @ fit.parameters) - table["y"].to_numpy()
    gradient = design.T @ residuals + fit.objective.prior @ fit.parameters
    slopes = np.cumsum(gradient[:1:-1])[::-1]
    assert slopes.min() > -0.05
    assert np.abs(slopes[rises > 1e-6]).max() < 0.05
    assert slopes.max() > 5
    assert edf(model)["s(x)"] < edf(od.fit(table, "y ~ s(x)"))["s(x)"] - 2


def test_whole_weights_equal_repeated_rows_in_any_order_and_units():
    table = made_up(twist, 1000).with_columns(count=np.arange(1000) % 3 + 1)
    weighted = od.fit(table, EVERYTHING, weights=od.Frequency("count"))
    repeated = table[np.repeat(np.arange(1000), table["count"])].drop("count").reverse()
    rescaled = od.fit(repeated.with_columns(pl.col("x") * 1024), EVERYTHING)
    expected = logits(weighted, table)
    assert logits(rescaled, table.with_columns(pl.col("x") * 1024)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("route", ["folder", "dask"])
def test_a_fit_in_partitions_is_the_same(route, tmp_path):
    table = made_up(twist)
    model = fit_by(route, table.to_pandas(), tmp_path, EVERYTHING)
    assert pairs_of(model) == ["s(z, w)"]
    assert logits(model, table) == pytest.approx(logits(od.fit(table, EVERYTHING), table), abs=1e-4)


def test_a_fit_that_a_sample_steers_ends_in_the_same_place(monkeypatch):
    table = made_up(twist, 9000)
    direct = od.fit(table, "y ~ s(x, z) + s(w, z)")
    monkeypatch.setattr(stages, "_FEWEST_TALL", 0)
    monkeypatch.setattr(stages, "_FEWEST_SAMPLED", 0)
    steered = od.fit(table, "y ~ s(x, z) + s(w, z)")
    assert 0 < np.std(logits(steered, table) - logits(direct, table)) < 0.03


@pytest.mark.parametrize("options", [{}, {"link": "probit"}, {"link": "cloglog"}])
def test_the_true_pair_is_found_once_though_a_column_has_a_copy(options):
    table = made_up(twist).with_columns(twin=pl.col("z") * 3)
    assert pairs_of(od.fit(table, EVERYTHING, **options)) == ["s(z, w)"]


def test_an_additive_truth_seldom_gets_a_pair():
    assert sum(bool(pairs_of(od.fit(made_up(wave, seed=seed), EVERYTHING))) for seed in range(20)) <= 4


@pytest.mark.parametrize("ordered", [True, False])
def test_more_labels_get_curves_and_pairs(ordered):
    table = made_up(twist, 3000)
    truth = twist(*table.select("x", "z", "w").to_numpy().T)
    table = table.with_columns(y=np.digitize(truth + np.random.default_rng(1).logistic(size=3000), [-1, 1]))
    model = od.fit(table, EVERYTHING, ordered=ordered)
    assert pairs_of(model) == ["s(z, w)"]
    highest = model.predict(table).select("^probability_.*$")[:, -1].to_numpy()
    assert np.abs(highest - expit(truth - 1)).mean() < 0.04


def test_the_order_of_a_multinomials_labels_changes_nothing(monkeypatch):
    # The search's path does depend on the order, so it is taken to its very end.
    monkeypatch.setattr(
        stages, "_USUAL", Precision(gain=1e-8, decrement=1e-12, drift=1e-5, updates=4, firm=0)
    )
    table = made_up(wave).with_columns(y=pl.col("y") + (pl.col("w") > 1))
    first = od.fit(table, "y ~ s(x) + s(z)", ordered=False).predict(table)
    turned = od.fit(table.with_columns(y=2 - pl.col("y")), "y ~ s(x) + s(z)", ordered=False).predict(table)
    expected = first.select("^probability_.*$").to_numpy()
    assert turned.select("^probability_.*$").to_numpy()[:, ::-1] == pytest.approx(expected, abs=1e-4)


def test_a_refit_searches_for_its_own_pairs():
    fit = fit_of(od.fit(made_up(twist), EVERYTHING))
    engine = fit.problem.engine
    assert engine.design.encoding.pairs
    without_search = engine.restricted(replace(engine.design.encoding, most_pairs=0))
    assert not fit.estimator.fit(without_search, fit.problem.family).problem.engine.design.encoding.pairs
    again = fit.estimator.fit(engine, fit.problem.family)
    assert again.parameters == pytest.approx(fit.parameters)


def test_copies_of_a_row_in_its_cluster_dont_make_its_curve_follow_the_noise():
    people = made_up(lambda x, z, w: 0.8 * x, 200).with_row_index("person")
    table = people[np.repeat(np.arange(200), 15)]
    clustered = od.fit(table, "y ~ s(x) + s(z) + pairs()", cluster="person")
    naive = od.fit(table, "y ~ s(x) + s(z) + pairs()", cluster=False)
    assert sum(edf(clustered).values()) < 6
    assert sum(edf(naive).values()) > 30
    widths = [
        np.ptp(model.predict(people, interval=True).select("lower", "upper").to_numpy(), axis=1).mean()
        for model in (clustered, od.fit(people, "y ~ s(x) + s(z)"))
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.3)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_curve_that_separates_the_labels_is_finite_and_right(link):
    table = made_up(wave, 600).with_columns(y=pl.col("x").abs() > 1)
    found = od.fit(table, EVERYTHING, link=link).predict(table, interval=True)
    assert ((found["probability"] > 0.5) == table["y"]).mean() > 0.98
    assert found["lower"].is_finite().all()


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_plain_level_without_events_is_held_finite_with_a_note(level):
    table = made_up(wave, 900).with_columns(site=np.array(list("abc") * 300))
    table = table.with_columns(y=pl.col("y") * (pl.col("site") != level))
    model = od.fit(table, "y ~ s(x) + z + site")
    (note,) = [note for note in model.notes if note.kind == "separation"]
    assert note.columns == ("site",)
    assert 1e-5 < model.predict(table.filter(site=level))["probability"].mean() < 0.01


@pytest.mark.parametrize(("rows", "events"), [(4, 2), (12, 3), (2000, 1)])
def test_few_rows_or_few_events_give_about_the_base_rate(rows, events):
    table = made_up(wave, rows).with_columns(y=np.arange(rows) < events)
    probabilities = od.fit(table, EVERYTHING).predict(table)["probability"]
    assert probabilities.mean() == pytest.approx(events / rows, rel=1e-3)


def test_copies_of_a_column_share_its_curve():
    table = made_up(wave)
    twice = od.fit(table.with_columns(twin=pl.col("x") * 2), "y ~ s(x) + s(twin) + z")
    assert logits(twice, table.with_columns(twin=pl.col("x") * 2)) == pytest.approx(
        logits(od.fit(table, "y ~ s(x) + z"), table), abs=0.05
    )


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ s(x)", {"penalty": "ridge"}, "have their own"),
        ("y ~ 0 + s(x)", {}, "intercept"),
        ("y ~ s(x) + (1 | site)", {}, r"s\(factor\(site\)\)"),
        ("y ~ s(x) + strata(site)", {}, "strata"),
        ('site ~ s(x, monotone="up")', {"ordered": False}, "without an order"),
    ],
)
def test_what_cant_be_smoothed_is_refused(formula, options, cause):
    with pytest.raises(od.OddsmithError, match=cause):
        od.fit(made_up(wave, 300).with_columns(site=np.arange(300) % 5), formula, **options)


def test_a_wide_factors_diagonal_block_is_eliminated_exactly():
    random = np.random.default_rng(2)
    columns = np.hstack([random.normal(size=(3000, 30)), np.eye(400)[random.integers(400, size=3000)]])
    hessian = columns.T @ columns
    penalty = random.uniform(0.5, 2, 430)
    found = posterior.Posterior.of(hessian, penalty, np.ones(430, dtype=bool), apart=np.arange(430) >= 30)
    covariance = np.linalg.inv(hessian + np.diag(penalty))
    assert found.roughly_times(np.eye(430)) == pytest.approx(covariance, abs=1e-6)


def test_a_lone_curve_may_have_many_degrees_of_freedom():
    table = made_up(lambda x, z, w: 3 * np.sin(5 * x), 8000)
    assert edf(od.fit(table, "y ~ s(x)"))["s(x)"] > 20
