"""Areas under the ROC curve."""

from dataclasses import dataclass, field

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.delong import Placements, auc_of, outranked_negatives
from polars_mleval.inference.influence import Spread
from polars_mleval.inference.intervals import Score
from polars_mleval.inference.paired import DeLong, PairedTest
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label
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
