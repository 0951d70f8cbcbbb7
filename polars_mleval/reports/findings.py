"""What a report has found, as data. `checks` decides it, and `wording` puts it into words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from polars_mleval.render.document import Status

# With enough rows every flaw is clear. One smaller than this share raises no alarm.
SLIGHT = 0.05
# The size of a fault that casts doubt on the whole report.
GRAVE = float("inf")


@dataclass(frozen=True)
class Finding:
    # A fact describes the model. The others are the outcomes of checks.
    status: Status | Literal["fact"]
    # The part of the report that holds the evidence.
    topic: str
    code: str
    # The classes, segments, columns or models that it is about, worst first.
    subjects: tuple[str, ...] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    # How large a fault is, as a share of what it is measured against.
    size: float = 0


@dataclass(frozen=True, eq=False)
class Evidence:
    frames: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Iterable["Evidence"]) -> "Evidence":
        """Frames of one name are stacked, and the gravest findings come first."""
        frames: dict[str, pl.DataFrame] = {}
        findings = []
        for part in parts:
            findings += part.findings
            for name, frame in part.frames.items():
                frames[name] = pl.concat([frames[name], frame]) if name in frames else frame
        return cls(frames, sorted(findings, key=lambda finding: -finding.size))


@dataclass(frozen=True)
class Allowance:
    """The chance of a false alarm, which a report's checks share equally."""

    confidence: float
    checks: int = 1

    @property
    def error(self) -> float:
        return 1 - self.confidence

    def adjusted(self, p_value: pl.Expr) -> pl.Expr:
        """A p-value to hold against `error`, from one that allows for its own check alone."""
        return (p_value * self.checks).clip(0, 1)

    def widened(self, intervals: int) -> float:
        """The confidence of each of this many intervals that make up one check."""
        return 1 - self.error / (self.checks * intervals)
