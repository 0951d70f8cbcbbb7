"""A metric as one aggregating polars expression."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn, as_expr, named, once_typed
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, shared_fields
from polars_mleval.inputs.numbers import NumbersAsText
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.roles import IntoPrediction, Prediction, map_columns
from polars_mleval.inputs.rows import Rows, bundled

if TYPE_CHECKING:
    from polars_mleval.engine.metric import Metric


def aggregate(
    metric: "Metric[Any]",
    truth: IntoColumn,
    prediction: IntoPrediction,
    options: Options,
    **shared: IntoColumn | None,
) -> pl.Expr:
    metric.check_average(options.average)
    exprs: list[pl.Expr] = []

    def place(column: IntoColumn, argument: str = "The prediction") -> int:
        exprs.append(as_expr(column, argument))
        return len(exprs) - 1

    truth_at, prediction_at = place(truth, "truth"), map_columns(prediction, place)
    shared_at = {role: place(column, role) for role, column in shared.items() if column is not None}
    further_at = {role: place(column, role) for role, column in metric.further_columns().items()}
    has_two_names = isinstance(truth, str) and isinstance(prediction, str) and len(exprs) == 2
    may_repeat = (
        has_two_names and metric.roles.are_fixed and isinstance(options.positive, str | int | None)
    )

    def build(columns: list[Column]) -> pl.Expr:
        if len(columns) != len(exprs):
            raise MlevalError(f"Each argument of {metric.name} must be one column.")
        if may_repeat:
            return _of_names(metric, options, *((own.name, own.dtype) for own in columns))
        predicted = map_columns(prediction_at, columns.__getitem__)
        further = {role: columns[at] for role, at in further_at.items()}
        sizes = {role: columns[at] for role, at in shared_at.items()}
        return _of_columns(metric, options, columns[truth_at], predicted, further, sizes)

    return once_typed(exprs, build).alias(metric.name)


@lru_cache(maxsize=256)
def _of_names(metric: "Metric[Any]", options: Options, *typed: tuple[str, pl.DataType]) -> pl.Expr:
    """On a small frame, as in a loop over many, building the expression takes half of the time."""
    truth, prediction = (Column(name, named(name), dtype) for name, dtype in typed)
    return _of_columns(metric, options, truth, prediction, {}, {})


def _of_columns(
    metric: "Metric[Any]",
    options: Options,
    truth: Column,
    prediction: Prediction,
    further: Mapping[str, Column],
    sizes: Mapping[str, Column],
) -> pl.Expr:
    try:
        inputs = metric.inputs_of(truth, prediction, options, further)
        return _typed_aggregate(metric, inputs.with_fields(shared_fields(**sizes)))
    except NumbersAsText as error:
        return _refuse_with_example(error.column)


def _typed_aggregate(metric: "Metric[Any]", inputs: Inputs) -> pl.Expr:
    reduction = metric.reduction
    aggregations = reduction.aggregations(inputs)

    def finish(aggregated: pl.Series) -> pl.Series:
        with np.errstate(all="ignore"):
            if aggregations is None:
                [rows] = reduction.prepared_units([Rows.unbundle(aggregated, inputs)])
                summary = reduction.summarise(rows)
            else:
                aggregates = aggregated.struct.unnest()
                inputs.verify(aggregates, witnesses=True)
                summary = reduction.of_aggregates(aggregates, inputs)
        return pl.Series(metric.value(summary), nan_to_null=True)

    aggregated = bundled(inputs) if aggregations is None else pl.struct(**aggregations)  # type: ignore[call-overload]
    # Elementwise, the function sees all groups in one call and not in one call each.
    return aggregated.map_batches(finish, pl.Float64, is_elementwise=True)


def _refuse_with_example(column: Column) -> pl.Expr:
    def refuse(values: pl.Series) -> pl.Series:
        raise NumbersAsText.of(column, values.explode(empty_as_null=False))

    return column.expr.implode().map_batches(refuse, pl.Float64, is_elementwise=True)
