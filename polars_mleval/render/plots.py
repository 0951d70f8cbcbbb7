"""Each kind of plot, from a small frame of what is to be drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from polars_mleval.render.canvas import COLOURS, DASHES, GUIDE, INK, canvas, short

_GUIDE_LINE: dict[str, Any] = {
    "color": GUIDE,
    "linewidth": 1,
    "linestyle": (0, (4, 3)),
    "zorder": 1.5,
}
_UNIT = (-0.02, 1.02)
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a9cfe8", COLOURS[0], "#06263b"])


def _legend(figure: Figure, entries: Sequence[tuple[Any, str]]) -> None:
    """Below the plot, where it hides nothing. The plot keeps its height."""
    columns = 2 if max(len(label) for _, label in entries) < 26 else 1
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // columns))
    handles, labels = [handle for handle, _ in entries], [short(label, 44) for _, label in entries]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def _curves(
    axes: Axes, curves: Mapping[str, pl.DataFrame], x: pl.Expr, y: str, **line: Any
) -> list[tuple[Any, str]]:
    return [
        (
            axes.plot(*points.select(x, y), color=colour, linestyle=dashes, linewidth=1.8, **line)[
                0
            ],
            name,
        )
        for (name, points), colour, dashes in zip(curves.items(), COLOURS, DASHES, strict=False)
    ]


def _mark(axes: Axes, x: float, y: float) -> Any:
    return axes.plot(x, y, "o", color=COLOURS[1], markersize=7, markeredgecolor="white")[0]


def roc(
    curves: Mapping[str, pl.DataFrame], chosen: tuple[str, float, float] | None = None
) -> Figure:
    """`chosen` is a name, a sensitivity and a specificity."""
    with canvas("False positive rate (1 - specificity)", "Sensitivity") as (figure, axes):
        entries = _curves(axes, curves, 1 - pl.col("specificity"), "sensitivity")
        if chosen is not None:
            entries.append((_mark(axes, 1 - chosen[2], chosen[1]), chosen[0]))
        entries.append((axes.plot([0, 1], [0, 1], **_GUIDE_LINE)[0], "Chance"))
        axes.set(xlim=_UNIT, ylim=_UNIT)
        _legend(figure, entries)
    return figure


def precision_recall(
    name: str, points: pl.DataFrame, chosen: tuple[str, float, float] | None
) -> Figure:
    """`chosen` is a name, a sensitivity and a precision."""
    with canvas("Recall (sensitivity)", "Precision") as (figure, axes):
        steps = points.with_columns(pl.col("precision").backward_fill())
        entries = _curves(
            axes, {name: steps}, pl.col("sensitivity"), "precision", drawstyle="steps-pre"
        )
        if chosen is not None:
            entries.append((_mark(axes, *chosen[1:]), chosen[0]))
        entries.append((axes.axhline(points["precision"][-1], **_GUIDE_LINE), "Chance"))
        axes.set(xlim=_UNIT, ylim=_UNIT)
        _legend(figure, entries)
    return figure


def calibration(bins: pl.DataFrame) -> Figure:
    x, y, low, high = bins.select("mean_probability", "observed_rate", "low", "high").to_numpy().T
    with canvas("Mean predicted probability", "Observed rate") as (figure, axes):
        axes.vlines(x, low, high, color=COLOURS[0], linewidth=1.2)
        dots = axes.plot(x, y, "o", color=COLOURS[0], markersize=5)[0]
        top = float(np.nanmax([x, y, high])) or 1
        diagonal = axes.plot([0, top], [0, top], **_GUIDE_LINE)[0]
        _legend(figure, [(dots, "A bin of rows"), (diagonal, "Perfect calibration")])
    return figure


def scores_by_class(
    name: str, edges: Any, shares: Mapping[str, Any], threshold: float | None
) -> Figure:
    with canvas(name, "Share of the class's rows") as (figure, axes):
        entries: list[tuple[Any, str]] = []
        for (label, heights), colour, dashes in zip(
            shares.items(), COLOURS[::-1][4:], DASHES[::-1][4:], strict=True
        ):
            axes.stairs(heights, edges, color=colour, fill=True, alpha=0.18, linewidth=0)
            outline = axes.stairs(heights, edges, color=colour, linestyle=dashes, linewidth=1.6)
            entries.append((outline, label))
        if threshold is not None and edges[0] <= threshold <= edges[-1]:
            entries.append((axes.axvline(threshold, color=INK, linewidth=1), "Threshold"))
        _legend(figure, entries)
    return figure


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [short(label) for label in labels], parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.locator_params(axis="x", nbins=4)


def _height(rows: int) -> float:
    return 0.9 + 0.25 * max(rows, 3)


def intervals(
    rows: pl.DataFrame, axis: str, reference: float | None, *, ratios: bool = False
) -> Figure:
    """A row for each "label", with its "estimate", "low" and "high"."""
    estimate, low, high = rows.select("estimate", "low", "high").cast(pl.Float64).to_numpy().T
    with canvas(axis, height=_height(len(rows))) as (figure, axes):
        _rows(axes, rows["label"].to_list())
        axes.hlines(range(len(rows)), low, high, color=COLOURS[0], linewidth=1.6)
        axes.plot(estimate, range(len(rows)), "o", color=COLOURS[0], markersize=5)
        if reference is not None:
            axes.axvline(reference, **_GUIDE_LINE)
        if ratios:
            axes.set_xscale("log")
            decades = float(np.ptp(np.log10(axes.get_xlim())))
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=6)
            )
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def scores_by_fold(summary: pl.DataFrame, scores: Mapping[str, Any], axis: str) -> Figure:
    """`summary` is as for `intervals`, and `scores` has each label's scores."""
    figure = intervals(summary, axis, None)
    figure.set_figheight(figure.get_figheight() + 0.08 * len(summary))
    for place, label in enumerate(summary["label"]):
        heights = np.full(len(scores[label]), place + 0.2)
        figure.axes[0].plot(scores[label], heights, "|", color=COLOURS[1], markersize=3.5)
    return figure


def cloud(points: pl.DataFrame, extent: Any, names: tuple[str, str], slope: float) -> Figure:
    """Rows of "x" and "y", or with an `extent` a grid of counts. A guide passes through 0."""
    with canvas(*names) as (figure, axes):
        if extent is None:
            axes.plot(
                *points.select("x", "y"),
                "o",
                color=COLOURS[0],
                markersize=3.5,
                alpha=0.6,
                markeredgewidth=0,
            )
        else:
            counts = points.to_numpy()
            norm = LogNorm(1, max(counts.max(), 10))
            image = axes.imshow(
                counts,
                _DENSITY,
                norm,
                origin="lower",
                extent=extent,
                aspect="auto",
                interpolation="none",
            )
            bar = figure.colorbar(
                image, label="Rows", format=FuncFormatter(lambda n, _: f"{n:,.0f}"), aspect=30
            )
            bar.minorticks_off()
        left, right = axes.get_xlim()
        on_top: dict[str, Any] = {**_GUIDE_LINE, "zorder": 3}
        if slope:
            limits = axes.get_ylim()
            axes.plot([left, right], [left * slope, right * slope], **on_top)
            axes.set(xlim=(left, right), ylim=limits)
        else:
            axes.axhline(0, **on_top)
        axes.locator_params(nbins=5)
    return figure
