"""`Frequency` and `Sampling`: how a user says what the weights mean. Each is checked as it is made."""

import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, get_args

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed, option
from oddsmith.sampling.design import LonelyRule, ReplicateMethod
from oddsmith.sampling.domain import domain_columns

_METHODS: dict[str, str] = {name.lower(): name for name in get_args(ReplicateMethod)} | {
    "successivedifference": "SDR",
    "successivedifferences": "SDR",
    "acs": "SDR",
}
_LONELY_RULES: dict[str, str] = {name: name for name in get_args(LonelyRule)} | {
    "error": "fail",
    "centre": "adjust",
    "center": "adjust",
    "certain": "certainty",
}


@dataclass(frozen=True, eq=False)
class Frequency:
    """Weights that count: a row of weight 3 is three rows, in estimates, errors and splits alike.

    `column` is a column's name, or an array with a value for each row.
    """

    column: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "column", column_or_array(self.column, "The frequencies"))
        if self.column is None:
            raise DataError('The frequencies are None. Name their column, as in od.Frequency("n").')


@dataclass(frozen=True, eq=False)
class Sampling:
    """A survey's design. Its weights say whom a row stands for, so their scale changes nothing.

    Errors come from Taylor's linearisation over the first stage's units, or else from the `replicates`.
    Where a column is named, an array with a value for each row will do too.

    Attributes:
        weights: The column of sampling weights, or None if they are equal.
        strata: The column of strata.
        cluster: The column of primary sampling units. One name in two strata is two units.
        population: For the finite correction: the column of each stratum's number of units, or of the
            share of them that was sampled. One number stands for every stratum.
        replicates: The columns of replicate weights, or the start that their names share, such as "repwt"
            for repwt1, repwt2... They are whole weights, and not multipliers of `weights`.
        method: How those were made: "BRR", "Fay", "JK1", "JK2", "JKn", "bootstrap" or "SDR", for successive
            differences. "jackknife" is JKn if there are strata, and else JK1.
        domain: The rows to analyse: a column of true and false, or a condition such as "age >= 18". The
            other rows still count in the design, which they wouldn't if they were removed from the table.
        lonely: For a stratum with one unit: "fail"; "adjust", to centre it at the mean of all units;
            "average", to give it the other strata's mean variance; or "certainty", to give it none.
        rho: Fay's coefficient.
        scale: What multiplies the replicates' sum of squares, in place of the method's own number.
        replicate_scales: What multiplies each replicate's square.
        mse: Whether those squares are about the full sample's estimate, and not the replicates' mean.
    """

    weights: Any = None
    _: KW_ONLY
    strata: Any = None
    cluster: Any = None
    population: Any = None
    replicates: Any = None
    method: str | None = None
    domain: Any = None
    lonely: str = "fail"
    rho: float | None = None
    scale: float | None = None
    replicate_scales: Sequence[float] | None = None
    mse: bool = False

    def __post_init__(self) -> None:
        subjects = {"weights": "The weights", "strata": "The strata", "domain": "The domain"}
        for name, subject in subjects.items():
            self._set(name, column_or_array(getattr(self, name), subject))
        if self.cluster is not False:
            self._set("cluster", column_or_array(self.cluster, "The clusters"))
        if _is_number(self.population):
            _check_positive("population", self.population)
        else:
            self._set("population", column_or_array(self.population, "The population"))
        self._set("lonely", _word("lonely", self.lonely, _LONELY_RULES, get_args(LonelyRule)))
        if self.replicates is None:
            self._refuse_replicate_options()
        else:
            self._read_replicate_options()

    @property
    def named_columns(self) -> set[str]:
        """The columns that it may read, besides any replicates that are named by a prefix."""
        given = (self.weights, self.strata, self.cluster, self.population)
        names = {name for name in given if isinstance(name, str)}
        names.update(domain_columns(self.domain) if isinstance(self.domain, str) else ())
        names.update(self.replicates if isinstance(self.replicates, tuple) else ())
        return names

    @property
    def has_replicate_prefix(self) -> bool:
        """Whether the table's own names must be searched for the replicates."""
        return isinstance(self.replicates, str)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _refuse_replicate_options(self) -> None:
        for name in ("method", "rho", "scale", "replicate_scales", "mse"):
            value = getattr(self, name)
            if value is not None and value is not False:
                raise DataError(
                    f"{name} is about replicate weights, and there are none. Name their columns, as in "
                    f"{option('replicates', 'repwt')}, or leave {name} out."
                )

    def _read_replicate_options(self) -> None:
        if not isinstance(self.replicates, str):
            self._set("replicates", _names_or_matrix(self.replicates))
        methods = get_args(ReplicateMethod)
        if self.method is None:
            raise DataError(
                "Replicate weights need their method, which the survey's guide gives: "
                f"{listed(methods, most=7, joiner='or')}. For example, {option('method', 'BRR')}."
            )
        jackknife = {"jackknife": "JK1" if self.strata is None else "JKn"}
        self._set("method", _word("method", self.method, _METHODS | jackknife, methods))
        if self.method == "BRR" and self.rho:
            self._set("method", "Fay")
        if self.method == "Fay" and not (_is_number(self.rho) and 0 <= (self.rho or 0) < 1):
            raise DataError(
                f"Fay's method needs its coefficient, from 0 to below 1, and rho is {self.rho!r:.40}. "
                f"The survey's guide gives it: often {option('rho', 0.5)}."
            )
        if self.method != "Fay" and self.rho:
            raise DataError(f"rho is Fay's coefficient, and the method is {self.method}. Leave rho out.")
        if self.scale is not None:
            _check_positive("scale", self.scale)
        if self.replicate_scales is not None:
            self._set("replicate_scales", _read_scales(self.replicate_scales))


