"""Metrics of predicted probabilities that are a mean loss."""

import sys
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, added, by_numpy, where
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.values import mean_loss

_EPSILON = sys.float_info.epsilon


def true_class_score(inputs: Values, scores: Sequence[Numbers]) -> Numbers:
    pairs = zip(inputs.scored, scores, strict=True)
    return added(where(inputs.is_class(label), score, 0.0) for label, score in pairs)


def _outcomes(inputs: Values) -> list[tuple[Numbers, Numbers]]:
    """The probability of each scored class as it was given, and whether it is the true one."""
    if not inputs.scored:
        return [(inputs.unclipped("score"), inputs.is_positive)]
    return [
        (inputs.unclipped(role), inputs.is_class(label))
        for label, role in zip(inputs.scored, inputs.score_roles, strict=True)
        if inputs.options.positive in (None, label)
    ]


def _negative_log(probability: Array, occurs: Array) -> Array:
    chance = probability.clip(0, 1)
    chance -= ~occurs
    np.abs(chance, out=chance).clip(_EPSILON, 1 - _EPSILON, out=chance)
    np.negative(np.log(chance, out=chance), out=chance)
    return chance


def _log_loss(inputs: Values) -> list[Numbers]:
    outcomes = _outcomes(inputs)
    if len(outcomes) > 1:
        of_truth = true_class_score(inputs, [probability for probability, _ in outcomes])
        outcomes = [(of_truth, added(occurs for _, occurs in outcomes) > 0)]
    return [by_numpy(_negative_log, *outcomes[0])]


def _brier(inputs: Values) -> list[Numbers]:
    squares = [(chance.clip(0, 1) - occurs) ** 2 for chance, occurs in _outcomes(inputs)]
    if len(squares) == 1:
        return squares
    # Two columns say the same as one, and score the same.
    return [added(squares) / (2 if len(squares) == 2 else 1)]


LOG_LOSS = mean_loss(
    name="log_loss",
    label="log loss",
    roles=PROBABILITIES,
    terms=_log_loss,
    calls_python=True,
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
