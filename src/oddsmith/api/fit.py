"""`fit`: from a table to a model."""

from dataclasses import replace
from typing import Any, Unpack

from oddsmith.api.model import Model
from oddsmith.base.errors import DataError
from oddsmith.base.keywords import checks_keywords
from oddsmith.columns.frames import index_of, is_dask
from oddsmith.columns.table import Table
from oddsmith.dataset.access import SourceOptions, open_data, with_labels
from oddsmith.estimators.estimate import Penalty, estimate, threads_for
from oddsmith.family.choose import family_for, link_named
from oddsmith.family.family import Family
from oddsmith.family.link import Link
from oddsmith.model.fitted import FittedModel
from oddsmith.prepare.memory_rows import MemoryRows
from oddsmith.prepare.plan import FitSpec
from oddsmith.prepare.rows import FittedRows
from oddsmith.solve.penalised.penalties import ElasticNet, Lasso, Ridge


@checks_keywords
def fit(
    data: Any,
    target: Any,
    *,
    event: Any = None,
    ordered: Any = None,
    link: str = "logit",
    weights: Any = None,
    offset: str | None = None,
    missing: str = "drop",
    split: Any = None,
    penalty: str | ElasticNet | None = None,
    seed: int = 0,
    **reading: Unpack[SourceOptions],
) -> Model:
    """Fit a logistic model: binary for two labels, multinomial for more, ordinal if they are `ordered`.

    data: a file, folder or glob; a pandas, Polars, Arrow or Dask frame; or a dense, sparse or Dask matrix.
    target: a formula; a column's name, short for `name ~ .`; or the labels themselves.
    event: the label that raises an alarm, where that isn't evident.
    ordered: the labels from lowest to highest, or True for their numeric or declared order.
    link: "logit", "probit" or "cloglog". A multinomial model has only the first.
    weights: a column of frequencies, or of trials where the label is a share of events. An SPSS file's own
        weight is used unless this is given, or False.
    offset: a column that is added to the logit, like `+ offset(column)` in the formula.
    missing: "drop" leaves incomplete rows out; "indicator" keeps them, flagged.
    split: shares for train, validation and test; a `Split`; or a column that gives each row's part.
    penalty: "firth", "ridge", "lasso", "elastic-net", or a `Ridge`, `Lasso` or `ElasticNet`.
    stream: True to read the rows piece by piece, False to hold them; by default their size decides.
    scheduler: the address of a Dask cluster, or a Client, whose workers then read the rows.
    reading: the options of `read`, such as `sheet` and `decimal`.
    """
    if isinstance(data, str) and "~" in data and len(getattr(target, "columns", ())) > 1:
        raise DataError(f"The table comes first, and then the formula: od.fit(table, {data!r:.80}).")
    spec = FitSpec(target, event, ordered, weights, offset, missing, split, seed)
    chosen = read_penalty(penalty)
    chosen_link = link_named(link)
    rows = open_rows(data, spec, reading)
    family = family_of_rows(rows, chosen_link)
    with threads_for(rows.engine):
        found = estimate(rows.engine, family, chosen)
        return Model(FittedModel.from_fit(rows, family, found))


def open_rows(data: Any, spec: FitSpec, options: SourceOptions) -> FittedRows:
    """The training rows, in memory or in pieces, with their encoding."""
    if is_dask(spec.target):
        data, target = with_labels(data, spec.target)
        spec = replace(spec, target=target)
    found = open_data(spec.ready(data), options, spec.columns(), spec.arrays)
    rows: FittedRows
    if isinstance(found, Table):
        rows = MemoryRows(found, spec)
    else:
        from oddsmith.prepare.partitioned_rows import PartitionedRows

        rows = PartitionedRows(found, spec)
    rows.index = index_of(data, *spec.arrays.values())
    return rows


def family_of_rows(rows: FittedRows, link: Link) -> Family:
    return family_for(
        len(rows.labels),
        rows.encoding.width,
        is_ordered=rows.kind == "ordinal",
        link=link,
        has_intercept=rows.encoding.intercept,
        has_offset=rows.encoding.offset is not None,
    )


def read_penalty(penalty: object) -> Penalty:
    if penalty is None or isinstance(penalty, ElasticNet):
        return penalty
    named: dict[str, Penalty] = {
        "none": None,
        "firth": "firth",
        "ridge": Ridge(),
        "lasso": Lasso(),
        "elasticnet": ElasticNet(),
    }
    name = "".join(filter(str.isalnum, str(penalty).lower()))
    if name not in named:
        raise DataError(f'The penalty is {penalty!r:.60}. Use "firth", "ridge", "lasso" or "elastic-net".')
    return named[name]
