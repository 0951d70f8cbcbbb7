"""Least squares from triangular factors, for all groups at once."""

from dataclasses import dataclass, fields

import numpy as np

from polars_mleval.formula.design import Design
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors, triangular

# A column is aliased if the earlier ones leave less than this share of its variation. R's 1e-7
# is of its size and not its variation, and so drops terms that can be estimated.
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays with a row a group. An aliased term has 0 in all of them."""

    coefficients: Array
    aliased: Array
    # The terms whose column is 0 throughout, or is that of the group's own reference level.
    absent: Array
    # R's inverse: a row of the model's matrix times this is uncorrelated, of length² its leverage.
    whitening: Array
    # Column j says how the kept columns make up aliased column j.
    dependence: Array
    # Each column's root mean square.
    scale: Array
    # The square root of the sum of squares that each term explains after the earlier ones.
    effects: Array
    sse: Array
    # The response's sum of squares: about its mean, or without an intercept about 0.
    sst: Array

    @property
    def rank(self) -> Array:
        return np.asarray(np.count_nonzero(~self.aliased, axis=1))

    def where(self, keep: Array, other: "Solution") -> "Solution":
        """This solution for the groups to keep, and the other for the rest."""
        pairs = ((getattr(self, one.name), getattr(other, one.name)) for one in fields(self))
        return Solution(*(np.where(keep, mine.T, theirs.T).T for mine, theirs in pairs))


def solve(factors: Factors, design: Design, displaced: Array | None = None) -> Solution:
    r = factors.about(np.zeros(1))
    variation = np.linalg.norm(factors.r[:, 1:], axis=1)
    if not design.intercept:
        r, variation = triangular(r[:, :, 1:]), variation[:, 1:]
    lengths, size = np.linalg.norm(r, axis=1), r.shape[1] - 1
    # Without an intercept, the second factorisation adds rounding error of its own.
    rounding = design.rounding + (not design.intercept) * 8 * np.finfo(float).eps
    absent = lengths[:, :size] == 0 if displaced is None else displaced | (lengths[:, :size] == 0)
    aliased, made_of = absent.copy(), np.zeros((len(r), size, size))
    for term in range(size):
        left = np.abs(r[:, term, term])
        aliased[:, term] |= left <= _TOLERANCE * variation[:, term]
        doubtful = np.flatnonzero(
            ~aliased[:, term] & (left < 1e4 * rounding.max() * lengths[:, term])
        )
        if len(doubtful):
            # Is what is left no more than the rounding of the values that it comes from?
            parts = np.abs(
                _back_substitute(r[doubtful, :term, :term], r[doubtful, :term, term, None])
            )
            noise = lengths[doubtful, : term + 1] * rounding[: term + 1]
            aliased[doubtful, term] = left[doubtful] <= noise[:, -1] + (
                parts[..., 0] * noise[:, :-1]
            ).sum(axis=1)
        if len(dropped := np.flatnonzero(aliased[:, term])):
            made_of[dropped, :term, term] = r[dropped, :term, term] * ~absent[dropped, term, None]
            _drop(r, dropped, term)
    upper, effects = r[:, :size, :size], r[:, :size, size]
    whitening = _back_substitute(upper, np.eye(size) * ~aliased[:, None, :])
    coefficients = _back_substitute(upper, effects[..., None])[..., 0]
    # Residuals below the rounding of the fitted values are those of an exact fit.
    noise = np.finfo(float).eps * (
        lengths[:, -1] + (np.abs(coefficients) * lengths[:, :-1]).sum(axis=1)
    )
    exact = np.abs(r[:, size, size]) <= noise / 2 + 1e-14 * variation[:, -1]
    constant = variation[:, -1] <= 1e-20 * lengths[:, -1]
    return Solution(
        coefficients,
        aliased,
        absent,
        whitening,
        whitening @ made_of if made_of.any() else made_of,
        lengths[:, :size] / np.sqrt(factors.mass)[:, None],
        effects,
        np.where(exact, 0, r[:, size, size] ** 2),
        np.where(constant, 0, variation[:, -1] ** 2) if design.intercept else lengths[:, -1] ** 2,
    )


def _back_substitute(upper: Array, right: Array) -> Array:
    # On a triangular matrix, elimination has nothing to exchange or eliminate.
    return np.linalg.solve(upper, right)


def _drop(r: Array, groups: Array, term: int) -> None:
    """Take a column out of these groups' fits: rotate its row into the later ones."""
    spare = r[groups, term]
    r[groups, :, term] = r[groups, term] = 0
    r[groups, term, term] = 1
    for row in range(term + 1, r.shape[1]) if spare[:, term + 1 :].any() else ():
        own, other = r[groups, row, row:], spare[:, row:]
        length = np.hypot(own[:, :1], other[:, :1])
        cos, sin = (
            np.where(length > 0, own[:, :1] / length, 1),
            np.where(length > 0, other[:, :1] / length, 0),
        )
        r[groups, row, row:], spare[:, row:] = cos * own + sin * other, cos * other - sin * own
