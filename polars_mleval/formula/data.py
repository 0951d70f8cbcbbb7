"""A model's rows, as batches of arrays that are read anew for each pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np
import polars as pl

from polars_mleval.formula.design import Design
from polars_mleval.formula.parsing import Formula, Variable, columns_of
from polars_mleval.formula.predictors import MAX_TERMS, Predictor
from polars_mleval.formula.transforms import Transform, learns_from_data, no_rows
from polars_mleval.inputs.columns import Column, batches, named
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field, Inputs
from polars_mleval.inputs.keys import comparable
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array, Segments, grouping, tally

T = TypeVar("T")

_VALUES_A_BATCH = 1 << 22
_MOST_FACTOR_VALUES = 100_000_000


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete rows of positive mass, sorted by group."""

    frame: pl.DataFrame
    values: list[Array]
    # The groups that occur, by number, and where each lies.
    ids: Array
    groups: Segments
    n_missing: Array

    def __len__(self) -> int:
        return len(self.frame)

    def get(self, role: str, default: float) -> Array | float:
        return self.frame[role].to_numpy() if role in self.frame else default

    @property
    def y(self) -> Array:
        return self.frame["y"].to_numpy()

    @property
    def mass(self) -> Array | None:
        return self.frame["mass"].to_numpy() if "mass" in self.frame else None

    @property
    def group(self) -> Array:
        return self.groups.spread(self.ids)

    def total(self, values: Array | float) -> Array:
        """The sum in each of all the groups."""
        totals = np.zeros(len(self.n_missing))
        whole = np.ndim(values) == 0
        totals[self.ids] = (
            self.groups.sizes * values if whole else self.groups.sum(np.asarray(values))
        )
        return totals


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns frames into batches. It holds no rows, so it can travel to a worker."""

    design: Design
    # "y", and any of "weight", "count", "cluster" and "offset".
    inputs: Inputs
    key_exprs: tuple[pl.Expr, ...]
    # Each group's keys, sorted; None without `by`.
    keys: pl.DataFrame | None

    @property
    def group_count(self) -> int:
        return 1 if self.keys is None else len(self.keys)

    def exprs(self, schema: pl.Schema) -> list[pl.Expr]:
        return [*self.key_exprs, *self.design.exprs(schema), *self.inputs.exprs()]

    def read(self, frame: pl.LazyFrame | pl.DataFrame) -> Iterator[Batch]:
        selected = frame.lazy().select(self.exprs(frame.collect_schema()))
        if isinstance(frame, pl.DataFrame):
            return iter([self.batch(selected.collect(engine="in-memory"))])
        size = max(_VALUES_A_BATCH // (len(self.design.predictors) + 1), 10_000)
        return map(self.batch, batches(selected, size))

    def group_of(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's group, by number; null where its keys are none of the model's."""
        if self.keys is None:
            return pl.zeros(len(rows), pl.UInt32, eager=True)
        names = self.keys.columns
        pairs = [comparable(name, self.keys[name], rows[name]) for name in names]
        known, asked = (pl.DataFrame(side) for side in zip(*pairs, strict=True))
        numbered = known.with_row_index("group")
        return asked.join(numbered, names, "left", nulls_equal=True, maintain_order="left")["group"]

    def batch(self, rows: pl.DataFrame) -> Batch:
        inputs, n_missing = self.inputs.selected(), np.zeros(self.group_count)
        inputs.verify(rows)
        if self.keys is not None:
            rows = rows.drop(self.keys.columns).with_columns(group=self.group_of(rows))
            if rows["group"].has_nulls():
                raise MlevalError("The frame gives other rows each time it is read. Collect it.")
        if any(column.has_nulls() for column in rows):
            # The fit finds a NaN among the rows that it keeps by its effect, at no cost.
            self.design.verify(rows)
            complete = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
            lost, rows = rows.filter(~complete), rows.filter(complete)
            counts = (
                lost["count"].fill_null(1).to_numpy() if "count" in lost else np.ones(len(lost))
            )
            group = lost["group"].to_numpy() if "group" in lost else np.zeros(len(lost), int)
            n_missing = tally(group, counts, self.group_count)
        if inputs.mass is not None:
            rows = rows.with_columns(mass=inputs.mass).filter(pl.col("mass") > 0)
        ids, groups = np.zeros(1, np.int64), Segments.of_sizes([len(rows)])
        if self.keys is not None:
            order, groups = grouping(rows["group"].to_numpy(), self.group_count)
            ids = np.flatnonzero(groups.sizes)
            rows, groups = rows[order], Segments.of_sizes(groups.sizes[ids])
        return Batch(rows, self.design.encode(rows), ids, groups, n_missing)


