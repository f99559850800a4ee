"""The thresholds that the explorer stops at, shared by all splits, with each split's exact counts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.round_numbers import shortest_between
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.overall import ranking_note, surely_backwards
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sweep import sweep_of
from oddsmith.decision.tables import at_table
from oddsmith.decision.thresholds import (
    SLACK,
    Axis,
    Threshold,
    cuts_of,
    number_text,
    round_edges,
    round_shares,
)
from oddsmith.formula.bins.points import PointScale
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.contenders import Contenders
from oddsmith.present.charts.ruler import CERTAIN, Ruler
from oddsmith.present.evidence import Evidence

_EVERY_SCORE = 900  # With fewer distinct scores, each has a stop.
_TRACING = 600  # Otherwise so many trace the curves. Those that can win a rule come on top.
_ALONG_THE_RULER = 100
_MOST_GIVEN = 20
_HUNDREDTHS = [number_text(number / 100) for number in range(1, 100)]
_FAR_LOG_ODDS = 12  # Past this a probability needs more digits than its log-odds do.
_A_CROWD = 5  # A score that so many rows share gives none of them away.


class Stops(Struct, frozen=True, dict=True):
    """The thresholds to stop at, from one that flags every row to one that flags none.

    A stop is a short text, and its counts are what that text gives when it is typed as a rule.

    Attributes:
        lead: The split whose scores place the stops.
        reported: The split that the answer is about.
        saved: Whether a text means what it would to a model file, which has no scores at hand.
        also: Further thresholds to include.
        card: The scale of a scorecard, whose thresholds are shown in points.
    """

    splits: Mapping[str, LabelledScores]
    lead: str
    reported: str
    choice: Choice
    prevalence: float | None
    saved: bool = False
    also: Sequence[Any] = ()
    card: PointScale | None = None

    @classmethod
    def of(cls, scores: LabelledScores, threshold: Any) -> "Stops":
        """For one set of scores, around a number, a rule, a Choice or None."""
        if threshold is None:
            threshold = _usual_rule(scores)
        if not isinstance(threshold, Choice):
            threshold = scores.choose(threshold)
        name = scores.name or "scores"
        return cls({name: scores}, name, name, threshold, threshold.prevalence)

    @classmethod
    def of_model(cls, evidence: Evidence, choice: Choice, *, for_rules: bool = False) -> "Stops":
        """For a model's splits. Rows that may choose a threshold lead, so never test rows.

        With `for_rules`, out-of-fold scores are added if no other rows may choose.
        """
        splits = evidence.scores()
        if for_rules and (out_of_fold := evidence.out_of_fold_for_rules()) is not None:
            splits = {"train": splits["train"], "out-of-fold": out_of_fold} | splits
        lead = next(name for name in ("validation", "out-of-fold", "data", "train") if name in splits)
        stops = cls(splits, lead, evidence.last, choice, choice.prevalence, saved=True)
        # Scores that are held in bins have no exact counts at whole points.
        return stops if stops.binned else replace(stops, card=card_for(evidence.model, choice))

    @property
    def scores(self) -> LabelledScores:
        """Those of the leading split."""
        return self.splits[self.lead]

    @property
    def binned(self) -> bool:
        """Whether any split has so many scores that they are held in bins."""
        return any(each.binned_up_to is not None for each in self.splits.values())

    @cached_property
    def ruler(self) -> Ruler:
        """The axis that the stops are drawn along."""
        return Ruler.of(self.scores, [each.cut for each in self._own.values()], self.card)

    @property
    def texts(self) -> list[str]:
        """Each stop as it would be typed."""
        return list(self._ordered)

    @property
    def thresholds(self) -> list[Threshold]:
        """Each stop as it is applied."""
        return list(self._ordered.values())

    @cached_property
    def cuts(self) -> Floats:
        """Each stop on the scale of the scores' sweep."""
        return cuts_of(self.thresholds)

    @cached_property
    def places(self) -> Floats:
        """Each stop on the ruler."""
        return self.ruler.places(self.cuts)

    @cached_property
    def chosen(self) -> int:
        """The place of the choice's threshold among the stops."""
        return self.texts.index(next(iter(self._own)))

    @cached_property
    def review(self) -> int | None:
        """Where the choice's review band starts."""
        _, *others = self._own
        return self.texts.index(others[0]) if others else None

    @cached_property
    def contenders(self) -> Contenders:
        """The stops among which any rule finds its winner. There are none where the library would refuse."""
        if self._winning is None:
            return Contenders(np.empty(0, dtype=np.intp), "none")
        if self.binned:
            return Contenders(np.arange(len(self.texts)), "none")
        places = {text: place for place, text in enumerate(self.texts)}
        stops = np.unique([places[text] for text in self._winning_texts])
        return Contenders(stops, self._winning.coverage)

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """`Scores.at` for each split, among its rows as they are."""
        return {name: at_table(each, self.thresholds, None, None, 0.95) for name, each in self.splits.items()}

    def restated(self, name: str) -> Counts:
        """A split's counts at every stop, at the prevalence."""
        counts = Counts(*(self.tables[name][cell].to_numpy() for cell in Counts._fields))
        return counts.restated(self.prevalence)

    def curves(self, *measures: str) -> pl.DataFrame:
        """Some measures of all the splits, in one table."""
        tables = []
        for name, table in self.tables.items():
            counts = self.restated(name)
            columns = {measure: MEASURES[measure](counts) for measure in measures}
            tables.append(
                table.select("threshold", stop=pl.int_range(pl.len()), split=pl.lit(name))
                .hstack(pl.DataFrame({"place": self.places, **columns}))
                .fill_nan(None)
            )
        return pl.concat(tables)

    @cached_property
    def _axis(self) -> Axis:
        """A model file reads a threshold with no scores at hand."""
        if not self.saved:
            return self.scores.axis
        no_rows = sweep_of(np.empty(0), np.empty(0, dtype=bool))
        return Axis("logit", no_rows, recalibration=self.scores.axis.recalibration)

    def _typed(self, text: str) -> Threshold:
        if text.startswith("logit"):
            return self._axis.typed_logit(float(text.removeprefix("logit")))
        return self._axis.typed(float(text))

    @cached_property
    def _own(self) -> dict[str, Threshold]:
        """The choice's threshold, and then the start of any review band."""
        lines = filter(None, [self.choice, self.choice.review_choice()])
        return {self._exact_text(line): self.scores.threshold(line) for line in lines}

    @property
    def _own_cut(self) -> float:
        return self.scores.threshold(self.choice).cut

    def _exact_text(self, line: Choice) -> str:
        """`printed` decides alike on the rows that chose it. The other splits may need more digits."""
        wanted = self.scores.threshold(line)
        texts = [number_text(float(f"{wanted.shown:.{digits}e}")) for digits in range(3, 17)]
        if wanted.logit is not None:
            texts.append(f"logit {wanted.logit!r}")
        if line.scale == self.scores.scale and not self.scores.axis.ratings:
            texts.insert(0, line.printed)

        def decides_alike(text: str) -> bool:
            cut = self._typed(text).cut
            return all(each.swept.stop(cut) == each.swept.stop(wanted.cut) for each in self.splits.values())

        return next(filter(decides_alike, texts), texts[-1])

    @cached_property
    def _ordered(self) -> dict[str, Threshold]:
        # The page shows the choice's lines as they are printed, so no other stop may read the same.
        taken = {self.choice.printed, self.choice.review_printed}
        offered = self._offered() if self.card is None else self._cut_offs(self.card)
        texts = dict.fromkeys(text for text in offered if text not in taken)
        texts |= dict.fromkeys(self._winning_texts)
        stops = {text: self._typed(text) for text in texts} | self._own
        return dict(sorted(stops.items(), key=lambda stop: stop[1].cut))

    def _offered(self) -> Iterator[str]:
        scores = self.scores
        yield from self._ends()
        if self.binned and scores.scale != "score":
            yield from self._shared_edges()
            return
        if scores.scale != "score":
            yield from _HUNDREDTHS
        if not self.binned:
            given = list(self.also)
            if self.choice.among and self.choice.scale == scores.scale:
                given += self.choice.among
            yield from map(self._given_text, given[:_MOST_GIVEN])
            yield from self._along_the_ruler()
        most = _EVERY_SCORE if scores.swept.last < _EVERY_SCORE else _TRACING
        tracing = scores.swept.spread(most, scores.swept.stop(self._own_cut))
        if self._winning is not None and not self.binned:
            tracing = np.setdiff1d(tracing, self._winning.stops)
        yield from self._texts_at(tracing, [scores])

    def _cut_offs(self, card: PointScale) -> list[str]:
        """A threshold for each whole score, unless another stop has it: no two stops may read the same."""
        sweeps = [each.swept for each in self.splits.values() if each.swept.last]
        ends = card.points(
            np.array([sweep.level(stop) for sweep in sweeps for stop in (1, sweep.last)] or [0])
        )
        points = np.unique(np.linspace(ends.min() - 1, ends.max(), _EVERY_SCORE).round())
        others = cuts_of([*map(self._typed, self._winning_texts), *self._own.values()])
        points = np.setdiff1d(points, card.most_points(others))
        return self._texts_between(card.log_odds(points + 0.9), card.log_odds(points + 0.1))

    def _given_text(self, threshold: Any) -> str:
        rule = read_rule(threshold)
        if isinstance(rule, Fixed) and rule.is_logit:
            return f"logit {number_text(rule.number)}"
        return number_text(self.scores.threshold(threshold).shown)

    def _along_the_ruler(self) -> list[str]:
        """So that a drag never jumps, even where there are few rows."""
        ruler = self.ruler
        has_hundredths = ruler.spacing == "plain" and self.scores.scale != "score"
        if ruler.spacing == "points" or (has_hundredths and not self.scores.recalibration):
            return []
        levels = np.sort(ruler.levels(np.linspace(ruler.low, ruler.high, _ALONG_THE_RULER + 3)[1:-1]))
        return self._texts_between(levels[:-1], levels[1:])

    @cached_property
    def _winning(self) -> Contenders | None:
        """As stops of the lead's sweep."""
        note = ranking_note(self.scores)
        if note and (note.kind == "one_label" or surely_backwards(self.scores)):
            return None
        return Contenders.of(self.scores, self.prevalence)

    @cached_property
    def _winning_texts(self) -> list[str]:
        """Each decides every split's rows as the library's own threshold for that stop does."""
        if self._winning is None or self.binned:
            return []
        splits = list(self.splits.values())
        texts = self._texts_at(self._winning.stops, splits)
        for text, line in self._own.items():
            stop = self.scores.swept.stop(line.cut)
            library = self.scores.axis.at_stop(stop).cut
            is_alike = all(each.swept.stop(line.cut) == each.swept.stop(library) for each in splits)
            if is_alike and stop in self._winning.stops:
                texts[self._winning.stops.searchsorted(stop)] = text
        return texts

    def _texts_at(self, stops: Integers, splits: Sequence[LabelledScores]) -> list[str]:
        """For stops of the lead's sweep, thresholds that no row of `splits` separates from the library's."""
        sweep = self.scores.swept
        axis = self.scores.axis
        if not sweep.last:
            return []
        levels = 0.0 - sweep.keys[stops.clip(min=1) - 1]
        levels[stops == 0] = axis.at_stop(0).cut
        slack = SLACK if axis.scale == "logit" else 0.0
        lows, highs = _gaps_around(levels - slack, splits)
        every, none = self._ends()
        texts = np.where(np.isinf(highs), none, every).astype(object)
        if self.card is not None:  # Even a threshold that flags every row, or none, has its points.
            lows = np.where(np.isinf(lows), highs - self.card.step, lows)
            highs = np.where(np.isinf(highs), lows + self.card.step, highs)
        is_inside = np.isfinite(lows) & np.isfinite(highs)
        texts[is_inside] = self._texts_between(lows[is_inside], highs[is_inside])
        if axis.scale != "logit" and axis.recalibration is None:
            sizes = sweep.counts(stops).alarms - sweep.counts(stops.clip(min=1) - 1).alarms
            is_shared = (sizes >= _A_CROWD) & self.scores.whole
            is_public = is_shared | self.binned | (self.ruler.spacing == "points")
            is_public &= stops > 0
            texts[is_public] = list(map(number_text, axis.shown(levels[is_public]).tolist()))
        return list(texts)

    def _texts_between(self, lows: Floats, highs: Floats) -> list[str]:
        """A short threshold inside each gap between levels, so that no stop is a row's own score."""
        axis = self.scores.axis
        texts = []
        gaps = np.column_stack([lows, highs, axis.shown(lows), axis.shown(highs)])
        for low, high, shown_low, shown_high in gaps.tolist():
            is_far = max(abs(low), abs(high)) > _FAR_LOG_ODDS
            if axis.scale == "logit" and (is_far or shown_low == shown_high):
                texts.append(f"logit {number_text(shortest_between(low, high))}")
            elif axis.lower:
                texts.append(number_text(0.0 - shortest_between(low, high)))
            else:
                texts.append(number_text(shortest_between(shown_low, shown_high)))
        return texts

    def _shared_edges(self) -> list[str]:
        """Binned scores have exact counts only at their edges, and these are edges in every split."""
        shares = round_shares()
        edges = round_edges(self.scores.scale)[1:]
        places = np.arange(len(shares))
        is_near = abs(places - edges.searchsorted(self._own_cut)) < 300
        kept = is_near | (places % 5 == 0) | np.isin(shares, np.arange(1, 100) / 100)
        if self.scores.recalibration is None:
            return list(map(number_text, shares[kept].tolist()))
        # The edges are round before recalibration, so each needs a text of its own, just short of it.
        return self._texts_between(edges[kept] - 2 * SLACK, edges[kept])

    def _ends(self) -> tuple[str, str]:
        """A threshold that flags every row of every split, and one that flags none."""
        sweeps = [each.swept for each in self.splits.values()]
        low = min((sweep.level(sweep.last) for sweep in sweeps if sweep.last), default=0.0)
        tops = [sweep.level(1) for sweep in sweeps if sweep.last]
        high = max([*tops, *(each.binned_up_to or low for each in self.splits.values())])
        if self.scores.scale == "probability":
            return "0", ("1" if high < 1 else "1.001")
        if self.scores.scale == "logit":
            if high < CERTAIN:
                return "0", "1"
            return "0", f"logit {number_text(shortest_between(high, 2 * high))}"
        if self.ruler.spacing == "points":
            every, none = self.scores.axis.shown(np.array([low, high + 1])).tolist()
            return number_text(every + 0.0), number_text(none + 0.0)
        room = (high - low) / 20 or abs(high) or 1
        every, none = self._texts_between(np.array([low - room, high]), np.array([low, high + room]))
        return every, none


