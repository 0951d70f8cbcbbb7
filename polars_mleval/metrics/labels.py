"""Metrics of predicted labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.engine.metric import Metric, Parameter
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import LOG, Exact, IntervalMethod, Scale, Score, Student
from polars_mleval.inference.paired import McNemar
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.options import check_number
from polars_mleval.inputs.roles import LABELS, Roles
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, defined
from polars_mleval.metrics.confusion_tables import TABLES, Counts, Slopes, Tables, typical_weights

# A share is (hits, trials).
Share: TypeAlias = Callable[[Counts], tuple[Array, Array]]

SHARES: dict[str, Share] = {
    "sensitivity": lambda c: (c.tp, c.tp + c.fn),
    "specificity": lambda c: (c.tn, c.tn + c.fp),
    "false_positive_rate": lambda c: (c.fp, c.tn + c.fp),
    "false_negative_rate": lambda c: (c.fn, c.tp + c.fn),
    "precision": lambda c: (c.tp, c.tp + c.fp),
    "npv": lambda c: (c.tn, c.tn + c.fn),
    "prevalence": lambda c: (c.tp + c.fn, c.tp + c.fn + c.fp + c.tn),
    "detection_rate": lambda c: (c.tp, c.tp + c.fn + c.fp + c.tn),
    "detection_prevalence": lambda c: (c.tp + c.fp, c.tp + c.fn + c.fp + c.tn),
}


# One row of each outcome, in the order of 2 * truth + predicted.
_EACH_OUTCOME = Counts(tn=np.eye(4)[0], fp=np.eye(4)[1], fn=np.eye(4)[2], tp=np.eye(4)[3])


def share(name: str, counts: Counts) -> Array:
    return np.divide(*SHARES[name](counts))


def f_score(counts: Counts, beta: float = 1.0) -> Array:
    hits = (1 + beta**2) * counts.tp
    return hits / (hits + beta**2 * counts.fn + counts.fp)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableMetric(Metric[Tables]):
    roles: Roles = LABELS
    interval: IntervalMethod | None = field(default_factory=Score)

    @property
    def reduction(self) -> Reduction[Tables]:
        return TABLES


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Rate(TableMetric):
    """Arithmetic on one class's counts against the rest, or its average over the classes."""

    of_counts: Callable[..., Array]
    # If it is a share of some rows, or a rising function of one: the sum of those rows' counts,
    # and the interval for it.
    trials: Callable[[Counts], Array] | None = None
    share_interval: Exact = field(default_factory=Exact)
    # A class that is never (or always) predicted must not flatter an average by leaving it.
    counts_undefined_as_zero: bool = False

    def formula(self, summary: Tables) -> Array:
        rate = partial(self.of_counts, **self.settings)
        return summary.rate(rate, zero_if_undefined=self.counts_undefined_as_zero)

    def interval_for(self, summary: Tables) -> IntervalMethod | None:
        is_share = self.trials is not None and summary.scope == "positive"
        return self.share_interval if is_share else self.interval

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        slopes = summary.rate_slopes(partial(self.of_counts, **self.settings), self.value(summary))
        stratum, cells = None, summary.cells
        if self.trials is not None and summary.scope == "positive" and len(cells.positive_slot):
            positive = cells.classes.labels.index(cells.classes.positive)
            is_trial = self.trials(_EACH_OUTCOME) > 0
            stratum = is_trial[2 * (cells.truth == positive) + (cells.predicted == positive)]
        return slopes.influence(summary, rows, stratum)


class Accuracy(TableMetric):
    def formula(self, summary: Tables) -> Array:
        return summary.correct / summary.total

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        each = np.repeat(1 / summary.total, summary.slots.sizes)
        of_truth = -each * summary.slots.spread(self.formula(summary))
        return Slopes(each, of_truth, np.zeros(len(each))).influence(summary, rows)


def no_information_rate(tables: Tables) -> Array:
    return tables.slots.max(tables.actual) / tables.total


class BalancedAccuracy(Rate):
    """For one class against the rest, or else the mean recall of the classes."""

    @staticmethod
    def _is_of_one_class(tables: Tables) -> bool:
        has_positive = tables.cells.classes.positive is not None
        per_class = tables.cells.options.average == "per_class"
        return per_class or (has_positive and tables.scope == "positive")

    def formula(self, summary: Tables) -> Array:
        if self._is_of_one_class(summary):
            return super().formula(summary)
        recall = SENSITIVITY.formula(replace(summary, average="macro"))
        return np.where(summary.slots.sum(summary.actual > 0) > 1, recall, np.nan)

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        if self._is_of_one_class(summary):
            return super().influence(summary, rows)
        return SENSITIVITY.influence(replace(summary, average="macro"), rows)


