from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polars_mleval as ml
from polars_mleval.formula.variables import quoted
from tests.support import close, same, scored

LINE = pl.DataFrame({"x": range(1, 11), "y": [2, 3, 5, 4, 7, 6, 9, 12, 10, 13]})
WEEKS = LINE.with_columns(x=date(2024, 1, 1) + pl.duration(weeks="x"))


def estimates(frame, formula):
    return frame.mleval.lm(formula).coefficients["estimate"].to_list()


@pytest.mark.parametrize("term", ["I(x == 2 | b)", "I((x == 2) | b)", "I(!(x != 2 & !b))"])
def test_logic_ranks_below_comparisons(term):
    frame = LINE.with_columns(b=pl.Series([1, 0, 1, 0, 1, 0, 1, 1, 0, 1]) == 1)
    assert estimates(frame, f"y ~ {term}")[1] == pytest.approx(0.619048, abs=1e-6)


def test_a_chain_of_comparisons():
    assert estimates(LINE, "y ~ I(2 < x <= 4)") == close([62 / 8, 4.5 - 62 / 8])


@pytest.mark.parametrize(
    "when",
    [
        pl.col("x"),
        pl.col("x").cast(pl.Datetime("ns")),
        pl.col("x").cast(pl.Datetime("ms")).dt.replace_time_zone("UTC"),
        pl.col("x") - date(2020, 1, 1),
    ],
    ids=["date", "datetime", "zoned", "duration"],
)
def test_time_is_counted_in_days(when):
    frame = WEEKS.with_columns(x=when)
    assert estimates(frame, "y ~ x")[1] == pytest.approx(0.170563, abs=1e-6)
    assert estimates(frame, "y ~ poly(x, 2)") == close(estimates(LINE, "y ~ poly(x, 2)"))


def test_a_date_is_predicted_only_from_a_date():
    model = WEEKS.mleval.lm("y ~ x")
    found = model.predict(WEEKS.cast({"x": pl.Datetime}))["predicted"]
    assert found.to_list() == close(LINE.mleval.lm("y ~ x").predict(LINE)["predicted"].to_list())
    for wrong in (3, timedelta(3)):
        with pytest.raises(ml.MlevalError, match="held dates in the fit"):
            model.predict(pl.DataFrame({"x": [wrong]}))


@pytest.mark.parametrize("lazy", [False, True])
def test_an_array_is_its_columns(lazy):
    frame = scored().with_columns(pl.when(pl.col("q") < 0.8).then("p"))
    packed = frame.with_columns(v=pl.concat_arr("p", "guess"))
    found = ml.lm(packed.lazy() if lazy else packed, "amount ~ v + g")
    expected = frame.mleval.lm("amount ~ p + guess + g")
    assert found.coefficients["term"][1:3].to_list() == ["v[1]", "v[2]"]
    same(found.statistics, expected.statistics)
    same(found.predict(packed).drop("v"), expected.predict(frame))
    assert estimates(packed, "amount ~ log(v)") == close(
        estimates(frame, "amount ~ log(p) + log(guess)")
    )


def test_what_an_array_may_not_hold():
    with pytest.raises(ml.MlevalError, match="'v' holds NaN"):
        LINE.with_columns(v=pl.concat_arr(pl.col("x") / 1, pl.col("x") * np.nan)).mleval.lm("y ~ v")
    lists = LINE.with_columns(v=pl.concat_list("x", pl.col("x") ** 2))
    with pytest.raises(ml.MlevalError, match=r"list\.to_array\(n\)"):
        lists.mleval.lm("y ~ v")
    assert estimates(lists.with_columns(pl.col("v").list.to_array(2)), "y ~ v") == close(
        estimates(LINE, "y ~ x + I(x^2)")
    )


@pytest.mark.parametrize(
    "name",
    [
        *["dose_µg", "ﬁeld", "m²", "आयु", "ราคา", "€", "1st", "a.b", "class", "in", "lambda"],
        *["None", "TRUE", "np", "log", "I", "C", "Q", "c", "_0", "v0", "group", "offset", "count"],
    ],
)
def test_a_name_without_signs_needs_no_backticks(name):
    found = estimates(LINE.rename({"x": name}), f"y ~ {name} + log({name}) + I({name} > 5)")
    assert found == close(estimates(LINE, "y ~ x + log(x) + I(x > 5)"))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text("ab µ`'\"\\~()^$*.+|{}%,\n0", max_size=5))
def test_any_name_works_in_backticks(name):
    frame = LINE.rename({"x": name})
    found = estimates(frame, f"y ~ {quoted(name)} + scale(log({quoted(name)}))")
    assert found == close(estimates(LINE, "y ~ x + scale(log(x))"))
    assert estimates(frame, "y ~ .") == close(estimates(LINE, "y ~ x"))


def test_a_column_named_like_the_intercept():
    model = LINE.rename({"x": "(Intercept)"}).mleval.lm("y ~ .")
    assert model.coefficients["term"].to_list() == ["(Intercept)", "`(Intercept)`"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("amount ~ C(g, Helmert)", "sum contrasts"),
        ("amount ~ C(g, ref='bb')", "Did you mean 'b'"),
        ("amount ~ log(p", "not closed"),
        ("amount ~ bs(p, df=2)", "at least 3"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ml.MlevalError, match=message):
        scored().mleval.lm(formula)


@pytest.mark.parametrize("formula", ["amount ~ p + offset(q)", "cbind(times, customer) ~ p"])
def test_learners_never_ignore_an_offset_or_the_failures(formula):
    with pytest.raises(ml.MlevalError, match="Only `lm` and `glm`"):
        scored().mleval.fit(formula, "linear")
