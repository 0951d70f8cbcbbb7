"""Tests of whole terms: each after all the terms that do not contain it (type II)."""

from dataclasses import replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.design import Design
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance, Test
from polars_mleval.linear.estimates import keyed, notes_of, tiled
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.likelihood import smaller_fit
from polars_mleval.linear.stacks import orthonormal

TestKind: TypeAlias = Literal["auto", "wald"]


def test_of_columns(fitted: Fitted, covariance: Covariance, columns: Array) -> Test:
    """Wald's test that these columns add nothing to the ones before them."""
    basis = np.eye(len(columns))[columns] * ~fitted.solution.aliased[:, columns, None]
    return covariance.test(basis, fitted.solution.effects)


def stacked(tests: list[Test], fitted: Fitted) -> Test:
    """The tests side by side: one row per group, and one column per test."""
    values = np.array(tests, float).reshape(len(tests), len(Test._fields), len(fitted.n))
    return Test(*map(fitted.where_fitted, values.transpose(1, 2, 0)))


def of_terms(fitted: Fitted, covariance: Covariance, kind: TestKind) -> Test:
    tests = _wald_tests(fitted, covariance)
    if kind == "auto" and not fitted.is_linear and not covariance.is_robust.all():
        pairs = zip(tests, _likelihood_ratio_tests(fitted, covariance), strict=True)
        tests = [wald.where(covariance.is_robust, ratio) for wald, ratio in pairs]
    return stacked(tests, fitted)


def term_table(fitted: Fitted, tests: Test) -> pl.DataFrame:
    names = fitted.data.design.term_names
    reasons = [
        (tests.df == 0, "no test: the other terms determine it"),
        ((tests.df > 0) & np.isnan(tests.p_value), "no test: too few clusters or rows bear on it"),
    ]
    columns = {"term": tiled(names, len(fitted.n)), **tests._asdict()}
    return keyed(fitted, {**columns, "note": notes_of(fitted, tests.df.shape, reasons)}, len(names))


def _own_and_containing(design: Design, term: int) -> tuple[Array, Array]:
    """Which coefficients are the term's, and which belong to the terms that contain it."""
    own = set(design.terms[term])
    larger = [index for index, other in enumerate(design.terms) if own < set(other)]
    return design.term_of == term, np.isin(design.term_of, larger)


def _likelihood_ratio_tests(fitted: Fitted, covariance: Covariance) -> list[Test]:
    design, held = fitted.data.design, replace(fitted, data=fitted.data.holding())

    @cache
    def without(dropped: tuple[bool, ...]) -> tuple[Array, Array]:
        return smaller_fit(held, ~np.array(dropped)[design.intercept :])

    tests = []
    for term in range(len(design.terms)):
        own, containing = _own_and_containing(design, term)
        deviance, rank = without(tuple(containing))
        worse, lower = without(tuple(containing | own))
        change = (worse - deviance) / covariance.dispersion.scale
        tests.append(Test.of(change, rank - lower, covariance.df))
    return tests


def _wald_tests(fitted: Fitted, covariance: Covariance) -> list[Test]:
    design, solution, tests = fitted.data.design, fitted.solution, []
    errors, df = covariance.errors(solution.whitening)
    squares, is_full_rank = (solution.coefficients / errors) ** 2, not solution.aliased.any()
    for term in range(len(design.terms)):
        own, containing = _own_and_containing(design, term)
        if is_full_rank and own.sum() == 1 and not containing.any():
            tests.append(Test.of(squares[:, own][:, 0], np.ones(len(df)), df[:, own][:, 0]))
            continue
        basis, rank = _added_by(fitted, own | containing)
        if containing.any():
            larger, larger_rank = _added_by(fitted, containing)
            weighted = larger @ _metric(covariance, rank)
            basis = basis - basis @ weighted.mT @ np.linalg.pinv(larger @ weighted.mT) @ larger
            basis = orthonormal(basis, rank - larger_rank)[:, : own.sum()]
        tests.append(covariance.test(basis, solution.effects))
    return tests


def _added_by(fitted: Fitted, columns: Array) -> tuple[Array, Array]:
    """Orthonormal directions for what these columns add to all the others, and their number."""
    solution = fitted.solution
    scale = np.where(solution.scale > 0, solution.scale, 1)
    rows = solution.whitening[:, columns] * scale[:, columns, None]
    rank = (~solution.aliased[:, columns]).sum(axis=1)
    if (others := solution.aliased.any(axis=0) & ~columns).any() and columns.any():
        # Another term's aliased column would take the place of those that it is made of.
        parts = solution.dependence[:, columns][:, :, others]
        parts = parts * scale[:, columns, None] / scale[:, None, others]
        vectors, sizes, _ = np.linalg.svd(parts, full_matrices=False)
        is_real = sizes > fitted.estimates.tolerance
        vectors *= is_real[:, None]
        rows, rank = rows - vectors @ (vectors.mT @ rows), rank - is_real.sum(axis=1)
    return orthonormal(rows, rank), rank


def _metric(covariance: Covariance, rank: Array) -> Array:
    """The covariance under which a term is set apart from those that contain it.

    A plain sandwich serves, as in car::Anova. Where few units may dominate, it is too unsteady.
    """
    identity = np.eye(covariance.middle.shape[1])
    is_steady = covariance.is_robust & (covariance.units is None) & (covariance.df >= rank)
    return np.where(is_steady[:, None, None], np.nan_to_num(covariance.middle), identity)
