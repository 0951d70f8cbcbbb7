"""Means of the rows' values, with their spread, for queries that are tables of them."""

from dataclasses import dataclass, replace

import numpy as np

from polars_mleval.inference.influence import Influence, Spread, Units
from polars_mleval.inference.intervals import Bounds, Exact
from polars_mleval.inputs.keys import dense, identities
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments


def is_binomial(rows: Rows) -> bool:
    """Whether the rows are independent and weigh alike, so that their counts say everything."""
    return not rows.is_weighted and "cluster" not in rows.inputs


def numbered(rows: Rows, roles: list[str]) -> tuple[Array, Array, Segments]:
    """A number for each key within each group; one row of each; and each group's numbers."""
    codes, count = rows.groups.ids, len(rows.groups)
    for role in roles:
        own = identities(rows.inputs.fields[role].column.name, rows.frame[role])
        codes, count = dense(codes * (own.max(initial=0) + 1) + own)
    examples = np.empty(count, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples, Segments.of_sorted(rows.groups.ids[examples], len(rows.groups))


@dataclass(frozen=True, eq=False)
class Means:
    value: Array
    spread: Spread

    @classmethod
    def of(cls, units: Units, values: Array, among: Array | None = None) -> "Means":
        """Each group's mean over all its rows, or over those in `among`."""
        rows, groups = units.rows, units.rows.groups
        mass = rows.mass if among is None else rows.mass * among
        total = groups.sum(mass)
        mean = groups.sum(mass * values) / total
        pulls = (values - groups.spread(mean)) / groups.spread(total)
        influence = Influence(pulls if among is None else pulls * among, [among])
        return cls(mean, units.spread(influence))

    @classmethod
    def of_each(cls, rows: Rows, values: Array) -> "Means":
        """For several sets of values: each group's mean of the first set, then of the next."""
        units = Units(rows)
        parts = [cls.of(units, own) for own in values]
        fields = zip(*(vars(part.spread).values() for part in parts), strict=True)
        spread = Spread(*(np.concatenate(own) if np.ndim(own[0]) else own[0] for own in fields))
        return cls(np.concatenate([part.value for part in parts]), spread)

    @property
    def share_spread(self) -> Spread:
        """The spread for values of 0 and 1, where one more row could always differ."""
        return replace(self.spread, step=1 / self.spread.effective_rows)

    def share_bounds(self, confidence: float | Array) -> Bounds:
        return Exact().bounds(self.value, self.share_spread, confidence)
