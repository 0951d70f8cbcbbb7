"""Stand-ins for missing predictors, learnt from the training rows alone."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_mleval.formula.variables import Variable
from polars_mleval.inputs.columns import named
from polars_mleval.inputs.numbers import is_text
from polars_mleval.validation.learners import Problem, Trained, values_of

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True, eq=False)
class Imputer:
    # For each column, a Series of the one value that stands in for its nulls.
    fills: Mapping[str, pl.Series]
    # The name of each "was missing" column, by the column that it marks.
    markers: Mapping[str, str]

    @classmethod
    def learn(cls, problem: Problem) -> "Imputer":
        rows, formula = problem.rows, problem.formula
        categories = {
            name
            for variable in formula.predictors
            if variable.declared
            for name in variable.columns
        }
        fills = {
            name: _stand_in(values_of(rows, name), is_category=name in categories)
            for name in formula.predictor_columns
            if name in problem.nullable
        }
        markers: dict[str, str] = {}
        for name in problem.incomplete_columns:
            if not is_text(rows.schema[name]):
                marker = f"{name} is missing"
                while marker in rows or marker in markers.values():
                    marker += "_"
                markers[name] = marker
        return cls(fills, markers)

    def filled(self, rows: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
        """The rows with no null in these columns."""
        columns = [_filled(values_of(rows, name), self.fills[name]).alias(name) for name in names]
        return rows.with_columns(columns) if columns else rows

    def completed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the markers, and with no null."""
        if self.markers:
            rows = rows.with_columns(
                named(name).is_null().alias(marker) for name, marker in self.markers.items()
            )
        return self.filled(rows, [name for name in self.fills if rows[name].has_nulls()])


def with_imputation(problem: Problem, train: Callable[[Problem], Trained]) -> Trained:
    """Train on complete rows, to give a model that takes incomplete ones."""
    imputer = Imputer.learn(problem)
    marks = tuple((Variable(marker, (marker,)),) for marker in imputer.markers.values())
    complete = replace(
        problem,
        formula=replace(problem.formula, terms=problem.formula.terms + marks),
        rows=imputer.completed(problem.rows),
        nullable=frozenset(),
    )
    trained = train(complete)
    return replace(trained, predict=lambda rows: trained.predict(imputer.completed(rows)))


def _stand_in(values: pl.Series, *, is_category: bool) -> pl.Series:
    """A number's median, or a category's commonest level. Missing text is a level of its own."""
    known, dtype = values.drop_nulls(), values.dtype
    if is_text(dtype):
        is_free_text = known.n_unique() == len(known)
        if values.has_nulls() or is_free_text:
            return pl.Series([MISSING_LEVEL])
        return known.mode().cast(pl.String).sort().head(1)
    if known.is_empty():
        # Any constant will do, and this one has a logarithm.
        return pl.Series([1]).cast(pl.Float64 if dtype == pl.Null else dtype)
    if is_category or dtype == pl.Boolean:
        return known.mode().sort().head(1)
    if dtype.is_numeric():
        return pl.Series([known.cast(pl.Float64).median()])
    return known.sort().slice(len(known) // 2, 1)


def _filled(values: pl.Series, fill: pl.Series) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, pl.Enum):
        dtype = pl.Enum(list(dict.fromkeys([*dtype.categories, fill.item()])))
        values = values.cast(pl.String)
    elif dtype == pl.Null or (fill.dtype == pl.Float64 and not dtype.is_float()):
        dtype = fill.dtype
    return values.cast(dtype).fill_null(pl.lit(fill.cast(dtype)).first())
