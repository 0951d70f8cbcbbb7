"""The sections on segments, periods, fairness and weak slices."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.render import numbers
from polars_mleval.render.document import Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import Estimate, label_in_sentence, metric_format, reasons
from polars_mleval.reports.measures import Measures
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.drift import drift_section
from polars_mleval.reports.wording.rows import folded_table, plotted, worst_shown
from polars_mleval.reports.wording.sentences import SECTIONS

_MOST_PERIODS_SHOWN = 36
_MOST_FAIRNESS_ROWS = 24
_MILDER = {"weaker": "Slightly weaker", "stronger": "Stronger", None: "No clear gap"}


def group_sections(
    frames: Mapping[str, pl.DataFrame],
    context: Context,
    estimates: Mapping[str, Estimate],
    measures: Measures,
    others: Sequence[str],
) -> list[Section]:
    """`estimates` are those of all rows, and `others` names the segments' further metrics."""
    sections = []
    if "periods" in frames:
        metric, overall = measures.periods, estimates[measures.periods.name].estimate
        sections.append(_periods(frames["periods"], frames.get("trend"), metric, context, overall))
    if "segments" in frames:
        metric, overall = measures.segments, estimates[measures.segments.name].estimate
        sections.append(_segments(frames["segments"], metric, context, overall, others))
    if "slices" in frames:
        sections.append(_slices(frames["slices"], measures.slices, context))
    if "fairness" in frames:
        sections.append(_fairness(frames["fairness"], context))
    if "drift" in frames:
        sections.append(drift_section(frames["drift"], frames.get("drift_history")))
    return sections


def _goodness(frame: pl.DataFrame, metric: Metric[Any]) -> pl.DataFrame:
    """A small group's poor estimate says little, so a group counts as good as it may be."""
    ends = [metric.goodness(frame[end].to_numpy()) for end in ("low", "high", "estimate")]
    each = [pl.Series(str(place), end, nan_to_null=True) for place, end in enumerate(ends)]
    return frame.with_columns(goodness=pl.DataFrame(each).max_horizontal())


def _lead(metric: Metric[Any], group: str) -> str:
    better = f" {metric.direction.capitalize()} is better." if metric.ideal is not None else ""
    lead = f"Each {group} is compared with the others in {label_in_sentence(metric)}.{better}"
    if metric.follows_prevalence:
        lead += " This measure also moves with the mix of classes, even if the model is as good."
    return lead


def _gap_table(
    name: str,
    heading: str,
    gaps: pl.DataFrame,
    metric: Metric[Any],
    context: Context,
    further: Mapping[str, tuple[str, numbers.Format]],
    notes: Sequence[str] = (),
) -> Table:
    own = metric_format(metric, gaps["estimate"], 3)

    def cells(row: dict[str, Any]) -> list[str]:
        verdict = "Weaker" if row["clearly_weaker"] else _MILDER[row["verdict"]]
        return [
            row["label"],
            numbers.count(row["n"]),
            own(row["estimate"]),
            numbers.interval(row["low"], row["high"], own),
            own(row["others"]),
            numbers.p_value(row["p_adjusted"]),
            *(as_text(row[column]) for column, (_, as_text) in further.items()),
            "Not tested" if row["p_value"] is None else verdict,
        ]

    labels = [heading, "Rows", metric.heading, context.interval_label, "The others"]
    labels += ["Adjusted p-value", *(label for label, _ in further.values()), "Verdict"]
    notes = [*notes, *reasons(gaps["note"])]
    return folded_table(name, labels, gaps, cells, notes, [len(labels) - 1])


def _segments(
    gaps: pl.DataFrame,
    metric: Metric[Any],
    context: Context,
    overall: float | None,
    others: Sequence[str],
) -> Section:
    gaps = worst_shown(_goodness(gaps, metric), pl.col("clearly_weaker"), pl.col("goodness"))
    further = {
        name: (context.metric(name).heading, metric_format(name, gaps[name], 3)) for name in others
    }
    table = _gap_table("Segments", context.joined_names("key"), gaps, metric, context, further)
    caption = "Each segment's estimate and interval. The dashed line is the value for all rows."
    rows = plotted(gaps, pl.col("goodness"))
    plots = charts.intervals(f"{metric.heading} by segment", rows, metric.heading, overall, caption)
    return Section(SECTIONS["segments"], [table], lambda: plots, _lead(metric, "segment"))


