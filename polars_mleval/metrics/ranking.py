"""Metrics of how well scores rank the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.delong import Placements, auc_of, outranked_negatives
from polars_mleval.inference.influence import Influence, Spread
from polars_mleval.inference.intervals import Inflated, IntervalMethod, Score
from polars_mleval.inference.paired import DeLong
from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.roles import SCORES, Roles
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.kernels.sweep import RowSweep, Sweep, prepare_sweep, sweep


def positive_role(rows: Rows) -> str:
    positive = rows.classes.require_positive()
    return "score" if positive is None else rows.inputs.score_role(positive)


def binary_problem(rows: Rows) -> tuple[Array, Array]:
    """The positive class's scores, and which rows are positive."""
    return rows.values(positive_role(rows)), rows.values(rows.inputs.is_positive)


def ranking_scope(rows: Rows) -> str:
    average = rows.inputs.options.average
    if rows.inputs.scored:
        return rows.classes.scope(rows.inputs.options)
    if average != "auto" and rows.classes.positive is None and len(rows.classes.labels) > 1:
        raise MlevalError(
            f"average={average!r} needs a score for each of {listing(rows.classes.labels)}: pass "
            "a mapping from class to column. With one score, pass `positive=` instead."
        )
    return "positive"


def scored_classes(rows: Rows) -> list[Label]:
    return [label for label in rows.classes.labels if label in rows.inputs.scored]


def _problems(rows: Rows, scope: str) -> Iterator[tuple[Array, Array, Segments]]:
    if scope == "positive":
        yield *binary_problem(rows), rows.groups
        return
    truth, inputs = rows.classes.encode(rows.frame["truth"]), rows.inputs
    labels = scored_classes(rows)
    codes = np.array([rows.classes.labels.index(label) for label in labels])
    roles = [inputs.score_role(label) for label in labels]
    if scope == "micro":
        scores = rows.frame.select(roles).to_numpy(order="c").ravel()
        yield scores, (truth[:, None] == codes).ravel(), Segments(rows.groups.offsets * len(codes))
        return
    for code, role in zip(codes, roles, strict=True):
        yield rows.values(role), truth == code, rows.groups


def _class_slots(rows: Rows) -> tuple[Array, int]:
    """Each row's place among the classes of all groups, and how many there are."""
    truth = rows.classes.encode(rows.frame["truth"])
    kinds, slot = np.unique(rows.groups.ids * len(rows.classes.labels) + truth, return_inverse=True)
    return slot, len(kinds)


def _mass_for(rows: Rows, scope: str) -> Callable[[Array], Array]:
    if scope == "micro":
        return lambda mass: np.repeat(mass, len(rows.inputs.scored), axis=-1)
    if scope != "hand_till":
        return lambda mass: mass
    # Hand and Till's mean over pairs is the one-against-the-rest mean with classes weighed alike.
    slot, slots = _class_slots(rows)
    return lambda mass: mass / np.maximum(tally(slot, mass, slots)[..., slot], 1e-300)


class Ranking:
    """A sweep for the positive class, or one for each class against the rest."""

    def __init__(self, scope: str, sweeps: Callable[[], list[Sweep]], rows: Rows) -> None:
        self.scope, self._sweep, self._rows = scope, sweeps, rows

    @cached_property
    def sweeps(self) -> list[Sweep]:
        # An influence has sorted the rows already.
        return [own.sweep for own in self.by_row] if "by_row" in vars(self) else self._sweep()

    @cached_property
    def by_row(self) -> list[RowSweep]:
        mass = _own_mass(self._rows, self.scope)
        return [RowSweep.of(*problem, mass) for problem in _problems(self._rows, self.scope)]


def _own_mass(rows: Rows, scope: str) -> Array | None:
    return None if rows.is_plain and scope != "hand_till" else _mass_for(rows, scope)(rows.mass)


def class_shares(scope: str, positives: list[Array]) -> Array:
    """Each class's share in an average over the classes that occur."""
    weights = np.array(positives) if scope == "weighted" else np.sign(positives)
    return np.asarray(weights / weights.sum(axis=0))


def averaged(scope: str, values: list[Array], positives: list[Array]) -> Array:
    if len(values) == 1:
        return values[0]
    shares = class_shares(scope, positives)
    return np.asarray(np.where(shares == 0, 0, shares * values).sum(axis=0))


