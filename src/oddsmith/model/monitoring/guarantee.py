"""A sequential test of a guaranteed limit, which stays valid however often it is looked at.

A gambler bets that each row will be a failure, such as a missed event, at the odds that the limit implies.
If the limit holds the bets are fair or worse, so by Ville's inequality the chance that the wealth *ever*
reaches 1 / alpha is at most alpha (Waudby-Smith and Ramdas, 2024). The money is spread over several sizes
of bet, and half is kept back to start afresh later, so that a long good record can't hide a recent fall.

Rows with the same time are settled together. So their order in the file can't matter, and nor can that of
rows without times.
"""

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.decision.rules.choice import ALARM, NO_ALARM, UNSCORED
from oddsmith.decision.rules.parse import Limit

# Each bet is the best one if the odds of a failure are so many times the limit's, and has this share.
_ODDS_RATIOS = np.array([1.15, 1.5, 2.25, 5.0])
_SHARES = np.array([0.1, 0.25, 0.45, 0.2])
# The money that is kept back is staked ever more slowly, on this scale of trials.
_PATIENCE = 100
# Up to about so many trials every one is a look. Later looks are spaced in proportion.
_DENSE_LOOKS = 2_000


def trials_of(
    limit: Limit,
    classes: Integers,
    decisions: Integers,
    weights: Floats | None,
    times: Floats | None,
    subjects: Numbers | None,
) -> pl.DataFrame:
    """The `trials` of a limit and their `failures`, by `time` or `subject`. An unscored event is missed."""
    if limit.measure == "recall":
        is_trial = classes == 1
        has_failed = (decisions == NO_ALARM) | (decisions == UNSCORED)
    elif limit.measure == "fpr":
        is_trial = (classes == 0) & (decisions != UNSCORED)
        has_failed = decisions == ALARM
    else:
        is_trial = (classes >= 0) & (decisions == ALARM)
        has_failed = classes == 0
    places = np.flatnonzero(is_trial)
    trials = np.ones(len(places)) if weights is None else weights[places]
    columns = {"trials": trials, "failures": trials * has_failed[places]}
    if times is None and subjects is None:
        return pl.DataFrame({"time": 0.0, **{name: each.sum() for name, each in columns.items()}})
    columns = {"time": np.zeros(len(places)) if times is None else times[places], **columns}
    return _added_up([pl.DataFrame(columns if subjects is None else columns | {"subject": subjects[places]})])


def _added_up(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """A subject is settled at its last time."""
    whole = pl.concat(parts)
    if "subject" in whole.columns:
        return whole.group_by("subject").agg(pl.col("time").max(), pl.col("trials", "failures").sum())
    # Most files are in order already, and then this is far quicker than grouping by a hash.
    times, *counts = (each.to_numpy() for each in whole.sort("time"))
    starts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    return pl.DataFrame(
        [times[starts], *(np.add.reduceat(each, starts) for each in counts)], whole.columns, orient="col"
    )


class SequentialTest(Struct, frozen=True):
    """The bets against one limit: at each look, the time, the trials and failures so far, and the wealth.

    With subjects, each is one trial, which fails by the share of its rows that did.
    """

    limit: Limit
    times: Floats
    trials: Floats
    failures: Floats
    log_wealth: Floats

    @classmethod
    def of(cls, limit: Limit, parts: list[pl.DataFrame], has_times: bool) -> "SequentialTest":
        """From the `trials_of` each partition."""
        table = (_added_up(parts) if len(parts) > 1 else parts[0]).filter(pl.col("trials") > 0).sort("time")
        times, trials, failures = (table[name].to_numpy() for name in ("time", "trials", "failures"))
        allowed = np.clip(1 - limit.bound if limit.is_floor else limit.bound, 1e-12, 1 - 1e-12)
        believed = _ODDS_RATIOS * allowed / (1 - allowed + _ODDS_RATIOS * allowed)
        stakes = ((believed - allowed) / (allowed * (1 - allowed)))[:, None]
        has_subjects = "subject" in table.columns
        if has_subjects:
            failures = failures / trials
            trials = np.ones(len(trials))

        reached = trials.cumsum()
        looks = np.flatnonzero(np.diff(times, append=np.inf))
        spacing = np.floor(_DENSE_LOOKS * np.log1p(reached[looks] / _DENSE_LOOKS))
        looks = looks[np.diff(spacing, append=np.inf) > 0]
        reached = reached[looks]
        failed = failures.cumsum()[looks]
        if has_subjects:
            gains = np.log1p(stakes * (failures - allowed)).cumsum(axis=1)[:, looks]
        else:
            gains = failed * np.log1p(stakes * (1 - allowed))
            gains += (reached - failed) * np.log1p(-stakes * allowed)
        return cls(
            limit, times[looks], reached, failed, _log_wealth(gains, reached, 0.5 if has_times else 0.0)
        )

    @property
    def p_value(self) -> float:
        """The reciprocal of the most wealth so far, which is valid at any time."""
        return float(np.exp(-self.log_wealth.max(initial=0)))

    def broken_at(self, alpha: float) -> int | None:
        """The first look at which the limit was rejected, if there is one."""
        is_rejected = self.log_wealth >= -np.log(alpha)
        return int(is_rejected.argmax()) if is_rejected.any() else None


def _log_wealth(gains: Floats, trials: Floats, reserve: float) -> Floats:
    """From each bet's running log gain at each look. What is staked depends only on earlier looks."""
    before = np.concatenate([[0], trials])[:-1]
    kept_back = reserve / (1 + np.log1p(before / _PATIENCE))
    with np.errstate(divide="ignore"):
        staked = np.log(-np.diff(kept_back, prepend=1))
        earlier_gains = np.hstack([np.zeros((len(gains), 1)), gains])[:, :-1]
        by_bet = gains + np.logaddexp.accumulate(staked - earlier_gains, axis=1) + np.log(_SHARES)[:, None]
        return np.asarray(np.logaddexp(np.logaddexp.reduce(by_bet, axis=0), np.log(kept_back)))
