"""The search for slices: every combination of conditions is scored from tables of sums."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from polars_mleval.inference.gaps import skewness_of_gap, without_skewness
from polars_mleval.inference.shares import table_z
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import threaded
from polars_mleval.queries.slice_conditions import Conditions

_MOST_SLICES = 10_000_000
_MOST_COMBINATIONS = 10_000
# The part of the allowance of false alarms that goes to slices of one column.
_SINGLES_SHARE = 0.1
# A further condition must raise the evidence by this factor, or the simpler slice comes first.
_PRICE_OF_A_CONDITION = 50.0
# A slice whose rough z score is lower than this is never confirmed.
_LOWEST_Z = 1.5
_WORTH_THREADS = 200_000


@dataclass(frozen=True, eq=False)
class Slice:
    """Conditions on different columns: each column's place, its conditions and the chosen one."""

    parts: Sequence[tuple[int, Conditions, int]]
    # The one-sided p-value if rows are independent, and the factor that allows for the search.
    p_value: float
    multiplier: float
    # The slice with the lowest is tried first.
    rank: float

    def rows(self) -> Array:
        return np.asarray(np.all([own.rows(at) for _, own, at in self.parts], axis=0))

    def text(self) -> str:
        return " AND ".join(conditions.text(at) for _, conditions, at in self.parts)

    def is_akin(self, other: "Slice") -> bool:
        """Whether one slice is the other's parent, child or neighbour."""
        theirs = {place: (conditions, at) for place, conditions, at in other.parts}
        shared = [part for part in self.parts if part[0] in theirs]
        return len(shared) == min(len(self.parts), len(other.parts)) and all(
            conditions.touch(at, *theirs[place]) for place, conditions, at in shared
        )


class Losses:
    """What each row adds to the sums by which slices are scored.

    `harm` is how much a row worsens the metric per unit of its mass. A row with none, such as a
    negative for the sensitivity, is not among the rows that the metric rests on.
    """

    def __init__(
        self, harm: Array, count: Array | None, mass: Array | None, squares: Array | None
    ) -> None:
        high, low = harm.max(initial=0), harm.min(initial=0)
        noise = 1e-9 * (high - low)
        counted = np.abs(harm) > noise
        self.is_binary = not np.any(counted & (harm > low + noise) & (harm < high - noise))
        loss = (harm > 0).astype(np.float64) if self.is_binary else harm / (high - low)
        is_weighted = squares is not mass
        if not counted.all():
            mass, squares = (counted * (1.0 if own is None else own) for own in (mass, squares))
        # Sums that are known to be equal share one array, which is then added up once.
        total = loss if mass is None else mass * loss
        powers = [squares * loss if squares is not None and is_weighted else total]
        for _ in range(2):
            powers.append(powers[-1] if self.is_binary else powers[-1] * loss)
        # The count, the mass, the loss, and the squared weight times the loss's powers 0 to 3.
        self.terms = [count, mass, total, squares if is_weighted else mass, *powers]
        self.size = len(harm)
        self._wrong = harm > 0 if self.is_binary and mass is None else None

    @cached_property
    def overall(self) -> "_Moments":
        return _Moments.of(self.tallied(np.zeros(self.size, np.uint8), 1, slice(None)))

    def tallied(self, slots: Array, size: int, rows: Array | slice) -> Array:
        """For each term, its sum in each slot, where `slots` are those of these rows."""
        sums: dict[int, Array] = {}
        if self._wrong is not None:
            # Plain rows that are right or wrong need one count, and no weights.
            right, wrong = (
                np.bincount(2 * slots + self._wrong[rows], None, 2 * size).reshape(-1, 2).T
            )
            sums = {id(None): right + wrong, id(self.terms[2]): wrong}
        for term in self.terms:
            if id(term) not in sums:
                sums[id(term)] = np.bincount(slots, None if term is None else term[rows], size)
        return np.array([sums[id(term)] for term in self.terms], np.float64)

    def evidence(self, inside: Array, outside: Array) -> tuple[Array, Array]:
        """The log of the one-sided p-value for a higher loss inside, and a measure of fit.

        The fit is on the same scale, and is lowest for the slice that explains the losses best.
        Each argument has a row for each term.
        """
        from scipy.special import log_ndtr

        if not inside.size:
            return np.zeros(0), np.zeros(0)
        own, rest = _Moments.of(inside), _Moments.of(outside)
        if self.is_binary:
            z = fit = table_z(own.mean, own.rows, rest.mean, rest.rows)
        else:
            pooled = (own.variance * own.rows**2 + rest.variance * rest.rows**2) / own.rows
            fit = (own.mean - rest.mean) / np.sqrt(pooled / rest.rows)
            t = (own.mean - rest.mean) / np.sqrt(own.variance + rest.variance)
            skewness = skewness_of_gap(own.variance, own.skewness, rest.variance, rest.skewness)
            t, df = without_skewness(t, skewness), np.minimum(own.rows, rest.rows) - 1
            # Wallace's (1959) approximation to the z score of a t statistic.
            z = np.minimum(fit, np.sqrt((df - 0.5) * np.log1p(t * t / df)))
        is_worse = (z > 0) & (inside[0] > 0) & (outside[0] > 0)
        return np.where(is_worse, log_ndtr(-z), 0), np.where(is_worse, log_ndtr(-fit), 0)


