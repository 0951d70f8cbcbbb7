import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_mleval as ml
from tests.support import close, same, scored


def test_agrees_with_dcurves():
    # dcurves 1.1: dca(pima_predictions, "y", ["probability"], thresholds=[0, 0.1, 0.35, 0.8])
    curve = ml.datasets.pima_predictions().mleval.decision_curve(
        "observed", "probability", positive="pos", thresholds=[0.8, 0, 0.35, 0.1]
    )
    assert curve["net_benefit"].to_list() == close(
        [0.333333333333, 0.287749287749, 0.147928994083, -0.025641025641]
    )
    assert curve["treat_all"].to_list() == close(
        [0.333333333333, 0.259259259259, -0.025641025641, -2.333333333333]
    )


@given(seed=st.integers(0, 999), dtype=st.sampled_from([pl.Float32, pl.Float64]))
def test_the_net_benefit_is_a_mean_over_rows(seed, dtype):
    frame = scored(50, seed, decimals=1)
    y, p, w = (frame[name].to_numpy() for name in "ypw")
    curve = frame.cast({"p": dtype}).mleval.decision_curve("y", "p", weight="w")
    expected = [
        np.average((p >= risk) * np.where(y, 1, -risk / (1 - risk)), weights=w)
        for risk in np.arange(1, 100) / 100
    ]
    assert curve["net_benefit"].to_list() == close(expected)
    assert curve.select(pl.col("net_benefit").is_between("low", "high").all()).item()


@pytest.mark.parametrize("cluster", [None, "customer"])
def test_on_many_rows_the_interval_is_the_normal_one(cluster):
    frame = scored(5000).with_columns(customer=pl.int_range(pl.len()))
    gain = (frame["p"] >= 0.4).to_numpy() * np.where(frame["y"], 1, -0.4 / 0.6)
    rows = frame if cluster is None else pl.concat([frame] * 3)
    low, high = rows.mleval.decision_curve("y", "p", thresholds=0.4, cluster=cluster).row(0)[2:4]
    assert high - low == close(2 * 1.96 * gain.std() / 5000**0.5, 0.03)


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [([0.5, 1], "below 1"), ([10, 20], "from 0 to 1"), ([], "not 0"), ([np.nan], "from 0 to 1")],
)
def test_wrong_thresholds(thresholds, message):
    with pytest.raises(ml.MlevalError, match=message):
        scored().mleval.decision_curve("y", "p", thresholds=thresholds)


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w", "count": "times"}, {"weight": "w", "cluster": "customer"}],
    ids=str,
)
def test_without_negatives_it_is_the_sensitivity_with_its_interval(options):
    frame = scored(600).with_columns(y=True)
    curve = frame.mleval.decision_curve("y", "p", thresholds=[0, 0.3, 0.6], by="g", **options)
    # The upper end owes nothing to false positives, since there cannot be fewer than none.
    for threshold in (0.3, 0.6):
        rate = frame.mleval.evaluate(
            "y", "sensitivity", score="p", threshold=threshold, by="g", **options
        )
        found = curve.filter(threshold=threshold).select("g", "high", estimate="net_benefit")
        same(found, rate.select("g", "high", "estimate"))


def test_an_id_as_the_key_is_refused():
    frame = scored(2000).with_row_index()
    with pytest.raises(ml.MlevalError, match="an ID"):
        frame.mleval.decision_curve("y", "p", by="index", thresholds=np.arange(9999) / 10_000)
