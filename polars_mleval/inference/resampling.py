"""Bootstrap resamples of one group, as masses of its distinct rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar, get_args

import numpy as np

from polars_mleval.inputs.keys import dense
from polars_mleval.inputs.options import check_choice, check_confidence, check_integer, check_seed
from polars_mleval.inputs.rows import Rows, merged_alike
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import blocks, threaded

T = TypeVar("T")
Method: TypeAlias = Literal["auto", "bootstrap"]
Draw: TypeAlias = Callable[[np.random.Generator, int], Array]

# Masses made at a time: enough to hide Python's overhead, few enough to stay in the cache.
_CHUNK = 1 << 19
# A binomial draw for a cell costs about as much as drawing this many rows.
_ROWS_A_CELL = 16


@dataclass(frozen=True)
class Plan:
    """How intervals and tests are made."""

    confidence: float = 0.95
    resamples: int = 1000
    seed: int = 0
    method: Method = "auto"

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        check_integer("resamples", self.resamples, 20, 1_000_000)
        check_seed(self.seed)
        check_choice("method", self.method, get_args(Method))

    def run(self, draw: Draw, width: int, statistic: Callable[[Array], T]) -> Iterator[T]:
        """The statistic of each chunk of resamples. No chunk depends on the number of threads."""

        def of_chunk(chunk: slice) -> T:
            generator = np.random.Generator(np.random.PCG64([self.seed, chunk.start]))
            return statistic(draw(generator, chunk.stop - chunk.start))

        return threaded(of_chunk, blocks(self.resamples, max(_CHUNK // max(width, 1), 1)))


def distinct_rows(models: Sequence[Rows]) -> list[Rows]:
    """Like rows merged and sorted, so that no draw depends on their order or on `count=`."""
    first = models[0]
    left_out = ("count", "thresholded")
    roles = [role for role in first.inputs.fields if role in first.frame and role not in left_out]
    return merged_alike(models, roles)


@dataclass(frozen=True, eq=False)
class Sampler:
    draw: Draw
    # How many independent things are drawn: rows or clusters.
    units: int

    @classmethod
    def of(cls, cells: Rows) -> "Sampler":
        """For one group of `distinct_rows`."""
        counts = cells.counts.astype(np.int64)
        weights = cells.values("weight") if cells.is_weighted else None
        if "cluster" in cells.inputs:
            cluster, units = dense(cells.values("cluster"))
            clusters, mass = _uniform(units), counts * (1 if weights is None else weights)
            return cls(lambda *chunk: clusters(*chunk).take(cluster, axis=1) * mass, units)
        rows = _in_proportion(counts)
        draw: Draw = rows if weights is None else lambda *chunk: rows(*chunk) * weights
        return cls(draw, int(counts.sum()))


def _in_proportion(counts: Array) -> Draw:
    n = int(counts.sum())
    if n > _ROWS_A_CELL * len(counts):
        return lambda generator, size: generator.multinomial(n, counts / n, size)
    rows, starts = _uniform(n), np.cumsum(counts) - counts
    if n == len(counts):
        return rows
    return lambda generator, size: np.add.reduceat(rows(generator, size), starts, axis=1)


def _uniform(n: int) -> Draw:
    """How often each of n things comes up in n draws."""

    def draw(generator: np.random.Generator, size: int) -> Array:
        picks = generator.integers(0, n, (size, n))
        picks += np.arange(size)[:, None] * n
        return np.bincount(picks.ravel(), minlength=size * n).reshape(size, n)

    return draw
