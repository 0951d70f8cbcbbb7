"""Interval methods. Each turns all groups' estimates and their spread into bounds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polars_mleval.inference.distributions import critical_value, exact_interval
from polars_mleval.inference.influence import Spread
from polars_mleval.kernels.segments import Array

Bounds: TypeAlias = tuple[Array, Array]

# For each reason to doubt an interval, the groups that it applies to.
Doubts: TypeAlias = dict[str, Array]

_ROUNDING = 1e-9
_LONG_TAIL = "a few extreme rows carry much of the estimate, and worse ones may be unseen"
_FEW_UNITS = "it rests on very few independent rows, clusters or periods"


@dataclass(frozen=True)
class Scale:
    """A rising map onto a scale where an estimate is nearer to normal, or its identity."""

    name: str
    forward: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    back: Callable[[Array], Array]


PLAIN = Scale("", np.asarray, np.ones_like, np.asarray)
LOG = Scale(", log scale", np.log, np.reciprocal, np.exp)
# For what is at most 1, such as R².
LOG_OF_SHORTFALL = Scale(
    ", log scale", lambda x: -np.log1p(-x), lambda x: 1 / (1 - x), lambda x: -np.expm1(-x)
)
FISHER = Scale(", Fisher's scale", np.arctanh, lambda x: 1 / (1 - x * x), np.tanh)


class IntervalMethod(ABC):
    # Whether percentiles of a bootstrap make an interval. Otherwise it only gives the variance.
    suits_percentiles = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds: ...

    def take(self, groups: Array) -> "IntervalMethod":
        """The method for a choice of the groups."""
        return self

    def doubts(self, spread: Spread) -> Doubts:
        """Where simulation shows that it can cover under 90% of the time."""
        return {}


@dataclass(frozen=True)
class Student(IntervalMethod):
    scale: Scale = PLAIN
    # Losses have a long upper tail, of which a sample tends to show too little.
    allows_for_tails: bool = True
    # The skewness of the units' influences that ordinary data seldom pass. A squared normal
    # error has 2.8.
    usual_skewness: float = 3.3

    @property
    def name(self) -> str:
        return f"t{self.scale.name}"

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        error = np.sqrt(spread.variance + spread.step**2)
        critical = critical_value(
            confidence, spread.tail_df if self.allows_for_tails else spread.df
        )
        centre, reach = self.scale.forward(estimate), critical * error * self.scale.slope(estimate)
        low, high = self.scale.back(centre - reach), self.scale.back(centre + reach)
        if not self.allows_for_tails:
            return low, high
        # Johnson's (1978) correction for skewness, on the side where it widens the interval.
        shift = spread.skewness * (2 * critical**2 + 1) / 6 * spread.std_error
        return (
            np.minimum(low, np.maximum(low, estimate - critical * error) + shift),
            np.maximum(high, np.minimum(high, estimate + critical * error) + shift),
        )

    def doubts(self, spread: Spread) -> Doubts:
        skewness = np.abs(spread.skewness)
        is_unusual = skewness * np.sqrt(spread.df + 1) > self.usual_skewness
        return {
            _LONG_TAIL: is_unusual & (skewness > 0.15),
            _FEW_UNITS: spread.df < 5 - _ROUNDING,
        }


class Normal(IntervalMethod):
    name = "normal"

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        reach = critical_value(confidence, np.full(len(estimate), np.inf)) * spread.std_error
        return estimate - reach, estimate + reach


@dataclass(frozen=True)
class Wald(IntervalMethod):
    """A model's own standard error for plain rows, as in R, and otherwise the sandwich's."""

    # False where the model is known to be too simple, so that plain rows need the sandwich too.
    trusts_model: bool = True
    name = "Wald"

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        critical = critical_value(confidence, np.where(spread.is_plain, np.inf, spread.tail_df))
        variance = spread.nominal_variance * spread.design_effect
        if not self.trusts_model:
            variance = np.fmax(variance, spread.variance)
        reach = critical * np.sqrt(variance)
        return estimate - reach, estimate + reach

    def doubts(self, spread: Spread) -> Doubts:
        return {_FEW_UNITS: ~spread.is_plain & (spread.df < 10 - _ROUNDING)}


def _trials(share: Array, variance: Array, step: Array, prior: float) -> Array:
    """How many trials would give a share this variance.

    `prior` wrong rows are added to both sides of the ratio, which changes nothing for a binomial
    share, and keeps the answer finite for a share of 0 or 1.
    """
    return np.asarray((share * (1 - share) + prior * step) / (variance + prior * step**2))


def _step(spread: Spread) -> Array:
    """Wrong rows come together in a cluster, so unseen ones would too.

    How strongly cannot be known from rows that lack them. The power lies between 0 for independent
    rows and 1 for copies, and was chosen by simulation.
    """
    rows_per_unit = np.fmax(spread.effective_rows / (spread.df + 1), 1)
    return np.asarray(spread.step * rows_per_unit**0.4)


@dataclass(frozen=True)
class Exact(IntervalMethod):
    """Clopper and Pearson's interval for a share, or for a rising function of one.

    With weights or clusters it takes the effective number of trials (Korn and Graubard, 1998).
    """

    # From the estimate to the share.
    scale: Scale = PLAIN
    name = "exact"

    def trials(self, estimate: Array, spread: Spread, confidence: float | Array) -> Array:
        slope, rows = self.scale.slope(estimate), spread.rows
        is_binomial = spread.is_plain & (spread.step * slope * rows < 1 + 1e-9)
        if (is_binomial | np.isnan(estimate)).all():
            return rows
        variance = spread.variance * slope**2 * (rows - 1) / rows
        trials = _trials(self.scale.forward(estimate), variance, _step(spread) * slope, 0.5)
        trials *= (
            critical_value(confidence, rows - 1) / critical_value(confidence, spread.df)
        ) ** 2
        return np.where(is_binomial, rows, np.minimum(trials, rows))

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        trials = self.trials(estimate, spread, confidence)
        hits = np.clip(self.scale.forward(estimate), 0, 1) * trials
        low, high = exact_interval(hits, trials, confidence)
        return self.scale.back(low), self.scale.back(high)


@dataclass(frozen=True)
class Score(IntervalMethod):
    """Wilson's score interval for a bounded metric, as for a share of the same variance."""

    range: tuple[float, float] = (0, 1)
    prior: float = 0.5
    name = "score"

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        lowest, width = self.range[0], self.range[1] - self.range[0]
        share = np.clip((estimate - lowest) / width, 0, 1)
        trials = _trials(share, spread.variance / width**2, _step(spread) / width, self.prior)
        pull = critical_value(confidence, spread.df) ** 2 / trials
        centre = (share + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
        low, high = np.minimum(centre - reach, share), np.maximum(centre + reach, share)
        return lowest + width * low, lowest + width * high


class Inflated(IntervalMethod):
    """For a largest or an absolute gap, which noise can only raise. It reaches further down."""

    name = "t, less the bias"
    suits_percentiles = False

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        error = np.sqrt(np.fmax(spread.variance, spread.nominal_variance))
        reach = critical_value(confidence, spread.df) * error
        return estimate - reach - spread.bias * np.sqrt(spread.design_effect), estimate + reach
