"""A fitted linear or generalised linear model, for every group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.formula.design import Design
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import blocks
from polars_mleval.linear.families import Family
from polars_mleval.linear.solve import Solution

_VALUES_A_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Estimates:
    """All that a prediction needs. It holds no rows, so it can travel to a worker."""

    design: Design
    solution: Solution
    family: Family | None = None
    # A glm's covariance comes from the weights of its last step, which started from these.
    previous: Array | None = None
    # The terms whose column a group leaves out, as that of its own reference level.
    displaced: Array | None = None

    def linear_predictor(self, batch: Batch, coefficients: Array | None = None) -> Array:
        own = self.solution.coefficients if coefficients is None else coefficients
        eta = self.design.combine(batch.values, own, batch.group, len(batch))
        return eta + batch.get("offset", 0)

    def working(self, batch: Batch) -> tuple[Array, Array]:
        """Each row's weight in the least-squares fit, per unit of count, and its residual there."""
        eta, weight = self.linear_predictor(batch), batch.get("weight", 1)
        if self.family is None:
            return np.broadcast_to(weight, eta.shape), batch.y - eta
        residual, variance = self.family.residual_and_variance(batch.y, eta)
        before = self.family.start(batch.y, weight)
        if self.previous is not None:
            before = self.linear_predictor(batch, self.previous)
        return weight * self.family.residual_and_variance(batch.y, before)[1], residual / variance

    def times(self, values: list[Array], group: Array, size: int, matrices: Array) -> Array:
        """Each row of the model's matrix times its group's matrix."""
        width = len(self.design.names)
        result = np.empty((size, matrices.shape[2]))
        step = _VALUES_A_BLOCK // (width if len(matrices) == 1 else width * width)
        for rows in blocks(size, max(step, 1)):
            matrix = self.design.matrix(values, rows.stop - rows.start, rows)
            if len(matrices) == 1:
                result[rows] = matrix @ matrices[0]
            else:
                result[rows] = np.einsum("np,npq->nq", matrix, matrices[group[rows]])
        return result

    def whitened(self, batch: Batch) -> Array:
        return self.times(batch.values, batch.group, len(batch), self.solution.whitening)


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

    @property
    def solution(self) -> Solution:
        return self.estimates.solution

    @cached_property
    def exists(self) -> Array:
        return np.asarray(~np.logical_or.reduce([applies for applies, _ in self.failures]))

    @property
    def df_residual(self) -> Array:
        return np.where(self.exists, self.n - self.solution.rank, np.nan)

    @property
    def dispersion(self) -> Array:
        if self.estimates.family is not None:
            return np.where(self.exists, 1, np.nan)
        return self.deviance / np.where(self.df_residual > 0, self.df_residual, np.nan)


def too_few_rows(solution: Solution, n: Array) -> list[tuple[Array, str]]:
    needed = np.count_nonzero(~solution.absent, axis=1)
    short = (n > 0) & (n < needed) & (n <= solution.rank)
    return [(n == 0, "not fitted: no rows"), (short, "not fitted: fewer rows than terms")]
