"""The columns of a model's matrix, coded as R codes them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_mleval.formula.predictors import MAX_TERMS, Predictor
from polars_mleval.formula.values import verify_finite
from polars_mleval.formula.variables import quoted
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import for_blocks

INTERCEPT = "(Intercept)"


class Part(NamedTuple):
    """One predictor's share in a column: a level's indicator, or one of its numeric columns."""

    predictor: int
    which: int
    # Whether one of the predictor's levels is left out of this term.
    contrasted: bool = False


class Coded(NamedTuple):
    name: str
    term: int
    parts: tuple[Part, ...]


@dataclass(frozen=True, eq=False)
class Design:
    predictors: tuple[Predictor, ...]
    # Each term's predictors, by position.
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    # A column for every level, for learners that need no reference level.
    one_hot: bool = False
    # Some of the terms' columns, for a smaller model that is coded like the whole.
    chosen: list[Coded] | None = None

    @cached_property
    def columns(self) -> list[Coded]:
        """Without the intercept's."""
        if self.chosen is not None:
            return self.chosen
        coded: list[Coded] = []
        lacks_constant = not self.intercept
        for index, term in enumerate(self.terms):
            choices = []
            for place in term:
                rest = set(term) - {place}
                spanned = not rest or any(rest <= set(earlier) for earlier in self.terms[:index])
                if self.predictors[place].is_categorical and lacks_constant:
                    spanned = lacks_constant = False
                choices.append(self._choices(place, spanned))
            if len(coded) + math.prod(map(len, choices)) > MAX_TERMS:
                raise MlevalError(
                    f"With {shown(self.term_names[index])} the model has more than {MAX_TERMS:,} "
                    "terms, which is the limit. Merge levels, or fit each group alone with `by=`."
                )
            # The first predictor's levels vary fastest.
            for reverse in product(*choices[::-1]):
                names, parts = zip(*reverse[::-1], strict=True)
                coded.append(Coded(":".join(names), index, parts))
        return coded

    def _choices(self, place: int, spanned: bool) -> list[tuple[str, Part]]:
        predictor = self.predictors[place]
        if predictor.levels is None:
            suffixes = enumerate(predictor.transform.suffixes)
            return [(predictor.name + suffix, Part(place, which)) for which, suffix in suffixes]
        if self.one_hot:
            spanned = predictor.levels.dtype == pl.Boolean
        levels, mark = list(enumerate(predictor.level_names)), ""
        if spanned:
            levels, mark = (levels[:-1], "S.") if predictor.is_sum_coded else (levels[1:], "T.")
        return [
            (f"{predictor.name}[{mark}{level}]", Part(place, which, spanned))
            for which, level in levels
        ]

    @property
    def term_names(self) -> list[str]:
        return [":".join(self.predictors[place].name for place in term) for term in self.terms]

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names. A column that is named like another coefficient is quoted."""
        uses = Counter([INTERCEPT, *(column.name for column in self.columns)])
        names = [INTERCEPT] if self.intercept else []
        for column in self.columns:
            variable = self.predictors[column.parts[0].predictor].transform.variable
            is_mistakable = uses[column.name] > 1 and variable.columns == (column.name,)
            names.append(quoted(column.name) if is_mistakable else column.name)
        return names

    @cached_property
    def term_of(self) -> Array:
        """Each coefficient's term; -1 for the intercept."""
        return np.array([-1, *(column.term for column in self.columns)])[1 - self.intercept :]

    @cached_property
    def rounding(self) -> Array:
        """For each coefficient, the relative error with which its column's values were stored."""
        each = [
            sum(self.predictors[part.predictor].rounding for part in column.parts)
            for column in self.columns
        ]
        return np.array([np.finfo(float).eps / 2, *each])[1 - self.intercept :]

    def only(self, kept: Array) -> "Design":
        return replace(self, chosen=list(compress(self.columns, kept)))

    def exprs(self, schema: pl.Schema) -> list[pl.Expr]:
        return [
            predictor.expr(schema).alias(f"x{place}")
            for place, predictor in enumerate(self.predictors)
        ]

    def encode(self, rows: pl.DataFrame, *, strict: bool = True) -> list[Array]:
        """Each predictor's values, from complete rows of `exprs` and with `by` their "group"."""
        values = [
            predictor.encode(rows[f"x{place}"], strict=strict)
            for place, predictor in enumerate(self.predictors)
        ]
        if "group" not in rows:
            return values
        group = rows["group"].to_numpy()
        return [
            predictor.marked(own, group)
            for predictor, own in zip(self.predictors, values, strict=True)
        ]

    def verify(self, rows: pl.DataFrame) -> None:
        for place, predictor in enumerate(self.predictors):
            verify_finite(predictor.name, rows[f"x{place}"])

    def column(self, values: Sequence[Array], coded: Coded, rows: slice | Array) -> Array:
        result: Array | None = None
        for place, which, contrasted in coded.parts:
            own = values[place]
            own = own[rows, which] if own.ndim == 2 else own[rows]
            if self.predictors[place].levels is not None:
                own = self.predictors[place].indicator(own, which, contrasted=contrasted)
            result = own if result is None else result * own
        assert result is not None
        return result

    def matrix(self, values: Sequence[Array], size: int, rows: slice = slice(None)) -> Array:
        """A row for each of `size` rows, and a column for each coefficient."""
        matrix = np.empty((size, self.intercept + len(self.columns)), order="F")
        matrix[:, : self.intercept] = 1
        for index, coded in enumerate(self.columns, self.intercept):
            matrix[:, index] = self.column(values, coded, rows)
        return matrix

    def combine(
        self, values: Sequence[Array], coefficients: Array, group: Array, size: int
    ) -> Array:
        """Each row's linear predictor, by its group's row of coefficients."""
        total, group = np.zeros(size), np.broadcast_to(group if len(coefficients) > 1 else 0, size)

        def add(rows: slice) -> None:
            own = group[rows] if len(coefficients) > 1 else 0
            if self.intercept:
                total[rows] += coefficients[own, 0]
            for index, coded in enumerate(self.columns, self.intercept):
                total[rows] += coefficients[own, index] * self.column(values, coded, rows)

        for_blocks(add, size)
        return total

    def displaced(self, present: Mapping[int, Array], groups: int) -> Array:
        """For each group and coefficient, whether the group's own coding leaves it out.

        `present` says which levels of each categorical predictor occur in each group.
        """
        displaced = np.zeros((groups, len(self.names)), bool)
        left_out = {place: self.predictors[place].left_out(seen) for place, seen in present.items()}
        for index, coded in enumerate(self.columns, self.intercept):
            for place, which, contrasted in coded.parts:
                if contrasted:
                    displaced[:, index] |= left_out[place][:, which]
        return displaced
