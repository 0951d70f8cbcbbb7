"""Intervals and tests for arrays of estimates. NaN in gives NaN out.

statsmodels takes a second to load, so each function here and beside it imports what it uses.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from polars_mleval.kernels.segments import Array

Adjustment: TypeAlias = Literal["holm", "bonferroni", "fdr_bh", "fdr_by", "none"]


class Wald(NamedTuple):
    statistic: Array
    p_value: Array
    low: Array
    high: Array


def wald(estimate: Array, std_error: Array, confidence: float, df: Array | None = None) -> Wald:
    """The t test of 0 and its interval, or the z test without `df`. An error of 0 gives NaN."""
    from statsmodels.stats.contrast import ContrastResults

    shape = np.shape(estimate)
    effect, spread = np.ravel(estimate), np.ravel(np.where(std_error > 0, std_error, np.nan))
    statistic = effect / spread
    if df is None:
        test = ContrastResults(effect=effect, sd=spread, statistic=statistic, distribution="norm")
    else:
        degrees = np.broadcast_to(df, shape).ravel()
        test = ContrastResults(effect=effect, sd=spread, t=statistic, df_denom=degrees)
    low, high = test.conf_int(1 - confidence).T
    return Wald(*(np.reshape(values, shape) for values in (statistic, test.pvalue, low, high)))


def f_p_value(statistic: Array, df_model: Array, df_residual: Array) -> Array:
    from statsmodels.stats.contrast import ContrastResults

    test = ContrastResults(F=statistic, df_num=df_model, df_denom=df_residual)
    return np.reshape(test.pvalue, np.shape(statistic))


def chi2_p_value(statistic: Array, df: Array) -> Array:
    from statsmodels.stats.contrast import ContrastResults

    test = ContrastResults(statistic=statistic, distribution="chi2", df_denom=df)
    return np.reshape(test.pvalue, np.shape(statistic))


def critical_value(confidence: float | Array, df: Array) -> Array:
    """How many standard errors a two-sided interval reaches, by Student's t."""
    from scipy.special import stdtrit

    if np.ndim(confidence) or np.size(df) == 1:
        return np.asarray(stdtrit(df, (1 + confidence) / 2))
    # Small groups repeat the same few sizes, and each quantile costs microseconds.
    distinct, which = np.unique(df, return_inverse=True)
    return np.asarray(stdtrit(distinct, (1 + confidence) / 2)[which])


def exact_interval(hits: Array, trials: Array, confidence: float | Array) -> tuple[Array, Array]:
    """Clopper and Pearson's interval for a share."""
    from statsmodels.stats.proportion import proportion_confint

    known = (trials > 0) & ~np.isnan(hits)
    bounds = np.full((2, len(trials)), np.nan)
    pairs, which = hits[known] + 1j * trials[known], np.arange(known.sum())
    if isinstance(confidence, np.ndarray):
        confidence = confidence[known]
    elif len(pairs) > 1:
        pairs, which = np.unique(pairs, return_inverse=True)
    distinct = proportion_confint(pairs.real, pairs.imag, 1 - confidence, method="beta")
    bounds[:, known] = np.array(distinct)[:, which]
    return bounds[0], bounds[1]


def mcnemar_p_value(above: Array, below: Array) -> Array:
    """From the two counts of disagreement. statsmodels would take one table in each call."""
    # R corrects for continuity only where the two counts differ.
    gap, total = np.maximum(np.abs(above - below) - 1, 0), above + below
    # Small groups repeat the same few statistics, and each p-value costs a microsecond.
    distinct, which = np.unique(gap**2 / np.where(total > 0, total, np.nan), return_inverse=True)
    return chi2_p_value(distinct, np.ones(len(distinct)))[which]


def p_value_above(hits: Array, trials: Array, rate: Array) -> Array:
    """The exact one-sided test that a share exceeds `rate`."""
    from statsmodels.stats.proportion import binom_test

    known = trials > 0
    p_value = np.full(len(trials), np.nan)
    p_value[known] = binom_test(hits[known], trials[known], rate[known], alternative="larger")
    return p_value


def adjusted(p_values: Array, method: Adjustment = "holm") -> Array:
    """P-values adjusted for their number, as if the missing ones were absent."""
    from statsmodels.stats.multitest import multipletests

    result, known = np.array(p_values, dtype=float), ~np.isnan(p_values)
    if method != "none" and known.sum() > 1:
        own = result[known]
        result[known] = _holm(own) if method == "holm" else multipletests(own, method=method)[1]
    return result


def _holm(p_values: Array) -> Array:
    """statsmodels' version collects garbage each time, which takes longer than most queries."""
    order, result = np.argsort(p_values), np.empty(len(p_values))
    result[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(result, 1)
