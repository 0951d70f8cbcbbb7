"""A linear model, in one pass over its rows."""

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors, factorise
from polars_mleval.linear.fitted import Estimates, Fitted, too_few_rows
from polars_mleval.linear.refinement import refined
from polars_mleval.linear.solve import solve


def least_squares(data: Data) -> tuple[Fitted, Array]:
    """The fit, and each group's sum of log weights."""
    design = data.design

    def summarise(batch: Batch) -> tuple[Factors, Array]:
        count, weight = batch.get("count", 1), batch.get("weight", 1)
        sums = [batch.total(count), batch.n_missing, batch.total(count * np.log(weight))]
        return factorise(design, batch, batch.less_offset, batch.mass), np.array(sums)

    factors, (n, n_missing, log_weights) = data.fold(
        summarise, lambda left, right: (Factors.merged([left[0], right[0]]), left[1] + right[1])
    )
    displaced = design.displaced(data.present, len(n))
    solution = refined(data, factors, solve(factors, design, displaced))
    estimates = Estimates(design, solution, displaced=displaced)
    fitted = Fitted(data, estimates, n, n_missing, solution.sse, too_few_rows(solution, n))
    return fitted, log_weights
