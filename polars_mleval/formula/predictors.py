"""A variable as a predictor: numbers, or categories with their levels."""

from dataclasses import dataclass, replace

import polars as pl

from polars_mleval.formula.transforms import Transform
from polars_mleval.inputs.columns import WIDE_INTEGER, Column
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.keys import comparable
from polars_mleval.inputs.labels import check_spelling, declared_labels
from polars_mleval.inputs.numbers import FINITE, NumbersAsText, as_float, is_text
from polars_mleval.kernels.segments import Array

MAX_TERMS = 5_000
_LIKE_A_NUMBER = r"^\s*[-+−(]?\s*[$€£]?\s*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£)]?\s*$"  # noqa: RUF001


@dataclass(frozen=True, eq=False)
class Predictor:
    transform: Transform
    # For categories: those that occur in the fit, the reference level first.
    levels: pl.Series | None = None

    @property
    def name(self) -> str:
        return self.transform.variable.name

    @property
    def is_categorical(self) -> bool:
        dtype = self.transform.dtype
        return self.transform.variable.declared or is_text(dtype) or dtype == pl.Boolean

    @property
    def level_names(self) -> list[str]:
        assert self.levels is not None
        levels = self.levels
        if levels.dtype.is_float() and (levels == levels.floor()).all():
            levels = levels.cast(WIDE_INTEGER)
        return levels.cast(pl.String).to_list()

    @property
    def rounding(self) -> float:
        """The relative error with which its values were stored."""
        sources = self.transform.sources
        return 2.0 ** -(11 if pl.Float16() in sources else 24 if pl.Float32() in sources else 53)

    def expr(self, schema: pl.Schema) -> pl.Expr:
        values, variable = self.transform.expr(schema), self.transform.variable
        dtype = self.transform.dtype
        if self.is_categorical and (
            dtype.is_nested() or dtype in (pl.Duration, pl.Binary, pl.Object)
        ):
            raise MlevalError(f"{shown(self.name)} is {dtype}, which cannot name levels. Cast it.")
        if self.is_categorical or variable.code is not None:
            return values
        return as_float(Column(variable.name, values, schema[variable.columns[0]]))

    def with_levels(self, seen: pl.Series, n: float) -> "Predictor":
        """From the distinct values among `n` rows."""
        levels = seen.unique().drop_nulls().sort()
        if levels.dtype == pl.Boolean:
            levels = pl.Series([False, True])
        if levels.dtype.is_float():
            FINITE.verify(self.name, levels)
        if levels.dtype == pl.String and not self.transform.variable.declared:
            self._refuse_numbers(levels)
        if len(levels) > MAX_TERMS or len(levels) == n > 2:
            excess = (
                f"a level for each of its {len(levels):,} rows"
                if len(levels) <= MAX_TERMS
                else f"more levels than the {MAX_TERMS:,} terms that a model may have"
            )
            raise MlevalError(
                f"The predictor {shown(self.name)} has {excess}. If it is an ID, leave it out: "
                f'"y ~ . - `{self.name}`".'
            )
        if is_text(levels.dtype):
            declared = declared_labels([levels.dtype])
            levels = levels.cast(pl.String)
            check_spelling(shown(self.name), levels.to_list(), declared)
        return replace(self, levels=levels)

    def _refuse_numbers(self, levels: pl.Series) -> None:
        numbers = levels.str.contains(_LIKE_A_NUMBER).sum()
        if numbers > 1 and 2 * numbers >= len(levels):
            error = NumbersAsText.of(Column(self.name, pl.lit(None), levels.dtype), levels)
            raise MlevalError(f"{error} If they are categories, write C(`{self.name}`).")

    def encode(self, values: pl.Series, *, strict: bool = True) -> Array:
        """Complete values as numbers, or as positions among the levels; -1 for one unseen."""
        if self.levels is None:
            return values.to_numpy()
        known = self.levels
        if known.dtype == pl.String:
            codes = values.cast(pl.String).cast(pl.Enum(known), strict=False).to_physical()
        else:
            known, values = comparable(self.name, known, values)
            codes = values.replace_strict(known, range(len(known)), default=None)
        if strict and codes.has_nulls():
            unseen = values.filter(codes.is_null()).unique().sort()
            raise MlevalError(
                f"The predictor {shown(self.name)} holds {listing(unseen)}, which the model was "
                f"not fitted on; it knows {listing(self.level_names)}. Merge rare levels, or set "
                "them null."
            )
        return codes.cast(pl.Int32).fill_null(-1).to_numpy()
