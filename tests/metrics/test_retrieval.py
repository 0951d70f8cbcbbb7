"""Ranked results: ties, documents without a score or a grade, and queries as the units."""

import math
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_mleval as ml
from simulations import forecasts
from tests.support import close, one, same, value

NAMES = ["ndcg", "mrr", "mean_average_precision", "precision_at_k", "recall_at_k"]
RESULTS = pl.DataFrame(
    {
        "q": ["a", "a", "b", "b", "c", "c", "d", None],
        "grade": [0, 1, 1, None, 0, 0, 2, 1],
        "score": [0.9, 0.1, 0.9, 0.1, 0.9, 0.1, None, 0.5],
        "w": [1, 1, 3, 3, 1, 1, None, 1],
    }
)


def mrr(frame, **options):
    return one(frame.mleval.evaluate("grade", "mrr", score="score", query="q", **options))


def test_three_tied_documents_with_one_relevant():
    frame = pl.DataFrame({"q": 1, "grade": [1, 0, 0], "score": 0.5})
    expected = (1 + 1 / math.log2(3) + 1 / 2) / 3
    assert value(frame, ml.ndcg("grade", "score", query="q")) == close(expected)
    assert value(frame, ml.mrr("grade", "score", query="q")) == close((1 + 1 / 2 + 1 / 3) / 3)


@given(
    rows=st.lists(st.tuples(st.integers(0, 2), st.sampled_from([None, 0, 1])), max_size=5),
    k=st.integers(1, 7),
)
def test_ties_give_the_mean_over_their_orders(rows, k):
    frame = pl.DataFrame([(1, 0), *rows], {"grade": pl.Int8, "score": pl.Float64}, orient="row")
    orders = np.array(list(permutations(range(len(frame)))))
    untied = pl.concat([frame] * len(orders)).with_columns(
        pl.col("score") + orders.ravel() / 10, q=pl.int_range(pl.len()) // len(frame)
    )
    metrics = [getattr(ml, name)("grade", "score", query="q", k=k) for name in NAMES]
    same(frame.with_columns(q=0).select(metrics), untied.select(metrics))


def test_a_long_list_of_ties():
    frame = pl.DataFrame({"q": 1, "grade": np.arange(100_000) == 7, "score": 0})
    expected = (1 / np.arange(1, 100_001)).mean()
    for metric in (ml.mrr, ml.mean_average_precision):
        assert value(frame, metric("grade", "score", query="q")) == close(expected, 1e-8)


def test_a_document_without_a_score_counts_in_the_ideal_but_one_at_minus_infinity_is_found():
    frame = pl.DataFrame({"q": 1, "grade": [1, 1], "score": [0.5, None]})
    assert value(frame, ml.ndcg("grade", "score", query="q")) == close(1 / (1 + 1 / math.log2(3)))
    assert value(frame.fill_null(-math.inf), ml.ndcg("grade", "score", query="q")) == close(1)


def test_a_document_without_a_grade_keeps_its_place():
    frame = pl.DataFrame({"q": 1, "grade": [None, 1], "score": [0.9, 0.1]})
    assert value(frame, ml.mrr("grade", "score", query="q")) == 0.5


def test_queries_are_counted_and_weighed():
    # "c" has nothing relevant, "d" retrieves nothing, and the last row has no query.
    row = mrr(RESULTS)
    assert (row["estimate"], row["n"], row["n_missing"]) == ((0.5 + 1 + 0) / 3, 3, 2)
    row = mrr(RESULTS, weight="w")
    assert (row["estimate"], row["n"], row["n_missing"]) == ((0.5 + 3) / 4, 2, 3)
    assert mrr(RESULTS, count="w")["n"] == 4
    assert "nothing relevant" in mrr(RESULTS.filter(q="c"))["note"]


def test_a_query_in_several_groups_is_ranked_in_each():
    frame = pl.concat([RESULTS.with_columns(run=1), RESULTS.with_columns(-pl.col("score"), run=2)])
    frame = frame.filter(q="a")
    found = frame.mleval.evaluate("grade", "mrr", score="score", query="q", by="run")
    assert found["estimate"].to_list() == [0.5, 1]


def test_compare_lets_models_retrieve_different_documents():
    frame = RESULTS.with_columns(new=pl.when(pl.col("grade") > 0).then(1.0))
    row = one(frame.mleval.compare("grade", ["score", "new"], metric="mrr", query="q"))
    assert (row["baseline_estimate"], row["estimate"], row["n"]) == (0.5, 1, 3)


@pytest.mark.parametrize("role", ["weight", "count", "cluster", "time"])
def test_what_belongs_to_a_query_cannot_vary_within_it(role):
    frame = RESULTS.with_columns(own=pl.int_range(pl.len()))
    with pytest.raises(ml.MlevalError, match=r"'own' varies within a query.*max\(\).over\('q'\)"):
        mrr(frame, **{role: "own"})
    assert mrr(frame, **{role: pl.col("own").max().over("q")})["estimate"] is not None


def test_another_metric_cannot_drop_documents():
    frame = RESULTS.with_columns(pl.col("grade") > 0)
    with pytest.raises(ml.MlevalError, match="call of its own"):
        frame.mleval.evaluate("grade", ["mrr", "roc_auc"], score="score", query="q")


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {}, "needs a column as `query=`"),
        ({"query": "q", "k": 0}, {}, "k must be a whole number"),
        ({"query": "q"}, {"grade": -1}, r"holds -1.0.*clip\(0\)"),
        ({"query": "q"}, {"score": math.nan}, "holds NaN"),
    ],
)
def test_refusals(options, change, message):
    with pytest.raises(ml.MlevalError, match=message):
        RESULTS.with_columns(**change).mleval.evaluate("grade", "ndcg", score="score", **options)


def test_intervals_cover_and_tests_keep_their_size():
    assert [rate for rate in forecasts.run("20 queries", 400) if rate.is_clearly_wrong()] == []
