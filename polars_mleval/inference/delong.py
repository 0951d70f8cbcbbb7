"""DeLong's variance of an AUC, from sums that need no row order and merge over partitions."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.inference.influence import Spread
from polars_mleval.kernels.segments import Array, Segments, defined
from polars_mleval.kernels.sweep import Sweep


def outranked_negatives(sweep: Sweep) -> Array:
    """For each step, the negatives that its positives outrank, ties counting a half."""
    return _outranked(sweep.fp, sweep.neg, sweep.steps.spread(sweep.negatives))


def _outranked(fp: Array, neg: Array, negatives: Array) -> Array:
    result = neg / 2 - fp
    result += negatives
    return result


def auc_of(pairs: Array, positives: Array, negatives: Array) -> Array:
    return np.clip(defined(pairs / (positives * negatives)), 0, 1)


@dataclass(frozen=True, eq=False)
class Placements:
    """Sums over rows of how many of the other class each is rightly ranked against."""

    positives: Array
    negatives: Array
    pairs: Array
    positive_squares: Array
    negative_squares: Array

    @classmethod
    def of(cls, sweep: Sweep) -> "Placements":
        negatives = np.broadcast_to(sweep.steps.spread(sweep.negatives), sweep.tp.shape)

        def terms(at: slice) -> list[Array]:
            tp, pos, neg = sweep.tp[at], sweep.pos[at], sweep.neg[at]
            below = _outranked(sweep.fp[at], neg, negatives[at])
            pairs = pos * below
            # The negatives' squares, summed by parts so that only steps with a positive are needed.
            return [pairs, below * pairs, (2 * tp - pos) * pairs - neg * pos**2 / 4]

        return cls(sweep.positives, sweep.negatives, *sweep.steps.sums_of(terms))

    def joined(self, ranges: Segments) -> "Placements":
        """The placements of each group, from those of its score ranges, highest range first."""
        above = ranges.cumsum(self.positives) - self.positives
        below = ranges.spread(ranges.sum(self.negatives)) - ranges.cumsum(self.negatives)
        return Placements(
            ranges.sum(self.positives),
            ranges.sum(self.negatives),
            ranges.sum(self.pairs + self.positives * below),
            ranges.sum(self.positive_squares + below * (2 * self.pairs + self.positives * below)),
            ranges.sum(self.negative_squares + above * (2 * self.pairs + self.negatives * above)),
        )

    @property
    def auc(self) -> Array:
        return auc_of(self.pairs, self.positives, self.negatives)

    def spread(self, width: float = 1.0) -> Spread:
        """For plain rows, and a metric that is the AUC stretched over a range of this width."""
        positives, negatives, auc = self.positives, self.negatives, self.auc
        among_positives = self.positive_squares / positives / negatives**2 - auc**2
        among_negatives = self.negative_squares / negatives / positives**2 - auc**2
        variance = among_positives / (positives - 1) + among_negatives / (negatives - 1)
        variance = np.where(among_positives + among_negatives > 1e-14, variance, 0)
        fewer = np.minimum(positives, negatives)
        variance = np.where(fewer > 1, variance * width**2, np.nan)
        return Spread.of_plain_rows(variance, fewer, width / fewer)
