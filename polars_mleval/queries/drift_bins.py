"""The bins of `drift`: their edges from the reference, and any frame's rows counted in them.

Frames here have the columns "value 0", "value 1", ... and the `SUMS` unless each is 1.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.inference.stability import MISSING
from polars_mleval.inputs.columns import batches
from polars_mleval.inputs.keys import dense
from polars_mleval.inputs.source import Frame
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import threaded

SUMS = ("count", "mass", "squares")
# The "column" of a tally that counts each group's rows.
ALL_ROWS = "all rows"
# Rarer levels share a bin.
_MOST_LEVELS = 500
# How many ranges a column too long to hold is cut into, in search of its quantiles.
_GRID = 4_000
_BATCH = 1 << 19
# A value is taken for a level only if values recur about this often.
_ROWS_PER_LEVEL = 10


def reference_edges(rows: Frame, names: Sequence[str], size: int, bins: int) -> Iterable[Array]:
    if isinstance(rows, pl.LazyFrame):
        return [Distribution.of_scan(rows, name, size, bins).edges(bins) for name in names]
    columns = [rows[name].to_numpy() for name in names]
    if "mass" in rows:
        sizes = rows["count"].to_numpy(), rows["mass"].to_numpy()
        return threaded(lambda values: Distribution.of(values, *sizes).edges(bins), columns)
    return threaded(lambda values: Distribution.of_plain(values).edges(bins), columns)


@dataclass(frozen=True, eq=False)
class Distribution:
    """A column's finite values in order, with the running number of rows that they stand for."""

    values: Array
    # None where each value is one row.
    running: Array | None = None

    @classmethod
    def of_plain(cls, values: Array) -> "Distribution":
        values = np.sort(values)
        first = np.searchsorted(values, -np.inf, "right")
        return cls(values[first : np.searchsorted(values, np.inf)])

    @classmethod
    def of(cls, values: Array, count: Array, mass: Array) -> "Distribution":
        kept = np.flatnonzero(np.isfinite(values) & (mass > 0))
        kept = kept[np.argsort(values[kept])]
        running = np.cumsum(mass[kept])
        return cls(values[kept], running * count[kept].sum() / running[-1:])

    @classmethod
    def of_scan(cls, rows: pl.LazyFrame, name: str, size: int, bins: int) -> "Distribution":
        """The same quantiles in little memory: only the values near them are kept apart."""
        rows = rows.select(name, pl.col("^(count|mass)$")).filter(pl.col(name).is_finite())
        if "mass" in rows.collect_schema():
            rows = rows.filter(pl.col("mass") > 0)
        step = max(size // _GRID, 1)
        sample = [batch[name].to_numpy()[::step].copy() for batch in batches(rows, _BATCH)]
        tops = np.unique(np.concatenate([*sample, [np.finfo(float).max]]))
        sums = np.zeros((2, len(tops)))
        for values, sizes in map(_in_order, batches(rows, _BATCH)):
            sums += _ranges(values, tops).sum(sizes)
        is_near = np.full(len(tops), len(tops) <= bins + 1)
        if sums.any():
            is_near |= np.isin(tops, cls.of(tops, *sums).around_quantiles(bins)[:2])
        parts = [np.vstack([tops, sums])[:, ~is_near]]
        for values, sizes in map(_in_order, batches(rows, _BATCH)):
            near = np.repeat(is_near, _ranges(values, tops).sizes)
            distinct = np.unique(values[near])
            parts.append(np.vstack([distinct, _ranges(values[near], distinct).sum(sizes[:, near])]))
        return cls.of(*np.hstack(parts))

    @property
    def size(self) -> int:
        if self.running is None or not len(self.values):
            return len(self.values)
        return round(float(self.running[-1]))

    def around_quantiles(self, bins: int) -> tuple[Array, Array, Array]:
        """The values on either side of each quantile, and how far it lies between them."""
        whole, part = np.divmod((self.size - 1) * np.arange(1, bins), bins)
        ranks = np.stack([whole, whole + (part > 0)])
        if self.running is not None:
            ranks = np.searchsorted(self.running, ranks + 0.5)
        return self.values[ranks[0]], self.values[ranks[1]], part / bins

    def edges(self, bins: int) -> Array:
        """Each bin's highest value. A level, or a value that fills a bin, has its own."""
        if not self.size:
            return self.values
        changes = self.values[1:] != self.values[:-1]
        if np.count_nonzero(changes) < min(bins, self.size // _ROWS_PER_LEVEL):
            quantiles = alone = np.unique(self.values)
        else:
            below, above, part = self.around_quantiles(bins)
            quantiles = below + part * (above - below)
            alone = quantiles[1:][quantiles[1:] == quantiles[:-1]]
        return np.union1d(quantiles, np.nextafter(alone, -np.inf))


def _in_order(batch: pl.DataFrame) -> tuple[Array, Array]:
    """The first column's values in order, and the count and the mass of each."""
    values = batch.to_series().to_numpy()
    if "mass" not in batch:
        return np.sort(values), np.broadcast_to(1.0, (2, len(values)))
    order = np.argsort(values)
    return values[order], batch.select("count", "mass").to_numpy().T[:, order]


def _ranges(values: Array, tops: Array) -> Segments:
    """Where the ordered values up to each of the tops lie."""
    return Segments(np.concatenate([[0], np.searchsorted(values, tops, "right")]))


def tallied(rows: Frame, keys: Sequence[str], edges: Mapping[str, Array | None]) -> pl.DataFrame:
    """The `SUMS` by keys, "column" and "bin". A column without edges has a "level" instead."""
    numeric = {name: own for name, own in edges.items() if own is not None}

    def of_batch(batch: pl.DataFrame) -> pl.DataFrame:
        cells, cell = _cells(batch, keys)

        sums = {total: batch[total].to_numpy() for total in SUMS if total in batch}
        # Only NumPy runs on the threads: polars would wait there for the thread that waits here.
        columns = [(batch[name].to_numpy(), own) for name, own in numeric.items()]
        each = threaded(lambda column: _by_bin(_codes(*column), cell, sums), columns)
        binned = dict(zip(numeric, each, strict=True))
        binned[ALL_ROWS] = _by_bin(np.zeros(len(batch), np.uint8), cell, sums)
        names = [ALL_ROWS, *edges]
        parts = [
            _with_keys(*binned[name], cells) if name in binned else _by_level(batch, keys, name)
            for name in names
        ]
        place = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        column = pl.Series("column", names, pl.Enum(names))[place]
        return pl.concat(parts, how="diagonal").hstack([column])

    if isinstance(rows, pl.DataFrame):
        return of_batch(rows)
    schema = of_batch(pl.DataFrame(schema=rows.collect_schema())).schema
    batches = rows.map_batches(of_batch, schema=schema, streamable=True)
    cell = [name for name in schema if name not in SUMS]
    return batches.group_by(cell).agg(pl.col(SUMS).sum()).collect(engine="streaming")


def _cells(batch: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, Array | None]:
    """The distinct keys, and each row's place among them."""
    if not keys:
        return pl.DataFrame(), None
    numbered = batch.select(keys).with_row_index("row")
    first = numbered.select(pl.first("row").over(keys)).to_series().to_numpy()
    return batch.select(keys).filter(first == np.arange(len(batch))), dense(first)[0]


def _by_level(batch: pl.DataFrame, keys: Sequence[str], name: str) -> pl.DataFrame:
    sums = [(pl.sum(total) if "mass" in batch else pl.len()).alias(total) for total in SUMS]
    counted = batch.group_by(*keys, level=name).agg(sums)
    return counted.cast({"level": pl.String, **dict.fromkeys(SUMS, pl.Float64)})


def _codes(values: Array, edges: Array) -> Array:
    """Each value's bin. A few comparisons are several times quicker than a binary search."""
    codes = (~np.isnan(values)).view(np.uint8)
    for edge in edges:
        codes += (values > edge).view(np.uint8)
    return codes


def _by_bin(
    codes: Array, cell: Array | None, sums: Mapping[str, Array]
) -> tuple[Array, dict[str, Array]]:
    """For each cell and bin that has rows: the cell, and the columns "bin" and `SUMS`."""
    bins = int(codes.max(initial=0)) + 1
    slots = codes if cell is None else cell * bins + codes
    rows = np.bincount(slots)
    filled = np.flatnonzero(rows)
    totals = {total: np.bincount(slots, sums[total]) if sums else rows for total in SUMS}
    columns = {total: summed[filled].astype(np.float64) for total, summed in totals.items()}
    return filled // bins, {"bin": filled % bins, **columns}


def _with_keys(cell: Array, columns: Mapping[str, Array], cells: pl.DataFrame) -> pl.DataFrame:
    return cells[cell].hstack(pl.DataFrame(columns)) if cells.width else pl.DataFrame(columns)


def with_level_bins(new: pl.DataFrame, old: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Both tallies of a text column with a "bin" for each level, and how many bins there are."""
    # Both sides choose the levels, or those that the reference lacks by chance would look new.
    sizes = pl.concat([side.select("level", "count") for side in (new, old)]).drop_nulls()
    ranked = sizes.group_by("level").sum().sort("count", "level", descending=[True, False])
    levels, level = ranked["level"].head(_MOST_LEVELS), pl.col("level")
    own = level.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64)
    place = pl.when(level.is_null()).then(MISSING).otherwise(1 + own.fill_null(len(levels)))
    return new.with_columns(bin=place), old.with_columns(bin=place), len(levels) + 2
