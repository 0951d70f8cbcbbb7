"""The plots of an `lm` or a `glm`."""

import polars as pl

from polars_mleval.inputs.source import Source
from polars_mleval.linear.assessment import Assessment
from polars_mleval.linear.diagnostics import most_influential, residuals
from polars_mleval.linear.tables import as_ratios, most_telling, ratio_label
from polars_mleval.render import numbers
from polars_mleval.render.document import Plot
from polars_mleval.reports import charts

_MOST_PLOTTED = 20
# Past this a coefficient's ratio is too large to draw.
_LARGEST_LOG_RATIO = 100
_NAMED = "The named rows, counted from 0, have the largest Cook's distance."


def coefficient_plot(terms: pl.DataFrame, ratio: str | None, confidence: float) -> list[Plot]:
    shown, rest = most_telling(terms.with_columns(label="term"), _MOST_PLOTTED)
    caption = (
        f"Each is per unit of its own term, with its {numbers.level(confidence)} interval. The "
        "dashed line is no effect."
    )
    if len(rest):
        caption += f" These are the {len(shown)} of smallest p-value; the table has all."
    is_huge = pl.any_horizontal(pl.col("estimate", "low", "high").abs() > _LARGEST_LOG_RATIO).any()
    if ratio is None or shown.select(is_huge).item():
        return charts.intervals(
            "Coefficients with their intervals", shown, "Coefficient", 0, caption
        )
    label = ratio_label(ratio)
    name, axis = f"{label}s with their intervals", f"{label} (log scale)"
    return charts.intervals(name, as_ratios(shown, ratio), axis, 1, caption, ratios=True)


def diagnostic_plots(found: Assessment) -> list[Plot]:
    rows, is_linear = (
        residuals(found.fitted, found.covariance.dispersion.scale),
        found.fitted.is_linear,
    )
    source, influential = Source(rows), most_influential(rows)

    def cloud(name: str, x: str, y: str, axes: tuple[str, str], caption: str) -> Plot:
        named = influential.select(x=x, y=y, label=pl.format("row {}", "row"))
        if len(named):
            caption = f"{caption} {_NAMED}"
        return charts.cloud(name, source, pl.col(x), pl.col(y), axes, 0, caption, named=named)

    residual, caption, normal = "Residual", charts.RESIDUALS_CAPTION, []
    if is_linear:
        normal = charts.normal_quantiles(source, pl.col("std_residual"), "Standardised residual")
    else:
        residual, caption = "Deviance residual", "The model did not expect the rows far from 0."
    return [
        cloud(
            "Residuals against fitted", "fitted", "residual", ("Fitted value", residual), caption
        ),
        *normal,
        cloud(
            "Leverage",
            "leverage",
            "std_residual",
            ("Leverage", "Standardised residual"),
            "A row that is far to the right and far from 0 pulls the fit towards itself.",
        ),
    ]
