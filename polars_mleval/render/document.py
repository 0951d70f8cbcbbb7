"""What a summary says, in a form that becomes text, Markdown, data or a page.

All strings are plain text, which each of those forms escapes in its own way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

if TYPE_CHECKING:
    from great_tables import GT
    from matplotlib.figure import Figure

Status = Literal["alarm", "not_run", "clear"]
STATUS_HEADINGS: dict[Status, str] = {
    "alarm": "Needs attention",
    "not_run": "Could not be checked",
    "clear": "Checked, and no problem found",
}


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Check:
    """The outcome of one check, as a sentence and as the data that the sentence was made from."""

    status: Status
    text: str
    # The title of the section that holds the evidence.
    section: str | None = None
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """The first column names the rows. In a number's cell, "\\n(" starts a paler second line."""

    name: str
    labels: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    # Columns of words, by position; the others hold numbers.
    words: Sequence[int] = ()
    # A label over all columns but the first.
    spanner: str | None = None
    # For each number, from -1 (all wrong) to 1 (all right), how to shade its cell.
    shades: Sequence[Sequence[float]] | None = None
    # What the shades mean, which plain text has no use for.
    legend: Sequence[str] = ()
    # Rows that there is no room for. They are folded away below the table, and never bad news.
    more_rows: Sequence[Sequence[str]] = ()
    # The positions in `rows` of those that need attention.
    flagged: Sequence[int] = ()
    # A user's own table, which a page shows as it is.
    styled: "GT | None" = field(default=None, compare=False)

    def holds_numbers(self, place: int) -> bool:
        return place > 0 and place not in self.words


@dataclass(frozen=True)
class Plot:
    name: str
    draw: Callable[[], "Figure"]
    caption: str
    # What the plot shows, for those who cannot see it.
    alternative: str


@dataclass(frozen=True)
class Section:
    title: str
    tables: Sequence[Table] = ()
    # Called only for a page or its figures, so that printing costs no pass over the rows.
    plots: Callable[[], Sequence[Plot]] = tuple
    # What the section is about, said before its tables.
    lead: str = ""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str = ""
    headlines: Sequence[Headline] = ()
    findings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    methods: Sequence[str] = ()
    # The documents that this one joins.
    parts: Sequence["Document"] = ()
    # Worst first.
    checks: Sequence[Check] = ()
    # The numbers behind the tables, unrounded.
    frames: Mapping[str, pl.DataFrame] = field(default_factory=dict, compare=False)

    @property
    def leaves(self) -> list["Document"]:
        found = []
        for part in self.parts:
            # A joined report that is joined again keeps its opening text.
            if part.parts and part.findings:
                found.append(replace(part, parts=()))
            found += part.leaves
        return found or [self]

    @property
    def grouped_checks(self) -> list[tuple[Status, str, list[Check]]]:
        """Each status that occurs, with its heading and its checks."""
        return [
            (status, heading, checks)
            for status, heading in STATUS_HEADINGS.items()
            if (checks := [check for check in self.checks if check.status == status])
        ]
