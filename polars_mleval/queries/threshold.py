"""The choice of one threshold."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Label, Options, check_choice, check_number
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Result, Source, notes
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.metrics.confusion_tables import Counts
from polars_mleval.metrics.labels import f_score, share
from polars_mleval.queries.results import NO_ROWS, with_inferred
from polars_mleval.queries.roc import COLUMNS, RATES, curve_points, point_schema

Goal: TypeAlias = Literal["youden", "f1"]

# Goals that differ by rounding alone are tied.
_TIE = 1e-13


def best_threshold(
    frame: FrameT,
    truth: IntoColumn,
    score: IntoScores,
    *,
    maximize: Goal = "youden",
    min_specificity: float | None = None,
    min_sensitivity: float | None = None,
    min_precision: float | None = None,
    max_alert_rate: float | None = None,
    costs: Mapping[str, float] | None = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    midpoints: bool = False,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> FrameT:
    """The best row of `roc` in each group, and a `note`.

    Best is the highest Youden index (sensitivity + specificity - 1), the highest F1, or with
    `costs={"fp": 1, "fn": 5}` the lowest cost, among the thresholds that meet every limit. Unless
    F1 or costs are asked for, a limit on one side gives the best of the other: `min_sensitivity`
    the highest specificity, and the other limits the highest sensitivity. Of tied thresholds, the
    highest is returned.

    >>> scored = ml.datasets.pima_predictions()
    >>> best = scored.mleval.best_threshold("observed", "probability", positive="pos")
    >>> best.select(pl.col("sensitivity", "specificity").round(3)).row(0)
    (0.923, 0.635)
    """
    check_choice("maximize", maximize, get_args(Goal))
    _check_costs(costs, maximize)
    limits = {
        "min_specificity": min_specificity,
        "min_sensitivity": min_sensitivity,
        "min_precision": min_precision,
        "max_alert_rate": max_alert_rate,
    }
    given = {name: limit for name, limit in limits.items() if limit is not None}
    for name, limit in given.items():
        check_number(name, limit, 0, 1, closed=True)
    source = Source(frame, by)
    inputs = source.inputs("scores", truth, score, Options(positive), weight=weight, count=count)

    def goals(counts: Counts) -> list[Array]:
        """What to maximise, and then what settles a tie."""
        if costs is not None:
            worst = costs["fp"] * (counts.fp + counts.tn) + costs["fn"] * (counts.tp + counts.fn)
            return [-(costs["fp"] * counts.fp + costs["fn"] * counts.fn) / worst]
        if maximize == "f1":
            return [f_score(counts)]
        rates = [share("sensitivity", counts), share("specificity", counts)]
        if given and "min_sensitivity" not in given:
            return rates
        return rates[::-1] if len(given) == 1 else [rates[0] + rates[1]]

    def choose(rows: Rows) -> Result:
        columns, points = curve_points(rows, midpoints)
        counts = Counts(*(columns[name] for name in Counts._fields))
        two_classes = (points.last(counts.tp) > 0) & (points.last(counts.fp) > 0)
        best = points.spread(two_classes) & ~np.isnan(columns["threshold"]) & _meets(counts, given)
        for goal in goals(counts):
            best = _highest(goal, best, points)
        places = np.flatnonzero(best)
        candidates = points.keeping(places)
        found = candidates.sizes > 0
        first = np.append(places, 0)[candidates.starts]
        reasons = [
            (rows.n == 0, NO_ROWS),
            (~two_classes & (rows.n > 0), "no threshold: the truth lacks positives or negatives"),
            (two_classes & ~found, "no threshold meets the limits"),
            (candidates.sizes > 1, "lower thresholds do equally well"),
            (found & (first == points.starts), "it is best to flag no row"),
        ]
        chosen = {name: np.where(found, values[first], np.nan) for name, values in columns.items()}
        return Result({**chosen, "note": notes(len(found), reasons)})

    result = source.from_rows(inputs, choose, {**point_schema(inputs), "note": pl.String})
    return source.deliver(with_inferred(result, *RATES), [*COLUMNS, "note"], frame)


def _check_costs(costs: Mapping[str, float] | None, maximize: Goal) -> None:
    if costs is None:
        return
    if not isinstance(costs, Mapping) or set(costs) != {"fp", "fn"}:
        raise MlevalError(f'Name the cost of each error, as {{"fp": 1, "fn": 5}}, not {costs!r}.')
    if maximize != "youden":
        raise MlevalError(f"Pass `costs` or maximize={maximize!r}, not both.")
    for error, cost in costs.items():
        check_number(f"The cost of {error}", cost, 0)


def _meets(counts: Counts, limits: Mapping[str, float]) -> Array:
    meets = np.ones(len(counts.tp), bool)
    for name, limit in limits.items():
        if name == "max_alert_rate":
            meets &= share("detection_prevalence", counts) <= limit + _TIE
        else:
            meets &= share(name.removeprefix("min_"), counts) >= limit - _TIE
    return meets


def _highest(goal: Array, among: Array, points: Segments) -> Array:
    top = points.max(np.where(among, goal, -np.inf))
    return np.logical_and(among, goal >= points.spread(top) - _TIE)
