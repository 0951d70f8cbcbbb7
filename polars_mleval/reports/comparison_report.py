"""The report that compares models on the same rows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.source import Source
from polars_mleval.metrics.registry import METRICS, metric_named
from polars_mleval.queries.compare import IntoModels, compare, named_models
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.roc import roc
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Plot, Section, Table
from polars_mleval.render.numbers import quoted
from polars_mleval.reports import charts
from polars_mleval.reports.by_segment import free_names
from polars_mleval.reports.estimates import (
    Estimate,
    from_evaluate,
    interval_methods,
    label_in_sentence,
    metric_format,
    reasons,
)
from polars_mleval.reports.report import Report
from polars_mleval.reports.score_sections import (
    CURVE_POINTS,
    MOST_CURVES,
    ROC_CAPTION,
    curve_name,
)
from polars_mleval.reports.scored import Scored, key_labels, rows_used

_MOST_SHOWN = 20


def comparison_report(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: IntoColumn,
    models: IntoModels,
    *,
    metric: str = "roc_auc",
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    title: str = "Model comparison",
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
) -> Report:
    """A report of `compare`: is each challenger better than the first of `models`?

    >>> pima = ml.datasets.pima()
    >>> report = pima.mleval.comparison_report("diabetes", ["mass", "glucose"], positive="pos")
    >>> list(report.tables)
    ['Models', 'Differences']
    """
    source, chosen = Source(frame, by, may_read=True), metric_named(metric)
    columns: dict[str, Column] = {}
    roles: dict[str, Any] = {}
    for place, (name, given) in enumerate(named_models(models).items()):
        source.inputs(chosen.kind, truth, given, Options(positive, average, threshold))
        found = source.scores(given, "models")
        each = found if isinstance(found, Mapping) else {None: found}
        roles[name] = {label: f"{place} {at}" for at, label in enumerate(each)}
        columns |= zip(roles[name].values(), each.values(), strict=True)
    columns["truth"] = source.column(truth, "truth")
    scored = Scored.of(source, columns, confidence, weight=weight, count=count, cluster=cluster)
    exprs: dict[str, Any] = {
        name: scored[own[None]]
        if None in own
        else {label: scored[role] for label, role in own.items()}
        for name, own in roles.items()
    }
    options: dict[str, Any] = {"positive": positive, "average": average, "threshold": threshold}
    options |= {"resamples": resamples, "confidence": confidence, "seed": seed}
    options |= {} if cluster is None else {"cluster": scored["cluster"]}
    argument = "predicted" if chosen.kind in ("labels", "values") else "score"
    alone = {
        name: scored.ask(evaluate, metric, **{argument: one}, **options)
        for name, one in exprs.items()
    }
    estimates = {name: from_evaluate(result)[metric] for name, result in alone.items()}
    frames = {
        "evaluate": pl.concat(
            one.select(pl.lit(name).alias("model"), pl.all()) for name, one in alone.items()
        ),
        "compare": scored.ask(compare, exprs, metric=metric, **options),
    }
    overall = frames["compare"].with_columns(label="model")
    first = overall.row(0, named=True)
    plots = _curves(scored, exprs, estimates, positive) if chosen.kind == "scores" else []
    sections = [
        models_section(estimates, confidence, plots),
        differences_section("Differences", "Challenger", overall, confidence),
    ]
    findings = verdicts(overall, confidence)
    if scored.keys and first["n"]:
        keys = list(scored.keys)
        segments = scored.ask(compare, exprs, metric=metric, by=keys, **options)
        frames["segments"] = segments.rename(free_names(scored.keys, segments.columns))
        names = pl.Series(key_labels(segments, keys), dtype=pl.String)
        labelled = segments.with_columns(
            label=names if len(exprs) == 2 else segments["model"] + " in " + names
        )
        by_names = ", ".join(scored.keys.values())
        sections.append(
            differences_section("Differences by segment", by_names, labelled, confidence)
        )
        sides = [
            f"clearly {side} for {numbers.series([quoted(one) for one in found])}"
            for side, found in zip(["better", "worse"], _clear(labelled, confidence), strict=True)
            if found
        ]
        verdict = f"the result is {', and '.join(sides)}" if sides else "no difference is clear"
        untested = segments["p_value"].null_count()
        verdict += f"; {untested:,} of {len(segments):,} could not be tested" * bool(untested)
        findings.append(f"By {by_names}, {verdict}.")
    methods = [
        rows_used(first["n"], first["n_missing"]) + " All models are scored on the same rows."
    ]
    methods += [
        f"The {role} is {scored.names[role]}."
        for role in ("weight", "count", "cluster")
        if role in scored.names
    ]
    methods += [f"The positive class is {positive}."] * (positive is not None)
    methods += [f"A row is predicted positive where its score ≥ {threshold}."] * (
        threshold is not None
    )
    methods += interval_methods(list(estimates.values())[:1], resamples, seed)
    methods.append(
        f"Differences: {first['method']} test. P-values are adjusted within each table by "
        "Holm's method."
    )
    headlines = [
        one.headline(confidence, f"{chosen.label}: {name}") for name, one in estimates.items()
    ]
    subtitle = scored.subtitle(first["n"], positive)
    return Report(
        Document(title, subtitle, headlines[:4], findings, sections, methods, frames=frames)
    )


def _curves(
    scored: Scored,
    exprs: Mapping[str, Any],
    estimates: Mapping[str, Estimate],
    positive: Label | None,
) -> list[Plot]:
    curves = {
        curve_name(name, one.estimate): scored.ask(
            roc, exprs[name], positive=positive, thresholds=CURVE_POINTS
        )
        for name, one in list(estimates.items())[:MOST_CURVES]
        if one.metric == "roc_auc" and one.estimate is not None and isinstance(exprs[name], pl.Expr)
    }
    return (
        [
            Plot(
                "ROC curves",
                charts.drawn("roc", curves),
                ROC_CAPTION,
                f"ROC curves: {'; '.join(curves)}.",
            )
        ]
        if curves
        else []
    )


def models_section(
    estimates: Mapping[str, Estimate], confidence: float, plots: list[Plot]
) -> Section:
    metric = METRICS[next(iter(estimates.values())).metric]
    own = metric_format(metric.name, [one.estimate for one in estimates.values()])
    rows = [
        (name, own(one.estimate), numbers.interval(one.low, one.high, own))
        for name, one in estimates.items()
    ]
    notes = [
        f"{metric.direction.capitalize()} is better. These intervals can overlap and the paired "
        "difference still be clear."
    ]
    notes += reasons([one.note for one in estimates.values()])
    table = Table(
        "Models", ["Model", metric.label, f"{numbers.level(confidence)} interval"], rows, notes
    )
    frame = pl.DataFrame(
        [(name, *one[1:4]) for name, one in estimates.items()],
        {"label": pl.String, **dict.fromkeys(["estimate", "low", "high"], pl.Float64)},
        orient="row",
    )
    plots = plots or charts.intervals(
        f"{metric.label} by model", frame, metric.label, None, "Each model's estimate and interval."
    )
    return Section("Models", [table], lambda: plots)


def differences_section(
    name: str, heading: str, result: pl.DataFrame, confidence: float
) -> Section:
    """From the result of `compare`, with a "label" for each row."""
    metric, baseline = METRICS[result["metric"][0]], result["baseline"][0]
    shown, notes = (
        result,
        [
            f"Each model's {label_in_sentence(metric.name)} less that of {quoted(baseline)}; "
            f"{metric.direction} "
            "is better. The intervals, unlike the p-values, are not adjusted.",
            numbers.SIGNIFICANCE_CODES,
        ],
    )
    if len(result) > _MOST_SHOWN:
        shown = result.sort("p_value", nulls_last=True, maintain_order=True).head(_MOST_SHOWN)
        notes.append(
            f"The {len(shown)} clearest differences; {len(result) - len(shown):,} are left out."
        )
    own = metric_format(metric.name, [*shown["difference"], *shown["low"], *shown["high"]], 3)
    rows = [
        (
            row["label"],
            own(row["difference"]),
            numbers.interval(row["low"], row["high"], own),
            numbers.p_value(row["p_adjusted"]),
            numbers.stars(row["p_adjusted"]),
        )
        for row in shown.to_dicts()
    ]
    labels = [
        heading,
        "Difference",
        f"{numbers.level(confidence)} interval",
        "Adjusted p-value",
        "",
    ]
    table = Table(name, labels, rows, [*notes, *reasons(shown["note"].to_list())], words=[4])
    caption = (
        f"The dashed line is no difference from {quoted(baseline)}. Intervals are not adjusted."
    )
    plots = charts.intervals(
        f"{name}, plotted",
        shown.with_columns(estimate="difference"),
        f"Difference in {metric.label}",
        0,
        caption,
    )
    return Section(name, [table], lambda: plots)


def _clear(result: pl.DataFrame, confidence: float) -> tuple[list[str], list[str]]:
    """The labels of the rows that are clearly better than the baseline, and clearly worse."""
    ideal = METRICS[result["metric"][0]].ideal
    own, baseline = pl.col("estimate") - ideal, pl.col("baseline_estimate") - ideal
    # On opposite sides of the ideal, a clear difference does not show which is nearer to it.
    clear = result.filter(pl.col("p_adjusted") < 1 - confidence, own * baseline >= 0)
    nearer = own.abs() < baseline.abs()
    return clear.filter(nearer)["label"].to_list(), clear.filter(~nearer)["label"].to_list()


def verdicts(result: pl.DataFrame, confidence: float) -> list[str]:
    better, worse = _clear(result, confidence)
    untested = result.filter(pl.col("p_value").is_null())["label"].to_list()
    unclear = [label for label in result["label"] if label not in better + worse + untested]
    metric, baseline = METRICS[result["metric"][0]], result["baseline"][0]
    return [
        f"{numbers.series([quoted(name) for name in names])} {'is' if len(names) == 1 else 'are'} "
        f"{verdict} {quoted(baseline)} in {label_in_sentence(metric.name)}."
        for names, verdict in [
            (better, "clearly better than"),
            (worse, "clearly worse than"),
            (unclear, "not clearly better or worse than"),
            (untested, "impossible to test, for the reason noted below, against"),
        ]
        if names
    ]
