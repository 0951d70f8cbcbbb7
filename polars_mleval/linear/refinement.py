"""One step of iterative refinement, for the rare fit that rounding has cost many digits."""

from dataclasses import replace

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors
from polars_mleval.linear.solve import Solution

_ACCEPTED_ERROR = 1e-9
_HARMLESS_INFLATION = 1e3


def refined(data: Data, factors: Factors, solution: Solution) -> Solution:
    """Collinear terms with large residuals lose digits even to QR. A further pass regains them."""
    design, first = data.design, int(data.design.intercept)
    whitening, slopes = solution.whitening[:, first:, first:], solution.coefficients[:, first:]
    reach = np.linalg.norm(whitening, axis=2)
    centre = np.nan_to_num(factors.means) * first
    lengths = np.linalg.norm(factors.about(centre)[:, :, 1:-1], axis=1)
    inflation = ((reach * lengths) ** 2).max(axis=1, initial=0)
    error = np.finfo(float).eps * np.sqrt(inflation * solution.sse)[:, None] * reach
    needed = (inflation > _HARMLESS_INFLATION) & (error > _ACCEPTED_ERROR * abs(slopes)).any(axis=1)
    if not needed.any():
        return solution
    # On x86 this type has three more digits. Where it has none, the step does no harm.
    means, weights = centre.astype(np.longdouble), slopes.astype(np.longdouble)

    def summarise(batch: Batch) -> Array:
        def centred(index: int) -> Array:
            column = design.column(batch.values, design.columns[index], slice(None))
            return np.asarray(np.subtract(column, means[batch.group, index + 1]))

        residual = batch.less_offset - means[batch.group, -1]
        for index in range(len(design.columns)):
            residual -= weights[batch.group, index] * centred(index)
        residual *= 1 if batch.mass is None else batch.mass
        sums = np.zeros((len(means), len(design.columns) + 1), np.longdouble)
        for index in range(sums.shape[1]) if len(batch) else ():
            products = residual * centred(index - 1) if index else residual
            sums[batch.ids, index] = np.add.reduceat(products, batch.groups.starts)
        return sums

    sums = data.total(summarise)
    gradient = np.einsum("gp,gpq->gq", sums[:, 1:].astype(float), whitening)
    weights += np.einsum("gpq,gq->gp", whitening, gradient)
    intercept = means[:, -1] + sums[:, 0] / factors.mass - (weights * means[:, 1:-1]).sum(axis=1)
    coefficients = np.column_stack([intercept, weights])[:, 1 - first :].astype(float)
    return replace(solution, coefficients=coefficients).where(needed, solution)
