"""A fitted model's equations, apart from the rows that gave them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, highest, slices
from oddsmith.base.caching import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.columns.table import Matrix, is_sparse
from oddsmith.estimators.estimate import Fit
from oddsmith.family.binary import Binary
from oddsmith.family.family import Family
from oddsmith.family.multinomial import Multinomial
from oddsmith.family.ordinal import Ordinal
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.terms.variables import Factor
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.inference.estimability import Dependency, Estimability
from oddsmith.matrix.design import FAR

_FEW_ROWS = 16
_WIDEST_SUM = 4096
_BLOCK_CELLS = 2**20


def family_of(kind: str, width: int, labels: int) -> Family:
    if kind == "binary":
        return Binary(width)
    return Ordinal(width, labels) if kind == "ordinal" else Multinomial(width, labels)


@dataclass(frozen=True)
class Equations:
    """Each logit is `parameters[layout] @ (x - centres) + correction + offset`.

    A centre is zero unless its column lies so far from zero that the intercept would swallow its digits.
    Columns that are not `kept` were aliased, and `dependencies` says how. `correction` is Firth's shift of
    the intercept.
    """

    encoding: Encoding
    family: Family
    labels: tuple[Label, ...]
    parameters: Floats
    centres: Floats
    kept: Flags
    covariance: Floats | None = None
    correction: float = 0.0
    dependencies: tuple[Dependency, ...] = ()

    @classmethod
    def of(cls, estimate: Fit, family: Family, labels: tuple[Label, ...]) -> "Equations":
        design, parameters = estimate.problem.engine.design, estimate.parameters
        if len(parameters) > family.size:  # The reference label had an equation too.
            every = parameters[estimate.problem.family.layout]
            parameters = (every[1:] - every[0]).ravel()
        kept = estimate.problem.kept
        far = abs(design.centres) > FAR * design.encoding.spans
        centres = design.centres * (kept & far) if highest(far) else np.zeros(len(far))
        shift, covariance = centres - design.centres, None
        if estimate.information is not None:
            # Shifting the root of the covariance keeps digits that nearly dependent columns would cancel.
            root = _recentred(estimate.information.whitener.T, family.layout, shift)
            covariance = root.dot(root.T)
        parameters = _recentred(parameters, family.layout, shift)
        rank = estimate.problem.rank
        found = () if rank is None else rank.dependencies
        dependencies = tuple(Dependency.about_zero(*each, design.centres) for each in found)
        return cls(
            design.encoding,
            family,
            labels,
            parameters,
            centres,
            kept,
            covariance,
            estimate.correction,
            dependencies,
        )

    def recentred(self, centres: Floats) -> "Equations":
        """The same logits about other centres, which changes only the intercepts."""
        shift, layout, covariance = centres - self.centres, self.family.layout, self.covariance
        if not np.count_nonzero(shift):
            return self
        if covariance is not None:
            covariance = _recentred(_recentred(covariance, layout, shift).T, layout, shift)
        parameters = _recentred(self.parameters, layout, shift)
        return replace(self, parameters=parameters, centres=centres, covariance=covariance)

    @cached_property
    def coefficients(self) -> Floats:
        """(equations, columns), as predictions use them: the correction is in the intercept."""
        coefficients = self.parameters[self.family.layout]
        coefficients[:, 0] += self.correction
        return coefficients

    @property
    def names(self) -> list[str]:
        """Of the equations: the labels after the first, or an ordinal model's cuts."""
        labels = [value_name(label) for label in self.labels]
        if self.family.shares_slopes:
            return [f"{below}|{above}" for below, above in pairwise(labels)]
        return labels[1:]

    @cached_property
    def estimability(self) -> Estimability:
        return Estimability(self.encoding, self.kept, self.dependencies)

    def estimable(self, columns: Integers, numbers: Floats) -> Flags:
        """Whether training determines each contrast: a row of `numbers` times coefficients of `columns`."""
        return self.estimability.estimable(columns, numbers)

    def determined(self, values: Values) -> Flags:
        """Whether training determines each row's logits."""
        if not self.estimability.checks:
            return np.ones(values.count, dtype=bool)
        return self.failed_checks(values) < 0

    def failed_checks(self, values: Values) -> Integers:
        """For each row, the place of the first check of estimability that it fails, or -1."""
        places: Integers = self._in_pieces(self._failed_checks, 1, values, None)[0].astype(int)
        return places

    @cached_property
    def _checks(self) -> tuple[Floats, Floats, list[Term]]:
        """Their weights, their tolerances, and the only terms that they need."""
        checks = self.estimability.checks
        weights = np.array([check.weights for check in checks])
        terms = [term for term in self.encoding.terms if weights[:, term.columns].any()]
        return weights, np.array([[check.tolerance] for check in checks]), terms

    @np.errstate(invalid="ignore", over="ignore")
    def _failed_checks(self, values: Values) -> Integers:
        weights, tolerances, terms = self._checks
        sums = self._sums(values, weights, np.zeros_like(self.centres), terms) + weights[:, :1]
        passed = np.abs(sums) <= tolerances
        return np.where(passed.all(axis=0), -1, passed.argmin(axis=0))

    def linear_predictors(self, values: Values, rows: Integers | None = None) -> Floats:
        """(equations, rows), with NaN where a row can't be scored, or training doesn't determine it.

        Each row is summed in one fixed order, not by BLAS, so it gets the same bits alone as in any batch.
        """
        if rows is None and values.count <= _FEW_ROWS:
            return self._logits(values)
        return self._in_pieces(self._logits, len(self.coefficients), values, rows)

    logits = linear_predictors

    def _in_pieces(
        self, function: Callable[[Values], Numbers], height: int, values: Values, rows: Integers | None
    ) -> Floats:
        dense = [group for group, _ in self.encoding.groups if not is_sparse(values.columns[group.name])]
        width = sum(group.width for group in dense) + 2 * len(self.encoding.terms) + len(self.coefficients)
        width += len(self.estimability.checks)
        pieces = split_into_blocks(rows, values.count, max(_BLOCK_CELLS // width, 1))
        result = np.empty((height, pieces[-1][0].stop))

        def fill(piece: tuple[slice, Rows]) -> None:
            result[:, piece[0]] = function(values.take(piece[1]))

        list(in_threads(fill, pieces))
        return result

    def _sums(
        self, values: Values, slopes: Floats, centres: Floats, terms: Sequence[Term] | None = None
    ) -> Floats:
        """Each row of `slopes` times the centred columns, without the intercept."""
        total = np.zeros((len(slopes), values.count))
        for slot in self.encoding.slots(values, terms):
            columns, numbers = slot.entries()
            if slot.shifts is None:
                centre = centres[columns]
                total += slopes[:, columns, None] * (numbers - centre if centre else numbers)
            else:
                total += slopes.take(columns, axis=1) * numbers
        for group, members in self.encoding.groups:
            if terms is None or any(term.columns == members for term in terms):
                total += _group_sums(values.columns[group.name], slopes[:, members], centres[members])
        return total

    @np.errstate(invalid="ignore", over="ignore")
    def _logits(self, values: Values) -> Floats:
        # Equations that share their slopes share one sum.
        slopes = self.coefficients[:1] if self.family.shares_slopes else self.coefficients
        total = self._sums(values, slopes, self.centres)
        if self.dependencies and self.estimability.checks:
            total[:, self._failed_checks(values) >= 0] = np.nan
        if values.offset is not None:
            total += values.offset
        for variable in self.encoding.variables:
            if isinstance(variable, Factor) and (codes := values.columns[variable.name]).min(initial=0) < 0:
                total[:, codes < 0] = np.nan
        result: Floats = total + self.coefficients[:, :1]
        if np.count_nonzero(np.isfinite(result)) < result.size:
            result[:, ~np.isfinite(result).all(axis=0)] = np.nan
        return result

    def against_rest(self, logits: Floats, label: int) -> tuple[Floats, Floats]:
        """The log-probabilities of one label, and of all the others together."""
        with np.errstate(invalid="ignore"):
            every = self.family.log_probabilities(logits)
            return every[label], np.logaddexp.reduce(np.delete(every, label, axis=0), axis=0)

    def probabilities(self, logits: Floats) -> Floats:
        """(labels, rows)."""
        with np.errstate(invalid="ignore"):
            return np.exp(self.family.log_probabilities(logits))


def _recentred(parameters: Floats, layout: Integers, shift: Floats) -> Floats:
    """Parameters, along the first axis, for centres that have moved by `shift`."""
    result = parameters.copy()
    for equation, intercept in enumerate(layout[:, 0].tolist()):
        result[intercept] += shift.dot(parameters[layout[equation]])
    return result


def _group_sums(matrix: Matrix, slopes: Floats, centres: Floats) -> Floats:
    centred = np.count_nonzero(centres)
    if is_sparse(matrix):
        if not centred:
            result: Floats = (matrix @ slopes.T).T
            return result
        matrix = matrix.toarray()
    values = matrix - centres if centred else matrix
    if len(centres) > _WIDEST_SUM:
        parts = slices(len(centres), _WIDEST_SUM)
        return reduce(np.add, (_row_sums(values[:, part], slopes[:, part]) for part in parts))
    return _row_sums(values, slopes)


def _row_sums(values: Matrix, slopes: Floats) -> Floats:
    """Along contiguous rows that fit its buffer, einsum adds in one order, wherever a row stands."""
    sums: Floats = np.einsum("ij,kj->ki", np.ascontiguousarray(values, float), np.ascontiguousarray(slopes))
    return sums
