"""What the summary of a cross-validation says. It only words what has been computed."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from polars_mleval.formula.variables import columns_of
from polars_mleval.render import numbers
from polars_mleval.render.document import Check, Document, Headline, Plot, Section, Table
from polars_mleval.reports import charts
from polars_mleval.reports.scored import rows_used
from polars_mleval.validation.candidates import Candidate
from polars_mleval.validation.model import about
from polars_mleval.validation.results import Results
from polars_mleval.validation.scoring import AnyMetric
from polars_mleval.validation.standing import Standing

_MOST_TICKS = 100
_MOST_HEADLINES = 4
# Each verdict in a table, and in a sentence.
_VERDICTS = {
    "better": ("clearly better", "clearly better than"),
    "worse": ("clearly worse", "clearly worse than"),
    "unclear": ("no clear difference", "not clearly better or worse than"),
    "untested": ("not tested", "impossible to test against"),
}
_DIVISIONS = {
    "stratify": "stratified by {}",
    "group": "with no {} on both sides of a fold",
    "time": "each trained on earlier {} only",
    "id": "decided by {}",
}


def describe(
    results: Results,
    standing: Standing,
    frames: Mapping[str, pl.DataFrame],
    candidates: Sequence[Candidate],
    n_missing: int,
) -> Document:
    """`frames` holds "summary", "scores" and "tuning"."""
    summary = frames["summary"].sort(
        pl.col("model").cast(pl.Enum(standing.names)), maintain_order=True
    )
    formats = {
        metric.name: _format(metric, summary.filter(metric=metric.name)["estimate"])
        for metric in results.metrics
    }
    plots = partial(_plots, results, summary, frames["scores"])
    sections = [Section("Scores", [_scores(results, summary, formats)], plots)]
    findings = [_lead(results, summary, formats)]
    for name, comparison in [
        ("Differences from the baseline", standing.against_baseline),
        ("Differences from the best", standing.against_best),
    ]:
        if comparison is not None:
            sections.append(_differences(name, results, comparison))
            findings += _verdicts(results.metrics[0], comparison)
    if len(frames["tuning"]):
        sections.append(Section("Tuning", [_tuning(frames["tuning"])]))
    formulas = list(dict.fromkeys(candidate.formula.text for candidate in candidates))
    rows = numbers.counted(len(results.resampling.folds[0].among), "row")
    return Document(
        "Cross-validation",
        f"{rows} · {formulas[0] if len(formulas) == 1 else f'{len(formulas)} formulas'}",
        _headlines(results, summary.filter(model=standing.names[0]), formats),
        findings,
        sections,
        _data(results, candidates, n_missing) + _methods(results, standing, frames),
        checks=_checks(results),
        frames=frames,
    )


def _format(metric: AnyMetric, values: pl.Series) -> numbers.Format:
    """Three decimals for a rate. In the data's own units, digits that suit the largest value."""
    largest = max(values.drop_nulls().abs(), default=None)
    if not metric.has_units or largest is None:
        return partial(numbers.fixed, decimals=3)
    return numbers.aligned([largest], 3)


def _sentence(note: str) -> str:
    line = note.splitlines()[0].rstrip(".")
    return f"{line[0].upper()}{line[1:]}."


def _which_is_better(metric: AnyMetric) -> str:
    return "no value is best" if metric.ideal is None else f"{metric.direction} is better"


def _lead(results: Results, summary: pl.DataFrame, formats: Mapping[str, numbers.Format]) -> str:
    metric = results.metrics[0]
    scored = summary.filter(metric=metric.name).drop_nulls("estimate")
    label, shown = metric.label, formats[metric.name]
    if scored.is_empty():
        return f"No model could be scored by {label}."
    best = scored.row(0, named=True)
    value = shown(best["estimate"])
    if best["low"] is not None:
        interval = numbers.interval(best["low"], best["high"], shown)
        value += f" ({numbers.level(results.confidence)} interval {interval})"
    name = numbers.quoted(best["model"])
    if len(scored) == 1:
        return f"On rows that it was not trained on, the {label} of {name} is {value}."
    tied = [numbers.quoted(own) for own in scored.filter(estimate=best["estimate"])["model"]]
    winners = f"{name} has" if len(tied) == 1 else f"{numbers.series(tied)} share"
    models = "models" if len(scored) == len(results.runs) else "models that could be scored"
    return f"Of {len(scored)} {models}, {winners} the best {label}: {value}."


