import polars as pl
from sklearn.metrics import r2_score

from tests.support import close, one, scored


def test_adjusted_r2_by_hand():
    frame = pl.DataFrame({"y": [1, 2, 3, 4, 6], "x": [1, 3, 3, 4, 5]})
    row = one(frame.mleval.regression("y", "x", n_predictors=1))
    assert (row["adj_r2"], row["rse"]) == close((1 - 2 / 14.8 * 4 / 3, (2 / 3) ** 0.5))
    row = one(frame.mleval.regression("y", "x", n_predictors=4))
    assert (row["adj_r2"], row["aic"]) == (None, None)
    assert "too few rows" in row["note"]


def test_a_weighted_fit_has_the_statistics_of_its_lm():
    frame = scored()
    model = frame.mleval.lm("amount ~ guess + p", weight="w")
    row = one(
        model.predict(frame).mleval.regression("amount", "predicted", n_predictors=2, weight="w")
    )
    for name in ("r2", "rse", "adj_r2", "aic", "bic"):
        assert row[name] == close(model.statistics[name].item())


def test_weighted_batches_merge_without_loss():
    frame = scored(400_000).with_columns(pl.col("amount", "guess") + 1e6).sort("amount")
    found = frame.lazy().mleval.regression("amount", "guess", weight="w", by="g").collect()
    expected = [
        r2_score(part["amount"], part["guess"], sample_weight=part["w"])
        for part in frame.sort("g").partition_by("g")
    ]
    assert found["r2"].to_list() == close(expected)
