"""Verdicts on models against a baseline."""

from typing import Any

import numpy as np
import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.reports.findings import GRAVE, SLIGHT, Finding


def judged(result: pl.DataFrame, metric: Metric[Any], confidence: float) -> pl.DataFrame:
    """A result of `compare` with each row's "gain" in goodness and its "verdict".

    The verdict is "better", "worse" or "unclear", or null where there was no test.
    """
    own, baseline = (result[name].to_numpy() for name in ("estimate", "baseline_estimate"))
    with np.errstate(invalid="ignore"):
        gain = pl.Series(metric.goodness(own) - metric.goodness(baseline), nan_to_null=True)
    is_clear = (pl.col("p_adjusted") < 1 - confidence) & pl.col("gain").is_not_null()
    if not metric.sign and metric.ideal is not None:
        # On opposite sides of the ideal, a clear difference does not show which is nearer to it.
        is_clear &= (pl.col("estimate") >= metric.ideal) == (
            pl.col("baseline_estimate") >= metric.ideal
        )
    side = pl.when(pl.col("gain") > 0).then(pl.lit("better")).otherwise(pl.lit("worse"))
    verdict = pl.when(is_clear).then(side).otherwise(pl.lit("unclear"))
    return result.with_columns(gain=gain).with_columns(
        verdict=pl.when(pl.col("p_value").is_not_null()).then(verdict)
    )


def _labels(result: pl.DataFrame, verdict: str | None) -> tuple[str, ...]:
    """Of the rows with this verdict, the largest difference first."""
    rows = result.filter(pl.col("verdict").eq_missing(verdict))
    largest = rows.sort(-pl.col("gain").abs(), nulls_last=True, maintain_order=True)
    return tuple(largest["label"])


def overall_findings(
    result: pl.DataFrame, estimates: pl.DataFrame, metric: Metric[Any], lacking: pl.DataFrame
) -> list[Finding]:
    """From a judged result, each model's estimate, and the rows that models did not predict."""
    # Rows that no model has predicted favour none of them.
    is_uneven = 0 < len(lacking) < len(estimates) or lacking["n"].n_unique() > 1
    about = {"metric": metric.name, "baseline": result["baseline"][0], "is_uneven": is_uneven}
    findings = _best_model(estimates, metric, about) if len(estimates) > 2 else []
    findings += [
        Finding("fact", "differences", f"model_{verdict or 'untested'}", names, about)
        for verdict in ("better", "worse", "unclear", None)
        if (names := _labels(result.with_columns(label="model"), verdict))
    ]
    return findings + [
        Finding("alarm", "rows", "abstains", (row["model"],), row, GRAVE)
        for row in lacking.to_dicts()
        if is_uneven or row["share"] >= SLIGHT
    ]


def _best_model(
    estimates: pl.DataFrame, metric: Metric[Any], about: dict[str, Any]
) -> list[Finding]:
    goodness = metric.goodness(estimates["estimate"].to_numpy())
    if np.isnan(goodness).all():
        return []
    best = estimates.filter(goodness == np.nanmax(goodness))
    values = best.select("metric", "estimate", "low", "high").row(0, named=True)
    values |= about | {"models": len(estimates)}
    return [Finding("fact", "models", "best_model", tuple(best["model"]), values)]


def segment_findings(result: pl.DataFrame, by: str) -> list[Finding]:
    """From a judged result with a "label" for each segment."""
    findings = []
    for (model,), own in result.group_by("model", maintain_order=True):
        values = own.select(
            pl.first("model", "baseline", "metric"),
            by=pl.lit(by),
            segments=pl.len(),
            tested=pl.col("verdict").count(),
            ahead=(pl.col("gain") > 0).sum(),
            behind=(pl.col("gain") < 0).sum(),
        ).row(0, named=True)
        findings.append(Finding("fact", "segments", "wins", _labels(own, "better"), values))
        if worse := _labels(own, "worse"):
            findings.append(Finding("alarm", "segments", "loses", worse, values, 1))
        elif values["tested"]:
            findings.append(Finding("clear", "segments", "never_loses", (str(model),), values))
        if untested := _labels(own, None):
            findings.append(Finding("not_run", "segments", "not_compared", untested, values))
    return findings
