"""All the checks of a classifier."""

from typing import Any

import polars as pl

from polars_mleval.queries.confusion import confusion
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.reports.checks import calibration, ranking
from polars_mleval.reports.checks.labels import check_labels
from polars_mleval.reports.checks.rows import summarised
from polars_mleval.reports.extras import Extras
from polars_mleval.reports.findings import Allowance, Evidence, Finding
from polars_mleval.reports.measures import Measures
from polars_mleval.reports.scored import Scored

# What the table of segments shows besides the measure, with a positive class and without one.
OF_A_SEGMENT = {True: ("sensitivity", "specificity"), False: ("accuracy", "f1")}


def check_classifier(
    scored: Scored,
    extras: Extras,
    measures: Measures,
    allowance: Allowance,
    *,
    is_probability: bool,
) -> list[Evidence]:
    parts = [ranking.check_auc(scored)] if scored.has_scores else []
    if scored.has_labels:
        parts.append(check_labels(scored))
    first = next(iter(parts[0].frames.values())).row(0, named=True)
    if not first["n"]:
        return [Evidence(Evidence.joined(parts).frames, [Finding("not_run", "rows", "no_rows")])]
    binary = scored
    if scored.class_scores:
        parts.append(ranking.class_curves(scored))
        binary = calibration.of_likeliest_class(scored) if is_probability else scored
    summary = summarised(binary, is_probability=is_probability) if "score" in binary else None
    if "score" in scored and first["auc"] is not None:
        parts.append(ranking.curves(scored, summary))
    if is_probability:
        parts.append(calibration.losses(scored if scored.class_scores else summary or scored))
        parts.append(calibration.check_calibration(summary, first["n"], allowance))
        if summary is not None and "score" in scored:
            parts.append(calibration.net_benefit(summary))

    known = Evidence.joined(parts).frames
    has_positive = "confusion" in known and known["confusion"]["tp"].item() is not None
    parts += _chosen(scored, measures, known)
    grouped: Scored | None = scored
    if not (scored.is_local or measures.segments.reduction.merges) and extras.group_roles(scored):
        grouped = summarised(scored, is_probability=is_probability, by=extras.group_roles(scored))
    parts += extras.check_groups(grouped, measures, _by_segment(scored, has_positive), allowance)
    searched = binary if measures.slices is not measures.segments else scored
    fairness = _fairness(scored, measures, has_positive)
    return parts + extras.check_others(scored, searched, measures, fairness, allowance)


def _chosen(scored: Scored, measures: Measures, known: Any) -> list[Evidence]:
    """The user's own metric on all rows, unless the report has it already."""
    metric = measures.segments
    shown = known["evaluate"]["metric"].to_list() if "evaluate" in known else []
    if "auc" in known:
        shown.append("roc_auc")
    if metric.name in shown:
        return []
    found = scored.ask(
        evaluate, scored.supplying(metric), seed=scored.seed, **scored.reading(metric)
    )
    return [Evidence({"evaluate": found})]


def _by_segment(scored: Scored, has_positive: bool) -> pl.DataFrame | None:
    keys = scored.roles("key")
    if not (keys and scored.has_labels):
        return None
    each = scored.tabulate(confusion, by=keys, **scored.labels)
    return each.select(*keys, *OF_A_SEGMENT[has_positive])


def _fairness(scored: Scored, measures: Measures, has_positive: bool) -> dict[str, Any]:
    if not scored.has_labels:
        return {"metrics": scored.supplying(measures.segments), **scored.reading(measures.segments)}
    options = scored.reading_labels
    return options if has_positive else {"metrics": ["accuracy", "balanced_accuracy"], **options}
