import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import polars_mleval as ml
from polars_mleval.kernels import progress
from tests.support import CLASS_SCORES, ROOT, WORKED, close, multiclass, one, same, scored

BOTH = {"predicted": "label", "score": "p"}


def bounds(result):
    row = one(result)
    return row["low"], row["high"]


def test_shares_have_exact_intervals():
    pima = ml.datasets.pima_predictions()
    shares = {
        "accuracy": (60, 78),
        "sensitivity": (16, 26),
        "specificity": (44, 52),
        "precision": (16, 24),
        "npv": (44, 54),
    }
    for name, counts in shares.items():
        found = pima.mleval.evaluate(
            "observed", name, predicted="predicted", positive="pos", confidence=0.9
        )
        assert bounds(found) == close(tuple(stats.binomtest(*counts).proportion_ci(0.9)))
    found = pima.mleval.evaluate("observed", "roc_auc", score="probability", positive="pos")
    assert bounds(found) == close((WORKED["auc"]["auc_low"], WORKED["auc"]["auc_high"]))


def test_means_have_t_intervals():
    frame = scored()
    errors = (frame["guess"] - frame["amount"]).to_numpy()
    found = frame.mleval.evaluate("amount", "bias", predicted="guess")
    assert bounds(found) == close(tuple(stats.ttest_1samp(errors, 0).confidence_interval()))
    reach = np.array(stats.ttest_1samp(errors**2 / np.mean(errors**2) - 1, 0).confidence_interval())
    found = frame.mleval.evaluate("amount", "rmse", predicted="guess")
    assert bounds(found) == close(tuple(np.sqrt(np.mean(errors**2) * np.exp(reach))))
    expected = stats.quantile_test(np.abs(errors)).confidence_interval()
    assert bounds(frame.mleval.evaluate("amount", "median_ae", predicted="guess")) == close(
        tuple(expected)
    )


def test_the_error_of_average_precision_is_its_numerical_derivative():
    frame, step = scored(60, decimals=1), 1e-6
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()
    value = average_precision_score(y, p)
    slopes = [
        (average_precision_score(y, p, sample_weight=1 + step * row) - value) / step
        for row in np.eye(60)
    ]
    error = np.sqrt(np.sum(np.square(slopes)) * y.sum() / (y.sum() - 1)) / value / (1 - value)
    expected = stats.logistic.cdf(
        stats.t(y.sum() - 1, stats.logistic.ppf(value), error).interval(0.95)
    )
    assert bounds(frame.mleval.evaluate("y", "average_precision", score="p")) == close(
        tuple(expected), 1e-5
    )


@pytest.mark.parametrize(
    "metric", ["accuracy", "f1", "roc_auc", "average_precision", "brier", "calibration_slope"]
)
def test_the_bootstrap_nears_the_closed_form(metric):
    frame = scored(3000, decimals=6)
    closed, resampled = (
        frame.mleval.evaluate("y", metric, method=method, **BOTH)
        for method in ("auto", "bootstrap")
    )
    assert resampled["method"].item() == "bootstrap" != closed["method"].item()
    assert bounds(resampled) == pytest.approx(bounds(closed), abs=np.ptp(bounds(closed)) * 0.1)


def test_a_weighted_bootstrap_nears_a_plain_loop():
    frame, generator = scored(400).filter(pl.col("w") > 0), np.random.default_rng(0)
    y, p, w = (frame[name].to_numpy() for name in ("y", "p", "w"))
    draws = generator.integers(0, len(y), (600, len(y)))
    expected = np.quantile(
        [roc_auc_score(y[at], p[at], sample_weight=w[at]) for at in draws], [0.025, 0.975]
    )
    assert bounds(frame.mleval.evaluate("y", "roc_auc", score="p", weight="w")) == pytest.approx(
        expected, abs=0.012
    )


def test_copies_of_a_row_in_one_cluster_add_no_certainty():
    frame = scored().with_row_index("patient")
    options = {"cluster": "patient", **BOTH}
    alone, copied = (
        pl.concat([frame] * times).mleval.evaluate("y", ["roc_auc", "mcc"], **options)
        for times in (1, 9)
    )
    same(alone.drop("n"), copied.drop("n"))
    assert set(alone["method"]) == {"cluster bootstrap"}
    assert np.ptp(bounds(alone[0])) == pytest.approx(
        np.ptp(bounds(frame.mleval.evaluate("y", "roc_auc", **BOTH))), rel=0.15
    )


def test_several_classes():
    found = multiclass().mleval.evaluate(
        "y", ["f1", "kappa", "roc_auc", "log_loss", "ece"], predicted="label", score=CLASS_SCORES
    )
    assert found["method"].to_list() == ["Bayesian bootstrap"] * 2 + [
        "bootstrap",
        "t, log scale",
        "bootstrap",
    ]
    assert ((found["low"] < found["estimate"]) & (found["estimate"] < found["high"])).all()


def test_a_seed_decides_whatever_the_threads_or_the_other_metrics():
    frame = scored(2000, decimals=9)
    expected = bounds(frame.mleval.evaluate("y", "ks", score="p", seed=3))
    assert bounds(frame.mleval.evaluate("y", ["mcc", "ks"], seed=3, **BOTH)[1]) == expected
    assert bounds(frame.mleval.evaluate("y", "ks", score="p", seed=4)) != expected
    code = (
        "import os; os.environ['POLARS_MAX_THREADS'] = '1'\n"
        "import polars_mleval; from tests.support import scored\n"
        "print(scored(2000, decimals=9).mleval.evaluate('y', 'ks', score='p', seed=3).row(0)[2:4])"
    )
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert (ran.stdout.strip(), ran.stderr) == (str(expected), "")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_SHOWN", 0)
    scored().mleval.evaluate("y", "ks", score="p")
    assert ("resamples" in stream.getvalue()) == terminal


def test_the_ks_interval_of_a_useless_score_reaches_zero():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "trial": np.repeat(np.arange(100), 300),
            "y": generator.random(30_000) < 0.5,
            "score": generator.random(30_000),
        }
    )
    found = frame.mleval.evaluate("y", "ks", score="score", by="trial", resamples=200)
    assert (found["low"] == 0).mean() >= 0.9
    assert scored(2000).mleval.evaluate("y", "ks", score="p")["low"].item() > 0.1
