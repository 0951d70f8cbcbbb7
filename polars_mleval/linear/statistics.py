"""A fit's statistics, with one row per group."""

import numpy as np
import polars as pl

from polars_mleval.inference.likelihood import information_criteria, least_squares_statistics
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance, Test
from polars_mleval.linear.estimates import Columns, Reasons, keyed, noted
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.hypotheses import test_of_columns
from polars_mleval.linear.likelihood import log_likelihood, null_deviance


def linear_statistics(
    fitted: Fitted, covariance: Covariance, log_weights: Array
) -> tuple[pl.DataFrame, Test]:
    """The statistics, and the test of all terms together."""
    solution, design = fitted.solution, fitted.data.design
    explained = (solution.effects[:, design.intercept :] ** 2).sum(axis=1)
    r2 = np.where(solution.sst > 0, explained / (explained + solution.sse), np.nan)
    fit = least_squares_statistics(
        solution.sse, r2, fitted.n, solution.rank, log_weights, intercept=design.intercept
    )
    overall = test_of_columns(fitted, covariance, design.term_of >= 0)
    columns = {
        "rse": fit.pop("rse"),
        "r2": r2,
        "adj_r2": fit.pop("adj_r2"),
        "f_statistic": overall.statistic,
        "f_p_value": overall.p_value,
        "df_model": overall.df,
        "df_residual": fitted.df_residual,
        **fit,
    }
    reasons = [
        (solution.sst == 0, "no R²: the response is constant"),
        (np.full(len(r2), not design.intercept), "R² is uncentred, as the model has no intercept"),
    ]
    return _table(fitted, covariance, overall, columns, reasons), overall


def generalized_statistics(fitted: Fitted, covariance: Covariance) -> tuple[pl.DataFrame, Test]:
    """The statistics, and the test of all terms together."""
    family, design, spread = fitted.family, fitted.data.design, covariance.dispersion
    null, df = null_deviance(fitted), fitted.solution.rank - design.intercept
    overall = Test.of((null - fitted.deviance) / spread.scale, df, covariance.df)
    if covariance.is_robust.any():
        wald = test_of_columns(fitted, covariance, design.term_of >= 0)
        overall = wald.where(covariance.is_robust, overall)
    columns = {
        "deviance": fitted.deviance,
        "df_residual": fitted.df_residual,
        "null_deviance": null,
        "df_null": fitted.n - design.intercept,
        "dispersion": spread.pearson,
    }
    reasons = [
        (spread.is_excessive & covariance.is_robust, "overdispersed, which the errors allow for"),
        (
            covariance.is_for_dispersion & ~spread.is_excessive,
            "the errors are robust, as the dispersion may well exceed 1",
        ),
        (covariance.is_too_small, "overdispersed, so these classical errors are too small"),
    ]
    if fitted.theta is not None:
        columns["theta"] = fitted.theta
        reasons.append((np.isinf(fitted.theta), "no theta: the counts vary no more than Poisson's"))
    parameters = fitted.solution.rank + family.estimates_dispersion + family.estimates_theta
    columns |= {"statistic": overall.statistic, "p_value": overall.p_value}
    columns |= information_criteria(log_likelihood(fitted), fitted.n, parameters)
    everywhere = np.ones(len(df), bool)
    if family.outcome is None:
        reasons.append((everywhere, "no AIC: a quasi family has no likelihood"))
    elif "weight" in fitted.data.reader.inputs:
        columns["aic"] = columns["bic"] = np.full(len(df), np.nan)
        reasons.append((everywhere, "no AIC: it would change with the scale of the weights"))
    return _table(fitted, covariance, overall, columns, reasons), overall


def _table(
    fitted: Fitted, covariance: Covariance, overall: Test, columns: dict[str, Array], more: Reasons
) -> pl.DataFrame:
    table: Columns = {"n": fitted.n, "n_missing": fitted.n_missing}
    if covariance.clusters is not None:
        table["n_clusters"] = covariance.clusters
    values = np.array(list(columns.values()), float)
    values[~(np.isfinite(values) & fitted.exists)] = np.nan
    table |= dict(zip(columns, values, strict=True))
    has_errors = np.isfinite(covariance.middle).all(axis=(1, 2))
    untested = covariance.is_robust & has_errors & (overall.df > 0) & np.isnan(overall.p_value)
    reasons = [
        ((fitted.df_residual == 0) & ~has_errors, "no standard errors: as many terms as rows"),
        (covariance.dispersion.scale == 0, "no tests: the fit is exact"),
        (untested, "no test of all terms: too few clusters or rows bear on them"),
        *more,
    ]
    return keyed(fitted, {**table, "note": _notes(fitted, covariance, reasons)})


def _notes(fitted: Fitted, covariance: Covariance, more: Reasons) -> pl.Series:
    solution, displaced = fitted.solution, fitted.estimates.displaced
    assert displaced is not None
    moved = displaced.any(axis=1), "a level does not occur, so this group is coded without it"
    reasons = [(applies & fitted.exists, why) for applies, why in [moved, *more]]
    reasons = [*fitted.failures, *covariance.caveats, *reasons]
    general = noted(len(fitted.n), reasons)
    group, term = np.nonzero(solution.aliased & ~displaced & fitted.exists[:, None])
    if not len(group):
        return general
    aliased = pl.DataFrame({"group": group, "term": pl.Series(fitted.data.design.names)[term]})
    named = aliased.group_by("group").agg(
        "aliased: " + pl.col("term").str.join(", ").alias("named")
    )
    both = pl.DataFrame({"group": np.arange(len(general)), "general": general})
    both = both.join(named, "group", "left", maintain_order="left").drop("group")
    joined = pl.concat_str(pl.all(), separator="; ", ignore_nulls=True)
    return both.select(joined.replace("", None)).to_series()
