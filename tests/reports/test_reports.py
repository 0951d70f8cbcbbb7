"""The classification and regression reports."""

import pickle
import re
from datetime import date, datetime

import cloudpickle
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import polars_mleval as ml
from polars_mleval.reports.checks import rows
from tests.support import CLASS_SCORES, close, expanded, multiclass, one, same, scored


def said(summary):
    document = summary.document
    return " ".join([*document.findings, *(check.text for check in document.checks)])


def codes(report, status="alarm"):
    return [check["code"] for check in report.to_dict()["checks"] if check["status"] == status]


def tables(report):
    return {table.name: table for part in report.document.sections for table in part.tables}


def pima(copies=1, **options):
    frame = pl.concat([ml.datasets.pima_predictions()] * copies)
    return ml.classification_report(frame, "observed", "predicted", positive="pos", **options)


def distorted(distort, n=3000):
    generator = np.random.default_rng(0)
    logit = generator.normal(size=n)
    chance = 1 / (1 + np.exp(-distort(logit)))
    return pl.DataFrame({"y": generator.logistic(size=n) < logit, "p": chance})


def test_a_useless_model_earns_no_claim():
    frame = scored(600).with_columns(pl.col("label", "p", "guess").reverse())
    report = frame.mleval.classification_report("y", "label", "p")
    assert {"ranks_near_chance", "labels_near_chance"} <= set(codes(report))
    assert "no better than always predicting" in said(report)
    assert codes(frame.mleval.regression_report("amount", "guess")) == ["worse_than_the_mean"]
    assert "worse than chance" in said(
        scored().mleval.classification_report("y", score=-pl.col("p"))
    )


@pytest.mark.parametrize(
    ("distort", "verdict"),
    [
        (lambda logit: logit, "no clear sign"),
        (lambda logit: logit * 2, "too extreme"),
        (lambda logit: logit / 2, "too cautious"),
        (lambda logit: -logit, "point the wrong way"),
        (lambda logit: logit + 0.5, "run too high"),
        (lambda logit: logit - 0.5, "run too low"),
        (lambda logit: logit + np.sin(4 * logit), "clearly miss|too extreme"),
        (lambda logit: np.where(logit < -1, -np.inf, logit), "clearly miss|too extreme"),
    ],
)
def test_the_verdict_on_calibration(distort, verdict):
    assert re.search(verdict, said(distorted(distort).mleval.classification_report("y", score="p")))


def test_one_probability_of_0_does_not_clear_an_overconfident_model():
    frame = distorted(lambda logit: logit * 3, 400)
    frame[0, "p"] = 0.0
    assert "too_extreme" in codes(frame.mleval.classification_report("y", score="p"))


def test_a_slope_that_is_not_clearly_negative_is_not_called_reversed():
    # Rates of 51% and 49% at probabilities of 0.2 and 0.8: a slope of -0.03, give or take 0.2.
    cells = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.2, 0.2, 0.8, 0.8], "n": [51, 49, 49, 51]})
    findings = said(cells.mleval.classification_report("y", score="p", count="n"))
    assert "are too extreme. Their calibration slope is -0.029" in findings


def test_a_clear_but_slight_flaw_raises_no_alarm():
    cells = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.2, 0.2, 0.8, 0.8], "n": [203, 797, 797, 203]})
    report = cells.mleval.classification_report("y", score="p", count=pl.col("n") * 10_000)
    assert (codes(report), codes(report, "clear")) == ([], ["nearly_calibrated"])


@pytest.mark.parametrize("options", [{"weight": pl.lit(1.0)}, {"cluster": "row"}], ids=" ".join)
def test_weighted_and_clustered_reports_are_as_complete(options):
    frame = distorted(lambda logit: logit * 3, 400).with_row_index("row")
    plain, other = (
        frame.mleval.classification_report("y", score="p", **own) for own in ({}, options)
    )
    assert codes(other) == codes(plain) == ["too_extreme"]
    assert list(other.frames) == list(plain.frames)
    columns = ["metric", "estimate", "low", "high"]
    same(other.frames["evaluate"].select(columns), plain.frames["evaluate"].select(columns), 0.05)


def test_several_classes_get_losses_and_a_verdict_on_calibration():
    frame, columns = multiclass(3000), list(CLASS_SCORES.values())
    report = frame.mleval.classification_report("y", score=CLASS_SCORES)
    loss = report.frames["evaluate"].filter(metric="log_loss")["estimate"].item()
    assert loss == close(metrics.log_loss(frame["y"], frame[columns].to_numpy()))
    assert all(each.detail.startswith("95% CI") for each in report.document.headlines)
    sharp = frame.with_columns(pl.col(columns) ** 6 / pl.sum_horizontal(pl.col(columns) ** 6))
    assert "too_extreme" in codes(sharp.mleval.classification_report("y", score=CLASS_SCORES))