def _headlines(
    results: Results, best: pl.DataFrame, formats: Mapping[str, numbers.Format]
) -> list[Headline]:
    headlines = []
    for metric, row in zip(results.metrics[:_MOST_HEADLINES], best.to_dicts(), strict=False):
        shown, detail = formats[metric.name], "undefined" if row["estimate"] is None else ""
        if row["low"] is not None:
            interval = numbers.interval(row["low"], row["high"], shown)
            detail = f"{numbers.level(results.confidence)} CI {interval}"
        headlines.append(
            Headline(f"{metric.heading}: {row['model']}", shown(row["estimate"]), detail)
        )
    return headlines


def _checks(results: Results) -> list[Check]:
    checks = []
    for name, run in results.runs.items():
        if run.failure is not None:
            reason = run.failure.reason.splitlines()[0].rstrip(".")
            checks.append(Check("alarm", f"{numbers.quoted(name)} {reason}.", "Scores"))
    return checks


def _scores(
    results: Results, summary: pl.DataFrame, formats: Mapping[str, numbers.Format]
) -> Table:
    rows = []
    for (name,), own in summary.group_by("model", maintain_order=True):
        cells = [str(name)]
        for metric, value, low, high in own.select("metric", "estimate", "low", "high").rows():
            interval = "" if low is None else f"\n({numbers.interval(low, high, formats[metric])})"
            cells.append(formats[metric](value) + interval)
        rows.append(cells)
    order = ", best model first" if len(rows) > 1 else ""
    notes = [f"Out-of-fold scores with their {numbers.level(results.confidence)} intervals{order}."]
    failed = [name for name, run in results.runs.items() if run.failure is not None]
    notes += _notes(summary.filter(~pl.col("model").is_in(failed)), results.metrics)
    return Table("Scores", ["Model", *(metric.heading for metric in results.metrics)], rows, notes)


def _notes(summary: pl.DataFrame, metrics: Sequence[AnyMetric]) -> list[str]:
    """Each distinct note once, with the models and metrics that it is about unless it is all."""
    labels = {metric.name: metric.label for metric in metrics}
    reasons = summary.select("model", "metric", pl.col("note").str.split("; ")).drop_nulls()
    sentences = []
    for (note,), own in reasons.explode("note").group_by("note", maintain_order=True):
        names = own["model"].unique(maintain_order=True).to_list()
        keys = own["metric"].unique(maintain_order=True).to_list()
        text, subjects = str(note), []
        if len(keys) == 1 and keys[0] in text:
            text = text.replace(keys[0], labels[keys[0]], 1)
        elif len(keys) < len(labels):
            subjects.append(numbers.series([labels[name] for name in keys], 10))
        if len(names) < summary["model"].n_unique():
            subjects.append(numbers.series([numbers.quoted(name) for name in names], 10))
        sentences.append(_sentence(f"for {' of '.join(subjects)}, {text}" if subjects else text))
    return sentences


def _plots(results: Results, summary: pl.DataFrame, scores: pl.DataFrame) -> list[Plot]:
    plots = []
    for metric in results.metrics[:_MOST_HEADLINES]:
        label = metric.heading
        rows = summary.filter(metric=metric.name).drop_nulls("estimate").with_columns(label="model")
        each = {
            name: scores.filter(model=name).get_column(metric.name).head(_MOST_TICKS).to_numpy()
            for name in rows["model"]
        }
        caption = (
            f"The estimate with its {numbers.level(results.confidence)} interval, and below it a "
            f"tick for each fold. {_sentence(_which_is_better(metric))}"
        )
        for plot in charts.intervals(f"{label} by fold", rows, label, None, caption):
            draw = charts.drawn("scores_by_fold", rows, each, label)
            plots.append(Plot(plot.name, draw, caption, plot.alternative))
    return plots


def _differences(name: str, results: Results, comparison: pl.DataFrame) -> Section:
    metric, other = results.metrics[0], numbers.quoted(comparison["baseline"][0])
    shown = _format(metric, pl.concat([comparison[end] for end in ("difference", "low", "high")]))
    rows = [
        (
            row["model"],
            shown(row["difference"]),
            numbers.interval(row["low"], row["high"], shown),
            numbers.p_value(row["p_adjusted"]),
            _VERDICTS[row["verdict"]][0],
        )
        for row in comparison.to_dicts()
    ]
    interval = f"{numbers.level(results.confidence)} interval"
    notes = [f"Each model's {metric.label} less that of {other}; {_which_is_better(metric)}."]
    if comparison["p_adjusted"].ne_missing(comparison["p_value"]).any():
        notes.append("The verdict follows the adjusted p-value. The intervals are not adjusted.")
    labels = ["Model", "Difference", interval, "Adjusted p-value", "Verdict"]
    table = Table(name, labels, rows, notes + _notes(comparison, [metric]), words=[4])
    plots = charts.intervals(
        f"{name}, plotted",
        comparison.with_columns(label="model", estimate="difference"),
        f"Difference in {metric.heading}",
        0,
        f"The dashed line is no difference from {other}. Intervals are not adjusted.",
    )
    return Section(name, [table], lambda: plots)


