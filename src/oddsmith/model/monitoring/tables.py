"""The results of monitoring, as tables."""

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.tables import frame
from oddsmith.decision.measures import divide
from oddsmith.decision.sentences import percent
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.monitoring.drift import Drift
from oddsmith.model.monitoring.guarantee import SequentialTest
from oddsmith.model.monitoring.monitor import Monitoring, guaranteed_limits
from oddsmith.model.monitoring.rates import Rate

SCORE = "(score)"
_CALIBRATION_BINS = 10
_DRIFT_FIGURES = (
    "psi",
    "p_value",
    "drifted",
    "move",
    "gap",
    "missing",
    "missing_before",
    "new_levels",
    "far",
)
_RATE_FIGURES = ("count", "n", "rate", "lower", "upper", "expected", "p_value", "drifted")


def drift_table(found: Monitoring, by_period: bool) -> pl.DataFrame:
    """A row for each column, from the one that moves the predictions most, and last the score."""
    drifts = {watched.column: drift for watched, drift in found.columns}
    if found.score is not None:
        drifts[SCORE] = found.score

    def figures(drift: Drift) -> list[np.ndarray]:
        is_factor = drift.histogram.levels is not None
        new = drift.shares[:, -2] if is_factor else np.full(len(drift.gap), np.nan)
        before = np.full(len(drift.gap), drift.histogram.shares[-1])
        far = np.full(len(drift.gap), np.nan) if is_factor else drift.far
        flags = _flags(found, drift)
        return [drift.psi, drift.p_value, flags, drift.move, drift.gap, drift.shares[:, -1], before, new, far]

    return _table(
        found, "column", {name: figures(each) for name, each in drifts.items()}, _DRIFT_FIGURES, by_period
    )


def rate_table(found: Monitoring, rates: list[Rate], by_period: bool) -> pl.DataFrame:
    """A row for each rate, with Wilson's interval and the rate that was expected."""

    def figures(rate: Rate) -> list[np.ndarray]:
        lower, upper = wilson(rate.rates, rate.sizes, USUAL_LEVEL)
        return [
            rate.counts,
            rate.totals,
            rate.rates,
            lower,
            upper,
            rate.expected,
            rate.p_value,
            _flags(found, rate),
        ]

    return _table(found, "measure", {each.name: figures(each) for each in rates}, _RATE_FIGURES, by_period)


def _flags(found: Monitoring, compared: Drift | Rate) -> np.ndarray:
    """The whole batch has drifted if any of its periods has."""
    flags = found.is_found(compared)
    return np.append(flags.any(), flags[1:])


def _table(
    found: Monitoring, key: str, rows: dict[str, list[np.ndarray]], names: tuple[str, ...], by_period: bool
) -> pl.DataFrame:
    periods = found.periods
    if by_period and periods.is_empty():
        raise DataError(
            "A table by period needs the rows' times. Monitor them with time= and a column's name."
        )
    places = slice(1, None) if by_period else slice(1)
    count = len(periods) if by_period else 1
    figures = np.array(list(rows.values()), dtype=float).reshape(len(rows), len(names), len(periods) + 1)
    columns = {name: figures[:, place, places].ravel() for place, name in enumerate(names)}
    table = frame({key: pl.Series([name for name in rows for _ in range(count)], dtype=pl.String), **columns})
    if by_period:
        table = table.insert_column(0, periods.gather(np.tile(np.arange(count), len(rows))))
    return table.cast({"drifted": pl.Boolean})


def new_level_table(found: Monitoring) -> pl.DataFrame:
    """The levels that training didn't see, the commonest first."""
    rows = [(*key, count) for key, count in found.tally.new_levels.most_common()]
    return pl.DataFrame(rows, {"column": pl.String, "level": pl.String, "rows": pl.Int64}, orient="row")


def calibration_table(found: Monitoring) -> pl.DataFrame:
    """The mean probability and the share of events, in bins of about equally many labelled rows."""
    if "calibration" not in found.sums or not found.labelled:
        raise DataError(
            "Calibration needs rows with labels, and a model of two classes. Add the labels' column."
        )
    fine = found.sums["calibration"][0]
    fine = fine[:, fine[0] > 0]
    bins = (_CALIBRATION_BINS * (fine[0].cumsum() - fine[0] / 2) / fine[0].sum()).astype(np.intp)
    _, bins = np.unique(bins, return_inverse=True)
    rows, predicted, events = (np.bincount(bins, each) for each in fine)
    sized = next(each for each in found.decision_rates if each.name == "unscored")
    lower, upper = wilson(divide(events, rows), rows * sized.sizes[0] / sized.totals[0], USUAL_LEVEL)
    figures = {"predicted": divide(predicted, rows), "observed": divide(events, rows)}
    return frame({"n": rows, "events": events, **figures, "lower": lower, "upper": upper})


def why_untested(found: Monitoring) -> str | None:
    """Why a guarantee can't be tested on these rows although they have labels, with the next step."""
    if not found.labelled or len(found.tests) == len(found.counting.limits):
        return None
    if found.lacks_subjects:
        subject = found.model.setup.subject
        return f"The guarantee is about subjects, and these rows have no column {subject}. Add it."
    return why_labels_mislead(found)


def why_labels_mislead(found: Monitoring) -> str | None:
    """The cause and the next step, if whether a row has a label depends on whether it raised an alarm."""
    if found.labelled_shares is None:
        return None
    of_alarms, of_cleared = found.labelled_shares
    cause = (
        f"{percent(of_alarms)} of the alarms have a label, against {percent(of_cleared)} of the other rows"
    )
    if not of_cleared:
        cause = "Only rows that raised an alarm have a label"
    return (
        f"{cause}, so these labels can't show how many events are missed or how many alarms are false. "
        "Label a random sample of all the rows, and monitor that."
    )


def guarantee_table(found: Monitoring) -> pl.DataFrame:
    """A row for each guaranteed limit. Its `p_value` is valid however often it has been looked at."""
    if reason := why_untested(found):
        raise DataError(f"The guarantee can't be tested. {reason}")
    tests = found.tests or [
        SequentialTest(limit, *np.empty((4, 0))) for limit in guaranteed_limits(found.model.choice)
    ]
    rows = []
    for test in tests:
        trials = float(test.trials.max(initial=0))
        failures = float(test.failures.max(initial=0))
        estimate = (trials - failures if test.limit.is_floor else failures) / trials if trials else None
        look = test.broken_at(found.limit_alpha)
        time = None if look is None or found.counting.clock is None else test.times[look]
        after = None if look is None else test.trials[look]
        rows.append(
            (
                test.limit.measure,
                test.limit.bound,
                trials,
                failures,
                estimate,
                test.p_value,
                look is None if trials else None,
                after,
                time,
            )
        )
    names = ("limit", "n", "failures", "estimate", "p_value")
    schema = {"measure": pl.String, **dict.fromkeys(names, pl.Float64), "holds": pl.Boolean}
    table = pl.DataFrame(
        rows, schema | dict.fromkeys(("broken_after", "broken_at"), pl.Float64), orient="row"
    )
    if found.counting.clock is not None and found.counting.clock.is_date:
        return table.with_columns(pl.col("broken_at").floor().cast(pl.Int32).cast(pl.Date))
    return table
