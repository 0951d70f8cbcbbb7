"""Every registered metric against a value from elsewhere. A metric without one fails."""

import json
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import polars_mleval as ml
from tests.metrics.cases import every_case, sample
from tests.support import close, value

# From utilsforecast and pytrec_eval, by make_peer_results.py.
PEERS = json.loads(Path(__file__).with_name("peer_results.json").read_text("utf-8"))
# Whole weights, so that a reference without weights can take repeated rows.
FRAME = sample(240).with_columns(w="times")


def unweighted(function):
    def weighted(*columns, sample_weight):
        return function(*(np.repeat(own, sample_weight, axis=0) for own in columns))

    return weighted


def mean_of(function):
    return lambda *columns, sample_weight: np.average(function(*columns), weights=sample_weight)


def complement(function):
    return lambda *columns, **options: 1 - function(*columns, **options)


def logistic(y, p, *, slope):
    y, logit, family = y * 1.0, special.logit(p), sm.families.Binomial()
    if slope:
        return sm.GLM(y, sm.add_constant(logit), family).fit(tol=1e-14).params[1]
    return sm.GLM(y, np.ones(len(y)), family, offset=logit).fit(tol=1e-14).params[0]


def binned_gap(y, p):
    bins = np.digitize(p, np.arange(1, 10) / 10, right=True)
    return np.abs(np.bincount(bins, y - p)).sum() / len(y)


def winkler(y, low, high):
    """The two bounds' pinball losses, by Gneiting and Raftery's identity."""
    losses = [sk.mean_pinball_loss(y, own, alpha=q) for own, q in [(low, 0.1), (high, 0.9)]]
    return sum(losses) / 0.1


def in_top_two(grade, p, label):
    """scikit-learn's, which breaks ties by position, over all the orders of the classes."""
    scores = np.column_stack([p, label, np.full(len(p), 0.5)])
    return np.mean(
        [
            sk.top_k_accuracy_score(np.argsort(order)[grade], scores[:, order], k=2)
            for order in permutations(range(3))
        ]
    )


def over_orders(function):
    """The mean over queries, and over all the orders of documents that the scores allow."""

    def mean(grade, score, *, sample_weight):
        values, weights = [], []
        for start in range(0, len(grade), 4):
            if grade[start : start + 4].any():
                orders = map(list, permutations(range(start, start + 4)))
                allowed = [order for order in orders if (np.diff(score[order]) <= 0).all()]
                values.append(np.mean([function(grade[order]) for order in allowed]))
                weights.append(sample_weight[start])
        return np.average(values, weights=weights)

    return mean


def precisions(grades):
    """At each of the first two places that holds a relevant document."""
    return [(grades[: at + 1] > 0).mean() for at in range(2) if grades[at]]


specificity = partial(sk.recall_score, pos_label=False)
ratios = sk.class_likelihood_ratios
REFERENCES = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "sensitivity": sk.recall_score,
    "recall": sk.recall_score,
    "specificity": specificity,
    "false_positive_rate": complement(specificity),
    "false_negative_rate": complement(sk.recall_score),
    "positive_likelihood_ratio": lambda *columns, **options: ratios(*columns, **options)[0],
    "negative_likelihood_ratio": lambda *columns, **options: ratios(*columns, **options)[1],
    "selection_rate": mean_of(lambda y, label: label),
    "precision": sk.precision_score,
    "npv": partial(sk.precision_score, pos_label=False),
    "f1": sk.f1_score,
    "fbeta": partial(sk.fbeta_score, beta=2),
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
    "kappa_linear": partial(sk.cohen_kappa_score, weights="linear"),
    "kappa_quadratic": partial(sk.cohen_kappa_score, weights="quadratic"),
    "roc_auc": sk.roc_auc_score,
    "partial_auc": partial(sk.roc_auc_score, max_fpr=0.28),
    "gini": unweighted(lambda y, p: stats.somersd(y, p).statistic),
    "ks": unweighted(lambda y, p: stats.ks_2samp(p[y], p[~y]).statistic),
    "average_precision": sk.average_precision_score,
    "top_k_accuracy": unweighted(in_top_two),
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "ece": unweighted(binned_gap),
    "ici": unweighted(lambda y, p: np.abs(IsotonicRegression().fit_transform(p, y) - p).mean()),
    "observed_expected": unweighted(lambda y, p: y.sum() / p.sum()),
    "calibration_slope": unweighted(partial(logistic, slope=True)),
    "calibration_intercept": unweighted(partial(logistic, slope=False)),
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "median_ae": unweighted(sk.median_absolute_error),
    "max_error": unweighted(sk.max_error),
    "bias": mean_of(lambda y, guess: guess - y),
    "r2": sk.r2_score,
    "pinball": partial(sk.mean_pinball_loss, alpha=0.9),
    "mape": sk.mean_absolute_percentage_error,
    "wape": unweighted(lambda y, guess: sk.mean_absolute_error(y, guess) / np.abs(y).mean()),
    "smape": mean_of(lambda y, guess: np.abs(y - guess) / ((y + guess) / 2)),
    "rmsle": sk.root_mean_squared_log_error,
    "poisson_deviance": sk.mean_poisson_deviance,
    "gamma_deviance": sk.mean_gamma_deviance,
    "tweedie_deviance": partial(sk.mean_tweedie_deviance, power=1.5),
    "pearson": unweighted(lambda *columns: stats.pearsonr(*columns).statistic),
    "spearman": unweighted(lambda *columns: stats.spearmanr(*columns).statistic),
    "relative_mae": unweighted(
        lambda y, guess, base: sk.mean_absolute_error(y, guess) / sk.mean_absolute_error(y, base)
    ),
    "mase": mean_of(lambda y, guess, scale: np.abs(y - guess) / scale),
    "coverage": mean_of(lambda y, low, high: (low <= y) & (y <= high)),
    "interval_score": unweighted(winkler),
    "ndcg": over_orders(lambda grades: sk.ndcg_score([grades], [[4, 3, 2, 1]], k=2)),
    "mrr": over_orders(lambda grades: next(iter(precisions(grades)), 0)),
    "mean_average_precision": over_orders(lambda grades: sum(precisions(grades)) / sum(grades > 0)),
    "precision_at_k": over_orders(lambda grades: np.mean(grades[:2] > 0)),
    "recall_at_k": over_orders(lambda grades: sum(grades[:2] > 0) / sum(grades > 0)),
}


