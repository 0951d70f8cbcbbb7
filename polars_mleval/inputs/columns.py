"""From the names and expressions that users pass to typed columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from polars_mleval.inputs.errors import MlevalError, listing, shown, suggestion

IntoColumn: TypeAlias = str | pl.Expr
IntoColumns: TypeAlias = IntoColumn | Sequence[IntoColumn] | None


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    expr: pl.Expr
    dtype: pl.DataType
    # Where an error may look for an example value. A lazy query must not read, so it has none.
    origin: pl.LazyFrame | None = None

    @property
    def description(self) -> str:
        """For readers: polars names `1 - pl.col("p")` "literal", and `pl.col("p").log()` "p"."""
        bare, roots = self.expr.meta.undo_aliases(), dict.fromkeys(self.expr.meta.root_names())
        if bare.meta.is_column() or not roots or not bare.meta.eq(self.expr):
            return self.name
        return f"an expression of {' and '.join(roots)}"


def named(name: str) -> pl.Expr:
    """The column of exactly this name, where `pl.col` would see a wildcard or a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def as_expr(column: IntoColumn, argument: str) -> pl.Expr:
    if isinstance(column, str):
        return named(column)
    if isinstance(column, pl.Expr):
        return column
    raise MlevalError(
        f"{argument} must be a column name or a polars expression, not {type(column).__name__}. "
        "Put the values in the frame and pass the column's name."
    )


def as_list(columns: IntoColumns) -> list[IntoColumn]:
    if columns is None:
        return []
    return list(columns) if isinstance(columns, list | tuple) else [columns]  # type: ignore[list-item]


def require(schema: pl.Schema, names: Iterable[str]) -> None:
    for name in names:
        if name not in schema:
            raise MlevalError(f"There is no column {shown(name)}. {_where_to_look(name, schema)}")


def _where_to_look(name: str, schema: pl.Schema) -> str:
    names = schema.names()
    if len(names) == 1 and any(separator in names[0] for separator in ";\t|"):
        return f"The only column is {shown(names[0])}: read the file with its `separator`."
    if len(names) == 1 or any(other.startswith("_duplicated_") for other in names):
        return (
            f"{suggestion(name, names)} If the file has a title above its header, read it "
            "with `skip_rows`."
        )
    return suggestion(name, names)


def resolve(
    schema: pl.Schema, column: IntoColumn, argument: str, origin: pl.LazyFrame | None = None
) -> Column:
    expr = as_expr(column, argument)
    if isinstance(column, str):
        require(schema, [column])
        return Column(column, expr, schema[column], origin)
    try:
        outputs = pl.LazyFrame(schema=schema).select(expr).collect_schema()
    except pl.exceptions.PolarsError as error:
        require(schema, expr.meta.root_names())
        raise MlevalError(f"The expression for {argument} cannot be computed: {error}") from None
    if len(outputs) != 1:
        raise MlevalError(f"{argument} must be one column, but selects {listing(outputs)}.")
    return Column(outputs.names()[0], expr, outputs.dtypes()[0], origin)


def check_free(names: Iterable[str], taken: Iterable[str], what: str) -> None:
    """Refuse to put a result where one of the user's columns stands."""
    clashes = sorted(set(names) & set(taken))
    if clashes:
        raise MlevalError(
            f"{what} {shown(clashes[0])} has the name of a column of the result. Rename it first."
        )


# What follows uses polars' unstable API.

# Holds every other integer type's values.
WIDE_INTEGER = pl.Int128()


def once_typed(exprs: Sequence[pl.Expr], build: Callable[[list[Column]], pl.Expr]) -> pl.Expr:
    """An expression that is built when polars plans the query and knows its inputs' types."""

    def from_pairs(pairs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        return build(
            [
                Column(expr.meta.output_name(raise_if_undetermined=False) or "?", expr, dtype)
                for expr, dtype in pairs
            ]
        )

    return pl.pipe_with_dtype(exprs, from_pairs)


def is_row_by_row(expr: pl.Expr) -> bool:
    """Whether a row's value is the same whichever other rows are with it."""
    meta = expr.meta
    try:
        return meta.is_row_separable() and not (meta.is_scalar() and meta.root_names())
    except pl.exceptions.ColumnNotFoundError:
        # Polars cannot see into a Python function without a schema.
        return False


def batches(frame: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    """The frame's rows in order, a bounded number at a time."""
    return iter(frame.collect_batches(chunk_size=rows))
