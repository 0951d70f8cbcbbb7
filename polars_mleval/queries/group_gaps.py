"""Each group's value of a metric, and whether it stands apart from the other groups'."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_mleval.engine.estimates import Estimate, Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.gaps import from_the_others, untested
from polars_mleval.engine.job import Request
from polars_mleval.engine.notes import Note, note_column
from polars_mleval.inference.distributions import adjusted
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.registry import IntoMetric, metric_named
from polars_mleval.queries.evaluate import prediction_for
from polars_mleval.queries.results import floats

_SCHEMA = {
    "n": pl.Int64,
    **floats("estimate", "low", "high", "others", "difference"),
    **floats("difference_low", "difference_high", "p_value", "p_adjusted"),
    "verdict": pl.String,
    "note": pl.String,
}


def group_gaps(
    frame: FrameT,
    truth: IntoColumn,
    metric: IntoMetric,
    *,
    by: IntoColumns,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    time: IntoColumn | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> FrameT:
    """One row per group: its estimate, and its gap from the mean of the `others`.

    `verdict` is "weaker" or "stronger" where the gap survives Holm's adjustment over the groups.
    A null `p_value` means that the group could not be tested.
    """
    chosen, source = metric_named(metric), Source(frame, by)
    prediction = prediction_for(chosen, predicted, score, threshold)
    shared = {"weight": weight, "count": count, "cluster": cluster, "time": time}
    inputs = chosen.inputs(
        source, truth, prediction, Options(positive, average, threshold), **shared
    )

    def present(measurements: Sequence[Measurement]) -> Result:
        own: Estimate = measurements[0].estimates[0]
        gap = from_the_others(own, confidence)
        p_adjusted = adjusted(gap.p_value)
        lead = chosen.goodness(own.value) - chosen.goodness(gap.right.value)
        is_clear = p_adjusted < 1 - confidence
        verdict = np.select([is_clear & (lead < 0), is_clear & (lead > 0)], [1, 2])
        is_alone = ~np.isnan(own.value) & np.isnan(gap.right.value)
        alone = Note("no_test", is_alone, chosen.name, "no other group has a value")
        columns: dict[str, Array | pl.Series] = {
            "n": own.rows.n,
            "estimate": own.value,
            **dict(zip(("low", "high"), own.interval, strict=True)),
            "others": gap.right.value,
            "difference": gap.difference,
            **dict(zip(("difference_low", "difference_high"), gap.bounds, strict=True)),
            "p_value": gap.p_value,
            "p_adjusted": p_adjusted,
            "verdict": pl.Series([None, "weaker", "stronger"])[verdict],
            "note": note_column(len(verdict), [*own.notes, alone, untested(own, gap)]),
        }
        return Result(columns)

    plan = Plan(confidence, seed=seed)
    result = estimate(source, [Request(chosen, [inputs])], plan, present, _SCHEMA)
    return source.deliver(result, _SCHEMA, frame)
