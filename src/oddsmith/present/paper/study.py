"""`Study`: a model and what its authors asked for, with the results that several parts of a paper share."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.records import cached_property
from oddsmith.columns.levels import value_name
from oddsmith.decision.scores import LabelledScores
from oddsmith.estimators.abilities import Ability
from oddsmith.formula.encoding import Term
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.inference.effects.inputs import inputs_of
from oddsmith.inference.effects.steps import Step
from oddsmith.inference.study.characteristics import Characteristics
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.model.study.completed_scores import completed_scores
from oddsmith.model.study.crude_and_adjusted import crude_and_adjusted
from oddsmith.model.study.flow import flow_table
from oddsmith.model.study.options import PaperOptions
from oddsmith.model.study.ratios import adjusted_ratios, is_indicator
from oddsmith.model.study.rows import (
    characteristics_of,
    labels_of,
    outcome_column,
    predictors,
    rows_with_columns,
)
from oddsmith.model.validation.optimism import validate
from oddsmith.present.changes import Changes, MarginalEffects, OddsRatios, changes_of
from oddsmith.present.contrasts import round_steps
from oddsmith.present.evidence import Evidence
from oddsmith.present.paper.words import series
from oddsmith.present.term_tests import term_test_of

_CALL_OF_A_COLUMN = re.compile(r"(?P<function>\w+)\(`?(?P<column>[^`]+?)`?\)")
_RESAMPLES = 200
_MOST_VALIDATED = 20_000_000  # Rows times the square of the coefficients.


class Study(Struct, frozen=True, dict=True):
    """`data` is a further labelled table on which to judge the model."""

    model: FittedModel
    options: PaperOptions
    data: Any = None

    # Names.

    @cached_property
    def variable_labels(self) -> Mapping[str, str]:
        """Those of the source, under those that were given."""
        return labels_of(self.model, self.options.get("variable_labels"))

    def label(self, column: str) -> str:
        """What readers know a column as."""
        return self.variable_labels.get(column, column)

    def name(self, column: str) -> str:
        """The same for a sentence: "Age" for "Age, years", unless another label starts alike."""
        short = self.label(column).partition(", ")[0]
        is_shared = self._starts_of_labels[short] > 1
        return short if column in self.variable_labels and not is_shared else self.label(column)

    @cached_property
    def _starts_of_labels(self) -> Counter[str]:
        columns = {*self.model.equations.encoding.source_columns, *self.model.setup.response}
        return Counter(self.label(column).partition(", ")[0] for column in columns)

    def names(self, columns: Iterable[str]) -> str:
        """Several, as a phrase."""
        return series(list(map(self.name, columns)))

    def variable_name(self, variable: Variable) -> str:
        """A column, or a curve in one, goes by that column's name. So does one in log() or the like."""
        if isinstance(variable, Number) and variable.column is not None:
            return self.name(variable.column.name)
        call = _CALL_OF_A_COLUMN.fullmatch(variable.name)
        if call and call["column"] in self.variable_labels and variable.name not in self.variable_labels:
            return f"{call['function']}({self.name(call['column'])})"
        return self.name(variable.name)

    def term_name(self, term: Term) -> str:
        """An interaction is its variables with a times sign between."""
        if term.has_repeats:
            return f"{self.variable_name(term.variables[0])}, repeated values"
        return " \N{MULTIPLICATION SIGN} ".join(map(self.variable_name, term.variables))

    def setting(self, text: str) -> str:
        """Where a ratio holds other columns, such as "sex = F, age = 43.9142", in a reader's words."""
        for name, column in inputs_of(self.model.equations.encoding).items():
            held = f"{name} = "
            wording = f"{self.label(name)} = "
            if column.factor is None and not column.is_time and not is_indicator(column):
                mean = f"{held}{column.shown(column.typical)}"
                rounded = f"{wording}{column.shown(column.typical, 3)} (mean)"
                text = f", {text},".replace(f", {mean},", f", {rounded},")[2:-1]
            text = f", {text}".replace(f", {held}", f", {wording}")[2:]
        return text

    @property
    def outcome(self) -> str:
        """The outcome's name."""
        return self.name(outcome_column(self.model))

    @property
    def event(self) -> str:
        """As in "Died = yes". Counts of events, from cbind(), go by their column."""
        if len(self.model.setup.response) == 2:
            return self.outcome
        return f"{self.outcome} = {value_name(self.model.event)}"

    # What the model can give.

    @property
    def has_errors(self) -> bool:
        """Whether there are intervals and tests."""
        return self.model.abilities.has(Ability.STANDARD_ERRORS)

    @property
    def has_probabilities(self) -> bool:
        """Whether there are predictions."""
        return self.model.abilities.has(Ability.PROBABILITIES)

    @property
    def is_judged(self) -> bool:
        """Whether its performance is shown. A mixed model's own rows gave the effects that predict them."""
        has_held_out = len(self.model.parts) > 1 or self.data is not None
        return self.has_probabilities and (has_held_out or not self.model.is_mixed)

    @property
    def has_marginal_effects(self) -> bool:
        """Whether those stand in place of odds ratios."""
        return not self.model.link.is_logit and isinstance(self.changes, MarginalEffects)

    @property
    def shows_crude(self) -> bool:
        """With one predictor, the crude ratios are the model's own."""
        return self.crude_and_adjusted is not None and self.is_adjusted

    @property
    def is_adjusted(self) -> bool:
        """Whether there are several predictors, so that each is adjusted for others."""
        return len(predictors(self.model)) > 1 or bool(self.model.equations.encoding.groups)

    @cached_property
    def why_no_columns(self) -> str:
        """The reason that the predictors can't be described or fitted one at a time, or "" if they can."""
        try:
            rows_with_columns(self.model, "A table of characteristics or of crude ratios")
        except (FitError, LimitError) as error:
            return str(error)
        return ""

    @property
    def has_columns(self) -> bool:
        """Whether the rows are at hand, with columns to describe."""
        return self.model.has_rows and not self.why_no_columns and bool(predictors(self.model))

    @property
    def interval(self) -> str:
        """The kind of the adjusted ratios' intervals."""
        return self.options.get("interval") or statistics.default_interval(self.model)

    # Results.

    @cached_property
    def evidence(self) -> Evidence:
        """The labelled rows that it can be judged on."""
        return Evidence(self.model, self.data, out_of_fold=False)

    @cached_property
    def scores(self) -> dict[str, LabelledScores]:
        """The event's, in each set that is judged. Imputed training rows have none, but for the complete."""
        if not self.is_judged or self.model.event is None:
            return {}
        is_imputed = self.model.imputation is not None
        return {
            split: each
            for split, each in self.evidence.scores().items()
            if not (is_imputed and split == "train")
        }

    @property
    def draws_completed_tables(self) -> bool:
        """Whether its curves are of the completed tables, because only imputed training rows are at hand."""
        model = self.model
        return model.imputation is not None and model.has_rows and model.event is not None and not self.scores

    @cached_property
    def drawn_scores(self) -> dict[str, LabelledScores]:
        """The scores behind the ROC, calibration and decision curves."""
        return {"train": completed_scores(self.model)} if self.draws_completed_tables else self.scores

    @cached_property
    def flow(self) -> pl.DataFrame | None:
        """The flow of rows, unless the model has parted from them."""
        return flow_table(self.model) if self.model.has_rows else None

    @cached_property
    def characteristics(self) -> Characteristics | None:
        """The predictors by the outcome, or by the one that was asked for."""
        by = self.options.get("by")
        if not self.has_columns and by is None:
            return None
        return characteristics_of(self.model, by, self.options.get("variable_labels"))

    @cached_property
    def described(self) -> pl.DataFrame | None:
        """The table of those characteristics, if it has any rows."""
        if self.characteristics is None or not self.characteristics.tallies:
            return None
        return self.characteristics.table(self.options.get("medians"))

    @cached_property
    def crude_and_adjusted(self) -> pl.DataFrame | None:
        """With its facts, if the model has rows, odds ratios and errors."""
        if not (self.has_columns and self.has_errors and self.model.link.is_logit):
            return None
        return crude_and_adjusted(
            self.model,
            self._steps,
            interval=self.options.get("interval"),
            variable_labels=self.options.get("variable_labels"),
            with_facts=True,
        )

    @cached_property
    def changes(self) -> Changes:
        """The adjusted effects by themselves, which every model has."""
        model = self.model
        if not model.link.is_logit:
            return changes_of(model, steps=self.options.get("steps"))
        return OddsRatios(model, adjusted_ratios(model, self._steps, self.options.get("interval")))

    @cached_property
    def term_tests(self) -> pl.DataFrame | None:
        """The test of each term, if some term has several coefficients or is an interaction."""
        if term_test_of(self.model) is None:
            return None
        effects = self.model.effects()
        has_interaction = any(len(term.variables) > 1 for term in self.model.equations.encoding.terms)
        return effects if has_interaction or (effects["df"] > 1).any() else None

    @property
    def _steps(self) -> Mapping[str, Step]:
        given = self.options.get("steps") or {}
        if not isinstance(given, Mapping):
            raise DataError(f'steps is {given!r:.60}. Give columns and their steps, as in {{"age": 10}}.')
        return {**round_steps(self.model), **given}

    @cached_property
    def resamples(self) -> int:
        """How many the bootstrap is to draw. Unasked, it validates only where that is needed and quick."""
        asked = self.options.get("validate")
        if asked is not None:
            return _RESAMPLES if asked is True else asked
        model = self.model
        if not self.has_columns or len(model.parts) > 1 or self.data is not None or model.event is None:
            return 0
        is_plain = model.method == "mle" and not model.selection and model.results.unbounded is None
        is_plain &= not model.equations.encoding.searched_bins and model.imputation is None
        cells = model.training("Validation").rows.case_count * model.family.size**2
        return _RESAMPLES if is_plain and cells <= _MOST_VALIDATED else 0

    @cached_property
    def validation(self) -> pl.DataFrame | None:
        """The measures that were corrected for optimism, if any were."""
        if not self.resamples:
            return None
        try:
            return validate(self.model, self.resamples, self.model.setup.seed)
        except (FitError, LimitError):
            if self.options.get("validate"):
                raise
            return None

    @cached_property
    def exposures(self) -> dict[str, Sequence[Any] | None]:
        """The columns whose adjusted risks were asked for, each with any values to compare."""
        asked = self.options.get("risks") or {}
        if isinstance(asked, Mapping):
            return dict(asked)
        return dict.fromkeys(asked if isinstance(asked, list | tuple) else [str(asked)])
