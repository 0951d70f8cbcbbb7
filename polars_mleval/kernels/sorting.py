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


def sorted_runs(scores: Array, groups: Segments) -> tuple[Array, Array]:
    """The order from each group's highest Float64 score down, and which rows end a run of ties.

    A key is a score's leading bits, with its position in the others. The few scores that those
    bits do not tell apart are put right afterwards.
    """
    size, low = len(scores), (1 << len(scores).bit_length()) - 1
    keys, ends = np.empty(size, np.int64), np.ones(size, bool)

    def fill(block: slice) -> None:
        bits = (0.0 - scores[block]).view(np.int64)
        bits ^= (bits >> 63) & _MAGNITUDE
        np.bitwise_or(bits & ~low, np.arange(block.start, block.stop), out=keys[block])

    def compare(block: slice) -> None:
        change = (keys[:-1][block] ^ keys[1:][block]).view(np.uint64)
        np.greater(change, low, out=ends[block])

    for_blocks(fill, size)
    sort_each(keys, groups)
    for_blocks(compare, size - 1)
    ends[groups.lasts] = True
    order = np.bitwise_and(keys, low, out=keys)
    if not ends.all():
        _settle(scores, order, ends)
    return order, ends


def _settle(scores: Array, order: Array, ends: Array) -> None:
    """Sort and divide, in place, the runs of rows whose leading bits are equal."""
    in_run = ~ends
    in_run[1:] |= ~ends[:-1]
    places = np.flatnonzero(in_run) if 2 * np.count_nonzero(in_run) < len(ends) else slice(None)
    rows, closes = order[places], ends[places]
    values = gathered(scores, rows)
    if len(rises := np.flatnonzero((values[1:] > values[:-1]) & ~closes[:-1])):
        edges = np.append(0, np.flatnonzero(closes) + 1)
        after = np.searchsorted(edges, rises, "right")
        after = after[np.diff(after, prepend=0) > 0]
        runs = Segments.of_sizes(edges[after] - edges[after - 1])
        spots = np.arange(len(runs.ids)) + (edges[after - 1] - runs.starts)[runs.ids]
        mended = spots[np.lexsort((-values[spots], runs.ids))]
        rows[spots], values[spots] = rows[mended], values[mended]
        order[places] = rows
    closes[:-1] |= values[1:] != values[:-1]
    ends[places] = closes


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
