"""Rows in bins of their score, with each bin's rate of positives and its interval."""

from dataclasses import dataclass, replace

import numpy as np

from polars_mleval.inference.distributions import exact_interval
from polars_mleval.inference.influence import Units
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import sorted_runs
from polars_mleval.kernels.sweep import Curve, curve
from polars_mleval.metrics.ranking import binary_problem
from polars_mleval.queries.means import Means, is_binomial

# The part of a bin by which rounding in a sum of weights may move a score.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Ranked:
    """Each group's distinct scores, from the highest down."""

    rows: Rows
    curve: Curve
    # Where each score's rows end, once they are sorted. Plain rows need no sorting.
    ends: Array | None

    @classmethod
    def of(cls, rows: Rows) -> "Ranked":
        scores, labels = binary_problem(rows)
        groups = rows.groups
        if rows.is_plain and is_binomial(rows):
            return cls(rows, curve(scores, labels, groups, None), None)
        order, is_last = sorted_runs(scores, groups)
        rows, labels = replace(rows, frame=rows.frame[order]), labels[order]
        last = np.flatnonzero(is_last)
        tp, fp = (groups.cumsum(rows.mass * side)[last] for side in (labels, ~labels))
        return cls(rows, Curve(groups.keeping(last), scores[order[last]] + 0.0, tp, fp), last + 1)

    @cached_property
    def reached(self) -> Array:
        """The mass at or above each score."""
        return np.asarray(self.curve.tp + self.curve.fp)

    @cached_property
    def mass(self) -> Array:
        """The mass at each score."""
        if self.ends is None:
            return self.curve.steps.increments(self.reached)
        return Segments(np.append(0, self.ends)).sum(self.rows.mass)

    @property
    def positives(self) -> Array:
        """The positives' mass at each score."""
        if self.ends is None:
            return self.curve.steps.increments(self.curve.tp)
        return Segments(np.append(0, self.ends)).sum(self.rows.mass * self.labels)

    @cached_property
    def labels(self) -> Array:
        return self.rows.is_positive

    def binned(self, numbers: Array) -> "Bins":
        """A bin for each run of scores that have the same number."""
        closes = np.append(numbers[1:] != numbers[:-1], True)[: len(numbers)]
        closes[self.curve.steps.lasts] = True
        return Bins(self, Segments(np.append(0, np.flatnonzero(closes) + 1)))


@dataclass(frozen=True, eq=False)
class Bins:
    ranked: Ranked
    # The distinct scores in each bin.
    scores: Segments

    @cached_property
    def lowest(self) -> Array:
        """The position of each bin's lowest score."""
        return self.scores.lasts

    @cached_property
    def groups(self) -> Segments:
        """The bins in each group."""
        return self.ranked.curve.steps.keeping(self.lowest)

    @cached_property
    def rows(self) -> Rows:
        """The sorted rows, with each bin as a group."""
        assert self.ranked.ends is not None
        rows = self.ranked.rows
        members = Segments(np.append(0, self.ranked.ends[self.lowest]))
        n = members.sum(rows.counts).astype(np.int64)
        return replace(rows, groups=members, n=n, n_missing=np.zeros_like(n))

    def rates(self, confidence: float) -> dict[str, Array]:
        """Each bin's n, mass, positives, rate, low and high."""
        ranked = self.ranked
        if ranked.ends is None:
            positives = self.groups.increments(ranked.curve.tp[self.lowest])
            n = mass = self.groups.increments(ranked.reached[self.lowest])
            low, high = exact_interval(positives, n, confidence)
        else:
            rows, labels = self.rows, ranked.labels
            n, mass = rows.n, rows.groups.sum(rows.mass)
            positives = rows.groups.sum(rows.mass * labels)
            low, high = Means.of(Units(rows), labels).share_bounds(confidence)
        counts = {"n": n, "mass": mass, "positives": positives}
        return {**counts, "rate": positives / mass, "low": low, "high": high}
