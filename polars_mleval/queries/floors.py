"""Which thresholds keep a limit on a rate: on these rows, or with confidence on new ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from polars_mleval.inference.distributions import exact_interval
from polars_mleval.inference.influence import Units
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.metrics.confusion_tables import Counts
from polars_mleval.metrics.ranking import binary_problem
from polars_mleval.queries.means import Means, is_binomial

# Rates that differ by rounding alone are equal.
TIE = 1e-13
# Precision is first tried on the top half of the rows, the top quarter and so on, down to this.
_FEWEST_FLAGGED = 10


@dataclass(frozen=True)
class Floor:
    """The least share that the cells in `hits` may have of those in `hits` and `misses`."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]
    least: float

    @classmethod
    def named(cls, name: str, limit: float) -> "Floor":
        return {
            "min_sensitivity": cls(("tp",), ("fn",), limit),
            "min_specificity": cls(("tn",), ("fp",), limit),
            "min_precision": cls(("tp",), ("fp",), limit),
            "max_alert_rate": cls(("fn", "tn"), ("tp", "fp"), 1 - limit),
        }[name]

    def sides(self, counts: Counts) -> tuple[Array, Array]:
        """The hits, and the hits and misses together."""
        cells = counts._asdict()
        hits, misses = (
            reduce(np.add, [cells[name] for name in side]) for side in (self.hits, self.misses)
        )
        return hits, hits + misses

    def is_met(self, counts: Counts) -> Array:
        hits, trials = self.sides(counts)
        return np.asarray(hits / trials >= self.least - TIE)


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The points of each group's curve, from flagging no row to flagging all."""

    rows: Rows
    points: Segments
    thresholds: Array
    counts: Counts

    def meeting(self, floors: Sequence[Floor], confidence: float | None) -> Array:
        """The points that meet every floor; with a confidence, all at once on new rows."""
        meets = np.ones(len(self.thresholds), bool)
        binding = [floor for floor in floors if floor.least > 0]
        for floor in floors:
            meets &= floor.is_met(self.counts)
        if confidence is not None and len(self.rows.frame):
            for floor in binding:
                first, last = self._holding(floor, (1 - confidence) / len(binding))
                place = np.arange(len(meets))
                meets &= (place >= self.points.spread(first)) & (place <= self.points.spread(last))
        return meets

    def _holding(self, floor: Floor, risk: float) -> tuple[Array, Array]:
        """Each group's first and last point at which the floor holds, with this risk of error."""
        first, last = self.points.starts, self.points.lasts
        # These rates move only one way along the curve, so the search adds no risk of its own.
        if "tn" in floor.hits:
            return first, _bisect(partial(self._holds, floor, risk), first - 1, last + 1)
        if "fn" in floor.misses:
            return _bisect(partial(self._holds, floor, risk), last + 1, first - 1), last
        return self._holding_precision(floor, risk)

    def _holding_precision(self, floor: Floor, risk: float) -> tuple[Array, Array]:
        """Precision can rise and fall, so the risk is shared among a few starting points.

        The answer is the last unbroken run of starts that hold, carried on until a point fails.
        """
        points, flagged = self.points, self.counts.tp + self.counts.fp
        n = self.rows.groups.sum(self.rows.counts)
        tries = np.maximum(np.log2(np.maximum(n, 1) / _FEWEST_FLAGGED).astype(int), 1)
        holds = partial(self._holds, floor, risk / tries)
        first, last, stop = points.lasts + 1, points.starts - 1, points.lasts + 1
        held_before = np.zeros(len(points), bool)
        for halvings in range(tries.max(), 0, -1):
            wanted = points.spread(points.last(flagged) / 2**halvings * (1 - 1e-9))
            start = points.starts + points.sum(flagged < wanted).astype(int)
            held = (halvings <= tries) & holds(start)
            first = np.where(held & ~held_before, start, first)
            last = np.where(held, start, last)
            stop = np.where(held, points.lasts + 1, np.where(held_before, start, stop))
            held_before = held
        return first, _bisect(holds, last, np.where(last < first, last + 1, stop))

    def _holds(self, floor: Floor, risk: float | Array, at: Array) -> Array:
        """Whether the rate's one-sided bound clears the floor, at one point of each group."""
        at = np.clip(at, self.points.starts, self.points.lasts)
        confidence = 1 - 2 * risk
        if is_binomial(self.rows):
            counts = Counts(*(count[at] for count in self.counts))
            low, _ = exact_interval(*floor.sides(counts), confidence)
        else:
            units, scores, labels = self._problem
            flagged = scores >= self.rows.groups.spread(self.thresholds[at])
            cells = flagged & labels, flagged & ~labels, ~flagged & labels, ~flagged & ~labels
            share = Means.of(units, *floor.sides(Counts(*cells)))
            # Uneven weights and clusters can put most of an interval's misses on one side, so
            # they get the two-sided bound.
            low, _ = share.share_bounds(np.where(share.spread.is_plain, confidence, 1 - risk))
        return low >= floor.least

    @cached_property
    def _problem(self) -> tuple[Units, Array, Array]:
        return Units(self.rows), *binary_problem(self.rows)


def _bisect(holds: Callable[[Array], Array], good: Array, bad: Array) -> Array:
    """For each group, the point that still holds next to one that does not."""
    while (is_open := np.abs(bad - good) > 1).any():
        middle = (good + bad) // 2
        held = holds(middle)
        good, bad = np.where(is_open & held, middle, good), np.where(is_open & ~held, middle, bad)
    return good
