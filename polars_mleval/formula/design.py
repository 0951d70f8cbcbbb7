"""The columns of a model's matrix, coded as R codes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_mleval.formula.predictors import MAX_TERMS, Predictor
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import FINITE
from polars_mleval.kernels.segments import Array

INTERCEPT = "(Intercept)"


class Part(NamedTuple):
    """One predictor's share in a column: a level's indicator, or one of its numeric columns."""

    predictor: int
    which: int
    # Whether the predictor's first level is left out of this term, as its reference.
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

    @cached_property
    def columns(self) -> list[Coded]:
        """Without the intercept's."""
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
                    "terms, which is the limit. Merge levels, or fit a model a group with `by=`."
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
        return [
            (f"{predictor.name}[{'T.' * spanned}{level}]", Part(place, which, spanned))
            for which, level in enumerate(predictor.level_names)
            if which or not spanned
        ]

    @property
    def term_names(self) -> list[str]:
        return [":".join(self.predictors[place].name for place in term) for term in self.terms]

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return [INTERCEPT] * self.intercept + [column.name for column in self.columns]

    @property
    def term_of(self) -> Array:
        """Each coefficient's term; -1 for the intercept."""
        return np.array([-1] * self.intercept + [column.term for column in self.columns])

    @property
    def rounding(self) -> Array:
        """For each coefficient, the relative error with which its column's values were stored."""
        each = [
            sum(self.predictors[part.predictor].rounding for part in one.parts)
            for one in self.columns
        ]
        return np.array([np.finfo(float).eps / 2] * self.intercept + each)

    def first_terms(self, count: int) -> "Design":
        return replace(self, terms=self.terms[:count])

    def exprs(self, schema: pl.Schema) -> list[pl.Expr]:
        return [one.expr(schema).alias(f"x{place}") for place, one in enumerate(self.predictors)]

    def encode(self, rows: pl.DataFrame, *, strict: bool = True) -> list[Array]:
        """Each predictor's values, from complete rows of `exprs`."""
        return [
            one.encode(rows[f"x{place}"], strict=strict)
            for place, one in enumerate(self.predictors)
        ]

    def verify(self, rows: pl.DataFrame) -> None:
        for place, predictor in enumerate(self.predictors):
            if rows[f"x{place}"].dtype.is_float():
                FINITE.verify(predictor.name, rows[f"x{place}"])

    def column(self, values: Sequence[Array], coded: Coded, rows: slice | Array) -> Array:
        result: Array | None = None
        for place, which, _ in coded.parts:
            own = values[place][rows]
            if self.predictors[place].levels is not None:
                own = own == which
            elif own.ndim == 2:
                own = own[:, which]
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
        own = coefficients.T if len(coefficients) == 1 else (one[group] for one in coefficients.T)
        total = np.zeros(size)
        for coded, coefficient in zip([None] * self.intercept + self.columns, own, strict=True):
            total += (
                coefficient
                if coded is None
                else coefficient * self.column(values, coded, slice(None))
            )
        return total

    def displaced(self, present: Mapping[int, Array], groups: int) -> Array:
        """For each group and coefficient, whether it is that of the group's own reference level.

        `present` says which levels of each categorical predictor occur in each group.
        """
        displaced = np.zeros((groups, len(self.names)), bool)
        references = {place: levels.argmax(axis=1) for place, levels in present.items()}
        for index, coded in enumerate(self.columns, self.intercept):
            for place, which, contrasted in coded.parts:
                if contrasted:
                    displaced[:, index] |= references[place] == which
        return displaced
