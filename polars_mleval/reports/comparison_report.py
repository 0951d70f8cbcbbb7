"""The report that compares models on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Metric
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.roles import SCORES, map_columns
from polars_mleval.inputs.source import Frame, Source
from polars_mleval.metrics.registry import IntoMetric, metric_named
from polars_mleval.queries.compare import IntoModels, Missing, compare, named_models
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.roc import roc
from polars_mleval.reports.checks import comparison
from polars_mleval.reports.checks.ranking import CURVE_POINTS, MOST_CURVES
from polars_mleval.reports.checks.rows import unpredicted
from polars_mleval.reports.extras import Extras
from polars_mleval.reports.findings import Evidence, Finding
from polars_mleval.reports.report import Report
from polars_mleval.reports.scored import Scored, key_labels
from polars_mleval.reports.wording.comparison import describe


@with_shared_parameters
def comparison_report(
    frame: Frame,
    truth: IntoColumn,
    models: IntoModels,
    *,
    metric: IntoMetric = "roc_auc",
    missing: Missing = "error",
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    time: IntoColumn | None = None,
    title: str = "Model comparison",
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    **parameters: Any,
) -> Report:
    """Say whether each challenger is better than a baseline, overall and in each segment.

    Parameters
    ----------
    models : list of str, or mapping
        The models' columns, or a mapping from each model's name to its prediction. The first is
        the baseline.
    metric : str or Metric, default "roc_auc"
        What to compare them by.
    missing : {"error", "drop"}, default "error"
        What to do with rows that only some of the models have predicted. Dropping them lets a
        model win by skipping the hard ones, so the report then says which model skipped how many.
    by : str, Expr or a list of them, optional
        Adds a section that compares the models in each segment.
    title : str, default "Model comparison"
        The title of the page.
    frame, truth, positive, average, threshold, weight, count, cluster, time
        Shared; see `help(ml)`.
    resamples, confidence, seed, parameters
        Shared; see `help(ml)`.

    Returns
    -------
    Report
        Print it, show it in a notebook, or `save` it. Its `frames` hold the numbers.

    Examples
    --------
    >>> pima = ml.datasets.pima()
    >>> report = pima.mleval.comparison_report("diabetes", ["mass", "glucose"], positive="pos")
    >>> list(report.tables)
    ['Models', 'Differences']
    """
    source, chosen = Source(frame, by, may_read=True), metric_named(metric, **parameters)
    columns, roles = {"truth": source.column(truth, "truth")}, {}
    for name, given in named_models(models).items():
        inputs = chosen.inputs(source, truth, given, Options(positive, average, threshold))
        roles[name] = _add_roles(source.scores(given, "models"), columns)
    shared = {"weight": weight, "count": count, "cluster": cluster}
    columns |= Extras(source, shared, time).columns(chosen)
    scored = replace(Scored.of(source, columns, confidence, seed), positive=positive)
    predictions = {name: map_columns(own, scored.__getitem__) for name, (own, _) in roles.items()}
    needed = {name: flat for name, (_, flat) in roles.items()}
    if "score" in inputs and inputs.fields["score"].may_be_null:
        # In retrieval a null score is an answer: the item was not retrieved.
        needed = {}
    options: dict[str, Any] = {"positive": positive, "average": average, "threshold": threshold}
    options |= {
        "resamples": resamples,
        "seed": seed,
        "time": None if time is None else scored["time"],
    }

    def compared(**keys: Any) -> pl.DataFrame:
        own = scored.supplying(chosen)
        result = scored.ask(compare, predictions, metric=own, missing=missing, **options, **keys)
        return comparison.judged(result, chosen, confidence)

    overall = compared()
    common = scored.complete([role for flat in needed.values() for role in flat])
    estimates = _each_model(common, chosen, predictions, options)
    frames = {"evaluate": estimates, "compare": overall}
    findings = comparison.overall_findings(overall, estimates, chosen, unpredicted(scored, needed))
    if not overall["n"][0]:
        findings = [Finding("not_run", "rows", "no_rows")]
    elif keys := scored.roles("key"):
        segments = compared(by=keys)
        segments = segments.with_columns(
            label=pl.Series(key_labels(segments, keys), dtype=pl.String)
        )
        findings += comparison.segment_findings(segments, scored.joined_names(keys))
        frames["segments"] = scored.under_own_names(segments)
    if chosen.roles is SCORES:
        frames |= _curves(common, predictions, estimates)
    evidence = Evidence.joined([Evidence(frames, findings)])
    return Report(describe(title, replace(scored, threshold=threshold), evidence, chosen))


def _add_roles(prediction: Any, columns: dict[str, Column]) -> tuple[Any, list[str]]:
    """Give each of a model's columns a role: the roles in the prediction's shape, and as a list."""
    added = []

    def add(column: Column) -> str:
        added.append(f"model {len(columns)}")
        columns[added[-1]] = column
        return added[-1]

    return map_columns(prediction, add), added


def _each_model(
    scored: Scored, metric: Metric[Any], predictions: Mapping[str, Any], options: dict[str, Any]
) -> pl.DataFrame:
    own = scored.supplying(metric)
    return pl.concat(
        scored.ask(evaluate, own, **{metric.roles.argument: prediction}, **options).select(
            pl.lit(name).alias("model"), pl.all()
        )
        for name, prediction in predictions.items()
    )


def _curves(
    scored: Scored, predictions: Mapping[str, Any], estimates: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    options = {"positive": scored.positive, "thresholds": CURVE_POINTS}
    points = [
        scored.tabulate(roc, predictions[name], **options).select(
            pl.lit(name).alias("model"), pl.all()
        )
        for name in estimates.drop_nulls("estimate")["model"]
        if isinstance(predictions[name], pl.Expr) and len(predictions) <= MOST_CURVES
    ]
    return {"roc": pl.concat(points)} if points else {}
