"""Folds, holdouts and the check for leaks, on 10M rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.model_selection import KFold, train_test_split

import polars_mleval  # noqa: F401
from benchmarks.data import LARGE, as_words, scored
from benchmarks.harness import Job

# Two random splits agree only in their shares.
_SHARE_TOLERANCE = 0.01
_SPLITS = pl.Enum(["train", "validation", "test"])


def _marked(is_test):
    return pl.when(is_test).then(pl.lit("test", _SPLITS)).otherwise(pl.lit("train", _SPLITS))


def _test_share(held):
    return held.lazy().select((pl.col("split") == "test").mean()).collect().item()


def splits(n=LARGE):
    frame = scored(n).with_columns(id=pl.int_range(n) * 7)
    y, shuffled = frame["y"].to_numpy(), pl.int_range(pl.len(), dtype=pl.UInt32).shuffle(0)
    yield Job(
        "`kfold`, 10M",
        lambda: (frame.mleval.kfold()["fold"] == 0).sum(),
        {
            "scikit-learn": lambda: [
                len(test) for _, test in KFold(shuffle=True, n_splits=10).split(y)
            ][:1],
            "bare polars": lambda: (frame.with_columns(fold=shuffled % 10)["fold"] == 0).sum(),
        },
        2,
    )
    yield Job(
        "`holdout`, 10M",
        lambda: _test_share(frame.mleval.holdout()),
        {
            "scikit-learn": lambda: len(train_test_split(y, test_size=0.2)[1]) / n,
            "bare polars": lambda: _test_share(
                frame.with_columns(split=_marked(shuffled < n // 5))
            ),
        },
        2,
    )
    words = as_words(frame)
    in_class = _marked(shuffled < pl.len() // 5).over("y")
    yield Job(
        "`holdout`, 10M, stratified by text",
        lambda: _test_share(words.mleval.holdout(stratify="y")),
        {"bare polars": lambda: _test_share(words.with_columns(split=in_class))},
        2,
        _SHARE_TOLERANCE,
    )
    for kind, key in [("integer", pl.col("id")), ("text", pl.format("customer-{}", "id"))]:
        keyed = frame.select(id=key)
        by_hash = _marked(pl.col("id").hash() % 5 == 0)
        yield Job(
            f"`holdout` by {kind} `id`, 10M",
            lambda: _test_share(keyed.mleval.holdout(id="id")),
            {
                "polars' `hash`, which changes between versions": lambda: _test_share(
                    keyed.with_columns(split=by_hash)
                )
            },
            tolerance=_SHARE_TOLERANCE,
        )


def unstable_plans(n=LARGE):
    """Both sides read the plan once, split it, and take the training and the test rows."""
    shuffled = pl.int_range(pl.len(), dtype=pl.UInt32).shuffle(0)

    def heights(held):
        return [held.filter(split=part).collect().height for part in ("train", "test")]

    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        scored(n).select(id=pl.int_range(n), y="y", p="p", g="g").write_parquet(path)
        scan, names = pl.scan_parquet(path), pl.LazyFrame({"g": np.arange(1000, dtype=np.int32)})
        for step, plan in {"sort": scan.sort("g"), "join": scan.join(names, "g")}.items():
            yield Job(
                f"`holdout` after a lazy {step}, 10M",
                lambda: heights(plan.mleval.holdout()),
                {
                    "bare polars, collected first": lambda: heights(
                        plan.collect().with_columns(split=_marked(shuffled < n // 5)).lazy()
                    )
                },
            )


def leaks(n=LARGE):
    rows = (
        scored(n).select("y", "p", "amount", "g", "many").with_columns(day=pl.int_range(n) // 100)
    )
    clean = rows.mleval.holdout(group="many")
    # One row in a hundred appears twice, and the split ignores the groups and the times.
    leaky = pl.concat([rows[n // 100 :], rows[-(n // 100) :]]).mleval.holdout()

    def crossing(frame, columns):
        code = pl.col("split").to_physical()
        sets = frame.lazy().group_by(columns).agg(pl.len(), low=code.min(), high=code.max())
        return sets.filter(pl.col("low") != pl.col("high")).select(pl.sum("len")).collect().item()

    for name, frame in {"no leak": clean, "leaks": leaky}.items():
        yield Job(
            f"`leaks`, 10M, {name}",
            lambda: frame.mleval.leaks()["n_rows"],
            {"bare polars": lambda: crossing(frame, rows.columns)},
            2,
        )
        yield Job(
            f"`leaks`, 10M, 100,000 groups, {name}",
            lambda: frame.mleval.leaks(group="many")["n_rows"],
            {"bare polars": lambda: [crossing(frame, rows.columns), crossing(frame, "many")]},
            2,
        )


GROUPS = [splits, unstable_plans, leaks]
