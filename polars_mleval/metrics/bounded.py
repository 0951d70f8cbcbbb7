"""Means of values that lie in a known range, such as shares."""

from dataclasses import dataclass, field, replace

from polars_mleval.engine.means import MeanMetric, Moments
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import IntervalMethod, Score
from polars_mleval.inputs.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BoundedMean(MeanMetric):
    """The range bounds what an unseen row could do, so even equal values get an interval."""

    interval: IntervalMethod | None = field(default_factory=Score)

    def influence(self, summary: Moments, rows: Rows) -> Influence:
        width = self.range[1] - self.range[0]
        return replace(super().influence(summary, rows), step_of_strata=width)