class Matthews(TableMetric):
    @staticmethod
    def _spreads(tables: Tables) -> list[Array]:
        sides = tables.actual, tables.called
        return [tables.slots.sum(side * tables.others(side)) for side in sides]

    def formula(self, summary: Tables) -> Array:
        tp, fp, fn, tn = summary.counts
        covariance = summary.slots.sum(tp * tn - fp * fn)
        return np.clip(
            defined(covariance / np.sqrt(np.prod(self._spreads(summary), axis=0))), -1, 1
        )

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        slots, actual, called = summary.slots, summary.actual, summary.called
        value, total = slots.spread(self.formula(summary)), slots.spread(summary.total)
        of_actual, of_called = map(slots.spread, self._spreads(summary))
        scale = np.sqrt(of_actual * of_called) * np.ones(len(actual))
        of_truth = (slots.spread(summary.correct) - called) / scale
        of_truth -= value * (total - actual) / of_actual
        of_predicted = -actual / scale - value * (total - called) / of_called
        return Slopes(total / scale, of_truth, of_predicted).influence(summary, rows)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Kappa(TableMetric):
    """One less the ratio of the observed disagreement to that which chance would give."""

    # Two classes disagree by their distance to this power.
    power: int = 0

    def _distances(self, tables: Tables) -> Array:
        """Each row's disagreement."""
        cells = tables.cells
        if self.power == 0:
            return np.asarray(cells.truth != cells.predicted, np.float64)
        positions = _positions(cells.classes)
        return np.asarray(np.abs(positions[cells.truth] - positions[cells.predicted]) ** self.power)

    def _from_each_class(self, tables: Tables, masses: Array) -> Array:
        """Each slot's mean disagreement with classes that have these masses."""
        slots = tables.slots
        shares = masses / slots.spread(tables.total)
        if self.power == 0:
            return tables.others(shares)
        at = _positions(tables.cells.classes)[tables.cells.slot_class]
        offsets = at - slots.spread(slots.sum(shares * at))
        if self.power == 2:
            return np.asarray(offsets**2 + slots.spread(slots.sum(shares * offsets**2)))
        below = slots.cumsum(shares) * offsets - slots.cumsum(shares * offsets)
        return np.asarray(2 * below - offsets)

    def _by_chance(self, tables: Tables) -> Array:
        from_called = self._from_each_class(tables, tables.called)
        return tables.slots.sum(tables.actual * from_called) / tables.total

    def formula(self, summary: Tables) -> Array:
        observed = summary.cells.groups.sum(summary.mass * self._distances(summary)) / summary.total
        several = summary.slots.sum(summary.actual + summary.called > 0) > 1
        return np.where(several, 1 - observed / self._by_chance(summary), np.nan)

    def influence(self, summary: Tables, rows: Rows) -> Influence:
        cells, groups, by_chance = summary.cells, summary.cells.groups, self._by_chance(summary)
        distances, scale = self._distances(summary), by_chance * summary.total
        margins = self._from_each_class(summary, summary.called)[cells.truth_slot]
        margins += self._from_each_class(summary, summary.actual)[cells.predicted_slot]
        margins -= groups.spread(by_chance)
        values = (margins * groups.spread(1 - self.formula(summary)) - distances) / groups.spread(
            scale
        )
        errors = summary.mass * distances
        typical_error = np.fmax(groups.dot(errors, distances) / groups.sum(errors), 1)
        step = typical_error * summary.slots.max(typical_weights(summary, rows)) / scale
        return Influence(values, step=step)


def _positions(classes: Classes) -> Array:
    """Where each class lies on its scale: a number at its value, an Enum's at its index."""
    if not any(isinstance(label, str) for label in classes.labels):
        values = np.array(classes.labels, dtype=float)
        return np.asarray(values - values[:1])
    enums = [column.dtype for column in classes.columns if isinstance(column.dtype, pl.Enum)]
    ordered = bool(enums) and all(tuple(enum.categories) == classes.labels for enum in enums)
    if len(classes.labels) > 2 and not ordered:
        raise MlevalError(
            f"Weighted kappa needs the order of the classes in {shown(classes.columns[0].name)}. "
            "Cast both columns to one `pl.Enum` that lists them from lowest to highest."
        )
    return np.arange(len(classes.labels), dtype=float)


def share_of(name: str, **description: Any) -> Rate:
    """The metric for one of `SHARES`."""
    description = {"name": name, "source": "Altman and Bland (1994)", **description}
    return Rate(of_counts=partial(share, name), trials=lambda c: SHARES[name](c)[1], **description)


def _likelihood_ratio(side: str, of_positives: str, of_negatives: str, **description: Any) -> Rate:
    return Rate(
        name=f"{side}_likelihood_ratio",
        label=f"{side} likelihood ratio",
        of_counts=lambda counts: share(of_positives, counts) / share(of_negatives, counts),
        source="Simel, Samsa and Matchar (1991)",
        range=(0, math.inf),
        interval=Student(LOG, allows_for_tails=False),
        **description,
    )


