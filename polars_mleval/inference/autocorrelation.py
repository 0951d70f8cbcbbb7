"""The variance of a sum of values that follow each other in time."""

import numpy as np

from polars_mleval.kernels.segments import Array, Segments

# With fewer cosines, Student's t would make every interval useless.
_FEWEST_COSINES = 3


def long_run_variance(values: Array, series: Segments) -> tuple[Array, Array]:
    """The variance of each series' sum, and its degrees of freedom.

    This is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018), with
    three quarters of the cosines that their rule gives, and fewer for a very persistent series.
    """
    from scipy.fft import dct

    variance, df = np.full((2, len(series)), np.nan)
    for length in np.unique(series.sizes[series.sizes > 1]).tolist():
        alike = np.flatnonzero(series.sizes == length)
        rows = values[series.starts[alike, None] + np.arange(length)]
        count = _cosines(rows)
        powers = np.cumsum(dct(rows, norm="ortho")[:, 1 : count.max() + 1] ** 2, axis=1)
        variance[alike] = length * powers[np.arange(len(alike)), count - 1] / count
        df[alike] = count
    return variance, df


def _cosines(rows: Array) -> Array:
    """How many of the slowest cosines have about the variance of each row's mean."""
    length = rows.shape[1]
    lag_one = (rows[:, 1:] * rows[:, :-1]).sum(axis=1) / (rows * rows).sum(axis=1)
    lag_one = np.clip(np.nan_to_num(lag_one), 1e-6, 1)
    # An AR(1) series' spectrum is then within about 3% of its value at 0, on average.
    flat = 0.09 * length * (1 - lag_one) / np.sqrt(lag_one)
    count = np.minimum(flat, 0.3 * length ** (2 / 3)).round().astype(np.int64)
    return np.asarray(np.clip(count, _FEWEST_COSINES, length - 1))