def card_for(model: FittedModel, choice: Choice) -> PointScale | None:
    """A scorecard's scale, if the choice can be told in points. No points stand for a probability of 0."""
    card = model.equations.encoding.points
    cuts = [cut for cut in (choice.cut, choice.review_cut) if cut is not None]
    return None if card is None or None in map(card.most_points_at, cuts) else card


def _gaps_around(cuts: Floats, splits: Sequence[LabelledScores]) -> tuple[Floats, Floats]:
    """For each cut, the highest level below it and the lowest from it up, in any split; infinite if none."""
    lows = np.full(len(cuts), -np.inf)
    highs = np.full(len(cuts), np.inf)
    for sweep in (each.swept for each in splits if each.swept.last):
        flagged = sweep.stops(cuts)
        below = -sweep.keys[flagged.clip(max=sweep.last - 1)]
        above = -sweep.keys[flagged.clip(min=1) - 1]
        np.maximum(lows, below, out=lows, where=flagged < sweep.last)
        np.minimum(highs, above, out=highs, where=flagged > 0)
    return lows, highs


def _usual_rule(scores: LabelledScores) -> Any:
    """Scores on a scale of their own have no 0.5."""
    if scores.scale != "score":
        return 0.5
    if (scores.auc or 0) > 0.5:
        return "max youden"
    if not scores.n:
        return 0.0
    quartiles = scores.lift(0.25, 0.75)["threshold"].to_list()
    return shortest_between(*sorted(quartiles))
