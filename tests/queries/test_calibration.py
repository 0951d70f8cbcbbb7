import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from tests.support import close, same, scored


def isotonic_fit(frame, weight=None):
    weights = None if weight is None else frame[weight].to_numpy()
    return IsotonicRegression().fit(frame["p"], frame["y"].cast(pl.Float64), weights)


@given(seed=st.integers(0, 999), weight=st.sampled_from([None, "w"]))
def test_the_isotonic_curve_agrees_with_sklearn(seed, weight):
    frame = scored(120, seed).filter(pl.col("w") > 0)
    table = frame.mleval.calibration("y", "p", strategy="isotonic", weight=weight, by="g")
    for (name,), steps in table.group_by("g"):
        rows = frame.filter(g=name)
        fitted = isotonic_fit(rows, weight).predict(rows["p"].sort())
        assert np.repeat(steps["observed_rate"], steps["n"]).tolist() == close(fitted.tolist())
        assert steps["bin"].to_list() == list(range(len(steps)))
        assert (steps["observed_rate"].diff() > 0).all()


def test_isotonic_steps_by_hand():
    frame = pl.DataFrame({"y": [0, 0, 1, 0, 1, 0, 1, 1], "p": np.arange(1, 9) / 10})
    assert frame.mleval.calibration("y", "p", strategy="isotonic").drop(
        "low", "high"
    ).rows() == close(
        [(0, 2, 0.1, 0.2, 0.15, 0), (1, 4, 0.3, 0.6, 0.45, 0.5), (2, 2, 0.7, 0.8, 0.75, 1)]
    )


def test_quantile_bins_hold_equal_weight():
    frame = pl.DataFrame(
        {"y": [0, 1] * 200, "p": np.linspace(0, 1, 400), "w": [3] * 100 + [1] * 300}
    )
    assert frame.mleval.calibration("y", "p", bins=2, weight="w")["n"].to_list() == [100, 300]


@pytest.mark.parametrize("strategy", ["quantile", "even", "isotonic"])
def test_equal_weights_change_nothing(strategy):
    frame = scored(101, decimals=9)
    same(
        frame.mleval.calibration("y", "p", strategy=strategy, weight=pl.col("p") * 0 + 0.1),
        frame.mleval.calibration("y", "p", strategy=strategy),
    )
