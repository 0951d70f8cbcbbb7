"""A table as a great-tables object, which escapes all of its text."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from great_tables import GT, Theme, loc, style

from polars_mleval.render.document import Table
from polars_mleval.render.text import on_one_line, visible
from polars_mleval.render.widths import LONGEST_UNWRAPPED, breakable

THEME = Theme(
    background="#ffffff",
    foreground="#1b2430",
    border="#dfe3e8",
    border_strong="#1b2430",
    font=["-apple-system", "Segoe UI", "Helvetica", "Arial", "sans-serif"],
    font_size="14px",
    data_row_padding="5px",
    data_row_padding_horizontal="8px",
    column_labels_padding_horizontal="8px",
    column_labels_font_weight="600",
    column_labels_border_top_style="none",
    column_labels_border_bottom_width="1px",
    column_labels_border_bottom_color="#8a94a0",
    stub_border_style="none",
    table_border_top_width="1px",
    table_border_bottom_style="none",
    table_body_border_top_style="none",
    table_body_border_bottom_width="1px",
    table_body_border_bottom_color="#8a94a0",
    table_width="100%",
)
# Blue and orange stay apart in every common kind of colour-blindness.
_RIGHT, _WRONG = (86, 160, 220), (240, 160, 70)
_FLAGGED = "#fdeedd"
# Control characters stand for our own markup, since none is left in the text of a cell.
_MARKUP = {
    "\x01": "<wbr>",
    "\x04": '<span class="short">',
    "\x05": '<span class="long">',
    "\x02": '<span class="under">',
    "\x03": "</span>",
}


def _column_names(labels: Sequence[str]) -> list[str]:
    """Names for restyling. They become ids in the page, so none is the user's own text."""
    slugs = [re.sub("[^a-z0-9]+", "_", label.lower()).strip("_") for label in labels]
    return [
        slug if slug[:1].isalpha() and slugs.count(slug) == 1 else f"_{place}"
        for place, slug in enumerate(slugs)
    ]


def _tint(shade: float) -> str:
    colour = _RIGHT if shade > 0 else _WRONG
    return "#" + "".join(f"{round(255 - (255 - part) * abs(shade) ** 0.7):02x}" for part in colour)


def _as_gt(table: Table, identifier: str) -> GT:
    names = _column_names(table.labels)
    frame = pl.DataFrame(table.rows, schema=dict.fromkeys(names, pl.String), orient="row")
    built = (
        GT(frame, id=identifier, rowname_col=names[0])
        .tab_stubhead(table.labels[0])
        .cols_label(dict(zip(names[1:], table.labels[1:], strict=True)))
        .cols_align("right", names[1:])
        .cols_align("left", [names[place] for place in table.words])
    )
    if table.spanner is not None:
        built = built.tab_spanner(table.spanner, names[1:], id="spanner")
    if rows := list(table.flagged):
        built = built.tab_style(style.fill(_FLAGGED), [loc.body(rows=rows), loc.stub(rows)])
    for row, shades in enumerate(table.shades or ()):
        for name, shade in zip(names[1:], shades, strict=False):
            if shade:
                built = built.tab_style(style.fill(_tint(shade)), loc.body(name, row))
    return built


def _marked(cell: str, *, is_number: bool) -> str:
    if not is_number:
        opening = "\x05" if len(cell) > LONGEST_UNWRAPPED else "\x04"
        return opening + breakable(visible(cell), "\x01") + "\x03"
    first, separator, second = cell.partition("\n(")
    return f"{visible(first)} \x02({visible(second)}\x03" if separator else visible(cell)


def on_page(table: Table, identifier: str) -> str:
    """HTML with one row of labels and no line break in a cell, so that it copies as a grid."""
    marked = replace(
        table,
        labels=[breakable(visible(label), "\x01") for label in table.labels],
        rows=[
            [_marked(cell, is_number=table.holds_numbers(at)) for at, cell in enumerate(row)]
            for row in table.rows
        ],
        spanner=None,
    )
    html = _as_gt(marked, identifier).opt_shared_css(theme=THEME).as_raw_html()
    # Each heading has a scope, so the ids that tie cells to headings only make the page larger.
    html = re.sub("<t[dh] [^>]*>", lambda tag: re.sub(r' (id|headers)="[^"]*"', "", tag[0]), html)
    return re.sub(r">\s*\n\s*<", "><", html).translate(str.maketrans(_MARKUP))


def standalone(table: Table, identifier: str) -> GT:
    """With every row, and with the title and the notes that a page sets around it."""
    if table.styled is not None:
        return table.styled
    rows = [list(map(on_one_line, row)) for row in (*table.rows, *table.more_rows)]
    built = _as_gt(replace(table, rows=rows), identifier).opt_theme(THEME).tab_header(table.name)
    for note in (*table.legend, *table.notes):
        built = built.tab_source_note(note)
    return built
