"""Folds and hold-out sets, as a column beside the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.inputs import keys, labels
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, content_order
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import key_field
from polars_mleval.inputs.numbers import is_text
from polars_mleval.inputs.options import check_integer, check_number, check_seed
from polars_mleval.inputs.source import FrameT, Source, by_group
from polars_mleval.kernels.segments import Array
from polars_mleval.splitting import assignment
from polars_mleval.splitting.shuffling import splitmix64, stream

SPLITS = pl.Enum(["train", "validation", "test"])

# A number with more distinct values than this is a measurement, and is stratified by deciles.
_MOST_NUMERIC_CLASSES = 20
_MOST_FOLDS = 1_000_000
_MOST_GROUPED_FOLDS = 10_000


@dataclass(frozen=True, eq=False)
class Splitter:
    """The columns that constrain a split, by role: "stratify", "group" and "time"."""

    columns: Mapping[str, Column]
    seed: int
    shuffle: bool = True

    @classmethod
    def of(
        cls, source: Source, seed: int, shuffle: bool = True, **roles: IntoColumn | None
    ) -> "Splitter":
        check_seed(seed)
        given = {role: one for role, one in roles.items() if one is not None}
        columns = {role: key_field(source.column(one, role)).column for role, one in given.items()}
        if "time" in columns:
            keys.check_time(columns["time"])
        return cls(columns, seed, shuffle)

    def codes(self, values: Mapping[str, pl.Series] | pl.DataFrame) -> dict[str, Array]:
        """Each role's values as integers; -1 for a null."""
        encoders = {"stratify": _strata, "group": keys.identities, "time": keys.ranks}
        return {role: encoders[role](one.name, values[role]) for role, one in self.columns.items()}

    def assign(
        self,
        codes: Mapping[str, Array],
        rows: Array,
        shares: Array,
        repeat: int = 0,
        where: str = "",
    ) -> Array:
        """The part of each of these rows, none of which has a null code."""
        state = stream(self.seed, repeat)
        own = {role: keys.dense(values[rows]) for role, values in codes.items()}
        role = next((role for role in ("time", "group") if role in own), None)
        available = len(rows) if role is None else own[role][1]
        if available < len(shares):
            things = (
                "rows" if role is None else f"distinct values of {shown(self.columns[role].name)}"
            )
            raise MlevalError(
                f"{len(shares):,} parts need at least as many {things}, but there are "
                f"{available:,}{where}. Ask for fewer."
            )
        if role == "time":
            return assignment.by_time(own["time"][0], shares)
        strata = own["stratify"][0] if "stratify" in own else np.zeros(len(rows), np.int64)
        if role is None:
            return assignment.by_rows(
                strata, splitmix64(state, rows) if self.shuffle else None, shares
            )
        if len(shares) > _MOST_GROUPED_FOLDS:
            raise MlevalError(f"The limit with `group=` is {_MOST_GROUPED_FOLDS:,} folds.")
        group_keys = splitmix64(state if self.shuffle else 0, np.arange(available))
        return assignment.by_groups(own["group"][0], strata, group_keys, shares)

    def column(self, source: Source, shares: Array, repeat: int = 0) -> pl.Expr:
        """Each row's part, within its `by` group; null where a constraining column is."""
        if "time" in self.columns and len(self.columns) > 1:
            raise MlevalError(
                "`time=` fixes each row's part, so it cannot go with `stratify=` or `group=`. "
                "`cross_validate` takes `time=` with `group=`, and `leaks` finds shared groups."
            )
        names = ["row", *source.keys, *self.columns]

        def parts_of(columns: Sequence[pl.Series]) -> pl.Series:
            frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
            codes, parts = self.codes(frame), np.full(len(frame), -1)
            known = np.logical_and.reduce([parts < 0, *(one >= 0 for one in codes.values())])
            ordered, groups = by_group(frame.filter(known), list(source.keys))
            rows = ordered["row"].to_numpy()
            for start, stop in groups.bounds() if len(frame) else []:
                key = ordered.row(start)[1 : 1 + len(source.keys)] if source.keys else None
                own = np.sort(rows[start:stop]) if source.keys else rows
                where = "" if key is None else f" in the group {shown(key)}"
                parts[own] = self.assign(codes, own, shares, repeat, where)
            return pl.Series(parts).set(pl.Series(~known), None)

        exprs = [*source.key_exprs(), *(one.expr.alias(role) for role, one in self.columns.items())]
        by_position = self.shuffle and not {"group", "time"} & set(self.columns)
        # Otherwise a row could be trained on in one collect, and tested on in the next.
        order = content_order(source.frame) if by_position else None
        if order is not None:
            exprs = [one.gather(order) for one in exprs]
        parts = pl.map_batches([pl.int_range(pl.len()), *exprs], parts_of, pl.Int64)
        return parts if order is None else parts.gather(order.arg_sort())


