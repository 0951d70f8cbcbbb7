"""A variable as a predictor: numbers, or categories with their levels."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_mleval.formula.transforms import Transform
from polars_mleval.formula.values import as_numbers
from polars_mleval.formula.variables import quoted
from polars_mleval.inputs.columns import WIDE_INTEGER, Column
from polars_mleval.inputs.errors import MlevalError, listing, shown, suggestion
from polars_mleval.inputs.keys import comparable
from polars_mleval.inputs.labels import check_spelling, declared_labels
from polars_mleval.inputs.numbers import FINITE, NumbersAsText, are_mostly_numbers, is_text
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array

MAX_TERMS = 5_000


@dataclass(frozen=True, eq=False)
class Predictor:
    transform: Transform
    # For categories: those that occur in the fit, the reference level first.
    levels: pl.Series | None = None
    # For sum contrasts: each group's last level, which has no column.
    omitted: Array | None = None

    @property
    def name(self) -> str:
        return self.transform.variable.name

    @property
    def is_categorical(self) -> bool:
        dtype = self.transform.dtype
        return self.transform.variable.declared or is_text(dtype) or dtype == pl.Boolean

    @property
    def is_sum_coded(self) -> bool:
        return self.transform.variable.sum_coded

    @cached_property
    def level_names(self) -> list[str]:
        assert self.levels is not None
        levels = self.levels
        if levels.dtype.is_float() and (levels == levels.floor()).all():
            levels = levels.cast(WIDE_INTEGER)
        return levels.cast(pl.String).to_list()

    @property
    def rounding(self) -> float:
        """The relative error with which its values were stored."""
        stored = {type(getattr(dtype, "inner", dtype)) for dtype in self.transform.sources}
        if pl.Float16 in stored:
            return 2.0**-11
        return 2.0**-24 if pl.Float32 in stored else 2.0**-53

    def expr(self, schema: pl.Schema) -> pl.Expr:
        values, variable = self.transform.expr(schema), self.transform.variable
        dtype = self.transform.dtype
        if self.is_categorical and (
            dtype.is_nested() or dtype in (pl.Duration, pl.Binary, pl.Object)
        ):
            raise MlevalError(f"{shown(self.name)} is {dtype}, which cannot name levels. Cast it.")
        if self.is_categorical or variable.code is not None:
            return values
        return as_numbers(Column(variable.name, values, schema[variable.columns[0]]))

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
                f'"y ~ . - {quoted(self.name)}".'
            )
        if is_text(levels.dtype):
            declared = declared_labels([levels.dtype])
            levels = levels.cast(pl.String)
            check_spelling(shown(self.name), levels.to_list(), declared)
        return replace(self, levels=levels)._with_reference_first()

    def _with_reference_first(self) -> "Predictor":
        reference, names = self.transform.variable.reference, self.level_names
        if reference is None or self.levels is None:
            return self
        if reference not in names:
            raise MlevalError(
                f"The reference level of {shown(self.name)} does not occur. "
                f"{suggestion(reference, names)}"
            )
        order = np.argsort([name != reference for name in names], kind="stable")
        return replace(self, levels=self.levels.gather(order))

    def _refuse_numbers(self, levels: pl.Series) -> None:
        if are_mostly_numbers(levels):
            error = NumbersAsText.of(Column(self.name, pl.lit(None), levels.dtype), levels)
            raise MlevalError(f"{error} If they are categories, write C({quoted(self.name)}).")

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

    def seen_in(self, present: Array) -> "Predictor":
        """`present` says which levels occur in each group."""
        if not self.is_sum_coded:
            return self
        return replace(self, omitted=present.shape[1] - 1 - present[:, ::-1].argmax(axis=1))

    def left_out(self, present: Array) -> Array:
        """For each group and level, whether the group's contrasts have no column for it."""
        levels = np.arange(present.shape[1])
        if self.omitted is None:
            return np.asarray(levels == present.argmax(axis=1)[:, None])
        return np.asarray(~present | (levels == self.omitted[:, None]))

    def marked(self, codes: Array, group: Array) -> Array:
        """If sum contrasts omit a level other than the last, raise its code past all others."""
        if self.omitted is None:
            return codes
        count = len(self.level_names)
        return np.where((codes == self.omitted[group]) & (codes < count - 1), codes + count, codes)

    def indicator(self, codes: Array, level: int, *, contrasted: bool) -> Array:
        if not self.is_sum_coded:
            return np.asarray(codes == level)
        count = len(self.level_names)
        is_level = (codes == level) | (codes == level + count)
        return np.asarray(is_level.astype(float) - (codes >= count - 1) if contrasted else is_level)
