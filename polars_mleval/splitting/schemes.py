"""Which rows each fit trains on, and which it is tested on."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import keys
from polars_mleval.inputs.columns import WIDE_INTEGER, Column, IntoColumn
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.options import check_number
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, grouping
from polars_mleval.splitting.shuffling import splitmix64, stream
from polars_mleval.splitting.splitter import Splitter
from polars_mleval.splitting.stability import is_stable

Span: TypeAlias = str | timedelta | float

UNSTABLE_ROWS = (
    "This LazyFrame may give its rows in another order at each collect, so row numbers would "
    "point to other rows."
)


@dataclass(frozen=True, eq=False)
class Fold:
    repeat: int
    label: Any
    test: Array
    # The rows of its repeat, and those among them to train on; None for all but the test rows.
    among: Array
    chosen: Array | None = None

    @cached_property
    def train(self) -> Array:
        if self.chosen is not None:
            return self.chosen
        return np.delete(self.among, np.searchsorted(self.among, self.test))

    @property
    def train_size(self) -> int:
        return len(self.among) - len(self.test) if self.chosen is None else len(self.chosen)


@dataclass(frozen=True, eq=False)
class Scheme:
    """How to divide any of the rows. Its columns may also be "folds" and "repeat"."""

    splitter: Splitter
    values: pl.DataFrame
    gap: Span | None = None
    window: Span | None = None
    # Which rows have all their predictors, unless all do.
    is_complete: Array | None = None

    @cached_property
    def codes(self) -> dict[str, Array]:
        return self.splitter.codes(self.values)

    @property
    def is_random_by_row(self) -> bool:
        return "folds" not in self.values and self.splitter.is_random_by_row

    @property
    def may_be_stratified(self) -> bool:
        return "time" not in self.codes and ("stratify" in self.codes or "folds" in self.values)

    def units(self, rows: Array) -> tuple[Array, int]:
        """The number of each row's group or key, or else its own, and how many there are."""
        role = next((role for role in ("group", "id") if role in self.codes), None)
        if role is None:
            return np.arange(len(rows)), len(rows)
        distinct, numbers = np.unique(self.codes[role][rows], return_inverse=True)
        return numbers, len(distinct)

    def blocks(self, rows: Array, count: int) -> list[Array]:
        """The positions of these rows in up to `count` random blocks, which keep groups whole."""
        numbers, available = self.units(rows)
        # No repeat uses this stream, so the blocks have nothing to do with the folds.
        order = np.argsort(splitmix64(stream(self.splitter.seed, 1000), np.arange(available)))
        count = min(count, available)
        places, each = grouping((order % count)[numbers], count)
        return np.split(places, each.starts[1:])

    def fresh(self, rows: Array, k: int, repeats: int = 1, *, inner: bool = False) -> list[Fold]:
        """k folds of these rows. In time there are k + 1 blocks, as the first only trains."""
        timed = "time" in self.codes
        folds = []
        for repeat in range(repeats):
            parts = None if inner else self._complete_rows_first(k, repeat)
            if parts is None:
                shares = np.ones(k + timed)
                parts = self.splitter.assign(self.codes, rows, shares, repeat, inner=inner)
            folds += self._folds(rows, parts, list(range(-timed, k)), repeat)
        return folds

    def _complete_rows_first(self, k: int, repeat: int) -> Array | None:
        """All rows' parts, such that the complete rows have those that they would have alone.

        This is part of what a seed means. It is None where it does not apply.
        """
        if self.is_complete is None or {"time", "id"} & set(self.codes):
            return None
        complete = np.flatnonzero(self.is_complete)
        if self.units(complete)[1] < k:
            return None
        codes, parts = self.splitter.codes(self.values[complete]), np.full(len(self.values), -1)
        parts[complete] = self.splitter.assign(codes, np.arange(len(complete)), np.ones(k), repeat)
        if "group" in self.codes:
            groups, count = self.units(np.arange(len(parts)))
            of_group = np.full(count, -1)
            of_group[groups[complete]] = parts[complete]
            parts = of_group[groups]
        if len(rest := np.flatnonzero(parts < 0)):
            smallest = np.argsort(np.bincount(parts[parts >= 0]), kind="stable")
            shares = np.ones(min(k, self.units(rest)[1]))
            parts[rest] = smallest[self.splitter.assign(self.codes, rest, shares, repeat)]
        return parts

    def given(self, rows: Array) -> list[Fold]:
        """The folds that the user's column makes of these rows, within each repeat."""
        repeats = np.zeros(len(rows), np.int64)
        if "repeat" in self.values:
            repeats = self.values["repeat"].to_numpy()[rows]
        distinct, sizes = np.unique(repeats, return_counts=True)
        if len(set(sizes)) > 1:
            raise MlevalError(
                "Beside `folds=`, a column 'repeat' is taken for that of `kfold`, but its repeats "
                "differ in their rows. If it means something else, rename it."
            )
        folds = []
        for repeat in distinct.tolist():
            own = rows[repeats == repeat]
            labels = self.values["folds"].gather(own)
            names = labels.unique().sort().to_list()
            if len(names) < 2:
                raise MlevalError(f"`folds=` needs two or more folds, but has only {shown(names)}.")
            parts = keys.ranks("folds", labels)
            self._check_groups_whole(own, parts)
            folds += self._folds(own, parts, names, repeat)
        return folds

    def inner(self, rows: Array, k: int) -> list[Fold]:
        """Folds for tuning. Given folds stay whole: they may keep together what `group=` would."""
        if "folds" in self.values and "time" not in self.codes:
            if self.values["folds"].gather(rows).n_unique() > 1:
                return self.given(rows)
            if "group" not in self.codes:
                raise MlevalError("Tuning on given folds needs three or more of them, or `group=`.")
        if "time" in self.codes:
            k = max(min(k, keys.dense(self.codes["time"][rows])[1] - 1), 1)
        else:
            k = max(min(k, self.units(rows)[1]), 2)
        return self.fresh(rows, k, inner=True)

    def _check_groups_whole(self, rows: Array, parts: Array) -> None:
        if "group" in self.codes and "time" not in self.codes:
            groups = self.codes["group"][rows]
            if keys.dense(groups * (parts.max() + 1) + parts)[1] > keys.dense(groups)[1]:
                name = shown(self.splitter.columns["group"].name)
                raise MlevalError(f"The given folds divide some groups of {name}. See `leaks`.")

    def _folds(self, rows: Array, parts: Array, labels: list[Any], repeat: int) -> list[Fold]:
        order, each = grouping(parts, len(labels))
        tests = np.split(rows[order], each.starts[1:])
        if "time" not in self.codes:
            return [
                Fold(repeat, label, test, rows) for label, test in zip(labels, tests, strict=True)
            ]
        first = self.codes["time"][rows].min()
        folds = [
            Fold(repeat, label, test, rows, self._before(rows, test, label))
            for label, test in zip(labels, tests, strict=True)
            if self.codes["time"][test].min() > first
        ]
        if not folds:
            raise MlevalError("Every fold starts at the earliest time. Make them with `time=`.")
        return folds

    def _before(self, rows: Array, test: Array, label: Any) -> Array:
        """The rows that are earlier than all the test rows, and share no group with them."""
        times = self.values["time"]
        end = _earlier(times.gather(test).sort().head(1), self.gap)
        usable = times.gather(rows) < end
        if self.window is not None:
            usable &= times.gather(rows) >= _earlier(end, self.window)
        train = rows[usable.to_numpy()]
        if "group" in self.codes:
            train = train[~np.isin(self.codes["group"][train], self.codes["group"][test])]
        if not len(train):
            raise MlevalError(
                f"Fold {label} has no rows to train on: none is early enough, inside the window "
                "and of another group. Use fewer folds, a smaller `gap` or a larger `window`."
            )
        return np.asarray(train)


