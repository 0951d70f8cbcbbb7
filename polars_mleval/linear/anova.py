"""Tests of terms added in turn, and of nested models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.inference.distributions import chi2_p_value, f_p_value
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.estimates import keyed, tiled
from polars_mleval.linear.factors import Factors, factorise
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.fitting import null_deviance, reweighted
from polars_mleval.linear.solve import solve
from polars_mleval.metrics.definition import defined


def _tests(largest: Fitted, change: Array, df: Array) -> dict[str, Array]:
    """Of falls in deviance: F tests against the largest model's error, or chi-squared tests."""
    change = np.where(df > 0, np.maximum(change, 0), np.nan)
    if largest.estimates.family is not None:
        return {"df": df, "deviance": change, "p_value": chi2_p_value(change, df)}
    statistic = defined(change / df / largest.dispersion[:, None])
    p_value = f_p_value(statistic, df, largest.df_residual[:, None])
    return {
        "df": df,
        "sum_sq": change,
        "mean_sq": change / df,
        "statistic": statistic,
        "p_value": p_value,
    }


def sequential(fitted: Fitted) -> pl.DataFrame:
    design, solution, family = fitted.data.design, fitted.solution, fitted.estimates.family
    in_term = (design.term_of[:, None] == np.arange(len(design.terms))).astype(float)
    df = np.where(fitted.exists[:, None], ~solution.aliased @ in_term, np.nan)
    if family is None:
        columns = _tests(fitted, solution.effects**2 @ in_term, df)
        last = {
            "df": fitted.df_residual,
            "sum_sq": fitted.deviance + 0 * fitted.df_residual,
            "mean_sq": fitted.dispersion,
        }
    else:
        data = fitted.data.holding()
        smaller = [
            data.with_design(design.first_terms(count)) for count in range(1, len(design.terms))
        ]
        deviances = [null_deviance(fitted), *(reweighted(one, family).deviance for one in smaller)]
        falls = -np.diff(np.column_stack([*deviances, fitted.deviance]))[:, : len(design.terms)]
        columns = _tests(fitted, falls, df)
        last = {"df": fitted.df_residual, "deviance": fitted.deviance + 0 * fitted.df_residual}
    blank = np.full(len(df), np.nan)
    table = {name: np.column_stack([one, last.get(name, blank)]) for name, one in columns.items()}
    names = [*design.term_names, "Residuals"]
    return keyed(fitted, {"term": tiled(names, len(df)), **table}, len(names))


def nested(fits: Sequence[Fitted]) -> pl.DataFrame:
    """Each model against the next smaller."""
    fits = sorted(fits, key=lambda fitted: len(fitted.data.design.names))
    for smaller, larger in pairwise(fits):
        _check_nested(smaller, larger)
    df_residual = np.column_stack([one.df_residual for one in fits])
    deviance = np.column_stack([one.deviance for one in fits]) + 0 * df_residual
    tests = _tests(
        fits[-1], -np.diff(deviance, prepend=np.nan), -np.diff(df_residual, prepend=np.nan)
    )
    tests.pop("mean_sq", None)
    name = "rss" if fits[0].estimates.family is None else "residual_deviance"
    models = tiled([one.data.formula.text for one in fits], len(deviance))
    return keyed(
        fits[0], {"model": models, "df_residual": df_residual, name: deviance, **tests}, len(fits)
    )


def _check_nested(smaller: Fitted, larger: Fitted) -> None:
    pair = f"{shown(smaller.data.formula.text)} and {shown(larger.data.formula.text)}"
    if not same_rows(smaller, larger):
        raise MlevalError(
            f"The models {pair} differ in their rows, response, weights, groups or family. If "
            "one has nulls in a predictor, drop those rows from both."
        )
    # Nested means that the larger model can reproduce the smaller one's fit exactly.
    reader, design, estimates = smaller.data.reader, larger.data.design, smaller.estimates
    both = replace(design, predictors=design.predictors + reader.design.predictors)
    own = len(design.predictors)

    def target(batch: Batch, first: int) -> Array:
        values, coefficients = batch.values[first:], estimates.solution.coefficients
        return estimates.design.combine(values, coefficients, batch.group, len(batch))

    def misfit(data: Data, first: int) -> Array:
        return data.total(
            lambda one: one.total(one.get("count", 1) * (one.y - target(one, first)) ** 2)
        )

    data = replace(larger.data.with_design(both), held=None)
    if not np.allclose(misfit(smaller.data, 0), misfit(data, own), rtol=1e-6):
        raise MlevalError(f"The models {pair} differ in their rows or their response.")
    factors = data.fold(
        lambda batch: factorise(both, batch, target(batch, own), None),
        lambda *parts: Factors.merged(parts),
    )
    size = (factors.about(np.zeros(1))[:, :, -1] ** 2).sum(axis=1)
    left = solve(factors, both)
    if ((left.sse > 1e-14 * left.sst + 1e-26 * size) & smaller.exists & larger.exists).any():
        raise MlevalError(f"The models {pair} are not nested. Compare their AIC instead.")


def same_rows(first: Fitted, second: Fitted) -> bool:
    """Whether two fits are of the same data and family, so that their likelihoods compare."""
    if first.estimates.family is not second.estimates.family or len(first.n) != len(second.n):
        return False
    return np.allclose(_fingerprint(first.data), _fingerprint(second.data), rtol=1e-10, atol=0)


def _fingerprint(data: Data) -> Array:
    """Sums that two fits share if they have the same rows."""

    def summarise(batch: Batch) -> Array:
        mass, size = 1 if batch.mass is None else batch.mass, np.abs(batch.y)
        sums = [
            batch.get("count", 1),
            mass,
            mass * size,
            mass * size**2,
            np.abs(batch.get("offset", 0)),
        ]
        return np.array([batch.total(values) for values in sums])

    return data.total(summarise)
