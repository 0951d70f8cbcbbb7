"""A document as plain text."""

import re
import textwrap
from unicodedata import east_asian_width

from polars_mleval.render.document import Document, Table
from polars_mleval.render.numbers import counted

_WIDTH = 96
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# Many consoles and log files have an encoding without these.
_IN_ASCII = str.maketrans(
    {
        "\N{LEFT DOUBLE QUOTATION MARK}": '"',
        "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
        "\N{LEFT SINGLE QUOTATION MARK}": "'",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{EN DASH}": "-",
        "\N{MINUS SIGN}": "-",
        "\N{MULTIPLICATION SIGN}": "x",
        "\N{MIDDLE DOT}": "|",
        "…": "...",
        "²": "^2",
        "≥": ">=",
        "≤": "<=",
        "±": "+/-",
    }
)


def as_text(document: Document) -> str:
    blocks = ["\n".join(filter(None, [_plain(document.title), _plain(document.subtitle)]))]
    blocks.append(_wrapped(" ".join(document.findings)))
    for _, heading, checks in document.grouped_checks:
        blocks.append("\n".join([f"{heading}:", *(_wrapped(each.text, "- ") for each in checks)]))
    blocks += map(as_text, document.parts)
    for section in document.sections:
        blocks += [_wrapped(section.lead), *map(_table, section.tables)]
    blocks.append(_wrapped(" ".join(document.methods)))
    # Only now, since a no-break space holds "p = 0.03" together while lines are wrapped.
    return "\n\n".join(filter(None, blocks)).replace("\N{NO-BREAK SPACE}", " ")


def visible(text: str) -> str:
    """Control characters spelt out, so that a label cannot break a line or steer a terminal."""
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)


def on_one_line(cell: str) -> str:
    return visible(cell.replace("\n(", " ("))


def _plain(text: str) -> str:
    return on_one_line(text).translate(_IN_ASCII)


def _wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        _plain(text),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _width(text: str) -> int:
    return len(text) + sum(east_asian_width(char) in "WF" for char in text)


def _table(table: Table) -> str:
    rows = [list(map(_plain, row)) for row in (table.labels, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def line(row: list[str]) -> str:
        cells = []
        for place, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if table.holds_numbers(place) else cell + padding)
        return "  ".join(cells).rstrip()

    name = _plain(table.name)
    lines = [name, "-" * _width(name)]
    if table.spanner is not None:
        lines.append(" " * (widths[0] + 2) + _plain(table.spanner))
    lines += map(line, rows)
    if table.more_rows:
        lines.append(f"... and {counted(len(table.more_rows), 'more row')}, on the saved page.")
    return "\n".join([*lines, *map(_wrapped, table.notes)])
