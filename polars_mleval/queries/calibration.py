"""The table behind a calibration plot."""

from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import exact_interval
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Label, Options, check_choice, check_confidence
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Result, Source
from polars_mleval.kernels.segments import Segments
from polars_mleval.kernels.sweep import curve
from polars_mleval.metrics.calibration import even_bin
from polars_mleval.metrics.probability import check_probabilities
from polars_mleval.metrics.ranking import binary_problem
from polars_mleval.queries.results import Inferred, floats, with_inferred

Strategy: TypeAlias = Literal["quantile", "even"]

_ESTIMATES = {"bin": pl.Int64, "n": pl.Int64, **floats("mean_probability", "observed_rate")}


def calibration(
    frame: FrameT,
    truth: IntoColumn,
    probability: IntoScores,
    *,
    bins: int = 10,
    strategy: Strategy = "quantile",
    by: IntoColumns = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """The mean probability and the observed rate, with its exact interval, in each bin.

    Bins hold equal numbers of rows, or with `strategy="even"` equal ranges of probability. They
    are numbered from 0, never split a tied probability, and are left out where empty. With
    `weight` the bins are still cut by rows, and `low` and `high` are null.

    >>> scored = ml.datasets.pima_predictions()
    >>> scored.mleval.calibration("observed", "probability", positive="pos", bins=3)["n"].to_list()
    [26, 26, 26]
    """
    check_choice("strategy", strategy, get_args(Strategy))
    check_confidence(confidence)
    source, options = Source(frame, by), Options(positive, bins=bins)
    inputs = source.inputs("probabilities", truth, probability, options, weight=weight, count=count)

    def binned(rows: Rows) -> Result:
        check_probabilities(rows)
        problem = *binary_problem(rows), rows.groups
        one = by_rows = curve(*problem, None if rows.is_plain else rows.mass)
        if rows.is_weighted:
            by_rows = curve(*problem, rows.counts if "count" in inputs else None)
        steps, passed = one.steps, by_rows.tp + by_rows.fp
        if strategy == "even":
            which = (
                pl.select(even_bin(inputs, pl.lit(pl.Series(one.scores)))).to_series().to_numpy()
            )
        else:
            n = steps.spread(steps.last(passed))
            which = np.clip(np.ceil((n - passed) * bins / np.maximum(n - 1, 1)) - 1, 0, bins - 1)
        closes = np.append(which[1:] != which[:-1], True)[: len(which)]
        closes[steps.lasts] = True
        last = np.flatnonzero(closes)
        cells, in_group = Segments(np.append(0, last + 1)), steps.keeping(last)
        hits, misses = (in_group.increments(side[last]) for side in (one.tp, one.fp))
        expected, group = cells.sum(steps.increments(one.tp + one.fp) * one.scores), in_group.ids
        columns = {
            "bin": which[last],
            "n": in_group.increments(passed[last]),
            "mean_probability": expected / (hits + misses),
            "observed_rate": hits / (hits + misses),
            "hits": hits,
            "trials": (hits + misses) * (not rows.is_weighted),
        }
        order = np.lexsort((columns["bin"], group))
        return Result({name: values[order] for name, values in columns.items()}, group[order])

    estimates = source.from_rows(inputs, binned, {**_ESTIMATES, **floats("hits", "trials")})
    bounds = partial(exact_interval, confidence=confidence)
    result = with_inferred(estimates, Inferred(["low", "high"], bounds, ["hits", "trials"]))
    return source.deliver(result, [*_ESTIMATES, "low", "high"], frame)
