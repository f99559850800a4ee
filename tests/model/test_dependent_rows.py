"""Models of rows that aren't independent: how they score, and what their files keep."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats
from support.dependent import fit_afresh, model_of, new_visits, visits

import oddsmith as od
from oddsmith.base.errors import DataError, FitError, ModelFileError

MIXED = ["mixed", "slopes", "ordinal mixed", "probit mixed"]
DESIGNED = ["clustered", "survey", "ordinal survey", "multinomial clustered", "probit clustered"]


def fixed_part(model, rows):
    estimates = dict(model.coefficients().select("term", "estimate").iter_rows())
    arms = np.array([estimates.get(f"arm[{arm}]", 0.0) for arm in rows["arm"]])
    return estimates.get("Intercept", 0.0) + estimates["dose"] * rows["dose"].to_numpy() + arms


def effects_of(model, rows, group, term="Intercept"):
    """NaN for a group that the model doesn't know."""
    table = model.group_effects().filter(group=group, term=term)
    effects = dict(table.select("level", "estimate").iter_rows())
    return np.array([effects.get(level, np.nan) for level in rows[group]])


def averaged(curve, centre, std_dev):
    return integrate.quad(lambda z: curve(centre + std_dev * z) * stats.norm.pdf(z), -9, 9)[0]


@pytest.mark.parametrize(("name", "curve"), [("mixed", special.expit), ("probit mixed", special.ndtr)])
def test_a_known_group_gets_its_effect_and_a_new_one_the_average(name, curve):
    model = model_of(name)
    rows = new_visits()
    std_dev = model.variances()["std_dev"].item()
    expected = [
        averaged(curve, fixed, std_dev) if np.isnan(effect) else curve(fixed + effect)
        for fixed, effect in zip(fixed_part(model, rows), effects_of(model, rows, "clinic"), strict=True)
    ]
    predictions = model.predict(rows)
    assert predictions["probability"].to_list() == pytest.approx(expected, abs=1e-8)
    assert predictions["problem"].is_null().all()
    assert predictions["new_group"].to_list() == [False] * 7 + [True] * 3


def test_a_row_may_be_new_in_one_grouping_and_known_in_another():
    model = model_of("slopes")
    rows = new_visits().tail(3)
    level, response, _ = model.variances()["std_dev"]
    correlation = model.variances()["correlation"].drop_nulls().item()
    dose = rows["dose"].to_numpy()
    std_devs = np.sqrt(level**2 + 2 * correlation * level * response * dose + (response * dose) ** 2)
    centres = fixed_part(model, rows) + effects_of(model, rows, "rater")
    expected = [averaged(special.expit, *each) for each in zip(centres, std_devs, strict=True)]
    assert model.predict(rows)["probability"].to_list() == pytest.approx(expected, abs=1e-8)


def test_a_known_groups_slope_multiplies_its_column():
    model = model_of("slopes")
    rows = new_visits().head(7)
    log_odds = fixed_part(model, rows) + effects_of(model, rows, "rater") + effects_of(model, rows, "clinic")
    log_odds += effects_of(model, rows, "clinic", "dose") * rows["dose"].to_numpy()
    assert model.predict(rows)["probability"].to_list() == pytest.approx(special.expit(log_odds), abs=1e-12)


def test_an_ordinal_model_averages_each_labels_probability():
    model = model_of("ordinal mixed")
    rows = new_visits()
    std_dev = model.variances()["std_dev"].item()
    lowest_cut = model.coefficients().filter(pl.col("term").str.contains(r"\|"))["estimate"][0]
    expected = [
        averaged(special.expit, lowest_cut - fixed, std_dev)
        if np.isnan(effect)
        else special.expit(lowest_cut - fixed - effect)
        for fixed, effect in zip(fixed_part(model, rows), effects_of(model, rows, "clinic"), strict=True)
    ]
    assert model.predict(rows)["probability_1"].to_list() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("name", MIXED)
def test_a_row_gets_the_same_bits_alone_as_among_many(name):
    model = model_of(name)
    alone = pl.concat(model.predict(row) for row in new_visits().iter_slices(1))
    assert model.predict(pl.concat([visits(), new_visits()])).tail(len(alone)).equals(alone)


def test_a_table_without_the_groups_column_has_only_new_groups(tmp_path):
    model = model_of("mixed")
    expected = model.predict(new_visits().with_columns(clinic=pl.lit("elsewhere")))["probability"]
    new_visits().drop("clinic").write_parquet(path := tmp_path / "rows.parquet")
    for predictions in (model.predict(path), model.predict(path, stream=True)):
        assert predictions["probability"].equals(expected)
        assert "no column clinic" in predictions["problem"][0]


