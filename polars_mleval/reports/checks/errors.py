"""Checks of predicted numbers."""

from typing import Any

import polars as pl

from polars_mleval.metrics.registry import METRICS
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.regression import regression
from polars_mleval.reports.extras import Extras
from polars_mleval.reports.findings import GRAVE, SLIGHT, Allowance, Evidence, Finding
from polars_mleval.reports.measures import Measures
from polars_mleval.reports.scored import Scored

OF_A_SEGMENT = ("rmse", "bias")
_METRICS = ("rmse", "mae", "median_ae", "r2", "mse", "wape", "mape")
_VALUES = ("metric", "estimate", "low", "high")


def check_regressor(
    scored: Scored,
    extras: Extras,
    measures: Measures,
    allowance: Allowance,
    n_predictors: int | None,
) -> list[Evidence]:
    predicted = scored["predicted"]
    overall = scored.tabulate(regression, predicted, n_predictors=n_predictors)
    parts = [Evidence({"regression": overall})]
    if not overall["n"].item():
        return [*parts, Evidence(findings=[Finding("not_run", "rows", "no_rows")])]
    parts.append(_check_errors(scored, measures, allowance))
    others = None
    if keys := scored.roles("key"):
        others = scored.tabulate(regression, predicted, by=keys)
        others = others.select(*keys, *OF_A_SEGMENT)
    parts += extras.check_groups(scored, measures, others, allowance)
    metrics = {own.name: scored.supplying(own) for own in (measures.periods, METRICS["bias"])}
    fairness = {"predicted": predicted, "metrics": list(metrics.values())}
    return parts + extras.check_others(scored, scored, measures, fairness, allowance)


def _check_errors(scored: Scored, measures: Measures, allowance: Allowance) -> Evidence:
    metrics = {name: METRICS[name] for name in _METRICS}
    metrics = {
        name: own for name, own in metrics.items() if scored.is_local or own.reduction.merges
    }
    own_metrics = {own.name: scored.supplying(own) for own in measures}
    metrics = (own_metrics if measures.are_chosen else {}) | metrics | own_metrics
    options = {"predicted": scored["predicted"], "seed": scored.seed, **scored.in_time}
    found = scored.ask(evaluate, list(metrics.values()), **options)
    rows = {row["metric"]: row for row in found.select(_VALUES).to_dicts()}
    findings = [Finding("fact", "errors", "typical_error", (), rows["mae"])]
    if measures.are_chosen and measures.segments.name != "mae":
        findings.insert(
            0, Finding("fact", "errors", "chosen_metric", (), rows[measures.segments.name])
        )
    if "quantile" in measures.segments.settings:
        # A forecast of a quantile is meant to run high or low, and not to beat the mean.
        return Evidence({"evaluate": found}, findings)
    confidence = allowance.widened(1)
    bias = scored.ask(evaluate, "bias", confidence=confidence, **options).with_columns(
        ideal=0.0, confidence=confidence, missed=~pl.lit(0).is_between("low", "high")
    )
    findings += [_against_the_mean(rows["r2"]), _bias(bias, rows["mae"]["estimate"])]
    return Evidence({"evaluate": found, "bias_test": bias}, findings)


def _against_the_mean(r2: dict[str, Any]) -> Finding:
    if r2["low"] is None:
        return Finding("not_run", "errors", "r2_untested", (), r2)
    if r2["low"] > 0:
        return Finding("fact", "errors", "beats_the_mean", (), r2)
    code = "worse_than_the_mean" if r2["high"] < 0 else "near_the_mean"
    return Finding("alarm", "errors", code, (), r2, GRAVE)


def _bias(test: pl.DataFrame, typical_error: float | None) -> Finding:
    missed, values = test["missed"].item(), test.select(_VALUES).row(0, named=True)
    if missed is None or not typical_error:
        return Finding("not_run", "errors", "bias_untested")
    if not missed:
        return Finding("clear", "errors", "unbiased", (), values)
    size = abs(values["estimate"]) / typical_error
    if size < SLIGHT:
        return Finding("clear", "errors", "nearly_unbiased", (), values)
    return Finding("alarm", "errors", "biased", (), values, size)
