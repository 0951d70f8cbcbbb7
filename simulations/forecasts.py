"""The intervals of `evaluate` and the tests of `compare`, for forecasts and for ranked results.

A metric's true value is its value on a large sample. Two models of equal skill make the null.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import ndtri

from polars_mleval.metrics.registry import metrics_named
from simulations.rates import Rate


@dataclass(frozen=True)
class Design:
    # Rows of a forecast, or queries.
    units: int
    # Units of one cluster share half of each random term's variance.
    cluster_size: int = 1
    autocorrelation: float = 0.0
    weight_log_sd: float = 0.0

    def noise(self, generator, trials):
        own = generator.normal(size=(trials, self.units))
        if self.autocorrelation:
            own[:, 1:] *= np.sqrt(1 - self.autocorrelation**2)
            own = lfilter([1], [1, -self.autocorrelation], own)
        if self.cluster_size > 1:
            common = generator.normal(size=(trials, self.units // self.cluster_size))
            own = (own + common.repeat(self.cluster_size, axis=1)) / np.sqrt(2)
        return own.ravel()

    def keys(self, generator, trials):
        unit = np.arange(trials * self.units)
        return {
            "trial": unit // self.units,
            "time": unit % self.units,
            "cluster": unit // self.cluster_size,
            "weight": np.exp(self.weight_log_sd * generator.normal(size=len(unit))),
        }

    @property
    def options(self):
        used = {
            "cluster": self.cluster_size > 1,
            "time": self.autocorrelation,
            "weight": self.weight_log_sd,
        }
        return {name: name for name, is_used in used.items() if is_used}


@dataclass(frozen=True)
class Forecasts(Design):
    """Counts whose mean varies from row to row, and which two models see in part."""

    mean: float = 20.0
    level: float = 0.8
    population = 2_000_000

    @property
    def metrics(self):
        names = ["wape", "smape", "rmsle", "poisson_deviance", "tweedie_deviance", "relative_mae"]
        names += ["mase", "coverage", "interval_score"]
        return metrics_named(names, baseline="baseline", scale="scale", level=self.level)

    def simulated(self, generator, trials):
        def noise():
            return self.noise(generator, trials)

        usual, signal = self.mean * np.exp(0.4 * noise()), 0.3 * noise()
        columns = {"y": generator.poisson(usual * np.exp(signal + 0.2 * noise()))}
        for model in "ab":
            forecast = usual * np.exp(signal + 0.15 * noise())
            reach = ndtri((1 + self.level) / 2) * np.sqrt(forecast + (0.25 * forecast) ** 2)
            columns |= {model: forecast, f"{model}_low": forecast - reach}
            columns[f"{model}_high"] = forecast + reach
        further = {"baseline": usual, "scale": np.sqrt(usual) + usual / 3}
        return pl.DataFrame(self.keys(generator, trials) | columns | further)


@dataclass(frozen=True)
class Rankings(Design):
    """Queries of 12 documents, which differ in how many are relevant and in how hard they are."""

    skill: float = 1.0
    relevant_share: float = 0.2
    # Scores are rounded to this many decimals. The lowest are not retrieved.
    decimals: int = 9
    population = 150_000

    @property
    def metrics(self):
        names = ["ndcg", "mrr", "mean_average_precision", "precision_at_k", "recall_at_k"]
        return metrics_named(names, query="query", k=5)

    def simulated(self, generator, trials):
        def of_query():
            return self.noise(generator, trials).repeat(12)

        keys = {name: own.repeat(12) for name, own in self.keys(generator, trials).items()}
        size = len(keys["trial"])
        is_relevant = generator.random(size) < self.relevant_share * np.exp(0.5 * of_query())
        grade = is_relevant * generator.integers(1, 4, size)
        columns, common = {"y": grade, "query": np.arange(size) // 12}, generator.normal(size=size)
        for model in "ab":
            signal = self.skill * np.exp(0.5 * of_query()) * np.sqrt(grade)
            score = (signal + (common + generator.normal(size=size)) / 1.4).round(self.decimals)
            columns[model] = np.where(score > -1, score, np.nan)
        return pl.DataFrame(keys | columns, nan_to_null=True)


DESIGNS = {
    "30 forecasts": Forecasts(30),
    "100 forecasts": Forecasts(100),
    "100 forecasts of rare sales": Forecasts(100, mean=0.5),
    "50 forecasts with 95% intervals": Forecasts(50, level=0.95),
    "2,000 forecasts": Forecasts(2000),
    "20 series of 14 forecasts": Forecasts(280, cluster_size=14),
    "365 daily forecasts, autocorrelation 0.8": Forecasts(365, autocorrelation=0.8),
    "300 forecasts, weights of log-SD 1": Forecasts(300, weight_log_sd=1),
    "20 queries": Rankings(20),
    "100 queries, tied scores": Rankings(100, decimals=0),
    "50 queries, nearly perfect": Rankings(50, skill=4),
    "100 queries, little relevant": Rankings(100, relevant_share=0.03, skill=0.3),
    "2,000 queries": Rankings(2000),
    "20 users of 8 queries": Rankings(160, cluster_size=8),
    "200 queries, weights of log-SD 1.5": Rankings(200, weight_log_sd=1.5),
}
# Trials are simulated this many units at a time.
_UNITS_AT_ONCE = 200_000


def _prediction(metric, model):
    return (f"{model}_low", f"{model}_high") if metric.roles.argument == "interval" else model


@cache
def _true_values(population):
    frame = population.simulated(np.random.default_rng(0), 1)
    return frame.select(metric("y", _prediction(metric, "a")) for metric in population.metrics).row(
        0, named=True
    )


def _outcomes(design, frame):
    plain = {"cluster_size": 1, "autocorrelation": 0, "weight_log_sd": 0}
    truths = _true_values(replace(design, units=design.population, **plain))
    options, outcomes = {"by": "trial", **design.options}, {}
    for metric in design.metrics:
        models = {model: _prediction(metric, model) for model in "ab"}
        found = frame.mleval.evaluate(
            "y", metric, **{metric.roles.argument: models["a"]}, **options
        )
        tested = frame.mleval.compare("y", models, metric=metric, adjust="none", **options)
        true = truths[metric.name]
        outcomes[f"coverage {metric.name}"] = (found["low"] <= true) & (true <= found["high"])
        outcomes[f"size {metric.name}"] = tested["p_value"] < 0.05
    return pl.DataFrame(outcomes)


def run(name, trials):
    design, generator = DESIGNS[name], np.random.default_rng(1)
    at_once = _UNITS_AT_ONCE // design.units
    outcomes = pl.concat(
        _outcomes(design, design.simulated(generator, min(at_once, trials - done)))
        for done in range(0, trials, at_once)
    )
    floor, ceiling = (93, 7) if design.units >= 2000 else (90, 8)
    for own in (metric.name for metric in design.metrics):
        yield Rate.of(f"`{own}`", "coverage", outcomes[f"coverage {own}"], floor)
        yield Rate.of(f"`compare`, `{own}`", "size", outcomes[f"size {own}"], ceiling)
