"""Checks of predicted classes."""

from typing import Any

import polars as pl

from polars_mleval.queries.confusion import confusion
from polars_mleval.queries.confusion_matrix import confusion_matrix
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.reports.findings import GRAVE, Evidence, Finding
from polars_mleval.reports.scored import Scored

OF_THE_TABLE = ("accuracy", "kappa", "balanced_accuracy", "mcc")
OF_A_CLASS = ("sensitivity", "specificity", "precision", "npv", "f1")
# A class with fewer rows than this may go unfound by chance.
_FEWEST_ROWS = 20


def check_labels(scored: Scored) -> Evidence:
    overall = scored.ask(confusion, **scored.labels)
    columns = {name: value for name, value in scored.labels.items() if name != "average"}
    cells = scored.tabulate(confusion_matrix, **columns)
    frames = {"confusion": overall, "confusion_matrix": cells}
    if not cells["n"].sum():
        return Evidence(frames)
    row = overall.row(0, named=True)
    frames["evaluate"] = _estimates(scored, cells, row)
    frames["tests"] = _tests(scored, row)
    frames["errors"] = errors = _errors(cells)
    findings = [] if row["tp"] is None else [_what_it_flags(row)]
    findings.append(_against_guessing(row, cells, scored.confidence))
    if cells["truth"].n_unique() > 2:
        frames["classes"] = classes = _classes(scored)
        findings += _weak_classes(classes, errors)
    if not any(finding.status == "alarm" for finding in findings):
        findings += _against_chance(
            frames["evaluate"].row(by_predicate=pl.col("metric") == "kappa", named=True)
        )
    return Evidence(frames, findings)


def _estimates(scored: Scored, cells: pl.DataFrame, row: dict[str, Any]) -> pl.DataFrame:
    metrics = [*OF_THE_TABLE, *OF_A_CLASS]
    if "weight" in scored or "cluster" in scored:
        return scored.ask(evaluate, metrics, seed=scored.seed, **scored.labels)
    # The matrix says all that the rows do. As an Enum, its labels are not checked again.
    as_class = pl.Enum(cells["truth"].cast(pl.String).unique(maintain_order=True))
    table = cells.filter(pl.col("n") > 0).with_columns(
        pl.col("truth", "predicted").cast(pl.String).cast(as_class)
    )
    scope: dict[str, Any] = (
        {"average": "macro"} if row["tp"] is None else {"positive": row["class"]}
    )
    found = evaluate(
        table,
        "truth",
        metrics,
        predicted="predicted",
        count="n",
        confidence=scored.confidence,
        seed=scored.seed,
        **scope,
    )
    return found.with_columns(n_missing=pl.lit(row["n_missing"], pl.Int64))


def _tests(scored: Scored, row: dict[str, Any]) -> pl.DataFrame:
    tests = ["accuracy", "no_information", "kappa", "mcnemar"]
    p_value = pl.Series([row[f"{test}_p_value"] for test in tests], dtype=pl.Float64)
    is_below = [row["accuracy"] <= row["no_information_rate"], False, False, False]
    is_clear = p_value < 1 - scored.confidence
    return pl.DataFrame(
        {"test": tests, "p_value": p_value, "is_clear": is_clear, "is_no": is_below}
    )


def _errors(cells: pl.DataFrame) -> pl.DataFrame:
    """Each kind of error that occurs, commonest first, with its share of the true class."""
    named = cells.with_columns(pl.col("truth", "predicted").cast(pl.String))
    return (
        named.select("truth", "predicted", "n", share=pl.col("n") / pl.sum("n").over("truth"))
        .filter(pl.col("truth") != pl.col("predicted"), pl.col("n") > 0)
        .sort("n", descending=True, maintain_order=True)
    )


def _what_it_flags(row: dict[str, Any]) -> Finding:
    subjects = (row["class"],)
    values = {name: row[name] for name in ("sensitivity", "precision", "prevalence")}
    if row["prevalence"] in (0, 1):
        return Finding("not_run", "labels", "one_class", subjects, values)
    if row["detection_prevalence"] in (0, 1):
        code = "flags_all" if row["detection_prevalence"] else "flags_nothing"
        return Finding("alarm", "labels", code, subjects, values, GRAVE)
    return Finding("fact", "labels", "finds", subjects, values)


def _against_guessing(row: dict[str, Any], cells: pl.DataFrame, confidence: float) -> Finding:
    sizes = cells.group_by(pl.col("truth").cast(pl.String), maintain_order=True).agg(pl.sum("n"))
    commonest = sizes["truth"][sizes["n"].arg_max() or 0]
    accuracy, guessed, p_value = (
        row[name] for name in ("accuracy", "no_information_rate", "accuracy_p_value")
    )
    if accuracy <= guessed:
        code = "no_better_than_guessing"
    elif p_value is None:
        code = "untested_against_guessing"
    else:
        code = "beats_guessing" if p_value < 1 - confidence else "may_beat_guessing"
    values = {"accuracy": accuracy, "no_information_rate": guessed, "p_value": p_value}
    return Finding("fact", "labels", code, (commonest,), values)


def _against_chance(kappa: dict[str, Any]) -> list[Finding]:
    """Kappa, unlike accuracy, gives credit for finding a rare class."""
    if kappa["low"] is None or kappa["low"] > 0:
        return []
    values = {name: kappa[name] for name in ("metric", "estimate", "low", "high")}
    return [Finding("alarm", "labels", "labels_near_chance", (), values, GRAVE)]


def _classes(scored: Scored) -> pl.DataFrame:
    """Each class against the rest, with an interval for the share of it that is found."""
    labels = {"predicted": scored["predicted"]}
    each = scored.ask(confusion, average="per_class", **labels)
    truth = pl.col("truth")
    if scored.rows.collect_schema()["truth"].is_numeric():
        truth = truth.cast(pl.Int64)
    found = scored.ask(evaluate, "accuracy", by=truth.cast(pl.String).alias("class"), **labels)
    rates = ["balanced_accuracy", "prevalence", "detection_rate", "detection_prevalence"]
    return (
        each.select("class", "tp", "fp", "fn", "tn", *OF_A_CLASS, *rates)
        .join(
            found.select("class", "n", sensitivity_low="low", sensitivity_high="high"),
            "class",
            "left",
            maintain_order="left",
        )
        .with_columns(pl.col("n").fill_null(0))
        .with_columns(never_found=(pl.col("n") >= _FEWEST_ROWS) & (pl.col("tp") == 0))
    )


def _weak_classes(classes: pl.DataFrame, errors: pl.DataFrame) -> list[Finding]:
    if errors.is_empty():
        return []
    weakest = classes.drop_nulls("sensitivity").sort("sensitivity", maintain_order=True)
    worst, error = weakest.row(0, named=True), errors.row(0, named=True)
    values = {name: worst[name] for name in ("sensitivity", "n")}
    findings = [
        Finding("fact", "classes", "weakest_class", (worst["class"],), values),
        Finding("fact", "labels", "commonest_error", (error["truth"], error["predicted"]), error),
    ]
    unfound = classes.filter("never_found").sort("n", descending=True, maintain_order=True)
    if len(unfound):
        findings.append(Finding("alarm", "classes", "never_found", tuple(unfound["class"]), {}, 1))
    return findings
