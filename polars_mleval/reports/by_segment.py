"""A report's section on segments, and the claim that one is clearly weaker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.render.document import Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import label_in_sentence, metric_format, reasons
from polars_mleval.reports.scored import Scored, key_labels

_MOST_SHOWN = 20
# Smaller segments give intervals too rough to carry a claim.
_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class Segments:
    frame: pl.DataFrame
    section: Section
    findings: list[str]
    methods: list[str]


def by_segment(
    scored: Scored,
    metric: str,
    overall: float | None,
    measure: Callable[[float], pl.DataFrame],
    others: Mapping[str, pl.Series],
) -> Segments:
    """`measure` gives each segment's keys, n, estimate, low, high and note at a confidence."""
    definition, frame = METRICS[metric], measure(scored.confidence)
    sign = 1 if definition.direction == "higher" else -1
    adjusted = measure(1 - (1 - scored.confidence) / max(len(frame), 1))
    frame = frame.with_columns(
        **others, label=pl.Series(key_labels(frame, list(scored.keys)), dtype=pl.String)
    )
    frame = frame.with_columns(clearly_weaker=_clearly_weaker(frame, adjusted, sign))
    # A small segment's poor estimate says little, so those that are surely poor come first.
    at_best = pl.coalesce(pl.col("high" if sign > 0 else "low") * sign, np.inf)
    ranked = frame.sort(
        ~pl.col("clearly_weaker"),
        at_best,
        pl.col("estimate") * sign,
        nulls_last=True,
        maintain_order=True,
    )
    shown = ranked.head(_MOST_SHOWN).sort(
        pl.col("estimate") * sign, nulls_last=True, maintain_order=True
    )
    by = ", ".join(scored.keys.values())
    weaker = ranked.filter("clearly_weaker")["label"].to_list()
    notes = [
        "Weakest first."
        + " ▼ marks a segment that is clearly weaker than the others." * bool(weaker)
    ]
    if len(frame) > len(shown):
        notes.append(
            f"Of {len(frame):,} segments, these {len(shown)} are the most surely weak; "
            f"{len(frame) - len(shown):,} are left out."
        )
    own = metric_format(metric, [*shown["estimate"], *shown["high"]], 3)
    formats = {name: metric_format(name, shown[name].to_list(), 3) for name in others}
    rows = [
        [
            row["label"] + " ▼" * row["clearly_weaker"],
            numbers.count(row["n"]),
            own(row["estimate"]),
            numbers.interval(row["low"], row["high"], own),
            *(format_one(row[name]) for name, format_one in formats.items()),
        ]
        for row in shown.to_dicts()
    ]
    labels = [by, "Rows", definition.label, f"{numbers.level(scored.confidence)} interval"]
    labels += [METRICS[name].label for name in others]
    undefined = [
        f"no {name}: {METRICS[name].undefined}" for name in others if shown[name].has_nulls()
    ]
    table = Table("Segments", labels, rows, [*notes, *reasons([*shown["note"], *undefined])])
    caption = "Each segment's estimate and interval. The dashed line is the value for all rows."
    plots = charts.intervals(
        f"{definition.label} by segment", shown, definition.label, overall, caption
    )
    findings, methods = [], []
    if frame["low"].count() > 1:
        untested = frame.filter(pl.col("low").is_null() | (pl.col("n") < _FEWEST_ROWS))
        findings = [
            _verdict(by, label_in_sentence(metric), weaker, untested["label"].to_list(), len(frame))
        ]
        methods = [
            f"A segment is clearly weaker if its interval, widened for {len(frame):,} segments "
            "(Bonferroni), lies wholly on the worse side of the interval for the others' mean."
        ]
    result = frame.drop("label").rename(free_names(scored.keys, frame.columns))
    return Segments(result, Section("Segments", [table], lambda: plots), findings, methods)


def _verdict(by: str, metric: str, weaker: list[str], untested: list[str], count: int) -> str:
    def names(labels: list[str]) -> str:
        return numbers.series([numbers.quoted(label) for label in labels])

    subject = names(weaker) or "no segment"
    verb = "are" if len(weaker) > 1 else "is"
    claim = f"By {by}, {subject} {verb} clearly weaker than the others in {metric}."
    if not untested:
        return claim
    caveat = f"{names(untested)} could not be tested: too few rows, or no interval."
    return f"{claim} {caveat}" if len(untested) < count else f"By {by}, {caveat}"


def free_names(keys: Mapping[str, str], taken: list[str]) -> dict[str, str]:
    return {key: f"{name} (key)" if name in taken else name for key, name in keys.items()}


def _clearly_weaker(frame: pl.DataFrame, adjusted: pl.DataFrame, sign: int) -> pl.Series:
    estimate, low, high = frame.select("estimate", "low", "high").cast(pl.Float64).to_numpy().T
    rows = np.where(np.isnan(estimate), 0, frame["n"].to_numpy()).astype(float)
    at_best = adjusted["high" if sign > 0 else "low"].cast(pl.Float64).to_numpy()
    with np.errstate(all="ignore"):
        rest = rows.sum() - rows
        totals = np.nan_to_num(rows * estimate)
        # A segment without an interval may be off by as much as its whole value.
        reach = (
            np.nan_to_num(
                rows
                * np.where(np.isnan(low), estimate, estimate - low if sign > 0 else high - estimate)
            )
            ** 2
        )
        at_worst = (
            sign * (totals.sum() - totals) / rest
            - np.sqrt(np.maximum(reach.sum() - reach, 0)) / rest
        )
        return pl.Series((sign * at_best < at_worst) & (rows >= _FEWEST_ROWS))
