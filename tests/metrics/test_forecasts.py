"""Scales, predicted intervals, and the values that each metric of numbers can take."""

import math
from datetime import date

import polars as pl
import pytest

import polars_mleval as ml
from simulations import forecasts
from tests.support import close, one, value

HISTORY = pl.DataFrame({"day": [4, 1, 3, 2, 5], "y": [8, 1, None, 2, 16]})


@pytest.mark.parametrize(("season", "expected"), [(1, (1 + 8) / 2), (2, 6), (4, 15), (5, None)])
@pytest.mark.parametrize(
    "time",
    [
        pl.col("day"),
        pl.col("day") / 7,
        pl.date(2024, "day", 1),
        pl.col("day").cast(pl.Decimal(5, 1)),
    ],
)
def test_the_naive_error_follows_time_and_keeps_a_nulls_place(season, expected, time):
    scale = ml.naive_mae("y", time=time, season=season)
    for frame in (HISTORY, HISTORY.sort("day"), HISTORY.cast({"y": pl.UInt8}).reverse()):
        assert value(frame, scale) == close(expected)


def test_the_naive_error_stays_within_each_series():
    frame = pl.concat([HISTORY.with_columns(pl.col("y") * size, g=size) for size in (1, 10)])
    scale = ml.naive_mae("y", time="day")
    assert frame.select(scale.over("g")).to_series().to_list() == [4.5] * 5 + [45] * 5
    assert value(frame.clear(), scale) is None
    with pytest.raises(ml.MlevalError, match=r"holds 2024-01-01 more than once.*group_by"):
        value(frame.with_columns(day=date(2024, 1, 1)), scale)
    with pytest.raises(ml.MlevalError, match="no order in time"):
        value(frame.cast({"day": pl.String}), scale)


@pytest.mark.parametrize(
    ("name", "truth", "predicted", "expected"),
    [
        ("wape", [0, -4], [1, -3], 0.5),
        ("wape", [0, 0], [1, 1], None),
        ("smape", [0, 0, 1], [0, 5, -1], 4 / 3),
        ("poisson_deviance", [0, 0], [1, 3], 4),
        ("tweedie_deviance", [0.1, 7.7], [0.1, 7.7], 0),
        ("pearson", [0.1] * 3, [1, 2, 3], None),
        ("pearson", [1e9 + 1, 1e9 + 2, 1e9 + 3], [0.3, 0.2, 0.1], -1),
        ("spearman", [1, 2, 3], [5, 5, 5], None),
        ("mase", [1, 2], [1, 3], None),
        ("relative_mae", [0, 0], [1, 3], None),
    ],
)
def test_zeros_and_constants(name, truth, predicted, expected):
    frame = pl.DataFrame({"y": truth, "x": predicted, "zero": 0})
    row = one(frame.mleval.evaluate("y", name, predicted="x", scale="zero", baseline="zero"))
    assert row["estimate"] == close(expected)
    assert expected is not None or f"no {name}: " in row["note"]
    assert "too large" not in (row["note"] or "")


@pytest.mark.parametrize(
    ("metric", "truth", "predicted", "message"),
    [
        (ml.metric("rmsle"), 1, -1, r"'x' holds -1.0.*clip\(0\)"),
        (ml.metric("poisson_deviance"), -1, 1, "'y' holds -1.0.*not negative"),
        (ml.metric("poisson_deviance"), 1, 0, r"'x' holds 0.0.*clip\(1e-6\)"),
        (ml.metric("gamma_deviance"), 0, 1, "'y' holds 0.0.*tweedie_deviance"),
        (ml.metric("tweedie_deviance", power=2.5), 0, 1, "'y' holds 0.0"),
        (ml.metric("mase", scale=-pl.col("x")), 1, 1, "holds -[12].0.*naive_mae"),
        (ml.metric("spearman"), 1, math.nan, "'x' holds NaN"),
    ],
)
def test_values_that_a_metric_cannot_take(metric, truth, predicted, message):
    frame = pl.DataFrame({"y": [2.0, truth], "x": [2.0, predicted]})
    with pytest.raises(ml.MlevalError, match=message):
        value(frame, metric("y", "x"))
    with pytest.raises(ml.MlevalError, match=message):
        frame.mleval.evaluate("y", metric, predicted="x")


def test_parameters_that_mean_nothing():
    with pytest.raises(ml.MlevalError, match="between 0 and 1"):
        ml.tweedie_deviance("y", "x", power=0.5)
    with pytest.raises(ml.MlevalError, match="level must be a number above 0 and below 1"):
        ml.interval_score("y", "low", "high", level=80)
    with pytest.raises(ml.MlevalError, match="min_specificity"):
        ml.partial_auc("y", "x", min_specificity=1)


def test_predicted_intervals():
    frame = pl.DataFrame(
        {"y": [1, 2, 9], "low": [1, -math.inf, 0], "high": [1.0, 2, 8]}, strict=False
    )
    options = {"metrics": ["coverage", "interval_score"], "interval": ("low", "high")}
    covered, scored = frame.mleval.evaluate("y", level=0.9, **options).to_dicts()
    # binom.test(2, 3) in R.
    assert [covered[name] for name in ("estimate", "low", "high")] == close(
        [2 / 3, 0.09429932, 0.99159624], 1e-6
    )
    assert (scored["estimate"], scored["note"]) == (None, "no interval_score: a bound is infinite")
    with pytest.raises(ml.MlevalError, match=r"level=0\.8"):
        frame.mleval.evaluate("y", **options)
    with pytest.raises(ml.MlevalError, match="lower bound first"):
        value(frame, ml.coverage("y", "high", "low"))


@pytest.mark.parametrize("design", ["100 forecasts of rare sales", "20 series of 14 forecasts"])
def test_intervals_cover_and_tests_keep_their_size(design):
    assert [rate for rate in forecasts.run(design, 400) if rate.is_clearly_wrong()] == []
