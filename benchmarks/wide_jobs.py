"""Other sizes, types and shapes of data, and the calls that no Rust plugin has."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import polars_ds as pds
import rapidstats as rs
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedKFold, train_test_split

import polars_mleval as ml
from benchmarks.data import LARGE, as_words, linear, scored
from benchmarks.harness import Job
from benchmarks.main_jobs import COUNTS, peer_counts

EXPRESSIONS = {
    ("y", "label"): {
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "sensitivity": sk.recall_score,
        "specificity": partial(sk.recall_score, pos_label=False),
        "precision": sk.precision_score,
        "npv": partial(sk.precision_score, pos_label=False),
        "f1": sk.f1_score,
        "fbeta": partial(sk.fbeta_score, beta=1),
        "mcc": sk.matthews_corrcoef,
        "kappa": sk.cohen_kappa_score,
    },
    ("y", "p"): {
        "roc_auc": sk.roc_auc_score,
        "gini": lambda y, p: 2 * sk.roc_auc_score(y, p) - 1,
        "average_precision": sk.average_precision_score,
        "ks": lambda y, p: stats.ks_2samp(p[y], p[~y], method="asymp").statistic,
        "log_loss": sk.log_loss,
        "brier": sk.brier_score_loss,
        "calibration_slope": lambda y, p: (
            LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
            .fit(special.logit(p)[:, None], y)
            .coef_
        ),
        "ece": lambda y, p: (
            abs(stats.binned_statistic(p, y - p, "sum", 10, (0, 1))[0]).sum() / len(y)
        ),
    },
    ("amount", "guess"): {
        "mse": sk.mean_squared_error,
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "median_ae": sk.median_absolute_error,
        "max_error": sk.max_error,
        "mape": sk.mean_absolute_percentage_error,
        "bias": lambda y, guess: np.mean(guess - y),
        "r2": sk.r2_score,
        "pinball": sk.mean_pinball_loss,
    },
}
SIZES = {"1,000": 1000, "100k": 100_000, "10M": LARGE}


def _youden(y, p):
    false, true, _ = sk.roc_curve(y, p)
    return true[np.argmax(true - false)]


def _queries(frame):
    """Each query, and the plain way to the same figure."""
    y, label, p, q, amount, guess = (
        frame[name].to_numpy() for name in ("y", "label", "p", "q", "amount", "guess")
    )
    errors = (
        sk.mean_squared_error,
        sk.mean_absolute_error,
        sk.mean_absolute_percentage_error,
        sk.r2_score,
    )
    on = frame.mleval
    return {
        "confusion": (
            lambda: on.confusion("y", "label")["f1"],
            lambda: sk.classification_report(y, label, output_dict=True)["True"]["f1-score"],
        ),
        "confusion_matrix": (
            lambda: on.confusion_matrix("y", "label")["n"],
            lambda: sk.confusion_matrix(y, label),
        ),
        "auc": (lambda: on.auc("y", "p")["auc"], lambda: sk.roc_auc_score(y, p)),
        "roc": (
            lambda: on.roc("y", "p")["sensitivity"].sum(),
            lambda: sk.roc_curve(y, p, drop_intermediate=False)[1].sum(),
        ),
        "best_threshold": (
            lambda: on.best_threshold("y", "p")["sensitivity"],
            lambda: _youden(y, p),
        ),
        "calibration": (
            lambda: on.calibration("y", "p")["observed_rate"],
            lambda: calibration_curve(y, p, n_bins=10, strategy="quantile")[0],
        ),
        "regression": (
            lambda: on.regression("amount", "guess")["r2"],
            lambda: [f(amount, guess) for f in errors][-1],
        ),
        "evaluate": (
            lambda: on.evaluate("y", ["f1", "roc_auc", "brier"], predicted="label", score="p")[
                "estimate"
            ],
            lambda: [sk.f1_score(y, label), sk.roc_auc_score(y, p), sk.brier_score_loss(y, p)],
        ),
        "compare": (
            lambda: on.compare("y", ["p", "q"])["difference"],
            lambda: sk.roc_auc_score(y, q) - sk.roc_auc_score(y, p),
        ),
        "kfold": (
            lambda: (on.kfold(stratify="y")["fold"] == 0).sum(),
            lambda: [len(test) for _, test in StratifiedKFold(10, shuffle=True).split(y, y)][:1],
        ),
        "holdout": (
            lambda: (on.holdout(stratify="y")["split"] == "test").sum(),
            lambda: len(train_test_split(y, test_size=0.2, stratify=y)[1]),
        ),
    }


def sizes():
    for size, n in SIZES.items():
        frame, slack = scored(n), 0.001 if n == 1000 else None
        for columns, metrics in EXPRESSIONS.items():
            arrays = [frame[name].to_numpy() for name in columns]
            for name, peer in metrics.items():
                yield Job(
                    f"`{name}`, {size}",
                    lambda: frame.select(getattr(ml, name)(*columns)).item(),
                    {"scikit-learn or SciPy": partial(peer, *arrays)},
                    slack=slack,
                )
        for name, (ours, peer) in _queries(frame).items():
            yield Job(f"`{name}` query, {size}", ours, {"scikit-learn": peer}, slack=slack)


def _auc_job(name, frame, truth=None, **options):
    truth, weight = pl.col("y") if truth is None else truth, options.get("weight")

    def peer():
        rows = frame.lazy().select(truth, "p", *([weight] if weight else [])).drop_nulls().collect()
        return rs.metrics.roc_auc(*rows)

    return Job(
        f"`auc`, 10M, {name}",
        lambda: frame.mleval.auc("y", "p", **options).lazy().collect()["auc"],
        {"rapidstats": peer},
        tolerance=1e-7,
    )


def shapes():
    frame = scored(LARGE)
    chunked = pl.concat(frame.iter_slices(10_000), rechunk=False)
    holed = frame.with_columns(pl.when(pl.col("g") > 50).then(pl.col("p", "label", "guess")))
    yield _auc_job("lazy", frame.lazy())
    yield _auc_job("Float32", frame.cast({"p": pl.Float32}))
    yield _auc_job("signed scores", frame.with_columns(p="logit"))
    yield _auc_job("100 distinct scores", frame.with_columns(pl.col("p").round(2)))
    yield _auc_job("0.1% positive", frame.with_columns(pl.col("y") & (pl.col("g") < 3)))
    yield _auc_job("String labels", as_words(frame), pl.col("y") == "pos", positive="pos")
    yield _auc_job("weights", frame, weight="w")
    yield _auc_job("5% null", holed)
    yield _auc_job("1,000 chunks", chunked)
    for name, rows, positive in [
        ("integers", frame.cast({"y": pl.Int64, "label": pl.Int64}), 1),
        ("Enum", as_words(frame, pl.Enum(["neg", "pos"])), "pos"),
        ("5% null", holed, True),
        ("1,000 chunks", chunked, True),
    ]:
        flags = pl.col("y") == positive, (pl.col("label") == positive).cast(pl.Float64)
        yield Job(
            f"`confusion`, 10M, {name}",
            lambda: rows.mleval.confusion("y", "label", positive=positive).select(COUNTS).row(0),
            {"polars-ds": lambda: peer_counts(rows.select("y", "label").drop_nulls(), *flags)},
        )
    y, label, amount, guess, w = (
        frame[name].to_numpy() for name in ("y", "label", "amount", "guess", "w")
    )
    yield Job(
        "`confusion`, 10M, weights",
        lambda: frame.mleval.confusion("y", "label", weight="w")["tp"],
        {"scikit-learn": lambda: sk.confusion_matrix(y, label, sample_weight=w)[1, 1]},
    )
    yield Job(
        "`regression`, 10M, weights",
        lambda: (
            frame.mleval.regression("amount", "guess", weight="w").select("mse", "mae", "r2").row(0)
        ),
        {
            "scikit-learn": lambda: [
                f(amount, guess, sample_weight=w)
                for f in (sk.mean_squared_error, sk.mean_absolute_error, sk.r2_score)
            ]
        },
    )
    classes = frame.select(y="g", label=pl.when("y").then(pl.col("many") % 1000).otherwise("g"))
    yield Job(
        "`confusion`, 10M, 1,000 classes",
        lambda: classes.mleval.confusion("y", "label")["f1"],
        {"scikit-learn": lambda: sk.f1_score(*classes.to_numpy().T, average="macro")},
    )
    with TemporaryDirectory() as folder:
        frame.write_parquet(Path(folder, "scores.parquet"))
        scan = pl.scan_parquet(Path(folder, "scores.parquet"))
        yield _auc_job("from Parquet", scan)
        yield Job(
            "`regression`, 10M, from Parquet",
            lambda: scan.mleval.regression("amount", "guess").collect().select("mse", "r2").row(0),
            {
                "polars-ds": lambda: (
                    scan.select(
                        a=pds.query_l2("amount", "guess"), b=pds.query_r2("amount", "guess")
                    )
                    .collect()
                    .row(0)
                )
            },
        )


def groups():
    frame = scored(LARGE)

    def grouped(key, expression):
        return lambda: frame.lazy().group_by(key).agg(expression).sort(key).collect()[:, 1]

    yield Job(
        "`auc`, 10M, 100,000 groups",
        lambda: frame.mleval.auc("y", "p", by="many")["auc"],
        {"polars-ds": grouped("many", pds.query_roc_auc("y", "p"))},
    )
    for key, count in [("g", "1,000"), ("many", "100,000")]:
        yield Job(
            f"`regression`, 10M, {count} groups",
            lambda: frame.mleval.regression("amount", "guess", by=key)["r2"],
            {"polars-ds, R² alone": grouped(key, pds.query_r2("amount", "guess"))},
        )
        yield Job(
            f"`log_loss`, 10M, {count} groups",
            grouped(key, ml.log_loss("y", "p")),
            {"polars-ds": grouped(key, pds.query_log_loss("y", "p"))},
        )
        yield Job(
            f"`accuracy`, 10M, {count} groups",
            grouped(key, ml.accuracy("y", "label")),
            {"bare polars": grouped(key, (pl.col("y") == pl.col("label")).mean())},
        )
        yield Job(
            f"`lm`, 10M, {count} groups",
            lambda: frame.mleval.lm("amount ~ guess + p", by=key).coefficients["estimate"][1::3],
            {
                "polars-ds, estimates alone": grouped(
                    key, pds.lin_reg("guess", "p", target="amount", add_bias=True).list.first()
                )
            },
            tolerance=1e-7,
        )
    yield Job(
        "`confusion`, 10M, 100,000 groups, all tests",
        lambda: frame.mleval.confusion("y", "label", by="many")["accuracy"],
        {"bare polars, accuracy alone": grouped("many", (pl.col("y") == pl.col("label")).mean())},
    )
    many = frame["many"].to_numpy()
    yield Job(
        "`kfold`, 10M, 100,000 groups",
        lambda: (frame.mleval.kfold(group="many")["fold"] == 0).mean(),
        {
            "scikit-learn": lambda: [
                len(test) / LARGE for _, test in GroupKFold(10).split(many, groups=many)
            ][:1]
        },
        tolerance=1e-3,
    )


def small_models():
    for size, n in [("1,000", 1000), ("500k", 500_000)]:
        rows = linear(n).with_columns(flag=pl.col("y") > pl.col("y").median())
        x, y, flag = (
            sm.add_constant(rows[:, :20].to_numpy()),
            rows["y"].to_numpy(),
            rows["flag"].to_numpy(),
        )
        yield Job(
            f"`lm` with HC3 errors, {size}, 20 predictors",
            lambda: rows.mleval.lm("y ~ . - flag", vcov="HC3").coefficients["std_error"],
            {"statsmodels": lambda: sm.OLS(y, x).fit(cov_type="HC3").bse},
        )
        yield Job(
            f"`glm`, {size}, 20 predictors",
            lambda: rows.mleval.glm("flag ~ . - y").coefficients["estimate"],
            {"statsmodels": lambda: sm.Logit(flag, x).fit(disp=False).params},
            tolerance=1e-6,
        )


GROUPS = [sizes, shapes, groups, small_models]
