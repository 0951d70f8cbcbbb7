"""The comparison report."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_pinball_loss

import polars_mleval as ml
from tests.reports.test_reports import codes, said, tables
from tests.support import CLASS_SCORES, close, multiclass, scored


def test_every_store_where_the_challenger_loses_is_shown_and_named():
    generator = np.random.default_rng(0)
    store = np.repeat(np.arange(25), 200)
    spread = np.where(store % 5 == 0, 1.5, 0.3)
    old, new = generator.normal(size=(2, len(store)))
    frame = pl.DataFrame({"store": store, "y": 0.0, "old": old, "new": new * spread})
    report = frame.mleval.comparison_report("y", ["old", "new"], metric="mae", by="store")
    table = tables(report)["new by store"]
    assert [row[0] for row in table.rows if row[-1] == "Worse"] == ["0", "5", "10", "15", "20"]
    assert len(table.rows) + len(table.more_rows) == 25
    assert "ahead of “old” in 20 of 25 segments and behind in 5" in said(report)
    assert codes(report) == ["loses"]


def test_a_model_cannot_win_by_abstaining():
    frame = pl.DataFrame(
        {"y": [1] * 100, "old": [0] * 10 + [1] * 90, "new": [1] * 40 + [None] * 60}
    )
    with pytest.raises(ml.MlevalError, match="'new'"):
        frame.mleval.comparison_report("y", ["old", "new"], metric="accuracy")
    report = frame.mleval.comparison_report("y", ["old", "new"], metric="accuracy", missing="drop")
    assert report.document.checks[0].text.startswith("“new” has no prediction for 60.0%")
    assert report.frames["evaluate"]["estimate"].to_list() == [0.75, 1]
    frame = scored().with_columns(new=pl.when(pl.col("y") == pl.col("label")).then("p"))
    report = frame.mleval.comparison_report("y", ["q", "new"], missing="drop")
    assert "better than “q” in ROC AUC on the rows that every model predicted" in said(report)


def test_a_metrics_parameter_is_used_and_stated():
    frame = scored()
    models = ["guess", "other_guess"]
    report = frame.mleval.comparison_report("amount", models, metric="pinball", quantile=0.9)
    expected = [mean_pinball_loss(frame["amount"], frame[name], alpha=0.9) for name in models]
    assert report.frames["evaluate"]["estimate"].to_list() == close(expected)
    assert "in pinball loss (quantile=0.9)" in said(report)


def test_the_best_of_many_models_is_named_and_shown():
    models = {f"model {place}": pl.col("q") + place * pl.col("y") / 20 for place in range(7)}
    report = scored().mleval.comparison_report("y", models)
    assert report.document.findings[0].startswith("Of 7 models, “model 6” has the best")
    assert "ROC AUC: model 6" in [headline.label for headline in report.document.headlines]


def test_scores_for_several_classes():
    blurred = {name: pl.col(column).round(1) for name, column in CLASS_SCORES.items()}
    report = multiclass().mleval.comparison_report("y", {"blurred": blurred, "sharp": CLASS_SCORES})
    assert report.frames["compare"]["difference"].item() > 0


def test_what_cannot_be_tested_is_not_called_unclear():
    report = scored().filter("y").mleval.comparison_report("y", ["p", "q"])
    assert said(report) == "“q” could not be tested against “p”."


def test_an_item_that_is_not_retrieved_is_no_abstention():
    frame = scored().with_columns(q=pl.when(pl.col("g") != "a").then("q"))
    report = frame.mleval.comparison_report("times", ["p", "q"], metric="ndcg", query="customer")
    alone = frame.select(ml.ndcg("times", "q", query="customer")).item()
    assert report.frames["evaluate"]["estimate"][1] == close(alone)
    assert codes(report) == []
