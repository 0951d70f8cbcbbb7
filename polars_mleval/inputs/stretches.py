"""Consecutive rows as arrays, which a formula reads as it reads the expressions of `Inputs`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from polars_mleval.inputs.options import Label, Options
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.elementwise import Numbers
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import filled, for_blocks

T = TypeVar("T")


class Values(Protocol):
    """What a formula for single rows reads: `Inputs`, or a `Stretch`."""

    def __getitem__(self, role: str) -> Numbers: ...
    def __contains__(self, role: str) -> bool: ...
    def unclipped(self, role: str) -> Numbers: ...
    def is_class(self, label: Label) -> Numbers: ...
    @property
    def is_positive(self) -> Numbers: ...
    @property
    def error(self) -> Numbers: ...
    @property
    def options(self) -> Options: ...
    @property
    def scored(self) -> tuple[Label, ...]: ...
    @property
    def score_roles(self) -> list[str]: ...


@dataclass(frozen=True, eq=False)
class Stretch:
    rows: Rows
    at: slice

    def __getitem__(self, role: str) -> Array:
        return self.rows.remembered(role, lambda: self.rows.values(role))[self.at]

    def __contains__(self, role: str) -> bool:
        return role in self.rows.inputs

    unclipped = __getitem__

    def is_class(self, label: Label) -> Array:
        rows = self.rows
        marks = rows.remembered(("is", label), lambda: rows.values(rows.inputs.is_class(label)))
        return marks[self.at]

    @property
    def is_positive(self) -> Array:
        return self.rows.is_positive[self.at]

    @cached_property
    def error(self) -> Array:
        return self["predicted"] - self["truth"]

    @property
    def mass(self) -> Array | None:
        return None if self.rows.is_plain else self.rows.mass[self.at]

    @property
    def options(self) -> Options:
        return self.rows.inputs.options

    @property
    def scored(self) -> tuple[Label, ...]:
        return self.rows.inputs.scored

    @property
    def score_roles(self) -> list[str]:
        return self.rows.inputs.score_roles


def per_row(rows: Rows, formula: Callable[[Stretch], Sequence[Array]]) -> list[Array]:
    """The values that a formula gives each row."""
    return filled(lambda at: formula(Stretch(rows, at)), len(rows.frame))


def per_block(rows: Rows, summarise: Callable[[Stretch], T]) -> list[T]:
    """A summary of each block of one or more rows."""
    # This fetches the columns from polars, which our threads must not call.
    summarise(Stretch(rows, slice(0, 1)))
    return for_blocks(lambda at: summarise(Stretch(rows, at)), len(rows.frame))
