import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import polars_mleval as ml
from tests.support import close, one, same, scored

LOANS = pl.DataFrame(
    {"y": [1, 0, 0, 1, 0, 1], "s": [6, 5, 4, 3, 2, 1], "amount": [5, None, None, 90, None, 8]}
)


def test_a_cost_per_row_by_hand():
    """Flagging the top four costs two false alarms and the loan of 8. Good loans need no amount."""
    row = one(LOANS.mleval.best_threshold("y", "s", costs={"fp": 10, "fn": "amount"}))
    assert (row["threshold"], row["cost"], row["tn"], row["note"]) == (3, 28, 1, None)
    row = one(LOANS.mleval.best_threshold("y", "s", costs={"fp": 10, "fn": 8}))
    assert (row["threshold"], row["cost"]) == (6, 16)


@given(seed=st.integers(0, 999))
def test_no_threshold_costs_less(seed):
    frame = scored(90, seed, decimals=1)
    costs = {"fp": pl.col("guess") / 3, "fn": "amount"}
    found = frame.mleval.best_threshold("y", "p", costs=costs, weight="w", count="times", by="g")
    for name, threshold, cost in found.drop_nulls("cost").select("g", "threshold", "cost").rows():
        rows = frame.filter(g=name)
        y, p = rows["y"].to_numpy(), rows["p"].to_numpy()
        stakes = (rows["w"] * rows["times"]).to_numpy() * np.where(
            y, rows["amount"], rows["guess"] / 3
        )
        totals = [stakes @ ((p >= cut) != y) for cut in [threshold, np.inf, *p]]
        assert [totals[0], min(totals)] == close([cost, cost])


def test_a_missing_or_wrong_cost():
    costs = {"fp": "amount", "fn": 1}
    frame = LOANS.with_columns(amount=pl.Series([1, None, 1, 1, 1, 1]))
    assert "null cost" in one(frame.mleval.best_threshold("y", "s", costs=costs))["note"]
    for wrong in (-1.0, np.inf, np.nan):
        with pytest.raises(ml.MlevalError, match="'amount' holds"):
            LOANS.with_columns(amount=wrong).mleval.best_threshold("y", "s", costs=costs)


@pytest.mark.parametrize("seed", range(3))
def test_a_sure_floor_is_an_order_statistic(seed):
    """The k-th highest positive is safe if k successes are rare at a sensitivity of 0.9."""
    frame = scored(400, seed, decimals=9)
    scores = frame.filter("y")["p"].sort(descending=True)
    k = int(binom.ppf(0.95, len(scores), 0.9)) + 1
    best = one(frame.mleval.best_threshold("y", "p", min_sensitivity=0.9, confidence=0.95))
    assert (best["threshold"], best["tp"]) == (scores[k - 1], k)


def test_too_few_positives_give_no_promise():
    frame = pl.DataFrame({"y": [1] * 20 + [0] * 80, "s": range(100, 0, -1)})
    row = one(frame.mleval.best_threshold("y", "s", min_sensitivity=0.9, confidence=0.95))
    assert row["threshold"] is None
    assert "more rows" in row["note"]
    with pytest.raises(ml.MlevalError, match="there is none"):
        frame.mleval.best_threshold("y", "s", confidence=0.95)


LIMITS = [
    {"min_sensitivity": 0.8},
    {"min_specificity": 0.8},
    {"min_precision": 0.6},
    {"max_alert_rate": 0.3},
]


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_equal_weights_and_copies_in_a_cluster_add_no_confidence(limit):
    frame = scored(3000, decimals=9).with_row_index().with_columns(w=0.1)
    options = {"confidence": 0.9, "by": "g", **limit}
    plain = frame.mleval.best_threshold("y", "p", **options)
    weighted = frame.mleval.best_threshold("y", "p", weight="w", **options)
    same(weighted.select("threshold"), plain.select("threshold"))
    copied = pl.concat([frame] * 4).mleval.best_threshold("y", "p", cluster="index", **options)
    assert copied["alert_rate"].to_list() == close(plain["alert_rate"].to_list(), 0.1)
