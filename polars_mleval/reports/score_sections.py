"""The parts of a classification report that are about scores and probabilities."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import exact_interval
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.source import Source
from polars_mleval.queries.auc import auc
from polars_mleval.queries.calibration import calibration
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.roc import roc
from polars_mleval.render import numbers
from polars_mleval.render.document import Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.estimates import Estimate, estimates_table, from_evaluate, reasons
from polars_mleval.reports.label_sections import Findings
from polars_mleval.reports.scored import Scored

CURVE_POINTS = 300
MOST_CURVES = 6
ROC_CAPTION = "Each point is a threshold. The nearer the curve runs to the top left, the better."
_MOST_CLASSES_SHOWN = 20


def curve_name(name: str, value: float) -> str:
    return f"{name}: AUC {value:.3f}"


def _auc_estimate(row: Mapping[str, Any]) -> Estimate:
    return Estimate("roc_auc", row["auc"], row["auc_low"], row["auc_high"], "DeLong", row["note"])


def ranking_findings(
    scored: Scored, positive: Label | None, threshold: float | None, labels: Mapping[str, Estimate]
) -> Findings:
    score, confidence = scored["score"], scored.confidence
    result = scored.ask(auc, score, positive=positive, confidence=confidence)
    row = result.row(0, named=True)
    estimates = {"roc_auc": _auc_estimate(row)}
    if scored.can_evaluate:
        metrics = ["roc_auc", "average_precision"]
        estimates = from_evaluate(
            scored.ask(evaluate, metrics, score=score, positive=positive, confidence=confidence)
        )
    note = (
        "The AUC is the chance that a positive row outscores a negative one: 0.5 for a coin, 1 "
        "at best."
    )
    table = estimates_table("Areas under the curves", list(estimates.values()), confidence, [note])
    area = estimates["roc_auc"]
    if area.estimate is None:
        return Findings(estimates, [], [Section("Ranking", [table])], {"auc": result})
    points = scored.ask(roc, score, positive=positive, thresholds=CURVE_POINTS)

    def chosen(rate: str) -> tuple[str, float, float] | None:
        x, y = (labels[name].estimate if labels else None for name in ("sensitivity", rate))
        name = "Predicted classes" if threshold is None else f"Threshold {threshold:g}"
        return None if x is None or y is None else (name, x, y)

    name = f"AUC {area.estimate:.3f}"
    precision = estimates.get("average_precision")
    precision_name = "Model" if precision is None else f"Average precision {precision.estimate:.3f}"
    plots = [
        Plot(
            "ROC curve",
            charts.drawn("roc", {name: points}, chosen("specificity")),
            ROC_CAPTION,
            f"ROC curve with {name}.",
        ),
        Plot(
            "Precision and recall",
            charts.drawn("precision_recall", precision_name, points, chosen("precision")),
            "How precision falls as more of the positive rows are found.",
            f"Precision against recall, ending at the prevalence of {points['precision'][-1]:.3f}.",
        ),
        _scores_by_class(scored, positive, row["class"], threshold),
    ]
    verdict = ""
    if area.low is not None and area.high is not None:
        verdict = " better than chance" if area.low > 0.5 else " not clearly better than chance"
        verdict = (
            " worse than chance, so check which class it is for" if area.high < 0.5 else verdict
        )
    sentence = (
        f"The score ranks rows{verdict}: its AUC is {area.phrase(confidence)}."
        if verdict
        else f"The score's AUC is {area.phrase(confidence)}."
    )
    return Findings(
        estimates,
        [sentence],
        [Section("Ranking", [table], lambda: plots)],
        {"auc": result, "roc": points},
    )


def _scores_by_class(
    scored: Scored, positive: Label | None, name: str, threshold: float | None
) -> Plot:
    source, score = scored.source, pl.col("score").cast(pl.Float64)
    n, found = charts.extent(source, score=score)
    ends, bins = charts.widened(*found["score"]), int(np.clip(np.sqrt(n), 8, 40))
    truth = Source(scored.rows).column("truth", "truth")
    is_positive = holds(truth, truth.expr, 1 if positive is None else positive)
    counts = charts.counts_in(source, (2, bins), is_positive, charts.bin_of(score, ends, bins))
    shares = dict(
        zip([f"Not {name}", name], counts / counts.sum(axis=1, keepdims=True), strict=True)
    )
    return Plot(
        "Scores by class",
        charts.drawn(
            "scores_by_class",
            scored.names["score"],
            np.linspace(*ends, bins + 1),
            shares,
            threshold,
        ),
        "The less the two classes overlap, the fewer errors a threshold makes.",
        f"Histograms of the score for {name} and for the other rows, from {ends[0]:.3g} to "
        f"{ends[1]:.3g}.",
    )


def calibration_findings(scored: Scored, positive: Label | None) -> Findings:
    score, confidence = scored["score"], scored.confidence
    bins = scored.ask(calibration, score, positive=positive, confidence=confidence)
    if bins.is_empty():
        return Findings()
    # Fewer than some 15 rows a bin show noise and little else.
    if (n := int(bins["n"].sum())) < 150:
        bins = scored.ask(
            calibration, score, positive=positive, confidence=confidence, bins=max(n // 15, 2)
        )
    caption = "Points on the diagonal mean that the probabilities can be taken at face value."
    each = "; ".join(
        f"{x:.2f} gives {y:.2f}" for x, y in bins.select("mean_probability", "observed_rate").rows()
    )
    plots = [
        Plot(
            "Calibration",
            charts.drawn("calibration", bins),
            caption,
            f"Probability and observed rate: {each}.",
        )
    ]
    if not scored.can_evaluate:
        return Findings(
            {}, [], [Section("Probabilities", [], lambda: plots)], {"calibration": bins}
        )
    metrics = ["log_loss", "brier", "calibration_slope", "calibration_intercept"]
    estimates = from_evaluate(
        scored.ask(evaluate, metrics, score=score, positive=positive, confidence=confidence)
    )
    note = (
        "Lower losses are better. Calibrated probabilities have a slope of 1 and an intercept of 0."
    )
    table = estimates_table("Losses and calibration", list(estimates.values()), confidence, [note])
    sentence = _calibration_sentence(estimates, bins, confidence)
    return Findings(
        estimates,
        [sentence],
        [Section("Probabilities", [table], lambda: plots)],
        {"calibration": bins},
    )


def _calibration_sentence(
    estimates: Mapping[str, Estimate], bins: pl.DataFrame, confidence: float
) -> str:
    """Three tests share the allowed error: of the slope, of the intercept, and of the bins."""
    error = (1 - confidence) / 3
    widening = NormalDist().inv_cdf(error / 2) / NormalDist().inv_cdf((1 - confidence) / 2)
    faults = []
    for name, ideal, below, above in [
        ("intercept", 0, "run too high", "run too low"),
        ("slope", 1, "are too extreme", "are too cautious"),
    ]:
        _, value, low, *_ = estimates[f"calibration_{name}"]
        if value is not None and low is not None and abs(value - ideal) > widening * (value - low):
            fault = below if value < ideal else above
            if name == "slope" and value + widening * (value - low) < 0:
                fault = "point the wrong way"
            faults.append(f"{fault} (calibration {name} {value:.2f})")
    if faults:
        return f"The probabilities {' and '.join(faults)}."
    n, expected, observed = bins.select("n", "mean_probability", "observed_rate").to_numpy().T
    least, most = exact_interval(np.round(n * observed), n, 1 - error / len(bins))
    if off := int(((expected < least) | (expected > most)).sum()):
        return f"The probabilities clearly miss the observed rate in {off} of {len(bins)} bins."
    return "The probabilities show no clear sign of miscalibration."


def class_ranking_findings(scored: Scored, scores: Mapping[Label, pl.Expr]) -> Findings:
    """For a score a class."""
    each = scored.ask(auc, scores, average="per_class", confidence=scored.confidence)
    known = each.drop_nulls("auc")
    macro = Estimate("roc_auc", known["auc"].mean())  # type: ignore[arg-type]
    shown = each.sort("auc", nulls_last=True, maintain_order=True).head(_MOST_CLASSES_SHOWN)
    rows = [
        (row["class"], numbers.fixed(row["auc"]), _auc_estimate(row).interval())
        for row in shown.to_dicts()
    ]
    notes = [
        "Each class against the rest, weakest first, with DeLong's intervals. The mean's takes a "
        "bootstrap: see `evaluate`."
    ]
    notes += [f"{len(each) - len(shown):,} stronger classes are left out."] * (
        len(each) > len(shown)
    )
    labels = ["Class", "ROC AUC", f"{numbers.level(scored.confidence)} interval"]
    table = Table(
        "AUC by class",
        labels,
        [*rows, ("(mean of all)", numbers.fixed(macro.estimate), "")],
        [*notes, *reasons(shown["note"].to_list())],
    )
    by_text = {
        str(label).lower() if isinstance(label, bool) else str(label): label for label in scores
    }
    curves = {
        curve_name(name, value): scored.ask(
            roc, scores[by_text[name]], positive=by_text[name], thresholds=CURVE_POINTS
        )
        for name, value in shown.drop_nulls("auc").head(MOST_CURVES).select("class", "auc").rows()
    }
    caption = ROC_CAPTION + f" These are the {len(curves)} weakest classes." * (
        len(known) > len(curves)
    )
    plots = (
        [
            Plot(
                "ROC curves",
                charts.drawn("roc", curves),
                caption,
                f"ROC curves: {'; '.join(curves)}.",
            )
        ]
        if curves
        else []
    )
    return Findings(
        {"roc_auc": macro}, [], [Section("Ranking", [table], lambda: plots)], {"auc": each}
    )
