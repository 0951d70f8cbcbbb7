"""What a comparison of models says."""

from dataclasses import replace
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Plot, Section, Table
from polars_mleval.render.numbers import quoted
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import (
    interval_methods,
    label_in_sentence,
    metric_format,
    reasons,
)
from polars_mleval.reports.findings import Evidence
from polars_mleval.reports.scored import Scored
from polars_mleval.reports.wording import methods, sentences
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.rows import folded_table, plotted, worst_shown
from polars_mleval.reports.wording.scores import roc_curves
from polars_mleval.reports.wording.sentences import SECTIONS

_VERDICTS = {"better": "Better", "worse": "Worse", "unclear": "Unclear", None: "Not tested"}


def describe(title: str, scored: Scored, evidence: Evidence, metric: Metric[Any]) -> Document:
    frames, estimates = evidence.frames, evidence.frames["evaluate"]
    positive = None if scored.positive is None else str(scored.positive)
    context = Context(scored.confidence, scored.names, [metric], positive)
    overall = frames["compare"].with_columns(label="model")
    first = overall.row(0, named=True)
    each = frames["roc"].partition_by("model") if "roc" in frames else []
    curves = roc_curves({points["model"][0]: points for points in each})
    sections = [
        _models(estimates, context, curves),
        _differences(SECTIONS["differences"], "Challenger", overall, context),
    ]
    if "segments" in frames:
        sections.append(_segments(frames["segments"], context))
    notes = methods.about_rows(first["n"], first["n_missing"], context)
    notes.append("All models are scored on the same rows.")
    if scored.threshold is not None:
        notes.append(f"A row is predicted positive where its score ≥ {scored.threshold:g}.")
    if "time" in scored:
        notes.append("Intervals and tests allow for errors that run on from one time to the next.")
    notes += interval_methods([context.estimate(estimates.row(0, named=True))])
    notes.append(
        f"Test of differences: {first['method']}. P-values are adjusted by Holm's method, once for "
        "the overall differences and once for those in segments."
    )
    # The baseline, and the best of the others.
    leading = overall.sort("gain", descending=True, nulls_last=True, maintain_order=True).head(3)
    headlines = [
        context.estimate(row).headline(scored.confidence, f"{metric.heading}: {row['model']}")
        for row in estimates.to_dicts()
        if row["model"] in (first["baseline"], *leading["model"])
    ]
    return Document(
        title,
        methods.subtitle(first["n"], context),
        headlines,
        sentences.facts(evidence.findings, context),
        sections,
        notes,
        checks=sentences.checks(evidence.findings, context),
        frames=frames,
    )


def _models(estimates: pl.DataFrame, context: Context, curves: list[Plot]) -> Section:
    metric = context.metric(estimates["metric"][0])
    own = metric_format(metric, estimates["estimate"])
    rows = [
        (name, own(value), numbers.interval(low, high, own))
        for name, value, low, high in estimates.select("model", "estimate", "low", "high").rows()
    ]
    notes = [
        f"{metric.direction.capitalize()} is better. These intervals can overlap even if the "
        "difference between two models is clear.",
        *reasons(estimates["note"]),
    ]
    table = Table("Models", ["Model", metric.heading, context.interval_label], rows, notes)
    plots = curves or charts.intervals(
        f"{metric.heading} by model",
        estimates.with_columns(label="model"),
        metric.heading,
        None,
        "Each model's estimate and interval.",
    )
    return Section(SECTIONS["models"], [table], lambda: plots)


def _differences(name: str, heading: str, result: pl.DataFrame, context: Context) -> Section:
    """From a judged result of `compare`, with a "label" for each row."""
    metric, baseline = context.metric(result["metric"][0]), quoted(result["baseline"][0])
    own = metric_format(metric, [*result["difference"], *result["low"], *result["high"]], 3)

    def cells(row: dict[str, Any]) -> list[str]:
        return [
            row["label"],
            own(row["difference"]),
            numbers.interval(row["low"], row["high"], own),
            numbers.p_value(row["p_adjusted"]),
            _VERDICTS[row["verdict"]],
        ]

    notes = [
        f"A difference is a model's {label_in_sentence(metric)} minus that of {baseline}. The "
        "p-values and verdicts allow for the number of comparisons, and the intervals do not.",
        *reasons(result["note"]),
    ]
    result = worst_shown(result, pl.col("verdict") == "worse", pl.col("gain"))
    labels = [heading, "Difference", context.interval_label, "Adjusted p-value", "Verdict"]
    plots = charts.intervals(
        f"{name}, plotted",
        plotted(result, pl.col("gain")).with_columns(estimate="difference"),
        f"Difference in {label_in_sentence(metric)}",
        0,
        f"The dashed line is no difference from {baseline}.",
    )
    return Section(name, [folded_table(name, labels, result, cells, notes, [4])], lambda: plots)


def _segments(result: pl.DataFrame, context: Context) -> Section:
    """A table and a plot for each challenger."""
    by = context.joined_names("key")
    parts = [
        _differences(f"{model} by {by}", by, own, context)
        for (model,), own in result.group_by("model", maintain_order=True)
    ]
    plots = [plot for part in parts for plot in part.plots()]
    tables = [table for part in parts for table in part.tables]
    return replace(parts[0], title=SECTIONS["segments"], tables=tables, plots=lambda: plots)
