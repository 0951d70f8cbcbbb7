"""The results of `leaderboard`, `drift` and `importance`, as parts of a combined report."""

from collections.abc import Callable
from typing import Any

import polars as pl

from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Section, Table
from polars_mleval.render.numbers import quoted
from polars_mleval.reports import charts
from polars_mleval.reports.checks import standings
from polars_mleval.reports.checks.drift import drift_findings
from polars_mleval.reports.estimates import reasons
from polars_mleval.reports.scored import key_labels
from polars_mleval.reports.wording import sentences
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.drift import drift_section
from polars_mleval.reports.wording.rows import MOST_SHOWN

# A result does not say what confidence it was made with, so its intervals are only named so.
_CONTEXT = Context(0.95)
Present = Callable[[pl.DataFrame, list[str], str | None], Document]


def _groups(frame: pl.DataFrame, keys: list[str]) -> list[tuple[str, pl.DataFrame]]:
    if not keys:
        return [("", frame)]
    parts = frame.partition_by(keys, maintain_order=True)
    return [(key_labels(part.head(1), keys)[0], part) for part in parts]


def _of(title: str, group: str) -> str:
    return f"{title}: {group}" if group else title


def _leaderboard(board: pl.DataFrame, keys: list[str], heading: str | None) -> Document:
    title, findings, sections = heading or "Leaderboard", [], []
    board = board.with_columns(pl.col("model").cast(pl.String).fill_null("(null)"))
    for group, own in _groups(board, keys):
        said = sentences.facts(standings.leaders(own), _CONTEXT)
        findings += [f"{group}: {sentence}" if group else sentence for sentence in said]
        sections.append(_board_section(_of(title, group), group, own))
    subtitle = numbers.counted(board["model"].n_unique(), "model")
    if board["n"].n_unique() == 1:
        subtitle += f", each on the same {numbers.counted(board['n'][0], 'item')}"
    return Document(title, subtitle, [], findings, sections, frames={"leaderboard": board})


def _board_section(name: str, group: str, board: pl.DataFrame) -> Section:
    own = numbers.suiting_largest(board["mean"], 3)

    def cells(row: dict[str, Any]) -> list[str]:
        ranks = numbers.interval(row["rank_low"], row["rank_high"], numbers.count)
        return [
            row["model"],
            numbers.count(row["rank"]),
            numbers.count(row["rank_low"]) if row["rank_low"] == row["rank_high"] else ranks,
            own(row["mean"]),
            numbers.interval(row["low"], row["high"], own),
            own(row["difference"]),
            numbers.p_value(row["p_adjusted"]),
            numbers.count(row["n_unscored"]),
        ]

    labels = ["Model", "Rank", "Possible ranks", "Mean", "Interval", "Against the best"]
    labels += ["Adjusted p-value", "Items unscored"]
    notes = ["The possible ranks allow for all the comparisons at once.", *reasons(board["note"])]
    table = Table(name, labels, list(map(cells, board.to_dicts())), notes)
    rows = board.head(2 * MOST_SHOWN).with_columns(label="model", estimate="mean")
    caption = "Intervals can overlap even if the difference between two models is clear."
    plots = charts.intervals(_of("Mean by model", group), rows, "Mean", None, caption)
    return Section(group, [table], lambda: plots)


def _drift(result: pl.DataFrame, keys: list[str], heading: str | None) -> Document:
    subtitle, labelled = numbers.counted(result["column"].n_unique(), "column"), result
    if keys:
        labelled = result.with_columns(label=pl.Series(key_labels(result, keys), dtype=pl.String))
        subtitle += f", for each of {labelled['label'].n_unique():,} values of {', '.join(keys)}"
    section = drift_section(None, labelled) if keys else drift_section(result, None)
    return Document(
        heading or "Drift",
        subtitle,
        sections=[Section("", section.tables, section.plots, section.lead)],
        checks=sentences.checks(drift_findings(labelled), _CONTEXT),
        frames={"drift": result},
    )


def _importance(result: pl.DataFrame, keys: list[str], heading: str | None) -> Document:
    title, findings, sections = heading or "Feature importance", [], []
    models = _groups(result, ["model"])
    for model, own in models:
        findings += sentences.facts(standings.important(own), _CONTEXT)
        as_text = numbers.suiting_largest(own["importance"], 3)
        rows = [
            (feature, as_text(value), numbers.interval(low, high, as_text))
            for feature, value, low, high in own.select(
                "feature", "importance", "low", "high"
            ).rows()
        ]
        group = model if len(models) > 1 else ""
        table = Table(
            _of(title, group),
            ["Feature", "Importance", "Interval"],
            rows[:MOST_SHOWN],
            reasons(own["note"]) if "note" in own else [],
            more_rows=rows[MOST_SHOWN:],
        )
        top = own.head(MOST_SHOWN).with_columns(label="feature", estimate="importance")
        caption = f"At the dashed line, {quoted(model)} does as well without the feature."
        plots = charts.intervals(_of("Importance by feature", group), top, "Importance", 0, caption)
        sections.append(Section(group, [table], lambda plots=plots: plots))  # type: ignore[misc]
    metric = result["metric"][0] if "metric" in result else "score"
    metric = METRICS[metric].label if metric in METRICS else metric
    subtitle = f"How much worse the {metric} gets on held-out rows when a feature is shuffled"
    return Document(title, subtitle, [], findings, sections, frames={"importance": result})


# The columns that each result has. Any that stand before the first are its `by` keys.
_KINDS: list[tuple[list[str], Present]] = [
    (
        [
            *("model", "mean", "low", "high", "n", "n_unscored", "difference", "p_adjusted"),
            *("rank", "rank_low", "rank_high", "note"),
        ],
        _leaderboard,
    ),
    (
        ["column", "psi", "drifted", "p_adjusted", "null_rate", "reference_null_rate", "note"],
        _drift,
    ),
    (["model", "feature", "importance", "low", "high"], _importance),
]


def known_result(frame: pl.LazyFrame, heading: str | None) -> Document | None:
    names = frame.collect_schema().names()
    for columns, present in _KINDS:
        if set(columns) <= set(names) and len(result := frame.collect()):
            keys = [name for name in names[: names.index(columns[0])] if name not in columns]
            return present(result, keys, heading)
    return None
