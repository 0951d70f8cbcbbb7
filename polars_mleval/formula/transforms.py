"""A formula's variables as polars expressions, with what their transforms learnt from data."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from formulaic.utils.stateful_transforms import stateful_eval

from polars_mleval.formula.parsing import FUNCTIONS, Variable
from polars_mleval.inputs.columns import Column, named, require
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import FINITE, NumbersAsText, as_float, is_text

_STATEFUL = [
    f"{name}(" for name, one in FUNCTIONS.items() if hasattr(one, "__is_stateful_transform__")
]
_PROBED = 200


def learns_from_data(variable: Variable) -> bool:
    return variable.code is not None and any(call in variable.code for call in _STATEFUL)


@dataclass(frozen=True, eq=False)
class Transform:
    variable: Variable
    dtype: pl.DataType
    # The names of its columns after the variable's own, where it makes several.
    suffixes: tuple[str, ...] = ("",)
    state: dict[str, Any] = field(default_factory=dict)
    # The types of the columns that it was learnt from.
    sources: tuple[pl.DataType, ...] = ()

    @classmethod
    def learn(cls, variable: Variable, rows: pl.LazyFrame, schema: pl.Schema) -> "Transform":
        """From the rows that the model is fitted to. Only a stateful term reads them all."""
        sources = tuple(schema[name] for name in variable.columns)
        if variable.code is None:
            return cls(variable, sources[0], sources=sources)
        for place, dtype in enumerate(sources):
            if isinstance(dtype, pl.Enum) and re.search(
                rf"_{place} [<>]|[<>]=? _{place}\b", variable.code
            ):
                raise MlevalError(
                    f"The term {shown(variable.name)} would order an Enum by its spelling. "
                    "Make the comparison with polars, as a column."
                )
        used = rows.select(_arguments(variable, schema))
        sample = used.collect() if learns_from_data(variable) else _varied_rows(used)
        if sample.is_empty():
            raise no_rows()
        state: dict[str, Any] = {}
        values = _evaluate(variable, sample, state)
        dtype = values.dtypes[0] if values.width == 1 else pl.Array(pl.Float64, values.width)
        suffixes = tuple(f"[{index + 1}]" for index in range(values.width))
        transform = cls(variable, dtype, suffixes if values.width > 1 else ("",), state, sources)
        transform._check_row_by_row(sample, values)
        return transform

    def _check_row_by_row(self, rows: pl.DataFrame, expected: pl.DataFrame) -> None:
        extremes = rows.select(pl.all().arg_min()).row(0) + rows.select(pl.all().arg_max()).row(0)
        for place in {0, len(rows) // 2, len(rows) - 1, *extremes}:
            alone = _evaluate(self.variable, rows[place], deepcopy(self.state))
            same = alone.equals(expected[place]) or (
                self.dtype.is_nested() | self.dtype.is_float()
                and np.allclose(alone.to_numpy(), expected[place].to_numpy(), 1e-9, 1e-12)
            )
            if not same:
                raise MlevalError(
                    f"The term {shown(self.variable.name)} depends on other rows than its own, so "
                    "it would change with the rows predicted. Use `center(x)` or `scale(x)`, "
                    "which remember what they learn, or compute the column beforehand."
                )

    def expr(self, schema: pl.Schema) -> pl.Expr:
        """The variable in any frame, null where one of its columns is."""
        require(schema, self.variable.columns)
        for name, learnt in zip(self.variable.columns, self.sources, strict=True):
            if schema[name] != pl.Null and is_text(schema[name]) != is_text(learnt):
                if not is_text(learnt):
                    raise NumbersAsText.of(Column(name, named(name), schema[name]))
                raise MlevalError(
                    f"Column {shown(name)} is {schema[name]}, but was text in the fit."
                )
        if self.variable.code is None:
            return named(self.variable.columns[0])
        arguments = _arguments(self.variable, schema)
        return pl.map_batches(arguments, self._apply, self.dtype, is_elementwise=True)

    def _apply(self, columns: Sequence[pl.Series]) -> pl.Series:
        rows = pl.DataFrame(columns)
        known = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        if not known.any():
            return pl.Series(dtype=self.dtype).extend_constant(None, len(rows))
        values = _evaluate(self.variable, rows.filter(known), deepcopy(self.state))
        series = pl.Series(values.to_numpy()) if values.width > 1 else values.to_series()
        return (
            series
            if known.all()
            else series.gather((known.cum_sum().cast(pl.Int64) - 1).set(~known, None))
        )


def _varied_rows(rows: pl.LazyFrame) -> pl.DataFrame:
    """The first few, and more where sorted data start with a run of one value."""
    first = rows.head(_PROBED).collect()
    constant = [column for column in first if column.n_unique() == 1]
    others = (rows.filter(pl.col(one.name) != one[0]).head(_PROBED).collect() for one in constant)
    return pl.concat([first, *others])


def no_rows() -> MlevalError:
    return MlevalError("There are no rows to fit: each has a null in a column used, or no weight.")


def _arguments(variable: Variable, schema: pl.Schema) -> list[pl.Expr]:
    """Numbers as Float64, so that no integer wraps in a term such as I(x * x)."""
    columns = [Column(name, named(name), schema[name]) for name in variable.columns]
    return [
        (
            one.expr.cast(pl.String)
            if is_text(one.dtype)
            else one.expr
            if one.dtype == pl.Boolean
            else as_float(one)
        ).alias(f"_{index}")
        for index, one in enumerate(columns)
    ]


def _evaluate(variable: Variable, rows: pl.DataFrame, state: dict[str, Any]) -> pl.DataFrame:
    """The term's columns for complete rows of its arguments."""
    assert variable.code is not None
    for name, column in zip(variable.columns, rows, strict=True):
        if column.dtype.is_float():
            FINITE.verify(name, column)
    arguments = {column.name: column.to_numpy() for column in rows}
    try:
        with np.errstate(all="ignore"):
            result = stateful_eval(variable.code, FUNCTIONS | arguments, None, state, None)
    except Exception as error:
        raise MlevalError(f"The term {shown(variable.name)} cannot be computed: {error}") from error
    result = getattr(result, "__wrapped__", result)
    if isinstance(result, Mapping):
        result = np.column_stack(
            [one for key, one in result.items() if not str(key).startswith("__")]
        )
    values = np.asarray(result)
    if values.ndim not in (1, 2) or len(values) != len(rows):
        raise MlevalError(f"The term {shown(variable.name)} must give one value for each row.")
    if values.dtype.kind in "OUb" and values.ndim == 1:
        return pl.DataFrame({"value": values})
    values = values.astype(np.float64).reshape(len(rows), -1)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        example = dict(zip(variable.columns, rows.row(int(finite.argmin())), strict=True))
        raise MlevalError(
            f"The term {shown(variable.name)} is not a finite number where {shown(example)}. "
            "Filter such rows out, or change the term."
        )
    return pl.DataFrame(values, orient="row")
