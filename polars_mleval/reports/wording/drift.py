"""The section on drift, for one result of `drift` or for its history."""

from typing import Any

import polars as pl

from polars_mleval.render import numbers
from polars_mleval.render.document import Plot, Section
from polars_mleval.reports import charts
from polars_mleval.reports.checks.drift import by_column
from polars_mleval.reports.estimates import reasons
from polars_mleval.reports.wording.rows import folded_table, plotted, worst_shown
from polars_mleval.reports.wording.sentences import SECTIONS

_MOST_LINES = 5
_LEAD = (
    "The population stability index (PSI) is 0 for a column that is distributed as in the "
    "reference. A column has drifted if its change is both large and too clear to be chance."
)


def drift_section(overall: pl.DataFrame | None, history: pl.DataFrame | None) -> Section:
    """`history` has a "label" for each period. At least one of the two is given."""
    results = pl.concat([part for part in (overall, history) if part is not None], how="diagonal")
    columns = by_column(results)
    labels = ["Column"]
    if overall is not None:
        columns = columns.join(overall, "column", maintain_order="left")
        labels += ["PSI", "Adjusted p-value", "Missing now", "Missing before"]
    if history is not None:
        labels += ["Highest PSI", "Drifted in"]

    def cells(row: dict[str, Any]) -> list[str]:
        found = [row["column"]]
        if overall is not None:
            found += [numbers.fixed(row["psi"], 2), numbers.p_value(row["p_adjusted"])]
            found += [
                numbers.percent(row["null_rate"]),
                numbers.percent(row["reference_null_rate"]),
            ]
        if history is not None:
            found += [numbers.fixed(row["highest_psi"], 2), ", ".join(row["periods"])]
        verdict = "Drifted" if row["has_drifted"] else "No drift"
        return [*found, verdict if row["is_tested"] else "Not tested"]

    goodness = -pl.col("highest_psi")
    columns = worst_shown(columns, pl.col("has_drifted"), goodness)
    words = [len(labels)] if history is None else [len(labels) - 1, len(labels)]
    table = folded_table(
        "Drift", [*labels, "Verdict"], columns, cells, reasons(results["note"]), words
    )
    if history is None:
        rows = plotted(columns, goodness).with_columns(
            label="column", estimate="psi", low=0, high="psi"
        )
        caption = "A diamond marks a column that has drifted."
        plots = charts.intervals("PSI by column", rows, "PSI", None, caption)
    else:
        plots = _history_plot(history, columns.filter("is_tested")["column"].to_list())
    return Section(SECTIONS["drift"], [table], lambda: plots, _LEAD)


def _history_plot(history: pl.DataFrame, columns: list[str]) -> list[Plot]:
    lines = {name: history.filter(column=name)["psi"] for name in columns[:_MOST_LINES]}
    if not lines:
        return []
    periods = history.filter(column=columns[0])["label"].to_list()
    caption = "Each period is compared with the whole reference."
    if len(columns) > len(lines):
        caption += f" These {len(lines)} columns changed most."
    alternative = f"The PSI of {numbers.series(list(lines), _MOST_LINES)} in each period."
    draw = charts.drawn("histories", periods, lines, ("", "PSI"), None)
    return [Plot("Drift over time", draw, caption, alternative)]
