"""What every report must keep to, whatever its data."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import polars_mleval as ml
from simulations import reports as simulated

BAD_NEWS = {"Weaker", "Worse", "Differs", "Drifted"}
NUMBER = re.compile(r"(?<![\w“-])-?\d[\d,]*\.(\d+)%?")
designs = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 10_000),
        "n": st.sampled_from([900, 12, 60, 3000]),
        "shops": st.sampled_from([35, 1, 4]),
        "spoilt": st.sampled_from([0.3, 0, 1]),
        "rounded": st.booleans(),
        "options": st.sampled_from([{}, {"weight": "w"}, {"cluster": "customer"}]),
    }
)


def build(kind, seed, n, shops, spoilt, rounded, options):
    """A report on rows whose predictions are shuffled in a share of the shops."""
    generator = np.random.default_rng(seed)
    make, columns = {
        "classes": (simulated.three_classes, simulated.CLASSES),
        "numbers": (simulated.numbers, ["guess"]),
    }.get(kind, (simulated.classified, ["p"]))
    frame, reference = make(generator, n=n), make(generator, n=n).select("x", "z")
    frame = frame.with_columns(
        shop=generator.integers(0, shops, n),
        w=generator.exponential(size=n),
        customer=generator.integers(0, n // 3, n),
        z=pl.col("z") + spoilt,
        good=pl.col(columns[0]),
    )
    is_spoilt = pl.col("shop") >= shops * (1 - spoilt)
    frame = frame.with_columns(
        pl.when(is_spoilt).then(pl.col(columns).reverse()).otherwise(pl.col(columns))
    )
    if rounded and len(columns) == 1:
        frame = frame.with_columns(pl.col(columns).round(1))
    if kind == "comparison":
        return ml.comparison_report(frame, "y", ["good", "p"], by="shop", **options)
    reference = reference.with_columns(w=1.0, customer=pl.int_range(n))
    options = {**options, "by": "shop", "time": "day", "attribute": "sex", "reference": reference}
    options["slices"] = ["channel", "z"]
    if kind == "numbers":
        return ml.regression_report(frame, "y", "guess", **options)
    score = {name: name for name in columns} if kind == "classes" else "p"
    return ml.classification_report(frame, "y", score=score, **options)


def tables_of(document, title):
    return [table for part in document.sections if part.title == title for table in part.tables]


def a_check_that_did_not_run_clears_nothing(document):
    for section in document.sections:
        statuses = [check.status for check in document.checks if check.section == section.title]
        for table in section.tables:
            verdicts = [
                row[-1] for row in (*table.rows, *table.more_rows) if row[-1] != "Reference"
            ]
            if "Not tested" in verdicts and section.title != "Differences":
                assert "not_run" in statuses, table.name
            if set(verdicts) == {"Not tested"} or (table.name != "Tests" and "No test" in verdicts):
                assert "clear" not in statuses, table.name


def what_is_cut_is_not_bad_news_and_is_kept(document):
    for section in document.sections:
        for table in section.tables:
            assert not BAD_NEWS & {row[-1] for row in table.more_rows}
    [table] = tables_of(document, "Segments")
    names = sorted(int(row[0]) for row in (*table.rows, *table.more_rows))
    assert names == document.frames["segments"]["shop"].to_list()


def every_sentence_agrees_with_its_table(document):
    for title in ("Segments", "Over time", "Fairness", "Drift"):
        rows = [row for table in tables_of(document, title) for row in table.rows]
        named = {
            subject
            for check in document.checks
            if check.section == title
            and check.data["code"] in ("weaker", "loses", "gap", "drifted")
            for subject in check.data["subjects"]
        }
        assert named == {row[0] for row in rows if row[-1] in BAD_NEWS}
    tables = [table for section in document.sections for table in section.tables]
    said = [(text, tables) for text in document.findings]
    said += [(check.text, tables_of(document, check.section)) for check in document.checks]
    said += [(f"{each.value} {each.detail}", tables) for each in document.headlines]
    for text, beside in said:
        cells = " ".join(" ".join(row) for table in beside for row in (*table.rows, table.notes))
        shown = [value_of(number) for number in NUMBER.finditer(cells)]
        for number in NUMBER.finditer(text.replace("gives 0.5", "").replace("of 0.5,", "")):
            value, slack = value_of(number)
            assert any(abs(value - other) <= slack + own for other, own in shown), text


def value_of(number):
    """A printed number, and how far its rounding may have moved it."""
    scale = 0.01 if number[0].endswith("%") else 1
    value = float(number[0].rstrip("%").replace(",", ""))
    return value * scale, 0.501 * 10.0 ** -len(number[1]) * scale


@pytest.mark.parametrize("kind", ["binary", "classes", "numbers", "comparison"])
@settings(max_examples=6, phases=[Phase.generate])
@given(design=designs)
def test_the_three_rules(kind, design):
    report = build(kind, **design)
    a_check_that_did_not_run_clears_nothing(report.document)
    what_is_cut_is_not_bad_news_and_is_kept(report.document)
    every_sentence_agrees_with_its_table(report.document)
    assert not re.search(r"\b(None|nan|NaN|inf)\b", str(report))


@pytest.mark.parametrize("fault", simulated.FAULTS)
def test_a_planted_fault_is_found(fault):
    report = simulated.full_report(np.random.default_rng(0), fault=fault, n=5000)
    assert simulated.FAULTS[fault] in simulated.alarms(report)
    every_sentence_agrees_with_its_table(report.document)


def test_with_nothing_wrong_it_says_what_was_checked():
    checks = simulated.full_report(np.random.default_rng(0)).to_dict()["checks"]
    assert {check["status"] for check in checks} == {"clear"}
    assert {check["topic"] for check in checks} == set(simulated.FAULTS.values())


def test_false_alarms_are_rare():
    [rate] = simulated.run("Report, nothing wrong: clustered", 6)
    assert not rate.is_clearly_wrong()
