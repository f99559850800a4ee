"""The layout of a model file, as structures that check it while it is decoded.

These structures, and all those that they hold, are the format. Every later release must open a released
file, so there are three ways to change it:

- A new part, such as a sampling design, is a new field with a default. Fields at their defaults aren't
  written, so the files of models without that part stay as they were.
- A new kind of family, estimator, term or note is a record with a new tag. The tags are the fields `kind`,
  `method`, `type` and `note`.
- Anything else needs a new `VERSION`, and a migration like `format_1`.

An earlier release refuses a part that it doesn't know, since it would predict wrongly without it.
tests/model/saved keeps files of each version.
"""

from collections.abc import Container

from msgspec import Struct

from oddsmith.columns.outcome.labels import Label
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.cost_matrix import CostMatrix
from oddsmith.estimators.choose import ESTIMATORS
from oddsmith.estimators.criteria import Move
from oddsmith.family.choose import FAMILIES, LINKS
from oddsmith.formula.bins.points import PointScale
from oddsmith.formula.encoding import RandomTerm
from oddsmith.formula.expressions import Expression
from oddsmith.formula.smooth.pairs import Pair
from oddsmith.formula.smooth.repeats import Repeats
from oddsmith.formula.terms.kinds import SavedVariable
from oddsmith.formula.terms.number import Number
from oddsmith.inference.estimability import Dependency
from oddsmith.prepare.plan import Setup
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.storage.covariance import StoredErrors
from oddsmith.storage.notes import AnyNote
from oddsmith.storage.summary import StoredSummary

FORMAT = "oddsmith model"
VERSION = 2


class _Part(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A part of the file, which has no unknown fields and leaves out those at their defaults."""


class FileHeader(Struct):
    """The fields that every version of the format has. They say how to read the rest."""

    format: str = ""
    version: int = 0
    written_by: str = ""
    checksum: str | None = None


class StoredFamily(_Part):
    """The kind of model, the name of its link, and the outcome's labels in order."""

    kind: str
    link: str
    labels: tuple[Label, ...]

    def __post_init__(self) -> None:
        _require_known(self.kind, FAMILIES, "kind of model")
        _require_known(self.link, LINKS, "link")


class StoredEstimator(_Part):
    """How the coefficients were estimated, with any penalty and the moves of any stepwise search."""

    method: str
    penalty: ElasticNet | None = None
    selection: tuple[Move, ...] = ()

    def __post_init__(self) -> None:
        _require_known(self.method, ESTIMATORS, "method")


def _require_known(tag: str, known: Container[str], subject: str) -> None:
    if tag not in known:
        raise ValueError(f"Unknown {subject} {tag!r:.40}")


class StoredEncoding(_Part):
    """How a table's columns become the model's: the arguments of an `Encoding`."""

    variables: tuple[SavedVariable, ...]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offset: Expression | None = None
    inner_columns: tuple[Number, ...] = ()
    random_terms: tuple[RandomTerm, ...] = ()
    strata: tuple[str, ...] = ()
    points: PointScale | None = None
    pairs: tuple[Pair, ...] = ()
    most_pairs: int = 0
    repeats: tuple[Repeats, ...] = ()


class StoredEffects(_Part):
    """The estimates for one of the encoding's `random_terms`.

    Attributes:
        covariance: of a group's effects, as the lower triangle by rows.
        effects: for each of the term's columns, every group's effect in the order of the groups.
        std_errors: the same for their conditional standard deviations.
        weights: each group's rows in the fit. One without any counts as new.
    """

    covariance: list[list[float]]
    effects: list[list[float]]
    std_errors: list[list[float]]
    weights: list[float]


class ModelFile(_Part, kw_only=True):
    """A whole model file, in the order in which it is written.

    Attributes:
        checksum: of everything else. A file without one opens, with a note, if it agrees with itself.
        coefficients: each column's name, and its number in each equation. Null is an aliased column.
        centres: by column number, the centres that aren't zero.
        intercept_correction: what predictions add to the intercept after Firth's method.
        dependencies: how the aliased columns follow from the others.
        covariance: the lower triangle, by rows. In a large one each row is little-endian doubles in base64.
            An additive model's is one text: see `storage.covariance.compressed`.
        errors: the kind of a covariance that follows a design, and its degrees of freedom.
        random_effects: those of a mixed model, term by term.
    """

    format: str
    version: int
    written_by: str
    checksum: str | None = None
    family: StoredFamily
    estimator: StoredEstimator
    setup: Setup
    choice: Choice | None = None
    recalibration: Recalibration | None = None
    costs: CostMatrix | None = None
    notes: tuple[AnyNote, ...]
    coefficients: list[tuple[str, list[float | None]]]
    centres: dict[int, float] = {}
    intercept_correction: float = 0.0
    dependencies: tuple[Dependency, ...] = ()
    encoding: StoredEncoding
    summary: StoredSummary
    covariance: list[list[float] | bytes] | bytes | None = None
    errors: StoredErrors | None = None
    random_effects: tuple[StoredEffects, ...] = ()
