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
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.numbers import in_own_type
from polars_mleval.inputs.options import MAX_BINS, Label, check_integer
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments, occurring, tally


def even_bin(inputs: Inputs, probability: pl.Expr, bins: int) -> pl.Expr:
    """The bin of each probability. A bin includes its upper edge, in the column's own type."""
    dtype = inputs.fields[(inputs.score_roles or ["score"])[0]].column.dtype
    edges = [in_own_type(edge / bins, dtype) for edge in range(bins + 1)]
    nearest = (probability * bins).round().cast(pl.Int32, strict=False).clip(0, bins)
    at_or_below = probability <= pl.lit(pl.Series(edges)).gather(nearest)
    return (nearest - at_or_below.cast(pl.Int32)).clip(0, bins - 1)


def forecast(inputs: Inputs) -> tuple[pl.Expr, pl.Expr]:
    """The positive class's probability and outcome; without one, those of each row's favourite."""
    positive = inputs.options.positive
    if positive is None and set(inputs.scored) == {0, 1}:
        positive = 1
    if not inputs.scored or positive is not None:
        role = "score" if positive is None else inputs.score_role(positive)
        return inputs[role], inputs.is_positive.cast(pl.Float64)
    truth, chances = inputs.fields["truth"], [inputs[role] for role in inputs.score_roles]
    highest = pl.max_horizontal(chances)
    hits = (
        (chance == highest) & holds(truth.column, truth.expr, label)
        for label, chance in zip(inputs.scored, chances, strict=True)
    )
    return highest, pl.sum_horizontal(hits) / pl.sum_horizontal(own == highest for own in chances)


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

    def _terms(self, inputs: Inputs) -> dict[str, pl.Expr]:
        probability, outcome = forecast(inputs)
        noise = probability * (1 - probability)
        return {
            "miss": outcome - probability,
            "noise": noise * inputs["weight"] if "weight" in inputs else noise,
        }

    def _bin(self, inputs: Inputs) -> pl.Expr:
        return even_bin(inputs, forecast(inputs)[0], self.bins)

    def cell_keys(self, inputs: Inputs) -> dict[str, pl.Expr]:
        return {"bin": counted(inputs, self._bin(inputs))}

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        return {name: total(inputs, term) for name, term in self._terms(inputs).items()}

    def term(self, rows: Rows, name: str) -> Array:
        if rows.are_cells:
            return np.asarray(rows.values(name) / rows.mass)
        return rows.remembered((self, name), lambda: rows.values(self._terms(rows.inputs)[name]))

    def codes(self, rows: Rows) -> Array:
        def compute() -> Array:
            bins = rows.values("bin" if rows.are_cells else self._bin(rows.inputs))
            return bins + rows.groups.spread(np.arange(len(rows.groups)) * self.bins)

        return rows.remembered(self, compute)

    def prepare(self, rows: Rows) -> Callable[[Array], Gaps]:
        groups, misses = rows.groups, self.term(rows, "miss")
        codes, slot = occurring(self.codes(rows))
        bins = Segments.of_sorted(codes // self.bins, len(groups))

        def weigh(mass: Array) -> Gaps:
            whole = groups.sum(mass)

            def variances() -> Array:
                noise = tally(slot, mass * self.term(rows, "noise"), len(codes))
                return np.asarray(noise / bins.spread(whole) ** 2)

            gaps = tally(slot, mass * misses, len(codes)) / bins.spread(whole)
            return Gaps(codes, bins, gaps, whole, variances)

        return weigh


class CalibrationError(Metric[Gaps]):
    @property
    def reduction(self) -> GapReduction:
        return GapReduction(self.settings["bins"])

    def formula(self, summary: Gaps) -> Array:
        return np.where(summary.bins.sizes > 0, summary.bins.sum(np.abs(summary.gaps)), np.nan)

    def influence(self, summary: Gaps, rows: Rows) -> Influence:
        groups, bins, variances = rows.groups, summary.bins, summary.variances()
        slot = np.searchsorted(summary.codes, self.reduction.codes(rows))
        signs = np.sign(np.where(np.abs(summary.gaps) > 1e-15, summary.gaps, 0))
        values = signs.take(slot, mode="clip") * self.reduction.term(rows, "miss")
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
