"""Checks of where and when a model is weaker: in segments, and in periods."""

import math
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.queries.group_gaps import group_gaps
from polars_mleval.reports.findings import SLIGHT, Allowance, Evidence, Finding
from polars_mleval.reports.periods import Periods
from polars_mleval.reports.scored import Scored, key_labels

# A period lacks unusually many labels if it lacks this many, and this much more than is usual.
_FEWEST_UNLABELLED, _UNUSUAL_SHARE = 20, 0.2


def relative_gap(metric: Metric[Any], others: str) -> pl.Expr:
    """A difference as a share of how far the other rows are from perfect, or else from 0."""
    origin = metric.ideal if metric.ideal is not None and math.isfinite(metric.ideal) else 0
    if origin and not metric.sign:
        # A ratio that should be 1 has its own scale.
        return pl.col("difference").abs() / origin
    return (pl.col("difference") / (pl.col(others) - origin)).abs().fill_nan(0)


def _gaps(scored: Scored, metric: Metric[Any], by: Any, allowance: Allowance) -> pl.DataFrame:
    options = {**scored.reading(metric), "seed": scored.seed}
    if metric.roles.task == "regression":
        options |= scored.in_time
    found = scored.ask(group_gaps, scored.supplying(metric), by=by, **options)
    is_clear = pl.col("p_adjusted") < allowance.error
    found = found.with_columns(p_adjusted=allowance.adjusted(pl.col("p_adjusted")))
    found = found.with_columns(
        metric=pl.lit(metric.name),
        verdict=pl.when(is_clear).then("verdict"),
        size=relative_gap(metric, "others"),
    )
    is_weaker = pl.col("verdict").eq_missing("weaker") & (pl.col("size") >= SLIGHT)
    return found.with_columns(clearly_weaker=is_weaker)


def _findings(topic: str, gaps: pl.DataFrame, about: dict[str, Any]) -> list[Finding]:
    """From gaps with a "label" each."""
    findings = []
    weaker = gaps.filter("clearly_weaker").sort("size", descending=True, maintain_order=True)
    about = {**about, "groups": len(gaps), "tested": gaps["p_value"].count()}
    if len(weaker):
        values = about | weaker.select("n", "estimate", "others").row(0, named=True)
        subjects = tuple(weaker["label"])
        findings.append(Finding("alarm", topic, "weaker", subjects, values, weaker["size"][0]))
    elif about["tested"]:
        is_slight = (gaps["verdict"] == "weaker").any()
        findings.append(
            Finding("clear", topic, "nearly_alike" if is_slight else "alike", (), about)
        )
    if untested := tuple(gaps.filter(pl.col("p_value").is_null())["label"]):
        findings.append(Finding("not_run", topic, "groups_untested", untested, about))
    return findings


def check_segments(
    scored: Scored, metric: Metric[Any], others: pl.DataFrame | None, allowance: Allowance
) -> Evidence:
    """`others` holds further measures of each segment, beside its keys."""
    keys = scored.roles("key")
    gaps = _gaps(scored, metric, keys, allowance)
    if others is not None:
        gaps = gaps.join(others, keys, "left", nulls_equal=True, maintain_order="left")
    gaps = gaps.with_columns(label=pl.Series(key_labels(gaps, keys), dtype=pl.String))
    about = {"metric": metric.name, "by": scored.joined_names(keys)}
    return Evidence({"segments": scored.under_own_names(gaps)}, _findings("segments", gaps, about))


def unlabelled_periods(scored: Scored) -> pl.DataFrame:
    """Each period's rows without a truth. Ask before incomplete rows lose theirs."""
    counts = {
        "rows": scored.counts.sum(),
        "n_unlabelled": scored.counts.filter(pl.col("truth").is_null()).sum(),
    }
    parts = scored.gathered(lambda rows: rows.drop_nulls("period").group_by("period").agg(**counts))
    share, n = pl.col("unlabelled"), pl.col("n_unlabelled")
    return (
        parts.group_by("period")
        .sum()
        .select("period", n.cast(pl.Int64), unlabelled=(n / pl.col("rows")).fill_nan(0))
        .with_columns(
            lacks_labels=(n >= _FEWEST_UNLABELLED)
            & (share >= share.quantile(0.5, "lower") + _UNUSUAL_SHARE)
        )
    )


def check_periods(
    scored: Scored,
    metric: Metric[Any],
    periods: Periods,
    unlabelled: pl.DataFrame,
    allowance: Allowance,
) -> Evidence:
    """Two checks: each period against the others, and the last third against the earlier ones."""
    gaps = _gaps(scored, metric, "period", allowance).join(
        unlabelled, "period", maintain_order="left"
    )
    gaps = gaps.with_columns(label=periods.label(pl.col("period")))
    about = {"metric": metric.name, "by": scored.names["time"], "unit": periods.unit}
    frames, findings = {"periods": gaps}, _findings("periods", gaps, about)
    lacking = gaps.filter("lacks_labels").sort("unlabelled", descending=True, maintain_order=True)
    if len(lacking):
        values = lacking.select("unlabelled", "n_unlabelled").row(0, named=True)
        subjects, size = tuple(lacking["label"]), values["unlabelled"] / 2
        findings.append(Finding("alarm", "periods", "lacks_labels", subjects, values, size))
    # A slow decline leaves no single period far from the others.
    labelled = gaps.filter(pl.col("n") > 0)
    if len(labelled) >= 6:
        recent = labelled.tail(len(labelled) // 3)
        start = pl.lit(recent["period"][0], recent["period"].dtype)
        is_recent = (pl.col("period") >= start).alias("is_recent")
        trend = _gaps(scored, metric, is_recent, allowance).filter("is_recent").drop("is_recent")
        frames["trend"] = trend = trend.with_columns(label=pl.lit(recent["label"][0]))
        findings += _trend(trend.row(0, named=True), about)
    return Evidence(frames, findings)


def _trend(recent: dict[str, Any], about: dict[str, Any]) -> list[Finding]:
    values = about | {name: recent[name] for name in ("estimate", "others")}
    subjects = (recent["label"],)
    if recent["clearly_weaker"]:
        return [Finding("alarm", "periods", "declines", subjects, values, recent["size"])]
    if recent["p_value"] is None:
        return [Finding("not_run", "periods", "trend_untested", subjects, values)]
    return []
