"""The gap between the estimates of two groups of rows: its test, and its intervals.

Shares get a nearly exact test, and all else the stricter of two t tests. The intervals combine
the two groups' own intervals (Newcombe, 1998; Zou and Donner, 2008).
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from polars_mleval.inference.influence import Spread
from polars_mleval.inference.intervals import Bounds, Scale, Score
from polars_mleval.inference.shares import Share, effective_trials, share_test, two_sided
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array


@dataclass(frozen=True, eq=False)
class Side:
    """One side of each of several gaps."""

    value: Array
    variance: Array
    skewness: Array
    # How far noise alone may have raised the value, as it does an absolute or a largest gap.
    bias: Array
    low: Array
    high: Array
    # How many equal rows, and how many equal independent units, the value rests on.
    rows: Array
    units: Array
    # Whether its units are single rows that weigh the same.
    is_plain: Array

    def take(self, places: Array) -> "Side":
        return Side(*(getattr(self, field.name)[places] for field in fields(self)))

    def share(self, scale: Scale) -> Share:
        rate = np.clip(scale.forward(self.value), 0, 1)
        variance = self.variance * scale.slope(self.value) ** 2 * (self.rows - 1) / self.rows
        variance = np.where(self.is_plain, rate * (1 - rate) / self.rows, variance)
        df = np.where(self.is_plain, np.inf, self.units - 1)
        return Share(rate, self.rows, variance, self.units, df)


@dataclass(frozen=True, eq=False)
class Gap:
    """The left values less the right ones. The sides' intervals are at `confidence`."""

    left: Side
    right: Side
    # Of the two estimates, through the clusters that they share.
    correlation: Array
    confidence: float
    # For a metric that is a share or a rising function of one, the map onto that share.
    scale: Scale | None

    @property
    def difference(self) -> Array:
        return np.asarray(self.left.value - self.right.value)

    @property
    def ratio(self) -> Array:
        is_defined = (self.right.value > 0) & (self.left.value >= 0)
        return np.where(is_defined, self.left.value / self.right.value, np.nan)

    @cached_property
    def p_value(self) -> Array:
        """Two-sided. NaN where a side has too few units to show its variance."""
        if self.scale is not None:
            return share_test(*self._shares(self.scale))
        left, right = self.left, self.right
        own_df = (left.variance + right.variance) ** 2 / sum(
            side.variance**2 / (side.units - 1) for side in (left, right)
        )
        own_df = np.where(self.correlation == 0, own_df, np.minimum(left.units, right.units) - 1)
        skewness = skewness_of_gap(left.variance, left.skewness, right.variance, right.skewness)
        welch = without_skewness(self._t(left.variance, right.variance), skewness)
        # A small group that happens to lack the rare large losses has a low mean and a low
        # variance, which fools Welch's test. One that has them fools the pooled test.
        df = left.units + right.units - 2
        per_unit = sum(side.variance * side.units * (side.units - 1) for side in (left, right)) / df
        pooled = self._t(per_unit / left.units, per_unit / right.units)
        return np.maximum(two_sided(welch, own_df), two_sided(pooled, df))

    def _t(self, left: Array, right: Array) -> Array:
        error = np.sqrt(left + right - 2 * self.correlation * np.sqrt(left * right))
        # Equal values can still differ by their rounding errors.
        noise = 1e-12 * (np.abs(self.left.value) + np.abs(self.right.value))
        beyond_bias = self.difference - np.clip(self.difference, -self.right.bias, self.left.bias)
        return np.asarray(beyond_bias / np.where(error > noise, error, np.nan))

    def _shares(self, scale: Scale) -> tuple[Share, Share, Array]:
        left, right = self.left.share(scale), self.right.share(scale)
        assert left.variance is not None
        return left, right, self.correlation * np.sqrt(left.variance * right.variance)

    @cached_property
    def _bounded(self) -> tuple[Side, Side, Array | float]:
        """Both sides with the intervals to combine, and the correlation that these still lack."""
        if self.scale is None:
            return self.left, self.right, self.correlation
        # Two exact intervals would combine to one that is much too wide.
        compared = self._shares(self.scale)
        shares, trials, sides = compared[:2], effective_trials(*compared), []
        for side, share, size in zip((self.left, self.right), shares, trials, strict=True):
            low, high = _wilson(share, size, self.confidence)
            sides.append(replace(side, low=self.scale.back(low), high=self.scale.back(high)))
        return sides[0], sides[1], 0.0

    @property
    def bounds(self) -> Bounds:
        left, right, correlation = self._bounded
        low, high = _lowest(left, right, correlation), -_lowest(right, left, correlation)
        return self._agreeing(self.difference, low, high)

    @property
    def ratio_bounds(self) -> Bounds:
        left, right, correlation = self._bounded
        low, high = _lowest_ratio(left, right, correlation), _lowest_ratio(right, left, correlation)
        logs = self._agreeing(np.log(self.ratio), np.log(low), -np.log(high))
        return np.exp(logs[0]), np.exp(logs[1])

    def _agreeing(self, value: Array, low: Array, high: Array) -> Bounds:
        """The bounds, with the one nearer to 0 moved wherever it would contradict the test."""
        from scipy.special import ndtri

        alpha, p_value = 1 - self.confidence, self.p_value
        is_clear = p_value < alpha
        by_test = np.where(is_clear, value * (1 - ndtri(alpha / 2) / ndtri(p_value / 2)), 0)
        disagree = (is_clear != ((low > 0) | (high < 0))) & np.isfinite(by_test)
        low = np.where(disagree & (value > 0), by_test, low)
        high = np.where(disagree & (value < 0), by_test, high)
        unknown = np.isnan(p_value) | np.isnan(value)
        return np.where(unknown, np.nan, low), np.where(unknown, np.nan, high)


def skewness_of_gap(variance: Array, skewness: Array, other: Array, other_skewness: Array) -> Array:
    """From the variances and the skewnesses of two estimates."""
    third = skewness * variance**1.5 - other_skewness * other**1.5
    return np.asarray(np.nan_to_num(third / (variance + other) ** 1.5))


def without_skewness(t: Array, skewness: Array) -> Array:
    """Hall's (1992) correction of a t statistic, where large losses inflate their own variance.

    It is made only in that direction. In the other it would flatten out, and hide clear gaps.
    """
    tilt = np.clip(skewness * t, 0, 1)
    return np.asarray(t * (1 + tilt / 3 + tilt**2 / 27))


def _wilson(share: Share, trials: Array, confidence: float) -> Bounds:
    variance, df = share.rate * (1 - share.rate) / trials, np.asarray(share.df)
    return Score().bounds(
        share.rate, Spread.of_plain_rows(variance, df + 1, 1 / trials), confidence
    )


def _lowest(left: Side, right: Side, correlation: Array | float) -> Array:
    down, up = left.value - left.low, right.high - right.value
    reach = np.sqrt(np.maximum(down**2 + up**2 - 2 * correlation * down * up, 0))
    return np.asarray(left.value - right.value - reach)


def _lowest_ratio(left: Side, right: Side, correlation: Array | float) -> Array:
    """The ratio r at which `_lowest` of the left side and r times the right side is 0."""
    down, up = np.minimum(left.value - left.low, left.value), right.high - right.value
    constant, square = left.value**2 - down**2, right.value**2 - up**2
    middle = left.value * right.value - correlation * down * up
    root = constant / (middle + np.sqrt(np.maximum(middle**2 - constant * square, 0)))
    return np.where(constant <= 0, 0, root)
