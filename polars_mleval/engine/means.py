"""Metrics that are a formula over the means, and perhaps the covariances, of per-row terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.engine.notes import Note
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inputs.cells import (
    check_label_witness,
    counted,
    label_witness,
    total,
    total_mass,
)
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments

# From the inputs and the metric's parameters to a row's values. NaN marks an undefined one.
Terms: TypeAlias = Callable[..., Sequence[pl.Expr]]
Pairs: TypeAlias = tuple[tuple[int, int], ...]

_IMAGINARY_STEP = 1e-20


@dataclass(frozen=True, eq=False)
class Moments:
    """Each term's mean and each pair's covariance, for rows, for cells or for groups."""

    mass: Array | None
    means: Sequence[Array]
    # A single row's are 0.
    covariances: Sequence[Any]


@dataclass(frozen=True)
class Means(Reduction[Moments]):
    terms: Terms
    settings: tuple[tuple[str, Any], ...] = ()
    pairs: Pairs = ()
    merges = True

    def exprs(self, inputs: Inputs) -> Sequence[pl.Expr]:
        return self.terms(inputs, **dict(self.settings))

    def parts(self, rows: Rows) -> Moments:
        """The moments of each row or cell."""
        if rows.are_cells:
            return self._of_sums(rows.frame, rows.mass)
        means = rows.remembered(self, lambda: list(map(rows.values, self.exprs(rows.inputs))))
        return Moments(None, means, [0.0] * len(self.pairs))

    def _of_sums(self, sums: pl.DataFrame, mass: Array) -> Moments:
        count = sum(name.startswith("sum ") for name in sums.columns)
        means = [sums[f"sum {index}"].to_numpy() / mass for index in range(count)]
        covariances = [sums[f"covariance {pair}"].to_numpy() for pair in self.pairs]
        return Moments(mass, means, covariances)

    def products(self, parts: Moments, means: Sequence[Array], groups: Segments) -> list[Array]:
        """For each pair, each part's mean product of the terms about their group's means."""
        used = {term for pair in self.pairs for term in pair}
        centred = {term: parts.means[term] - groups.spread(means[term]) for term in used}
        return [
            centred[left] * centred[right] + within
            for (left, right), within in zip(self.pairs, parts.covariances, strict=True)
        ]

    def prepare(self, rows: Rows) -> Callable[[Array], Moments]:
        parts, groups = self.parts(rows), rows.groups

        def weigh(mass: Array) -> Moments:
            whole = groups.sum(mass)
            means = [groups.dot(mass, term) / whole for term in parts.means]
            products = self.products(parts, means, groups)
            covariances = [groups.dot(mass, own) / whole for own in products]
            return self._cleaned(Moments(whole, means, covariances))

        return weigh

    def _cleaned(self, moments: Moments) -> Moments:
        """A constant varies about its computed mean by that mean's rounding error."""
        cleaned = [
            np.where(np.sqrt(value) <= 1e-14 * np.abs(moments.means[left]), 0, value)
            if left == right
            else value
            for (left, right), value in zip(self.pairs, moments.covariances, strict=True)
        ]
        return Moments(moments.mass, moments.means, cleaned)

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        terms = self.exprs(inputs)
        sums = {f"sum {index}": total(inputs, term) for index, term in enumerate(terms)}
        for left, right in self.pairs:
            if left == right and inputs.mass is None:
                covariance = counted(inputs, terms[left]).var(ddof=0)
            else:
                mass = total_mass(inputs)
                centred = [terms[index] - sums[f"sum {index}"] / mass for index in (left, right)]
                covariance = total(inputs, centred[0] * centred[1]) / mass
            sums[f"covariance {left, right}"] = covariance
        return sums

    def streams(self, inputs: Inputs) -> bool:
        return all(left == right and inputs.mass is None for left, right in self.pairs)

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        if inputs.scored:
            return None
        checks = inputs.witnesses() | label_witness(inputs)
        return {"mass": total_mass(inputs), **self.cell_sums(inputs), **checks}

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Moments:
        check_label_witness(aggregates, inputs)
        return self._cleaned(self._of_sums(aggregates, aggregates["mass"].to_numpy()))


def _first(mean: Array, **_: Any) -> Array:
    return mean


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MeanMetric(Metric[Moments]):
    terms: Terms
    # Pairs of terms, by position, whose covariances follow the means as arguments of `of_means`.
    covariances: Pairs = ()
    # Plain arithmetic, which is differentiated by giving it complex numbers.
    of_means: Callable[..., Array] = _first

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_mean", self.of_means is _first)

    @cached_property
    def reduction(self) -> Means:
        return Means(self.terms, tuple(self.settings.items()), self.covariances)

    def formula(self, summary: Moments) -> Array:
        moments = [*summary.means, *summary.covariances]
        finite = np.isfinite(moments).all(axis=0)
        return np.where(finite, self.of_means(*moments, **self.settings), np.nan)

    def influence(self, summary: Moments, rows: Rows) -> Influence:
        groups, parts = rows.groups, self.reduction.parts(rows)
        of_parts = [*parts.means, *self.reduction.products(parts, summary.means, groups)]
        moments, values = [*summary.means, *summary.covariances], None
        slopes = derivatives(lambda *given: self.of_means(*given, **self.settings), moments)
        for own, moment, slope in zip(of_parts, moments, slopes, strict=True):
            if slope.any():
                deviations = own - groups.spread(np.asarray(moment))
                deviations *= groups.spread(slope / summary.mass)
                values = deviations if values is None else np.add(values, deviations, out=values)
        return Influence(np.zeros(len(rows.frame)) if values is None else values)

    def notes(self, summary: Moments, values: Array, has_rows: Array) -> list[Note]:
        overflows = np.isinf([*summary.means, *summary.covariances]).any(axis=0) & has_rows
        others = super().notes(summary, values, has_rows & ~overflows)
        return [Note("too_large", overflows & np.isnan(values), self.name), *others]


def derivatives(function: Callable[..., Array], arguments: Sequence[Any]) -> list[Array]:
    """The partial derivatives of elementwise arithmetic, exact to rounding, by the complex step."""
    slopes = []
    for index, argument in enumerate(arguments):
        step = _IMAGINARY_STEP * np.where(argument == 0, 1, np.abs(argument))
        moved = [*arguments[:index], argument + 1j * step, *arguments[index + 1 :]]
        slopes.append(np.imag(function(*moved)) / step)
    return slopes
