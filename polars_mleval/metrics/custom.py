"""Metrics that users define."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from polars_mleval.engine.means import MeanMetric
from polars_mleval.engine.metric import Metric
from polars_mleval.inference.intervals import Student
from polars_mleval.inputs import numbers
from polars_mleval.inputs.columns import Column, is_row_by_row, named
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field, Inputs, key_field, number_field
from polars_mleval.inputs.options import Options, check_choice
from polars_mleval.inputs.roles import LABELS, SCORES, Prediction, Roles, forbidden, single_column
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers

_PLACEHOLDERS = ("\0truth", "\0predicted")


@dataclass(frozen=True, eq=False, kw_only=True)
class _OwnRoles(Roles):
    name: str
    value: Callable[[pl.Expr, pl.Expr], pl.Expr]
    argument: Literal["predicted", "score"]
    # The further columns that the user's expression names.
    others: tuple[str, ...]
    task = None
    # The user's function may read a variable that has changed since.
    are_fixed = False

    @property
    def takes_threshold(self) -> bool:  # type: ignore[override]
        return self.argument == "predicted"

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        predicted = single_column(prediction)
        if self.argument == "predicted" and options.threshold is None:
            inputs = Inputs({"truth": _as_given(truth), "predicted": _as_given(predicted)})
            true_values = inputs["truth"]
        else:
            roles = SCORES if self.argument == "score" else LABELS
            inputs = replace(roles.inputs(truth, predicted, options), needs_positive=True)
            true_values = inputs.is_positive
        value = self.value(true_values, inputs[self.argument]).cast(pl.Float64)
        column = Column(self.name, value, pl.Float64())
        has_all = pl.all_horizontal(
            inputs.complete, *(named(own).is_not_null() for own in self.others)
        )
        lacks_value = forbidden(
            column,
            has_all & value.is_null(),
            f"The expression of {self.name} is null for a row that has all its inputs. "
            "Give every `when` an `otherwise`.",
        )
        counted = pl.when(inputs.complete).then(value)
        not_finite = forbidden(
            column,
            ~counted.is_finite(),
            f"The expression of {self.name} is NaN or infinite for some row, perhaps by a division "
            "by 0. Say with `when` what such a row is worth, or filter it out.",
        )
        checks = {"lacks value": lacks_value, "not finite": not_finite}
        return inputs.with_fields({"value": Field(column, counted), **checks})


def _as_given(column: Column) -> Field:
    """Numbers become Float64, so that a difference of unsigned integers cannot wrap around."""
    return number_field(column, numbers.SCORE) if column.dtype.is_numeric() else key_field(column)


def mean_metric(
    name: str,
    value: Callable[[pl.Expr, pl.Expr], pl.Expr],
    *,
    better: Literal["lower", "higher"] = "lower",
    reads: Literal["predicted", "score"] = "predicted",
) -> Metric[Any]:
    """Your own metric: the mean of a value that each row has, with intervals and tests.

    Parameters
    ----------
    name : str
        What results call it.
    value : callable
        Takes the truth and the prediction as expressions, and returns an expression of one row's
        value. Numbers, even 0/1 labels, arrive as Float64, and other types as they are. With
        `threshold=`, both arrive as Booleans that say "positive". The expression may name other
        columns, and a row is left out if a null in one of them makes its value null.
    better : {"lower", "higher"}, default "lower"
        Which way the metric improves.
    reads : {"predicted", "score"}, default "predicted"
        Which of a model's outputs is its prediction. With "score", the truth arrives as a Boolean
        that says "positive".

    Returns
    -------
    Metric
        Pass it to `evaluate`, `compare` and the like, or call it to get an expression.

    Examples
    --------
    >>> lost = ml.mean_metric("lost", lambda fraud, flagged: (fraud & ~flagged) * pl.col("amount"))
    >>> payments = pl.DataFrame(
    ...     {"fraud": [True, True, False], "flagged": [True, False, False], "amount": [5, 60, 9]}
    ... )
    >>> payments.select(lost("fraud", "flagged")).item()
    20.0
    """
    check_choice("better", better, ("lower", "higher"))
    check_choice("reads", reads, ("predicted", "score"))
    if not isinstance(name, str) or not name or not callable(value):
        raise MlevalError("mean_metric takes a name, and a function of the truth and prediction.")
    example = value(*map(pl.col, _PLACEHOLDERS))
    is_plain = isinstance(example, pl.Expr) and not example.meta.has_multiple_outputs()
    if not is_plain or not is_row_by_row(example):
        raise MlevalError(
            f"The function for {name} must return a polars expression of one row's values, without "
            "`mean`, `shift` or selectors. Store what depends on other rows in a column first."
        )
    others = [own for own in dict.fromkeys(example.meta.root_names()) if own not in _PLACEHOLDERS]
    return MeanMetric(
        name=name,
        label=name,
        roles=_OwnRoles(name=name, value=value, argument=reads, others=tuple(others)),
        terms=_value,
        definition="The mean of your own expression",
        source="your own definition",
        range=(-math.inf, math.inf),
        ideal=-math.inf if better == "lower" else math.inf,
        has_units=True,
        interval=Student(),
    )


def _value(inputs: Values) -> list[Numbers]:
    return [inputs["value"]]
