"""The kappa, McNemar and Bowker tests. statsmodels takes one table a call."""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import chi2_p_value, wald
from polars_mleval.inputs.segments import Array, Segments, tally
from polars_mleval.metrics.tables import Tables

T = TypeVar("T")

TABLE_TYPE = pl.List(pl.Int64)


def packed(tables: Tables) -> pl.Series:
    """Each group's table as a list: its number of classes, then (cell, count) for each cell."""
    cells, slots = tables.cells, tables.slots
    occurs = (tables.actual + tables.called > 0).astype(np.int64)
    sizes = slots.sum(occurs).astype(np.int64)
    place = np.cumsum(occurs) - 1 - slots.spread(np.cumsum(sizes) - sizes)
    filled = tables.mass > 0
    pairs = cells.truth_slot[filled] * len(occurs) + cells.predicted_slot[filled]
    distinct, which = np.unique(pairs, return_inverse=True)
    truth, predicted = np.divmod(distinct, max(len(occurs), 1))
    group = slots.ids[truth]
    counts = tally(which, tables.mass[filled], len(distinct)).astype(np.int64)
    entries = np.column_stack([place[truth] * sizes[group] + place[predicted], counts]).ravel()
    starts = Segments.of_sorted(group, len(slots)).starts * 2
    owner = np.insert(np.repeat(group, 2), starts, np.arange(len(slots)))
    flat = pl.DataFrame({"group": owner, "table": np.insert(entries, starts, sizes)})
    return flat.set_sorted("group").group_by("group", maintain_order=True).agg("table")["table"]


def _for_each(tables: pl.Series, test: Callable[[Array], T]) -> list[T]:
    """The test of each distinct table, once. A null stands for the table before it."""

    @cache
    def of_packed(entries: tuple[int, ...]) -> T:
        table = np.zeros(entries[0] ** 2)
        table[list(entries[1::2])] = entries[2::2]
        return test(table.reshape(entries[0], entries[0]))

    results: list[T] = []
    for entries in tables.to_list():
        results.append(results[-1] if entries is None else of_packed(tuple(entries)))
    return results


def _kappa(table: Array) -> tuple[float, float, float]:
    from statsmodels.stats.inter_rater import cohens_kappa

    if min(np.count_nonzero(table.sum(axis=0)), np.count_nonzero(table.sum(axis=1))) < 2:
        return math.nan, math.nan, math.nan
    result = cohens_kappa(table)
    # A variance of 0 comes out as rounding error of either sign.
    varies = 0 < np.trace(table) < table.sum() and result.var_kappa * table.sum() > 1e-14
    return result.kappa, result.std_kappa if varies else math.nan, result.pvalue_two_sided


def kappa_inference(tables: pl.Series, confidence: float) -> tuple[Array, Array, Array]:
    """The bounds of Fleiss, Cohen and Everitt's interval, and the two-sided test of 0."""
    kappa, std_error, p_value = np.array(_for_each(tables, _kappa)).reshape(-1, 3).T
    interval = wald(kappa, std_error, confidence)
    return np.clip(interval.low, -1, 1), np.clip(interval.high, -1, 1), p_value


def _asymmetry(table: Array) -> tuple[float, int]:
    from statsmodels.stats.contingency_tables import SquareTable, mcnemar

    pairs = int(np.count_nonzero(np.triu(table + table.T, 1)))
    if pairs == 0:
        return math.nan, 1
    if len(table) == 2:
        # R corrects for continuity only where the two errors differ.
        return mcnemar(table, exact=False, correction=table[0, 1] != table[1, 0]).statistic, 1
    return SquareTable(table, shift_zeros=False).symmetry().statistic, pairs


def symmetry_p_value(tables: pl.Series) -> Array:
    """McNemar's test, or for more classes Bowker's over the pairs that occur."""
    statistic, df = np.array(_for_each(tables, _asymmetry)).reshape(-1, 2).T
    return chi2_p_value(statistic, df)


def mcnemar_p_value(only_first: Array, only_second: Array) -> Array:
    """McNemar's test from the two counts of disagreement."""
    lists = np.zeros((len(only_first), 5), np.int64) + np.array([2, 1, 0, 2, 0])
    lists[:, 2], lists[:, 4] = only_first, only_second
    return symmetry_p_value(pl.Series(lists))
