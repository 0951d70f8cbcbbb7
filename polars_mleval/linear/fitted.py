"""A fitted linear or generalised linear model, for every group."""

from dataclasses import dataclass

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.formula.design import Design
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.linear.families import GAUSSIAN, Family
from polars_mleval.linear.solve import Solution

_VALUES_A_BLOCK = 1 << 19


@dataclass(frozen=True, eq=False)
class Estimates:
    """All that a prediction needs. It holds no rows, so it can travel to a worker."""

    design: Design
    solution: Solution
    family: Family = GAUSSIAN
    # A glm's covariance comes from the weights of its last step, which started from these.
    previous: Array | None = None
    # The coefficients that a group's own coding of its levels leaves out.
    displaced: Array | None = None

    def linear_predictor(self, batch: Batch, coefficients: Array | None = None) -> Array:
        own = self.solution.coefficients if coefficients is None else coefficients
        eta = self.design.combine(batch.values, own, batch.group, len(batch))
        return eta + batch.get("offset", 0)

    def working(self, batch: Batch, eta: Array | None = None) -> tuple[Array, Array]:
        """Each row's weight in the least-squares fit, per unit of count, and its residual there."""
        family = self.family.at(batch.group)
        eta = self.linear_predictor(batch) if eta is None else eta
        weight, residual, _ = family.working(batch.y, eta)
        if self.previous is not None:
            weight = family.working(batch.y, self.linear_predictor(batch, self.previous)).weight
        return weight * batch.prior, residual

    def times(self, values: list[Array], group: Array, size: int, matrices: Array) -> Array:
        """Each row of the model's matrix times its group's matrix."""
        width = len(self.design.names)
        result = np.empty((size, matrices.shape[2]))

        def fill(rows: slice) -> None:
            matrix = self.design.matrix(values, rows.stop - rows.start, rows)
            if len(matrices) == 1:
                np.matmul(matrix, matrices[0], out=result[rows])
            else:
                np.einsum("np,npq->nq", matrix, matrices[group[rows]], out=result[rows])

        step = _VALUES_A_BLOCK // (width if len(matrices) == 1 else width * width)
        list(threaded(fill, blocks(size, max(step, 1))))
        return result

    def whitened(self, batch: Batch) -> Array:
        return self.times(batch.values, batch.group, len(batch), self.solution.whitening)

    def determines(self, combinations: Array) -> Array:
        """For each group and each of its combinations of coefficients, whether the rows fix it."""
        solution = self.solution
        scaled = combinations / np.where(solution.scale > 0, solution.scale, 1)[:, None]
        excess = combinations - combinations @ solution.dependence
        allowed = abs(scaled).max(axis=2, keepdims=True) * solution.scale[:, None] * self.tolerance
        return np.asarray(((abs(excess) <= allowed) | ~solution.aliased[:, None]).all(axis=2))

    @property
    def tolerance(self) -> float:
        """The relative error within which a relation between columns counts as met."""
        return max(1e-7, 100 * float(self.design.rounding.max()))


@dataclass(frozen=True, eq=False)
class Fitted:
    data: Data
    estimates: Estimates
    n: Array
    n_missing: Array
    # For lm the residual sum of squares.
    deviance: Array
    # Why some groups have no fit.
    failures: list[tuple[Array, str]]
    # None for lm, which needs none.
    iterations: Array | None = None
    # A glm's sum of weights, counts and trials, and its mean response.
    mass: Array | None = None
    mean: Array | None = None
    # A negative binomial's theta; infinite where the counts vary no more than Poisson's.
    theta: Array | None = None

    @property
    def solution(self) -> Solution:
        return self.estimates.solution

    @property
    def family(self) -> Family:
        return self.estimates.family

    @property
    def is_linear(self) -> bool:
        return self.iterations is None

    @cached_property
    def exists(self) -> Array:
        return np.asarray(~np.logical_or.reduce([applies for applies, _ in self.failures]))

    @cached_property
    def df_residual(self) -> Array:
        return np.where(self.exists, self.n - self.solution.rank, np.nan)

    def where_fitted(self, values: Array) -> Array:
        return np.where(self.exists, values.T, np.nan).T


def too_few_rows(solution: Solution, n: Array) -> list[tuple[Array, str]]:
    needed = np.count_nonzero(~solution.absent, axis=1)
    short = (n > 0) & (n < needed) & (n <= solution.rank)
    return [(n == 0, "not fitted: no rows"), (short, "not fitted: fewer rows than terms")]
