"""Odd scores, several classes and rare ones, against scikit-learn and statsmodels."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics as sk

import polars_mleval as ml
from tests.support import CLASS_SCORES, CLASSES, close, multiclass, scored, value

RARE = scored(8000, 1, prevalence=0.02, decimals=12)


@pytest.mark.parametrize(
    ("ours", "theirs", "other"),
    [
        (ml.f1, sk.f1_score, "label"),
        (ml.mcc, sk.matthews_corrcoef, "label"),
        (ml.roc_auc, sk.roc_auc_score, "p"),
        (ml.partial_auc, partial(sk.roc_auc_score, max_fpr=0.1), "p"),
        (ml.average_precision, sk.average_precision_score, "p"),
        (ml.log_loss, sk.log_loss, "p"),
    ],
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_many_rows_with_a_rare_class(ours, theirs, other, weight):
    expected = theirs(RARE["y"], RARE[other], sample_weight=weight and RARE[weight].to_numpy())
    assert value(RARE, ours("y", other, weight=weight)) == close(expected)


@pytest.mark.parametrize(
    "scores",
    [
        lambda x: x,
        lambda x: x.round(1),
        lambda x: -np.abs(x),
        lambda x: x.astype(np.float32),
        lambda x: (x * 3).astype(np.int8),
        lambda x: x * 10.0 ** np.linspace(-300, 300, len(x)),
        lambda x: np.where(np.abs(x) < 0.5, x * 0, x),
        lambda x: np.where(np.abs(x) > 1.5, x * np.inf, x),
    ],
    ids=["signed", "tied", "negative", "float32", "int8", "vast", "signed zeros", "infinite"],
)
@pytest.mark.parametrize("n", [500, 300_000])
def test_any_scores_rank(scores, n):
    generator = np.random.default_rng(0)
    y = generator.random(n) < 0.3
    frame = pl.DataFrame({"y": y, "s": scores(generator.normal(size=n) + y / 2)})
    ranks = stats.rankdata(frame["s"].to_numpy())
    assert value(frame, ml.roc_auc("y", "s")) == close(sk.roc_auc_score(y, ranks))
    curve = frame.mleval.roc("y", "s")
    assert curve["threshold"][1:].to_list() == np.unique(frame["s"])[::-1].tolist()
    expected = sk.roc_curve(y, ranks, drop_intermediate=False)
    np.testing.assert_allclose(1 - curve["specificity"], expected[0], atol=1e-12)
    np.testing.assert_allclose(curve["sensitivity"], expected[1], atol=1e-12)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_averages(average, weight):
    frame = multiclass()
    theirs = {"average": average, "sample_weight": weight and frame[weight].to_numpy()}
    ours = {"average": average, "weight": weight}
    expected = sk.precision_recall_fscore_support(frame["y"], frame["label"], **theirs)
    found = [value(frame, f("y", "label", **ours)) for f in (ml.precision, ml.recall, ml.f1)]
    assert found == close(list(expected[:3]))
    indicators = frame["y"].to_numpy()[:, None] == np.array(CLASSES)
    chances = frame.select(CLASS_SCORES.values()).to_numpy()
    for metric, reference in [
        (ml.roc_auc, sk.roc_auc_score),
        (ml.average_precision, sk.average_precision_score),
    ]:
        expected = reference(indicators, chances, **theirs)
        assert value(frame, metric("y", CLASS_SCORES, **ours)) == close(expected)


@pytest.mark.parametrize("weight", [None, "w"])
def test_whole_table_of_several_classes(weight):
    frame = multiclass().cast({"y": pl.Enum(CLASSES), "label": pl.Enum(CLASSES)})
    y, label = (frame[name].cast(pl.String).to_numpy() for name in ("y", "label"))
    chances = frame.select(CLASS_SCORES.values()).to_numpy()
    shuffled = dict(reversed(CLASS_SCORES.items()))
    for ours, theirs, other in [
        (ml.accuracy, sk.accuracy_score, label),
        (ml.balanced_accuracy, sk.balanced_accuracy_score, label),
        (ml.mcc, sk.matthews_corrcoef, label),
        (ml.kappa, sk.cohen_kappa_score, label),
        (
            partial(ml.kappa, weighting="linear"),
            partial(sk.cohen_kappa_score, weights="linear"),
            label,
        ),
        (
            partial(ml.kappa, weighting="quadratic"),
            partial(sk.cohen_kappa_score, weights="quadratic"),
            label,
        ),
        (ml.log_loss, sk.log_loss, chances),
        (ml.brier, sk.brier_score_loss, chances),
    ]:
        expected = theirs(y, other, sample_weight=weight and frame[weight].to_numpy())
        column = "label" if other is label else shuffled
        assert value(frame, ours("y", column, weight=weight)) == close(expected)


def test_hand_till():
    frame = multiclass()
    expected = sk.roc_auc_score(frame["y"], frame.select(CLASS_SCORES.values()), multi_class="ovo")
    assert value(frame, ml.roc_auc("y", CLASS_SCORES, average="hand_till")) == close(expected)


def test_calibration_slope_and_intercept_are_logistic_regressions():
    frame = scored()
    y, logit = frame["y"].to_numpy() * 1.0, np.log(frame["p"] / (1 - frame["p"])).to_numpy()
    family = sm.families.Binomial()
    slope = sm.GLM(y, sm.add_constant(logit), family).fit(tol=1e-14)
    intercept = sm.GLM(y, np.ones(len(y)), family, offset=logit).fit(tol=1e-14)
    found = frame.mleval.evaluate("y", ["calibration_slope", "calibration_intercept"], score="p")
    for row, fit in zip(
        found.select("estimate", "low", "high").rows(), [slope, intercept], strict=True
    ):
        assert list(row) == close([fit.params[-1], *fit.conf_int()[-1]], 1e-7)


def test_expected_calibration_error_by_hand():
    frame = pl.DataFrame({"y": [0, 1, 1, 1, 0], "p": [0.1, 0.5, 0.6, 0.9, 1.0]})
    # The bins are [0, .5] and (.5, 1]: |1 - .6| + |2 - 2.5|, over five rows.
    assert value(frame, ml.ece("y", "p", bins=2)) == close(0.18)
