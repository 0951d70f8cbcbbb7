"""A negative binomial model, whose coefficients and theta are estimated in turn."""

from dataclasses import replace

import numpy as np
from scipy import special

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.families import POISSON_THETA, Family, NegativeBinomial
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.fitting import reweighted

_MOST_ROUNDS = 60
# A gain in log-likelihood, per row, that no longer matters.
_NO_GAIN = 1e-20
# With a theta this many times the mean, the extra variance is lost in rounding.
_LARGEST_RATIO = 1e6


def with_theta(data: Data, family: Family) -> Fitted:
    """Starts from the Poisson fit, which stands if the counts vary no more than it allows."""
    fitted = reweighted(data, family)
    failures, existed = fitted.failures, fitted.exists
    iterations, mass, mean = map(np.asarray, (fitted.iterations, fitted.mass, fitted.mean))
    excess, squares = _moments(fitted)
    largest = _LARGEST_RATIO * np.maximum(mean, 1)
    active = fitted.exists & (squares < excess * largest)
    theta = np.where(active, squares / excess, POISSON_THETA)
    for _ in range(_MOST_ROUNDS):
        if not active.any():
            break
        start = fitted.solution.coefficients
        fitted = reweighted(data, NegativeBinomial(family.link, theta), start)
        iterations = iterations + active
        score, curvature = _slopes(fitted, theta)
        active &= fitted.exists & (theta < POISSON_THETA)
        active &= ~((curvature > 0) & (score**2 <= _NO_GAIN * mass * curvature))
        step = np.where(curvature > 0, score / curvature, np.sign(score)).clip(-1, 1)
        theta = np.where(active, theta * np.exp(step), theta)
        theta[theta > largest] = POISSON_THETA
    failed = active | (existed & ~fitted.exists)
    failures = [*failures, (failed, "not fitted: theta did not converge")]
    theta = np.where(theta < POISSON_THETA, theta, np.inf)
    return replace(fitted, failures=failures, iterations=iterations, theta=theta)


def _moments(fitted: Fitted) -> Array:
    """The squared residuals beyond Poisson's, and the squared means: their ratio is about theta."""
    estimates = fitted.estimates

    def summarise(batch: Batch) -> Array:
        mean, mass = (
            estimates.family.mean(estimates.linear_predictor(batch)),
            batch.get("mass", 1),
        )
        excess = (batch.y - mean) ** 2 - batch.y
        return np.array([batch.total(mass * excess), batch.total(mass * mean**2)])

    return fitted.data.total(summarise)


def _slopes(fitted: Fitted, thetas: Array) -> Array:
    """The log-likelihood's first derivative by log theta, and minus its second."""
    estimates = fitted.estimates

    def summarise(batch: Batch) -> Array:
        y, theta, mass = batch.y, thetas[batch.group], batch.get("mass", 1)
        mean = estimates.family.mean(estimates.linear_predictor(batch))
        most = int(y.max(initial=0)) + 1
        if most * len(thetas) < len(y):
            # Counts repeat, and each of these functions costs more than all the rest.
            table = _gamma_differences(np.arange(most, dtype=float), thetas[:, None])
            rise, bend = (values[batch.group, y.astype(int)] for values in table)
        else:
            rise, bend = _gamma_differences(y, theta)
        share = (mean - y) / (theta + mean)
        first = theta * (rise - np.log1p(mean / theta) + share)
        second = theta**2 * (bend + (mean / theta - share) / (theta + mean))
        return np.array([batch.total(mass * first), batch.total(mass * -(first + second))])

    return fitted.data.total(summarise)


def _gamma_differences(y: Array, theta: Array) -> tuple[Array, Array]:
    """How far digamma and trigamma rise from theta to theta + y.

    Past 100 a subtraction loses the digits that matter, and their series are exact enough.
    """
    end = theta + y
    powers = [theta**-order - end**-order for order in (2.0, 3.0, 4.0)]
    first = y / (theta * end)
    rise = np.log1p(y / theta) + first / 2 + powers[0] / 12 - powers[2] / 120
    bend = -first - powers[0] / 2 - powers[1] / 6
    is_small = theta < 100
    return (
        np.where(is_small, special.digamma(end) - special.digamma(theta), rise),
        np.where(is_small, special.zeta(2, end) - special.zeta(2, theta), bend),
    )