def test_each_number_has_one_interval():
    report = scored(40).mleval.classification_report("y", score="p")
    area, table = one(report.frames["auc"]), one(report.frames["confusion"])
    assert f"{area['auc_low']:.3f} to {area['auc_high']:.3f}" in report.document.headlines[0].detail
    for name in ("accuracy", "kappa"):
        shown = one(report.frames["evaluate"].filter(metric=name))
        assert [shown["low"], shown["high"]] == close([table[f"{name}_low"], table[f"{name}_high"]])


def test_a_model_that_flags_nothing_is_said_to():
    frame = pl.DataFrame({"y": [1, 0], "label": [0, 0], "n": [20, 100_000]})
    report = frame.mleval.classification_report("y", "label", count="n")
    assert report.document.checks[0].text.startswith("The model flags nothing")
    assert "Accuracy" not in [headline.label for headline in report.document.headlines]


@pytest.mark.parametrize(
    ("copies", "verdict"), [(1, "does not clearly beat always"), (4, "clearly beats always")]
)
def test_beating_guessing_gets_one_answer(copies, verdict):
    # R's binom.test(16, 24, alternative = "greater") gives 0.0758.
    assert verdict in said(pima(copies))


def test_the_first_sentences_say_what_is_found_or_confused():
    assert "finds 61.5% of the “pos” rows, and 66.7% of the rows that it flags" in said(pima())
    frame = pl.DataFrame({"y": list("aaaabbc"), "label": list("abbcbbc")})
    findings = said(ml.classification_report(frame, "y", "label"))
    assert "take “a” for “b”, as in 50.0%" in findings
    assert "weakest class is “a”: the model finds 25.0%" in findings


def test_where_the_classes_come_from():
    frame, percent = scored(), pl.col("p") * 100
    report = frame.mleval.classification_report("y", score="p")
    assert one(report.frames["confusion"])["tp"] == (frame["y"] & frame["label"]).sum()
    assert "confusion" not in frame.mleval.classification_report("y", score=percent).frames
    thresholded = frame.mleval.classification_report("y", score=percent, threshold=30)
    assert "where an expression of p ≥ 30" in " ".join(thresholded.document.methods)
    both = frame.mleval.classification_report("y", score={False: 1 - pl.col("p"), True: "p"})
    assert str(both) == str(report)
    several = multiclass()
    by_score = several.mleval.classification_report("y", score=CLASS_SCORES).frames["confusion"]
    assert one(by_score) == close(one(several.mleval.confusion("y", "label")))


def test_two_classes_with_neither_positive():
    frame = scored().with_columns(y=pl.col("y").replace_strict({True: "cat", False: "dog"}))
    options = {"score": {"cat": "p", "dog": 1 - pl.col("p")}, "by": "g", "attribute": "g"}
    with pytest.raises(ml.MlevalError, match='average="macro"'):
        frame.mleval.classification_report("y", **options)
    report = frame.mleval.classification_report("y", average="macro", **options)
    assert one(report.frames["auc"])["auc"] == close(
        metrics.roc_auc_score(frame["y"] == "cat", frame["p"])
    )


def test_every_part_uses_the_same_rows_and_skipped_rows_are_news():
    frame = scored().with_columns(p=pl.when(pl.col("g") != "a").then("p"))
    report = frame.mleval.classification_report("y", "label", "p")
    assert tables(report) == tables(
        frame.drop_nulls().mleval.classification_report("y", "label", "p")
    )
    assert codes(report)[0] == "unpredicted"
    assert f"({frame['p'].null_count()} rows)" in said(report)


def test_counts_give_the_tables_of_expanded_rows():
    frame = scored()
    for call, columns in [
        (ml.classification_report, ("y", "label", "p")),
        (ml.regression_report, ("amount", "guess")),
    ]:
        counted = call(frame, *columns, count="times", by="g")
        assert tables(counted) == tables(call(expanded(frame), *columns, by="g"))


def test_a_summary_of_many_rows_gives_the_same_figures(monkeypatch):
    frame = distorted(lambda logit: logit * 1.3, 50_000)
    exact = frame.mleval.classification_report("y", score="p")
    monkeypatch.setattr(rows, "MOST_ROWS_UNSUMMARISED", 1000)
    summarised = frame.mleval.classification_report("y", score="p")
    assert said(summarised) == said(exact)
    for name in ("evaluate", "calibration_tests"):
        same(*(own.frames[name].select("estimate", "low") for own in (summarised, exact)), 2e-3)


