"""What a regression report says."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.checks.errors import OF_A_SEGMENT
from polars_mleval.reports.estimates import Estimate, estimates_table, interval_methods, reasons
from polars_mleval.reports.findings import Allowance, Evidence
from polars_mleval.reports.measures import Measures
from polars_mleval.reports.scored import Scored
from polars_mleval.reports.wording import methods, sentences
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.groups import group_sections
from polars_mleval.reports.wording.scores import tests_table

_LEADING = ("rmse", "mae", "r2", "wape")
_OF_A_FIT = {"rse": "Residual standard error", "adj_r2": "Adjusted R²", "aic": "AIC", "bic": "BIC"}
_ERRORS_NOTE = (
    "RMSE and the absolute errors are in the units of the outcome. R² is the share of its variance "
    "that is explained. WAPE is the total error as a share of the total outcome, and MAPE is the "
    "mean of each row's share."
)


def describe(
    title: str,
    scored: Scored,
    evidence: Evidence,
    chosen: Metric[Any] | None,
    measures: Measures,
    allowance: Allowance,
    n_predictors: int | None,
) -> Document:
    frames, context = evidence.frames, Context(scored.confidence, scored.names, list(measures))
    row = frames["regression"].row(0, named=True)
    notes = methods.about_rows(row["n"], row["n_missing"], context)
    headlines, sections = [], []
    if "evaluate" in frames:
        estimates = {own["metric"]: context.estimate(own) for own in frames["evaluate"].to_dicts()}
        names = dict.fromkeys([*([chosen.name] if chosen else []), *_LEADING])
        headlines = [
            estimates[name].headline(scored.confidence) for name in names if name in estimates
        ]
        sections = group_sections(frames, context, estimates, measures, OF_A_SEGMENT)
        tables, plots = _tables(frames, estimates, context, n_predictors), _plots(scored, row)
        sections.append(Section(sentences.SECTIONS["errors"], tables, lambda: plots))
        if scored.in_time:
            notes.append(
                "Intervals and tests allow for errors that run on from one time to the next."
            )
        if not scored.is_local:
            notes.append("The data are in partitions, so quantiles of the errors are left out.")
        notes += interval_methods(estimates.values()) + methods.about_checks(frames, allowance)
    return Document(
        title,
        methods.subtitle(row["n"], context),
        headlines[:4],
        sentences.facts(evidence.findings, context),
        sections,
        notes,
        checks=sentences.checks(evidence.findings, context),
        frames=frames,
    )


def _tables(
    frames: Mapping[str, pl.DataFrame],
    estimates: Mapping[str, Estimate],
    context: Context,
    n_predictors: int | None,
) -> list[Table]:
    tables = [
        estimates_table("Errors", list(estimates.values()), context.confidence, [_ERRORS_NOTE])
    ]
    if "bias_test" in frames:
        note = "The bias is the mean of the predicted minus the observed values, and should be 0."
        tables.append(tests_table("Bias", frames["bias_test"], context, note))
    if n_predictors is not None:
        row = frames["regression"].row(0, named=True)
        rows = [
            (label, numbers.number(row[name], 5 if name.endswith("ic") else 4))
            for name, label in _OF_A_FIT.items()
        ]
        note = (
            f"As a least-squares fit of {numbers.counted(n_predictors, 'predictor')} to these rows."
        )
        tables.append(Table("Fit", ["Statistic", "Value"], rows, [note, *reasons([row["note"]])]))
    return tables


def _plots(scored: Scored, row: Mapping[str, Any]) -> list[Plot]:
    truth, predicted = (pl.col(role).cast(pl.Float64) for role in ("truth", "predicted"))
    remark = " The rows are not weighted here." if "weight" in scored else ""
    source = scored.source
    plots = [
        charts.cloud(
            "Observed against predicted",
            source,
            predicted,
            truth,
            ("Predicted", f"Observed {scored.names['truth']}"),
            1,
            "Rows on the dashed line are predicted exactly." + remark,
        ),
        charts.cloud(
            "Residuals against predicted",
            source,
            predicted,
            truth - predicted,
            ("Predicted", "Observed minus predicted"),
            0,
            charts.RESIDUALS_CAPTION + remark,
        ),
    ]
    if scored.is_local:
        residuals = charts.standardised(truth - predicted)
        plots += charts.normal_quantiles(source, residuals, "Standardised residual")
    return plots
