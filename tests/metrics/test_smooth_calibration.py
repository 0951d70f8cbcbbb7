import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2
from sklearn.isotonic import IsotonicRegression

import polars_mleval as ml
from tests.support import close, expanded, one, same, scored

BOTH = ["ici", "observed_expected"]


def index(y, p, weights):
    fitted = IsotonicRegression().fit(p, y, weights).predict(p)
    return np.average(np.abs(fitted - p), weights=weights)


@given(seed=st.integers(0, 999), decimals=st.sampled_from([1, 6]))
def test_values_agree_with_sklearn(seed, decimals):
    frame = scored(90, seed, decimals=decimals)
    found = frame.mleval.evaluate("y", BOTH, score="p", weight="w", by="g")
    for (name,), rows in frame.filter(pl.col("w") > 0).group_by("g"):
        y, p, w = (rows[column].cast(pl.Float64).to_numpy() for column in "ypw")
        assert found.filter(g=name)["estimate"].to_list() == close(
            [index(y, p, w), w @ y / (w @ p)]
        )


def test_the_index_by_hand():
    frame = pl.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.2, 0.6, 0.7]})
    assert one(frame.mleval.evaluate("y", "ici", score="p"))["estimate"] == close(0.8 / 4)


def test_the_index_reaches_up_by_its_jackknife_error():
    frame = scored(300, decimals=1).with_columns(pl.col("p") ** 2 * 0.9 + 0.03)
    y, p = frame["y"].cast(pl.Float64).to_numpy(), frame["p"].to_numpy()
    without = [index(np.delete(y, row), np.delete(p, row), None) for row in range(300)]
    row = one(frame.mleval.evaluate("y", "ici", score="p"))
    assert row["high"] - row["estimate"] == close(1.968 * np.std(without) * 299**0.5, 0.05)


@pytest.mark.parametrize("events", [0, 1, 12])
def test_rare_events_get_the_poisson_interval(events):
    frame = pl.DataFrame({"y": [True, False], "p": 1e-5, "times": [events, 10**6 - events]})
    row = one(frame.mleval.evaluate("y", "observed_expected", score="p", count="times"))
    low = chi2.ppf(0.025, 2 * events) / 20 if events else 0
    assert [row["low"], row["high"]] == close([low, chi2.ppf(0.975, 2 * events + 2) / 20], 1e-3)


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_counts_equal_expanded_rows(method):
    options = {"score": "p", "by": "g", "method": method, "resamples": 40}
    found = ml.evaluate(scored(), "y", BOTH, count="times", **options)
    same(found, ml.evaluate(expanded(scored()).reverse(), "y", BOTH, **options))
    assert (found["low"] < found["high"]).all()


def test_a_group_without_rows_has_no_value():
    frame = scored().with_columns(pl.when(pl.col("g") != "b").then("p"))
    found = frame.mleval.evaluate("y", BOTH, score="p", by="g")
    assert found["estimate"].is_null().to_list() == [False, False, True, True, False, False]
    assert frame.clear().mleval.evaluate("y", BOTH, score="p")["estimate"].is_null().all()
