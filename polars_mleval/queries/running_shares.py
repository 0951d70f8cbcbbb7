"""The share of the rows that each of many thresholds flags, with its spread, in one pass."""

from dataclasses import replace

import numpy as np

from polars_mleval.inference.influence import Influence, Units
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, grouping, tally
from polars_mleval.queries.means import Means, numbered


class RunningShares:
    """Results hold the first group's value at each cut, then the next group's.

    A unit of mass M, of which S is flagged, pulls on a share p by S - pM. The sums of S² and SM
    grow row by row as the cut falls, so no cut needs a pass of its own.
    """

    def __init__(self, rows: Rows, scores: Array, cuts: Array) -> None:
        self._rows, self._cuts = rows, len(cuts)
        # How many of the highest cuts each row is below.
        missed = len(cuts) - np.searchsorted(cuts, scores, side="right")
        self._slots = rows.groups.ids * (len(cuts) + 1) + missed
        self._group = np.repeat(np.arange(len(rows.groups)), len(cuts))
        self._clusters: tuple[Array, Segments] | None = None
        squares = rows.mass_power(2)
        # Each row's mass times its unit's.
        self._overlaps = rows.mass if squares is None else squares
        if "cluster" in rows.inputs:
            cluster, examples, _ = numbered(rows, ["cluster"])
            by_cut, _ = grouping(missed, len(cuts) + 1)
            by_cluster, members = grouping(cluster[by_cut], len(examples))
            self._clusters = by_cut[by_cluster], members
            self._overlaps = rows.mass * tally(cluster, rows.mass, len(examples))[cluster]
        self._total = rows.groups.sum(rows.mass)[self._group]
        self._all_squares = rows.groups.sum(self._overlaps)[self._group]
        # The spread if every unit pulled by its whole mass, with the corrections for few units.
        self._whole = Units(rows).spread(Influence(np.ones(len(scores)))).take(self._group)

    def of(self, among: Array) -> Means:
        """The share of all rows that are both flagged and among these."""
        share = self._flagged(self._rows.mass * among) / self._total
        products = self._flagged(self._overlaps * among)
        squares = products if self._clusters is None else self._flagged(self._growth(among))
        pulls = squares - 2 * share * products + share**2 * self._all_squares
        # What is left of nearly equal terms is rounding error.
        pulls = np.where(pulls > 1e-12 * squares, pulls, 0)
        variance = self._whole.variance * (pulls / self._all_squares) / self._total**2
        return Means(np.minimum(share, 1), replace(self._whole, variance=variance))

    def _flagged(self, values: Array) -> Array:
        """The sum over the rows at or above each cut."""
        shape = len(self._rows.groups), self._cuts + 1
        table = tally(self._slots, values, shape[0] * shape[1]).reshape(shape)
        return table[:, :-1].cumsum(axis=1)[:, ::-1].ravel()

    def _growth(self, among: Array) -> Array:
        """How much each row, once it is flagged, adds to the square of its cluster's sum."""
        assert self._clusters is not None
        order, members = self._clusters
        added, growth = (self._rows.mass * among)[order], np.empty(len(order))
        growth[order] = added * (2 * members.cumsum(added) - added)
        return growth
