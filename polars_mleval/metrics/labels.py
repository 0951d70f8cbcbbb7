"""Metrics of predicted labels."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.labels import Classes
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.confusion_tables import TABLES, Counts, Tables
from polars_mleval.metrics.definition import Metric, defined

# A share is (hits, trials).
Share: TypeAlias = Callable[[Counts], tuple[Array, Array]]

SHARES: dict[str, Share] = {
    "sensitivity": lambda c: (c.tp, c.tp + c.fn),
    "specificity": lambda c: (c.tn, c.tn + c.fp),
    "precision": lambda c: (c.tp, c.tp + c.fp),
    "npv": lambda c: (c.tn, c.tn + c.fn),
    "prevalence": lambda c: (c.tp + c.fn, c.tp + c.fn + c.fp + c.tn),
    "detection_rate": lambda c: (c.tp, c.tp + c.fn + c.fp + c.tn),
    "detection_prevalence": lambda c: (c.tp + c.fp, c.tp + c.fn + c.fp + c.tn),
}


def share(name: str, counts: Counts) -> Array:
    return np.divide(*SHARES[name](counts))


def rate(name: str) -> Callable[[Tables], Array]:
    # A class that is never (or always) predicted must not flatter the average by leaving it.
    predictive = name in ("precision", "npv")
    return lambda tables: tables.rate(lambda c: share(name, c), zero_if_undefined=predictive)


def f_score(counts: Counts, beta: float = 1.0) -> Array:
    hits = (1 + beta**2) * counts.tp
    return hits / (hits + beta**2 * counts.fn + counts.fp)


def accuracy(tables: Tables) -> Array:
    return tables.correct / tables.total


def no_information_rate(tables: Tables) -> Array:
    return tables.slots.max(tables.actual) / tables.total


def balanced_accuracy(tables: Tables) -> Array:
    one_against_rest = tables.cells.options.average == "per_class" or (
        tables.cells.classes.positive is not None and tables.scope == "positive"
    )
    if one_against_rest:
        return tables.rate(lambda c: (share("sensitivity", c) + share("specificity", c)) / 2)
    occurs = tables.actual > 0
    classes = tables.slots.sum(occurs)
    recalls = tables.slots.sum(np.where(occurs, share("sensitivity", tables.counts), 0))
    return np.where(classes > 1, recalls / classes, np.nan)


def mcc(tables: Tables) -> Array:
    tp, fp, fn, tn = tables.counts
    covariance = tables.slots.sum(tp * tn - fp * fn)
    spreads = [tables.slots.sum(side * tables.others(side)) for side in (tp + fn, tp + fp)]
    return np.clip(defined(covariance / np.sqrt(spreads[0] * spreads[1])), -1, 1)


def kappa(tables: Tables, weighting: str = "plain") -> Array:
    """One less the ratio of the observed disagreement to that which chance would give."""
    cells, slots = tables.cells, tables.slots
    actual, called = (side / slots.spread(tables.total) for side in (tables.actual, tables.called))
    if weighting == "plain":
        distance = cells.truth != cells.predicted
        by_chance = slots.sum(actual * tables.others(called))
    else:
        positions = _positions(cells.classes)
        distance = np.abs(positions[cells.truth] - positions[cells.predicted])
        at = positions[cells.slot_class]
        if weighting == "linear":
            below_actual, below_called = (slots.cumsum(side) - side for side in (actual, called))
            crossing = below_actual * (1 - below_called) + below_called * (1 - below_actual)
            by_chance = slots.sum(crossing * slots.increments(at))
        else:
            distance = distance**2
            means = [slots.sum(side * at) for side in (actual, called)]
            by_chance = (means[0] - means[1]) ** 2
            for side, mean in zip((actual, called), means, strict=True):
                by_chance = by_chance + slots.sum(side * (at - slots.spread(mean)) ** 2)
    observed = cells.groups.sum(tables.mass * distance) / tables.total
    return np.where(slots.sum(actual + called > 0) > 1, 1 - observed / by_chance, np.nan)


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


def _share_metric(name: str, label: str, definition: str, undefined: str) -> Metric[Tables]:
    source = "Altman and Bland (1994)"
    return Metric(
        name, label, TABLES, rate(name), definition, undefined, source,
        interval="share", basis=SHARES[name],
    )  # fmt: skip


def _kappa_metric(name: str, label: str, weighting: str, distance: str) -> Metric[Tables]:
    return Metric(
        name,
        label,
        TABLES,
        lambda tables: kappa(tables, weighting),
        f"1 - observed / chance disagreement, where classes i and j are {distance} apart",
        "only one class occurs",
        "Cohen (1960)" if weighting == "plain" else "Cohen (1968)",
        range=(-1, 1),
        interval="table",
    )


_NO_POSITIVES = "no row is positive or predicted positive"

METRICS: list[Metric[Tables]] = [
    Metric(
        "accuracy",
        "Accuracy",
        TABLES,
        accuracy,
        "The share of rows whose class is predicted correctly",
        "there are no rows",
        "Kuhn and Johnson (2013)",
        interval="share",
    ),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        TABLES,
        balanced_accuracy,
        "(sensitivity + specificity) / 2 for one class; otherwise the mean recall of the classes",
        "the truth has only one class",
        "Brodersen et al. (2010)",
        interval="table",
    ),
    _share_metric("sensitivity", "Sensitivity", "tp / (tp + fn)", "no row is positive"),
    _share_metric("specificity", "Specificity", "tn / (tn + fp)", "no row is negative"),
    _share_metric("precision", "Precision", "tp / (tp + fp)", "no row is predicted positive"),
    _share_metric(
        "npv", "Negative predictive value", "tn / (tn + fn)", "no row is predicted negative"
    ),
    Metric(
        "f1",
        "F1",
        TABLES,
        lambda tables: tables.rate(f_score),
        "2 tp / (2 tp + fp + fn)",
        _NO_POSITIVES,
        "van Rijsbergen (1979)",
        interval="f1",
    ),
    Metric(
        "fbeta",
        "F-beta",
        TABLES,
        lambda tables: tables.rate(lambda counts: f_score(counts, tables.cells.options.beta)),
        "(1 + beta²) tp / ((1 + beta²) tp + beta² fn + fp)",
        _NO_POSITIVES,
        "van Rijsbergen (1979)",
        interval="table",
    ),
    Metric(
        "mcc",
        "Matthews correlation",
        TABLES,
        mcc,
        "The correlation of the true and the predicted classes' indicators",
        "the truth or the prediction has only one class",
        "Matthews (1975); Gorodkin (2004)",
        range=(-1, 1),
        interval="table",
    ),
    _kappa_metric("kappa", "Kappa", "plain", "0 or 1"),
    _kappa_metric("kappa_linear", "Kappa (linear)", "linear", "abs(i - j)"),
    _kappa_metric("kappa_quadratic", "Kappa (quadratic)", "quadratic", "(i - j)²"),
]
