"""The classification report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Metric
from polars_mleval.inputs import roles
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.labels import plain_label
from polars_mleval.inputs.options import Label, Options, check_choice, check_confidence, check_seed
from polars_mleval.inputs.source import Frame, Source
from polars_mleval.metrics.registry import IntoMetric
from polars_mleval.queries.auc import auc
from polars_mleval.reports.checks.classification import check_classifier
from polars_mleval.reports.checks.rows import check_predicted
from polars_mleval.reports.extras import Extras, chosen_metric
from polars_mleval.reports.findings import Allowance, Evidence
from polars_mleval.reports.measures import for_classes
from polars_mleval.reports.report import Report
from polars_mleval.reports.scored import LIKELIEST, Scored
from polars_mleval.reports.wording.classification import describe

# Probabilities may be this far outside 0 to 1, as in the metrics.
_SLACK = 1e-4


@with_shared_parameters
def classification_report(
    frame: Frame,
    truth: IntoColumn,
    predicted: IntoColumn | None = None,
    score: IntoScores | None = None,
    *,
    by: IntoColumns = None,
    time: IntoColumn | None = None,
    attribute: IntoColumns = None,
    slices: IntoColumns = None,
    reference: Frame | None = None,
    metric: IntoMetric | None = None,
    positive: Label | None = None,
    average: Literal["auto", "macro"] = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    title: str = "Classification report",
    confidence: float = 0.95,
    seed: int = 0,
    **parameters: Any,
) -> Report:
    """Say how good a classifier is, how sure that is, and what needs attention.

    Parameters
    ----------
    predicted : str or Expr, optional
        The predicted classes. Without it, the classes come from `score`.
    score : str, Expr or a mapping from class to column, optional
        The scores or probabilities of the positive class, or of each class.
    by : str, Expr or a list of them, optional
        Adds a section that compares each segment with the others.
    time : str or Expr, optional
        A column of dates or periods. Adds a section on performance over time.
    attribute : str, Expr or a list of them, optional
        A column such as sex or an age band. Adds a section on the gaps between its levels.
    slices : str, Expr or a list of them, optional
        Adds a search of these columns for slices in which the model is weak.
    reference : DataFrame or LazyFrame, optional
        Earlier rows, such as the training data. Adds a section on drift in the columns that both
        frames have.
    metric : str or Metric, optional
        The metric that leads the report, and that segments, periods and slices are compared by.
        By default they are compared by measures that do not move with the mix of classes.
    average : {"auto", "macro"}, default "auto"
        "macro" lets all classes count alike, even if there are only two and neither is positive.
    threshold : float, optional
        Predict the positive class where `score >= threshold`. For probabilities the default is
        0.5. Other scores get no predicted classes until it is given.
    title : str, default "Classification report"
        The title of the page.
    frame, truth, positive, weight, count, cluster, confidence, seed, parameters
        Shared; see `help(ml)`.

    Returns
    -------
    Report
        Print it, show it in a notebook, or `save` it. Its `frames` hold the numbers.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> report = scored.mleval.classification_report("observed", "predicted", positive="pos")
    >>> list(report.tables)
    ['Confusion matrix', 'Tests', 'Statistics']
    """
    check_confidence(confidence)
    check_seed(seed)
    check_choice("average", average, ["auto", "macro"])
    if predicted is None and score is None:
        raise MlevalError("A classification report needs `predicted=`, `score=` or both.")
    if threshold is not None and (predicted is not None or score is None):
        raise MlevalError("`threshold=` makes the classes from `score=`, so leave out `predicted`.")
    source = Source(frame, by, may_read=True)
    chosen = chosen_metric(metric, parameters, "classification")
    shared = {"weight": weight, "count": count, "cluster": cluster}
    extras = Extras(source, shared, time, attribute, slices, reference)
    columns, class_scores = _columns(source, truth, predicted, score, Options(positive, average))
    scored = Scored.of(source, columns | extras.columns(chosen), confidence, seed)
    positive = None if positive is None else plain_label(positive, "positive")
    scored = replace(scored, positive=positive, average=average, class_scores=class_scores)

    predictions = [role for role in columns if role != "truth"]
    abstentions = check_predicted(scored, predictions)
    extras, scored = extras.prepared(scored, predictions)
    scored = _as_one_score(scored)
    is_probability = _is_probability(scored)
    scored = _with_classes(scored, threshold, is_probability=is_probability)
    if chosen is not None:
        _check_readable(chosen, scored)
    measures = for_classes(scored, chosen, is_probability=is_probability)
    allowance = Allowance(confidence, max(extras.checks + is_probability, 1))
    found = check_classifier(scored, extras, measures, allowance, is_probability=is_probability)
    evidence = Evidence.joined([abstentions, *found])
    return Report(describe(title, scored, evidence, chosen, measures, allowance))


def _columns(
    source: Source,
    truth: IntoColumn,
    predicted: IntoColumn | None,
    score: IntoScores | None,
    options: Options,
) -> tuple[dict[str, Column], dict[Label, str]]:
    """The columns by role, checked, and the role of each class's score."""
    columns: dict[str, Column] = {}
    class_scores: dict[Label, str] = {}
    if predicted is not None:
        columns |= source.inputs(roles.LABELS, truth, predicted, options).label_columns
    if score is not None:
        inputs = source.inputs(roles.SCORES, truth, score, options)
        columns |= {role: field.column for role, field in inputs.fields.items()}
        class_scores = dict(zip(inputs.scored, inputs.score_roles, strict=False))
    return columns, class_scores


