"""`fit` and the model's tables, as a user meets them."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics
from support.oracle import simulate, textbook_fit

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of
from oddsmith.formula import extents
from oddsmith.matrix import design

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


@pytest.fixture(scope="module")
def credit():
    return pl.read_csv(CREDIT)


@pytest.fixture(scope="module")
def model():
    return od.fit(CREDIT, "Status ~ .", event="bad")


def row(table, term):
    return table.filter(term=term).row(0, named=True)


def test_credit(model):
    assert model.measures().select("n", "unscored").row(0) == (4039, 415)
    (note,) = model.notes
    assert (note.kind, note.columns[0]) == ("dropped_rows", "Income")
    assert note.message.startswith("415 rows left out")
    assert "228 of the 1,254 bad (18%)" in note.message
    assert model.whole_model()["log_likelihood"][0] == pytest.approx(-1682.095491, abs=5e-7)
    records = row(model.coefficients(), "Records[yes]")
    assert records["estimate"] == pytest.approx(1.8183995, abs=5e-8)
    # R's value at the optimum. With default settings, glm takes it from the step before: 0.10947376.
    assert records["std_error"] == pytest.approx(0.10947705, abs=5e-9)
    assert row(model.effects(), "Records")["statistic"] == pytest.approx(289.58117, abs=5e-6)
    assert row(model.effects(), "Income")["statistic"] == pytest.approx(119.61333, abs=5e-6)


def test_every_kind_of_table_gives_the_same_fit(model, credit, tmp_path):
    credit.write_parquet(tmp_path / "credit.parquet")
    for data in (credit, credit.lazy(), credit.to_arrow(), pd.read_csv(CREDIT), tmp_path / "credit.parquet"):
        assert_frame_equal(
            od.fit(data, "Status", event="bad").coefficients(), model.coefficients(), rel_tol=1e-10
        )


def test_row_order_changes_nothing(model, credit):
    shuffled = od.fit(credit.sample(fraction=1, shuffle=True, seed=1), "Status", event="bad")
    assert_frame_equal(shuffled.coefficients(), model.coefficients(), rel_tol=1e-9)


def test_measures_follow_their_definitions(credit):
    split = np.array(["train", "train", "validation", "test"])[np.arange(credit.height) % 4]
    frame = credit.with_columns(part=split).drop_nulls()
    fitted = od.fit(frame, "Status ~ Income + Records + Seniority", event="bad", split="part")
    for found in fitted.measures().iter_rows(named=True):
        rows = frame.filter(part=found["split"])
        event, bad = fitted.predict(rows)["probability"].to_numpy(), (rows["Status"] == "bad").to_numpy()
        p, n = np.where(bad, event, 1 - event), len(bad)
        loss, null = -np.log(p).sum(), -np.log(np.where(bad, bad.mean(), 1 - bad.mean())).sum()
        expected = {
            "n": n,
            "entropy_r2": 1 - loss / null,
            "generalized_r2": (1 - np.exp(2 * (loss - null) / n)) / (1 - np.exp(-2 * null / n)),
            "mean_log_loss": loss / n,
            "rase": np.sqrt(((1 - p) ** 2).mean()),
            "mean_abs_deviation": (1 - p).mean(),
            "misclassification": (p < 0.5).mean(),
            "auc": metrics.roc_auc_score(bad, event),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-10)
        counts = fitted.confusion().filter(split=found["split"])["count"].to_list()
        assert counts == metrics.confusion_matrix(bad, event >= 0.5).ravel().tolist()


@pytest.mark.parametrize(
    "options", [{}, {"split": (60, 20, 20)}, {"penalty": "firth"}, {"penalty": "ridge"}], ids=str
)
def test_whole_weights_equal_repeated_rows(credit, options):
    counts = np.random.default_rng(0).integers(0, 4, 600)
    weighted = credit.head(600).with_columns(count=counts)
    repeated = weighted[np.repeat(np.arange(600), counts)]
    formula = "Status ~ poly(Age, 2) + ns(Amount, df=3) + Income + Records"
    one, other = (
        od.fit(data, formula, event="bad", missing="indicator", **options, **more).decide("max f1")
        for data, more in ((weighted, {"weights": "count"}), (repeated, {}))
    )
    for table in ("coefficients", "effects", "whole_model", "odds_ratios", "measures", "confusion"):
        assert_frame_equal(getattr(one, table)(), getattr(other, table)(), rel_tol=1e-6)
    assert one.choice.counts == other.choice.counts


def test_odds_ratios(model, credit):
    slope, error = (row(model.coefficients(), "Income")[name] for name in ("estimate", "std_error"))
    assert row(model.odds_ratios(), "Income")["odds_ratio"] == pytest.approx(np.exp(slope))
    hundred = row(model.odds_ratios(steps={"Income": -100}), "Income")
    assert hundred["lower"] == pytest.approx(np.exp(-100 * (slope + 1.959964 * error)))
    incomes = credit.drop_nulls()["Income"]
    over_range = row(model.odds_ratios(steps="range"), "Income")["odds_ratio"]
    assert over_range == pytest.approx(np.exp(slope * (incomes.max() - incomes.min())))

    pair = row(model.odds_ratios(levels={"Home": ("rent", "owner")}), "Home[rent vs owner]")
    moved = od.fit(CREDIT, 'Status ~ . + C(Home, reference="owner")', event="bad")
    expected = row(moved.coefficients(), "Home[rent]")
    assert [pair["odds_ratio"], pair["upper"]] == pytest.approx(
        np.exp([expected["estimate"], expected["upper"]])
    )
    assert model.odds_ratios(levels="all").filter(variable="Home").height == 15


def test_odds_ratios_through_curves_and_interactions_match_predictions():
    fitted = od.fit(CREDIT, "Status ~ poly(Age, 2) * Records", event="bad")
    table = fitted.odds_ratios(steps={"poly(Age, 2)": (30, 50)}).filter(variable="Age")
    p = fitted.predict({"Age": [30, 50, 30, 50], "Records": ["no", "no", "yes", "yes"]})[
        "probability"
    ].to_numpy()
    odds = p / (1 - p)
    assert table["at"].to_list() == ["Records = no", "Records = yes"]
    assert table["odds_ratio"].to_list() == pytest.approx(odds[1::2] / odds[::2])


def test_indicator_mode_fills_with_the_training_mean():
    matrix, labels = simulate(1, 400, 2)
    matrix[::7, 1] = np.nan
    training, gone = np.arange(400) < 300, np.isnan(matrix[:, 1])
    fitted = od.fit(matrix, labels, missing="indicator", split=np.where(training, "train", "test"))
    filled = np.column_stack([np.nan_to_num(matrix, nan=np.nanmean(matrix[:300, 1])), gone])
    assert fitted.coefficients()["term"].to_list() == ["Intercept", "x1", "x2", "x2[missing]"]
    np.testing.assert_allclose(fitted.coefficients()["estimate"], textbook_fit(filled[:300], labels[:300])[0])
    assert fitted.predict(matrix)["probability"].null_count() == 0
    assert od.fit(matrix, labels).measures().select("n", "unscored").row(0) == (342, 58)


def test_held_out_rows_never_touch_the_fit(credit):
    part = pl.Series(np.arange(credit.height) % 3)
    arguments = {"target": "Status ~ ns(Age, df=3) + Income + Job", "event": "bad", "missing": "indicator"}
    split = od.fit(credit.with_columns(part=part), **arguments, split="part", penalty="ridge")
    alone = od.fit(credit.filter(part == 0), **arguments, penalty="ridge")
    assert_frame_equal(split.coefficients(), alone.coefficients(), rel_tol=1e-10)


def test_a_repeating_identifier_keeps_subjects_whole():
    matrix, labels = simulate(2, 600, 1)
    frame = pl.DataFrame({"patient_id": np.arange(600) // 4, "x": matrix[:, 0], "y": labels})
    fitted = od.fit(frame, "y", split=(0.6, 0.2, 0.2))
    assert fitted.coefficients()["term"].to_list() == ["Intercept", "x"]
    assert {note.kind for note in fitted.notes} == {"identifier", "cluster"}
    patients = [set(labelled_of(fitted.scores(part)).row_numbers // 4) for part in fitted.parts]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 150


def test_a_split_in_time_puts_the_past_first():
    matrix, labels = simulate(3, 500, 1)
    days = np.random.default_rng(0).permutation(500)
    frame = pl.DataFrame({"when": np.datetime64("2020-01-01") + days, "x": matrix[:, 0], "y": labels})
    fitted = od.fit(frame, "y", split=od.Split((0.6, 0.2, 0.2), time="when"))
    ends = [
        (days[rows].min(), days[rows].max())
        for rows in (labelled_of(fitted.scores(p)).row_numbers for p in fitted.parts)
    ]
    assert ends == [(0, 299), (300, 399), (400, 499)]
    assert fitted.coefficients()["term"].to_list() == ["Intercept", "x"]
    assert "drift" in fitted.decide("recall >= 0.8", confidence=0.9).choice.guarantee


def test_decide_uses_validation_rows_and_never_refits(credit):
    fitted = od.fit(credit, "Status", event="bad", missing="indicator", split=(0.6, 0.2, 0.2))
    decided = fitted.decide("recall >= 0.9", confidence=0.95)
    assert fitted.choice is None
    assert fitted_of(decided).equations is fitted_of(fitted).equations
    validation = credit[labelled_of(fitted.scores("validation")).row_numbers]
    alarms = validation.filter(decided.predict(validation)["decision"] == "bad")["Status"]
    assert ((alarms == "bad").sum(), (alarms == "good").sum()) == (decided.choice.tp, decided.choice.fp)


def test_without_validation_rows_a_rule_goes_out_of_fold_and_promises_nothing(model):
    assert "out-of-fold" in model.decide("max f1").choice.chosen_on
    assert model.scores("out-of-fold").auc < model.scores("train").auc
    with pytest.raises(od.RuleError, match="needs validation rows"):
        model.decide("recall >= 0.5", confidence=0.9)
    with pytest.raises(od.RuleError, match="fitted"):
        model.decide("recall >= 0.5", confidence=0.9, data=CREDIT)


def test_dropped_events_count_as_misses():
    fitted = od.fit(CREDIT, "Status", event="bad", split=(0.6, 0.2, 0.2))
    with pytest.raises(od.RuleError, match='missing="indicator"'):
        fitted.decide("recall >= 0.9")


def test_recalibration_changes_probabilities_and_no_decision(model):
    decided = model.decide(0.3)
    before, after = decided.predict(CREDIT), decided.recalibrate("isotonic").predict(CREDIT)
    assert before["decision"].equals(after["decision"])
    assert not before["probability"].equals(after["probability"])


@pytest.mark.parametrize("statistic", ["effects", "measures"])
def test_a_matrix_changed_after_the_fit_is_noticed(monkeypatch, statistic):
    monkeypatch.setattr(design, "LARGE_MATRIX", 0)
    monkeypatch.setattr(extents, "LARGE_MATRIX", 0)
    matrix, labels = simulate(4, 300, 3)
    fitted = od.fit(matrix, labels)
    matrix[5, 1] += 1
    with pytest.raises(od.DataError, match="changed since the fit"):
        getattr(fitted, statistic)()


REREADS = {
    "marginal effects": lambda fitted: fitted.marginal_effects(),
    "clusters": lambda fitted: fitted.coefficients(cluster=np.arange(9_000) % 50),
    "residuals": lambda fitted: fitted.residuals(),
    "lack of fit": lambda fitted: fitted.lack_of_fit(),
    "folds": lambda fitted: fitted.decide("max f1"),
    "stepwise": lambda fitted: fitted.stepwise(),
}


@pytest.mark.parametrize("statistic", REREADS)
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_change_is_noticed_though_the_solver_has_its_own_copy(as_frame, statistic):
    matrix, labels = simulate(4, 9_000, 4)
    matrix = np.asfortranarray(matrix)
    fitted = od.fit(pd.DataFrame(matrix, columns=list("abcd"), copy=False) if as_frame else matrix, labels)
    fitted.measures()  # What it has checked once may still change afterwards.
    matrix[:, 1] *= 10
    with pytest.raises(od.DataError, match="changed since the fit"):
        REREADS[statistic](fitted)


def test_a_matrix_reshaped_after_the_fit_is_not_read(monkeypatch):
    monkeypatch.setattr(design, "LARGE_MATRIX", 0)
    monkeypatch.setattr(extents, "LARGE_MATRIX", 0)
    matrix, labels = simulate(4, 300, 3)
    fitted = od.fit(matrix, labels, split=(0.6, 0.2, 0.2))
    matrix.resize((3, 300), refcheck=False)
    with pytest.raises(od.DataError, match=r"shape is now \(3, 300\)"):
        fitted.effects()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_an_interrupt_inside_a_compiled_loop_stays_an_interrupt(monkeypatch):
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    matrix, labels = simulate(4, 150_000, 30)
    od.fit(matrix, labels)

    def fit_until_stopped(delay):
        signal.setitimer(signal.ITIMER_VIRTUAL, delay)
        for _ in range(1_000):
            od.fit(matrix, labels)

    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for delay in np.linspace(0.002, 0.03, 15):
            with pytest.raises(KeyboardInterrupt):
                fit_until_stopped(delay)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("statistic", ["effects", "measures"])
def test_a_small_matrix_changed_after_the_fit_changes_nothing(statistic):
    matrix, labels = simulate(4, 300, 3)
    fitted, expected = od.fit(matrix, labels), getattr(od.fit(matrix.copy(), labels), statistic)()
    matrix[5, 1] += 1
    assert getattr(fitted, statistic)().equals(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"event": None}, r"bad \(1,254 rows\) and good \(3,200 rows\)"),
        ({"missing": "mean"}, 'missing="indicator"'),
        ({"penalty": "l3"}, "The penalty is 'l3'"),
        ({"weights": "Home"}, "Home must hold counts"),
        ({"weights": "Status"}, "is the label"),
        ({"weights": [1, 2, 3]}, "4,454 rows, but there are 3"),
        ({"split": 0.8}, "a share for each part"),
        ({"target": "Amount", "event": None}, "looks continuous"),
    ],
    ids=str,
)
def test_mistakes(credit, arguments, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.fit(credit, **{"target": "Status", "event": "bad", **arguments})


def test_an_infinite_number_is_refused_by_row():
    matrix, labels = simulate(5, 50, 2)
    matrix[17, 1] = np.inf
    with pytest.raises(od.DataError, match="first in row 17"):
        od.fit(matrix, labels)


def slope(seed):
    return od.fit(*simulate(seed, 80_000, 3)).coefficients()["estimate"][1]


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, range(4))) == list(map(slope, range(4)))


@pytest.mark.parametrize("seed", [3, 5])
def test_terms_beside_a_near_copy_are_tested(seed):
    random = np.random.default_rng(seed)
    a, c, noise = random.normal(size=(3, 2000))
    y = np.digitize(a + c + random.logistic(size=2000), [-1, 1])
    rows = pl.DataFrame({"a": a, "b": a + 1e-9 * noise, "c": c, "noise": noise, "y": y})
    model = od.fit(rows, "y ~ a + b + c")
    of_c, of_noise = od.fit(rows, "y ~ a + c + noise").effects()["statistic"][1:]
    assert model.effects()["statistic"].to_list() == pytest.approx([of_noise, of_noise, of_c], abs=1e-4)
    assert "Terms" in str(model)
