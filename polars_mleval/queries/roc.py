"""The table of thresholds, from which the ROC, precision-recall, gain and lift curves are drawn."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import roles
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, IntoScores
from polars_mleval.inputs.options import Label, Options, check_integer
from polars_mleval.inputs.outputs import Result, Schema, repeated, stacked
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sweep import curve
from polars_mleval.kernels.threads import filled
from polars_mleval.metrics.confusion_tables import Counts
from polars_mleval.metrics.labels import share
from polars_mleval.metrics.ranking import binary_problem, positive_role, scored_classes
from polars_mleval.queries import score_ranges
from polars_mleval.queries.results import Inferred, count_columns, floats, with_inferred

COLUMNS = (
    "threshold",
    "sensitivity",
    "specificity",
    "precision",
    *Counts._fields,
    "alert_rate",
    "lift",
)
_THRESHOLDS_ON_PARTITIONS = 1000


@with_shared_parameters
def roc(
    frame: FrameT,
    truth: IntoColumn,
    score: IntoScores,
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    midpoints: bool = False,
    thresholds: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> FrameT:
    """Show what each threshold would do, for ROC and precision-recall curves.

    A row counts as positive where `score >= threshold`.

    Parameters
    ----------
    score : str, Expr or a mapping from class to column
        Any number that is higher for rows more likely to be positive. A mapping without `positive`
        gives a curve for each class against the rest.
    midpoints : bool, default False
        Put each threshold halfway to the next lower score, as R's pROC does.
    thresholds : int, optional
        Keep at most this many scores per group, spread along the curve. Their counts stay exact.
        By default every score is kept, or 1,000 of them on partitions.
    frame, truth, by, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        A first row that flags nothing, and then one row per distinct score, from the highest:
        `threshold`, `sensitivity`, `specificity`, `precision`, the counts `tp`, `fp`, `fn` and
        `tn`, `alert_rate` (the share of rows flagged) and `lift` (precision divided by
        prevalence). Curves for several classes also have `class`.

    Examples
    --------
    >>> curve = ml.datasets.pima_predictions().mleval.roc("observed", "probability", positive="pos")
    >>> curve.filter(pl.col("specificity") >= 0.6).height
    45
    """
    source = Source(frame, by)
    inputs = source.inputs(
        roles.SCORES, truth, score, Options(positive), weight=weight, count=count
    )
    if thresholds is not None:
        check_integer("thresholds", thresholds, 2)
    each_class = isinstance(score, Mapping) and positive is None
    named: Schema = {"class": pl.String} if each_class else {}
    schema = {**named, **point_schema(inputs)}

    def curves(rows: Rows) -> Result:
        if not each_class:
            points, steps = curve_points(rows, midpoints, thresholds)
            return Result(points, steps.ids if source.keys else None)
        parts = []
        for label in scored_classes(rows):
            points, steps = curve_points(rows.with_positive(label), midpoints, thresholds)
            name = repeated(rows.classes.text(label), len(steps.ids))
            parts.append(Result({"class": name, **points}, steps.ids))
        return stacked(parts, schema, len(rows.groups))

    if isinstance(source.frame, Partitions):
        if midpoints:
            raise MlevalError(
                "Partitions keep only some of the scores, so the midpoints between them are not "
                "known. Leave out `midpoints`."
            )

        def of_cells(cells: pl.DataFrame, groups: Segments) -> Result:
            inputs.verify(cells, witnesses=True)
            return curves(Rows.of(cells, groups, inputs.selected()))

        cells = score_ranges.coarse_cells(source, inputs, thresholds or _THRESHOLDS_ON_PARTITIONS)
        result = source.finish(cells, of_cells, schema)
    else:
        result = source.from_rows(inputs, curves, schema)
    return source.deliver(with_inferred(result, *RATES), [*named, *COLUMNS], frame)


def point_schema(inputs: Inputs) -> Schema:
    return {**floats("threshold"), **count_columns(inputs, *Counts._fields)}


def curve_points(
    rows: Rows, midpoints: bool, most: int | None = None
) -> tuple[dict[str, Array], Segments]:
    """The threshold and the counts at each point of every group's curve, origin first."""
    swept = curve(*binary_problem(rows), rows.groups, None if rows.is_plain else rows.mass)
    steps, scores, tp, fp = swept.steps, swept.scores, swept.tp, swept.fp
    # Nothing lies above an infinite score, so no threshold gives that curve's origin.
    origins = np.where(steps.max(scores) == np.inf, np.nan, np.inf)
    if midpoints:
        scores = _midpoints(scores, steps, rows.inputs.fields[positive_role(rows)].column.dtype)
    if most is not None:
        shares = [side / steps.spread(np.maximum(steps.last(side), 1e-300)) for side in (tp, fp)]
        along = shares[0] + shares[1]
        reached = np.floor(along / steps.spread(steps.last(along)) * most)
        few = np.repeat(steps.sizes <= most, steps.sizes)
        kept = np.flatnonzero(few | (steps.increments(reached) > 0))
        steps, scores, tp, fp = steps.keeping(kept), scores[kept], tp[kept], fp[kept]
    points = Segments.of_sizes(steps.sizes + 1)
    tp, fp = (np.insert(side, steps.starts, 0) for side in (tp, fp))
    counts = Counts(
        tp, fp, points.spread(points.last(tp)) - tp, points.spread(points.last(fp)) - fp
    )
    return {"threshold": np.insert(scores, steps.starts, origins), **counts._asdict()}, points


def _midpoints(scores: Array, steps: Segments, dtype: pl.DataType) -> Array:
    lower = np.roll(scores, -1)
    middle = scores / 2 + lower / 2
    as_compared = pl.Series(middle).cast(dtype).to_numpy() if dtype.is_float() else middle
    # Between two neighbouring floats there is no room, and the score itself serves.
    middle = np.where(as_compared > lower, middle, scores)
    middle[steps.lasts] = -np.inf
    return middle


def _rate(name: str, formula: Callable[[Counts], Array]) -> Inferred:
    def by_blocks(*counts: Array) -> Array:
        return filled(lambda at: [formula(Counts(*(own[at] for own in counts)))], len(counts[0]))[0]

    return Inferred([name], by_blocks, Counts._fields)


RATES = [
    *(_rate(name, partial(share, name)) for name in ("sensitivity", "specificity", "precision")),
    _rate("alert_rate", partial(share, "detection_prevalence")),
    _rate("lift", lambda counts: share("precision", counts) / share("prevalence", counts)),
]
