"""`lm` and `glm`."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.options import Label, check_confidence
from polars_mleval.linear import estimates
from polars_mleval.linear.covariance import Covariance, Test, Vcov, covariance
from polars_mleval.linear.families import GAUSSIAN
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.fitting import reweighted
from polars_mleval.linear.least_squares import least_squares
from polars_mleval.linear.model_data import (
    check_vcov,
    family_of,
    model_data,
    require_fit,
    with_prior_weights,
)
from polars_mleval.linear.result import LinearModel as LinearModel
from polars_mleval.linear.statistics import generalized_statistics, linear_statistics
from polars_mleval.linear.theta import with_theta


@with_shared_parameters
def lm(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    *,
    by: IntoColumns = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    vcov: Vcov | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> LinearModel:
    """Fit a linear model by least squares, as R's `lm`. A LazyFrame is streamed.

    Rows with a null in a column that the model uses are left out, and counted in `n_missing`.

    Parameters
    ----------
    formula : str
        The model as R writes it, such as "y ~ x + log(z) * g". Its terms are run as Python code,
        so take a formula only from people whom you trust.
    vcov : {"classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2"}, optional
        The kind of standard errors. By default they are "CR2" with `cluster`, robust with `weight`,
        and otherwise classical. "classical" reads `weight` as R does, as the inverse of each row's
        variance. "HC0" to "HC3" are those of sandwich's `vcovHC`, and "CR1" that of `vcovCL`.
    frame, by, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    LinearModel
        With `coefficients` and `statistics`. It prints as a summary.

    Examples
    --------
    >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ . - Province")
    >>> model.statistics.select(pl.col("rse", "adj_r2", "aic").round(3)).row(0)
    (7.165, 0.671, 326.072)
    """
    check_confidence(confidence)
    check_vcov(vcov, cluster)
    with np.errstate(all="ignore"):
        data = model_data(frame, formula, by, GAUSSIAN, weight=weight, count=count, cluster=cluster)
        fitted, log_weights = least_squares(data.holding())
        require_fit(fitted)
        errors = covariance(fitted, vcov)
        statistics, overall = linear_statistics(fitted, errors, log_weights)
        return _model(fitted, errors, statistics, overall, confidence)


@with_shared_parameters
def glm(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    family: Literal[
        "binomial",
        "quasibinomial",
        "poisson",
        "quasipoisson",
        "negative_binomial",
        "gamma",
        "gaussian",
    ] = "binomial",
    *,
    link: Literal["logit", "probit", "cloglog", "log", "identity", "sqrt", "inverse"] | None = None,
    by: IntoColumns = None,
    positive: Label | None = None,
    offset: IntoColumn | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    vcov: Vcov | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> LinearModel:
    """Fit a generalised linear model, as R's `glm` and MASS's `glm.nb`.

    Rows with a null in a column that the model uses are left out, and counted in `n_missing`.
    Separation or a failure to converge is an error; with `by`, that group gets nulls and a note.

    Parameters
    ----------
    formula : str
        The model as R writes it; see `lm`. A binomial response is labels, `cbind(successes,
        failures)`, or shares with their numbers of trials as `weight`.
    family : str, default "binomial"
        Also "quasibinomial", "poisson", "quasipoisson", "negative_binomial", "gamma" or "gaussian".
    link : str, optional
        The first of each list is the default. For shares: "logit", "probit", "cloglog", "log" or
        "identity". For counts: "log", "identity" or "sqrt". For "gamma": "inverse", "log" or
        "identity". For "gaussian": "identity", "log" or "inverse".
    offset : str or Expr, optional
        A known part of the linear predictor, such as `pl.col("exposure").log()`.
    vcov : {"classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2"}, optional
        The kind of standard errors. By default they are "CR2" with `cluster`; robust with a
        `weight` that is not a number of trials, or if the data are overdispersed; and otherwise
        classical. "classical" always gives R's values, and the others those of sandwich.
    frame, by, positive, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    LinearModel
        With `coefficients` and `statistics`. It prints as a summary.

    Examples
    --------
    >>> model = ml.datasets.pima().mleval.glm("diabetes ~ glucose + mass", positive="pos")
    >>> model.coefficients["odds_ratio"].round(3).to_list()[1:]
    [1.042, 1.074]
    """
    check_confidence(confidence)
    check_vcov(vcov, cluster)
    chosen = family_of(family, link)
    with np.errstate(all="ignore"):
        data = model_data(
            frame,
            formula,
            by,
            chosen,
            positive,
            offset,
            weight=weight,
            count=count,
            cluster=cluster,
        )
        data = with_prior_weights(data, vcov).holding()
        fitted = (with_theta if chosen.estimates_theta else reweighted)(data, chosen)
        require_fit(fitted)
        errors = covariance(fitted, vcov)
        statistics, overall = generalized_statistics(fitted, errors)
        return _model(fitted, errors, statistics, overall, confidence)


def _model(
    fitted: Fitted, errors: Covariance, statistics: pl.DataFrame, overall: Test, confidence: float
) -> LinearModel:
    coefficients = estimates.coefficients(fitted, errors, confidence)
    # The model keeps the user's frame, and lets go of the sorted copy that the passes shared.
    released = replace(fitted, data=replace(fitted.data, held=None))
    return LinearModel(coefficients, statistics, confidence, released, errors, overall)
