"""Parts that follow from a row's key and the seed alone.

This is a stored format: users rely on a key keeping its part for ever, so nothing here may change
its result. docs/splitting.md states it in full.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import WIDE_INTEGER, Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.splitting.assignment import part_type
from polars_mleval.splitting.shuffling import BLOCK, splitmix64, stream

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}
_SPACES = " \t\r\n"


def id_column(columns: Sequence[Column]) -> Column:
    """The columns of a key as one struct of integers and text, null where any of them is."""
    if not columns:
        raise MlevalError("`id=` needs at least one column.")
    fields = {str(index): _as_key(column) for index, column in enumerate(columns)}
    key = pl.struct(field.expr.alias(name) for name, field in fields.items())
    is_known = pl.all_horizontal(column.expr.is_not_null() for column in columns)
    return Column(
        " and ".join(column.name for column in columns),
        pl.when(is_known).then(key),
        pl.Struct({name: field.dtype for name, field in fields.items()}),
    )


def _as_key(column: Column) -> Column:
    name, expr, dtype = column.name, column.expr, column.dtype
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        return column
    if isinstance(dtype, pl.Datetime):
        ticks = expr.to_physical().cast(WIDE_INTEGER)
        return Column(name, (ticks * _NANOSECONDS[dtype.time_unit]).cast(pl.String), pl.String())
    is_whole = dtype.is_integer() or (isinstance(dtype, pl.Decimal) and dtype.scale == 0)
    if is_whole or is_text(dtype) or dtype in (pl.Date, pl.Null):
        return Column(name, expr.cast(pl.String), pl.String())
    remedy = "Pass its columns as a list." if dtype == pl.Struct else "Convert it to one of those."
    if dtype.is_numeric() or dtype == pl.Boolean:
        remedy = f"If its values are whole, pass `id=pl.col({name!r}).cast(pl.Int64)`."
    if dtype == pl.Binary:
        remedy = f"Pass `id=pl.col({name!r}).bin.encode('hex')`."
    raise MlevalError(
        f"Column {shown(name)} is {dtype}, but `id=` takes integers, text, dates and datetimes. "
        + remedy
    )


def fingerprints(keys: pl.Series) -> Array:
    """64 bits for each value of an `id_column`. Those of a null mean nothing."""
    fields, found = keys.struct.unnest(), np.empty(len(keys), np.uint64)

    def fill(block: slice) -> None:
        state: int | Array = 0
        for values in fields[block]:
            state = splitmix64(state, _numbers(values))
        found[block] = state

    list(threaded(fill, blocks(len(keys), BLOCK)))
    return found


def _numbers(values: pl.Series) -> Array:
    """An integer's own 64 bits, also where text spells it, and a digest of any other text."""
    if values.dtype.is_integer():
        return values.fill_null(0).to_numpy().astype(np.uint64)
    text = values.fill_null("0").str.strip_chars(_SPACES)
    whole = text.cast(WIDE_INTEGER, strict=False)
    if whole.null_count() == len(text):
        return _digests(text)
    is_number = whole.is_between(-(2**63), 2**64 - 1).fill_null(False)
    numbers = whole.fill_null(0).cast(pl.UInt64, wrap_numerical=True).to_numpy(writable=True)
    if not is_number.all():
        numbers[~is_number.to_numpy()] = _digests(text.filter(~is_number))
    return numbers


def _digests(text: pl.Series) -> Array:
    """The length in bytes plus, for each 8-byte word j, output j of the stream it starts."""
    lengths = text.str.len_bytes().to_numpy().astype(np.int64)
    joined = text.str.join("").cast(pl.Binary).item() + bytes(8)
    # The word that starts at each byte.
    words_at = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    each = Segments.of_sizes(np.maximum((lengths + 7) >> 3, 1))
    index = np.arange(each.offsets[-1]) - np.repeat(each.starts, each.sizes)
    words = words_at[np.repeat(np.cumsum(lengths) - lengths, each.sizes) + 8 * index]
    # A text's last word runs into the next text.
    masks = np.array([(1 << 8 * used) - 1 for used in range(9)], np.uint64)
    words[each.offsets[1:] - 1] &= masks[lengths - 8 * (each.sizes - 1)]
    sums: Array = np.add.reduceat(splitmix64(words, index), each.starts)
    sums += lengths.view(np.uint64)
    return sums


def by_id(prints: Array, state: int, shares: Array, *, is_holdout: bool) -> Array:
    """The part of each fingerprint."""
    # Folds must not depend on the holdout of the same seed, or its training rows would miss some.
    state = stream(state, 0 if is_holdout else len(shares))
    # The test set takes the lowest draws, so it keeps its rows when it grows or gains a neighbour.
    cuts = np.cumsum(np.rint(shares[:0:-1] * 2**32)).astype(np.uint64)
    parts = np.zeros(len(prints), part_type(shares))

    def fill(block: slice) -> None:
        draws = splitmix64(state, prints[block]) >> np.uint64(32)
        if is_holdout:
            for cut in cuts:
                parts[block] += draws < cut
        else:
            parts[block] = draws * np.uint64(len(shares)) >> np.uint64(32)

    list(threaded(fill, blocks(len(prints), BLOCK)))
    return parts
