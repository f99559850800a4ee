"""Average marginal effects: what a column does to each label's probability, over the training rows.

A number's effect is a derivative. That of a level, of a column of zeros and ones, or of a comparison is a
change from one setting to another. This file lists the effects that a model has, and makes their table with
standard errors by the delta method. The sums over rows are in `marginal_sums` and `main_effects`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import add

import numpy as np
import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Flags, Floats, slices
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.columns.matrices import is_sparse
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.group import Group
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values
from oddsmith.inference.effects.calculus import is_comparison
from oddsmith.inference.effects.inputs import Input, Inputs, columns_read, inputs_of
from oddsmith.inference.effects.interpolation import Interpolation, chebyshev_interpolation
from oddsmith.inference.effects.main_effects import LevelChanges, Switches, slope_sums, slopes_of
from oddsmith.inference.effects.marginal_sums import (
    EffectSums,
    ScoredBlock,
    change_sums,
    column_part,
    comparison_part,
    derivative_sums,
)
from oddsmith.inference.effects.population import Population
from oddsmith.inference.effects.steps import between, bin_changes, crossings, is_zero_or_one, missing_change
from oddsmith.inference.equations import Equations
from oddsmith.inference.unbounded import Unbounded
from oddsmith.inference.wald import wald_estimates
from oddsmith.matrix.source_block import BlockSource, SourceBlock

# Where no interpolation serves, so many columns of zeros and ones are switched together.
_SWITCHED_TOGETHER = 4

_Summation = Callable[[ScoredBlock], EffectSums]


class AverageEffects(Struct, frozen=True):
    """Marginal effects, with their standard errors and degrees of freedom, each as (effects, labels).

    `is_unbounded` marks the effects that are to have no test or interval.
    """

    terms: list[str]
    contrasts: list[str]
    labels: list[str]
    estimates: Floats
    errors: Floats
    df: Floats
    is_unbounded: Flags

    def table(self, level: float) -> pl.DataFrame:
        """With Wald's test and interval for each, label by label."""
        labels = self.labels
        figures = wald_estimates(self.estimates.T.ravel(), self.errors.T.ravel(), self.df.T.ravel(), level)
        figures = figures.withheld(np.tile(self.is_unbounded, len(labels)))
        texts = {"term": self.terms * len(labels), "contrast": self.contrasts * len(labels)}
        if len(labels) > 1:
            texts = {"level": [label for label in labels for _ in self.terms], **texts}
        names = {name: pl.Series(column, dtype=pl.String) for name, column in texts.items()}
        return frame({**names, **figures.columns()})


def marginal_effect_table(
    equations: Equations,
    rows: BlockSource,
    level: float,
    unbounded: Unbounded | None = None,
    population: Population | None = None,
) -> pl.DataFrame:
    """Each average marginal effect on each reported label, with Wald's test and interval.

    `equations` must be about the centres of the rows' design. Under separation, an effect whose own
    coefficient is `unbounded` has no test or interval, as Wald's would mislead. A shrunk level has no error.
    A mixed model's effects are averaged over its `population` of groups.
    """
    return average_effects(equations, rows, unbounded, population).table(level)


@own_threads()
def average_effects(
    equations: Equations,
    rows: BlockSource,
    unbounded: Unbounded | None = None,
    population: Population | None = None,
) -> AverageEffects:
    """The figures of `marginal_effect_table`."""
    effects = _list_effects(equations, rows)
    labels = [equations.label_names[label] for label in equations.family.reported_labels]
    estimates = np.full((len(effects.terms), len(labels)), np.nan)
    errors = estimates.copy()
    df = np.full_like(estimates, np.inf)
    covariance = equations.covariance if population is None else population.covariance

    def block_sums(source: SourceBlock) -> EffectSums:
        if population is None:
            return sums_under(source, equations)
        return population.averaged(partial(sums_under, source), equations)

    def sums_under(source: SourceBlock, own_equations: Equations) -> EffectSums:
        block = ScoredBlock(own_equations, source)
        with np.errstate(divide="ignore", invalid="ignore"):
            return EffectSums.stacked([summation(block) for summation in effects.summations])

    if effects.summations:
        sums = rows.over_blocks(block_sums, add)
        is_known = (sums.undetermined == 0)[:, None] & np.isfinite(sums.totals)
        estimates[effects.places] = np.where(is_known, sums.totals / sums.weights[:, None], np.nan)
        if covariance is not None:
            gradients = np.where(is_known[..., None], sums.gradients / sums.weights[:, None, None], 0)
            variances = np.vecdot(np.tensordot(gradients, covariance.matrix, 1), gradients)
            errors[effects.places] = np.sqrt(np.where(variances > 0, variances, np.nan))
            each_df = covariance.df_of(gradients.reshape(-1, gradients.shape[-1]))
            df[effects.places] = each_df.reshape(variances.shape)

    is_unbounded = np.zeros(len(effects.terms), dtype=bool)
    if unbounded is not None:
        errors[_named_for(effects.terms, equations, unbounded.shrunk_parameters(equations))] = np.nan
        is_unbounded = _named_for(effects.terms, equations, unbounded.moving(equations.family.size))
    return AverageEffects(effects.terms, effects.contrasts, labels, estimates, errors, df, is_unbounded)


