"""`Impute`: how a fit is to impute its missing values."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from oddsmith.base.arguments import flattened, whole_number
from oddsmith.base.errors import DataError

MOST_IMPUTATIONS = 1000
MOST_ITERATIONS = 1000


@dataclass(frozen=True)
class Impute:
    """Multiple imputation by chained equations, as in `od.fit(..., missing=od.Impute(50))`.

    Attributes:
        imputations: How many completed tables are fitted and pooled.
        iterations: How often each table's chain visits every incomplete column. By default from 5
            to 60: more where much is missing, or where correlated columns are missing together.
        auxiliary: Columns outside the formula that help to predict the missing values, or which are missing.
    """

    imputations: int = 20
    _: KW_ONLY
    iterations: int | None = None
    auxiliary: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        imputations = whole_number(self.imputations, "The number of imputations", 2, MOST_IMPUTATIONS)
        object.__setattr__(self, "imputations", imputations)
        if self.iterations is not None:
            iterations = whole_number(self.iterations, "The number of iterations", 1, MOST_ITERATIONS)
            object.__setattr__(self, "iterations", iterations)
        names = flattened([self.auxiliary])
        if not all(isinstance(name, str) for name in names):
            raise DataError(f"auxiliary is {self.auxiliary!r:.60}. Give the names of columns of the table.")
        object.__setattr__(self, "auxiliary", tuple(dict.fromkeys(names)))
