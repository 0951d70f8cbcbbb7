"""The area under the ROC curve, with DeLong's interval."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_mleval.inference.delong import NO_VARIANCE, Placements
from polars_mleval.inference.distributions import wald
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label, Options, check_confidence
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Result, Source, notes, repeated, stacked
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.ranking import RANKING, averaged, scored_classes
from polars_mleval.metrics.registry import METRICS
from polars_mleval.queries import score_ranges
from polars_mleval.queries.results import NO_ROWS, SIZES, WEIGHTED, Inferred, floats, with_inferred

_ESTIMATES = {"class": pl.String, **SIZES, **floats("auc", "auc_se"), "note": pl.String}
_COLUMNS = ("class", *SIZES, "auc", "auc_se", "auc_low", "auc_high", "note")
_AVERAGED = "no interval for an average: `evaluate` bootstraps it"


def auc(
    frame: FrameT,
    truth: IntoColumn,
    score: IntoScores,
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """The ROC AUC with DeLong's standard error and interval, as in pROC, in one row a group.

    A higher score always means more positive. For several classes, `score` maps each class to
    its column, and `average` is "macro" (the default), "weighted" or "micro" over one class
    against the rest, "hand_till" over pairs of classes, or "per_class" for a row each.

    >>> scored = ml.datasets.pima_predictions()
    >>> result = scored.mleval.auc("observed", "probability", positive="pos")
    >>> result.select(pl.col("auc", "auc_low", "auc_high").round(3)).row(0)
    (0.838, 0.749, 0.927)
    """
    check_confidence(confidence)
    source = Source(frame, by)
    options = Options(positive, average)
    inputs = source.inputs("scores", truth, score, options, weight=weight, count=count)

    def of_rows(rows: Rows) -> Result:
        ranking = RANKING.summarise(rows)
        return _estimates(rows, ranking.scope, [Placements.of(one) for one in ranking.sweeps])

    if isinstance(source.frame, Partitions):
        estimates = score_ranges.from_placements(source, inputs, _estimates, _ESTIMATES)
    else:
        estimates = source.from_rows(inputs, of_rows, _ESTIMATES)

    def interval(estimate: Array, std_error: Array) -> list[Array]:
        return list(np.clip(wald(estimate, std_error, confidence)[2:], 0, 1))

    result = with_inferred(
        estimates, Inferred(["auc_low", "auc_high"], interval, ["auc", "auc_se"])
    )
    return source.deliver(result, _COLUMNS, frame)


def _estimates(rows: Rows, scope: str, placements: Sequence[Placements]) -> Result:
    classes, size = rows.classes, len(rows.groups)

    def result(name: str | None, value: Array, error: Array, why_no_error: str) -> Result:
        if rows.is_weighted:
            error, why_no_error = np.full(size, np.nan), WEIGHTED
        reasons = [
            (rows.n == 0, NO_ROWS),
            METRICS["roc_auc"].note(value, rows.n),
            (np.isnan(error) & ~np.isnan(value), why_no_error),
        ]
        columns = {"n": rows.n, "n_missing": rows.n_missing, "auc": value, "auc_se": error}
        return Result({**columns, "class": repeated(name, size), "note": notes(size, reasons)})

    if scope not in ("positive", "per_class"):
        value = averaged(
            scope, [one.auc for one in placements], [one.positives for one in placements]
        )
        return result(scope, value, np.full(size, np.nan), _AVERAGED)
    named = [classes.positive] if scope == "positive" else scored_classes(rows)
    each = [
        result(None if label is None else classes.text(label), one.auc, one.std_error, NO_VARIANCE)
        for label, one in zip(named, placements, strict=True)
    ]
    return each[0] if scope == "positive" else stacked(each, _ESTIMATES, size)
