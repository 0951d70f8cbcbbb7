"""What the summary of an `lm` or a `glm` says."""

from typing import Any

import numpy as np
import polars as pl

from polars_mleval.formula.design import INTERCEPT
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.source import Source
from polars_mleval.linear.covariance import Covariance
from polars_mleval.linear.findings import findings
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.rowwise import residual_quantiles, residuals
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Headline, Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import reasons
from polars_mleval.reports.scored import key_labels, rows_used

_MOST_TERMS = 100
_MOST_PLOTTED = 20
_MOST_GROUPS = 20
STATISTICS = {
    "rse": "Residual standard error",
    "r2": "Multiple R²",
    "adj_r2": "Adjusted R²",
    "deviance": "Residual deviance",
    "aic": "AIC",
    "bic": "BIC",
}


def statistic(name: str, value: float | None) -> str:
    if name == "rse":
        return numbers.number(value)
    return numbers.fixed(value, 4 if name.endswith("r2") else 2)


def describe(
    fitted: Fitted,
    covariance: Covariance,
    coefficients: pl.DataFrame,
    statistics: pl.DataFrame,
    confidence: float,
) -> Document:
    family, data = fitted.estimates.family, fitted.data
    title = "Linear model" if family is None else family.title
    methods = _methods(fitted, covariance)
    if data.source.keys:
        return _of_groups(title, fitted, coefficients, statistics, confidence, methods)
    row = statistics.row(0, named=True)
    terms = coefficients.filter(pl.col("term") != INTERCEPT)
    coefficient_tables = [
        _coefficient_table(coefficients, confidence, "t" if family is None else "z")
    ]
    if family is not None and len(terms):
        coefficient_tables.append(_ratio_table(terms, family.ratio, confidence))
    fit = [_fit_table(row)]
    diagnostics = []
    if not isinstance(data.source.frame, Partitions):
        fit.append(_residual_table(fitted))
        diagnostics = [Section("Diagnostics", [], lambda: _diagnostic_plots(fitted))]
    plots = _coefficient_plot(terms, None if family is None else family.ratio, confidence)
    sections = [
        Section("Coefficients", coefficient_tables, lambda: plots),
        Section("Fit", fit),
        *diagnostics,
    ]
    sentences = findings(fitted, covariance, row, terms, confidence)
    return Document(title, data.formula.text, _headlines(row), sentences, sections, methods)


def _headlines(row: dict[str, Any]) -> list[Headline]:
    rows = Headline(
        "Rows", numbers.count(row["n"]), f"{numbers.count(row['df_residual'])} residual df"
    )
    aic = Headline("AIC", numbers.fixed(row["aic"], 1), f"BIC {numbers.fixed(row['bic'], 1)}")
    if "r2" in row:
        r2 = Headline(
            "R²", numbers.fixed(row["r2"], 3), f"adjusted {numbers.fixed(row['adj_r2'], 3)}"
        )
        return [
            r2,
            Headline("Typical error", numbers.number(row["rse"]), "residual standard error"),
            aic,
            rows,
        ]
    null = row["null_deviance"]
    explained = numbers.fixed(1 - row["deviance"] / null if null else None, 3)
    return [Headline("Deviance explained", explained, "as a share of the null deviance"), aic, rows]


def _most_telling(terms: pl.DataFrame, most: int) -> tuple[pl.DataFrame, list[str]]:
    if len(terms) <= most:
        return terms, []
    kept = terms.filter(pl.col("p_value").fill_null(2).rank("ordinal") <= most)
    return kept, [f"The {most} terms of smallest p-value; {len(terms) - most:,} are left out."]


