"""A model's rows, which are read anew for each pass, and what must be learnt of them first."""

import operator
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch, Reader, mass_of
from polars_mleval.formula.design import Design
from polars_mleval.formula.groups import Groups
from polars_mleval.formula.parsing import Formula
from polars_mleval.formula.predictors import MAX_TERMS, Predictor
from polars_mleval.formula.transforms import Transform, no_rows
from polars_mleval.formula.values import as_numbers
from polars_mleval.formula.variables import Variable, columns_of
from polars_mleval.inputs.columns import Column, named
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Field, Inputs, number_field
from polars_mleval.inputs.numbers import COUNT, FINITE, as_float
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array, grouping

T = TypeVar("T")

_MOST_FACTOR_VALUES = 100_000_000
_OUTCOMES = replace(COUNT, demand="cbind(successes, failures) takes two counts of 0 or more.")


@dataclass(frozen=True, eq=False)
class Data:
    source: Source
    formula: Formula
    reader: Reader
    # For each categorical predictor, by position, which of its levels occur in each group.
    present: Mapping[int, Array]
    # The columns that were given as arguments, and not in the formula.
    arguments: Mapping[str, Field]
    held: tuple[Batch, ...] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's client cannot be pickled, so a copy reads the partitions by itself."""
        source = copy(self.source)
        if isinstance(source.frame, Partitions):
            source.frame = source.concatenated()
        return {**vars(self), "source": source, "held": None}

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

    def sample(self, rows: int) -> "Data | None":
        """About this many evenly spaced rows, if far more are held and they are one group."""
        if self.held is None or self.reader.groups.exprs or len(self.held[0]) < 4 * rows:
            return None
        # An odd step does not fall in with rows that alternate.
        frame = self.held[0].frame.gather_every(len(self.held[0]) // rows | 1)
        return replace(self, held=(self.reader.batch(frame),))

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
        return self.fold(summarise, operator.add)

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


def prepare(
    source: Source,
    formula: Formula,
    response: Callable[[Column], Field],
    shared: Mapping[str, Field],
    *,
    one_hot: bool = False,
) -> Data:
    """Learn the transforms, the levels and the groups. Only what needs it costs a pass."""
    groups, fields = Groups(tuple(source.key_exprs())), dict(shared)
    counted = [formula.response, formula.failures] if formula.failures else []
    variables = [formula.response, *formula.predictors, *formula.offsets, *counted]

    def transform(variable: Variable) -> Transform:
        if variable.code is None:
            return Transform.plain(variable, source.schema)
        rows, usable = source.concatenated(), _usable(variables, fields, source.schema)
        count = Inputs(shared).count
        return Transform.learn(variable, rows, source.schema, groups.exprs, count, usable)

    def column(variable: Variable) -> Column:
        learnt = transform(variable)
        if learnt.dtype.is_nested():
            raise MlevalError(f"{shown(variable.name)} must be one column of single values.")
        return Column(variable.name, learnt.expr(source.schema), learnt.dtype, source.origin)

    if counted:
        fields = _shares_of_trials(*map(column, counted)) | fields
    else:
        fields = {"y": response(column(formula.response))} | fields
    if formula.offsets:
        given = [shared["offset"].column] if "offset" in shared else []
        fields["offset"] = _summed([*map(column, formula.offsets), *given])
    place = {variable: index for index, variable in enumerate(formula.predictors)}
    terms = tuple(tuple(place[variable] for variable in term) for term in formula.terms)
    predictors = tuple(Predictor(transform(variable)) for variable in place)
    reader = Reader(Design(predictors, terms, formula.intercept, one_hot), Inputs(fields), groups)
    present: dict[int, Array] = {}
    if source.keys or any(predictor.is_categorical for predictor in predictors):
        reader, present = _surveyed(source, reader, _usable(variables, fields, source.schema))
    if len(reader.groups) * (len(reader.design.names) + 2) ** 2 > _MOST_FACTOR_VALUES:
        raise MlevalError(
            f"{len(reader.groups):,} models of {len(reader.design.names):,} terms are too many to "
            "hold. Fit fewer groups at a time."
        )
    return Data(source, formula, reader, present, shared)


def _shares_of_trials(successes: Column, failures: Column) -> dict[str, Field]:
    hits, misses = number_field(successes, _OUTCOMES), number_field(failures, _OUTCOMES)
    trials = hits.expr + misses.expr
    share = pl.when(trials == 0).then(0.0).otherwise(hits.expr / trials)
    total = replace(successes, name=f"{successes.name} + {failures.name}", expr=trials)
    return {
        "successes": hits,
        "failures": misses,
        "y": Field(successes, share),
        "trials": Field(total, trials),
    }


def _summed(offsets: list[Column]) -> Field:
    name, total = " + ".join(column.name for column in offsets), map(as_float, offsets)
    expr = reduce(operator.add, total).alias(name)
    return number_field(Column(name, expr, pl.Float64()), FINITE)


def _usable(variables: list[Variable], fields: Mapping[str, Field], schema: pl.Schema) -> pl.Expr:
    """Whether a row is complete and has weight."""
    present = [
        as_numbers(Column(name, named(name), schema[name])).is_not_null()
        if isinstance(schema[name], pl.Array)
        else named(name).is_not_null()
        for name in columns_of(variables)
    ]
    present += [field.expr.is_not_null() for role, field in fields.items() if role != "y"]
    mass = mass_of(Inputs(fields))
    return pl.all_horizontal(present if mass is None else [*present, mass > 0])


def _surveyed(source: Source, reader: Reader, usable: pl.Expr) -> tuple[Reader, dict[int, Array]]:
    """The reader with its groups and levels, and which levels occur in each group."""
    keys, predictors = list(source.keys), list(reader.design.predictors)
    categorical = {f"x{at}": at for at, found in enumerate(predictors) if found.is_categorical}
    columns = list(reader.groups.exprs)
    columns += [
        pl.when(usable).then(predictors[at].expr(source.schema)).alias(name)
        for name, at in categorical.items()
    ]
    # An ID is refused once its levels pass the limit, so no more of them are kept.
    seen = {
        name: pl.col(name).drop_nulls().unique().head(MAX_TERMS + 1).implode()
        for name in categorical
    }
    if categorical:
        columns.append(pl.when(usable).then(reader.inputs.count).alias("n"))
        seen["n"] = pl.col("n").sum()

    def survey(frame: pl.LazyFrame) -> pl.DataFrame:
        rows = frame.select(columns)
        return (rows.group_by(keys).agg(**seen) if keys else rows.select(**seen)).collect()

    found = pl.concat(source.map(survey))
    if not (n := float(found["n"].sum()) if categorical else len(found)):
        raise no_rows()
    groups, present = reader.groups.found_in(found), {}
    found = found.with_columns(group=groups.of(found))
    for name, at in categorical.items():
        pairs = found.select("group", name).explode(name, empty_as_null=False)
        predictor = predictors[at].with_levels(pairs[name], n)
        present[at] = np.zeros((len(groups), len(predictor.level_names)), bool)
        present[at][pairs["group"].to_numpy(), predictor.encode(pairs[name])] = True
        predictors[at] = predictor.seen_in(present[at])
    design = replace(reader.design, predictors=tuple(predictors))
    return Reader(design, reader.inputs, groups), present
