"""Reading a lazy plan for a split: once, and in the order that random folds follow."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from polars_mleval.inputs.columns import named
from polars_mleval.inputs.source import Frame
from polars_mleval.splitting.stability import FixedSource, hashed_keys
from polars_mleval.splitting.stability import is_stable as is_stable

_BATCH = 1 << 18
_KEPT, _KEPT_UNORDERED = "kept rows", "kept rows of no order"

# After these steps, random folds follow the rows' values and not their positions, so that they are
# the same in every process. This is no test of safety, but part of what a seed means: never change
# which plans it matches.
_UNORDERED_STEP = re.compile(
    rf"^ *(\w+\[maintain_order: false|UNPIVOT |(?!ASOF)[A-Z]+ JOIN:|PYTHON\[{_KEPT_UNORDERED}\])",
    re.MULTILINE,
)

# Where only a sort follows, polars lets a scan's batches arrive in any order, which reorders ties.
_ORDERED_SCANS = pl.QueryOptFlags(check_order_observe=False)


def fold_order(frame: Frame) -> pl.Expr | None:
    """The rows' positions in the order that random folds follow, or None for their own order."""
    if isinstance(frame, pl.DataFrame):
        return None
    by_content = pl.struct(pl.exclude(pl.Object)).arg_sort() if _is_unordered(frame) else None
    keys = [named(name) for name in hashed_keys(frame)]
    if not keys:
        return by_content
    # Neither the position nor a row index repeats here, unless polars found the keys sorted and
    # used no hash table.
    is_sorted = keys[0].drop_nulls().is_sorted() | keys[0].drop_nulls().is_sorted(descending=True)
    as_given = (
        pl.int_range(pl.len(), dtype=pl.get_index_type()) if by_content is None else by_content
    )
    return pl.when(is_sorted).then(as_given).otherwise(pl.struct(keys).arg_sort())


def _is_unordered(frame: pl.LazyFrame) -> bool:
    return bool(_UNORDERED_STEP.search(frame.explain(optimized=False)))


def read_in_fold_order(frame: Frame, **exprs: pl.Expr) -> pl.DataFrame:
    """`frame.select(**exprs)`, read once, with its rows in the order that random folds follow."""
    selected = frame.lazy().select(**exprs)
    if (order := fold_order(frame)) is not None:
        rows = pl.struct(expr.alias(name) for name, expr in exprs.items())
        selected = frame.lazy().select(rows.gather(order).alias("rows")).unnest("rows")
    return selected.collect(engine="in-memory", optimizations=_ORDERED_SCANS)


def kept(
    frame: pl.LazyFrame,
    split: Callable[[pl.DataFrame], pl.DataFrame],
    schema: pl.Schema,
    *,
    is_ranked: bool,
) -> pl.LazyFrame:
    """A plan that reads and splits the frame at its first collect, and then gives those rows."""
    source = _KeptRows(lambda: split(frame.collect(optimizations=_ORDERED_SCANS)))
    # The name tells a later split of these rows that their order differs from run to run.
    name = _KEPT_UNORDERED if is_ranked or _is_unordered(frame) else _KEPT
    return register_io_source(source, schema=schema, is_pure=True, explain_name=name)


class _KeptRows(FixedSource):
    def __init__(self, read: Callable[[], pl.DataFrame]) -> None:
        self._read = read
        self._first: dict[str, pl.DataFrame] = {}

    def rows(self) -> pl.DataFrame:
        # Collects that start together may each read, and all use the first to finish. A lock could
        # deadlock, as those that wait would hold the threads of polars that the reader needs.
        if not self._first:
            self._first.setdefault("rows", self._read())
        return self._first["rows"]

    def __getstate__(self) -> dict[str, Any]:
        # A copy in another process must give these rows too, and not read its own.
        return {"_first": {"rows": self.rows()}}

    def __call__(
        self,
        columns: list[str] | None,
        predicate: pl.Expr | None,
        n_rows: int | None,
        batch_size: int | None,
    ) -> Iterator[pl.DataFrame]:
        rows = self.rows()[:n_rows]
        for start in range(0, max(len(rows), 1), _BATCH):
            batch = rows.slice(start, _BATCH).lazy()
            if predicate is not None:
                batch = batch.filter(predicate)
            if columns is not None:
                batch = batch.select(map(named, columns))
            yield batch.collect(engine="in-memory")
