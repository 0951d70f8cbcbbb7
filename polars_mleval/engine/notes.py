"""Why a value is missing or doubtful. A note is data until a result's `note` column words it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from polars_mleval.inputs.outputs import notes
from polars_mleval.kernels.segments import Array

Code: TypeAlias = Literal[
    "no_rows", "undefined", "too_large", "no_interval", "no_test", "doubtful", "remark"
]

_WORDING: dict[Code, str] = {
    "no_rows": "no rows to score",
    "undefined": "no {subject}: {reason}",
    "too_large": "no {subject}: the values are too large for Float64",
    "no_interval": "no interval: {reason}",
    "no_test": "no test: {reason}",
    "doubtful": "the interval is doubtful: {reason}",
    "remark": "{reason}",
}


@dataclass(frozen=True, eq=False)
class Note:
    code: Code
    # The groups that it is true of.
    applies: Array
    # The name of the metric that it is about.
    subject: str = ""
    reason: str = ""

    @property
    def text(self) -> str:
        return _WORDING[self.code].format(subject=self.subject, reason=self.reason)


def note_column(size: int, found: Iterable[Note]) -> pl.Series:
    """For each group, the text of the notes that apply to it; null where none does."""
    by_text: dict[str, Array] = {}
    for note in found:
        if note.applies.any():
            by_text[note.text] = by_text.get(note.text, False) | note.applies
    return notes(size, ((applies, text) for text, applies in by_text.items()))
