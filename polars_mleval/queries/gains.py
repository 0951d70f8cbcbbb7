"""The gains table: how many of the positives the highest scores hold."""

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import roles
from polars_mleval.inputs.cells import counted, total_mass
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.options import MAX_BINS, Label, Options, check_confidence, check_integer
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.queries.bins import ROUNDING, Ranked
from polars_mleval.queries.cells import from_cells
from polars_mleval.queries.results import count_columns, floats
from polars_mleval.queries.score_ranges import quantiles

_RANGES = 10_000


@with_shared_parameters
def gains(
    frame: FrameT,
    truth: IntoColumn,
    score: IntoColumn,
    *,
    bins: int = 10,
    by: IntoColumns = None,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """Show how many positives you find by working down from the highest scores.

    Parameters
    ----------
    score : str or Expr
        Any number that is higher for rows more likely to be positive.
    bins : int, default 10
        The number of bins, which hold equal numbers of rows, or equal weight. Rows with the same
        score all go to the bin of their middle row, so bins can be uneven or absent.
    frame, truth, by, positive, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per bin, highest scores first, with these columns:

        - `bin`, numbered from 0.
        - `alert_rate` and `capture`: the shares of all rows and of all positives that lie in this
          bin or above it.
        - `n`, `positives` and `min_score`: the bin's rows, positives and lowest score.
        - `lift`: the bin's rate divided by the rate of all rows.
        - `rate`, `low` and `high`: the share of the bin that is positive, and its interval.

        Without any positives, `capture` and `lift` are null.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> table = scored.mleval.gains("observed", "probability", positive="pos", bins=3)
    >>> table.select("n", "positives", pl.col("capture").round(2)).rows()
    [(26, 16, 0.62), (26, 8, 0.92), (26, 2, 1.0)]
    """
    check_integer("bins", bins, 1, MAX_BINS)
    check_confidence(confidence)
    source = Source(frame, by)
    source.column(score, "score")
    inputs = source.inputs(
        roles.SCORES, truth, score, Options(positive), weight=weight, count=count, cluster=cluster
    )
    schema = {
        "bin": pl.Int64,
        **floats("alert_rate", "capture"),
        "n": pl.Int64,
        **count_columns(inputs, "positives"),
        **floats("min_score", "lift", "rate", "low", "high"),
    }

    def table(rows: Rows) -> Result:
        ranked = Ranked.of(rows)
        steps, reached = ranked.curve.steps, ranked.reached
        place = (reached - ranked.mass / 2) * steps.spread(bins / steps.last(reached))
        numbers = np.minimum(place + ROUNDING, bins - 1).astype(np.int16)
        binned = ranked.binned(numbers)
        groups, lowest, rates = binned.groups, binned.lowest, binned.rates(confidence)
        found, flagged = ranked.curve.tp[lowest], reached[lowest]
        positives, total = groups.spread(groups.last(found)), groups.spread(groups.last(flagged))
        columns: dict[str, Array] = {
            "bin": numbers[lowest],
            "alert_rate": flagged / total,
            "capture": found / positives,
            "min_score": ranked.curve.scores[lowest],
            "lift": rates["rate"] / (positives / total),
        }
        return Result(rates | columns, groups.ids)

    if isinstance(source.frame, Partitions):
        result = from_cells(source, inputs, _kept_apart(source, inputs, bins), table, schema)
    else:
        result = source.from_rows(inputs, table, schema)
    return source.deliver(result, schema, frame)


def _kept_apart(source: Source, inputs: Inputs, bins: int) -> pl.Expr:
    """A key that is the same only for scores of one bin, so that workers need not send them all.

    One pass over the partitions finds the narrow ranges of the score in which a bin ends. The key
    keeps the scores in those ranges apart, and pools all the scores between two such ranges.
    """
    selected, keys = inputs.selected(), list(source.keys)
    score = selected["score"]
    edges = np.append(-np.inf, quantiles(source, counted(inputs, inputs["score"]), _RANGES)[1:])
    in_range = pl.lit(pl.Series(edges)).search_sorted(score, side="right").cast(pl.Int64) - 1
    sums = source.reduce(inputs, {"mass": total_mass(selected)}, {"range": in_range})
    sums = sums.filter(pl.col("mass") > 0).group_by(*keys, "range").agg(pl.col("mass").sum())
    # Where each range starts and ends, measured in bins from the highest score.
    mass = pl.col("mass").cast(pl.Float64)
    per_mass = bins / mass.sum()
    end = mass.cum_sum(reverse=True) * per_mass
    first, last = end - mass * per_mass - 2 * ROUNDING, end + 2 * ROUNDING
    is_divided = first.floor().clip(0, bins - 1) != last.floor().clip(0, bins - 1)
    divided = sums.sort("range").filter(is_divided.over(keys) if keys else is_divided)
    apart = np.zeros(len(edges), bool)
    apart[divided.collect()["range"].to_numpy()] = True
    opens_pool = np.append(True, apart[:-1])
    lowest_in_pool = np.maximum.accumulate(np.where(opens_pool, edges, -np.inf))
    pools = pl.Series(np.where(apart, np.nan, lowest_in_pool), nan_to_null=True)
    return pl.lit(pools).gather(in_range).fill_null(score)
