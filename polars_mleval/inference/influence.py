"""From each row's influence on an estimate to the estimate's variance.

This is the one route to weights, clusters, time, paired tests and gaps between groups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polars_mleval.inference.autocorrelation import long_run_variance
from polars_mleval.inputs.keys import dense, ranks
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments, occurring, tally


@dataclass(frozen=True, eq=False)
class Influence:
    # For each row, the derivative of its group's estimate with respect to its mass.
    values: Array
    # Sets of rows on which the estimate rests, such as the positives and the negatives. In each
    # group they are either apart or the same. None stands for all the rows.
    strata: Sequence[Array | None] = (None,)
    # For each group, how far one more wrong row could move the estimate. A sample that happens
    # to have no such row would otherwise seem to leave no doubt.
    step: Array | float = 0.0
    # Or the same, as a multiple of a typical row's share in the smallest stratum.
    step_of_strata: float = 0.0
    # What theory gives for independent rows: the variance, and how far noise inflates the estimate.
    nominal_variance: Array | float = np.nan
    bias: Array | float = 0.0
    # Or that variance for a single unit, where it must hold for clusters too.
    unit_variance: Array | float = np.nan
    # Where few rows hold the information, as for a slope: each row's part, per unit of mass.
    leverage: Array | None = None

    def plus(self, other: "Influence", sign: int) -> "Influence":
        """The influence on the sum or the difference of two estimates from the same rows."""
        strata = [
            ours if ours is None or theirs is None or ours is theirs else ours | theirs
            for ours, theirs in zip(self.strata, other.strata, strict=True)
        ]
        values = self.values + other.values if sign > 0 else self.values - other.values
        return replace(self, values=values, strata=strata, step=np.fmax(self.step, other.step))


@dataclass(frozen=True, eq=False)
class Spread:
    """How much each group's estimate varies from sample to sample."""

    variance: Array
    # Degrees of freedom from the units' sizes, and lowered further where few of them dominate.
    df: Array
    tail_df: Array
    # The skewness of the estimate.
    skewness: Array
    # How many rows the smallest stratum has, and how many equal rows its weights come to.
    rows: Array
    effective_rows: Array
    # Whether the units are single rows that weigh the same, as classical methods assume.
    is_plain: Array
    step: Array | float = 0.0
    nominal_variance: Array | float = np.nan
    bias: Array | float = 0.0

    @classmethod
    def of_plain_rows(cls, variance: Array, rows: Array, step: Array | float = 0.0) -> "Spread":
        plain = np.ones(len(rows), bool)
        return cls(variance, rows - 1, rows - 1, np.zeros(len(rows)), rows, rows, plain, step)

    @property
    def std_error(self) -> Array:
        return np.sqrt(self.variance)

    @property
    def design_effect(self) -> Array:
        """How many times the variance exceeds that of independent rows; at least 1."""
        ratio = self.variance / self.nominal_variance
        return np.where(np.isfinite(ratio) & ~self.is_plain, np.maximum(ratio, 1), 1)

    def take(self, groups: Array) -> "Spread":
        return Spread(
            *(value[groups] if np.ndim(value) else value for value in vars(self).values())
        )


@dataclass(frozen=True, eq=False)
class _Shares:
    """The sums of the squares and the cubes of the units' shares in a stratum."""

    squares: Array
    cubes: Array

    @property
    def df(self) -> Array:
        return np.where(self.squares < 1 - 1e-12, 1 / self.squares - 1, np.nan)

    @property
    def inflation(self) -> Array:
        """What the jackknife is expected to add: a large unit pulls the estimate toward itself.

        For n equal units this is n / (n - 1).
        """
        unbiased = self.squares / (self.squares - 2 * self.cubes + self.squares**2)
        return np.where(self.df > 0, unbiased**2 * (1 - self.squares), np.nan)


