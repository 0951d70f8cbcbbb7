"""The regression report."""

from collections.abc import Mapping

import polars as pl

from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.options import Options, check_confidence
from polars_mleval.inputs.source import Source
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.regression import regression
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.by_segment import Segments, by_segment
from polars_mleval.reports.estimates import (
    Estimate,
    estimates_table,
    from_columns,
    from_evaluate,
    interval_methods,
    reasons,
)
from polars_mleval.reports.report import Report
from polars_mleval.reports.scored import Scored

_METRICS = ["rmse", "mae", "r2", "bias", "mse", "mape"]
_OF_A_FIT = {"rse": "Residual standard error", "adj_r2": "Adjusted R²", "aic": "AIC", "bic": "BIC"}


def regression_report(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    by: IntoColumns = None,
    n_predictors: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    title: str = "Regression report",
    confidence: float = 0.95,
) -> Report:
    """A report on predicted numbers; `by` adds a comparison of segments.

    >>> swiss = ml.datasets.swiss()
    >>> scored = swiss.mleval.lm("Fertility ~ . - Province").predict(swiss)
    >>> list(scored.mleval.regression_report("Fertility", "predicted").figures)
    ['Observed against predicted', 'Residuals against predicted', 'Normal Q-Q']
    """
    check_confidence(confidence)
    source = Source(frame, by, may_read=True)
    columns = {
        role: one.column
        for role, one in source.inputs("values", truth, predicted, Options()).fields.items()
    }
    scored = Scored.of(source, columns, confidence, weight=weight, count=count)
    frames = {"regression": scored.ask(regression, scored["predicted"], n_predictors=n_predictors)}
    row = frames["regression"].row(0, named=True)
    subtitle = scored.subtitle(row["n"])
    methods = scored.methods(row["n"], row["n_missing"])
    if row["mse"] is None:
        return Report(
            Document(
                title,
                subtitle,
                findings=["There are no rows to score."],
                methods=methods,
                frames=frames,
            )
        )
    estimates = from_columns(row, _METRICS)
    if scored.can_evaluate:
        frames["evaluate"] = scored.ask(
            evaluate, [*_METRICS, "median_ae"], predicted=scored["predicted"], confidence=confidence
        )
        estimates = from_evaluate(frames["evaluate"])
    note = (
        "RMSE and the absolute errors are in the units of the truth. R² is the share of its "
        "variance that is explained. Bias is predicted less observed, and MAPE is a fraction."
    )
    tables = [estimates_table("Errors", list(estimates.values()), confidence, [note])]
    if n_predictors is not None:
        rows = [
            (label, numbers.number(row[name], 5 if name.endswith("ic") else 4))
            for name, label in _OF_A_FIT.items()
        ]
        notes = [
            f"As a least-squares fit of {numbers.counted(n_predictors, 'predictor')} to these rows."
        ]
        tables.append(Table("Fit", ["Statistic", "Value"], rows, [*notes, *reasons([row["note"]])]))
    plots = _plots(scored, row["bias"], max(row["mse"] - row["bias"] ** 2, 0) ** 0.5)
    sections, findings = (
        [Section("Errors", tables, lambda: plots)],
        _sentences(estimates, confidence),
    )
    methods += interval_methods(list(estimates.values()), 0, 0)
    if scored.keys:
        segments = _segments(scored, row["mae"])
        sections, findings = [*sections, segments.section], findings + segments.findings
        methods, frames["segments"] = methods + segments.methods, segments.frame
    headlines = [estimates[name].headline(confidence) for name in _METRICS[:4]]
    return Report(Document(title, subtitle, headlines, findings, sections, methods, frames=frames))


def _sentences(estimates: Mapping[str, Estimate], confidence: float) -> list[str]:
    r2, bias, mae = estimates["r2"], estimates["bias"], estimates["mae"]
    sentences = [f"Predictions miss by {mae.format(3)(mae.estimate)} on average."]
    if r2.low is not None and r2.high is not None:
        verdict = (
            "beat" if r2.low > 0 else "do worse than" if r2.high < 0 else "do not clearly beat"
        )
        sentences[0] += (
            f" They {verdict} always predicting the mean: R² is {r2.phrase(confidence)}."
        )
    if bias.low is not None and bias.high is not None:
        side = "high" if bias.low > 0 else "low" if bias.high < 0 else None
        sentences.append(
            "They show no clear bias, high or low."
            if side is None
            else f"They run {side}: the bias is {bias.phrase(confidence)}."
        )
    return sentences


def _plots(scored: Scored, bias: float, spread: float) -> list[Plot]:
    source, (truth, predicted) = (
        scored.source,
        (pl.col(role).cast(pl.Float64) for role in ("truth", "predicted")),
    )
    plots = [
        charts.cloud(
            "Observed against predicted",
            source,
            predicted,
            truth,
            ("Predicted", f"Observed {scored.names['truth']}"),
            1,
            "Rows on the dashed line are predicted exactly.",
        ),
        charts.cloud(
            "Residuals against predicted",
            source,
            predicted,
            truth - predicted,
            ("Predicted", "Observed less predicted"),
            0,
            charts.RESIDUALS_CAPTION,
        ),
    ]
    if scored.can_evaluate and spread > 0:
        plots += charts.normal_quantiles(
            source, (truth - predicted + bias) / spread, "Standardised residual"
        )
    return plots


def _segments(scored: Scored, overall: float) -> Segments:
    keys, predicted = list(scored.keys), scored["predicted"]
    each = scored.ask(regression, predicted, by=keys)

    def measure(confidence: float) -> pl.DataFrame:
        if scored.can_evaluate:
            columns = [*keys, "n", "estimate", "low", "high", "note"]
            return scored.ask(
                evaluate, "mae", predicted=predicted, by=keys, confidence=confidence, keep=columns
            )
        blank = pl.lit(None, pl.Float64)
        return each.select(
            *keys,
            "n",
            estimate="mae",
            low=blank,
            high=blank,
            note=pl.lit("no intervals: see the methods"),
        )

    return by_segment(scored, "mae", overall, measure, each.select("rmse", "bias").to_dict())
