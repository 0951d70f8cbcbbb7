"""NumPy work on as many threads as polars uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import current_thread
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

T = TypeVar("T")
R = TypeVar("R")

BLOCK = 1 << 17

# Until it has freed one large block, glibc hands every freed array back to the system, and the page
# faults of the next triple the time of a call on 100,000 rows. This block is never touched.
np.empty(30 << 20, np.uint8)


def threaded(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in the order of the items. The function must not call polars.

    A single item runs on the calling thread.
    """
    work = list(items)
    if len(work) < 2:
        yield from map(function, work)
        return
    pool = ThreadPoolExecutor(pl.thread_pool_size())
    try:
        # NumPy's handling of floating-point errors is part of the caller's context.
        context = copy_context()
        yield from pool.map(lambda item: context.copy().run(function, item), work)
    finally:
        pool.shutdown(cancel_futures=True)


def threaded_with_polars(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`threaded` for a function that calls polars.

    Inside a query, polars' own threads may all be waiting for us, and would never run its work.
    """
    return map(function, items) if is_inside_polars() else threaded(function, items)


def is_inside_polars() -> bool:
    """Python knows a thread that it did not start as a dummy."""
    return current_thread().name.startswith("Dummy-")


def for_blocks(function: Callable[[slice], R], size: int) -> list[R]:
    """The function's result for each block of an array. A block's temporaries stay in the cache."""
    return list(threaded(function, blocks(size, BLOCK)))


def filled(function: Callable[[slice], Sequence[NDArray[Any]]], size: int) -> list[NDArray[Any]]:
    """Whole arrays, from a function that gives their blocks. Its first call is on this thread."""
    if size <= BLOCK:
        return list(function(slice(0, size)))
    arrays = [np.empty(size, first.dtype) for first in function(slice(0, 1))]

    def fill(block: slice) -> None:
        for array, values in zip(arrays, function(block), strict=True):
            array[block] = values

    for_blocks(fill, size)
    return arrays


def blocks(size: int, block: int) -> list[slice]:
    return [slice(start, min(start + block, size)) for start in range(0, size, block)]
