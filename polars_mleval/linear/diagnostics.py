"""What a fit says of each of its own rows. A glm's residuals are deviance residuals, as in R."""

import operator
from collections.abc import Callable

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.sample import Sample
from polars_mleval.inputs.source import FrameT
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.linear.degrees import LEVERAGE_OF_ONE
from polars_mleval.linear.families import Family
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.rowwise import floats, scattered, with_outputs

DIAGNOSTICS = ("fitted", "residual", "std_residual", "leverage", "cooks_distance")


def _diagnose(fitted: Fitted, dispersion: Array) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """From the reader's columns."""
    reader, estimates = fitted.data.reader, fitted.estimates
    exists, rank, is_linear = fitted.exists, fitted.solution.rank, fitted.is_linear

    def compute(rows: pl.DataFrame) -> pl.DataFrame:
        batch = reader.batch(rows.with_row_index("place"))
        family, eta = estimates.family.at(batch.group), estimates.linear_predictor(batch)
        whitened, weight = estimates.whitened(batch), estimates.working(batch)[0]
        leverage = np.minimum(weight * np.einsum("np,np->n", whitened, whitened), 1)
        difference, variance = family.residual_and_variance(batch.y, eta)
        scaled, scale = _scaled_residuals(family, batch, eta), dispersion[batch.group]
        free = np.where(leverage < LEVERAGE_OF_ONE, 1 - leverage, np.nan)
        pearson_squares = difference**2 * batch.prior / variance
        values = [
            family.mean(eta),
            difference if is_linear else scaled,
            scaled / np.sqrt(scale * free),
            leverage,
            pearson_squares / free**2 * leverage / scale / rank[batch.group],
        ]
        columns = dict(zip(DIAGNOSTICS, np.where(exists[batch.group], values, np.nan), strict=True))
        return scattered(columns, batch.frame["place"].to_numpy(), len(rows))

    return compute


def diagnostics(fitted: Fitted, dispersion: Array, frame: FrameT, prefix: str) -> FrameT:
    exprs = fitted.data.reader.exprs(frame.collect_schema())
    return with_outputs(frame, exprs, _diagnose(fitted, dispersion), floats(DIAGNOSTICS), prefix)


def residuals(fitted: Fitted, dispersion: Array) -> pl.DataFrame:
    """The used rows' diagnostics, each with its "row" and the number of "rows" it stands for."""
    source, reader = fitted.data.source, fitted.data.reader
    rows = source.lazy().select(reader.exprs(source.schema))
    exprs = [pl.col(name) for name in rows.collect_schema()]
    diagnosed = with_outputs(rows, exprs, _diagnose(fitted, dispersion), floats(DIAGNOSTICS))
    chosen = diagnosed.select(*DIAGNOSTICS, rows=reader.inputs.selected().count)
    return chosen.with_row_index("row").drop_nulls("fitted").collect()


def most_influential(residuals: pl.DataFrame, count: int = 3) -> pl.DataFrame:
    """The rows of largest Cook's distance, which R's plots label too."""
    ranked = residuals.drop_nulls("cooks_distance").top_k(
        count, by=["cooks_distance", "row"], reverse=[False, True]
    )
    return ranked.sort("cooks_distance", "row", descending=[True, False])


def residual_quantiles(fitted: Fitted) -> list[float]:
    """R's five, of the weighted or the deviance residuals. The pass holds one value per row."""
    estimates = fitted.estimates

    def summarise(batch: Batch) -> list[tuple[Array, Array | float]]:
        family, eta = estimates.family.at(batch.group), estimates.linear_predictor(batch)
        return [(_scaled_residuals(family, batch, eta), batch.get("count", 1))]

    parts = fitted.data.fold(summarise, operator.add)
    values, shares = np.concatenate([part[0] for part in parts]), np.linspace(0, 1, 5)
    if "count" not in fitted.data.reader.inputs:
        del parts
        return list(np.quantile(values, shares, overwrite_input=True))
    counts = np.concatenate([part[1] for part in parts])
    return list(Sample(values, counts, Segments.of_sizes([len(values)])).quantiles(shares)[0])


def _scaled_residuals(family: Family, batch: Batch, eta: Array) -> Array:
    size = np.sqrt(batch.prior * family.deviance(batch.y, eta))
    return np.asarray(np.copysign(size, batch.y - family.mean(eta)))
