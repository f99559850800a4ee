"""From a stepwise search to a model of the chosen terms, on the rows of the full one."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import FitError
from oddsmith.base.words import listed, option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.estimate import Fit, Penalty, estimate
from oddsmith.estimators.stepwise import Chosen, Search, columns_of, with_terms
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.syntax import Node, parse, quoted
from oddsmith.formula.terms.variables import Group, Number, Variable
from oddsmith.inference.equations import Equations, family_of
from oddsmith.inference.term_tests import effect_table, whole_model_table
from oddsmith.inference.unbounded import Unbounded
from oddsmith.model import notes
from oddsmith.model.lone_levels import without_lone_rows
from oddsmith.model.model import Model
from oddsmith.model.scored import Scored
from oddsmith.model.training import Training
from oddsmith.notes.note import Note, TextNote
from oddsmith.prepare.rows import FittedRows


def select(model: Model, search: Search) -> Model:
    full = model.training("Stepwise selection")
    if isinstance(full, Selected):
        full = full.full
    if (found := full.estimate()).information is None:
        raise FitError(
            f"Stepwise selection compares unpenalised fits, and this model was fitted by {found.method}. "
            f"To choose terms with a penalty, use {option('penalty', 'lasso')}."
        )
    chosen, path = search.run(found)
    source = Selected(
        full, search, chosen, "firth" if found.method == "firth" and not found.separation else None
    )
    kept, encoding = source.found, source.rows.encoding
    remarks = [
        _selection_note(full.rows.encoding, search, chosen),
        *(note for note in notes.about_estimate(kept, model.labels) if not _is_bare(encoding, note)),
        *(note for note in full.rows.notes if note.kind != "filled"),
        *notes.filled(encoding),
    ]
    shown = without_lone_rows(source.equations, kept.problem.engine)
    return Model(shown, kept.method, source.rows.setup, tuple(remarks), kept.penalty, source, selection=path)


def _is_bare(encoding: Encoding, note: Note) -> bool:
    """A matrix keeps the columns that were left out, and they would be reported as constant."""
    return note.kind == "aliased" and _matrix_of(encoding) is not None


def _matrix_of(encoding: Encoding) -> Group | None:
    return next((group for group, _ in encoding.groups if group.bare), None)


def _selection_note(full: Encoding, search: Search, chosen: Chosen) -> Note:
    dropped = [effect.name for place, effect in enumerate(full.effects) if place not in chosen]
    return TextNote(
        kind="selection",
        columns=tuple(dropped),
        text=f"Terms were chosen stepwise by {'AICc' if search.criterion == 'aicc' else 'BIC'}, which left "
        f"out {listed(dropped) or 'none'}. The same rows chose and fitted them, so standard errors and "
        "p-values would flatter the model, and there are none. Judge it on held-out rows.",
    )


class Selected(Training):
    """The rows that the full model dropped stay out, and each fold chooses its own terms."""

    def __init__(self, full: Training, search: Search, chosen: Chosen, penalty: Penalty) -> None:
        self.full, self._search, self._chosen, self._penalty = full, search, chosen, penalty
        self.found, self.equations = self._fit(full.unchanged_rows().engine, chosen)
        super().__init__(_narrowed(full.rows, self.found, self.equations), self.found, self.equations)

    def unchanged_rows(self) -> FittedRows:
        self.full.unchanged_rows()
        return self.rows

    def _fit(self, engine: Engine, chosen: Chosen) -> tuple[Fit, Equations]:
        rows = self.full.rows
        encoding = fitted = rows.encoding
        if (matrix := _matrix_of(encoding)) is None:
            encoding = fitted = with_terms(encoding, chosen)
        else:
            # New rows will have all of a matrix's columns, so those left out stay, and pass for constants.
            high = np.where(columns_of(encoding, chosen)[1:], matrix.high, matrix.low)
            narrow = Group(matrix.name, matrix.shape, matrix.low, tuple(high.tolist()), bare=True)
            fitted = replace(encoding, variables=(narrow,))
        family = family_of(rows.kind, encoding.width, len(rows.labels))
        found = estimate(engine.restricted(fitted), family, self._penalty)
        if matrix is not None and found.information is None:
            raise FitError(f"The chosen columns separate the labels. Fit with {option('penalty', 'lasso')}.")
        return found, replace(Equations.of(found, family, rows.labels), encoding=encoding, covariance=None)

    @cached_property
    def _fitted(self) -> Scored:
        scored = self.unchanged_rows().scored("train", self.equations)
        complete = ~np.isnan(self.full.scored("train").logits[0])
        return replace(scored, logits=np.where(complete, scored.logits, np.nan))

    @cached_property
    def _out_of_fold(self) -> Scored:
        family = self.full.estimate().problem.family

        def refit(engine: Engine) -> Equations:
            whole = estimate(engine, family, self._penalty)
            return self._fit(
                engine, self._chosen if whole.information is None else self._search.run(whole)[0]
            )[1]

        return replace(self.full.unchanged_rows().out_of_fold(refit), equations=self.equations)

    @cached_property
    def effects(self) -> pl.DataFrame:
        return effect_table(replace(self.estimate(), information=None))

    @cached_property
    def whole_model(self) -> pl.DataFrame:
        untested = {name: pl.lit(None, pl.Float64) for name in ("statistic", "p_value")}
        return whole_model_table(self.estimate()).with_columns(**untested)

    @cached_property
    def profile(self) -> Floats | None:
        return None

    @cached_property
    def unbounded(self) -> Unbounded | None:
        return None


def _narrowed(rows: FittedRows, found: Fit, equations: Equations) -> FittedRows:
    narrowed = copy(rows)
    narrowed.encoding, narrowed.engine = equations.encoding, found.problem.engine
    narrowed.setup = replace(rows.setup, formula=_formula(rows.setup.formula, found))
    return narrowed


def _formula(full: str, found: Fit) -> str:
    """The chosen terms, with factors and offsets written as they were."""
    encoding, (left, right) = found.problem.engine.design.encoding, parse(full)
    calls = list(_calls(right))
    factors = {
        call.children[0].text: str(call) for call in calls if call.text in ("C", "factor", "as.factor")
    }

    def spelt(variable: Variable) -> str:
        if isinstance(variable, Number) and (variable.curve or not isinstance(variable.expression, Column)):
            return variable.name
        return factors.get(variable.name) or quoted(variable.name)

    terms = [":".join(map(spelt, term.variables)) for term in encoding.terms]
    if _matrix_of(encoding) is not None:
        terms = encoding.effects_of(np.flatnonzero(found.problem.kept))
    terms += [str(call) for call in calls if call.text == "offset"]
    return f"{left} ~ {' + '.join(terms) or 1}"


def _calls(node: Node) -> Iterator[Node]:
    if node.kind == "call":
        yield node
    else:
        for child in node.children:
            yield from _calls(child)
