"""Rows that a model did not predict, and a summary of rows for curves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_mleval.reports.findings import GRAVE, SLIGHT, Evidence, Finding
from polars_mleval.reports.scored import Scored

# Curves and calibration read a summary of more rows than this.
MOST_ROWS_UNSUMMARISED = 1_000_000
_STEPS_PER_LOGIT = 500


def unpredicted(scored: Scored, models: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """For each model and the roles of its columns, the rows that have a truth but no prediction."""
    labelled = pl.col("truth").is_not_null()
    if isinstance(scored.rows, pl.DataFrame) and not any(
        scored.rows[role].has_nulls() for roles in models.values() for role in roles
    ):
        return pl.DataFrame(schema={"model": pl.String, "n": pl.Float64, "share": pl.Float64})
    lacking = {
        str(place): scored.counts.filter(
            labelled & pl.any_horizontal(pl.col(roles).is_null())
        ).sum()
        for place, roles in enumerate(models.values())
    }
    parts = scored.gathered(
        lambda rows: rows.select(scored.counts.filter(labelled).sum(), **lacking)
    )
    total, *counts = parts.sum().row(0)
    found = pl.DataFrame({"model": list(models), "n": counts}).filter(pl.col("n") > 0)
    return found.with_columns(share=pl.col("n") / total).sort("n", descending=True)


def check_predicted(scored: Scored, roles: Sequence[str]) -> Evidence:
    """A model that skips the hard rows looks better than it is."""
    lacking = unpredicted(scored, {"": roles}).filter(pl.col("share") >= SLIGHT).drop("model")
    return Evidence(
        findings=[
            Finding("alarm", "rows", "unpredicted", (), row, GRAVE) for row in lacking.to_dicts()
        ]
    )


def summarised(scored: Scored, *, is_probability: bool, by: Sequence[str] = ()) -> Scored | None:
    """Rows in memory that stand for the report's rows, or None if partitions allow none.

    Many rows of one score become counted cells. The scores in a cell are within 0.2% of each
    other in odds, or agree to five digits, and the cell has their mean.
    """
    rows = scored.rows
    can_count = "score" in scored and "weight" not in scored and "cluster" not in scored
    if isinstance(rows, pl.DataFrame) and (len(rows) <= MOST_ROWS_UNSUMMARISED or not can_count):
        return scored
    if not can_count:
        return None
    score = pl.col("score").cast(pl.Float64)
    step = score.round_sig_figs(5)
    if is_probability:
        odds = score.clip(0, 1) / (1 - score.clip(0, 1))
        step = (odds.log() * _STEPS_PER_LOGIT).floor()
    keys = ["truth", *by, step.alias("step")]
    sums = {"count": pl.len(), "total": score.sum()}
    if "count" in scored:
        sums = {"count": scored.counts.sum(), "total": (score * scored.counts).sum()}
    cells = scored.gathered(lambda part: part.group_by(keys).agg(**sums))
    cells = cells.filter(pl.col("count") > 0).sort("step", "truth", *by)
    # Threads add in no fixed order. Rounding keeps that out of the result.
    mean = (pl.sum("total") / pl.sum("count")).over("step").round_sig_figs(10)
    cells = cells.with_columns(pl.col("count").cast(pl.Int64), score=mean)
    return replace(scored, rows=cells, names={"count": "count", **scored.names})