def _coefficient_table(terms: pl.DataFrame, confidence: float, letter: str) -> Table:
    terms, notes = _most_telling(terms, _MOST_TERMS)
    own = numbers.aligned([*terms["estimate"], *terms["std_error"]])
    rows = [
        (
            row["term"],
            own(row["estimate"]),
            own(row["std_error"]),
            numbers.fixed(row["statistic"], 3),
            numbers.p_value(row["p_value"]),
            numbers.stars(row["p_value"]),
            numbers.interval(row["low"], row["high"], own),
        )
        for row in terms.to_dicts()
    ]
    labels = [
        "Term",
        "Estimate",
        "Std. error",
        f"{letter} value",
        f"Pr(>|{letter}|)",
        "",
        f"{numbers.level(confidence)} interval",
    ]
    return Table(
        "Coefficients",
        labels,
        rows,
        [numbers.SIGNIFICANCE_CODES, *notes, *reasons(terms["note"].to_list())],
        words=[5],
    )


def _ratios(terms: pl.DataFrame, ratio: str) -> pl.DataFrame:
    return terms.with_columns(estimate=ratio, low=f"{ratio}_low", high=f"{ratio}_high")


def _ratio_table(terms: pl.DataFrame, ratio: str, confidence: float) -> Table:
    terms, notes = _most_telling(_ratios(terms, ratio), _MOST_TERMS)
    label = ratio.replace("_", " ").capitalize()
    rows = [
        (term, numbers.number(value), numbers.interval(low, high, numbers.number))
        for term, value, low, high in terms.select("term", "estimate", "low", "high").rows()
    ]
    note = (
        f"One more unit of a term multiplies the {ratio.partition('_')[0]} by its ratio; 1 is "
        "no effect."
    )
    return Table(
        f"{label}s", ["Term", label, f"{numbers.level(confidence)} interval"], rows, [note, *notes]
    )


def _coefficient_plot(terms: pl.DataFrame, ratio: str | None, confidence: float) -> list[Plot]:
    terms, notes = _most_telling(terms.with_columns(label="term"), _MOST_PLOTTED)
    caption = " ".join(
        [
            f"Each is per unit of its own term, with its {numbers.level(confidence)} interval. "
            "The dashed line is no effect.",
            *notes,
        ]
    )
    if (
        ratio is None
        or terms.select(
            pl.max_horizontal(pl.col("estimate", "low", "high").abs()).max() > 100
        ).item()
    ):
        return charts.intervals(
            "Coefficients with their intervals", terms, "Coefficient", 0, caption
        )
    label = ratio.replace("_", " ").capitalize()
    return charts.intervals(
        f"{label}s with their intervals",
        _ratios(terms, ratio),
        f"{label} (log scale)",
        1,
        caption,
        ratios=True,
    )


def _fit_table(row: dict[str, Any]) -> Table:
    def on(*names: str) -> str:
        return f"on {' and '.join(numbers.count(row[name]) for name in names)} degrees of freedom"

    details = {"rse": on("df_residual"), "deviance": on("df_residual")}
    rows = [
        (label, statistic(name, row[name]), details.get(name, ""))
        for name, label in STATISTICS.items()
        if name in row
    ]
    if "r2" in row:
        df = on("df_model", "df_residual")
        if "n_clusters" in row:
            df = f"on {row['df_model']:,} and {row['n_clusters'] - 1:,} degrees of freedom"
        rows[3:3] = [
            ("F-statistic", numbers.number(row["f_statistic"]), df),
            ("p-value", numbers.p_value(row["f_p_value"], 4), "of the F test"),
        ]
    else:
        rows.insert(0, ("Null deviance", numbers.fixed(row["null_deviance"], 2), on("df_null")))
    return Table("Fit", ["Statistic", "Value", ""], rows, reasons([row["note"]]), words=[2])


def _residual_table(fitted: Fitted) -> Table:
    quantiles = residual_quantiles(fitted)
    kind = (
        "Deviance residuals"
        if fitted.estimates.family
        else "Weighted residuals"
        if "weight" in fitted.data.reader.inputs
        else "Residuals"
    )
    own = numbers.aligned([max(map(abs, quantiles))], 5 if fitted.estimates.family else 6)
    return Table(kind, ["Min", "1Q", "Median", "3Q", "Max"], [list(map(own, quantiles))])


