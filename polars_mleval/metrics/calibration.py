"""How far probabilities lie from the observed rates, bin by bin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Metric, Parameter
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Inflated
from polars_mleval.inputs.cells import counted, total
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import Inputs, IntoScores
from polars_mleval.inputs.numbers import in_own_type
from polars_mleval.inputs.options import MAX_BINS, Label, check_integer
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.stretches import Values, per_row
from polars_mleval.kernels.elementwise import Numbers, added, as_number, largest
from polars_mleval.kernels.segments import Array, Segments, occurring, tally
from polars_mleval.metrics.probability import true_class_score

_TERMS = ("miss", "noise")


def bin_edges(inputs: Inputs, bins: int) -> Array:
    """The edges of even bins, as the probabilities' own type holds them."""
    dtype = inputs.fields[(inputs.score_roles or ["score"])[0]].column.dtype
    return np.array([in_own_type(edge / bins, dtype) for edge in range(bins + 1)])


def even_bin(probability: Array, edges: Array) -> Array:
    """The bin of each probability. A bin includes its upper edge."""
    nearest: Array = (probability * (len(edges) - 1) + 0.5).astype(np.intp)
    nearest -= probability <= edges.take(nearest, mode="clip")
    nearest.clip(0, len(edges) - 2, out=nearest)
    return nearest


def forecast(inputs: Values) -> tuple[Numbers, Numbers]:
    """The positive class's probability and outcome; without one, those of each row's favourite."""
    positive = inputs.options.positive
    if positive is None and set(inputs.scored) == {0, 1}:
        positive = 1
    if not inputs.scored or positive is not None:
        role = inputs.score_roles[inputs.scored.index(positive)] if inputs.scored else "score"
        return inputs[role], as_number(inputs.is_positive)
    chances = [inputs[role] for role in inputs.score_roles]
    highest = largest(*chances)
    is_hit = true_class_score(inputs, chances) == highest
    return highest, as_number(is_hit) / added(own == highest for own in chances)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each bin's outcomes less its probabilities, as a share of its group's mass."""

    # A bin's code is its number plus `bins` times its group's.
    codes: Array
    bins: Segments
    gaps: Array
    mass: Array
    # Gives each gap's variance, if the rows were independent and the probabilities right.
    variances: Callable[[], Array]


@dataclass(frozen=True)
class GapReduction(Reduction[Gaps]):
    bins: int
    merges = True

    def _terms(self, inputs: Values) -> list[Numbers]:
        """A row's miss, and its variance if the probability is right."""
        probability, outcome = forecast(inputs)
        noise = probability * (1 - probability)
        return [outcome - probability, noise * inputs["weight"] if "weight" in inputs else noise]

    def cell_keys(self, inputs: Inputs) -> dict[str, pl.Expr]:
        edges = bin_edges(inputs, self.bins)

        def binned(probabilities: pl.Series) -> pl.Series:
            with np.errstate(invalid="ignore"):
                return pl.Series(even_bin(probabilities.to_numpy(), edges), dtype=pl.Int64)

        bins = forecast(inputs)[0].map_batches(binned, pl.Int64, is_elementwise=True)
        return {"bin": counted(inputs, bins)}

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        miss, noise = self._terms(inputs)
        return {"miss": total(inputs, miss), "noise": total(inputs, noise)}

    def parts(self, rows: Rows) -> list[Array]:
        """For each row or cell, its bin's code, and its `_terms` per unit of mass."""

        def compute() -> list[Array]:
            if rows.are_cells:
                bins, terms = rows.values("bin"), [rows.values(name) / rows.mass for name in _TERMS]
            else:
                edges = bin_edges(rows.inputs, self.bins)
                bins, *terms = per_row(
                    rows, lambda block: [even_bin(forecast(block)[0], edges), *self._terms(block)]
                )
            if len(rows.groups) > 1:
                bins = bins + rows.groups.spread(np.arange(len(rows.groups)) * self.bins)
            return [bins, *terms]

        return rows.remembered(self, compute)

    def prepare(self, rows: Rows) -> Callable[[Array | None], Gaps]:
        groups, (own_codes, misses, noises) = rows.groups, self.parts(rows)
        codes, slot = occurring(own_codes)
        bins = Segments.of_sorted(codes // self.bins, len(groups))

        def weigh(mass: Array | None) -> Gaps:
            whole = groups.sizes.astype(np.float64) if mass is None else groups.sum(mass)

            def shares(values: Array) -> Array:
                sums = tally(slot, values if mass is None else mass * values, len(codes))
                return np.asarray(sums / bins.spread(whole))

            return Gaps(
                codes, bins, shares(misses), whole, lambda: shares(noises) / bins.spread(whole)
            )

        return weigh

    def summarise(self, rows: Rows) -> Gaps:
        return self.prepare(rows)(None if rows.is_plain else rows.mass)


class CalibrationError(Metric[Gaps]):
    @property
    def reduction(self) -> GapReduction:
        return GapReduction(self.settings["bins"])

    def formula(self, summary: Gaps) -> Array:
        return np.where(summary.bins.sizes > 0, summary.bins.sum(np.abs(summary.gaps)), np.nan)

    def influence(self, summary: Gaps, rows: Rows) -> Influence:
        groups, bins, variances = rows.groups, summary.bins, summary.variances()
        codes, misses, _ = self.reduction.parts(rows)
        # Where no bin is empty, a code is its own place.
        is_full = len(summary.codes) == len(groups) * self.settings["bins"]
        slot = codes if is_full else np.searchsorted(summary.codes, codes)
        signs = np.sign(np.where(np.abs(summary.gaps) > 1e-15, summary.gaps, 0))
        values = signs.take(slot, mode="clip") * misses
        values = (values - groups.spread(self.formula(summary))) / groups.spread(summary.mass)
        # The mean size of a normal error is sqrt(2 / pi) of its standard deviation.
        bias = bins.sum(np.sqrt(2 / np.pi * variances))
        # Chance inflates two models' errors unequally, which a paired test must allow for.
        return Influence(values, step=bias / 2, nominal_variance=bins.sum(variances), bias=bias)


ECE = CalibrationError(
    name="ece",
    label="expected calibration error",
    roles=PROBABILITIES,
    parameters=(Parameter("bins", 10, partial(check_integer, low=1, high=MAX_BINS)),),
    definition="The mean gap between probability and observed rate, over `bins` even bins weighed "
    "by their rows; without a positive class, for each row's likeliest class",
    source="Naeini, Cooper and Hauskrecht (2015)",
    ideal=0,
    interval=Inflated(),
    follows_prevalence=True,
)


@with_shared_parameters
def ece(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    bins: int = 10,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The expected calibration error: the mean gap between probability and observed rate.

    Each bin counts by its rows. Without a positive class, it judges the probability of each row's
    likeliest class.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability.
    bins : int, default 10
        How many bins of equal width to use. A bin includes its upper edge.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 1, 1], "p": [0.2, 0.5, 0.5, 0.8]})
    >>> rows.select(ml.ece("y", "p", bins=2).round(3)).item()
    0.25
    """
    return ECE.using(bins=bins)(truth, probability, positive=positive, weight=weight, count=count)
