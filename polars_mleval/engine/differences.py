"""The paired test of two models' estimates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_mleval.engine.estimates import Contrast, Difference, Estimate, Variation, doubt_notes
from polars_mleval.engine.notes import Note
from polars_mleval.inference.influence import Spread
from polars_mleval.inference.paired import PairedTest, Tested
from polars_mleval.kernels.segments import Array

_TOO_ALIKE = "the models do not differ enough from row to row, or the rows are too few"


def _by_unseen_rows(value: Array, baseline: Estimate, spread: Spread) -> Array:
    """The p-value and the bounds of a difference that is the same on every row seen.

    By the rule of three, at most 3 / n of all rows are otherwise. Each of those may span the
    metric's range or, where it has no end, three of the baseline's standard deviations.
    """
    n, width = spread.df + 1, baseline.metric.range[1] - baseline.metric.range[0]
    scale = np.full(len(n), width)
    if np.isinf(width):
        own = np.zeros(len(n)) if baseline.spread is None else baseline.spread.variance
        scale = np.where(own > 0, 3 * np.sqrt(own * n), np.nan)
    reach = -np.log(1 - baseline.confidence) / n * scale
    p_value = np.where(value == 0, np.nan, np.exp(-n * np.abs(value) / scale))
    return np.array([p_value, value - reach, value + reach])


def difference(
    estimates: Sequence[Estimate], pair: Contrast, found: Variation | None
) -> Difference:
    assert pair.other is not None
    first, second = estimates[pair.model], estimates[pair.other]
    metric, value = first.metric, pair.of([own.value for own in estimates])
    exists, notes = ~np.isnan(value), [*first.value_notes, *second.value_notes]
    if found is None:
        unknown = np.full(len(value), np.nan)
        notes.append(Note("no_interval", exists, metric.name, metric.no_interval))
        return Difference(value, Tested(unknown, unknown, unknown, "none"), notes)
    # A constant difference picks up the rounding error of the values that it comes from.
    noise = 1e-14 * (np.abs(first.value) + np.abs(second.value)) / np.sqrt(found.spread.rows)
    variance = found.spread.variance
    spread = replace(found.spread, variance=np.where(variance <= noise**2, 0, variance))
    test = PairedTest() if found.is_resampled else metric.paired_test
    p_value, low, high, method = test.test(value, spread, first.confidence)
    if pair.sign < 0:
        is_constant = np.isnan(low) & (spread.variance == 0)
        unseen = _by_unseen_rows(value, second, spread)
        p_value, low, high = np.where(is_constant, unseen, [p_value, low, high])
    widest = metric.range[1] - metric.range[0] if pair.sign < 0 else np.inf
    low, high = np.clip([low, high], -widest, widest)
    name = f"paired {found.words}" if found.is_resampled else np.char.add(method, found.words)
    p_value, low, high = np.where(exists, [p_value, low, high], np.nan)
    notes.append(Note("no_test", exists & np.isnan(p_value), metric.name, _TOO_ALIKE))
    notes += doubt_notes(test.doubts(spread), ~np.isnan(low), metric.name)
    return Difference(value, Tested(p_value, low, high, name), notes)
