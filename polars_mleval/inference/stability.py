"""How far the rows of each group are spread over some bins unlike a reference's rows."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.inference.shares import Share, share_test, table_z
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, tally

# The bin of missing values. In an ordered column, the other bins follow in order.
MISSING = 0


@dataclass(frozen=True, eq=False)
class Histogram:
    """Each group's rows by bin, as entries in which a group and a bin may recur."""

    shape: tuple[int, int]
    group: Array
    bin: Array
    count: Array
    mass: Array
    # The sum of the rows' squared weights.
    squares: Array
    # Each entry's cluster, numbered so that no two groups share one.
    cluster: Array | None

    def table(self, values: Array) -> Array:
        groups, bins = self.shape
        return tally(self.group * bins + self.bin, values, groups * bins).reshape(self.shape)

    @cached_property
    def masses(self) -> Array:
        return self.table(self.mass)

    @cached_property
    def total(self) -> Array:
        return np.asarray(self.masses.sum(axis=1, keepdims=True))

    @cached_property
    def rows(self) -> Array:
        return tally(self.group, self.count, self.shape[0])[:, None]

    def shares(self, events: Array) -> Share:
        """Each group's share in each event. An event is a column that marks some bins."""
        squares = self.table(self.squares)
        hits, misses = self.masses @ events, self.masses @ ~events
        # The side with the heavier rows decides, so that a single heavy row counts as one row.
        per_mass = np.fmin(hits / (squares @ events), misses / (squares @ ~events))
        share = Share(hits / (hits + misses), self.total * per_mass)
        return share if self.cluster is None else self._between_clusters(share, events)

    def _between_clusters(self, share: Share, events: Array) -> Share:
        assert self.cluster is not None
        masses = np.bincount(self.cluster, self.mass)
        group = np.zeros(len(masses), np.int64)
        group[self.cluster] = self.group
        total, groups = self.total[group, 0], self.shape[0]
        variance = np.empty_like(share.rate)
        for index, event in enumerate(events.T):
            hits = tally(self.cluster, self.mass * event[self.bin], len(masses))
            left_out = (hits - share.rate[group, index] * masses) / (total - masses)
            variance[:, index] = tally(group, left_out**2, groups)
        clusters = 1 / tally(group, (masses / total) ** 2, groups)[:, None]
        return Share(share.rate, share.trials, variance, clusters, clusters - 1)


def stability_index(current: Histogram, reference: Histogram) -> Array:
    """The population stability index. A bin that is empty on one side counts half a row."""
    new, old = (
        np.where(side.masses > 0, side.masses / side.total, 0.5 / side.rows)
        for side in (current, reference)
    )
    terms = np.where(current.masses + reference.masses > 0, (new - old) * np.log(new / old), 0)
    has_rows = (current.total > 0) & (reference.total > 0)
    return np.where(has_rows[:, 0], terms.sum(axis=1), np.nan)


def stability_test(current: Histogram, reference: Histogram, *, ordered: bool) -> Array:
    """The p-value for the same spread over the bins.

    It looks for one share that has moved: of a level, of missing values, or below a bin's edge.
    Without clusters it also adds up the evidence of all bins, to find many small changes.
    """
    from scipy.special import chdtrc

    filled = current.masses + reference.masses > 0
    singly = np.eye(current.shape[1], dtype=bool)
    events = singly
    if ordered:
        events = np.triu(np.ones_like(singly))
        events[MISSING] = singly[MISSING]
    new, old = current.shares(events), reference.shares(events)
    both = new.rate + old.rate
    tests = np.maximum(np.sum(filled & (both > 0) & (both < 2), axis=1), 1)
    # The shares of two bins are one fact.
    is_one_test = filled.sum(axis=1) <= 2
    p_value = share_test(new, old).min(axis=1) * np.where(is_one_test, 1, tests)
    if current.cluster is None:
        new, old = current.shares(singly), reference.shares(singly)
        z = table_z(new.rate, new.trials, old.rate, old.trials)
        pooled = (new.rate * new.trials + old.rate * old.trials) / (new.trials + old.trials)
        overall = chdtrc(filled.sum(axis=1) - 1, np.sum((1 - pooled) * z**2, axis=1))
        p_value = np.where(is_one_test, p_value, 2 * np.minimum(p_value, overall))
    return np.asarray(np.minimum(p_value, 1))
