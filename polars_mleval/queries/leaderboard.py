"""Models ranked by their mean score on the same items."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.notes import Note, note_column
from polars_mleval.inputs import numbers
from polars_mleval.inputs.columns import IntoColumn, IntoColumns, as_list
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field, Inputs, key_field, number_field
from polars_mleval.inputs.options import check_choice, check_confidence, check_number
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.queries.items import Items, Missing
from polars_mleval.queries.results import floats
from polars_mleval.queries.standings import adjusted_p_values, mean_intervals

Better: TypeAlias = Literal["higher", "lower"]

# Means this close, relative to the size of the scores, differ by rounding alone.
_TIE = 1e-13


@with_shared_parameters
def leaderboard(
    frame: FrameT,
    value: IntoColumn,
    *,
    model: IntoColumn,
    item: IntoColumns,
    better: Better = "higher",
    missing: Missing = "error",
    by: IntoColumns = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """Rank models by their mean score on the same items, and say how sure each rank is.

    The frame has one row per model and item. Several rows for the same model and item are repeated
    samples, and are averaged first. A `weight` or a `cluster` belongs to the item.

    Parameters
    ----------
    value : str or Expr
        The score of one answer: right or wrong, a grade, a loss or any other number.
    model : str or Expr
        The model that gave the answer.
    item : str, Expr or a list of them
        The question, task or case that was answered.
    better : {"higher", "lower"}, default "higher"
        Which values are better.
    missing : "error", "drop" or float, default "error"
        What to do when a model has a null value, or no row, for an item that another model
        answered. A number, such as 0, is the value that such answers get. "drop" leaves out null
        samples, and then the items that some model lacks.
    frame, by, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per model, best first, with these columns:

        - `model`, its `mean`, and the mean's interval, `low` and `high`.
        - `n`, the number of items compared, and `n_unscored`, the items where it lacked a value.
        - `difference`, its mean minus the best model's, and `p_adjusted`, the p-value of that
          difference, adjusted for all pairs of models.
        - `rank`, from 1, and `rank_low` and `rank_high`, the best and worst ranks that it could
          truly have. These intervals hold for all the models at once.
        - `note`.

    Examples
    --------
    >>> answers = pl.DataFrame(
    ...     {
    ...         "model": ["old"] * 40 + ["new"] * 40,
    ...         "question": list(range(40)) * 2,
    ...         "correct": [1] * 20 + [0] * 20 + [1] * 32 + [0] * 8,
    ...     }
    ... )
    >>> board = answers.mleval.leaderboard("correct", model="model", item="question")
    >>> board.select("model", "mean", "rank_low", "rank_high").rows()
    [('new', 0.8, 1, 1), ('old', 0.5, 2, 2)]
    """
    check_choice("better", better, get_args(Better))
    check_confidence(confidence)
    if isinstance(missing, str):
        check_choice("missing", missing, ["error", "drop"])
    else:
        check_number("missing", missing)
    source = Source(frame, by)
    shared = source.shared(weight=weight, count=count, cluster=cluster)
    inputs = Inputs(_fields(source, value, model, item) | shared)
    schema = {
        "model": inputs.fields["model"].column.dtype,
        **floats("mean", "low", "high"),
        **dict.fromkeys(["n", "n_unscored"], pl.Int64),
        **floats("difference", "p_adjusted"),
        **dict.fromkeys(["rank", "rank_low", "rank_high"], pl.Int64),
        "note": pl.String,
    }

    def board(rows: Rows) -> Result:
        return _board(Items.of(rows, missing), better, missing, confidence)

    return source.deliver(source.from_rows(inputs, board, schema), schema, frame)


def _fields(
    source: Source, value: IntoColumn, model: IntoColumn, item: IntoColumns
) -> dict[str, Field]:
    if not as_list(item):
        raise MlevalError("Pass `item`, the column that says which question a row answers.")
    field = number_field(source.column(value, "value"), numbers.FINITE)
    # A null value must not drop its row, since it shows that a model abstained.
    fields = {
        "value": Field(field.column, field.expr.fill_null(0), field.rule),
        "scored": Field(field.column, field.expr.is_not_null()),
        "model": key_field(source.column(model, "model")),
    }
    for index, part in enumerate(as_list(item)):
        fields[f"item {index}"] = key_field(source.column(part, "item"))
    return fields


def _board(items: Items, better: Better, missing: Missing, confidence: float) -> Result:
    """Arrays here go by model and group, or by model, rival and group."""
    rows, present = items.rows, items.present
    mean, low, high = mean_intervals(items, confidence)
    mean = np.where(present, mean, np.nan)
    goodness = mean if better == "higher" else -mean
    rounding = _TIE * rows.groups.max(np.abs(items.scores)).max(axis=0)
    is_behind = goodness[None, :] > goodness[:, None] + rounding
    rank = np.where(np.isnan(mean), np.nan, 1 + is_behind.sum(axis=1))
    p_adjusted = adjusted_p_values(items, is_behind | is_behind.swapaxes(0, 1))
    is_clearly_behind = is_behind & (p_adjusted < 1 - confidence)
    # NaN sorts last, and ties stay in the order of their names.
    order = np.argsort(rank, axis=0, kind="stable")
    group, position = np.nonzero(present.T)
    place, best = order[position, group], order[0, group]
    sizes, is_ranked = present.sum(axis=0), ~np.isnan(rank)
    columns = {
        "mean": mean,
        "low": low,
        "high": high,
        "n_unscored": items.n_unscored,
        "rank": rank,
        "rank_low": np.where(is_ranked, 1 + is_clearly_behind.sum(axis=1), np.nan),
        "rank_high": np.where(is_ranked, sizes - is_clearly_behind.sum(axis=0), np.nan),
    }
    listed = {name: values[place, group] for name, values in columns.items()}
    n = rows.n[group]
    handled = "are left out" if isinstance(missing, str) else f"count as {missing:g}"
    notes = [
        Note("undefined", n == 0, "rank", "no item has a value from every model"),
        Note(
            "no_interval",
            (n > 0) & np.isnan(listed["low"]),
            reason="too few items, or no variation",
        ),
        Note("remark", listed["n_unscored"] > 0, reason=f"missing answers {handled}"),
    ]
    others: dict[str, Array | pl.Series] = {
        "model": items.names.gather((np.cumsum(sizes) - sizes)[group] + place),
        "n": n,
        "difference": listed["mean"] - mean[best, group],
        "p_adjusted": np.where((place != best) & (n > 0), p_adjusted[place, best, group], np.nan),
        "note": note_column(len(group), notes),
    }
    return Result(listed | others, group)
