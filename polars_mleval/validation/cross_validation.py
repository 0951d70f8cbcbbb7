"""`cross_validate`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns, as_list, check_free
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.options import Label, check_confidence
from polars_mleval.inputs.source import Source
from polars_mleval.metrics.registry import IntoMetrics, metrics_named
from polars_mleval.splitting.schemes import Scheme, Span, check_spans, fold_roles
from polars_mleval.splitting.splitter import Splitter, check_folds
from polars_mleval.splitting.stability import is_stable
from polars_mleval.validation.baseline import baseline_output
from polars_mleval.validation.candidates import Candidate, Grid, candidates_of, formulas_of
from polars_mleval.validation.jobs import check_jobs
from polars_mleval.validation.learners import Task
from polars_mleval.validation.outcome import CrossValidation as CrossValidation
from polars_mleval.validation.problems import (
    Missing,
    Observed,
    agreed_task,
    columns_in,
    observe,
    output_schema,
    weight_role,
)
from polars_mleval.validation.resampling import Resampling
from polars_mleval.validation.results import Results
from polars_mleval.validation.scoring import AnyMetric, Scorer, check_has_direction, further_exprs
from polars_mleval.validation.trial import Run, Trial

_DEFAULT_METRICS = {
    "classification": ["roc_auc", "accuracy", "kappa"],
    "regression": ["rmse", "mae", "r2"],
}


@with_shared_parameters
def cross_validate(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str | Mapping[str, str],
    model: Any,
    *,
    k: int = 10,
    stratify: IntoColumn | None = None,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    gap: Span | None = None,
    window: Span | None = None,
    id: IntoColumns = None,
    repeats: int = 1,
    folds: IntoColumn | None = None,
    metrics: IntoMetrics | None = None,
    grid: Grid | None = None,
    baseline: IntoColumn | None = None,
    weight: IntoColumn | None = None,
    keep: IntoColumns = None,
    missing: Missing = "impute",
    positive: Label | None = None,
    task: Task | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    **parameters: Any,
) -> CrossValidation:
    """Score learners on rows that they were not trained on, and say how sure the scores are.

    Imputation, scaling, coding and tuning are all learnt within each fold's training rows. If one
    of several models fails, the others finish, and its `note` says why.

    Parameters
    ----------
    frame
        Shared; see `help(ml)`.
    formula : str or mapping
        The response and the predictors, as in "y ~ x + g", or a mapping from names to several
        formulas with one response. A `.` stands for all other columns, except those named in
        `stratify`, `group`, `time`, `id`, `folds`, `baseline` and `weight`.
    model : str, estimator, list or mapping
        A learner as in `fit`, a list of them, or a mapping from names to learners. Each is tried
        with each formula.
    k : int, default 10
        The number of folds. Rows with all their predictors get the folds that `kfold` gives
        them, and any others are dealt in.
    stratify : str or Expr, optional
        Give each fold the same mix of this column's classes, or of its deciles.
    group : str or Expr, optional
        Keep rows with the same value, such as a customer's, on one side of each fold.
    time : str or Expr, optional
        Make the folds consecutive, and train each on earlier rows only.
    gap, window : str, timedelta or number, optional
        With `time`, how long before a fold its training rows must end, such as "7d", and the
        longest span that they may cover, such as "1y".
    id : str, Expr or a list of them, optional
        A key that alone decides a row's fold, so that the fold stays when rows are added.
    repeats : int, default 1
        How many times to draw the folds anew.
    folds : str or Expr, optional
        A column of your own folds, to use instead.
    metrics : str, Metric or a list of them, optional
        The first decides tuning and `best`. The default is "roc_auc", "accuracy" and "kappa" for
        classes, and "rmse", "mae" and "r2" for numbers.
    grid : mapping or list of mappings, optional
        The values to try for each parameter, as in scikit-learn's `GridSearchCV`. With several
        models, map each one's name to its grid. Each fold searches it in five inner folds.
    baseline : str or Expr, optional
        A column of existing predictions, which is scored on the same folds. It holds numbers,
        labels, or for two classes the positive one's score.
    weight : str or Expr, optional
        Each row's importance or sampling weight, for both training and scoring.
    keep : str, Expr or a list of them, optional
        Columns to carry into `predictions`. This does not change which columns are predictors.
    missing : {"impute", "drop"}, default "impute"
        With "impute", an estimator that takes nulls gets them, and any other learner gets the
        median and a marker for "was missing". "drop" leaves such rows out for every model.
    positive
        Shared; see `help(ml)`.
    task : {"classification", "regression"}, optional
        Needed only where a response of a few whole numbers could be classes or amounts.
    confidence, seed
        Shared; see `help(ml)`.
    n_jobs : int, optional
        How many folds to fit at once, as in joblib. By default, learners that are safe on threads
        use all cores, and others are fitted one at a time. It never changes a result.
    **parameters : optional
        The metrics' own parameters, such as `beta=`, `quantile=`, `bins=` or `scale=`. Each goes to
        the metrics that have it. As `k` counts the folds, write `ml.metric("ndcg", k=5)`.

    Returns
    -------
    CrossValidation
        It has `summary`, `scores`, `predictions`, `tuning`, `best` and `folds`, and the methods
        `compare`, `importance` and `refit`.

    Examples
    --------
    >>> result = ml.datasets.pima().mleval.cross_validate(
    ...     "diabetes ~ . - split", ["naive_bayes", "lda"], stratify="diabetes", positive="pos"
    ... )
    >>> result.best, result.scores.height
    ('lda', 20)
    """
    check_confidence(confidence)
    check_jobs(n_jobs)
    check_folds(k, repeats, shuffled=time is None)
    _check_combination(folds=folds, repeats=repeats, time=time, stratify=stratify, id=id)
    source = Source(frame, may_read=True)
    splitter = Splitter.of(source, seed, stratify=stratify, group=group, time=time, id=id)
    check_spans(splitter.columns.get("time"), {"gap": gap, "window": window})
    roles = {**splitter.columns, **fold_roles(source, folds), **weight_role(source, weight)}
    existing = source.optional(baseline, "baseline")
    if existing is not None:
        roles["baseline"] = existing
    asked = _metrics(metrics, baseline, parameters)
    reserved = columns_in([*roles.values(), *_parameter_columns(asked, source)])
    formulas = formulas_of(formula, source.schema, reserved)
    candidates = {own.name: own for own in candidates_of(formulas, model, grid)}
    task = agreed_task({name: own.learner for name, own in candidates.items()}, task, positive)
    kept = [source.column(column, "keep") for column in [*as_list(id), *as_list(keep)]]
    further = {name: expr for own in asked for name, expr in further_exprs(own, source).items()}
    seen = observe(
        source,
        list(formulas.values()),
        roles,
        task=task or next((own.roles.task for own in asked if own.roles.task), None),
        positive=positive,
        missing=missing,
        seed=seed,
        kept={column.name: column.expr for column in kept},
        further=further,
    )
    problem, stable = seen.problem, is_stable(frame)
    used = asked or metrics_named(_DEFAULT_METRICS[problem.task])
    _check_suitable(used, list(candidates.values()), problem.task)
    scorer = Scorer(problem, seen.carried["further"])
    beside = _beside(seen, roles, stable=stable, repeated=repeats > 1 or "repeat" in roles)
    scheme = Scheme(splitter, seen.roles, gap, window, seen.is_complete)
    everyone = np.arange(len(problem))
    divided = scheme.fresh(everyone, k, repeats) if folds is None else scheme.given(everyone)
    if asked:
        tests = [fold.test for fold in divided if fold.repeat == divided[0].repeat]
        scorer.check(asked, tests, seen.n_missing)
    trial = Trial(scorer, scheme, divided, used[0], n_jobs)
    resampling = Resampling(scorer, scheme, divided)
    runs = {}
    if existing is not None:
        output = baseline_output(existing, seen.roles["baseline"], problem.classes)
        runs[_baseline_name(existing, candidates)] = Run(output[resampling.rows])
    baseline_name = next(iter(runs), None)
    results = Results(resampling, runs | _run_all(trial, candidates), used, confidence)
    numbers = seen.roles["row"].to_numpy() if stable else None
    facts = baseline_name, beside, numbers, missing, seen.n_missing
    return CrossValidation(results.scores(), trial, results, candidates, *facts)


def _check_combination(*, folds: Any, repeats: int, time: Any, stratify: Any, id: Any) -> None:
    if folds is not None and repeats > 1:
        raise MlevalError("Given `folds=` cannot be repeated. Make them with `kfold(repeats=)`.")
    if folds is not None and id is not None:
        raise MlevalError("`folds=` and `id=` both decide the folds. Pass the key as `group=`.")
    if time is not None and stratify is not None:
        raise MlevalError("`time=` fixes each row's fold, so it cannot go with `stratify=`.")


def _metrics(
    metrics: IntoMetrics | None, baseline: IntoColumn | None, parameters: Mapping[str, Any]
) -> list[AnyMetric]:
    """Those that were asked for. One that is relative to a baseline gets that of the call."""
    found = metrics_named(
        _DEFAULT_METRICS["regression"] if metrics is None else metrics, **parameters
    )
    return [
        own.using(baseline=baseline) if "baseline" in set(own.parameter_names) - own.fixed else own
        for own in ([] if metrics is None else found)
    ]


def _parameter_columns(metrics: Sequence[AnyMetric], source: Source) -> list[Column]:
    return [
        source.column(column, role)
        for metric in metrics
        for role, column in metric.further_columns().items()
    ]


def _check_suitable(
    metrics: Sequence[AnyMetric], candidates: Sequence[Candidate], task: Task
) -> None:
    for metric in metrics:
        if metric.roles.task not in (task, None):
            raise MlevalError(
                f"{metric.name} does not score {task}. Use, say, {_DEFAULT_METRICS[task]}."
            )
    check_has_direction(metrics[0])
    for candidate in candidates:
        candidate.learner.check_settings(candidate.name, candidate.settings, task)


def _baseline_name(column: Column, candidates: Mapping[str, Candidate]) -> str:
    name = column.name if column.description == column.name else "baseline"
    if name in candidates:
        raise MlevalError(f"The baseline and a model are both called {shown(name)}. Rename one.")
    return name


def _beside(
    seen: Observed, roles: Mapping[str, Column], *, stable: bool, repeated: bool
) -> pl.DataFrame:
    """The user's columns for `predictions`. One whose name is taken goes by its role."""
    taken = {"model", "fold", "row", *output_schema(seen.problem.classes)}
    if repeated:
        taken.add("repeat")
    kept = seen.carried["kept"]
    check_free(kept, taken, "The kept column")
    names = {"truth": seen.problem.formula.response.name}
    names |= {role: roles[role].name for role in ("group", "time", "weight") if role in roles}
    columns = {"row": seen.roles["row"]} if stable else {}
    for role, name in names.items():
        values, carried = seen.roles[role], kept.get(name)
        is_free = name not in taken and name not in columns
        is_same = carried is None or carried.equals(values)
        columns[name if is_free and is_same else role] = values
    return pl.DataFrame(columns | dict(kept))


def _run_all(trial: Trial, candidates: Mapping[str, Candidate]) -> dict[str, Run]:
    with np.errstate(all="ignore"):
        runs = {name: trial.run(candidate) for name, candidate in candidates.items()}
    failures = {name: run.failure for name, run in runs.items() if run.failure is not None}
    if len(failures) == len(runs):
        name, first = next(iter(failures.items()))
        raise MlevalError(f"The model {name!r} {first.reason}") from first.error
    return runs
