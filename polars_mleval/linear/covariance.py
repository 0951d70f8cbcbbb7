"""The covariance of a fit's coefficients, and the tests that follow from it."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from polars_mleval.inference.distributions import chi2_p_value, f_p_value
from polars_mleval.kernels.segments import Array
from polars_mleval.linear import sandwich
from polars_mleval.linear.degrees import LEVERAGE_OF_ONE, Units
from polars_mleval.linear.dispersion import Dispersion, dispersion
from polars_mleval.linear.fitted import Fitted

Vcov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2"]

OF_CLUSTERS = ("CR2", "CR1", "HC0", "HC1")
_POWERS = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}
# With this many rows per coefficient, a negative binomial's theta can be taken as known.
_ROWS_FOR_THETA = 20


class Test(NamedTuple):
    """An F test, or a chi-squared test where `df_error` is infinite."""

    df: Array
    statistic: Array
    p_value: Array
    df_error: Array

    @classmethod
    def of(cls, chi_squared: Array, df: Array, df_error: Array) -> "Test":
        chi_squared = np.where((df > 0) & np.isfinite(chi_squared), chi_squared, np.nan)
        chi_squared = np.where(df_error > 0, np.maximum(chi_squared, 0), np.nan)
        is_f = np.isfinite(df_error)
        statistic, p_value = np.where(is_f, chi_squared / df, chi_squared), np.empty(len(df))
        if is_f.any():
            p_value[is_f] = f_p_value(statistic[is_f], df[is_f], df_error[is_f])
        if not is_f.all():
            p_value[~is_f] = chi2_p_value(statistic[~is_f], df[~is_f])
        return cls(df.astype(float), statistic, p_value, df_error)

    def where(self, keep: Array, other: "Test") -> "Test":
        return Test(*(np.where(keep, *pair) for pair in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance is W M W', where W is the solution's `whitening` and M is `middle`."""

    middle: Array
    # The degrees of freedom of its tests, unless `units` gives each its own; infinite for z tests.
    df: Array
    dispersion: Dispersion
    # The groups whose covariance is a sandwich, and what kind that is.
    is_robust: Array
    name: str = "classical"
    caveats: list[tuple[Array, str]] = field(default_factory=list)
    clusters: Array | None = None
    units: Units | None = None

    @property
    def floor(self) -> Array:
        """A variance below this share of the unscaled one is 0 but for rounding."""
        return 1e-12 * self.dispersion.scale

    @property
    def is_too_small(self) -> Array:
        """Whether classical errors were asked for, though the data are overdispersed."""
        return np.asarray(self.dispersion.is_excessive & ~self.is_robust)

    @property
    def is_for_dispersion(self) -> Array:
        """Whether the errors are robust only because the data may be overdispersed."""
        is_default = self.units is not None and self.clusters is None
        return np.asarray(self.dispersion.is_doubtful & is_default)

    def errors(self, directions: Array) -> tuple[Array, Array]:
        """For each group and whitened direction, the standard error and its degrees of freedom."""
        variances = ((directions @ self.middle) * directions).sum(axis=-1)
        df = np.broadcast_to(self.df[:, None], variances.shape)
        if self.units is not None:
            df = np.where(self.is_robust[:, None], self.units.singly(directions), df)
        is_known = (variances >= self.floor[:, None] * (directions**2).sum(axis=-1)) & (df > 0)
        return np.sqrt(np.where(is_known, variances, np.nan)), np.where(is_known, df, np.nan)

    def test(self, basis: Array, effects: Array) -> Test:
        """Wald's test that the effects are 0 along orthonormal rows. Rows of 0 do not count."""
        is_used, estimates = np.asarray(basis.any(axis=2)), (basis @ effects[..., None])[..., 0]
        rank = is_used.sum(axis=1)
        if not self.is_robust.any() or not basis.size:
            return Test.of((estimates**2).sum(axis=1) / self.dispersion.scale, rank, self.df)
        variances = np.nan_to_num(basis @ self.middle @ basis.mT)
        size = abs(variances).max(axis=(1, 2))
        variances += size[:, None, None] * ~is_used[:, None] * np.eye(basis.shape[1])
        values, vectors = np.linalg.eigh(variances)
        chi_squared = ((estimates[:, None] @ vectors)[:, 0] ** 2 / values).sum(axis=1)
        chi_squared[~(values[:, 0] > np.maximum(1e-12 * size, self.floor))] = np.nan
        plain = Test.of(chi_squared, rank, self.df)
        if self.units is None:
            return plain
        df = self.units.jointly(basis, rank)
        hotelling = Test.of(chi_squared * (df - rank + 1) / df, rank, df - rank + 1)
        return hotelling.where(self.is_robust, plain)


