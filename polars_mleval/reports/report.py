"""A finished report, and the joining of several."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Section, Table
from polars_mleval.render.summary import Summary

_MOST_ROWS = 50
_MOST_COLUMNS = 8
_LONGEST_CELL = 300


@dataclass(frozen=True, eq=False, repr=False)
class Report(Summary):
    """Print it, show it in a notebook, or `save` it. `frames` holds its numbers."""

    _document: Document
    frames: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def _describe(self) -> Document:
        return replace(self._document, frames=self.frames)


Part = Summary | pl.DataFrame | pl.LazyFrame | str


def combine(*parts: Part | tuple[str, Part], title: str = "Report") -> Report:
    """One report, with a table of contents, from summaries, plain frames and text.

    To give a part a heading of your own, pass it as `(heading, part)`. Text without a heading
    stands under the title.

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
        if isinstance(part, Summary):
            documents.append(
                part.document if heading is None else replace(part.document, title=heading)
            )
        elif isinstance(part, pl.DataFrame | pl.LazyFrame):
            name = heading or f"Table {place}"
            documents.append(Document(name, sections=[Section("", frame_tables(name, part))]))
        elif isinstance(part, str) and heading is None:
            opening.append(part)
        elif isinstance(part, str):
            documents.append(Document(str(heading), findings=[part]))
        else:
            raise MlevalError(
                f"Part {place} is a {type(part).__name__}, not a summary, a polars frame or text."
            )
    return Report(Document(title, findings=opening, parts=documents))


def frame_tables(name: str, frame: pl.DataFrame | pl.LazyFrame) -> list[Table]:
    """Any frame's first rows. A wide one is cut into tables that each fit a printed page."""
    head, sizes = pl.collect_all([frame.lazy().head(_MOST_ROWS), frame.lazy().select(pl.len())])
    if not head.width:
        raise MlevalError(f"The frame for {name!r} has no columns.")
    first, *others = head.get_columns()
    notes = (
        [f"The first {_MOST_ROWS} of {sizes.item():,} rows."] if sizes.item() > _MOST_ROWS else []
    )
    tables = []
    for start in range(0, max(len(others), 1), _MOST_COLUMNS - 1):
        columns = [first, *others[start : start + _MOST_COLUMNS - 1]]
        words = [place for place, one in enumerate(columns) if place and not one.dtype.is_numeric()]
        rows = list(zip(*map(cells, columns), strict=True))
        own = f"{name}, continued" if start else name
        tables.append(Table(own, [one.name for one in columns], rows, notes, words))
    return tables


def cells(column: pl.Series) -> list[str]:
    values = column.to_list()
    if column.dtype.is_float():
        is_p_value = column.name.endswith(("p_value", "p_adjusted"))
        return list(map(numbers.p_value if is_p_value else numbers.aligned(values), values))
    texts = (numbers.DASH if value is None else str(value) for value in values)
    return [text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…" for text in texts]