@dataclass(frozen=True, eq=False)
class Data:
    source: Source
    formula: Formula
    reader: Reader
    # For each categorical predictor, by position, which of its levels occur in each group.
    present: Mapping[int, Array]
    held: tuple[Batch, ...] | None = None

    @property
    def design(self) -> Design:
        return self.reader.design

    def with_design(self, design: Design) -> "Data":
        return replace(self, reader=replace(self.reader, design=design))

    def holding(self) -> "Data":
        """The same data, read once for many passes if it is in memory anyway."""
        frame = self.source.frame
        if self.held is None and isinstance(frame, pl.DataFrame):
            return replace(self, held=tuple(self.reader.read(frame)))
        return self

    def grouped(self, group: Array, count: int) -> "Data":
        """Complete rows in memory, held sorted by these groups. Each keeps its former "place"."""
        order, groups = grouping(group, count)
        rows = (
            self.source.lazy()
            .select(self.reader.exprs(self.source.schema))
            .collect(engine="in-memory")
        )
        rows = rows[order].with_columns(place=order)
        batch = Batch(rows, self.design.encode(rows), np.arange(count), groups, np.zeros(count))
        return replace(self, held=(batch,))

    def total(self, summarise: Callable[[Batch], Array]) -> Array:
        return self.fold(summarise, lambda left, right: left + right)

    def fold(self, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """One pass: every batch's summary, merged. A partition's are merged on its worker."""
        reader, frame, schema = self.reader, self.source.frame, self.source.schema

        def summary(read: Iterable[Batch]) -> T:
            with np.errstate(all="ignore"):
                summaries = map(summarise, read)
                # A lazy frame without rows yields no batch.
                first = next(summaries, None)
                if first is None:
                    return summarise(next(reader.read(pl.DataFrame(schema=schema))))
                return reduce(merge, summaries, first)

        if isinstance(frame, pl.DataFrame):
            return summary(self.held or reader.read(frame))
        return reduce(merge, self.source.map(lambda part: summary(reader.read(part))))


def usable_rows(variables: Iterable[Variable], shared: Inputs) -> pl.Expr:
    present = [named(name).is_not_null() for name in columns_of(variables)]
    present += [one.expr.is_not_null() for one in shared.fields.values()]
    return pl.all_horizontal(present if shared.mass is None else [*present, shared.mass > 0])


def learn_transforms(source: Source, variables: list[Variable], shared: Inputs) -> list[Transform]:
    rows = pl.LazyFrame(schema=source.schema)
    if any(variable.code is not None for variable in variables):
        rows = source.concatenated().filter(usable_rows(variables, shared))
    if "count" in shared and any(map(learns_from_data, variables)):
        rows = rows.select(
            pl.all().gather(
                pl.int_range(pl.len())
                .repeat_by(shared["count"].cast(pl.UInt32))
                .explode(empty_as_null=False)
            )
        )
    return [Transform.learn(variable, rows, source.schema) for variable in variables]


def prepare(
    source: Source,
    formula: Formula,
    response: Callable[[Column], Field],
    shared: Mapping[str, Field],
    *,
    one_hot: bool = False,
) -> Data:
    """Learn the transforms, the levels and the groups. Only what needs it costs a pass."""
    variables = [formula.response, *formula.predictors]
    target, *transforms = learn_transforms(source, variables, Inputs(shared))
    if target.dtype.is_nested():
        raise MlevalError(f"The response {formula.response.name!r} must be one column.")
    column = Column(formula.response.name, target.expr(source.schema), target.dtype, source.origin)
    inputs = Inputs({"y": response(column), **shared})
    place = {variable: index for index, variable in enumerate(formula.predictors)}
    terms = tuple(tuple(place[variable] for variable in term) for term in formula.terms)
    design = Design(tuple(map(Predictor, transforms)), terms, formula.intercept, one_hot)
    reader = Reader(design, inputs, tuple(source.key_exprs()), None)
    present: dict[int, Array] = {}
    if source.keys or any(predictor.is_categorical for predictor in design.predictors):
        reader, present = _surveyed(source, reader, usable_rows(variables, Inputs(shared)))
    size = reader.group_count * (len(reader.design.names) + 2) ** 2
    if size > _MOST_FACTOR_VALUES:
        raise MlevalError(
            f"{reader.group_count:,} models of {len(reader.design.names):,} terms are too many to "
            "hold. Fit fewer groups at a time."
        )
    return Data(source, formula, reader, present)


def _surveyed(source: Source, reader: Reader, usable: pl.Expr) -> tuple[Reader, dict[int, Array]]:
    keys, predictors, inputs = list(source.keys), list(reader.design.predictors), reader.inputs
    categorical = {f"x{at}": at for at, one in enumerate(predictors) if one.is_categorical}
    columns = [
        *reader.key_exprs,
        pl.when(usable).then(inputs.count).alias("n"),
    ]
    columns += [
        pl.when(usable).then(predictors[at].expr(source.schema)).alias(name)
        for name, at in categorical.items()
    ]
    # An ID is refused once its levels pass the limit, so no more of them are kept.
    seen = {
        name: pl.col(name).drop_nulls().unique().head(MAX_TERMS + 1).implode()
        for name in categorical
    }

    def survey(frame: pl.LazyFrame) -> pl.DataFrame:
        rows, n = frame.select(columns), pl.col("n").sum()
        return (rows.group_by(keys).agg(n, **seen) if keys else rows.select(n, **seen)).collect()

    found = pl.concat(source.map(survey))
    if not (n := float(found["n"].sum())):
        raise no_rows()
    reader = replace(reader, keys=found.select(keys).unique().sort(keys) if keys else None)
    found, present = found.with_columns(group=reader.group_of(found)), {}
    for name, at in categorical.items():
        pairs = found.select("group", name).explode(name, empty_as_null=False)
        predictors[at] = one = predictors[at].with_levels(pairs[name], n)
        present[at] = np.zeros((reader.group_count, len(one.level_names)), bool)
        present[at][pairs["group"].to_numpy(), one.encode(pairs[name])] = True
    return replace(reader, design=replace(reader.design, predictors=tuple(predictors))), present
