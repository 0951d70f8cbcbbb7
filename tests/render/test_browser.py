"""Pages in Chromium. Skipped where there is none."""

import shutil

import polars as pl
import pytest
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
HOSTILE = ['<script>&"', "<img src=x onerror=f()>", "$x^2$ &amp; {{ 7 }}", "_**b**</svg>'"]
LONG = "a_very_long_name_" * 12


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture(scope="module")
def report():
    names = dict(zip(CLASS_SCORES, HOSTILE, strict=True))
    classes = multiclass().with_columns(pl.col("y", "label").replace(names))
    segment = pl.col("g").replace({"a": HOSTILE[0], "b": HOSTILE[1], "c": LONG})
    frame = (
        scored(1500)
        .with_columns(segment)
        .rename({"g": HOSTILE[2], "p": HOSTILE[0], "amount": HOSTILE[1]})
    )
    models = dict(zip(HOSTILE, ["lda", "naive_bayes"], strict=False))
    line = frame.mleval.lm(f"`{HOSTILE[1]}` ~ `{HOSTILE[0]}` + `{HOSTILE[2]}`")
    return ml.combine(
        classes.mleval.classification_report(
            "y",
            "label",
            {names[name]: column for name, column in CLASS_SCORES.items()},
            title=HOSTILE[3],
        ),
        frame.mleval.classification_report("y", score=HOSTILE[0], by=HOSTILE[2], title=LONG),
        frame.mleval.regression_report(HOSTILE[1], "guess", by=HOSTILE[2]),
        frame.mleval.comparison_report("y", [HOSTILE[0], "q"], by=HOSTILE[2]),
        frame.mleval.cross_validate("y ~ q", models, k=3),
        line,
        ml.model_table({HOSTILE[0]: line, HOSTILE[3]: line}),
        (HOSTILE[1], frame),
        title=HOSTILE[0],
    )


@pytest.fixture(scope="module")
def opened(browser, report, tmp_path_factory):
    path, page, requests = (
        report.save(tmp_path_factory.mktemp("pages") / "report.html"),
        browser.new_page(),
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: requests.append(message.text))
    page.goto(path.as_uri())
    return page, [url for url in requests if url != path.as_uri() and not url.startswith("data:")]


def test_nothing_leaves_the_page_or_runs_in_it(opened):
    page, requests = opened
    assert requests == []
    assert page.locator("script, img, iframe, b, strong, [onerror]").count() == 0


@pytest.mark.parametrize(
    ("width", "media"), [(390, "screen"), (800, "screen"), (1280, "screen"), (673, "print")]
)
def test_the_page_does_not_overflow(opened, width, media):
    page, _ = opened
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    clipped = """[...document.querySelectorAll('svg text')].filter(text => {
        const own = text.getBoundingClientRect();
        const whole = text.closest('svg').getBoundingClientRect();
        return own.left < whole.left - 2 || own.right > whole.right + 2;
    }).map(text => text.textContent)"""
    assert page.evaluate(clipped) == []


def test_hostile_text_is_shown_as_typed(opened):
    page, _ = opened
    assert page.title() == page.locator("h1").inner_text() == HOSTILE[0]
    for where in ("thead th", "tbody th", "svg text"):
        assert set(HOSTILE) <= {text.strip() for text in page.locator(where).all_text_contents()}


def test_plots_have_text_alternatives_and_ids_are_unique(opened):
    page, _ = opened
    assert (
        page.locator("[role=img][aria-label]:not([aria-label=''])").count()
        == page.locator("svg").count()
        > 10
    )
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(one => one.id)")
    assert len(ids) == len(set(ids))


def test_a_notebook_keeps_its_own_style(browser, report):
    around = (
        "<main><h1>a</h1><p class='note'>b</p><table><tr><td "
        "class='gt_row'>c</td></tr></table><svg><path/></svg></main>"
    )
    styles = """[...document.querySelectorAll('html, body, main *')].map(one => {
        const style = getComputedStyle(one);
        return [...style].filter(name => !/height|origin|block-size/.test(name))
            .map(name => name + style.getPropertyValue(name));
    })"""
    page, found = browser.new_page(), []
    for output in ("", report._repr_html_()):
        page.set_content(around + output)
        found.append(page.evaluate(styles))
    assert found[0] == found[1]
