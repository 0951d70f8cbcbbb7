"""Checks of how well scores put rows in order."""

from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.source import Source
from polars_mleval.queries.auc import auc
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.gains import gains
from polars_mleval.queries.roc import roc
from polars_mleval.reports import charts
from polars_mleval.reports.findings import GRAVE, Evidence, Finding
from polars_mleval.reports.scored import Scored

CURVE_POINTS = 300
MOST_CURVES = 6


def check_auc(scored: Scored) -> Evidence:
    area = scored.ask(auc, scored.score, **scored.scope)
    row = area.row(0, named=True)
    values = {"metric": "roc_auc", "estimate": row["auc"]}
    values |= {"low": row["auc_low"], "high": row["auc_high"]}
    return Evidence({"auc": area}, [_against_chance(values)] if row["n"] else [])


def _against_chance(area: dict[str, Any]) -> Finding:
    if area["low"] is None:
        return Finding("not_run", "ranking", "ranking_untested", (), area)
    if area["low"] > 0.5:
        return Finding("fact", "ranking", "ranks_well", (), area)
    code = "ranks_backwards" if area["high"] < 0.5 else "ranks_near_chance"
    return Finding("alarm", "ranking", code, (), area, GRAVE)


def curves(scored: Scored, summary: Scored | None) -> Evidence:
    """For one score. `summary` holds the rows in memory, if they can be had."""
    rows, options = summary or scored, {"positive": scored.positive}
    frames = {
        "roc": rows.tabulate(roc, rows.score, thresholds=CURVE_POINTS, **options),
        "scores_by_class": _histograms(rows),
    }
    if summary is not None:
        frames["evaluate"] = rows.ask(
            evaluate, "average_precision", score=rows.score, seed=rows.seed, **options
        )
        frames["gains"] = rows.ask(gains, rows.score, **options)
    return Evidence(frames)


def _histograms(scored: Scored) -> pl.DataFrame:
    source, score = scored.source, pl.col("score").cast(pl.Float64)
    n, found = charts.extent(source, score=score)
    ends, bins = charts.widened(*found["score"]), int(np.clip(np.sqrt(n), 8, 40))
    truth = Source(scored.rows).column("truth", "truth")
    is_positive = holds(truth, truth.expr, 1 if scored.positive is None else scored.positive)
    mass = pl.col("rows") * pl.col("weight") if "weight" in scored else pl.col("rows")
    counts = charts.counts_in(
        source, (2, bins), is_positive, charts.bin_of(score, ends, bins), mass
    )
    edges, (others, positives) = np.linspace(*ends, bins + 1), counts / counts.sum(1, keepdims=True)
    return pl.DataFrame(
        {"start": edges[:-1], "end": edges[1:], "others": others, "positives": positives}
    )


def _as_text(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def class_curves(scored: Scored) -> Evidence:
    """For a score per class: each class's AUC, and the curves of the weakest."""
    each = scored.ask(auc, scored.score, average="per_class")
    each = each.with_columns(place=pl.int_range(pl.len())).sort("auc", "place", nulls_last=True)
    scores = {_as_text(label): (label, scored[role]) for label, role in scored.class_scores.items()}
    points = [
        scored.tabulate(
            roc, scores[name][1], positive=scores[name][0], thresholds=CURVE_POINTS
        ).select(pl.lit(name).alias("class"), pl.all())
        for name in each.drop_nulls("auc")["class"].head(MOST_CURVES)
    ]
    frames = {"class_auc": each.drop("place")}
    return Evidence(frames | {"roc": pl.concat(points)} if points else frames)