def test_many_classes_show_those_that_matter():
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 30, 6000)
    guess = np.where(generator.random(6000) < 0.3, generator.integers(0, 12, 6000), truth)
    frame = pl.DataFrame({"y": truth, "x": np.where(truth == 23, 27, guess)})
    report = frame.mleval.classification_report("y", "x")
    matrix, by_class = tables(report)["Confusion matrix"], tables(report)["By class"]
    assert "take “23” for “27”" in said(report)
    assert "never finds the class “23”" in said(report)
    assert {"23", "27", "(19 others)"} <= set(matrix.labels)
    assert sum(int(cell.replace(",", "")) for row in matrix.rows for cell in row[1:]) == 6000
    assert "23" in [row[0] for row in by_class.rows]
    assert len(by_class.rows) + len(by_class.more_rows) == 30


def test_only_the_weak_one_of_many_segments_is_named():
    frame = scored(30_000, decimals=6).with_columns(shop=pl.int_range(30_000) % 100)
    columns = pl.col("p", "label", "guess")
    frame = frame.with_columns(pl.when(shop=77).then(columns.reverse()).otherwise(columns))
    for report in (
        frame.mleval.classification_report("y", score="p", by="shop"),
        frame.mleval.classification_report("y", "label", by="shop"),
        frame.mleval.regression_report("amount", "guess", by="shop"),
    ):
        assert "“77” is clearly weaker" in said(report)
        assert report.frames["segments"].filter("clearly_weaker")["shop"].to_list() == [77]
    page = report.to_html()
    assert all(f">{shop}</span></th>" in page for shop in range(100))


def test_segments_are_compared_by_a_fair_measure():
    # Both segments have a sensitivity of 60% and a specificity of 95%.
    cells = pl.DataFrame({"y": [1, 1, 0, 0] * 2, "label": [1, 0, 0, 1] * 2, "g": list("aaaabbbb")})
    cells = cells.with_columns(n=pl.Series([600, 400, 950, 50, 60, 40, 1805, 95]))
    report = cells.mleval.classification_report("y", "label", by="g", count="n")
    assert codes(report) == []
    assert "weaker than the others in balanced accuracy" in said(report)
    noise = np.random.default_rng(0).normal(size=400)
    stores = pl.DataFrame({"store": ["big", "small"] * 200, "sales": [1000, 10] * 200})
    stores = stores.with_columns(guess=pl.col("sales") + pl.Series([20, 5] * 200) * noise)
    findings = said(stores.mleval.regression_report("sales", "guess", by="store"))
    assert "“small” is clearly weaker. Its WAPE" in findings


def test_a_segment_that_cannot_be_tested_is_not_cleared():
    frame = scored().with_columns(y=pl.col("y") & (pl.col("g") != "a"))
    report = frame.mleval.classification_report("y", score="p", by="g")
    assert "“a” could not be compared" in said(report)


def test_the_users_metric_leads_and_compares():
    frame = scored().with_columns(day=pl.int_range(300), last=pl.col("amount").reverse())
    report = frame.mleval.classification_report("y", "label", by="g", metric="fbeta", beta=2)
    headline = report.document.headlines[0]
    assert "beta=2" in headline.label
    assert headline.value == f"{metrics.fbeta_score(frame['y'], frame['label'], beta=2):.3f}"
    assert "beta=2" in said(report)
    report = frame.mleval.regression_report("amount", "guess", metric="pinball", quantile=0.9)
    assert "bias" not in said(report)
    cost = ml.mean_metric("cost", lambda truth, guess: (truth - guess).abs() * 3, better="lower")
    for metric in (cost, ml.metric("relative_mae", baseline="last")):
        options = {"by": "g", "time": "day", "attribute": "y", "slices": "p", "metric": metric}
        report = frame.mleval.regression_report("amount", "guess", **options)
        assert report.frames["segments"]["metric"][0] == metric.name
    doubled = pl.when(g="b").then(pl.col("guess") * 2).otherwise("guess")
    assert "weaker" in codes(frame.mleval.regression_report("amount", doubled, by="g", metric=cost))
    with pytest.raises(ml.MlevalError, match="Use it in `evaluate`"):
        frame.mleval.regression_report("amount", "guess", metric="roc_auc")
    with pytest.raises(ml.MlevalError, match="also pass a `metric=`"):
        frame.mleval.classification_report("y", "label", beta=2)
    with pytest.raises(ml.MlevalError, match="needs `score=`"):
        frame.mleval.classification_report("y", "label", metric="roc_auc")


