"""The logistic regression of outcomes on their probabilities: its slope and its intercept."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Wald
from polars_mleval.inference.paired import PairedTest
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.metrics.ranking import binary_problem

_NEWTON_STEPS = 50
_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class Coefficient:
    """The fitted line: `level` at the logit `centre`, and its slope."""

    estimate: Array
    logit: Array
    centre: Array
    level: Array
    slope: Array


def _logits(probability: Array, groups: Segments) -> Array:
    """Trees and rounding give exact 0s and 1s, which stand for chances beyond all the others."""
    distance = np.minimum(probability, 1 - probability)
    if not distance.all():
        nearest = groups.min(np.where(distance > 0, distance, np.inf))
        distance = np.where(
            distance > 0, distance, groups.spread(np.clip(nearest / 2, 1e-6, 0.005))
        )
    return np.asarray(np.copysign(np.log((1 - distance) / distance), probability - 0.5))


@dataclass(frozen=True)
class Recalibration(Reduction[Coefficient]):
    """The logistic regression of the outcome on the logit of its probability, for all groups."""

    fits_slope: bool

    def prepare(self, rows: Rows) -> Callable[[Array], Coefficient]:
        probability, outcome = binary_problem(rows)
        groups = rows.groups
        logit = _logits(probability, groups)

        def weigh(mass: Array) -> Coefficient:
            sides = [(mass > 0) & outcome, (mass > 0) & ~outcome]
            least = [groups.min(np.where(side, logit, np.inf)) for side in sides]
            most = [groups.max(np.where(side, logit, -np.inf)) for side in sides]
            exists = np.isfinite(least[0]) & np.isfinite(least[1])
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
            level_step, slope_step = (hits - expected) / curvature, np.zeros_like(slope)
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
        return Coefficient(estimate, logit, centre, level, slope)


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
            [own.sum(each) for each in (expected, variance, expected * at, tilted, tilted * at)]
        )

    return sum(threaded(of_block, blocks(x.shape[-1], _BLOCK)), np.zeros((5, *level.shape)))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CalibrationLine(Metric[Coefficient]):
    fits_slope: bool

    @property
    def reduction(self) -> Recalibration:
        return Recalibration(self.fits_slope)

    def formula(self, summary: Coefficient) -> Array:
        return summary.estimate

    def influence(self, summary: Coefficient, rows: Rows) -> Influence:
        groups, centred = rows.groups, summary.logit - rows.groups.spread(summary.centre)
        linear = groups.spread(summary.level) + groups.spread(summary.slope) * centred
        fitted = 1 / (1 + np.exp(-linear))
        noise = fitted * (1 - fitted)
        curvature = rows.mass * noise
        lever = np.ones(len(noise))
        if self.fits_slope:
            lever = centred - groups.spread(groups.dot(curvature, centred) / groups.sum(curvature))
        lever /= groups.spread(groups.dot(curvature * lever, lever))
        squares = rows.mass_power(2)
        nominal = groups.dot(noise * lever * lever, rows.mass if squares is None else squares)
        outcome = rows.is_positive
        leverage = noise * lever * lever if self.fits_slope else None
        return Influence((outcome - fitted) * lever, nominal_variance=nominal, leverage=leverage)


def _line(part: str, definition: str, undefined: str) -> CalibrationLine:
    return CalibrationLine(
        name=f"calibration_{part}",
        label=f"calibration {part}",
        roles=PROBABILITIES,
        fits_slope=part == "slope",
        definition=definition,
        undefined=undefined,
        source="Cox (1958); Van Calster et al. (2019)",
        range=(-math.inf, math.inf),
        ideal=1 if part == "slope" else 0,
        # The intercept's model takes the slope to be 1, which it seldom is.
        interval=Wald(trusts_model=part == "slope"),
        paired_test=PairedTest(allows_for_tails=part == "slope"),
    )


CALIBRATION_SLOPE = _line(
    "slope",
    "b in the logistic regression logit(outcome) = a + b logit(probability); below 1, the "
    "probabilities are too extreme",
    "the two classes' probabilities do not overlap",
)


@with_shared_parameters
def calibration_slope(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The slope b of the logistic regression logit(outcome) = a + b logit(probability).

    It is best at 1. Below that, the probabilities are too extreme.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the two classes' probabilities do not overlap.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 0, 0, 0, 1, 1, 1, 0], "p": [0.1] * 4 + [0.9] * 4})
    >>> rows.select(ml.calibration_slope("y", "p").round(3)).item()
    0.5
    """
    return CALIBRATION_SLOPE(truth, probability, positive=positive, weight=weight, count=count)


CALIBRATION_INTERCEPT = _line(
    "intercept",
    "a in logit(outcome) = a + logit(probability); below 0, the probabilities run high",
    "the truth has only one class",
)


@with_shared_parameters
def calibration_intercept(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The intercept a of the logistic regression logit(outcome) = a + logit(probability).

    It is best at 0. Below that, the probabilities run high.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth has only one class.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 0, 0, 0], "p": [0.5, 0.5, 0.5, 0.5]})
    >>> rows.select(ml.calibration_intercept("y", "p").round(3)).item()
    -1.099
    """
    return CALIBRATION_INTERCEPT(truth, probability, positive=positive, weight=weight, count=count)
