"""A metric as one aggregating polars expression."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn, as_expr, once_typed
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, shared_fields
from polars_mleval.inputs.numbers import NumbersAsText
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.roles import IntoPrediction, map_columns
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

    def build(columns: list[Column]) -> pl.Expr:
        if len(columns) != len(exprs):
            raise MlevalError(f"Each argument of {metric.name} must be one column.")
        predicted = map_columns(prediction_at, columns.__getitem__)
        further = {role: columns[at] for role, at in further_at.items()}
        try:
            inputs = metric.inputs_of(columns[truth_at], predicted, options, further)
            sizes = shared_fields(**{role: columns[at] for role, at in shared_at.items()})
        except NumbersAsText as error:
            return _refuse_with_example(error.column)
        return _typed_aggregate(metric, inputs.with_fields(sizes))

    return once_typed(exprs, build).alias(metric.name)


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
