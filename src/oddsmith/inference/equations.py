"""A fitted model's equations, apart from the rows that gave them."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, slices
from oddsmith.base.records import cached_property, replace
from oddsmith.base.threads import in_threads
from oddsmith.columns.levels import value_name
from oddsmith.columns.matrices import Matrix, is_sparse
from oddsmith.columns.outcome.labels import Label
from oddsmith.estimators.covariance import Covariance, recentred
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.inference.estimability import Dependency, Estimability
from oddsmith.inference.random_effects import RandomEffects
from oddsmith.matrix.design import FAR

# So few rows are scored at once, without blocks or threads.
_FEW_ROWS = 16
# The most columns that einsum adds in one order, whatever the number of rows.
_WIDEST_SUM = 4096
_BLOCK_CELLS = 2**20


class Equations(Struct, frozen=True, dict=True):
    """All that it takes to score a row, and to say how certain the score is.

    The linear predictors are `parameters[family.layout] @ (x - centres) + correction + offset`. The family,
    through its link, turns them into probabilities and log-odds.

    Attributes:
        encoding: makes the design matrix's row x from a row's values.
        labels: the outcome's labels, in the family's order.
        centres: zero, unless a column lies so far from zero that the intercept would swallow its digits.
        kept: the columns that have coefficients. The others were aliased, and `dependencies` says how.
        covariance: of the parameters. None if the fit has no standard errors.
        correction: what Firth's method adds to the intercept in predictions.
        random: a mixed model's effects. A known group's are added, and a new one's are averaged over.
    """

    encoding: Encoding
    family: Family
    labels: tuple[Label, ...]
    parameters: Floats
    centres: Floats
    kept: Flags
    covariance: Covariance | None = None
    correction: float = 0.0
    dependencies: tuple[Dependency, ...] = ()
    random: RandomEffects | None = None

    @classmethod
    def of(cls, fit: Fit, family: Family, labels: tuple[Label, ...]) -> "Equations":
        """The equations of a fit, moved from its centred columns to the columns as they are."""
        problem = fit.problem
        design = problem.engine.design
        if fit.smoothing is not None:  # It may have found pairs, which have columns of their own.
            family = problem.family
        is_far = np.abs(design.centres) > FAR * design.encoding.spans
        centres = np.where(problem.kept & is_far, design.centres, 0.0)
        shift = centres - design.centres
        parameters = problem.family.against_reference(fit.parameters)

        aliased = () if problem.rank is None else problem.rank.dependencies
        return cls(
            encoding=design.encoding,
            family=family,
            labels=labels,
            parameters=recentred(parameters, family.layout, shift),
            centres=centres,
            kept=problem.kept,
            covariance=fit.covariance(centres),
            correction=fit.correction,
            dependencies=tuple(Dependency.about_zero(*each, design.centres) for each in aliased),
            random=RandomEffects.of(fit),
        )

    def recentred(self, centres: Floats) -> "Equations":
        """The same linear predictors about other centres, which changes only the intercepts."""
        shift = centres - self.centres
        if not shift.any():
            return self
        layout = self.family.layout
        covariance = self.covariance
        if covariance is not None:
            covariance = covariance.recentred(layout, shift)
        parameters = recentred(self.parameters, layout, shift)
        return replace(self, parameters=parameters, centres=centres, covariance=covariance)

    @cached_property
    def coefficients(self) -> Floats:
        """(equations, columns), as predictions use them: the correction is in the intercept."""
        coefficients = self.parameters[self.family.layout]
        coefficients[:, 0] += self.correction
        return coefficients

    @property
    def label_names(self) -> list[str]:
        """The text of each label."""
        return [value_name(label) for label in self.labels]

    @property
    def names(self) -> list[str]:
        """A name for each equation: the label that it sets against the first, or an ordinal model's cut."""
        return self.family.equation_names(self.label_names)

    # Scoring.

    def linear_predictors(self, values: Values, rows: Integers | None = None) -> Floats:
        """(equations, rows), with NaN where a row can't be scored, or training doesn't determine it.

        Each row is summed in one fixed order, not by BLAS, so it gets the same bits alone as in any batch.
        """
        if rows is None and values.count <= _FEW_ROWS:
            return self._linear_predictors(values)
        return self._by_blocks(self._linear_predictors, len(self.coefficients), values, rows)

    def probabilities(self, linear_predictors: Floats) -> Floats:
        """(labels, rows): the probability of each label, through the family's link."""
        with np.errstate(invalid="ignore"):
            return np.exp(self.family.log_probabilities(linear_predictors))

    def log_odds(self, linear_predictors: Floats, label: int) -> Floats:
        """The log-odds of the label with this code against all the others, through the family's link."""
        with np.errstate(invalid="ignore"):
            return self.family.log_odds(linear_predictors, label)

    @np.errstate(invalid="ignore", over="ignore")
    def _linear_predictors(self, values: Values) -> Floats:
        # Equations that share their slopes share one sum.
        slopes = self.coefficients[: len(self.family.slope_layout)]
        total = self._sums(values, slopes, self.centres)
        if self.dependencies and self.estimability.checks:
            total[:, self._failed_checks(values) >= 0] = np.nan
        if values.offset is not None:
            total += values.offset
        for factor in self.encoding.factors:
            codes = values.columns[factor.name]
            if codes.min(initial=0) < 0:
                total[:, factor.unscored(codes)] = np.nan
        result: Floats = total + self.coefficients[:, :1]
        if (scale := self.encoding.points) is not None:
            # Rows with the same points must tie to the last bit, whichever bins gave them.
            result = scale.log_odds(scale.points(result))
        if self.random is not None:
            result = self.random.added_to(result, values, self.family.curve)
        is_finite = np.isfinite(result)
        if not is_finite.all():
            result[:, ~is_finite.all(axis=0)] = np.nan
        return result

    def term_sums(self, values: Values, terms: Sequence[Term]) -> Floats:
        """(equations, rows): these terms' part of the linear predictors, even where a row can't be scored."""
        return self._sums(values, self.coefficients, self.centres, terms)

    def _sums(
        self, values: Values, slopes: Floats, centres: Floats, terms: Sequence[Term] | None = None
    ) -> Floats:
        """Each row of `slopes` times the centred columns, without the intercept."""
        total = np.zeros((len(slopes), values.count))
        for slot in self.encoding.slots(values, terms):
            columns, numbers = slot.entries()
            if slot.shifts is None:
                if centres[columns]:
                    numbers = numbers - centres[columns]
                total += slopes[:, columns, None] * numbers
            else:
                total += slopes.take(columns, axis=1) * numbers
        for group, members in self.encoding.groups:
            if terms is None or any(term.columns == members for term in terms):
                total += group_sums(values.columns[group.name], slopes[:, members], centres[members])
        return total

    def _by_blocks(
        self, function: Callable[[Values], Numbers], height: int, values: Values, rows: Integers | None
    ) -> Floats:
        """Apply a function that gives (height, rows) to blocks that fit the cache, on several threads."""
        dense = [group for group, _ in self.encoding.groups if not is_sparse(values.columns[group.name])]
        cells_per_row = sum(group.width for group in dense) + 2 * len(self.encoding.terms)
        cells_per_row += len(self.coefficients) + len(self.estimability.checks)
        blocks = split_into_blocks(rows, values.count, max(_BLOCK_CELLS // cells_per_row, 1))
        last_place, _ = blocks[-1]
        result = np.empty((height, last_place.stop))

        def fill(block: tuple[slice, Rows]) -> None:
            place, own_rows = block
            result[:, place] = function(values.take(own_rows))

        list(in_threads(fill, blocks))
        return result

    # Estimability.

    @cached_property
    def estimability(self) -> Estimability:
        """Which rows and contrasts the training rows determine."""
        return Estimability(self.encoding, self.kept, self.dependencies)

    def estimable(self, columns: Integers, numbers: Floats) -> Flags:
        """Whether training determines each contrast: a row of `numbers` times coefficients of `columns`."""
        return self.estimability.estimable(columns, numbers)

    def determined(self, values: Values) -> Flags:
        """Whether training determines each row's linear predictors."""
        if not self.estimability.checks:
            return np.ones(values.count, dtype=bool)
        return self.failed_checks(values) < 0

    def failed_checks(self, values: Values) -> Integers:
        """For each row, the place of the first check of estimability that it fails, or -1."""
        places: Integers = self._by_blocks(self._failed_checks, 1, values, None)[0].astype(int)
        return places

    @np.errstate(invalid="ignore", over="ignore")
    def _failed_checks(self, values: Values) -> Integers:
        estimability = self.estimability
        weights = estimability.check_weights
        sums = self._sums(values, weights, np.zeros_like(self.centres), estimability.checked_terms)
        passed = np.abs(sums + weights[:, :1]) <= estimability.check_tolerances[:, None]
        return np.where(passed.all(axis=0), -1, passed.argmin(axis=0))


def group_sums(matrix: Matrix, slopes: Floats, centres: Floats) -> Floats:
    """Each row of `slopes` times a group's centred columns."""
    if centres.any():
        if is_sparse(matrix):
            matrix = matrix.toarray()
        matrix = matrix - centres
    if is_sparse(matrix):
        return np.asarray(matrix @ slopes.T).T
    first, *others = slices(len(centres), _WIDEST_SUM)
    total = _row_sums(matrix[:, first], slopes[:, first])
    for part in others:
        total += _row_sums(matrix[:, part], slopes[:, part])
    return total


def _row_sums(values: Matrix, slopes: Floats) -> Floats:
    """Along contiguous rows that fit its buffer, einsum adds in one order, wherever a row stands."""
    sums: Floats = np.einsum("ij,kj->ki", np.ascontiguousarray(values, float), np.ascontiguousarray(slopes))
    return sums
