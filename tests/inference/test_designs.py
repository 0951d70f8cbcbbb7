"""Weights, clusters and time, against statsmodels' sandwiches and sums written out here."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

from polars_mleval.kernels import row_sweeps
from simulations import metrics as simulation
from tests.support import close, one, same, scored

FRAME = scored(240).with_columns(day=pl.int_range(pl.len()), shop=pl.int_range(pl.len()) % 12)
MODELS = ("amount", ["guess", "other_guess"])
GAPS = (FRAME["other_guess"] - FRAME["guess"]).to_numpy()


def test_equal_clusters_get_the_sandwich_with_students_t():
    groups = {"groups": FRAME["shop"].to_numpy()}
    expected = sm.OLS(GAPS, np.ones(240)).fit(cov_type="cluster", cov_kwds=groups, use_t=True)
    row = one(FRAME.mleval.compare(*MODELS, metric="bias", cluster="shop"))
    assert [row["p_value"], row["low"], row["high"]] == close(
        [expected.pvalues[0], *expected.conf_int()[0]]
    )


def test_weights_get_the_sandwich_with_an_allowance_for_heavy_rows():
    frame = FRAME.with_columns(w=pl.col("w") ** 2 + 0.01)
    shares = (frame["w"] / frame["w"].sum()).to_numpy()
    fitted = sm.WLS(GAPS, np.ones(240), shares).fit(cov_type="HC0")
    squares, cubes = (shares**2).sum(), (shares**3).sum()
    error = fitted.bse[0] * squares / (squares - 2 * cubes + squares**2) * np.sqrt(1 - squares)
    row = one(frame.mleval.compare(*MODELS, metric="bias", weight="w"))
    assert (row["low"], row["high"]) == close(
        stats.t.interval(0.95, 1 / squares - 1, fitted.params[0], error)
    )


def test_time_gets_the_mean_square_of_the_slowest_cosines():
    count, days = round(0.3 * 240 ** (2 / 3)), np.arange(240) + 0.5
    cosines = np.sqrt(2 / 240) * np.cos(np.pi * np.arange(1, count + 1)[:, None] * days / 240)
    error = np.sqrt(np.mean((cosines @ GAPS) ** 2) / 239)
    row = one(FRAME.mleval.compare(*MODELS, metric="bias", time="day"))
    assert (row["low"], row["high"]) == close(stats.t.interval(0.95, count, GAPS.mean(), error))


def test_time_is_the_columns_order_and_not_the_rows():
    dated = FRAME.with_columns(day=pl.date(2020, 1, 1) + pl.duration(days="day"))
    same(
        dated.sample(fraction=1, shuffle=True, seed=0).mleval.compare(
            *MODELS, metric="mse", time="day"
        ),
        FRAME.mleval.compare(*MODELS, metric="mse", time="day"),
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Float64, pl.Int64])
def test_a_clusters_type_does_not_matter(dtype):
    ids = (pl.col("shop") * 10**12 - 5).cast(pl.String).cast(dtype)
    options = {"score": "p", "by": "g"}
    same(*(FRAME.mleval.evaluate("y", "roc_auc", cluster=own, **options) for own in (ids, "shop")))


def test_accuracy_is_tested_row_by_row_against_the_commonest_class():
    cells = pl.DataFrame({"y": [1, 0, 1, 0], "flag": [1, 1, 0, 0], "n": [16, 8, 10, 44]})
    row = one(cells.mleval.confusion("y", "flag", count="n"))
    assert row["accuracy_p_value"] == close(stats.binomtest(16, 24, alternative="greater").pvalue)


@pytest.mark.parametrize(
    "design",
    [
        "100 rows, 5% positive",
        "10 classes, 200 rows, accuracy 0.95",
        "20 clusters of 5",
        "500 rows, weights of log-SD 2",
        "365 days, autocorrelation 0.8",
    ],
)
def test_a_slice_of_the_simulation(design, monkeypatch):
    monkeypatch.setattr(simulation, "POPULATION", 60_000)
    rates = list(simulation.run(design, 120))
    assert len(rates) > 20
    assert [rate for rate in rates if rate.is_clearly_wrong()] == []


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_sweep_in_pieces_equals_the_whole(monkeypatch, decimals):
    frame = scored(500, decimals=decimals)
    monkeypatch.setattr(row_sweeps, "_PIECE", 37)
    two = pl.concat([frame, frame.with_columns(g=None)]).mleval
    grouped = two.compare(
        "y", ["p", "q"], metric="gini", weight="w", by=pl.col("g").is_null(), adjust="none"
    )
    same(frame.mleval.compare("y", ["p", "q"], metric="gini", weight="w"), grouped.drop("g")[0])
