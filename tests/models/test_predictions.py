"""A row's prediction must not depend on the other rows, or on the type that holds its key."""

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