class RankingReduction(Reduction[Ranking]):
    def prepare(self, rows: Rows) -> Callable[[Array], Ranking]:
        scope = ranking_scope(rows)
        sweepers = [prepare_sweep(*problem) for problem in _problems(rows, scope)]
        adjust = _mass_for(rows, scope)

        def weigh(mass: Array) -> Ranking:
            adjusted = adjust(mass)
            return Ranking(scope, lambda: [sweeper(adjusted) for sweeper in sweepers], rows)

        return weigh

    def summarise(self, rows: Rows) -> Ranking:
        scope = ranking_scope(rows)

        def sweeps() -> list[Sweep]:
            mass = _own_mass(rows, scope)
            return [sweep(*problem, mass) for problem in _problems(rows, scope)]

        return Ranking(scope, sweeps, rows)


RANKING = RankingReduction()
# One row at the far end of the ranking is a rare worst case, so it gets a small prior.
_PRIOR = 0.1
_SCORE = Score(prior=_PRIOR)


class StepSlopes(NamedTuple):
    """For each step of a sweep that has them all, the influence of a positive and a negative."""

    of_positive: Array
    of_negative: Array


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RankingMetric(Metric[Ranking]):
    of_sweep: Callable[..., Array]
    # From a sweep, the metric's value on it, and the metric's parameters.
    slopes: Callable[..., StepSlopes]
    roles: Roles = SCORES
    undefined: str | None = "the truth lacks positives or negatives"
    interval: IntervalMethod | None = _SCORE
    # A model's scores from different fits are not on one scale.
    pools_over_folds: bool = False

    @property
    def reduction(self) -> Reduction[Ranking]:
        return RANKING

    def formula(self, summary: Ranking) -> Array:
        values = [self.of_sweep(own, **self.settings) for own in summary.sweeps]
        return averaged(summary.scope, values, [own.positives for own in summary.sweeps])

    def influence(self, summary: Ranking, rows: Rows) -> Influence:
        groups, width = rows.groups, self.range[1] - self.range[0]
        each = [self.of_sweep(own.sweep, **self.settings) for own in summary.by_row]
        by_class = (
            own.to_rows(*self.slopes(own.sweep, value, **self.settings))
            for own, value in zip(summary.by_row, each, strict=True)
        )
        if summary.scope == "positive":
            labels = summary.by_row[0].labels
            return Influence(next(by_class), [labels, ~labels], step_of_strata=width)
        if summary.scope == "micro":
            values = next(by_class).reshape(len(rows.frame), -1).sum(axis=1)
            return Influence(values, step_of_strata=width)
        positives = [own.sweep.positives for own in summary.by_row]
        mean = averaged(summary.scope, each, positives)
        values, step = np.zeros(len(rows.frame)), np.zeros(len(groups))
        shares, squares = class_shares(summary.scope, positives), rows.mass_power(2)
        for own, value, share, slopes in zip(summary.by_row, each, shares, by_class, strict=True):
            values += np.where(groups.spread(share) > 0, slopes * groups.spread(share), 0)
            if summary.scope == "weighted":
                reweighing = groups.spread((value - mean) / np.sum(positives, axis=0))
                values += np.where(own.labels, reweighing, 0)
            masses = [
                groups.dot(own.labels, each)
                for each in (rows.mass if squares is None else squares, rows.mass)
            ]
            step = np.fmax(step, share * masses[0] / masses[1] ** 2)
        if summary.scope == "hand_till":
            slot, slots = _class_slots(rows)
            whole = tally(slot, rows.mass, slots)[slot]
            values = (values - tally(slot, rows.mass * values, slots)[slot] / whole) / whole
        return Influence(values, step=width * step)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Area(RankingMetric):
    """The AUC, stretched over the metric's range."""

    def plain_spread(self, summary: Ranking) -> Spread | None:
        if summary.scope != "positive":
            return None
        return Placements.of(summary.sweeps[0]).spread(self.range[1] - self.range[0])


def _auc(sweep: Sweep) -> Array:
    pairs = sweep.steps.dot(outranked_negatives(sweep), sweep.pos)
    return auc_of(pairs, sweep.positives, sweep.negatives)


def _auc_slopes(sweep: Sweep, auc: Array, width: float = 1.0) -> StepSlopes:
    """DeLong's placements, about their mean."""
    spread, scale = sweep.steps.spread, width / sweep.positives / sweep.negatives
    of_positive = outranked_negatives(sweep)
    of_positive -= spread(auc * sweep.negatives)
    of_positive *= spread(scale)
    of_negative = sweep.pos / -2
    of_negative += sweep.tp
    of_negative -= spread(auc * sweep.positives)
    of_negative *= spread(scale)
    return StepSlopes(of_positive, of_negative)


def _average_precision(sweep: Sweep) -> Array:
    precision = np.where(sweep.pos > 0, sweep.tp / (sweep.tp + sweep.fp), 0)
    value = np.minimum(sweep.steps.dot(sweep.pos, precision) / sweep.positives, 1)
    return np.where(sweep.negatives > 0, value, np.nan)


