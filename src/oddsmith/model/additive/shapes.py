"""The shapes of a model's terms, fresh or loaded."""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.arguments import share
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.words import listed
from oddsmith.formula.term import Term
from oddsmith.inference.additive.overlap import readings
from oddsmith.inference.additive.shapes import Shape, shape_of, shaped_terms
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.fitted import FittedModel


def shapes_of(
    model: FittedModel, only: str | Sequence[str] | None = None, level: float = USUAL_LEVEL
) -> list[Shape]:
    """Of every term that can be read alone, or of those that `only` names, by their term or their column."""
    level = share(level, "level", USUAL_LEVEL)
    equations = model.equations
    terms = shaped_terms(equations.encoding)
    if not terms:
        raise FitError(
            f"No term of {model.formula:.80} has a shape of its own: a group of columns has none, and nor "
            "have terms that interact. See the coefficients or the odds ratios instead."
        )
    if only is not None:
        names = only if isinstance(only, list | tuple) and only else [only]
        terms = list({term.name: term for name in names for term in _named(terms, name)}.values())
    average = model.average_row("A shape")
    means = {term.name: own for term, own in zip(equations.encoding.terms, average.terms, strict=True)}
    size = equations.family.size
    unbounded = model.results.unbounded
    moving = np.zeros(size, dtype=bool) if unbounded is None else unbounded.moving(size)
    shared = readings(equations.encoding, average)
    return [
        shape_of(equations, term, means[term.name], shared.get(term.name), level, moving) for term in terms
    ]


def _named(terms: list[Term], name: object) -> list[Term]:
    """The term of this name, or else the column's own terms."""
    found = [term for term in terms if term.name == name] or [
        term for term in terms if len(term.variables) == 1 and term.variables[0].source_columns == [name]
    ]
    if not found:
        known = listed([term.name for term in terms], joiner="or")
        raise DataError(f"No term with a shape is called {name!r:.60}. Give its column, or {known}.")
    return found
