"""Tests of terms added in turn, and of nested models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance, Test
from polars_mleval.linear.estimates import Columns, keyed, tiled
from polars_mleval.linear.factors import Factors, factorise
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.hypotheses import stacked, test_of_columns
from polars_mleval.linear.likelihood import log_likelihood, smaller_fit
from polars_mleval.linear.solve import solve
from polars_mleval.linear.stacks import orthonormal


def _tests(
    fitted: Fitted, covariance: Covariance, falls: Array, df: Array, robust: list[Test]
) -> dict[str, Array]:
    """The tests of these falls in deviance, or in a group with robust errors those in `robust`."""
    scaled = falls / covariance.dispersion.scale[:, None]
    tests = [Test.of(*pair, covariance.df) for pair in zip(scaled.T, df.T, strict=True)]
    for place, wald in enumerate(robust):
        tests[place] = wald.where(covariance.is_robust, tests[place])
    found, df = stacked(tests, fitted), fitted.where_fitted(df)
    falls = np.where(df > 0, np.maximum(falls, 0), np.nan)
    sizes = {"sum_sq": falls, "mean_sq": falls / df} if fitted.is_linear else {"deviance": falls}
    return {"df": df, **sizes, "statistic": found.statistic, "p_value": found.p_value}


def sequential(fitted: Fitted, covariance: Covariance) -> pl.DataFrame:
    design, solution = fitted.data.design, fitted.solution
    in_term = design.term_of[:, None] == np.arange(len(design.terms))
    residual, last = fitted.where_fitted(fitted.deviance), {"df": fitted.df_residual}
    if fitted.is_linear:
        falls = solution.effects**2 @ in_term
        last |= {"sum_sq": residual, "mean_sq": covariance.dispersion.scale}
    else:
        held, term_of = (
            replace(fitted, data=fitted.data.holding()),
            design.term_of[design.intercept :],
        )
        steps = [smaller_fit(held, term_of < count)[0] for count in range(len(design.terms) + 1)]
        falls = -np.diff(np.column_stack(steps))
        last["deviance"] = residual
    robust = []
    if covariance.is_robust.any():
        robust = [test_of_columns(fitted, covariance, columns) for columns in in_term.T]
    df = (~solution.aliased).astype(float) @ in_term
    blank, names = np.full(len(df), np.nan), [*design.term_names, "Residuals"]
    table = {
        name: np.column_stack([values, last.get(name, blank)])
        for name, values in _tests(fitted, covariance, falls, df, robust).items()
    }
    return keyed(fitted, {"term": tiled(names, len(df)), **table}, len(names))


def nested(models: Sequence[tuple[Fitted, Covariance]]) -> pl.DataFrame:
    """Each model against the next smaller, with the errors of the largest."""
    models = sorted(models, key=lambda model: len(model[0].data.design.names))
    fits, (largest, covariance) = [fitted for fitted, _ in models], models[-1]
    for smaller, larger in pairwise(fits):
        _check_nested(smaller, larger)
    df_residual = np.column_stack([fitted.df_residual for fitted in fits])
    deviance = losses = np.column_stack([fitted.where_fitted(fitted.deviance) for fitted in fits])
    if largest.family.estimates_theta:
        # Each deviance is on the scale of its own theta.
        losses = -2 * np.column_stack([log_likelihood(fitted) for fitted in fits])
    robust = _robust_steps(fits, covariance) if covariance.is_robust.any() else []
    tests = _tests(largest, covariance, -np.diff(losses), -np.diff(df_residual), robust)
    tests.pop("mean_sq", None)
    columns: Columns = {
        "model": tiled([fitted.data.formula.text for fitted in fits], len(deviance)),
        "df_residual": df_residual,
        "rss" if largest.is_linear else "residual_deviance": deviance,
        **{name: np.insert(values, 0, np.nan, axis=1) for name, values in tests.items()},
    }
    return keyed(largest, columns, len(fits))


def _with_both(larger: Fitted, smaller: Fitted) -> tuple[Data, int]:
    """The larger model's data with the smaller one's predictors too, and where these begin."""
    design = larger.data.design
    both = replace(design, predictors=design.predictors + smaller.data.design.predictors)
    return replace(larger.data.with_design(both), held=None), len(design.predictors)


def _robust_steps(fits: Sequence[Fitted], covariance: Covariance) -> list[Test]:
    largest, spans = fits[-1], [_span(fitted, fits[-1]) for fitted in fits]
    tests = []
    for (smaller, before), (larger, after) in pairwise(zip(fits, spans, strict=True)):
        rank = larger.solution.rank - smaller.solution.rank
        added = orthonormal(after - after @ before.mT @ before, rank)[:, : max(rank.max(), 0)]
        tests.append(covariance.test(added, largest.solution.effects))
    return tests


def _span(fitted: Fitted, largest: Fitted) -> Array:
    """Orthonormal rows for a model's columns, in the whitened coordinates of the largest."""
    (data, first), own, whole = _with_both(largest, fitted), fitted.estimates, largest.estimates

    def summarise(batch: Batch) -> Array:
        mine = own.times(batch.values[first:], batch.group, len(batch), own.solution.whitening)
        mine *= (whole.working(batch)[0] * batch.get("count", 1))[:, None]
        theirs = whole.whitened(batch)
        products = np.zeros((len(batch.n_missing), mine.shape[1], theirs.shape[1]))
        for group, (start, stop) in zip(batch.ids, batch.groups.bounds(), strict=True):
            products[group] = mine[start:stop].T @ theirs[start:stop]
        return products

    return orthonormal(np.nan_to_num(data.total(summarise)), fitted.solution.rank)


