"""The reduction of labels to confusion tables, held sparsely."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.metrics.definition import Reduction

# Below this many rows, grouping them into cells costs more than it saves.
_WORTH_MERGING = 5_000
PAIR = ("truth", "predicted")


class Counts(NamedTuple):
    tp: Array
    fp: Array
    fn: Array
    tn: Array


@dataclass(frozen=True, eq=False)
class Cells:
    """Where each row falls. A slot is a class in a group; a group has one for each class in it."""

    classes: Classes
    options: Options
    groups: Segments
    truth: Array
    predicted: Array
    slots: Segments
    slot_class: Array
    truth_slot: Array
    predicted_slot: Array
    positive_slot: Array

    @classmethod
    def of(cls, rows: Rows) -> "Cells":
        classes, options = rows.classes, rows.inputs.options
        if options.threshold is None:
            truth, predicted = (classes.encode(rows.frame[role]) for role in PAIR)
        else:
            classes = classes.against_the_rest()
            truth = rows.values(rows.inputs.is_positive).astype(np.int64)
            predicted = rows.values("predicted").astype(np.int64)
        return cls.of_codes(classes, options, rows.groups, truth, predicted)

    @classmethod
    def of_codes(
        cls, classes: Classes, options: Options, groups: Segments, truth: Array, predicted: Array
    ) -> "Cells":
        width = max(len(classes.labels), 1)
        first = np.arange(len(groups)) * width
        base = groups.spread(first)
        wanted = [base + truth, base + predicted]
        if classes.positive is not None:
            wanted.append(first + classes.labels.index(classes.positive))
        occupied, slot = np.unique(np.concatenate(wanted), return_inverse=True)
        size = len(truth)
        return cls(
            classes,
            options,
            groups,
            truth,
            predicted,
            Segments.of_sorted(occupied // width, len(groups)),
            occupied % width,
            slot[:size],
            slot[size : 2 * size],
            slot[2 * size :],
        )


@dataclass(frozen=True, eq=False)
class Tables:
    cells: Cells
    mass: Array

    @property
    def slots(self) -> Segments:
        return self.cells.slots

    @cached_property
    def scope(self) -> str:
        return self.cells.classes.scope(self.cells.options.average)

    @cached_property
    def counts(self) -> Counts:
        """Each slot's class against the rest."""
        cells, size = self.cells, len(self.cells.slot_class)
        agrees = cells.truth == cells.predicted
        wrong = self.mass * ~agrees
        tp = tally(cells.truth_slot, self.mass * agrees, size)
        fn = tally(cells.truth_slot, wrong, size)
        fp = tally(cells.predicted_slot, wrong, size)
        # Either way of counting is exactly 0 when it should be, whatever the weights' rounding.
        tn = np.minimum(self.others(tp + fn) - fp, self.others(tp + fp) - fn)
        return Counts(tp, fp, fn, np.maximum(tn, 0))

    def others(self, by_slot: Array) -> Array:
        """For each slot, the total of the other slots in its group."""
        return self.slots.spread(self.slots.sum(by_slot)) - by_slot

    @cached_property
    def actual(self) -> Array:
        return self.counts.tp + self.counts.fn

    @cached_property
    def called(self) -> Array:
        return self.counts.tp + self.counts.fp

    @cached_property
    def total(self) -> Array:
        return self.slots.sum(self.actual)

    @cached_property
    def correct(self) -> Array:
        return self.slots.sum(self.counts.tp)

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
        return Counts(*(count[..., self.cells.positive_slot] for count in self.counts))

    def rate(self, formula: Callable[[Counts], Array], *, zero_if_undefined: bool = False) -> Array:
        """A one-against-the-rest formula for the positive class, each class, or their average."""
        if self.focus is not None:
            return formula(self.focus)
        values = formula(self.counts)
        weights = self.actual if self.scope == "weighted" else (self.actual > 0).astype(float)
        counted = (weights > 0) & ~np.isnan(values) if zero_if_undefined else weights > 0
        return self.slots.sum(np.where(counted, values * weights, 0)) / self.slots.sum(weights)


class TableReduction(Reduction[Tables]):
    kind = "labels"

    def prepare(self, rows: Rows) -> Callable[[Array], Tables]:
        cells = Cells.of(rows)
        return lambda mass: Tables(cells, mass)

    def summarise(self, rows: Rows) -> Tables:
        return super().summarise(rows.merged(PAIR) if len(rows.frame) > _WORTH_MERGING else rows)

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        """Boolean labels need no grouping: each cell is a count of bits."""
        if any(column.dtype != pl.Boolean for column in inputs.label_columns.values()):
            return None
        complete = inputs.complete
        aggregations = {"missing": inputs.size(~complete), **inputs.witnesses()}
        for cell, (truth, predicted) in enumerate(_BOOLEAN_CELLS):
            inside = complete & (inputs["truth"] == truth) & (inputs["predicted"] == predicted)
            aggregations[f"count {cell}"] = inputs.size(inside)
            if inputs.mass is not None:
                aggregations[f"mass {cell}"] = pl.when(inside).then(inputs.mass).sum()
        return aggregations

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Tables:
        return super().summarise(boolean_cells(aggregates, groups, inputs))


_BOOLEAN_CELLS = [(False, False), (False, True), (True, False), (True, True)]


def boolean_cells(aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Rows:
    """The cells that `TableReduction.aggregations` counted, as rows."""

    def totals(name: str) -> Array:
        columns = [aggregates[f"{name} {cell}"].to_numpy() for cell in range(4)]
        return groups.sum(np.array(columns)).T

    counts = totals("count")
    truth, predicted = np.tile(np.array(_BOOLEAN_CELLS).T, len(groups))
    mass = counts if inputs.mass is None else totals("mass")
    frame = pl.DataFrame(
        {"truth": truth, "predicted": predicted, "count": counts.ravel(), "mass": mass.ravel()}
    )
    n = counts.sum(axis=1).astype(np.int64)
    n_missing = groups.sum(aggregates["missing"].to_numpy()).astype(np.int64)
    classes = inputs.classes(frame.head(0))
    cells = Segments(np.arange(len(groups) + 1) * 4)
    return Rows(frame, cells, n, n_missing, inputs.selected(), classes)


TABLES = TableReduction()
