"""Training and testing fold by fold, with tuning inside each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from polars_mleval.formula.transforms import learns_from_data
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.kernels.progress import progress
from polars_mleval.kernels.segments import Array
from polars_mleval.splitting.schemes import Fold, Scheme
from polars_mleval.validation.candidates import Candidate
from polars_mleval.validation.jobs import side_by_side
from polars_mleval.validation.learners import Output, Parameters, Problem, Tested, Trained
from polars_mleval.validation.scoring import AnyMetric, Scorer, known_mean

_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Search:
    """Each setting's mean score in the inner folds, or why it has none."""

    scores: Array
    failures: list[str | None]
    chosen: int


@dataclass(frozen=True, eq=False)
class FoldResult:
    output: Output
    notes: tuple[str, ...] = ()
    search: Search | None = None
    # Kept only on request, as ten forests can fill the memory.
    trained: Trained | None = None


@dataclass(frozen=True, eq=False)
class Failure:
    """A model that fails in one fold has no scores, as it would gain by skipping a hard one."""

    fold: Fold
    error: Exception

    @property
    def reason(self) -> str:
        repeat = f" of repeat {self.fold.repeat}" if self.fold.repeat else ""
        return f"failed in fold {self.fold.label}{repeat}: {self.error}"


@dataclass(frozen=True, eq=False)
class Run:
    """One model's out-of-fold output, fold after fold."""

    output: Output
    notes: Sequence[str] = ()
    searches: Sequence[Search] = ()
    models: Sequence[Trained] = ()
    failure: Failure | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """What all candidates share."""

    scorer: Scorer
    scheme: Scheme
    folds: Sequence[Fold]
    # Tuning chooses by this metric.
    metric: AnyMetric
    n_jobs: int | None

    @property
    def problem(self) -> Problem:
        return self.scorer.problem

    def run(self, candidate: Candidate, *, like: Run | None = None) -> Run:
        """Test a candidate in each fold. With `like`, repeat that run and keep its models."""
        results = [
            None if tested is None else FoldResult(tested.output, trained=tested.trained)
            for tested in self._sharing_work(candidate)
        ]
        waiting = [index for index, result in enumerate(results) if result is None]
        failures: list[Failure] = []

        def until_a_failure() -> Iterator[int]:
            for index in waiting:
                if failures:
                    return
                yield index

        def test(index: int) -> FoldResult | Failure:
            search = like.searches[index] if like is not None and like.searches else None
            return self._test(candidate, self.folds[index], search, keep=like is not None)

        if waiting:
            suits = candidate.learner.suits_threads(candidate.settings, self.problem.task)
            finished = side_by_side(test, until_a_failure(), self.n_jobs, suits_threads=suits)
            with progress(len(waiting), "folds") as bar:
                for place, result in enumerate(finished):
                    if isinstance(result, Failure):
                        failures.append(result)
                    else:
                        results[waiting[place]] = result
                    bar.update()
        if failures:
            return Run(Output(None), failure=failures[0])
        done = [result for result in results if result is not None]
        return Run(
            Output.joined([result.output for result in done]),
            list(dict.fromkeys(note for result in done for note in result.notes)),
            [result.search for result in done if result.search is not None],
            [result.trained for result in done if like is not None and result.trained is not None],
        )

    def _test(
        self, candidate: Candidate, fold: Fold, search: Search | None, *, keep: bool
    ) -> FoldResult | Failure:
        problem = self.problem.using(candidate.formula)
        try:
            with np.errstate(all="ignore"):
                if search is None and candidate.is_tuned:
                    search = self.search(candidate, fold.train)
                training, parameters = problem[fold.train], chosen(candidate, search)
                tested = candidate.learner.test(training, parameters, problem.rows[fold.test])
        except Exception as error:
            return Failure(fold, error)
        trained = tested.trained
        return FoldResult(tested.output, trained.notes, search, trained if keep else None)

    def search(self, candidate: Candidate, rows: Array) -> Search:
        """Score each setting in inner folds of these rows. One that fails cannot be chosen."""
        problem, settings = self.problem.using(candidate.formula), candidate.settings
        folds = self.scheme.inner(rows, _INNER_FOLDS)
        values = np.full((len(settings), len(folds)), np.nan)
        failures: list[str | None] = [None] * len(settings)
        for place, fold in enumerate(folds):
            training, test = problem[fold.train], problem.rows[fold.test]
            for index, parameters in enumerate(settings):
                if failures[index] is not None:
                    continue
                try:
                    output = candidate.learner.test(training, parameters, test).output
                except Exception as error:
                    failures[index], values[index] = str(error), np.nan
                    continue
                scored = self.scorer.of(fold.test, output)
                values[index, place] = scored.values(self.metric, [len(test)])[0]
                if (reason := scored.refusal(self.metric)) is not None:
                    failures[index], values[index] = f"no {self.metric.name}: {reason}", np.nan
        scores = known_mean(values)
        if None not in failures:
            raise MlevalError(failures[0])
        if np.isnan(scores).all():
            raise MlevalError(
                f"{self.metric.name} is undefined in every inner fold, so it cannot choose. "
                "Put another metric first, or use `stratify=`."
            )
        return Search(scores, failures, int(np.nanargmax(self.metric.goodness(scores))))

    def _sharing_work(self, candidate: Candidate) -> list[Tested | None]:
        """The folds that the learner can do together, where the coding is the same in each."""
        problem = self.problem.using(candidate.formula)
        learns = any(map(learns_from_data, candidate.formula.predictors))
        if learns or problem.incomplete_columns or self.folds[0].chosen is not None:
            return [None] * len(self.folds)
        tested: list[Tested | None] = []
        for _, repeat in groupby(self.folds, lambda fold: fold.repeat):
            own = list(repeat)
            among, parts = own[0].among, np.empty(len(problem), np.int64)
            for index, fold in enumerate(own):
                parts[fold.test] = index
            whole = problem if len(among) == len(problem) else problem[among]
            try:
                tested += candidate.learner.all_folds(whole, parts[among], len(own))
            except MlevalError:
                # The first fold meets the same error, and is then named.
                return [None] * len(self.folds)
        return tested


def chosen(candidate: Candidate, search: Search | None) -> Parameters:
    return {} if search is None else candidate.settings[search.chosen]
