"""What the summary of a cross-validation says."""

from collections.abc import Sequence

import polars as pl

from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.comparison_report import differences_section, verdicts
from polars_mleval.reports.estimates import Estimate, label_in_sentence, metric_format, reasons
from polars_mleval.reports.scored import rows_used
from polars_mleval.splitting.schemes import Fold
from polars_mleval.validation import results
from polars_mleval.validation.model import about
from polars_mleval.validation.scoring import closeness_to_ideal
from polars_mleval.validation.trial import Trial

_MOST_TICKS = 100


def describe(
    trial: Trial,
    folds: Sequence[Fold],
    scores: pl.DataFrame,
    summary: pl.DataFrame,
    tuning: pl.DataFrame,
    confidence: float,
) -> Document:
    metric = trial.metric
    ranked = sorted(
        summary.filter(metric=metric.name).select("model", "estimate").rows(),
        key=lambda row: -closeness_to_ideal(metric, row[1]),
    )
    names = [name for name, _ in ranked]
    summary = summary.sort(pl.col("model").cast(pl.Enum(names)), maintain_order=True)
    best = [
        Estimate(*row)
        for row in summary.filter(model=names[0]).select("metric", "estimate", "low", "high").rows()
    ]
    plots = [plot for one in best[:4] for plot in _by_fold(scores, summary, one.metric, confidence)]
    sections = [Section("Scores", [_scores(summary, scores, best, confidence)], lambda: plots)]
    findings = []
    if best[0].estimate is not None:
        name, label = numbers.quoted(names[0]), label_in_sentence(metric.name)
        lead = f"Of {len(names)} models, {name} has the best {label}:"
        alone = f"On rows that it was not trained on, the {label} of {name} is"
        findings = [f"{lead if len(names) > 1 else alone} {best[0].phrase(confidence)}."]
    methods = _methods(trial, folds)
    if len(names) > 1 and findings:
        against = results.comparison(scores, folds, metric.name, names[0], confidence, "none")
        # The best was picked after the fact, so any pair might have been the one compared.
        pairs = len(names) * (len(names) - 1) // 2
        against = against.with_columns(
            label="model", p_adjusted=(pl.col("p_value") * pairs).clip(0, 1)
        )
        against = against.sort(pl.col("model").cast(pl.Enum(names)))
        sections.append(
            differences_section("Differences from the best", "Model", against, confidence)
        )
        findings += verdicts(against, confidence)
        methods.append("The best model's score is a little optimistic, as it was chosen for it.")
        methods += [
            f"For the same reason, p-values are adjusted for all {pairs:,} pairs of models "
            "(Bonferroni), which is stricter than a comparison with a baseline fixed beforehand."
        ] * (pairs > 1)
    if len(tuning):
        sections.append(Section("Tuning", [_tuning(tuning)]))
        methods.append(
            f"Each fold tuned its parameters by {metric.label}, in inner folds of its own "
            "training rows."
        )
    headlines = [one.headline(confidence, f"{one.label}: {names[0]}") for one in best[:4]]
    return Document(
        "Cross-validation", trial.problem.formula.text, headlines, findings, sections, methods
    )


def _scores(
    summary: pl.DataFrame, scores: pl.DataFrame, best: Sequence[Estimate], confidence: float
) -> Table:
    formats = {
        one.metric: metric_format(
            one.metric, summary.filter(metric=one.metric)["estimate"].to_list(), 3
        )
        for one in best
    }
    rows = [
        [
            name,
            *(
                f"{formats[metric](value)}\n({numbers.interval(low, high, formats[metric])})"
                for metric, value, low, high in own.select(
                    "metric", "estimate", "low", "high"
                ).rows()
            ),
        ]
        for (name,), own in summary.group_by("model", maintain_order=True)
    ]
    notes = [
        f"The mean over the folds and its {numbers.level(confidence)} interval, best model first."
    ]
    notes += reasons([*summary["note"], *scores["note"]])
    return Table("Scores", ["Model", *(one.label for one in best)], rows, notes)


def _by_fold(
    scores: pl.DataFrame, summary: pl.DataFrame, metric: str, confidence: float
) -> list[Plot]:
    rows = summary.filter(metric=metric).drop_nulls("estimate").with_columns(label="model")
    each = {
        name: scores.filter(model=name)[metric].head(_MOST_TICKS).to_numpy()
        for name in rows["model"]
    }
    label = METRICS[metric].label
    caption = (
        f"The mean with its {numbers.level(confidence)} interval, and below it a tick for each "
        f"fold. {METRICS[metric].direction.capitalize()} is better."
    )
    return [
        Plot(
            plot.name, charts.drawn("scores_by_fold", rows, each, label), caption, plot.alternative
        )
        for plot in charts.intervals(f"{label} by fold", rows, label, None, caption)
    ]


def _tuning(tuning: pl.DataFrame) -> Table:
    counts = (
        tuning.group_by("model", "parameter", "value", maintain_order=True)
        .len()
        .sort("len", descending=True, maintain_order=True)
    )
    rows = [
        (
            name,
            parameter,
            ", ".join(
                f"{value} in {numbers.counted(times, 'fold')}"
                for value, times in counts.filter(model=name, parameter=parameter)
                .select("value", "len")
                .rows()
            ),
        )
        for name, parameter in tuning.select("model", "parameter")
        .unique(maintain_order=True)
        .rows()
    ]
    return Table("Tuning", ["Model", "Parameter", "Values chosen"], rows, words=[1, 2])


def _methods(trial: Trial, folds: Sequence[Fold]) -> list[str]:
    problem, scheme = trial.problem, trial.scheme
    repeats = len({fold.repeat for fold in folds})
    wording = {
        "stratify": "stratified by {}",
        "group": "with no {} on both sides of a fold",
        "time": "each trained on earlier {} only",
    }
    how = [wording[role].format(one.description) for role, one in scheme.splitter.columns.items()]
    how += [
        f"with a {name} of {span}"
        for name, span in [("gap", scheme.gap), ("window", scheme.window)]
        if span
    ]
    how += [f"repeated {repeats} times"] * (repeats > 1)
    given = " given" * ("folds" in scheme.values)
    return [
        rows_used(len(folds[0].among), problem.n_missing),
        *about(problem.formula, problem.classes),
        ", ".join([f"{len(folds) // repeats}{given} folds", *how, f"seed {problem.seed}."]),
        "Scaling, coding and tuning are learnt within each fold's training rows.",
        "Intervals and tests use Nadeau and Bengio's corrected resampled t.",
    ]
