"""Queries on predicted labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.inference.agreement import Asymmetry, kappa_errors
from polars_mleval.inference.distributions import exact_interval, p_value_above, wald
from polars_mleval.inputs.columns import WIDE_INTEGER, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import SHARED_ROLES, Inputs
from polars_mleval.inputs.labels import MAX_DENSE_CLASSES, check_class_count
from polars_mleval.inputs.numbers import is_text
from polars_mleval.inputs.options import Average, Label, Options, check_confidence
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Frame, FrameT, Result, Schema, Source, notes, repeated
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.metrics import labels
from polars_mleval.metrics.confusion_tables import PAIR, TABLES, Counts, Tables, boolean_cells
from polars_mleval.metrics.means import cell_sums
from polars_mleval.metrics.registry import METRICS
from polars_mleval.queries.results import (
    NO_ROWS,
    SIZES,
    WEIGHTED,
    Inferred,
    count_columns,
    floats,
    with_inferred,
)

_MOST_CELLS = 50_000_000
_OF_THE_TABLE = ("accuracy", "kappa", "mcc")
_OF_A_CLASS = ("sensitivity", "specificity", "precision", "npv", "f1", "balanced_accuracy")
_RATES = ("prevalence", "detection_rate", "detection_prevalence")
_ACCURACY_INTERVAL = ("accuracy_low", "accuracy_high")
_KAPPA_INFERENCE = ("kappa_low", "kappa_high", "kappa_p_value")
COLUMNS = (
    *("class", *SIZES, *Counts._fields),
    *("accuracy", *_ACCURACY_INTERVAL, "no_information_rate", "accuracy_p_value"),
    *("kappa", *_KAPPA_INFERENCE, "mcnemar_p_value"),
    *("sensitivity", "specificity", "precision", "npv", "f1", "mcc", "balanced_accuracy"),
    *(*_RATES, "note"),
)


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
    confidence: float = 0.95,
) -> FrameT:
    """The counts, rates and tests of R's `caret::confusionMatrix`, in one row a group.

    With `threshold`, `predicted` is a score, and a row is positive where `score >= threshold`.
    `average="auto"` scores the positive class if there is one, and otherwise takes the macro
    average; "macro", "weighted", "micro" and "per_class" (a row a class) can be asked for.
    Accuracy, kappa, MCC and the McNemar test are always those of the whole table.

    >>> scored = ml.datasets.pima_predictions()
    >>> result = scored.mleval.confusion("observed", "predicted", positive="pos")
    >>> result.select("tp", "fn", pl.col("accuracy", "accuracy_low").round(4)).row(0)
    (16, 10, 0.7692, 0.66)
    """
    check_confidence(confidence)
    if average == "hand_till":
        raise MlevalError('average="hand_till" is for the AUC. Use "macro".')
    source = Source(frame, by)
    options = Options(positive, average, threshold)
    inputs = source.inputs("labels", truth, predicted, options, weight=weight, count=count)
    schema: Schema = {
        "class": pl.String,
        **SIZES,
        **count_columns(inputs, *Counts._fields),
        **floats(*_OF_THE_TABLE, "no_information_rate", *_OF_A_CLASS, *_RATES, "hits", "trials"),
        **floats("kappa_se", "kappa_se_if_0", *Asymmetry._fields),
        "note": pl.String,
    }
    result = _from_tables(source, inputs, _statistics, schema)

    def kappa_inference(kappa: Array, error: Array, error_if_0: Array) -> list[Array]:
        low, high = np.clip(wald(kappa, error, confidence)[2:], -1, 1)
        return [low, high, wald(kappa, error_if_0, confidence).p_value]

    result = with_inferred(
        result,
        Inferred(
            _ACCURACY_INTERVAL, partial(exact_interval, confidence=confidence), ["hits", "trials"]
        ),
        Inferred(["accuracy_p_value"], p_value_above, ["hits", "trials", "no_information_rate"]),
        Inferred(_KAPPA_INFERENCE, kappa_inference, ["kappa", "kappa_se", "kappa_se_if_0"]),
        Inferred(["mcnemar_p_value"], lambda *sums: Asymmetry(*sums).p_value(), Asymmetry._fields),
    )
    return source.deliver(result, COLUMNS, frame)


def _from_tables(
    source: Source, inputs: Inputs, compute: Callable[[Rows, Tables], Result], schema: Schema
) -> Frame:
    rows = inputs.selected()
    bits = None if source.keys else TABLES.aggregations(rows)
    if bits is not None:
        reduced = source.reduce(inputs, bits)
    else:
        known = [rows[role].is_not_null() for role in SHARED_ROLES if role in rows]
        truth = pl.when(*known).then(rows["truth"]) if known else rows["truth"]
        cells = {"truth": truth, "predicted": rows["predicted"]}
        reduced = source.reduce(inputs, cell_sums(rows), cells)

    def finish(summary: pl.DataFrame, groups: Segments) -> Result:
        inputs.verify(summary, witnesses=True)
        if bits is not None:
            found = boolean_cells(summary, groups, inputs)
        else:
            found = Rows.of(summary, groups, rows)
        return compute(found, TABLES.prepare(found)(found.mass))

    return source.finish(reduced, finish, schema)


def _statistics(rows: Rows, tables: Tables) -> Result:
    classes, size = tables.cells.classes, len(rows.groups)
    if tables.scope == "per_class":
        slot, group = _class_rows(tables)
        names = pl.Series(
            [classes.text(label) for label in classes.labels] + [None], dtype=pl.String
        )
        name = names.gather(np.append(tables.cells.slot_class, len(classes.labels))[slot])
    else:
        slot = group = np.arange(size)
        positive = None if classes.positive is None else classes.text(classes.positive)
        name = repeated(positive if tables.scope == "positive" else tables.scope, size)

    of_class = {metric: METRICS[metric].value(tables) for metric in _OF_A_CLASS}
    of_class |= {metric: labels.rate(metric)(tables) for metric in _RATES}
    of_class |= (tables.focus or Counts(*[np.full(size, np.nan)] * 4))._asdict()
    of_group = {metric: METRICS[metric].value(tables) for metric in _OF_THE_TABLE}
    # No trials and an empty table leave every interval and test null.
    tested = replace(tables, mass=0 * tables.mass) if rows.is_weighted else tables
    of_group |= {"n": rows.n, "n_missing": rows.n_missing, "hits": tested.correct}
    of_group |= {"trials": tested.total, "no_information_rate": labels.no_information_rate(tables)}
    errors = kappa_errors(tested, of_group["kappa"])
    of_group |= {
        "kappa_se": errors[0],
        "kappa_se_if_0": errors[1],
        **Asymmetry.of(tested)._asdict(),
    }
    columns = {column: np.append(values, np.nan)[slot] for column, values in of_class.items()}
    columns |= {column: values[group] for column, values in of_group.items()}

    total = tables.total[group]
    reasons = [(total == 0, NO_ROWS)]
    reasons += [
        METRICS[metric].note(columns[metric], total) for metric in (*_OF_A_CLASS, "kappa", "mcc")
    ]
    reasons += [
        ((applies & (tables.total > 0))[group], why)
        for applies, why in _caveats(rows, tables, errors[0])
    ]
    return Result({**columns, "class": name, "note": notes(len(group), reasons)}, group)


def _class_rows(tables: Tables) -> tuple[Array, Array]:
    """The slot and the group of each row. A group without rows keeps one, with slot -1."""
    slot = np.flatnonzero(tables.actual + tables.called > 0)
    kept = tables.slots.keeping(slot)
    empty = np.flatnonzero(kept.sizes == 0)
    return np.insert(slot, kept.starts[empty], -1), np.insert(kept.ids, kept.starts[empty], empty)


def _caveats(rows: Rows, tables: Tables, kappa_error: Array) -> list[tuple[Array, str]]:
    slots, occurs, caveats = tables.slots, tables.actual > 0, []
    if tables.focus is None:
        never, always = (
            slots.sum(occurs & (side == 0)) > 0
            for side in (tables.called, tables.others(tables.called))
        )
        caveats += [
            (never, "a class that is never predicted counts as precision 0"),
            (always, "a class that is always predicted counts as npv 0"),
        ]
    if rows.is_weighted:
        return [*caveats, (np.ones(len(slots), bool), WEIGHTED)]
    constant = np.minimum(slots.sum(occurs), slots.sum(tables.called > 0)) < 2
    flawless = tables.correct == tables.total
    return [
        *caveats,
        (constant, "no kappa interval or test: the truth or the prediction has only one class"),
        (flawless, "no kappa interval or McNemar test: there are no errors"),
        (~constant & ~flawless & np.isnan(kappa_error), "no kappa interval: its variance is 0"),
    ]


def confusion_matrix(
    frame: FrameT,
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> FrameT:
    """One row for each pair of classes, zeros too: `truth`, `predicted`, `n` and `proportion`.

    Every group has the same cells, and `proportion` is of the group's total. With `weight`, `n`
    is a sum of weights. With `threshold`, `predicted` is a score for the class `positive`.

    >>> scored = ml.datasets.pima_predictions()
    >>> scored.mleval.confusion_matrix("observed", "predicted")["n"].to_list()
    [44, 8, 10, 16]
    """
    source = Source(frame, by)
    options = Options(positive, threshold=threshold)
    inputs = source.inputs("labels", truth, predicted, options, weight=weight, count=count)
    label_type = _label_type(inputs)
    schema = {
        **dict.fromkeys(PAIR, label_type),
        **count_columns(inputs, "n"),
        **floats("proportion"),
    }

    def cells_of(rows: Rows, tables: Tables) -> Result:
        cells, groups = tables.cells, len(rows.groups)
        width = len(cells.classes.labels)
        check_class_count(cells.classes.columns[0].name, width, MAX_DENSE_CLASSES)
        if groups * width**2 > _MOST_CELLS:
            raise MlevalError(
                f"{groups:,} groups of {width:,} classes make more than {_MOST_CELLS:,} cells. "
                "Use `group_by(...).len()`, which leaves out the zeros."
            )
        places = (cells.groups.ids * width + cells.truth) * width + cells.predicted
        n = tally(places, tables.mass, groups * width**2)
        group, *codes = np.indices((groups, width, width)).reshape(3, -1)
        names = pl.Series(
            cells.classes.labels, dtype=pl.String if is_text(label_type) else WIDE_INTEGER
        )
        columns = {role: names.gather(code) for role, code in zip(PAIR, codes, strict=True)}
        return Result({**columns, "n": n, "proportion": n / tables.total[group]}, group)

    return source.deliver(_from_tables(source, inputs, cells_of, schema), schema, frame)


def _label_type(inputs: Inputs) -> pl.DataType:
    """A type that holds the labels of both columns."""
    types = [column.dtype for column in inputs.label_columns.values()]
    if inputs.options.threshold is not None:
        return pl.String()
    if types[0] == types[1] and (types[0].is_integer() or types[0] in (pl.Boolean, pl.Enum)):
        return types[0]
    return pl.String() if any(map(is_text, types)) else pl.Int64()
