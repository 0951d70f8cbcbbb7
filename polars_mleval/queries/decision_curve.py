"""The net benefit of acting on a probability, at each threshold."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import roles
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.numbers import in_own_type
from polars_mleval.inputs.options import MAX_BINS, Label, Options, check_confidence, check_number
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.ranking import binary_problem
from polars_mleval.queries.cells import from_cells
from polars_mleval.queries.results import floats
from polars_mleval.queries.running_shares import RunningShares

_MAX_POINTS = 10_000_000
_SCHEMA = floats("threshold", "net_benefit", "low", "high", "treat_all")


@with_shared_parameters
def decision_curve(
    frame: FrameT,
    truth: IntoColumn,
    probability: IntoColumn,
    *,
    thresholds: float | Iterable[float] | None = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """Show whether acting on the model beats acting on every row, or on none.

    A threshold is the risk at which acting becomes worthwhile, so a false positive costs
    `threshold / (1 - threshold)` true positives. The net benefit is the true positives minus that
    cost, per row, when you act where `probability >= threshold`. Acting on no row gives 0.

    Parameters
    ----------
    probability : str or Expr
        The predicted probability of the positive class.
    thresholds : float or a sequence of them, optional
        The thresholds, each at least 0 and below 1. The default is 0.01, 0.02, ..., 0.99.
    frame, truth, by, positive, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per threshold, lowest first: `threshold`, `net_benefit`, its interval `low` and
        `high`, and `treat_all`, the net benefit of acting on every row.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> curve = scored.mleval.decision_curve("observed", "probability", positive="pos")
    >>> curve.filter(threshold=0.2).select(pl.col("net_benefit", "treat_all").round(3)).row(0)
    (0.221, 0.167)
    """
    check_confidence(confidence)
    risks = _checked(thresholds)
    source = Source(frame, by)
    dtype = source.column(probability, "probability").dtype
    inputs = source.inputs(
        roles.PROBABILITIES,
        truth,
        probability,
        Options(positive),
        weight=weight,
        count=count,
        cluster=cluster,
    )
    # A probability may be a rounding error below 0, and a threshold of 0 still flags it.
    cuts = np.array([in_own_type(risk, dtype) if risk else -np.inf for risk in risks])
    cuts_reached = pl.lit(pl.Series(cuts)).search_sorted(inputs.selected()["score"], side="right")

    result = from_cells(
        source, inputs, cuts_reached, lambda rows: _curve(rows, risks, cuts, confidence), _SCHEMA
    )
    return source.deliver(result, _SCHEMA, frame)


def _curve(rows: Rows, risks: Array, cuts: Array, confidence: float) -> Result:
    (scores, labels), groups = binary_problem(rows), rows.groups
    if len(groups) * len(cuts) > _MAX_POINTS:
        raise MlevalError(
            f"{len(groups):,} groups at {len(cuts):,} thresholds make more than {_MAX_POINTS:,} "
            "rows. Is `by` an ID? If not, pass fewer `thresholds`."
        )
    shares = RunningShares(rows, scores, cuts)
    tp, fp, both = shares.of(labels), shares.of(~labels), shares.of(np.ones_like(labels))
    covariance = (both.spread.variance - tp.spread.variance - fp.spread.variance) / 2
    correlation = covariance / (tp.spread.std_error * fp.spread.std_error)
    correlation = np.where(np.isfinite(correlation), np.clip(correlation, -1, 1), 0)
    threshold = np.tile(risks, len(groups))
    odds = threshold / (1 - threshold)

    def reach(tp_bound: Array, fp_bound: Array) -> Array:
        """Zou and Donner's way to join two intervals. It holds where few rows are flagged."""
        gain, loss = np.abs(tp_bound - tp.value), odds * np.abs(fp_bound - fp.value)
        return np.asarray(np.sqrt((gain - loss) ** 2 + 2 * (1 - correlation) * gain * loss))

    (tp_low, tp_high), (fp_low, fp_high) = tp.share_bounds(confidence), fp.share_bounds(confidence)
    prevalence = np.repeat(groups.sum(rows.mass * labels) / groups.sum(rows.mass), len(cuts))
    benefit = tp.value - odds * fp.value
    columns = {
        "threshold": threshold,
        "net_benefit": benefit,
        "low": np.maximum(benefit - reach(tp_low, fp_high), -odds),
        "high": np.minimum(benefit + reach(tp_high, fp_low), 1),
        "treat_all": prevalence - odds * (1 - prevalence),
    }
    return Result(columns, np.repeat(np.arange(len(groups)), len(cuts)))


def _checked(thresholds: float | Iterable[float] | None) -> Array:
    if thresholds is None:
        return np.arange(1, 100) / 100
    given = list(thresholds) if isinstance(thresholds, Iterable) else [thresholds]
    if not 0 < len(given) <= MAX_BINS:
        raise MlevalError(f"Pass from 1 to {MAX_BINS:,} thresholds, not {len(given):,}.")
    for threshold in given:
        check_number("A threshold is a probability, and", threshold, 0, 1, closed=True)
    if max(given) == 1:
        raise MlevalError(
            "At a threshold of 1 a false positive costs infinitely much, so there is no net "
            "benefit. Pass thresholds below 1."
        )
    return np.unique(np.array(given, np.float64))
