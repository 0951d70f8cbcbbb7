"""Metrics of whether probabilities mean what they say."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.numbers import in_own_type
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.metrics.definition import Metric, Reduction
from polars_mleval.metrics.probability import check_probabilities
from polars_mleval.metrics.ranking import binary_problem

_NEWTON_STEPS = 50
_BLOCK = 1 << 17


def even_bin(inputs: Inputs, probability: pl.Expr) -> pl.Expr:
    """The bin of each probability. A bin includes its upper edge, in the column's own type."""
    bins = inputs.options.bins
    dtype = inputs.fields[(inputs.score_roles or ["score"])[0]].column.dtype
    edges = [in_own_type(edge / bins, dtype) for edge in range(bins + 1)]
    nearest = (probability * bins).round().cast(pl.Int32, strict=False).clip(0, bins)
    at_or_below = probability <= pl.lit(pl.Series(edges)).gather(nearest)
    return (nearest - at_or_below.cast(pl.Int32)).clip(0, bins - 1)


def _forecasts(rows: Rows) -> tuple[Array, Array]:
    """The positive class's probability and outcome; without one, those of each row's favourite."""
    check_probabilities(rows)
    if not rows.inputs.scored or rows.classes.positive is not None:
        return binary_problem(rows)
    chances = rows.frame.select(rows.inputs.score_roles).to_numpy()
    codes = np.array([rows.classes.labels.index(label) for label in rows.inputs.scored])
    highest = chances.max(axis=1)
    favourites = chances == highest[:, None]
    is_true = rows.classes.encode(rows.frame["truth"])[:, None] == codes
    return highest, (favourites & is_true).sum(axis=1) / favourites.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each bin's outcomes less its probabilities, as a share of its group's mass."""

    bins: Segments
    gaps: Array

    def size(self) -> Array:
        return np.where(self.bins.sizes > 0, self.bins.sum(np.abs(self.gaps)), np.nan)

    def distance(self, other: "Gaps") -> Array:
        return Gaps(self.bins, self.gaps - other.gaps).size()


class GapReduction(Reduction[Gaps]):
    kind = "probabilities"

    def prepare(self, rows: Rows) -> Callable[[Array], Gaps]:
        probability, outcome = _forecasts(rows)
        groups, width = rows.groups, rows.inputs.options.bins
        binned = pl.DataFrame({"p": probability}).select(even_bin(rows.inputs, pl.col("p")))
        slot = binned.to_series().to_numpy() + groups.spread(np.arange(len(groups)) * width)
        if len(groups) * width <= len(slot):
            occupied = np.arange(len(groups) * width)
        else:
            occupied, slot = np.unique(slot, return_inverse=True)
        bins, misses = Segments.of_sorted(occupied // width, len(groups)), outcome - probability
        return lambda mass: Gaps(
            bins, tally(slot, mass * misses, len(occupied)) / bins.spread(groups.sum(mass))
        )


@dataclass(frozen=True, eq=False)
class Coefficient:
    estimate: Array
    std_error: Array


@dataclass(frozen=True, eq=False)
class Recalibration(Reduction[Coefficient]):
    """The logistic regression of the outcome on the logit of its probability, for all groups."""

    fits_slope: bool
    kind = "probabilities"

    def prepare(self, rows: Rows) -> Callable[[Array], Coefficient]:
        check_probabilities(rows)
        probability, outcome = binary_problem(rows)
        logit = np.log(probability / (1 - probability))
        groups = rows.groups
        usable = groups.sum(np.isinf(logit)) == 0
        logit[np.isinf(logit)] = 0

        def weigh(mass: Array) -> Coefficient:
            sides = [(mass > 0) & outcome, (mass > 0) & ~outcome]
            least = [groups.min(np.where(side, logit, np.inf)) for side in sides]
            most = [groups.max(np.where(side, logit, -np.inf)) for side in sides]
            exists = usable & np.isfinite(least[0]) & np.isfinite(least[1])
            if self.fits_slope:
                exists &= (least[0] < most[1]) & (least[1] < most[0])
            return self._newton(logit, outcome, mass, groups, exists)

        return weigh

    def _newton(
        self, logit: Array, outcome: Array, mass: Array, groups: Segments, exists: Array
    ) -> Coefficient:
        whole, hits = groups.sum(mass), groups.sum(mass * outcome)
        centre = groups.sum(mass * logit) / whole
        centred = logit - groups.spread(centre)
        hit_moment = groups.sum(mass * outcome * centred)
        level = np.log(hits / (whole - hits))
        # A slope of 0 is where the likelihood is most curved, so no step from there overshoots.
        slope = np.full(whole.shape, 0.0 if self.fits_slope else 1.0)
        for _ in range(_NEWTON_STEPS):
            expected, curvature, *moments = _moments(level, slope, centred, mass, groups)
            level_step, slope_step, information = (
                (hits - expected) / curvature,
                0 * slope,
                curvature,
            )
            if self.fits_slope:
                tilt = moments[1] / curvature
                information = moments[2] - tilt**2 * curvature
                slope_step = (hit_moment - moments[0] - moments[1] * level_step) / information
                level_step = level_step - tilt * slope_step
            damping = np.maximum(np.abs(level_step) / 2, 1)
            level, slope = level + level_step / damping, slope + slope_step / damping
            settled = np.abs(level_step) + np.abs(slope_step) / (1 + np.abs(slope)) < 1e-10
            if (settled | ~exists).all():
                break
        estimate = np.where(exists & settled, slope if self.fits_slope else level - centre, np.nan)
        return Coefficient(estimate, 1 / np.sqrt(information))


def _moments(level: Array, slope: Array, x: Array, mass: Array, groups: Segments) -> Array:
    """The sums of p, p(1 - p), px, p(1 - p)x and p(1 - p)x², by blocks that fit the cache."""

    def of_block(block: slice) -> Array:
        own, at = (
            Segments(np.clip(groups.offsets, block.start, block.stop) - block.start),
            x[..., block],
        )
        fitted = 1 / (1 + np.exp(-own.spread(level) - own.spread(slope) * at))
        expected = mass[..., block] * fitted
        variance = expected * (1 - fitted)
        tilted = variance * at
        return np.array(
            [own.sum(one) for one in (expected, variance, expected * at, tilted, tilted * at)]
        )

    return sum(threaded(of_block, blocks(x.shape[-1], _BLOCK)), np.zeros((5, *level.shape)))


def _recalibration(name: str, definition: str, undefined: str) -> Metric[Coefficient]:
    return Metric(
        f"calibration_{name}",
        f"Calibration {name}",
        Recalibration(fits_slope=name == "slope"),
        lambda coefficient: coefficient.estimate,
        definition,
        f"a probability is exactly 0 or 1, {undefined}",
        "Cox (1958); Van Calster et al. (2019)",
        range=(-math.inf, math.inf),
        ideal=1 if name == "slope" else 0,
        interval="wald",
    )


METRICS: list[Metric[Gaps] | Metric[Coefficient]] = [
    Metric(
        "ece",
        "Expected calibration error",
        GapReduction(),
        Gaps.size,
        "The mean gap between probability and observed rate, over `bins` even bins weighed by "
        "their rows; without a positive class, for each row's likeliest class",
        "there are no rows",
        "Naeini, Cooper and Hauskrecht (2015)",
        ideal=0,
        interval="deviation",
        basis=Gaps.distance,
    ),
    _recalibration(
        "slope",
        "b in the logistic regression logit(outcome) = a + b logit(probability); below 1, the "
        "probabilities are too extreme",
        "or the two classes' probabilities do not overlap",
    ),
    _recalibration(
        "intercept",
        "a in logit(outcome) = a + logit(probability); below 0, the probabilities run high",
        "or the truth has only one class",
    ),
]