def _diagnostic_plots(fitted: Fitted) -> list[Plot]:
    source = Source(residuals(fitted).collect())
    linear, standardised = fitted.estimates.family is None, pl.col("std_residual")
    return [
        charts.cloud(
            "Residuals against fitted",
            source,
            pl.col("fitted"),
            pl.col("residual"),
            ("Fitted value", "Residual" if linear else "Deviance residual"),
            0,
            charts.RESIDUALS_CAPTION
            if linear
            else (
                "Each outcome makes a band of its own. Rows far from 0 are those that the model "
                "did not expect."
            ),
        ),
        *(charts.normal_quantiles(source, standardised, "Standardised residual") if linear else []),
        charts.cloud(
            "Leverage",
            source,
            pl.col("leverage"),
            standardised,
            ("Leverage", "Standardised residual"),
            0,
            "A row that is far to the right and far from 0 pulls the fit towards itself.",
        ),
    ]


def _methods(fitted: Fitted, covariance: Covariance) -> list[str]:
    family, fields = fitted.estimates.family, fitted.data.reader.inputs.fields
    lines = [rows_used(int(fitted.n.sum()), int(fitted.n_missing.sum()))]
    how = (
        "least squares"
        if family is None
        else f"maximum likelihood, {family.name} family with {family.link} link, dispersion 1"
    )
    lines.append(f"Fitted by {how}. The response is {fields['y'].column.name}.")
    lines += [
        f"The {role} is {one.column.description}." for role, one in fields.items() if role != "y"
    ]
    tests = "Student's t" if family is None else "Wald's"
    lines.append(
        f"Standard errors are {covariance.name}, and intervals {tests}. The sentences adjust "
        "p-values by Holm's method; the tables do not."
    )
    design = fitted.data.design
    contrasted = dict.fromkeys(
        part.predictor for one in design.columns for part in one.parts if part.contrasted
    )
    if levels := [
        f"{design.predictors[at].level_names[0]} for {design.predictors[at].name}"
        for at in contrasted
    ]:
        lines.append(f"Reference levels: {numbers.series(levels, 10)}.")
    return lines


def _of_groups(
    title: str,
    fitted: Fitted,
    coefficients: pl.DataFrame,
    statistics: pl.DataFrame,
    confidence: float,
    methods: list[str],
) -> Document:
    keys, terms = list(fitted.data.source.keys.values()), len(fitted.data.design.names)
    largest = np.sort(
        np.argsort(-fitted.n, kind="stable")[: min(_MOST_GROUPS, max(_MOST_TERMS // terms, 1))]
    )
    shown = statistics[largest]
    labels, notes = key_labels(shown, keys), []
    if len(shown) < len(statistics):
        notes = [f"The {len(shown)} largest groups; {len(statistics) - len(shown):,} are left out."]
    names = [name for name in STATISTICS if name in shown.columns[len(keys) :]]
    rows = [
        (label, numbers.count(row["n"]), *(statistic(name, row[name]) for name in names))
        for label, row in zip(labels, shown.to_dicts(), strict=True)
    ]
    fit = Table(
        "Fit",
        [", ".join(keys), "Rows", *(STATISTICS[name] for name in names)],
        rows,
        [*notes, *reasons(shown["note"].to_list())],
    )
    own = coefficients[(largest[:, None] * terms + np.arange(terms)).ravel()]
    own = own.with_columns(term=pl.Series(key_labels(own, keys)) + ": " + pl.col("term"))
    table = _coefficient_table(own, confidence, "t" if fitted.estimates.family is None else "z")
    failed = int((~fitted.exists).sum())
    sentences = [
        f"There is a model for each of {numbers.counted(len(statistics), 'group')} by "
        f"{', '.join(keys)}."
    ]
    sentences += [f"{failed:,} of them could not be fitted; `statistics` notes why."] * bool(failed)
    sections = [Section("Fit", [fit]), Section("Coefficients", [table])]
    return Document(title, fitted.data.formula.text, [], sentences, sections, methods)
