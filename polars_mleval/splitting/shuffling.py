"""Random order from a mixer of our own, so that a seed means the same everywhere and always."""

import numpy as np

from polars_mleval.kernels.segments import Array

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def splitmix64(state: int, positions: Array) -> Array:
    """The outputs at these positions, counted from 0, of SplitMix64 started at `state`."""
    bits = (positions.astype(np.uint64) + np.uint64(1)) * _GAMMA + np.uint64(state)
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
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    packed = (keys & ~low) | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= low
    return packed.view(np.int64)
