"""How often `drift`, `fairness`, `weak_slices` and the gaps of segments announce something.

Without a true effect, a run that announces anything at all is a false alarm.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

import polars_mleval as ml
from polars_mleval.queries.group_gaps import group_gaps
from simulations.rates import Rate

LEVELS = np.array(list("abcdefgh"))
SEARCHED = [f"x{place}" for place in range(10)]


@dataclass(frozen=True)
class Design:
    # The sizes of the levels, segments or periods. The first is the reference.
    sizes: tuple[int, ...] = (1000, 500, 300, 200)
    error_rate: float = 0.2
    # The log-SD of the absolute errors of numbers, and that of the weights.
    skew: float = 0.5
    weights: float = 0.0
    downsampled: bool = False
    # The mean size of a cluster, the log-SD of the sizes, and whether a cluster spans the levels.
    cluster_size: int = 0
    cluster_spread: float = 0.0
    crossed: bool = False

    @property
    def roles(self):
        weight = "w" if self.weights or self.downsampled else None
        return {"weight": weight, "cluster": "customer" if self.cluster_size else None}

    def customers(self, generator, level):
        if not self.cluster_size:
            return np.arange(len(level))
        parts = [len(level)] if self.crossed else self.sizes
        found, first = [], 0
        for size in parts:
            count = max(size // self.cluster_size, 2)
            shares = np.exp(self.cluster_spread * generator.normal(size=count))
            found.append(first + generator.choice(count, size, p=shares / shares.sum()))
            first += count
        return np.concatenate(found)

    def rows(self, generator):
        """Rows in which nothing depends on the level or on the columns x0 to x9."""
        from scipy.special import ndtr, ndtri

        level = np.repeat(np.arange(len(self.sizes)), self.sizes)
        customer, n = self.customers(generator, level), len(level)

        def normal(shared=0.5):
            common = generator.normal(size=customer.max() + 1)[customer]
            return np.sqrt(shared) * common + np.sqrt(1 - shared) * generator.normal(size=n)

        y = normal() > 0.5
        wrong = normal() < ndtri(self.error_rate)
        amount = generator.gamma(4, 5, n)
        error = np.exp(self.skew * normal()) * generator.choice([-1, 1], n)
        logit = 1.5 * y - 1.3 + normal()
        w = np.exp(self.weights * generator.normal(size=n))
        columns = {
            "x0": LEVELS[(5 * ndtr(normal(1))).astype(int)],
            "x1": LEVELS[(5 * ndtr(normal(0))).astype(int)],
            "x2": normal(1),
            "x3": np.where(normal() > 1.5, np.nan, np.exp(normal(0))),
            "x4": np.minimum(np.exp(1.5 * normal()), 300).astype(int).astype(str),
            "x5": normal() > 2,
        }
        return pl.DataFrame(
            {
                "level": level,
                "customer": customer,
                "y": y,
                "flag": y ^ wrong,
                "p": 1 / (1 + np.exp(-logit)),
                "amount": amount,
                "guess": amount + error,
                "w": np.where(y, w, 20 * w) if self.downsampled else w,
                **columns,
            },
            nan_to_null=True,
        )


NULL_DESIGNS = {
    "plain": Design(),
    "small groups": Design((1000, 60, 30, 20, 15, 10, 8, 5)),
    "one large group and 60 small": Design((3000, *[25] * 60)),
    "small reference": Design((40, 2000, 1000)),
    "rare errors": Design((3000, 300, 100, 50, 30), error_rate=0.01),
    "skewed losses": Design((1500, 200, 100, 50, 30), skew=1.5),
    "weights of log-SD 1": Design(weights=1),
    "weights of log-SD 2, rare errors": Design(error_rate=0.03, weights=2),
    "down-sampled negatives": Design(downsampled=True),
    "clusters of 12": Design(cluster_size=12),
    "clusters of 12, rare errors": Design(error_rate=0.02, cluster_size=12),
    "30 unequal clusters": Design((1000, 600, 400), cluster_size=66, cluster_spread=1),
    "10 clusters across the groups": Design(cluster_size=200, cluster_spread=0.5, crossed=True),
}
DESIGNS = [*NULL_DESIGNS, "planted slice", "planted drift", "planted gap"]

LABELS = {"truth": "y", "predicted": "flag"}
SCORES = {"truth": "y", "score": "p"}
NUMBERS = {"truth": "amount", "predicted": "guess"}
MODELS = {
    "accuracy": LABELS,
    "f1": LABELS,
    "balanced_accuracy": LABELS,
    "roc_auc": SCORES,
    "average_precision": SCORES,
    "mae": NUMBERS,
    "rmse": NUMBERS,
    "wape": NUMBERS,
}
# Slices are searched on both sides of these metrics' ideal values.
TWO_SIDED = {"bias": NUMBERS, "observed_expected": SCORES}


def _stacked(frames):
    return pl.concat(frame.with_columns(trial=trial) for trial, frame in enumerate(frames))


def _any_in_trial(result):
    """Holm's method announces something exactly when Bonferroni's does."""
    alarm = pl.col("p_value").min() * pl.col("p_value").count() < 0.05
    return result.group_by("trial").agg(alarm=alarm)["alarm"]


def drift_alarms(design, frames):
    def drifts(rows):
        # With no least size, only the test stands between noise and an alarm.
        old, new = rows.filter(level=0), rows.filter(pl.col("level") > 0)
        columns = ["p", *SEARCHED[:6]]
        return new.mleval.drift(old, columns, by="level", min_psi=0, **design.roles)[
            "drifted"
        ].any()

    yield Rate.of("drift", "size", [drifts(rows) for rows in frames], 6)


def fairness_alarms(design, frames):
    rows = _stacked(frames)
    options = {"attribute": "level", "by": "trial", **design.roles}
    rates = rows.mleval.fairness(**LABELS, **options)
    yield Rate.of("fairness", "size", _any_in_trial(rates), 6)
    covers = (rates["low"] <= 0) & (rates["high"] >= 0)
    yield Rate.of("fairness, difference", "coverage", covers, 94)
    losses = rows.mleval.fairness(**NUMBERS, metrics=["mae", "rmse"], **options)
    yield Rate.of("fairness, mae and rmse", "size", _any_in_trial(losses), 6)


def segment_alarms(design, frames, metrics=tuple(MODELS)):
    for metric in metrics:
        options = {"metric": metric, "by": "level", **MODELS[metric], **design.roles}
        alarms = [group_gaps(rows, **options)["verdict"].count() > 0 for rows in frames]
        yield Rate.of(f"segments, {metric}", "size", alarms, 6)


def slice_alarms(design, frames, metrics=("accuracy", "roc_auc", "mae", *TWO_SIDED)):
    for metric in metrics:
        options = {
            "columns": ["level", *SEARCHED[:6]],
            **(MODELS | TWO_SIDED)[metric],
            **design.roles,
        }
        alarms = [len(ml.weak_slices(rows, metric=metric, **options)) > 0 for rows in frames]
        yield Rate.of(f"weak_slices, {metric}", "size", alarms, 6)


def planted_slice(generator, error_rate=0.45):
    """2,000 rows and 10 columns of 5 levels. Errors are 20%, but for 4% of the rows."""
    codes = generator.integers(0, 5, (10, 2000))
    wrong = generator.random(2000) < np.where((codes[2] == 1) & (codes[7] == 3), error_rate, 0.2)
    return pl.DataFrame(dict(zip(SEARCHED, LEVELS[codes], strict=True))).with_columns(
        y=True, flag=~wrong
    )


def slice_power(generator, trials):
    def search(error_rate):
        return ml.weak_slices(planted_slice(generator, error_rate), columns=SEARCHED, **LABELS)

    planted = """"x2" = 'b' AND "x7" = 'd'"""
    found = [search(0.45) for _ in range(trials)]
    yield Rate.of("comes first", "power", [planted in each["slice"][:1] for each in found], 70)
    yield Rate.of("another comes too", "size", [len(each) > 1 for each in found], 6)
    hits = pl.concat(found).filter(slice=planted)
    yield Rate.of("difference", "coverage", (hits["low"] <= -0.25) & (hits["high"] >= -0.25), 94)
    yield Rate.of("none is planted", "size", [len(search(0.2)) > 0 for _ in range(trials)], 6)


def drift_power(generator, trials, n=500):
    def sample():
        numbers = dict(zip(SEARCHED, generator.normal(size=(10, n)), strict=True))
        return pl.DataFrame(numbers).with_columns(level=LEVELS[generator.integers(0, 5, n)])

    row = pl.int_range(n)
    changes = {
        "a one-SD shift, with an outlier": pl.when(row > 0).then(pl.col("x0") + 1).otherwise(999),
        "5% new nulls": pl.when(row >= 0.05 * n).then("x1"),
        "a new level in 5% of rows": pl.when(row >= 0.05 * n).then("level").otherwise(pl.lit("z")),
    }
    results = [
        sample().with_columns(changes.values()).mleval.drift(sample()) for _ in range(trials)
    ]
    for subject, change in changes.items():
        flags = pl.concat(results).filter(column=change.meta.output_name())["drifted"]
        yield Rate.of(subject, "power", flags, 95)


def gap_power(generator, trials):
    """Selection rates of 40% in 1,000 rows, and of 20% in 150."""
    level = np.tile(np.repeat([0, 1], [1000, 150]), trials)
    draws = generator.random((2, len(level)))
    rows = pl.DataFrame({"trial": np.repeat(np.arange(trials), 1150), "level": level})
    rows = rows.with_columns(y=draws[0] < 0.3, flag=draws[1] < np.where(level, 0.2, 0.4))
    result = rows.mleval.fairness(attribute="level", by="trial", **LABELS).filter(level=1)
    yield Rate.of("fairness", "power", _any_in_trial(result), 95)
    gaps = result.filter(metric="selection_rate")
    for subject, prefix, true in [("difference", "", -0.2), ("ratio", "ratio_", 0.5)]:
        covers = (gaps[f"{prefix}low"] <= true) & (gaps[f"{prefix}high"] >= true)
        yield Rate.of(subject, "coverage", covers, 94)


PLANTED = {"planted slice": slice_power, "planted drift": drift_power, "planted gap": gap_power}


def samples(design, trials):
    generator = np.random.default_rng(0)
    return [NULL_DESIGNS[design].rows(generator) for _ in range(trials)]


def run(design, trials):
    if design in PLANTED:
        yield from PLANTED[design](np.random.default_rng(0), trials)
        return
    frames = samples(design, trials)
    for alarms in (drift_alarms, fairness_alarms, segment_alarms, slice_alarms):
        yield from alarms(NULL_DESIGNS[design], frames)
