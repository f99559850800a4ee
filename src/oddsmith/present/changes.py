"""What one change in a column does, for people to read: an odds ratio, or else a marginal effect.

Odds ratios exist only under the logit. Each kind is given for round steps, since the effect of one unit of
income is nothing to the eye.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.base.words import spelt
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.effects.inputs import inputs_of
from oddsmith.inference.effects.odds_ratios import linear_predictor_changes
from oddsmith.inference.effects.steps import Step
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.present.contrasts import levels_by_term, readable_contrast, round_steps, term_columns
from oddsmith.present.families import odds_of, within_groups
from oddsmith.present.numerals import difference, ratio
from oddsmith.present.ranking import apportioned, column_strength_table
from oddsmith.present.wording import outcome_text, sentences


class ChangeRow(Struct, frozen=True):
    """One change and what it does.

    Attributes:
        variable: The user's column, or the group, that it belongs to.
        subject: What changes: that column, a member of the group, or a comparison such as I(age > 50).
        contrast: The change, as in "per 1,000" or "rent vs owner".
        is_step: Whether the contrast is a step from anywhere, and so reads on from the subject's name.
        level, reference: The two levels, if a factor moves from its reference.
        at: Where any interacting columns are held.
        held: The first of those columns.
        label: The label that it is about, if each has its own.
    """

    variable: str
    subject: str
    contrast: str
    is_step: bool
    level: str | None
    reference: str | None
    at: str | None
    held: str | None
    label: str | None
    estimate: float | None
    lower: float | None
    upper: float | None

    @property
    def in_full(self) -> str:
        """As in "Age per 5" or "Home: rent vs owner", with any label before it and any setting after."""
        joint = " " if self.is_step else ": "
        text = self.subject + joint + self.contrast
        if self.at:
            text += f" at {self.at}"
        return text if self.label is None else f"{self.label} · {text}"


@dataclass(frozen=True)
class Changes(ABC):
    """A table of changes, with the words and the scale of its kind.

    Attributes:
        table: Its estimates are in `column`. It also has term, contrast, lower, upper, p_value, variable and
            step, and may have level and at.
        noun: What one estimate is called.
        source: The method of a model that gives them all.
        neutral: The estimate of a change that does nothing.
        least: The least that an estimate can be.
        is_ratio: Whether estimates multiply, and so belong on a logarithmic scale.
    """

    model: FittedModel
    table: pl.DataFrame

    noun: ClassVar[str]
    column: ClassVar[str]
    source: ClassVar[str]
    neutral: ClassVar[float]
    least: ClassVar[float]
    is_ratio: ClassVar[bool]

    @staticmethod
    @abstractmethod
    def text(value: float | None) -> str:
        """An estimate or a limit, as it is shown."""

    @property
    @abstractmethod
    def magnitude(self) -> pl.Expr:
        """How far each estimate is from neutral."""

    @property
    @abstractmethod
    def meaning(self) -> str:
        """Sentences on how to read an estimate."""

    @property
    @abstractmethod
    def axis_title(self) -> str:
        """The same in a few words, for a chart."""

    @abstractmethod
    def interval_remark(self, interval: str | None) -> str:
        """A sentence on how the intervals were found, or "". `interval` is the kind that was asked for."""

    def in_brief(self) -> Self:
        """Only the rows that a summary has room for."""
        return self

    def of_columns(self, names: Sequence[str]) -> Self:
        """Only the changes of these columns."""
        return replace(self, table=self.table.filter(pl.col("variable").is_in(names)))

    def known(self) -> Self:
        """Only the changes whose estimates the data determine."""
        return replace(self, table=self.table.drop_nulls(self.column))

    def by_importance(self) -> Self:
        """With the strongest column's changes first, and with that column's `strength`."""
        strengths = column_strength_table(self.model)
        table = self.table.join(strengths, "variable", "left", maintain_order="left")
        table = table.with_columns(pl.col("strength").fill_null(0))
        return replace(self, table=table.sort("strength", descending=True, maintain_order=True))

    def shared_among_columns(self, most: int) -> Self:
        """Up to `most` changes, shared out by the strengths that `by_importance` gave their columns."""
        table = self.table
        chosen = apportioned(table, table["variable"], table["strength"], self.magnitude, most)
        return replace(self, table=chosen)

    def clearest(self, most: int) -> Self:
        """Up to `most` changes, chosen by p-value and after that by size. They keep their order."""
        if len(self.table) <= most:
            return self
        ranked = self.table.with_row_index().sort(
            "p_value", -self.magnitude, nulls_last=True, maintain_order=True
        )
        return replace(self, table=ranked.head(most).sort("index").drop("index"))

    def rows(self) -> list[ChangeRow]:
        """The table's rows, with their contrasts in readable words."""
        inputs = inputs_of(self.model.equations.encoding)
        levels = levels_by_term(inputs)
        rows = []
        for row in self.table.iter_rows(named=True):
            variable = row["variable"]
            level, reference = levels.get(row["term"], (None, None))
            is_of_column = row["term"] == variable or row["term"].startswith(f"{variable}[")
            rows.append(
                ChangeRow(
                    variable=variable,
                    subject=variable if is_of_column else row["term"],
                    contrast=readable_contrast(row, inputs.get(variable)),
                    is_step=row["step"] is not None,
                    level=level,
                    reference=reference,
                    at=row.get("at"),
                    held=row.get("held"),
                    label=row.get("level"),
                    estimate=row[self.column],
                    lower=row["lower"],
                    upper=row["upper"],
                )
            )
        return rows


