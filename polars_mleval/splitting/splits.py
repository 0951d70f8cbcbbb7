"""Folds and hold-out sets, as a column beside the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.keys import SPLITS
from polars_mleval.inputs.options import check_number
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import Array
from polars_mleval.splitting.plans import fold_order, kept
from polars_mleval.splitting.splitter import Splitter, check_folds
from polars_mleval.splitting.stability import OWN_COLUMN, is_stable


@with_shared_parameters
def kfold(
    frame: FrameT,
    k: int = 10,
    *,
    stratify: IntoColumn | None = None,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    id: IntoColumns = None,
    repeats: int = 1,
    shuffle: bool = True,
    seed: int = 0,
    by: IntoColumns = None,
    name: str = "fold",
) -> FrameT:
    """Give each row a fold for cross-validation.

    There are exactly `k` folds, as even as the constraints allow. A seed gives the same folds in
    every version, and all collects of a lazy result agree with each other.

    Parameters
    ----------
    frame
        Shared; see `help(ml)`.
    k : int, default 10
        The number of folds.
    stratify : str or Expr, optional
        Give each fold the same mix of this column's classes. A number or a date with over 20
        distinct values is stratified by its deciles.
    group : str or Expr, optional
        Keep the rows that share this key, such as a customer, in one fold.
    time : str or Expr, optional
        Make the folds consecutive in this column, without dividing a timestamp. It cannot go with
        `stratify` or `group`.
    id : str, Expr or a list of them, optional
        Decide each row's fold from this key and the seed alone, so that the row keeps its fold
        when other rows are added, removed or reordered. Rows that share a key share a fold. The
        folds' sizes are then approximate. It cannot go with `stratify`, `group`, `time` or `by`.
    repeats : int, default 1
        Make this many different sets of folds. The rows appear once for each.
    shuffle : bool, default True
        If False, the folds follow the order of the rows.
    seed
        Shared; see `help(ml)`.
    by : str, Expr or a list of them, optional
        Give each group of these keys `k` folds of its own.
    name : str, default "fold"
        The name of the new column.

    Returns
    -------
    DataFrame or LazyFrame
        The frame's rows and columns, and `fold`, from 0 to `k - 1`. It is null where `stratify`,
        `group`, `time` or `id` is null. With `repeats`, there is also a column `repeat`.

    Examples
    --------
    >>> folded = ml.datasets.pima().mleval.kfold(5, stratify="diabetes")
    >>> folded.group_by("fold").agg((pl.col("diabetes") == "pos").sum())["diabetes"].to_list()
    [26, 26, 26, 26, 26]
    """
    check_folds(k, repeats, shuffled=shuffle and time is None)
    source = Source(frame, by)
    _check_new(source, [name, "repeat"] if repeats > 1 else [name])
    splitter = Splitter.of(source, seed, shuffle, stratify=stratify, group=group, time=time, id=id)
    split = _Split(splitter, _inputs(source, splitter), np.ones(k), name, repeats=repeats)
    return split.added_to(frame)


@with_shared_parameters
def holdout(
    frame: FrameT,
    test: float = 0.2,
    *,
    validation: float = 0.0,
    stratify: IntoColumn | None = None,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    id: IntoColumns = None,
    seed: int = 0,
    by: IntoColumns = None,
    name: str = "split",
) -> FrameT:
    """Mark each row as train, validation or test.

    A seed gives the same split in every version, and all collects of a lazy result agree with
    each other.

    Parameters
    ----------
    frame
        Shared; see `help(ml)`.
    test : float, default 0.2
        The share of the rows to test on.
    validation : float, default 0
        The share of the rows to set aside for tuning.
    stratify : str or Expr, optional
        Give each part the same mix of this column's classes. A number or a date with over 20
        distinct values is stratified by its deciles.
    group : str or Expr, optional
        Keep the rows that share this key, such as a customer, in one part.
    time : str or Expr, optional
        Train on the earliest rows and test on the latest, without dividing a timestamp. It cannot
        go with `stratify` or `group`.
    id : str, Expr or a list of them, optional
        Decide each row's part from this key and the seed alone, so that the row keeps its part
        when other rows are added, removed or reordered. Rows that share a key share a part. The
        shares are then approximate. It cannot go with `stratify`, `group`, `time` or `by`. To
        divide the training rows again by the same key, pass another `seed`.
    seed
        Shared; see `help(ml)`.
    by : str, Expr or a list of them, optional
        Split each group of these keys on its own.
    name : str, default "split"
        The name of the new column.

    Returns
    -------
    DataFrame or LazyFrame
        The frame's rows and columns, and `split`, an Enum of "train", "validation" and "test". It
        is null where `stratify`, `group`, `time` or `id` is null.

    Examples
    --------
    >>> ml.datasets.swiss().mleval.holdout(0.25)["split"].value_counts().sort("split").rows()
    [('train', 35), ('test', 12)]
    """
    check_number("test", test, 0, 1)
    check_number("validation", validation, 0, 1, closed=True)
    if test + validation >= 1:
        raise MlevalError(f"test={test} and validation={validation} leave no rows to train on.")
    source = Source(frame, by)
    _check_new(source, [name])
    splitter = Splitter.of(
        source, seed, is_holdout=True, stratify=stratify, group=group, time=time, id=id
    )
    shares = np.array([1 - test - validation, validation, test])
    return _Split(splitter, _inputs(source, splitter), shares[shares > 0], name).added_to(frame)


def _check_new(source: Source, names: Sequence[str]) -> None:
    for name in names:
        if name in source.schema:
            raise MlevalError(
                f"The frame already has a column {shown(name)}. Drop it, or pass another `name=`."
            )


def _check_unchanged(first: int, now: int) -> None:
    if first != now:
        raise MlevalError(
            f"The data had {first:,} rows when it was first split, and now has {now:,}, so rows "
            "would change sides. For data that changes, pass a key as `id=`."
        )


def _inputs(source: Source, splitter: Splitter) -> dict[str, pl.Expr]:
    """What a split reads, by role, with the keys of `by` under names of their own."""
    roles = {role: column.expr for role, column in splitter.columns.items()}
    if "time" in roles and len(roles) > 1:
        raise MlevalError(
            "`time=` fixes each row's part, so it cannot go with `stratify=` or `group=`. "
            "`cross_validate` takes `time=` with `group=`, and `leaks` finds shared groups."
        )
    if "id" in roles:
        return roles
    # One bit per row tells how many rows there are, where no column is needed.
    rows = pl.repeat(False, pl.len())
    return {"rows": rows, **roles, **dict(zip(source.keys, source.key_exprs(), strict=True))}


@dataclass(frozen=True, eq=False)
class _Split:
    splitter: Splitter
    inputs: dict[str, pl.Expr]
    shares: Array
    name: str
    repeats: int = 1

    @property
    def dtype(self) -> pl.DataType:
        return SPLITS if self.splitter.is_holdout else pl.Int64()

    def added_to(self, frame: FrameT) -> FrameT:
        if isinstance(frame, pl.DataFrame):
            return self._eager(frame)
        order = fold_order(frame) if self.splitter.is_random_by_row else None
        lazy = self._lazy(frame)
        if order is None and is_stable(frame.select(**self.inputs), in_order=not self._is_by_id):
            return lazy
        # Otherwise a row could be trained on in one collect, and tested on in the next.
        return kept(
            frame,
            lambda rows: self._eager(rows, order),
            lazy.collect_schema(),
            is_ranked=order is not None,
        )

    @property
    def _is_by_id(self) -> bool:
        return "id" in self.inputs

    def _eager(self, frame: pl.DataFrame, ranking: pl.Expr | None = None) -> pl.DataFrame:
        values = frame.select(**self.inputs)
        order = None if ranking is None else frame.select(ranking).to_series()
        if order is not None:
            values = values[order]

        def with_parts(repeat: int) -> pl.DataFrame:
            parts = self._parts(values, repeat).alias(self.name)
            return frame.with_columns(parts if order is None else parts.gather(order.arg_sort()))

        return self._repeated(with_parts)

    def _lazy(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        first_read: dict[str, int] = {}

        def with_parts(repeat: int) -> pl.LazyFrame:
            def parts_of(columns: Sequence[pl.Series]) -> pl.Series:
                values = pl.DataFrame(dict(zip(self.inputs, columns, strict=True)))
                if not self._is_by_id:
                    _check_unchanged(first_read.setdefault("rows", len(values)), len(values))
                return self._parts(values, repeat)

            inputs = list(self.inputs.values())
            parts = pl.map_batches(inputs, parts_of, self.dtype, is_elementwise=self._is_by_id)
            return frame.with_columns(parts.alias(OWN_COLUMN)).rename({OWN_COLUMN: self.name})

        return self._repeated(with_parts)

    def _repeated(self, with_parts: Callable[[int], FrameT]) -> FrameT:
        if self.repeats == 1:
            return with_parts(0)
        return pl.concat(
            with_parts(repeat).with_columns(repeat=pl.lit(repeat, pl.Int64))
            for repeat in range(self.repeats)
        )

    def _parts(self, values: pl.DataFrame, repeat: int) -> pl.Series:
        by = [name for name in self.inputs if name != "rows" and name not in self.splitter.columns]
        parts = self.splitter.parts(values, by, self.shares, repeat)
        if not self.splitter.is_holdout:
            return parts.cast(pl.Int64)
        codes = parts.reinterpret(signed=False)
        has_validation = len(self.shares) == 3
        return (codes if has_validation else codes + codes).cat.to(SPLITS)
