"""Training and testing fold by fold, with tuning inside each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from polars_mleval.formula.transforms import learns_from_data
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.kernels.progress import progress
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors
from polars_mleval.metrics.definition import Metric
from polars_mleval.splitting.schemes import Fold, Scheme
from polars_mleval.validation.builtin import MomentLearner
from polars_mleval.validation.learners import Learner, Output, Parameters, Problem, Trained
from polars_mleval.validation.scoring import closeness_to_ideal, fold_scores

_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Tested:
    output: Output
    parameters: Parameters
    gives_probabilities: bool = True


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    learner: Learner
    grid: Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Trial:
    """What all candidates share."""

    problem: Problem
    scheme: Scheme
    # Tuning chooses by this metric.
    metric: Metric[Any]

    def _on(self, rows: Array) -> Problem:
        return replace(self.problem, rows=self.problem.rows[rows])

    def train(
        self, candidate: Candidate, rows: Array, *, is_fold: bool
    ) -> tuple[Trained, Parameters]:
        parameters = self._tuned(candidate, rows) if candidate.grid else {}
        return candidate.learner.train(
            replace(self._on(rows), is_fold=is_fold), parameters
        ), parameters

    def test(self, candidate: Candidate, fold: Fold) -> Tested:
        with naming(candidate.name, fold), np.errstate(all="ignore"):
            trained, parameters = self.train(candidate, fold.train, is_fold=True)
            output = trained.output(self.problem.rows[fold.test])
        return Tested(output, parameters, trained.gives_probabilities)

    def _tuned(self, candidate: Candidate, rows: Array) -> Parameters:
        folds = self.scheme.inner(rows, _INNER_FOLDS)
        pairs = [
            (replace(self._on(fold.train), is_fold=True), self._on(fold.test).rows)
            for fold in folds
        ]
        points = [
            dict(zip(candidate.grid, point, strict=True))
            for point in product(*candidate.grid.values())
        ]
        merits = []
        for point in points:
            models = [candidate.learner.train(problem, point) for problem, _ in pairs]
            outputs = [model.output(test) for model, (_, test) in zip(models, pairs, strict=True)]
            scores = fold_scores(
                self.problem, folds, outputs, [self.metric], models[0].gives_probabilities
            )
            merits.append(closeness_to_ideal(self.metric, scores[self.metric.name].mean()))
        if max(merits) == -np.inf:
            raise MlevalError(
                f"{self.metric.name} is undefined in every inner fold, so it cannot choose."
            )
        return points[int(np.argmax(merits))]

    def run(
        self, candidates: Sequence[Candidate], folds: Sequence[Fold], n_jobs: int
    ) -> list[list[Tested]]:
        """For each candidate, its result in each fold."""
        stateless = not any(map(learns_from_data, self.problem.formula.predictors))
        merging = [
            one for one in candidates
            if isinstance(one.learner, MomentLearner) and stateless and folds[0].chosen is None
        ]  # fmt: skip
        results = {one: list(self._from_moments(one, folds)) for one in merging}
        jobs = [(one, fold) for one in candidates if one not in results for fold in folds]
        # Threads, unless the user's `joblib.parallel_config` names a backend: a fork would hang.
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
        with progress(len(jobs), "fits") as bar:
            finished = parallel(delayed(self.test)(*job) for job in jobs) if jobs else []
            for (candidate, _), tested in zip(jobs, finished, strict=True):
                results.setdefault(candidate, []).append(tested)
                bar.update()
        return [results[one] for one in candidates]

    def _from_moments(self, candidate: Candidate, folds: Sequence[Fold]) -> Iterator[Tested]:
        """Each fold's fit from the other folds' factors, so that the rows are reduced once."""
        learner = candidate.learner
        assert isinstance(learner, MomentLearner)
        for _, repeat in groupby(folds, lambda fold: fold.repeat):
            own = list(repeat)
            among = own[0].among
            parts = np.empty(len(self.problem.rows), np.int64)
            for index, fold in enumerate(own):
                parts[fold.test] = index
            problem = self.problem if len(among) == len(parts) else self._on(among)
            data, cells = learner.factors(problem, parts[among], len(own))
            [batch], width = data.held or (), len(cells.r) // len(own)
            others = _all_but_each(
                [cells[start : start + width] for start in range(0, len(cells.r), width)]
            )
            bounds = np.cumsum([0, *(len(fold.test) for fold in own)])
            for fold, factors, start, stop in zip(own, others, bounds, bounds[1:], strict=False):
                with naming(candidate.name, fold):
                    rule = learner.rule(data.design, factors)
                    output = rule([values[start:stop] for values in batch.values], stop - start)
                # The batch holds a fold's rows class by class.
                back = np.argsort(batch.frame["place"][start:stop].to_numpy(), kind="stable")
                yield Tested(Output(*(None if one is None else one[back] for one in output)), {})  # type: ignore[arg-type]


def _all_but_each(parts: list[Factors]) -> list[Factors]:
    """By merging and never by subtracting, so that nothing of a fold is left in its own fit."""
    before, after = [Factors.empty(*parts[0].shift.shape)], [Factors.empty(*parts[0].shift.shape)]
    for first, last in zip(parts[:-1], parts[:0:-1], strict=True):
        before.append(Factors.merged([before[-1], first]))
        after.append(Factors.merged([after[-1], last]))
    return [Factors.merged(pair) for pair in zip(before, after[::-1], strict=True)]


@contextmanager
def naming(model: str, fold: Fold | None = None) -> Iterator[None]:
    """Say which model and fold a failure belongs to."""
    try:
        yield
    except Exception as error:
        where = "" if fold is None else f" in fold {fold.label}"
        where += f" of repeat {fold.repeat}" if fold is not None and fold.repeat else ""
        raise MlevalError(f"The model {model!r} failed{where}: {error}") from error
