"""The tables in the summary of an `lm` or a `glm`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.linear.assessment import Assessment
from polars_mleval.linear.findings import overall_test_name
from polars_mleval.render import numbers
from polars_mleval.render.document import Table
from polars_mleval.reports.estimates import reasons

MOST_ROWS = 100
STATISTICS = {
    "rse": "Residual standard error",
    "r2": "Multiple R²",
    "adj_r2": "Adjusted R²",
    "deviance": "Residual deviance",
    "dispersion": "Dispersion",
    "theta": "Theta",
    "aic": "AIC",
    "bic": "BIC",
}


def statistic(name: str, value: float | None) -> str:
    if name in ("rse", "dispersion", "theta"):
        return numbers.number(value)
    return numbers.fixed(value, 4 if name.endswith("r2") else 2)


def shown_statistics(statistics: pl.DataFrame) -> list[str]:
    return [name for name in STATISTICS if name in statistics and statistics[name].count()]


def most_telling(terms: pl.DataFrame, most: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of smallest p-value, and the rest."""
    is_kept = pl.col("p_value").fill_null(2).rank("ordinal") <= most
    return terms.filter(is_kept), terms.filter(~is_kept)


def _cut(
    name: str,
    labels: list[str],
    frame: pl.DataFrame,
    cells: Callable[[dict[str, Any]], Sequence[str]],
    notes: list[str],
    words: Sequence[int] = (),
) -> Table:
    shown, rest = (
        [cells(row) for row in part.to_dicts()] for part in most_telling(frame, MOST_ROWS)
    )
    if rest:
        notes = [*notes, f"The first {len(shown)} rows are those of smallest p-value."]
    return Table(name, labels, shown, notes, words=words, more_rows=rest)


def coefficient_table(terms: pl.DataFrame, confidence: float) -> Table:
    own = numbers.aligned([*terms["estimate"], *terms["std_error"]])
    letter = "t" if terms["df_error"].count() else "z"
    with_df = (terms["df_error"] % 1 > 0).any()

    def cells(row: dict[str, Any]) -> list[str]:
        df = [numbers.fixed(row["df_error"], 1)] if with_df else []
        return [
            row["term"],
            own(row["estimate"]),
            own(row["std_error"]),
            numbers.fixed(row["statistic"], 3),
            *df,
            numbers.p_value(row["p_value"]),
            numbers.stars(row["p_value"]),
            numbers.interval(row["low"], row["high"], own),
        ]

    labels = ["Term", "Estimate", "Std. error", f"{letter} value", *(["df"] if with_df else [])]
    labels += [f"Pr(>|{letter}|)", "", f"{numbers.level(confidence)} interval"]
    notes = [numbers.SIGNIFICANCE_CODES, *reasons(terms["note"].to_list())]
    return _cut("Coefficients", labels, terms, cells, notes, [labels.index("")])


def ratio_label(ratio: str) -> str:
    return ratio.replace("_", " ").capitalize()


def as_ratios(terms: pl.DataFrame, ratio: str) -> pl.DataFrame:
    return terms.with_columns(estimate=ratio, low=f"{ratio}_low", high=f"{ratio}_high")


def ratio_table(terms: pl.DataFrame, ratio: str, confidence: float) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        bounds = numbers.interval(row["low"], row["high"], numbers.number)
        return [row["term"], numbers.number(row["estimate"]), bounds]

    label, quantity = ratio_label(ratio), ratio.partition("_")[0]
    labels = ["Term", label, f"{numbers.level(confidence)} interval"]
    note = f"One more unit of a term multiplies the {quantity} by its ratio; 1 is no effect."
    return _cut(f"{label}s", labels, as_ratios(terms, ratio), cells, [note])


def term_table(terms: pl.DataFrame) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        p_values = (numbers.p_value(row[name]) for name in ("p_value", "p_adjusted"))
        return [row["term"], numbers.count(row["df"]), numbers.number(row["statistic"]), *p_values]

    kind = "F" if terms["df_error"].count() else "Chi-squared"
    note = (
        "Wald's test of each whole term, after the terms that do not contain it. The sentences "
        "use the p-values adjusted by Holm's method."
    )
    labels = ["Term", "df", kind, "p-value", "Adjusted"]
    return _cut("Terms", labels, terms, cells, [note, *reasons(terms["note"].to_list())])


def _on(*df: float | None) -> str:
    counts = (numbers.fixed(value, 1).removesuffix(".0") for value in df)
    return f"on {' and '.join(counts)} degrees of freedom"


def fit_table(found: Assessment) -> Table:
    row = found.statistics.row(0, named=True)
    details = dict.fromkeys(["rse", "deviance"], _on(row["df_residual"]))
    details["dispersion"] = "Pearson's statistic per degree of freedom"
    rows = [
        (STATISTICS[name], statistic(name, row[name]), details.get(name, ""))
        for name in shown_statistics(found.statistics)
    ]
    if "null_deviance" in row:
        rows.insert(
            0, ("Null deviance", numbers.fixed(row["null_deviance"], 2), _on(row["df_null"]))
        )
    if found.is_overall_clear is not None:
        df, value, p_value, df_error = (float(part[0]) for part in found.overall)
        label, on = (
            ("Chi-squared", _on(df)) if np.isinf(df_error) else ("F-statistic", _on(df, df_error))
        )
        before = len(rows) - sum(line[0] in ("AIC", "BIC") for line in rows)
        rows[before:before] = [
            (label, numbers.number(value), on),
            ("p-value", numbers.p_value(p_value, 4), f"of the {overall_test_name(found)}"),
        ]
    return Table("Fit", ["Statistic", "Value", ""], rows, reasons([row["note"]]), words=[2])


def residual_table(found: Assessment, quantiles: list[float]) -> Table:
    kind, digits = "Deviance residuals", 5
    if found.fitted.is_linear:
        is_weighted = "weight" in found.fitted.data.reader.inputs
        kind, digits = "Weighted residuals" if is_weighted else "Residuals", 6
    own = numbers.aligned([max(map(abs, quantiles))], digits)
    return Table(kind, ["Min", "1Q", "Median", "3Q", "Max"], [list(map(own, quantiles))])
