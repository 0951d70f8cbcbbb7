"""Metrics that are a formula over the means, and perhaps the covariances, of per-row terms."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self, TypeAlias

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
    mass_where,
    total,
    total_mass,
    zero_unless,
)
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.stretches import Stretch, Values, per_block, per_row
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.elementwise import Numbers
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import BLOCK

# From `Values` and the metric's parameters to a row's terms. NaN marks an undefined one.
Terms: TypeAlias = Callable[..., Sequence[Numbers]]
Pairs: TypeAlias = tuple[tuple[int, int], ...]

_IMAGINARY_STEP = 1e-20


@dataclass(frozen=True, eq=False)
class Moments:
    """Each term's mean and each pair's covariance, for rows, for cells or for groups."""

    mass: Array | None
    means: Sequence[Array]
    # Single rows have none.
    covariances: Sequence[Array] = ()

    @classmethod
    def side_by_side(cls, each: Sequence["Moments"]) -> "Moments":
        means, covariances = [own.means for own in each], [own.covariances for own in each]
        mass = np.hstack([own.mass for own in each if own.mass is not None])
        return cls(mass, list(np.hstack(means)), list(np.hstack(covariances)))


@dataclass(frozen=True)
class Means(Reduction[Moments]):
    terms: Terms
    settings: tuple[tuple[str, Any], ...] = ()
    pairs: Pairs = ()
    calls_python: bool = False
    merges = True

    def terms_of(self, values: Values) -> Sequence[Numbers]:
        return self.terms(values, **dict(self.settings))

    def parts(self, rows: Rows) -> Moments:
        """The moments of each row or cell."""
        if rows.are_cells:
            return self._of_sums(rows.frame, rows.mass)
        return Moments(None, rows.remembered(self, lambda: per_row(rows, self.terms_of)))

    def _of_sums(self, sums: pl.DataFrame, mass: Array) -> Moments:
        count = sum(name.startswith("sum ") for name in sums.columns)
        means = [sums.get_column(f"sum {index}").to_numpy() / mass for index in range(count)]
        covariances = [sums[f"covariance {pair}"].to_numpy() for pair in self.pairs]
        return Moments(mass, means, covariances)

    def centred(self, parts: Moments, means: Sequence[Array], groups: Segments) -> dict[int, Array]:
        """Each term that has a covariance, less its group's mean."""
        used = {term for pair in self.pairs for term in pair}
        return {term: parts.means[term] - groups.spread(means[term]) for term in used}

    def _pooled(self, parts: Moments, mass: Array | None, groups: Segments) -> Moments:
        """Each group's moments, from those of its rows, cells or blocks."""
        whole = groups.sizes.astype(np.float64) if mass is None else groups.sum(mass)

        def mean(values: Array) -> Array:
            return (groups.sum(values) if mass is None else groups.dot(mass, values)) / whole

        means = list(map(mean, parts.means))
        centred, covariances = self.centred(parts, means, groups), []
        for index, (left, right) in enumerate(self.pairs):
            weighted = centred[left] if mass is None else mass * centred[left]
            between = groups.dot(weighted, centred[right]) / whole
            covariances.append(
                between + (mean(parts.covariances[index]) if parts.covariances else 0)
            )
        return Moments(whole, means, covariances)

    def prepare(self, rows: Rows) -> Callable[[Array], Moments]:
        parts = self.parts(rows)
        return lambda mass: self._cleaned(self._pooled(parts, mass, rows.groups))

    def summarise(self, rows: Rows) -> Moments:
        return self.summarise_each([self], rows)[0]

    @classmethod
    def summarise_each(cls, reductions: Sequence[Self], rows: Rows) -> list[Moments]:
        """Many rows are read once for all of them, and no term is held whole."""
        if not _goes_by_blocks(rows):
            mass = None if rows.is_plain else rows.mass
            pooled = [own._pooled(own.parts(rows), mass, rows.groups) for own in reductions]
            return [own._cleaned(found) for own, found in zip(reductions, pooled, strict=True)]

        def of_block(block: Stretch) -> tuple[Array, list[Moments]]:
            reached, groups = rows.groups.within(block.at)
            each = ((own, Moments(None, own.terms_of(block))) for own in reductions)
            pooled = [own._pooled(terms, block.mass, groups) for own, terms in each]
            return np.arange(reached.start, reached.stop), pooled

        ids, moments = zip(*per_block(rows, of_block), strict=True)
        pieces, summaries = Segments.of_sorted(np.concatenate(ids), len(rows.groups)), []
        for own, *blocks in zip(reductions, *moments, strict=True):
            parts = Moments.side_by_side(blocks)
            summaries.append(own._cleaned(own._pooled(parts, parts.mass, pieces)))
        return summaries

    def _cleaned(self, moments: Moments) -> Moments:
        """A constant varies about its computed mean by that mean's rounding error."""
        cleaned = [
            np.where(np.sqrt(value) <= 1e-14 * np.abs(moments.means[left]), 0, value)
            if left == right
            else value
            for (left, right), value in zip(self.pairs, moments.covariances, strict=True)
        ]
        return Moments(moments.mass, moments.means, cleaned)

    def cell_steps(self, inputs: Inputs) -> dict[str, pl.Expr]:
        """Inside a grouping, polars would call Python again for every 4,096 rows."""
        terms = self.terms_of(inputs) if self.calls_python else []
        return {f"term {index}": term for index, term in enumerate(terms)}

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        each = enumerate(self.terms_of(inputs))
        terms = [inputs.stored.get(f"term {index}", term) for index, term in each]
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
        sums = self.cell_sums(inputs)
        is_ratio = not self.pairs and "sum 1" in sums
        if is_ratio or not self.streams(inputs):
            for index, term in enumerate(self.terms_of(inputs)):
                name = f"sum {index}"
                if is_ratio:
                    sums[name] = zero_unless(inputs.counts & (term != 0), sums[name])
                elif any(index in pair for pair in self.pairs):
                    # The error of a mean that was slid, which would make a constant seem to vary.
                    sums[f"offset {index}"] = total(inputs, term - sums[name] / total_mass(inputs))
        mass = {"mass": mass_where(inputs, inputs.complete)}
        return sums | inputs.witnesses() | mass | label_witness(inputs)

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Moments:
        check_label_witness(aggregates, inputs)
        mass = aggregates.get_column("mass").to_numpy()
        moments = self._of_sums(aggregates, mass)
        if self.streams(inputs):
            return self._cleaned(moments)
        covariances = []
        for pair, about_mean in zip(self.pairs, moments.covariances, strict=True):
            left, right = (aggregates[f"offset {index}"].to_numpy() / mass for index in pair)
            corrected = about_mean - left * right
            covariances.append(np.where(abs(corrected) < 1e-9 * abs(about_mean), 0, corrected))
        return self._cleaned(Moments(mass, moments.means, covariances))


