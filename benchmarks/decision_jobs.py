"""Gains, decision curves, isotonic calibration, costs and leaderboards."""

import numpy as np
import polars as pl
from dcurves import dca
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_curve
from statsmodels.stats.multitest import multipletests

import polars_mleval as ml
from benchmarks.data import scored
from benchmarks.harness import Job


def _dcurves(table):
    curves = dca(table, "y", ["p"], thresholds=[step / 100 for step in range(1, 100)])
    return curves.loc[curves["model"] == "p", "net_benefit"]


def decision_curves(n=100_000):
    frame = scored(n).with_columns(customer=pl.int_range(pl.len()) // 5, same=2.0)
    table = frame.select("y", "p").to_pandas()
    for words, rows, options, target in [
        ("", frame, {}, 10),
        (", lazy", frame.lazy(), {}, 10),
        (", weighted", frame, {"weight": "same"}, 2),
        (", clusters of 5", frame, {"cluster": "customer"}, 2),
    ]:
        yield Job(
            f"`decision_curve` with intervals, {n:,} rows{words}",
            lambda: ml.decision_curve(rows, "y", "p", **options).lazy().collect()["net_benefit"],
            {"dcurves, with no intervals": lambda: _dcurves(table)},
            target,
        )


def _deciles(frame):
    decile = (pl.col("p").rank("ordinal", descending=True) - 1).cast(pl.Int64) * 10 // pl.len()
    return frame.lazy().group_by(decile).agg(pl.col("y").mean()).sort("p").collect()["y"]


def _isotonic_gap(y, p):
    return np.abs(IsotonicRegression().fit_transform(p, y) - p).mean()


def _least_cost(y, p, amount):
    stakes = np.where(y, amount, 4)
    false_rate, true_rate, _ = roc_curve(y, p, sample_weight=stakes, drop_intermediate=False)
    return np.min(false_rate * stakes[~y].sum() + (1 - true_rate) * stakes[y].sum())


def decisions(n=1_000_000):
    frame = scored(n).with_columns(pl.col("amount").abs())
    y, p, amount = (frame[name].to_numpy() for name in ("y", "p", "amount"))
    yield Job(
        f"`gains`, {n:,} rows",
        lambda: frame.mleval.gains("y", "p")["rate"],
        {"bare polars, with no intervals": lambda: _deciles(frame)},
        2,
    )
    yield Job(
        f"Isotonic `calibration`, {n:,} rows",
        lambda: frame.mleval.calibration("y", "p", strategy="isotonic")["observed_rate"],
        {"scikit-learn": lambda: np.unique(IsotonicRegression().fit(p, y).y_thresholds_.round(12))},
        2,
    )
    yield Job(
        f"`ici`, {n:,} rows",
        lambda: frame.select(ml.ici("y", "p")).item(),
        {"scikit-learn": lambda: _isotonic_gap(y, p)},
        2,
    )
    yield Job(
        f"`best_threshold` with a cost per row, {n:,} rows",
        lambda: frame.mleval.best_threshold("y", "p", costs={"fp": 4, "fn": "amount"})["cost"],
        {"scikit-learn": lambda: _least_cost(y, p, amount)},
        2,
    )


def _paired_tests(answers):
    scores = answers.pivot("model", index="item", values="value").drop("item").to_numpy().T
    first, second = np.triu_indices(len(scores), 1)
    raw = [stats.ttest_rel(scores[at], scores[at + 1 :], axis=1).pvalue for at in np.unique(first)]
    adjusted = multipletests(np.concatenate(raw), method="holm")[1]
    best = scores.mean(axis=1).argmax()
    return np.sort(adjusted[(first == best) | (second == best)])


def leaderboards(models=50, items=20_000):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(models, items)) + np.linspace(0, 0.1, models)[:, None]
    answers = pl.DataFrame(
        {
            "model": pl.Series([f"model {at}" for at in range(models)]).gather(
                np.repeat(np.arange(models), items)
            ),
            "item": np.tile(np.arange(items), models),
            "value": (values + generator.normal(size=items)).ravel(),
        }
    )
    yield Job(
        f"`leaderboard`, {models} models on {items:,} items",
        lambda: ml.leaderboard(answers, "value", model="model", item="item")["p_adjusted"][
            1:
        ].sort(),
        {"SciPy and statsmodels": lambda: _paired_tests(answers)},
        2,
        1e-6,
    )


GROUPS = [decision_curves, decisions, leaderboards]
