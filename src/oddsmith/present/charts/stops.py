"""The thresholds that the explorer stops at, shared by all splits, with each split's exact counts."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.frozen import Frozen, cached_property
from oddsmith.base.logistic import sigmoid
from oddsmith.decision.choice import Choice, fixed_choice
from oddsmith.decision.scores import Scores
from oddsmith.decision.thresholds import number_text, round_shares
from oddsmith.present.charts.rounding import shortest_between
from oddsmith.present.charts.ruler import Ruler
from oddsmith.present.evidence import Evidence

MOST_STOPS = 1_000
_HUNDREDTHS = [number_text(number / 100) for number in range(1, 100)]
# Past this a probability needs more digits than the logit does.
_FAR_LOGIT = 12


class Stops(Frozen):
    """A stop is a short text, and its counts are what that text gives when it is typed as a rule.

    `lead` names the split whose scores place them. With `saved`, a text means what it would to a model file.
    """

    splits: Mapping[str, Scores]
    lead: str
    choice: Choice
    saved: bool = False

    @classmethod
    def of(cls, scores: Scores, threshold: Any) -> "Stops":
        """For one set of scores, around a number, a rule, a Choice or None."""
        if not isinstance(threshold, Choice):
            threshold = scores.choose(_usual_rule(scores) if threshold is None else threshold)
        name = scores.name or "scores"
        return cls({name: scores}, name, threshold)

    @classmethod
    def of_model(cls, evidence: Evidence) -> "Stops":
        """Rows that may choose a threshold lead. Test rows never do: they are only reported on."""
        splits = evidence.scores()
        lead = next(name for name in ("validation", "out-of-fold", "data", "train") if name in splits)
        return cls(splits, lead, evidence.model.policy.threshold, saved=True)

    @property
    def last(self) -> tuple[str, Scores]:
        """The split to report on."""
        return [*self.splits.items()][-1]

    @property
    def scores(self) -> Scores:
        return self.splits[self.lead]

    @cached_property
    def ruler(self) -> Ruler:
        return Ruler.of(self.scores, self.scores.threshold(self.choice).cut)

    def _rule(self, text: str) -> Choice | str:
        return fixed_choice(text) if self.saved else text

    @cached_property
    def _ordered(self) -> tuple[list[str], list[Choice | str], Floats]:
        """Each stop's text, its rule and its cut, lowest first."""
        rules: dict[str, Choice | str] = {text: self._rule(text) for text in self._candidates()}
        rules[self._chosen_text] = self.choice
        cuts = np.array([self.scores.threshold(rule).cut for rule in rules.values()])
        order, texts = np.argsort(cuts, kind="stable"), list(rules)
        return [texts[place] for place in order], [rules[texts[place]] for place in order], cuts[order]

    @property
    def texts(self) -> list[str]:
        return self._ordered[0]

    @property
    def cuts(self) -> Floats:
        return self._ordered[2]

    @cached_property
    def chosen(self) -> int:
        return self.texts.index(self._chosen_text)

    @cached_property
    def _chosen_text(self) -> str:
        """`printed` decides alike on the rows that chose it. The other splits may need more digits."""
        wanted = self.scores.threshold(self.choice)
        texts = [self.choice.printed] * (self.choice.scale == self.scores.scale)
        texts += [number_text(float(f"{wanted.shown:.{digits}e}")) for digits in range(3, 17)]
        texts += [f"logit {wanted.logit!r}"] * (wanted.logit is not None)

        def decides_alike(text: str) -> bool:
            return all(
                each.counts(self._rule(text)) == each.counts(self.choice) for each in self.splits.values()
            )

        return next(filter(decides_alike, texts), texts[-1])

    @property
    def binned(self) -> bool:
        return any(each.binned_up_to is not None for each in self.splits.values())

    def _candidates(self) -> list[str]:
        scores, choice = self.scores, self.choice
        if self.binned and scores.scale != "score":
            return self._shared_edges() + self._ends()
        texts = [] if scores.scale == "score" else list(_HUNDREDTHS)
        if choice.scale == scores.scale and not self.binned:
            texts += [*map(number_text, (choice.among or ())[:20]), *filter(None, [choice.review_printed])]
        column = "threshold_logit" if scores.scale == "logit" else "threshold"
        levels = scores.sweep(most=MOST_STOPS - len(texts) - 3, near=choice)[column].to_list()[1:]
        gaps = zip(levels, levels, strict=True) if self.binned else pairwise(levels)
        return texts + [self._text(low, high) for high, low in gaps] + self._ends()

    def _shared_edges(self) -> list[str]:
        """Binned scores have exact counts only at their edges, and these are edges in every split."""
        shares = round_shares()
        distances = np.abs(
            np.arange(len(shares)) - shares.searchsorted(self.scores.threshold(self.choice).shown)
        )
        kept = shares[(distances < 300) | (np.arange(len(shares)) % 5 == 0)]
        return list(dict.fromkeys([*_HUNDREDTHS, *map(number_text, kept.tolist())]))[: MOST_STOPS - 3]

    def _ends(self) -> list[str]:
        """A threshold that flags every row of every split, and one that flags none."""
        sweeps = [each.swept for each in self.splits.values()]
        low = min((sweep.level(sweep.last) for sweep in sweeps if sweep.last), default=0.0)
        tops = [sweep.level(1) for sweep in sweeps if sweep.last]
        high = max([*tops, *(each.binned_up_to or low for each in self.splits.values())])
        if self.scores.scale == "probability":
            return ["0", "1" if high < 1 else "1.001"]
        if self.scores.scale == "logit":
            return ["0", "1" if high < 36 else self._text(high, 2 * high)]
        room = (high - low) / 20 or abs(high) or 1
        return [self._text(low - room, low), self._text(high, high + room)]

    def _text(self, low: float, high: float) -> str:
        """A short threshold between two levels, so that no stop is a row's own score."""
        if self.scores.scale != "logit":
            return number_text(shortest_between(low, high))
        if max(abs(low), abs(high)) > _FAR_LOGIT:
            return f"logit {number_text(shortest_between(low, high))}"
        return number_text(shortest_between(float(sigmoid(low)), float(sigmoid(high))))

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """`Scores.at` for each split, with each stop's place on the ruler, its lift and its changed rows."""
        alarms = pl.col("tp") + pl.col("fp")
        return {
            name: scores.at(*self._ordered[1], prevalence=self.choice.prevalence).with_columns(
                stop=pl.int_range(pl.len()),
                place=pl.Series(self.ruler.places(self.cuts)),
                lift=(pl.col("recall") / pl.col("alarm_rate")).fill_nan(None),
                changed=(alarms - alarms.get(self.chosen)).abs(),
            )
            for name, scores in self.splits.items()
        }

    def curves(self, *columns: str) -> pl.DataFrame:
        """Some columns of all the splits' tables, in one."""
        tables = [
            table.select("stop", "threshold", *columns, split=pl.lit(name))
            for name, table in self.tables.items()
        ]
        return pl.concat(tables, how="vertical_relaxed")


def _usual_rule(scores: Scores) -> Any:
    """Scores on a scale of their own have no 0.5."""
    if scores.scale != "score":
        return 0.5
    if (scores.auc or 0) > 0.5:
        return "max youden"
    lower, upper = (scores.lift(0.25, 0.75)["threshold"].to_list() if scores.n else [0.0, 0.0])[::-1]
    return shortest_between(lower, upper)
