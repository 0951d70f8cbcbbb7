"""The reduction of a model's rows to a triangular factor, which merges without loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.design import Design
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.numbers import FINITE
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import blocks, threaded

# A group this tall is reduced alone, in blocks; shorter ones are reduced many at a time.
_TALL = 2048
_VALUES_A_BLOCK = 1 << 19
# Cross-products lose as many digits as their condition number has: here at most five of sixteen.
_WORST_CONDITION = 1e5


@dataclass(frozen=True, eq=False)
class Factors:
    """For each group, R of the QR factorisation of [1, X, y] less a shift that is near its mean.

    The shift keeps a large mean from swamping the variation about it.
    """

    shift: Array
    r: Array

    @classmethod
    def empty(cls, groups: int, width: int) -> "Factors":
        return cls(np.zeros((groups, width)), np.zeros((groups, width, width)))

    def __getitem__(self, groups: Array | slice) -> "Factors":
        return Factors(self.shift[groups], self.r[groups])

    @property
    def mass(self) -> Array:
        return self.r[:, 0, 0] ** 2

    @property
    def means(self) -> Array:
        return np.add(self.shift, self.r[:, 0] / self.r[:, :1, 0])

    def about(self, shift: Array) -> Array:
        """R for another shift. Only the first row, which holds the means, differs."""
        r = self.r.copy()
        r[:, 0] += r[:, :1, 0] * (self.shift - shift)
        return r

    @classmethod
    def merged(cls, parts: Sequence["Factors"]) -> "Factors":
        """Group by group, the factor of all the parts' rows."""
        heaviest = np.argmax([part.mass for part in parts], axis=0)
        shift = np.array([part.shift for part in parts])[heaviest, np.arange(len(heaviest))]
        return cls(shift, triangular(np.concatenate([part.about(shift) for part in parts], axis=1)))


def triangular(matrices: Array) -> Array:
    """The square R of each matrix in a stack."""
    *stack, rows, width = matrices.shape
    r = np.zeros((*stack, width, width))
    if rows:
        r[..., : min(rows, width), :] = np.linalg.qr(matrices, mode="r")
    return r


def factorise(design: Design, batch: Batch, y: Array, mass: Array | None) -> Factors:
    """The factors of all groups, empty for those that have no rows in this batch."""
    width, groups = len(design.columns) + 2, batch.groups
    factors = Factors.empty(len(batch.n_missing), width)

    def shifted(rows: slice | Array, shift: Array) -> Array:
        """A row for each column, and a column for each of these rows."""
        own = y[rows]
        values = np.empty((width, len(own)))
        values[0] = 1
        for index, coded in enumerate(design.columns, 1):
            np.subtract(design.column(batch.values, coded, rows), shift[index], out=values[index])
        np.subtract(own, shift[-1], out=values[-1])
        return values

    for index in np.flatnonzero(groups.sizes >= _TALL).tolist():
        start, stop = groups.offsets[index : index + 2].tolist()
        found = _of_tall(shifted, mass, start, stop, width)
        factors.shift[batch.ids[index]], factors.r[batch.ids[index]] = found
    # Groups of like height are padded with zeros to one height.
    heights = np.where(groups.sizes < _TALL, 2 ** np.ceil(np.log2(groups.sizes)), 0).astype(int)
    for height in np.unique(heights[heights > 0]).tolist():
        alike = np.flatnonzero(heights == height)

        def of_short(block: slice, alike: Array = alike, height: int = height) -> None:
            chosen, places = alike[block], np.arange(height)
            rows = groups.starts[chosen, None] + np.minimum(places, groups.sizes[chosen, None] - 1)
            weights = (places < groups.sizes[chosen, None]) * (1.0 if mass is None else mass[rows])
            values = shifted(rows.ravel(), np.zeros(width)).reshape(width, *rows.shape)
            shift = _weighted_means(values, weights)
            values -= shift[..., None]
            values *= np.sqrt(weights)
            factors.shift[batch.ids[chosen]] = shift.T
            factors.r[batch.ids[chosen]] = triangular(values.transpose(1, 2, 0))

        list(threaded(of_short, blocks(len(alike), max(_VALUES_A_BLOCK // (height * width), 1))))
    if not np.isfinite(factors.r).all():
        design.verify(batch.frame)
        FINITE.verify("the response", batch.frame["y"])
        raise MlevalError("The values are too large to square in Float64. Rescale them.")
    return factors


def _weighted_means(values: Array, weights: Array) -> Array:
    means: Array = (values * weights).sum(axis=-1) / weights.sum(axis=-1)
    means[0] = 0
    return means


def _of_tall(
    shifted: Callable[[slice, Array], Array], mass: Array | None, start: int, stop: int, width: int
) -> tuple[Array, Array]:
    sample = slice(start, stop, (stop - start) // 256)
    values = shifted(sample, np.zeros(width))
    shift = _weighted_means(values, np.ones(values.shape[1]) if mass is None else mass[sample])

    def weighted(block: slice) -> Array:
        rows = slice(start + block.start, start + block.stop)
        values = shifted(rows, shift)
        if mass is not None:
            values *= np.sqrt(mass[rows])
        return values

    def cross_products(block: slice) -> Array:
        values = weighted(block)
        return np.asarray(np.matmul(values, values.T))

    pieces = blocks(stop - start, max(_VALUES_A_BLOCK // width, 4 * width))
    r = _cholesky_if_safe(sum(threaded(cross_products, pieces), np.zeros((width, width))))
    if r is None:
        r = np.zeros((width, width))
        for piece in threaded(lambda block: triangular(weighted(block).T), pieces):
            r = triangular(np.vstack([r, piece]))
    return shift, r


def _cholesky_if_safe(products: Array) -> Array | None:
    """The factor from cross-products, if they are well conditioned. Zero columns stay zero."""
    lengths = np.sqrt(products.diagonal())
    used = np.ix_(lengths > 0, lengths > 0)
    scaled = (products / np.outer(lengths, lengths))[used]
    if not np.isfinite(products).all() or not scaled.size:
        return None
    smallest, largest = np.linalg.eigvalsh(scaled)[[0, -1]]
    if largest > _WORST_CONDITION * smallest:
        return None
    r = np.zeros_like(products)
    r[used] = np.linalg.cholesky(scaled, upper=True) * lengths[lengths > 0]
    return r
