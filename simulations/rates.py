"""The share of trials in which something happened, and the limit that it must keep."""

from dataclasses import dataclass
from typing import Literal

import polars as pl


@dataclass(frozen=True)
class Rate:
    subject: str
    # A size must stay at or under its limit, and the others at or over theirs.
    kind: Literal["coverage", "size", "power"]
    percent: float
    trials: int
    limit: float

    @classmethod
    def of(cls, subject, kind, outcomes, limit):
        """From one Boolean per trial. A null is a trial that gave no answer, and is left out."""
        known = pl.Series(outcomes, dtype=pl.Boolean).drop_nulls()
        return cls(subject, kind, 100 * known.sum() / max(len(known), 1), len(known), limit)

    @property
    def shortfall(self):
        """How many points it is on the wrong side of its limit; negative on the right side."""
        return self.percent - self.limit if self.kind == "size" else self.limit - self.percent

    def is_clearly_wrong(self):
        """Whether it misses its limit by more than the chance of so few trials explains."""
        std_error = (self.limit * (100 - self.limit) / max(self.trials, 1)) ** 0.5
        return self.trials > 0 and self.shortfall > 2.5 * std_error
