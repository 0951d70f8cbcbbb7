"""The families of `glm`, with their canonical links."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from polars_mleval.kernels.segments import Array

# Past this, a probability is 0 or 1 in Float64 and its row would lose all weight.
_STEEPEST = 36


class Family(ABC):
    name: str
    title: str
    link: str
    ratio: str
    separation: str

    @abstractmethod
    def start(self, y: Array, weight: Array | float) -> Array:
        """R's first linear predictor."""

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array: ...

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, weight: Array | float) -> Array: ...


class Binomial(Family):
    name, link, ratio = "binomial", "logit", "odds_ratio"
    title = "Logistic regression"
    separation = "some rows' outcomes are predicted perfectly (separation)"

    def start(self, y: Array, weight: Array | float) -> Array:
        return np.asarray(np.log((weight * y + 0.5) / (weight * (1 - y) + 0.5)))

    def mean(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(np.clip(eta, -_STEEPEST, _STEEPEST))
        against = 1 / (1 + odds)
        chance = odds * against
        return y * against - (1 - y) * chance, chance * against

    def _log_loss(self, y: Array, eta: Array) -> Array:
        return np.asarray(np.add(np.log1p(np.exp(-np.abs(eta))), eta * ((eta > 0) - y)))

    def deviance(self, y: Array, eta: Array) -> Array:
        loss = self._log_loss(y, eta)
        if (y * (1 - y)).any():
            loss -= special.entr(y) + special.entr(1 - y)
        return 2 * np.maximum(loss, 0)

    def log_likelihood(self, y: Array, eta: Array, weight: Array | float) -> Array:
        # As in R, a weight is a number of trials.
        trials, hits = np.round(weight), np.round(weight * y)
        ways = (
            special.gammaln(trials + 1)
            - special.gammaln(hits + 1)
            - special.gammaln(trials - hits + 1)
        )
        return np.asarray(
            np.subtract(ways, trials * self._log_loss(hits / np.maximum(trials, 1), eta))
        )


class Poisson(Family):
    name, link, ratio = "poisson", "log", "rate_ratio"
    title = "Poisson regression"
    separation = "some rows' counts are all 0 and predicted so (separation)"

    def start(self, y: Array, weight: Array | float) -> Array:
        return np.log(y + 0.1)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def residual_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = np.exp(np.clip(eta, -_STEEPEST, 2 * _STEEPEST))
        return y - mean, mean

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(np.maximum(2 * (special.xlogy(y, y) - y * eta - y + np.exp(eta)), 0))

    def log_likelihood(self, y: Array, eta: Array, weight: Array | float) -> Array:
        return np.asarray(np.multiply(weight, y * eta - np.exp(eta) - special.gammaln(y + 1)))


FAMILIES: dict[str, Family] = {family.name: family for family in (Binomial(), Poisson())}