def _named_for(terms: list[str], equations: Equations, parameters: Flags) -> Flags:
    """Which effects have the name of a design column that holds any of these parameters."""
    columns = np.flatnonzero(parameters[equations.family.layout].any(axis=0))
    names = {equations.encoding.column_names[column] for column in columns}
    return np.array([term in names for term in terms], dtype=bool)


class _EffectList(Struct):
    """The rows of the table, and how to sum them.

    Attributes:
        summations: each gives the sums of some effects over one block.
        places: the row of each effect that the summations give, in their order.
        slopes: the rows of the main effects that are derivatives, by their column of the design matrix.
        switches: the same for those that are changes from 0 to 1.
    """

    terms: list[str] = field(default_factory=list)
    contrasts: list[str] = field(default_factory=list)
    summations: list[_Summation] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    slopes: dict[int, int] = field(default_factory=dict)
    switches: dict[int, int] = field(default_factory=dict)

    def add(self, terms: Sequence[str], contrasts: Sequence[str], summation: _Summation) -> None:
        """Add some rows, with the summation that gives them."""
        self.summations.append(summation)
        self.places += range(len(self.terms), len(self.terms) + len(terms))
        self.terms += terms
        self.contrasts += contrasts

    def add_main_effect(self, term: str, column: int, is_switch: bool) -> None:
        """Add a row for a column of the design matrix that is summed later, with the others of its kind."""
        rows = self.switches if is_switch else self.slopes
        rows[column] = len(self.terms)
        self.terms.append(term)
        self.contrasts.append("0 to 1" if is_switch else "derivative")


def _list_effects(equations: Equations, rows: BlockSource) -> _EffectList:
    """In the formula's order."""
    encoding = equations.encoding
    inputs = inputs_of(encoding)
    groups = {group.name: (group, members) for group, members in encoding.groups}
    comparisons = {each.name: each for each in encoding.numbers if _is_lone_comparison(each, inputs)}
    effects = _EffectList()
    seen = set()
    for variable in encoding.variables:
        if variable.name in groups:
            _add_members(effects, *groups[variable.name], inputs, rows)
        elif variable.name in comparisons:
            _add_comparison(effects, comparisons[variable.name], inputs)
        else:
            for name in columns_read([variable]):
                if name not in seen:
                    seen.add(name)
                    _add_column(effects, equations, inputs[name], inputs)

    for columns, summation in _main_effect_summations(
        equations, list(effects.slopes), list(effects.switches)
    ):
        effects.summations.append(summation)
        rows_by_column = effects.slopes if columns[0] in effects.slopes else effects.switches
        effects.places += [rows_by_column[column] for column in columns]
    return effects


def _main_effect_summations(
    equations: Equations, slopes: list[int], switches: list[int]
) -> Iterator[tuple[list[int], _Summation]]:
    """Summations for these columns of the design matrix, each with the columns that it serves."""
    if slopes:
        yield slopes, partial(slope_sums, np.array(slopes))
    if equations.covariance is None:
        # A lasso may leave out thousands of columns. Their changes are zero, as their derivatives are.
        has_slope = np.count_nonzero(equations.coefficients, axis=0) > 0
        if idle := [column for column in switches if not has_slope[column]]:
            yield idle, partial(slope_sums, np.array(idle))
        switches = [column for column in switches if has_slope[column]]
    if not switches:
        return

    def shifts(columns: list[int]) -> Floats:
        added = slopes_of(equations, np.array(columns))
        return np.concatenate([added, -added])

    if interpolation := chebyshev_interpolation(equations.family, shifts(switches)):
        yield switches, Switches(np.array(switches), interpolation).sums
        return
    for part in slices(len(switches), _SWITCHED_TOGETHER):
        some = switches[part]
        yield some, Switches(np.array(some), Interpolation.exact(shifts(some))).sums


