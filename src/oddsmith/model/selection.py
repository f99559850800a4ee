"""From a stepwise search to a model of the chosen terms, on the rows of the full one."""

from collections.abc import Iterator

import numpy as np

from oddsmith.base.records import cached_property, replace
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.notes import StepwiseNote
from oddsmith.estimators.stepwise import ChosenTerms, Stepwise
from oddsmith.family.family import Family
from oddsmith.formula.syntax import Syntax, parse
from oddsmith.inference.equations import Equations
from oddsmith.model.fitted import FittedModel, notes_about
from oddsmith.model.lone_levels import redact_lone_levels
from oddsmith.model.scored import Scored
from oddsmith.model.scoring import score_out_of_fold, score_parts
from oddsmith.model.training import Training
from oddsmith.notes.note import Note
from oddsmith.prepare.prepared import Prepared
from oddsmith.prepare.steps import filled_notes

_FACTOR_CALLS = ("C", "factor", "as.factor")


def select(model: FittedModel, stepwise: Stepwise) -> FittedModel:
    """The model of the terms that the search chooses. A second search starts from the full model again."""
    full = model.training("Stepwise selection")
    if isinstance(full, StepwiseTraining):
        full = full.full
    if model.imputation:
        model.abilities.require(Ability.STEPWISE, "Stepwise selection")
    full_fit = full.estimate()
    full_fit.abilities.after_design(model.setup.design).require(Ability.STEPWISE, "Stepwise selection")
    # A fallback for separation isn't kept, because the chosen terms may not need it.
    if full_fit.separation is None:
        stepwise = replace(stepwise, base=full_fit.estimator)
    chosen = stepwise.search(full_fit)

    fit = stepwise.fit_chosen(full.unchanged_rows().engine, full_fit.problem.family, chosen)
    equations = _equations(fit, model.family, full.rows)
    training = StepwiseTraining(full, stepwise, chosen, fit, equations)
    return FittedModel(
        equations=redact_lone_levels(equations, fit.problem.engine),
        method=fit.method,
        setup=training.rows.setup,
        notes=_notes(full.rows, stepwise, chosen, fit),
        penalty=fit.penalty,
        results=training,
        selection=fit.steps,
    )


class StepwiseTraining(Training):
    """The rows that the `full` model dropped stay out, and each fold chooses its own terms."""

    def __init__(
        self, full: Training, stepwise: Stepwise, chosen: ChosenTerms, fit: Fit, equations: Equations
    ) -> None:
        self.full = full
        self._stepwise = stepwise
        self._chosen = chosen
        self._full_family = full.estimate().problem.family
        setup = replace(full.rows.setup, formula=_formula(full.rows.setup.formula, fit))
        rows = replace(full.rows, encoding=equations.encoding, engine=fit.problem.engine, setup=setup)
        super().__init__(rows, fit, equations)

    @cached_property
    def missed(self) -> None:
        """It is for the full model to say: a column that was left out may only have lacked a curve."""

    def unchanged_rows(self) -> Prepared:
        """The rows, once the full model has checked them."""
        self.full.unchanged_rows()
        return self.rows

    @cached_property
    def _fitted(self) -> Scored:
        scored = score_parts(self.unchanged_rows(), self._equations, ["train"])["train"]
        return scored.rows.unscored_as_in(self.full.scored("train"))

    @cached_property
    def _out_of_fold(self) -> Scored:
        scored = score_out_of_fold(self.full.unchanged_rows(), self.repeat_fit)
        return replace(scored, equations=self._equations)

    def candidates(self) -> Engine:
        """The rows with all the terms of the full model."""
        return self.full.candidates()

    def repeat_fit(self, engine: Engine) -> Equations:
        """Search afresh. If the full model needs ridge on these rows, it takes the terms of all rows."""
        family = self._full_family
        full_fit = self._stepwise.base.fit(engine, family)
        chosen = self._chosen
        if full_fit.abilities.has(Ability.STEPWISE):
            chosen = self._stepwise.search(full_fit)
        return _equations(self._stepwise.fit_chosen(engine, family, chosen), family, self.full.rows)


def _equations(fit: Fit, family: Family, full_rows: Prepared) -> Equations:
    """The chosen terms' equations. A matrix keeps its own encoding, with every column's true range."""
    family = family.with_width(fit.problem.engine.design.encoding.width)
    equations = Equations.of(fit, family, full_rows.labels)
    if full_rows.encoding.matrix is None:
        return equations
    return replace(equations, encoding=full_rows.encoding)


def _notes(full_rows: Prepared, stepwise: Stepwise, chosen: ChosenTerms, fit: Fit) -> tuple[Note, ...]:
    effects = full_rows.encoding.effects
    left_out = tuple(effect.name for place, effect in enumerate(effects) if place not in chosen.places)
    about_fit = notes_about(fit, full_rows.labels)
    if full_rows.encoding.matrix is not None:
        # The columns that were left out would be reported as constant.
        about_fit = [note for note in about_fit if note.kind != "aliased"]
    return (
        StepwiseNote(columns=left_out, criterion=stepwise.criterion),
        *about_fit,
        *(note for note in full_rows.notes if note.kind != "filled"),
        *filled_notes(fit.problem.engine.design.encoding),
    )


def _formula(full_formula: str, fit: Fit) -> str:
    """The formula of the chosen terms, with their calls written as they were."""
    encoding = fit.problem.engine.design.encoding
    outcome, predictors = parse(full_formula)
    calls = list(_calls(predictors))
    written = {str(call): call.typed() for call in calls}
    written |= {call.children[0].text: call.typed() for call in calls if call.text in _FACTOR_CALLS}
    if encoding.matrix is None:
        terms = [
            ":".join(written.get(variable.name, variable.formula_text) for variable in term.variables)
            for term in encoding.terms
        ]
    else:
        terms = encoding.effects_of(np.flatnonzero(fit.problem.kept))
    terms += [call.typed() for call in calls if call.text == "offset"]
    return f"{outcome.typed()} ~ {' + '.join(terms) or 1}"


def _calls(syntax: Syntax) -> Iterator[Syntax]:
    """The outermost calls in a formula."""
    if syntax.kind == "call":
        yield syntax
    else:
        for child in syntax.children:
            yield from _calls(child)