@dataclass(frozen=True, eq=False)
class _Keyed:
    """Units that are all the rows of a group with one key, in the keys' order."""

    of_row: Array
    groups: Segments
    keys: Array

    @classmethod
    def of(cls, groups: Segments, keys: Array) -> "_Keyed":
        width = int(keys.max(initial=0)) + 1
        occupied, of_row = occurring(keys if len(groups) == 1 else groups.ids * width + keys)
        return cls(of_row, Segments.of_sorted(occupied // width, len(groups)), occupied % width)

    def totals(self, values: Array) -> Array:
        return tally(self.of_row, values, len(self.keys))


class Units:
    """The independent things behind some rows: the rows themselves, their clusters or times."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._clusters = self._times = None
        if "cluster" in rows.inputs:
            self._clusters = _Keyed.of(rows.groups, rows.values("cluster"))
        if "time" in rows.inputs:
            name = rows.inputs.fields["time"].column.name
            self._times = _Keyed.of(rows.groups, ranks(name, rows.frame["time"]))

    @property
    def are_rows(self) -> bool:
        return self._clusters is None and self._times is None

    @property
    def description(self) -> str:
        """What a method's name ends with."""
        words = {"clustered": self._clusters, "autocorrelated": self._times}
        return "".join(f", {word}" for word, keyed in words.items() if keyed is not None)

    def spread(self, influence: Influence, sums: Array | None = None) -> Spread:
        """`sums` are the `power_sums` of the rows, where `self.rows` only sums them up."""
        counts = [self._sum(self._counts, stratum) for stratum in influence.strata]
        if self.are_rows:
            shares = self._row_shares(influence.strata)
            effective = [1 / own.squares for own in shares]
            spread = self._of_rows(influence, shares, sums)
        else:
            effective = list(map(self._effective_rows, influence.strata))
            spread, shares = self._of_keyed(influence)
        plain = [own.squares * count < 1 + 1e-9 for own, count in zip(shares, counts, strict=True)]
        return replace(
            spread,
            rows=np.min(counts, axis=0),
            effective_rows=np.min(effective, axis=0),
            is_plain=np.all(plain, axis=0) & (self._times is None),
            step=influence.step + influence.step_of_strata / np.min(effective, axis=0),
            nominal_variance=np.fmax(
                influence.nominal_variance, influence.unit_variance / (spread.df + 1)
            ),
            bias=influence.bias,
        )

    def correlation(self, influence: Influence, left: Array, right: Array) -> Array:
        """The correlation of pairs of groups' estimates, through the units that they share."""
        from scipy.sparse import csr_array

        keyed = self._clusters or self._times
        if keyed is None or not len(keyed.keys):
            return np.zeros(len(left))
        totals = np.nan_to_num(keyed.totals(self._contributions(influence)))
        by_group = csr_array((totals, keyed.keys, keyed.groups.offsets))
        products = by_group[left].multiply(by_group[right]).sum(axis=1)
        norms = np.sqrt(keyed.groups.sum(totals * totals))
        return np.asarray(np.nan_to_num(products / (norms[left] * norms[right])).clip(-1, 1))

    @cached_property
    def _counts(self) -> Array | None:
        return self.rows.counts if "count" in self.rows.frame else None

    def _sum(self, values: Array | None, stratum: Array | None) -> Array:
        """The sum in each group over a stratum, where None stands for ones and for all rows."""
        groups = self.rows.groups
        if stratum is None:
            return groups.sizes.astype(np.float64) if values is None else groups.sum(values)
        return groups.sum(stratum) if values is None else groups.dot(values, stratum)

    def _effective_rows(self, stratum: Array | None) -> Array:
        whole, squares = (self._sum(self.rows.mass_power(power), stratum) for power in (1, 2))
        return np.asarray(whole**2 / squares)

    def _row_shares(self, strata: Sequence[Array | None]) -> list[_Shares]:
        rows = self.rows
        if not rows.is_weighted:
            wholes = [self._sum(rows.mass_power(1), stratum) for stratum in strata]
            return [_Shares(1 / whole, 1 / whole**2) for whole in wholes]

        mass_powers = rows.mass_powers(3)

        def terms(at: slice) -> list[Array]:
            powers = mass_powers(at)
            return [own if mask is None else own * mask[at] for mask in strata for own in powers]

        sums = rows.groups.sums_of(terms).reshape(len(strata), 3, len(rows.groups))
        return [_Shares(squares / whole**2, cubes / whole**3) for whole, squares, cubes in sums]

    def _mass_of(self, stratum: Array | None) -> Array:
        if stratum is None or self.rows.is_plain:
            return self.rows.mass if stratum is None else stratum
        return np.asarray(self.rows.mass * stratum)

    def _contributions(self, influence: Influence) -> Array:
        return influence.values if self.rows.is_plain else influence.values * self.rows.mass

    def _of_rows(self, influence: Influence, shares: list[_Shares], sums: Array | None) -> Spread:
        if sums is None:
            sums = power_sums(influence.values, self.rows, influence.strata[:-1])
        variance = sums[0] * shares[-1].inflation
        for within, own in zip(sums[3:], shares, strict=False):
            variance += within * (own.inflation - shares[-1].inflation)
        return _spread(variance, shares, sums[:3], self._sum(self._counts, None))

    def _of_keyed(self, influence: Influence) -> tuple[Spread, list[_Shares]]:
        contributions = self._contributions(influence)
        if self._times is None:
            assert self._clusters is not None
            return self._over(self._clusters, contributions, influence, _sum_of_squares)
        in_time, shares = self._over(self._times, contributions, influence, long_run_variance)
        if self._clusters is None:
            return in_time, shares
        clustered, _ = self._over(self._clusters, contributions, influence, _sum_of_squares)
        # Both count each cluster's rows of one time, so take those off once.
        pairs = self._clusters.of_row * len(self._times.keys) + self._times.of_row
        both = _Keyed.of(self.rows.groups, dense(pairs)[0])
        twice = both.groups.sum(both.totals(contributions) ** 2)
        parts = np.array([clustered.variance, in_time.variance])
        variance = np.maximum(parts.sum(axis=0) - twice, parts.max(axis=0))
        df = variance**2 / (parts**2 / [clustered.df, in_time.df]).sum(axis=0)
        df = np.maximum(df, np.minimum(clustered.df, in_time.df))
        return replace(in_time, variance=variance, df=df, tail_df=df), shares

    def _over(
        self,
        keyed: _Keyed,
        contributions: Array,
        influence: Influence,
        variance_of: Callable[[Array, Segments], tuple[Array, Array]],
    ) -> tuple[Spread, list[_Shares]]:
        groups, totals = keyed.groups, keyed.totals(contributions)
        shares, inflation = [], np.zeros(len(totals))
        informative = [] if influence.leverage is None else [influence.leverage]
        for stratum in [*influence.strata, *informative]:
            share = keyed.totals(self._mass_of(stratum))
            share /= groups.spread(groups.sum(share))
            shares.append(_Shares(groups.dot(share, share), groups.dot(share * share, share)))
            # Such a unit pulls both the estimate and the fit that it is measured against.
            pulls = 2 if stratum is not None and stratum is influence.leverage else 1
            own = np.where(share > 0, groups.spread(shares[-1].inflation ** pulls), 0)
            inflation = np.maximum(inflation, own)
        variance, df = variance_of(totals * np.sqrt(inflation), groups)
        sums = groups.sums_of(lambda at: _powers(totals[at]))
        spread = _spread(variance, shares, sums, groups.sizes)
        lowered = {name: np.minimum(getattr(spread, name), df) for name in ("df", "tail_df")}
        return replace(spread, **lowered), shares[: len(influence.strata)]


def _powers(values: Array) -> list[Array]:
    """The second, third and fourth powers."""
    squares = values * values
    return [squares, squares * values, squares * squares]


def power_sums(values: Array, rows: Rows, strata: Sequence[Array | None] = ()) -> Array:
    """The sums of the rows' contributions' `_powers`, and then of their squares in each stratum.

    They add up over batches of rows.
    """
    mass_powers = rows.mass_powers(4) if "count" in rows.frame and not rows.is_plain else None
    masses = None if rows.is_plain else rows.mass

    def terms(at: slice) -> list[Array]:
        if mass_powers is None:
            powers = _powers(values[at] if masses is None else values[at] * masses[at])
        else:
            powers = list(map(np.multiply, _powers(values[at]), mass_powers(at)[1:]))
        return [*powers, *(powers[0] if own is None else powers[0] * own[at] for own in strata)]

    return rows.groups.sums_of(terms)


def _sum_of_squares(totals: Array, groups: Segments) -> tuple[Array, Array]:
    return groups.dot(totals, totals), groups.sizes - 1


def _spread(variance: Array, shares: list[_Shares], sums: Array, units: Array) -> Spread:
    df = np.min([own.df for own in shares], axis=0)
    squares, cubes, fourth_powers = sums
    # Satterthwaite's degrees of freedom, from how much the squares vary.
    from_tails = 2 / np.maximum(fourth_powers / squares**2 - 1 / units, 1e-300)
    skewness = np.nan_to_num(cubes / squares**1.5)
    plain = np.zeros(len(df), bool)
    return Spread(variance, df, np.fmin(from_tails, df), skewness, units, units, plain)
