import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

import polars_mleval as ml
from tests.support import CLASS_SCORES, R, close, multiclass, one, r_data, same, scored

COUNTS = ["tp", "fp", "fn", "tn"]
POOR = {"positive": "Poor"}


@pytest.mark.parametrize("score", R["ranking"])
def test_agrees_with_proc(score):
    frame, expected = r_data("asah"), R["ranking"][score]
    row = one(frame.mleval.auc("outcome", score, confidence=0.9, method="delong", **POOR))
    found = [row[name] for name in ("auc", "auc_se", "auc_low", "auc_high")]
    assert found == close([expected["auc"], expected["auc_se"], *expected["interval"]])
    curve = frame.mleval.roc("outcome", score, midpoints=True, **POOR)[1:-1]
    assert curve.select(list(expected["points"])).to_dict(as_series=False) == close(
        expected["points"]
    )
    best = one(frame.mleval.best_threshold("outcome", score, midpoints=True, **POOR))
    assert {name: best[name] for name in expected["best"]} == close(expected["best"])


def test_hand_till_agrees_with_proc():
    frame = r_data("glass")
    scores = {name: f"X{name}" for name in frame["truth"].dtype.categories}
    assert one(frame.mleval.auc("truth", scores, average="hand_till"))["auc"] == close(
        R["glass"]["hand_till"]
    )


def test_each_class_against_the_rest():
    frame = multiclass()
    areas, curves = (
        frame.mleval.auc("y", CLASS_SCORES, average="per_class"),
        frame.mleval.roc("y", CLASS_SCORES),
    )
    for name, column in CLASS_SCORES.items():
        same(areas.filter(pl.col("class") == name), frame.mleval.auc("y", column, positive=name))
        same(
            curves.filter(pl.col("class") == name).drop("class"),
            frame.mleval.roc("y", column, positive=name),
        )


def test_a_curve_by_hand():
    frame = pl.DataFrame({"y": [1, 0, 1, 0, 0], "s": [0.9, 0.9, 0.4, 0.4, 0.1]})
    assert frame.mleval.roc("y", "s").rows() == close(
        [
            (np.inf, 0, 1, None, 0, 0, 2, 3, 0, None),
            (0.9, 0.5, 2 / 3, 0.5, 1, 1, 1, 2, 0.4, 1.25),
            (0.4, 1, 1 / 3, 0.5, 2, 2, 0, 1, 0.8, 1.25),
            (0.1, 1, 0, 0.4, 2, 3, 0, 0, 1, 1),
        ]
    )
    assert frame.mleval.roc("y", pl.col("s") * 0)["sensitivity"].to_list() == [0, 1]


def test_no_interval_of_zero_width():
    frame = pl.DataFrame({"y": [1, 0, 0, 0, 0, 0], "s": [6, 5, 4, 3, 2, 1]})
    for rows in (frame, pl.concat([frame] * 9)):
        row = one(rows.mleval.auc("y", "s", method="delong"))
        assert (row["auc"], row["auc_low"], row["auc_high"]) == (1, None, None)
        assert "no interval" in row["note"]


def test_a_thinned_curve_is_part_of_the_whole():
    frame = scored(3000, decimals=9)
    whole, thinned = (frame.mleval.roc("y", "p", by="g", thresholds=most) for most in (None, 20))
    assert 15 * 3 < len(thinned) <= 21 * 3
    same(thinned, whole.join(thinned, ["g", "threshold"], "semi", maintain_order="left"))


GOALS = [
    ({}, True, pl.col("sensitivity") + pl.col("specificity")),
    ({"maximize": "f1"}, True, pl.col("tp") / (2 * pl.col("tp") + pl.col("fp") + pl.col("fn"))),
    ({"min_specificity": 0.9}, pl.col("specificity") >= 0.9, pl.col("sensitivity")),
    ({"min_sensitivity": 0.9}, pl.col("sensitivity") >= 0.9, pl.col("specificity")),
    ({"min_precision": 0.6}, pl.col("precision") >= 0.6, pl.col("sensitivity")),
    ({"max_alert_rate": 0.1}, pl.col("alert_rate") <= 0.1, pl.col("sensitivity")),
    ({"costs": {"fp": 1, "fn": 5}}, True, -pl.col("fp") - 5 * pl.col("fn")),
]


@pytest.mark.parametrize(("options", "allowed", "goal"), GOALS, ids=lambda case: str(case)[:25])
@given(
    seed=st.integers(0, 999),
    midpoints=st.booleans(),
    dtype=st.sampled_from([pl.Float32, pl.Float64]),
)
def test_the_best_threshold_is_best_and_gives_its_counts(
    options, allowed, goal, seed, midpoints, dtype
):
    frame = scored(80, seed).cast({"p": dtype})
    best = frame.mleval.best_threshold("y", "p", midpoints=midpoints, **options)
    assert best.filter(allowed).select(goal).item() == close(
        frame.mleval.roc("y", "p").filter(allowed).select(goal.max()).item()
    )
    same(
        frame.mleval.confusion("y", "p", threshold=best["threshold"].item()).select(COUNTS),
        best.select(COUNTS),
    )


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_midpoints_between_neighbouring_floats(kind):
    scores = kind(0.7) + np.arange(4, dtype=kind) * np.spacing(kind(0.7))
    frame = pl.DataFrame({"y": [0, 1, 0, 1], "s": scores})
    for point in frame.mleval.roc("y", "s", midpoints=True).iter_slices(1):
        same(
            frame.mleval.confusion("y", "s", threshold=point["threshold"].item()).select(COUNTS),
            point.select(COUNTS),
        )


def test_a_limit_that_cannot_be_met():
    frame = pl.DataFrame({"y": [0, 1, 0], "s": [3, 2, 1]})
    row = one(frame.mleval.best_threshold("y", "s", min_precision=0.9))
    assert (row["threshold"], row["tp"], row["note"]) == (
        None,
        None,
        "no threshold meets the limits",
    )
    with pytest.raises(ml.MlevalError, match="Name the cost"):
        frame.mleval.best_threshold("y", "s", costs=(1, 5))


@pytest.mark.parametrize(("ours", "theirs"), [("quantile", "quantile"), ("even", "uniform")])
def test_calibration_agrees_with_sklearn(ours, theirs):
    frame = scored(503, decimals=12)
    found = frame.mleval.calibration("y", "p", bins=7, strategy=ours)
    rates, means = calibration_curve(frame["y"], frame["p"], n_bins=7, strategy=theirs)
    assert found["observed_rate"].to_list() == close(rates.tolist())
    assert found["mean_probability"].to_list() == close(means.tolist())
    for n, rate, low, high in found.select("n", "observed_rate", "low", "high").rows():
        assert (low, high) == close(tuple(binomtest(round(n * rate), n).proportion_ci()))


def test_calibration_never_splits_a_tie():
    frame = pl.DataFrame({"y": [0, 1] * 5, "p": [0.1] + [0.5] * 8 + [0.9]})
    assert frame.mleval.calibration("y", "p", bins=5)["n"].to_list() == [9, 1]
