"""Each group's confusion table, held sparsely, and the influence of a row on its metrics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_mleval.engine.means import derivatives
from polars_mleval.inference.influence import Influence
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.metrics.table_cells import Cells, TwoClassCells


class Counts(NamedTuple):
    tp: Array
    fp: Array
    fn: Array
    tn: Array


@dataclass(frozen=True, eq=False)
class Tables:
    cells: Cells
    mass: Array
    # Takes the place of the call's `average`.
    average: str | None = None

    @property
    def slots(self) -> Segments:
        return self.cells.slots

    @cached_property
    def scope(self) -> str:
        return self.average or self.cells.classes.scope(self.cells.options)

    @cached_property
    def _tallies(self) -> tuple[Array, Array, Array]:
        return self.cells.tallies(self.mass)

    @cached_property
    def counts(self) -> Counts:
        """Each slot's class against the rest."""
        tp, fp, fn = self._tallies
        # Either way of counting is exactly 0 when it should be, whatever the weights' rounding.
        tn = np.minimum(self.others(tp + fn) - fp, self.others(tp + fp) - fn)
        return Counts(tp, fp, fn, np.maximum(tn, 0))

    def others(self, by_slot: Array) -> Array:
        """For each slot, the total of the other slots in its group."""
        return self.slots.spread(self.slots.sum(by_slot)) - by_slot

    @cached_property
    def actual(self) -> Array:
        return np.add(self._tallies[0], self._tallies[2])

    @cached_property
    def called(self) -> Array:
        return np.add(self._tallies[0], self._tallies[1])

    @cached_property
    def total(self) -> Array:
        return self.slots.sum(self.actual)

    @cached_property
    def correct(self) -> Array:
        return self.slots.sum(self._tallies[0])

    @cached_property
    def focus(self) -> Counts | None:
        """The counts behind a result, unless it is an average of several classes' rates."""
        if self.scope == "per_class":
            return self.counts
        if self.scope == "micro":
            return Counts(*(self.slots.sum(count * (self.actual > 0)) for count in self.counts))
        if self.scope != "positive":
            return None
        if self.cells.classes.positive is None:
            return Counts(*[np.zeros_like(self.total)] * 4)
        at = self.cells.positive_slot
        if isinstance(self.cells, TwoClassCells):
            tp, fp, fn = (own.take(at, axis=-1) for own in self._tallies)
            return Counts(tp, fp, fn, self._tallies[0].take(at ^ 1, axis=-1))
        return Counts(*(count.take(at, axis=-1) for count in self.counts))

    def rate(self, formula: Callable[[Counts], Array], *, zero_if_undefined: bool = False) -> Array:
        """A one-against-the-rest formula for the positive class, each class, or their average."""
        if self.focus is not None:
            return formula(self.focus)
        values = formula(self.counts)
        weights = self._class_weights
        counted = (weights > 0) & ~np.isnan(values) if zero_if_undefined else weights > 0
        return self.slots.sum(np.where(counted, values * weights, 0)) / self.slots.sum(weights)

    @cached_property
    def _class_weights(self) -> Array:
        return self.actual if self.scope == "weighted" else (self.actual > 0).astype(float)

    def rate_slopes(self, formula: Callable[[Counts], Array], value: Array) -> "Slopes":
        """The slopes of `rate`, whose value is given."""
        slots, focus = self.slots, self.focus
        each = derivatives(lambda *counts: formula(Counts(*counts)), focus or self.counts)
        if focus is not None:
            within = self.actual > 0
            if self.scope == "positive":
                within = np.isin(np.arange(len(within)), self.cells.positive_slot)
            return Slopes.of_counts(Counts(*(slots.spread(own) * within for own in each)), slots)
        whole = slots.spread(slots.sum(self._class_weights))
        tp, fp, fn, tn = (_zero_if_undefined(own) * self._class_weights / whole for own in each)
        if self.scope == "weighted":
            reweighing = (_zero_if_undefined(formula(self.counts)) - slots.spread(value)) / whole
            tp, fn = tp + reweighing, fn + reweighing
        return Slopes.of_counts(Counts(tp, fp, fn, tn), slots)


def _zero_if_undefined(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


class Slopes(NamedTuple):
    """By slot, the three parts of a row's influence on a metric of its table."""

    if_right: Array
    of_truth: Array
    of_predicted: Array

    @classmethod
    def of_counts(cls, slopes: Counts, slots: Segments) -> "Slopes":
        """From the derivatives by each class's counts. A row is a true negative of all others."""
        tp, fp, fn, tn = slopes
        return cls(tp - fn - fp + tn, fn - tn + slots.spread(slots.sum(tn)), fp - tn)

    def influence(self, tables: Tables, rows: Rows, stratum: Array | None = None) -> Influence:
        slots, values = tables.slots, tables.cells.by_row(*self)
        # The change if a right prediction became the wrong one that matters most.
        extremes = [slots.spread(end(self.of_predicted)) for end in (slots.min, slots.max)]
        changes = [
            np.abs(
                self.if_right + self.of_predicted - np.where(own == self.of_predicted, other, own)
            )
            for own, other in (extremes, extremes[::-1])
        ]
        step = slots.max(np.maximum(*changes) * typical_weights(tables, rows))
        return Influence(values, class_strata(tables) if stratum is None else [stratum], step)


def class_strata(tables: Tables) -> list[Array | None]:
    """Where a group's truth has two classes, a metric of its table rests on the rarer one."""
    cells, occurs = tables.cells, tables.actual > 0
    if len(cells.classes.labels) == 2:
        return [cells.truth == 1, cells.truth == 0]
    has_many = tables.slots.sum(occurs) > 2
    if has_many.all():
        return [None]
    first = tables.slots.min(np.where(occurs, np.arange(len(occurs)), np.inf))
    is_first, has_many = (
        cells.truth_slot == cells.groups.spread(first),
        cells.groups.spread(has_many),
    )
    return [is_first | has_many, ~is_first | has_many]


def typical_weights(tables: Tables, rows: Rows) -> Array:
    """What a row of each slot's class weighs; 0 for a class that the truth lacks."""
    squares = rows.mass_power(2)
    if squares is None or not rows.is_weighted:
        return (tables.actual > 0).astype(float)
    return _zero_if_undefined(tables.cells.by_truth(squares) / tables.actual)
