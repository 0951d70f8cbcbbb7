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
    sums = {"labelled": scored.counts.filter(labelled).sum(), **lacking}
    parts = scored.gathered(lambda rows: rows.select(**sums))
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


def is_summarised(scored: Scored) -> bool:
    rows = scored.rows
    is_large = not isinstance(rows, pl.DataFrame) or len(rows) > MOST_ROWS_UNSUMMARISED
    return is_large and "score" in scored and "weight" not in scored and "cluster" not in scored


def summarised(scored: Scored, *, is_probability: bool, by: Sequence[str] = ()) -> Scored | None:
    """Rows in memory that stand for the report's rows, or None if partitions allow none.

    Many rows of one score become counted cells. The scores in a cell are within 0.2% of each
    other in odds, or agree to five digits, and the cell has the middle of their range.
    """
    if not is_summarised(scored):
        return scored if scored.is_local else None
    score = pl.col("score").cast(pl.Float64)
    step = score.round_sig_figs(5)
    if is_probability:
        odds = score.clip(0, 1) / (1 - score.clip(0, 1))
        step = (odds.log() * _STEPS_PER_LOGIT).floor()
    keys = ["truth", *by, step.alias("step")]
    count = scored.counts.sum() if "count" in scored else pl.len()
    cells = scored.gathered(
        lambda part: part.group_by(keys).agg(count=count, least=score.min(), most=score.max())
    )
    cells = cells.filter(pl.col("count") > 0).sort("step", "truth", *by)
    middle = (pl.min("least") / 2 + pl.max("most") / 2).over("step")
    cells = cells.with_columns(pl.col("count").cast(pl.Int64), score=middle)
    return replace(scored, rows=cells, names={"count": "count", **scored.names})
