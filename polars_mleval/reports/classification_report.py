"""The classification report."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.labels import plain_label
from polars_mleval.inputs.options import Label, Options, check_confidence, check_seed
from polars_mleval.inputs.source import Source
from polars_mleval.queries.auc import auc
from polars_mleval.queries.confusion import confusion
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.render.document import Document
from polars_mleval.reports.by_segment import Segments, by_segment
from polars_mleval.reports.estimates import Estimate, interval_methods
from polars_mleval.reports.label_sections import Findings, label_findings
from polars_mleval.reports.report import Report
from polars_mleval.reports.score_sections import (
    calibration_findings,
    class_ranking_findings,
    ranking_findings,
)
from polars_mleval.reports.scored import Scored

_RESAMPLES = 1000
_SMALL_SEGMENTS = f"With under {25} rows in a class, a segment's interval is on the logit scale."


def classification_report(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: IntoColumn,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    title: str = "Classification report",
    confidence: float = 0.95,
    seed: int = 0,
) -> Report:
    """A report on predicted classes, on scores, or on both; `by` adds a comparison of segments.

    Given only a score, the classes come from `threshold`, which is 0.5 for probabilities; other
    scores get the ranking sections alone until it is given. For several classes, `score` maps
    each to its column, and without `predicted` the highest score decides.

    >>> scored = ml.datasets.pima_predictions()
    >>> report = scored.mleval.classification_report("observed", "predicted", positive="pos")
    >>> list(report.tables)
    ['Confusion matrix', 'Tests', 'Statistics']
    """
    check_confidence(confidence)
    check_seed(seed)
    if predicted is None and score is None:
        raise MlevalError("A classification report needs `predicted=`, `score=` or both.")
    if threshold is not None and (predicted is not None or score is None):
        raise MlevalError("`threshold=` makes the classes from `score=`, so leave out `predicted`.")
    source = Source(frame, by, may_read=True)
    columns, by_class = _columns(
        source, truth, predicted, score, Options(positive, threshold=threshold)
    )
    positive = None if positive is None else plain_label(positive, "positive")
    scored = Scored.of(source, columns, confidence, weight=weight, count=count)
    scores = {label: scored[role] for label, role in by_class.items()}
    if len(scores) == 2 or (scores and positive is not None):
        # This is one class against the rest, once the mapping is known to fit the truth.
        scored.ask(auc, scores, positive=positive, keep=["class"])
        role = by_class[1 if positive is None else positive]
        scored, scores = scored.with_column("score", scored.names[role], pl.col(role)), {}
    elif scores and predicted is None:
        if threshold is not None:
            raise MlevalError("With a score for each class, `threshold=` needs `positive=`.")
        scored = scored.with_column("predicted", "the highest score", _likeliest(by_class))
    has_score = "score" in scored.names
    is_probability = has_score and _is_probability(scored)
    if "predicted" not in scored.names and threshold is None and is_probability:
        threshold = 0.5
    has_labels = "predicted" in scored.names or threshold is not None

    parts = [label_findings(scored, positive, threshold, seed) if has_labels else Findings()]
    if has_score:
        parts.append(ranking_findings(scored, positive, threshold, parts[0].estimates))
        parts += (
            [calibration_findings(scored, positive)] if is_probability and scored.is_local else []
        )
    elif scores:
        parts.append(class_ranking_findings(scored, scores))
    estimates = {name: one for part in parts for name, one in part.estimates.items()}
    frames = {name: one for part in parts for name, one in part.frames.items()}
    sections = [one for part in parts for one in part.sections]
    sentences = [one for part in parts for one in part.sentences]
    first = next(iter(frames.values())).row(0, named=True)
    averaged = has_labels and first["tp"] is None
    methods = scored.methods(first["n"], first["n_missing"])
    if first["class"] is not None and not averaged:
        methods.append(f"The positive class is {first['class']}.")
    if threshold is not None:
        methods.append(
            f"A row is predicted positive where {scored.names['score']} ≥ {threshold:g}."
        )
    if not has_labels:
        methods.append(
            "The score is no probability and no threshold was given, so no class is predicted."
        )
    methods += interval_methods(list(estimates.values()), _RESAMPLES, seed)
    if scored.keys and first["n"]:
        segments = _segments(scored, positive, threshold, estimates, averaged=averaged)
        sections, sentences = [*sections, segments.section], sentences + segments.findings
        methods, frames["segments"] = methods + segments.methods, segments.frame
        methods += [_SMALL_SEGMENTS] * (has_score and scored.can_evaluate)
    leading = (
        ["accuracy", "kappa", "f1", "roc_auc"]
        if averaged
        else ["roc_auc", "accuracy", "sensitivity", "specificity", "kappa", "average_precision"]
    )
    headlines = [
        estimates[name].headline(
            confidence,
            f"{estimates[name].label}, mean of classes"
            if averaged and name in ("f1", "roc_auc")
            else None,
        )
        for name in leading
        if name in estimates
    ]
    subtitle = scored.subtitle(first["n"], None if averaged else first["class"])
    findings = sentences if first["n"] else ["There are no rows to score."]
    return Report(
        Document(title, subtitle, headlines[:4], findings, sections, methods, frames=frames)
    )


def _columns(
    source: Source,
    truth: IntoColumn,
    predicted: IntoColumn | None,
    score: IntoScores | None,
    options: Options,
) -> tuple[dict[str, Column], dict[Label, str]]:
    """The columns by role, checked, and the role of each class's score."""
    columns: dict[str, Column] = {}
    by_class: dict[Label, str] = {}
    if predicted is not None:
        columns |= source.inputs("labels", truth, predicted, options).label_columns
    if score is not None:
        inputs = source.inputs("scores", truth, score, options)
        columns |= {role: one.column for role, one in inputs.fields.items()}
        by_class = dict(zip(inputs.scored, inputs.score_roles, strict=True))
    return columns, by_class


