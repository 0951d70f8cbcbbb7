"""The subtitle and the notes on methods that the reports share."""

from collections.abc import Mapping

import polars as pl

from polars_mleval.render import numbers
from polars_mleval.reports.findings import SLIGHT, Allowance
from polars_mleval.reports.scored import rows_used
from polars_mleval.reports.wording.context import Context

_ROLES = {
    "weight": "Estimates, intervals and tests are weighted by {}.",
    "count": "Each row of the data stands for as many rows as {} says.",
    "cluster": "Intervals and tests allow for the likeness of rows that share a value of {}.",
}


def subtitle(n: int, context: Context) -> str:
    parts = [numbers.counted(n, "row"), f"outcome: {context.names['truth']}"]
    if context.positive is not None:
        parts.append(f"positive class: {context.positive}")
    if "weight" in context.names:
        parts.append(f"weighted by {context.names['weight']}")
    return " · ".join(parts)


def about_rows(n: int, n_missing: int, context: Context) -> list[str]:
    names = context.names
    lines = [rows_used(n, n_missing)]
    lines += [line.format(names[role]) for role, line in _ROLES.items() if role in names]
    if context.positive is not None:
        lines.append(f"The positive class is {context.positive}.")
    return lines


def about_checks(frames: Mapping[str, pl.DataFrame], allowance: Allowance) -> list[str]:
    lines = []
    if allowance.checks > 1:
        lines.append(
            f"The report's {allowance.checks} tests for faults share one {allowance.error:.3g} "
            "chance of a false alarm (Bonferroni). An adjusted p-value allows for those and for "
            "all the rows of its own table, so an interval can exclude 0 without a verdict."
        )
    if frames.keys() & {"segments", "periods", "slices"}:
        lines.append(
            f"A group is called weaker only if its distance from a perfect result is at least "
            f"{SLIGHT:.0%} more than that of the others."
        )
    return lines
