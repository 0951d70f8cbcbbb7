"""Plots whose data are reduced now, and which are drawn when a page is made."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array
from polars_mleval.render.document import Plot

RESIDUALS_CAPTION = (
    "An even band about 0 is good. A curve is a pattern that the model misses, and a funnel means "
    "that errors grow."
)
_MOST_POINTS = 1_000
_GRID = 64
_QUANTILES = 200


def drawn(kind: str, *arguments: Any, **options: Any) -> Callable[[], Any]:
    """A function of `render.plots`, which loads matplotlib, to be called later."""
    return lambda: getattr(import_module("polars_mleval.render.plots"), kind)(*arguments, **options)


def extent(source: Source, **values: pl.Expr) -> tuple[float, dict[str, tuple[float, float]]]:
    """The total of "rows", and the least and the greatest finite value of each expression."""
    finite = {name: pl.when(expr.is_finite()).then(expr) for name, expr in values.items()}
    aggregations = [pl.col("rows").sum()]
    aggregations += [expr.min().alias(f"{name} least") for name, expr in finite.items()]
    aggregations += [expr.max().alias(f"{name} most") for name, expr in finite.items()]
    found = pl.concat(source.map(lambda frame: frame.select(aggregations).collect())).to_dict()
    ends: dict[str, Any] = {
        name: (found[f"{name} least"].min() or 0.0, found[f"{name} most"].max() or 0.0)
        for name in values
    }
    return float(found["rows"].sum()), ends


def widened(least: float, most: float) -> tuple[float, float]:
    margin = 0 if most - least > 1e-12 * abs(least) else max(abs(least) / 100, 0.5)
    return least - margin, most + margin


def bin_of(values: pl.Expr, ends: tuple[float, float], bins: int) -> pl.Expr:
    return ((values - ends[0]) * (bins / (ends[1] - ends[0]))).clip(0, bins - 1).cast(pl.Int32)


def counts_in(
    source: Source,
    shape: tuple[int, int],
    row: pl.Expr,
    column: pl.Expr,
    mass: pl.Expr | None = None,
) -> Array:
    total = (pl.col("rows") if mass is None else mass).sum().alias("rows")
    cell = (row.cast(pl.Int32) * shape[1] + column).alias("cell")
    parts = source.map(lambda frame: frame.group_by(cell).agg(total).collect())
    cells = pl.concat(parts).drop_nulls()
    return np.bincount(cells["cell"], cells["rows"], shape[0] * shape[1]).reshape(shape)


def cloud(
    name: str,
    source: Source,
    x: pl.Expr,
    y: pl.Expr,
    axes: tuple[str, str],
    slope: float,
    caption: str,
    named: pl.DataFrame | None = None,
) -> Plot:
    """Each row as a point, or where they are many, their counts on a grid.

    `named` holds the "x", "y" and "label" of a few points to name.
    """
    n, found = extent(source, x=x, y=y)
    grid = None
    if n <= _MOST_POINTS:
        points = pl.concat(source.map(lambda frame: frame.select(x=x, y=y).collect())).sort(
            "x", "y"
        )
    else:
        across, up = widened(*found["x"]), widened(*found["y"])
        counts = counts_in(source, (_GRID, _GRID), bin_of(y, up, _GRID), bin_of(x, across, _GRID))
        points, grid = pl.DataFrame(counts, orient="row"), (*across, *up)
    ranges = (
        f"{axis} from {ends[0]:.3g} to {ends[1]:.3g}"
        for axis, ends in zip(axes, found.values(), strict=True)
    )
    alternative = f"{name}, for {n:,.0f} rows: {', and '.join(ranges)}."
    if named is not None and len(named):
        alternative += f" Named: {', '.join(map(str, named['label']))}."
    return Plot(name, drawn("cloud", points, grid, axes, slope, named), caption, alternative)


def standardised(values: pl.Expr) -> pl.Expr:
    """With a mean of 0 and a standard deviation of 1 over the "rows"; null if they do not vary."""

    def mean(each: pl.Expr) -> pl.Expr:
        return (each * pl.col("rows")).sum() / pl.sum("rows")

    centred = values - mean(values)
    spread = mean(centred * centred).sqrt()
    return pl.when(spread > 1e-12 * mean(values.abs())).then(centred / spread)


def normal_quantiles(source: Source, values: pl.Expr, axis: str) -> list[Plot]:
    """Exact quantiles against a normal distribution's, at most a few hundred of them."""
    from scipy.special import ndtr, ndtri

    rows = source.lazy().select("rows", value=values).drop_nulls().drop_nans().collect()
    if len(rows) < 3:
        return []
    plain = (rows["rows"] == 1).all()
    ordered = rows.select(pl.col("value").sort()) if plain else rows.sort("value")
    n = int(rows["rows"].sum())
    reach = -ndtri(0.5 / n)
    ranks = np.arange(n)
    if n > _QUANTILES:
        ranks = np.unique((ndtr(np.linspace(-reach, reach, _QUANTILES)) * n).astype(int))
    places = ranks if plain else np.searchsorted(ordered["rows"].cum_sum(), ranks, side="right")
    points = pl.DataFrame({"x": ndtri((ranks + 0.5) / n), "y": ordered["value"].gather(places)})
    ends = points["y"][0], points["y"][-1]
    return [
        Plot(
            "Normal Q-Q",
            drawn("cloud", points, None, ("Quantile of a normal distribution", axis), 1),
            "Points on the line mean normal errors. Ends that bend away from it mean more, or "
            "fewer, large errors than a normal distribution has.",
            f"{axis} from {ends[0]:.2f} to {ends[1]:.2f}, against normal quantiles of "
            f"±{reach:.2f}.",
        )
    ]


def intervals(
    name: str,
    rows: pl.DataFrame,
    axis: str,
    reference: float | None,
    caption: str,
    *,
    ratios: bool = False,
) -> list[Plot]:
    """For each "label", its "estimate" between "low" and "high"."""
    rows = rows.filter(pl.col("estimate").is_finite())
    if rows.is_empty():
        return []
    each = "; ".join(
        f"{label} {value:.3g}" for label, value in rows.select("label", "estimate").rows()
    )
    return [
        Plot(
            name,
            drawn("intervals", rows, axis, reference, ratios=ratios),
            caption,
            f"{axis}: {each}.",
        )
    ]
