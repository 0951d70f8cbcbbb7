"""Intervals and tests on data with weights, clusters and time, windows, and a cluster."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import rapidstats as rs
from sklearn.metrics import roc_auc_score

import polars_mleval as ml
from benchmarks.data import LARGE, scored
from benchmarks.harness import Job

# Means and label metrics must be ten times as fast as the peer, and all others level with it.
TARGETS = {
    "roc_auc": 3,
    **dict.fromkeys(["accuracy", "f1", "mcc", "brier", "log_loss", "rmse", "r2"], 10),
    **dict.fromkeys(["average_precision", "ks", "ece", "ici", "calibration_slope"], 1),
    **dict.fromkeys(["median_ae", "spearman", "partial_auc"], 1),
}
DESIGNS = {
    "": {},
    ", weights and clusters": {"weight": "w", "cluster": "many"},
    ", text clusters in 1,000 groups": {"cluster": "customer", "by": "g"},
    ", time": {"time": "g"},
}


def _columns(name):
    """The truth, the argument that takes a prediction, and two models."""
    roles = ml.metric(name).roles
    if roles.task == "regression":
        return "amount", "predicted", ["guess", "other_guess"]
    return "y", roles.argument, ["p", "q"] if roles.argument == "score" else ["label", "other"]


def intervals():
    """No peer has these intervals, so the yardstick is scikit-learn's bare weighted AUC."""
    frame = scored(1_000_000).with_columns(
        customer=pl.format("c{}", "many"),
        other=pl.col("q") > 0.5,
        other_guess=pl.col("guess") + pl.col("logit"),
    )
    y, p, w = (frame[name].to_numpy() for name in ("y", "p", "w"))
    peer = {"scikit-learn's bare weighted AUC": lambda: roc_auc_score(y, p, sample_weight=w)}
    for words, design in DESIGNS.items():
        for name, target in TARGETS.items():
            truth, argument, models = _columns(name)
            own = {argument: models[0]}
            calls = {
                "evaluate": lambda: frame.mleval.evaluate(truth, name, **own, **design)["estimate"],
                "compare": lambda: frame.mleval.compare(truth, models, metric=name, **design)[
                    "low"
                ],
            }
            has_target = "by" not in design and "time" not in design
            for call, function in calls.items():
                is_the_peers_job = (call, name) == ("evaluate", "roc_auc") and "weight" in design
                yield Job(
                    f"`{call}` of `{name}`, 1M{words}",
                    function,
                    peer,
                    (1 if (call, name) == ("compare", "roc_auc") else target)
                    if has_target
                    else None,
                    1e-9 if is_the_peers_job else None,
                )


def two_aucs():
    frame = scored(LARGE)

    def by_rapidstats():
        first, second = (rs.metrics.roc_auc(frame["y"], frame[name]) for name in ("p", "q"))
        return second - first

    yield Job(
        "`compare` of two AUCs, 10M",
        lambda: frame.mleval.compare("y", ["p", "q"])["difference"],
        {"rapidstats, two bare AUCs": by_rapidstats},
        2,
    )


def windows():
    frame = scored(100_000).with_columns(
        t=pl.int_range(pl.len()), whole=pl.col("y").cast(int), called=pl.col("label").cast(int)
    )
    error, hits = pl.col("guess") - pl.col("amount"), (pl.col("whole") * pl.col("called")).sum()
    chance = pl.when("y").then("p").otherwise(1 - pl.col("p"))
    jobs = {
        "`accuracy`": (ml.accuracy("y", "label"), (pl.col("y") == pl.col("label")).mean()),
        "`accuracy` of integers": (
            ml.accuracy("whole", "called"),
            (pl.col("whole") == pl.col("called")).mean(),
        ),
        "`f1` of integers": (
            ml.f1("whole", "called"),
            2 * hits / (pl.col("whole").sum() + pl.col("called").sum()),
        ),
        "`mse`": (ml.mse("amount", "guess"), error.pow(2).mean()),
        "`log_loss`": (ml.log_loss("y", "p"), -chance.log().mean()),
    }
    for width in (500, 5000):
        rolling = frame.rolling("t", period=f"{width}i")
        for name, (ours, bare) in jobs.items():
            yield Job(
                f"Rolling {name}, 100k rows, windows of {width:,}",
                lambda: rolling.agg(ours)[width:, 1],
                {"bare polars": lambda: rolling.agg(bare)[width:, 1]},
                0.3,
            )
    lazy = frame.lazy().rolling("t", period="500i")
    for name in ("`mse`", "`log_loss`"):
        ours, bare = jobs[name]
        yield Job(
            f"Rolling {name}, 100k rows, windows of 500, both lazy",
            lambda: lazy.agg(ours).collect()[500:, 1],
            {"bare polars": lambda: lazy.agg(bare).collect()[500:, 1]},
            0.3,
        )
    rolling = frame.head(50_000).rolling("t", period="1000i")
    yield Job(
        "Rolling `roc_auc`, 50k rows, windows of 1,000",
        lambda: rolling.agg(ml.roc_auc("y", "p"))[1000:, 1],
        {"bare polars, only listing the windows": lambda: len(rolling.agg(pl.struct("y", "p")))},
        tolerance=None,
    )


def workers():
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        TemporaryDirectory() as folder,
        Client(n_workers=2, threads_per_worker=1, **local) as client,
    ):
        for seed in range(4):
            scored(LARGE, seed=seed).write_parquet(
                Path(folder, f"{seed}.parquet"), compression="lz4"
            )
        scans = [pl.scan_parquet(path) for path in sorted(Path(folder).iterdir())]
        parts, whole = ml.partitioned(scans, client=client), pl.concat(scans).mleval
        for name, call in {
            "`confusion`": lambda on: on.confusion("y", "label").select("accuracy"),
            "`evaluate` of F1 and Brier": lambda on: on.evaluate(
                "y", ["f1", "brier"], predicted="label", score="p"
            ).select("low"),
            "`auc`": lambda on: on.auc("y", "p").select("auc"),
        }.items():
            yield Job(
                f"{name}, 40M rows on two worker processes",
                lambda: call(parts),
                {"one process on the same cores": lambda: call(whole).collect()},
            )


GROUPS = [intervals, two_aucs, windows, workers]
