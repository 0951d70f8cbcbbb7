"""Metrics of whether probabilities mean what they say."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.engine.metric import Metric, Parameter
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Inflated, Wald
from polars_mleval.inputs.cells import counted, total
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.numbers import in_own_type
from polars_mleval.inputs.options import MAX_BINS, check_integer
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, occurring, tally
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.metrics.ranking import binary_problem

_NEWTON_STEPS = 50
_BLOCK = 1 << 17


def even_bin(inputs: Inputs, probability: pl.Expr, bins: int | None = None) -> pl.Expr:
    """The bin of each probability. A bin includes its upper edge, in the column's own type."""
    bins = bins or inputs.options.bins  # Shim
    dtype = inputs.fields[(inputs.score_roles or ["score"])[0]].column.dtype
    edges = [in_own_type(edge / bins, dtype) for edge in range(bins + 1)]
    nearest = (probability * bins).round().cast(pl.Int32, strict=False).clip(0, bins)
    at_or_below = probability <= pl.lit(pl.Series(edges)).gather(nearest)
    return (nearest - at_or_below.cast(pl.Int32)).clip(0, bins - 1)


def _forecast(inputs: Inputs) -> tuple[pl.Expr, pl.Expr]:
    """The positive class's probability and outcome; without one, those of each row's favourite."""
    positive = inputs.options.positive
    if positive is None and set(inputs.scored) == {0, 1}:
        positive = 1
    if not inputs.scored or positive is not None:
        role = "score" if positive is None else inputs.score_role(positive)
        return inputs[role], inputs.is_positive.cast(pl.Float64)
    truth, chances = inputs.fields["truth"], [inputs[role] for role in inputs.score_roles]
    highest = pl.max_horizontal(chances)
    hits = (
        (chance == highest) & holds(truth.column, truth.expr, label)
        for label, chance in zip(inputs.scored, chances, strict=True)
    )
    return highest, pl.sum_horizontal(hits) / pl.sum_horizontal(own == highest for own in chances)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each bin's outcomes less its probabilities, as a share of its group's mass."""

    # A bin's code is its number plus `bins` times its group's.
    codes: Array
    bins: Segments
    gaps: Array
    mass: Array
    # Gives each gap's variance, if the rows were independent and the probabilities right.
    variances: Callable[[], Array]


@dataclass(frozen=True)
class GapReduction(Reduction[Gaps]):
    bins: int
    merges = True

    def _terms(self, inputs: Inputs) -> dict[str, pl.Expr]:
        probability, outcome = _forecast(inputs)
        noise = probability * (1 - probability)
        return {
            "miss": outcome - probability,
            "noise": noise * inputs["weight"] if "weight" in inputs else noise,
        }

    def cell_keys(self, inputs: Inputs) -> dict[str, pl.Expr]:
        return {"bin": counted(inputs, even_bin(inputs, _forecast(inputs)[0], self.bins))}

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        return {name: total(inputs, term) for name, term in self._terms(inputs).items()}

    def term(self, rows: Rows, name: str) -> Array:
        if rows.are_cells:
            return np.asarray(rows.values(name) / rows.mass)
        return rows.remembered((self, name), lambda: rows.values(self._terms(rows.inputs)[name]))

    def codes(self, rows: Rows) -> Array:
        def compute() -> Array:
            own = (
                "bin"
                if rows.are_cells
                else even_bin(rows.inputs, _forecast(rows.inputs)[0], self.bins)
            )
            return rows.values(own) + rows.groups.spread(np.arange(len(rows.groups)) * self.bins)

        return rows.remembered(self, compute)

    def prepare(self, rows: Rows) -> Callable[[Array], Gaps]:
        groups, misses = rows.groups, self.term(rows, "miss")
        codes, slot = occurring(self.codes(rows))
        bins = Segments.of_sorted(codes // self.bins, len(groups))

        def weigh(mass: Array) -> Gaps:
            whole = groups.sum(mass)

            def variances() -> Array:
                noise = tally(slot, mass * self.term(rows, "noise"), len(codes))
                return np.asarray(noise / bins.spread(whole) ** 2)

            gaps = tally(slot, mass * misses, len(codes)) / bins.spread(whole)
            return Gaps(codes, bins, gaps, whole, variances)

        return weigh


class CalibrationError(Metric[Gaps]):
    @property
    def reduction(self) -> GapReduction:
        return GapReduction(self.settings["bins"])

    def formula(self, summary: Gaps) -> Array:
        return np.where(summary.bins.sizes > 0, summary.bins.sum(np.abs(summary.gaps)), np.nan)

    def influence(self, summary: Gaps, rows: Rows) -> Influence:
        groups, bins, variances = rows.groups, summary.bins, summary.variances()
        slot = np.searchsorted(summary.codes, self.reduction.codes(rows))
        signs = np.sign(np.where(np.abs(summary.gaps) > 1e-15, summary.gaps, 0))
        values = signs.take(slot, mode="clip") * self.reduction.term(rows, "miss")
        values = (values - groups.spread(self.formula(summary))) / groups.spread(summary.mass)
        # The mean size of a normal error is sqrt(2 / pi) of its standard deviation.
        bias = bins.sum(np.sqrt(2 / np.pi * variances))
        return Influence(values, nominal_variance=bins.sum(variances), bias=bias)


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
        outcome = rows.values(rows.inputs.is_positive)
        return Influence((outcome - fitted) * lever, nominal_variance=nominal)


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
        interval=Wald(),
    )


ECE = CalibrationError(
    name="ece",
    label="expected calibration error",
    roles=PROBABILITIES,
    parameters=(Parameter("bins", 10, partial(check_integer, low=1, high=MAX_BINS)),),
    definition="The mean gap between probability and observed rate, over `bins` even bins weighed "
    "by their rows; without a positive class, for each row's likeliest class",
    source="Naeini, Cooper and Hauskrecht (2015)",
    ideal=0,
    interval=Inflated(),
    follows_prevalence=True,
)
CALIBRATION_SLOPE = _line(
    "slope",
    "b in the logistic regression logit(outcome) = a + b logit(probability); below 1, the "
    "probabilities are too extreme",
    "the two classes' probabilities do not overlap",
)
CALIBRATION_INTERCEPT = _line(
    "intercept",
    "a in logit(outcome) = a + logit(probability); below 0, the probabilities run high",
    "the truth has only one class",
)
