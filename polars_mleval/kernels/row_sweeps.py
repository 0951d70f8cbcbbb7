"""Sweeps that have every step and know its rows, so that a step's value can go back to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import gathered, sorted_runs
from polars_mleval.kernels.sweep import Sweep
from polars_mleval.kernels.threads import threaded

T = TypeVar("T")

_PIECE = 1 << 17


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Each group's rows from the highest score down."""

    order: Array
    # Which rows end a run of ties.
    ends: Array
    labels: Array
    mass: Array | None
    groups: Segments

    @classmethod
    def of(cls, scores: Array, labels: Array, groups: Segments, mass: Array | None) -> "SortedRows":
        order, ends = sorted_runs(scores, groups)
        ordered_mass = None if mass is None else gathered(mass, order)
        return cls(order, ends, gathered(labels, order), ordered_mass, groups)

    def part(self, rows: slice) -> "SortedRows":
        mass = None if self.mass is None else self.mass[rows]
        whole = Segments.of_sizes([rows.stop - rows.start])
        return SortedRows(self.order[rows], self.ends[rows], self.labels[rows], mass, whole)

    def sides(self) -> tuple[Array, Array]:
        """Each row's mass as a positive and as a negative."""
        positive = self.labels.astype(np.float64) if self.mass is None else self.mass * self.labels
        return positive, (1 if self.mass is None else self.mass) - positive

    def swept(self) -> "RowSweep":
        (pos, neg), steps, sizes = self.sides(), self.groups, None
        if not self.ends.all():
            last = np.flatnonzero(self.ends)
            runs, steps = Segments(np.concatenate([[0], last + 1])), self.groups.keeping(last)
            pos, neg, sizes = runs.sum(pos), runs.sum(neg), runs.sizes
        tp, fp = steps.cumsum(pos), steps.cumsum(neg)
        return RowSweep(Sweep(steps, tp, fp, pos, neg, steps.last(tp), steps.last(fp)), self, sizes)


@dataclass(frozen=True, eq=False)
class RowSweep:
    sweep: Sweep
    rows: SortedRows
    # How many rows each step has; None without ties.
    sizes: Array | None

    def to_rows(self, of_positives: Array, of_negatives: Array, out: Array | None = None) -> Array:
        """For each row in its first order, the value that its step has for its class."""
        if self.sizes is not None:
            of_positives = np.repeat(of_positives, self.sizes)
            of_negatives = np.repeat(of_negatives, self.sizes)
        values = np.empty(len(self.rows.order)) if out is None else out
        values[self.rows.order] = np.where(self.rows.labels, of_positives, of_negatives)
        return values


class Pieces:
    """One group's sweep in pieces that fit the cache, for work that needs one step at a time."""

    def __init__(self, rows: SortedRows) -> None:
        size = len(rows.order)
        # A piece ends where a run of ties does.
        stops = {at + int(rows.ends[at:].argmax()) + 1 for at in range(_PIECE, size, _PIECE)}
        self._parts = [rows.part(slice(*own)) for own in pairwise(sorted({0, *stops, size}))]
        masses = threaded(lambda part: [side.sum() for side in part.sides()], self._parts)
        self._before = np.cumsum([[0, 0], *masses], axis=0)

    def map(self, function: Callable[[RowSweep], T]) -> list[T]:
        """On threads. Each piece has the running totals and the totals of the whole sweep."""

        def of_piece(index: int) -> T:
            own, (tp, fp) = self._parts[index].swept(), self._before[index]
            positives, negatives = self._before[-1, :, None]
            totals = {"positives": positives, "negatives": negatives}
            sweep = replace(own.sweep, tp=own.sweep.tp + tp, fp=own.sweep.fp + fp, **totals)
            return function(replace(own, sweep=sweep))

        return list(threaded(of_piece, range(len(self._parts))))