class _Moments(NamedTuple):
    """The mean loss, how many equal rows it rests on, and its variance and skewness."""

    mean: Array
    rows: Array
    variance: Array
    skewness: Array

    @classmethod
    def of(cls, sums: Array) -> "_Moments":
        _, mass, loss, squares, first, second, third = sums
        mean, rows = loss / mass, mass**2 / squares
        spread = np.maximum(second - 2 * mean * first + mean**2 * squares, 0)
        cubes = third - 3 * mean * second + 3 * mean**2 * first - mean**3 * squares
        return cls(mean, rows, spread / mass**2, cubes * np.sqrt(squares / rows) / spread**1.5)


class _Table:
    """The slices on one combination of columns that are clearly weak if rows are independent."""

    def __init__(self, columns: Sequence[tuple[int, Conditions]], losses: Losses) -> None:
        self.columns, self.losses = columns, losses
        self.cells = self._tallied(slice(None))

    def screen(self, min_rows: int, share: float, alpha: float) -> bool:
        """Divide this share of `alpha` among its slices, and say whether any is large enough."""
        inside, whole = self._sums()
        is_large = (inside[0] >= min_rows) & (whole[0] - inside[0] >= min_rows)
        priority = np.ravel(math.prod(np.ix_(*(own.priority for _, own in self.columns))))
        mean, rows, variance, _ = self.losses.overall
        noise = np.sqrt(variance * rows * inside[3] * (1 - inside[1] / whole[1]))
        likely = np.flatnonzero(is_large & (inside[2] - mean * inside[1] > _LOWEST_Z * noise))
        log_p, fit = self.losses.evidence(inside[:, likely], whole - inside[:, likely])
        price = np.log(priority[is_large].sum() / (share * priority[likely]))
        passed = log_p + price < math.log(alpha)
        self.alpha, self.passed = alpha, likely[passed]
        self.log_p, self.price, self.rank = log_p[passed], price[passed], (fit + price)[passed]
        self.is_open = np.ones(len(self.passed), bool)
        return bool(is_large.any())

    def remove(self, rows: Array) -> None:
        """Judge the slices by what is left of them without these rows."""
        if self.is_open.any():
            self.cells -= self._tallied(rows)
            inside, whole = self._sums()
            inside = inside[:, self.passed]
            log_p, fit = self.losses.evidence(inside, whole - inside)
            self.is_open &= log_p + self.price < math.log(self.alpha)
            self.rank = fit + self.price

    def reject(self) -> None:
        """Give up the best slice, and with it all whose evidence is not clearly stronger."""
        adjusted = self.log_p + self.price
        self.is_open &= adjusted < 1.5 * adjusted[self._best()]

    def _best(self) -> int:
        return int(np.argmin(np.where(self.is_open, self.rank, np.inf)))

    def best(self) -> Slice | None:
        if not self.is_open.any():
            return None
        best = self._best()
        chosen = np.unravel_index(self.passed[best], [len(own.start) for _, own in self.columns])
        parts = [(*column, int(at)) for column, at in zip(self.columns, chosen, strict=True)]
        rank = self.rank[best] + len(parts) * math.log(_PRICE_OF_A_CONDITION)
        return Slice(parts, math.exp(self.log_p[best]), math.exp(self.price[best]), rank)

    def _tallied(self, rows: Array | slice) -> Array:
        shape = [conditions.bins for _, conditions in self.columns]
        size = math.prod(shape)
        slots = self.columns[0][1].codes[rows].astype(np.min_scalar_type(2 * size))
        for _, conditions in self.columns[1:]:
            slots = slots * conditions.bins + conditions.codes[rows]
        return self.losses.tallied(slots, size, rows).reshape(-1, *shape)

    def _sums(self) -> tuple[Array, Array]:
        """The sums in each slice, and in all rows."""
        cells, terms = self.cells, len(self.cells)
        for axis, (_, conditions) in enumerate(self.columns, 1):
            if conditions.ordered:
                running = np.insert(cells.cumsum(axis), 0, 0, axis)
                cells = running.take(conditions.stop, axis) - running.take(conditions.start, axis)
            else:
                cells = cells.take(conditions.start, axis)
        return cells.reshape(terms, -1), self.cells.reshape(terms, -1).sum(axis=1, keepdims=True)


