"""Each kind of plot, from a small frame of what is to be drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from polars_mleval.render import labels
from polars_mleval.render.canvas import COLOURS, DASHES, GUIDE, INK, canvas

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
    names = labels.distinct([name for _, name in entries], 230, 2)
    columns = 2 if max(map(labels.width, names)) < 100 else 1
    lines = -(-len(names) // columns) + sum(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + 0.19 * lines)
    figure.legend([line for line, _ in entries], names, loc="outside lower center", ncols=columns)


def _curves(
    axes: Axes, curves: Mapping[str, pl.DataFrame], x: pl.Expr, y: str, **options: Any
) -> list[tuple[Any, str]]:
    entries = []
    for (name, points), colour, dashes in zip(curves.items(), COLOURS, DASHES, strict=False):
        [line] = axes.plot(
            *points.select(x, y), color=colour, linestyle=dashes, linewidth=1.8, **options
        )
        entries.append((line, name))
    return entries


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
        dots = _dots(axes, x, y, _flags(bins))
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


def _rows(figure: Figure, axes: Axes, names: Sequence[str], padding: float = 0) -> None:
    shown = labels.distinct(names, 125)
    lines = max(name.count("\n") for name in shown) + 1
    figure.set_figheight(0.9 + (0.11 + 0.14 * lines + padding) * max(len(names), 3))
    axes.set_yticks(range(len(names)), shown, parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.locator_params(axis="x", nbins=3 if max(map(len, names)) > 12 else 4)
    axes.set_xlabel(labels.wrapped(axes.get_xlabel().replace("\n", " "), 140, 3))


def _flags(rows: pl.DataFrame) -> Any:
    return rows.get_column("flagged", default=pl.repeat(False, len(rows), eager=True)).to_numpy()


def _dots(axes: Axes, x: Any, y: Any, flagged: Any) -> Any:
    """Flagged points differ in shape too, for print in black and white."""
    axes.plot(x[flagged], y[flagged], "D", color=COLOURS[1], markersize=5)
    return axes.plot(x[~flagged], y[~flagged], "o", color=COLOURS[0], markersize=4.5)[0]


def _draw_intervals(axes: Axes, rows: pl.DataFrame) -> None:
    estimate, low, high = rows.select("estimate", "low", "high").cast(pl.Float64).to_numpy().T
    places, flagged = np.arange(len(rows)), _flags(rows)
    axes.hlines(places, low, high, colors=[COLOURS[int(flag)] for flag in flagged], linewidth=1.6)
    _dots(axes, estimate, places, flagged)


def intervals(
    rows: pl.DataFrame, axis: str, reference: float | None, *, ratios: bool = False
) -> Figure:
    """A row for each "label", with its "estimate", "low" and "high", and perhaps "flagged"."""
    with canvas(axis) as (figure, axes):
        _rows(figure, axes, rows["label"].to_list())
        _draw_intervals(axes, rows)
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
    with canvas(axis) as (figure, axes):
        _rows(figure, axes, summary["label"].to_list(), padding=0.08)
        _draw_intervals(axes, summary)
        for place, label in enumerate(summary["label"]):
            heights = np.full(len(scores[label]), place + 0.2)
            axes.plot(scores[label], heights, "|", color=COLOURS[1], markersize=3.5)
    return figure


def _periods(axes: Axes, names: Sequence[str]) -> None:
    """Periods are evenly spaced, and as many are named as there is room for."""
    ticks = np.unique(np.linspace(0, len(names) - 1, 1 + min(len(names) - 1, 3)).round())
    shown = labels.distinct([names[int(tick)] for tick in ticks], 58)
    axes.set_xticks(ticks, shown, parse_math=False)
    axes.set_xlim(-0.5, len(names) - 0.5)


def over_time(rows: pl.DataFrame, names: tuple[str, str], overall: float | None) -> Figure:
    """`rows` is as for `intervals`, with a row for each period, in order."""
    estimate, low, high = rows.select("estimate", "low", "high").cast(pl.Float64).to_numpy().T
    places = np.arange(len(rows))
    with canvas(*names) as (figure, axes):
        band = axes.fill_between(places, low, high, color=COLOURS[0], alpha=0.18, linewidth=0)
        axes.plot(places, estimate, color=COLOURS[0], linewidth=1.4)
        _dots(axes, places, estimate, _flags(rows))
        entries: list[tuple[Any, str]] = [(band, "Interval")]
        if overall is not None:
            entries.append((axes.axhline(overall, **_GUIDE_LINE), "All rows"))
        _periods(axes, rows["label"].to_list())
        _legend(figure, entries)
    return figure


def histories(
    periods: Sequence[str],
    values: Mapping[str, pl.Series],
    names: tuple[str, str],
    guide: tuple[str, float] | None,
) -> Figure:
    """A line for each series of values, which has one for each period."""
    curves = {name: series.to_frame("y").with_row_index("x") for name, series in values.items()}
    with canvas(*names) as (figure, axes):
        entries = _curves(axes, curves, pl.col("x"), "y", marker="o", markersize=2.5)
        if guide is not None:
            entries.append((axes.axhline(guide[1], **_GUIDE_LINE), guide[0]))
        axes.set_ylim(bottom=0)
        _periods(axes, periods)
        _legend(figure, entries)
    return figure


def against_guides(
    name: str,
    points: pl.DataFrame,
    guides: Mapping[str, pl.DataFrame],
    names: tuple[str, str],
    highest: float | None = None,
) -> Figure:
    """A line of "x" and "y", with a band if it has "low" and "high", beside up to two guides.

    Given the `highest` value of interest, the plot ends a little below 0.
    """
    with canvas(*names) as (figure, axes):
        entries = _curves(axes, {name: points}, pl.col("x"), "y")
        if "low" in points.columns:
            band = points.select("x", "low", "high").cast(pl.Float64).to_numpy().T
            axes.fill_between(*band, color=COLOURS[0], alpha=0.18, linewidth=0)
        for (label, guide), dashes in zip(guides.items(), DASHES[1:], strict=False):
            style = _GUIDE_LINE | {"linestyle": dashes}
            entries.append((axes.plot(*guide.select("x", "y"), **style)[0], label))
        if highest is not None:
            axes.set_ylim(-0.2 * highest, 1.15 * highest)
        _legend(figure, entries)
    return figure


def _name_points(axes: Axes, points: pl.DataFrame) -> None:
    """Each label lies towards the middle of the plot, clear of the labels before it."""
    taken: list[tuple[float, float]] = []
    to_share = axes.transLimits.transform
    for x, y, label in points.select("x", "y", "label").rows():
        axes.plot(x, y, "o", color=COLOURS[1], markersize=4)
        across, up = to_share((x, y))
        up, step = min(max(up, 0.04), 0.96), -0.06 if up > 0.5 else 0.06
        while any(abs(across - left) < 0.3 and abs(up - height) < 0.055 for left, height in taken):
            up += step
        taken.append((across, up))
        axes.annotate(
            labels.wrapped(str(label), 90, 1),
            (x, y),
            (across + (-0.03 if across > 0.5 else 0.03), up),
            textcoords="axes fraction",
            ha="right" if across > 0.5 else "left",
            va="center",
            arrowprops={"arrowstyle": "-", "color": GUIDE, "linewidth": 0.5, "shrinkA": 0},
        )


def cloud(
    points: pl.DataFrame,
    extent: Any,
    names: tuple[str, str],
    slope: float,
    named: pl.DataFrame | None = None,
) -> Figure:
    """Rows of "x" and "y", or with an `extent` a grid of counts. A guide passes through 0.

    `named` holds a few points to call by their "label".
    """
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
        axes.locator_params(axis="x", nbins=5 if max(-left, right) < 1e4 else 3)
        axes.locator_params(axis="y", nbins=5)
        if named is not None:
            axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
            _name_points(axes, named)
    return figure
