"""A fit's predictions, and their intervals."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.variables import columns_of
from polars_mleval.inference.distributions import wald
from polars_mleval.inputs.columns import Column, is_row_by_row
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.keys import common_type
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance
from polars_mleval.linear.fitted import Estimates, Fitted
from polars_mleval.linear.rowwise import estimable, floats, scattered, with_outputs

IntervalKind: TypeAlias = Literal["confidence", "prediction"]


def predict(
    fitted: Fitted,
    covariance: Covariance,
    frame: FrameT,
    interval: IntervalKind | None,
    confidence: float,
    prefix: str,
) -> FrameT:
    exprs, compute = _predictor(fitted, covariance, Source(frame), interval, confidence)
    outputs = ["predicted"] if interval is None else ["predicted", "low", "high"]
    return with_outputs(frame, exprs, compute, floats(outputs), prefix)


def _check_columns(source: Source, columns: Iterable[Column]) -> None:
    """That the fit's keys, offset and weight mean the same in another frame."""
    for column in columns:
        if not is_row_by_row(column.expr):
            raise MlevalError(
                f"The expression for {shown(column.name)} depends on other rows, so it would "
                "change with the rows predicted. Store it in a column before fitting."
            )
        common_type(column.name, column.dtype, source.column(column.expr, column.name).dtype)


def _variances(
    estimates: Estimates, covariance: Covariance, values: list[Array], group: Array
) -> tuple[Array, Array]:
    """The variance of each row's linear predictor, and its degrees of freedom."""
    whitening, df = estimates.solution.whitening, covariance.df[group]
    whitened = estimates.times(values, group, len(group), whitening)
    mixed = estimates.times(values, group, len(group), whitening @ covariance.middle)
    variance = np.einsum("np,np->n", whitened, mixed)
    variance[variance < covariance.floor[group] * (whitened**2).sum(axis=1)] = np.nan
    if covariance.units is not None:
        own = covariance.units.roughly(whitened, group)
        df = np.where(covariance.is_robust[group], np.minimum(own, df), df)
    return variance, df


def _predictor(
    fitted: Fitted,
    covariance: Covariance,
    source: Source,
    interval: IntervalKind | None,
    confidence: float,
) -> tuple[list[pl.Expr], Callable[[pl.DataFrame], pl.DataFrame]]:
    reader, estimates, present = fitted.data.reader, fitted.estimates, fitted.data.present
    design, link, exists = estimates.design, estimates.family.link, fitted.exists
    roles = ["offset", "weight"] if interval == "prediction" else ["offset"]
    extra = Inputs({role: field for role, field in reader.inputs.fields.items() if role in roles})
    given = [field.column for role, field in fitted.data.arguments.items() if role in roles]
    _check_columns(source, [*fitted.data.source.by, *given])
    for name in columns_of(fitted.data.formula.offsets):
        common_type(name, fitted.data.source.schema[name], source.column(name, name).dtype)
    dispersion = covariance.dispersion.scale

    def compute(rows: pl.DataFrame) -> pl.DataFrame:
        design.verify(rows)
        extra.verify(rows)
        rows = rows.with_columns(group=reader.groups.of(rows)).drop(reader.groups.names)
        known = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        complete = rows.filter(known)
        values, group = design.encode(complete), complete["group"].to_numpy()
        eta = design.combine(values, estimates.solution.coefficients, group, len(group))
        answered = exists[group] & estimable(estimates, values, group, len(group))
        for place, levels in present.items():
            answered &= levels[group, values[place] % levels.shape[1]]
        eta[~answered] = np.nan
        if "offset" in complete:
            eta += complete["offset"].to_numpy()
        columns = {"predicted": link.mean(eta)}
        if interval is not None:
            variance, df = _variances(estimates, covariance, values, group)
            if interval == "prediction":
                weight = complete["weight"].to_numpy() if "weight" in complete else 1
                variance += dispersion[group] / weight
            test = wald(eta, np.sqrt(variance), confidence, df)
            columns["low"], columns["high"] = link.bounds(eta, test.low, test.high)
        return scattered(columns, known.arg_true().to_numpy(), len(rows))

    return [*reader.groups.exprs, *design.exprs(source.schema), *extra.exprs()], compute
