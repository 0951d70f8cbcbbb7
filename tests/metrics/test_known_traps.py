"""Small inputs that are easy to get wrong, with answers worked out by hand."""

import math
from decimal import Decimal

import polars as pl
import pytest

import polars_mleval as ml
from polars_mleval.metrics.registry import METRICS
from tests.support import close, one, value

Y, SCORE = [0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]


def typed(values, dtype):
    return pl.Series(values).cast(dtype)


VALUES = [
    ("roc_auc", Y, SCORE, 0.75),
    ("roc_auc", Y, [0.5] * 4, 0.5),
    ("roc_auc", [1, 0, 1, 0, 0], [0.9, 0.9, 0.4, 0.4, 0.1], 2 / 3),
    ("roc_auc", [1, 1, 1], [0.1, 0.2, 0.3], None),
    ("roc_auc", [0, 0, 1, 1], [0.9, 0.8, 0.2, 0.1], 0),
    ("roc_auc", [*Y, 1], [*SCORE, None], 0.75),
    ("roc_auc", Y, [-math.inf, 0.4, 0.6, math.inf], 0.75),
    ("average_precision", [1] + [0] * 9, [0.5] * 10, 0.1),
    ("sensitivity", [1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 0, 0], 0.25),
    ("specificity", [1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 0, 0], 1),
    ("mcc", [1, 0, 1], [1, 1, 1], None),
    ("mcc", [1] * 66536 + [0] * 66536, [1] * 65536 + [0] * 66536 + [1] * 1000, 64536 / 66536),
    ("accuracy", [0, 1, 1], [0.0, 1.0, 1.0], 1),
    ("accuracy", [False, True, True], [0, 1, 1], 1),
    (
        "accuracy",
        typed(["a", "b"], pl.Enum(["a", "b"])),
        typed(["a", "a"], pl.Enum(["b", "a"])),
        0.5,
    ),
    ("accuracy", typed(["a", "b"], pl.Enum(["a", "b"])), typed(["a", "c"], pl.Categorical), 0.5),
    ("accuracy", typed(["a", "A"], pl.Enum(["a", "A"])), ["a", "a"], 0.5),
    ("sensitivity", list("aabb"), list("aabc"), 0.75),
    ("precision", list("aabbc"), list("aabbb"), 5 / 9),
    ("log_loss", [0, 1], [1.0, 1.0], -math.log(2**-52) / 2),
    ("log_loss", [0, 1], typed([1, 1], pl.Float32), -math.log(2**-52) / 2),
    ("mse", typed([10, 20, 30], pl.UInt8), typed([12, 18, 50], pl.UInt8), 136),
    ("mae", typed([10, 20, 30], pl.UInt8), typed([12, 18, 50], pl.UInt8), 8),
    ("r2", typed([10, 20, 30], pl.UInt8), typed([12, 18, 50], pl.UInt8), -1.04),
    ("mse", typed([1e5, 2e5, 3e5], pl.Int32), typed([1.5e5, 2e5, 3e5], pl.Int32), 2.5e9 / 3),
    ("r2", typed([1e5, 2e5, 3e5], pl.Int32), typed([1.5e5, 2e5, 3e5], pl.Int32), 0.875),
    ("mse", [Decimal("1.10"), Decimal("2.20")], [Decimal("1.11"), Decimal("2.21")], 1e-4),
    ("mse", [1, 2, 3, 10], [2, 3, 4, None], 1),
    ("r2", [1, 2, 3, 10], [2, 3, 4, None], -0.5),
    ("r2", [1e9 + 1, 1e9 + 2, 1e9 + 3], [1e9 + 2, 1e9 + 3, 1e9 + 4], -0.5),
    ("r2", [2, 2, 2], [2, 2, 3], None),
    ("r2", [0.1] * 7, [0.2] * 7, None),
    ("r2", [1, 2, 3], [30, 20, 10], -606),
    ("mape", [0, 2], [1, 2], None),
    ("mse", [1, 2], [None, None], None),
    ("accuracy", ["a", "b"], [None, None], None),
]
# Those that `auc`, `confusion` or `regression` also give.
QUERIED = {"roc_auc", "sensitivity", "specificity", "precision", "mcc", "mse", "mae", "r2", "mape"}