def _check_nested(smaller: Fitted, larger: Fitted) -> None:
    pair = f"{shown(smaller.data.formula.text)} and {shown(larger.data.formula.text)}"
    kinds = {
        (fitted.family.name, fitted.family.link.name, "cluster" in fitted.data.reader.inputs)
        for fitted in (smaller, larger)
    }
    if len(kinds) > 1 or not same_rows(smaller, larger):
        raise MlevalError(
            f"The models {pair} differ in their rows, response, weights, groups, clusters or "
            "family. If one has nulls in a predictor, drop those rows from both."
        )
    (data, first), estimates = _with_both(larger, smaller), smaller.estimates

    def target(batch: Batch, first: int) -> Array:
        values, coefficients = batch.values[first:], estimates.solution.coefficients
        return estimates.design.combine(values, coefficients, batch.group, len(batch))

    def misfit(data: Data, first: int) -> Array:
        return data.total(
            lambda batch: batch.total(batch.get("count", 1) * (batch.y - target(batch, first)) ** 2)
        )

    if not np.allclose(misfit(smaller.data, 0), misfit(data, first), rtol=1e-6):
        raise MlevalError(f"The models {pair} differ in their rows or their response.")
    # Nested means that the larger model can reproduce the smaller one's fit exactly.
    both = data.design
    factors = data.fold(
        lambda batch: factorise(both, batch, target(batch, first), None),
        lambda *parts: Factors.merged(parts),
    )
    size = (factors.about(np.zeros(1))[:, :, -1] ** 2).sum(axis=1)
    left = solve(factors, both)
    if ((left.sse > 1e-14 * left.sst + 1e-26 * size) & smaller.exists & larger.exists).any():
        raise MlevalError(f"The models {pair} are not nested. Compare their AIC instead.")


def same_rows(first: Fitted, second: Fitted) -> bool:
    """Whether two fits are of the same data and kind of outcome, so that likelihoods compare."""
    if first.family.outcome != second.family.outcome or len(first.n) != len(second.n):
        return False
    return np.allclose(_fingerprint(first.data), _fingerprint(second.data), rtol=1e-10, atol=0)


def _fingerprint(data: Data) -> Array:
    """Sums that two fits share if they have the same rows."""

    def summarise(batch: Batch) -> Array:
        mass, size = batch.get("mass", 1), np.abs(batch.y)
        sums = [batch.get("count", 1), mass, mass * size, mass * size**2]
        sums.append(np.abs(batch.get("offset", 0)))
        return np.array([batch.total(values) for values in sums])

    return data.total(summarise)