def _average_precision_slopes(sweep: Sweep, value: Array) -> StepSlopes:
    """A row changes the precision of every positive that it is not below."""
    steps, called = sweep.steps, sweep.tp + sweep.fp
    precision, reach = sweep.tp / called, sweep.pos / called
    of_negative = -steps.from_here_on(reach * precision)
    of_positive = precision - steps.spread(value) + steps.from_here_on(reach) + of_negative
    positives = steps.spread(sweep.positives)
    return StepSlopes(of_positive / positives, of_negative / positives)


def _separation(sweep: Sweep) -> Array:
    """Sensitivity less the false positive rate, just after each step."""
    spread = sweep.steps.spread
    return np.asarray(sweep.tp / spread(sweep.positives) - sweep.fp / spread(sweep.negatives))


def _ks(sweep: Sweep) -> Array:
    after, spread = _separation(sweep), sweep.steps.spread
    before = after - sweep.pos / spread(sweep.positives) + sweep.neg / spread(sweep.negatives)
    largest = np.maximum(sweep.steps.max(after), -sweep.steps.min(before))
    return np.where((sweep.positives > 0) & (sweep.negatives > 0), np.clip(largest, 0, 1), np.nan)


def _ks_slopes(sweep: Sweep, value: Array) -> StepSlopes:
    """Those of the separation at the first step where it is widest."""
    steps, separation, places = sweep.steps, _separation(sweep), np.arange(len(sweep.tp))
    is_widest = np.abs(separation) >= steps.spread(value) - 1e-12
    widest = steps.spread(steps.min(np.where(is_widest, places, np.inf)))
    passed, sign = places <= widest, steps.spread(np.sign(steps.dot(places == widest, separation)))
    slopes = []
    for masses, whole in [(sweep.pos, sweep.positives), (sweep.neg, sweep.negatives)]:
        rate = steps.spread(steps.dot(masses, passed) / whole)
        slopes.append((passed - rate) * (sign / steps.spread(whole)))
    return StepSlopes(slopes[0], -slopes[1])


class LargestGap(RankingMetric):
    def influence(self, summary: Ranking, rows: Rows) -> Influence:
        """Noise alone gives a gap of up to 1.48 of these errors, and its standard error is half."""
        squares, variances = rows.mass_power(2), []
        for own in summary.by_row:
            variance = np.zeros(len(rows.groups))
            for side in (own.labels, ~own.labels):
                side = side.reshape(len(rows.frame), -1).sum(axis=1) if len(side) else side
                whole = rows.groups.dot(side, rows.mass)
                variance += (
                    rows.groups.dot(side, rows.mass if squares is None else squares) / whole**2
                )
            variances.append(variance)
        positives = [own.sweep.positives for own in summary.by_row]
        bias = averaged(summary.scope, list(np.sqrt(variances)), positives) / 2
        nominal = averaged(summary.scope, variances, positives) / 4 / len(variances)
        return replace(super().influence(summary, rows), bias=bias, nominal_variance=nominal)


_OF_AN_AREA: dict[str, Any] = {
    "paired_test": DeLong(),
    "averages": ("auto", "macro", "weighted", "micro", "hand_till"),
}

ROC_AUC = Area(
    name="roc_auc",
    label="ROC AUC",
    of_sweep=_auc,
    slopes=_auc_slopes,
    definition="The chance that a positive outscores a negative, ties counting a half",
    source="Hanley and McNeil (1982); Hand and Till (2001)",
    **_OF_AN_AREA,
)
GINI = Area(
    name="gini",
    label="Gini",
    of_sweep=lambda sweep: 2 * _auc(sweep) - 1,
    slopes=lambda sweep, gini: _auc_slopes(sweep, (gini + 1) / 2, width=2),
    definition="2 AUC - 1",
    source="Hand and Till (2001)",
    range=(-1, 1),
    interval=Score((-1, 1), prior=_PRIOR),
    **_OF_AN_AREA,
)
AVERAGE_PRECISION = RankingMetric(
    name="average_precision",
    label="average precision",
    of_sweep=_average_precision,
    slopes=_average_precision_slopes,
    definition="The mean, over the positives, of the precision at each one's score; no "
    "interpolation",
    source="Manning, Raghavan and Schütze (2008)",
    follows_prevalence=True,
    pools_over_folds=True,
)
KS = LargestGap(
    name="ks",
    label="Kolmogorov-Smirnov statistic",
    of_sweep=_ks,
    slopes=_ks_slopes,
    definition="The largest gap between the score distributions of the two classes",
    source="Smirnov (1948)",
    interval=Inflated(),
)
