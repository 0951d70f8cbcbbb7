import numpy as np
import polars as pl
import pytest

from polars_mleval.linear.diagnostics import residual_quantiles
from tests.support import R, close, one, r_data

TOLERANCE = 1e-8
every_model = pytest.mark.parametrize("case", R["models"], ids=lambda case: case["formula"])


def fitted(case, formula=None, lazy=False, **options):
    frame = r_data(case["set"])
    frame, formula = frame.lazy() if lazy else frame, formula or case["formula"]
    options = {"weight": case.get("weight"), "vcov": "classical", **options}
    if "family" not in case:
        return frame.mleval.lm(formula, **options)
    offset = pl.col(case["offset"]).log() if "offset" in case else None
    return frame.mleval.glm(formula, case["family"], offset=offset, **options)


def agree(found, expected):
    assert list(found) == close(np.array(expected, object).ravel().tolist(), TOLERANCE)


@every_model
@pytest.mark.parametrize("lazy", [False, True])
def test_summary(case, lazy):
    model = fitted(case, lazy=lazy)
    for name, expected in case["coefficients"].items():
        agree(model.coefficients[name], expected)
    row = one(model.statistics)
    assert {name: row[name] for name in case["statistics"]} == close(case["statistics"], TOLERANCE)
    assert row["n"] + row["n_missing"] == len(r_data(case["set"]))
    agree(residual_quantiles(model._fitted), case["residual_quantiles"])


@every_model
def test_sandwich(case):
    for vcov, expected in case["robust"].items():
        agree(fitted(case, vcov=vcov).coefficients["std_error"], expected)
    if "cluster" in case:
        clustered = fitted(case, cluster=case["cluster"], vcov="CR1")
        agree(clustered.coefficients["std_error"], case["clustered"])


@every_model
def test_anova_and_vif(case):
    model = fitted(case)
    table = model.anova().filter(pl.col("df") > 0).head(len(case["anova"]["df"]))
    agree(table["df"], case["anova"]["df"])
    agree(table[:, 2], case["anova"]["change"])
    agree(table["p_value"], case["anova"]["p_value"])
    if "nested" in case:
        smaller = fitted(case, case["nested"]["formula"])
        agree(model.anova(smaller)["p_value"], [None, case["nested"]["p_value"]])
    if "vif" in case:
        agree(model.vif()["vif"], case["vif"])


@every_model
def test_diagnostics_and_predictions(case):
    model = fitted(case)
    diagnostics = model.diagnostics().drop_nulls("fitted").head(12)
    for name, expected in case["diagnostics"].items():
        agree(diagnostics[name], expected)
    rows = r_data(case["set"]).drop_nulls().head(6).lazy()
    for kind in {"confidence", "prediction"} & set(case):
        found = model.predict(rows, interval=kind, prefix="_").select("_predicted", "_low", "_high")
        agree(found.collect().to_numpy().ravel(), case[kind])


def test_lda_is_that_of_mass():
    iris = r_data("iris")
    found = iris[20:].mleval.fit("Species ~ .", "lda").predict(iris.gather_every(7))
    agree(found.select("^score_.*$").to_numpy().ravel(), R["lda"])


def test_naive_bayes_is_that_of_e1071():
    frame = r_data("warpbreaks")
    found = frame[5:].mleval.fit("tension ~ breaks + wool", "naive_bayes").predict(frame)
    agree(found.select("^score_.*$").to_numpy().ravel(), R["naive_bayes"])
