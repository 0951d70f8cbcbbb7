"""The area under the curve of precision against recall."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Score
from polars_mleval.inference.paired import PairedTest
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.sweep import Sweep
from polars_mleval.metrics.ranking import Ranking, RankingMetric, StepSlopes


def _average_precision(sweep: Sweep) -> Array:
    precision = np.where(sweep.pos > 0, sweep.tp / (sweep.tp + sweep.fp), 0)
    value = np.minimum(sweep.steps.dot(sweep.pos, precision) / sweep.positives, 1)
    return np.where(sweep.negatives > 0, value, np.nan)


def _average_precision_slopes(sweep: Sweep, value: Array) -> StepSlopes:
    """A row changes the precision of every positive that it is not below."""
    steps, called = sweep.steps, sweep.tp + sweep.fp
    precision, reach = sweep.tp / called, sweep.pos / called
    of_negative = -steps.from_here_on(reach * precision)
    of_positive = precision - steps.spread(value) + steps.from_here_on(reach) + of_negative
    positives = steps.spread(sweep.positives)
    return StepSlopes(of_positive / positives, of_negative / positives)


class AveragePrecision(RankingMetric):
    def influence(self, summary: Ranking, rows: Rows) -> Influence:
        """Where negatives are down-sampled, one of them at the top moves it most."""
        influence, squares = super().influence(summary, rows), rows.mass_power(2)
        if summary.scope != "positive" or squares is None or not rows.is_weighted:
            return influence
        [labels], groups = summary.labels(), rows.groups
        weights = [
            groups.dot(side, squares) / groups.dot(side, rows.mass) for side in (labels, ~labels)
        ]
        step = np.maximum(*weights) / groups.dot(labels, rows.mass)
        return replace(influence, step=step, step_of_strata=0)


AVERAGE_PRECISION = AveragePrecision(
    name="average_precision",
    label="average precision",
    of_sweep=_average_precision,
    slopes=_average_precision_slopes,
    definition="The mean, over the positives, of the precision at each one's score; no "
    "interpolation",
    source="Manning, Raghavan and Schütze (2008)",
    interval=Score(prior=0.5),
    paired_test=PairedTest(prior=0.25),
    follows_prevalence=True,
    pools_over_folds=True,
)


@with_shared_parameters
def average_precision(
    truth: IntoColumn,
    score: IntoScores,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean, over the positives, of the precision at each one's score.

    It is not interpolated. For search results, query by query, use `mean_average_precision`.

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
    >>> rows.select(ml.average_precision("y", "score").round(3)).item()
    0.833
    """
    return AVERAGE_PRECISION(
        truth, score, positive=positive, average=average, weight=weight, count=count
    )
