"""What every summary can do: print, show itself in a notebook, and be saved."""

import json
import pickle
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.kernels.caching import cached_property
from polars_mleval.render.document import Document
from polars_mleval.render.markdown import as_markdown
from polars_mleval.render.records import as_dict
from polars_mleval.render.text import as_text

if TYPE_CHECKING:
    from great_tables import GT
    from matplotlib.figure import Figure

T = TypeVar("T")


class Summary(ABC):
    """A result that prints, shows itself in a notebook, and can be saved.

    great-tables and matplotlib load only when a page, a table or a figure is asked for.
    """

    @abstractmethod
    def _describe(self) -> Document: ...

    @cached_property
    def document(self) -> Document:
        return self._describe()

    def __repr__(self) -> str:
        # Our own words are ASCII. A label that the console cannot show is spelt out.
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return as_text(self.document).encode(encoding, "backslashreplace").decode(encoding)

    def __reduce__(self) -> tuple[Callable[[bytes], "Summary"], tuple[bytes]]:
        """Models and plots are closures, which plain pickle cannot take."""
        import cloudpickle

        return _rebuilt, (cloudpickle.dumps((type(self), vars(self))),)

    def _repr_html_(self) -> str:
        from polars_mleval.render.page import as_html

        return as_html(self.document, whole=False)

    def to_html(self) -> str:
        """Return the summary as one web page that needs no script and no network.

        Returns
        -------
        str
            The same input always gives the same page.

        Examples
        --------
        >>> ml.combine("Ship it.").to_html()[:15]
        '<!doctype html>'
        """
        from polars_mleval.render.page import as_html

        return as_html(self.document, whole=True)

    def to_markdown(self) -> str:
        """Return the sentences and tables as Markdown, such as for a pull request.

        Returns
        -------
        str
            GitHub-flavoured Markdown, without the plots.

        Examples
        --------
        >>> print(ml.combine("Ship it.", title="Decision").to_markdown())
        # Decision
        <BLANKLINE>
        - Ship it.
        <BLANKLINE>
        """
        return as_markdown(self.document)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as data that JSON can hold, such as for an experiment tracker.

        Returns
        -------
        dict
            The keys are `format_version`, `title`, `subtitle`, `headlines`, `findings`,
            `checks`, `sections`, `methods`, `frames` and `parts`. `sections` holds the tables as
            they are shown, and `frames` holds the unrounded numbers, with a dict for each row.
            A number that is not finite becomes None.

        Examples
        --------
        >>> scored = ml.datasets.pima_predictions()
        >>> report = scored.mleval.classification_report("observed", "predicted", positive="pos")
        >>> report.to_dict()["frames"]["confusion_matrix"][0]["n"]
        44
        """
        return as_dict(self.document)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the summary to a file. A failure never leaves half a file.

        Parameters
        ----------
        path : str or Path
            Its suffix chooses the form: `.html`, `.md`, `.json` or `.txt`. Missing folders are
            made, and an existing file is replaced.

        Returns
        -------
        Path
            The full path of the file.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ml.combine("Ship it.").save(f"{folder}/decision.md").name
        'decision.md'
        """
        forms: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".htm": self.to_html,
            ".md": self.to_markdown,
            ".json": lambda: json.dumps(self.to_dict(), indent=1, ensure_ascii=False) + "\n",
            ".txt": lambda: as_text(self.document) + "\n",
        }
        given = Path(path).expanduser()
        if given.suffix.lower() not in forms:
            raise MlevalError(
                f"Save {given.name!r} as .html, .md, .json or .txt. For a PDF, print the page."
            )
        return _write_whole(given.resolve(), forms[given.suffix.lower()]().encode())

    @property
    def tables(self) -> dict[str, "GT"]:
        """Each table by name, with all of its rows, as a great-tables object to restyle."""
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


def _write_whole(target: Path, content: bytes) -> Path:
    """The draft lies beside the target, so that it takes the folder's access rights."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.draft")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        draft.write_bytes(content)
        return draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _rebuilt(pickled: bytes) -> Summary:
    kind, attributes = pickle.loads(pickled)
    summary: Summary = object.__new__(kind)
    vars(summary).update(attributes)
    return summary
