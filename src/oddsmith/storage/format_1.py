"""Opens model files of format 1, which releases up to 0.2.1 wrote. No other module knows that format.

It differs from today's in these ways:

- The family and the estimator were loose fields, and the link was always the logit.
- Notes, and the grounds of a threshold, were sentences. Notes stay so, as `TextNote`s. The few facts that
  are needed of a threshold's sentences are read from them here.
- A threshold was stated as the probability before any recalibration.
- It didn't give the number of rows in the whole table.
- It had no `dependencies`, so the empty cells of crossed factors are recovered from the covariance.

Opening takes two steps: `decode` rearranges the JSON, and `complete` works on the model that results.
"""

import re
from itertools import product
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import replace
from oddsmith.decision.rules.choice import ChoosingRows
from oddsmith.decision.rules.given import restated
from oddsmith.decision.rules.reasons import Reprint, SavedPromise, SavedReason
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Dependency
from oddsmith.model.fitted import FittedModel
from oddsmith.model.lone_levels import cell_indicator
from oddsmith.notes.note import TextNote
from oddsmith.storage.schema import ModelFile

VERSION = 1

_CHOOSING_ROWS = {
    "out-of-fold scores of the training rows": ChoosingRows(split="train", out_of_fold=True),
    "the fitted rows, which flatter it": ChoosingRows(fitted=True),
    "the validation rows": ChoosingRows(split="validation"),
    "the test rows": ChoosingRows(split="test"),
    "the rows given": ChoosingRows(),
}
_THRESHOLD_IN_REASON = re.compile(
    r"(?:^|(?<=\. )|(?<=from ))(?:logit -?)?\d[\d.e+-]*(?= (?:has|ties|decides|keep|gives) )"
)
# As a share of all the rows' weight. Where inverting the covariance leaves more noise, no cell is found.
_EMPTY = 1e-10


class _Note(Struct):
    kind: str
    columns: tuple[str, ...]
    message: str


class _File(Struct, forbid_unknown_fields=True, kw_only=True):
    """The fields of format 1. A `Raw` one is the same today, so today's schema checks it."""

    format: Raw
    version: Raw
    written_by: Raw
    checksum: str | None = None
    kind: Raw
    method: Raw
    labels: Raw
    setup: Raw
    penalty: Raw
    choice: dict[str, Any] | None
    recalibration: dict[str, Any] | None
    costs: Raw = Raw(b"null")
    selection: Raw = Raw(b"[]")
    notes: tuple[_Note, ...]
    coefficients: Raw
    centres: Raw
    intercept_correction: Raw
    encoding: Raw
    summary: Raw
    covariance: Raw


def decode(text: str) -> ModelFile:
    """A file of format 1 in today's layout."""
    old = msgspec.json.decode(text, type=_File)
    content = msgspec.structs.asdict(old)
    content["family"] = {"kind": content.pop("kind"), "link": "logit", "labels": content.pop("labels")}
    content["estimator"] = {name: content.pop(name) for name in ("method", "penalty", "selection")}
    if old.choice is not None:
        content["choice"] = _choice(old.choice)
    content["notes"] = [
        TextNote(kind=note.kind, columns=note.columns, text=note.message) for note in old.notes
    ]
    file = msgspec.json.decode(msgspec.json.encode(content), type=ModelFile)
    # The nearest that the file has to the size of the whole table is the rows that had a label.
    labelled = sum(split.n + split.unscored for split in file.summary.measures)
    file.setup = replace(file.setup, table_rows=float(labelled))
    return file


def _choice(old: dict[str, Any]) -> dict[str, Any]:
    """A threshold's fields, with facts in place of its three sentences."""
    choice = dict(old)
    choice["basis"] = SavedReason(text=choice.pop("reason"))
    if (guarantee := choice.pop("guarantee", None)) is not None:
        choice["promise"] = SavedPromise(text=guarantee)
    if (chosen_on := choice.pop("chosen_on", None)) is not None:
        choice["rows"] = _CHOOSING_ROWS[chosen_on]
    return choice


def states(guarantee: str, share: float) -> bool:
    """Whether a guarantee's sentence gives this share, as a percentage."""
    percentages = re.findall(r"([0-9]+(?:\.[0-9]+)?)%", guarantee)
    return any(abs(share - float(percentage) / 100) < 1e-4 for percentage in percentages)


def as_stated(model: FittedModel) -> FittedModel:
    """The model whose probabilities the file's threshold was stated in, for checking that threshold."""
    if model.choice is None:
        return model
    return replace(model, recalibration=None)