def _earlier(moment: pl.Series, span: Span | None) -> pl.Series:
    if span is None:
        return moment
    if isinstance(span, str):
        return moment.dt.offset_by(f"-{span}")
    if moment.dtype.is_integer():
        # Python's integers neither wrap below 0 nor round nanoseconds since 1970.
        return pl.Series([math.ceil(moment.item() - Fraction(str(span)))], dtype=WIDE_INTEGER)
    return moment - span


def check_spans(time: Column | None, spans: Mapping[str, Span | None]) -> None:
    for name, span in spans.items():
        if span is None:
            continue
        if time is None:
            raise MlevalError(f"`{name}=` is a length of time, and needs `time=`.")
        if time.dtype.is_numeric():
            check_number(name, span, 0, closed=True)
            continue
        is_dated = time.dtype in (pl.Date, pl.Datetime)
        if isinstance(span, timedelta):
            fits = span >= timedelta(0) and (is_dated or time.dtype == pl.Duration)
        else:
            fits = is_dated and bool(re.fullmatch(r"(\d+(ns|us|ms|s|m|h|d|w|mo|q|y))+", str(span)))
        if not fits:
            raise MlevalError(
                f"{name}={span!r} does not suit {shown(time.name)}, which is {time.dtype}. Dates "
                'take a timedelta or text such as "7d" or "1mo".'
            )


