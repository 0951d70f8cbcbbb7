"""How a model treats each level of an attribute, beside a reference level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Estimate, Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.gaps import between, untested
from polars_mleval.engine.job import Request
from polars_mleval.engine.notes import Note, note_column
from polars_mleval.inference.distributions import adjusted
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, as_list
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.labels import check_spelling, declared_labels
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.outputs import Result, repeated, stacked
from polars_mleval.inputs.source import FrameT, Source, by_group
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.registry import IntoMetrics, metrics_named
from polars_mleval.queries.evaluate import prediction_for
from polars_mleval.queries.results import floats

DEFAULT_METRICS = ("selection_rate", "sensitivity", "false_positive_rate", "precision")
_SCHEMA = {
    "metric": pl.String,
    "estimate": pl.Float64,
    "n": pl.Int64,
    "reference": pl.String,
    **floats("difference", "low", "high", "ratio", "ratio_low", "ratio_high"),
    **floats("p_value", "p_adjusted"),
    "note": pl.String,
}
_MOST_LEVELS = 1_000


@with_shared_parameters
def fairness(
    frame: FrameT,
    truth: IntoColumn,
    attribute: IntoColumn | Sequence[IntoColumn],
    *,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    threshold: float | None = None,
    metrics: IntoMetrics = DEFAULT_METRICS,
    reference: object = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    **parameters: Any,
) -> FrameT:
    """Each level's rates beside a reference level's, with intervals for the gaps.

    It measures gaps, and gives no legal or moral verdict on them.

    Parameters
    ----------
    attribute : str, Expr or a list of them
        The column whose levels are compared, such as sex or an age band. Several columns give
        their intersections. Null is a level of its own.
    predicted : str or Expr, optional
        The predicted labels or numbers.
    score : str, Expr or a mapping from class to column, optional
        The scores or probabilities. With `threshold`, they also give the labels.
    metrics : str, Metric or a list of them
        By default "selection_rate", "sensitivity", "false_positive_rate" and "precision".
    reference : a level or a tuple of levels, optional
        The level that the others are compared with, and for several attributes one level of each.
        By default it is the level with the most rows.
    frame, truth, threshold, by, positive, average, weight, count, cluster, confidence, seed
        Shared; see `help(ml)`.
    parameters
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per level and metric, with the attribute, `metric`, `estimate`, `n` and
        `reference`. `difference` (the level less the reference) has the bounds `low` and `high`,
        and `ratio` (the level over the reference) has `ratio_low` and `ratio_high`. `p_value`
        tests that row's gap, and `p_adjusted` (Holm's) allows for all rows of the result. The
        reference's own gaps are null. `note` says why any other value is null.

    Examples
    --------
    >>> df = pl.DataFrame(
    ...     {"sex": ["m", "m", "f", "f"], "flag": [1, 0, 1, 0], "rows": [60, 40, 20, 60]}
    ... ).with_columns(y=1)
    >>> gaps = df.mleval.fairness("y", "sex", predicted="flag", metrics="sensitivity", count="rows")
    >>> gaps.select("sex", "estimate", pl.col("difference", "low", "high").round(2)).rows()
    [('f', 0.25, -0.35, -0.47, -0.21), ('m', 0.6, None, None, None)]
    """
    chosen, plan = metrics_named(metrics, **parameters), Plan(confidence, seed=seed)
    attributes = [Source(frame).column(column, "attribute") for column in as_list(attribute)]
    if not attributes:
        raise MlevalError("Name at least one `attribute`, the column whose levels are compared.")
    source = Source(frame, [*as_list(by), *as_list(attribute)])
    wanted = _reference_levels(reference, attributes)
    options, requests = Options(positive, average, threshold), []
    for metric in chosen:
        prediction = prediction_for(metric, predicted, score, threshold)
        inputs = metric.inputs(
            source, truth, prediction, options, weight=weight, count=count, cluster=cluster
        )
        requests.append(Request(metric, [inputs]))

    def present(measurements: Sequence[Measurement]) -> Result:
        estimates = [measurement.estimates[0] for measurement in measurements]
        rows = estimates[0].rows
        assert rows.keys is not None
        references = _References.of(rows.keys, rows.n, attributes, wanted)
        parts = [_gaps(own, references, confidence) for own in estimates]
        result = stacked(parts, _SCHEMA, len(rows.n))
        p_adjusted = adjusted(np.asarray(result.columns["p_value"]))
        return Result({**result.columns, "p_adjusted": p_adjusted}, result.group)

    return source.deliver(estimate(source, requests, plan, present, _SCHEMA), _SCHEMA, frame)


def _reference_levels(reference: object, attributes: Sequence[Column]) -> tuple[object, ...] | None:
    if reference is None:
        return None
    levels = tuple(reference) if isinstance(reference, list | tuple) else (reference,)
    if len(levels) != len(attributes):
        raise MlevalError(
            f"reference needs one level for each of {listing(own.name for own in attributes)}, "
            f"in that order, not {shown(reference)}."
        )
    return levels


@dataclass(frozen=True, eq=False)
class _References:
    """For each level in each group, the place of its reference (-1 if absent) and its name."""

    places: Array
    names: pl.Series

    @classmethod
    def of(
        cls,
        keys: pl.DataFrame,
        n: Array,
        attributes: Sequence[Column],
        wanted: tuple[object, ...] | None,
    ) -> "_References":
        by, own = keys.columns[: -len(attributes)], keys.columns[-len(attributes) :]
        for key, attribute in zip(own, attributes, strict=True):
            _check_levels(attribute, keys[key])
        groups = by_group(keys, by)[1]
        levels = keys.select(own)
        if wanted is None:
            is_named = levels.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
            merit = 1 + n * is_named.to_numpy()
        else:
            merit = np.array([level == wanted for level in levels.iter_rows()], np.int64)
            if len(keys) and not merit.any():
                known = levels.unique(maintain_order=True)
                raise MlevalError(
                    f"The reference {listing(wanted)} is not among the levels: "
                    f"{listing(known.rows() if len(own) > 1 else known.to_series())}."
                )
        # Of several equally large levels, the first is the reference.
        best = np.lexsort((-merit, groups.ids))[groups.starts[groups.ids]]
        text = pl.concat_str(pl.all().cast(pl.String).fill_null("null"), separator=", ")
        names = levels.select(text).to_series()
        named = best if wanted is None or not len(keys) else np.full(len(keys), merit.argmax())
        return cls(np.where(merit[best] > 0, best, -1), names[named])


def _check_levels(attribute: Column, values: pl.Series) -> None:
    levels = values.unique().drop_nulls().sort()
    if len(levels) > _MOST_LEVELS:
        raise MlevalError(
            f"Column {shown(attribute.name)} has {len(levels):,} levels, and the limit for an "
            f"attribute is {_MOST_LEVELS:,}. Is it an ID? If it is a measurement, cut it into "
            "bands first."
        )
    check_spelling(shown(attribute.name), levels, declared_labels([attribute.dtype]))


def _gaps(own: Estimate, references: _References, confidence: float) -> Result:
    size, name = len(own.value), own.metric.name
    is_absent = references.places < 0
    is_compared = ~is_absent & (references.places != np.arange(size))
    is_alone = (
        ~is_absent & ~is_compared & ~np.isin(references.places, references.places[is_compared])
    )
    gap = between(own, np.arange(size), np.maximum(references.places, 0), confidence)
    gaps = {"difference": gap.difference, "p_value": gap.p_value, "p_adjusted": gap.p_value}
    gaps |= zip(("low", "high"), gap.bounds, strict=True)
    has_ratio = own.metric.range[0] >= 0
    ratios = zip(("ratio", "ratio_low", "ratio_high"), (gap.ratio, *gap.ratio_bounds), strict=True)
    gaps |= {column: np.where(has_ratio, values, np.nan) for column, values in ratios}
    exists, no_test = is_compared & ~np.isnan(own.value), untested(own, gap)
    no_gap = exists & np.isnan(gap.difference)
    why_no_ratio = "the reference's value is 0" if has_ratio else f"{name} can be negative"
    notes = [
        *own.value_notes,
        Note("undefined", is_absent, "gap", "the reference level has no rows in this group"),
        Note("undefined", is_alone, "gap", "there is no other level to compare with"),
        Note("undefined", no_gap, "gap", f"the reference level has no {name}"),
        Note("undefined", exists & ~no_gap & np.isnan(gaps["ratio"]), "ratio", why_no_ratio),
        Note("no_test", no_test.applies & is_compared, name, no_test.reason),
    ]
    return Result(
        {
            "metric": repeated(name, size),
            "estimate": own.value,
            "n": own.rows.n,
            "reference": references.names,
            **{column: np.where(is_compared, values, np.nan) for column, values in gaps.items()},
            "note": note_column(size, notes),
        }
    )
