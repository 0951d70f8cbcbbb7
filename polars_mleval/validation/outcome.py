"""What `cross_validate` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.distributions import Adjustment
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import check_choice, check_integer, check_seed
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.registry import IntoMetric
from polars_mleval.render.document import Document
from polars_mleval.render.summary import Summary
from polars_mleval.splitting.schemes import UNSTABLE_ROWS
from polars_mleval.validation.candidates import Candidate
from polars_mleval.validation.document import describe
from polars_mleval.validation.importance import Shuffles, importances
from polars_mleval.validation.model import Model, naming, trained_model
from polars_mleval.validation.problems import Missing, decoded
from polars_mleval.validation.results import Results
from polars_mleval.validation.scoring import AnyMetric, check_has_direction
from polars_mleval.validation.standing import ranked, standing_of
from polars_mleval.validation.trial import Trial, chosen


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Summary):
    """The result of `cross_validate`. Print it for the scores, the best model and the differences.

    Attributes
    ----------
    scores : DataFrame
        One row per model and fold: `model`, `fold`, `n`, a column for each metric, and `note`.
        With repeats, `repeat` stands before `fold`, here and in the other frames.

    Examples
    --------
    >>> result = ml.datasets.swiss().mleval.cross_validate("Fertility ~ Education", "linear", k=5)
    >>> result.scores.columns
    ['model', 'fold', 'n', 'rmse', 'mae', 'r2', 'note']
    """

    scores: pl.DataFrame
    _trial: Trial
    _results: Results
    _candidates: Mapping[str, Candidate]
    _baseline: str | None
    # The columns that `predictions` takes from the user's frame.
    _beside: pl.DataFrame
    # The rows' numbers in the user's frame, if they mean anything there.
    _numbers: Array | None
    _missing: Missing
    _n_missing: int

    @property
    def confidence(self) -> float:
        """The confidence level of the intervals."""
        return self._results.confidence

    @cached_property
    def summary(self) -> pl.DataFrame:
        """One row per model and metric.

        Its columns are `model`, `metric`, `method`, `parameters`, `n_folds`, `std`, `estimate`,
        `low`, `high` and `note`. `method` says whether the estimate is the mean of the folds'
        scores or the score of their pooled rows. `std` is the folds' standard deviation.
        """
        return self._results.summary()

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The out-of-fold predictions, with one row per model, repeat and tested row.

        Its columns are `model`, `fold`, `row`, the truth, the columns of `group`, `time`, `id`,
        `weight` and `keep`, and those of `Model.predict`. `row` is the row's number in your frame.
        A LazyFrame whose order may change has no `row`; use `keep=` instead.
        """
        resampling, classes = self._results.resampling, self._trial.problem.classes
        beside = self._beside[resampling.rows]
        return pl.concat(
            self._results.fold_columns(name)[resampling.segments.ids]
            .hstack(beside)
            .hstack(decoded(classes, run.output, len(beside)))
            for name, run in self._results.runs.items()
        )

    @cached_property
    def tuning(self) -> pl.DataFrame:
        """Every candidate of the grid, with one row per model, fold, candidate and parameter.

        Its columns are `model`, `fold`, `candidate`, `note`, `parameter`, `value`, `score` and
        `chosen`. `score` is the first metric's mean in the inner folds. The chosen candidate's
        score is optimistic, so judge the model by `summary`.
        """
        return self._results.tuning(list(self._candidates.values()))

    @property
    def best(self) -> str:
        """The name of the model, or of the baseline, with the best value of the first metric."""
        return self._best_of(list(self._results.runs))

    @property
    def folds(self) -> list[tuple[Array, Array]]:
        """The frame's row numbers to train and to test on, for scikit-learn's `cv=`."""
        if self._numbers is None:
            raise MlevalError(
                f"{UNSTABLE_ROWS} Collect it first, or carry columns along with `keep=`."
            )
        return [(self._numbers[fold.train], self._numbers[fold.test]) for fold in self._trial.folds]

    def compare(
        self,
        metric: IntoMetric | None = None,
        *,
        baseline: str | None = None,
        adjust: Adjustment = "holm",
    ) -> pl.DataFrame:
        """Test each model against one of them, on the same folds.

        Parameters
        ----------
        metric : str or Metric, optional
            One of the metrics that were computed. The default is the first.
        baseline : str, optional
            The model to compare with. The default is the `baseline=` column, or else the first.
        adjust : {"holm", "bonferroni", "fdr_bh", "fdr_by", "none"}, default "holm"
            How `p_adjusted` allows for the number of comparisons.

        Returns
        -------
        DataFrame
            One row per other model, in the columns of `ml.compare`. `difference` is the model's
            value less the baseline's, and `n` counts folds.

        Examples
        --------
        >>> formulas = {"one": "Fertility ~ Agriculture", "all": "Fertility ~ . - Province"}
        >>> result = ml.datasets.swiss().mleval.cross_validate(formulas, "linear")
        >>> result.compare().select("model", pl.col("difference").round(1)).row(0)
        ('all', -4.4)
        """
        names = list(self._results.runs)
        if len(names) < 2:
            raise MlevalError(
                "Comparing needs two or more models. Pass `cross_validate` a list of them, "
                "several formulas or a `baseline=`."
            )
        baseline = names[0] if baseline is None else baseline
        check_choice("baseline", baseline, names)
        check_choice("adjust", adjust, get_args(Adjustment))
        return self._results.comparison(self._metric(metric), baseline, adjust)

    @with_shared_parameters
    def importance(
        self,
        metric: IntoMetric | None = None,
        *,
        model: str | None = None,
        columns: str | Sequence[str] | None = None,
        repeats: int = 5,
        seed: int = 0,
    ) -> pl.DataFrame:
        """Measure how much each model relies on each of your columns, on rows that it has not seen.

        Each fold's model is trained again, and scores its test rows with one column shuffled. All
        the terms and levels that come from a column change together. Columns that carry the same
        information share their importance, so to learn whether one is needed, compare formulas.

        Parameters
        ----------
        metric : str or Metric, optional
            One of the metrics that were computed. The default is the first.
        model : str, optional
            The name of one model. The default is all of them.
        columns : str or list of str, optional
            The columns to shuffle, one at a time. The default is all that a model uses.
        repeats : int, default 5
            How many times each column is shuffled.
        seed
            Shared; see `help(ml)`.

        Returns
        -------
        DataFrame
            One row per model and column, the most important first: `model`, `feature`, `metric`,
            `note`, `importance`, `low` and `high`. `importance` is how much worse the metric gets.

        Examples
        --------
        >>> pima = ml.datasets.pima().drop("split")
        >>> result = pima.mleval.cross_validate("diabetes ~ .", "logistic", positive="pos")
        >>> result.importance()["feature"][0]
        'glucose'
        """
        check_integer("repeats", repeats, 1, 1000)
        check_seed(seed)
        if model is not None:
            check_choice("model", model, self._candidates)
        candidates = [own for name, own in self._candidates.items() if model in (None, name)]
        used = [name for own in candidates for name in own.formula.predictor_columns]
        wanted = [columns] if isinstance(columns, str) else columns or used
        for name in wanted:
            check_choice("predictor", name, used)
        check_has_direction(self._metric(metric))
        shuffles = Shuffles(self._metric(metric), set(wanted), repeats, seed)
        with np.errstate(all="ignore"):
            return pl.concat(
                importances(self._trial, self._results, own, shuffles) for own in candidates
            )

    def refit(self, model: str | None = None) -> Model:
        """Tune a model and train it on all the rows.

        Parameters
        ----------
        model : str, optional
            Its name. The default is the best of those that can be trained, so never the baseline.

        Returns
        -------
        Model
            As from `fit`, with the `parameters` that tuning chose.

        Examples
        --------
        >>> swiss = ml.datasets.swiss()
        >>> model = swiss.mleval.cross_validate("Fertility ~ Education", "linear").refit()
        >>> model.predict(swiss).columns[-1]
        'predicted'
        """
        name = self._best_of(list(self._candidates)) if model is None else model
        check_choice("model", name, self._candidates)
        candidate, rows = self._candidates[name], self._trial.folds[0].among
        with naming(name):
            search = self._trial.search(candidate, rows) if candidate.is_tuned else None
        problem = self._trial.problem.using(candidate.formula)[rows]
        parameters = chosen(candidate, search)
        return trained_model(
            name, candidate.learner, problem, parameters, self._missing, self._n_missing
        )

    def _metric(self, asked: IntoMetric | None) -> AnyMetric:
        if asked is None:
            return self._trial.metric
        metrics = {metric.name: metric for metric in self._results.metrics}
        name = getattr(asked, "name", asked)
        check_choice("metric", name, metrics)
        return metrics[str(name)]

    def _best_of(self, names: Sequence[str]) -> str:
        if not (scored := ranked(self._results, names)):
            raise MlevalError(
                f"No model has a value of {self._trial.metric.name}, so none is best."
            )
        return scored[0]

    def _describe(self) -> Document:
        frames = {"summary": self.summary, "scores": self.scores, "tuning": self.tuning}
        standing, candidates = standing_of(self._results, self._baseline), self._candidates.values()
        return describe(self._results, standing, frames, list(candidates), self._n_missing)