def _verdicts(metric: AnyMetric, comparison: pl.DataFrame) -> list[str]:
    sentences, other = [], numbers.quoted(comparison["baseline"][0])
    for verdict, (_, words) in _VERDICTS.items():
        if names := [numbers.quoted(name) for name in comparison.filter(verdict=verdict)["model"]]:
            verb = "is" if len(names) == 1 else "are"
            sentences.append(
                f"{numbers.series(names, len(names))} {verb} {words} {other} in {metric.label}."
            )
    return sentences


def _tuning(tuning: pl.DataFrame) -> Table:
    chosen = tuning.filter("chosen").drop_nulls("parameter")
    rows = []
    for (name, parameter), own in chosen.group_by("model", "parameter", maintain_order=True):
        counts = own.group_by("value", maintain_order=True).len()
        counts = counts.sort("len", descending=True, maintain_order=True)
        values = [f"{value} in {numbers.counted(times, 'fold')}" for value, times in counts.rows()]
        rows.append((str(name), str(parameter), ", ".join(values)))
    failed = tuning.drop_nulls("note").unique("model", keep="first", maintain_order=True)
    notes = [
        _sentence(f"some settings of {numbers.quoted(name)} failed, and were not chosen: {note}")
        for name, note in failed.select("model", "note").rows()
    ]
    return Table("Tuning", ["Model", "Parameter", "Values chosen"], rows, notes, words=[1, 2])


def _data(results: Results, candidates: Sequence[Candidate], n_missing: int) -> list[str]:
    problem, scheme, folds = (
        results.resampling.problem,
        results.resampling.scheme,
        results.resampling.folds,
    )
    repeats = len(results.resampling.repeats)
    division = [f"{len(folds) // repeats} {'given folds' if 'folds' in scheme.values else 'folds'}"]
    division += [
        _DIVISIONS[role].format(column.description)
        for role, column in scheme.splitter.columns.items()
    ]
    for name, span in [("gap", scheme.gap), ("window", scheme.window)]:
        if span:
            division.append(f"with a {name} of {span}")
    if repeats > 1:
        division.append(f"repeated {repeats} times")
    used = columns_of(variable for own in candidates for variable in own.formula.predictors)
    incomplete = [name for name in used if name in problem.nullable]
    lines = [rows_used(len(folds[0].among), n_missing), *about(used, incomplete, problem.classes)]
    if len({candidate.formula.text for candidate in candidates}) > 1:
        lines += [f"{numbers.quoted(own.name)} is {own.formula.text}" for own in candidates]
    if untested := len(folds[0].among) - len(results.resampling.tested_once):
        lines.append(f"The earliest {numbers.counted(untested, 'row')} served only for training.")
    if problem.weight is not None:
        lines.append("Rows are weighted, both in training and in scoring.")
    return [*lines, f"{', '.join(division)}, seed {problem.seed}."]


def _methods(results: Results, standing: Standing, frames: Mapping[str, pl.DataFrame]) -> list[str]:
    lines = ["Imputation, scaling, coding and tuning are learnt within each fold's training rows."]
    if len(frames["tuning"]):
        lines.append(f"Each fold was tuned by {results.metrics[0].label}, in inner folds.")
    for method, words in [
        ("mean of folds", "The mean of the folds' scores"),
        ("pooled", "The score of the folds' pooled rows"),
    ]:
        keys = set(frames["summary"].filter(method=method)["metric"])
        if labels := [metric.label for metric in results.metrics if metric.name in keys]:
            lines.append(f"{words} is given for {numbers.series(labels, 10)}.")
    lines.append(
        "Intervals and tests use Nadeau and Bengio's corrected resampled t. A score's interval is "
        "never narrower than its rows alone allow."
    )
    if standing.pairs:
        lines.append("The best model's score is a little optimistic, as it was chosen for it.")
    if standing.pairs > 1:
        lines.append(
            f"For the same reason, p-values against the best are adjusted for all "
            f"{standing.pairs:,} pairs of models (Bonferroni)."
        )
    return lines
