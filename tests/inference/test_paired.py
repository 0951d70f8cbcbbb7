import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from tests.support import CLASS_SCORES, R, close, multiclass, one, r_data, scored


def test_delong_agrees_with_proc():
    found = r_data("asah").mleval.compare("outcome", ["s100b", "ndka", "wfns"], positive="Poor")
    for row in found.to_dicts():
        expected = R["paired"][row["model"]]
        assert [row["p_value"], row["low"], row["high"]] == close(
            [expected["p_value"], *expected["interval"]]
        )
        assert row["difference"] == close(
            R["ranking"][row["model"]]["auc"] - R["ranking"]["s100b"]["auc"]
        )


def test_accuracy_gets_mcnemar():
    frame = scored()
    old, new = ((frame["y"] == frame[name]).to_numpy() for name in ("label", "other_label"))
    table = [[0, (old & ~new).sum()], [(~old & new).sum(), 0]]
    row = one(frame.mleval.compare("y", ["label", "other_label"], metric="accuracy"))
    assert (row["method"], row["p_value"]) == ("McNemar", close(mcnemar(table, exact=False).pvalue))
    assert row["low"] < row["difference"] < row["high"]
    assert (
        one(frame.mleval.compare("y", ["p", "q"], metric="accuracy", threshold=0.5))["p_value"]
        == row["p_value"]
    )


@pytest.mark.parametrize(
    ("metric", "columns", "loss"),
    [
        ("mse", ["amount", "guess", "other_guess"], lambda y, x: (y - x) ** 2),
        ("mae", ["amount", "guess", "other_guess"], lambda y, x: abs(y - x)),
        ("brier", ["y", "p", "q"], lambda y, p: (y - p) ** 2),
        ("log_loss", ["y", "p", "q"], lambda y, p: -np.log(np.where(y, p, 1 - p))),
    ],
)
def test_mean_losses_get_the_paired_t_test(metric, columns, loss):
    frame = scored()
    y, old, new = frame.select(columns).to_numpy().T
    expected = stats.ttest_rel(loss(y, new), loss(y, old))
    row = one(frame.mleval.compare(columns[0], columns[1:], metric=metric))
    assert [row["p_value"], row["low"], row["high"]] == close(
        [expected.pvalue, *expected.confidence_interval()]
    )


def test_the_paired_bootstrap_nears_delong():
    frame = scored(1500).with_row_index("patient")
    expected = one(frame.mleval.compare("y", ["p", "q"]))
    for rows, options in [
        (frame, {"method": "bootstrap"}),
        (pl.concat([frame] * 4), {"cluster": "patient"}),
    ]:
        row = one(rows.mleval.compare("y", ["p", "q"], **options))
        assert row["high"] - row["low"] == pytest.approx(
            expected["high"] - expected["low"], rel=0.08
        )


@pytest.mark.parametrize("adjust", ["holm", "bonferroni", "fdr_bh"])
def test_a_null_p_value_is_absent_from_the_adjustment(adjust):
    found = scored().mleval.compare(
        "y", {"old": "p", "new": "q", "same": "p"}, by="g", adjust=adjust
    )
    same, new = found.filter(model="same"), found.filter(model="new")
    assert same["p_adjusted"].to_list() == [None] * 3
    assert same["note"].str.contains("no test").all()
    assert new["p_adjusted"].to_list() == close(
        multipletests(new["p_value"], method=adjust)[1].tolist()
    )


def test_models_are_scored_on_the_rows_that_all_have():
    frame = scored().with_columns(q=pl.when(pl.col("g") != "a").then("q"))
    row = one(frame.mleval.compare("y", ["p", "q"], missing="drop"))
    assert row["baseline_estimate"] == close(one(frame.drop_nulls().mleval.auc("y", "p"))["auc"])
    assert row["n_missing"] == frame["q"].null_count()


def test_models_of_several_classes():
    swapped = CLASS_SCORES | {"ant": "p_bee", "bee": "p_ant"}
    row = one(multiclass().mleval.compare("y", {"right": CLASS_SCORES, "swapped": swapped}))
    assert row["high"] < 0
    assert row["method"] == "DeLong"
