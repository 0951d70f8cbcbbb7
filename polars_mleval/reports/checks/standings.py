"""What a leaderboard and a table of importances show."""

import polars as pl

from polars_mleval.reports.findings import Finding


def leaders(board: pl.DataFrame) -> list[Finding]:
    """The first model, and those that could truly be first too."""
    ranked = board.drop_nulls("rank").sort("rank", maintain_order=True)
    if len(ranked) < 2:
        return []
    values = {"model": ranked["model"][0], "models": len(ranked)}
    rivals = ranked[1:].filter(pl.col("rank_low").fill_null(1) == 1)
    code = "leads_unclearly" if len(rivals) else "leads_clearly"
    return [Finding("fact", "models", code, tuple(rivals["model"]), values)]


def important(own: pl.DataFrame) -> list[Finding]:
    """For one model, the features whose interval lies above 0."""
    used = own.filter(pl.col("low") > 0).sort("importance", descending=True, maintain_order=True)
    values = {"model": own["model"][0], "features": own["low"].count(), "used": len(used)}
    if not values["features"]:
        return []
    code = "relies_on" if len(used) else "relies_on_none"
    return [Finding("fact", "models", code, tuple(used["feature"].head(3)), values)]
