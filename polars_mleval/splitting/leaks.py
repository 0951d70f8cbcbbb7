"""What crosses from one split into another."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import keys
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, as_list, named
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import key_field
from polars_mleval.inputs.keys import SPLITS
from polars_mleval.inputs.numbers import is_text, refuse_nan
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import sort_each
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.splitting import codes
from polars_mleval.splitting.shuffling import BLOCK
from polars_mleval.splitting.stability import is_stable

_SCHEMA = {"check": pl.String, "n_rows": pl.Int64, "example": pl.String}
_UNPROVEN = "two collects agreed, but the next may not: collect the frame, and check that"


@with_shared_parameters
def leaks(
    frame: FrameT,
    split: IntoColumn = "split",
    *,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    columns: IntoColumns = None,
    by: IntoColumns = None,
) -> FrameT:
    """Count the rows, groups and times that cross from one split into another.

    Parameters
    ----------
    frame
        Shared; see `help(ml)`.
    split : str or Expr, default "split"
        The column of splits or folds. Rows where it is null are left out.
    group : str or Expr, optional
        Also count the rows of each value of this key, such as a customer, that lies in several
        splits.
    time : str or Expr, optional
        Also count the rows that are not earlier than all the rows of every later split. The
        splits' order is that of their Enum or number, or else train, validation, test.
    columns : str, Expr or a list of them, optional
        The columns in which two rows must be equal to be duplicates. The default is all but the
        split.
    by
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per check, with `check`, `n_rows` (the rows at fault, so 0 means no leak) and
        `example`, which counts rows from 0. The checks are "duplicate rows", "shared groups" and
        "overlapping times". A lazy plan that may give other rows or splits at each collect is read
        twice, and gets the check "changing rows" too. Its `n_rows` is null if both reads agree.

    Examples
    --------
    >>> frame = pl.DataFrame({"id": [1, 1, 2], "x": [5, 6, 7], "split": ["train", "test", "test"]})
    >>> frame.mleval.leaks("split", group="id").rows()
    [('duplicate rows', 0, None), ('shared groups', 2, '1 is in train and in test')]
    """
    source = Source(frame, by)
    given = {
        role: key_field(source.column(column, role)).column
        for role, column in {"split": split, "group": group, "time": time}.items()
        if column is not None
    }
    if "time" in given:
        keys.check_time(given["time"])
    own = given["split"].expr.meta.root_names()
    compared = [source.column(column, "columns").expr for column in as_list(columns)]
    compared = compared or [named(name) for name in source.schema if name not in own]
    if not compared:
        raise MlevalError("The frame has no column to compare besides the split.")
    values = {f"value {index}": expr for index, expr in enumerate(compared)}
    roles = {role: column.expr for role, column in given.items()}
    selected = frame.select(*source.key_exprs(), **roles, **values)
    audit = _Audit(given, list(source.keys), list(values))
    if isinstance(selected, pl.DataFrame):
        return source.deliver(audit.report(selected), _SCHEMA, frame)
    may_change = not is_stable(selected, in_order=False)

    def report(rows: pl.DataFrame) -> pl.DataFrame:
        # The other engine is the likeliest to order the rows in another way.
        return audit.report(rows, selected.collect(engine="in-memory") if may_change else None)

    key_types = {key: column.dtype for key, column in zip(source.keys, source.by, strict=True)}
    result = selected.map_batches(report, schema={**key_types, **_SCHEMA})
    return source.deliver(result, _SCHEMA, frame)


@dataclass(frozen=True, eq=False)
class _Audit:
    """Each check gives rows of its keys, "n_rows", "example" and the "row" of that example."""

    given: Mapping[str, Column]
    by: list[str]
    values: list[str]

    @property
    def within(self) -> list[str]:
        return self.by or ["whole"]

    def report(self, given_rows: pl.DataFrame, again: pl.DataFrame | None = None) -> pl.DataFrame:
        splits = self._in_order(given_rows["split"])
        rows = given_rows.with_columns(splits, rank=codes.ranks(self.given["split"].name, splits))
        rows = rows.with_columns(whole=True).with_row_index("row").drop_nulls("split")
        checks = {"duplicate rows": self._duplicates(rows)}
        if "group" in self.given:
            checks["shared groups"] = self._shared_groups(rows.drop_nulls("group"))
        if "time" in self.given:
            checks["overlapping times"] = self._late_rows(rows.drop_nulls("time"))
        if again is not None:
            checks["changing rows"] = self._changed_rows(rows, again)
        groups = given_rows.select(self.by).unique() if self.by else pl.DataFrame({"whole": True})
        totals = [self._total(check, found, groups) for check, found in checks.items()]
        return pl.concat(totals).sort(self.within, maintain_order=True).select(*self.by, *_SCHEMA)

    def _total(self, check: str, found: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
        totals = found.group_by(self.within).agg(
            pl.col("n_rows").cast(pl.Int64).sum(), pl.col("example").min_by("row")
        )
        every = groups.join(totals, self.within, "left", nulls_equal=True)
        if check == "changing rows":
            return every.with_columns(pl.col("example").fill_null(_UNPROVEN), check=pl.lit(check))
        return every.with_columns(pl.col("n_rows").fill_null(0), check=pl.lit(check))

    def _in_order(self, splits: pl.Series) -> pl.Series:
        """The splits in a type that sorts them from the earliest, if they have an order."""
        name = self.given["split"].name
        if isinstance(splits.dtype, pl.Enum):
            keys.check_spaces(name, splits.dtype.categories)
            return splits
        if is_text(splits.dtype):
            seen = splits.unique().drop_nulls().cast(pl.String).sort()
            keys.check_spaces(name, seen)
            splits = splits.cast(SPLITS if set(seen) <= set(SPLITS.categories) else pl.Enum(seen))
            has_order = splits.dtype == SPLITS
        else:
            has_order = splits.dtype.is_numeric()
        if "time" in self.given and not has_order and splits.count():
            seen = splits.unique().drop_nulls().cast(pl.String).sort()
            raise MlevalError(
                f"The splits {listing(seen)} in {shown(name)} have no known order in time. "
                "Cast the column to a `pl.Enum` that lists them from earliest to latest."
            )
        return splits

    def _duplicates(self, rows: pl.DataFrame) -> pl.DataFrame:
        hashes = rows.select(*self.by, *self.values).hash_rows()
        suspects = rows.filter(_may_cross(hashes, rows["rank"].to_numpy()))
        example = pl.format("row {} in {} is also in {}", "row", "here", "there")
        return self._crossing(suspects, self.values, example)

    def _shared_groups(self, rows: pl.DataFrame) -> pl.DataFrame:
        name, dtype = self.given["group"].name, self.given["group"].dtype
        _refuse_nan(name, rows["group"])
        if is_text(dtype):
            keys.check_spaces(name, rows["group"])
        is_plain = not (dtype.is_nested() or dtype in (pl.Duration, pl.Binary))
        text = pl.col("group") if is_plain else pl.format("the group of row {}", "row")
        return self._crossing(
            rows, ["group"], pl.format("{} is in {} and in {}", text, "here", "there")
        )

    def _crossing(self, rows: pl.DataFrame, alike: list[str], example: pl.Expr) -> pl.DataFrame:
        """The sets of rows that are equal in these columns, and lie in several splits."""
        crossing = (
            rows.lazy()
            .group_by(*self.by, *alike)
            .agg(pl.min("row"), n_rows=pl.len(), low=pl.min("rank"), high=pl.max("rank"))
            .filter(pl.col("low") != pl.col("high"))
            .with_columns(whole=True)
            .group_by(self.within)
            .agg(pl.sum("n_rows"), pl.min("row"), pl.col("low", "high").min_by("row"))
            .collect()
        )
        if crossing.is_empty():
            return crossing.select(*self.within, "n_rows", "row", example=pl.lit(None, pl.String))
        first = rows.drop(self.within)[rows["row"].search_sorted(crossing["row"])]
        names = rows.lazy().group_by("rank").agg(there=pl.first("split").cast(pl.String)).collect()
        other = pl.when(pl.col("rank") == pl.col("low")).then("high").otherwise("low")
        return (
            crossing.hstack(first.drop("row"))
            .with_columns(rank=other, here=pl.col("split").cast(pl.String))
            .join(names, "rank")
            .select(*self.within, "n_rows", "row", example=example)
        )

    def _late_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        _refuse_nan(self.given["time"].name, rows["time"])
        split, time = [*self.by, "rank"], pl.col("time").to_physical()
        limit = pl.col("start").cum_min(reverse=True).shift(-1)
        overlapping = (
            rows.lazy()
            .group_by(split)
            .agg(start=time.min(), end=time.max())
            .sort("rank")
            .with_columns(limit=limit.over(self.by) if self.by else limit)
            .filter(pl.col("end") >= pl.col("limit"))
            .collect()
        )
        example = pl.format("row {} in {} is not before every later split", "row", "split")
        return (
            (rows if len(overlapping) else rows.clear())
            .lazy()
            .join(overlapping.lazy(), split, nulls_equal=True)
            .filter(time >= pl.col("limit"))
            .group_by(*self.within, "rank")
            .agg(pl.first("split").cast(pl.String), pl.min("row"), n_rows=pl.len())
            .select(*self.within, "n_rows", "row", example=example)
            .collect()
        )

    def _changed_rows(self, rows: pl.DataFrame, again: pl.DataFrame) -> pl.DataFrame:
        """The rows that a second collect does not have in the same split."""
        # Sums of floats differ between collects in their last bits, and that is no leak.
        columns = [*self.by, pl.col("split").cast(pl.String), *self.values]
        first, second = (
            read.select(columns).cast({pl.Float64: pl.Float32}).hash_rows()
            for read in (rows, again)
        )
        example = pl.format(
            "row {} in {} is not there at the next collect: collect the frame once",
            "row",
            pl.col("split").cast(pl.String),
        )
        changed = rows.filter(~first.is_in(second.implode()))
        return changed.select(*self.within, "row", n_rows=1, example=example)


def _refuse_nan(name: str, values: pl.Series) -> None:
    if values.dtype.is_float() and values.is_nan().any():
        raise refuse_nan(name)


def _may_cross(hashes: pl.Series, ranks: Array) -> pl.Series:
    """Whether a row of another split has much the same hash. Sorting tells that quickly."""
    bits = np.uint64(int(ranks.max(initial=0)).bit_length())
    packed = hashes.to_numpy() << bits
    np.bitwise_or(packed, ranks, out=packed, dtype=np.uint64, casting="unsafe")
    sort_each(packed, Segments.of_sizes([len(packed)]))

    def shared(block: slice) -> Array:
        earlier, later = packed[:-1][block], packed[1:][block]
        change = earlier ^ later
        found: Array = later[(change != 0) & (change >> bits == 0)] >> bits
        return found

    crossing = np.concatenate([packed[:0], *threaded(shared, blocks(len(packed) - 1, BLOCK))])
    if not len(crossing):
        return pl.repeat(False, len(hashes), eager=True)
    kept_bits: pl.Series = hashes & (2 ** (64 - int(bits)) - 1)
    return kept_bits.is_in(pl.Series(crossing).implode())
