"""The columns that constrain a split, as integers in the order of their values; -1 for a null."""

import numpy as np
import polars as pl

from polars_mleval.inputs import keys, labels
from polars_mleval.inputs.errors import shown
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import blocks, threaded, threaded_with_polars
from polars_mleval.splitting.shuffling import BLOCK

# A number with more distinct values than this is a measurement, and is stratified by deciles.
_MOST_NUMERIC_CLASSES = 20


def strata(name: str, values: pl.Series) -> Array:
    """Each row's class, or the decile of its measurement."""
    if is_text(values.dtype):
        return _classes(name, values)
    codes = ranks(name, values)
    distinct = int(codes.max(initial=-1)) + 1
    is_measured = values.dtype.is_numeric() or values.dtype.is_temporal()
    if is_measured and distinct > _MOST_NUMERIC_CLASSES:
        counts = np.bincount(codes[codes >= 0] if values.has_nulls() else codes)
        deciles = (2 * np.cumsum(counts) - counts) * 5 // counts.sum()
        # A crowded value can leave a decile empty.
        return np.append(keys.dense(deciles)[0], -1).astype(np.int8)[codes]
    labels.check_class_count(name, distinct, labels.MAX_DENSE_CLASSES)
    return codes


def _classes(name: str, text: pl.Series) -> Array:
    # Polars runs a method of a Series on one thread.
    pieces = blocks(max(len(text), 1), 8 * BLOCK)
    each = list(threaded_with_polars(lambda block: keys.levels_of(text[block]), pieces))
    seen = labels.distinct_labels(
        name, pl.Series([own for levels, _ in each for own in levels], dtype=pl.String)
    )
    labels.check_spelling(shown(name), seen, labels.declared_labels([text.dtype]))
    labels.check_class_count(name, len(seen), labels.MAX_DENSE_CLASSES)
    places, kind = {label: at for at, label in enumerate(seen)}, np.min_scalar_type(-len(seen) - 1)
    tables = (np.array([*map(places.__getitem__, levels), -1], kind) for levels, _ in each)
    return np.concatenate([table.take(own) for table, (_, own) in zip(tables, each, strict=True)])


def groups(name: str, values: pl.Series) -> Array:
    return keys.identities(name, values) if is_text(values.dtype) else ranks(name, values)


def ranks(name: str, values: pl.Series) -> Array:
    """`keys.ranks`. Integers of a narrow range are looked up in a table of the smallest type."""
    if values.dtype == pl.Boolean:
        values = values.cast(pl.Int8)
    elif values.dtype.is_temporal() or isinstance(values.dtype, pl.Enum):
        values = values.to_physical()
    if not values.dtype.is_integer() or values.has_nulls() or values.is_empty():
        return keys.ranks(name, values)
    low, high = int(values.min()), int(values.max())  # type: ignore[arg-type]
    if high - low > len(values) or max(-low, high) >= 2**63:
        return keys.ranks(name, values)
    if low == 0 and high <= 1:
        return values.cast(pl.Int8).to_numpy()
    pieces, is_present = blocks(len(values), BLOCK), np.zeros(high - low + 1, bool)

    def offsets(block: slice) -> Array:
        return np.asarray(values[block].cast(pl.Int64).to_numpy() - low)

    list(threaded(lambda block: is_present.put(offsets(block), True), pieces))
    table = np.cumsum(is_present) - 1
    table = table.astype(np.min_scalar_type(-int(table[-1]) - 2))
    codes = np.empty(len(values), table.dtype)
    list(threaded(lambda block: table.take(offsets(block), out=codes[block]), pieces))
    return codes
