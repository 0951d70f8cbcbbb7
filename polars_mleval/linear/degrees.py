"""The degrees of freedom of a robust variance, which few clusters or rows may dominate.

For one combination of coefficients they are Satterthwaite's, as Bell and McCaffrey (2002) apply
them. For several they are those of Hotelling's T², as in Pustejovsky and Tipton (2018). All
directions are in whitened coordinates, where the rows' cross-products add up to the identity.
"""

from dataclasses import dataclass

import numpy as np

from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments, grouping
from polars_mleval.kernels.threads import blocks
from polars_mleval.linear.stacks import along, outer_sums

# A leverage this near to 1 is that of a unit which the model fits exactly, whatever its response.
LEVERAGE_OF_ONE = 1 - 1e-8
# No residual shows the variance along such a unit, so an estimate may rest on it only this much.
_MOST_UNSEEN = 0.01
# The terms between clusters are computed only where their arrays stay this small.
_MOST_VALUES = 20_000_000
_MOST_SIDE = 2_500
_VALUES_A_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class Units:
    """The independent units of a sandwich, which are clusters or rows, and how much each matters.

    A heavy unit is held as orthogonal rows with its cross-products. Light units are so many that
    they are only summed, and taken to bear on all directions alike.
    """

    rows: Array
    groups: Segments
    # Where each heavy cluster's rows lie, its largest last; None if each row is a unit.
    clusters: Segments | None
    # For each row, how many units it stands for, and the sampling weight of its unit.
    counts: Array
    weights: Array
    # For each group, over its light units: the sums of h, of weight times h, and of its square.
    light: Array

    @cached_property
    def leverage(self) -> Array:
        return np.asarray(np.einsum("np,np->n", self.rows, self.rows))

    @cached_property
    def _is_seen(self) -> Array:
        return np.asarray(self.leverage < LEVERAGE_OF_ONE)

    @property
    def _light_weight(self) -> Array:
        return np.asarray(self.light[1] / np.where(self.light[0] > 0, self.light[0], 1))

    @property
    def _light_concentration(self) -> Array:
        return np.asarray(self.light[2] / np.where(self.light[1] > 0, self.light[1], 1) ** 2)

    def singly(self, directions: Array) -> Array:
        """For each group and each of its directions."""
        lengths = (directions**2).sum(axis=2)
        squares = along(self.rows, self.groups, directions).T ** 2 * self.counts
        light = np.maximum(lengths - self.groups.sum(squares).T, 0) * self._light_weight[:, None]
        expected = self.groups.sum(squares * self.weights * self._is_seen).T + light
        unit = np.where(expected > 0, expected, np.inf)
        standard = directions / np.sqrt(unit)[..., None]
        df = self._degrees(standard[:, :, None], light / unit, np.ones(len(lengths)))
        unseen = self.groups.sum(squares * ~self._is_seen).T
        return np.where((unseen <= _MOST_UNSEEN * lengths) & (expected > 0), df, np.nan)

    def jointly(self, basis: Array, rank: Array) -> Array:
        """For each group, of the test along its orthonormal rows, of which `rank` are not 0."""
        products = along(self.rows, self.groups, basis) * np.sqrt(self.counts)[:, None]
        light = basis @ basis.mT - outer_sums(products, self.groups)
        light *= self._light_weight[:, None, None]
        seen = products * np.sqrt(self.weights * self._is_seen)[:, None]
        values, vectors = np.linalg.eigh(outer_sums(seen, self.groups) + light)
        is_used = values > 1e-12 * values[:, -1:]
        whitening = (vectors / np.sqrt(np.where(is_used, values, np.inf))[:, None]).mT
        light_share = np.trace(whitening @ light @ whitening.mT, axis1=1, axis2=2)
        df = self._degrees((whitening @ basis)[:, None], light_share[:, None], rank)[:, 0]
        unseen = self.groups.sum((products**2).sum(axis=1) * ~self._is_seen)
        return np.where(unseen <= _MOST_UNSEEN, df, np.nan)

    def roughly(self, directions: Array, group: Array) -> Array:
        """`singly` for very many directions, each of its own group.

        A cluster counts only by its largest row, which is about its mean. If its rows are
        correlated, that is where the variance of a prediction comes from.
        """
        chosen = np.arange(len(self.rows)) if self.clusters is None else self.clusters.lasts
        of_group, concentration = self.groups.keeping(chosen), self._light_concentration
        light = self.light[1] / self.rows.shape[1]
        (order, asking), df = grouping(group, len(self.groups)), np.empty(len(group))
        for index in np.flatnonzero(asking.sizes).tolist():
            kept = chosen[slice(*of_group.offsets[index : index + 2])]
            asked = order[slice(*asking.offsets[index : index + 2])]
            counts, is_seen = self.counts[kept], self._is_seen[kept]
            for block in blocks(len(asked), _VALUES_A_BLOCK // (len(kept) + 1) + 1):
                rows = directions[asked[block]]
                squares = (rows @ self.rows[kept].T) ** 2 / (rows**2).sum(axis=1, keepdims=True)
                shares = squares * (self.weights[kept] * is_seen)
                spread = shares**2 @ counts + concentration[index] * light[index] ** 2
                found = np.maximum((shares @ counts + light[index]) ** 2 / spread - 1, 1)
                df[asked[block]] = np.where(squares @ ~is_seen > _MOST_UNSEEN, np.nan, found)
        return df

    def _degrees(self, tests: Array, light_share: Array, rank: Array) -> Array:
        """`tests` has axes for groups, tests, each test's directions and the coordinates.

        The directions are scaled so that the expected variance along them is the identity.
        """
        groups, count, size, width = tests.shape
        products = along(self.rows, self.groups, tests.reshape(groups, count * size, width))
        products *= np.sqrt(self.weights * self._is_seen)[:, None]
        products = products.reshape(-1, count, size)
        shares = (products**2).sum(axis=2).T
        is_exact = np.zeros(groups, bool)
        if self.clusters is None:
            spread = 2 * self.groups.sum(shares**2 * self.counts).T
        else:
            starts = self.clusters.starts
            of_group = self.groups.keeping(starts)
            spread = 2 * of_group.sum(self.clusters.sum(shares) ** 2).T
            is_exact = (self.groups.sizes > 0) & (self.groups.sizes * width**2 <= _MOST_VALUES)
            is_exact &= size * width <= _MOST_SIDE
            for group in np.flatnonzero(is_exact).tolist():
                rows = slice(*self.groups.offsets[group : group + 2])
                firsts = starts[slice(*of_group.offsets[group : group + 2])] - rows.start
                spread[group] = self._exact_spread(products[rows], rows, firsts)
        spread += 2 * self._light_concentration[:, None] * light_share**2
        df = (rank * (rank + 1))[:, None] / spread
        # The terms between units cost about one degree of freedom.
        return np.asarray(np.where(is_exact[:, None], df, np.maximum(df - 1, 1)))

    def _exact_spread(self, products: Array, rows: slice, firsts: Array) -> Array:
        """For each test, the summed variances of the entries of its estimated covariance."""
        free = np.where(self._is_seen[rows], 1 - self.leverage[rows], 1)
        inflated = self.rows[rows] / np.sqrt(free)[:, None]
        within = np.add.reduceat(products[..., None] * products[:, :, None], firsts)
        reach = np.add.reduceat(products[..., None] * inflated[:, None, None], firsts)
        clusters, count, size, width = reach.shape
        flat = reach.reshape(clusters, count, size * width).transpose(1, 0, 2)
        pairs = (flat.mT @ flat).reshape(count, size, width, size, width)
        between = np.einsum("ksitj,ksitj->k", pairs, pairs + pairs.swapaxes(1, 3))
        return np.asarray(_spread(within) + between - _spread(reach @ reach.mT))


def _spread(matrices: Array) -> Array:
    traces = np.trace(matrices, axis1=2, axis2=3)
    return np.asarray((traces**2 + (matrices**2).sum(axis=(2, 3))).sum(axis=0))
