import pickle
import re

import numpy as np
import polars as pl
import pytest
from great_tables import GT
from matplotlib.figure import Figure

import polars_mleval as ml
from tests.support import CLASS_SCORES, close, expanded, multiclass, one, scored


def said(summary):
    return " ".join(summary.document.findings)


def test_a_useless_model_earns_no_claim():
    frame = scored(600).with_columns(pl.col("label", "p", "guess").reverse())
    findings = said(frame.mleval.classification_report("y", "label", "p", by="g"))
    for claim in (
        "which is below",
        "not clearly better than chance",
        "no segment is clearly weaker",
    ):
        assert claim in findings
    assert "do worse than always predicting the mean" in said(
        frame.mleval.regression_report("amount", "guess")
    )
    assert "worse than chance" in said(
        scored().mleval.classification_report("y", score=-pl.col("p"))
    )


def test_only_the_weak_one_of_many_segments_is_named():
    frame = scored(60_000, decimals=6).with_columns(shop=pl.int_range(60_000) % 300)
    weak = pl.col("shop") == 77
    frame = frame.with_columns(
        pl.when(weak)
        .then(pl.col("p", "label", "guess").reverse())
        .otherwise(pl.col("p", "label", "guess"))
    )
    for report in (
        frame.mleval.classification_report("y", score="p", by="shop"),
        frame.mleval.classification_report("y", "label", by="shop"),
        frame.mleval.regression_report("amount", "guess", by="shop"),
    ):
        assert "“77” is clearly weaker" in said(report)
        assert report.frames["segments"].filter("clearly_weaker")["shop"].to_list() == [77]
        assert "280 are left out" in str(report)
    assert len(report.to_html().encode()) < 300_000


@pytest.mark.parametrize(
    ("distort", "verdict"),
    [
        (lambda logit: logit, "no clear sign"),
        (lambda logit: logit * 2, "too extreme"),
        (lambda logit: logit / 2, "too cautious"),
        (lambda logit: logit + 0.5, "run too high"),
        (lambda logit: np.where(logit < -1, -np.inf, logit), "clearly miss"),
    ],
)
def test_the_verdict_on_calibration(distort, verdict):
    generator = np.random.default_rng(0)
    logit = generator.normal(size=3000)
    frame = pl.DataFrame(
        {"y": generator.logistic(size=3000) < logit, "p": 1 / (1 + np.exp(-distort(logit)))}
    )
    assert verdict in said(frame.mleval.classification_report("y", score="p"))


def test_where_the_classes_come_from():
    frame = scored()
    assert (
        one(frame.mleval.classification_report("y", score="p").frames["confusion"])["tp"]
        == (frame["y"] & frame["label"]).sum()
    )
    percent = pl.col("p") * 100
    assert list(frame.mleval.classification_report("y", score=percent).frames) == ["auc", "roc"]
    assert "p >= 30" in str(frame.mleval.classification_report("y", score=percent, threshold=30))
    both = frame.mleval.classification_report("y", score={False: 1 - pl.col("p"), True: "p"})
    assert str(both) == str(frame.mleval.classification_report("y", score="p"))
    several = multiclass()
    by_score = several.mleval.classification_report("y", score=CLASS_SCORES).frames["confusion"]
    assert one(by_score) == close(one(several.mleval.confusion("y", "label")))


def test_every_part_uses_the_same_rows():
    frame = scored().with_columns(p=pl.when(pl.col("g") != "a").then("p"))
    report = frame.mleval.classification_report("y", "label", "p")
    assert (
        report.document.sections[0].tables
        == frame.drop_nulls()
        .mleval.classification_report("y", "label", "p")
        .document.sections[0]
        .tables
    )
    assert f"{frame['p'].null_count()} with a missing value left out" in " ".join(
        str(report).split()
    )


def test_counts_give_the_tables_of_expanded_rows():
    frame = scored()
    for call, columns in [
        (ml.classification_report, ("y", "label", "p")),
        (ml.regression_report, ("amount", "guess")),
    ]:
        counted, repeated = (
            call(frame, *columns, count="times", by="g"),
            call(expanded(frame), *columns, by="g"),
        )
        assert [one.tables for one in counted.document.sections] == [
            one.tables for one in repeated.document.sections
        ]


def test_many_classes_show_those_that_matter():
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 200, 20_000)
    wrong = (truth == 123) | (generator.random(20_000) < 0.3)
    frame = pl.DataFrame(
        {"y": truth, "x": np.where(wrong, generator.integers(0, 200, 20_000), truth)}
    )
    report = frame.mleval.classification_report("y", "x")
    matrix, by_class = report.document.sections[0].tables[0], report.document.sections[1].tables[0]
    assert "123" in matrix.labels
    assert matrix.labels[-1] == "(191 others)"
    assert sum(int(cell.replace(",", "")) for row in matrix.rows for cell in row[1:]) == 20_000
    assert by_class.rows[0][0] == "123"
    assert "180 are left out" in by_class.notes[0]


