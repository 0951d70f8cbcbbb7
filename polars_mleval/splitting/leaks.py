"""What crosses from one split into another."""

import numpy as np
import polars as pl

from polars_mleval.inputs import keys
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, as_list, named
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import key_field
from polars_mleval.inputs.numbers import is_text
from polars_mleval.inputs.source import FrameT, Result, Source, repeated, stacked
from polars_mleval.kernels.segments import Segments
from polars_mleval.splitting.splits import SPLITS

_SCHEMA = {"check": pl.String, "n_rows": pl.Int64, "example": pl.String}


def leaks(
    frame: FrameT,
    split: IntoColumn = "split",
    *,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    columns: IntoColumns = None,
    by: IntoColumns = None,
) -> FrameT:
    """One row a check, with the number of rows at fault and an example; 0 means no leak.

    "duplicate rows" are equal in `columns` (by default all but the split) to a row in another
    split. "shared groups" counts the rows of each `group` that lies in several splits.
    "overlapping times" counts rows that are not earlier than all of a later split, in the order
    of the split's Enum or number, or of train, validation and test. Examples count rows from 0.

    >>> frame = pl.DataFrame({"id": [1, 1, 2], "x": [5, 6, 7], "split": ["train", "test", "test"]})
    >>> frame.mleval.leaks("split", group="id").rows()
    [('duplicate rows', 0, None), ('shared groups', 2, '1 is in train and in test')]
    """
    source = Source(frame, by)
    roles = {"split": split, "group": group, "time": time}
    given = {
        role: key_field(source.column(one, role)).column
        for role, one in roles.items()
        if one is not None
    }
    if "time" in given:
        keys.check_time(given["time"])
    own = given["split"].expr.meta.root_names()
    compared = [source.column(one, "columns").expr for one in as_list(columns)]
    compared = compared or [named(name) for name in source.schema if name not in own]
    if not compared:
        raise MlevalError("The frame has no column to compare besides the split.")
    selected = source.lazy().select(
        *source.key_exprs(),
        *(one.expr.alias(role) for role, one in given.items()),
        values=pl.struct(one.alias(str(index)) for index, one in enumerate(compared)),
        row=pl.int_range(pl.len()),
    )

    def compute(rows: pl.DataFrame, groups: Segments) -> Result:
        rows = rows.with_columns(by=groups.ids, rank=_split_ranks(given["split"], rows))
        rows = rows.drop_nulls("split").sort("row").with_columns(pl.col("split").cast(pl.String))
        return stacked(
            [_result(check, found, len(groups)) for check, found in _checks(rows, given).items()],
            _SCHEMA,
            len(groups),
        )

    return source.deliver(source.finish(selected, compute, _SCHEMA), _SCHEMA, frame)


def _split_ranks(column: Column, rows: pl.DataFrame) -> pl.Series:
    splits = rows["split"]
    if "time" in rows and not (splits.dtype.is_numeric() or isinstance(splits.dtype, pl.Enum)):
        seen = splits.cast(pl.String).unique().drop_nulls().sort().to_list()
        if not set(seen) <= set(SPLITS.categories):
            raise MlevalError(
                f"The splits {listing(seen)} in {shown(column.name)} have no known order in time. "
                "Cast the column to a `pl.Enum` that lists them from earliest to latest."
            )
        splits = splits.cast(pl.String).cast(SPLITS)
    if is_text(splits.dtype):
        keys.check_spaces(column.name, splits)
    return pl.Series(keys.ranks(column.name, splits))


def _checks(rows: pl.DataFrame, given: dict[str, Column]) -> dict[str, pl.DataFrame]:
    """For each check, frames of "by", "n_rows" and "example", the best example first."""
    here, there = (
        pl.col("split").first(),
        pl.col("split").filter(pl.col("rank") != pl.col("rank").first()),
    )

    def shared(among: pl.DataFrame, key: str, example: pl.Expr) -> pl.DataFrame:
        crossing = among.filter((pl.col("rank").min() != pl.col("rank").max()).over("by", key))
        return crossing.group_by("by", key, maintain_order=True).agg(
            n_rows=pl.len(), example=example
        )

    copy = pl.format("row {} in {} is also in {}", pl.col("row").first(), here, there.first())
    checks = {"duplicate rows": shared(rows, "values", copy)}
    if "group" in given:
        ids = rows.drop_nulls("group")
        ids = ids.with_columns(id=keys.identities(given["group"].name, ids["group"]))
        dtype = given["group"].dtype
        is_plain = not (dtype.is_nested() or dtype in (pl.Duration, pl.Binary))
        text = pl.first("group") if is_plain else pl.format("the group of row {}", pl.first("row"))
        checks["shared groups"] = shared(
            ids, "id", pl.format("{} is in {} and in {}", text, here, there.first())
        )
    if "time" in given:
        timed = rows.drop_nulls("time")
        timed = timed.with_columns(moment=keys.ranks(given["time"].name, timed["time"]))
        starts = timed.group_by("by", "rank").agg(start=pl.col("moment").min()).sort("by", "rank")
        later = starts.with_columns(pl.col("start").cum_min(reverse=True).shift(-1).over("by"))
        late = timed.join(later, ["by", "rank"], maintain_order="left").filter(
            pl.col("moment") >= pl.col("start")
        )
        example = pl.format("row {} in {} is not before every later split", "row", "split")
        checks["overlapping times"] = late.select("by", n_rows=1, example=example)
    return checks


def _result(check: str, found: pl.DataFrame, size: int) -> Result:
    totals = found.group_by("by").agg(pl.col("n_rows").sum(), pl.col("example").first())
    every = pl.DataFrame({"by": np.arange(size)}).join(totals, "by", "left", maintain_order="left")
    return Result(
        {
            "check": repeated(check, size),
            "n_rows": every["n_rows"].fill_null(0),
            "example": every["example"],
        }
    )
