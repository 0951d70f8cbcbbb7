"""`fairness`, `weak_slices` and `drift` beside their peers."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds as pds
from fairlearn import metrics as fair
from sklearn.metrics import precision_score
from sliceline.slicefinder import Slicefinder

import polars_mleval as ml
from benchmarks.harness import Job

LEVELS = np.array(list("abcde"))


def _fairlearn(frame):
    metrics = {
        "selection_rate": fair.selection_rate,
        "sensitivity": fair.true_positive_rate,
        "false_positive_rate": fair.false_positive_rate,
        "precision": partial(precision_score, zero_division=0),
    }
    return fair.MetricFrame(
        metrics=metrics,
        y_true=frame["y"].to_numpy(),
        y_pred=frame["flag"].to_numpy(),
        sensitive_features=frame["level"].to_numpy(),
        n_boot=100,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    ).by_group.to_numpy()


def fairness(n=10_000):
    generator = np.random.default_rng(0)
    y, flag = (generator.random((2, n)) < 0.3).astype(int)
    frame = pl.DataFrame({"y": y, "flag": flag, "level": generator.choice(LEVELS, n)})
    yield Job(
        "`fairness`, 10k rows, 4 metrics, 5 levels",
        lambda: ml.fairness(frame, "y", "level", predicted="flag")["estimate"],
        {"fairlearn, 100 resamples": lambda: _fairlearn(frame)},
        1000,
    )


def weak_slices(n=100_000):
    generator = np.random.default_rng(0)
    codes = generator.integers(0, 5, (n, 10))
    wrong = generator.random(n) < np.where((codes[:, 2] == 1) & (codes[:, 7] == 3), 0.45, 0.2)
    columns = [f"x{place}" for place in range(10)]
    frame = pl.DataFrame(LEVELS[codes], columns).with_columns(y=True, flag=~wrong)

    def sliceline():
        finder = Slicefinder(alpha=0.99, k=1, max_l=2, min_sup=30, verbose=False)
        best = finder.fit(codes, wrong.astype(float)).top_slices_statistics_[0]
        return best["slice_size"], 1 - best["slice_average_error"]

    # The peer takes only codes, which an Enum has too. Text must first be coded.
    coded = frame.cast(dict.fromkeys(columns, pl.Enum(LEVELS)))
    for kind, rows in {"Enum": coded, "text": frame}.items():
        yield Job(
            f"`weak_slices`, 100k rows, 10 {kind} columns of 5 levels, depth 2",
            lambda: rows.mleval.weak_slices("y", columns, predicted="flag")["n", "estimate"].row(0),
            {"sliceline": sliceline},
            30,
        )


def drift(n=100_000):
    generator = np.random.default_rng(0)
    old, new = (pl.DataFrame(generator.normal(mean, 1, (n, 20))) for mean in (0, 0.1))
    both = new.hstack(old.select(pl.all().name.prefix("old_")))
    indices = [pds.psi(name, f"old_{name}").alias(name) for name in new.columns]
    peers = {
        "polars-ds, bare PSI": lambda: both.select(indices).row(0),
        "lazy polars-ds, bare PSI": lambda: both.lazy().select(indices).collect().row(0),
    }
    name = "`drift`, 100k against 100k rows, 20 columns"
    yield Job(name, lambda: new.mleval.drift(old)["psi"], peers, 2)
    yield Job(
        f"{name}, lazy", lambda: new.lazy().mleval.drift(old.lazy()).collect()["psi"], peers, 2
    )


GROUPS = [fairness, weak_slices, drift]
