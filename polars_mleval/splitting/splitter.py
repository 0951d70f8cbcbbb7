"""The columns and the seed that decide each row's part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.inputs import keys
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, as_list
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import key_field
from polars_mleval.inputs.options import check_integer, check_seed
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array
from polars_mleval.splitting import assignment, codes, ids
from polars_mleval.splitting.shuffling import splitmix64, stream

_MOST_FOLDS = 1_000_000
_MOST_GROUPED_FOLDS = 10_000

_ENCODERS: dict[str, Callable[[str, pl.Series], Array]] = {
    "stratify": codes.strata,
    "group": codes.groups,
    "time": codes.ranks,
    "id": lambda _, values: ids.fingerprints(values),
}
_INSTEAD_WITH_ID = {
    "stratify": "Each class gets its share on average without it.",
    "group": "Rows with one key stay together, so pass the group's column as `id=`.",
    "time": "Use one or the other.",
    "by": "Each group gets its share on average without it.",
}


def check_folds(k: int, repeats: int, *, shuffled: bool) -> None:
    check_integer("k", k, 2, _MOST_FOLDS)
    check_integer("repeats", repeats, 1, 1000)
    if repeats > 1 and not shuffled:
        raise MlevalError("Repeats would be identical with `time=` or `shuffle=False`.")


@dataclass(frozen=True, eq=False)
class Splitter:
    """The columns that constrain a split, by role: "stratify", "group", "time" and "id"."""

    columns: Mapping[str, Column]
    seed: int
    shuffle: bool = True
    is_holdout: bool = False

    @classmethod
    def of(
        cls,
        source: Source,
        seed: int,
        shuffle: bool = True,
        *,
        is_holdout: bool = False,
        id: IntoColumns = None,
        **roles: IntoColumn | None,
    ) -> "Splitter":
        check_seed(seed)
        columns = {
            role: key_field(source.column(column, role)).column
            for role, column in roles.items()
            if column is not None
        }
        if "time" in columns:
            keys.check_time(columns["time"])
        if id is not None:
            if other := next(iter(columns), "by" if source.by else None):
                raise MlevalError(
                    f"With `id=`, a row's part depends on its key alone, so it cannot go with "
                    f"`{other}=`. {_INSTEAD_WITH_ID[other]}"
                )
            if not shuffle:
                raise MlevalError("`id=` ignores the order of the rows. Drop `shuffle=False`.")
            columns["id"] = ids.id_column([source.column(key, "id") for key in as_list(id)])
        return cls(columns, seed, shuffle, is_holdout)

    @property
    def is_random_by_row(self) -> bool:
        return self.shuffle and set(self.columns) <= {"stratify"}

    def codes(self, values: Mapping[str, pl.Series] | pl.DataFrame) -> dict[str, Array]:
        """Each role's values as Int64 ranks, with -1 for a null; for "id", as UInt64 digests."""
        return {
            role: found if role == "id" else found.astype(np.int64, copy=False)
            for role, found in self._compact_codes(values).items()
        }

    def _compact_codes(self, values: Mapping[str, pl.Series] | pl.DataFrame) -> dict[str, Array]:
        return {
            role: _ENCODERS[role](column.name, values[role])
            for role, column in self.columns.items()
        }

    def assign(
        self,
        codes: Mapping[str, Array],
        rows: Array,
        shares: Array,
        repeat: int = 0,
        where: str = "",
        *,
        inner: bool = False,
    ) -> Array:
        """The part of each of these rows, none of which has a null. No part is empty.

        `inner` is for dividing the training rows of a fold again. Their keys would give the outer
        folds once more, so each key is dealt as a group.
        """
        if "id" in codes and not inner:
            parts = self._by_id(codes["id"][rows], shares, repeat)
            if not np.bincount(parts, minlength=len(shares)).all():
                raise MlevalError(
                    f"With `id=`, some of the {len(shares):,} folds get no rows. Ask for fewer, or "
                    f"pass {shown(self.columns['id'].name)} as `group=`, which fills every fold."
                )
            return parts.astype(np.int64)
        own = {
            role: np.unique(found[rows], return_inverse=True)[1]
            if role == "id"
            else keys.dense(found[rows])[0]
            for role, found in codes.items()
        }
        return self._divided(own, rows, shares, repeat, where).astype(np.int64)

    def _by_id(self, prints: Array, shares: Array, repeat: int) -> Array:
        return ids.by_id(prints, stream(self.seed, repeat), shares, is_holdout=self.is_holdout)

    def _divided(
        self, own: Mapping[str, Array], rows: Array | range, shares: Array, repeat: int, where: str
    ) -> Array:
        """The parts of rows whose codes are numbered from 0 without gaps."""
        role = next((role for role in ("time", "group", "id") if role in own), None)
        available = len(rows) if role is None else int(own[role].max(initial=-1)) + 1
        if available < len(shares):
            things = (
                "rows" if role is None else f"distinct values of {shown(self.columns[role].name)}"
            )
            raise MlevalError(
                f"{len(shares):,} parts need at least as many {things}, but there are "
                f"{available:,}{where}. Ask for fewer."
            )
        state = stream(self.seed, repeat) if self.shuffle else None
        if role == "time":
            return assignment.by_time(own[role], shares)
        if role is None:
            return assignment.by_rows(own.get("stratify"), rows, state, shares)
        if len(shares) > _MOST_GROUPED_FOLDS:
            raise MlevalError(f"The limit with `group=` is {_MOST_GROUPED_FOLDS:,} folds.")
        group_keys = splitmix64(state or 0, np.arange(available))
        return assignment.by_groups(own[role], own.get("stratify"), group_keys, shares)

    def parts(self, values: pl.DataFrame, by: list[str], shares: Array, repeat: int) -> pl.Series:
        """Each row's part within its group of the columns `by`; null where a role's value is."""
        found = self._compact_codes(values)
        nulls = [values[role].is_null() for role in found if values[role].has_nulls()]
        is_null = pl.select(pl.any_horizontal(nulls)).to_series() if nulls else None
        if "id" in found:
            parts = self._by_id(found["id"], shares, repeat)
        elif values.is_empty():
            parts = np.empty(0, assignment.part_type(shares))
        elif is_null is None and not by:
            parts = self._divided(found, range(len(values)), shares, repeat, "")
        else:
            rows = np.arange(len(values)) if is_null is None else (~is_null).arg_true().to_numpy()
            parts = np.zeros(len(values), assignment.part_type(shares))
            for own, where in _rows_of_groups(values.select(by), rows):
                parts[own] = self.assign(found, own, shares, repeat, where)
        return pl.Series(parts) if is_null is None else pl.Series(parts).set(is_null, None)


def _rows_of_groups(by: pl.DataFrame, rows: Array) -> list[tuple[Array, str]]:
    """Each group's rows among these, and the words that name the group in an error."""
    if not by.width:
        return [(rows, "")]
    groups = by[rows].with_columns(row=rows).group_by(by.columns).agg("row").sort(by.columns)
    starts = groups["row"].list.len().cum_sum().to_numpy()[:-1]
    members = np.split(groups["row"].explode().to_numpy(), starts) if len(groups) else []
    names = [f" in the group {shown(key)}" for key in groups.drop("row").iter_rows()]
    return list(zip(members, names, strict=True))
