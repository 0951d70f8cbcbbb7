"""Gains, decision curves, calibration, floors on a threshold, and leaderboards."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr, ndtri

import polars_mleval as ml
from simulations.rates import Rate

UNEVEN = np.geomspace(2, 292, 30).round().astype(int)


@dataclass(frozen=True)
class Sample:
    """How many rows or items a trial has, and how they depend on each other."""

    n: int = 0
    clusters: tuple = ()
    log_weight_sd: float = 0

    @property
    def size(self):
        return self.n or sum(self.clusters)

    @property
    def options(self):
        weight, cluster = "w" if self.log_weight_sd else None, "c" if self.clusters else None
        return {"by": "trial", "weight": weight, "cluster": cluster}

    @property
    def floor(self):
        """The least coverage."""
        return 93 if self.n >= 2000 and not self.log_weight_sd else 90

    @property
    def ceiling(self):
        """The most false alarms."""
        return 7 if self.floor == 93 else 8

    def normal(self, generator, *shape):
        """Standard normal values, with a correlation of 0.3 within a cluster."""
        own = generator.normal(size=(*shape, self.size))
        if not self.clusters:
            return own
        shared = generator.normal(size=(*shape, len(self.clusters)))
        return 0.7**0.5 * own + 0.3**0.5 * np.repeat(shared, self.clusters, axis=-1)

    def frame(self, generator, trials):
        sizes = self.clusters or [self.size]
        return pl.DataFrame(
            {
                "trial": np.repeat(np.arange(trials), self.size),
                "item": np.tile(np.arange(self.size), trials),
                "c": np.tile(np.repeat(np.arange(len(sizes)), sizes), trials),
                "w": generator.lognormal(0, self.log_weight_sd, trials * self.size),
            }
        )


@dataclass(frozen=True)
class Classifier:
    """A calibrated probability, p = expit(level + slope * x) for a standard normal x."""

    sample: Sample
    level: float = -1
    slope: float = 1.5
    min_precision: float = 0.6

    def draw(self, trials):
        generator = np.random.default_rng(0)
        p = expit(self.level + self.slope * self.sample.normal(generator, trials)).ravel()
        y = ndtr(self.sample.normal(generator, trials)).ravel() < p
        return self.sample.frame(generator, trials).with_columns(p=p, y=y)

    def above(self, thresholds):
        """The population's shares of true and of false positives, by numerical integration."""
        shares = np.linspace(0, 1, 200_001)
        edges = expit(self.level + self.slope * ndtri(shares))
        positives = np.append(0, np.cumsum(edges[1:] + edges[:-1])) / 2 / (len(shares) - 1)
        tp = positives[-1] - np.interp(thresholds, edges, positives)
        return tp, 1 - np.interp(thresholds, edges, shares) - tp

    def rates(self, trials):
        frame = self.draw(trials)
        yield from self.intervals(frame)
        yield from self.floors(frame)
        yield from self.metrics(frame)

    def coverage(self, subject, result, truth):
        covers = (result["low"] <= truth + 1e-9) & (result["high"] >= truth - 1e-9)
        return Rate.of(subject, "coverage", covers, self.sample.floor)

    def intervals(self, frame):
        options = self.sample.options
        gains = ml.gains(frame, "y", "p", **options)
        top = pl.col("min_score").shift(fill_value=1).over("trial")
        gains = gains.with_columns(top=top).group_by("trial").agg(pl.all().gather([0, -1]))
        for place, name in enumerate(["top", "bottom"]):
            bins = gains.select(pl.exclude("trial").list.get(place))
            tp, fp = np.subtract(self.above(bins["min_score"]), self.above(bins["top"]))
            yield self.coverage(f"`gains`, {name} bin", bins, tp / (tp + fp))
        for threshold in (0.05, 0.3, 0.8):
            curve = ml.decision_curve(frame, "y", "p", thresholds=threshold, **options)
            tp, fp = self.above(threshold)
            benefit = tp - fp * threshold / (1 - threshold)
            yield self.coverage(f"`decision_curve` at {threshold}", curve, benefit)
        for strategy in ("quantile", "isotonic"):
            bins = ml.calibration(frame, "y", "p", strategy=strategy, **options)
            # One bin per trial keeps the trials independent.
            bins = bins.sample(fraction=1, shuffle=True, seed=0).unique("trial", keep="first")
            yield self.coverage(f"`calibration`, {strategy}", bins, bins["mean_probability"])

    def floors(self, frame):
        positives, negatives = self.above(0)
        limits = {
            "min_sensitivity": (0.8, lambda tp, fp: tp < 0.8 * positives),
            "min_specificity": (0.8, lambda tp, fp: fp > 0.2 * negatives),
            "max_alert_rate": (0.2, lambda tp, fp: tp + fp > 0.2),
            "min_precision": (
                self.min_precision,
                lambda tp, fp: tp < self.min_precision * (tp + fp),
            ),
        }
        for name, (limit, is_broken) in limits.items():
            options = {name: limit, "confidence": 0.95, **self.sample.options}
            # Where no threshold is offered, no promise is broken.
            chosen = ml.best_threshold(frame, "y", "p", **options)["threshold"].to_numpy()
            broken = is_broken(*self.above(chosen))
            yield Rate.of(f"`{name}` missed on new rows", "size", broken, self.sample.ceiling)
            if self.sample.n >= 2000 and self.level == -1 and self.slope > 1:
                yield Rate.of(f"`{name}` gives a threshold", "power", ~np.isnan(chosen), 80)

    def metrics(self, frame):
        # The second model is overconfident, and runs high.
        p = expit(self.level + self.slope * ndtri(np.linspace(0, 1, 200_001)[1:-1]))
        for name, (shift, slope) in {"calibrated": (0, 1), "miscalibrated": (0.5, 1.5)}.items():
            claimed = expit(shift + slope * logit(p))
            rows = frame.with_columns(p=expit(shift + slope * logit(frame["p"].to_numpy())))
            truths = {
                "ici": np.abs(claimed - p).mean(),
                "observed_expected": p.mean() / claimed.mean(),
            }
            result = ml.evaluate(rows, "y", list(truths), score="p", **self.sample.options)
            for metric, truth in truths.items():
                yield self.coverage(f"`{metric}`, {name}", result.filter(metric=metric), truth)
        # A constant is calibrated too, but chance adds much less to its index.
        rivals = frame.with_columns(constant=p.mean())
        test = ml.compare(rivals, "y", ["p", "constant"], metric="ici", **self.sample.options)
        alarms = test["p_value"] < 0.05
        yield Rate.of("`ici` of two calibrated models", "size", alarms, self.sample.ceiling)