@pytest.mark.parametrize(
    ("time", "labels"),
    [
        (date(2026, 1, 1) + pl.duration(days=pl.col("i") // 2), ["2026-01", "2026-02"]),
        (datetime(2026, 1, 1) + pl.duration(minutes="i"), ["2026-01-01 00:00", "2026-01-01 01:00"]),
        (pl.date(2026, pl.col("i") % 12 + 1, 1).dt.to_string("%Y-%m"), ["2026-01", "2026-02"]),
        (pl.col("i") % 12 + 1, ["1", "2"]),
        (pl.col("i"), ["from 0", "from 50"]),
        (pl.col("i") / 1000, ["from 0.0", "from 0.05"]),
    ],
)
def test_periods_are_in_time_order(time, labels):
    frame = scored(720).with_columns(i=pl.int_range(720)).with_columns(t=time).reverse()
    report = frame.mleval.classification_report("y", "label", time="t", reference=frame.select("p"))
    assert [row[0] for row in tables(report)["Periods"].rows][:2] == labels
    assert report.frames["periods"]["n"].sum() == 720
    assert report.frames["drift_history"]["label"].to_list()[:2] == labels


def test_a_time_without_an_order_is_refused():
    with pytest.raises(ml.MlevalError, match=r"str\.to_date"):
        scored().mleval.classification_report("y", "label", time="g")
    with pytest.raises(ml.MlevalError, match="fill_nan"):
        scored().mleval.classification_report("y", "label", time=pl.col("w") / pl.col("w"))


def test_a_period_that_lacks_labels_is_news():
    frame = scored(900).with_columns(month=pl.int_range(900) // 100 + 1)
    is_pending = (pl.col("month") == 9) & (pl.int_range(900) % 2 == 0)
    report = frame.mleval.classification_report(
        pl.when(~is_pending).then("y"), "label", time="month"
    )
    assert "In “9”, 50.0% of rows have none" in said(report)
    assert "Missing outcomes over time" in report.figures


def test_a_slice_may_have_the_name_of_any_role():
    frame = scored(2000).with_columns(score="q", truth="g", weight="w")
    frame = frame.with_columns(label=pl.col("label") ^ (pl.col("truth") == "b"))
    report = frame.mleval.classification_report("y", "label", slices=["score", "truth", "weight"])
    assert frame.filter(pl.sql_expr(report.frames["slices"]["slice"][0])).equals(
        frame.filter(g="b")
    )


def test_sections_that_were_not_asked_for_stay_out():
    assert [section.title for section in pima().document.sections] == ["Predicted classes"]


FRAME = scored(60).with_columns(day=pl.int_range(60))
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
EVERYTHING = {"time": "day", "attribute": "g", "slices": "other_guess", "reference": FRAME}


@pytest.mark.parametrize("options", [{"by": "g"}, {"weight": "w"}], ids=str)
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data_give_a_report_without_nan(kind, options):
    frame = AWKWARD[kind]
    report = ml.combine(
        frame.mleval.classification_report("y", "label", "p", **options, **EVERYTHING),
        frame.mleval.regression_report("amount", "guess", **options, **EVERYTHING),
        frame.mleval.comparison_report("y", ["p", "q"], resamples=20, **options),
    )
    text = report.to_html() if kind in ("constant", "infinite") and "by" in options else str(report)
    assert not re.search(r"\b(None|nan|NaN|inf)\b", text)
    assert all(
        plot.caption
        for leaf in report.document.leaves
        for part in leaf.sections
        for plot in part.plots()
    )


def test_the_same_rows_in_any_order_give_the_same_bytes_even_after_pickling():
    frames = scored(3000), scored(3000).reverse()
    first, second = (own.mleval.regression_report("amount", "guess", by="g") for own in frames)
    assert first.to_html() == pickle.loads(pickle.dumps(second)).to_html()


class Client:
    """Runs each task here, after the pickling that would send it to a worker."""

    def submit(self, function, item, pure):
        return pickle.loads(cloudpickle.dumps(function))(item)

    def gather(self, results):
        return results

    def __reduce__(self):
        raise TypeError("a client does not travel")


@pytest.mark.parametrize("weight", [None, "w"])
def test_partitions_say_what_they_could_not_check(weight):
    frame = scored(900).with_columns(day=pl.int_range(900))
    parts = ml.partitioned(list(frame.iter_slices(400)), client=Client())
    options = {**EVERYTHING, "by": "g", "attribute": "other_label", "weight": weight}
    for call, columns, needs_rows in [
        ("classification_report", ("y", "label", "p"), ["calibration", "segments", "periods"]),
        ("regression_report", ("amount", "guess"), []),
    ]:
        found, local = (getattr(own, call)(*columns, **options) for own in (parts, frame.mleval))
        skipped = {own["topic"] for own in found.to_dict()["checks"] if own["code"] == "needs_rows"}
        assert skipped == {"slices", *(needs_rows if weight else [])}
        for name in {"Segments", "Periods", "Fairness", "Drift", "Calibration"} & set(
            tables(found)
        ):
            assert tables(found)[name].rows == tables(local)[name].rows
