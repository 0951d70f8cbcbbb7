"""The sections on scores and probabilities."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_mleval.render import numbers
from polars_mleval.render.document import Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import Estimate, estimates_table, reasons
from polars_mleval.reports.wording.context import Context
from polars_mleval.reports.wording.rows import folded_table, worst_shown
from polars_mleval.reports.wording.sentences import SECTIONS, class_name

Frames = Mapping[str, pl.DataFrame]
Estimates = Mapping[str, Estimate]

_ANSWERS = {True: "Yes", False: "Not clearly", None: "No test"}
_ROC_CAPTION = "Each point is a threshold. The nearer a curve runs to the top left, the better."


def roc_curves(curves: Mapping[str, pl.DataFrame], remark: str = "") -> list[Plot]:
    alternative = f"ROC curves: {'; '.join(curves)}."
    plot = Plot("ROC curves", charts.drawn("roc", curves), _ROC_CAPTION + remark, alternative)
    return [plot] if curves else []


def ranking_section(frames: Frames, estimates: Estimates, context: Context) -> list[Section]:
    if "auc" not in frames:
        return []
    note = "The AUC is the chance that a positive row has a higher score than a negative one."
    if "class_auc" in frames:
        note = "This is the mean of the classes' AUCs, in which all classes count alike."
    areas = [estimates[name] for name in ("roc_auc", "average_precision") if name in estimates]
    tables = [estimates_table("Areas under the curves", areas, context.confidence, [note])]
    plots = []
    if "class_auc" in frames:
        tables.append(_class_aucs(frames["class_auc"], context))
        plots = _class_curves(frames) if "roc" in frames else []
    elif "roc" in frames:
        plots = _binary_plots(frames, estimates, context)
    return [Section(SECTIONS["ranking"], tables, lambda: plots)]


def _class_aucs(each: pl.DataFrame, context: Context) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        interval = numbers.interval(row["auc_low"], row["auc_high"])
        return [row["class"], numbers.fixed(row["auc"]), interval]

    notes = ["Each class against all the others, weakest first.", *reasons(each["note"])]
    rows = worst_shown(each, pl.lit(False), pl.col("auc"))
    return folded_table(
        "AUC by class", ["Class", "ROC AUC", context.interval_label], rows, cells, notes
    )


def _class_curves(frames: Frames) -> list[Plot]:
    areas = dict(frames["class_auc"].drop_nulls("auc").select("class", "auc").rows())
    each = frames["roc"].group_by("class", maintain_order=True)
    curves = {f"{name}: AUC {areas[name]:.3f}": points for (name,), points in each}
    remark = f" These are the {len(curves)} weakest classes." if len(areas) > len(curves) else ""
    return roc_curves(curves, remark)


def _binary_plots(frames: Frames, estimates: Estimates, context: Context) -> list[Plot]:
    def chosen(rate: str) -> tuple[str, float, float] | None:
        if "sensitivity" not in estimates:
            return None
        x, y, threshold = (
            estimates["sensitivity"].estimate,
            estimates[rate].estimate,
            context.threshold,
        )
        name = "Predicted classes" if threshold is None else f"Threshold {threshold:g}"
        return None if x is None or y is None else (name, x, y)

    points, histograms = frames["roc"], frames["scores_by_class"]
    area = f"AUC {estimates['roc_auc'].value()}"
    precision = estimates.get("average_precision")
    precision_name = "Model" if precision is None else f"Average precision {precision.value()}"
    edges = [*histograms["start"], histograms["end"][-1]]
    positive = f"{class_name(context.positive or '')} rows"
    shares = {
        "Other rows": histograms["others"],
        positive[0].upper() + positive[1:]: histograms["positives"],
    }
    return [
        Plot(
            "ROC curve",
            charts.drawn("roc", {area: points}, chosen("specificity")),
            _ROC_CAPTION,
            f"ROC curve with {area}.",
        ),
        Plot(
            "Precision and recall",
            charts.drawn("precision_recall", precision_name, points, chosen("precision")),
            "How precision changes as the model finds more of the positive rows.",
            f"Precision against recall, ending at the prevalence of {points['precision'][-1]:.3f}.",
        ),
        Plot(
            "Scores by class",
            charts.drawn(
                "scores_by_class", context.names["score"], edges, shares, context.threshold
            ),
            "The less the two classes overlap, the fewer errors a threshold makes.",
            f"Histograms of the score for {positive} and for the other rows, from {edges[0]:.3g} "
            f"to {edges[-1]:.3g}.",
        ),
    ]


def tests_table(name: str, tests: pl.DataFrame, context: Context, note: str) -> Table:
    """From estimates at a widened "confidence", which say whether they "missed" their ideal."""
    rows = [
        (own.label, f"{own.value()}\n({own.interval(3)})", _ANSWERS[missed])
        for own, missed in zip(
            map(context.estimate, tests.to_dicts()), tests["missed"], strict=True
        )
    ]
    level = f"{tests['confidence'][0] * 100:.4g}%"
    notes = [
        f"{note} The brackets hold {level} intervals, which allow for all the report's tests.",
        *reasons(tests["note"]),
    ]
    flagged = tests["missed"].arg_true().to_list()
    return Table(name, ["Measure", "Estimate", "Is it off?"], rows, notes, [2], flagged=flagged)


def _bins_table(bins: pl.DataFrame) -> Table:
    rows = [
        (
            numbers.percent(row["mean_probability"]),
            numbers.count(row["n"]),
            numbers.percent(row["observed_rate"]),
            _ANSWERS[row["missed"]],
        )
        for row in bins.to_dicts()
    ]
    labels = ["Mean probability", "Rows", "Observed rate", "Is it off?"]
    flagged = bins["missed"].arg_true().to_list()
    return Table("Calibration by bin", labels, rows, words=[3], flagged=flagged)


def calibration_section(frames: Frames, estimates: Estimates, context: Context) -> list[Section]:
    if "log_loss" not in estimates:
        return []
    losses = [estimates["log_loss"], estimates["brier"]]
    tables = [estimates_table("Losses", losses, context.confidence, ["Lower is better."])]
    plots = []
    if "calibration" in frames:
        note = (
            "The slope should be 1, and is lower for probabilities that are too extreme. The "
            "intercept should be 0, and is lower for ones that run too high."
        )
        tables.append(tests_table("Calibration", frames["calibration_tests"], context, note))
        tables.append(_bins_table(frames["calibration"]))
        bins = frames["calibration"].with_columns(flagged=pl.col("missed").fill_null(False))
        points = bins.select("mean_probability", "observed_rate").rows()
        pairs = "; ".join(f"{x:.2f} gives {y:.2f}" for x, y in points)
        plots = [
            Plot(
                "Calibration plot",
                charts.drawn("calibration", bins),
                "Points on the diagonal mean that the probabilities can be taken at face value. "
                "The intervals allow for all the bins, and a diamond marks one that misses.",
                f"Probability and observed rate: {pairs}.",
            )
        ]
    lead = ""
    if "class_auc" in frames and plots:
        lead = "Calibration asks if the likeliest class is right as often as its probability says."
    return [Section(SECTIONS["calibration"], tables, lambda: plots, lead)]


def decisions_section(frames: Frames, context: Context) -> list[Section]:
    if "gains" not in frames:
        return []
    gains = frames["gains"]
    score = numbers.suiting_largest(gains["min_score"], 3)
    rows = [
        (
            numbers.percent(row["alert_rate"]),
            score(row["min_score"]),
            numbers.percent(row["capture"]),
            numbers.percent(row["rate"]),
            numbers.fixed(row["lift"], 2),
        )
        for row in gains.to_dicts()
    ]
    note = (
        "Each row flags one more bin of scores, from the highest down. The rate is the share of "
        "positives in that bin alone, and the lift is that rate over the rate of all rows."
    )
    table = Table(
        "Gains", ["Rows flagged", "Lowest score", "Positives found", "Rate", "Lift"], rows, [note]
    )
    plots = [_gains_plot(gains)]
    if "decision_curve" in frames:
        plots.append(_decision_plot(frames["decision_curve"]))
    return [Section("Acting on the score", [table], lambda: plots)]


def _gains_plot(gains: pl.DataFrame) -> Plot:
    points = pl.DataFrame({"x": [0.0, *gains["alert_rate"]], "y": [0.0, *gains["capture"]]})
    guides = {"Chance": pl.DataFrame({"x": [0, 1], "y": [0, 1]})}
    axes = ("Share of rows flagged", "Share of positives found")
    return Plot(
        "Gains curve",
        charts.drawn("against_guides", "Model", points, guides, axes),
        "What is found by flagging the rows with the highest scores.",
        f"Flagging {numbers.percent(points['x'][1])} of rows finds "
        f"{numbers.percent(points['y'][1])} of the positives.",
    )


def _decision_plot(curve: pl.DataFrame) -> Plot:
    points = curve.select("low", "high", x="threshold", y="net_benefit")
    guides = {
        "Flag every row": curve.select(x="threshold", y="treat_all"),
        "Flag none": curve.select(x="threshold", y=0),
    }
    highest = curve.select(pl.max_horizontal("net_benefit", "treat_all").max()).item()
    axes = ("Threshold", "Net benefit per row")
    return Plot(
        "Decision curve",
        charts.drawn("against_guides", "Model", points, guides, axes, max(highest, 1e-9)),
        "Net benefit is true positives minus false positives, each of those weighted by the "
        "threshold's odds. The model helps at thresholds where it is above both grey lines.",
        f"Net benefit against the threshold, at most {highest:.3g} per row.",
    )
