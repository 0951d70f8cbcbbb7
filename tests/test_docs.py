"""The manual's examples run in order, page by page.

A `text` block straight after a `python` block is what that code prints. `REFRESH_DOCS=1` makes the
test write those blocks instead of checking them.
"""

import os
import re

import polars as pl
import pytest

from tests.support import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLE = re.compile(r"```python\n((?s:.*?))```\n(?:\n```text\n((?s:.*?))```\n)?")


@pytest.mark.parametrize(
    "page", [name for name, path in PAGES.items() if EXAMPLE.search(path.read_text("utf-8"))]
)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}

    def with_its_output(example):
        code, shown = example.groups()
        exec(code, names)
        printed = "".join(f"{line.rstrip()}\n" for line in capsys.readouterr().out.splitlines())
        return example[0] if shown is None else f"```python\n{code}```\n\n```text\n{printed}```\n"

    written = PAGES[page].read_text("utf-8")
    with pl.Config(float_precision=3):
        current = EXAMPLE.sub(with_its_output, written)
    if os.environ.get("REFRESH_DOCS"):
        PAGES[page].write_text(current, "utf-8")
    assert PAGES[page].read_text("utf-8") == current


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []
