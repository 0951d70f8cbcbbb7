"""Each registered metric with columns that it can read. A new metric joins by itself."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from polars_mleval.metrics.registry import METRICS
from tests.support import scored

# Each metric takes those that it has. Columns of the same names are in `with_all_columns`.
PARAMETERS = {
    "beta": 2,
    "quantile": 0.9,
    "level": 0.8,
    "k": 2,
    "min_specificity": 0.72,
    **{name: name for name in ("baseline", "scale", "query")},
}


@dataclass(frozen=True)
class Case:
    metric: object
    truth: str
    prediction: object
    # Another model's prediction.
    other: object

    @classmethod
    def of(cls, metric):
        own = {name: PARAMETERS[name] for name in metric.parameter_names if name in PARAMETERS}
        metric, roles = metric.using(**own), metric.roles
        if metric.name == "top_k_accuracy":
            scores = [{0: first, 1: "label", 2: pl.lit(0.5)} for first in "pq"]
            return cls(metric, "grade", *scores)
        if "query" in own:
            return cls(metric, "grade", "p", "q")
        if roles.argument == "interval":
            return cls(metric, "amount", ("low", "high"), ("other_low", "other_high"))
        if roles.task == "regression":
            return cls(metric, "amount", "guess", "other_guess")
        if roles.argument == "score":
            return cls(metric, "y", "p", "q")
        return cls(metric, "y", "label", "other_label")

    @property
    def counts_queries(self):
        return "query" in self.metric.parameter_names

    def expression(self, prediction=None, **options):
        prediction = self.prediction if prediction is None else prediction
        return self.metric(self.truth, prediction, **options).alias("estimate")

    def evaluated(self, frame, **options):
        prediction = {self.metric.roles.argument: self.prediction}
        return frame.mleval.evaluate(self.truth, self.metric, **prediction, **options)

    def compared(self, frame, **options):
        models = {"old": self.other, "new": self.prediction}
        return frame.mleval.compare(self.truth, models, metric=self.metric, **options)


CASES = {name: Case.of(metric) for name, metric in METRICS.items()}


def every_case(where=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if where(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def with_all_columns(frame):
    """Add what the other metrics read to a frame like `scored`'s. Four rows make a query."""
    query = pl.int_range(pl.len()) // 4
    shared = [name for name in ("w", "times", "g", "customer") if name in frame]
    return frame.with_columns(
        pl.col(shared).first().over(query),
        query=query,
        grade=pl.col("y") * (1 + (pl.col("amount") > 10)),
        low=pl.col("guess") - 1,
        high=pl.col("guess") + 1.5,
        other_low=pl.col("other_guess") - 2,
        other_high=pl.col("other_guess") + 1,
        baseline=pl.lit(10.0),
        scale=1 + query % 3,
    )


def sample(n=300, seed=0, **options):
    frame = scored(n, seed, **options).with_columns(pl.col("guess", "other_guess").clip(0.1))
    return with_all_columns(frame)


def awkward(groups, seed=0):
    """Groups of 4 to 12 rows, with ties, nulls, weights of 0 and often a single class."""
    generator = np.random.default_rng(seed)
    keys = np.repeat(np.arange(groups), 4 * generator.integers(1, 4, groups))
    frame = scored(len(keys), seed, decimals=1).with_columns(
        (pl.col("amount", "guess", "other_guess") / 3).round() * 3 + 0.1,
        w=generator.choice([0, 0.1, 1, 7.3], len(keys)),
        g=pl.Series(keys).replace(0, None),
    )
    return with_all_columns(
        frame.with_columns(
            pl.when(pl.Series(generator.random(len(keys)) > 0.15)).then(name).alias(name)
            for name in ("y", "label", "p", "amount", "guess")
        )
    )
