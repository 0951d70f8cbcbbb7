"""The functions that a formula may call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polars_mleval.formula import splines
from polars_mleval.formula.sample import Basis, Sample
from polars_mleval.kernels.segments import Array

# A polynomial whose root mean square is below this, in standard units, is rounding error.
_VANISHED = 1e-10


def scale(
    sample: Sample, center: bool | float = True, scale: bool | float = True, ddof: float = 1
) -> Basis:
    """As in R, `center` and `scale` may be numbers. A constant is only centred."""
    origin = sample.mean if center is True else np.full(len(sample.n), float(center))
    unit = np.full(len(origin), float(scale or 1))
    if scale is True:
        squares = sample.total((sample.x - origin[sample.group]) ** 2)
        unit = np.where((squares > 0) & (sample.n > ddof), np.sqrt(squares / (sample.n - ddof)), 1)
    return lambda x, group: (x - origin[group]) / unit[group]


def center(sample: Sample) -> Basis:
    return scale(sample, scale=False)


def standardize(sample: Sample, center: bool = True, rescale: bool = True, ddof: int = 0) -> Basis:
    return scale(sample, center, rescale, ddof)


def poly(sample: Sample, degree: int = 1, raw: bool = False) -> Basis:
    """R's orthonormal polynomials, by their three-term recurrence."""
    if degree < 1:
        raise ValueError("the degree must be at least 1.")
    if raw:
        return lambda x, _: x[:, None] ** np.arange(1, degree + 1)
    standard, n, own = scale(sample, ddof=0), sample.n, sample.group
    # For each degree: the centre, the share of the degree before last, and the length.
    steps: list[tuple[Array, Array, Array]] = []
    z = standard(sample.x, own)
    earlier, current, length = np.zeros(len(z)), np.ones(len(z)), np.zeros(len(n))
    for _ in range(degree):
        centre, share = sample.total(z * current**2) / n, length
        following = (z - centre[own]) * current - share[own] * earlier
        length = np.sqrt(sample.total(following**2) / n)
        length[(length < _VANISHED) | (steps[-1][2] == 0 if steps else False)] = 0
        steps.append((centre, share, length))
        earlier, current = current, _normalised(following, length[own])

    def basis(x: Array, group: Array) -> Array:
        z, columns = standard(x, group), [np.zeros(len(x)), np.ones(len(x))]
        for centre, share, length in steps:
            following = (z - centre[group]) * columns[-1] - share[group] * columns[-2]
            columns.append(_normalised(following, length[group]))
        return np.asarray(np.column_stack(columns[2:]) / np.sqrt(n)[group, None])

    return basis


def _normalised(values: Array, length: Array) -> Array:
    """With too few different values a degree is 0 at each of them, so the fit calls it aliased."""
    if length.all():
        return np.asarray(values / length)
    return np.where(length > 0, values / length, values * (abs(values) > np.sqrt(_VANISHED)))


# These remember what they learn from the rows of the fit.
LEARNT: dict[str, Callable[..., Basis]] = {
    "center": center,
    "scale": scale,
    "standardize": standardize,
    "poly": poly,
    "bs": splines.bs,
    "ns": splines.ns,
    "cr": splines.cr,
    "cs": splines.cr,
    "cc": splines.cc,
}
_FROM_NUMPY = "abs cos exp exp2 expm1 floor log10 log1p log2 round sign sin sqrt"
PLAIN: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "c": lambda *values: list(values),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "exp10": lambda x: 10.0**x,
    "as_numeric": lambda x: np.asarray(x, float),
    "ceiling": np.ceil,
    "ifelse": np.where,
    "pmax": lambda x, y: np.maximum(x, y),
    "pmin": lambda x, y: np.minimum(x, y),
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
}
