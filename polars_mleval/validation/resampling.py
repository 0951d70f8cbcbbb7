"""From out-of-fold predictions to an estimate, and to its interval and test.

The basis is Nadeau and Bengio's corrected resampled t. Two things are added. Where folds are too
small or too unlike for their mean, the predictions are pooled, and a jackknife over the folds
stands in for the folds' own scores. And as stratified folds hide how much a sample's mix of strata
varies, that part of the variance is taken from blocks of rows that ignore the strata.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from polars_mleval.inference.distributions import wald
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.splitting.schemes import Fold, Scheme
from polars_mleval.validation.learners import Output, Problem
from polars_mleval.validation.scoring import AnyMetric, Scored, Scorer, known_mean

# The jackknife leaves out one bunch of folds at a time, of at most this many.
_MOST_BUNCHES = 20
_RANDOM_BLOCKS = 10
# With this many rows of the rarest class in a fold, for each of the folds, pooling changes nothing.
_AMPLE_ROWS = 100
_UNEVEN = 1.25
# With fewer than these, intervals covered too seldom in simulation.
_FEWEST_GROUPS = 20
_FEWEST_HITS = 3
_ROWS_A_CALL = 2_000_000


@dataclass(frozen=True, eq=False)
class Measured:
    """An estimate, with values that vary as the estimates of single folds or blocks would."""

    estimate: float
    by_fold: Array
    # Empty unless the folds may be stratified.
    by_block: Array

    def __sub__(self, other: "Measured") -> "Measured":
        by_fold = self.by_fold - other.by_fold
        return Measured(self.estimate - other.estimate, by_fold, self.by_block - other.by_block)

    @classmethod
    def mean(cls, several: Sequence["Measured"]) -> "Measured":
        return cls(
            float(np.mean([measured.estimate for measured in several])),
            np.mean([measured.by_fold for measured in several], axis=0),
            np.mean([measured.by_block for measured in several], axis=0),
        )


class Uncertainty(NamedTuple):
    low: float
    high: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Resampling:
    """The test rows of all the folds, one fold after another. A place is a position among them."""

    scorer: Scorer
    scheme: Scheme
    folds: Sequence[Fold]

    @property
    def problem(self) -> Problem:
        return self.scorer.problem

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def segments(self) -> Segments:
        return Segments.of_sizes([len(fold.test) for fold in self.folds])

    @cached_property
    def repeats(self) -> list[list[Array]]:
        """For each repeat, the places of each of its folds."""
        places = np.split(np.arange(len(self.rows)), self.segments.starts[1:])
        pairs = groupby(zip(self.folds, places, strict=True), lambda pair: pair[0].repeat)
        return [[own for _, own in repeat] for _, repeat in pairs]

    @property
    def tested_once(self) -> Array:
        """The rows of the first repeat."""
        return self.rows[: sum(map(len, self.repeats[0]))]

    @cached_property
    def blocks(self) -> list[Array]:
        """The places of the first repeat, divided anew without regard to strata."""
        if not self.scheme.may_be_stratified:
            return []
        return self.scheme.blocks(self.tested_once, _RANDOM_BLOCKS)

    @cached_property
    def rarest_class(self) -> int:
        """The number of tested rows in the rarest class, or for a regression in all."""
        tested = self.tested_once
        if self.problem.classes is None:
            return len(tested)
        counts = np.bincount(self.problem.y[tested])
        return int(counts[counts > 0].min())

    @cached_property
    def clusters(self) -> Array | None:
        """For the rows of the first repeat, the numbers of their groups if they have any."""
        numbers, count = self.scheme.units(self.tested_once)
        return numbers if count < len(numbers) else None

    @cached_property
    def has_few_groups(self) -> bool:
        """By Kish's count: the number of equal groups that would be worth as much."""
        if self.clusters is None:
            return False
        weight = self.problem.weight
        masses = np.bincount(self.clusters, None if weight is None else weight[self.tested_once])
        return bool(masses.sum() ** 2 < _FEWEST_GROUPS * np.square(masses).sum())

    def has_few_hits(self, output: Output) -> bool:
        """Whether some class has hardly any rows that are predicted correctly."""
        if self.problem.classes is None or output.predicted is None:
            return False
        truth = self.problem.y[self.tested_once]
        hits = np.bincount(truth, output.predicted[: len(truth)] == truth)
        return bool(hits[np.bincount(truth) > 0].min() < _FEWEST_HITS)

    def scored(self, output: Output) -> Scored:
        return self.scorer.of(self.rows, output)

    def pools(self, metric: AnyMetric) -> bool:
        """Whether the mean of the folds' scores would differ from the score of all their rows."""
        if not metric.pools_over_folds:
            return False
        sizes = self.segments.sizes
        if self.problem.weight is not None or sizes.max() > _UNEVEN * sizes.min():
            return True
        if metric.is_mean:
            return False
        is_ample = self.rarest_class >= _AMPLE_ROWS * len(self.repeats[0]) ** 2
        return not (is_ample and self.scheme.is_random_by_row)

    def measure(self, metric: AnyMetric, scored: Scored, by_fold: Array | None = None) -> Measured:
        """`by_fold` saves the work of scoring each fold, where that is already done."""
        if not self.pools(metric):
            if by_fold is None:
                by_fold = scored.values(metric, self.segments.sizes)
            # A block mixes the folds' models, which is just what such a metric cannot bear.
            by_block = _values(metric, scored, self.blocks if metric.pools_over_folds else [])
            return Measured(float(known_mean(by_fold)), by_fold, by_block)
        wholes = scored.values(metric, [sum(map(len, repeat)) for repeat in self.repeats])
        pseudo = [
            self._jackknife(metric, scored, _bunched(repeat), whole)
            for repeat, whole in zip(self.repeats, wholes, strict=True)
        ]
        by_block = self._jackknife(metric, scored, self.blocks, wholes[0])
        return Measured(float(known_mean(wholes)), np.concatenate(pseudo), by_block)

    def _jackknife(
        self, metric: AnyMetric, scored: Scored, parts: list[Array], whole: float
    ) -> Array:
        """Tukey's pseudo-values. For a mean over parts of one size, they are the parts' means."""
        count = len(parts)
        if count < 2:
            return np.full(count, np.nan)
        if metric.is_mean:
            weight = self.problem.weight
            masses = [len(own) if weight is None else weight[self.rows[own]].sum() for own in parts]
            shares = np.divide(masses, sum(masses))
            without = (whole - shares * _values(metric, scored, parts)) / (1 - shares)
        else:
            at_once = max(_ROWS_A_CALL // sum(map(len, parts)), 1)
            without = np.empty(count)
            for first in range(0, count, at_once):
                left_out = range(first, min(first + at_once, count))
                rests = [np.concatenate(parts[:out] + parts[out + 1 :]) for out in left_out]
                without[left_out] = _values(metric, scored, rests)
        return np.asarray(count * whole - (count - 1) * without)

    def _std_error(self, measured: Measured, *, follows_fit: bool) -> tuple[float, int]:
        """With its degrees of freedom. It is NaN where the folds do not differ."""
        variance, count = _variance(measured.by_fold)
        repeats = len(self.repeats)
        independent = variance / (count / repeats) if count else np.nan
        # Folds share training rows, so the variance gains the ratio of test to training rows.
        overlap = len(self.rows) / repeats / np.mean([fold.train_size for fold in self.folds])
        total = independent * (1 / repeats + overlap)
        if follows_fit:
            total += independent * 2 * np.sqrt(overlap)
        variance, blocks = _variance(measured.by_block)
        if blocks > 1:
            total += max(variance / blocks - independent, 0)
        error = float(np.sqrt(total))
        return (error if error > 1e-14 * abs(measured.estimate) else np.nan), max(count - 1, 1)

    def uncertainty(
        self,
        measured: Measured,
        confidence: float,
        bounds: tuple[float, float] = (-np.inf, np.inf),
        *,
        follows_fit: bool = False,
    ) -> Uncertainty:
        """The interval, on a scale that keeps it within the bounds, and the test of 0.

        `follows_fit` is for a quantity, such as an importance, that grows with an effect both in
        the training rows and in the test rows. As these are the same rows, the two errors are
        taken to be fully correlated.
        """
        error, df = self._std_error(measured, follows_fit=follows_fit)
        estimate = measured.estimate
        with np.errstate(all="ignore"):
            test = wald(np.array([estimate]), np.array([error]), confidence, np.array([df]))
            low, high = _within(estimate, float(test.high[0]) - estimate, *bounds)
        return Uncertainty(low, high, float(test.p_value[0]))


def _bunched(parts: list[Array]) -> list[Array]:
    if len(parts) <= _MOST_BUNCHES:
        return parts
    bunches = np.array_split(np.arange(len(parts)), _MOST_BUNCHES)
    return [np.concatenate(parts[bunch[0] : bunch[-1] + 1]) for bunch in bunches]


def _values(metric: AnyMetric, scored: Scored, parts: list[Array]) -> Array:
    if not parts:
        return np.empty(0)
    return scored.values(metric, [len(part) for part in parts], np.concatenate(parts))


def _variance(values: Array) -> tuple[float, int]:
    known = values[~np.isnan(values)]
    return (float(known.var(ddof=1)) if len(known) > 1 else np.nan), len(known)


def _within(estimate: float, margin: float, lowest: float, highest: float) -> tuple[float, float]:
    """By the delta method on the log of the distance to each finite bound: the logit for two."""
    below, above = np.float64(estimate - lowest), np.float64(highest - estimate)
    if np.isinf(below) and np.isinf(above):
        return estimate - margin, estimate + margin
    factors = np.exp(np.array([-1, 1]) * margin * (1 / below + 1 / above))
    if np.isinf(above):
        ends = lowest + below * factors
    elif np.isinf(below):
        ends = highest - above / factors
    else:
        ends = lowest + (highest - lowest) / (1 + above / below / factors)
    return float(ends[0]), float(ends[1])
