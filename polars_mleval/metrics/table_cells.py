"""Where each row falls in its group's confusion table."""

import numpy as np
import polars as pl

from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, EvenSegments, Segments, occurring, tally

PAIR = ("truth", "predicted")


class Cells:
    """A slot is a class in a group. A group has one for each class in it, and for the positive."""

    classes: Classes
    options: Options
    groups: Segments
    # Each row's classes, and their slots.
    truth: Array
    predicted: Array
    truth_slot: Array
    predicted_slot: Array
    slots: Segments
    slot_class: Array
    positive_slot: Array

    @staticmethod
    def of(rows: Rows) -> "Cells":
        classes, options = rows.classes, rows.inputs.options
        if options.threshold is None and classes.labels == (0, 1):
            truth, predicted = (rows.frame[role].cast(pl.UInt8).to_numpy() for role in PAIR)
        elif options.threshold is None:
            truth, predicted = (classes.encode(rows.frame[role]) for role in PAIR)
        else:
            classes = classes.against_the_rest()
            truth, predicted = rows.is_positive, rows.values("predicted")
        if len(classes.labels) != 2:
            return Cells(classes, options, rows.groups, truth, predicted)
        return TwoClassCells(classes, options, rows.groups, np.uint8(2) * truth + predicted)

    def __init__(
        self, classes: Classes, options: Options, groups: Segments, truth: Array, predicted: Array
    ) -> None:
        self.classes, self.options, self.groups = classes, options, groups
        self.truth, self.predicted = truth, predicted
        width, size = max(len(classes.labels), 1), len(truth)
        first = np.arange(len(groups)) * width
        wanted = [groups.spread(first) + truth, groups.spread(first) + predicted]
        if classes.positive is not None:
            wanted.append(first + classes.labels.index(classes.positive))
        occupied, slot = occurring(np.concatenate(wanted))
        self.truth_slot, self.predicted_slot, self.positive_slot = np.split(slot, [size, 2 * size])
        self.slots = Segments.of_sorted(occupied // width, len(groups))
        self.slot_class = occupied % width

    def tallies(self, mass: Array) -> tuple[Array, Array, Array]:
        """For each slot, the mass of its true positives, false positives and false negatives."""
        size, agrees = len(self.slot_class), self.truth == self.predicted
        wrong = mass * ~agrees
        return (
            tally(self.truth_slot, mass * agrees, size),
            tally(self.predicted_slot, wrong, size),
            tally(self.truth_slot, wrong, size),
        )

    def by_truth(self, values: Array) -> Array:
        """For each slot, the sum over the rows that truly have its class."""
        return tally(self.truth_slot, values, len(self.slot_class))

    def by_row(self, if_right: Array, of_truth: Array, of_predicted: Array) -> Array:
        """For each row, the sum of its slots' values."""
        right = np.where(self.truth == self.predicted, if_right[self.truth_slot], 0)
        return np.asarray(right + of_truth[self.truth_slot] + of_predicted[self.predicted_slot])


class TwoClassCells(Cells):
    """Every group has both slots and four cells, so that most steps need not touch the rows."""

    def __init__(
        self, classes: Classes, options: Options, groups: Segments, outcome: Array | None
    ) -> None:
        """`outcome` is 2 * truth + predicted, or None if the rows are each group's four cells."""
        self.classes, self.options, self.groups, self._given = classes, options, groups, outcome
        self.slots = EvenSegments.of_width(2, len(groups))

    @cached_property
    def outcome(self) -> Array:
        return np.tile(np.arange(4), len(self.groups)) if self._given is None else self._given

    @cached_property
    def _cell(self) -> Array:
        if len(self.groups) == 1:
            return self.outcome.astype(np.intp, copy=False)
        return np.asarray(4 * self.groups.ids + self.outcome)

    @cached_property
    def truth(self) -> Array:
        return self.outcome >> 1

    @cached_property
    def predicted(self) -> Array:
        return self.outcome & 1

    @cached_property
    def truth_slot(self) -> Array:
        return self._cell >> 1

    @cached_property
    def predicted_slot(self) -> Array:
        return np.asarray(self._cell >> 2 << 1 | self.predicted)

    @cached_property
    def slot_class(self) -> Array:
        return np.tile(np.arange(2), len(self.groups))

    @cached_property
    def positive_slot(self) -> Array:
        if self.classes.positive is None:
            return np.zeros(0, np.intp)
        return np.add(self.slots.starts, self.classes.labels.index(self.classes.positive))

    def tallies(self, mass: Array) -> tuple[Array, Array, Array]:
        table = mass if self._given is None else tally(self._cell, mass, 4 * len(self.groups))

        def of_cells(first: int, second: int) -> Array:
            sides = np.empty((*table.shape[:-1], 2 * len(self.groups)))
            sides[..., 0::2], sides[..., 1::2] = table[..., first::4], table[..., second::4]
            return sides

        return of_cells(0, 3), of_cells(2, 1), of_cells(1, 2)

    def by_truth(self, values: Array) -> Array:
        table = tally(self._cell, values, 4 * len(self.groups))
        return np.add(table[0::2], table[1::2])

    def by_row(self, if_right: Array, of_truth: Array, of_predicted: Array) -> Array:
        table = of_truth.reshape(-1, 2, 1) + of_predicted.reshape(-1, 1, 2)
        table[:, [0, 1], [0, 1]] += if_right.reshape(-1, 2)
        return np.take(table.ravel(), self._cell)
