"""The values that a transform learns from, for all groups at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments

# What a transform has learnt: from values and the group of each, to one column or several.
# A single group's number is given once, and broadcasts.
Basis: TypeAlias = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Sample:
    """Values sorted by group, each of which stands for its count of rows. No group is empty."""

    x: Array
    counts: Array
    groups: Segments

    @cached_property
    def n(self) -> Array:
        return self.groups.sum(self.counts)

    @property
    def group(self) -> Array:
        return self.groups.spread(np.arange(len(self.groups)))

    @property
    def range(self) -> tuple[Array, Array]:
        return self.groups.min(self.x), self.groups.max(self.x)

    @property
    def mean(self) -> Array:
        # Measured from one of the values, the mean of a constant is exact.
        least = self.groups.min(self.x)
        return least + self.total(self.x - least[self.group]) / self.n

    def total(self, values: Array) -> Array:
        return self.groups.sum(values * self.counts)

    @cached_property
    def _sorted(self) -> "Sample":
        order = np.argsort(self.x)
        if len(self.groups) > 1:
            order = order[np.argsort(self.group[order], kind="stable")]
        return Sample(self.x[order], self.counts[order], self.groups)

    def distinct(self) -> "Sample":
        """Each group's different values, once each."""
        x = self._sorted.x
        is_new = np.diff(x, prepend=np.nan) != 0
        is_new[self.groups.starts] = True
        places = np.flatnonzero(is_new)
        return Sample(x[places], np.ones(len(places)), self.groups.keeping(places))

    def quantiles(self, shares: Array) -> Array:
        """One row per group: R's default quantiles of the rows that the values stand for."""
        running = np.cumsum(self._sorted.counts)
        ranks = shares * (self.n[:, None] - 1)
        before = (np.cumsum(self.n) - self.n)[:, None]
        below, above = (
            self._sorted.x[np.searchsorted(running, before + rounded(ranks), "right")]
            for rounded in (np.floor, np.ceil)
        )
        return np.asarray(below + (above - below) * (ranks % 1))
