"""A mixed model's effects, one kind at a time: the groups' intercepts, or their slopes for one column."""

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.distributions import critical_value
from oddsmith.inference.random_effects import TermEffects
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import shortened, shortened_apart
from oddsmith.present.wording import linear_predictor_name

MOST_NAMED = 30
# A group with fewer rows than this may well be a person.
_LARGE_GROUP = 20


class GroupEffect(Struct, frozen=True):
    """One `column` of a random term. `scale` names what it is added to, such as the logit."""

    effects: TermEffects
    column: int
    scale: str

    @property
    def grouping(self) -> str:
        """Such as `school` or `school:class`."""
        return self.effects.term.grouping.name

    @property
    def term(self) -> str:
        """Its name in the model's tables."""
        return self.effects.term.column_names[self.column]

    @property
    def is_intercept(self) -> bool:
        """Whether it moves all of a group's rows alike."""
        return self.effects.term.intercept and self.column == 0

    @property
    def noun(self) -> str:
        """As in "intercept" or "slope of week"."""
        return "intercept" if self.is_intercept else f"slope of {shortened(self.term, 60)}"

    @property
    def title(self) -> str:
        """As in "The slope of week in each patient"."""
        return f"The {self.noun} in each {shortened(self.grouping, 60)}"

    @property
    def axis_title(self) -> str:
        """What an estimate is."""
        subject = self.scale if self.is_intercept else self.noun
        return f"{subject[:1].upper()}{subject[1:]}, against a typical {shortened(self.grouping, 60)}"

    @property
    def is_zero(self) -> bool:
        """Whether its variance is estimated at zero, so that every group's effect is too."""
        return bool(self.effects.covariance[self.column, self.column] == 0)

    @property
    def has_few_large_groups(self) -> bool:
        """Whether the groups are like sites, whose names a report may hold as it holds a factor's levels."""
        sizes = self.effects.weights[self.effects.is_fitted]
        return len(sizes) <= MOST_NAMED and bool(sizes.min() >= _LARGE_GROUP)

    def ranked(self, *, with_names: bool) -> pl.DataFrame:
        """Each group's `rank` and `effect` with its 95% limits, highest first, and any name as `group`."""
        effects = self.effects
        codes = np.flatnonzero(effects.is_fitted)
        codes = codes[(-effects.effects[codes, self.column]).argsort(kind="stable")]
        estimates = effects.effects[codes, self.column]
        margins = critical_value(0.95) * effects.std_errors[codes, self.column]
        table = pl.DataFrame(
            {
                "rank": np.arange(1, len(codes) + 1),
                "effect": estimates,
                "lower": estimates - margins,
                "upper": estimates + margins,
            }
        )
        if not with_names:
            return table
        names = pl.Series(shortened_apart(effects.term.grouping.level_names), dtype=pl.String)
        return table.with_columns(group=names.gather(codes))


def group_effects_of(model: FittedModel) -> list[GroupEffect]:
    """In the formula's order. There are none unless the model is mixed."""
    random = model.equations.random
    if random is None:
        return []
    scale = linear_predictor_name(model)
    return [GroupEffect(each, column, scale) for each in random.terms for column in range(each.term.width)]
