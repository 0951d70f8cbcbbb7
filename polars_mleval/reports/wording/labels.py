"""The sections on predicted classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.render import numbers
from polars_mleval.render.document import Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.checks.labels import OF_A_CLASS, OF_THE_TABLE
from polars_mleval.reports.estimates import Estimate, estimates_table
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.rows import MOST_SHOWN, folded_table, plotted, worst_shown
from polars_mleval.reports.wording.sentences import SECTIONS

_MOST_IN_MATRIX = 12
_MOST_ERRORS = 2_000
_RATES = {
    "prevalence": "Prevalence",
    "detection_rate": "Detection rate",
    "detection_prevalence": "Detection prevalence",
}
_SHADES = (
    "Blue cells are right and orange cells are wrong. The deeper a cell, the larger its share of "
    "the true class."
)


def label_sections(
    frames: Mapping[str, pl.DataFrame], estimates: Mapping[str, Estimate], context: Context
) -> list[Section]:
    if "tests" not in frames:
        return []
    classes = frames["confusion_matrix"]["truth"].unique(maintain_order=True).cast(pl.String)
    tables = [
        _matrix(classes.to_list(), frames["confusion_matrix"], frames["errors"], context),
        _tests(frames["tests"], len(classes)),
        _statistics(frames["confusion"].row(0, named=True), estimates, context),
    ]
    if len(classes) > 2 and len(frames["errors"]):
        shown = MOST_SHOWN if len(classes) > _MOST_IN_MATRIX else 6
        tables.insert(1, _errors(frames["errors"], shown))
    sections = [Section(SECTIONS["labels"], tables)]
    return [*sections, _classes(frames["classes"], context)] if "classes" in frames else sections


def _matrix(names: list[str], cells: pl.DataFrame, errors: pl.DataFrame, context: Context) -> Table:
    counts, notes = cells["n"].to_numpy().reshape(len(names), -1), []
    if is_cut := len(names) > _MOST_IN_MATRIX:
        involved = [
            name for pair in errors.head(100).select("truth", "predicted").rows() for name in pair
        ]
        chosen = list(dict.fromkeys([*involved, *names]))[: _MOST_IN_MATRIX - 1]
        kept = np.isin(names, chosen)
        merging = np.eye(_MOST_IN_MATRIX)[np.where(kept, np.cumsum(kept) - 1, -1)]
        others = len(names) - len(chosen)
        counts = merging.T @ counts @ merging
        names = [*(name for name in names if name in chosen), f"({others:,} others)"]
        notes.append(
            f"These {len(chosen)} classes are those of the commonest errors. The last cell holds "
            f"both right and wrong predictions among the {others:,} others."
        )
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    shades = counts / totals * (2 * np.eye(len(names)) - 1)
    if is_cut:
        shades[-1, -1] = 0
    if "weight" in context.names:
        notes.append("Each cell is a sum of weights.")
    is_whole = (counts == counts.round()).all()
    own = numbers.count if is_whole else numbers.aligned([counts.max()])
    return Table(
        "Confusion matrix",
        ["True class", *names],
        [[name, *map(own, row)] for name, row in zip(names, counts.tolist(), strict=True)],
        notes,
        spanner="Predicted class",
        shades=shades.tolist(),
        legend=[_SHADES],
    )


def _errors(errors: pl.DataFrame, shown: int) -> Table:
    rows = [
        (truth, predicted, numbers.count(n), numbers.percent(share))
        for truth, predicted, n, share in errors.head(_MOST_ERRORS).rows()
    ]
    notes = []
    if len(errors) > len(rows):
        notes = [f"Another {len(errors) - len(rows):,} kinds of error are rarer than these."]
    labels = ["True class", "Taken for", "Rows", "Share of the class"]
    return Table("Commonest errors", labels, rows[:shown], notes, [1], more_rows=rows[shown:])


def _statistics(row: dict[str, Any], estimates: Mapping[str, Estimate], context: Context) -> Table:
    rates = {"no_information_rate": "No information rate"}
    scope = "averages in which all classes count alike"
    if context.positive is not None:
        rates, scope = rates | _RATES, f"for the class {numbers.quoted(context.positive)}"
    note = (
        "Sensitivity (recall) is the share of a class that the model finds. Precision is the share "
        f"of its predictions of that class that are right. The rates from sensitivity to F1 are "
        f"{scope}. The no information rate is the share of the commonest class."
    )
    return estimates_table(
        "Statistics",
        [estimates[name] for name in (*OF_THE_TABLE, *OF_A_CLASS)],
        context.confidence,
        [note],
        [(label, numbers.fixed(row[name]), "") for name, label in rates.items()],
    )


def _tests(tests: pl.DataFrame, classes: int) -> Table:
    found = {row["test"]: row for row in tests.to_dicts()}
    questions = {
        "accuracy": "Is accuracy above the no information rate?",
        "kappa": "Does kappa differ from 0?",
        "mcnemar": f"Do errors run more one way? ({'McNemar' if classes < 3 else 'Bowker'})",
    }
    words = {True: "Yes", False: "Not clearly", None: "No test"}
    answers = {
        test: "No" if row["is_no"] else words[row["is_clear"]] for test, row in found.items()
    }
    rows = [
        (question, numbers.p_value(found[test]["p_value"]), answers[test])
        for test, question in questions.items()
    ]
    notes = []
    if (carets := found["no_information"]["p_value"]) is not None:
        notes = [
            "R's caret package gives the first question this p-value: "
            f"{numbers.p_value(carets)}. Its test takes the no information rate "
            "as known, and so says yes too often."
        ]
    return Table("Tests", ["Question", "p-value", "Answer"], rows, notes, words=[2])


def _classes(classes: pl.DataFrame, context: Context) -> Section:
    goodness = pl.col("sensitivity")
    classes = worst_shown(classes, pl.col("never_found"), goodness)
    main = {name: context.metric(name).heading for name in ("precision", "f1", "specificity")}
    more = {name: context.metric(name).heading for name in ("npv", "balanced_accuracy")} | _RATES

    def main_cells(row: dict[str, Any]) -> list[str]:
        interval = numbers.interval(row["sensitivity_low"], row["sensitivity_high"])
        first = [row["class"], numbers.count(row["n"]), numbers.fixed(row["sensitivity"]), interval]
        return first + [numbers.fixed(row[name]) for name in main]

    def more_cells(row: dict[str, Any]) -> list[str]:
        return [row["class"], *(numbers.fixed(row[name]) for name in more)]

    notes = ["Each class is scored against all the others."]
    if classes.select(pl.any_horizontal(pl.col(OF_A_CLASS).is_null()).any()).item():
        notes.append("A dash stands where a class never occurs, or is never predicted.")
    labels = ["Class", "Rows", "Sensitivity", context.interval_label, *main.values()]
    tables = [
        folded_table("By class", labels, classes, main_cells, notes),
        folded_table("More by class", ["Class", *more.values()], classes, more_cells),
    ]
    rows = plotted(classes, goodness).with_columns(
        label="class", estimate="sensitivity", low="sensitivity_low", high="sensitivity_high"
    )
    caption = "The share of each class that the model finds, with its interval."
    plots = charts.intervals("Sensitivity by class", rows, "Sensitivity", None, caption)
    return Section(SECTIONS["classes"], tables, lambda: plots)
