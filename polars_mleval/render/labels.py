"""Text that must fit in a plot, measured in the font that comes with matplotlib."""

import re
from collections.abc import Sequence
from functools import lru_cache
from os.path import commonprefix

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from polars_mleval.render.text import visible

FONT = "DejaVu Sans"
FONT_SIZE = 8.5
_WORD = re.compile(r"[^ _/-]*[ _/-]?")
# What a shortened label keeps of its start, and of what comes before the first difference.
_CONTEXT = 8


@lru_cache(maxsize=4096)
def width(text: str) -> float:
    """In points, at the usual size."""
    font = FontProperties(family=FONT, size=FONT_SIZE)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


def _lines(text: str, points: float) -> list[str]:
    lines, used = [""], 0.0
    for word in _WORD.findall(text):
        for piece in [word] if sum(map(width, word)) <= points else word:
            needed = sum(map(width, piece))
            if used + needed > points:
                lines.append("")
                used = 0
            lines[-1] += piece
            used += needed
    return [line.strip() for line in lines if line.strip()]


def wrapped(text: str, points: float, most_lines: int = 2) -> str:
    """On lines of this width. What does not fit is cut from the middle; tables hold it whole."""
    text = visible(text)
    kept = min(len(text), 200)
    while True:
        shown = text if kept == len(text) else f"{text[: kept - kept // 3]}…{text[-(kept // 3) :]}"
        if len(lines := _lines(shown, points)) <= most_lines:
            return "\n".join(lines)
        kept -= 1 + kept // 20


def distinct(texts: Sequence[str], points: float, most_lines: int = 3) -> list[str]:
    """Like `wrapped`, but labels that differ stay different."""
    labels = {text: wrapped(text, points, most_lines) for text in texts}
    shortened = list(labels.values())
    for text in [text for text, label in labels.items() if shortened.count(label) > 1]:
        others = labels.keys() - {text}
        shared = max(len(commonprefix([text, other])) for other in others)  # noqa: RUF071
        if shared > 2 * _CONTEXT:
            focused = f"{text[:_CONTEXT]}…{text[shared - _CONTEXT :]}"
            labels[text] = wrapped(focused, points, most_lines)
    if len(set(labels.values())) < len(labels):
        labels = {
            text: wrapped(f"{place}. {text}", points, most_lines)
            for place, text in enumerate(labels, 1)
        }
    return [labels[text] for text in texts]
