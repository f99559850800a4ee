"""`fit`: from a table to a model. The whole method is on this page, and each step names its package."""

from typing import Any, Unpack

from oddsmith.api.model import Model
from oddsmith.base.errors import DataError
from oddsmith.base.keywords import checks_keywords
from oddsmith.dataset.access import SourceOptions, with_labels
from oddsmith.estimators.additive.estimator import additive_estimator
from oddsmith.estimators.bins.estimator import Binned, with_given_bins_counted
from oddsmith.estimators.choose import conditional_estimator, estimator_for
from oddsmith.estimators.fit import threads_for
from oddsmith.estimators.mixed.estimator import mixed_estimator
from oddsmith.family.choose import link_named
from oddsmith.inference.design_errors import suited_to_design
from oddsmith.model.fitted import FittedModel
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare
from oddsmith.sampling.impute import Impute
from oddsmith.solve.penalised.penalties import ElasticNet


@checks_keywords
def fit(
    data: Any,
    target: Any,
    *,
    event: Any = None,
    ordered: Any = None,
    link: str = "logit",
    weights: Any = None,
    cluster: Any = None,
    offset: str | None = None,
    missing: str | Impute | None = None,
    split: Any = None,
    penalty: str | ElasticNet | None = None,
    nodes: int | None = None,
    seed: int = 0,
    **reading: Unpack[SourceOptions],
) -> Model:
    """Fit a logistic model: binary for two labels, multinomial for more, ordinal if they are `ordered`.

    If the rows aren't independent, say so here, once: by `cluster`, by a survey's `weights`, or in the
    formula, as `(1 | site)` for a mixed model or `strata(pair)` for matched sets. Every table, interval,
    split and saved file then obeys.

    Args:
        data: A file, folder or glob; a pandas, Polars, Arrow or Dask frame; or a dense, sparse or Dask
            matrix.
        target: A formula; a column's name, short for `name ~ .`; or the labels themselves.
        event: The label that raises an alarm, where that isn't evident.
        ordered: The labels from lowest to highest, or True for their numeric or declared order.
        link: "logit", "probit" or "cloglog". A multinomial model has only the logit.
        weights: `Frequency(column)` for counts of rows, or `Sampling(column, ...)` for a survey. A bare
            column holds frequencies if they are whole, sampling weights if not, and trials where the label
            is a share of events. An SPSS file's own weight is used unless this is given, or False.
        cluster: The column that says which rows belong together, such as a patient's visits. Errors, tests
            and splits then allow for that. An identifier that repeats is used unless this is given, or False.
        offset: A column that is added to the linear predictor, like `+ offset(column)` in the formula.
        missing: "drop" leaves incomplete rows out; "indicator" keeps them, flagged. By default they are left
            out, unless the formula has `s()` or `bins()`, which learn what a gap means. "impute", or an
            `Impute`, fills the gaps many times over by chained equations, and pools the fits.
        split: Shares for train, validation and test; a `Split`; or a column that gives each row's part.
        penalty: "firth", "ridge", "lasso", "elastic-net", or a `Ridge`, `Lasso` or `ElasticNet`. Without
            one, the fit is by maximum likelihood.
        nodes: Of a mixed model's quadrature: by default, as many as it needs. 1 asks for Laplace's method.
        seed: Of the split and the folds.
        reading: The options of `read`, such as `sheet` and `decimal`, and two more. `stream` is True to
            read the rows a partition at a time and False to hold them; by default their size decides.
            `scheduler` is the address of a Dask cluster, or a Client, whose workers then read the rows.
    """
    # What was asked for. A mistake here is refused before any data are read.
    _refuse_formula_first(data, target)
    data, target = with_labels(data, target)
    spec = FitSpec(target, event, ordered, weights, offset, missing, split, seed, cluster)
    estimator = estimator_for(penalty)
    link_function = link_named(link)

    # dataset/: the table as partitions, whether it is in memory, streamed from disk or on a cluster.
    dataset = spec.open(data, reading)

    # prepare/: find the classes and how the rows were drawn (sampling/), split the rows with each cluster
    # whole, and learn the design matrix X from the training rows.
    # `prepared.engine` holds X, y and the weights, and sums any function over blocks of their rows.
    prepared = prepare(dataset, spec)
    if prepared.encoding.given_bins:
        prepared = prepared.with_engine(with_given_bins_counted(prepared.engine))

    if nodes is not None and not prepared.encoding.random_terms:
        raise _no_use_for(nodes)

    # With imputation, the steps below are taken for each completed table, and their results are pooled.
    if spec.imputation is not None:
        from oddsmith.model.imputed.fitting import fit_imputed

        return Model(fit_imputed(prepared, estimator, link_function, spec.imputation))

    # family/: the likelihood of a row given its linear predictor x b, with its gradient and Hessian.
    family = prepared.family(link_function)

    # If the formula has s() terms, each has a penalty whose strength is estimated. If it has groups, each
    # has an effect of its own, which is integrated or conditioned away.
    if prepared.encoding.is_additive:
        estimator = suited_to_design(additive_estimator(penalty, prepared.encoding), prepared, family)
    elif prepared.encoding.random_terms:
        estimator = mixed_estimator(penalty, nodes)
    elif prepared.encoding.strata:
        estimator = conditional_estimator(penalty)

    # Bins are found from the labels, so finding them is a first step of the estimator.
    if prepared.encoding.searched_bins:
        estimator = Binned(estimator)

    # One pool of threads serves the fit and the passes that its notes take.
    with threads_for(prepared.engine):
        # estimators/: maximise the likelihood, less any penalty, by Newton's method (solve/). Each step is
        # a pass of the engine. The Hessian at the maximum is the information, which gives the errors.
        estimate = estimator.fit(prepared.engine, family)
        if prepared.encoding.is_additive or prepared.encoding.searched_bins:  # What it found has columns too.
            prepared = prepared.with_engine(estimate.problem.engine)

        # model/: the coefficients and their covariance, with notes on all that the user must know. With
        # clusters or a survey, that covariance is a sandwich (inference/). Tests, measures and thresholds
        # are worked out from these rows when they are first asked for.
        return Model(FittedModel.from_fit(prepared, family, estimate))


def _refuse_formula_first(data: Any, target: Any) -> None:
    """R and statsmodels take the formula first."""
    if isinstance(data, str) and "~" in data and hasattr(target, "columns") and len(target.columns) > 1:
        raise DataError(f"The table comes first, and then the formula: od.fit(table, {data!r:.80}).")


def _no_use_for(nodes: object) -> DataError:
    return DataError(
        f"nodes is {nodes!r:.40}, but the formula has no random effects to integrate over. "
        "Add some, as in (1 | patient), or leave nodes out."
    )
