"""A finished report, and the joining of several."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Plot, Section
from polars_mleval.render.summary import Summary
from polars_mleval.reports.frame_tables import MOST_ROWS, frame_table, styled_table
from polars_mleval.reports.known_results import known_result

if TYPE_CHECKING:
    from great_tables import GT
    from matplotlib.figure import Figure

Part: TypeAlias = "Summary | pl.DataFrame | pl.LazyFrame | str | Figure | GT"


@dataclass(frozen=True, eq=False, repr=False)
class Report(Summary):
    """A report to print, to show in a notebook, or to `save`.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> report = scored.mleval.classification_report("observed", "predicted", positive="pos")
    >>> report.frames["confusion"]["tp"].item()
    16
    """

    _document: Document

    def _describe(self) -> Document:
        return self._document

    @property
    def frames(self) -> Mapping[str, pl.DataFrame]:
        """The unrounded numbers behind the tables, as frames by name."""
        return self._document.frames


def combine(*parts: "Part | tuple[str, Part]", title: str = "Report") -> Report:
    """Join summaries, frames, figures, tables and text into one report with contents.

    Parameters
    ----------
    *parts : summary, DataFrame, LazyFrame, Figure, GT, str, or (heading, part)
        The parts, in order. Pass `(heading, part)` to give a part a heading of your own. Text
        without a heading stands under the title. The results of `leaderboard`, `drift` and
        `importance` get a sentence and a plot. Any other frame becomes a table of its first
        1,000 rows.
    title : str, default "Report"
        The title of the page.

    Returns
    -------
    Report

    Examples
    --------
    >>> swiss = ml.datasets.swiss()
    >>> report = ml.combine(("Data", swiss), swiss.mleval.lm("Fertility ~ Education"))
    >>> list(report.tables)[:2]
    ['Data', 'Linear model: Coefficients']
    """
    if not parts:
        raise MlevalError("Pass at least one summary or frame to combine.")
    documents, opening = [], []
    for place, given in enumerate(parts, 1):
        heading, part = given if isinstance(given, tuple) and len(given) == 2 else (None, given)
        if isinstance(part, str) and heading is None:
            opening.append(part)
        else:
            documents.append(_document_of(part, None if heading is None else str(heading), place))
    return Report(Document(title, findings=opening, parts=documents))


def _document_of(part: object, heading: str | None, place: int) -> Document:
    if isinstance(part, Summary):
        return replace(part.document, title=heading or part.document.title)
    if isinstance(part, str):
        return Document(heading or "", findings=[part])
    if isinstance(part, pl.DataFrame | pl.LazyFrame):
        return known_result(part.lazy(), heading) or _of_frame(part.lazy(), heading, place)

    from great_tables import GT
    from matplotlib.figure import Figure

    if isinstance(part, GT):
        name = heading or f"Table {place}"
        return Document(name, sections=[Section("", [styled_table(name, part)])])
    if isinstance(part, Figure):
        name = heading or f"Figure {place}"
        plots = [Plot(name, lambda: part, "", name)]
        return Document(name, sections=[Section("", [], lambda: plots)])
    raise MlevalError(
        f"Part {place} is a {type(part).__name__}. A part must be a summary, a polars frame, a "
        "matplotlib figure, a great-tables table or text."
    )


def _of_frame(frame: pl.LazyFrame, heading: str | None, place: int) -> Document:
    name = heading or f"Table {place}"
    if not frame.collect_schema():
        raise MlevalError(f"The frame for {name!r} has no columns.")
    head, size = pl.collect_all([frame.head(MOST_ROWS), frame.select(pl.len())])
    return Document(
        name,
        f"A table of {numbers.counted(size.item(), 'row')}",
        sections=[Section("", [frame_table(name, head, size.item())])],
        frames={"table": head},
    )
