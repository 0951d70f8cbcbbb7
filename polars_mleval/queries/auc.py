"""The area under the ROC curve, with its interval."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Estimate
from polars_mleval.engine.measurement import measure
from polars_mleval.engine.notes import note_column
from polars_mleval.inference.delong import Placements
from polars_mleval.inference.intervals import Normal
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label, Options, check_choice
from polars_mleval.inputs.outputs import Result, repeated, stacked
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.roles import SCORES
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.metrics.areas import ROC_AUC
from polars_mleval.metrics.ranking import averaged, ranking_scope, scored_classes
from polars_mleval.queries import score_ranges
from polars_mleval.queries.results import SIZES, floats

AucMethod: TypeAlias = Literal["auto", "delong"]

_SCHEMA = {
    "class": pl.String,
    **SIZES,
    **floats("auc_se", "auc", "auc_low", "auc_high"),
    "note": pl.String,
}
_NOT_ON_PARTITIONS = "with weights or an average, it needs all rows in one place"


@with_shared_parameters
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
    cluster: IntoColumn | None = None,
    method: AucMethod = "auto",
    confidence: float = 0.95,
) -> FrameT:
    """The area under the ROC curve, with its standard error and interval.

    Parameters
    ----------
    score : str, Expr or a mapping of them
        The positive class's score, or a mapping from each class to its column. A higher score
        always means more positive.
    average : str, default "auto"
        For a mapping of scores: "macro", "weighted" or "micro" over each class against the rest,
        "hand_till" over pairs of classes, or "per_class" for one row per class.
    method : {"auto", "delong"}, default "auto"
        "auto" gives the interval of `evaluate`. "delong" gives pROC's symmetric interval, which is
        too narrow where a class is small or the AUC is near 1.
    frame, truth, by, positive, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group: `class`, `n`, `n_missing`, DeLong's standard error `auc_se`, `auc`,
        `auc_low`, `auc_high` and `note`.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> result = scored.mleval.auc("observed", "probability", positive="pos", method="delong")
    >>> result.select(pl.col("auc", "auc_low", "auc_high").round(3)).row(0)
    (0.838, 0.749, 0.927)
    """
    check_choice("method", method, get_args(AucMethod))
    source, plan = Source(frame, by), Plan(confidence)
    metric = ROC_AUC if method == "auto" else replace(ROC_AUC, interval=Normal())
    shared = {"weight": weight, "count": count, "cluster": cluster}
    inputs = source.inputs(SCORES, truth, score, Options(positive, average), **shared)

    def of_rows(rows: Rows) -> Result:
        scope, each = ranking_scope(rows), [rows]
        if scope == "per_class":
            each = [rows.with_positive(label) for label in scored_classes(rows)]
        return _result(rows, scope, [measure(metric, own, plan) for own in each])

    def of_placements(rows: Rows, scope: str, placements: Sequence[Placements]) -> Result:
        bare = replace(metric, no_interval=_NOT_ON_PARTITIONS)
        values = [own.auc for own in placements]
        if scope not in ("positive", "per_class"):
            values = [averaged(scope, values, [own.positives for own in placements])]
        estimates = [Estimate(bare, value, rows, None, confidence) for value in values]
        if len(values) == len(placements) and not rows.is_weighted:
            estimates = [
                replace(found, metric=metric, spread=own.spread(), method=metric.interval)
                for found, own in zip(estimates, placements, strict=True)
            ]
        return _result(rows, scope, estimates)

    if not isinstance(source.frame, Partitions):
        return source.deliver(source.from_rows(inputs, of_rows, _SCHEMA), _SCHEMA, frame)
    if cluster is not None:
        raise MlevalError("A clustered AUC needs all rows in one place. `pl.concat` the scans.")
    result = score_ranges.from_placements(source, inputs, of_placements, _SCHEMA)
    return source.deliver(result, _SCHEMA, frame)


def _result(rows: Rows, scope: str, estimates: Sequence[Estimate]) -> Result:
    classes, size = rows.classes, len(rows.groups)
    names: list[str | None] = [scope]
    if scope == "per_class":
        names = [classes.text(label) for label in scored_classes(rows)]
    elif scope == "positive":
        names = [None if classes.positive is None else classes.text(classes.positive)]
    parts = []
    for name, found in zip(names, estimates, strict=True):
        error = np.zeros(size) if found.spread is None else found.spread.std_error
        columns = {
            "n": rows.n,
            "n_missing": rows.n_missing,
            "auc_se": np.where(error > 1e-14, error, np.nan),
            "auc": found.value,
            "auc_low": found.interval[0],
            "auc_high": found.interval[1],
        }
        texts = {"class": repeated(name, size), "note": note_column(size, found.notes)}
        parts.append(Result({**columns, **texts}))
    return parts[0] if len(parts) == 1 else stacked(parts, _SCHEMA, size)
