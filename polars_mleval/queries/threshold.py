"""The choice of one threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.notes import Note, note_column
from polars_mleval.inputs import numbers, roles
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, IntoScores, number_field
from polars_mleval.inputs.options import Label, Options, check_choice, check_number
from polars_mleval.inputs.outputs import Result, Schema
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import gathered, sorted_runs
from polars_mleval.metrics.confusion_tables import Counts
from polars_mleval.metrics.labels import f_score, share
from polars_mleval.metrics.ranking import binary_problem
from polars_mleval.queries.floors import TIE, Floor, Thresholds
from polars_mleval.queries.results import floats, with_inferred
from polars_mleval.queries.roc import COLUMNS, RATES, curve_points, point_schema

Goal: TypeAlias = Literal["youden", "f1"]
Costs: TypeAlias = Mapping[str, float | IntoColumn]

_COST = replace(
    numbers.WEIGHT,
    demand="Costs must be finite and not negative. If losses are stored below 0, use `abs()`.",
)


@with_shared_parameters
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
    costs: Costs | None = None,
    confidence: float | None = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    midpoints: bool = False,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
) -> FrameT:
    """Choose the best threshold among those that meet your limits.

    A row counts as positive where `score >= threshold`. Of equally good thresholds, the highest is
    returned. Unless you ask for F1 or costs, `min_sensitivity` alone gives the highest specificity,
    and limits without it give the highest sensitivity.

    Parameters
    ----------
    score : str, Expr or a mapping from class to column
        Any number that is higher for rows more likely to be positive.
    maximize : {"youden", "f1"}, default "youden"
        What to make as high as possible. Youden's index is sensitivity + specificity - 1.
    min_specificity, min_sensitivity, min_precision : float, optional
        The lowest acceptable value of each rate.
    max_alert_rate : float, optional
        The largest share of the rows that may be flagged.
    costs : mapping, optional
        Find the lowest total cost instead, given the cost of a false positive and of a false
        negative: `{"fp": 50, "fn": "amount"}`. Each is a number, a column or an expression. Only
        negative rows need an "fp" cost, and only positive rows an "fn" cost.
    confidence : float, optional
        Make all the limits hold on new rows, with this confidence. Without it they hold on these
        rows only, and new rows miss them about half the time.
    midpoints : bool, default False
        Put the threshold halfway to the next lower score, as R's pROC does.
    frame, truth, by, positive, weight, count, cluster
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group, with the columns of `roc`, the total `cost` if `costs` is given, and a
        `note`. If no threshold qualifies, the values are null and the note says why.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> best = scored.mleval.best_threshold("observed", "probability", positive="pos")
    >>> best.select(pl.col("sensitivity", "specificity").round(3)).row(0)
    (0.923, 0.635)
    """
    limits = {
        "min_specificity": min_specificity,
        "min_sensitivity": min_sensitivity,
        "min_precision": min_precision,
        "max_alert_rate": max_alert_rate,
    }
    given = {name: limit for name, limit in limits.items() if limit is not None}
    choice = _Choice(maximize, given, costs, confidence, midpoints)
    source = Source(frame, by)
    inputs = source.inputs(
        roles.SCORES, truth, score, Options(positive), weight=weight, count=count, cluster=cluster
    )
    inputs = _with_costs(source, inputs, costs or {})
    extra: Schema = {**floats("cost"), "note": pl.String} if costs else {"note": pl.String}
    result = source.from_rows(inputs, choice.make, {**point_schema(inputs), **extra})
    return source.deliver(with_inferred(result, *RATES), [*COLUMNS, *extra], frame)


@dataclass(frozen=True, eq=False)
class _Choice:
    maximize: Goal
    limits: Mapping[str, float]
    costs: Costs | None
    confidence: float | None
    midpoints: bool

    def __post_init__(self) -> None:
        check_choice("maximize", self.maximize, get_args(Goal))
        for name, limit in self.limits.items():
            check_number(name, limit, 0, 1, closed=True)
        if self.confidence is not None:
            check_number("confidence", self.confidence, 0.5, 1)
            if not self.limits:
                raise MlevalError(
                    "`confidence` says how surely a limit holds, but there is none. Add one, such "
                    "as `min_sensitivity=0.9`, or leave `confidence` out."
                )
        if self.costs is None:
            return
        if not isinstance(self.costs, Mapping) or set(self.costs) != {"fp", "fn"}:
            raise MlevalError(
                f'Name the cost of each error, as in {{"fp": 1, "fn": 5}}, not {self.costs!r}.'
            )
        if self.maximize != "youden":
            raise MlevalError(f"Pass `costs` or maximize={self.maximize!r}, not both.")

    def make(self, rows: Rows) -> Result:
        columns, points = curve_points(rows, self.midpoints)
        counts = Counts(*(columns[name] for name in Counts._fields))
        two_classes = (points.last(counts.tp) > 0) & (points.last(counts.fp) > 0)
        floors = [Floor.named(*limit) for limit in self.limits.items()]
        thresholds = Thresholds(rows, points, columns["threshold"], counts)
        best = points.spread(two_classes) & ~np.isnan(columns["threshold"])
        best &= thresholds.meeting(floors, self.confidence)
        if self.costs is None:
            goals = self._goals(counts)
        else:
            columns["cost"] = cost = _total_costs(rows, points, counts, self.costs)
            # Flagging no row and flagging all of them give the scale of any rounding.
            scale = cost[points.starts] + cost[points.lasts]
            goals = [-cost / points.spread(np.where(scale > 0, scale, 1))]
        for goal in goals:
            best = _highest(goal, best, points)
        places = np.flatnonzero(best)
        candidates = points.keeping(places)
        found = candidates.sizes > 0
        first = np.append(places, 0)[candidates.starts]
        unmet = "no threshold meets the limits"
        if self.confidence is not None:
            unmet += " with that confidence: loosen them, or use more rows"
        reads_costs = "fp cost" in rows.inputs or "fn cost" in rows.inputs
        remarks = {
            "no threshold: the truth lacks positives or negatives": ~two_classes & (rows.n > 0),
            unmet: two_classes & ~found,
            "lower thresholds do equally well": candidates.sizes > 1,
            "it is best to flag no row": found & (first == points.starts),
            "rows with a null cost or another null are left out": (rows.n_missing > 0)
            & reads_costs,
        }
        notes = [Note("no_rows", rows.n == 0)]
        notes += [Note("remark", applies, reason=text) for text, applies in remarks.items()]
        chosen = {name: np.where(found, values[first], np.nan) for name, values in columns.items()}
        return Result({**chosen, "note": note_column(len(found), notes)})

    def _goals(self, counts: Counts) -> list[Array]:
        """What to maximise, and then what settles a tie."""
        if self.maximize == "f1":
            return [f_score(counts)]
        sensitivity, specificity = share("sensitivity", counts), share("specificity", counts)
        if set(self.limits) == {"min_sensitivity"}:
            return [specificity, sensitivity]
        if self.limits and "min_sensitivity" not in self.limits:
            return [sensitivity, specificity]
        return [sensitivity + specificity]


def _with_costs(source: Source, inputs: Inputs, costs: Costs) -> Inputs:
    """The inputs with a field for each cost that is a column. It is 0 where it cannot arise."""
    fields = dict(inputs.fields)
    for error, cost in costs.items():
        if isinstance(cost, str | pl.Expr):
            field = number_field(source.column(cost, f"the cost of {error}"), _COST)
            can_arise = inputs.is_positive if error == "fn" else ~inputs.is_positive
            expr = pl.when(can_arise).then(field.expr).otherwise(0.0)
            fields[f"{error} cost"] = replace(field, expr=expr)
        else:
            check_number(f"The cost of {error}", cost, 0)
    return replace(inputs, fields=fields)


def _total_costs(rows: Rows, points: Segments, counts: Counts, costs: Costs) -> Array:
    each = {
        error: rows.values(f"{error} cost") if isinstance(cost, str | pl.Expr) else cost
        for error, cost in costs.items()
    }
    if not any(isinstance(cost, np.ndarray) for cost in each.values()):
        return np.asarray(each["fp"] * counts.fp + each["fn"] * counts.fn, np.float64)
    scores, labels = binary_problem(rows)
    order, is_last = sorted_runs(scores, rows.groups)
    # What flagging each row adds to the cost.
    changes = gathered(rows.mass * np.where(labels, -each["fn"], each["fp"]), order)
    firsts = points.starts - np.arange(len(points))
    spent, saved = (
        np.insert(rows.groups.cumsum(np.maximum(side, 0))[is_last], firsts, 0)
        for side in (changes, -changes)
    )
    return np.asarray(spent + (points.spread(points.last(saved)) - saved))


def _highest(goal: Array, among: Array, points: Segments) -> Array:
    top = points.max(np.where(among, goal, -np.inf))
    return np.logical_and(among, goal >= points.spread(top) - TIE)