class OddsRatios(Changes):
    """The factor by which each change multiplies the odds."""

    noun = "odds ratio"
    column = "odds_ratio"
    source = "odds_ratios"
    neutral = 1.0
    least = 0.0
    is_ratio = True
    text = staticmethod(ratio)

    @property
    def magnitude(self) -> pl.Expr:
        """The size of each ratio's logarithm."""
        return pl.col(self.column).log().abs()

    @property
    def meaning(self) -> str:
        """Whose odds they are, and within which groups."""
        return sentences(
            f"A ratio above 1 raises the odds of {odds_of(self.model)}.", within_groups(self.model)
        )

    @property
    def axis_title(self) -> str:
        """Whose odds they are."""
        return f"Odds ratio for {odds_of(self.model)}"

    def interval_remark(self, interval: str | None) -> str:
        """Wald's intervals go without saying."""
        by_profile = disputed = ""
        if (interval or statistics.default_interval(self.model)) == "profile":
            by_profile = "The intervals are by profile likelihood."
        if interval is None and self.model.results.disputed is not None:
            disputed = "Where Wald's interval would contradict the test, it is by profile likelihood."
        return sentences(by_profile, disputed)


@dataclass(frozen=True)
class MarginalEffects(Changes):
    """The change in a label's probability, averaged over the training rows.

    Attributes:
        label: The one label that the table is about, or None if each row names its own.
    """

    label: Any = None

    noun = "marginal effect"
    column = "marginal_effect"
    source = "marginal_effects"
    neutral = 0.0
    least = -math.inf
    is_ratio = False
    text = staticmethod(difference)

    @classmethod
    def of(cls, model: FittedModel, **options: Any) -> Self:
        """The model's `marginal_effects`, with each derivative restated for a round step of its column."""
        table = statistics.marginal_effects(model, **options)
        table = table.join(term_columns(model.equations.encoding), "term", "left", maintain_order="left")
        step = pl.when(pl.col("contrast") == "derivative").then("step")
        table = table.with_columns(step=step).with_columns(
            pl.col("estimate", "std_error", "lower", "upper") * pl.col("step").fill_null(1)
        )
        return cls(model, table.rename({"estimate": cls.column}), model.event)

    @property
    def magnitude(self) -> pl.Expr:
        """The size of each effect."""
        return pl.col(self.column).abs()

    @property
    def _probability(self) -> str:
        label = "the label named" if self.label is None else outcome_text(self.model, self.label)
        return f"the probability of {label}"

    @property
    def meaning(self) -> str:
        """Why these stand in place of odds ratios, and which probability they are about."""
        model = self.model
        text = (
            f"Odds ratios don't apply under the {model.link.name} link. A marginal effect is the change in "
            f"{self._probability}, averaged over the training rows"
        )
        if model.recalibration is not None:
            text += " before recalibration"
        text += "."
        if self.label is not None and model.event is None:
            way = spelt("call marginal_effects()", "add --show marginal-effects")
            text += f" For the other labels, {way}."
        return text

    @property
    def axis_title(self) -> str:
        """Which probability they are about."""
        return f"Average change in {self._probability}"

    def interval_remark(self, interval: str | None) -> str:
        """A marginal effect has no profile, so its interval may disagree with the test beside it."""
        return "Its interval is by the delta method."

    def in_brief(self) -> Self:
        """Of several labels only the last, whose probability rises with the linear predictor."""
        if self.label is not None or self.table.is_empty():
            return self
        last = self.table.filter(pl.col("level") == pl.col("level").last()).drop("level")
        return replace(self, table=last, label=self.model.labels[-1])


class Shifts(Changes):
    """What each change adds to the linear predictor, where there are neither odds ratios nor one curve."""

    noun = "shift"
    column = "shift"
    source = "coefficients"
    neutral = 0.0
    least = -math.inf
    is_ratio = False
    text = staticmethod(difference)

    @classmethod
    def of(cls, model: FittedModel, only: Sequence[str] | None) -> Self:
        """For round steps of the columns in `only`, or else of all."""
        table = linear_predictor_changes(model.equations, round_steps(model, only), only)
        return cls(model, table.rename({"estimate": cls.column}))

    @property
    def magnitude(self) -> pl.Expr:
        """The size of each shift."""
        return pl.col(self.column).abs()

    @property
    def meaning(self) -> str:
        """Why these stand in place of odds ratios, and which way they point."""
        link = self.model.link
        text = (
            f"Odds ratios don't apply under the {link.name} link. A shift is the change on the "
            f"{link.scale_name} scale, and one above 0 raises the chance of {odds_of(self.model)}."
        )
        return sentences(text, within_groups(self.model))

    @property
    def axis_title(self) -> str:
        """Their scale."""
        return f"Shift on the {self.model.link.scale_name} scale"

    def interval_remark(self, interval: str | None) -> str:
        """Wald's intervals go without saying."""
        return ""


def changes_of(
    model: FittedModel,
    only: Sequence[str] | None = None,
    steps: Mapping[str, Step] | None = None,
    interval: str | None = None,
) -> Changes:
    """Odds ratios if the model's link has them, and otherwise marginal effects or, failing those, shifts.

    `only` names the columns that are wanted. `steps` replace some of the round ones. They are for odds
    ratios, so under another link they are refused.
    """
    if not model.link.is_logit:
        if steps:
            raise FitError(
                f"{spelt('steps', '--step')} sets the step of an odds ratio, and there are none under the "
                f"{model.link.name} link. Leave it out."
            )
        if not model.abilities.has(Ability.PROBABILITY_CURVE):
            return Shifts.of(model, only)
        effects = MarginalEffects.of(model)
        return effects if only is None else effects.of_columns(only)
    steps = {**round_steps(model, only), **(steps or {})}
    if interval is None:
        return OddsRatios(model, statistics.ratios_beside_tests(model, steps, only))
    return OddsRatios(
        model, statistics.odds_ratios(model, steps, only=only, interval=interval, with_facts=True)
    )
