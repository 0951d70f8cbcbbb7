"""`cross_validate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import polars as pl

from polars_mleval.formula.parsing import parse
from polars_mleval.inference.distributions import Adjustment
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import Label, check_choice, check_confidence, check_integer
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.definition import Metric
from polars_mleval.metrics.registry import metrics_named
from polars_mleval.render.document import Document
from polars_mleval.render.summary import Summary
from polars_mleval.splitting.schemes import Fold, Scheme, Span, check_spans, fold_roles
from polars_mleval.splitting.splits import Splitter, check_folds
from polars_mleval.validation import results
from polars_mleval.validation.document import describe
from polars_mleval.validation.estimators import learner_for, name_of
from polars_mleval.validation.learners import Task
from polars_mleval.validation.model import Model
from polars_mleval.validation.problems import agreed_task, define_problem
from polars_mleval.validation.scoring import closeness_to_ideal
from polars_mleval.validation.trial import Candidate, Trial, naming

_DEFAULT_METRICS = {
    "classification": ["roc_auc", "accuracy", "kappa"],
    "regression": ["rmse", "mae", "r2"],
}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Summary):
    """The result of `cross_validate`.

    `predictions` are out of fold, `scores` has a row a model and fold, `summary` a row a model
    and metric, and `tuning` the parameters that each fold chose.
    """

    predictions: pl.DataFrame
    scores: pl.DataFrame
    summary: pl.DataFrame
    tuning: pl.DataFrame
    confidence: float
    _trial: Trial
    _candidates: Mapping[str, Candidate]
    _folds: Sequence[Fold]
    _rows: Array

    @property
    def best(self) -> str:
        """The name of the model with the best mean of the first metric."""
        metric = self._trial.metric
        rows = self.summary.filter(metric=metric.name).drop_nulls("estimate")
        if rows.is_empty():
            raise MlevalError(f"No model has a value of {metric.name}, so none is best.")
        return str(
            max(
                rows.select("model", "estimate").rows(),
                key=lambda row: closeness_to_ideal(metric, row[1]),
            )[0]
        )

    @property
    def folds(self) -> list[tuple[Array, Array]]:
        """The frame's row numbers to train and to test on, for scikit-learn's `cv=`."""
        return [(self._rows[fold.train], self._rows[fold.test]) for fold in self._folds]

    def compare(
        self, metric: str | None = None, *, baseline: str | None = None, adjust: Adjustment = "holm"
    ) -> pl.DataFrame:
        """Each model against the baseline, by default the first: the corrected resampled t."""
        names, metrics = (
            list(self._candidates),
            self.summary["metric"].unique(maintain_order=True).to_list(),
        )
        if len(names) < 2:
            raise MlevalError(
                "Comparing needs two or more models: pass `cross_validate` a list of them."
            )
        metric, baseline = metric or metrics[0], baseline or names[0]
        check_choice("metric", metric, metrics)
        check_choice("baseline", baseline, names)
        check_choice("adjust", adjust, get_args(Adjustment))
        return results.comparison(
            self.scores, self._folds, metric, baseline, self.confidence, adjust
        )

    def refit(self, model: str | None = None) -> Model:
        """A model, by default the best, tuned and trained on all rows."""
        name = self.best if model is None else model
        check_choice("model", name, self._candidates)
        rows = self._folds[0].among
        with naming(name), np.errstate(all="ignore"):
            trained, parameters = self._trial.train(self._candidates[name], rows, is_fold=False)
        return Model.of(name, self._trial.problem, trained, parameters, len(rows))

    def _describe(self) -> Document:
        return describe(
            self._trial, self._folds, self.scores, self.summary, self.tuning, self.confidence
        )


def cross_validate(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    model: Any,
    *,
    k: int = 10,
    stratify: IntoColumn | None = None,
    group: IntoColumn | None = None,
    time: IntoColumn | None = None,
    gap: Span | None = None,
    window: Span | None = None,
    repeats: int = 1,
    folds: IntoColumn | None = None,
    metrics: str | Sequence[str] | None = None,
    grid: Mapping[str, Any] | None = None,
    positive: Label | None = None,
    task: Task | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    n_jobs: int = -1,
) -> CrossValidation:
    """Score one learner, or a list or a mapping of several, on rows that it was not trained on.

    Folds are those of `kfold`, or come from the column `folds`. With `time`, each of k folds
    trains on earlier rows only: at least `gap` earlier, within `window`, and of other groups.
    The columns named in these options are never part of the formula's `.`.

    `grid` maps parameters to their values, or model names to such mappings. It is searched in
    inner folds by the first of `metrics`, which also decides `best`. `n_jobs` is joblib's.

    >>> result = ml.datasets.pima().mleval.cross_validate(
    ...     "diabetes ~ . - split", ["naive_bayes", "lda"], stratify="diabetes", positive="pos"
    ... )
    >>> result.best, result.scores.height
    ('lda', 20)
    """
    check_confidence(confidence)
    check_integer("n_jobs", n_jobs, -1 if n_jobs else 1)
    check_folds(k, repeats, shuffled=time is None)
    if folds is not None and repeats > 1:
        raise MlevalError("Given `folds=` cannot be repeated. Make them with `kfold(repeats=)`.")
    if time is not None and stratify is not None:
        raise MlevalError("`time=` fixes each row's fold, so it cannot go with `stratify=`.")
    source, candidates = Source(frame, may_read=True), _candidates(model, grid)
    splitter = Splitter.of(source, seed, stratify=stratify, group=group, time=time)
    check_spans(splitter.columns.get("time"), {"gap": gap, "window": window})
    roles = {**splitter.columns, **fold_roles(source, folds)}
    parsed = parse(
        formula,
        source.schema,
        {name for one in roles.values() for name in one.expr.meta.root_names()},
    )
    asked = None if metrics is None else metrics_named(metrics)
    task = agreed_task({name: one.learner for name, one in candidates.items()}, task, positive)
    problem, beside = define_problem(source, parsed, task or _task_of(asked), positive, seed, roles)
    task = "regression" if problem.classes is None else "classification"
    chosen = asked or metrics_named(_DEFAULT_METRICS[task])
    for metric in chosen:
        if _task_of([metric]) != task:
            raise MlevalError(
                f"{metric.name} does not score {task}. Use, say, {_DEFAULT_METRICS[task]}."
            )
    for name, candidate in candidates.items():
        candidate.learner.check_parameters(name, candidate.grid, task)
    scheme, everyone = Scheme(splitter, beside, gap, window), np.arange(len(beside))
    divided = scheme.fresh(everyone, k, repeats) if folds is None else scheme.given(everyone)
    trial = Trial(problem, scheme, chosen[0])
    with np.errstate(all="ignore"):
        tested = dict(
            zip(candidates, trial.run(list(candidates.values()), divided, n_jobs), strict=True)
        )
        scores = results.scores(problem, divided, tested, chosen)
        summary = results.summary(problem, divided, tested, scores, confidence)
    predictions = results.predictions(trial, divided, tested)
    rows = beside["row"].to_numpy()
    return CrossValidation(
        predictions,
        scores,
        summary,
        results.tuning(divided, tested),
        confidence,
        trial,
        candidates,
        divided,
        rows,
    )


def _task_of(metrics: Sequence[Metric[Any]] | None) -> Task | None:
    if metrics is None:
        return None
    return "regression" if metrics[0].kind == "values" else "classification"


def _candidates(model: Any, grid: Mapping[str, Any] | None) -> dict[str, Candidate]:
    if isinstance(model, Mapping):
        models = {str(name): one for name, one in model.items()}
    else:
        listed = model if isinstance(model, list | tuple) else [model]
        models = {name_of(one): one for one in listed}
        if len(models) < len(listed):
            raise MlevalError("Two models share a name. Pass a mapping from names to models.")
    if not models:
        raise MlevalError("Pass at least one model.")
    if not isinstance(grid := grid or {}, Mapping):
        raise MlevalError('`grid` is a mapping such as {"max_depth": [2, 4, 8]}.')
    if not all(isinstance(one, Mapping) for one in grid.values()):
        if len(models) > 1:
            raise MlevalError(
                'With several models, name the one to tune: grid={"tree": {"max_depth": [2, 4]}}.'
            )
        grid = dict.fromkeys(models, grid)
    for name, own in grid.items():
        check_choice("model in the grid", name, models)
        for parameter, values in own.items():
            if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
                raise MlevalError(
                    f"The grid's {parameter!r} needs a list of values, not {values!r}."
                )
    return {
        name: Candidate(name, learner_for(one), grid.get(name, {})) for name, one in models.items()
    }
