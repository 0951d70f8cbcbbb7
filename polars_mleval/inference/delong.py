"""DeLong's variance of an AUC, from sums that need no row order and merge over partitions."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.inference.influence import Spread
from polars_mleval.kernels.segments import Array, Segments, defined
from polars_mleval.kernels.sweep import Sweep


def outranked_negatives(sweep: Sweep) -> Array:
    """For each step, the negatives that its positives outrank, ties counting a half."""
    result = sweep.neg / 2 - sweep.fp
    result += sweep.steps.spread(sweep.negatives)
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
        below = outranked_negatives(sweep)
        pairs = sweep.pos * below
        # The negatives' squares, summed by parts so that steps without a positive are not needed.
        negative_squares = 2 * sweep.tp
        negative_squares -= sweep.pos
        negative_squares *= pairs
        negative_squares -= sweep.neg * sweep.pos**2 / 4
        below *= pairs
        sums = (sweep.steps.sum(values) for values in (pairs, below, negative_squares))
        return cls(sweep.positives, sweep.negatives, *sums)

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
