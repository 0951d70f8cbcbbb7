"""How wide a table is in a broad font, and how to cut it into pieces that fit on paper."""

import re
from dataclasses import replace
from unicodedata import east_asian_width

from polars_mleval.render.document import Table

# A4 or Letter less the margins, in ems of a printed table.
_PAPER = 66
_PADDING = 1
_BOLD = 1.13
_LONGEST_WORD = 16
# A cell no longer than this stays on one line.
LONGEST_UNWRAPPED = 12
_LONG_WORD = re.compile(rf"\S{{{_LONGEST_WORD + 1},}}")
_PIECE = re.compile(rf"\S{{3,{_LONGEST_WORD - 1}}}?[_./:,-]|\S{{1,{_LONGEST_WORD - 4}}}")


def breakable(text: str, mark: str) -> str:
    """With the mark wherever a long word may break, by preference after punctuation."""
    return _LONG_WORD.sub(lambda word: mark.join(_PIECE.findall(word[0])), text)


def _ems(text: str) -> float:
    def width(char: str) -> float:
        if char in "MWmw%@" or east_asian_width(char) in "WF":
            return 1.0
        return 0.78 if char.isupper() else 0.45 if char in " .,()-il" else 0.64

    return sum(map(width, text))


def column_widths(table: Table, *, wrapped: bool) -> list[float]:
    """In ems, with a label's words on lines of their own. Cells are wrapped only if asked."""

    def longest_word(text: str) -> float:
        return max(map(_ems, breakable(text, " ").split()), default=0)

    widths = []
    for place, label in enumerate(table.labels):
        lines = {line for row in table.rows for line in row[place].splitlines()}
        wraps = wrapped and not table.holds_numbers(place)
        cells = [
            longest_word(line) if wraps and len(line) > LONGEST_UNWRAPPED else _ems(line)
            for line in lines
        ]
        widths.append(max([longest_word(label) * _BOLD, *cells]) + _PADDING)
    return widths


def pieces(table: Table) -> list[Table]:
    """The table, cut between columns where paper is too narrow. Each piece names its rows."""
    widths = column_widths(table, wrapped=True)
    groups = [[0]]
    for place in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[at] for at in (*groups[-1], place)) > _PAPER:
            groups.append([0])
        groups[-1].append(place)
    return [_with_columns(table, places) for places in groups]


def _with_columns(table: Table, places: list[int]) -> Table:
    return replace(
        table,
        labels=[table.labels[place] for place in places],
        rows=[[row[place] for place in places] for row in table.rows],
        words=[new for new, place in enumerate(places) if place in table.words],
        shades=table.shades and [[row[place - 1] for place in places[1:]] for row in table.shades],
    )