def columns_of(case):
    prediction = case.prediction
    if isinstance(prediction, dict):
        return [case.truth, prediction[0], prediction[1]]
    further = [own.name for own in case.metric.columns if own.name != "query"]
    return [case.truth, *([prediction] if isinstance(prediction, str) else prediction), *further]


@every_case()
@pytest.mark.parametrize("weight", [None, "w"])
def test_the_value_is_the_references(case, weight):
    frame = FRAME
    if weight:
        # With many ties.
        frame = frame.with_columns(pl.col("amount").round(), (pl.col("p") * 4).ceil() / 5)
    weights = frame[weight].to_numpy() if weight else np.ones(len(frame), int)
    arrays = [frame[name].to_numpy() for name in columns_of(case)]
    expected = REFERENCES[case.metric.name](*arrays, sample_weight=weights)
    assert value(frame, case.expression(weight=weight and pl.col(weight) / 3)) == close(expected)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.01, 1.7, 2, 3])
def test_each_power_of_the_tweedie_deviance(power):
    lowest = {-1: -5, 0: -5, 2: 0.1, 3: 0.1}.get(power, 0)
    frame = FRAME.with_columns((pl.col("amount") - 10).clip(lowest))
    expected = sk.mean_tweedie_deviance(frame["amount"], frame["guess"], power=power)
    assert value(frame, ml.tweedie_deviance("amount", "guess", power=power)) == close(expected)


@pytest.mark.parametrize("least", [0, 0.5, 0.9, 0.999])
def test_each_part_of_the_roc_curve(least):
    expected = sk.roc_auc_score(FRAME["y"], FRAME["p"], max_fpr=1 - least)
    assert value(FRAME, ml.partial_auc("y", "p", min_specificity=least)) == close(expected)


def test_forecast_metrics_are_those_of_utilsforecast():
    history, forecasts = (pl.DataFrame(PEERS[name]) for name in ("history", "forecasts"))
    shuffled = history.sample(fraction=1, shuffle=True, seed=0)
    scales = shuffled.group_by("series").agg(scale=ml.naive_mae("y", time="day", season=3))
    found = (
        forecasts.join(scales, on="series")
        .group_by("series")
        .agg(
            mase=ml.mase("y", "model", scale="scale"),
            rmae=ml.relative_mae("y", "model", baseline="baseline"),
            wape=ml.wape("y", "model"),
            smape=ml.smape("y", "model") / 2,
            coverage=ml.coverage("y", "model-lo-80", "model-hi-80"),
            winkler_score=ml.interval_score("y", "model-lo-80", "model-hi-80", level=0.8),
        )
    )
    found = found.sort("series").drop("series").to_dict(as_series=False)
    assert found == close(PEERS["utilsforecast"])


def test_retrieval_metrics_are_those_of_trec_eval():
    columns, query = ("grade", "score"), {"query": "query"}
    found = pl.DataFrame(PEERS["documents"]).select(
        ndcg=ml.ndcg(*columns, **query),
        ndcg_cut_5=ml.ndcg(*columns, **query, k=5),
        recip_rank=ml.mrr(*columns, **query),
        map=ml.mean_average_precision(*columns, **query),
        map_cut_5=ml.mean_average_precision(*columns, **query, k=5),
        P_10=ml.precision_at_k(*columns, **query),
        recall_5=ml.recall_at_k(*columns, **query, k=5),
    )
    assert found.to_dicts() == [close(PEERS["pytrec_eval"])]
