"""How often 95% intervals hold the truth, and how often 5% tests reject a true null.

A metric's true value is its value on four million rows. Two models of equal skill make the
null. An interval or a test that is null counts in neither direction.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

import polars_mleval as ml
from polars_mleval.metrics.registry import METRICS

# Rows, prevalence, and rows a cluster.
SCENARIOS = {
    "100": (100, 0.5, 1),
    "100, 5%": (100, 0.05, 1),
    "2,000": (2000, 0.5, 1),
    "2,000, 5%": (2000, 0.05, 1),
    "100 in 20 clusters": (100, 0.5, 5),
    "2,000 in 200 clusters": (2000, 0.5, 10),
}
NAMES = [
    name
    for name in METRICS
    if name not in ("recall", "max_error", "kappa_linear", "kappa_quadratic")
]
COMPARED = [
    "roc_auc",
    "accuracy",
    "f1",
    "mcc",
    "average_precision",
    "log_loss",
    "brier",
    "mse",
    "mae",
    "rmse",
    "r2",
]
SEPARATION = 1.4


def simulated(n, prevalence, size, trials, seed):
    """Half of every random term's variance is shared within a cluster."""
    generator, rows = np.random.default_rng(seed), n * trials

    def noise():
        shared = np.repeat(generator.normal(size=rows // size), size)
        return (shared + generator.normal(size=rows)) / np.sqrt(2)

    y = noise() < ndtri(prevalence)
    common, amount = noise(), 10 + noise()
    frame = {
        "trial": np.arange(rows) // n,
        "cluster": np.arange(rows) // size,
        "y": y,
        "amount": amount,
    }
    for model in "ab":
        signal = SEPARATION * (y - 0.5) + (common + noise()) / np.sqrt(2)
        # A little overconfident, as models are.
        frame[f"score_{model}"] = expit(logit(prevalence) + 1.2 * SEPARATION * signal)
        frame[f"label_{model}"] = signal > 0.3
        frame[f"guess_{model}"] = amount + 0.1 + 0.4 * (common + noise())
    return pl.DataFrame(frame)


def columns(name, model):
    kind = METRICS[name].kind
    prefix = {"labels": "label", "values": "guess"}.get(kind, "score")
    return "amount" if kind == "values" else "y", f"{prefix}_{model}"


def scenario(name, trials):
    n, prevalence, size = SCENARIOS[name]
    population, frame = (
        simulated(4_000_000, prevalence, 1, 1, 0),
        simulated(n, prevalence, size, trials, 1),
    )
    true = population.select(getattr(ml, one)(*columns(one, "a")) for one in NAMES).row(
        0, named=True
    )
    options, found = {"by": "trial", "cluster": "cluster" if size > 1 else None}, {}
    for truth, predicted in [("y", "label_a"), ("amount", "guess_a")]:
        own = [one for one in NAMES if columns(one, "a")[0] == truth]
        result = frame.mleval.evaluate(truth, own, predicted=predicted, score="score_a", **options)
        for (metric,), rows in result.group_by("metric", maintain_order=True):
            found[f"Coverage: `{metric}`"] = (rows["low"] <= true[metric]) & (
                true[metric] <= rows["high"]
            )
    if size == 1:
        table = frame.mleval.confusion("y", "label_a", by="trial")
        areas = frame.mleval.auc("y", "score_a", by="trial")
        bins = frame.mleval.calibration("y", "score_a", by="trial", strategy="even").filter(bin=2)
        rate = population.mleval.calibration("y", "score_a", strategy="even").filter(bin=2)[
            "observed_rate"
        ][0]
        for label, rows, prefix, value in [
            ("kappa in `confusion`", table, "kappa_", true["kappa"]),
            ("AUC in `auc`", areas, "auc_", true["roc_auc"]),
            ("a bin of `calibration`", bins, "", rate),
        ]:
            found[f"Coverage: {label}"] = (rows[f"{prefix}low"] <= value) & (
                value <= rows[f"{prefix}high"]
            )
        found |= _tests_of_one_table(frame, prevalence)
    for metric in COMPARED:
        models = [columns(metric, model)[1] for model in "ab"]
        result = frame.mleval.compare(
            columns(metric, "a")[0], models, metric=metric, adjust="none", **options
        )
        found[f"Size: `compare`, `{metric}`"] = result["p_value"] < 0.05
    return {label: f"{100 * outcomes.mean():.1f}" for label, outcomes in found.items()}


def _tests_of_one_table(frame, prevalence):
    """Labels of the right prevalence but no skill; and labels as often right as guessing is."""
    generator = np.random.default_rng(2)
    noise, right = (generator.random(len(frame)) < share for share in (prevalence, 1 - prevalence))
    unskilled = frame.mleval.confusion("y", pl.lit(pl.Series(noise)), by="trial")
    frame = frame.with_columns(lucky=pl.col("y") == pl.Series(right), commonest=False)
    as_guessing = frame.mleval.confusion("y", "lucky", by="trial")
    paired = frame.mleval.compare(
        "y", ["commonest", "lucky"], metric="accuracy", by="trial", adjust="none"
    )
    return {
        "Size: `kappa_p_value`": unskilled["kappa_p_value"] < 0.05,
        "Size: `mcnemar_p_value`": unskilled["mcnemar_p_value"] < 0.05,
        "Size: `accuracy_p_value`": as_guessing["accuracy_p_value"] < 0.05,
        "Size: `compare` with the commonest class": paired["p_value"] < 0.05,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = list(pool.map(scenario, SCENARIOS, [trials] * len(SCENARIOS)))
    print(f"| Percent of {trials:,} trials, at n = | {' | '.join(SCENARIOS)} |")
    print(f"|---|{'--:|' * len(SCENARIOS)}")
    for label in results[0]:
        print(f"| {label} | {' | '.join(result.get(label, '') for result in results)} |")
