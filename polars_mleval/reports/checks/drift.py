"""The check of each column against a reference."""

from collections.abc import Callable

import polars as pl

from polars_mleval.reports.findings import Allowance, Evidence, Finding


def check_drift(
    query: Callable[..., pl.DataFrame],
    period: tuple[pl.Expr, pl.Expr] | None,
    allowance: Allowance,
) -> Evidence:
    """`query` is `drift` with its frames. `period` gives a row's period, and from that a label."""

    def judged(result: pl.DataFrame) -> pl.DataFrame:
        result = result.lazy().collect()
        result = result.with_columns(p_adjusted=allowance.adjusted(pl.col("p_adjusted")))
        return result.with_columns(pl.col("drifted") & (pl.col("p_adjusted") < allowance.error))

    overall = judged(query())
    frames = {"drift": overall}
    if period is None:
        return Evidence(frames, drift_findings(overall))
    history = judged(query(by=period[0].alias("period"))).drop_nulls("period")
    frames["drift_history"] = history = history.with_columns(label=period[1])
    return Evidence(frames, drift_findings(pl.concat([overall, history], how="diagonal")))


def by_column(result: pl.DataFrame) -> pl.DataFrame:
    """A row for each column of a result of `drift`, which may have a "label" for each period."""
    if "label" not in result:
        result = result.with_columns(label=pl.lit(None, pl.String))
    drifted, is_period = pl.col("drifted").fill_null(False), pl.col("label").is_not_null()
    return (
        result.group_by("column", maintain_order=True)
        .agg(
            has_drifted=drifted.any(),
            is_tested=pl.col("drifted").is_not_null().any(),
            highest_psi=pl.col("psi").filter(is_period).max().fill_null(pl.max("psi")),
            overall_psi=pl.col("psi").filter(~is_period).max(),
            periods=pl.col("label").filter(drifted).drop_nulls(),
        )
        .sort("has_drifted", "highest_psi", descending=True, nulls_last=True, maintain_order=True)
    )


def drift_findings(result: pl.DataFrame) -> list[Finding]:
    columns = by_column(result)
    drifted, findings = columns.filter("has_drifted"), []
    about = {"tested": columns["is_tested"].sum()}
    if len(drifted):
        psi = pl.when(pl.col("periods").list.len() > 0).then("highest_psi").otherwise("overall_psi")
        values = about | drifted.select("periods", psi=psi).row(0, named=True)
        # Drift may do no harm, so it ranks below a measured weakness of the same size.
        size = min(drifted["highest_psi"][0], 1) / 4
        findings.append(
            Finding("alarm", "drift", "drifted", tuple(drifted["column"]), values, size)
        )
    elif about["tested"]:
        findings.append(Finding("clear", "drift", "no_drift", (), about))
    untested = tuple(columns.filter(~pl.col("is_tested"))["column"])
    if untested or columns.is_empty():
        findings.append(Finding("not_run", "drift", "drift_untested", untested))
    return findings