def _periods(
    gaps: pl.DataFrame,
    trend: pl.DataFrame | None,
    metric: Metric[Any],
    context: Context,
    overall: float | None,
) -> Section:
    flagged, time = pl.col("clearly_weaker") | pl.col("lacks_labels"), context.names["time"]
    rows = worst_shown(_goodness(gaps, metric), flagged, pl.col("goodness"), _MOST_PERIODS_SHOWN)
    further: dict[str, Any] = {"unlabelled": ("No outcome", numbers.percent)}
    notes = []
    if trend is not None and trend["p_value"].item() is not None:
        recent = trend.row(0, named=True)
        own = metric_format(metric, [recent["estimate"], recent["others"]], 3)
        notes = [
            f"From {recent['label']} on, the {label_in_sentence(metric)} is "
            f"{own(recent['estimate'])}, against {own(recent['others'])} before (adjusted "
            f"{numbers.p_phrase(recent['p_adjusted'])})."
        ]
    table = _gap_table("Periods", time, rows, metric, context, further, notes)
    known = gaps.drop_nulls("estimate")
    plots = []
    if len(known):
        plots = [
            Plot(
                f"{metric.heading} over time",
                charts.drawn(
                    "over_time",
                    gaps.with_columns(flagged="clearly_weaker"),
                    (time, metric.heading),
                    overall,
                ),
                "Each period's estimate and interval. A diamond marks one that is clearly weaker.",
                f"{metric.heading} from {known['estimate'][0]:.3g} in {known['label'][0]} to "
                f"{known['estimate'][-1]:.3g} in {known['label'][-1]}.",
            )
        ]
    if gaps["n_unlabelled"].sum():
        shares, axes = {"Rows with no outcome": gaps["unlabelled"]}, (time, "Share of rows")
        plots.append(
            Plot(
                "Missing outcomes over time",
                charts.drawn("histories", gaps["label"].to_list(), shares, axes, None),
                "Outcomes that are known early are seldom typical of the others.",
                "The share of each period's rows that have no outcome, as in the table.",
            )
        )
    return Section(SECTIONS["periods"], [table], lambda: plots, _lead(metric, "period"))


def _slices(found: pl.DataFrame, metric: Metric[Any], context: Context) -> Section:
    lead = (
        f"The search covered levels and ranges of {context.joined_names('slice')}, alone and in "
        "pairs. A slice is listed only if it is too weak to be luck after so many tries. "
        f"The measure is the {label_in_sentence(metric)}: {metric.definition}."
    )
    if found.is_empty():
        return Section(SECTIONS["slices"], lead=f"{lead} It confirmed none.")
    own = metric_format(metric, [*found["estimate"], *found["rest_estimate"]], 3)
    rows = [
        (
            row["slice"],
            numbers.count(row["n"]),
            own(row["estimate"]),
            own(row["rest_estimate"]),
            own(row["difference"]),
            numbers.interval(row["low"], row["high"], own),
            numbers.p_value(row["p_adjusted"]),
        )
        for row in found.to_dicts()
    ]
    labels = ["Slice", "Rows", metric.heading, "The rest", "Difference", context.interval_label]
    notes = ["Each slice is written in SQL. The intervals allow for the whole search."]
    table = Table(
        "Weak slices", [*labels, "Adjusted p-value"], rows, notes, flagged=range(len(rows))
    )
    plots = charts.intervals(
        "Slices against the rest",
        found.with_columns(label="slice", estimate="difference", flagged=True),
        f"Difference in {label_in_sentence(metric)}",
        0,
        "The dashed line is no difference from the other rows.",
    )
    return Section(SECTIONS["slices"], [table], lambda: plots, lead)


def _fairness(gaps: pl.DataFrame, context: Context) -> Section:
    metrics = [context.metric(name) for name in gaps["metric"].unique(maintain_order=True)]
    each = {metric.name: gaps.filter(metric=metric.name) for metric in metrics}
    formats = {
        name: metric_format(context.metric(name), own["estimate"], 3) for name, own in each.items()
    }

    def cells(row: dict[str, Any]) -> list[str]:
        own = formats[row["metric"]]
        first = [row["label"], context.metric(row["metric"]).heading, numbers.count(row["n"])]
        if row["is_reference"]:
            return [*first, own(row["estimate"]), "", "", "", "Reference"]
        verdict = "Differs" if row["is_gap"] else _MILDER[None]
        return [
            *first,
            own(row["estimate"]),
            own(row["difference"]),
            numbers.interval(row["low"], row["high"], own),
            numbers.p_value(row["p_adjusted"]),
            "Not tested" if row["p_value"] is None else verdict,
        ]

    priority = pl.when("is_reference").then(-1).otherwise("p_value")
    rows = worst_shown(pl.concat(each.values()), pl.col("is_gap"), priority, _MOST_FAIRNESS_ROWS)
    labels = [context.joined_names("attribute"), "Metric", "Rows", "Estimate", "Difference"]
    labels += [context.interval_label, "Adjusted p-value", "Verdict"]
    notes = [
        "The p-values and verdicts allow for all the report's tests, and the intervals do not.",
        *reasons(gaps["note"]),
    ]
    table = folded_table("Fairness", labels, rows, cells, notes, [1, 7])
    reference = numbers.quoted(str(gaps.filter("is_reference")["label"].first()))
    caption = f"The dashed line is no difference from {reference}."
    gaps = rows.filter(~pl.col("is_reference")).with_columns(estimate="difference")
    # Rates share an axis, and each metric in the data's units has its own.
    rates = {metric.name: metric.label for metric in metrics if not metric.has_units}
    labelled = gaps.filter(pl.col("metric").is_in(list(rates)))
    labelled = labelled.with_columns(
        pl.format("{}: {}", "label", pl.col("metric").replace(rates)).alias("label")
    )
    plots = charts.intervals("Gaps", plotted(labelled, priority), "Difference", 0, caption)
    for metric in [metric for metric in metrics if metric.has_units]:
        label, own = label_in_sentence(metric), plotted(gaps.filter(metric=metric.name), priority)
        plots += charts.intervals(f"Gaps in {label}", own, f"Difference in {label}", 0, caption)
    lead = (
        f"Each level is compared with the largest, {reference}. A gap is a measured difference, "
        "and does not by itself say whether the model is unfair or unlawful."
    )
    return Section(SECTIONS["fairness"], [table], lambda: plots, lead)
