"""An alarm names what is wrong, and silence is no clearance."""

import numpy as np
import polars as pl
import pytest

import polars_mleval as ml
from tests.support import scored

GENERATOR = np.random.default_rng(0)
LOANS = pl.DataFrame(
    {
        "checks": GENERATOR.integers(0, 6, 6000),
        "age": GENERATOR.integers(18, 70, 6000),
        "p": GENERATOR.uniform(0.05, 0.3, 6000),
        "draw": GENERATOR.random(6000),
    }
)


def with_outcomes(factor):
    """The probabilities are right except where there were under two checks."""
    chance = pl.when(pl.col("checks") < 2).then(pl.col("p") * factor).otherwise("p")
    return LOANS.with_columns(y=pl.col("draw") < chance).drop("draw")


def checks(report, topic):
    return {own["code"]: own for own in report.to_dict()["checks"] if own["topic"] == topic}


@pytest.mark.parametrize("factor", [0.1, 2.5])
def test_the_slice_whose_probabilities_are_wrong_is_blamed(factor):
    frame = with_outcomes(factor)
    report = frame.mleval.classification_report("y", score="p", slices=["checks", "age"])
    found = frame.mleval.weak_slices("y", ["checks", "age"], score="p", metric="observed_expected")
    for slices in (report.frames["slices"], found):
        assert set(frame.filter(pl.sql_expr(slices["slice"][0]))["checks"]) == {0, 1}
    assert "and should be 1" in str(report)


def test_numbers_held_as_text_are_not_searched_as_levels():
    frame = with_outcomes(1).with_columns(pl.col("age").cast(pl.String).replace("18", "n/a"))
    with pytest.raises(ml.MlevalError, match="'age' holds text such as 'n/a'"):
        frame.mleval.weak_slices("y", "age", score="p")
    assert frame.cast({"age": pl.Categorical}).mleval.weak_slices("y", "age", score="p").is_empty()


def test_drift_leaves_out_the_split_and_owns_up_to_what_it_lacks():
    held = with_outcomes(1).mleval.holdout(0.5)
    train, test = held.filter(split="train"), held.filter(split="test")
    assert "split" not in test.mleval.drift(train)["column"]
    with pytest.raises(ml.MlevalError, match="'Age', which the reference calls 'age'"):
        test.rename({"age": "Age"}).mleval.drift(train)
    report = test.drop("age").mleval.classification_report("y", score="p", reference=train)
    assert list(checks(report, "drift")["not_in_frame"]["subjects"]) == ["age"]


def test_a_chosen_metric_opens_a_regression_report():
    report = scored().mleval.regression_report("amount", "guess", metric="smape")
    assert report.frames["evaluate"]["metric"][0] == "smape"
    assert "MAPE is" in report.to_dict()["findings"][0]


def test_a_model_spelt_in_two_ways_is_refused():
    marks = pl.DataFrame({"model": ["alpha", "Alpha", "b", "b"], "item": [1, 2] * 2, "mark": 1})
    with pytest.raises(ml.MlevalError, match="differ only in case"):
        marks.mleval.leaderboard("mark", model="model", item="item", missing=0)
