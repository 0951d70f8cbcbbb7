"""What the kappa, McNemar and Bowker tests need from each group's table.

statsmodels' `cohens_kappa` takes one dense table and over a millisecond a call, which makes
minutes of 100,000 groups. So its variances are reduced here for all groups at once, and the
tests hold them equal to its own.
"""

from typing import NamedTuple

import numpy as np

from polars_mleval.inference.distributions import chi2_p_value, p_value_above
from polars_mleval.kernels.segments import Array, tally
from polars_mleval.metrics.confusion_tables import Tables


def kappa_errors(tables: Tables, kappa: Array) -> tuple[Array, Array]:
    """Fleiss, Cohen and Everitt's standard errors: of the estimate, and if kappa were 0."""
    cells, slots, n = tables.cells, tables.slots, tables.total
    actual, called = (side / slots.spread(n) for side in (tables.actual, tables.called))
    by_chance = slots.sum(actual * called)
    margins = called[cells.truth_slot] + actual[cells.predicted_slot]
    influence = (cells.truth == cells.predicted) - margins * cells.groups.spread(1 - kappa)
    influence -= cells.groups.spread(kappa - by_chance * (1 - kappa))
    variance = cells.groups.sum(tables.mass * influence**2) / n
    under_null = by_chance + by_chance**2 - slots.sum(actual * called * (actual + called))
    varies = np.minimum(slots.sum(actual > 0), slots.sum(called > 0)) > 1
    estimated, tested = (
        np.where(varies & (one > 1e-24), np.sqrt(one / n) / (1 - by_chance), np.nan)
        for one in (variance, under_null)
    )
    return estimated, tested


class Asymmetry(NamedTuple):
    # The two errors of a table of two classes; NaN for a larger one.
    above: Array
    below: Array
    # Bowker's statistic, over the pairs of classes that are confused at all.
    bowker: Array
    pairs: Array

    @classmethod
    def of(cls, tables: Tables) -> "Asymmetry":
        cells, slots = tables.cells, tables.slots
        wrong = (cells.truth != cells.predicted) & (tables.mass > 0)
        truth, predicted, mass = (
            cells.truth_slot[wrong],
            cells.predicted_slot[wrong],
            tables.mass[wrong],
        )
        size, groups = max(len(cells.slot_class), 1), len(slots)
        pairs, pair = np.unique(
            np.minimum(truth, predicted) * size + np.maximum(truth, predicted), return_inverse=True
        )
        above, below = (
            tally(pair, mass * side, len(pairs)) for side in (truth < predicted, truth > predicted)
        )
        group = slots.ids[pairs // size]
        two = np.where(slots.sum(tables.actual + tables.called > 0) == 2, 1, np.nan)
        return cls(
            two * tally(group, above, groups),
            two * tally(group, below, groups),
            tally(group, (above - below) ** 2 / (above + below), groups),
            np.bincount(group, minlength=groups),
        )

    def p_value(self) -> Array:
        """McNemar's test, or for more classes Bowker's."""
        two = ~np.isnan(self.above)
        p_value = chi2_p_value(self.bowker, np.where(two, np.nan, self.pairs))
        p_value[two] = mcnemar_p_value(self.above[two], self.below[two])
        return p_value


def mcnemar_p_value(above: Array, below: Array) -> Array:
    """From the two counts of disagreement, by one call for each distinct pair of them."""
    from statsmodels.stats.contingency_tables import mcnemar

    pairs, which = np.unique(above + 1j * below, return_inverse=True)
    p_values = [
        # R corrects for continuity only where the two counts differ.
        mcnemar([[0, b], [c, 0]], exact=False, correction=b != c).pvalue if b + c else np.nan
        for b, c in zip(pairs.real, pairs.imag, strict=True)
    ]
    return np.array(p_values, float)[which]


def p_value_against_commonest(counts: Array) -> float:
    """The one-sided sign test of a dense table against always predicting its commonest class.

    caret's test takes that class's share as known, and so rejects too often when it is large.
    """
    commonest = counts.sum(axis=1).argmax()
    shared = counts[commonest, commonest]
    wins, losses = counts.trace() - shared, counts[commonest].sum() - shared
    p_value = p_value_above(*np.array([[wins], [wins + losses], [0.5]]))[0]
    return float(p_value) if wins else 1.0
