"""The reduction of a model's rows to a triangular factor, which merges without loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from typing import NamedTuple, TypeAlias

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.design import Design
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.numbers import FINITE
from polars_mleval.kernels.segments import Array, dot
from polars_mleval.kernels.threads import blocks, threaded

# A group with this many values is reduced alone, in blocks; smaller ones many at a time.
_TALL = 8192
_VALUES_A_BLOCK = 1 << 19
_ROWS_FOR_A_SHIFT = 256
_NARROW, _SHORT_LINE = 32, 512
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


class Block(NamedTuple):
    """Equally many rows of each of a few groups."""

    # The groups, by number, and the rows' places in the batch: one line of places per group.
    ids: Array
    rows: Array | tuple[None, slice]
    # For each group, [1, X] less the shift: one line per column. A last line is kept for y.
    values: Array
    shift: Array

    def times(self, coefficients: Array) -> Array:
        """For each group and each line of its coefficients, the rows' linear predictors."""
        own = coefficients[self.ids]
        width = own.shape[2]
        products = own @ self.values[:, -1 - width : -1]
        products += own @ self.shift[:, -1 - width : -1, None]
        return np.asarray(products)


# Gives a block's response and its rows' masses, or None if all weigh 1. It may see a row twice.
Respond: TypeAlias = Callable[[Block], tuple[Array, Array | None]]


def factorise(design: Design, batch: Batch, y: Array, mass: Array | None) -> Factors:
    """The factors of all groups, empty for those that have no rows in this batch."""
    return factorise_blocks(
        design, batch, lambda block: (y[block.rows], None if mass is None else mass[block.rows])
    )


def factorise_blocks(
    design: Design, batch: Batch, respond: Respond, wanted: Array | None = None
) -> Factors:
    """`factorise` for a response that is computed from each block while that is in the cache."""
    reducer, sizes = _Reducer(design, batch, respond), batch.groups.sizes
    if wanted is not None:
        sizes = sizes * wanted[batch.ids]
    is_tall = sizes * reducer.width >= _TALL
    if is_tall.any():
        reducer.reduce_tall(np.flatnonzero(is_tall))
    if len(short := np.flatnonzero(~is_tall & (sizes > 0))):
        reducer.reduce_short(short)
    if not np.isfinite(reducer.factors.r).all():
        design.verify(batch.frame)
        FINITE.verify("the response", batch.frame["y"])
        raise MlevalError("The values are too large to square in Float64. Rescale them.")
    return reducer.factors


