"""Metrics of how well scores rank the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.kernels.sweep import Sweep, prepare_sweep, sweep
from polars_mleval.metrics.definition import Metric, Reduction, defined


def positive_role(rows: Rows) -> str:
    positive = rows.classes.require_positive()
    return "score" if positive is None else rows.inputs.score_role(positive)


def binary_problem(rows: Rows) -> tuple[Array, Array]:
    """The positive class's scores, and which rows are positive."""
    return rows.values(positive_role(rows)), rows.values(rows.inputs.is_positive)


def ranking_scope(rows: Rows) -> str:
    average = rows.inputs.options.average
    if rows.inputs.scored:
        return rows.classes.scope(average)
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


def _mass_for(rows: Rows, scope: str) -> Callable[[Array], Array]:
    if scope == "micro":
        return lambda mass: np.repeat(mass, len(rows.inputs.scored), axis=-1)
    if scope != "hand_till":
        return lambda mass: mass
    # Hand and Till's mean over pairs is the one-against-the-rest mean with classes weighed alike.
    truth = rows.classes.encode(rows.frame["truth"])
    kinds, slot = np.unique(rows.groups.ids * len(rows.classes.labels) + truth, return_inverse=True)
    return lambda mass: mass / np.maximum(tally(slot, mass, len(kinds))[..., slot], 1e-300)


@dataclass(frozen=True, eq=False)
class Ranking:
    scope: str
    sweeps: list[Sweep]

    def average(self, formula: Callable[[Sweep], Array]) -> Array:
        values = [formula(one) for one in self.sweeps]
        return averaged(self.scope, values, [one.positives for one in self.sweeps])


def averaged(scope: str, values: list[Array], positives: list[Array]) -> Array:
    """The mean of each class's value against the rest, over the classes that occur."""
    if len(values) == 1:
        return values[0]
    weights = np.array(positives) if scope == "weighted" else np.sign(positives)
    total: Array = np.where(weights > 0, weights * values, 0).sum(axis=0)
    return np.asarray(np.divide(total, weights.sum(axis=0)))


class RankingReduction(Reduction[Ranking]):
    kind = "scores"

    def prepare(self, rows: Rows) -> Callable[[Array], Ranking]:
        scope = ranking_scope(rows)
        sweepers = [prepare_sweep(*problem) for problem in _problems(rows, scope)]
        adjust = _mass_for(rows, scope)

        def weigh(mass: Array) -> Ranking:
            adjusted = adjust(mass)
            return Ranking(scope, [sweeper(adjusted) for sweeper in sweepers])

        return weigh

    def summarise(self, rows: Rows) -> Ranking:
        scope = ranking_scope(rows)
        plain = rows.is_plain and scope != "hand_till"
        mass = None if plain else _mass_for(rows, scope)(rows.mass)
        return Ranking(scope, [sweep(*problem, mass) for problem in _problems(rows, scope)])


def outranked_negatives(one: Sweep) -> Array:
    """For each step, the negatives that its positives outrank, ties counting a half."""
    result = one.neg / 2 - one.fp
    result += one.steps.spread(one.negatives)
    return result


def concordant(one: Sweep) -> Array:
    """The pairs of a positive and a negative that are in the right order."""
    pairs = outranked_negatives(one)
    pairs *= one.pos
    return one.steps.sum(pairs)


def auc_of(pairs: Array, positives: Array, negatives: Array) -> Array:
    return np.clip(defined(pairs / (positives * negatives)), 0, 1)


def roc_auc(one: Sweep) -> Array:
    return auc_of(concordant(one), one.positives, one.negatives)


def average_precision(one: Sweep) -> Array:
    precision = np.where(one.pos > 0, one.tp / (one.tp + one.fp), 0)
    value = np.minimum(one.steps.sum(one.pos * precision) / one.positives, 1)
    return np.where(one.negatives > 0, value, np.nan)


def separations(one: Sweep) -> tuple[Array, Array]:
    """Sensitivity less the false positive rate, just after each step and just before it."""
    positives, negatives = one.steps.spread(one.positives), one.steps.spread(one.negatives)
    after = one.tp / positives - one.fp / negatives
    return after, after - one.pos / positives + one.neg / negatives


def ks(one: Sweep) -> Array:
    after, before = separations(one)
    largest = np.maximum(one.steps.max(after), -one.steps.min(before))
    return np.where((one.positives > 0) & (one.negatives > 0), np.clip(largest, 0, 1), np.nan)


def _ks_distance(resampled: Ranking, original: Ranking) -> Array:
    """The furthest that the separation moves at any threshold, which bounds the change in KS."""
    originals = dict(zip(resampled.sweeps, original.sweeps, strict=True))

    def furthest(one: Sweep) -> Array:
        moves = zip(separations(one), separations(originals[one]), strict=True)
        return one.steps.max(np.maximum(*(np.abs(now - before) for now, before in moves)))

    with np.errstate(all="ignore"):
        return defined(resampled.average(furthest))


RANKING = RankingReduction()


def _metric(
    name: str, label: str, formula: Callable[[Sweep], Array], definition: str, **more: Any
) -> Metric[Ranking]:
    def of_ranking(ranking: Ranking) -> Array:
        return ranking.average(formula)

    undefined = "the truth lacks positives or negatives"
    return Metric(name, label, RANKING, of_ranking, definition, undefined, **more)


def _gini(auc: Array) -> Array:
    return np.asarray(2 * auc - 1)


METRICS: list[Metric[Ranking]] = [
    _metric(
        "roc_auc",
        "ROC AUC",
        roc_auc,
        "The chance that a positive outscores a negative, ties counting a half",
        source="Hanley and McNeil (1982); Hand and Till (2001)",
        interval="delong",
    ),
    _metric(
        "average_precision",
        "Average precision",
        average_precision,
        "The mean, over the positives, of the precision at each one's score; no interpolation",
        source="Manning, Raghavan and Schütze (2008)",
        interval="average_precision",
    ),
    _metric(
        "gini",
        "Gini",
        lambda one: _gini(roc_auc(one)),
        "2 AUC - 1",
        source="Hand and Till (2001)",
        range=(-1, 1),
        interval="delong",
        basis=_gini,
    ),
    _metric(
        "ks",
        "Kolmogorov-Smirnov",
        ks,
        "The largest gap between the score distributions of the two classes",
        source="Smirnov (1948)",
        interval="deviation",
        basis=_ks_distance,
    ),
]
