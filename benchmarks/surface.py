"""Every query in every design, at a size and at ten times that size. A cliff stands out in a row.

The data is unlike that of the other jobs: it is in chunks, as a file's is, its scores are Float32
with ties and nulls, and its groups differ greatly in size.
"""

import inspect
import time
from functools import partial

import numpy as np
import polars as pl

import polars_mleval as ml

SIZES = (100_000, 1_000_000)
FEATURES = ["age", "region", "plan"]
CALLS = {
    "confusion": partial(ml.confusion, truth="y", predicted="label"),
    "auc": partial(ml.auc, truth="y", score="p"),
    "roc": partial(ml.roc, truth="y", score="p"),
    "best_threshold": partial(ml.best_threshold, truth="y", score="p"),
    "calibration": partial(ml.calibration, truth="y", probability="p"),
    "gains": partial(ml.gains, truth="y", score="p"),
    "decision_curve": partial(ml.decision_curve, truth="y", probability="p"),
    "regression": partial(ml.regression, truth="amount", predicted="guess"),
    **{
        f"evaluate {name}": partial(
            ml.evaluate, truth="y", metrics=name, score="p", predicted="label"
        )
        for name in ["f1", "kappa", "log_loss", "roc_auc", "ks", "ece", "ici", "calibration_slope"]
    },
    **{
        f"evaluate {name}": partial(ml.evaluate, truth="amount", metrics=name, predicted="guess")
        for name in ["rmse", "r2", "median_ae", "spearman"]
    },
    "compare": partial(ml.compare, truth="y", models=["p", "q"], missing="drop"),
    "fairness": partial(ml.fairness, truth="y", attribute="region", predicted="label"),
    "weak_slices": partial(ml.weak_slices, truth="y", columns=FEATURES, predicted="label"),
    "drift": lambda frame, **options: ml.drift(frame, frame.head(50_000), FEATURES, **options),
    "kfold": partial(ml.kfold, stratify="y"),
    "holdout": partial(ml.holdout, group="name"),
    "lm": partial(ml.lm, formula="amount ~ guess + age + region"),
    "glm": partial(ml.glm, formula="y ~ q + age + region"),
    "cross_validate": partial(ml.cross_validate, formula="y ~ q + age + region", model="logistic"),
    "classification_report": partial(ml.classification_report, truth="y", score="p"),
    "regression_report": partial(ml.regression_report, truth="amount", predicted="guess"),
}
DESIGNS = {
    "0 and 1": {},
    "lazy": {},
    "text": {"positive": "yes"},
    "weight": {"weight": "w"},
    "cluster": {"cluster": "customer"},
    "text cluster, weight": {"cluster": "name", "weight": "w"},
    "by 5": {"by": "plan"},
    "by 2,000": {"by": "store"},
}


def _rows(n):
    generator = np.random.default_rng(n)
    age, store = generator.integers(18, 90, n), (2000 * generator.random(n) ** 2).astype(int)
    logit = generator.normal(size=n) + (age - 50) / 40 - 1.5
    amount = generator.gamma(2, 50, n)
    frame = pl.DataFrame(
        {
            "y": (generator.logistic(size=n) < logit).astype(int),
            "label": (logit > -0.5).astype(int),
            "p": (1 / (1 + np.exp(-logit))).round(4).astype(np.float32),
            "q": 1 / (1 + np.exp(-logit - generator.normal(size=n))),
            "amount": amount,
            "guess": (amount * generator.gamma(20, 0.05, n)).astype(np.float32),
            "w": generator.lognormal(size=n),
            "age": age,
            "region": generator.choice(["north", "south", "east", "west"], n),
            "plan": generator.choice(list("abcde"), n, p=[0.6, 0.2, 0.1, 0.07, 0.03]),
            "store": store,
            "customer": 10**9 + 7 * generator.integers(0, n // 8, n),
        }
    ).with_columns(
        pl.when(pl.int_range(n) % 97 > 0).then(pl.col("p", "guess")),
        name=pl.format("customer-{}", "customer"),
    )
    return pl.concat(frame.iter_slices(65_536), rechunk=False)


def _milliseconds(call, frame, options):
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.perf_counter()
        result = call(frame, **options)
        if isinstance(result, pl.LazyFrame):
            result.collect()
        times.append(time.perf_counter() - start)
    return f"{min(times) * 1000:,.0f}"


def report(match):
    frames = {}
    for n in SIZES:
        rows = _rows(n)
        words = rows.with_columns(pl.col("y", "label").replace_strict({0: "no", 1: "yes"}))
        frames[n] = dict.fromkeys(DESIGNS, rows) | {"lazy": rows.lazy(), "text": words}
    print(f"\n| Milliseconds at {SIZES[0]:,} / {SIZES[1]:,} rows | {' | '.join(DESIGNS)} |")
    print("|---|" + "--:|" * len(DESIGNS))
    for name, call in CALLS.items():
        if match not in name:
            continue
        known, cells = inspect.signature(getattr(ml, name.split()[0])).parameters, []
        for design, options in DESIGNS.items():
            times = (_milliseconds(call, frames[n][design], options) for n in SIZES)
            cells.append(" / ".join(times) if known.keys() >= options.keys() else "")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
