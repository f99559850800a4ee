"""`FitSpec`: what a fit is told about its rows, checked before any data are read."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np

from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.records import cached_property
from oddsmith.base.words import option
from oddsmith.columns.convert.pandas_index import check_aligned, repeated_index_levels, with_index
from oddsmith.columns.options import ReadOptions
from oddsmith.dataset.access import SourceOptions, open_dataset
from oddsmith.dataset.dataset import Dataset
from oddsmith.formula.expand import DOT, has_dot, learns_gaps, names_in
from oddsmith.formula.grouped_syntax import is_bar, is_strata
from oddsmith.formula.syntax import Syntax, parse
from oddsmith.sampling.declarations import Frequency, Sampling, column_or_array
from oddsmith.sampling.impute import Impute
from oddsmith.sampling.splits import Split

Reading = TypeVar("Reading", bound=ReadOptions)

_NOT_ARRAYS = str | bool | Split | None


@dataclass(frozen=True)
class FitSpec:
    """The arguments of `fit` that concern the rows. Any column may be a name or an array."""

    target: Any
    event: Any = None
    ordered: Any = None
    weights: Any = None
    offset: str | None = None
    missing: Any = None
    split: Any = None
    seed: int = 0
    cluster: Any = None
    imputation: Impute | None = None

    def __post_init__(self) -> None:
        if self.missing is None:
            keeps_gaps = self.has_formula and learns_gaps(self.sides[1])
            object.__setattr__(self, "missing", "indicator" if keeps_gaps else "drop")
        if isinstance(self.missing, Impute):
            object.__setattr__(self, "imputation", self.missing)
            object.__setattr__(self, "missing", "impute")
        if self.missing not in ("drop", "indicator", "impute"):
            raise DataError(
                f"missing is {self.missing!r:.60}. Use {option('missing', 'drop')} to leave incomplete rows "
                f"out, {option('missing', 'indicator')} to flag them, or {option('missing', 'impute')}."
            )
        if self.missing == "impute":
            object.__setattr__(self, "imputation", self.imputation or Impute())
            if self.has_formula:
                _check_imputable(self.sides[1])
        if self.offset is not None and not isinstance(self.offset, str):
            raise DataError(
                "offset must name a column, so that new rows can bring their own. Add it to the table."
            )
        if self.weights is True:
            raise DataError("weights is True. Name the column of weights, or give one for each row.")
        object.__setattr__(self, "split", _read_split(self.split))
        object.__setattr__(self, "target", _number_as_name(self.target))
        object.__setattr__(self, "weights", _number_as_name(self.weights))
        object.__setattr__(self, "cluster", _read_cluster(self.cluster, self.survey))

    @property
    def survey(self) -> Sampling | None:
        """The survey's design, if one is declared."""
        return self.weights if isinstance(self.weights, Sampling) else None

    @property
    def split_is_given(self) -> bool:
        """Whether the user marks each row's part."""
        return not isinstance(self.split, Split | None)

    @property
    def is_ordered(self) -> bool:
        """Whether the labels are said to have an order."""
        return self.ordered is not None and self.ordered is not False

    @property
    def has_formula(self) -> bool:
        """Whether the target is a formula, and not a column's name or the labels themselves."""
        return isinstance(self.target, str) and "~" in self.target

    @cached_property
    def sides(self) -> tuple[Syntax | None, Syntax]:
        """The formula's left and right sides. Labels that are given as an array have no left side."""
        left: Syntax | None = None
        right = DOT
        if self.has_formula:
            left, right = parse(self.target)
        elif isinstance(self.target, str):
            left = Syntax("name", self.target)
        if self.offset is not None:
            offset = Syntax("call", "offset", (Syntax("name", self.offset),))
            right = Syntax("chain", "", (right, offset), ("+",))
        return left, right

    @cached_property
    def _by_role(self) -> dict[str, Any]:
        """What is given to weigh, group or split the rows, whether as a name or an array."""
        given = {"weights": self.weights, "split": self.split, "cluster": self.cluster}
        if isinstance(self.weights, Frequency):
            given["weights"] = self.weights.column
        if (survey := self.survey) is not None:
            given |= {"weights": survey.weights, "strata": survey.strata}
            if not isinstance(survey.population, Real):
                given["population"] = survey.population
        if isinstance(self.split, Split):
            given |= {"subject": self.split.by, "time": self.split.time}
        return given

    @cached_property
    def roles(self) -> dict[str, str]:
        """By role, the single columns that are named to weigh, group or split the rows."""
        return {role: name for role, name in self._by_role.items() if isinstance(name, str)}

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """By role, whatever comes beside the table with a value for each row."""
        given = {"labels": self.target, **self._by_role}
        if (survey := self.survey) is not None:
            given["domain"] = survey.domain
            if not isinstance(survey.replicates, tuple):
                given["replicates"] = survey.replicates
        return {role: each for role, each in given.items() if not isinstance(each, _NOT_ARRAYS)}

    def columns(self) -> set[str] | None:
        """The columns that the fit will use, or None if that is all of them."""
        _, right = self.sides
        has_prefix = self.survey is not None and self.survey.has_replicate_prefix
        return None if has_dot(right) or has_prefix else self._named_columns()

    def open(self, data: Any, options: SourceOptions) -> Dataset:
        """The data as a Dataset, with the columns that the fit will use and the arrays beside them."""
        return open_dataset(self.ready(data), self.reading(options), self.columns(), self.arrays)

    def reading(self, options: Reading) -> Reading:
        """The user's options for reading, with the columns that name clusters, strata or groups."""
        names = _grouping_names(self.sides[1])
        names.update(self.roles[role] for role in ("cluster", "strata", "subject") if role in self.roles)
        return cast(Reading, {**options, "group_columns": tuple(sorted(names))}) if names else options

    def ready(self, data: Any) -> Any:
        """The data, with as columns the levels of a pandas index that are named or may be the cluster."""
        check_aligned({"data": data, **self.arrays})
        if isinstance(data, np.ndarray):
            return data
        repeated = repeated_index_levels(data) if self.cluster is None else set()
        return with_index(data, self._named_columns() | repeated)

    def _named_columns(self) -> set[str]:
        left, right = self.sides
        names = {*names_in(right), *names_in(left or DOT), *self.roles.values()}
        if self.imputation is not None:
            names.update(self.imputation.auxiliary)
        return names if self.survey is None else names | self.survey.named_columns


