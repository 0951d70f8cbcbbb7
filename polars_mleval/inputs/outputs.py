"""What a query computes, before it becomes a frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.kernels.segments import Array

Schema: TypeAlias = Mapping[str, pl.DataType | type[pl.DataType]]


@dataclass(frozen=True)
class Result:
    """The columns of a query's result. NaN stands for an undefined value, and becomes null."""

    columns: Mapping[str, Array | pl.Series]
    # Each row's group; None for one row per group.
    group: Array | None = None

    def frame(self, schema: Schema) -> pl.DataFrame:
        return pl.DataFrame([_typed(name, self.columns[name], schema[name]) for name in schema])


def stacked(parts: Sequence[Result], schema: Schema, groups: int) -> Result:
    """The rows of several results, group by group, and within a group in the order given."""
    if len(parts) == 1 and parts[0].group is None:
        return parts[0]
    ids = np.concatenate(
        [np.arange(groups) if part.group is None else part.group for part in parts]
    )
    order = np.argsort(ids, kind="stable")
    columns: dict[str, Array | pl.Series] = {}
    for name, dtype in schema.items():
        each = [part.columns[name] for part in parts]
        if all(isinstance(own, np.ndarray) for own in each):
            columns[name] = np.concatenate(each)[order]
        else:
            joined = pl.concat([_typed(name, own, dtype) for own in each])
            columns[name] = joined if groups == 1 else joined.gather(order)
    return Result(columns, ids[order])


def repeated(text: str | None, size: int) -> pl.Series:
    return pl.Series([text], dtype=pl.String).new_from_index(0, size)


def _typed(name: str, values: Array | pl.Series, dtype: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        series = values.alias(name)
    else:
        has_nan = values.dtype.kind == "f" and bool(np.isnan(values).any())
        is_whole = values.dtype.kind == "f" and dtype is pl.Int64 and not has_nan
        series = pl.Series(
            name, values.astype(np.int64) if is_whole else values, nan_to_null=has_nan
        )
    return series if series.dtype == dtype else series.cast(dtype)


def notes(size: int, reasons: Iterable[tuple[Array | bool, str]]) -> pl.Series:
    """For each row, the reasons that apply to it, joined; null where none does."""
    texts: list[str] = []
    patterns = np.zeros(size, np.int64)
    for applies, text in reasons:
        patterns |= np.asarray(applies, np.int64) << len(texts)
        texts.append(text)
    if not patterns.any():
        return repeated(None, size)
    distinct, which = np.unique(patterns, return_inverse=True)
    joined = [
        "; ".join(text for bit, text in enumerate(texts) if pattern >> bit & 1) or None
        for pattern in distinct.tolist()
    ]
    return pl.Series(joined, dtype=pl.String).gather(which)
