"""Each interval against an outside reference, or against its formula worked out here."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import polars_mleval as ml
from tests.support import WORKED, close, one, same, scored

BOTH = {"predicted": "label", "score": "p"}


def bounds(result):
    row = one(result)
    return row["low"], row["high"]


def influences(metric, y, prediction, step=1e-6):
    """Numerical derivatives of a scikit-learn metric by each row's weight."""
    moved = [
        [metric(y, prediction, sample_weight=1 + sign * step * row) for row in np.eye(len(y))]
        for sign in (1, -1)
    ]
    return np.subtract(*moved) / 2 / step


def by_class(each, y):
    return sum((each[side] ** 2).sum() * side.sum() / (side.sum() - 1) for side in (y, ~y))


def wilson(share, variance, step, prior, df):
    """statsmodels' interval for as many trials as give this variance, at Student's level."""
    trials = (share * (1 - share) + prior * step) / (variance + prior * step**2)
    alpha = 2 * stats.norm.sf(stats.t.ppf(0.975, df))
    return proportion_confint(share * trials, trials, alpha, method="wilson")


def test_shares_have_exact_intervals():
    pima = ml.datasets.pima_predictions()
    shares = {
        "accuracy": (60, 78),
        "sensitivity": (16, 26),
        "specificity": (44, 52),
        "precision": (16, 24),
        "npv": (44, 54),
        "false_positive_rate": (8, 52),
        "false_negative_rate": (10, 26),
        "selection_rate": (24, 78),
    }
    options = {"predicted": "predicted", "positive": "pos", "confidence": 0.9}
    for name, counts in shares.items():
        found = pima.mleval.evaluate("observed", name, **options)
        assert bounds(found) == close(tuple(stats.binomtest(*counts).proportion_ci(0.9)))
    jaccard = np.array(stats.binomtest(16, 34).proportion_ci(0.9))
    found = pima.mleval.evaluate("observed", "f1", **options)
    assert bounds(found) == close(tuple(2 * jaccard / (1 + jaccard)))


def test_the_auc_has_a_score_interval_on_procs_standard_error():
    pima, expected = ml.datasets.pima_predictions(), WORKED["auc"]
    found = pima.mleval.evaluate("observed", "roc_auc", score="probability", positive="pos")
    assert bounds(found) == close(wilson(expected["auc"], expected["auc_se"] ** 2, 1 / 26, 0.1, 25))


def test_a_perfect_auc_has_an_interval():
    frame = pl.DataFrame({"y": [0] * 30 + [1] * 10, "score": range(40)})
    low, high = bounds(frame.mleval.evaluate("y", "roc_auc", score="score"))
    assert (low, high) == close((10 / (10 + stats.t.ppf(0.975, 9) ** 2), 1))


def test_average_precision_has_a_score_interval_on_its_numerical_derivatives():
    frame = scored(60, decimals=1)
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()
    variance = by_class(influences(metrics.average_precision_score, y, p), y)
    expected = wilson(
        metrics.average_precision_score(y, p), variance, 1 / y.sum(), 0.5, y.sum() - 1
    )
    assert bounds(frame.mleval.evaluate("y", "average_precision", score="p")) == close(
        expected, 1e-6
    )


def test_balanced_accuracy_has_a_score_interval_on_its_numerical_derivatives():
    frame = scored(60)
    y, label = frame["y"].to_numpy(), frame["label"].to_numpy()
    variance = by_class(influences(metrics.balanced_accuracy_score, y, label), y)
    value = metrics.balanced_accuracy_score(y, label)
    expected = wilson(value, variance, 0.5 / y.sum(), 0.5, y.sum() - 1)
    found = frame.mleval.evaluate("y", "balanced_accuracy", predicted="label")
    assert bounds(found) == close(expected, 1e-6)


def test_a_symmetric_mean_with_light_tails_has_students_interval():
    errors = np.linspace(-2, 3, 40)
    frame = pl.DataFrame({"y": 0.0, "guess": errors})
    found = frame.mleval.evaluate("y", "bias", predicted="guess")
    assert bounds(found) == close(tuple(stats.ttest_1samp(errors, 0).confidence_interval()))


