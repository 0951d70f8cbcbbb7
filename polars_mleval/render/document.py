"""What a summary says, in a form that becomes text or a page. All strings are plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Table:
    """The first column names the rows."""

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

    @property
    def width(self) -> int:
        """About how many characters wide it is, once its labels and words have wrapped."""

        def longest(place: int) -> int:
            lines = [line for row in self.rows for line in row[place].splitlines()]
            pieces = [word for text in (self.labels[place], *lines) for word in text.split()]
            unbroken = pieces if place == 0 or place in self.words else pieces + lines
            return max(map(len, unbroken), default=0)

        return sum(longest(place) + 3 for place in range(len(self.labels)))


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

    @property
    def leaves(self) -> list["Document"]:
        found = []
        for part in self.parts:
            # A joined report that is joined again keeps its opening text.
            found += [replace(part, parts=())] if part.parts and part.findings else []
            found += part.leaves
        return found or [self]
