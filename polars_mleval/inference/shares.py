"""Whether two shares differ: a test that stays right with few rows and rare events."""

from typing import NamedTuple

import numpy as np

from polars_mleval.kernels.segments import Array

# Half of the usual continuity correction. All of it would give Fisher's test, which is timid.
_CORRECTION = 0.25
# Below this the saddlepoint's adjustment divides one rounding error by another.
_SMALLEST_ROOT = 0.1


class Share(NamedTuple):
    rate: Array
    # How many rows of equal weight the rows are worth, if they are independent.
    trials: Array
    # With clusters: the rate's variance between them, and how many of equal size they are worth.
    variance: Array | None = None
    clusters: Array | None = None
    # The variance's degrees of freedom.
    df: Array | float = np.inf


def table_z(rate: Array, trials: Array, other_rate: Array, other_trials: Array) -> Array:
    """The z score of Fisher's mid-p test, positive if the first rate is the higher.

    Skovgaard's saddlepoint approximation takes fractional counts, and costs a few logarithms.
    """
    sign, total = np.sign(rate - other_rate), trials + other_trials
    hits = rate * trials + other_rate * other_trials
    misses = total - hits
    expected = trials * hits / total
    excess = sign * np.maximum(np.abs(rate * trials - expected) - _CORRECTION, 0)
    cells = [
        (expected, excess),
        (trials - expected, -excess),
        (hits - expected, -excess),
        (other_trials - hits + expected, excess),
    ]
    deviance = sum((mean + extra) * np.log1p(extra / mean) for mean, extra in cells)
    root = np.sqrt(2 * np.maximum(deviance, 0))
    a, b, c, d = (mean + extra for mean, extra in cells)
    information = a * b * c * d * total / (trials * other_trials * hits * misses)
    wald = np.abs(np.log(a * d / (b * c))) * np.sqrt(information)
    size = np.where(root > _SMALLEST_ROOT, np.maximum(root + np.log(wald / root) / root, 0), 0)
    return np.where(total > 0, sign * size, np.nan)


def effective_trials(left: Share, right: Share, covariance: Array | float = 0) -> list[Array]:
    """How many independent rows each side is worth when the two are compared."""
    if left.variance is None or right.variance is None:
        return [left.trials, right.trials]
    # A side with few events cannot show how alike its clusters' rows are, so both sides tell.
    excess, pairs = map(np.add, _likeness(left), _likeness(right))
    correlation = np.where(pairs > 0, np.clip(excess / pairs, 0, 1), 1)
    sizes = []
    for side in (left, right):
        inflation = 1 + correlation * np.maximum(side.trials / side.clusters - 1, 0)
        own = np.where(_varies(side), side.rate * (1 - side.rate) / side.variance, np.inf)
        sizes.append(np.minimum(side.trials / inflation, own))
    # What clusters add to both sides alike does not reach their difference.
    apart = left.variance + right.variance
    kept = np.where(apart > 0, np.maximum(1 - 2 * covariance / apart, 0), 1)
    return [np.minimum(sizes[0] / kept, left.trials), np.minimum(sizes[1] / kept, right.trials)]


def _varies(side: Share) -> Array:
    return (side.rate > 0) & (side.rate < 1)


def _likeness(side: Share) -> tuple[Array, Array]:
    """The sum of the products of errors within clusters, and its value if all were alike."""
    alone = side.trials * side.rate * (1 - side.rate)
    return side.variance * side.trials**2 - alone, alone * (side.trials / side.clusters - 1)


def share_test(left: Share, right: Share, covariance: Array | float = 0) -> Array:
    """The two-sided p-value for equal rates."""
    trials, other_trials = effective_trials(left, right, covariance)
    z = table_z(left.rate, trials, right.rate, other_trials)
    return two_sided(z, np.minimum(left.df, right.df))


def two_sided(statistic: Array, df: Array | float) -> Array:
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(statistic)))
