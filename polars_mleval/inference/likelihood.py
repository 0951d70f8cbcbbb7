"""The fit statistics of a least-squares model, as R counts them."""

import numpy as np

from polars_mleval.kernels.segments import Array, defined


def information_criteria(log_likelihood: Array, n: Array, parameters: Array) -> dict[str, Array]:
    from statsmodels.tools import eval_measures

    return {
        "log_likelihood": log_likelihood,
        "aic": eval_measures.aic(log_likelihood, n, parameters),
        "bic": eval_measures.bic(log_likelihood, n, parameters),
    }


def least_squares_statistics(
    sse: Array, r2: Array, n: Array, rank: Array, log_weights: Array, *, intercept: bool = True
) -> dict[str, Array]:
    """`rank` counts the coefficients, and `n` the rows of positive weight."""
    df_residual = np.where(n > rank, n - rank, np.nan)
    log_likelihood = defined((log_weights - n * (np.log(2 * np.pi * sse / n) + 1)) / 2)
    return {
        "rse": np.sqrt(sse / df_residual),
        "adj_r2": 1 - (1 - r2) * (n - intercept) / df_residual,
        # The error variance is a parameter too.
        **information_criteria(np.where(n > rank, log_likelihood, np.nan), n, rank + 1),
    }
