"""docs/metrics.md has a row for each metric, which says what the metric says of itself."""

from polars_mleval.metrics.registry import METRICS
from tests.support import ROOT


def row_of(metric):
    cells = [
        f"`{metric.name}`",
        metric.definition,
        "{:g} to {:g}".format(*metric.range),
        metric.direction,
        metric.undefined or "",
        metric.source,
    ]
    return f"| {' | '.join(cells)} |"


def test_the_page_has_every_metric():
    lines = (ROOT / "docs/metrics.md").read_text("utf-8").splitlines()
    assert [row for row in map(row_of, METRICS.values()) if row not in lines] == []