def _goes_by_blocks(rows: Rows) -> bool:
    return len(rows.frame) > BLOCK and not rows.are_cells


def _first(mean: Array, **_: Any) -> Array:
    return mean


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MeanMetric(Metric[Moments]):
    terms: Terms
    # Pairs of terms, by position, whose covariances follow the means as arguments of `of_means`.
    covariances: Pairs = ()
    # Plain arithmetic, which is differentiated by giving it complex numbers.
    of_means: Callable[..., Array] = _first
    # Whether a term goes through `by_numpy`.
    calls_python: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_mean", self.of_means is _first)

    @cached_property
    def reduction(self) -> Means:
        return Means(self.terms, tuple(self.settings.items()), self.covariances, self.calls_python)

    def formula(self, summary: Moments) -> Array:
        moments = [*summary.means, *summary.covariances]
        finite = np.isfinite(moments).all(axis=0)
        if self.range[0] == 0:
            # A sum that polars slid can end a rounding error below 0.
            moments = [np.maximum(own, 0) for own in moments]
        return np.where(finite, self.of_means(*moments, **self.settings), np.nan)

    def influence(self, summary: Moments, rows: Rows) -> Influence:
        reduction, moments = self.reduction, [*summary.means, *summary.covariances]
        mass = summary.mass
        assert mass is not None
        slopes = derivatives(lambda *given: self.of_means(*given, **self.settings), moments)

        def of_parts(parts: Moments, reached: slice, groups: Segments) -> Array:
            centred = reduction.centred(parts, [own[reached] for own in summary.means], groups)
            products = [centred[left] * centred[right] for left, right in reduction.pairs]
            for product, within in zip(products, parts.covariances, strict=False):
                product += within
            pulls = []
            for own, moment, slope in zip([*parts.means, *products], moments, slopes, strict=True):
                if slope.any():
                    pulls.append(own - groups.spread(moment[reached]))
                    pulls[-1] *= groups.spread(slope[reached] / mass[reached])
            return reduce(operator.iadd, pulls) if pulls else np.zeros(len(parts.means[0]))

        def of_block(block: Stretch) -> list[Array]:
            terms = Moments(None, reduction.terms_of(block))
            return [of_parts(terms, *rows.groups.within(block.at))]

        if _goes_by_blocks(rows):
            return Influence(per_row(rows, of_block)[0])
        return Influence(of_parts(reduction.parts(rows), slice(None), rows.groups))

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