@dataclass(frozen=True)
class Contest:
    """Models answering the same items, with skills on the scale of a standard normal."""

    sample: Sample
    skills: tuple = (0.5,) * 5
    skewed: bool = False
    samples: int = 1

    def draw(self, trials):
        generator = np.random.default_rng(0)
        items = self.sample.frame(generator, trials)
        ease, answers = self.sample.normal(generator, trials), []
        for model, skill in enumerate(self.skills):
            knack = 0.5**0.5 * ease + 0.3**0.5 * self.sample.normal(generator, trials)
            for _ in range(self.samples):
                merit = (skill + knack + 0.2**0.5 * generator.normal(size=ease.shape)).ravel()
                value = np.exp(merit) if self.skewed else merit > 0
                answers.append(items.with_columns(model=model, value=value))
        return pl.concat(answers)

    def rates(self, trials):
        options = {"model": "model", "item": "item", **self.sample.options}
        board = ml.leaderboard(self.draw(trials), "value", **options)
        skills = np.array(self.skills)
        own = skills[board["model"]]
        board = board.with_columns(
            truth=np.exp(own + 0.5) if self.skewed else ndtr(own),
            best=1 + (skills > own[:, None]).sum(axis=1),
            worst=(skills >= own[:, None]).sum(axis=1),
        )
        holds = (pl.col("rank_low") <= pl.col("best")) & (pl.col("rank_high") >= pl.col("worst"))
        each = board.group_by("trial").agg(
            mean=pl.col("truth").is_between("low", "high").filter(pl.col("model") == 0).first(),
            ranks=holds.all(),
            alarm=(pl.col("p_adjusted") < 0.05).any(),
            winner=((pl.col("rank_high") == 1) & (pl.col("worst") == 1)).any(),
        )
        yield Rate.of("`leaderboard`, a mean", "coverage", each["mean"], self.sample.floor)
        yield Rate.of("`leaderboard`, all ranks", "coverage", each["ranks"], self.sample.floor)
        if np.ptp(skills) == 0:
            yield Rate.of("`leaderboard`, any gap", "size", each["alarm"], self.sample.ceiling)
        elif np.diff(np.sort(skills))[-1] >= 0.5:
            yield Rate.of("`leaderboard` names the winner", "power", each["winner"], 80)


_DESIGNS = {
    "100 rows": Classifier(Sample(100)),
    "2,000 rows": Classifier(Sample(2000)),
    "2,000 rows, 2% positive": Classifier(Sample(2000), level=-5, min_precision=0.1),
    "2,000 rows, a useless score": Classifier(Sample(2000), slope=0.01, min_precision=0.275),
    "1,000 rows, weights of log-SD 2": Classifier(Sample(1000, log_weight_sd=2)),
    "6 clusters of 100 rows": Classifier(Sample(clusters=(100,) * 6)),
    "30 clusters of 2 to 292 rows": Classifier(Sample(clusters=tuple(UNEVEN))),
    "2 equal models, 30 items": Contest(Sample(30), (0.5, 0.5)),
    "5 equal models, 2,000 items": Contest(Sample(2000)),
    "20 equal models, 100 items": Contest(Sample(100), (0.5,) * 20),
    "5 equal models, 98% right, 200 items": Contest(Sample(200), (2.05,) * 5),
    "5 equal models, 4 samples of 50 items": Contest(Sample(50), (1.5,) * 5, samples=4),
    "5 equal models, log-normal scores, 100 items": Contest(Sample(100), skewed=True),
    "5 equal models, weights of log-SD 2": Contest(Sample(300, log_weight_sd=2)),
    "5 equal models, 6 clusters of 50 items": Contest(Sample(clusters=(50,) * 6)),
    "2 equal models, 30 clusters of 2 to 292": Contest(Sample(clusters=tuple(UNEVEN)), (0.5, 0.5)),
    "a clear winner and 4 close models, 300 items": Contest(Sample(300), (1, 0.5, 0.48, 0.46, 0.4)),
}
DESIGNS = list(_DESIGNS)


def run(design, trials):
    yield from _DESIGNS[design].rates(trials)
