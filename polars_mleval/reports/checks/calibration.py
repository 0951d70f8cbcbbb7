"""Checks of whether probabilities can be taken at face value."""

import math
from dataclasses import replace

import polars as pl

from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.source import Source
from polars_mleval.queries.calibration import calibration
from polars_mleval.queries.decision_curve import decision_curve
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.reports.findings import GRAVE, SLIGHT, Allowance, Evidence, Finding
from polars_mleval.reports.scored import LIKELIEST, Scored

# The slope, the intercept and the bins.
_TESTS = 3
_IDEALS = {"calibration_intercept": 0.0, "calibration_slope": 1.0}
# Fewer rows than this in a bin show noise and little else.
_FEWEST_IN_A_BIN = 15


def losses(scored: Scored) -> Evidence:
    metrics = ["log_loss", "brier"]
    options = {"score": scored.score, "seed": scored.seed, **scored.scope}
    return Evidence({"evaluate": scored.ask(evaluate, metrics, **options)})


def net_benefit(summary: Scored) -> Evidence:
    curve = summary.ask(decision_curve, summary.score, positive=summary.positive)
    return Evidence({"decision_curve": curve})


def of_likeliest_class(scored: Scored) -> Scored:
    """Several classes as one question: is the likeliest class right, as often as it claims?"""
    truth = Source(scored.rows).column("truth", "truth")
    scores = {label: pl.col(role).cast(pl.Float64) for label, role in scored.class_scores.items()}
    highest = pl.max_horizontal(scores.values())
    is_right = pl.coalesce(
        pl.when(scores[label] == highest).then(holds(truth, truth.expr, label))
        for label in sorted(scores)
    )
    binary = scored.with_columns(
        {"score": LIKELIEST},
        score=highest,
        truth=pl.when(truth.expr.is_not_null()).then(is_right),
    )
    return replace(binary, class_scores={}, positive=None, average="auto")


def check_calibration(summary: Scored | None, n: int, allowance: Allowance) -> Evidence:
    if summary is None:
        return Evidence(findings=[Finding("not_run", "calibration", "needs_rows")])
    count = min(max(n // _FEWEST_IN_A_BIN, 2), 10)
    bins = summary.ask(
        calibration,
        summary.score,
        positive=summary.positive,
        bins=count,
        confidence=allowance.widened(_TESTS * count),
    )
    expected, observed = pl.col("mean_probability"), pl.col("observed_rate")
    bins = bins.with_columns(
        missed=~expected.is_between("low", "high"),
        size=(observed - expected).abs()
        / pl.min_horizontal(
            pl.max_horizontal(observed, expected), 1 - pl.min_horizontal(observed, expected)
        ),
    )
    lines = _lines(summary, allowance.widened(_TESTS))
    frames = {"calibration": bins.drop("size"), "calibration_tests": lines}
    return Evidence(frames, _findings(lines, bins))


def _lines(scored: Scored, confidence: float) -> pl.DataFrame:
    found = scored.ask(
        evaluate,
        list(_IDEALS),
        score=scored.score,
        positive=scored.positive,
        confidence=confidence,
        seed=scored.seed,
    )
    found = found.with_columns(ideal=pl.Series(_IDEALS.values()), confidence=confidence)
    return found.with_columns(missed=~pl.col("ideal").is_between("low", "high"))


def _findings(lines: pl.DataFrame, bins: pl.DataFrame) -> list[Finding]:
    intercept, slope = lines.select("metric", "estimate", "low", "high", "missed").to_dicts()
    faults = []
    if slope["missed"]:
        value = slope["estimate"]
        code = "too_cautious" if value > 1 else "reversed" if slope["high"] < 0 else "too_extreme"
        faults.append((code, slope, abs(math.log(value)) if value > 0 else GRAVE))
    if intercept["missed"]:
        code = "run_low" if intercept["estimate"] > 0 else "run_high"
        faults.append((code, intercept, abs(intercept["estimate"])))
    missed = bins.filter("missed").sort("size", descending=True, maintain_order=True)
    if len(missed) and all(size < SLIGHT for *_, size in faults):
        worst = missed.select("mean_probability", "observed_rate").row(0, named=True)
        values = {**worst, "missed": len(missed), "bins": len(bins)}
        faults.append(("bins_missed", values, missed["size"][0]))
    if grave := [fault for fault in faults if fault[2] >= SLIGHT]:
        return [Finding("alarm", "calibration", code, (), own, size) for code, own, size in grave]
    untested = lines.filter(pl.col("missed").is_null())["metric"].to_list()
    untested += ["bins"] if bins["missed"].has_nulls() else []
    if untested:
        return [Finding("not_run", "calibration", "calibration_untested", tuple(untested))]
    return [Finding("clear", "calibration", "nearly_calibrated" if faults else "calibrated")]
