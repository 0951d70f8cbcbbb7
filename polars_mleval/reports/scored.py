"""The columns of a report, under names of its own, so that all its parts use the same rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.source import Source
from polars_mleval.render import numbers

MOST_SEGMENTS = 10_000


@dataclass(frozen=True, eq=False)
class Scored:
    """The truth is null wherever another of its columns is."""

    rows: pl.DataFrame | Partitions
    # The user's name for each column.
    names: Mapping[str, str]
    keys: Mapping[str, str]
    confidence: float

    @classmethod
    def of(
        cls,
        source: Source,
        columns: Mapping[str, Column],
        confidence: float,
        **shared: IntoColumn | None,
    ) -> "Scored":
        used = {**columns, **{role: one.column for role, one in source.shared(**shared).items()}}
        exprs = [*source.key_exprs(), *(one.expr.alias(role) for role, one in used.items())]
        complete = pl.all_horizontal(pl.col(list(used)).is_not_null())
        masked = pl.when(complete).then("truth").alias("truth")
        rows: pl.DataFrame | Partitions
        if isinstance(source.frame, Partitions):
            frames = tuple(one.select(exprs).with_columns(masked) for one in source.frame.frames)
            rows = replace(source.frame, frames=frames)
        else:
            rows = source.lazy().select(exprs).collect(engine="in-memory")
            if any(rows[role].has_nulls() for role in used):
                rows = rows.with_columns(masked)
        names = {role: one.description for role, one in used.items()}
        scored = cls(rows, names, source.keys, confidence)
        scored._check_segments()
        return scored

    def _check_segments(self) -> None:
        if self.keys:
            keys = list(self.keys)
            found = Source(self.rows).map(
                lambda one: one.select(keys).unique().head(MOST_SEGMENTS + 1).collect()
            )
            if pl.concat(found).n_unique() > MOST_SEGMENTS:
                raise MlevalError(
                    f"by={shown(list(self.keys.values()))} makes more than {MOST_SEGMENTS:,} "
                    "segments, the limit for a report. Is it an ID? The queries take any number."
                )

    def __getitem__(self, role: str) -> pl.Expr:
        """Under the user's name, which an error then gives."""
        return pl.col(role).alias(self.names[role])

    def with_column(self, role: str, name: str, expr: pl.Expr) -> "Scored":
        rows = self.rows
        if isinstance(rows, Partitions):
            rows = replace(
                rows, frames=tuple(one.with_columns(expr.alias(role)) for one in rows.frames)
            )
        else:
            rows = rows.with_columns(expr.alias(role))
        return replace(self, rows=rows, names={**self.names, role: name})

    @property
    def is_local(self) -> bool:
        return isinstance(self.rows, pl.DataFrame)

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.names

    @property
    def can_evaluate(self) -> bool:
        """Whether `evaluate` has the rows, and needs no bootstrap of them."""
        return self.is_local and not self.is_weighted

    def ask(
        self, query: Callable[..., Any], *arguments: Any, keep: Sequence[str] = (), **options: Any
    ) -> pl.DataFrame:
        """A query on the truth and these arguments, computing only the columns to keep."""
        shared = {role: self[role] for role in ("weight", "count") if role in self.names}
        rows = self.rows.lazy() if isinstance(self.rows, pl.DataFrame) and keep else self.rows
        result = query(rows, self["truth"], *arguments, **shared, **options).lazy()
        return cast(pl.DataFrame, (result.select(keep) if keep else result).collect())

    @property
    def source(self) -> Source:
        """The rows that count, with their number as "rows"."""
        rows = pl.col("count").cast(pl.Float64) if "count" in self.names else pl.lit(1.0)
        used = pl.col("truth").is_not_null() & (rows > 0)
        if self.is_weighted:
            used &= pl.col("weight") > 0

        def kept(frame: pl.LazyFrame) -> pl.LazyFrame:
            return frame.filter(used).with_columns(rows=rows)

        if isinstance(self.rows, Partitions):
            return Source(replace(self.rows, frames=tuple(map(kept, self.rows.frames))))
        return Source(kept(self.rows.lazy()))

    def subtitle(self, n: int, positive: object = None) -> str:
        parts = [numbers.counted(n, "row"), f"truth: {self.names['truth']}"]
        return " · ".join(parts if positive is None else [*parts, f"positive class: {positive}"])

    def methods(self, n: int, n_missing: int) -> list[str]:
        lines = [rows_used(n, n_missing)]
        if "count" in self.names:
            lines.append(f"Each row of the data stands for as many as {self.names['count']} says.")
        if self.is_weighted:
            lines.append(
                f"Estimates are weighted by {self.names['weight']}, and so have no closed-form "
                "intervals or tests. Plots of rows are not weighted."
            )
        if not self.is_local:
            lines.append(
                "The data are in partitions: figures that need all rows in one place are left out."
            )
        return lines


def rows_used(n: int, n_missing: int) -> str:
    left_out = (
        f"{numbers.count(n_missing)} with a missing value left out"
        if n_missing
        else "none left out"
    )
    return f"{numbers.counted(n, 'row')} used, {left_out}."


def key_labels(frame: pl.DataFrame, keys: Sequence[str]) -> list[str]:
    """Each row's group keys as one label."""
    return [
        ", ".join("(null)" if key is None else str(key) for key in row)
        for row in frame[list(keys)].rows()
    ]
