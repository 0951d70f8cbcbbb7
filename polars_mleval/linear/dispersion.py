"""How much a model's residuals vary, and whether that is more than its family allows."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.inference.distributions import chi2_p_value
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.fitted import Fitted

_LEVEL = 0.05
# With few rows the test misses dispersion that does harm, so less evidence calls for robust errors.
_DOUBTFUL_LEVEL = 0.2
_HARMFUL = 1.2


@dataclass(frozen=True, eq=False)
class Dispersion:
    # The variance of a row of weight 1, over that of the family: 1 unless it is estimated.
    scale: Array
    # Pearson's statistic per degree of freedom; NaN for single outcomes, where it says nothing.
    pearson: Array
    # Of the test that the family's variance is too small; NaN where that is not tested.
    p_value: Array

    @property
    def is_excessive(self) -> Array:
        return np.asarray((self.p_value < _LEVEL) & (self.pearson > 1))

    @property
    def is_doubtful(self) -> Array:
        """Whether classical errors may well be too small."""
        return self.is_excessive | ((self.p_value < _DOUBTFUL_LEVEL) & (self.pearson > _HARMFUL))


def dispersion(fitted: Fitted) -> Dispersion:
    family, inputs = fitted.family, fitted.data.reader.inputs
    df = np.where(fitted.df_residual > 0, fitted.df_residual, np.nan)
    unknown = np.full(len(df), np.nan)
    if fitted.mass is None:
        return Dispersion(fitted.deviance / df, fitted.deviance / df, unknown)
    # Sampling weights have no scale of their own.
    unit = fitted.mass / fitted.n if "weight" in inputs else np.ones(len(df))
    if family.has_classes and "trials" not in inputs and not family.estimates_dispersion:
        return Dispersion(fitted.where_fitted(unit), unknown, unknown)
    squares, skew, information = _pearson_sums(fitted)
    if family.estimates_dispersion:
        # The residuals of an exact fit are rounding error.
        is_exact = squares <= 1e-26 * (fitted.solution.effects**2).sum(axis=1)
        scale = np.where(is_exact, 0, squares) / df
        return Dispersion(scale, scale, unknown)
    if "weight" in inputs:
        return Dispersion(fitted.where_fitted(unit), unknown, unknown)
    p_value = unknown
    if family.overdispersion is not None:
        # Farrington's form of Pearson's statistic keeps its distribution where counts are small.
        tested = np.where(information > 0, information, np.nan)
        statistic = np.maximum(squares - skew - fitted.n + tested, 0)
        p_value = chi2_p_value(statistic, tested * df / fitted.n)
    return Dispersion(fitted.where_fitted(unit), squares / df, p_value)


def _pearson_sums(fitted: Fitted) -> Array:
    estimates = fitted.estimates

    def summarise(batch: Batch) -> Array:
        family, count = estimates.family.at(batch.group), batch.get("count", 1)
        eta = estimates.linear_predictor(batch)
        weight, residual = estimates.working(batch, eta)
        difference, variance = family.residual_and_variance(batch.y, eta)
        skew = difference * family.variance_slope(batch.y - difference) / variance
        information = family.information(batch.get("trials", 1))
        each = [weight * residual**2, np.where(variance > 0, skew, -1), information]
        return np.array([batch.total(count * values) for values in each])

    return fitted.data.total(summarise)
