"""The results of cross-validation as frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import Adjustment, adjusted
from polars_mleval.inputs.source import Result, notes, repeated
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.definition import Metric
from polars_mleval.metrics.registry import METRICS
from polars_mleval.queries import compare
from polars_mleval.queries.results import floats
from polars_mleval.splitting.schemes import Fold
from polars_mleval.validation.learners import Output, Problem
from polars_mleval.validation.problems import decoded
from polars_mleval.validation.scoring import corrected_t, fold_scores
from polars_mleval.validation.trial import Tested, Trial

_METHOD = "corrected resampled t"
_FEWEST_TO_SCORE = 4
_FEWEST_UNBIASED = 10


def _fold_columns(name: str, folds: Sequence[Fold]) -> pl.DataFrame:
    frame = pl.DataFrame(
        {
            "model": name,
            "repeat": [one.repeat for one in folds],
            "fold": [one.label for one in folds],
        }
    )
    return frame if frame["repeat"].n_unique() > 1 else frame.drop("repeat")


def _test_share(folds: Sequence[Fold]) -> float:
    return sum(len(fold.test) for fold in folds) / sum(fold.train_size for fold in folds)


def scores(
    problem: Problem,
    folds: Sequence[Fold],
    tested: Mapping[str, Sequence[Tested]],
    metrics: Sequence[Metric[Any]],
) -> pl.DataFrame:
    return pl.concat(
        _fold_columns(name, folds).hstack(
            fold_scores(
                problem, folds, [one.output for one in own], metrics, own[0].gives_probabilities
            )
        )
        for name, own in tested.items()
    )


def predictions(
    trial: Trial, folds: Sequence[Fold], tested: Mapping[str, Sequence[Tested]]
) -> pl.DataFrame:
    """Model by model and fold by fold. `row` is the row's number in the user's frame."""
    beside = trial.scheme.values
    roles = {
        role: one.name for role, one in trial.scheme.splitter.columns.items() if role != "stratify"
    }
    roles = {"truth": trial.problem.formula.response.name, **roles}
    rows = beside.select("row", *roles)[np.concatenate([fold.test for fold in folds])]
    which = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    frame = pl.concat(
        _fold_columns(name, folds)[which]
        .hstack(rows)
        .hstack(decoded(trial.problem.classes, [one.output for one in own]))
        for name, own in tested.items()
    )
    for role, name in roles.items():
        frame = frame if name in frame else frame.rename({role: name})
    return frame


def tuning(folds: Sequence[Fold], tested: Mapping[str, Sequence[Tested]]) -> pl.DataFrame:
    frames = []
    for name, own in tested.items():
        chosen = [
            (at, key, str(value))
            for at, one in enumerate(own)
            for key, value in one.parameters.items()
        ]
        frame = pl.DataFrame(
            chosen, {"at": pl.Int64, "parameter": pl.String, "value": pl.String}, orient="row"
        )
        frames.append(_fold_columns(name, folds)[frame["at"]].hstack(frame.drop("at")))
    return pl.concat(frames)


def _by_model(scores: pl.DataFrame, metric: str) -> tuple[list[str], Array]:
    names = scores["model"].unique(maintain_order=True).to_list()
    return names, scores[metric].to_numpy().reshape(len(names), -1)


def needs_pooling(metric: Metric[Any], folds: Sequence[Fold]) -> bool:
    """Whether the folds are too small for the metric: one row's RMSE is its absolute error."""
    return not metric.is_mean and _mean_size(folds) < _FEWEST_TO_SCORE


def _mean_size(folds: Sequence[Fold]) -> float:
    return sum(len(fold.test) for fold in folds) / len(folds)


def _pooled(
    problem: Problem, folds: Sequence[Fold], own: Sequence[Tested], metric: Metric[Any]
) -> float:
    """The metric of all out-of-fold predictions together."""
    whole = replace(folds[0], test=np.concatenate([fold.test for fold in folds]))
    parts = zip(*(one.output for one in own), strict=True)
    predicted, chances = (None if part[0] is None else np.concatenate(part) for part in parts)
    assert predicted is not None
    found = fold_scores(
        problem, [whole], [Output(predicted, chances)], [metric], own[0].gives_probabilities
    )
    return float(found[metric.name].to_numpy()[0])


def summary(
    problem: Problem,
    folds: Sequence[Fold],
    tested: Mapping[str, Sequence[Tested]],
    scores: pl.DataFrame,
    confidence: float,
) -> pl.DataFrame:
    schema = {
        "model": pl.String,
        "metric": pl.String,
        **floats("estimate", "std", "low", "high"),
        "n_folds": pl.Int64,
        "note": pl.String,
    }
    frames = []
    for metric in (METRICS[name] for name in scores.columns if name in METRICS):
        names, values = _by_model(scores, metric.name)
        mean, std, test = corrected_t(values, _test_share(folds), confidence)
        known = (~np.isnan(values)).sum(axis=1)
        reasons = [
            (known < len(folds), f"{metric.name} is undefined in some folds, which are left out"),
            (np.isnan(test.low) & (known > 0), "no interval: the folds do not differ"),
        ]
        low, high = np.clip([test.low, test.high], *metric.range)
        if needs_pooling(metric, folds):
            mean = np.array([_pooled(problem, folds, own, metric) for own in tested.values()])
            std = low = high = np.full(len(names), np.nan)
            reasons = [(known >= 0, "the folds are too small to score, so their rows are pooled")]
        elif not metric.is_mean and _mean_size(folds) < _FEWEST_UNBIASED:
            reasons.append((known > 0, "folds of so few rows bias the mean: use fewer folds"))
        columns = {"estimate": mean, "std": std, "low": low, "high": high, "n_folds": known}
        words = {
            "model": pl.Series(names),
            "metric": repeated(metric.name, len(names)),
            "note": notes(len(names), reasons),
        }
        frames.append(Result(columns | words).frame(schema).with_row_index("place"))
    return pl.concat(frames).sort("place", maintain_order=True).drop("place")


def comparison(
    scores: pl.DataFrame,
    folds: Sequence[Fold],
    metric: str,
    baseline: str,
    confidence: float,
    adjust: Adjustment,
) -> pl.DataFrame:
    """In the columns of `compare`, where `n` counts the folds that both models have a score in."""
    names, values = _by_model(scores, metric)
    if needs_pooling(METRICS[metric], folds):
        values = np.full(values.shape, np.nan)
    others, base = np.delete(values, names.index(baseline), axis=0), values[names.index(baseline)]
    differences, share, size = others - base, _test_share(folds), len(others)
    with np.errstate(all="ignore"):
        mean, _, test = corrected_t(differences, share, confidence)
        own, theirs = (
            corrected_t(side + 0 * differences, share, confidence)[0] for side in (others, base)
        )
    n_missing = np.isnan(differences).sum(axis=1)
    texts = {"baseline": baseline, "metric": metric, "method": _METHOD}
    columns: dict[str, Array | pl.Series] = {
        name: repeated(text, size) for name, text in texts.items()
    }
    columns |= {"model": pl.Series([name for name in names if name != baseline]), **test._asdict()}
    columns |= {"estimate": own, "baseline_estimate": theirs, "difference": mean}
    columns |= {
        "p_adjusted": adjusted(test.p_value, adjust),
        "n": len(folds) - n_missing,
        "n_missing": n_missing,
    }
    columns["note"] = notes(
        size,
        [
            (
                np.isnan(test.p_value),
                "no test: the folds are too small, or the difference is undefined or constant",
            )
        ],
    )
    return Result(columns).frame(compare.SCHEMA)
