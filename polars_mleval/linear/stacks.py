"""Matrix products for rows that lie in groups."""

import numpy as np

from polars_mleval.kernels.segments import Array, Segments, grouping
from polars_mleval.kernels.threads import threaded
from polars_mleval.linear.factors import alike_heights

# An eigenvalue this small, where all of a model's add up to its rank, is rounding error.
_NOTHING = 1e-14


def outer_sums(rows: Array, groups: Segments) -> Array:
    """For each group, the sum of its rows' outer products."""
    sums = np.zeros((len(groups), rows.shape[1], rows.shape[1]))
    for group, (start, stop) in enumerate(groups.bounds()):
        np.matmul(rows[start:stop].T, rows[start:stop], out=sums[group])
    return sums


def along(rows: Array, groups: Segments, directions: Array) -> Array:
    """The product of each row with each of its group's directions."""
    products = np.empty((len(rows), directions.shape[1]))
    for group, (start, stop) in enumerate(groups.bounds()):
        np.matmul(rows[start:stop], directions[group].T, out=products[start:stop])
    return products


def principal_rows(rows: Array, ids: Array, count: int) -> tuple[Array, Array]:
    """For each id, the fewest orthogonal rows with the same cross-products; and their ids."""
    order, units = grouping(ids, count)
    width, filled = rows.shape[1], np.flatnonzero(units.sizes)

    def reduce(chosen: Array) -> tuple[Array, Array]:
        sizes, steps = units.sizes[chosen, None], np.arange(units.sizes[chosen].max())
        padded = rows[order[units.starts[chosen, None] + np.minimum(steps, sizes - 1)]]
        padded[steps >= sizes] = 0
        if len(steps) > width:
            values, vectors = np.linalg.eigh(padded.mT @ padded)
            found = vectors.mT * np.sqrt(abs(values))[..., None]
        else:
            values, vectors = np.linalg.eigh(padded @ padded.mT)
            found = vectors.mT @ padded
        kept = values > _NOTHING
        return found[kept], chosen[np.nonzero(kept)[0]]

    parts = list(threaded(reduce, alike_heights(filled, units.sizes[filled], width)))
    parts.append((rows[:0], ids[:0]))
    found, owners = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return found[order], owners[order]


def orthonormal(rows: Array, rank: Array) -> Array:
    """For each matrix, `rank` orthonormal rows with the same span, and then rows of 0."""
    if not rows.shape[1]:
        return rows
    basis = np.linalg.svd(rows, full_matrices=False).Vh
    return np.asarray(basis * (np.arange(basis.shape[1]) < rank[:, None])[..., None])
