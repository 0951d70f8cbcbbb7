"""The check of gaps between the levels of an attribute."""

from typing import Any

import polars as pl

from polars_mleval.queries.fairness import fairness
from polars_mleval.reports.findings import Allowance, Evidence, Finding
from polars_mleval.reports.scored import Scored, key_labels


def check_fairness(scored: Scored, options: dict[str, Any], allowance: Allowance) -> Evidence:
    """`options` tell the query its metrics and the predictions that they read."""
    keys = scored.roles("attribute")
    gaps = scored.ask(fairness, keys, **options)
    larger = pl.max_horizontal(
        pl.col("estimate").abs(), (pl.col("estimate") - pl.col("difference")).abs()
    )
    levels = pl.concat_str(pl.col(keys).cast(pl.String).fill_null("null"), separator=", ")
    gaps = gaps.with_columns(
        is_reference=levels.eq_missing(pl.col("reference")),
        label=pl.Series(key_labels(gaps, keys), dtype=pl.String),
        p_adjusted=allowance.adjusted(pl.col("p_adjusted")),
        size=pl.col("difference").abs() / larger,
    )
    gaps = gaps.with_columns(is_gap=(pl.col("p_adjusted") < allowance.error).fill_null(False))
    about = {"by": scored.joined_names(keys)}
    return Evidence({"fairness": scored.under_own_names(gaps)}, _findings(gaps, about))


def _findings(gaps: pl.DataFrame, about: dict[str, Any]) -> list[Finding]:
    findings = []
    compared = gaps.filter(~pl.col("is_reference"))
    about |= {"reference": gaps.filter("is_reference")["label"].first()}
    clear = compared.filter("is_gap").sort("size", descending=True, maintain_order=True)
    tested = compared.drop_nulls("p_value")
    if len(clear):
        worst = clear.select("metric", "estimate", others=pl.col("estimate") - pl.col("difference"))
        values = about | worst.row(0, named=True) | {"gaps": len(clear)}
        subjects = tuple(clear["label"].unique(maintain_order=True))
        findings.append(Finding("alarm", "fairness", "gap", subjects, values, clear["size"][0]))
    elif len(tested):
        values = about | {"metrics": tested["metric"].unique(maintain_order=True).to_list()}
        findings.append(Finding("clear", "fairness", "no_gap", (), values))
    if len(tested) < len(compared) or compared.is_empty():
        untested = compared.filter(pl.col("p_value").is_null())["label"].unique(maintain_order=True)
        findings.append(Finding("not_run", "fairness", "gaps_untested", tuple(untested), about))
    return findings
