"""A document as plain text."""

import textwrap
from unicodedata import east_asian_width

from polars_mleval.render.document import Document, Table

_WIDTH = 96


def as_text(document: Document) -> str:
    blocks = ["\n".join(filter(None, [_safe(document.title), _safe(document.subtitle)]))]
    blocks.append(_wrapped(" ".join(document.findings)))
    blocks += map(as_text, document.parts)
    blocks += [_table(table) for section in document.sections for table in section.tables]
    blocks.append(_wrapped(" ".join(document.methods)))
    return "\n\n".join(filter(None, blocks))


def _safe(text: str) -> str:
    """Control characters spelt out, so that a label cannot break a line or steer a terminal."""
    return "".join(
        repr(char)[1:-1] if char < " " or "\x7f" <= char <= "\x9f" else char for char in text
    )


def _wrapped(text: str) -> str:
    return textwrap.fill(_safe(text), _WIDTH, break_on_hyphens=False, break_long_words=False)


def _width(text: str) -> int:
    return len(text) + sum(east_asian_width(char) in "WF" for char in text)


def _table(table: Table) -> str:
    numeric = [place > 0 and place not in table.words for place in range(len(table.labels))]
    rows = [
        [_safe(cell.replace("\n(", " (")) for cell in row] for row in (table.labels, *table.rows)
    ]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def line(row: list[str]) -> str:
        cells = []
        for place, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if numeric[place] else cell + padding)
        return "  ".join(cells).rstrip()

    spanner = [] if table.spanner is None else [" " * (widths[0] + 2) + _safe(table.spanner)]
    name = _safe(table.name)
    return "\n".join(
        [name, "-" * _width(name), *spanner, *map(line, rows), *map(_wrapped, table.notes)]
    )
