"""How far the predicted and the true classes agree beyond chance."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Score
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.options import Average, Label, check_choice
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, defined
from polars_mleval.metrics.confusion_tables import Slopes, Tables, class_strata, typical_weights
from polars_mleval.metrics.labels import TableMetric

Weighting: TypeAlias = Literal["plain", "linear", "quadratic"]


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


@with_shared_parameters
def mcc(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Matthews' correlation of the true and the predicted classes, from -1 to 1.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    truth, positive, average, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth or the prediction has only one class.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.mcc("y", "flag").round(3)).item()
    0.258
    """
    return MCC(
        truth,
        predicted,
        positive=positive,
        average=average,
        threshold=threshold,
        weight=weight,
        count=count,
    )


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
        values = margins * groups.spread(1 - self.formula(summary)) - distances
        values /= groups.spread(scale)
        errors = summary.mass * distances
        typical_error = np.fmax(groups.dot(errors, distances) / groups.sum(errors), 1)
        step = typical_error * summary.slots.max(typical_weights(summary, rows)) / scale
        return Influence(values, class_strata(summary), step)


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


KAPPA = _kappa("kappa", "kappa", 0, "0 or 1")
KAPPA_LINEAR = _kappa("kappa_linear", "linear kappa", 1, "abs(i - j)")
KAPPA_QUADRATIC = _kappa("kappa_quadratic", "quadratic kappa", 2, "(i - j)²")


@with_shared_parameters
def kappa(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weighting: Weighting = "plain",
    positive: Label | None = None,
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Cohen's kappa: 1 for full agreement, and 0 for the agreement that chance would give.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the scores.
    weighting : {"plain", "linear", "quadratic"}, default "plain"
        Whether an error counts as 1, as the distance between the two classes, or as its square.
        Distances need numbers or one Enum. Where a metric is named, use "kappa_linear" or
        "kappa_quadratic".
    truth, positive, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where only one class occurs.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 1, 1, 1, 0, 0, 0, 0], "flag": [1, 1, 1, 0, 1, 1, 0, 0]})
    >>> rows.select(ml.kappa("y", "flag")).item()
    0.25
    """
    check_choice("weighting", weighting, get_args(Weighting))
    metric = {"plain": KAPPA, "linear": KAPPA_LINEAR, "quadratic": KAPPA_QUADRATIC}[weighting]
    return metric(
        truth, predicted, positive=positive, threshold=threshold, weight=weight, count=count
    ).alias("kappa")
