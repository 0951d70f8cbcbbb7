import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import polars_mleval as ml
from polars_mleval.kernels import progress
from tests.support import ROOT, one, same, scored


def bootstrapped(frame, metrics, **options):
    return frame.mleval.evaluate(
        "y", metrics, predicted="label", score="p", method="bootstrap", **options
    )


def bounds(result):
    return result.select("low", "high").row(-1)


def test_a_weighted_bootstrap_nears_a_plain_loop():
    frame, generator = scored(400).filter(pl.col("w") > 0), np.random.default_rng(0)
    y, p, w = (frame[name].to_numpy() for name in ("y", "p", "w"))
    draws = generator.integers(0, len(y), (600, len(y)))
    each = [roc_auc_score(y[at], p[at], sample_weight=w[at]) for at in draws]
    found = bootstrapped(frame, "roc_auc", weight="w")
    assert bounds(found) == pytest.approx(np.quantile(each, [0.025, 0.975]), abs=0.012)


def test_copies_of_a_row_in_one_cluster_change_nothing():
    frame = scored().with_row_index("patient")
    alone, copied = (
        bootstrapped(pl.concat([frame] * times), ["roc_auc", "mcc"], cluster="patient")
        for times in (1, 9)
    )
    same(alone.drop("n"), copied.drop("n"))
    assert set(alone["method"]) == {"cluster bootstrap"}


def test_weights_survive_where_rows_become_cells():
    frame = scored(6000)
    resampled = one(bootstrapped(frame, "f1", weight="w"))
    direct = one(frame.mleval.evaluate("y", "f1", predicted="label", weight="w"))
    assert resampled["low"] == pytest.approx(direct["low"], abs=0.003)


def test_a_seed_decides_whatever_the_threads_or_the_other_metrics():
    frame = scored(2000, decimals=9)
    expected = bounds(bootstrapped(frame, "gini", seed=3))
    assert bounds(bootstrapped(frame, ["mcc", "gini"], seed=3)) == expected
    assert bounds(bootstrapped(frame, "gini", seed=4)) != expected
    code = (
        "import os; os.environ['POLARS_MAX_THREADS'] = '1'\n"
        "import polars_mleval; from tests.support import scored\n"
        "found = scored(2000, decimals=9).mleval.evaluate("
        "'y', 'gini', score='p', method='bootstrap', seed=3)\n"
        "print(found.select('low', 'high').row(0))"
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
    bootstrapped(scored(), "ks")
    assert ("resamples" in stream.getvalue()) == terminal


def test_time_is_refused():
    with pytest.raises(ml.MlevalError, match="cannot allow for `time=`"):
        bootstrapped(scored(), "brier", time="customer")
