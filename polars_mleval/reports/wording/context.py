"""What the wording of a report knows besides its frames and findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from polars_mleval.engine.metric import Metric
from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.reports.estimates import Estimate


@dataclass(frozen=True, eq=False)
class Context:
    confidence: float
    # The user's name for each column, by its role.
    names: Mapping[str, str] = field(default_factory=dict)
    # The metrics that may be the user's own, or have parameters of the user's.
    chosen: Sequence[Metric[Any]] = ()
    # The positive class, as text; None for an average over classes, or for numbers.
    positive: str | None = None
    threshold: float | None = None

    def metric(self, name: str) -> Metric[Any]:
        return next((own for own in self.chosen if own.name == name), None) or METRICS[name]

    def estimate(self, row: Mapping[str, Any]) -> Estimate:
        """From a row that names its "metric"."""
        return Estimate(self.metric(row["metric"]), *map(row.get, Estimate._fields[1:]))

    @property
    def interval_label(self) -> str:
        return f"{numbers.level(self.confidence)} interval"

    def joined_names(self, kind: str) -> str:
        return ", ".join(name for role, name in self.names.items() if role.startswith(f"{kind} "))
