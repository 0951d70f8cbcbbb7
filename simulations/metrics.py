"""The intervals of `evaluate` and the tests of `compare` and `confusion`, for every metric that
reads only a truth and a prediction.

A metric's true value is its value on a million rows, or a fifth of that with many classes.
Two models of equal skill make the null.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtri, softmax

from polars_mleval.metrics.registry import METRICS
from simulations.rates import Rate

POPULATION = 1_000_000
UNEQUAL = tuple(np.geomspace(2, 292, 30).round().astype(int).tolist())


@dataclass(frozen=True)
class Design:
    rows: int
    prevalence: float = 0.5
    # How many standard deviations the classes' scores lie apart. 1.4 gives an AUC of 0.84.
    separation: float = 1.4
    classes: int = 2
    # Rows of one cluster, or of one time, share this much of each random term's variance.
    clusters: tuple[int, ...] = ()
    shared: float = 0.5
    autocorrelation: float = 0.0
    weight_log_sd: float = 0.0
    # The share of negatives that is kept, each with a weight that makes up for the others.
    negatives_kept: float = 1.0
    heavy_tails: bool = False
    # Whether it must reach the limits for large samples.
    is_large: bool = False


def clustered(sizes, **more):
    return Design(sum(sizes), clusters=tuple(sizes), **more)


DESIGNS = {
    "30 rows": Design(30),
    "100 rows": Design(100),
    "100 rows, 5% positive": Design(100, 0.05),
    "2,000 rows": Design(2000, is_large=True),
    "2,000 rows, 5% positive": Design(2000, 0.05, is_large=True),
    "500 rows, a useless model": Design(500, 0.3, 0.02),
    "AUC 0.95, 25 positives in 225": Design(225, 1 / 9, 2.33),
    "AUC 0.99, 100 positives in 1,100": Design(1100, 1 / 11, 3.29),
    "4 classes, one rare, 200 rows": Design(200, classes=4),
    "10 classes, 200 rows, accuracy 0.95": Design(200, classes=10, separation=3.3),
    "20 classes, 400 rows, accuracy 0.95": Design(400, classes=20, separation=3.3),
    "5 clusters of 40": clustered([40] * 5),
    "20 clusters of 5": clustered([5] * 20),
    "200 clusters of 10": clustered([10] * 200, is_large=True),
    "30 clusters of 2 to 292": clustered(UNEQUAL),
    "30 clusters of 2 to 292, 5% positive": clustered(UNEQUAL, prevalence=0.05),
    "30 clusters of 2 to 292, nothing shared": clustered(UNEQUAL, shared=0),
    "4 classes in 40 clusters of 10": clustered([10] * 40, classes=4),
    "300 rows, weights of log-SD 1": Design(300, weight_log_sd=1),
    "500 rows, weights of log-SD 2": Design(500, weight_log_sd=2),
    "2,000 rows, weights of log-SD 1": Design(2000, weight_log_sd=1, is_large=True),
    "400 rows, a tenth of the negatives kept": Design(400, 0.05, 2, negatives_kept=0.1),
    "100 clusters of 5, weights of log-SD 1": clustered([5] * 100, weight_log_sd=1),
    "365 days, autocorrelation 0.8": Design(365, autocorrelation=0.8),
    "60 days, autocorrelation 0.5": Design(60, autocorrelation=0.5),
    "2,000 days, autocorrelation 0.8": Design(2000, autocorrelation=0.8, is_large=True),
    "20 series of 60 days, autocorrelation 0.5": clustered([60] * 20, autocorrelation=0.5),
    "100 rows, errors from t(3)": Design(100, heavy_tails=True),
    "2,000 rows, errors from t(3)": Design(2000, heavy_tails=True, is_large=True),
}


def simulated(design, trials, seed):
    generator, size = np.random.default_rng(seed), design.rows * trials
    sizes = np.tile(design.clusters or [1] * design.rows, trials)
    cluster, trial = np.repeat(np.arange(len(sizes)), sizes), np.arange(size) // design.rows
    days = design.clusters[0] if design.clusters else design.rows

    def noise():
        own = generator.normal(size=size)
        if design.autocorrelation:
            rho = design.autocorrelation
            steps = generator.normal(size=(trials, days)) * np.sqrt(1 - rho**2)
            steps[:, 0] /= np.sqrt(1 - rho**2)
            in_time = lfilter([1], [1, -rho], steps)[trial, np.arange(size) % days]
            own = (own + in_time) / np.sqrt(2) if design.clusters else in_time
        if design.clusters:
            common = generator.normal(size=len(sizes))[cluster]
            return np.sqrt(design.shared) * common + np.sqrt(1 - design.shared) * own
        return own

    columns = {"trial": trial, "cluster": cluster, "time": np.arange(size) % days}
    columns["weight"] = np.exp(design.weight_log_sd * generator.normal(size=size))
    columns |= (_two_classes if design.classes == 2 else _many_classes)(design, noise)
    if design.negatives_kept < 1:
        columns["weight"] = np.where(columns["y"], 1, 1 / design.negatives_kept)
    amount, common = 30 + 3 * noise(), noise()
    for model in "ab":
        error = (common + noise()) / np.sqrt(2)
        if design.heavy_tails:
            error /= np.sqrt(generator.chisquare(3, size) / 3)
        # The floor keeps the logs and ratios of some metrics finite.
        columns[f"guess_{model}"] = np.maximum(amount + 0.3 + 1.5 * error, 10)
    return pl.DataFrame({**columns, "amount": amount})


def _two_classes(design, noise):
    odds = design.prevalence / (1 - design.prevalence) / design.negatives_kept
    y, common, columns = noise() < ndtri(odds / (1 + odds)), noise(), {}
    for model in "ab":
        signal = design.separation * (y - 0.5) + (common + noise()) / np.sqrt(2)
        # A little overconfident, as models are.
        steepness = 1.2 * max(design.separation, 0.5)
        columns[f"score_{model}"] = expit(logit(design.prevalence) + steepness * signal)
        columns[f"label_{model}"] = signal > 0.3
    return {"y": y, **columns}


def _many_classes(design, noise):
    """Classes on a line, which models confuse with their neighbours."""
    shares = (
        [0.5, 0.3, 0.17, 0.03] if design.classes == 4 else [1 / design.classes] * design.classes
    )
    y, common, columns = np.searchsorted(ndtri(np.cumsum(shares[:-1])), noise()), noise(), {}
    for model in "ab":
        seen = y + (common + noise()) / np.sqrt(2) / (1.2 * design.separation)
        closeness = -((1.2 * design.separation * (seen[:, None] - np.arange(design.classes))) ** 2)
        chances = softmax(closeness / 2, axis=1)
        columns[f"label_{model}"] = chances.argmax(axis=1)
        columns |= {f"score_{model}{index}": own for index, own in enumerate(chances.T)}
    return {"y": y, **columns}


def _arguments(metric, design, model):
    """The truth and the prediction."""
    if metric.roles.task == "regression":
        return "amount", f"guess_{model}"
    if metric.roles.argument == "predicted":
        return "y", f"label_{model}"
    if design.classes == 2:
        return "y", f"score_{model}"
    return "y", {index: f"score_{model}{index}" for index in range(design.classes)}


def _metrics(design):
    for metric in METRICS.values():
        if metric.columns or metric.roles.argument == "interval" or metric.interval is None:
            continue
        if metric.roles.task == "regression":
            if (design.classes, design.prevalence, design.separation) == (2, 0.5, 1.4):
                yield metric
        elif not design.heavy_tails and _true_value(metric, _population_of(design)) is not None:
            yield metric


def _population_of(design):
    return replace(
        Design(POPULATION if design.classes == 2 else POPULATION // 5),
        **{own: getattr(design, own) for own in ("prevalence", "separation", "classes")},
        heavy_tails=design.heavy_tails,
    )


@cache
def _true_value(metric, population):
    """None for a metric that does not take this many classes."""
    truth, prediction = _arguments(metric, population, "a")
    average = "auto" if population.classes == 2 else "macro"
    try:
        return _rows_of(population).select(metric(truth, prediction, average=average)).item()
    except ValueError:
        return None


@cache
def _rows_of(population):
    return simulated(population, 1, 0)


def _design_arguments(design):
    used = {
        "cluster": design.clusters,
        "time": design.autocorrelation,
        "weight": design.weight_log_sd or design.negatives_kept < 1,
    }
    return {"by": "trial", **{name: name for name, is_used in used.items() if is_used}}


def run(name, trials):
    design = DESIGNS[name]
    frame, options = simulated(design, trials, 1), _design_arguments(design)
    floor, ceiling = (93, 7) if design.is_large else (90, 8)
    for metric in _metrics(design):
        (truth, first), (_, second) = (_arguments(metric, design, model) for model in "ab")
        found = frame.mleval.evaluate(truth, metric, **{metric.roles.argument: first}, **options)
        true = _true_value(metric, _population_of(design))
        covers = (found["low"] <= true) & (true <= found["high"])
        subject = f"`{metric.name}`"
        yield from _rates(subject, "coverage", covers, found["note"], floor)
        models = {"a": first, "b": second}
        tested = frame.mleval.compare(truth, models, metric=metric, adjust="none", **options)
        rejects = tested["p_value"] < 0.05
        yield from _rates(f"`compare`, {subject}", "size", rejects, tested["note"], ceiling)
    if design.classes == 2 and "time" not in options and not design.heavy_tails:
        yield from _tests_of_a_table(frame, design, options, ceiling)


def _rates(subject, kind, outcomes, notes, limit):
    """Where a rate misses its limit, the rows that say they are doubtful may make up for it."""
    rate = Rate.of(subject, kind, outcomes, limit)
    is_marked = notes.str.contains("doubtful").fill_null(False)
    if rate.shortfall <= 0 or not is_marked.any():
        return [rate]
    excused = outcomes | is_marked if kind == "coverage" else outcomes & ~is_marked
    subject = f"{subject}, counting the {100 * is_marked.mean():.0f}% marked doubtful as right"
    return [rate, Rate.of(subject, kind, excused, limit)]


def _tests_of_a_table(frame, design, options, ceiling):
    """Labels of the right prevalence but no skill; and labels as often right as guessing is."""
    generator, y = np.random.default_rng(2), frame["y"].to_numpy()
    right = generator.random(len(y)) < max(design.prevalence, 1 - design.prevalence)
    frame = frame.with_columns(blind=generator.random(len(y)) < design.prevalence, lucky=y == right)
    unskilled, as_guessing = (
        frame.mleval.confusion("y", labels, **options) for labels in ("blind", "lucky")
    )
    for found, test in [
        (unskilled, "kappa_p_value"),
        (unskilled, "mcnemar_p_value"),
        (as_guessing, "accuracy_p_value"),
    ]:
        yield Rate.of(f"`{test}`", "size", found[test] < 0.05, ceiling)