def fold_roles(source: Source, folds: IntoColumn | None) -> dict[str, Column]:
    """The column of given folds, and the `repeat` column that `kfold` puts beside it."""
    if folds is None:
        return {}
    if isinstance(folds, int):
        raise MlevalError(f"folds names a column of folds. For their number, pass `k={folds}`.")
    roles = {"folds": source.column(folds, "folds")}
    if "repeat" in source.schema and source.schema["repeat"].is_integer():
        roles["repeat"] = source.column("repeat", "repeat")
    return roles


@with_shared_parameters
def fold_indices(
    frame: pl.DataFrame | pl.LazyFrame,
    folds: IntoColumn = "fold",
    *,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    gap: Span | None = None,
    window: Span | None = None,
) -> list[tuple[Array, Array]]:
    """Turn a column of folds into the row numbers that scikit-learn's `cv=` takes.

    Parameters
    ----------
    frame
        Shared; see `help(ml)`.
    folds : str or Expr, default "fold"
        The column of folds, as `kfold` makes it. A row with a null is in no fold.
    group : str or Expr, optional
        Check that no fold divides a group. With `time`, leave the groups of a fold out of its
        training rows.
    time : str or Expr, optional
        For folds in time order. Each fold then trains on earlier rows only, so the first is
        never tested.
    gap : str, timedelta or number, optional
        With `time`, how long before a fold its training rows must end, such as "7d".
    window : str, timedelta or number, optional
        With `time`, the longest span of training rows, such as "1y".

    Returns
    -------
    list of (ndarray, ndarray)
        For each fold, the numbers of the rows to train on and of those to test on.

    Examples
    --------
    >>> folded = ml.datasets.swiss().mleval.kfold(3)
    >>> [(len(train), len(test)) for train, test in folded.mleval.fold_indices()]
    [(31, 16), (31, 16), (32, 15)]
    """
    source = Source(frame)
    if not is_stable(frame):
        raise MlevalError(f"{UNSTABLE_ROWS} Collect it first, and use that same DataFrame.")
    splitter = Splitter.of(source, 0, group=group, time=time)
    check_spans(splitter.columns.get("time"), {"gap": gap, "window": window})
    columns = {**splitter.columns, **fold_roles(source, folds)}
    values = source.lazy().select(**{role: own.expr for role, own in columns.items()}).collect()
    rows = values.with_row_index("row").drop_nulls()["row"].cast(pl.Int64).to_numpy()
    return [(fold.train, fold.test) for fold in Scheme(splitter, values, gap, window).given(rows)]
