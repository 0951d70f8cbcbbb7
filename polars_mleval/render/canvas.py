"""The figure that every plot starts from, and its SVG."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which the colour-blind can tell apart. Lines differ in dashes too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
DASHES: tuple[Any, ...] = (
    "-",
    (0, (5, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (3, 3)),
    (0, (8, 2)),
)
INK, GUIDE = "#1b2430", "#7b8591"

# As wide as a phone, so that its text is legible there unscaled.
_INCHES_WIDE = 4.0
_LONGEST_LABEL = 30
_STYLE = {
    "axes.edgecolor": GUIDE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.limits": (-4, 7),
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 9.5,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": GUIDE,
    "xtick.labelcolor": INK,
    "ytick.color": GUIDE,
    "ytick.labelcolor": INK,
}


def short(label: str, most: int = _LONGEST_LABEL) -> str:
    """A label that leaves room for the plot. Tables hold it whole."""
    label = "".join(char if char.isprintable() else " " for char in label)
    return label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"


@contextmanager
def canvas(x_label: str, y_label: str = "", height: float = 3.3) -> Iterator[tuple[Figure, Axes]]:
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(_INCHES_WIDE, height), layout="constrained")
        axes = figure.add_subplot(xlabel=short(x_label, 56), ylabel=short(y_label, 44))
        yield figure, axes


def as_svg(figure: Figure, identifier: str) -> str:
    """An element for a page: the same bytes each time, and no style that reaches outside it."""
    buffer = StringIO()
    metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    with (
        style.context(["default", _STYLE, {"svg.hashsalt": identifier}]),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata=metadata)
    svg = buffer.getvalue()
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg, count=2)
    return re.sub(r"\s*\n\s*", " ", re.sub(r'(<(?:g|image)\b[^>]*?) id="[^"]*"', r"\1", svg))
