"""The table behind a calibration plot."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import roles
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import (
    MAX_BINS,
    Label,
    Options,
    check_choice,
    check_confidence,
    check_integer,
)
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.isotonic import isotonic_runs
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.calibration import bin_edges, even_bin
from polars_mleval.queries.bins import ROUNDING, Bins, Ranked
from polars_mleval.queries.results import floats

Strategy: TypeAlias = Literal["quantile", "even", "isotonic"]


@with_shared_parameters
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
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """Compare the predicted probability with the observed rate, bin by bin.

    Parameters
    ----------
    probability : str, Expr or a mapping from class to column
        The predicted probability of the positive class.
    bins : int, default 10
        The number of bins. Rows with the same probability always share a bin, and empty bins are
        left out, so there can be fewer.
    strategy : {"quantile", "even", "isotonic"}, default "quantile"
        "quantile" bins hold equal numbers of rows, or equal weight. "even" bins cover equal ranges
        of probability. "isotonic" ignores `bins`: it fits the best curve that never falls, and
        gives one bin for each of its steps.
    frame, truth, by, positive, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per bin, lowest probabilities first: `bin` (numbered from 0), `n`,
        `mean_probability`, `observed_rate`, and that rate's interval, `low` and `high`. The steps
        of an isotonic curve also have `min_probability` and `max_probability`.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> table = scored.mleval.calibration("observed", "probability", positive="pos", bins=3)
    >>> table.select("n", pl.col("mean_probability", "observed_rate").round(2)).rows()
    [(26, 0.07, 0.08), (26, 0.24, 0.31), (26, 0.76, 0.62)]
    """
    check_choice("strategy", strategy, get_args(Strategy))
    check_integer("bins", bins, 1, MAX_BINS)
    check_confidence(confidence)
    source, options = Source(frame, by), Options(positive)
    inputs = source.inputs(
        roles.PROBABILITIES,
        truth,
        probability,
        options,
        weight=weight,
        count=count,
        cluster=cluster,
    )
    ends = ["min_probability", "max_probability"] if strategy == "isotonic" else []
    schema = {
        "bin": pl.Int64,
        "n": pl.Int64,
        **floats(*ends, "mean_probability", "observed_rate", "low", "high"),
    }

    def table(rows: Rows) -> Result:
        ranked = Ranked.of(rows)
        binned, numbers = _binned(ranked, strategy, bins)
        rates, probabilities = binned.rates(confidence), ranked.curve.scores
        columns = {
            **rates,
            "bin": numbers,
            "min_probability": probabilities[binned.lowest],
            "max_probability": probabilities[binned.scores.starts],
            "mean_probability": binned.scores.sum(ranked.mass * probabilities) / rates["mass"],
            "observed_rate": rates["rate"],
        }
        group = binned.groups.ids
        order = np.lexsort((numbers, group))
        return Result({name: columns[name][order] for name in schema}, group)

    return source.deliver(source.from_rows(inputs, table, schema), schema, frame)


def _binned(ranked: Ranked, strategy: Strategy, bins: int) -> tuple[Bins, Array]:
    """The bins, and their numbers."""
    if strategy == "isotonic":
        binned = Bins(ranked, isotonic_runs(ranked.positives, ranked.mass, ranked.curve.steps))
        groups = binned.groups
        return binned, groups.spread(groups.offsets[1:]) - 1 - np.arange(len(binned.scores))
    if strategy == "even":
        numbers = even_bin(ranked.curve.scores, bin_edges(ranked.rows.inputs, bins))
    else:
        numbers = _quantile_bins(ranked, bins)
    binned = ranked.binned(numbers)
    return binned, numbers[binned.lowest]


def _quantile_bins(ranked: Ranked, bins: int) -> Array:
    """A bin ends at a quantile, and includes it, as in scikit-learn."""
    rows, steps = ranked.rows, ranked.curve.steps
    total = steps.last(ranked.reached)
    n = rows.groups.sum(rows.counts) if rows.is_weighted else total
    # Quantiles run from the first row to the last, which is one average row short of the total.
    span = total / n * np.maximum(n - 1, 1)
    place = (steps.spread(total) - ranked.reached) * steps.spread(bins / span)
    place -= ROUNDING
    return np.asarray(np.clip(place, 0, bins - 1, out=place), np.int16)