def covariance(fitted: Fitted, vcov: Vcov | None) -> Covariance:
    """Without a `vcov`, the kind that holds for these data."""
    spread, inputs = dispersion(fitted), fitted.data.reader.inputs
    df = np.full(len(fitted.n), np.inf)
    if fitted.family.estimates_dispersion:
        df = np.where(fitted.df_residual > 0, fitted.df_residual, np.nan)
    middle = spread.scale[:, None, None] * np.eye(fitted.solution.aliased.shape[1])
    classical = Covariance(middle, df, spread, np.zeros(len(df), bool))
    if "cluster" in inputs:
        return _clustered(fitted, classical, vcov or "CR2")
    if vcov is not None:
        return classical if vcov == "classical" else _heteroskedastic(fitted, classical, vcov)
    if fitted.theta is not None:
        classical = replace(classical, df=_allowing_for_theta(fitted, fitted.theta))
    is_robust = spread.is_doubtful | ("weight" in inputs)
    if not is_robust.any():
        return classical
    name = "HC2" if "weight" in inputs else "HC3"
    robust, units = sandwich.of_rows(fitted, _POWERS[name])
    if "weight" not in inputs:
        robust = _at_least(robust, spread.pearson)
    middle = np.where(is_robust[:, None, None], robust * _has_errors(fitted, spread), middle)
    return replace(classical, middle=middle, is_robust=is_robust, name=name, units=units)


def _allowing_for_theta(fitted: Fitted, theta: Array) -> Array:
    """With few rows, maximum likelihood understates the variance by about rank / n.

    Student's t on these degrees of freedom makes up for that, and for the error in theta.
    """
    rank = fitted.solution.rank
    is_small = (fitted.n < _ROWS_FOR_THETA * rank) & np.isfinite(theta)
    return np.where(is_small, fitted.df_residual / (1 + rank / 3), np.inf)


def _at_least(middle: Array, dispersion: Array) -> Array:
    """Skewed residuals often make a sandwich too small, so quasi-likelihood gives it a floor."""
    values, vectors = np.linalg.eigh(np.nan_to_num(middle))
    return np.asarray(vectors * np.maximum(values, dispersion[:, None])[:, None] @ vectors.mT)


def _has_errors(fitted: Fitted, spread: Dispersion) -> Array:
    """1, or NaN for a group whose residuals are only rounding error."""
    return np.where((fitted.df_residual > 0) & (spread.scale > 0), 1, np.nan)[:, None, None]


def _heteroskedastic(fitted: Fitted, classical: Covariance, vcov: str) -> Covariance:
    """The values of R's sandwich::vcovHC."""
    middle, units = sandwich.of_rows(fitted, _POWERS[vcov])
    undefined = (units.groups.max(units.leverage) >= LEVERAGE_OF_ONE) & (_POWERS[vcov] > 0)
    factor = fitted.n / fitted.df_residual if vcov == "HC1" else np.where(undefined, np.nan, 1)
    why = f"no standard errors: {vcov} is undefined where a row has leverage 1"
    return replace(
        classical,
        middle=middle * factor[:, None, None] * _has_errors(fitted, classical.dispersion),
        is_robust=np.ones(len(factor), bool),
        name=vcov,
        caveats=[(undefined & (fitted.df_residual > 0), why)],
    )


def _clustered(fitted: Fitted, classical: Covariance, vcov: str) -> Covariance:
    found = sandwich.Clusters.of(fitted)
    count, units = found.groups.sizes.astype(float), None
    factor = np.where(count > 1, 1, np.nan)
    if vcov == "CR2":
        middle, units = found.corrected(0.5)
    else:
        # The values of R's sandwich::vcovCL, whose default is HC1 for lm and HC0 for glm.
        middle, factor = found.plain(), factor * count / (count - 1)
        if vcov == "HC1" or (vcov == "CR1" and fitted.is_linear):
            factor *= (fitted.n - 1) / fitted.df_residual
    return Covariance(
        middle * factor[:, None, None] * _has_errors(fitted, classical.dispersion),
        count - 1,
        classical.dispersion,
        np.ones(len(count), bool),
        f"cluster-robust ({vcov})",
        [(fitted.exists & (count == 1), "no standard errors: there is only one cluster")],
        count,
        units,
    )