class Search:
    """Hands out candidates, the best first. `conditions` has each column's for each depth."""

    def __init__(
        self,
        conditions: Mapping[int, Sequence[Conditions]],
        losses: Losses,
        min_rows: int,
        alpha: float,
    ) -> None:
        by_depth = [
            list(combinations([pair for pair in enumerate(each) if len(pair[1].start)], depth))
            for depth, each in conditions.items()
        ]
        deeper = sum(map(bool, by_depth[1:]))
        shares = [_SINGLES_SHARE, *[(1 - _SINGLES_SHARE) / deeper] * deeper] if deeper else [1]
        jobs = [
            (columns, share / len(alike))
            for alike, share in zip(by_depth, shares, strict=False)
            for columns in alike
        ]
        size = sum(math.prod(len(own.start) for _, own in columns) for columns, _ in jobs)
        _check_size(size, _MOST_SLICES, "slices")

        def screened(job: tuple[Sequence[tuple[int, Conditions]], float]) -> tuple[bool, _Table]:
            table = _Table(job[0], losses)
            return table.screen(min_rows, job[1], alpha), table

        self.has_slices = False
        self._tables: list[_Table] = []
        # On few rows, threads only wait for each other's Python.
        self._map = threaded if losses.size > _WORTH_THREADS else map
        for has_slices, table in self._map(screened, jobs):
            self.has_slices |= has_slices
            if len(table.passed):
                self._tables.append(table)
        self._candidates = [table.best() for table in self._tables]

    def best(self) -> Slice | None:
        return min(filter(None, self._candidates), key=lambda found: found.rank, default=None)

    def reject(self, candidate: Slice) -> None:
        place = self._candidates.index(candidate)
        self._tables[place].reject()
        self._candidates[place] = self._tables[place].best()

    def remove(self, rows: Array) -> None:
        """Go on without these rows, so that their weakness makes no other slice look weak."""
        list(self._map(lambda table: table.remove(rows), self._tables))
        self._candidates = [table.best() for table in self._tables]


def check_combinations(columns: int, depth: int) -> None:
    count = sum(math.comb(columns, size) for size in range(1, depth + 1))
    _check_size(count, _MOST_COMBINATIONS, "combinations of columns")


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise MlevalError(
            f"This search has {size:,} {what}, and the limit is {limit:,}. Pass fewer `columns`, "
            "a lower `depth` or a higher `min_rows`."
        )
