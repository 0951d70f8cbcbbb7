"""The three reports, with their intervals and checks, beside the bare figures from scikit-learn."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn import metrics
from sklearn.calibration import calibration_curve

import polars_mleval  # noqa: F401
from benchmarks.data import LARGE, scored
from benchmarks.harness import Job


def _estimates(report, *names):
    found = dict(report.frames["evaluate"].select("metric", "estimate").rows())
    return [found[name] for name in names]


def _classification(frame, **options):
    report = frame.mleval.classification_report("y", score="p", **options)
    return [report.frames["auc"]["auc"].item(), *_estimates(report, "f1", "log_loss", "brier")]


def _sklearn_classification(y, p, weight=None):
    weighted = {"sample_weight": weight}
    calibration_curve(y, p, n_bins=10, strategy="quantile")
    metrics.average_precision_score(y, p, **weighted)
    table = metrics.classification_report(y, p >= 0.5, output_dict=True, **weighted)
    return [
        metrics.roc_auc_score(y, p, **weighted),
        table["True"]["f1-score"],
        metrics.log_loss(y, p, **weighted),
        metrics.brier_score_loss(y, p, **weighted),
    ]


def _sklearn_regression(amount, guess):
    metrics.mean_absolute_percentage_error(amount, guess)
    each = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    return [metric(amount, guess) for metric in (*each, metrics.median_absolute_error)]


def reports(n=LARGE // 10):
    frame = scored(n)
    y, p, q, w, amount, guess = (
        frame.select("y", "p", "q", "w", "amount", "guess").to_dict().values()
    )
    y, p, q, w, amount, guess = (column.to_numpy() for column in (y, p, q, w, amount, guess))
    yield Job(
        "`classification_report`, 1M",
        lambda: _classification(frame),
        {"scikit-learn, no intervals": lambda: _sklearn_classification(y, p)},
    )
    yield Job(
        "`classification_report` with `weight`, 1M",
        lambda: _classification(frame, weight="w"),
        {"scikit-learn, no intervals": lambda: _sklearn_classification(y, p, w)},
    )
    names = "rmse", "mae", "r2", "median_ae"
    yield Job(
        "`regression_report`, 1M",
        lambda: _estimates(frame.mleval.regression_report("amount", "guess"), *names),
        {"scikit-learn, no intervals or plots": lambda: _sklearn_regression(amount, guess)},
    )
    yield Job(
        "`comparison_report` of two AUCs, 1M",
        lambda: frame.mleval.comparison_report("y", ["p", "q"]).frames["evaluate"]["estimate"],
        {
            "scikit-learn, no test": lambda: [
                metrics.auc(*metrics.roc_curve(y, score)[:2]) for score in (p, q)
            ]
        },
    )


def report_on_a_scan(n=LARGE, files=10):
    """The report should take at most twice the time, and 1.3 times the memory, of `auc` alone."""
    with TemporaryDirectory() as folder:
        for seed in range(files):
            rows = scored(n, seed=seed).select("y", "p")
            rows.write_parquet(Path(folder, f"{seed}.parquet"), compression="lz4")
        scan = pl.scan_parquet(folder)
        yield Job(
            "`classification_report`, 100M-row scan",
            lambda: _classification(scan)[0],
            {"our own `auc`": lambda: scan.mleval.auc("y", "p").collect()["auc"]},
            0.5,
        )


GROUPS = [reports, report_on_a_scan]
