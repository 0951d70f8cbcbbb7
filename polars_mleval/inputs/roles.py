"""What a metric reads: which columns, as what, and the values that each may hold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypeVar

import polars as pl

from polars_mleval.inputs import labels, numbers
from polars_mleval.inputs.columns import Column, IntoColumn
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import (
    Field,
    Inputs,
    IntoScores,
    Scores,
    label_field,
    number_field,
)
from polars_mleval.inputs.options import Options

IntoPrediction: TypeAlias = IntoScores | tuple[IntoColumn, IntoColumn]
Prediction: TypeAlias = Scores | tuple[Column, ...]
T = TypeVar("T")


def map_columns(prediction: Any, function: Callable[[Any], T]) -> T | dict[Any, T] | tuple[T, ...]:
    """A prediction of the same shape, with the function applied to each of its columns."""
    if isinstance(prediction, Mapping):
        return {label: function(column) for label, column in prediction.items()}
    if isinstance(prediction, list | tuple):
        return tuple(map(function, prediction))
    return function(prediction)


class Roles(ABC):
    # The argument of `evaluate` that holds the prediction.
    argument: Literal["predicted", "score", "interval"] = "predicted"
    # What kind of model makes such predictions; None if either may.
    task: Literal["classification", "regression"] | None = "classification"
    # Whether `threshold=` can make the prediction from a score.
    takes_threshold = False
    needs_probabilities = False
    # Further columns that it reads by name.
    others: tuple[str, ...] = ()
    # Whether the same columns always give the same inputs.
    are_fixed = True

    def inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        if options.positive is not None:
            options = replace(options, positive=labels.plain_label(options.positive, "positive"))
        if not self.takes_threshold:
            options = replace(options, threshold=None)
        inputs = self._inputs(truth, prediction, options)
        if options.positive is not None and inputs.label_columns:
            labels.check_positive(list(inputs.label_columns.values()), options.positive)
        return inputs

    @abstractmethod
    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs: ...


def single_column(prediction: Prediction) -> Column:
    if not isinstance(prediction, Column):
        raise MlevalError("This metric takes one column of predictions, not a mapping or a list.")
    return prediction


def thresholded(score: Column, threshold: float) -> dict[str, Field]:
    """The labels that a threshold makes of a score, and the score, which is still checked."""
    checked = number_field(score, numbers.SCORE)
    flagged = checked.expr >= numbers.in_own_type(threshold, score.dtype)
    return {"predicted": Field(score, flagged, is_flag=True), "thresholded": checked}


class LabelRoles(Roles):
    takes_threshold = True

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        predicted, fields = single_column(prediction), {"truth": label_field(truth)}
        if options.threshold is not None:
            return Inputs(fields | thresholded(predicted, options.threshold), options)
        fields["predicted"] = label_field(predicted)
        labels.check_types([truth, predicted], [])
        return Inputs(fields, options)


class ScoreRoles(Roles):
    argument = "score"
    rule = numbers.SCORE

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        fields = {"truth": label_field(truth)}
        if isinstance(prediction, Column):
            return Inputs({**fields, "score": number_field(prediction, self.rule)}, options)
        if isinstance(prediction, tuple):
            raise MlevalError(
                'Give several scores as a mapping from class to column, such as {"a": "score_a"}: '
                "a list would have to be matched by position."
            )
        by_class = {labels.plain_label(label, "A class"): own for label, own in prediction.items()}
        if len(by_class) < 2:
            raise MlevalError("A mapping from class to score column needs at least two classes.")
        labels.check_types([truth], by_class)
        if options.positive is not None and options.positive not in by_class:
            raise MlevalError(
                f"positive={options.positive!r} has no score column; {listing(by_class)} have."
            )
        for index, column in enumerate(by_class.values()):
            fields[f"score {index}"] = number_field(column, self.rule)
        return Inputs(fields, options, tuple(by_class))


class ProbabilityRoles(ScoreRoles):
    rule = numbers.PROBABILITY
    needs_probabilities = True

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        inputs = super()._inputs(truth, prediction, options)
        if not inputs.scored:
            return replace(inputs, needs_positive=True)
        scores = [inputs.fields[role] for role in inputs.score_roles]
        names = listing(score.column.name for score in scores)

        def complaint(total: float) -> str:
            return (
                f"The probabilities in {names} add up to {total:.4g} in some row, not to 1. "
                "Give each class its column, or divide them by their sum."
            )

        # Each may have been rounded to two decimals.
        slack = min(0.005 * len(scores), 0.05) + 1e-9
        rule = numbers.Rule(1 - slack, 1 + slack, "", complaint=complaint)
        total = pl.sum_horizontal((score.expr for score in scores), ignore_nulls=False)
        return inputs.with_fields({"total": Field(scores[0].column, total, rule)})


@dataclass(frozen=True, eq=False)
class ValueRoles(Roles):
    truth: numbers.Rule = numbers.FINITE
    predicted: numbers.Rule = numbers.FINITE
    task = "regression"

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        fields = {
            "truth": number_field(truth, self.truth),
            "predicted": number_field(single_column(prediction), self.predicted),
        }
        return Inputs(fields, options)


class IntervalRoles(Roles):
    argument = "interval"
    task = "regression"

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        if not isinstance(prediction, tuple) or len(prediction) != 2:
            raise MlevalError('Give a predicted interval as two columns, such as ("low", "high").')
        low, high = (number_field(column, numbers.SCORE) for column in prediction)
        message = (
            f"Column {shown(low.column.name)} is above column {shown(high.column.name)} in some "
            "row. Pass the lower bound first, and put crossed bounds in order with "
            "`pl.min_horizontal` and `pl.max_horizontal`."
        )
        fields = {"truth": number_field(truth, numbers.FINITE), "low": low, "high": high}
        crossed = forbidden(low.column, low.expr > high.expr, message)
        return Inputs({**fields, "crossed": crossed}, options)


def forbidden(column: Column, condition: pl.Expr, message: str) -> Field:
    """A field that refuses the input, with this message, if any row meets the condition."""
    rule = numbers.Rule(0, 0, "", complaint=lambda _: message, aggregate=pl.Expr.any)
    return Field(column, condition, rule, may_be_null=True)


LABELS = LabelRoles()
SCORES = ScoreRoles()
PROBABILITIES = ProbabilityRoles()
VALUES = ValueRoles()
INTERVALS = IntervalRoles()
