"""A document as GitHub-flavoured Markdown. It has the sentences and tables, but no plots."""

import re
from collections.abc import Sequence

from polars_mleval.render.document import Document, Table
from polars_mleval.render.numbers import counted
from polars_mleval.render.text import on_one_line

# Marks that act anywhere, an underscore that is not inside a word, and marks that start a block.
_MARKS = re.compile(
    r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d.])|(?<=^\d)[.)](?=\s)|:(?=//)"
)


def as_markdown(document: Document) -> str:
    blocks = _blocks(document, 1)
    if document.parts:
        blocks += [block for part in document.leaves for block in _blocks(part, 2)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _MARKS.sub(r"\\\g<0>", on_one_line(text).strip())


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_escaped(item)}" for item in items)


def _blocks(document: Document, level: int) -> list[str]:
    heading = "#" * level
    blocks = [f"{heading} {_escaped(document.title)}", _escaped(document.subtitle)]
    if document.headlines:
        rows = [(each.label, each.value, each.detail) for each in document.headlines]
        blocks.append(_grid(Table("", ["Measure", "Value", ""], rows, words=[2]), rows))
    blocks.append(_bullets(document.findings))
    for _, title, checks in document.grouped_checks:
        blocks += [f"**{title}**", _bullets([check.text for check in checks])]
    for section in document.sections:
        if section.title and (section.tables or section.lead):
            blocks.append(f"{heading}# {_escaped(section.title)}")
        blocks.append(_escaped(section.lead))
        for table in section.tables:
            if table.name not in (section.title, document.title):
                blocks.append(f"**{_escaped(table.name)}**")
            blocks += _table(table)
    if document.methods:
        blocks += [f"{heading}# Methods", _bullets(document.methods)]
    return blocks


def _table(table: Table) -> list[str]:
    blocks = [_grid(table, table.rows)]
    if table.spanner is not None:
        blocks.insert(0, _escaped(f"Rows: {table.labels[0]}. Columns: {table.spanner}."))
    if table.more_rows:
        summary = f"<details><summary>{counted(len(table.more_rows), 'more row')}</summary>"
        blocks += [summary, _grid(table, table.more_rows), "</details>"]
    return [*blocks, *map(_escaped, table.notes)]


def _grid(table: Table, rows: Sequence[Sequence[str]]) -> str:
    rule = ["--:" if table.holds_numbers(place) else "---" for place in range(len(table.labels))]
    header, *body = (list(map(_escaped, row)) for row in (table.labels, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))
