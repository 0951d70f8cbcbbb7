"""The largest gap between the scores of two classes."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Inflated
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.sweep import Sweep
from polars_mleval.metrics.ranking import (
    Ranking,
    RankingMetric,
    StepSlopes,
    averaged,
    typical_share,
)


def _separation(sweep: Sweep) -> Array:
    """Sensitivity less the false positive rate, just after each step."""
    spread = sweep.steps.spread
    return np.asarray(sweep.tp / spread(sweep.positives) - sweep.fp / spread(sweep.negatives))


def _ks(sweep: Sweep) -> Array:
    after, spread = _separation(sweep), sweep.steps.spread
    before = after - sweep.pos / spread(sweep.positives) + sweep.neg / spread(sweep.negatives)
    largest = np.maximum(sweep.steps.max(after), -sweep.steps.min(before))
    return np.where((sweep.positives > 0) & (sweep.negatives > 0), np.clip(largest, 0, 1), np.nan)


def _ks_slopes(sweep: Sweep, value: Array) -> StepSlopes:
    """Those of the separation at the first step where it is widest."""
    steps, separation, places = sweep.steps, _separation(sweep), np.arange(len(sweep.tp))
    is_widest = np.abs(separation) >= steps.spread(value) - 1e-12
    widest = steps.spread(steps.min(np.where(is_widest, places, np.inf)))
    passed, sign = places <= widest, steps.spread(np.sign(steps.dot(places == widest, separation)))
    slopes = []
    for masses, whole in [(sweep.pos, sweep.positives), (sweep.neg, sweep.negatives)]:
        rate = steps.spread(steps.dot(masses, passed) / whole)
        slopes.append((passed - rate) * (sign / steps.spread(whole)))
    return StepSlopes(slopes[0], -slopes[1])


class LargestGap(RankingMetric):
    def influence(self, summary: Ranking, rows: Rows) -> Influence:
        """Noise alone gives a gap of up to 1.48 of these errors, and its standard error is half."""
        influence = super().influence(summary, rows)
        variances = [_noise(rows, labels) for labels in summary.labels()]
        positives = [own.positives for own in summary.sweeps]
        bias = averaged(summary.scope, list(np.sqrt(variances)), positives) / 2
        nominal = averaged(summary.scope, variances, positives) / 4 / len(variances)
        return replace(influence, bias=bias, nominal_variance=nominal)


def _noise(rows: Rows, labels: Array) -> Array:
    """The squared error that scales a gap. A micro average has several labels for each row."""
    by_row = labels.reshape(len(rows.frame), -1 if len(labels) else 1)
    return np.asarray(sum(typical_share(rows, side.sum(axis=1)) for side in (by_row, ~by_row)))


KS = LargestGap(
    name="ks",
    label="Kolmogorov-Smirnov statistic",
    of_sweep=_ks,
    slopes=_ks_slopes,
    definition="The largest gap between the score distributions of the two classes",
    source="Smirnov (1948)",
    interval=Inflated(),
    # Noise inflates it in small folds by more than pooling them distorts it.
    pools_over_folds=True,
)


@with_shared_parameters
def ks(
    truth: IntoColumn,
    score: IntoScores,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The Kolmogorov-Smirnov statistic: the largest gap between the classes' score distributions.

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
    >>> rows.select(ml.ks("y", "score")).item()
    0.5
    """
    return KS(truth, score, positive=positive, average=average, weight=weight, count=count)