FRAME = scored(60)
AWKWARD = {
    "no rows": FRAME.clear(),
    "one row": FRAME[:1],
    "all null": FRAME.with_columns(pl.when(False).then(pl.col("y", "amount"))),
    "one class": FRAME.filter("y"),
    "constant": FRAME.with_columns(p=0.5, q=0.5, label=True, amount=2.0, guess=2.0),
    "perfect": FRAME.with_columns(p=pl.col("y") * 1.0, label="y", guess="amount"),
    "infinite": FRAME.with_columns(
        p=pl.col("p").replace(FRAME["p"][0], np.inf), amount=pl.col("amount") * 1e100
    ),
    "no weight": FRAME.with_columns(w=0),
}


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"by": "g", "weight": "w"}], ids=str)
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data_give_a_page_without_nan(kind, options):
    frame = AWKWARD[kind]
    report = ml.combine(
        frame.mleval.classification_report("y", "label", "p", **options),
        frame.mleval.regression_report("amount", "guess", **options),
        frame.mleval.comparison_report("y", ["p", "q"], resamples=20, **options),
    )
    assert not re.search(r"\b(None|nan|NaN|inf)\b", str(report) + report.to_html())


def test_tables_and_figures_to_restyle():
    report = ml.combine(
        FRAME.mleval.lm("amount ~ guess"), FRAME.mleval.classification_report("y", score="p"), FRAME
    )
    assert all(isinstance(table, GT) for table in report.tables.values())
    assert (
        "Coefficients"
        in report.tables["Linear model: Coefficients"].cols_hide("std_error").as_raw_html()
    )
    figure = report.figures["Classification report: ROC curve"]
    assert isinstance(figure, Figure)
    assert (
        figure.axes[0].lines[0].get_ydata().tolist()
        == FRAME.mleval.roc("y", "p")["sensitivity"].to_list()
    )
    assert "and 10 more rows" in str(report)


def test_the_same_input_gives_the_same_bytes():
    pages = {
        scored(3000).mleval.regression_report("amount", "guess", by="g").to_html() for _ in range(2)
    }
    assert len(pages) == 1


def test_what_cannot_be_tested_is_not_called_unclear():
    frame = scored().with_columns(right=pl.col("y") * 1, wrong=1 - pl.col("y"))
    assert "impossible to test" in said(frame.mleval.comparison_report("y", ["wrong", "right"]))
    score = pl.when(g="a").then("wrong").otherwise("p")
    assert "“a” could not be tested" in said(
        frame.mleval.classification_report("y", score=score, by="g")
    )


@pytest.mark.parametrize(
    ("copies", "verdict"),
    # R's binom.test(16, 24, alternative = "greater") gives 0.0758.
    [(1, "leaves that open (p\xa0=\xa00.076)"), (4, "which beats")],
)
def test_beating_the_baseline_takes_the_paired_test_too(copies, verdict):
    frame = pl.concat([ml.datasets.pima_predictions()] * copies)
    assert verdict in said(ml.classification_report(frame, "observed", "predicted", positive="pos"))


def test_the_first_sentence_says_what_is_found_or_confused():
    binary = ml.classification_report(
        ml.datasets.pima_predictions(), "observed", "predicted", positive="pos"
    )
    assert "finds 61.5% of the class “pos”, and 66.7% of the rows that it flags" in said(binary)
    frame = pl.DataFrame({"y": list("aaaabbc"), "label": list("abbcbbc")})
    assert "take “a” for “b”, in 50.0%" in said(ml.classification_report(frame, "y", "label"))


def test_reversed_probabilities_are_called_so_and_their_expression_is_named():
    report = scored(600).mleval.classification_report("y", score=1 - pl.col("p"))
    assert "point the wrong way" in said(report)
    assert "where an expression of p ≥ 0.5" in " ".join(report.document.methods)
    named = scored(600).mleval.classification_report("y", score=(1 - pl.col("p")).alias("q"))
    assert "where q ≥ 0.5" in " ".join(named.document.methods)


def test_text_joins_a_report_as_typed():
    inner = ml.combine("Ship <b>it</b>.", ("Why", "It is better."), title="Inner")
    for report in (inner, ml.combine(inner)):
        assert "Ship &lt;b&gt;it&lt;/b&gt;." in report.to_html()
        assert str(report).index("Ship") < str(report).index("Why") < str(report).index("better")


def test_summaries_pass_through_pickle():
    frame = scored(300)
    models = [frame.mleval.fit("y ~ p", "logistic"), frame.mleval.glm("y ~ p")]
    for model in models:
        assert pickle.loads(pickle.dumps(model)).predict(frame).equals(model.predict(frame))
    report = ml.combine(*models, frame.mleval.cross_validate("y ~ p", "lda"))
    assert pickle.loads(pickle.dumps(report)).to_html() == report.to_html()


def test_a_slope_that_is_not_clearly_negative_is_not_called_reversed():
    # Rates of 51% and 49% at probabilities of 0.2 and 0.8: a slope of -0.03, give or take 0.2.
    cells = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.2, 0.2, 0.8, 0.8], "n": [51, 49, 49, 51]})
    findings = said(cells.mleval.classification_report("y", score="p", count="n"))
    assert "are too extreme (calibration slope -0.03)" in findings
    assert "49.0% of predictions are right, which does not clearly beat the 50.0%" in findings
