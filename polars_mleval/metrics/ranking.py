"""What the metrics of how well scores rank the rows share: the sweeps, and their averages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import IntervalMethod, Score
from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.roles import SCORES, Roles
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.row_sweeps import RowSweep, SortedRows
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.kernels.sweep import Sweep, prepare_sweep, sweep


def positive_role(rows: Rows) -> str:
    positive = rows.classes.require_positive()
    return "score" if positive is None else rows.inputs.score_role(positive)


def binary_problem(rows: Rows) -> tuple[Array, Array]:
    """The positive class's scores, and which rows are positive."""
    return rows.values(positive_role(rows)), rows.is_positive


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
        # Values that a metric's influence has found on its way.
        self.known: dict[Metric[Any], Array] = {}

    @cached_property
    def sweeps(self) -> list[Sweep]:
        # An influence has sorted the rows already.
        return [self.only.sweep] if "only" in vars(self) else self._sweep()

    @cached_property
    def only(self) -> RowSweep:
        """`by_row` for the positive class or a micro average, which have a single sweep."""
        [only] = self.by_row()
        return only

    def by_row(self) -> Iterator[RowSweep]:
        """One class at a time, since each takes several numbers for every row."""
        return (own.swept() for own in self.sorted_rows())

    def sorted_rows(self) -> Iterator[SortedRows]:
        mass = _own_mass(self._rows, self.scope)
        return (SortedRows.of(*problem, mass) for problem in _problems(self._rows, self.scope))

    def labels(self) -> Iterator[Array]:
        """For each sweep, which of its rows are positive."""
        return (labels for _, labels, _ in _problems(self._rows, self.scope))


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
SCORE_PRIOR = 0.1
_SCORE = Score(prior=SCORE_PRIOR)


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

    def average_of(self, summary: Ranking) -> str | None:
        return None if summary.scope == "positive" else summary.scope

    def formula(self, summary: Ranking) -> Array:
        if self in summary.known:
            return summary.known[self]
        values = [self.of_sweep(own, **self.settings) for own in summary.sweeps]
        return averaged(summary.scope, values, [own.positives for own in summary.sweeps])

    def influence(self, summary: Ranking, rows: Rows) -> Influence:
        width = self.range[1] - self.range[0]
        if summary.scope not in ("positive", "micro"):
            values = [self.of_sweep(own, **self.settings) for own in summary.sweeps]
            return _influence_on_average(summary, rows, values, self._by_row, width)
        only = summary.only
        slopes = self._by_row(only, self.of_sweep(only.sweep, **self.settings))
        if summary.scope == "positive":
            return self.of_two_classes(summary, slopes)
        slopes = slopes.reshape(len(rows.frame), len(rows.inputs.scored)).sum(axis=1)
        return Influence(slopes, step_of_strata=width)

    def of_two_classes(self, summary: Ranking, slopes: Array) -> Influence:
        [labels] = summary.labels()
        return Influence(slopes, [labels, ~labels], step_of_strata=self.range[1] - self.range[0])

    def _by_row(self, own: RowSweep, value: Array) -> Array:
        return own.to_rows(*self.slopes(own.sweep, value, **self.settings))


def _influence_on_average(
    summary: Ranking,
    rows: Rows,
    each: list[Array],
    by_row: Callable[[RowSweep, Array], Array],
    width: float,
) -> Influence:
    """From each class's value, and the function that gives the rows' influence on it."""
    groups, positives = rows.groups, [own.positives for own in summary.sweeps]
    mean, shares = averaged(summary.scope, each, positives), class_shares(summary.scope, positives)
    values, step = np.zeros(len(rows.frame)), np.zeros(len(groups))
    total = np.sum(positives, axis=0)
    for own, labels, value, share in zip(
        summary.by_row(), summary.labels(), each, shares, strict=True
    ):
        values += np.where(groups.spread(share) > 0, by_row(own, value) * groups.spread(share), 0)
        if summary.scope == "weighted":
            values += np.where(labels, groups.spread((value - mean) / total), 0)
        step = np.fmax(step, share * typical_share(rows, labels))
    if summary.scope == "hand_till":
        slot, slots = _class_slots(rows)
        whole = tally(slot, rows.mass, slots)[slot]
        values = (values - tally(slot, rows.mass * values, slots)[slot] / whole) / whole
    return Influence(values, step=width * step)


def typical_share(rows: Rows, chosen: Array) -> Array:
    """One over the number of equal rows that the chosen rows of each group come to."""
    whole, squares = rows.groups.dot(chosen, rows.mass), rows.mass_power(2)
    return 1 / whole if squares is None else rows.groups.dot(chosen, squares) / whole**2