def test_a_mean_loss_allows_for_its_tail():
    frame = scored()
    losses = ((frame["guess"] - frame["amount"]) ** 2).to_numpy()
    mean, error = losses.mean(), stats.sem(losses)
    critical = stats.t.ppf(0.975, 2 * 300 / (stats.kurtosis(losses) + 2))
    johnson = stats.skew(losses) / np.sqrt(300) * (2 * critical**2 + 1) / 6
    low, high = mean * np.exp(np.array([-1, 1]) * critical * error / mean)
    expected = low, max(high, mean + (critical + johnson) * error)
    assert bounds(frame.mleval.evaluate("amount", "mse", predicted="guess")) == close(expected)


def test_a_median_has_the_binomial_interval():
    frame = scored()
    expected = stats.quantile_test((frame["guess"] - frame["amount"]).abs()).confidence_interval()
    found = frame.mleval.evaluate("amount", "median_ae", predicted="guess")
    assert bounds(found) == close(tuple(expected))


def test_the_calibration_line_has_the_intervals_of_a_logistic_regression():
    frame = scored()
    y, logit = frame["y"].to_numpy() * 1.0, special.logit(frame["p"].to_numpy())
    family = sm.families.Binomial()
    slope = sm.GLM(y, sm.add_constant(logit), family).fit(tol=1e-12).conf_int()[1]
    offset = sm.GLM(y, np.ones(300), family, offset=logit)
    fitted, robust = offset.fit(tol=1e-12), offset.fit(tol=1e-12, cov_type="HC0")
    error = max(fitted.bse[0], robust.bse[0] * np.sqrt(300 / 299))
    intercept = stats.norm.interval(0.95, fitted.params[0], error)
    for name, expected in {"calibration_slope": slope, "calibration_intercept": intercept}.items():
        assert bounds(frame.mleval.evaluate("y", name, score="p")) == close(tuple(expected), 1e-6)


def test_one_number_has_one_interval():
    for options in [{}, {"weight": "w"}, {"cluster": "customer", "count": "times"}]:
        frame = scored(6000)
        found = frame.mleval.evaluate("y", ["accuracy", "kappa", "roc_auc"], **BOTH, **options)
        row = one(frame.mleval.confusion("y", "label", **options))
        row |= one(frame.mleval.auc("y", "p", **options))
        expected = [
            (row[f"{name}_low"], row[f"{name}_high"]) for name in ("accuracy", "kappa", "auc")
        ]
        assert found.select("low", "high").rows() == close(expected)


def test_a_cluster_of_one_row_is_a_row():
    frame, names = scored().with_row_index("patient"), ["roc_auc", "mcc", "f1", "brier", "ece"]
    clustered = frame.mleval.evaluate("y", names, cluster="patient", **BOTH)
    same(clustered.drop("method"), frame.mleval.evaluate("y", names, **BOTH).drop("method"))


def test_copies_of_a_row_in_one_cluster_add_no_certainty():
    frame, names = scored().with_row_index("patient"), ["roc_auc", "mcc", "accuracy", "brier"]
    copied = pl.concat([frame] * 9).mleval.evaluate("y", names, cluster="patient", **BOTH)
    alone = frame.mleval.evaluate("y", names, **BOTH)
    same(copied.select("low", "high"), alone.select("low", "high"), 2e-3)
    assert copied["method"].str.ends_with(", clustered").all()


def test_the_ks_interval_of_a_useless_score_reaches_zero():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "trial": np.repeat(np.arange(100), 300),
            "y": generator.random(30_000) < 0.5,
            "score": generator.random(30_000),
        }
    )
    found = frame.mleval.evaluate("y", "ks", score="score", by="trial")
    assert (found["low"] == 0).mean() >= 0.9
    assert scored(2000).mleval.evaluate("y", "ks", score="p")["low"].item() > 0.1


def test_one_huge_error_makes_an_interval_doubtful():
    frame = scored().with_columns(wild=pl.col("guess") + 50 * (pl.int_range(pl.len()) == 7))
    assert "doubtful" in one(frame.mleval.evaluate("amount", "rmse", predicted="wild"))["note"]
    assert one(frame.mleval.evaluate("amount", "rmse", predicted="guess"))["note"] is None


@pytest.mark.parametrize("column", ["cluster", "time"])
def test_a_single_unit_gives_no_interval(column):
    row = one(scored().mleval.evaluate("y", "brier", score="p", **{column: pl.lit(1)}))
    assert row["low"] is None
    assert "no interval" in row["note"]