def _as_one_score(scored: Scored) -> Scored:
    """Two classes, or one that is named as positive, need only that class's score."""
    by_class, positive = scored.class_scores, scored.positive
    if not by_class or (positive is None and (len(by_class) > 2 or scored.average == "macro")):
        return scored
    # This raises if the mapping does not fit the truth.
    scored.ask(auc, scored.score, positive=positive)
    role = by_class[1 if positive is None else positive]
    scored = scored.with_columns({"score": scored.names[role]}, score=pl.col(role))
    return replace(scored, class_scores={})


def _is_probability(scored: Scored) -> bool:
    columns = list(scored.class_scores.values()) or ["score"]
    if columns[0] not in scored:
        return False
    scores = pl.col(columns).cast(pl.Float64)
    is_outside = pl.any_horizontal(~scores.is_between(-_SLACK, 1 + _SLACK))
    if len(columns) > 1:
        # Each may have been rounded to two decimals.
        total = pl.sum_horizontal(scores, ignore_nulls=False)
        is_outside |= (total - 1).abs() > min(0.005 * len(columns), 0.05)
    return not scored.gathered(lambda rows: rows.select(is_outside.any())).to_series().any()


def _with_classes(scored: Scored, threshold: float | None, *, is_probability: bool) -> Scored:
    if "predicted" in scored:
        return scored
    if not scored.class_scores:
        return replace(scored, threshold=0.5 if threshold is None and is_probability else threshold)
    if threshold is not None:
        raise MlevalError("With a score for each class, `threshold=` needs `positive=`.")
    likeliest = _likeliest(scored.class_scores)
    return scored.with_columns({"predicted": LIKELIEST}, predicted=likeliest)


def _likeliest(class_scores: Mapping[Label, str]) -> pl.Expr:
    """The class of the highest score; of tied ones, the first in sort order."""
    labels = sorted(class_scores)
    scores = [pl.col(class_scores[label]).cast(pl.Float64) for label in labels]
    return pl.lit(pl.Series(labels)).gather(pl.concat_list(scores).list.arg_max())


def _check_readable(metric: Metric[Any], scored: Scored) -> None:
    if metric.roles.argument == "score" and not scored.has_scores:
        raise MlevalError(f"{metric.name} needs `score=`.")
    if metric.roles.argument != "score" and not scored.has_labels:
        raise MlevalError(f"{metric.name} needs `predicted=`, or `score=` and `threshold=`.")