def complete(model: FittedModel) -> FittedModel:
    """The model with what its file lacked, and with its threshold stated as the probabilities are."""
    equations = replace(model.equations, dependencies=_empty_cells(model.equations))
    choice = model.choice
    if choice is not None and model.recalibration is not None:
        choice = restated(
            replace(choice, basis=_ReasonToRestate(text=choice.reason)), None, model.recalibration
        )
    return replace(model, equations=equations, choice=choice)


class _ReasonToRestate(SavedReason, frozen=True, kw_only=True, tag="text_to_restate"):
    """A reason whose thresholds are probabilities before the recalibration."""

    def reprinted(self, reprint: Reprint) -> Any:
        """The reason with each of those thresholds as it is printed after the recalibration."""
        return SavedReason(text=_THRESHOLD_IN_REASON.sub(lambda found: reprint(found[0]), self.text))


def _empty_cells(equations: Equations) -> tuple[Dependency, ...]:
    """A dependency for each cell that the covariance shows to be empty. Other aliasing stays unexplained.

    The inverse of the covariance is X'WX. Its entry for two indicator columns is the weight of the rows that
    have both, and differences of such weights give each cell's weight, those at a reference level too.
    """
    encoding = equations.encoding
    grids = [
        (term, grid)
        for term in encoding.terms
        if not equations.kept[term.columns].all() and (grid := _grid(encoding, term)) is not None
    ]
    if not grids or (products := _products(equations)) is None:
        return ()
    dependencies = []
    for term, grid in grids:
        empty = np.argwhere(np.abs(_cell_weights(grid, products)) <= _EMPTY * products[0, 0])
        # Each empty cell aliases one column, so more of them would be rounding.
        if len(empty) <= np.count_nonzero(~equations.kept[grid]):
            for cell in empty.tolist():
                indicator = cell_indicator(encoding, dict(zip(term.factors, cell, strict=True)))
                dependencies.append(Dependency(tuple(indicator), tuple(indicator.values())))
    return tuple(each for each in dependencies if not equations.kept[list(each.columns)].all())


def _grid(encoding: Encoding, term: Term) -> Integers | None:
    """For fully crossed factors, the column of each product of their indicators; place 0 leaves one out."""
    if not encoding.intercept or len(term.variables) < 2:
        return None
    if not term.only_factors or any(len(factor.levels) < 2 for factor in term.factors):
        return None
    names = [variable.name for variable in term.variables]
    grid = np.full([len(factor.levels) for factor in term.factors], -1)
    grid.flat[0] = 0
    for margin in encoding.terms:
        own = [variable.name for variable in margin.variables]
        if set(own) <= set(names) and not any(margin.every_level):
            columns = np.arange(margin.columns.start, margin.columns.stop).reshape(margin.widths, order="F")
            place = tuple(slice(1, None) if name in own else 0 for name in names)
            grid[place] = columns.transpose([own.index(name) for name in names if name in own])
    return grid if grid.min() >= 0 else None


def _products(equations: Equations) -> Floats | None:
    """X'WX, with NaN for an aliased column."""
    if equations.covariance is None:
        return None
    layout = equations.family.layout[:, equations.kept]
    free = np.unique(layout)
    covariance = equations.covariance.matrix[np.ix_(free, free)]
    errors = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(errors, errors)
    # Moving a column's parameter in every equation at once weighs each row alike for all columns.
    directions = np.zeros((len(free), layout.shape[1]))
    directions[free.searchsorted(layout), np.arange(layout.shape[1])] = 1
    directions /= errors[:, None]
    try:
        solved = np.linalg.solve(correlations, directions)
    except np.linalg.LinAlgError:
        return None
    products = np.full((len(equations.kept),) * 2, np.nan)
    products[np.ix_(equations.kept, equations.kept)] = directions.T @ solved
    return products


def _cell_weights(grid: Integers, products: Floats) -> Floats:
    """NaN where the covariance doesn't tell."""
    weights = np.full(grid.shape, np.nan)
    for sides in product((True, False), repeat=grid.ndim):
        left = grid[tuple(slice(None) if side else slice(1) for side in sides)]
        right = grid[tuple(slice(1) if side else slice(None) for side in sides)]
        weights = np.fmax(weights, products[left, right])
    for axis in range(grid.ndim):
        along = np.moveaxis(weights, axis, 0)
        along[1:, np.abs(along[0]) <= _EMPTY * products[0, 0]] = 0  # Part of no rows is none.
    for axis in range(grid.ndim):
        along = np.moveaxis(weights, axis, 0)
        along[0] -= along[1:].sum(axis=0)
    return weights
