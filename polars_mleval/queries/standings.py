"""How sure a leaderboard's means are, and the gaps between them."""

from dataclasses import replace

import numpy as np

from polars_mleval.inference.intervals import Score, Student
from polars_mleval.inference.paired import McNemar, PairedTest
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, tally
from polars_mleval.queries.items import Items
from polars_mleval.queries.means import Means, numbered

# A difference's variance below this share of the two models' own is lost in rounding.
_RESOLUTION = 1e-12


def mean_intervals(items: Items, confidence: float) -> Array:
    """The means, their lower bounds and their upper bounds, each by model and group."""
    models = len(items.scores)
    means = Means.of_each(items.rows, items.scores)
    groups = items.rows.groups
    varies = (groups.max(items.scores) > groups.min(items.scores)).ravel()
    bounds = np.select(
        [np.tile(_are_binary(items), models), np.tile(items.are_marks, models), varies],
        [
            np.array(means.share_bounds(confidence)),
            np.array(Score().bounds(means.value, means.share_spread, confidence)),
            np.array(Student().bounds(means.value, means.spread, confidence)),
        ],
        np.nan,
    )
    return np.vstack([means.value, bounds]).reshape(3, *items.present.shape)


def _are_binary(items: Items) -> Array:
    others = ((items.scores != 0) & (items.scores != 1)).any(axis=0)
    return np.asarray(items.are_marks & (items.rows.groups.sum(others) == 0))


def adjusted_p_values(items: Items, differ: Array) -> Array:
    """By model, rival and group: the paired test, adjusted for all the pairs of that group."""
    first, second = np.triu_indices(len(items.scores), 1)
    p_values = np.where(differ[first, second], _paired_p_values(items, first, second), 1)
    p_values[~items.present[second]] = np.nan
    # Holm's method, down each group's column.
    order = np.argsort(p_values, axis=0)
    remaining = (~np.isnan(p_values)).sum(axis=0) - np.arange(len(first))[:, None]
    stepped = np.maximum.accumulate(np.take_along_axis(p_values, order, 0) * remaining, axis=0)
    np.put_along_axis(p_values, order, np.minimum(stepped, 1), 0)
    table = np.full(differ.shape, np.nan)
    table[first, second] = table[second, first] = p_values
    return table


def _paired_p_values(items: Items, first: Array, second: Array) -> Array:
    """By pair and group. Each model's spread and their correlations give every pair's spread."""
    rows, shape = items.rows, items.present.shape
    # Taking off what the models share keeps the digits in which they differ.
    scores = items.scores - items.scores[0]
    means = Means.of_each(rows, scores)
    mean, error = means.value.reshape(shape), means.spread.std_error.reshape(shape)
    correlation = _correlations(rows, scores - rows.groups.spread(mean))[first, second]
    apart = error[first] ** 2 + error[second] ** 2
    variance = (apart - 2 * correlation * error[first] * error[second]).ravel()
    difference = (mean[first] - mean[second]).ravel()
    least = _RESOLUTION * (apart.ravel() + _RESOLUTION * difference**2)
    group = np.tile(np.arange(shape[1]), len(first))
    spread = replace(means.spread.take(group), variance=np.maximum(variance, least))
    p_values = PairedTest().test(difference, spread, 0.95).p_value
    # A gap that is the same everywhere leaves only its sign to test.
    p_values = np.where(variance > least, p_values, np.fmax(p_values, 0.5**spread.df))
    binary = np.flatnonzero(_are_binary(items)[group] & spread.is_plain & (spread.df > 0))
    p_values[binary] = McNemar().test(difference[binary], spread.take(binary), 0.95).p_value
    return p_values.reshape(len(first), shape[1])


def _correlations(rows: Rows, deviations: Array) -> Array:
    """By model, rival and group: how their errors go together over the items or clusters."""
    totals, units = deviations * rows.mass, rows.groups
    if "cluster" in rows.inputs:
        cluster, examples, units = numbered(rows, ["cluster"])
        totals = tally(cluster, totals, len(examples))
    products = np.empty((len(units), len(totals), len(totals)))
    for group, (start, stop) in enumerate(units.bounds()):
        products[group] = totals[:, start:stop] @ totals[:, start:stop].T
    norms = np.sqrt(np.diagonal(products, axis1=1, axis2=2))
    return np.nan_to_num(products / norms[:, None] / norms[:, :, None]).transpose(1, 2, 0)
