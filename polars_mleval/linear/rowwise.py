"""What a fit says of each row: predictions and diagnostics, as lazy expressions."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.inference.distributions import wald
from polars_mleval.inputs.columns import Column, is_row_by_row
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.keys import common_type
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import LEVERAGE_OF_ONE, Covariance
from polars_mleval.linear.families import Family
from polars_mleval.linear.fitted import Estimates, Fitted
from polars_mleval.metrics.definition import defined

IntervalKind: TypeAlias = Literal["confidence", "prediction"]

DIAGNOSTICS = ("fitted", "residual", "std_residual", "leverage", "cooks_distance")


def with_outputs(
    frame: FrameT,
    exprs: Sequence[pl.Expr],
    compute: Callable[[pl.DataFrame], pl.DataFrame],
    outputs: dict[str, pl.DataType],
    prefix: str = "",
) -> FrameT:
    """The frame with the columns that `compute` gives for the values of `exprs`, row by row."""
    names: list[str] = [prefix + name for name in outputs]
    taken: list[str] = Source(frame).schema.names()
    if clashes := sorted(set(names) & set(taken)):
        raise MlevalError(
            f"The frame already has a column {shown(clashes[0])}. Drop it, or pass a `prefix=`."
        )
    # Longer than any of the frame's names, so equal to none.
    holder = "_" * (max(map(len, [*taken, *names])) + 1)

    def run(columns: Sequence[pl.Series]) -> pl.Series:
        with np.errstate(all="ignore"):
            return compute(pl.DataFrame(columns)).select(list(outputs)).to_struct()

    # A model with no predictors still needs to know how many rows there are.
    arguments = list(exprs) or [pl.first().is_null().alias("row")]
    if isinstance(frame, pl.DataFrame):
        # Polars would add its plan, with our own column names, to an error's message.
        added = pl.lit(run(frame.select(arguments).get_columns()))
    else:
        added = pl.map_batches(arguments, run, pl.Struct(outputs), is_elementwise=True)
    return frame.with_columns(added.struct.rename_fields(names).alias(holder)).unnest(holder)


def _floats(names: Sequence[str]) -> dict[str, pl.DataType]:
    return dict.fromkeys(names, pl.Float64())


def _scattered(columns: dict[str, Array], places: Array, size: int) -> pl.DataFrame:
    filled = np.full((len(columns), size), np.nan)
    filled[:, places] = defined(np.array(list(columns.values())))
    return pl.DataFrame(dict(zip(columns, filled, strict=True)), nan_to_null=True)


def estimable(estimates: Estimates, values: list[Array], group: Array, size: int) -> Array:
    """Whether each row obeys the relations that made terms aliased; if not, the fit is silent."""
    solution = estimates.solution
    unknown = (
        solution.aliased if estimates.displaced is None else solution.aliased & ~estimates.displaced
    )
    terms = np.flatnonzero(unknown.any(axis=0))
    if not len(terms):
        return np.ones(size, bool)
    relations = ((np.eye(unknown.shape[1]) - solution.dependence) * unknown[:, None])[:, :, terms]
    tolerance = np.einsum("gp,gpq->gq", np.nan_to_num(solution.scale), np.abs(relations))
    tolerance *= max(1e-7, 100 * estimates.design.rounding.max())
    departures = np.abs(estimates.times(values, group, size, relations))
    return np.asarray(np.all(departures <= tolerance[group], axis=1))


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
    return with_outputs(frame, exprs, compute, _floats(outputs), prefix)


def _check_columns(source: Source, columns: Iterable[Column]) -> None:
    """That the fit's keys, offset and weight mean the same in another frame."""
    for column in columns:
        if not is_row_by_row(column.expr):
            raise MlevalError(
                f"The expression for {shown(column.name)} depends on other rows, so it would "
                "change with the rows predicted. Store it in a column before fitting."
            )
        common_type(column.name, column.dtype, source.column(column.expr, column.name).dtype)


