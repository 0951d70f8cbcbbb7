"""Scores of out-of-fold predictions, and Nadeau and Bengio's inference from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import Wald, wald
from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.fields import Scores
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import notes
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.metrics.definition import Metric
from polars_mleval.splitting.schemes import Fold
from polars_mleval.validation.learners import Output, Problem


def fold_scores(
    problem: Problem,
    folds: Sequence[Fold],
    outputs: Sequence[Output],
    metrics: Sequence[Metric[Any]],
    gives_probabilities: bool,
) -> pl.DataFrame:
    """A row a fold: `n`, each metric, and a `note`."""
    groups = Segments.of_sizes([len(fold.test) for fold in folds])
    frame, scores, options = _scored(problem, folds, outputs)
    column = {name: Column(name, pl.col(name), dtype) for name, dtype in frame.schema.items()}
    columns, reasons = {"n": groups.sizes}, []
    summaries: dict[Any, Any] = {}
    for metric in metrics:
        lacking = metric.kind in ("scores", "probabilities") and not scores
        if lacking or (metric.kind == "probabilities" and not gives_probabilities):
            columns[metric.name] = np.full(len(folds), np.nan)
            reasons.append(
                (groups.sizes > 0, f"no {metric.name}: the model gives no {metric.kind}")
            )
            continue
        if metric.reduction not in summaries:
            other: Scores = column["predicted"]
            if metric.kind in ("scores", "probabilities"):
                by_class = {label: column[name] for label, name in scores.items()}
                other = by_class if len(by_class) > 1 else column["score"]
            inputs = metric.inputs_of(column["truth"], other, options, {})
            rows = Rows.checked(frame.select(inputs.exprs()), groups, inputs)
            summaries[metric.reduction] = metric.reduction.summarise(rows)
        columns[metric.name] = metric.value(summaries[metric.reduction])
        found = metric.notes(summaries[metric.reduction], columns[metric.name], groups.sizes > 0)
        reasons += [(note.applies, note.text) for note in found]
    return pl.DataFrame({**columns, "note": notes(len(folds), reasons)}, nan_to_null=True)


def _scored(
    problem: Problem, folds: Sequence[Fold], outputs: Sequence[Output]
) -> tuple[pl.DataFrame, dict[Any, str], Options]:
    """The folds' rows one after another, the score column of each class, and the options."""
    truth = problem.y[np.concatenate([fold.test for fold in folds])]
    pair = {"truth": truth, "predicted": np.concatenate([output.predicted for output in outputs])}
    classes = problem.classes
    if classes is None:
        return pl.DataFrame(pair), {}, Options()
    all_scores = [output.scores for output in outputs if output.scores is not None]
    if len(classes.labels) == 2:
        positive = classes.labels.index(classes.require_positive())
        frame, names = (
            pl.DataFrame({role: codes == positive for role, codes in pair.items()}),
            {positive: "score"},
        )
        options = Options()
    else:
        labels = pl.Series(classes.labels).cast(classes.columns[0].dtype)
        frame = pl.DataFrame({role: labels.gather(codes) for role, codes in pair.items()})
        names = {code: f"score {code}" for code in range(len(labels))}
        options = Options(classes.positive, "macro" if classes.positive is None else "auto")
    if not all_scores:
        return frame, {}, options
    columns = {
        name: np.concatenate([one[:, code] for one in all_scores]) for code, name in names.items()
    }
    return (
        frame.with_columns(**columns),
        {classes.labels[code]: name for code, name in names.items()},
        options,
    )


def closeness_to_ideal(metric: Metric[Any], value: Any) -> float:
    """Higher is better, whichever way the metric runs."""
    return -np.inf if value is None else float(metric.goodness(value))


def corrected_t(scores: Array, test_share: float, confidence: float) -> tuple[Array, Array, Wald]:
    """The mean and standard deviation of each row's defined scores, and the test of that mean.

    Folds share training rows, so the variance gains `test_share`: test rows over training rows.
    """
    known = ~np.isnan(scores)
    count = known.sum(axis=1)
    mean = np.where(known, scores, 0).sum(axis=1) / count
    squares = np.where(known, (scores - mean[:, None]) ** 2, 0).sum(axis=1)
    std = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    std = np.where(std <= 1e-14 * np.abs(mean), 0, std)
    return mean, std, wald(mean, std * np.sqrt(1 / count + test_share), confidence, count - 1)
