"""What a model file keeps of a covariance that follows a design or is pooled, beside its matrix."""

import math
import zlib

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.estimators.covariance import BIAS_REDUCED, KINDS, MODEL_BASED, Covariance, Satterthwaite
from oddsmith.estimators.imputation.rubin import Between
from oddsmith.sampling.impute import MOST_IMPUTATIONS
from oddsmith.storage.checks import require


class StoredSatterthwaite(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A `Satterthwaite`. Its arrays are sums over all clusters, kept as little-endian doubles in base64.

    `variability` is only the upper triangle.
    """

    root: bytes
    alone: bytes = b""
    expectation: bytes = b""
    variability: bytes | None = None
    parameter_df: bytes | None = None
    joint_df: tuple[tuple[tuple[int, ...], float], ...] = ()

    @classmethod
    def of(cls, satterthwaite: Satterthwaite) -> "StoredSatterthwaite":
        """Packed."""
        variability = satterthwaite.variability
        parameter_df = satterthwaite.parameter_df
        return cls(
            root=_packed(satterthwaite.root),
            alone=_packed(satterthwaite.alone),
            expectation=_packed(satterthwaite.expectation),
            variability=None
            if variability is None
            else _packed(variability[np.triu_indices(len(variability))]),
            parameter_df=None if parameter_df is None else _packed(parameter_df),
            joint_df=satterthwaite.joint_df,
        )

    def unpacked(self, size: int) -> Satterthwaite:
        """For a model of so many parameters. Raises a `ValueError` if an array has another size."""
        root = _unpacked(self.root, -1, size)
        free = len(root)
        _require(0 < free <= size and (self.variability is None) != (self.parameter_df is None))
        alone = _unpacked(self.alone, -1, free)
        if self.variability is None:
            parameter_df = _unpacked(self.parameter_df or b"", size)
            _require(bool((parameter_df >= 1).all()) and all(df >= 1 for _, df in self.joint_df))
            return Satterthwaite(root, np.empty((0, 0)), None, alone, parameter_df, self.joint_df)

        entries = math.comb(free + 1, 2)
        triangle = _unpacked(self.variability, math.comb(entries + 1, 2))
        variability = np.empty((entries, entries))
        first, second = np.triu_indices(entries)
        variability[first, second] = variability[second, first] = triangle
        return Satterthwaite(root, _unpacked(self.expectation, free, free), variability, alone)


class StoredErrors(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The kind of a covariance, and its degrees of freedom. Null means that it has none left.

    A pooled one has the lower triangle of its part that lies `between` so many `imputations`.
    """

    kind: str
    df: float | None
    satterthwaite: StoredSatterthwaite | None = None
    between: bytes | None = None
    imputations: int = 0

    @classmethod
    def of(cls, covariance: Covariance | None) -> "StoredErrors | None":
        """None for the model's own covariance, of which the matrix says everything."""
        if covariance is None or (covariance.kind == MODEL_BASED and covariance.between is None):
            return None
        satterthwaite = covariance.satterthwaite
        between = covariance.between
        return cls(
            covariance.kind,
            None if math.isnan(covariance.df) else float(covariance.df),
            None if satterthwaite is None else StoredSatterthwaite.of(satterthwaite),
            None if between is None else _packed(between.matrix[np.tril_indices(len(between.matrix))]),
            0 if between is None else between.imputations,
        )

    def applied_to(self, covariance: Covariance | None) -> Covariance:
        """The covariance that has this one's matrix. Raises a `ValueError` if they can't belong together."""
        _require(covariance is not None and self.kind in KINDS and (self.df is None or self.df > 0))
        _require((self.kind == BIAS_REDUCED) == (self.satterthwaite is not None))
        assert covariance is not None
        stored = self.satterthwaite
        return replace(
            covariance,
            df=math.nan if self.df is None else self.df,
            kind=self.kind,
            satterthwaite=None if stored is None else stored.unpacked(len(covariance.matrix)),
            between=self._between(covariance.matrix),
        )

    def _between(self, total: Floats) -> Between | None:
        if self.between is None:
            _require(not self.imputations)
            return None
        first, second = np.tril_indices(len(total))
        matrix = np.empty_like(total)
        matrix[first, second] = matrix[second, first] = _unpacked(self.between, len(first))
        _require(2 <= self.imputations <= MOST_IMPUTATIONS)
        _require(bool(((matrix.diagonal() >= 0) & (matrix.diagonal() <= total.diagonal())).all()))
        return Between(matrix, self.imputations)


def compressed(matrix: Floats) -> bytes:
    """The lower triangle's doubles, through zlib: every first byte, then every second, and so on.

    Nothing is lost. An additive model's covariances are short, so that most of those bytes are zeros.
    """
    doubles = np.frombuffer(_packed(matrix[np.tri(len(matrix), dtype=bool)]), np.uint8).reshape(-1, 8)
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(doubles.T.tobytes()) + compressor.flush()


def decompressed(packed: bytes, size: int) -> Floats:
    """The symmetric matrix. Raises a `ValueError` unless it has this size."""
    count = math.comb(size + 1, 2)
    decompressor = zlib.decompressobj()
    try:
        planes = decompressor.decompress(packed, 8 * count + 1)
    except zlib.error:
        planes = b""
    require(len(planes) == 8 * count and decompressor.eof, "covariance")
    triangle = np.frombuffer(np.frombuffer(planes, np.uint8).reshape(8, -1).T.tobytes(), "<f8")
    matrix = np.empty((size, size))
    is_lower = np.tri(size, dtype=bool)
    matrix[is_lower] = matrix.T[is_lower] = triangle
    return matrix


def _packed(values: Floats) -> bytes:
    return values.astype("<f8").tobytes()


def _unpacked(packed: bytes, *shape: int) -> Floats:
    cells = math.prod(shape)
    _require(len(packed) == 8 * cells if cells > 0 else len(packed) % (8 * -cells) == 0)
    values = np.frombuffer(packed, "<f8").astype(float).reshape(shape)
    _require(bool(np.isfinite(values).all()))
    return values


def _require(is_valid: bool) -> None:
    require(is_valid, "degrees of freedom")
