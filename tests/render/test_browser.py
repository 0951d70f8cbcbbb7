"""Pages in Chromium. Skipped where there is none."""

import shutil

import numpy as np
import polars as pl
import pytest
from great_tables import GT
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import polars_mleval as ml
from tests.support import CLASS_SCORES, multiclass, scored

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium")

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = ['<script>&"', "<img src=x onerror=f()>", "$x^2$ &amp; {{ 7 }}", "_**b**</svg>'"]
LONG = "a_very_long_name_" * 12
LONG_CLASSES = [f"subscription_cancellation_{letter}" for letter in "abcdefghij"]
CAPITALS = [
    "ACCOUNT_MANAGEMENT",
    "WWWWWWWWWWWWWWWWWWWWWW",
    "PAYMENT_PROBLEM",
    "日本語のクラス名です",
]
# The printable width of A4, in pixels.
PAPER = 673


def confused(names):
    truth, predicted = np.random.default_rng(0).choice(names, (2, 600))
    frame = pl.DataFrame({"y": truth, "label": predicted, "n": 100_000})
    return frame.mleval.classification_report("y", "label", count="n", title=names[0])


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture(scope="module")
def report():
    names = dict(zip(CLASS_SCORES, MARKUP, strict=True))
    classes = multiclass().with_columns(pl.col("y", "label").replace(names))
    segment = pl.col("g").replace({"a": MARKUP[0], "b": MARKUP[1], "c": LONG})
    frame = (
        scored(1500)
        .with_columns(segment)
        .rename({"g": MARKUP[2], "p": MARKUP[0], "amount": MARKUP[1]})
    )
    models = dict(zip(MARKUP, ["lda", "naive_bayes"], strict=False))
    line = frame.mleval.lm(f"`{MARKUP[1]}` ~ `{MARKUP[0]}` + `{MARKUP[2]}`")
    figure = Figure(figsize=(12, 3))
    figure.add_subplot().plot([1, 2])
    return ml.combine(
        classes.mleval.classification_report(
            "y",
            "label",
            {names[name]: column for name, column in CLASS_SCORES.items()},
            title=MARKUP[3],
        ),
        frame.mleval.classification_report("y", score=MARKUP[0], by=MARKUP[2], title=LONG),
        frame.mleval.regression_report(MARKUP[1], "guess", by=MARKUP[2]),
        frame.mleval.comparison_report("y", [MARKUP[0], "q"], by=MARKUP[2]),
        frame.mleval.cross_validate("y ~ q", models, k=3),
        line,
        ml.model_table({MARKUP[0]: line, MARKUP[3]: line}),
        confused(LONG_CLASSES),
        confused(CAPITALS),
        (MARKUP[1], frame.head(60).with_columns(note=pl.lit("two\nlines\tand a tab"))),
        ("A figure", figure),
        ("A table", GT(pl.DataFrame({"name": MARKUP}))),
        title=MARKUP[0],
    )


@pytest.fixture(scope="module")
def opened(browser, report, tmp_path_factory):
    path = report.save(tmp_path_factory.mktemp("pages") / "report.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: requests.append(message.text))
    page.goto(path.as_uri())
    return page, [url for url in requests if url != path.as_uri() and not url.startswith("data:")]


def shown(opened, width, media="screen", font=""):
    page, _ = opened
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.evaluate(
        """font => {
            window.sheet ??= document.head.appendChild(document.createElement('style'));
            sheet.textContent = font && `.mleval * { font-family: ${font} !important }`;
        }""",
        font,
    )
    return page


def outside(page, inner, outer):
    """The text of each visible `inner` element that reaches out of its nearest `outer`."""
    return page.evaluate(
        """([inner, outer]) => [...document.querySelectorAll(inner)].filter(element => {
            const own = element.getBoundingClientRect();
            const whole = element.closest(outer).getBoundingClientRect();
            return element.checkVisibility() && (own.left < whole.left - 2
                || own.right > whole.right + 2 || own.top < whole.top - 2
                || own.bottom > whole.bottom + 2);
        }).map(element => element.textContent)""",
        [inner, outer],
    )


def test_nothing_leaves_the_page_or_runs_in_it(opened):
    page, requests = opened
    assert requests == []
    assert page.locator("script, img:not([src^=data]), iframe, b, strong, [onerror]").count() == 0


@pytest.mark.parametrize("font", ["", "'DejaVu Sans'", "monospace"])
@pytest.mark.parametrize(
    ("width", "media"), [(390, "screen"), (800, "screen"), (1280, "screen"), (PAPER, "print")]
)
def test_every_cell_and_label_is_inside_its_page_or_plot(opened, width, media, font):
    page = shown(opened, width, media, font)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert outside(page, "svg text", "svg") == []
    assert outside(page, "figure", ".blocks") == []
    if media == "print":
        assert outside(page, "th, td", "figure") == []


def test_a_printed_matrix_has_every_class(opened):
    page = shown(opened, PAPER, "print")
    assert set(LONG_CLASSES) <= set(page.locator("thead th:visible").all_inner_texts())


def test_a_table_is_copied_as_a_grid(opened):
    copied = shown(opened, 1280).evaluate(
        """[...document.querySelectorAll('.grid table')].filter(table => table.checkVisibility())
        .map(table => {
            getSelection().selectAllChildren(table);
            return [getSelection().toString(), table.rows.length, table.rows[0].cells.length];
        })"""
    )
    assert len(copied) > 20
    for text, rows, columns in copied:
        cells = [line.count("\t") + 1 for line in text.strip("\n").split("\n")]
        assert cells == [columns] * rows, text


def test_rows_keep_their_names_while_a_table_scrolls(opened):
    page = shown(opened, 390)
    scrolled = page.evaluate(
        """[...document.querySelectorAll('.grid > div')]
        .filter(box => (box.scrollLeft = 1000) && box.scrollLeft > 0).length"""
    )
    assert scrolled > 2
    assert outside(page, ".grid tbody th", "figure") == []


def test_contents_lead_to_each_section_and_back(opened):
    page = shown(opened, 1280)
    lost = """[...document.querySelectorAll('a')].filter(
        link => !document.getElementById(link.hash.slice(1))).map(link => link.textContent)"""
    assert page.evaluate(lost) == []
    assert page.locator("nav a").count() > 30
    assert page.locator(".part .heading").count() == page.locator(".part .heading .back").count()


def test_markup_in_names_is_shown_as_typed(opened):
    page, _ = opened
    assert page.title() == page.locator("h1").inner_text() == MARKUP[0]
    for where in ("thead th", "tbody th", "svg text"):
        assert set(MARKUP) <= {text.strip() for text in page.locator(where).all_text_contents()}


def test_plots_have_text_alternatives_and_ids_are_unique(opened):
    page, _ = opened
    described = page.locator("[role=img][aria-label]:not([aria-label=''])").count()
    assert described == page.locator("svg, img").count() > 10
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))


def test_a_notebook_keeps_its_own_style(browser):
    around = (
        "<main><h1>a</h1><p class='note'>b</p><table><tr><td "
        "class='gt_row'>c</td></tr></table><svg><path/></svg></main>"
    )
    styles = """[...document.querySelectorAll('html, body, main *')].map(element => {
        const style = getComputedStyle(element);
        return [...style].filter(name => !/height|origin|block-size/.test(name))
            .map(name => name + style.getPropertyValue(name));
    })"""
    page, found = browser.new_page(), []
    for output in ("", confused(["a", "b", "c"])._repr_html_()):
        page.set_content(around + output)
        found.append(page.evaluate(styles))
    assert found[0] == found[1]
