"""Metrics of predicted probabilities that are a mean loss."""

import sys
from collections.abc import Callable

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import Inputs, IntoScores
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import for_blocks
from polars_mleval.metrics.values import mean_loss

_EPSILON = sys.float_info.epsilon


def _outcomes(inputs: Inputs) -> list[tuple[pl.Expr, pl.Expr]]:
    """Whether each scored class is the true one, and its probability as it was given."""
    if not inputs.scored:
        return [(inputs.is_positive, inputs.fields["score"].expr)]
    truth = inputs.fields["truth"]
    return [
        (holds(truth.column, truth.expr, label), inputs.fields[role].expr)
        for label, role in zip(inputs.scored, inputs.score_roles, strict=True)
        if inputs.options.positive in (None, label)
    ]


def _of_gap(probability: pl.Expr, mark: pl.Expr, loss: Callable[[Array], object]) -> pl.Expr:
    """A loss, computed in place from a probability less a Boolean.

    It goes by blocks, where an eager expression would write a whole column for each step.
    """

    def of_pairs(pairs: pl.Series) -> pl.Series:
        probabilities, marks = (column.to_numpy() for column in pairs.struct.unnest())
        losses = np.empty(len(probabilities))

        def fill(block: slice) -> None:
            gaps = np.clip(probabilities[block], 0, 1, out=losses[block])
            loss(np.subtract(gaps, marks[block], out=gaps))

        for_blocks(fill, len(losses))
        return pl.Series(losses)

    pair = pl.struct(probability=probability, mark=mark.fill_null(False))
    return pair.map_batches(of_pairs, pl.Float64, is_elementwise=True)


def _negative_log(chance: Array) -> None:
    np.clip(np.abs(chance, out=chance), _EPSILON, 1 - _EPSILON, out=chance)
    np.negative(np.log(chance, out=chance), out=chance)


def _log_loss(inputs: Inputs) -> list[pl.Expr]:
    outcomes = _outcomes(inputs)
    if len(outcomes) > 1:
        of_truth = pl.coalesce(pl.when(occurs).then(chance) for occurs, chance in outcomes)
        outcomes = [(of_truth.is_not_null(), of_truth)]
    [(occurs, probability)] = outcomes
    return [_of_gap(probability, ~occurs, _negative_log)]


def _brier(inputs: Inputs) -> list[pl.Expr]:
    squares = [
        _of_gap(probability, occurs, lambda gaps: np.square(gaps, out=gaps))
        for occurs, probability in _outcomes(inputs)
    ]
    if len(squares) == 1:
        return squares
    # Two columns say the same as one, and score the same.
    return [pl.sum_horizontal(squares) / (2 if len(squares) == 2 else 1)]


LOG_LOSS = mean_loss(
    name="log_loss",
    label="log loss",
    roles=PROBABILITIES,
    terms=_log_loss,
    definition="-mean(log(probability of the true class)), clipped at Float64's epsilon",
    source="Good (1952)",
    has_units=False,
    follows_prevalence=True,
)


@with_shared_parameters
def log_loss(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean of -log(probability of the true class).

    A probability of 0 counts as Float64's epsilon, and so costs about 36.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 1, 1], "p": [0.2, 0.5, 0.5, 0.8]})
    >>> rows.select(ml.log_loss("y", "p").round(3)).item()
    0.458
    """
    return LOG_LOSS(truth, probability, positive=positive, weight=weight, count=count)


BRIER = mean_loss(
    name="brier",
    label="Brier score",
    roles=PROBABILITIES,
    terms=_brier,
    definition="mean((probability - outcome)²); with three or more classes, summed over them",
    source="Brier (1950)",
    range=(0, 2),
    has_units=False,
    follows_prevalence=True,
)


@with_shared_parameters
def brier(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The Brier score: the mean of (probability - outcome)².

    With three or more classes, it is summed over them.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 1, 1], "p": [0.2, 0.5, 0.5, 0.8]})
    >>> rows.select(ml.brier("y", "p").round(3)).item()
    0.145
    """
    return BRIER(truth, probability, positive=positive, weight=weight, count=count)
