"""The links between a mean and the linear predictor, `eta`."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from polars_mleval.kernels.segments import Array


class Link(ABC):
    name: str
    # Whether the mean rises with eta.
    rises = True

    @abstractmethod
    def eta(self, mean: Array) -> Array: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """The derivative of the mean."""

    @abstractmethod
    def bend(self, eta: Array) -> Array:
        """The second derivative of the mean, divided by the first."""

    def bounds(self, eta: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """The interval of the mean, from that of eta."""
        return self.mean(low), self.mean(high)

    def log_mean(self, eta: Array) -> Array:
        """NaN where the mean is negative."""
        return np.log(self.mean(eta))

    def limited(self, eta: Array) -> Array:
        """Within the range where a chance, its complement and their slope do not underflow."""
        return eta

    def chances(self, eta: Array) -> tuple[Array, Array]:
        """The mean, and 1 less the mean without the loss of digits of a subtraction."""
        mean = self.mean(eta)
        return mean, 1 - mean

    def log_loss(self, y: Array, eta: Array) -> Array:
        return np.asarray(-y * self.log_mean(eta) - (1 - y) * np.log(self.chances(eta)[1]))


class Identity(Link):
    name = "identity"

    def eta(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def bend(self, eta: Array) -> Array:
        return np.zeros_like(eta)


class Log(Link):
    name = "log"

    def eta(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def slope(self, eta: Array) -> Array:
        return np.exp(eta)

    def bend(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def log_mean(self, eta: Array) -> Array:
        return eta

    def limited(self, eta: Array) -> Array:
        return np.maximum(eta, -300)


class Inverse(Link):
    name, rises = "inverse", False

    def eta(self, mean: Array) -> Array:
        return 1 / mean

    def mean(self, eta: Array) -> Array:
        return 1 / eta

    def slope(self, eta: Array) -> Array:
        return np.asarray(-1 / eta**2)

    def bend(self, eta: Array) -> Array:
        return -2 / eta

    def bounds(self, eta: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """A bound on the other side of 0 leaves the mean without one."""
        lower, upper = (np.where(bound * eta > 0, 1 / bound, np.nan) for bound in (high, low))
        return lower, upper


class SquareRoot(Link):
    name = "sqrt"

    def eta(self, mean: Array) -> Array:
        return np.sqrt(mean)

    def mean(self, eta: Array) -> Array:
        return np.asarray(eta * abs(eta))

    def slope(self, eta: Array) -> Array:
        return 2 * abs(eta)

    def bend(self, eta: Array) -> Array:
        return 1 / eta


class Logit(Link):
    name = "logit"

    def eta(self, mean: Array) -> Array:
        return np.asarray(np.log(mean / (1 - mean)))

    def mean(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def slope(self, eta: Array) -> Array:
        return self.mean(eta) * self.mean(-eta)

    def bend(self, eta: Array) -> Array:
        return np.asarray(1 - 2 * self.mean(eta))

    def limited(self, eta: Array) -> Array:
        return np.minimum(eta, 300)

    def chances(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(eta)
        against = 1 / (1 + odds)
        return odds * against, against

    def log_loss(self, y: Array, eta: Array) -> Array:
        return np.asarray(np.log1p(np.exp(-np.abs(eta))) + eta * ((eta > 0) - y))


class Probit(Link):
    name = "probit"

    def eta(self, mean: Array) -> Array:
        return np.asarray(special.ndtri(mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(special.ndtr(eta))

    def slope(self, eta: Array) -> Array:
        return np.asarray(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi))

    def bend(self, eta: Array) -> Array:
        return -eta

    def limited(self, eta: Array) -> Array:
        return eta.clip(-37, 37)

    def chances(self, eta: Array) -> tuple[Array, Array]:
        return self.mean(eta), self.mean(-eta)

    def log_loss(self, y: Array, eta: Array) -> Array:
        return np.asarray(-y * special.log_ndtr(eta) - (1 - y) * special.log_ndtr(-eta))


class ComplementaryLogLog(Link):
    name = "cloglog"

    def eta(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta))

    def slope(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta - np.exp(eta)))

    def bend(self, eta: Array) -> Array:
        return 1 - np.exp(eta)

    def limited(self, eta: Array) -> Array:
        return eta.clip(-300, 6.5)

    def chances(self, eta: Array) -> tuple[Array, Array]:
        return self.mean(eta), np.exp(-np.exp(eta))

    def log_loss(self, y: Array, eta: Array) -> Array:
        log_chance = self.log_mean(self.limited(eta)) + np.minimum(eta + 300, 0)
        return np.asarray((1 - y) * np.exp(np.minimum(eta, 300)) - y * log_chance)


IDENTITY, LOG, INVERSE, SQRT = Identity(), Log(), Inverse(), SquareRoot()
LOGIT, PROBIT, CLOGLOG = Logit(), Probit(), ComplementaryLogLog()
