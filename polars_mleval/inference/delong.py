"""DeLong's variance of an AUC, and of the difference between two."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sweep import Sweep, sorted_runs
from polars_mleval.metrics.ranking import auc_of, outranked_negatives


@dataclass(frozen=True, eq=False)
class Placements:
    """Sums over rows of how many of the other class each is rightly ranked against."""

    positives: Array
    negatives: Array
    pairs: Array
    positive_squares: Array
    negative_squares: Array

    @classmethod
    def of(cls, one: Sweep) -> "Placements":
        below = outranked_negatives(one)
        pairs = one.pos * below
        # The negatives' squares, summed by parts so that steps without a positive are not needed.
        negative_squares = 2 * one.tp
        negative_squares -= one.pos
        negative_squares *= pairs
        negative_squares -= one.neg * one.pos**2 / 4
        below *= pairs
        sums = (one.steps.sum(values) for values in (pairs, below, negative_squares))
        return cls(one.positives, one.negatives, *sums)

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

    @property
    def std_error(self) -> Array:
        """NaN where a class has one row, or where the placements do not vary."""
        positives, negatives, auc = self.positives, self.negatives, self.auc
        among_positives = self.positive_squares / positives / negatives**2 - auc**2
        among_negatives = self.negative_squares / negatives / positives**2 - auc**2
        known = (np.minimum(positives, negatives) > 1) & (among_positives + among_negatives > 1e-14)
        variance = among_positives / (positives - 1) + among_negatives / (negatives - 1)
        return np.where(known, np.sqrt(variance), np.nan)


NO_VARIANCE = "no interval: a class has one row, or the scores are all tied or separate perfectly"


def row_placements(scores: Array, labels: Array, groups: Segments, mass: Array) -> Array:
    """For each row, the share of the other class that it is rightly ranked against."""
    order, ends = sorted_runs(scores, groups)
    positive, ordered_mass, steps = labels[order], mass[order], groups
    sides = [ordered_mass * positive, ordered_mass * ~positive]
    if has_ties := not ends.all():
        last = np.flatnonzero(ends)
        runs, steps = Segments(np.concatenate([[0], last + 1])), groups.keeping(last)
        sides = [runs.sum(side) for side in sides]

    def share_above(own: Array) -> Array:
        shares = own / -2
        shares += steps.cumsum(own)
        shares /= steps.spread(steps.sum(own))
        return np.repeat(shares, runs.sizes) if has_ties else shares

    positives_above, negatives_above = map(share_above, sides)
    placements = np.empty(len(scores))
    placements[order] = np.subtract(1, negatives_above, out=positives_above, where=positive)
    return placements