def _predictor(
    fitted: Fitted,
    covariance: Covariance,
    source: Source,
    interval: IntervalKind | None,
    confidence: float,
) -> tuple[list[pl.Expr], Callable[[pl.DataFrame], pl.DataFrame]]:
    reader, estimates, keys = fitted.data.reader, fitted.estimates, list(fitted.data.source.keys)
    design, family, present = estimates.design, estimates.family, fitted.data.present
    exists, dispersion, whitening = fitted.exists, fitted.dispersion, estimates.solution.whitening
    roles = ["offset", "weight"] if interval == "prediction" else ["offset"]
    extra = Inputs({role: one for role, one in reader.inputs.fields.items() if role in roles})
    _check_columns(source, [*fitted.data.source.by, *(one.column for one in extra.fields.values())])

    def compute(rows: pl.DataFrame) -> pl.DataFrame:
        design.verify(rows)
        extra.verify(rows)
        groups = reader.groups.of(rows)
        others = [pl.col(name).is_not_null() for name in rows.columns if name not in keys]
        known = (
            rows.with_columns(known=pl.all_horizontal(True, *others))["known"]
            & groups.is_not_null()
        )
        complete = rows.with_columns(group=groups).filter(known)
        group = complete["group"].to_numpy()
        values, size = design.encode(complete), len(complete)
        eta = design.combine(values, estimates.solution.coefficients, group, size)
        answered = exists[group] & estimable(estimates, values, group, size)
        for place, levels in present.items():
            answered &= levels[group, values[place] % levels.shape[1]]
        eta = np.where(
            answered, eta + (complete["offset"].to_numpy() if "offset" in complete else 0), np.nan
        )
        columns = {"predicted": eta}
        if interval is not None:
            whitened = estimates.times(values, group, size, whitening)
            spread = estimates.times(values, group, size, whitening @ covariance.middle)
            variance = np.einsum("np,np->n", whitened, spread)
            variance[variance < covariance.floor[group] * (whitened**2).sum(axis=1)] = np.nan
            if interval == "prediction":
                variance += dispersion[group] / (
                    complete["weight"].to_numpy() if "weight" in complete else 1
                )
            df = (
                covariance.df if covariance.df is None or len(exists) == 1 else covariance.df[group]
            )
            columns["low"], columns["high"] = wald(eta, np.sqrt(variance), confidence, df)[2:]
        if family is not None:
            columns = {name: family.mean(values) for name, values in columns.items()}
        return _scattered(columns, known.arg_true().to_numpy(), len(rows))

    return [*reader.groups.exprs, *design.exprs(source.schema), *extra.exprs()], compute


def _diagnose(fitted: Fitted) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """From the reader's columns. A glm's residuals are deviance residuals, as in R."""
    reader, estimates, family = fitted.data.reader, fitted.estimates, fitted.estimates.family
    with np.errstate(all="ignore"):
        exists, dispersion, rank = fitted.exists, fitted.dispersion, fitted.solution.rank

    def compute(rows: pl.DataFrame) -> pl.DataFrame:
        batch = reader.batch(rows.with_row_index("place"))
        y, eta, prior = batch.y, estimates.linear_predictor(batch), batch.get("weight", 1)
        whitened, (weight, residual) = estimates.whitened(batch), estimates.working(batch)
        leverage = np.minimum(weight * np.einsum("np,np->n", whitened, whitened), 1)
        scaled = pearson = _scaled_residuals(family, batch, eta)
        if family is not None:
            difference, variance = family.residual_and_variance(y, eta)
            pearson = difference * np.sqrt(prior / variance)
            residual = scaled
        free = np.where(leverage < LEVERAGE_OF_ONE, 1 - leverage, np.nan)
        scale = dispersion[batch.group]
        values = [
            eta if family is None else family.mean(eta),
            residual,
            scaled / np.sqrt(scale * free),
            leverage,
            (pearson / free) ** 2 * leverage / scale / rank[batch.group],
        ]
        columns = dict(zip(DIAGNOSTICS, np.where(exists[batch.group], values, np.nan), strict=True))
        return _scattered(columns, batch.frame["place"].to_numpy(), len(rows))

    return compute


def diagnostics(fitted: Fitted, frame: FrameT, prefix: str) -> FrameT:
    exprs = fitted.data.reader.exprs(frame.collect_schema())
    return with_outputs(frame, exprs, _diagnose(fitted), _floats(DIAGNOSTICS), prefix)


def residuals(fitted: Fitted) -> pl.LazyFrame:
    """The diagnostics of the rows that were used, and as "rows" how many each stands for."""
    source, reader = fitted.data.source, fitted.data.reader
    rows = source.lazy().select(reader.exprs(source.schema))
    exprs = [pl.col(name) for name in rows.collect_schema()]
    diagnosed = with_outputs(rows, exprs, _diagnose(fitted), _floats(DIAGNOSTICS))
    return diagnosed.select(*DIAGNOSTICS, rows=reader.inputs.selected().count).drop_nulls("fitted")


def residual_quantiles(fitted: Fitted) -> list[float]:
    """R's five, of the weighted or the deviance residuals. The pass holds one value a row."""
    estimates, family = fitted.estimates, fitted.estimates.family

    def summarise(batch: Batch) -> list[tuple[Array, Array | float]]:
        eta = estimates.linear_predictor(batch)
        return [(_scaled_residuals(family, batch, eta), batch.get("count", 1))]

    parts = fitted.data.fold(summarise, operator.add)
    values, shares = np.concatenate([part[0] for part in parts]), np.linspace(0, 1, 5)
    if "count" not in fitted.data.reader.inputs:
        del parts
        return list(np.quantile(values, shares, overwrite_input=True))
    order = np.argsort(values)
    running = np.cumsum(np.concatenate([part[1] for part in parts])[order])
    ranks = shares * (running[-1] - 1)
    below, above = (
        values[order[np.searchsorted(running, rank(ranks), "right")]]
        for rank in (np.floor, np.ceil)
    )
    return list(below + (above - below) * (ranks % 1))


def _scaled_residuals(family: Family | None, batch: Batch, eta: Array) -> Array:
    weight = batch.get("weight", 1)
    if family is None:
        return np.asarray(np.multiply(batch.y - eta, np.sqrt(weight)))
    return np.asarray(
        np.copysign(np.sqrt(weight * family.deviance(batch.y, eta)), batch.y - family.mean(eta))
    )