def test_training_rows_without_a_group_are_not_counted_as_fitted():
    rows = visits().with_columns(visits()["clinic"].clone().scatter([1, 5, 300], None))
    model = fit_afresh("mixed", rows)
    assert model.measures()["n", "unscored"].row(0) == (597, 3)
    assert model.whole_model()["n"].item() == 597
    with pytest.raises(od.OddsmithError, match="was fitted to"):
        model.decide("recall >= 0.5", confidence=0.8, data=rows)


def test_contributions_add_up_to_the_score():
    model = model_of("slopes")
    table = model.contributions(new_visits())
    totals = table.group_by("row", maintain_order=True).agg(pl.sum("contribution"))["contribution"].to_numpy()
    assert special.expit(totals) == pytest.approx(model.predict(new_visits())["probability"], abs=1e-12)
    rater = table.filter(term="(1 | rater)")["contribution"]
    assert rater.to_list() == pytest.approx(effects_of(model, new_visits(), "rater"))


def test_residuals_are_given_the_groups_effects():
    model = model_of("mixed")
    assert model.residuals()["probability"].to_list() == pytest.approx(model.predict(visits())["probability"])


def test_out_of_fold_scores_owe_nothing_to_their_own_groups_labels():
    """With a label for each clinic and no predictor, only the clinic's own effect could rank the rows."""
    model = od.fit(visits(), "sick ~ 1 + (1 | clinic)")
    assert model.scores("train").auc > 0.7
    assert model.scores("out-of-fold").auc < 0.55


def test_a_guarantee_says_whether_it_is_about_new_groups_or_known_ones():
    model = fit_afresh("mixed", split=(50, 50))
    assert "new groups of clinic" in model.decide("recall >= 0.5", confidence=0.8).choice.guarantee
    known = model_of("mixed").decide("recall >= 0.5", confidence=0.8, data=visits(seed=7))
    assert "known groups of clinic" in known.choice.guarantee


@pytest.mark.parametrize("call", ["variances", "group_effects"])
def test_only_a_mixed_model_has_random_effects(call):
    with pytest.raises(FitError, match=r"is for a mixed model.*\(1 \| site\)"):
        getattr(model_of("plain"), call)()


def test_a_mixed_model_notices_that_its_rows_have_changed():
    columns = {name: visits()[name].to_numpy().copy() for name in ("sick", "dose", "clinic")}
    model = od.fit(columns, "sick ~ dose + (1 | clinic)")
    columns["dose"] *= -1
    with pytest.raises(DataError, match="changed since the fit"):
        model.residuals()


def test_a_surveys_measures_are_weighted_and_count_rows():
    model = model_of("survey")
    rows = visits(seed=7)
    probability = model.predict(rows)["probability"].to_numpy()
    losses = -np.log(np.where(rows["sick"].to_numpy(), probability, 1 - probability))
    measures = model.measures(rows).row(0, named=True)
    assert measures["n"] == len(rows)
    assert measures["mean_log_loss"] == pytest.approx(np.average(losses, weights=rows["weight"]))

    unweighted = model.scores(rows.drop("weight"))
    assert any("no column weight" in note.message for note in unweighted.notes)
    assert model.measures(rows.drop("weight"))["mean_log_loss"].item() == pytest.approx(losses.mean())


@pytest.mark.parametrize("stream", [False, True])
def test_a_labelled_table_inherits_the_design(stream, tmp_path):
    model = model_of("survey")
    rows = visits(seed=7)
    rows.write_parquet(path := tmp_path / "rows.parquet")
    declared = od.scores(
        rows["sick"],
        probability=model.predict(rows)["probability"],
        weights=od.Sampling(rows["weight"], strata=rows["region"], cluster=rows["clinic"]),
    )
    names = ["recall", "recall_lower", "recall_upper", "precision_lower"]
    found = model.scores(path, stream=stream).at(0.5)[names].row(0)
    assert found == pytest.approx(declared.at(0.5)[names].row(0))
    with pytest.raises(od.OddsmithError, match="sampling weights"):
        model.decide("recall >= 0.5", confidence=0.8, data=path, stream=stream)


def test_a_surveys_intervals_follow_its_clusters_however_it_was_split():
    model = fit_afresh("survey", split=od.Split((50, 50), by="rater"))
    rows = visits(seed=7)
    assert model.scores(rows).at(0.5).equals(model.scores(rows.drop("rater")).at(0.5))


