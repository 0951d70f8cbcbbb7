"""The statistics of predicted labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Estimate, Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.job import Request
from polars_mleval.engine.notes import Note, note_column
from polars_mleval.inference.distributions import p_value_above, wald
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.outputs import Result, Schema, repeated
from polars_mleval.inputs.roles import LABELS
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics import labels
from polars_mleval.metrics.agreement import (
    kappa_error_if_zero,
    p_value_against_commonest,
    symmetry_p_value,
)
from polars_mleval.metrics.association import KAPPA, MCC
from polars_mleval.metrics.class_rates import BALANCED_ACCURACY, SENSITIVITY, SPECIFICITY
from polars_mleval.metrics.confusion_tables import Counts, Tables
from polars_mleval.metrics.predictive_values import F1, NPV, PRECISION
from polars_mleval.queries.results import SIZES, count_columns, floats

_OF_A_CLASS = (
    SENSITIVITY,
    SPECIFICITY,
    PRECISION,
    NPV,
    F1,
    BALANCED_ACCURACY,
)
_SHARES = ("prevalence", "detection_rate", "detection_prevalence")
COLUMNS = (
    *("class", "n", "sensitivity", "specificity", "precision", "npv", "f1", "mcc"),
    *("balanced_accuracy", *Counts._fields, "n_missing", *_SHARES),
    *("no_information_rate", "no_information_p_value", "accuracy_p_value", "mcnemar_p_value"),
    *("kappa_p_value", "note", "kappa_low", "kappa_high"),
    *("kappa", "accuracy", "accuracy_low", "accuracy_high"),
)


@with_shared_parameters
def confusion(
    frame: FrameT,
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    threshold: float | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """The counts, rates and tests of predicted labels, as in R's `caret::confusionMatrix`.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the positive class's score.
    average : str, default "auto"
        "auto" scores the positive class if there is one, and otherwise takes the "macro" average.
        You can also ask for "weighted", "micro", or "per_class" for one row per class. Accuracy,
        kappa, MCC and the tests are always those of the whole table.
    frame, truth, by, positive, threshold, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group, with `class`, `n`, `n_missing`, `note` and these columns.

        - Rates: `sensitivity`, `specificity`, `precision`, `npv`, `f1`, `mcc`,
          `balanced_accuracy`, `prevalence`, `detection_rate` and `detection_prevalence`.
        - Counts: `tp`, `fp`, `fn` and `tn`, which are null for a macro or weighted average.
        - `accuracy` and `kappa`, each with `_low`, `_high` and `_p_value`. Accuracy is tested row
          by row against always predicting the commonest class, and kappa against 0.
        - `no_information_rate`, the commonest class's share, and `no_information_p_value`, caret's
          test of the accuracy against that share as if it were known.
        - `mcnemar_p_value`, which tests whether the errors lean one way.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> result = scored.mleval.confusion("observed", "predicted", positive="pos")
    >>> result.select("tp", "fn", pl.col("accuracy", "accuracy_low").round(4)).row(0)
    (16, 10, 0.7692, 0.66)
    """
    if average == "hand_till":
        raise MlevalError('average="hand_till" is for the AUC. Use "macro".')
    source, options = Source(frame, by), Options(positive, average, threshold)
    shared = {"weight": weight, "count": count, "cluster": cluster}
    inputs = source.inputs(LABELS, truth, predicted, options, **shared)
    schema: Schema = {
        **floats(*COLUMNS),
        **dict.fromkeys(["class", "note"], pl.String),
        **SIZES,
        **count_columns(inputs, *Counts._fields),
    }
    requests = [Request(metric, [inputs]) for metric in (labels.ACCURACY, KAPPA)]
    result = estimate(source, requests, Plan(confidence), _statistics, schema)
    return source.deliver(result, COLUMNS, frame)


def _statistics(measurements: Sequence[Measurement]) -> Result:
    accuracy, kappa = (measurement.estimates[0] for measurement in measurements)
    tables: Tables = accuracy.summary
    classes, size = tables.cells.classes, len(accuracy.value)
    if tables.scope == "per_class":
        slot, group = _class_rows(tables)
        texts = pl.Series([*map(classes.text, classes.labels), None], dtype=pl.String)
        name = texts.gather(np.append(tables.cells.slot_class, len(classes.labels))[slot])
    else:
        slot = group = np.arange(size)
        positive = None if classes.positive is None else classes.text(classes.positive)
        name = repeated(positive if tables.scope == "positive" else tables.scope, size)

    of_class = {metric.name: metric.value(tables) for metric in _OF_A_CLASS}
    of_class |= {share: tables.rate(partial(labels.share, share)) for share in _SHARES}
    of_class |= (tables.focus or Counts(*[np.full(size, np.nan)] * 4))._asdict()
    of_table, table_notes = _of_the_table(accuracy, kappa)
    columns = {column: np.append(values, np.nan)[slot] for column, values in of_class.items()}
    columns |= {column: values[group] for column, values in of_table.items()}

    has_rows = tables.total[group] > 0
    notes = [note for own in _OF_A_CLASS for note in own.notes(tables, columns[own.name], has_rows)]
    notes += [replace(note, applies=note.applies[group]) for note in table_notes]
    return Result({**columns, "class": name, "note": note_column(len(group), notes)}, group)


def _of_the_table(accuracy: Estimate, kappa: Estimate) -> tuple[dict[str, Array], list[Note]]:
    tables: Tables = accuracy.summary
    rows, has_rows = accuracy.rows, tables.total > 0
    assert accuracy.spread is not None
    # The classical tests count rows. An empty table leaves them null.
    is_plain = accuracy.spread.is_plain
    per_mass = np.where(is_plain, accuracy.spread.rows / tables.total, 0)
    counted = replace(tables, mass=np.round(tables.mass * rows.groups.spread(per_mass)))
    columns = {
        "n": rows.n,
        "n_missing": rows.n_missing,
        "mcc": MCC.value(tables),
        "no_information_rate": labels.no_information_rate(tables),
        "no_information_p_value": p_value_above(
            counted.correct, counted.total, labels.no_information_rate(tables)
        ),
        "accuracy_p_value": p_value_against_commonest(tables, rows, accuracy.spread),
        "kappa_p_value": wald(kappa.value, kappa_error_if_zero(counted), kappa.confidence).p_value,
        "mcnemar_p_value": symmetry_p_value(counted),
    }
    for found in (accuracy, kappa):
        name, (low, high) = found.metric.name, found.interval
        columns |= {name: found.value, f"{name}_low": low, f"{name}_high": high}
    untested = has_rows & is_plain & np.isnan(columns["kappa_p_value"])
    notes = [
        *accuracy.notes,
        *kappa.notes,
        *MCC.notes(tables, columns["mcc"], has_rows),
        *_of_averages(tables),
        Note("undefined", untested, "kappa test", "the truth or the prediction has only one class"),
        Note(
            "undefined",
            has_rows & is_plain & (accuracy.value == 1),
            "McNemar test",
            "there are no errors",
        ),
        Note(
            "undefined",
            has_rows & ~is_plain,
            "kappa, McNemar or no-information test",
            "they do not allow for weights or clusters",
        ),
    ]
    return columns, notes


def _of_averages(tables: Tables) -> list[Note]:
    if tables.focus is not None:
        return []
    never, always = (
        tables.slots.sum((tables.actual > 0) & (side == 0)) > 0
        for side in (tables.called, tables.others(tables.called))
    )
    return [
        Note("remark", never, reason="a class that is never predicted counts as precision 0"),
        Note("remark", always, reason="a class that is always predicted counts as npv 0"),
    ]


def _class_rows(tables: Tables) -> tuple[Array, Array]:
    """The slot and the group of each row. A group without rows keeps one, with slot -1."""
    slot = np.flatnonzero(tables.actual + tables.called > 0)
    kept = tables.slots.keeping(slot)
    empty = np.flatnonzero(kept.sizes == 0)
    return np.insert(slot, kept.starts[empty], -1), np.insert(kept.ids, kept.starts[empty], empty)
