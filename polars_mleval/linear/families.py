"""The families of `glm`: how a response varies about its mean."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from polars_mleval.inputs import numbers
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.links import CLOGLOG, IDENTITY, INVERSE, LOG, LOGIT, PROBIT, SQRT, Link

_EPSILON = np.finfo(float).eps
# Newton's method needs positive weights, so none falls below this share of its expected value.
_LEAST_CURVATURE = 0.01


class Working(NamedTuple):
    """The least-squares problem of one step, per unit of a row's prior weight."""

    weight: Array
    residual: Array
    # How far the natural parameter moves with eta; None where they are the same.
    pace: Array | None


@dataclass(frozen=True, eq=False)
class Family(ABC):
    link: Link

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]]
    # The link, by name, with which a coefficient is the log of a ratio, and that ratio's name.
    ratios: ClassVar[Mapping[str, str]]
    # The values that its response may take.
    rule: ClassVar[numbers.Rule]
    # What a prediction is, for sentences.
    predicts: ClassVar[str] = "{}"
    # The link whose eta is the natural parameter.
    natural_link: ClassVar[Link | None] = None
    # Likelihoods compare only between families of one kind of outcome. None has no likelihood.
    outcome: ClassVar[str | None]
    # Whether its response may be labels, or shares of trials.
    has_classes: ClassVar[bool] = False
    estimates_dispersion: ClassVar[bool] = False
    estimates_theta: ClassVar[bool] = False
    # What it means if the best fit puts some means at the end of their range; None if it cannot.
    separation: ClassVar[str | None] = None
    # The start of a sentence on overdispersion, for a family that fixes its variance.
    overdispersion: ClassVar[str | None] = None

    @property
    def title(self) -> str:
        return f"{self.name.replace('_', ' ').replace('quasi', 'quasi-').capitalize()} regression"

    @property
    def ratio(self) -> str | None:
        return self.ratios.get(self.link.name)

    @property
    def is_natural(self) -> bool:
        return type(self.link) is type(self.natural_link)

    def at(self, group: Array) -> "Family":
        """The family for rows of these groups."""
        return self

    def mean(self, eta: Array) -> Array:
        return self.link.mean(eta)

    def start(self, y: Array, trials: Array | float) -> Array:
        """The means that a fit starts from, as in R."""
        return y

    @abstractmethod
    def variance(self, mean: Array) -> Array: ...

    @abstractmethod
    def variance_slope(self, mean: Array) -> Array: ...

    @abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array:
        """Not finite where eta gives no valid mean."""

    @abstractmethod
    def saturated(self, y: Array, trials: Array | float, dispersion: Array) -> Array:
        """The log-likelihood of a row whose mean is its response."""

    def information(self, trials: Array | float) -> Array | float:
        """How much a row tells about dispersion, from 0 to 1."""
        return 1.0

    def repeats(self, trials: Array | float) -> Array | float:
        """How many times R's likelihood counts a row of this prior weight."""
        return trials

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = self.mean(self.link.limited(eta))
        return y - mean, self.variance(mean)

    def working(self, y: Array, eta: Array, *, observed: bool = False) -> Working:
        """For Fisher's scoring, or with the `observed` information for Newton's method."""
        (score, weight), pace = self.residual_and_variance(y, eta), None
        if not self.is_natural:
            eta = self.link.limited(eta)
            slope = self.link.slope(eta)
            pace = slope / weight
            score, weight = score * pace, slope * pace
            if observed:
                turn = self.link.bend(eta) - pace * self.variance_slope(self.mean(eta))
                weight = np.maximum(weight - score * turn, _LEAST_CURVATURE * weight)
        if self.separation is None or not weight.size or weight.min() >= _EPSILON:
            return Working(weight, score / weight, pace)
        # A row that is predicted perfectly must lose all weight, or a far outlier would keep some.
        is_perfect = (weight < _EPSILON) & (abs(score) < _EPSILON)
        weight = np.maximum(weight, _EPSILON)
        return Working(weight * ~is_perfect, score / weight, pace)


class Gaussian(Family):
    name, outcome, links, rule = "gaussian", "amounts", (IDENTITY, LOG, INVERSE), numbers.FINITE
    ratios: ClassVar = {"log": "mean_ratio"}
    estimates_dispersion = True

    def start(self, y: Array, trials: Array | float) -> Array:
        has_eta = np.isfinite(self.link.eta(y))
        return np.where(has_eta, y, abs(y).mean() if y.size else 1)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def variance_slope(self, mean: Array) -> Array:
        return np.zeros_like(mean)

    def repeats(self, trials: Array | float) -> Array | float:
        return 1.0

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray((y - self.mean(eta)) ** 2)

    def saturated(self, y: Array, trials: Array | float, dispersion: Array) -> Array:
        return np.broadcast_to(np.log(trials / (2 * np.pi * dispersion)) / 2, y.shape)


class Gamma(Family):
    name, outcome, links = "gamma", "amounts", (INVERSE, LOG, IDENTITY)
    ratios: ClassVar = {"log": "mean_ratio"}
    rule = replace(
        numbers.WEIGHT,
        low=float(np.finfo(float).tiny),
        demand='A gamma response is above 0. For amounts that may be 0, use "quasipoisson".',
    )
    estimates_dispersion = True

    def variance(self, mean: Array) -> Array:
        return mean**2

    def variance_slope(self, mean: Array) -> Array:
        return 2 * mean

    def deviance(self, y: Array, eta: Array) -> Array:
        ratio = y / self.mean(eta)
        return np.maximum(2 * (ratio - 1 - np.log(ratio)), 0)

    def saturated(self, y: Array, trials: Array | float, dispersion: Array) -> Array:
        shape = 1 / dispersion
        return np.asarray(
            trials * (shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y))
        )