def _likeliest(by_class: Mapping[Label, str]) -> pl.Expr:
    """The class of the highest score; of tied ones, the first in sort order."""
    labels = sorted(by_class)
    scores = [pl.col(by_class[label]).cast(pl.Float64) for label in labels]
    place = pl.concat_list(scores).list.arg_max()
    return pl.lit(pl.Series(labels)).gather(place)


def _is_probability(scored: Scored) -> bool:
    outside = (~pl.col("score").cast(pl.Float64).is_between(0, 1)).any()
    return not any(Source(scored.rows).map(lambda frame: frame.select(outside).collect().item()))


def _segments(
    scored: Scored,
    positive: Label | None,
    threshold: float | None,
    estimates: Mapping[str, Estimate],
    *,
    averaged: bool,
) -> Segments:
    keys = list(scored.keys)
    options: dict[str, Any] = {"by": keys, "positive": positive}
    metric = "roc_auc" if "score" in scored.names else "accuracy"

    def of_labels(columns: list[str], confidence: float) -> pl.DataFrame:
        predicted = scored["predicted" if threshold is None else "score"]
        return scored.ask(
            confusion,
            predicted,
            threshold=threshold,
            confidence=confidence,
            keep=[*keys, *columns],
            **options,
        )

    def measure(confidence: float) -> pl.DataFrame:
        if metric == "accuracy":
            found = of_labels(["n", "accuracy", "accuracy_low", "accuracy_high"], confidence)
            found = found.with_columns(
                note=pl.when(pl.col("n") == 0).then(pl.lit("no rows to score"))
            )
        elif scored.can_evaluate:
            columns = [*keys, "n", "estimate", "low", "high", "note"]
            found = scored.ask(
                evaluate,
                metric,
                score=scored["score"],
                confidence=confidence,
                keep=columns,
                **options,
            )
        else:
            columns = [*keys, "n", "auc", "auc_low", "auc_high", "note"]
            found = scored.ask(auc, scored["score"], confidence=confidence, keep=columns, **options)
        return found.rename(
            dict(zip(found.columns[-4:-1], ["estimate", "low", "high"], strict=True))
        )

    others = {}
    if "accuracy" in estimates:
        names = ["balanced_accuracy", "f1"] if averaged else ["sensitivity", "specificity"]
        others = of_labels(names, scored.confidence).drop(keys).to_dict()
    return by_segment(scored, metric, estimates[metric].estimate, measure, others)
