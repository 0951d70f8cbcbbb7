"""The covariance of a fit's coefficients: classical, or by the sandwich."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.inputs.keys import check_spaces
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.linear.fitted import Fitted

Vcov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3"]

# A leverage this near to 1 is that of a row which the model fits exactly, whatever its response.
LEVERAGE_OF_ONE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance is W M W', where W is the solution's `whitening` and M is `middle`."""

    middle: Array
    # The degrees of freedom of its t tests; None for z tests.
    df: Array | None
    name: str
    caveats: list[tuple[Array, str]]
    # A robust variance below this share of the unscaled one is 0 but for rounding.
    floor: Array
    clusters: Array | None = None

    def variances(self, whitened: Array) -> Array:
        """For each group, the variance along each row of its matrix."""
        variances = ((whitened @ self.middle) * whitened).sum(axis=-1)
        return np.where(
            variances >= self.floor[:, None] * (whitened**2).sum(axis=-1), variances, np.nan
        )


def covariance(fitted: Fitted, vcov: Vcov | None) -> Covariance:
    linear = fitted.estimates.family is None
    df = np.where(fitted.df_residual > 0, fitted.df_residual, np.nan)
    # The residuals of an exact fit are rounding error.
    has_errors = fitted.deviance > 0 if linear else np.ones(len(df))
    floor = 1e-12 * fitted.dispersion
    if "cluster" in fitted.data.reader.inputs:
        meat, clusters = _clustered(fitted)
        # The defaults are those of R's sandwich::vcovCL.
        small_sample = (vcov or ("HC1" if linear else "HC0")) == "HC1"
        factor = np.where(clusters > 1, clusters / (clusters - 1), np.nan) * has_errors
        factor = factor * ((fitted.n - 1) / df if small_sample else df / df)
        alone = [(fitted.exists & (clusters == 1), "no standard errors: there is only one cluster")]
        middle = meat * factor[:, None, None]
        return Covariance(
            middle, clusters - 1 if linear else None, "cluster-robust", alone, floor, clusters
        )
    if vcov in (None, "classical"):
        middle = fitted.dispersion[:, None, None] * np.eye(fitted.solution.aliased.shape[1])
        return Covariance(middle, df if linear else None, "classical", [], floor)
    meat = _heteroskedastic(fitted, {"HC2": 1, "HC3": 2}.get(vcov, 0))
    undefined = (df > 0) & np.isnan(meat).any(axis=(1, 2))
    factor = (fitted.n if vcov == "HC1" else df) / df * has_errors
    caveats = [(undefined, f"no standard errors: {vcov} is undefined where a row has leverage 1")]
    return Covariance(meat * factor[:, None, None], df if linear else None, vcov, caveats, floor)


def _outer_sums(rows: Array, ids: Array, groups: Segments, count: int) -> Array:
    sums = np.zeros((count, rows.shape[1], rows.shape[1]))
    for group, (start, stop) in zip(ids.tolist(), groups.bounds(), strict=True):
        sums[group] = rows[start:stop].T @ rows[start:stop]
    return sums


def _heteroskedastic(fitted: Fitted, power: int) -> Array:
    estimates = fitted.estimates

    def summarise(batch: Batch) -> Array:
        whitened, (weight, residual) = estimates.whitened(batch), estimates.working(batch)
        score = weight * residual * np.sqrt(batch.get("count", 1))
        if power:
            leverage = weight * np.einsum("np,np->n", whitened, whitened)
            score /= np.where(leverage < LEVERAGE_OF_ONE, 1 - leverage, np.nan) ** (power / 2)
        whitened *= score[:, None]
        return _outer_sums(whitened, batch.ids, batch.groups, len(batch.n_missing))

    return fitted.data.total(summarise)


def _clustered(fitted: Fitted) -> tuple[Array, Array]:
    estimates, keys = fitted.estimates, ["group", "cluster"]

    def summed(scores: pl.DataFrame) -> pl.DataFrame:
        return scores.group_by(keys, maintain_order=True).sum()

    def summarise(batch: Batch) -> pl.DataFrame:
        weight, residual = estimates.working(batch)
        scores = estimates.whitened(batch) * (weight * residual * batch.get("count", 1))[:, None]
        group = np.broadcast_to(batch.group, len(batch)).astype(np.int64)
        frame = pl.DataFrame(scores, orient="row")
        return summed(frame.with_columns(group=group, cluster=batch.frame["cluster"]))

    sums = fitted.data.fold(summarise, lambda left, right: summed(pl.concat([left, right])))
    if is_text(sums["cluster"].dtype):
        check_spaces(fitted.data.reader.inputs.fields["cluster"].column.name, sums["cluster"])
    sums, count = sums.sort("group", maintain_order=True), len(fitted.n)
    groups = Segments.of_sorted(sums["group"].to_numpy(), count)
    meat = _outer_sums(sums.drop(keys).to_numpy(), np.arange(count), groups, count)
    return meat, groups.sizes.astype(np.float64)
