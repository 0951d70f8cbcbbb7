"""A document as HTML that needs no script and no network."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from great_tables import shared_css
from jinja2 import Environment, Template
from markupsafe import Markup

from polars_mleval.render.canvas import as_svg
from polars_mleval.render.document import Document, Plot, Table
from polars_mleval.render.tables import THEME, as_gt
from polars_mleval.render.text import as_text

_TABLES = ".mleval :is(#gt_shared, .gt_shared)"


def _table_html(table: Table, identifier: str) -> Markup:
    return Markup(as_gt(table, identifier).opt_shared_css(theme=THEME).as_raw_html())


def _plot_html(plot: Plot, identifier: str) -> Markup:
    return Markup(as_svg(plot.draw(), identifier))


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
        },
    )


def as_html(document: Document, *, whole: bool) -> str:
    """A whole page, or an element for a notebook."""
    # Ids differ between the summaries of one notebook, and stay the same from run to run.
    key = "m" + sha256(as_text(document).encode()).hexdigest()[:8]
    return _template().render(document=document, whole=whole, key=key)
