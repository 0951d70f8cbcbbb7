import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import fbeta_score, mean_pinball_loss

import polars_mleval as ml
from tests.support import close, one, same, scored, value

FRAME = scored()
COST = ml.mean_metric("cost", lambda y, flag: pl.when(y & ~flag).then("amount").otherwise(flag * 2))


def costs(flags):
    y, flag, amount = (FRAME[name].to_numpy() for name in ("y", flags, "amount"))
    return np.where(y & ~flag, amount, 2 * flag)


def test_one_call_holds_a_metric_with_two_values_of_its_parameter():
    chosen = ["fbeta", ml.metric("fbeta", beta=2), ml.metric("fbeta", beta=3, name="recall first")]
    found = FRAME.mleval.evaluate("y", chosen, predicted="label", beta=0.5)
    assert found["metric"].to_list() == ["fbeta", "fbeta(beta=2)", "recall first"]
    assert found["parameters"].to_list() == ["beta=0.5", "beta=2", "beta=3"]
    expected = [fbeta_score(FRAME["y"], FRAME["label"], beta=beta) for beta in (0.5, 2, 3)]
    assert found["estimate"].to_list() == close(expected)


def test_compare_takes_a_parameter_and_says_so():
    row = one(
        FRAME.mleval.compare("amount", ["guess", "other_guess"], metric="pinball", quantile=0.9)
    )
    expected = mean_pinball_loss(FRAME["amount"], FRAME["other_guess"], alpha=0.9)
    assert (row["parameters"], row["estimate"]) == ("quantile=0.9", close(expected))


def test_an_own_metric_is_an_expression():
    assert value(FRAME, COST("y", "label")) == close(costs("label").mean())
    assert value(FRAME, COST("y", "p", threshold=0.5, weight="w")) == close(
        np.average(costs("label"), weights=FRAME["w"])
    )
    found = FRAME.group_by("g").agg(COST("y", "label")).sort("g")
    assert found["cost"].to_list() == close([costs("label")[FRAME["g"] == g].mean() for g in "abc"])


def test_an_own_metric_gets_the_paired_t_test_and_a_verdict():
    row = one(FRAME.mleval.compare("y", ["other_label", "label"], metric=COST, margin=0))
    expected = stats.ttest_rel(costs("label"), costs("other_label"))
    assert [row["p_value"], row["low"], row["high"]] == close(
        [expected.pvalue, *expected.confidence_interval()]
    )
    assert (row["high"] < 0, row["verdict"]) == (True, "better")


def test_an_own_metric_equals_the_built_in_one():
    own = ml.mean_metric("bias", lambda truth, predicted: predicted - truth)
    options = {"predicted": "guess", "by": "g", "cluster": "customer", "weight": "w"}
    same(*(FRAME.mleval.evaluate("amount", metric, **options) for metric in (own, "bias")))


@pytest.mark.parametrize(("positive", "negative"), [("yes", "no"), (2, 1), (False, True)])
def test_with_a_threshold_both_sides_say_positive(positive, negative):
    wrong = ml.mean_metric("wrong", lambda truth, predicted: truth != predicted)
    frame = FRAME.with_columns(pl.col("y").replace_strict({True: positive, False: negative}))
    options, expected = (
        {"threshold": 0.5, "positive": positive},
        (FRAME["y"] != FRAME["label"]).mean(),
    )
    assert value(frame, wrong("y", "p", **options)) == close(expected)
    assert one(frame.mleval.evaluate("y", wrong, score="p", **options))["estimate"] == close(
        expected
    )


def test_with_a_score_the_truth_says_positive():
    squared = ml.mean_metric("squared", lambda truth, score: (truth - score) ** 2, reads="score")
    frame = FRAME.with_columns(pl.col("y").replace_strict({True: "b", False: "a"}))
    expected = ((FRAME["y"] - FRAME["p"]) ** 2).mean()
    assert one(frame.mleval.evaluate("y", squared, score="p", positive="b"))["estimate"] == close(
        expected
    )


def test_a_null_that_the_expression_does_not_need_leaves_no_row_out():
    frame = FRAME.with_columns(amount=pl.when("y").then("amount"))
    assert value(frame, COST("y", "label")) == close(costs("label").mean())


def test_unsigned_integers_do_not_wrap():
    frame = pl.DataFrame({"y": [5, 1], "guess": [3, 2]}).cast(pl.UInt8)
    assert value(frame, ml.mean_metric("gap", lambda y, guess: guess - y)("y", "guess")) == -0.5


def test_a_null_that_it_does_need_leaves_the_row_out():
    frame = FRAME.with_columns(amount=pl.when(pl.col("g") != "a").then("amount"))
    lost = ((FRAME["g"] == "a") & FRAME["y"] & ~FRAME["label"]).to_numpy()
    row = one(frame.mleval.evaluate("y", COST, predicted="label"))
    assert (row["n_missing"], row["estimate"]) == (lost.sum(), close(costs("label")[~lost].mean()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.metric("fbeta", betta=2), "no parameter 'betta'. It has 'beta'"),
        (lambda: FRAME.mleval.evaluate("y", ml.f1), "by its name"),
        (lambda: FRAME.mleval.evaluate("y", [ml.f1("y", "label")]), "by its name"),
        (lambda: value(FRAME, ml.mean_metric("m", lambda y, p: p / y)("times", "p")), "NaN or inf"),
        (lambda: ml.metric("fbeta", beta=-1), "beta must be"),
        (lambda: ml.mean_metric("m", lambda y, p: (y - p).mean()), "one row's values"),
        (lambda: ml.mean_metric("m", lambda y, p: y - p.shift()), "one row's values"),
        (lambda: FRAME.mleval.evaluate("y", [COST, ml.metric("f1", name="cost")]), "Two metrics"),
        (
            lambda: value(FRAME, ml.mean_metric("m", lambda y, p: pl.when(y).then(p))("y", "p")),
            "Give every `when` an `otherwise`",
        ),
        (
            lambda: FRAME.mleval.evaluate(
                "y", ml.mean_metric("m", lambda y, p: p * pl.col("amont")), predicted="p"
            ),
            "Did you mean 'amount'",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ml.MlevalError, match=message):
        call()


def test_a_misspelt_argument_is_not_taken_for_a_parameter():
    with pytest.raises(TypeError, match=r"'clusters'\. Did you mean 'cluster'"):
        FRAME.mleval.evaluate("y", "f1", predicted="label", clusters="customer")


def test_an_expression_follows_a_variable_that_its_function_reads():
    frame, prices = pl.DataFrame({"y": [0, 1], "guess": [1, 1]}), {"error": 1}
    cost = ml.mean_metric("cost", lambda y, guess: (y - guess).abs() * prices["error"])
    assert frame.select(cost("y", "guess")).item() == 0.5
    prices["error"] = 5
    assert frame.select(cost("y", "guess")).item() == 2.5
