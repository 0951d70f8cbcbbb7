"""A document as HTML that needs no script and no network."""

from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from great_tables import shared_css
from jinja2 import Environment, Template
from markupsafe import Markup

from polars_mleval.render.canvas import as_element
from polars_mleval.render.document import Document, Plot, Table
from polars_mleval.render.numbers import counted
from polars_mleval.render.tables import THEME, on_page
from polars_mleval.render.text import as_text
from polars_mleval.render.widths import column_widths, pieces

_TABLES = ".mleval :is(#gt_shared, .gt_shared)"
# In ems: what half of the page holds at most and without cramping, and what a phone holds.
_HALF_PAGE, _CRAMPED, _PHONE = 29.5, 42, 32


def _table_html(table: Table, identifier: str) -> Markup:
    if table.styled is not None:
        return Markup(table.styled.with_id(identifier).as_raw_html())
    return Markup(on_page(table, identifier))


def _is_wide(table: Table) -> bool:
    least, natural = (sum(column_widths(table, wrapped=wrapped)) for wrapped in (True, False))
    return table.styled is not None or least > _HALF_PAGE or natural > _CRAMPED


def _folded(table: Table) -> Table:
    return replace(table, rows=table.more_rows, shades=None, flagged=())


def _plot_html(plot: Plot, identifier: str) -> Markup:
    return Markup(as_element(plot.draw(), identifier))


@cache
def _template() -> Template:
    folder = files("polars_mleval.render")
    # Scoped, so that other great-tables tables in a notebook do not take this theme.
    table_css = str(shared_css(THEME, all_important=False)).replace(
        ":is(#gt_shared, .gt_shared)", _TABLES
    )
    packages = ("polars-mleval", "polars", "statsmodels")
    return Environment(autoescape=True, trim_blocks=True).from_string(
        folder.joinpath("page.html").read_text("utf-8"),
        {
            "css": Markup(
                " ".join(table_css.split()) + "\n" + folder.joinpath("page.css").read_text("utf-8")
            ),
            "versions": ", ".join(f"{name} {version(name)}" for name in packages),
            "table_html": _table_html,
            "plot_html": _plot_html,
            "folded": _folded,
            "pieces": pieces,
            "counted": counted,
            "is_wide": _is_wide,
            "scrolls": lambda table: sum(column_widths(table, wrapped=True)) > _PHONE,
        },
    )


def _with_plots(document: Document) -> Document:
    """Without its empty sections, and with each section's plots made only once."""
    made = (replace(section, plots=cache(section.plots)) for section in document.sections)
    sections = [section for section in made if section.tables or section.lead or section.plots()]
    return replace(document, sections=sections, parts=list(map(_with_plots, document.parts)))


def as_html(document: Document, *, whole: bool) -> str:
    """A whole page, or an element for a notebook."""
    # Ids differ between the summaries of one notebook, and stay the same from run to run.
    key = "m" + sha256(as_text(document).encode()).hexdigest()[:8]
    return _template().render(document=_with_plots(document), whole=whole, key=key)