def test_a_labelled_table_keeps_to_the_domain_and_needs_its_replicates():
    random = np.random.default_rng(0)
    replicates = {f"w{each}": visits()["weight"] * random.exponential(size=600) for each in range(12)}
    rows = visits().with_columns(**replicates, treated=pl.col("arm") != "a")
    design = od.Sampling("weight", replicates=list(replicates), method="bootstrap", domain="treated")
    model = od.fit(rows, "sick ~ dose", weights=design)
    assert model.measures(rows)["n"].item() == rows["treated"].sum()
    limits = [model.scores(each).at(0.5)["recall_lower"].item() for each in ("train", rows, rows.drop("w3"))]
    assert limits[1] == pytest.approx(limits[0])
    assert limits[2] is None


@pytest.mark.parametrize("name", ["clustered", "survey", "mixed", "conditional"])
def test_a_loaded_model_prints_the_same_intervals_for_held_out_rows(name, tmp_path):
    model = fit_afresh(name, split=(60, 40))
    model.save(path := tmp_path / "model.json")
    assert str(od.load(path)) == str(model)


@pytest.mark.parametrize("name", [*MIXED, *DESIGNED, "conditional"])
def test_a_loaded_model_is_the_one_that_was_saved(name, tmp_path):
    model = model_of(name)
    model.save(path := tmp_path / "model.json")
    loaded = od.load(path)
    assert str(loaded) == str(model) == str(pickle.loads(pickle.dumps(model)))
    calls = ["coefficients", "effects", "whole_model", "variance_inflation"]
    calls += ["variances", "group_effects"] if name in MIXED else []
    calls += ["odds_ratios"] if model.link == "logit" else []
    for call in calls:
        assert getattr(loaded, call)().equals(getattr(model, call)()), call
    if name != "conditional":
        interval = name in DESIGNED
        expected = model.predict(new_visits(), interval=interval)
        assert loaded.predict(new_visits(), interval=interval).equals(expected)
        assert loaded.measures(visits(seed=7)).equals(model.measures(visits(seed=7)))
    loaded.save(again := tmp_path / "again.json")
    assert again.read_bytes() == path.read_bytes()

    content = json.loads(path.read_bytes())
    del content["checksum"]
    path.write_text(json.dumps(content))
    assert od.load(path).coefficients().equals(model.coefficients())


def test_a_loaded_conditional_model_still_has_no_probabilities(tmp_path):
    model_of("conditional").save(path := tmp_path / "model.json")
    loaded = od.load(path)
    for call in (loaded.predict, loaded.measures, loaded.confusion, loaded.scores):
        with pytest.raises(FitError, match="intercept"):
            call(visits())
    with pytest.raises(FitError, match="intercept"):
        loaded.decide(0.3)


@pytest.mark.parametrize(
    ("name", "trail", "value"),
    [
        ("mixed", "random_effects", []),
        ("mixed", "random_effects.0.covariance", [[9.0]]),
        ("mixed", "random_effects.0.covariance", [[-1.0]]),
        ("mixed", "random_effects.0.effects", [[0.5]]),
        ("mixed", "random_effects.0.std_errors.0.0", -1.0),
        ("mixed", "random_effects.0.weights", []),
        ("mixed", "encoding.random_terms", []),
        ("mixed", "encoding.random_terms.0.grouping.factors.0.name", "rater"),
        ("mixed", "estimator.method", "mle"),
        ("mixed", "summary.variances", []),
        ("mixed", "summary.variances.0.estimate", 0.01),
        ("slopes", "random_effects.0.covariance.1.0", 50.0),
        ("conditional", "estimator.method", "mle"),
        ("conditional", "encoding.strata", []),
        ("clustered", "errors", None),
        ("clustered", "setup.design", {}),
        ("clustered", "summary.effects.0.denominator_df", None),
        ("survey", "setup.design.is_survey", False),
        ("survey", "setup.design.weight_scale", 0.0),
        ("survey", "errors.df", -1.0),
        ("plain", "setup.design", {"cluster": "clinic"}),
        ("plain", "estimator.method", "mixed"),
        ("plain", "estimator.method", "conditional"),
    ],
)
def test_an_edited_file_is_refused(name, trail, value, tmp_path):
    model_of(name).save(path := tmp_path / "model.json")
    content = json.loads(path.read_bytes())
    del content["checksum"]
    *parents, last = (int(key) if key.isdigit() else key for key in trail.split("."))
    holder = content
    for key in parents:
        holder = holder[key]
    holder[last] = value
    path.write_text(json.dumps(content))
    with pytest.raises(ModelFileError, match="Restore it from a copy"):
        od.load(path)


def test_a_mixed_models_predictions_may_replace_earlier_ones(tmp_path):
    for _ in range(2):
        model_of("mixed").predict_to(path := tmp_path / "scores.csv", new_visits())
    assert pl.read_csv(path)["new_group"].sum() == 3