def _grouping_names(node: Syntax) -> set[str]:
    """The names after a bar, or in strata()."""
    if is_bar(node):
        return names_in(node.children[1])
    return names_in(node) if is_strata(node) else set().union(*map(_grouping_names, node.children))


def _check_imputable(right: Syntax) -> None:
    """Refuse the terms that an imputation couldn't respect."""
    if learns_gaps(right):
        raise FormulaError(
            "Imputation can't respect s() or bins(), whose shapes would differ from one completed table to "
            "the next. For a curve, use a spline such as ns(age, 4). Or leave out "
            f"{option('missing', 'impute')}, and these terms learn what a missing value means."
        )
    if groups := sorted(_grouping_names(right)):
        raise FormulaError(
            f"Imputation can't respect the random effects or matched sets of {groups[0]}. Leave that term "
            f"out and use {option('cluster', groups[0])}, or else use {option('missing', 'drop')}."
        )


def _read_cluster(cluster: Any, survey: Sampling | None) -> Any:
    """The clusters, wherever they are declared: a name, an array, False for none, or None for the default."""
    if survey is not None and survey.cluster is not None:
        is_same = isinstance(cluster, str) and isinstance(survey.cluster, str) and cluster == survey.cluster
        if not (cluster is None or is_same or cluster is survey.cluster):
            raise DataError("The clusters are declared twice: in od.Sampling, and as cluster. Keep one.")
        cluster = survey.cluster
    if cluster is False:
        return cluster
    if (
        isinstance(cluster, list | tuple)
        and 0 < len(cluster) <= 3
        and all(isinstance(x, str) for x in cluster)
    ):
        if len(cluster) == 1:
            return cluster[0]
        raise DataError(
            f"The clusters are {cluster!r:.60}, and errors allow for one level of them. Name the column of "
            "the largest, or of the first stage of sampling. For groups that cross, use a mixed model."
        )
    return column_or_array(cluster, "The clusters")


def _number_as_name(given: Any) -> Any:
    """Pandas numbers the columns of a table without a header."""
    return str(given) if type(given) is int else given


def _read_split(split: Any) -> Any:
    """Shares become a Split. A column's name, or an array that marks each row's part, stays as it is."""
    if isinstance(split, int | float):
        raise DataError(
            f"The split is {split!r}. Give a share for each part, as in {option('split', (60, 20, 20))}."
        )
    if isinstance(split, str):
        are_shares = "/" in split and not any(map(str.isalpha, split))
    else:
        are_shares = isinstance(split, tuple | list | np.ndarray) and len(split) <= 4
    return Split(split) if are_shares else split
