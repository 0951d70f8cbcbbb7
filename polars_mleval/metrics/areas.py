"""Areas under the ROC curve."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Parameter
from polars_mleval.inference.delong import Placements, auc_of, outranked_negatives
from polars_mleval.inference.influence import Influence, Spread
from polars_mleval.inference.intervals import Score
from polars_mleval.inference.paired import DeLong, PairedTest
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label, check_number
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.row_sweeps import Pieces
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.sweep import Sweep
from polars_mleval.metrics.ranking import SCORE_PRIOR, Ranking, RankingMetric, StepSlopes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Area(RankingMetric):
    """The AUC, stretched over the metric's range."""

    paired_test: PairedTest = field(default_factory=DeLong)
    averages: tuple[Average, ...] = ("auto", "macro", "weighted", "micro", "hand_till")

    def plain_spread(self, summary: Ranking) -> Spread | None:
        if summary.scope != "positive":
            return None
        return Placements.of(summary.sweeps[0]).spread(self.range[1] - self.range[0])

    def influence(self, summary: Ranking, rows: Rows) -> Influence:
        """A row's placement needs only its own step, so one group is swept in pieces."""
        if summary.scope != "positive" or len(rows.groups) != 1 or not len(rows.frame):
            return super().influence(summary, rows)
        pieces, (lowest, highest) = Pieces(next(summary.sorted_rows())), self.range
        auc = np.minimum(np.sum(pieces.map(lambda piece: _auc(piece.sweep)), axis=0), 1)
        value = summary.known[self] = lowest + (highest - lowest) * auc
        slopes = np.empty(len(rows.frame))
        pieces.map(lambda piece: piece.to_rows(*self.slopes(piece.sweep, value), out=slopes))
        return self.of_two_classes(summary, slopes)


def _auc(sweep: Sweep) -> Array:
    pairs = sweep.steps.dot(outranked_negatives(sweep), sweep.pos)
    return auc_of(pairs, sweep.positives, sweep.negatives)


def _auc_slopes(sweep: Sweep, auc: Array, width: float = 1.0) -> StepSlopes:
    """DeLong's placements, about their mean."""
    spread, scale = sweep.steps.spread, width / sweep.positives / sweep.negatives
    of_positive = outranked_negatives(sweep)
    of_positive -= spread(auc * sweep.negatives)
    of_positive *= spread(scale)
    of_negative = sweep.pos / -2
    of_negative += sweep.tp
    of_negative -= spread(auc * sweep.positives)
    of_negative *= spread(scale)
    return StepSlopes(of_positive, of_negative)


ROC_AUC = Area(
    name="roc_auc",
    label="ROC AUC",
    of_sweep=_auc,
    slopes=_auc_slopes,
    definition="The chance that a positive outscores a negative, ties counting a half",
    source="Hanley and McNeil (1982); Hand and Till (2001)",
)


@with_shared_parameters
def roc_auc(
    truth: IntoColumn,
    score: IntoScores,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The area under the ROC curve: the chance that a positive outscores a negative.

    A tie counts a half. With several classes, `average="hand_till"` takes the mean over all pairs
    of them.

    Parameters
    ----------
    score : str, Expr or a mapping of them
        The positive class's score, or a mapping from each class to its score.
    truth, positive, average, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth lacks positives or negatives.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.9]})
    >>> rows.select(ml.roc_auc("y", "score")).item()
    0.75
    """
    return ROC_AUC(truth, score, positive=positive, average=average, weight=weight, count=count)


GINI = Area(
    name="gini",
    label="Gini",
    of_sweep=lambda sweep: 2 * _auc(sweep) - 1,
    slopes=lambda sweep, gini: _auc_slopes(sweep, (gini + 1) / 2, width=2),
    definition="2 AUC - 1",
    source="Hand and Till (2001)",
    range=(-1, 1),
    interval=Score((-1, 1), prior=SCORE_PRIOR),
)


@with_shared_parameters
def gini(
    truth: IntoColumn,
    score: IntoScores,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The Gini coefficient of a score: 2 AUC - 1.

    Parameters
    ----------
    score : str, Expr or a mapping of them
        The positive class's score, or a mapping from each class to its score.
    truth, positive, average, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth lacks positives or negatives.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.9]})
    >>> rows.select(ml.gini("y", "score")).item()
    0.5
    """
    return GINI(truth, score, positive=positive, average=average, weight=weight, count=count)


def _within_limit(sweep: Sweep, limit: float) -> tuple[Array, Array]:
    """For each step, the negatives up to the limit that a positive outranks, and the share of the
    step that lies within the limit.
    """
    room = np.maximum(sweep.steps.spread(limit * sweep.negatives) - sweep.fp + sweep.neg, 0)
    share = np.where(room > 0, np.minimum(room / sweep.neg, 1), 0)
    return share * (room - share * sweep.neg / 2), share


def _partial_auc(sweep: Sweep, min_specificity: float) -> Array:
    limit = 1 - min_specificity
    pairs = sweep.steps.dot(_within_limit(sweep, limit)[0], sweep.pos)
    area = auc_of(pairs, sweep.positives, sweep.negatives)
    return np.minimum((area / limit + min_specificity) / (1 + min_specificity), 1)


def _partial_auc_slopes(sweep: Sweep, value: Array, min_specificity: float) -> StepSlopes:
    """A negative widens the limit for all positives, and uses it up for those below it."""
    steps, limit = sweep.steps, 1 - min_specificity
    area = limit * (value * (1 + min_specificity) - min_specificity)
    outranked, share = _within_limit(sweep, limit)
    found = sweep.pos * share
    of_positive = outranked - steps.spread(area * sweep.negatives)
    of_negative = steps.spread(limit * steps.sum(found) - area * sweep.positives)
    of_negative = of_negative - steps.from_here_on(found) + found * (1 - share / 2)
    scale = steps.spread(sweep.positives * sweep.negatives * limit * (1 + min_specificity))
    return StepSlopes(of_positive / scale, of_negative / scale)


def _check_specificity(name: str, value: Any) -> None:
    if value != 0:
        check_number(name, value, 0, 1)


PARTIAL_AUC = RankingMetric(
    name="partial_auc",
    label="partial AUC",
    of_sweep=_partial_auc,
    slopes=_partial_auc_slopes,
    parameters=(Parameter("min_specificity", 0.9, _check_specificity),),
    definition="The area under the ROC curve from `min_specificity` up, rescaled so that chance "
    "gives 0.5 and a perfect score gives 1",
    source="McClish (1989)",
    # Few negatives lie within the limit, so each of them counts for more than in the AUC.
    interval=Score(prior=0.5),
    paired_test=PairedTest(prior=2),
)


@with_shared_parameters
def partial_auc(
    truth: IntoColumn,
    score: IntoScores,
    *,
    min_specificity: float = 0.9,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The area under the part of the ROC curve that has few false positives.

    It is rescaled so that chance gives 0.5 and a perfect score gives 1. Ties share the credit.

    Parameters
    ----------
    score : str, Expr or a mapping of them
        The positive class's score, or a mapping from each class to its score.
    min_specificity : float, default 0.9
        The lowest specificity of interest. 0 gives the whole AUC.
    truth, positive, average, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth lacks positives or negatives.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.9]})
    >>> rows.select(ml.partial_auc("y", "score", min_specificity=0.5).round(3)).item()
    0.667
    """
    return PARTIAL_AUC.using(min_specificity=min_specificity)(
        truth, score, positive=positive, average=average, weight=weight, count=count
    )
