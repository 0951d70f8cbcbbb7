import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import polars_mleval as ml
from polars_mleval.formula.sample import Sample
from polars_mleval.kernels.segments import Segments
from tests.support import ROOT, close, expanded, r_data, same, scored

CASES = json.loads((ROOT / "tests/reference/linear_results.json").read_text("utf-8"))["formulas"]
LEARNT = ["scale(guess)", "poly(guess, 3)", "bs(p, df=5)", "ns(p, 3)", "cr(p, df=3)", "cc(p, df=3)"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_formulas_mean_what_they_do_in_r(case):
    cars = r_data("mtcars")
    model = cars.mleval.lm(case["formula"])
    assert model.coefficients["estimate"].to_list() == close(case["estimate"], 1e-8)
    rows = cars[:5].with_columns(hp=pl.Series([10, 52, 150, 335, 500]))
    assert model.predict(rows)["predicted"].to_list() == close(case["predicted"], 1e-8)


@pytest.mark.parametrize(("function", "ends"), [("cr", "natural"), ("cc", "periodic")])
def test_cardinal_splines_recover_the_heights_at_their_knots(function, ends):
    x, heights = np.linspace(0, 8, 81), np.array([1, 4, -2, 3, 1.0])
    frame = pl.DataFrame({"x": x, "y": CubicSpline([0, 2, 4, 6, 8], heights, bc_type=ends)(x)})
    df = 4 if function == "cr" else 3
    found = frame.mleval.lm(f"y ~ {function}(x, df={df})").coefficients["estimate"]
    assert found.to_list() == pytest.approx([1, 3, -3, 2, 0][: df + 1], abs=1e-10)


@pytest.mark.parametrize("term", [*LEARNT, "C(times, Sum) * p"])
def test_groups_equal_a_loop_of_filters(term):
    frame = scored().with_columns(pl.col("p", "guess") * (1 + pl.col("g").rank("dense") ** 2))
    # Each group lacks another level, and one lacks the last.
    frame = frame.filter(pl.col("times") != pl.col("g").rank("dense"))
    grouped = frame.lazy().mleval.lm(f"amount ~ {term}", by="g")
    for key in "abc":
        own = frame.filter(g=key)
        alone = own.mleval.lm(f"amount ~ {term}")
        same(
            grouped.coefficients.filter(g=key).drop_nulls("estimate").drop("g"), alone.coefficients
        )
        same(grouped.predict(frame).filter(g=key), alone.predict(own))
    assert grouped.predict(frame[:1].with_columns(g=pl.lit("new")))["predicted"][0] is None


@pytest.mark.parametrize("term", LEARNT)
def test_counts_equal_expanded_rows(term):
    frame, formula = scored(), f"amount ~ {term}"
    same(
        frame.mleval.lm(formula, count="times", by="g").coefficients,
        expanded(frame).mleval.lm(formula, by="g").coefficients,
        1e-8,
    )


def test_counts_cost_no_more_than_their_rows():
    frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 4], "n": 10**12})
    tracemalloc.start()
    model = frame.mleval.lm("y ~ scale(x)", count="n")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.coefficients["estimate"].to_list() == close([2.5, 0.8 * 1.25**0.5])
    assert peak < 2e8


@pytest.mark.parametrize(
    "term", ["scale(x)", "poly(x, 2)", "bs(x, df=4)", "ns(x, 2)", "cr(x, df=2)"]
)
def test_a_group_with_one_value_spoils_no_other(term):
    x = np.concatenate([np.arange(10.0), np.full(10, 0.1)])
    frame = pl.DataFrame({"x": x, "y": np.sin(np.arange(20)), "g": np.repeat([0, 1], 10)})
    found = frame.mleval.lm(f"y ~ {term}", by="g").coefficients
    same(found.filter(g=0).drop("g"), frame[:10].mleval.lm(f"y ~ {term}").coefficients)
    assert found.filter(g=1)["estimate"].drop_nulls().to_list() == close([frame["y"][10:].mean()])


def test_a_degree_beyond_the_different_values_is_aliased():
    frame = scored().with_columns(x=pl.col("times") / 7)
    found = frame.mleval.lm("amount ~ poly(x, 5)").coefficients["estimate"].to_list()
    expected = frame.mleval.lm("amount ~ poly(x, 3)").coefficients["estimate"].to_list()
    assert found == close([*expected, None, None])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 4)), min_size=1, max_size=8))
def test_quantiles_are_those_of_the_repeated_values(pairs):
    x, counts = np.array(pairs).T
    shares = np.linspace(0, 1, 7)
    twice = Sample(np.r_[x, -x], np.r_[counts, counts], Segments.of_sizes([len(x)] * 2))
    expected = [np.quantile(np.repeat(values, counts), shares) for values in (x, -x)]
    np.testing.assert_allclose(twice.quantiles(shares), expected, atol=1e-12)


@pytest.mark.parametrize("response", ["abs(amount)", "np.abs(amount)"])
def test_abs_is_not_taken_for_bs(response):
    found, expected = (
        ml.cross_validate(scored(), f"{left} ~ p", "linear", k=3).summary
        for left in (response, "amount")
    )
    same(found, expected)


def test_a_key_is_computed_from_all_rows():
    frame = scored().with_columns(pl.when(pl.col("q") > 0.2).then("amount"))
    key = pl.col("q") > pl.col("q").median()
    same(
        frame.mleval.lm("amount ~ scale(p)", by=key).coefficients,
        frame.with_columns(key).mleval.lm("amount ~ scale(p)", by="q").coefficients,
    )
