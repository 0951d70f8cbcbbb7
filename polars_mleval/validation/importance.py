"""How much worse a model scores out of fold when one of the user's columns is shuffled."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.progress import progress
from polars_mleval.kernels.segments import Array
from polars_mleval.validation.candidates import Candidate
from polars_mleval.validation.jobs import side_by_side
from polars_mleval.validation.learners import Output, values_of
from polars_mleval.validation.model import naming
from polars_mleval.validation.resampling import Measured, Resampling
from polars_mleval.validation.results import Results, frame_of
from polars_mleval.validation.scoring import AnyMetric
from polars_mleval.validation.trial import Run, Trial

_SCHEMA = {
    "model": pl.String,
    "feature": pl.String,
    "metric": pl.String,
    "note": pl.String,
    "importance": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
}
# Up to this many values, a fold's rows are stacked for all shuffles and predicted in one call.
_MOST_STACKED_VALUES = 30_000_000


@dataclass(frozen=True, eq=False)
class Shuffles:
    metric: AnyMetric
    columns: Collection[str]
    repeats: int
    seed: int


def importances(
    trial: Trial, results: Results, candidate: Candidate, shuffles: Shuffles
) -> pl.DataFrame:
    """One row for each of those columns that the candidate uses, the most important first."""
    name, metric = candidate.name, shuffles.metric
    features = [own for own in candidate.formula.predictor_columns if own in shuffles.columns]
    rows: list[dict[str, Any]] = [
        {"model": name, "feature": feature, "metric": metric.name} for feature in features
    ]
    if not features or np.isnan(results.measured(name, metric).estimate):
        note = results.why_undefined(name, metric)
        return frame_of([row | {"note": note} for row in rows], _SCHEMA)
    run, resampling = trial.run(candidate, like=results.runs[name]), results.resampling
    shuffler = _Shuffler(resampling, candidate, run, metric, shuffles.repeats, shuffles.seed)
    suits = candidate.learner.suits_threads(candidate.settings, trial.problem.task)
    with naming(name), progress(len(features), "columns") as bar:
        if run.failure is not None:
            raise run.failure.error
        losses = side_by_side(shuffler.loss, features, trial.n_jobs, suits_threads=suits)
        for place, loss in enumerate(losses):
            rows[place]["importance"] = loss.estimate
            low, high, _ = resampling.uncertainty(loss, results.confidence, follows_fit=True)
            if metric.interval is None:
                rows[place]["note"] = f"no interval: {metric.no_interval}"
            elif np.isnan(low):
                rows[place]["note"] = "no interval: the folds do not differ"
            else:
                # It grows as the square of an effect, so the interval reaches further up.
                margin = high - loss.estimate
                high += margin**2 / (4 * max(loss.estimate, margin))
                rows[place] |= {"low": low, "high": high, "note": results.doubt}
            bar.update()
    frame = frame_of(rows, _SCHEMA)
    return frame.sort("importance", descending=True, nulls_last=True, maintain_order=True)


@dataclass(frozen=True, eq=False)
class _Shuffler:
    resampling: Resampling
    candidate: Candidate
    run: Run
    metric: AnyMetric
    repeats: int
    seed: int

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return self.resampling.problem.using(self.candidate.formula).rows

    @cached_property
    def _copies(self) -> int:
        size = len(self.resampling.rows) * self._rows.width * self.repeats
        return self.repeats if size <= _MOST_STACKED_VALUES else 1

    @cached_property
    def _stacks(self) -> list[pl.DataFrame]:
        return [self._rows[np.tile(fold.test, self._copies)] for fold in self.resampling.folds]

    @cached_property
    def _donors(self) -> list[Array]:
        """For each fold, the rows that lend their values: a row of them for each shuffle.

        They are drawn from its training rows too. A shuffle within the fold would change nothing
        where the fold holds one store or one month.
        """
        generator, weight = np.random.default_rng(self.seed), self.resampling.problem.weight
        donors = []
        for fold in self.resampling.folds:
            pool = fold.among if fold.chosen is None else np.concatenate([fold.chosen, fold.test])
            chances = None if weight is None else weight[pool] / weight[pool].sum()
            donors.append(generator.choice(pool, (self.repeats, len(fold.test)), p=chances))
        return donors

    @cached_property
    def _intact(self) -> Measured:
        return self._goodness(self.run.output)

    def _goodness(self, output: Output) -> Measured:
        """The metric, turned so that higher is better."""
        measured = self.resampling.measure(self.metric, self.resampling.scored(output))
        metric, value = self.metric, measured.estimate
        sign = metric.sign or (-1 if value > (metric.ideal or 0) else 1)
        return Measured(
            float(metric.goodness(value)), sign * measured.by_fold, sign * measured.by_block
        )

    def loss(self, feature: str) -> Measured:
        column, shuffles = values_of(self._rows, feature), []
        for first in range(0, self.repeats, self._copies):
            by_fold = []
            for model, stack, donors in zip(
                self.run.models, self._stacks, self._donors, strict=True
            ):
                lent = column.gather(donors[first : first + self._copies].ravel())
                with np.errstate(all="ignore"):
                    output = model.predict(stack.with_columns(lent.alias(feature)))
                size = donors.shape[1]
                by_fold.append([output[at : at + size] for at in range(0, len(stack), size)])
            shuffles += [self._goodness(Output.joined(own)) for own in zip(*by_fold, strict=True)]
        return self._intact - Measured.mean(shuffles)