@pytest.mark.parametrize(
    ("name", "truth", "other", "expected"),
    VALUES,
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_value_through_each_interface(name, truth, other, expected):
    frame, metric = pl.DataFrame({"y": truth, "x": other, "g": 1}), getattr(ml, name)("y", "x")
    roles = METRICS[name].roles
    assert frame.select(metric).item() == close(expected)
    for source in (frame, frame.lazy()):
        assert one(source.group_by("g").agg(metric))[name] == close(expected)
        row = one(source.mleval.evaluate("y", name, predicted="x", score="x", by="g"))
        assert row["estimate"] == close(expected)
        assert expected is not None or row["note"]
        query = ml.regression if roles.task == "regression" else ml.confusion
        query = ml.auc if name == "roc_auc" else query
        if name in QUERIED:
            row = one(query(source, "y", "x"))
            assert row[name.removeprefix("roc_")] == close(expected)
            assert row["n_missing"] == frame["x"].null_count()
            assert expected is not None or row["note"]


REFUSALS = [
    ("roc_auc", [*Y, 1], [*SCORE, math.nan], r"'x' holds NaN.*fill_nan\(None\)"),
    ("roc_auc", [1, 2, 1, 2], SCORE, "positive.*1, 2"),
    ("roc_auc", ["ok", "fraud"] * 2, SCORE, "positive.*'fraud', 'ok'"),
    ("log_loss", [1, 2, 1, 2], SCORE, "positive.*1, 2"),
    ("log_loss", [0.0, 0.5, 1.0], [0.1, 0.5, 0.9], "0.5, which is no class label"),
    ("f1", ["ok", "fraud"], ["ok", "ok"], "positive.*'fraud', 'ok'"),
    ("accuracy", ["pos", "neg"], ["Pos", "neg "], "'Pos'.*'pos'|'neg'.*'neg '"),
    ("accuracy", ["pos", "neg"], ["pos", "neg."], "'neg' and 'neg.'"),
    ("accuracy", ["pos", "neg"], ["pos", "neg\u200b"], "how they are typed"),
    ("accuracy", ["pos", "neg"], ["pos", "\uff4eeg"], "how they are typed"),
    ("accuracy", ["1", "0"], [1, 0], "text against numbers"),
    ("accuracy", [True, False], ["true", "false"], "text against numbers"),
    ("accuracy", Y, SCORE, "0.1, which is no class label.*threshold="),
    ("accuracy", ["a", "b", "NA"], ["a", "b", "b"], "'NA'.*missing"),
    ("accuracy", ["yes", "no"], ["Y", "N"], "no label in common"),
    ("log_loss", [0, 1], [0.0, 2.0], r"'x' holds 2.0.*\[0, 1\]"),
    ("brier", [0, 1], [-0.1, 0.5], r"'x' holds -0.1"),
    ("mse", [1.0, math.inf], [1.0, 2.0], "'y' holds inf"),
    ("roc_auc", [0, 1], ["0,35", "0,7"], "'x' holds text.*'0,35'.*decimal_comma"),
    ("mae", [0, 1], ["0,35", "0,7"], "'x' holds text.*'0,35'.*decimal_comma"),
]


@pytest.mark.parametrize(
    ("name", "truth", "other", "message"),
    REFUSALS,
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_refusal_through_each_interface(name, truth, other, message):
    frame, metric = pl.DataFrame({"y": truth, "x": other, "g": 1}), getattr(ml, name)("y", "x")
    for call in [
        lambda: frame.select(metric),
        lambda: frame.lazy().select(metric).collect(),
        lambda: frame.lazy().group_by("g").agg(metric).collect(),
        lambda: frame.select(metric.over("g")),
        lambda: frame.mleval.evaluate("y", name, predicted="x", score="x"),
    ]:
        with pytest.raises(ml.MlevalError, match=message):
            call()


def test_scores_are_matched_to_classes_by_name():
    frame = pl.DataFrame({"y": ["b", "a"], "pb": [0.8, 0.3], "pa": [0.2, 0.7]})
    expected = -(math.log(0.8) + math.log(0.7)) / 2
    assert value(frame, ml.log_loss("y", {"b": "pb", "a": "pa"})) == close(expected)
    with pytest.raises(ml.MlevalError, match=r"add up to 0\.6"):
        value(frame, ml.log_loss("y", {"b": "pb", "a": "pb"}))
    with pytest.raises(ml.MlevalError, match="'a', for which the mapping has no score"):
        value(frame, ml.roc_auc("y", {"b": "pb", "c": "pa"}))


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Decimal(5, 2)])
def test_a_threshold_is_compared_in_the_scores_own_type(dtype):
    frame = pl.DataFrame({"y": [1, 0], "s": typed([0.7, 0.69], dtype)})
    assert value(frame, ml.accuracy("y", "s", threshold=0.7)) == 1
    assert one(frame.mleval.confusion("y", "s", threshold=0.7))["tp"] == 1


def test_weighted_kappa_needs_an_order():
    frame = pl.DataFrame({"y": ["low", "mid", "high"], "x": ["low", "high", "high"]})
    with pytest.raises(ml.MlevalError, match="Enum"):
        value(frame, ml.kappa("y", "x", weighting="linear"))
