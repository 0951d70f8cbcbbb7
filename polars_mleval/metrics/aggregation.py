"""A metric as one aggregating polars expression."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn, as_expr, once_typed
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, IntoScores, Scores, shared_fields
from polars_mleval.inputs.numbers import NumbersAsText
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.rows import Rows, bundled
from polars_mleval.kernels.segments import Segments
from polars_mleval.metrics.confusion_tables import Tables
from polars_mleval.metrics.definition import Metric


def check_average(metric: Metric[Any], options: Options) -> None:
    """Refuse an average that cannot give this metric one value a group."""
    if options.average == "per_class":
        raise MlevalError(
            'average="per_class" gives a row a class, which only `confusion` and `auc` can. '
            "Use one of them, or name one class with `positive=`."
        )
    if options.average == "hand_till" and metric.name not in ("roc_auc", "gini"):
        raise MlevalError(f'average="hand_till" is for the AUC, not {metric.name}. Use "macro".')


def aggregate(
    metric: Metric[Any],
    truth: IntoColumn,
    other: IntoScores,
    options: Options,
    **shared: IntoColumn | None,
) -> pl.Expr:
    check_average(metric, options)
    given = {role: as_expr(column, role) for role, column in shared.items() if column is not None}
    others = list(other.values()) if isinstance(other, Mapping) else [other]
    exprs = [as_expr(truth, "truth"), *given.values()]
    exprs += [as_expr(column, "The prediction") for column in others]

    def build(columns: list[Column]) -> pl.Expr:
        if len(columns) != len(exprs):
            raise MlevalError(f"Each argument of {metric.name} must be one column.")
        rest = columns[1 + len(given) :]
        scores: Scores = (
            dict(zip(other, rest, strict=True)) if isinstance(other, Mapping) else rest[0]
        )
        try:
            extra = shared_fields(**dict(zip(given, columns[1:], strict=False)))
            inputs = Inputs.of(metric.kind, columns[0], scores, options, extra)
        except NumbersAsText as error:
            return _refuse_with_example(error.column)
        return _typed_aggregate(metric, inputs)

    return once_typed(exprs, build).alias(metric.name)


def _typed_aggregate(metric: Metric[Any], inputs: Inputs) -> pl.Expr:
    reduction = metric.reduction
    aggregations = reduction.aggregations(inputs)
    check_scope = _scope_check(metric)

    def finish(aggregated: pl.Series) -> pl.Series:
        with np.errstate(all="ignore"):
            if aggregations is None:
                summary = reduction.summarise(Rows.unbundle(aggregated, inputs))
            else:
                aggregates = aggregated.struct.unnest()
                inputs.verify(aggregates, witnesses=True)
                summary = reduction.merge(aggregates, Segments.singles(len(aggregates)), inputs)
        values = metric.value(summary)
        check_scope(summary)
        return pl.Series(values, nan_to_null=True)

    aggregated = bundled(inputs) if aggregations is None else pl.struct(**aggregations)  # type: ignore[call-overload]
    # Elementwise, the function sees all groups in one call and not one call a group.
    return aggregated.map_batches(finish, pl.Float64, is_elementwise=True)


def _scope_check(metric: Metric[Any]) -> Callable[[Any], None]:
    """Streaming hands over windows in batches, of which one may hold only 0 and 1 of 0, 1, 2."""
    scopes: set[str] = set()

    def check(summary: Any) -> None:
        if isinstance(summary, Tables) and "scope" in vars(summary) and len(summary.mass):
            scopes.add(summary.scope)
            if len(scopes) > 1:
                raise MlevalError(
                    f"Some windows hold only the labels 0 and 1 and others more, so {metric.name} "
                    'would mean two things. Pass `average="macro"` or `positive=1`.'
                )

    return check


def _refuse_with_example(column: Column) -> pl.Expr:
    def refuse(values: pl.Series) -> pl.Series:
        raise NumbersAsText.of(column, values.explode(empty_as_null=False))

    return column.expr.implode().map_batches(refuse, pl.Float64, is_elementwise=True)
