"""Text, Markdown, JSON and files."""

import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import matplotlib
import multimark
import polars as pl
import pytest

import polars_mleval as ml
from polars_mleval.render import labels
from tests.support import scored

FRAME = scored(60)


@pytest.fixture(scope="module")
def report():
    return ml.combine(
        FRAME.mleval.classification_report("y", score="p", by="g"),
        FRAME.mleval.regression_report("amount", "guess"),
        FRAME.mleval.lm("amount ~ guess"),
        FRAME.mleval.cross_validate("y ~ p", "lda", k=3),
    )


def test_threads_give_the_serial_page_and_change_no_setting():
    report = FRAME.mleval.regression_report("amount", "guess")
    serial = report.to_html()
    with matplotlib.rc_context({"font.size": 21, "lines.linewidth": 7}):
        before = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: report.to_html(), range(4))) == {serial}
        assert matplotlib.rcParams.copy() == before


def test_our_own_words_print_in_any_encoding(report):
    assert str(report).isascii()


@pytest.mark.parametrize(("encoding", "shown"), [("cp1250", "ő\\u65e5"), ("cp932", "\\u0151日")])
def test_a_label_that_the_console_lacks_is_spelt_out(encoding, shown, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    print(ml.combine("Text.", title="ő日"))
    assert stream.buffer.getvalue().decode(encoding).startswith(shown)


def test_save_chooses_the_form_by_the_suffix(tmp_path):
    report, path = ml.combine(FRAME, title="Größe"), tmp_path / "new" / "report.html"
    assert report.save(str(path)) == path
    assert path.read_text("utf-8") == report.to_html()
    assert report.save(tmp_path / "a.txt").read_text("utf-8").startswith("Größe\n")
    assert report.save(tmp_path / "a.md").read_text("utf-8") == report.to_markdown()
    assert json.loads(report.save(tmp_path / "a.JSON").read_bytes()) == report.to_dict()
    with pytest.raises(ml.MlevalError, match="print the page"):
        report.save(tmp_path / "report.pdf")


def test_a_failed_save_keeps_the_old_file_and_its_rights(tmp_path, monkeypatch):
    path, drafts = ml.combine("Old.").save(tmp_path / "report.md"), []
    path.chmod(0o600)
    ml.combine("New.").save(path)
    assert path.stat().st_mode & 0o777 == 0o600

    def write_half(self, content):
        drafts.append(self)
        self.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="disk full"):
        ml.combine("Newer.").save(path)
    assert [draft.parent for draft in drafts] == [tmp_path]
    assert "New." in path.read_text("utf-8")
    assert list(tmp_path.iterdir()) == [path]


def test_the_dict_is_strict_json_with_unrounded_numbers(report):
    odd = pl.DataFrame({"day": [date(2026, 1, 2)], "x": [float("nan")], "raw": [b"a"]})
    found = ml.combine(report, odd).to_dict()
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    assert found["format_version"] == 1
    [errors] = found["parts"][0]["parts"][1]["frames"]["regression"]
    assert errors["mae"] == pytest.approx((FRAME["amount"] - FRAME["guess"]).abs().mean(), 1e-12)


def test_markdown_shows_text_as_typed():
    texts = ["a|b", "<b>x</b>", "*a* _b_ c_d", "[a](b)", "`c`", "# 1", "- 2", "1. a", "&amp; \\"]
    report = ml.combine(*texts, ("Cells", pl.DataFrame({"name": texts})))
    html = multimark.markdown_to_html(report.to_markdown(), extensions=["table"])
    for text in texts:
        escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        assert f"<li>{escaped}</li>" in html
        assert f"<td>{escaped}</td>" in html


def test_a_figure_shows_itself_without_pyplot(report):
    figure = report.figures["Classification report: ROC curve"]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("repeats", [1, 4, 20])
def test_labels_that_differ_in_the_middle_stay_different(repeats):
    side = "north_western_region_" * repeats
    shown = labels.distinct([f"{side}{store}_{side}" for store in range(20)], 125)
    assert len(set(shown)) == 20
    assert max(labels.width(line) for label in shown for line in label.splitlines()) < 130
