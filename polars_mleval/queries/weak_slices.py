"""The slices of the data in which a model does clearly worse than in the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Estimate
from polars_mleval.engine.gaps import between
from polars_mleval.engine.measurement import measure
from polars_mleval.engine.metric import Metric
from polars_mleval.inference.gaps import Gap
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field, IntoScores
from polars_mleval.inputs.options import Average, Label, Options, check_integer
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.selections import listed
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import threaded_with_polars
from polars_mleval.metrics.registry import IntoMetric, metric_named
from polars_mleval.queries.evaluate import prediction_for
from polars_mleval.queries.results import floats
from polars_mleval.queries.slice_conditions import (
    Conditions,
    check_not_id,
    check_not_numbers,
    check_sliceable,
    conditions_of,
)
from polars_mleval.queries.slice_search import Losses, Search, Slice, check_combinations

_SCHEMA = {
    "slice": pl.String,
    "n": pl.Int64,
    **floats("share", "estimate", "rest_estimate"),
    "metric": pl.String,
    **floats("difference", "low", "high", "p_adjusted"),
}
# How finely numbers and dates are cut, in slices of one, two and three columns.
_BINS = {1: 50, 2: 10, 3: 5}
# The search ends after this many slices, unless `top` asks for more, or this many failed tests.
_MOST_FOUND = 30
_MOST_REJECTED = 100


class NoSlicesError(MlevalError):
    """Nothing could be searched, which an empty result would hide."""


@with_shared_parameters
def weak_slices(
    frame: FrameT,
    truth: IntoColumn,
    columns: IntoColumns,
    *,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    metric: IntoMetric | None = None,
    depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
    **parameters: Any,
) -> FrameT:
    """Search some columns for the slices in which the model does clearly worse than in the rest.

    The tests allow for the whole search, so an empty result says that no weakness stands out
    from chance. Each weakness appears once, without its parents and children.

    Parameters
    ----------
    columns : str, selector or a list of them
        The columns to search. A slice takes a level, the nulls, or a range of
        numbers or dates from each of its columns.
    predicted : str or Expr, optional
        The predicted labels or numbers.
    score : str, Expr or a mapping from class to column, optional
        The scores or probabilities.
    metric : str or Metric, optional
        What "worse" means. The default is "accuracy" for labels, "mae" for predicted floats, and
        "brier" for a score without a threshold. For a metric such as "bias", worse means further
        from its ideal value on either side.
    depth : int, default 2
        The most columns that one slice combines, from 1 to 3.
    min_rows : int, default 30
        The fewest rows that a slice, and the rest, may have.
    top : int, default 10
        The most slices to return for each group.
    frame, truth, by, positive, average, threshold, weight, count, cluster, confidence, parameters
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per slice, the worst first. `slice` is SQL: `frame.filter(pl.sql_expr(slice))`
        gives its rows. `n` counts the scored ones, and `share` is their part of the weight.
        `estimate` and `rest_estimate` are the `metric` inside and outside the slice. Their
        `difference` has the bounds `low` and `high`. These and `p_adjusted` allow for the search.

    Examples
    --------
    >>> df = pl.DataFrame({"hour": range(240)}).with_columns(
    ...     y=True, flag=(pl.col("hour") < 200) | (pl.col("hour") % 2 == 1)
    ... )
    >>> found = df.mleval.weak_slices("y", "hour", predicted="flag")
    >>> found.select("slice", "n", "estimate", "rest_estimate").rows()
    [('"hour" >= 200', 40, 0.5, 1.0)]
    """
    check_integer("depth", depth, 1, len(_BINS))
    check_integer("min_rows", min_rows, 2)
    check_integer("top", top, 1)
    source = Source(frame, by)
    searched = _searched(source, columns)
    check_combinations(len(searched), depth)
    metric = metric or _default_metric(source, predicted, score, threshold)
    chosen = metric_named(metric, **parameters)
    if chosen.ideal is None or chosen.interval is None:
        raise _unsuitable(chosen)
    prediction = prediction_for(chosen, predicted, score, threshold)
    options = Options(positive, average, threshold)
    inputs = chosen.inputs(
        source, truth, prediction, options, weight=weight, count=count, cluster=cluster
    )
    fields = {role: Field(own, own.expr, may_be_null=True) for role, own in searched.items()}
    finder = _Finder(chosen, searched, depth, min_rows, top, Plan(confidence))
    result = source.from_rows(inputs.with_fields(fields), finder.result, _SCHEMA)
    return source.deliver(result, _SCHEMA, frame)


def _searched(source: Source, columns: IntoColumns) -> dict[str, Column]:
    names = listed(source.schema, columns)
    if not names or not all(isinstance(name, str) for name in names):
        raise MlevalError(
            "columns must be one or more column names, which the slices' SQL refers to. "
            "To search an expression, add it with `with_columns` first."
        )
    found = [source.column(name, "columns") for name in dict.fromkeys(names)]
    for column in found:
        check_sliceable(column)
    return {f"searched {place}": column for place, column in enumerate(found)}


def _default_metric(
    source: Source, predicted: IntoColumn | None, score: IntoScores | None, threshold: float | None
) -> str:
    if threshold is not None or (predicted is None and score is None):
        return "accuracy"
    if predicted is None:
        return "brier"
    dtype = source.column(predicted, "predicted").dtype
    return "mae" if dtype.is_float() or dtype.is_decimal() else "accuracy"


def _unsuitable(metric: Metric[Any]) -> MlevalError:
    return MlevalError(
        f"The search cannot tell how much each row worsens {metric.name}. Choose a metric such as "
        '"accuracy", "brier", "roc_auc" or "mae", or make one with `ml.mean_metric`.'
    )


@dataclass(frozen=True, eq=False)
class _Finder:
    metric: Metric[Any]
    searched: dict[str, Column]
    depth: int
    min_rows: int
    top: int
    plan: Plan
    # 1 to search for low values, and -1 for high ones.
    sign: int = 0

    def result(self, rows: Rows) -> Result:
        for role, column in self.searched.items():
            check_not_id(column.name, rows.frame[role], _counts(rows), self.min_rows)
            check_not_numbers(column.name, rows.frame[role])
        signs = [self.metric.sign] if self.metric.sign else [-1, 1]
        alpha = (1 - self.plan.confidence) / max(len(rows.groups), 1) / len(signs)
        found: list[dict[str, Any]] = []
        groups, has_slices = [], False
        for index in self._groups_with_a_value(rows):
            group, each = rows.group(index), []
            for side in (replace(self, sign=sign) for sign in signs):
                search = side._search(group, alpha)
                has_slices |= search.has_slices
                each += list(side._confirmed(search, group, alpha))
            worst = sorted(each, key=self._advantage)[: self.top]
            found += worst
            groups += [index] * len(worst)
        if len(rows.frame) and not has_slices:
            raise NoSlicesError(
                f"No slice could be tested: none has {self.min_rows:,} rows both inside and "
                "outside it. Pass a lower `min_rows`, other `columns` or more rows."
            )
        return Result(pl.DataFrame(found, _SCHEMA).to_dict(), np.array(groups, np.int64))

    def _advantage(self, row: dict[str, Any]) -> float:
        inside, outside = self.metric.goodness([row["estimate"], row["rest_estimate"]])
        return float(inside - outside)

    def _groups_with_a_value(self, rows: Rows) -> list[int]:
        reduction = self.metric.reduction
        if reduction.units([rows])[0] is not rows:
            raise _unsuitable(self.metric)
        has_value = np.isfinite(self.metric.value(reduction.summarise(rows)))
        if len(rows.frame) and not has_value.any():
            why = self.metric.undefined or "the values are too large"
            raise NoSlicesError(
                f"No slice could be tested: there is no {self.metric.name}, as {why}."
            )
        return list(np.flatnonzero(has_value))

    def _search(self, rows: Rows, alpha: float) -> Search:
        counts = _counts(rows)
        influence = self.metric.influence(self.metric.reduction.summarise(rows), rows)
        if influence is None:
            raise _unsuitable(self.metric)
        harm = np.nan_to_num(-self.sign * influence.values)
        losses = Losses(harm, counts, rows.mass_power(1), rows.mass_power(2))
        bins = [_BINS[depth] for depth in range(1, self.depth + 1)]

        def of_column(role: str) -> list[Conditions]:
            name = self.searched[role].name
            return conditions_of(name, rows.frame[role], counts, self.min_rows, bins)

        by_column = list(threaded_with_polars(of_column, self.searched))
        by_depth = zip(*by_column, strict=True)
        return Search(dict(enumerate(by_depth, 1)), losses, self.min_rows, alpha)

    def _confirmed(self, search: Search, rows: Rows, alpha: float) -> Iterator[dict[str, Any]]:
        """The candidates that the metric's own test confirms, with and without the earlier ones."""
        rows = replace(rows, frame=rows.frame.drop(list(self.searched)))
        is_left, rejected = np.ones(len(rows.frame), bool), 0
        taken: list[Slice] = []
        while (candidate := search.best()) is not None:
            if len(taken) >= max(_MOST_FOUND, 2 * self.top) or rejected >= _MOST_REJECTED:
                return
            inside = candidate.rows()
            if not any(map(candidate.is_akin, taken)):
                level = alpha / candidate.multiplier
                sides = self._measured(rows, inside, ~inside)
                is_weak = self._is_weak(sides, level)
                if is_weak and taken:
                    apart = self._measured(rows, inside & is_left, ~inside & is_left)
                    is_weak = self._is_weak(apart, level)
                if not is_weak:
                    search.reject(candidate)
                    rejected += 1
                    continue
                yield self._described(candidate, sides, level)
            taken.append(candidate)
            search.remove(np.flatnonzero(inside & is_left))
            is_left &= ~inside

    def _measured(self, rows: Rows, inside: Array, outside: Array) -> Estimate:
        """The metric in two groups: the rows inside, and those outside."""
        parts = [rows.frame.filter(pl.Series(side)) for side in (inside, outside)]
        groups = Segments.of_sizes([len(part) for part in parts])
        both = replace(rows, frame=pl.concat(parts), groups=groups, keys=None)
        both = replace(both, n=groups.sum(both.counts), n_missing=np.zeros(2))
        return measure(self.metric, both, self.plan)

    def _is_weak(self, sides: Estimate, level: float) -> bool:
        gap = _gap(sides, self.plan.confidence)
        inside, outside = self.metric.goodness(sides.value)
        is_worse = self.sign * gap.difference[0] < 0 and inside < outside
        return bool(is_worse and gap.p_value[0] / 2 < level)

    def _described(self, found: Slice, sides: Estimate, level: float) -> dict[str, Any]:
        gap, masses = _gap(sides, self.plan.confidence), sides.rows.groups.sum(sides.rows.mass)
        # A search picks slices that look worse than they are, so the hopeful bound allows for it.
        bounds, hopeful = list(gap.bounds), int(self.sign > 0)
        bounds[hopeful] = _gap(sides, 1 - min(2 * level, 1 - gap.confidence)).bounds[hopeful]
        p_value = max(found.p_value, gap.p_value[0] / 2)
        return {
            "slice": found.text(),
            "n": int(sides.rows.n[0]),
            "share": masses[0] / masses.sum(),
            "estimate": sides.value[0],
            "rest_estimate": sides.value[1],
            "metric": self.metric.name,
            "difference": gap.difference[0],
            "low": bounds[0][0],
            "high": bounds[1][0],
            "p_adjusted": p_value * (1 - gap.confidence) / level,
        }


def _gap(sides: Estimate, confidence: float) -> Gap:
    return between(sides, np.array([0]), np.array([1]), confidence)


def _counts(rows: Rows) -> Array | None:
    return rows.counts if "count" in rows.frame else None