def _kappa(name: str, label: str, power: int, distance: str) -> Kappa:
    return Kappa(
        name=name,
        label=label,
        power=power,
        definition="1 - observed / chance disagreement, where classes i and j are "
        f"{distance} apart",
        undefined="only one class occurs",
        source="Cohen (1968)" if power else "Cohen (1960)",
        range=(-1, 1),
        interval=Score((-1, 1)),
        follows_prevalence=True,
    )


ACCURACY = Accuracy(
    name="accuracy",
    label="accuracy",
    definition="The share of rows whose class is predicted correctly",
    source="Kuhn and Johnson (2013)",
    interval=Exact(),
    paired_test=McNemar(),
    is_mean=True,
    follows_prevalence=True,
)
BALANCED_ACCURACY = BalancedAccuracy(
    name="balanced_accuracy",
    label="balanced accuracy",
    of_counts=lambda counts: (share("sensitivity", counts) + share("specificity", counts)) / 2,
    definition="(sensitivity + specificity) / 2 for one class; otherwise the mean recall of the "
    "classes",
    undefined="the truth has only one class",
    source="Brodersen et al. (2010)",
)
SENSITIVITY = share_of(
    "sensitivity", label="sensitivity", definition="tp / (tp + fn)", undefined="no row is positive"
)
RECALL = replace(SENSITIVITY, name="recall", label="recall")
SPECIFICITY = share_of(
    "specificity", label="specificity", definition="tn / (tn + fp)", undefined="no row is negative"
)
PRECISION = share_of(
    "precision",
    label="precision",
    definition="tp / (tp + fp)",
    undefined="no row is predicted positive",
    counts_undefined_as_zero=True,
    follows_prevalence=True,
)
NPV = share_of(
    "npv",
    label="negative predictive value",
    definition="tn / (tn + fn)",
    undefined="no row is predicted negative",
    counts_undefined_as_zero=True,
    follows_prevalence=True,
)
FALSE_POSITIVE_RATE = share_of(
    "false_positive_rate",
    label="false positive rate",
    definition="fp / (fp + tn)",
    undefined="no row is negative",
    ideal=0,
)
FALSE_NEGATIVE_RATE = share_of(
    "false_negative_rate",
    label="false negative rate",
    definition="fn / (fn + tp)",
    undefined="no row is positive",
    ideal=0,
)
SELECTION_RATE = replace(
    share_of(
        "detection_prevalence",
        label="selection rate",
        definition="The share of rows that are predicted positive",
        source="Barocas, Hardt and Narayanan (2023)",
        ideal=None,
        follows_prevalence=True,
    ),
    name="selection_rate",
)
POSITIVE_LIKELIHOOD_RATIO = _likelihood_ratio(
    "positive",
    "sensitivity",
    "false_positive_rate",
    definition="sensitivity / (1 - specificity)",
    undefined="no row is positive, or none is a false positive",
    ideal=math.inf,
)
NEGATIVE_LIKELIHOOD_RATIO = _likelihood_ratio(
    "negative",
    "false_negative_rate",
    "specificity",
    definition="(1 - sensitivity) / specificity",
    undefined="no row is positive, or none is a true negative",
    ideal=0,
)
FBETA = Rate(
    name="fbeta",
    label="F-beta",
    of_counts=f_score,
    parameters=(Parameter("beta", 1.0, partial(check_number, low=0)),),
    definition="(1 + beta²) tp / ((1 + beta²) tp + beta² fn + fp)",
    undefined="no row is positive or predicted positive",
    source="van Rijsbergen (1979)",
    follows_prevalence=True,
)
# F1 is 2J / (1 + J), and the Jaccard index J is a plain share.
_JACCARD = Scale("", lambda f: f / (2 - f), lambda f: 2 / (2 - f) ** 2, lambda j: 2 * j / (1 + j))
F1 = replace(
    FBETA,
    name="f1",
    label="F1",
    parameters=(),
    definition="2 tp / (2 tp + fp + fn)",
    trials=lambda counts: counts.tp + counts.fp + counts.fn,
    share_interval=Exact(_JACCARD),
)
MCC = Matthews(
    name="mcc",
    label="Matthews correlation",
    definition="The correlation of the true and the predicted classes' indicators",
    undefined="the truth or the prediction has only one class",
    source="Matthews (1975); Gorodkin (2004)",
    range=(-1, 1),
    interval=Score((-1, 1)),
    follows_prevalence=True,
)
KAPPA = _kappa("kappa", "kappa", 0, "0 or 1")
KAPPA_LINEAR = _kappa("kappa_linear", "linear kappa", 1, "abs(i - j)")
KAPPA_QUADRATIC = _kappa("kappa_quadratic", "quadratic kappa", 2, "(i - j)²")