def column_or_array(given: Any, subject: str) -> Any:
    """A column's name, an array, or None. Pandas numbers the columns of a table without a header."""
    if type(given) is int:
        return str(given)
    if given is None or isinstance(given, str):
        return given
    is_array = hasattr(given, "__len__") or hasattr(given, "shape")
    if not is_array or _is_number(given) or isinstance(given, dict | set):
        raise DataError(f"{subject} can't be {given!r:.60}. Name a column, or give a value for each row.")
    return given


def _names_or_matrix(replicates: Any) -> Any:
    """A tuple of columns' names, or else what has a row for each row of the table."""
    shape = getattr(replicates, "shape", None)
    if shape is not None and len(shape) == 2:
        count = shape[1]
    elif hasattr(replicates, "__iter__") and all(isinstance(name, str) for name in replicates):
        replicates = tuple(map(str, replicates))
        count = len(replicates)
        if len(set(replicates)) < count:
            raise DataError("The replicates name a column twice. Name each once.")
    else:
        raise DataError(
            f"The replicates can't be {replicates!r:.60}. List their columns, give the start of their "
            "names, or give a matrix with a column for each."
        )
    if count < 2:
        raise DataError(f"A variance needs at least 2 replicates, and there are {count}. Give them all.")
    return replicates


def _word(name: str, given: Any, meanings: dict[str, str], shown: Sequence[str]) -> str:
    """The standard spelling of an option's value."""
    key = re.sub(r"[\s_-]", "", given.lower()) if isinstance(given, str) else ""
    if key not in meanings:
        raise DataError(f"{name} is {given!r:.60}. Use {listed(shown, most=7, joiner='or')}.")
    return meanings[key]


def _read_scales(given: Any) -> tuple[float, ...]:
    try:
        scales = (float(given),) if _is_number(given) else tuple(map(float, given))
    except (TypeError, ValueError):
        scales = ()
    if not scales or not all(0 <= scale < math.inf for scale in scales):
        raise DataError(f"replicate_scales is {given!r:.60}. Give a number from 0 for each replicate.")
    return scales


def _is_number(given: Any) -> bool:
    return isinstance(given, Real) and not isinstance(given, bool)


def _check_positive(name: str, given: Any) -> None:
    if not (_is_number(given) and 0 < given < math.inf):
        raise DataError(f"{name} is {given!r:.60}. Give a number above 0.")
