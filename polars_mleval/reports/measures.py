"""The metrics that a report compares groups by, chosen so that like groups come out alike."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, as_number
from polars_mleval.metrics.registry import METRICS
from polars_mleval.metrics.smooth_calibration import EventRatio, Gamma
from polars_mleval.reports.scored import Scored


@dataclass(frozen=True, eq=False)
class Measures:
    segments: Metric[Any]
    periods: Metric[Any]
    slices: Metric[Any]
    # Whether all three are the user's own choice.
    are_chosen: bool = False

    def __iter__(self) -> Any:
        return iter(dict.fromkeys([self.segments, self.periods, self.slices]))


def _expected_and_actual(inputs: Values) -> list[Numbers]:
    probability = inputs["score"]
    miss = probability - as_number(inputs.is_positive)
    return [probability * (1 - probability), miss * miss]


# Even a flawless model has a lower AUC, or a higher loss, in some slices of its own features.
# This ratio is 1 in every slice in which the probabilities are right.
ERROR_RATIO = EventRatio(
    name="error_ratio",
    label="ratio of actual to expected error",
    roles=PROBABILITIES,
    terms=_expected_and_actual,
    of_means=lambda expected, actual: actual / expected,
    definition="the Brier score over the one that the probabilities themselves lead us to expect, "
    "which is 1 where they are right",
    undefined="every probability is 0 or 1",
    source="after Spiegelhalter (1986)",
    range=(0, math.inf),
    interval=Gamma(),
)


def for_classes(scored: Scored, chosen: Metric[Any] | None, *, is_probability: bool) -> Measures:
    """Neither the AUC nor balanced accuracy moves with a group's mix of classes."""
    if chosen is not None:
        return Measures(chosen, chosen, chosen, are_chosen=True)
    usual = METRICS["roc_auc" if scored.has_scores else "balanced_accuracy"]
    return Measures(usual, usual, ERROR_RATIO if is_probability else usual)


def for_numbers(scored: Scored, chosen: Metric[Any] | None) -> Measures:
    """Segments of amounts, such as stores, differ in size, so their errors are taken as shares.

    Periods and slices take shares only if the errors do grow with the predictions.
    """
    if chosen is not None:
        return Measures(chosen, chosen, chosen, are_chosen=True)
    absolute, relative = METRICS["mae"], METRICS["wape"]
    truth, predicted = (pl.col(role).cast(pl.Float64) for role in ("truth", "predicted"))
    source = scored.source

    def totals(**values: pl.Expr) -> list[float]:
        sums = [(value * pl.col("rows")).sum().alias(name) for name, value in values.items()]
        parts = source.map(lambda rows: rows.select(pl.sum("rows"), *sums).collect())
        return list(pl.concat(parts).sum().row(0))

    sizes = {"size": predicted.abs(), "error": (predicted - truth).abs()}
    n, size, error, negative = totals(**sizes, negative=truth < 0)
    if negative or not 0 < size < math.inf:
        return Measures(absolute, absolute, absolute)
    is_large = predicted > size / n
    large = totals(large=is_large, **{name: own * is_large for name, own in sizes.items()})[1:]
    small = [whole - part for whole, part in zip((n, size, error), large, strict=True)]
    grows = False
    if min(*large, *small) > 0:
        level, spread = ((large[at] / large[0]) / (small[at] / small[0]) for at in (1, 2))
        grows = spread > math.sqrt(level)
    even = relative if grows else absolute
    return Measures(relative, even, even)
