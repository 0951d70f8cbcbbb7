"""How the models rank by the first metric, and which of their differences are clear."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.validation.results import Results


@dataclass(frozen=True, eq=False)
class Standing:
    # Best first, and last those that have no score.
    names: list[str]
    # The frames of `compare`, in that order and with a "verdict".
    against_best: pl.DataFrame | None
    against_baseline: pl.DataFrame | None
    # How many comparisons the p-values against the best are adjusted for.
    pairs: int


def ranked(results: Results, names: Sequence[str]) -> list[str]:
    """Those of the models that have a value of the first metric, best first."""
    metric = results.metrics[0]
    values = np.array([results.measured(name, metric).estimate for name in names])
    order = np.argsort(-metric.goodness(values), kind="stable")
    return [names[place] for place in order if not np.isnan(values[place])]


def standing_of(results: Results, baseline: str | None) -> Standing:
    metric, scored = results.metrics[0], ranked(results, list(results.runs))
    names = scored + [name for name in results.runs if name not in scored]
    pairs = len(scored) * (len(scored) - 1) // 2
    against_best = against_baseline = None
    if baseline in scored and len(scored) > 1:
        against_baseline = _judged(results, results.comparison(metric, baseline, "holm"), scored)
    if pairs > (0 if against_baseline is None else 1):
        # The best was picked after the fact, so any pair might have been the one compared.
        comparison = results.comparison(metric, scored[0], "none")
        comparison = comparison.with_columns(p_adjusted=(pl.col("p_value") * pairs).clip(0, 1))
        against_best = _judged(results, comparison, scored)
    return Standing(names, against_best, against_baseline, pairs)


def _judged(results: Results, comparison: pl.DataFrame, order: list[str]) -> pl.DataFrame:
    rows = comparison.filter(pl.col("model").is_in(order)).sort(
        pl.col("model").cast(pl.Enum(order))
    )
    own, theirs = (
        results.metrics[0].goodness(rows[name].to_numpy())
        for name in ("estimate", "baseline_estimate")
    )
    p_value = rows["p_adjusted"].to_numpy()
    conditions = [np.isnan(p_value), p_value >= 1 - results.confidence, own > theirs]
    verdicts = np.select(conditions, ["untested", "unclear", "better"], "worse")
    return rows.with_columns(verdict=verdicts)
