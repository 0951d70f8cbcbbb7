"""What a classification report says."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.render.document import Document, Headline
from polars_mleval.render.numbers import quoted
from polars_mleval.reports.checks.classification import OF_A_SEGMENT
from polars_mleval.reports.checks.rows import is_summarised
from polars_mleval.reports.estimates import Estimate, interval_methods
from polars_mleval.reports.findings import Allowance, Evidence
from polars_mleval.reports.measures import Measures
from polars_mleval.reports.scored import LIKELIEST, Scored
from polars_mleval.reports.wording import methods, scores, sentences
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.groups import group_sections
from polars_mleval.reports.wording.labels import label_sections

# Accuracy does not lead where there is a positive class, since a rare class hardly moves it.
_LEADING = ("roc_auc", "sensitivity", "precision", "specificity", "balanced_accuracy")
_LEADING_AVERAGES = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "kappa")


def describe(
    title: str,
    scored: Scored,
    evidence: Evidence,
    chosen: Metric[Any] | None,
    measures: Measures,
    allowance: Allowance,
) -> Document:
    frames = evidence.frames
    first = frames["confusion" if "confusion" in frames else "auc"].row(0, named=True)
    has_positive = first.get("tp", 0) is not None and not scored.class_scores
    positive = first["class"] if has_positive else None
    context = Context(scored.confidence, scored.names, list(measures), positive, scored.threshold)
    estimates = _estimates(frames, context)
    others = OF_A_SEGMENT[has_positive] if scored.has_labels else ()
    sections = [
        *group_sections(frames, context, estimates, measures, others),
        *label_sections(frames, estimates, context),
        *scores.ranking_section(frames, estimates, context),
        *scores.calibration_section(frames, estimates, context),
        *scores.decisions_section(frames, context),
    ]
    notes = methods.about_rows(first["n"], first["n_missing"], context) + _about(scored)
    notes += interval_methods(estimates.values()) + methods.about_checks(frames, allowance)
    return Document(
        title,
        methods.subtitle(first["n"], context),
        _headlines(estimates, chosen, context) if first["n"] else [],
        sentences.facts(evidence.findings, context),
        sections,
        notes,
        checks=sentences.checks(evidence.findings, context),
        frames=frames,
    )


def _estimates(frames: Mapping[str, pl.DataFrame], context: Context) -> dict[str, Estimate]:
    rows = frames["evaluate"].to_dicts() if "evaluate" in frames else []
    if "auc" in frames:
        area = frames["auc"].rename({"auc": "estimate", "auc_low": "low", "auc_high": "high"})
        interval = context.metric("roc_auc").interval
        method = None if interval is None else interval.name
        rows.append({"metric": "roc_auc", "method": method, **area.row(0, named=True)})
    return {row["metric"]: context.estimate(row) for row in rows}


def _headlines(
    estimates: Mapping[str, Estimate], chosen: Metric[Any] | None, context: Context
) -> list[Headline]:
    usual = _LEADING_AVERAGES if context.positive is None else (*_LEADING, "average_precision")
    names = dict.fromkeys([*([chosen.name] if chosen else []), *usual])
    headlines = []
    for name in [name for name in names if name in estimates][:4]:
        is_average = context.positive is None and name in _LEADING_AVERAGES[2:4]
        label = f"{estimates[name].label}, mean of classes" if is_average else None
        headlines.append(estimates[name].headline(context.confidence, label))
    return headlines


def _about(scored: Scored) -> list[str]:
    if scored.threshold is not None:
        lines = [
            f"A row is predicted positive where {scored.names['score']} ≥ {scored.threshold:g}."
        ]
    elif scored.has_labels:
        is_likeliest = scored.names["predicted"] == LIKELIEST
        source = LIKELIEST if is_likeliest else quoted(scored.names["predicted"])
        lines = [f"The predicted classes come from {source}."]
    else:
        lines = [
            "The score is no probability and no threshold was given, so no class is predicted."
        ]
    if not scored.is_local:
        lines.append("The data are in partitions.")
    if is_summarised(scored):
        lines.append(
            "For the curves, the average precision, the losses and calibration, nearly equal "
            "scores count as equal."
        )
    return lines
