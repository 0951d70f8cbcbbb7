"""Arithmetic on all groups at once.

Groups are consecutive runs along an array's last axis. Any leading axis holds bootstrap
resamples, so that one formula serves one group, many groups and many resamples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.threads import BLOCK, blocks, for_blocks

Array: TypeAlias = NDArray[Any]

# BLAS takes a short product on the calling thread, where its own threads would fight ours. NumPy
# lets other threads run only during a call that has over 500 of them.
_SHORT_PRODUCT = 256
_SHORT_SEGMENT = 100


@dataclass(frozen=True, eq=False)
class Segments:
    offsets: Array

    @classmethod
    def of_sizes(cls, sizes: Array | list[int]) -> "Segments":
        return cls(np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @classmethod
    def of_sorted(cls, ids: Array, count: int) -> "Segments":
        return cls(np.searchsorted(ids, np.arange(count + 1, dtype=ids.dtype)))

    @classmethod
    def singles(cls, count: int) -> "Segments":
        return cls(np.arange(count + 1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def starts(self) -> Array:
        return self.offsets[:-1]

    @cached_property
    def ids(self) -> Array:
        """Each element's segment."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def lasts(self) -> Array:
        """The position of the last element of each segment that has any."""
        return self.offsets[1:][self.sizes > 0] - 1

    def bounds(self) -> list[tuple[int, int]]:
        return list(pairwise(self.offsets.tolist()))

    def keeping(self, positions: Array) -> "Segments":
        """The segments of the elements at these ascending positions."""
        return Segments(np.searchsorted(positions, self.offsets))

    def within(self, block: slice) -> tuple[slice, "Segments"]:
        """Which segments a block of one or more elements reaches, and where they lie in it."""
        if len(self) == 1:
            return slice(0, 1), Segments(np.array([0, block.stop - block.start]))
        first, last = np.searchsorted(self.offsets, [block.start, block.stop - 1], "right") - 1
        offsets = self.offsets[first : last + 2].clip(block.start, block.stop) - block.start
        return slice(first, last + 1), Segments(offsets)

    def spread(self, values: Array) -> Array:
        """Each segment's value for each of its elements, or a shape that broadcasts to that."""
        return values if len(self) == 1 else np.repeat(values, self.sizes, axis=-1)

    def sum(self, values: Array) -> Array:
        if len(self) == 1 and values.ndim == 1:
            total = (
                np.count_nonzero(values) if values.dtype == bool else values.sum(dtype=np.float64)
            )
            return np.array([total], np.float64)
        return self._reduce(np.add, values, 0.0)

    def dot(self, left: Array, right: Array) -> Array:
        """The sum of the products in each segment."""
        if len(self) == left.ndim == 1 and left.shape == right.shape:
            return np.array([dot(left, right)])
        return self.sum(left * right)

    def sums_of(self, terms: Callable[[slice], Sequence[Array]]) -> Array:
        """Each term's `sum`, where `terms` computes them for a range of the elements.

        It goes by blocks that fit the cache, on threads.
        """
        size = int(self.offsets[-1])
        if size <= BLOCK:
            return np.array([self.sum(term) for term in terms(slice(0, size))])

        def of_block(at: slice) -> tuple[slice, list[Array]]:
            segments, within = self.within(at)
            return segments, [within.sum(term) for term in terms(at)]

        found = for_blocks(of_block, size)
        sums = np.zeros((len(found[0][1]), len(self)))
        for segments, own in found:
            sums[:, segments] += own
        return sums

    def max(self, values: Array) -> Array:
        return self._reduce(np.maximum, values, -np.inf)

    def min(self, values: Array) -> Array:
        return self._reduce(np.minimum, values, np.inf)

    def _reduce(self, operation: np.ufunc, values: Array, empty: float) -> Array:
        result = np.full((*values.shape[:-1], len(self)), empty)
        filled = self.sizes > 0
        if values.shape[-1]:
            starts = self.starts[filled]
            result[..., filled] = operation.reduceat(values, starts, axis=-1, dtype=np.float64)
        return result

    def cumsum(self, values: Array) -> Array:
        if len(self) == 1:
            return np.cumsum(values, axis=-1)
        # One running sum less each segment's start would let a heavy group swamp a light one.
        # So long segments go one at a time, and short ones all together, a place at a time.
        running = values.astype(np.result_type(values, np.int64))
        is_long, stops = self.sizes > min(len(self) // 3, _SHORT_SEGMENT), self.offsets[1:]
        for start, stop in zip(self.starts[is_long].tolist(), stops[is_long].tolist(), strict=True):
            np.add.accumulate(running[start:stop], out=running[start:stop])
        places, stops = self.starts[~is_long] + 1, stops[~is_long]
        while len(going := np.flatnonzero(places < stops)):
            places, stops = places[going], stops[going]
            running[places] += running[places - 1]
            places += 1
        return running

    def from_here_on(self, values: Array) -> Array:
        """For each element, the sum of it and the later ones in its segment."""
        return np.asarray(self.spread(self.sum(values)) - self.cumsum(values) + values)

    def last(self, values: Array) -> Array:
        """Each segment's last value, or 0."""
        result = np.zeros((*values.shape[:-1], len(self)), values.dtype)
        result[..., self.sizes > 0] = values[..., self.lasts]
        return result

    def increments(self, running: Array) -> Array:
        """The inverse of `cumsum`."""
        result = np.empty_like(running)
        np.subtract(running[..., 1:], running[..., :-1], out=result[..., 1:])
        firsts = self.starts[self.sizes > 0]
        result[..., firsts] = running[..., firsts]
        return result


class EvenSegments(Segments):
    """Segments of one small size, which strided arithmetic adds up several times as fast."""

    @classmethod
    def of_width(cls, width: int, count: int) -> "EvenSegments":
        return cls(np.arange(0, width * count + 1, width))

    def _reduce(self, operation: np.ufunc, values: Array, empty: float) -> Array:
        if not len(self):
            return super()._reduce(operation, values, empty)
        width = int(self.offsets[1])
        result = values[..., ::width].astype(np.float64)
        for place in range(1, width):
            operation(result, values[..., place::width], out=result)
        return result


def dot(left: Array, right: Array) -> float:
    """The sum of the products."""
    if len(left) > BLOCK and not left.dtype == right.dtype == np.float64:
        return sum(dot(left[block], right[block]) for block in blocks(len(left), BLOCK))
    left, right = left.astype(np.float64, copy=False), right.astype(np.float64, copy=False)
    if len(left) < 16 * _SHORT_PRODUCT:
        return float(left @ right)
    whole = len(left) - len(left) % _SHORT_PRODUCT
    lines = (side[:whole].reshape(-1, _SHORT_PRODUCT) for side in (left, right))
    return float(np.vecdot(*lines).sum() + left[whole:] @ right[whole:])


def defined(values: Array) -> Array:
    """The values, with NaN for each that is not finite."""
    return np.where(np.isfinite(values), values, np.nan)


def grouping(ids: Array, count: int) -> tuple[Array, Segments]:
    """The stable order that brings together each of `count` ids, and where each then lies."""
    return _stable_order(ids, count), Segments.of_sizes(np.bincount(ids, minlength=count))


def _stable_order(ids: Array, count: int) -> Array:
    shift = len(ids).bit_length()
    if count <= 256 or count.bit_length() + shift > 63:
        return np.argsort(ids.astype(np.uint8) if count <= 256 else ids, kind="stable")
    order: Array = (ids.astype(np.int64) << shift) | np.arange(len(ids))
    order.sort()
    order &= (1 << shift) - 1
    return order


def occurring(codes: Array) -> tuple[Array, Array]:
    """The distinct values of some non-negative codes, in order, and each code's place in them."""
    count = int(codes.max()) + 1 if len(codes) else 0
    if count <= 4 * len(codes):
        occurs = np.zeros(count, bool)
        occurs[codes] = True
        return np.flatnonzero(occurs), codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]
    order = _stable_order(codes, count)
    ordered, places = codes[order], np.empty(len(codes), np.int64)
    is_new = np.diff(ordered, prepend=ordered[0]) != 0
    places[order] = np.cumsum(is_new)
    is_new[0] = True
    return ordered[is_new], places


def tally(slots: Array, values: Array, size: int) -> Array:
    """The sum of the values that fall in each of `size` slots."""
    if values.ndim == 1:
        # Twice as fast as `np.bincount`, which first checks and copies the slots.
        sums = np.zeros(size)
        np.add.at(sums, slots, values.astype(np.float64, copy=False))
        return sums
    resamples = len(values)
    shifted = slots + size * np.arange(resamples)[:, None]
    return np.bincount(shifted.ravel(), values.ravel(), size * resamples).reshape(resamples, size)
