"""Scores and labels sorted together as one 64-bit integer each.

Sorting integers in place is several times quicker than finding a permutation. A key is the
score's bits, turned so that higher scores come first, with the label in the lowest bit.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import blocks, for_blocks, threaded

_MAGNITUDE = np.int64(2**63 - 1)
_WIDEST = 2**62 - 1
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Packing:
    """A map from scores to 63 bits that reverses their order, and its inverse.

    Without negative scores the sign bit is free. With them, the tiny magnitudes that do not occur
    are cut out: `floor` is the magnitude that is moved to 0.
    """

    floor: int | None

    @classmethod
    def suited_to(cls, scores: Array) -> "Packing | None":
        """None if the scores take both signs and span over 300 orders of magnitude."""
        if not len(scores) or (lowest := scores.min()) >= 0:
            return cls(None)
        floor = max(int(np.float64(max(-lowest, scores.max())).view(np.int64)) - _WIDEST, 0)
        cut = np.int64(floor).view(np.float64)

        def loses_some(block: slice) -> bool:
            return bool(scores[block][np.abs(scores[block]) <= cut].any())

        return None if any(threaded(loses_some, blocks(len(scores), _BLOCK))) else cls(floor)

    def pack(self, scores: Array, labels: Array) -> Array:
        keys = np.empty(len(scores), np.int64)

        def fill(block: slice) -> None:
            bits, out = scores[block].view(np.int64), keys[block]
            np.bitwise_and(bits, _MAGNITUDE, out=out)
            if self.floor is None:
                np.subtract(_WIDEST, out, out=out)
            else:
                np.minimum(self.floor - out, 0, out=out)
                out *= (bits >> 63) | 1
            out <<= 1
            out |= labels[block]

        list(threaded(fill, blocks(len(scores), _BLOCK)))
        return keys

    def scores(self, ranks: Array) -> Array:
        """The scores of keys whose label bit has been shifted out."""
        if self.floor is None:
            return np.subtract(_WIDEST, ranks).view(np.float64)
        magnitudes: Array = (np.abs(ranks) + self.floor).view(np.float64)
        return magnitudes * -np.sign(ranks)


def sort_each(keys: Array, groups: Segments) -> None:
    """Sort every group in place."""
    threads = pl.thread_pool_size() if len(keys) > _BLOCK else 1
    pieces = [(start, stop) for start, stop in groups.bounds() if stop - start > 1]
    while 0 < len(pieces) < threads:
        pieces = [
            half for halves in threaded(lambda p: _halve(keys, *p), pieces) for half in halves
        ]

    def sort(share: list[tuple[int, int]]) -> None:
        for start, stop in share:
            keys[start:stop].sort()

    list(threaded(sort, [pieces[first::threads] for first in range(threads)]))


def ordering(values: Array, groups: Segments, *, descending: bool = False) -> tuple[Array, Array]:
    """The positions that sort each group of Float64 values, and the values in that order.

    A key is a value's leading bits, with its position in the others. The few values that those
    bits do not tell apart are put right afterwards.
    """
    keys, low = np.empty(len(values), np.int64), (1 << len(values).bit_length()) - 1
    pieces = blocks(len(values), _BLOCK)

    def fill(block: slice) -> None:
        bits = (0.0 - values[block] if descending else values[block] + 0.0).view(np.int64)
        bits ^= (bits >> 63) & _MAGNITUDE
        np.bitwise_or(bits & ~low, np.arange(block.start, block.stop), out=keys[block])

    list(threaded(fill, pieces))
    sort_each(keys, groups)
    order = np.empty_like(keys)
    for_blocks(lambda block: np.bitwise_and(keys[block], low, out=order[block]), len(keys))
    ordered = gathered(values, order)
    falls = np.zeros(len(values), bool)
    (np.greater if descending else np.less)(ordered[1:], ordered[:-1], out=falls[:-1])
    falls[groups.lasts] = False
    if falls.any():
        places, run = _runs_around(np.flatnonzero(falls), keys, low, groups)
        mended = places[np.lexsort((-ordered[places] if descending else ordered[places], run))]
        order[places], ordered[places] = order[mended], ordered[mended]
    return order, ordered


def _runs_around(found: Array, keys: Array, low: int, groups: Segments) -> tuple[Array, Array]:
    """The places of the sorted keys whose leading bits equal those at `found`, and their run."""
    if len(groups) == 1:
        leading = np.unique(keys[found] & ~low)
        starts, stops = (
            np.searchsorted(keys, leading),
            np.searchsorted(keys, leading | low, "right"),
        )
    else:
        ends = np.append(keys[1:] ^ keys[:-1], -1) & ~low != 0
        ends[groups.lasts] = True
        edges = np.append(0, np.flatnonzero(ends) + 1)
        run = np.unique(np.searchsorted(edges, found, "right"))
        starts, stops = edges[run - 1], edges[run]
    runs = Segments.of_sizes(stops - starts)
    return np.arange(len(runs.ids)) + (starts - runs.starts)[runs.ids], runs.ids


def gathered(values: Array, positions: Array) -> Array:
    """`values[positions]`, on all threads."""
    result = np.empty(len(positions), values.dtype)
    for_blocks(lambda at: values.take(positions[at], out=result[at], mode="clip"), len(positions))
    return result


def _halve(keys: Array, start: int, stop: int) -> list[tuple[int, int]]:
    middle = (start + stop) // 2
    if stop - start > 1:
        keys[start:stop].partition(middle - start)
    return [(start, middle), (middle, stop)]


def unpack(keys: Array, groups: Segments) -> tuple[Array, Array]:
    """Shift the labels out of sorted keys. Returns them, and which rows end a run of ties."""
    labels, ends = np.empty(len(keys), bool), np.ones(len(keys), bool)

    def split(block: slice) -> None:
        np.bitwise_and(keys[block], 1, out=labels[block], casting="unsafe")
        keys[block] >>= 1

    list(threaded(split, blocks(len(keys), _BLOCK)))
    np.not_equal(keys[1:], keys[:-1], out=ends[:-1])
    ends[groups.lasts] = True
    return labels, ends
