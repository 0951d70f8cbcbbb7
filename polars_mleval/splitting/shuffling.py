"""Random order from a mixer of our own, so that a seed means the same everywhere and always."""

import numpy as np

from polars_mleval.kernels.segments import Array, Segments, grouping
from polars_mleval.kernels.sorting import sort_each
from polars_mleval.kernels.threads import blocks, threaded

# So many rows at a time stay in the processor's cache.
BLOCK = 1 << 17
_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def splitmix64(state: int | Array, positions: Array) -> Array:
    """The outputs at these positions, counted from 0, of SplitMix64 started at `state`."""
    bits = positions.astype(np.uint64)
    bits += np.uint64(1)
    bits *= _GAMMA
    bits += np.asarray(state, np.uint64)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def stream(seed: int, index: int) -> int:
    """The state for one of a seed's independent streams, such as one repeat of its folds."""
    return int(splitmix64(seed, np.array([index]))[0])


def random_order(keys: Array) -> Array:
    """The positions that sort random keys by their high bits, and then by position."""
    packed = _packed(keys, np.arange(len(keys)), len(keys))
    packed.sort()
    return _unpacked(packed)


def stratified_order(strata: Array | None, rows: Array | range, state: int | None) -> Array:
    """The rows' positions, stratum by stratum, and within each in `random_order`.

    A row's key is the output of the stream `state` at its row number. Without a stream, the rows
    keep their order. Only the result, of 8 bytes per row, is ever held whole.
    """
    size, pieces = len(rows), blocks(len(rows), BLOCK)
    counts = np.array(
        [[block.stop - block.start] for block in pieces]
        if strata is None
        else _counts(strata, pieces)
    )
    each = Segments.of_sizes(counts.sum(axis=0))
    # Where each block's rows of each stratum go.
    targets = each.starts + np.cumsum(counts, axis=0) - counts
    packed = np.empty(size, np.uint64)

    def keys_at(positions: Array) -> Array:
        if state is None:
            return positions
        numbers = positions if isinstance(rows, range) else rows[positions]
        return _packed(splitmix64(state, numbers), positions, size)

    def fill(index: int) -> None:
        block = pieces[index]
        if strata is None:
            packed[block] = keys_at(np.arange(block.start, block.stop))
            return
        order, own = grouping(strata[block], len(each))
        keys = keys_at(order + block.start)
        for stratum in np.flatnonzero(own.sizes).tolist():
            start, stop = own.offsets[stratum : stratum + 2]
            packed[targets[index, stratum] :][: stop - start] = keys[start:stop]

    list(threaded(fill, range(len(pieces))))
    if state is not None:
        sort_each(packed, each)
    return _unpacked(packed)


def _counts(strata: Array, pieces: list[slice]) -> list[Array]:
    width = int(strata.max()) + 1
    return list(threaded(lambda block: np.bincount(strata[block], minlength=width), pieces))


def _packed(keys: Array, positions: Array, size: int) -> Array:
    """The keys with their low bits replaced by their positions."""
    packed: Array = keys & ~np.uint64((1 << size.bit_length()) - 1)
    packed |= positions.view(np.uint64)
    return packed


def _unpacked(packed: Array) -> Array:
    packed &= np.uint64((1 << len(packed).bit_length()) - 1)
    return packed.view(np.int64)
