"""Every number that R gives for the Pima predictions and for swiss."""

import polars as pl
import pytest

import polars_mleval as ml
from polars_mleval.linear.diagnostics import residual_quantiles
from tests.support import WORKED, close, one, value

PIMA = {"truth": "observed", "positive": "pos"}


@pytest.fixture(params=["eager", "lazy"])
def mode(request):
    return pl.DataFrame.lazy if request.param == "lazy" else lambda frame: frame


@pytest.fixture
def pima(mode):
    return mode(ml.datasets.pima_predictions())


@pytest.fixture
def swiss(mode):
    return mode(ml.datasets.swiss())


def picked(row, expected):
    return {name: row[name] for name in expected}


def test_confusion(pima):
    row = one(pima.mleval.confusion(predicted="predicted", **PIMA))
    assert picked(row, WORKED["confusion"]) == close(WORKED["confusion"])
    assert (row["class"], row["n"], row["n_missing"], row["note"]) == ("pos", 78, 0, None)


def test_auc_and_log_loss(pima):
    row = one(pima.mleval.auc(score="probability", method="delong", **PIMA))
    assert picked(row, WORKED["auc"]) == close(WORKED["auc"])
    assert value(pima, ml.log_loss(probability="probability", **PIMA)) == close(WORKED["log_loss"])


def test_roc_and_best_threshold(pima):
    expected = WORKED["roc_midpoints_specificity_at_least_0.6"]
    curve = pima.mleval.roc(score="probability", midpoints=True, **PIMA)
    curve = curve.filter(pl.col("specificity") >= 0.6).lazy().collect().reverse()
    assert curve.height == expected["rows"]
    for name, values in expected["lowest_ten"].items():
        assert curve[name].head(10).to_list() == close(values)
    best = one(pima.mleval.best_threshold(score="probability", midpoints=True, **PIMA))
    assert picked(best, WORKED["best_midpoint"]) == close(WORKED["best_midpoint"])


def test_lm_and_regression(swiss):
    model, expected = swiss.mleval.lm("Fertility ~ . - Province"), WORKED["lm"]
    for name, values in expected["coefficients"].items():
        assert model.coefficients[name].to_list() == close(values)
    statistics = picked(one(model.statistics), expected["statistics"])
    assert statistics == pytest.approx(expected["statistics"], rel=1e-9, abs=0)
    assert residual_quantiles(model._fitted) == close(WORKED["residual_quantiles"])
    row = one(model.predict(swiss).mleval.regression("Fertility", "predicted", n_predictors=5))
    assert picked(row, WORKED["regression"]) == close(WORKED["regression"])
    names = ["rse", "adj_r2", "aic", "bic"]
    assert picked(row, names) == close(picked(expected["statistics"], names))


def test_lm_prints_what_r_prints(swiss):
    text = " ".join(str(swiss.mleval.lm("Fertility ~ . - Province")).split())
    for printed in [
        "-15.2743 -5.2617 0.5032 4.1198 15.3213",
        "(Intercept) 66.91518 10.70604 6.250 1.91e-07 ***",
        "Agriculture -0.17211 0.07030 -2.448 0.01873 *",
        "Infant.Mortality 1.07705 0.38172 2.822 0.00734 **",
        "7.165 on 41 degrees of freedom",
        "R^2 0.7067",
        "Adjusted R^2 0.6710",
        "19.76 on 5 and 41 degrees of freedom",
        "5.594e-10",
        "AIC 326.07 BIC 339.02",
    ]:
        assert printed in text


def test_report_prints_what_caret_prints(pima):
    text = " ".join(str(pima.mleval.classification_report(predicted="predicted", **PIMA)).split())
    for printed in [
        "Predicted class True class neg pos neg 44 8 pos 10 16",
        "Accuracy 0.7692 0.6600 to 0.8571",
        "No information rate 0.6667",
        "0.03295",
        "Kappa 0.4706",
        "(McNemar) 0.81366",
        "Sensitivity 0.6154",
        "Specificity 0.8462",
        "Precision 0.6667",
        "Negative predictive value 0.8148",
        "Prevalence 0.3333",
        "Detection rate 0.2051",
        "Detection prevalence 0.3077",
        "Balanced accuracy 0.7308",
        "The positive class is pos",
    ]:
        assert printed in text


def test_lda_gives_the_pima_predictions(mode):
    pima, expected = mode(ml.datasets.pima()), ml.datasets.pima_predictions()
    train, test = (pima.filter(split=name).drop("split") for name in ("train", "test"))
    found = train.mleval.fit("diabetes ~ .", "lda", positive="pos").predict(test).lazy().collect()
    assert found["score"].to_list() == close(expected["probability"].to_list())
    assert found["predicted"].to_list() == expected["predicted"].to_list()