def _add_members(
    effects: _EffectList, group: Group, members: slice, inputs: Inputs, rows: BlockSource
) -> None:
    """The members of a group that no other term reads."""
    is_switch: Flags = (np.array(group.low) <= 0) & (np.array(group.high) >= 1)
    if is_switch.any():
        is_switch &= rows.over_blocks(partial(_count_other_values, group), add) == 0
    for place, name in enumerate(group.column_names()):
        if name not in inputs:
            effects.add_main_effect(name, members.start + place, is_switch[place])


def _count_other_values(group: Group, source: SourceBlock) -> Floats:
    """For each member, how many of its values are neither 0 nor 1."""
    matrix = source.values.columns[group.name]
    if is_sparse(matrix):
        return np.bincount(matrix.indices, (matrix.data != 0) & (matrix.data != 1), group.width).astype(float)
    return np.asarray(((matrix != 0) & (matrix != 1)).sum(axis=0), dtype=float)


def _is_lone_comparison(number: Number, inputs: Inputs) -> bool:
    """Such a comparison, as I(age > 50) where nothing else reads age, is a factor with two levels."""
    if not is_comparison(number.expression):
        return False
    read = [inputs[name] for name in columns_read([number])]
    return all(len(each.expressions) == 1 and each.is_flat for each in read)


def _add_comparison(effects: _EffectList, comparison: Number, inputs: Inputs) -> None:
    part = partial(comparison_part, comparison, inputs[columns_read([comparison])[0]].terms)
    effects.add([comparison.name], ["true vs false"], partial(change_sums, part, (0.0, 1.0)))
    if comparison.flagged:
        summation = partial(change_sums, part, (0.0, np.nan))
        effects.add([f"{comparison.name}[missing]"], ["missing vs false"], summation)


def _add_column(effects: _EffectList, equations: Equations, moved: Input, inputs: Inputs) -> None:
    if moved.factor is not None:
        reference, *others = moved.factor.levels
        effects.add(
            [f"{moved.name}[{level}]" for level in others],
            [f"{level} vs {reference}" for level in others],
            _level_summation(equations, moved, moved.factor),
        )
        return

    is_switch = moved.training is not None and is_zero_or_one(moved.training)
    if moved.is_linear and _is_main_effect(moved) and _is_the_column_itself(moved.numbers[0]):
        effects.add_main_effect(moved.name, moved.terms[0].columns.start, is_switch)
        return

    if moved.binned is not None:
        changes = bin_changes(moved)
    elif is_switch:
        changes = [between(moved, 0.0, 1.0)]
    else:
        # A derivative doesn't see a jump, so each gets a row of its own.
        changes = [between(moved, *pair) for pair in crossings(moved, inputs, {})]
        if not (moved.is_flat and changes):
            effects.add([moved.name], ["derivative"], partial(derivative_sums, moved))
    if moved.was_missing:
        changes.append(missing_change(moved))
    for change in changes:
        summation = partial(change_sums, partial(column_part, moved), (change.before, change.after))
        effects.add([change.term], [change.contrast], summation)


def _level_summation(equations: Equations, moved: Input, factor: Factor) -> _Summation:
    """By interpolation if the factor is a main effect of many levels, and else level by level."""
    count = len(factor.levels)
    if _is_main_effect(moved):
        (slot,) = equations.encoding.slots(Values(count, {factor.name: np.arange(count)}), moved.terms)
        columns, numbers = (np.broadcast_to(each, count) for each in slot.entries())
        shifts = slopes_of(equations, columns) * numbers[:, None]
        if interpolation := chebyshev_interpolation(equations.family, shifts):
            return LevelChanges(moved.terms[0], columns, numbers.astype(float), interpolation).sums
    return partial(change_sums, partial(column_part, moved), range(count))


def _is_main_effect(moved: Input) -> bool:
    """Whether all that reads the column is one term of one variable."""
    is_alone = len(moved.terms) == 1 and len(moved.terms[0].variables) == 1
    return is_alone and moved.offset is None and moved.member is None


def _is_the_column_itself(number: Number) -> bool:
    """Whether the design matrix holds the column as it is, with no arithmetic, curve or missing values."""
    return number.column is not None and number.curve is None and not number.flagged
