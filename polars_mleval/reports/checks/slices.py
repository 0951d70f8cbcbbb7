"""The search for weak slices."""

from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.queries.weak_slices import NoSlicesError, weak_slices
from polars_mleval.reports.checks.groups import relative_gap
from polars_mleval.reports.findings import SLIGHT, Allowance, Evidence, Finding
from polars_mleval.reports.scored import Scored


def check_slices(scored: Scored, metric: Metric[Any], allowance: Allowance) -> Evidence:
    roles = scored.roles("slice")
    about = {"metric": metric.name, "columns": [scored.names[role] for role in roles]}
    if not scored.is_local:
        return Evidence(findings=[Finding("not_run", "slices", "needs_rows")])
    rows = scored.exposing(roles)
    options = {"metric": rows.supplying(metric), **rows.reading(metric)}
    try:
        found = rows.ask(weak_slices, about["columns"], **options)
    except NoSlicesError:
        return Evidence(findings=[Finding("not_run", "slices", "slices_untested", (), about)])
    found = found.with_columns(
        p_adjusted=allowance.adjusted(pl.col("p_adjusted")),
        size=relative_gap(metric, "rest_estimate"),
    ).filter(pl.col("p_adjusted") < allowance.error, pl.col("size") >= SLIGHT)
    if found.is_empty():
        return Evidence({"slices": found}, [Finding("clear", "slices", "no_weak_slice", (), about)])
    worst = found.select("n", "share", "estimate", others="rest_estimate").row(0, named=True)
    subjects, size = tuple(found["slice"]), found["size"][0]
    finding = Finding("alarm", "slices", "weak_slice", subjects, about | worst, size)
    return Evidence({"slices": found}, [finding])
