import re

import pytest

from polars_mleval.metrics.table import METRICS
from tests.support import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    name: re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)
    for name, path in PAGES.items()
}


def reference_row(metric):
    cells = [
        f"`{metric.name}`",
        metric.definition,
        "{:g} to {:g}".format(*metric.range),
        metric.direction,
        metric.undefined,
        metric.source,
    ]
    return f"| {' | '.join(cells)} |"


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run_and_save_their_report(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(EXAMPLES[page]), {})
    assert list(tmp_path.glob("*.html"))


def test_the_reference_has_every_metric():
    lines = PAGES["reference.md"].read_text("utf-8").splitlines()
    assert [row for row in map(reference_row, METRICS.values()) if row not in lines] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []
