"""What every summary can do: print, show itself in a notebook, and be saved."""

import pickle
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.render.document import Document
from polars_mleval.render.text import as_text

if TYPE_CHECKING:
    from great_tables import GT
    from matplotlib.figure import Figure

T = TypeVar("T")


class Summary(ABC):
    """great-tables and matplotlib load only when a page, a table or a figure is asked for."""

    @abstractmethod
    def _describe(self) -> Document: ...

    @cached_property
    def document(self) -> Document:
        return self._describe()

    def __repr__(self) -> str:
        return as_text(self.document)

    def __reduce__(self) -> tuple[Callable[[bytes], "Summary"], tuple[bytes]]:
        """Models and plots are closures, which plain pickle cannot take."""
        import cloudpickle

        return _rebuilt, (cloudpickle.dumps((type(self), vars(self))),)

    def _repr_html_(self) -> str:
        from polars_mleval.render.page import as_html

        return as_html(self.document, whole=False)

    def to_html(self) -> str:
        """One self-contained page."""
        from polars_mleval.render.page import as_html

        return as_html(self.document, whole=True)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the page, or to a `.txt` file the text. No failure leaves half a file."""
        target = Path(path).expanduser().resolve()
        suffix = target.suffix.lower()
        if suffix not in (".html", ".htm", ".txt"):
            raise MlevalError(f"Save {target.name!r} as .html or .txt. For a PDF, print the page.")
        content = f"{self}\n" if suffix == ".txt" else self.to_html()
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(content.encode())
            if target.exists():
                shutil.copymode(target, draft)
            return draft.replace(target)

    @property
    def tables(self) -> dict[str, "GT"]:
        """Each table by name, as a great-tables object to restyle."""
        from polars_mleval.render.tables import standalone

        found = self._by_name(
            (leaf, table.name, table)
            for leaf in self.document.leaves
            for section in leaf.sections
            for table in section.tables
        )
        return {
            name: standalone(table, f"mleval-{place}")
            for place, (name, table) in enumerate(found.items())
        }

    @property
    def figures(self) -> dict[str, "Figure"]:
        """Each plot by name, as a new matplotlib figure."""
        return self._by_name(
            (leaf, plot.name, plot.draw())
            for leaf in self.document.leaves
            for section in leaf.sections
            for plot in section.plots()
        )

    def _by_name(self, items: Iterable[tuple[Document, str, T]]) -> dict[str, T]:
        found: dict[str, T] = {}
        for leaf, own, item in items:
            name = f"{leaf.title}: {own}" if self.document.parts and own != leaf.title else own
            found[name if name not in found else f"{name} ({len(found) + 1})"] = item
        return found


def _rebuilt(pickled: bytes) -> Summary:
    kind, attributes = pickle.loads(pickled)
    summary: Summary = object.__new__(kind)
    vars(summary).update(attributes)
    return summary
