"""Spline bases, with knots of their own in each group. `bs` and `ns` give R's columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_mleval.formula.sample import Basis, Sample
from polars_mleval.kernels.segments import Array

_CUBIC = 3


def bs(
    sample: Sample,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = _CUBIC,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    intercept: bool = False,
    boundary_knots: Sequence[float] | None = None,
) -> Basis:
    """B-splines. Past the boundary, the outermost polynomial goes on."""
    first = 0 if intercept or include_intercept else 1
    bounds = boundary_knots or (lower_bound, upper_bound)
    placed = _placed(sample, df, knots, bounds, least_df=degree + 1 - first)
    return lambda x, group: _b_splines(x, placed, group, degree)[first:].T


def ns(
    sample: Sample,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    intercept: bool = False,
    boundary_knots: Sequence[float] | None = None,
) -> Basis:
    """Natural cubic splines, which are straight lines past the boundary."""
    first = 0 if intercept else 1
    placed = _placed(sample, df, knots, boundary_knots or (None, None), least_df=2 - first)
    bends = _at_knots(placed, [0, -1], derivative=2)[:, :, first:]
    straight = np.linalg.qr(bends.transpose(0, 2, 1), mode="complete").Q[:, :, 2:]
    return _natural(placed, np.pad(straight, [(0, 0), (first, 0), (0, 0)]))


def cr(
    sample: Sample,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """Natural cubic splines whose coefficients are the rises from the first knot to the others."""
    placed = _placed(sample.distinct(), df, knots, (lower_bound, upper_bound), least_df=1)
    return _natural(placed, _cardinal(placed, _at_knots(placed, [0, -1], derivative=2)))


def cc(
    sample: Sample,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """As `cr`, for a curve that repeats from one bound to the other."""
    placed = _placed(sample.distinct(), df, knots, (lower_bound, upper_bound), least_df=0)
    jumps = [np.diff(_at_knots(placed, [0, -1], derivative), axis=1) for derivative in (1, 2)]
    # The last knot is the first again, where every column is 0.
    weights = _cardinal(placed, np.concatenate(jumps, axis=1))[:, :, :-1]

    def basis(x: Array, group: Array) -> Array:
        lower, upper = placed[group, 0], placed[group, -1]
        wrapped = lower + (x - lower) % (upper - lower)
        return _combined(_b_splines(wrapped, placed, group, _CUBIC), weights, group)

    return basis


def _placed(
    sample: Sample,
    df: int | None,
    knots: Sequence[float] | None,
    bounds: Sequence[float | None],
    least_df: int,
) -> Array:
    """One row per group: the lower bound, the inner knots and the upper bound."""
    if df is not None and knots is not None:
        raise ValueError("give either df or knots.")
    if df is not None and df < max(least_df, 1):
        raise ValueError(f"df must be at least {max(least_df, 1)}.")
    lower, upper = (
        seen if given is None else np.full(len(seen), float(given))
        for seen, given in zip(sample.range, bounds, strict=True)
    )
    # A constant has no spline. Any width then gives constant columns, which the fit reports.
    upper = np.where(upper > lower, upper, lower + np.maximum(abs(lower), 1))
    if knots is not None:
        inner = np.tile(np.sort(np.atleast_1d(knots)), (len(lower), 1))
    else:
        inside = (sample.x >= lower[sample.group]) & (sample.x <= upper[sample.group])
        within = replace(sample, counts=sample.counts * inside)
        if not within.n.all():
            raise ValueError("no value lies between the bounds.")
        inner = within.quantiles(np.linspace(0, 1, (df or least_df) - least_df + 2)[1:-1])
    return np.column_stack([lower, inner.clip(lower[:, None], upper[:, None]), upper])


def _b_splines(x: Array, knots: Array, group: Array, degree: int, derivative: int = 0) -> Array:
    """One row per spline and one column per value, by Cox and de Boor's recurrence."""
    padded = np.pad(knots, [(0, 0), (degree, degree)], "edge").T[:, group]
    starts, stops = padded[:-1], padded[1:]
    after = (x >= starts) | (starts == padded[0])
    before = (x < stops) | (stops == padded[-1])
    values = (after & before & (starts < stops)).astype(float)
    for order in range(1, degree + 1):
        starts, stops = padded[:-order], padded[order:]
        values /= np.where(stops > starts, stops - starts, np.inf)
        if order > degree - derivative:
            values = order * (values[:-1] - values[1:])
        else:
            values = (x - starts[:-1]) * values[:-1] + (stops[1:] - x) * values[1:]
    return np.asarray(values)


def _at_knots(knots: Array, which: Sequence[int], derivative: int = 0) -> Array:
    """For each group and each of these knots, a derivative of all cubic B-splines."""
    groups = np.arange(len(knots))
    rows = [_b_splines(knots[:, index], knots, groups, _CUBIC, derivative).T for index in which]
    return np.stack(rows, axis=1)


def _cardinal(knots: Array, constraints: Array) -> Array:
    """For each knot but the first, the weights of a spline that is 1 there and 0 at the rest."""
    sizes = np.linalg.norm(constraints, axis=2, keepdims=True)
    values = _at_knots(knots, range(knots.shape[1]))
    conditions = np.concatenate([constraints / np.where(sizes > 0, sizes, 1), values], axis=1)
    return np.asarray(np.linalg.pinv(conditions)[:, :, constraints.shape[1] + 1 :])


def _natural(knots: Array, weights: Array) -> Basis:
    def basis(x: Array, group: Array) -> Array:
        inside = x.clip(knots[group, 0], knots[group, -1])
        values = _b_splines(inside, knots, group, _CUBIC)
        if (inside != x).any():
            values += (x - inside) * _b_splines(inside, knots, group, _CUBIC, derivative=1)
        return _combined(values, weights, group)

    return basis


def _combined(splines: Array, weights: Array, group: Array) -> Array:
    return np.asarray(
        sum(spline[:, None] * weights[group, index] for index, spline in enumerate(splines))
    )