class Binomial(Family):
    name, links = "binomial", (LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY)
    outcome: ClassVar[str | None] = "shares"
    ratios: ClassVar = {"logit": "odds_ratio", "log": "risk_ratio"}
    rule, predicts, natural_link = numbers.PROBABILITY, "the chance of {}", LOGIT
    has_classes = True
    separation = "some rows' outcomes are predicted perfectly (separation)"
    overdispersion: ClassVar[str | None] = "The shares vary more than a binomial model allows"

    @property
    def title(self) -> str:
        return "Logistic regression" if self.is_natural else super().title

    def start(self, y: Array, trials: Array | float) -> Array:
        return np.asarray((trials * y + 0.5) / (trials + 1))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def variance_slope(self, mean: Array) -> Array:
        return np.asarray(1 - 2 * mean)

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        chance, against = self.link.chances(self.link.limited(eta))
        return y * against - (1 - y) * chance, chance * against

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(2 * np.maximum(self.link.log_loss(y, eta) - _entropy(y), 0))

    def saturated(self, y: Array, trials: Array | float, dispersion: Array) -> Array:
        if np.ndim(trials) == 0:
            return np.broadcast_to(-_entropy(y), y.shape)
        hits = trials * y
        ways = -special.betaln(hits + 1, trials - hits + 1) - np.log1p(trials)
        return np.asarray(ways - trials * _entropy(y))

    def information(self, trials: Array | float) -> Array | float:
        return np.maximum(1 - 1 / trials, 0)


def _entropy(y: Array) -> Array:
    is_outcome = (y == 0) | (y == 1)
    return np.asarray(0.0 if is_outcome.all() else special.entr(y) + special.entr(1 - y))


class QuasiBinomial(Binomial):
    name, outcome, estimates_dispersion, overdispersion = "quasibinomial", None, True, None
    title = "Quasi-binomial regression"


class Poisson(Family):
    name, links = "poisson", (LOG, IDENTITY, SQRT)
    outcome: ClassVar[str | None] = "counts"
    natural_link: ClassVar[Link | None] = LOG
    ratios: ClassVar = {"log": "rate_ratio"}
    rule = replace(
        numbers.COUNT,
        demand="This family's response counts events. For rates, model the count with an offset; "
        'for other amounts, use "quasipoisson".',
    )
    separation = "some rows' counts are all 0 and predicted so (separation)"
    overdispersion: ClassVar[str | None] = "The counts vary more than a Poisson model allows"

    def start(self, y: Array, trials: Array | float) -> Array:
        return y + 0.1

    def variance(self, mean: Array) -> Array:
        return mean

    def variance_slope(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def _log_ratio(self, y: Array, eta: Array) -> Array:
        """y log(y / mean), which is 0 where y is."""
        return np.asarray(y * (np.log(y + (y == 0)) - self.link.log_mean(eta)))

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(np.maximum(2 * (self._log_ratio(y, eta) - (y - self.mean(eta))), 0))

    def saturated(self, y: Array, trials: Array | float, dispersion: Array) -> Array:
        return np.asarray(trials * (special.xlogy(y, y) - y - special.gammaln(y + 1)))


class QuasiPoisson(Poisson):
    name, outcome, estimates_dispersion, overdispersion = "quasipoisson", None, True, None
    title = "Quasi-Poisson regression"
    rule = replace(numbers.WEIGHT, demand="A quasi-Poisson response is finite and not negative.")


# With this theta, a negative binomial distribution is Poisson's to all digits.
POISSON_THETA = 1e30


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Poisson):
    """Its variance is mean + mean² / theta."""

    # One value per group, or after `at` per row.
    theta: Array | float = POISSON_THETA

    name, natural_link, estimates_theta, overdispersion = "negative_binomial", None, True, None

    def at(self, group: Array) -> Family:
        return (
            replace(self, theta=self.theta[group]) if isinstance(self.theta, np.ndarray) else self
        )

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean + mean**2 / self.theta)

    def variance_slope(self, mean: Array) -> Array:
        return np.asarray(1 + 2 * mean / self.theta)

    def deviance(self, y: Array, eta: Array) -> Array:
        mean = self.mean(eta)
        rest = (y + self.theta) * np.log1p((y - mean) / (mean + self.theta))
        return np.asarray(np.maximum(2 * (self._log_ratio(y, eta) - rest), 0))

    def saturated(self, y: Array, trials: Array | float, dispersion: Array) -> Array:
        theta = self.theta
        ways = -special.betaln(theta, y + 1) - np.log(theta + y)
        chances = special.xlogy(y, y / (theta + y)) - theta * np.log1p(y / theta)
        return np.asarray(trials * (ways + chances))


# Each family with its default link, which is R's.
FAMILIES: dict[str, Family] = {
    kind.name: kind(kind.links[0])
    for kind in (Binomial, QuasiBinomial, Poisson, QuasiPoisson, NegativeBinomial, Gamma, Gaussian)
}
GAUSSIAN = FAMILIES["gaussian"]
