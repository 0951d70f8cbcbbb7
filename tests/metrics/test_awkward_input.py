"""Input at the edge of what a type or a metric can hold, and whether each remedy works."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_mleval as ml
from tests.metrics.cases import every_case, sample
from tests.support import CLASS_SCORES, close, multiclass, one, scored, value


def test_labels_that_a_later_filter_hides_change_no_value():
    frame = pl.DataFrame(
        {
            "g": list("aaaaaabbb"),
            "y": [0, 0, 0, 0, 1, 1, 0, 1, 2],
            "p": [0, 0, 0, 1, 1, 0, 0, 1, 2],
        }
    )

    def of_a(source, **options):
        return one(source.group_by("g").agg(ml.f1("y", "p", **options)).filter(g="a"))["f1"]

    for source in (frame, frame.lazy()):
        assert of_a(source, average="macro") == close(0.625)
        assert of_a(source, positive=1) == close(0.5)
    # Without either, it is the F1 of class 1 or a refusal, and never the other average.
    assert of_a(frame.lazy()) == close(0.5)
    with pytest.raises(ml.MlevalError, match='average="macro"'):
        of_a(frame)


def test_whole_scores_past_float64s_digits_are_not_tied():
    frame = pl.DataFrame({"y": [0, 1], "s": [2**53, 2**53 + 1]})
    with pytest.raises(ml.MlevalError, match=r"2\^53.*rank\(\)"):
        value(frame, ml.roc_auc("y", "s"))
    for mended in (pl.col("s").rank(), pl.col("s") - 2**53):
        assert value(frame, ml.roc_auc("y", mended)) == 1


def test_decimal_labels_past_float64s_digits_are_not_merged():
    labels = [Decimal(2**53), Decimal(2**53 + 1)]
    frame = pl.DataFrame({"y": labels, "x": labels[:1] * 2})
    assert value(frame, ml.accuracy("y", "x")) == 0.5


@every_case(lambda case: case.prediction == "guess")
def test_a_vast_prediction_gives_a_value_or_a_true_note(case):
    frame = sample(20)
    frame[0, "guess"] = 1e160
    row = one(case.evaluated(frame))
    assert row["n"] == 20
    if row["estimate"] is None or (row["low"] is None and case.metric.interval is not None):
        assert "too large for Float64" in row["note"]


@every_case(lambda case: case.metric.roles.needs_probabilities)
def test_a_probability_just_past_its_range_counts_as_the_end(case):
    def ending(low, high):
        frame = sample(60)
        frame[0, "p"], frame[1, "p"] = low, high
        return frame

    expected = close(value(ending(0, 1), case.expression()))
    for frame in (ending(-1e-5, 1.00001), ending(0, 1 + 2**-52)):
        assert value(frame, case.expression()) == expected
        assert one(case.evaluated(frame))["estimate"] == expected
    with pytest.raises(ml.MlevalError, match=r"holds 1\.01"):
        value(ending(0, 1.01), case.expression())


def test_drawn_games_are_sent_to_the_squared_error():
    frame = pl.DataFrame({"y": [1.0, 0.5, 0.0], "p": [0.8, 0.6, 0.3]})
    with pytest.raises(ml.MlevalError, match="`mse`") as raised:
        value(frame, ml.brier("y", "p"))
    assert "threshold" not in str(raised.value)
    assert value(frame, ml.mse("y", "p")) == close((0.04 + 0.01 + 0.09) / 3)


def test_a_models_raw_output_as_an_array_column():
    frame = scored()
    chances = frame["p"].to_numpy()
    frame = frame.with_columns(
        single=chances[:, None], both=np.column_stack([1 - chances, chances])
    )
    expected = close(value(frame, ml.log_loss("y", "p")))
    assert value(frame, ml.log_loss("y", "single")) == expected
    with pytest.raises(ml.MlevalError, match=r"pl.col\('both'\).arr.get\(1\)"):
        value(frame, ml.log_loss("y", "both"))
    assert value(frame, ml.log_loss("y", pl.col("both").arr.get(1))) == expected
    labels = pl.col("both").arr.arg_max()
    assert value(frame, ml.accuracy("y", labels)) == close(
        (frame["y"] == (frame["p"] > 0.5)).mean()
    )


def test_exact_zeros_and_ones_leave_overconfidence_clear():
    generator = np.random.default_rng(0)
    logit = generator.normal(size=400)
    y, p = generator.random(400) < 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(-3 * logit))
    p[[p.argmin(), p.argmax()]] = 0, 1
    row = one(pl.DataFrame({"y": y, "p": p}).mleval.evaluate("y", "calibration_slope", score="p"))
    assert row["low"] < 1 / 3 < row["high"] < 0.6


@pytest.mark.parametrize(("name", "average"), [("accuracy", "auto"), ("recall", "micro")])
def test_a_share_of_all_rows_does_not_rest_on_the_rare_class(name, average):
    frame = pl.DataFrame({"y": np.arange(100) < 95, "x": np.arange(100) < 80})
    row = one(frame.mleval.evaluate("y", name, predicted="x", average=average))
    assert (row["low"], row["high"]) == close(tuple(stats.binomtest(85, 100).proportion_ci()), 0.02)


def test_metrics_that_need_one_class_or_all_of_them():
    frame = multiclass()
    expected = (frame["label"] == "bee").mean()
    assert value(frame, ml.selection_rate("y", "label", positive="bee")) == close(expected)
    for options in ({}, {"average": "macro"}):
        with pytest.raises(ml.MlevalError, match="positive="):
            frame.mleval.evaluate("y", "selection_rate", predicted="label", **options)
    with pytest.raises(ml.MlevalError, match="a score for each class"):
        value(frame, ml.top_k_accuracy("y", "p_bee"))
    assert value(frame, ml.top_k_accuracy("y", CLASS_SCORES, k=4)) == 1
    any_class = ml.metric("top_k_accuracy", k=4, name="any")
    assert (
        frame.mleval.cross_validate("y ~ p_ant", "lda", metrics=any_class).scores["any"].min() == 1
    )