class _Reducer:
    """Fills in the factors of a batch's groups, which it knows by their places in the batch."""

    def __init__(self, design: Design, batch: Batch, respond: Respond) -> None:
        self.design, self.batch, self.respond = design, batch, respond
        self.width = len(design.columns) + 2
        self.factors = Factors.empty(len(batch.n_missing), self.width)

    def _values(
        self, places: Array, rows: Array | slice, height: int
    ) -> tuple[Array, Array | None]:
        """[1, X, y] less the groups' shifts so far, and the rows' masses."""
        ids = self.batch.ids[places]
        values, shift = np.empty((len(ids), self.width, height)), self.factors.shift[ids]
        values[:, 0] = 1
        for index, coded in enumerate(self.design.columns, 1):
            column = self.design.column(self.batch.values, coded, rows)
            np.subtract(column, shift[:, index, None], out=values[:, index])
        block = Block(ids, (None, rows) if isinstance(rows, slice) else rows, values, shift)
        y, mass = self.respond(block)
        np.subtract(y, shift[:, -1:], out=values[:, -1])
        return values, mass

    def _weighted(self, places: Array, rows: Array | slice, height: int) -> Array:
        values, mass = self._values(places, rows, height)
        if mass is not None:
            values *= np.sqrt(mass)[:, None]
        return values

    def _centred(self, places: Array, rows: Array | slice, is_own: Array) -> Array:
        """Set the groups' shifts to the means of their own rows, and give those as `_weighted`."""
        self.factors.shift[self.batch.ids[places]] = 0
        values, mass = self._values(places, rows, is_own.shape[1])
        weights = is_own.astype(float) if mass is None else is_own * mass
        total = weights.sum(axis=1, keepdims=True)
        shift = (values @ weights[..., None])[..., 0] / np.where(total > 0, total, 1)
        shift[:, 0] = 0
        self.factors.shift[self.batch.ids[places]] = shift
        values -= shift[..., None]
        if mass is not None or not is_own.all():
            values *= np.sqrt(weights)[:, None]
        return values

    def reduce_short(self, places: Array) -> None:
        """Groups of like height are padded with zeros to one height."""
        starts, sizes = self.batch.groups.starts, self.batch.groups.sizes

        def reduce(chosen: Array) -> None:
            own, steps = sizes[chosen, None], np.arange(sizes[chosen].max())
            rows = starts[chosen, None] + np.minimum(steps, own - 1)
            self.factors.r[self.batch.ids[chosen]] = triangular(
                self._centred(chosen, rows, steps < own).mT
            )

        list(threaded(reduce, alike_heights(places, sizes[places], self.width)))

    def reduce_tall(self, places: Array) -> None:
        """By cross-products where that is safe. A sample gives a very tall group its shift."""
        starts, sizes = self.batch.groups.starts[places], self.batch.groups.sizes[places]
        height = max(_VALUES_A_BLOCK // self.width, 4 * self.width)
        for index in np.flatnonzero(sizes > height).tolist():
            spaced = sizes[index] * np.arange(_ROWS_FOR_A_SHIFT)[None] // _ROWS_FOR_A_SHIFT
            self._centred(places[[index]], starts[index] + spaced, np.ones(spaced.shape, bool))
        pieces = [
            (index, slice(start + block.start, start + block.stop))
            for index, (start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True))
            for block in blocks(size, height)
        ]

        def weighted(index: int, rows: slice) -> Array:
            own, size = places[index : index + 1], rows.stop - rows.start
            if sizes[index] > height:
                return np.asarray(self._weighted(own, rows, size)[0])
            return np.asarray(self._centred(own, rows, np.ones((1, size), bool))[0])

        def cross_products(some: slice) -> list[Array]:
            return [_cross_products(values) for values in starmap(weighted, pieces[some])]

        products = np.zeros((len(places), self.width, self.width))
        tasks = blocks(len(pieces), max(height // int(sizes.mean()), 1))
        for (index, _), found in zip(
            pieces, chain.from_iterable(threaded(cross_products, tasks)), strict=True
        ):
            products[index] += found
        r, is_safe = _cholesky_if_safe(products)
        unsafe = [piece for piece in pieces if not is_safe[piece[0]]]
        factors = threaded(lambda piece: triangular(weighted(*piece).T), unsafe)
        for (index, _), found in zip(unsafe, factors, strict=True):
            r[index] = triangular(np.vstack([r[index], found]))
        self.factors.r[self.batch.ids[places]] = r


def _cross_products(values: Array) -> Array:
    """`values @ values.T`, several times as fast for a few long lines.

    BLAS has its quickest code for small products of unlike matrices, and NumPy lets other threads
    run only during a product that has many results.
    """
    width, whole = len(values), values.shape[1] - values.shape[1] % _SHORT_LINE
    if width > _NARROW or not whole:
        return np.asarray(np.dot(values, values.T))
    pieces, rest = (
        values[:, :whole].reshape(width, -1, _SHORT_LINE).swapaxes(0, 1),
        values[:, whole:],
    )
    products = np.empty((width, width))
    products[1:] = (pieces[:, 1:] @ pieces.mT).sum(axis=0) + rest[1:] @ rest.T
    products[0] = dot(values[0], values[0]), *products[1:, 0]
    return products


def alike_heights(places: Array, sizes: Array, width: int) -> list[Array]:
    """The places, in lots whose sizes differ at most twofold and whose values fill a block."""
    doublings, lots = np.ceil(np.log2(sizes)).astype(int), []
    for doubling in np.unique(doublings).tolist():
        alike = places[doublings == doubling]
        size = max(_VALUES_A_BLOCK // (width << doubling), 1)
        lots += [alike[block] for block in blocks(len(alike), size)]
    return lots


def _cholesky_if_safe(products: Array) -> tuple[Array, Array]:
    """The factors from cross-products where these are well conditioned, and 0 elsewhere."""
    lengths, identity = np.sqrt(products.diagonal(0, 1, 2)), np.eye(products.shape[1])
    # A column of zeros stands as one of length 1, and is 0 again in the factor.
    unit = np.where(lengths > 0, lengths, 1)
    scaled = products / unit[:, None] / unit[..., None] + identity * (lengths == 0)[:, None]
    is_safe = np.isfinite(scaled).all(axis=(1, 2))
    scaled[~is_safe] = identity
    values = np.linalg.eigvalsh(scaled)
    is_safe &= values[:, -1] <= _WORST_CONDITION * values[:, 0]
    scaled[~is_safe] = identity
    kept = np.where(is_safe[:, None], lengths, 0)
    return np.linalg.cholesky(scaled, upper=True) * kept[:, None], is_safe
