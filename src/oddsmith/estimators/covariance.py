"""The covariance of a fit's parameters, and Wald's inference from it."""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base import distributions
from oddsmith.base.arguments import share
from oddsmith.base.arrays import Flags, Floats, Integers, slices
from oddsmith.base.records import replace
from oddsmith.estimators.imputation.rubin import Between, barnard_rubin_df

# What `Covariance.kind` may be.
MODEL_BASED = "model"
BIAS_REDUCED = "CR2"
PLAIN_CLUSTERED = "CR1"
SURVEY = "survey"
KINDS = (MODEL_BASED, "HC0", "HC1", "HC3", BIAS_REDUCED, PLAIN_CLUSTERED, SURVEY)

# A contrast isn't tested if more than this share of its variance rests on clusters that stand alone.
_MOST_ALONE = 0.01
_BLOCK_CELLS = 2**20


class Satterthwaite(Struct, frozen=True):
    """How much a clustered covariance would vary from sample to sample, which sets its degrees of freedom.

    It is described in whitened coordinates, where the model's own covariance is the identity. A contrast's
    degrees of freedom are those of the chi-square that has the mean and variance of its estimated variance.

    Attributes:
        root: (whitened, parameters). It whitens a contrast.
        expectation: (whitened, whitened), the mean of the estimated covariance.
        variability: the covariance among the entries of its upper triangle. None if there are too many.
        alone: (directions, whitened), those that a single cluster determines.
        parameter_df: each parameter's degrees of freedom, where `variability` is None.
        joint_df: the same for the parameters of each term, and of the whole model.
    """

    root: Floats
    expectation: Floats
    variability: Floats | None
    alone: Floats
    parameter_df: Floats | None = None
    joint_df: tuple[tuple[tuple[int, ...], float], ...] = ()

    def df(self, contrasts: Floats) -> Floats:
        """For each row of `contrasts`, which has a weight for every parameter."""
        if self.variability is None:
            return self._df_from_parameters(contrasts)
        first, second = np.triu_indices(len(self.root))
        result = np.empty(len(contrasts))
        for part in slices(len(contrasts), max(_BLOCK_CELLS // max(len(first), 1), 1)):
            whitened = contrasts[part] @ self.root.T
            products = whitened[:, first] * whitened[:, second] * np.where(first == second, 1, 2)
            means = np.vecdot(whitened @ self.expectation, whitened)
            result[part] = _ratio(2 * means**2, np.vecdot(products @ self.variability, products))
        return result

    def _df_from_parameters(self, contrasts: Floats) -> Floats:
        """Exact for one parameter. For several, their harmonic mean, weighted by their parts of the variance.

        That is the fewest degrees of freedom that a sum of their estimated variances could have.
        """
        assert self.parameter_df is not None
        parts = contrasts**2 * np.vecdot(self.root.T, self.root.T)
        return _ratio(parts.sum(axis=1), parts @ np.nan_to_num(1 / self.parameter_df))

    def wishart_df(self, contrasts: Floats, parameters: tuple[int, ...]) -> float:
        """Those of the Wishart with the same total variance, for a joint test of some `parameters`.

        This is Pustejovsky and Tipton's (2018) HTZ.
        """
        if self.variability is None:
            assert self.parameter_df is not None
            return dict(self.joint_df).get(parameters, float(self.parameter_df[list(parameters)].min()))
        basis, _ = np.linalg.qr(self.root @ contrasts.T)
        means, axes = np.linalg.eigh(basis.T @ self.expectation @ basis)
        if means[0] <= 0:
            return math.nan
        basis = basis @ axes / np.sqrt(means)
        first, second = np.triu_indices(len(basis))
        products = basis[first, :, None] * basis[second, None, :]
        products = (products + products.swapaxes(1, 2)) * np.where(first == second, 0.5, 1)[:, None, None]
        products = products.reshape(len(first), -1)
        total = np.sum(products * (self.variability @ products))
        return float(_ratio(np.array(len(contrasts) * (len(contrasts) + 1.0)), np.array(total)))

    def rests_on_one_cluster(self, contrasts: Floats) -> Flags:
        """Which contrasts have a variance that no comparison of clusters can estimate."""
        if not len(self.alone):
            return np.zeros(len(contrasts), dtype=bool)
        whitened = contrasts @ self.root.T
        parts = whitened @ self.alone.T
        return np.asarray(np.vecdot(parts, parts) > _MOST_ALONE * np.vecdot(whitened, whitened))


def _ratio(numerators: Floats, denominators: Floats) -> Floats:
    """Degrees of freedom. A variance that doesn't vary has infinitely many, and none has under 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominators <= 0, np.inf, np.maximum(numerators / denominators, 1.0))


class Covariance(Struct, frozen=True):
    """The parameters' covariance, with the distribution of an estimate divided by its standard error.

    Attributes:
        matrix: (parameters, parameters). A parameter that wasn't estimated has a row and column of zeros.
        df: the degrees of freedom of Student's t. While they are infinite, the distribution is the normal.
            NaN means that there are none left, so that nothing can be tested.
        kind: one of `KINDS`.
        satterthwaite: gives each contrast degrees of freedom of its own, in place of `df`.
        between: the part of the matrix that lies between imputations, if it is pooled. The degrees of
            freedom above are then those of the complete data, and `df_of` reduces them.
    """

    matrix: Floats
    df: float = math.inf
    kind: str = MODEL_BASED
    satterthwaite: Satterthwaite | None = None
    between: Between | None = None

    @property
    def standard_errors(self) -> Floats:
        """One for each parameter."""
        errors: Floats = np.sqrt(self.matrix.diagonal())
        return errors

    @property
    def is_design_based(self) -> bool:
        """Whether it is one of those that a model with clusters or sampling weights has by default."""
        return self.kind in (BIAS_REDUCED, PLAIN_CLUSTERED, SURVEY)

    @property
    def has_one_df(self) -> bool:
        """Whether `df` serves every contrast."""
        return self.satterthwaite is None and self.between is None

    @property
    def within(self) -> Floats:
        """The matrix, without any part that lies between imputations."""
        return self.matrix if self.between is None else self.matrix - self.between.matrix

    def df_of(self, contrasts: Floats) -> Floats:
        """The degrees of freedom for testing each row of `contrasts`. NaN if it can't be tested."""
        df = self._complete_df_of(contrasts)
        if self.between is None:
            return df
        return barnard_rubin_df(self.between.shares(contrasts, self.matrix), self.between.imputations, df)

    def _complete_df_of(self, contrasts: Floats) -> Floats:
        if self.satterthwaite is None:
            return np.full(len(contrasts), self.df)
        is_alone = self.satterthwaite.rests_on_one_cluster(contrasts)
        return np.where(is_alone, np.nan, self.satterthwaite.df(contrasts))

    def critical_value(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches on each side, with `df`."""
        return float(critical_values(level, np.array([self.df]))[0])

    def recentred(self, layout: Integers, shift: Floats) -> "Covariance":
        """For columns whose centres have moved by `shift`."""

        def shifted(matrix: Floats) -> Floats:
            return recentred(recentred(matrix, layout, shift).T, layout, shift)

        satterthwaite = self.satterthwaite
        if satterthwaite is not None:
            # In the order that a loaded model has, so that both give the same bits.
            root = np.ascontiguousarray(recentred(satterthwaite.root.T, layout, shift).T)
            satterthwaite = replace(satterthwaite, root=root)
        between = self.between and replace(self.between, matrix=shifted(self.between.matrix))
        return replace(self, matrix=shifted(self.matrix), satterthwaite=satterthwaite, between=between)


def p_values(statistics: Floats, df: Floats | None) -> Floats:
    """The two-sided p-values of Student's t. Without `df`, those of the normal."""
    if df is None or np.isinf(df).all():
        return distributions.normal_p(statistics)
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(statistics)))


def critical_values(level: float, df: Floats) -> Floats:
    """How many standard errors a two-sided interval reaches on each side, for each of `df`."""
    if np.isinf(df).all():
        return np.full(len(df), distributions.critical_value(level))
    from scipy.special import stdtrit

    return np.asarray(stdtrit(df, (1 + share(level, "level", 0.95)) / 2))


def recentred(parameters: Floats, layout: Integers, shift: Floats) -> Floats:
    """Parameters, along the first axis, for columns whose centres have moved by `shift`."""
    result = parameters.copy()
    for equation in layout:
        result[equation[0]] += shift.dot(parameters[equation])
    return result
