"""Which rows of a long table are shown. The bad news always is."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from polars_mleval.render.document import Table

MOST_SHOWN = 20


def worst_shown(
    frame: pl.DataFrame, flagged: pl.Expr, goodness: pl.Expr, most: int = MOST_SHOWN
) -> pl.DataFrame:
    """With "flagged", and "shown" for all flagged rows and the worst others. The order stays."""
    frame = frame.with_columns(flagged=flagged.fill_null(False))
    worst_first = pl.arg_sort_by(~pl.col("flagged"), goodness, nulls_last=True, maintain_order=True)
    return frame.with_columns(shown=pl.col("flagged") | (worst_first.arg_sort() < most))


def folded_table(
    name: str,
    labels: Sequence[str],
    frame: pl.DataFrame,
    cells: Callable[[dict[str, Any]], Sequence[str]],
    notes: Sequence[str] = (),
    words: Sequence[int] = (),
) -> Table:
    """From the result of `worst_shown`, and a function that makes the cells of one row."""
    shown, rest = frame.filter("shown"), frame.filter(~pl.col("shown"))
    if len(rest):
        notes = [f"These are the {len(shown):,} worst of {len(frame):,} rows.", *notes]
    return Table(
        name,
        labels,
        list(map(cells, shown.to_dicts())),
        notes,
        words,
        more_rows=list(map(cells, rest.to_dicts())),
        flagged=shown["flagged"].arg_true().to_list(),
    )


def plotted(frame: pl.DataFrame, goodness: pl.Expr, most: int = 30) -> pl.DataFrame:
    """The shown rows, or if more were flagged than a plot can hold, the worst of them."""
    shown = frame.filter("shown")
    return shown.filter(goodness.rank("ordinal") <= most) if len(shown) > most else shown
