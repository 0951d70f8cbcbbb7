"""The part of a classification report that is about predicted labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.options import Label
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.registry import METRICS
from polars_mleval.queries.confusion import confusion, confusion_matrix
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.render import numbers
from polars_mleval.render.document import Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import (
    Estimate,
    estimates_table,
    from_columns,
    from_evaluate,
    reasons,
)
from polars_mleval.reports.scored import Scored

_MOST_IN_MATRIX = 10
_MOST_CLASSES_SHOWN = 20
_OF_THE_TABLE = ["accuracy", "balanced_accuracy", "mcc"]
_OF_A_CLASS = ["sensitivity", "specificity", "precision", "npv", "f1"]
_RATES = {
    "prevalence": "Prevalence",
    "detection_rate": "Detection rate",
    "detection_prevalence": "Detection prevalence",
}
# Resampling a table costs time for each of its cells.
_MOST_RESAMPLED_CELLS = 5_000
_SHADES = (
    "Blue cells are right and orange cells wrong; the deeper, the larger their share of the "
    "true class."
)


@dataclass(frozen=True, eq=False)
class Findings:
    """What one part of a report contributes."""

    estimates: dict[str, Estimate] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)


def label_findings(
    scored: Scored, positive: Label | None, threshold: float | None, seed: int
) -> Findings:
    options: dict[str, Any] = {"positive": positive, "threshold": threshold}
    predicted, confidence = scored["predicted" if threshold is None else "score"], scored.confidence
    overall = scored.ask(confusion, predicted, confidence=confidence, **options)
    cells, row = scored.ask(confusion_matrix, predicted, **options), overall.row(0, named=True)
    frames = {"confusion": overall, "confusion_matrix": cells}
    if not cells["n"].sum():
        return Findings(frames=frames)
    names = cells["truth"].unique(maintain_order=True).cast(pl.String).to_list()
    counts = cells["n"].to_numpy().reshape(len(names), len(names))
    # The matrix stands for the rows from here on. As an Enum, its labels are not checked again.
    table = cells.filter(pl.col("n") > 0).with_columns(
        pl.col("truth", "predicted").cast(pl.String).cast(pl.Enum(names))
    )
    averaged = row["tp"] is None
    scope: dict[str, Any] = {"average": "macro"} if averaged else {"positive": row["class"]}
    estimates = from_columns(row, [*_OF_THE_TABLE, *_OF_A_CLASS])
    if not scored.is_weighted:
        metrics = list(estimates)
        if len(table) > _MOST_RESAMPLED_CELLS:
            metrics, why = (
                ["accuracy"],
                "no interval here, with so many classes: `evaluate` gives one",
            )
            estimates = {
                name: one._replace(note=one.note or why) for name, one in estimates.items()
            }
        found = evaluate(
            table,
            "truth",
            metrics,
            predicted="predicted",
            count="n",
            confidence=confidence,
            seed=seed,
            **scope,
        )
        estimates |= from_evaluate(found)
    kappa = Estimate("kappa", row["kappa"], row["kappa_low"], row["kappa_high"], "Wald")
    estimates = {"accuracy": estimates.pop("accuracy"), "kappa": kappa, **estimates}
    row["paired_p_value"] = row["accuracy_p_value"]
    matrix = _matrix(scored, names, counts, threshold)
    sections = [
        Section(
            "Predicted classes",
            [matrix, *_overall_tables(row, estimates, len(names), confidence)[::-1]],
        )
    ]
    if len(names) > 2:
        mass: dict[str, Any] = {"weight" if scored.is_weighted else "count": "n"}
        each = confusion(table.lazy(), "truth", "predicted", average="per_class", **mass)
        frames["classes"] = each.select(
            "class", "tp", "fp", "fn", "tn", *_OF_A_CLASS, "balanced_accuracy", *_RATES
        ).collect()
        recalls = table.with_columns(hit=pl.col("truth") == pl.col("predicted"), every=True)
        sections.append(
            _classes(frames["classes"], None if scored.is_weighted else recalls, confidence)
        )
    lead = _commonest_error(names, counts) if averaged else _what_it_finds(row)
    sentence = " ".join([*lead, _against_guessing(row, confidence)])
    return Findings(estimates, [sentence], sections, frames)


def _what_it_finds(row: dict[str, Any]) -> list[str]:
    if row["sensitivity"] is None or row["precision"] is None:
        return []
    return [
        f"The model finds {numbers.percent(row['sensitivity'])} of the class "
        f"{numbers.quoted(row['class'])}, and {numbers.percent(row['precision'])} of the rows "
        "that it flags belong to it."
    ]


def _commonest_error(names: list[str], counts: Array) -> list[str]:
    errors = counts - np.diag(counts.diagonal())
    truth, predicted = np.unravel_index(errors.argmax(), errors.shape)
    if not errors.any():
        return []
    share = numbers.percent(errors[truth, predicted] / counts[truth].sum())
    return [
        f"The commonest error is to take {numbers.quoted(names[truth])} for "
        f"{numbers.quoted(names[predicted])}, in {share} of its rows."
    ]


def _against_guessing(row: dict[str, Any], confidence: float) -> str:
    right, guessed = numbers.percent(row["accuracy"]), numbers.percent(row["no_information_rate"])
    baseline = f"the {guessed} of always predicting the commonest class"
    if row["accuracy_p_value"] is None:
        return f"Overall, {right} of predictions are right, against {baseline}."
    plain, paired = row["accuracy_p_value"], row["paired_p_value"]
    level, test = 1 - confidence, f"one-sided {numbers.p_phrase(plain)}"
    if row["accuracy_high"] < row["no_information_rate"]:
        verdict = f"which is below {baseline}"
    elif plain >= level:
        verdict = f"which does not clearly beat {baseline} ({test})"
    elif paired < level:
        verdict = f"which beats {baseline} ({test})"
    else:
        verdict = (
            f"above {baseline} ({test}), though a stricter, row-by-row test leaves that open "
            f"({numbers.p_phrase(paired)})"
        )
    return f"Overall, {right} of predictions are right, {verdict}."


def _matrix(scored: Scored, names: list[str], counts: Array, threshold: float | None) -> Table:
    notes = []
    right = np.diag(counts.diagonal())
    if len(names) > _MOST_IN_MATRIX:
        errors = (counts - right).sum(axis=0) + (counts - right).sum(axis=1)
        kept = np.sort(np.argsort(-errors, kind="stable")[: _MOST_IN_MATRIX - 1])
        others = len(names) - len(kept)
        slots = np.full(len(names), len(kept))
        slots[kept] = np.arange(len(kept))
        merging = np.eye(len(kept) + 1)[slots]
        counts, names = (
            merging.T @ counts @ merging,
            [*(names[at] for at in kept), f"({others:,} others)"],
        )
        notes.append(
            f"These {len(kept)} classes have the most errors. The last cell holds both right and "
            f"wrong predictions among the {others:,} others."
        )
    shades = (
        counts
        / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        * (2 * np.eye(len(names)) - 1)
    )
    if notes:
        shades[-1, -1] = 0
    rows = [
        [name, *map(numbers.count, row)] for name, row in zip(names, counts.tolist(), strict=True)
    ]
    source = (
        scored.names["predicted"]
        if threshold is None
        else f"{scored.names['score']} ≥ {threshold:g}"
    )
    return Table(
        "Confusion matrix",
        ["True class", *names],
        rows,
        [f"Truth: {scored.names['truth']}. Prediction: {source}.", *notes],
        spanner="Predicted class",
        shades=shades.tolist(),
        legend=[_SHADES],
    )


def _overall_tables(
    row: dict[str, Any], estimates: dict[str, Estimate], classes: int, confidence: float
) -> list[Table]:
    rates = {"no_information_rate": "No information rate"} | ({} if row["tp"] is None else _RATES)
    more = [(label, numbers.fixed(row[name]), "") for name, label in rates.items()]
    scope = (
        "averages in which each class counts alike"
        if row["tp"] is None
        else f"for the class {row['class']}"
    )
    notes = [
        "Sensitivity is the share of a class that is found, and precision (positive predictive "
        "value) the share of its predictions that are right. From sensitivity on, rates are "
        f"{scope}. "
        "The no information rate is the share of the commonest class."
    ]
    tests = {
        "Is accuracy above the no information rate?": row["accuracy_p_value"],
        "The same, by a stricter row-by-row sign test": row["paired_p_value"],
        "Does kappa differ from 0?": row["kappa_p_value"],
        f"Do errors run more one way? ({'McNemar' if classes < 3 else 'Bowker'})": row[
            "mcnemar_p_value"
        ],
    }
    test_rows = [(name, numbers.p_value(p), numbers.stars(p)) for name, p in tests.items()]
    own = [
        part for part in (row["note"] or "").split("; ") if "test" in part or "counts as" in part
    ]
    return [
        estimates_table(
            "Statistics",
            list(estimates.values()),
            confidence,
            [*notes, *reasons([part for part in own if "counts as" in part])],
            more,
        ),
        Table(
            "Tests",
            ["Question", "p-value", ""],
            test_rows,
            [
                "A small p-value means yes.",
                numbers.SIGNIFICANCE_CODES,
                *reasons([part for part in own if "test" in part]),
            ],
            words=[2],
        ),
    ]


def _classes(each: pl.DataFrame, recalls: pl.DataFrame | None, confidence: float) -> Section:
    shown, notes = each, []
    if len(each) > _MOST_CLASSES_SHOWN:
        shown = each.sort("f1", maintain_order=True).head(_MOST_CLASSES_SHOWN)
        notes = [f"The {len(shown)} classes of lowest F1; {len(each) - len(shown):,} are left out."]
    notes += reasons(
        [f"no {name}: {METRICS[name].undefined}" for name in _OF_A_CLASS if shown[name].has_nulls()]
    )

    def table(name: str, columns: dict[str, str]) -> Table:
        rows = [
            [
                row["class"],
                numbers.count(row["tp"] + row["fn"]),
                *(numbers.fixed(row[column]) for column in columns),
            ]
            for row in shown.to_dicts()
        ]
        return Table(name, ["Class", "Rows", *columns.values()], rows, notes)

    main = {name: METRICS[name].label for name in ("sensitivity", "specificity", "precision", "f1")}
    more = {name: METRICS[name].label for name in ("npv", "balanced_accuracy")} | _RATES
    plots = []
    if recalls is not None:
        found = evaluate(
            recalls,
            "every",
            "accuracy",
            predicted="hit",
            by="truth",
            count="n",
            confidence=confidence,
        )
        found = found.with_columns(label=pl.col("truth").cast(pl.String))
        rows = shown.select(label="class").join(found, "label", maintain_order="left")
        caption = "The share of each class that is found, with its exact interval."
        plots = charts.intervals("Sensitivity by class", rows, "Sensitivity", None, caption)
    return Section(
        "Each class against the rest",
        [table("By class", main), table("More by class", more)],
        lambda: plots,
    )
