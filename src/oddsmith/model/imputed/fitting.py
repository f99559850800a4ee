"""From rows with gaps to a pooled model: impute them, fit each completed table, and pool the fits."""

from collections.abc import Iterator, Sequence

import numpy as np

from oddsmith.base.errors import DataError, FitError
from oddsmith.base.progress import announce, unheard
from oddsmith.base.records import replace
from oddsmith.base.threads import own_threads
from oddsmith.base.words import option
from oddsmith.columns.levels import value_name
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.firth import Firth
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.estimators.imputation.chains import impute
from oddsmith.estimators.imputation.checks import check_imputable, counts_error
from oddsmith.estimators.imputation.gaps import ObservedRows
from oddsmith.estimators.imputation.iterations import usual_iterations
from oddsmith.estimators.imputation.notes import ImputedNote
from oddsmith.family.family import Family
from oddsmith.family.link import Link
from oddsmith.model.fitted import FittedModel
from oddsmith.model.imputed.pooling import CompletedFit
from oddsmith.model.imputed.training import ImputedTraining, PooledTraining
from oddsmith.model.training import Training
from oddsmith.notes.note import Note
from oddsmith.prepare.gaps import Donors, as_observed, completed
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.impute import Impute
from oddsmith.sampling.splits import check_seed


@own_threads()
def fit_imputed(prepared: Prepared, estimator: Estimator, link: Link, request: Impute) -> FittedModel:
    """The pooled model of rows that were `prepared` with their gaps. Without any, it is an ordinary fit."""
    _require_standard_errors(estimator)
    check_seed(prepared.setup.seed)
    rows = as_observed(prepared)
    family = rows.family(link)
    whole = rows.partitions.whole()
    auxiliary = _auxiliary_columns(rows, request)
    observed = ObservedRows.of(rows, whole.training, family, auxiliary)
    gaps = [column for column in observed.incomplete if column.name in rows.encoding.required_columns]
    if not gaps:
        rows = completed(rows, {})
        return FittedModel.from_fit(rows, family, estimator.fit(rows.engine, family))
    if whole.cases.grouped:
        raise counts_error(gaps[0].name)
    check_imputable(observed, rows.encoding, [value_name(label) for label in rows.labels])

    record = ImputedNote(
        columns=tuple(column.name for column in gaps),
        rows=len(np.unique(np.concatenate([column.gaps for column in gaps]))),
        counts=tuple(len(column.gaps) for column in gaps),
        methods=tuple(column.method for column in gaps),
        imputations=request.imputations,
        iterations=request.iterations or usual_iterations(observed),
        auxiliary=auxiliary,
    )
    announce("Imputing")
    donors = impute(observed, record.imputations, record.iterations, rows.setup.seed)
    return fit_completed(rows, donors, family, estimator, record)


def fit_completed(
    rows: Prepared, donors: Sequence[Donors], family: Family, estimator: Estimator, record: ImputedNote
) -> FittedModel:
    """Fit the table that each imputation's donors complete, and pool the fits."""
    announce("Fitting the completed tables")
    training_only = replace(rows, part_sizes={"train": rows.part_sizes["train"]}, notes=())
    first: tuple[FittedModel, Fit] | None = None
    fits = []
    notes: dict[tuple[type[Note], tuple[str, ...]], Note] = {}
    for each in donors:
        model, fit = _fit_one(completed(training_only, each), family, estimator)
        fits.append(CompletedFit.of(fit, model.equations))
        first = first or (model, fit)
        if fit.method != first[1].method:
            # Only some tables are separated. One method must serve them all, and Firth's does.
            pooled = fit_completed(rows, donors, family, Firth(), record)
            causes = [note for note in (*first[0].notes, *model.notes) if note.kind == "separation"]
            return replace(pooled, notes=(*causes[:1], *pooled.notes))
        for note in model.notes:
            notes.setdefault((type(note), note.columns), note)

    assert first is not None
    training = ImputedTraining(rows, first[1], fits, donors, estimator, record)
    all_notes = (*notes.values(), record, *rows.notes)
    return replace(first[0], equations=training.equations, notes=all_notes, results=training)


def _fit_one(rows: Prepared, family: Family, estimator: Estimator) -> tuple[FittedModel, Fit]:
    with unheard():
        fit = estimator.fit(rows.engine, family)
        return FittedModel.from_fit(rows, family, fit), fit


def completed_models(training: Training) -> Iterator[FittedModel]:
    """The ordinary model of each completed table. Each is fitted again when its turn comes."""
    assert isinstance(training, ImputedTraining)
    for rows in training.completed_rows():
        yield _fit_one(rows, training.equations.family, training.estimator)[0]


def pooled_model(first: FittedModel, fits: Sequence[CompletedFit]) -> FittedModel:
    """The model that pools these fits, for its estimates and tests. `first` is the model of one of them."""
    own = first.training("Pooling")
    training = PooledTraining(own.rows, own.estimate(), fits)
    return replace(first, equations=training.equations, results=training)


def _require_standard_errors(estimator: Estimator) -> None:
    if not estimator.abilities.has(Ability.STANDARD_ERRORS):
        raise FitError(
            f"Imputation pools standard errors, and a fit by {estimator.title} has none. Leave out the "
            f"penalty or, for a model that is to score incomplete rows, use {option('missing', 'indicator')}."
        )


def _auxiliary_columns(rows: Prepared, request: Impute) -> tuple[str, ...]:
    """As the table spells them, without those that the formula has already."""
    table = rows.dataset.head
    names = dict.fromkeys(table.find(name, "the imputation") for name in request.auxiliary)
    if clash := names.keys() & set(rows.setup.response):
        raise DataError(
            f"{clash.pop()} is the outcome, which imputation always uses. Leave it out of auxiliary."
        )
    read = {name for variable in rows.encoding.variables for name in variable.source_columns}
    return tuple(name for name in names if name not in read)
