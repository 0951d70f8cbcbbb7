"""A user's frame with its group keys: the start and the end of every query."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias, TypeVar, cast

import numpy as np
import polars as pl

from polars_mleval.inputs.bits import Bits, by_filters
from polars_mleval.inputs.columns import (
    Column,
    IntoColumn,
    IntoColumns,
    as_list,
    check_free,
    is_row_by_row,
    resolve,
)
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import (
    Field,
    Inputs,
    key_field,
    shared_fields,
)
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.outputs import Result, Schema
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.roles import IntoPrediction, Prediction, Roles, map_columns
from polars_mleval.inputs.rows import Rows, bundled
from polars_mleval.kernels.segments import Segments

FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)
Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
AnyFrame: TypeAlias = Frame | Partitions
T = TypeVar("T")

# Streaming keeps its steps in the cache, but takes longer to start.
_WORTH_STREAMING = 150_000
# A filter for each cell takes longer to plan than one grouping.
_WORTH_FILTERING = 500_000
_FIRST_ROWS = 1_000


class Source:
    """Resolves a call's columns, reduces its rows by group, and puts the keys back on the result.

    Inside, keys are "key 0", "key 1", ... and columns are named for their roles, so that no name
    of the user's can collide with one of ours.
    """

    def __init__(self, frame: AnyFrame, by: IntoColumns = None, *, may_read: bool = False) -> None:
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame | Partitions):
            raise MlevalError(
                f"Expected a polars DataFrame or LazyFrame, not {type(frame).__module__}."
                f"{type(frame).__name__}. Convert it with `pl.DataFrame(...)`."
            )
        self.frame = frame
        self.schema = frame.collect_schema()
        readable = isinstance(frame, pl.DataFrame) or (may_read and isinstance(frame, pl.LazyFrame))
        self.origin = self.lazy() if readable else None
        self.by = [key_field(self.column(key, "by")).column for key in as_list(by)]
        self.keys = {f"key {index}": key.name for index, key in enumerate(self.by)}
        names = list(self.keys.values())
        if len(set(names)) < len(names):
            raise MlevalError(f"Two group keys share a name in {shown(names)}. Use `alias`.")

    def lazy(self) -> pl.LazyFrame:
        if isinstance(self.frame, Partitions):
            raise MlevalError("This call needs its rows in one frame, not in partitions.")
        return self.frame.lazy()

    def concatenated(self) -> pl.LazyFrame:
        """All the rows, to be read here and not by the workers."""
        return pl.concat(self.frame.frames) if isinstance(self.frame, Partitions) else self.lazy()

    def column(self, column: IntoColumn, argument: str) -> Column:
        found = resolve(self.schema, column, argument, self.origin)
        if isinstance(self.frame, Partitions) and not is_row_by_row(found.expr):
            raise MlevalError(
                f"The expression for {argument} depends on other rows, and a partition has only "
                "its own. Store its values in a column first."
            )
        return found

    def optional(self, column: IntoColumn | None, argument: str) -> Column | None:
        return None if column is None else self.column(column, argument)

    def scores(self, scores: IntoPrediction, argument: str) -> Prediction:
        return map_columns(scores, lambda column: self.column(column, argument))

    def shared(self, **columns: IntoColumn | None) -> dict[str, Field]:
        return shared_fields(
            **{role: self.optional(column, role) for role, column in columns.items()}
        )

    def inputs(
        self,
        roles: Roles,
        truth: IntoColumn,
        prediction: IntoPrediction,
        options: Options,
        **shared: IntoColumn | None,
    ) -> Inputs:
        columns = self.column(truth, "truth"), self.scores(prediction, roles.argument)
        return roles.inputs(*columns, options).with_fields(self.shared(**shared))

    @property
    def key_types(self) -> Schema:
        return {key: column.dtype for key, column in zip(self.keys, self.by, strict=True)}

    def key_exprs(self) -> list[pl.Expr]:
        return [column.expr.alias(key) for key, column in zip(self.keys, self.by, strict=True)]

    def map(self, function: Callable[[pl.LazyFrame], T]) -> list[T]:
        """The function's result for the frame, or for each partition on its worker."""
        if isinstance(self.frame, Partitions):
            return self.frame.map(function)
        return [function(self.frame.lazy())]

    def reduce(
        self,
        inputs: Inputs,
        aggregations: Mapping[str, pl.Expr],
        cells: Mapping[str, pl.Expr] | None = None,
        *,
        steps: Mapping[str, pl.Expr] | None = None,
        bits: Bits | None = None,
        by_batches: bool = False,
    ) -> pl.LazyFrame:
        """Aggregate `inputs.selected()`, and the further columns `steps`, by group and cell.

        Each partition gives rows of its own. So does each batch with `by_batches`, which bounds
        the memory of aggregations that polars cannot stream. `bits` are the cells that most rows
        lie in, if they are known and there are no groups.
        """
        selection = [*self.key_exprs(), *inputs.exprs()]
        keys = [*self.keys, *(expr.alias(name) for name, expr in (cells or {}).items())]
        is_tall = isinstance(self.frame, pl.DataFrame) and len(self.frame) > _WORTH_FILTERING

        def aggregated(rows: FrameT) -> FrameT:
            return rows.group_by(keys).agg(**aggregations) if keys else rows.select(**aggregations)

        def reduced(frame: pl.LazyFrame) -> pl.LazyFrame:
            rows = frame.select(selection).with_columns(**(steps or {}))
            if bits is not None and is_tall:
                return by_filters(rows, inputs.selected(), bits, aggregations, aggregated)
            if not by_batches:
                return aggregated(rows)
            schema = aggregated(rows).collect_schema()
            return rows.map_batches(aggregated, schema=schema, streamable=True)

        if isinstance(self.frame, Partitions):
            return pl.concat(self.map(lambda frame: reduced(frame).collect())).lazy()
        return reduced(self.frame.lazy())

    def finish(
        self,
        reduced: Frame,
        compute: Callable[[pl.DataFrame, Segments], Result],
        schema: Schema,
    ) -> Frame:
        """Turn the reduction into the result, in one step that no later selection can prune."""
        keys = list(self.keys)

        def step(summary: pl.DataFrame) -> pl.DataFrame:
            summary, groups = by_group(summary, keys)
            with np.errstate(all="ignore"):
                result = compute(summary, groups)
            if not keys:
                return result.frame(schema)
            starts = groups.starts if result.group is None else groups.starts[result.group]
            return summary.select(keys)[starts].hstack(result.frame(schema))

        if isinstance(reduced, pl.DataFrame):
            return step(reduced)
        if isinstance(self.frame, pl.LazyFrame):
            return reduced.map_batches(step, schema={**self.key_types, **schema})
        is_small = isinstance(self.frame, Partitions) or len(self.frame) < _WORTH_STREAMING
        return step(reduced.collect(engine="in-memory" if is_small else "streaming"))

    def from_rows(self, inputs: Inputs, compute: Callable[[Rows], Result], schema: Schema) -> Frame:
        """`finish` for a result that needs each group's rows together."""

        def of_all(rows: pl.DataFrame, whole: Segments) -> Result:
            return compute(Rows.checked(rows, whole, inputs))

        def of_runs(rows: pl.DataFrame, groups: Segments) -> Result:
            found = Rows.checked(rows.drop(list(self.keys)), groups, inputs)
            return compute(replace(found, keys=self.keys_of(rows, groups)))

        def of_bundles(summary: pl.DataFrame, _: Segments) -> Result:
            rows = Rows.unbundle(summary["rows"], inputs)
            return compute(replace(rows, keys=summary.select(list(self.keys))))

        if self.keys and not self._is_in_order():
            bundles = self.reduce(inputs, {"rows": bundled(inputs.selected())})
            return self.finish(bundles, of_bundles, schema)
        # Streaming would cut a DataFrame's columns into chunks, which NumPy must join again.
        frame = self.frame if isinstance(self.frame, pl.DataFrame) else self.lazy()
        rows = frame.select(*(key.set_sorted() for key in self.key_exprs()), *inputs.exprs())
        return self.finish(rows, of_runs if self.keys else of_all, schema)

    def _is_in_order(self) -> bool:
        """Whether each group's rows are together already, as those of a series often are."""
        if not isinstance(self.frame, pl.DataFrame) or len(self.by) != 1:
            return False
        [key] = self.by
        is_plain = key.dtype.is_integer() or key.dtype in (pl.String, pl.Date)
        if not (is_plain and key.expr.meta.is_column()):
            return False
        values = self.frame.get_column(key.name)
        # `is_sorted` would trust a flag that the user may have set wrongly.
        parts = values.head(_FIRST_ROWS), values
        return not values.has_nulls() and all((own[1:] >= own[:-1]).all() for own in parts)

    def keys_of(self, rows: pl.DataFrame, groups: Segments) -> pl.DataFrame:
        return rows.select(list(self.keys))[groups.starts]

    def deliver(self, result: Frame, outputs: Iterable[str], like: FrameT) -> FrameT:
        """The keys under their own names and then the outputs, as lazy or eager as `like`."""
        names = list(outputs)
        check_free(self.keys.values(), names, "The group key")
        return cast(FrameT, _renamed(result, self.keys | {name: name for name in names}))


def _renamed(frame: Frame, names: Mapping[str, str]) -> Frame:
    """Only these columns. On a DataFrame, `select` would cost a tenth of a small query."""
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame([frame.get_column(old).alias(new) for old, new in names.items()])
    return frame.select(pl.col(old).alias(new) for old, new in names.items())


def by_group(summary: pl.DataFrame, keys: list[str]) -> tuple[pl.DataFrame, Segments]:
    """The rows sorted by their keys, and where each group lies. No keys make one group."""
    if not keys:
        return summary, Segments.of_sizes([len(summary)])
    summary = summary.sort(keys)
    key = pl.struct(keys) if len(keys) > 1 else pl.col(keys)
    runs = summary.select(key.rle().struct.field("len"))
    return summary, Segments.of_sizes(runs.to_series().to_numpy())
