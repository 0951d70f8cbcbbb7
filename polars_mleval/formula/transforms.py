"""A formula's variables as polars expressions, with what their transforms learnt from data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.formula.functions import LEARNT, PLAIN
from polars_mleval.formula.groups import Groups
from polars_mleval.formula.sample import Basis, Sample
from polars_mleval.formula.values import as_numbers, kind_of, verify_finite
from polars_mleval.formula.variables import Variable
from polars_mleval.inputs.columns import Column, named, require
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import NumbersAsText, is_text
from polars_mleval.kernels.segments import Array, grouping

_LEARNT_CALL = re.compile(rf"(?<![\w.])({'|'.join(LEARNT)})\(")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_PROBED = 200
# The relative step that best balances a central difference's two errors.
_STEP = 1e-5


def learns_from_data(variable: Variable) -> bool:
    return _LEARNT_CALL.search(_STRING.sub("", variable.code or "")) is not None


def no_rows() -> MlevalError:
    return MlevalError("There are no rows to fit: each has a null in a column used, or no weight.")


@dataclass(frozen=True, eq=False)
class Transform:
    variable: Variable
    dtype: pl.DataType
    # The types of the columns that it was learnt from.
    sources: tuple[pl.DataType, ...]
    # What each call of `scale`, `bs` and the like has learnt, in the order in which they run.
    bases: tuple[Basis, ...] = ()
    groups: Groups = field(default_factory=Groups)
    # About how far the values of each column spread.
    spans: tuple[float, ...] = ()
    # A column, by position, if this gives the variable's derivative by it and not its value.
    along: int | None = None

    @classmethod
    def plain(cls, variable: Variable, schema: pl.Schema) -> "Transform":
        dtype = schema[variable.columns[0]]
        return cls(variable, dtype, (dtype,))

    @classmethod
    def learn(
        cls,
        variable: Variable,
        rows: pl.LazyFrame,
        schema: pl.Schema,
        keys: Sequence[pl.Expr] = (),
        count: pl.Expr | float = 1.0,
        usable: pl.Expr | bool = True,
    ) -> "Transform":
        """From the `usable` rows, in each group of the keys by itself."""
        if variable.code is None:
            return cls.plain(variable, schema)
        sources = tuple(schema[name] for name in variable.columns)
        _refuse_ordered_enums(variable, sources)
        arguments, groups = _arguments(variable, schema), Groups()
        if learns_from_data(variable):
            # The keys come before the filter, since an expression may depend on other rows.
            chosen = rows.select(*arguments, *keys, count=count, usable=usable)
            found = chosen.filter("usable").collect()
            groups = Groups(tuple(keys)).found_in(found)
        else:
            found = _varied_rows(rows.filter(usable).select(arguments)).with_columns(count=1.0)
        if found.is_empty():
            raise no_rows()
        order, segments = grouping(groups.of(found).to_numpy(), len(groups))
        found = found[order] if groups.exprs else found
        sample, bases = found[:, : len(arguments)], []
        group = segments.spread(np.arange(len(groups)))

        def learning(function: str, x: Array, *options: Any, **named_options: Any) -> Array:
            if np.ndim(x) != 1:
                raise ValueError(f"{function} takes one column.")
            values = Sample(np.asarray(x, float), found["count"].to_numpy(), segments)
            bases.append(LEARNT[function](values, *options, **named_options))
            return bases[-1](values.x, group)

        values = _checked(variable, sample, _run(variable, _arrays(variable, sample), learning))
        spans = tuple(
            float(np.ptp(column.to_numpy())) if column.dtype.is_float() else 0 for column in sample
        )
        transform = cls(variable, values.dtype, sources, tuple(bases), groups, spans)
        transform._check_row_by_row(sample, np.broadcast_to(group, len(sample)), values)
        return transform

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The names of its columns after the variable's own."""
        if not isinstance(self.dtype, pl.Array):
            return ("",)
        return tuple(f"[{index + 1}]" for index in range(self.dtype.size))

    def derivative(self, column: str) -> "Transform":
        return replace(self, along=self.variable.columns.index(column))

    def expr(self, schema: pl.Schema) -> pl.Expr:
        """The variable in any frame, null where one of its columns is."""
        require(schema, self.variable.columns)
        for name, learnt in zip(self.variable.columns, self.sources, strict=True):
            given = schema[name]
            if given != learnt and pl.Null not in (given, learnt):
                _check_kind(name, given, learnt)
        if self.variable.code is None:
            return named(self.variable.columns[0])
        arguments = [*_arguments(self.variable, schema), *self.groups.exprs]
        return pl.map_batches(arguments, self._apply, self.dtype, is_elementwise=True)

    def _apply(self, columns: Sequence[pl.Series]) -> pl.Series:
        # A constant key comes as a single value.
        size = len(columns[0])
        given = pl.DataFrame(
            [
                column if len(column) == size else column.new_from_index(0, size)
                for column in columns
            ]
        )
        rows, group = given.drop(self.groups.names), self.groups.of(given)
        known = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        known &= group.is_not_null()
        if not known.any():
            return pl.Series(dtype=self.dtype).extend_constant(None, len(rows))
        own = group.filter(known).to_numpy() if self.groups.exprs else np.zeros(1, int)
        values = self._values(rows.filter(known), own)
        if known.all():
            return values
        return values.gather((known.cum_sum().cast(pl.Int64) - 1).set(~known, None))

    def _values(self, rows: pl.DataFrame, group: Array) -> pl.Series:
        arrays = _arrays(self.variable, rows)
        if self.along is None:
            return _checked(self.variable, rows, self._evaluate(arrays, group))
        name, column = self.variable.name, self.variable.columns[self.along]
        if arrays[self.along].ndim > 1:
            raise MlevalError(
                f"The term {shown(name)} computes with the Array {shown(column)}, so it has many "
                "slopes. Compute it as a column first, or name the other columns."
            )
        slope = replace(self.variable, name=f"{name}'s slope")
        return _checked(slope, rows, self._slopes(arrays, self.along, group))

    def _evaluate(self, arrays: list[Array], group: Array) -> Array:
        bases = iter(self.bases)
        return _run(
            self.variable, arrays, lambda _, x, *__, **___: next(bases)(np.asarray(x, float), group)
        )

    def _slopes(self, arrays: list[Array], along: int, group: Array) -> Array:
        """Central differences. At a jump or a kink, the flatter side counts."""
        x, span = arrays[along], self.spans[along] or 1
        step = _STEP * np.where(x == 0, span, np.minimum(abs(x), span))
        here, sides = self._evaluate(arrays, group), []
        for moved in (x - step, x + step):
            there = self._evaluate([*arrays[:along], moved, *arrays[along + 1 :]], group)
            sides.append((there - here).T / (moved - x))
        left, right = sides
        is_broken = np.maximum(abs(left), abs(right)) > 100 * np.minimum(abs(left), abs(right))
        flatter = np.where(abs(left) < abs(right), left, right)
        return np.asarray(np.where(is_broken, flatter, (left + right) / 2).T)

    def _check_row_by_row(self, rows: pl.DataFrame, group: Array, expected: pl.Series) -> None:
        places = {0, len(rows) // 2, len(rows) - 1}
        for column in rows:
            if not column.dtype.is_nested():
                places |= {column.arg_min() or 0, column.arg_max() or 0}
        for place in places:
            alone, among = self._values(rows[place], group[[place]]), expected[place : place + 1]
            is_numeric = self.dtype.is_nested() or self.dtype.is_float()
            if not (np.allclose(alone, among, 1e-9, 1e-12) if is_numeric else alone.equals(among)):
                raise MlevalError(
                    f"The term {shown(self.variable.name)} depends on other rows than its own, so "
                    "it would change with the rows predicted. Use `center(x)` or `scale(x)`, "
                    "which remember what they learn, or compute the column beforehand."
                )


def _check_kind(name: str, given: pl.DataType, learnt: pl.DataType) -> None:
    if is_text(given) and kind_of(learnt) == "numbers":
        raise NumbersAsText.of(Column(name, named(name), given))
    if kind_of(given) != kind_of(learnt):
        raise MlevalError(
            f"Column {shown(name)} is {given}, but held {kind_of(learnt)} in the fit. Convert it "
            f"to {learnt}."
        )


def _refuse_ordered_enums(variable: Variable, sources: Sequence[pl.DataType]) -> None:
    for place, dtype in enumerate(sources):
        ordering = rf"_{place} [<>]|[<>]=? _{place}\b"
        if isinstance(dtype, pl.Enum) and re.search(ordering, variable.code or ""):
            raise MlevalError(
                f"The term {shown(variable.name)} would order an Enum by its spelling. "
                "Make the comparison with polars, as a column."
            )


def _varied_rows(rows: pl.LazyFrame) -> pl.DataFrame:
    """The first few, and more where sorted data start with a run of one value."""
    first = rows.head(_PROBED).collect()
    others = (
        rows.filter(pl.col(column.name) != column[0]).head(_PROBED).collect()
        for column in first
        if not column.dtype.is_nested() and column.n_unique() == 1
    )
    return pl.concat([first, *others])


def _arguments(variable: Variable, schema: pl.Schema) -> list[pl.Expr]:
    """Numbers as Float64, so that no integer wraps in a term such as I(x * x)."""

    def argument(column: Column) -> pl.Expr:
        if is_text(column.dtype):
            return column.expr.cast(pl.String)
        return column.expr if column.dtype == pl.Boolean else as_numbers(column)

    return [
        argument(Column(name, named(name), schema[name])).alias(f"_{index}")
        for index, name in enumerate(variable.columns)
    ]


def _arrays(variable: Variable, rows: pl.DataFrame) -> list[Array]:
    for name, column in zip(variable.columns, rows, strict=True):
        verify_finite(name, column)
    return [column.to_numpy() for column in rows]


def _run(variable: Variable, arrays: list[Array], learnt: Callable[..., Array]) -> Array:
    """The variable's code on its columns. `learnt` serves the calls of functions that learn."""
    assert variable.code is not None
    names = {"np": np, **PLAIN, **{name: partial(learnt, name) for name in LEARNT}}
    names |= {f"_{index}": array for index, array in enumerate(arrays)}
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(eval(variable.code, names))
    except Exception as error:
        raise MlevalError(f"The term {shown(variable.name)} cannot be computed: {error}") from error
    if values.ndim not in (1, 2) or len(values) != len(arrays[0]) or not values.size:
        raise MlevalError(f"The term {shown(variable.name)} must give one value for each row.")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    return values if values.dtype.kind in "OUb" and values.ndim == 1 else values.astype(np.float64)


def _checked(variable: Variable, rows: pl.DataFrame, values: Array) -> pl.Series:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        first = int(np.nonzero(~np.isfinite(values))[0][0])
        example = dict(zip(variable.columns, rows.row(first), strict=True))
        raise MlevalError(
            f"The term {shown(variable.name)} is not a finite number where {shown(example)}. "
            "Filter such rows out, or change the term."
        )
    return pl.Series(np.ascontiguousarray(values))
