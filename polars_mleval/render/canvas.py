"""The figure that every plot starts from, and its form on a page."""

import re
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape
from io import BytesIO, StringIO
from threading import RLock
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polars_mleval.render import labels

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
_DOTS_PER_INCH = 160
_STYLE = {
    "axes.edgecolor": GUIDE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.limits": (-4, 7),
    "font.family": labels.FONT,
    "font.size": labels.FONT_SIZE,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": GUIDE,
    "xtick.labelcolor": INK,
    "ytick.color": GUIDE,
    "ytick.labelcolor": INK,
}
# matplotlib's settings and fonts belong to the whole process.
_DRAWING = RLock()
_TEXT = re.compile(r"<text ([^>]*)>([^<]*)</text>")
# Verdana has nearly the widths of the font that the plot was laid out in.
_PAGE_FONTS = f"'{labels.FONT}', Verdana, sans-serif"


@contextmanager
def _own_style(**settings: Any) -> Iterator[None]:
    with _DRAWING, style.context(["default", _STYLE, settings]), warnings.catch_warnings():
        # On a page the browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Chart(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        with _own_style():
            return _as_png(self)


@contextmanager
def canvas(x_label: str, y_label: str = "", height: float = 3.1) -> Iterator[tuple[Figure, Axes]]:
    with _own_style():
        figure = Chart(figsize=(_INCHES_WIDE, height), layout="constrained")
        axes = figure.add_subplot(
            xlabel=labels.wrapped(x_label, 200), ylabel=labels.wrapped(y_label, 170)
        )
        yield figure, axes


def as_element(figure: Figure, identifier: str) -> str:
    """HTML that has the same bytes each time, and no style that reaches outside it."""
    if isinstance(figure, Chart):
        with _own_style(**{"svg.hashsalt": identifier}):
            return _as_svg(figure)
    # A user's figure may hold a million points, in fonts that its readers lack.
    with _DRAWING:
        picture = b64encode(_as_png(figure)).decode()
    pixels = round(figure.get_figwidth() * 96)
    return f'<img alt="" width="{pixels}" src="data:image/png;base64,{picture}">'


def _as_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(
        buffer, format="png", dpi=_DOTS_PER_INCH, bbox_inches="tight", metadata={"Software": None}
    )
    return buffer.getvalue()


def _as_svg(figure: Figure) -> str:
    buffer = StringIO()
    metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure.savefig(buffer, format="svg", metadata=metadata)
    svg = buffer.getvalue()
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg, count=2)
    svg = re.sub(r'(<(?:g|image)\b[^>]*?) id="[^"]*"', r"\1", svg)
    return re.sub(r"\s*\n\s*", " ", _TEXT.sub(_of_fixed_width, svg))


def _of_fixed_width(text: re.Match[str]) -> str:
    """The browser then fits the text to the room that it was given, whatever font it has."""
    attributes = text[1].replace(f"'{labels.FONT}'", _PAGE_FONTS)
    length = f'textLength="{labels.width(unescape(text[2])):.1f}" lengthAdjust="spacingAndGlyphs"'
    return f"<text {attributes} {length}>{text[2]}</text>"
