"""One table held as several LazyFrames, each of which a Dask worker can read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeVar

import polars as pl

from polars_mleval.inputs.errors import MlevalError

P = TypeVar("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Partitions:
    frames: tuple[pl.LazyFrame, ...]
    client: Any

    def collect_schema(self) -> pl.Schema:
        return self.frames[0].collect_schema()

    def _submit(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """A future for each item. Dask runs a task again if its worker is lost."""
        return [self.client.submit(function, item, pure=False) for item in items]

    def map(self, function: Callable[[pl.LazyFrame], T]) -> list[T]:
        return list(self.client.gather(self._submit(function, self.frames)))

    def exchange(
        self, split: Callable[[pl.LazyFrame], list[P]], parts: int, join: Callable[[list[P]], T]
    ) -> list[T]:
        """Split each partition in `parts`, and join like parts. They pass between workers only."""
        splits = self._submit(split, self.frames)
        alike = [self._submit(itemgetter(part), splits) for part in range(parts)]
        return list(self.client.gather(self._submit(join, alike)))


def aligned(frames: Iterable[pl.LazyFrame | pl.DataFrame]) -> tuple[pl.LazyFrame, ...]:
    """The frames under one schema: a file may order its columns or type an empty one its way."""
    if isinstance(frames, pl.LazyFrame | pl.DataFrame):
        raise MlevalError("Pass a list of LazyFrames, such as one for each file.")
    parts = list(frames)
    if not parts or not all(isinstance(part, pl.LazyFrame | pl.DataFrame) for part in parts):
        raise MlevalError("Pass one or more LazyFrames, for instance `pl.scan_parquet(path)`.")
    schemas = [part.collect_schema() for part in parts]
    common = dict(schemas[0])
    for index, schema in enumerate(schemas):
        if odd := set(schema) ^ set(common):
            raise MlevalError(f"Partitions 0 and {index} differ in column {min(odd)!r}.")
        for name, dtype in schema.items():
            common[name] = _common_type(name, common[name], dtype, index)
    return tuple(
        part.lazy().select(
            pl.nth(schema.names().index(name)).cast(dtype) for name, dtype in common.items()
        )
        for part, schema in zip(parts, schemas, strict=True)
    )


def _common_type(name: str, left: pl.DataType, right: pl.DataType, index: int) -> pl.DataType:
    if left == right or right == pl.Null:
        return left
    if left == pl.Null:
        return right
    if left.is_numeric() and right.is_numeric() and not (left.is_float() and right.is_float()):
        both = [pl.DataFrame(schema={"x": dtype}) for dtype in (left, right)]
        return pl.concat(both, how="vertical_relaxed").dtypes[0]
    raise MlevalError(
        f"Column {name!r} is {right} in partition {index} but {left} before it. "
        "Scan the files with one `schema`."
    )