def _strata(name: str, values: pl.Series) -> Array:
    if is_text(values.dtype):
        seen = labels.distinct_labels(name, values)
        declared = labels.declared_labels([values.dtype])
        labels.check_spelling(shown(name), seen, declared)
        values = values.cast(pl.String)
    codes = keys.ranks(name, values)
    distinct = int(codes.max(initial=-1)) + 1
    if distinct > _MOST_NUMERIC_CLASSES and (
        values.dtype.is_numeric() or values.dtype.is_temporal()
    ):
        counts = np.bincount(codes[codes >= 0])
        deciles = (2 * np.cumsum(counts) - counts) * 5 // counts.sum()
        return np.append(deciles, -1)[codes]
    labels.check_class_count(name, distinct, labels.MAX_DENSE_CLASSES)
    return codes


def _check_new(source: Source, names: Sequence[str]) -> None:
    for name in names:
        if name in source.schema:
            raise MlevalError(
                f"The frame already has a column {shown(name)}. Drop it, or pass another `name=`."
            )


def check_folds(k: int, repeats: int, *, shuffled: bool) -> None:
    check_integer("k", k, 2, _MOST_FOLDS)
    check_integer("repeats", repeats, 1, 1000)
    if repeats > 1 and not shuffled:
        raise MlevalError("Repeats would be identical with `time=` or `shuffle=False`.")


def kfold(
    frame: FrameT,
    k: int = 10,
    *,
    stratify: IntoColumn | None = None,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    repeats: int = 1,
    shuffle: bool = True,
    seed: int = 0,
    by: IntoColumns = None,
    name: str = "fold",
) -> FrameT:
    """The frame with a `fold` from 0 to k - 1: exactly k folds, as even as the constraints allow.

    `stratify` gives each fold the same mix of classes, or of a number's deciles. `group` keeps
    rows together. `time` makes the folds consecutive, without splitting a timestamp. A null in
    one of these gives a null fold. With `repeats`, the rows appear again for each `repeat`; with
    `by`, each group has k folds of its own. A seed gives the same folds in every version.

    >>> folded = ml.datasets.pima().mleval.kfold(5, stratify="diabetes")
    >>> folded.group_by("fold").agg((pl.col("diabetes") == "pos").sum())["diabetes"].to_list()
    [26, 26, 26, 26, 26]
    """
    check_folds(k, repeats, shuffled=shuffle and time is None)
    source = Source(frame, by)
    _check_new(source, [name, "repeat"] if repeats > 1 else [name])
    splitter = Splitter.of(source, seed, shuffle, stratify=stratify, group=group, time=time)
    shares = np.ones(k)
    if repeats == 1:
        return frame.with_columns(splitter.column(source, shares).alias(name))
    return pl.concat(
        frame.with_columns(
            splitter.column(source, shares, repeat).alias(name), repeat=pl.lit(repeat, pl.Int64)
        )
        for repeat in range(repeats)
    )


def holdout(
    frame: FrameT,
    test: float = 0.2,
    *,
    validation: float = 0.0,
    stratify: IntoColumn | None = None,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    seed: int = 0,
    by: IntoColumns = None,
    name: str = "split",
) -> FrameT:
    """The frame with a `split`, an Enum of train, validation and test.

    `test` and `validation` are shares of the rows. `stratify`, `group`, `time` and `by` work as
    in `kfold`; with `time`, training is earliest and the test set latest.

    >>> ml.datasets.swiss().mleval.holdout(0.25)["split"].value_counts().sort("split").rows()
    [('train', 35), ('test', 12)]
    """
    check_number("test", test, 0, 1)
    check_number("validation", validation, 0, 1, closed=True)
    if test + validation >= 1:
        raise MlevalError(f"test={test} and validation={validation} leave no rows to train on.")
    source = Source(frame, by)
    _check_new(source, [name])
    splitter = Splitter.of(source, seed, stratify=stratify, group=group, time=time)
    shares = np.array([1 - test - validation, validation, test])
    names = pl.Series(SPLITS.categories, dtype=SPLITS).filter(shares > 0)
    part = splitter.column(source, shares[shares > 0])
    return frame.with_columns(pl.lit(names).gather(part).alias(name))
