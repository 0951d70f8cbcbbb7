"""A row's prediction must not depend on the other rows, or on the type that holds its key."""

import numpy as np
import polars as pl
import pytest

import polars_mleval as ml
from tests.support import same, scored


@pytest.mark.parametrize(
    "term", ["np.minimum(q, np.quantile(q, 0.95))", "I(q > np.quantile(q, 0.9))"]
)
def test_a_term_that_depends_on_the_tail_is_refused(term):
    with pytest.raises(ml.MlevalError, match="depends on other rows"):
        scored().mleval.lm(f"amount ~ {term}")


def test_an_enum_is_not_ordered_by_its_spelling():
    with pytest.raises(ml.MlevalError, match="order an Enum"):
        scored().cast({"g": pl.Enum(["c", "a", "b"])}).mleval.lm("amount ~ I(g >= 'a')")


def test_keys_match_across_types():
    frame = scored().with_columns(pl.when(pl.col("g") != "c").then("g").cast(pl.Enum(["a", "b"])))
    rows = pl.DataFrame({"p": 0.5, "g": ["a", None, "new"], "times": 1.0})
    found = frame.mleval.lm("amount ~ p", by=["g", "times"]).predict(rows)
    assert found["predicted"].is_null().to_list() == [False, False, True]
    same(found[:1], frame.filter(g="a", times=1).mleval.lm("amount ~ p").predict(rows[:1]))
    with pytest.raises(ml.MlevalError, match="'times' is String, but was Int64"):
        frame.mleval.lm("amount ~ p", by="times").predict(rows.cast({"times": pl.String}))


def test_a_key_that_depends_on_other_rows_is_refused():
    model = scored().mleval.lm("amount ~ p", by=pl.col("q") > pl.col("q").median())
    with pytest.raises(ml.MlevalError, match="depends on other rows"):
        model.predict(scored())


def test_exp10_is_ten_to_the_power():
    frame = pl.DataFrame({"x": [0, 1, 2, 3], "y": [1, 10, 100, 1000]})
    assert frame.mleval.lm("y ~ exp10(x)").coefficients["estimate"].round(9).to_list() == [0, 1]


def test_a_term_over_other_rows_is_refused_in_sorted_data():
    x = np.repeat(np.arange(10.0), 300)
    with pytest.raises(ml.MlevalError, match="depends on other rows"):
        pl.DataFrame({"x": x, "y": x}).mleval.lm("y ~ I(x - np.mean(x))")


@pytest.mark.parametrize(("formula", "by"), [("y ~ 1", "key"), ("y ~ C(key)", None)])
@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pl.Datetime("us", "America/New_York"), pl.Datetime("ns", "UTC")),
        (pl.Int64, pl.UInt64),
        (pl.Int64, pl.Float32),
    ],
)
def test_keys_and_levels_in_another_type(formula, by, fitted, given):
    first = 2**60 if given == pl.UInt64 else 0
    keys = pl.Series([first, first, first + 1, first + 1]).cast(fitted)
    frame = pl.DataFrame({"key": keys, "y": [1, 3, 5, 7]})
    found = frame.mleval.lm(formula, by=by).predict(frame.cast({"key": given}))
    assert found["predicted"].round(9).to_list() == [2, 2, 6, 6]


def test_a_key_that_was_all_null_in_the_fit():
    model = pl.DataFrame({"key": None, "y": [1, 3]}).mleval.lm("y ~ 1", by="key")
    found = model.predict(pl.DataFrame({"key": [None, "a"]}))
    assert found["predicted"].round(9).to_list() == [2, None]
