"""The tests of a whole table: kappa's, McNemar's and Bowker's, and against guessing.

statsmodels' `cohens_kappa` takes one dense table and over a millisecond a call, which makes
minutes of 100,000 groups. So its variance is reduced here for all groups at once, and the
tests hold it equal to its own.
"""

import numpy as np

from polars_mleval.inference.distributions import chi2_p_value, mcnemar_p_value, p_value_above, wald
from polars_mleval.inference.influence import Influence, Spread, Units
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, occurring, tally
from polars_mleval.metrics.confusion_tables import Tables


def kappa_error_if_zero(tables: Tables) -> Array:
    """Fleiss, Cohen and Everitt's standard error of a kappa that is truly 0."""
    slots, n = tables.slots, tables.total
    actual, called = (side / slots.spread(n) for side in (tables.actual, tables.called))
    by_chance = slots.sum(actual * called)
    variance = by_chance + by_chance**2 - slots.sum(actual * called * (actual + called))
    varies = np.minimum(slots.sum(actual > 0), slots.sum(called > 0)) > 1
    return np.where(varies & (variance > 1e-24), np.sqrt(variance / n) / (1 - by_chance), np.nan)


def symmetry_p_value(tables: Tables) -> Array:
    """McNemar's test, or for more classes Bowker's, over the pairs that are confused at all."""
    cells, slots = tables.cells, tables.slots
    wrong = np.flatnonzero((cells.truth != cells.predicted) & (tables.mass > 0))
    truth, predicted = cells.truth_slot[wrong], cells.predicted_slot[wrong]
    size, groups = max(len(cells.slot_class), 1), len(slots)
    pairs, pair = occurring(np.minimum(truth, predicted) * size + np.maximum(truth, predicted))
    above, below = (
        tally(pair, tables.mass[wrong] * side, len(pairs))
        for side in (truth < predicted, truth > predicted)
    )
    group = slots.ids[pairs // size]
    has_two = slots.sum(tables.actual + tables.called > 0) == 2
    bowker = tally(group, (above - below) ** 2 / (above + below), groups)
    p_value, many = np.empty(groups), ~has_two
    if many.any():
        p_value[many] = chi2_p_value(bowker[many], np.bincount(group, None, groups)[many])
    p_value[has_two] = mcnemar_p_value(
        *(tally(group, own, groups)[has_two] for own in (above, below))
    )
    return p_value


def p_value_against_commonest(tables: Tables, rows: Rows, accuracy: Spread) -> Array:
    """The one-sided paired test that the model is right more often than the commonest class is.

    For plain rows it is the exact sign test. Where classes tie for commonest, it takes the one
    that the model gets right least often, so that no result depends on their names.
    """
    cells, slots, groups = tables.cells, tables.slots, tables.cells.groups
    is_commonest = tables.actual >= slots.spread(slots.max(tables.actual)) * (1 - 1e-12)
    missed = np.where(is_commonest, tables.counts.fn, -1)
    chosen = slots.min(
        np.where(missed == slots.spread(slots.max(missed)), np.arange(len(missed)), np.inf)
    )
    gains = (cells.truth == cells.predicted) * 1.0 - (cells.truth_slot == groups.spread(chosen))
    wins, losses = (groups.dot(tables.mass, gains == sign) for sign in (1, -1))
    # The rows that a win or a loss stands for, where all weigh the same.
    scale = np.where(accuracy.is_plain, accuracy.rows / tables.total, np.nan)
    hits, trials = np.round(wins * scale), np.round((wins + losses) * scale)
    p_value = p_value_above(hits, trials, np.full(len(wins), 0.5))
    if not accuracy.is_plain.all():
        gain = (wins - losses) / tables.total
        influence = Influence((gains - groups.spread(gain)) / groups.spread(tables.total))
        spread = Units(rows).spread(influence)
        error = np.sqrt(spread.variance + 1 / spread.effective_rows**2)
        half = wald(gain, error, 0.95, spread.df).p_value / 2
        p_value = np.where(accuracy.is_plain, p_value, np.where(gain > 0, half, 1 - half))
    return np.where((wins == 0) & (tables.total > 0), 1, p_value)
