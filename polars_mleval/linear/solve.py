"""Least squares from triangular factors, for all groups at once."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.formula.design import Design
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors, triangular

# A column is aliased if the earlier ones leave less than this share of its variation. R's 1e-7
# is of its size and not its variation, and so drops terms that can be estimated.
_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays with one row per group. An aliased term has 0 in all of them but `upper`."""

    coefficients: Array
    aliased: Array
    # The terms whose column is 0 throughout, or is that of the group's own reference level.
    absent: Array
    # R, the triangular factor. An aliased term has the row and column of the identity.
    upper: Array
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
        if keep.all():
            return self
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Solution(*(np.where(keep, mine.T, theirs.T).T for mine, theirs in pairs))

    def after(self, start: Array) -> Array:
        """The coefficients that it reaches as a step from these. Aliased terms hand theirs on."""
        handed_on = (self.dependence @ start[..., None])[..., 0]
        return np.asarray((start + self.coefficients + handed_on) * ~self.aliased)


def solve(factors: Factors, design: Design, displaced: Array | None = None) -> Solution:
    r = factors.about(np.zeros(1))
    variation = np.linalg.norm(factors.r[:, 1:], axis=1)
    if not design.intercept:
        r, variation = triangular(r[:, :, 1:]), variation[:, 1:]
    lengths, size = np.linalg.norm(r, axis=1), r.shape[1] - 1
    # Without an intercept, the second factorisation adds rounding error of its own.
    rounding = design.rounding + (not design.intercept) * 8 * np.finfo(float).eps
    absent = lengths[:, :size] == 0 if displaced is None else displaced | (lengths[:, :size] == 0)
    aliased, made_of = _drop_aliased(r, absent, variation, lengths, rounding)
    upper, effects = r[:, :size, :size], r[:, :size, size]
    sides = np.concatenate([np.eye(size) * ~aliased[:, None, :], effects[..., None]], axis=2)
    solved = _back_substitute(upper, sides)
    whitening, coefficients = solved[..., :-1], solved[..., -1]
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
        upper,
        whitening,
        whitening @ made_of if made_of.any() else made_of,
        lengths[:, :size] / np.sqrt(factors.mass)[:, None],
        effects,
        np.where(exact, 0, r[:, size, size] ** 2),
        np.where(constant, 0, variation[:, -1] ** 2) if design.intercept else lengths[:, -1] ** 2,
    )


def _drop_aliased(
    r: Array, absent: Array, variation: Array, lengths: Array, rounding: Array
) -> tuple[Array, Array]:
    """Take each column that the earlier ones determine out of `r`. Gives those, and their parts."""
    size = absent.shape[1]
    aliased, made_of = absent.copy(), np.zeros((len(r), size, size))
    negligible = _TOLERANCE * variation[:, :size]
    doubt = 1e4 * rounding.max(initial=0) * lengths[:, :size]
    is_suspect = absent | (abs(r.diagonal(0, 1, 2)[:, :size]) <= np.maximum(negligible, doubt))
    # Dropping a column only leaves more of the later ones, so no other can become aliased.
    for term in np.flatnonzero(is_suspect.any(axis=0)).tolist():
        left = np.abs(r[:, term, term])
        aliased[:, term] |= left <= negligible[:, term]
        doubtful = np.flatnonzero(~aliased[:, term] & (left < doubt[:, term]))
        if len(doubtful):
            # Is what is left no more than the rounding of the values that it comes from?
            parts = _back_substitute(r[doubtful, :term, :term], r[doubtful, :term, term, None])
            noise = lengths[doubtful, : term + 1] * rounding[: term + 1]
            inherited = (abs(parts[..., 0]) * noise[:, :-1]).sum(axis=1)
            aliased[doubtful, term] = left[doubtful] <= noise[:, -1] + inherited
        if len(dropped := np.flatnonzero(aliased[:, term])):
            made_of[dropped, :term, term] = r[dropped, :term, term] * ~absent[dropped, term, None]
            _drop(r, dropped, term)
    return aliased, made_of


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
