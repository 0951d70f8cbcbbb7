"""Metrics of predicted probabilities that are a mean loss."""

import sys

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.metrics.definition import Metric
from polars_mleval.metrics.means import MeanLoss, counted
from polars_mleval.metrics.values import loss_metric

_EPSILON = sys.float_info.epsilon
_BLOCK = 1 << 18


def check_probabilities(rows: Rows) -> None:
    """One column needs a positive class, and several must add up to 1, give or take rounding."""
    roles = rows.inputs.score_roles
    if not roles:
        rows.classes.require_positive()
        return
    sums = rows.values(pl.sum_horizontal(roles))
    wrong = sums[np.abs(sums - 1) > min(0.005 * len(roles), 0.05) + 1e-9]
    if len(wrong):
        names = listing(rows.inputs.fields[role].column.name for role in roles)
        raise MlevalError(
            f"The probabilities in {names} add up to {wrong[0]:.4g} in some row, not to 1. "
            "Give each class its column, or divide them by their sum."
        )


def _outcomes(inputs: Inputs) -> list[tuple[pl.Expr, pl.Expr]]:
    """Whether each scored class is the true one, and its probability."""
    if not inputs.scored:
        return [(inputs.is_positive, inputs["score"])]
    truth = inputs.fields["truth"]
    return [
        (holds(truth.column, truth.expr, label), inputs[role])
        for label, role in zip(inputs.scored, inputs.score_roles, strict=True)
        if inputs.options.positive in (None, label)
    ]


def _log_loss(inputs: Inputs) -> pl.Expr:
    outcomes = _outcomes(inputs)
    if len(outcomes) > 1:
        of_truth = pl.coalesce(pl.when(occurs).then(chance) for occurs, chance in outcomes)
        outcomes = [(of_truth.is_not_null(), of_truth)]
    [(occurs, probability)] = outcomes
    pair = pl.struct(probability=probability, missed=~occurs.fill_null(False))
    return pair.map_batches(_surprise, pl.Float64, is_elementwise=True)


def _surprise(pairs: pl.Series) -> pl.Series:
    """In place and by blocks: an eager expression would write a whole column for each step."""
    probability, missed = (column.to_numpy() for column in pairs.struct.unnest())
    losses = np.empty(len(probability))

    def fill(block: slice) -> None:
        chance = np.subtract(probability[block], missed[block], out=losses[block])
        np.clip(np.abs(chance, out=chance), _EPSILON, 1 - _EPSILON, out=chance)
        np.negative(np.log(chance, out=chance), out=chance)

    list(threaded(fill, blocks(len(losses), _BLOCK)))
    return pl.Series(losses)


def _brier(inputs: Inputs) -> pl.Expr:
    misses = [probability - occurs.cast(pl.Float64) for occurs, probability in _outcomes(inputs)]
    squared = pl.sum_horizontal(miss * miss for miss in misses)
    # Two columns say the same as one, and score the same.
    return squared / 2 if len(misses) == 2 else squared


def label_witness(inputs: Inputs) -> dict[str, pl.Expr]:
    """Enough of the truth's labels, as aggregations, to find the positive class or refuse."""
    truth, dtype = counted(inputs, inputs["truth"]), inputs.fields["truth"].column.dtype
    if dtype == pl.Boolean:
        return {}
    if dtype.is_integer() and inputs.options.positive is None:
        return {"labels": pl.concat_list(truth.min(), truth.max())}
    return {"labels": truth.unique().implode()}


def check_label_witness(aggregates: pl.DataFrame, inputs: Inputs) -> None:
    if "labels" in aggregates:
        seen = aggregates["labels"].explode(empty_as_null=False)
        inputs.classes({"truth": seen}).require_positive()


class ProbabilityLoss(MeanLoss):
    def losses(self, rows: Rows) -> Array:
        check_probabilities(rows)
        return super().losses(rows)

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        if inputs.scored:
            return None
        return {**(super().aggregations(inputs) or {}), **label_witness(inputs)}

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Array:
        check_label_witness(aggregates, inputs)
        return super().merge(aggregates, groups, inputs)


METRICS: list[Metric[Array]] = [
    loss_metric(
        "log_loss",
        "Log loss",
        ProbabilityLoss("log_loss", "probabilities", _log_loss),
        "-mean(log(probability of the true class)), clipped at Float64's epsilon",
        source="Good (1952)",
    ),
    loss_metric(
        "brier",
        "Brier score",
        ProbabilityLoss("brier", "probabilities", _brier),
        "mean((probability - outcome)²); with three or more classes, summed over them",
        source="Brier (1950)",
        range=(0, 2),
    ),
]
