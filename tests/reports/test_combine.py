"""Reports joined from several parts."""

import pickle

import numpy as np
import polars as pl
import pytest
from great_tables import GT
from matplotlib.figure import Figure

import polars_mleval as ml
from tests.support import scored

FRAME = scored(60)


def test_tables_and_figures_to_restyle():
    report = ml.combine(FRAME.mleval.classification_report("y", score="p"), ("Rows", FRAME))
    assert all(isinstance(table, GT) for table in report.tables.values())
    assert report.tables["Rows"].cols_hide("p").as_raw_html().count('scope="row"') == 60
    curve = report.figures["Classification report: ROC curve"].axes[0].lines[0]
    assert curve.get_ydata().tolist() == FRAME.mleval.roc("y", "p")["sensitivity"].to_list()
    assert "and 10 more rows" in str(report)


def test_text_joins_a_report_as_typed():
    inner = ml.combine("Ship <b>it</b>.", ("Why", "It is better."), title="Inner")
    for report in (inner, ml.combine(inner)):
        assert "Ship &lt;b&gt;it&lt;/b&gt;." in report.to_html()
        assert str(report).index("Ship") < str(report).index("Why") < str(report).index("better")


def test_a_users_figure_and_table():
    figure = Figure()
    figure.add_subplot().plot([1, 2])
    table = GT(pl.DataFrame({"item": ["tea"], "cost": [2.5]})).fmt_currency("cost").tab_header("T")
    report = ml.combine(("Trend", figure), ("Costs", table))
    assert (report.figures, report.tables) == ({"Trend": figure}, {"Costs": table})
    assert report.to_html() == report.to_html()
    assert "data:image/png" in report.to_html()
    assert "| tea | \\$2.50 |" in report.to_markdown()
    with pytest.raises(ml.MlevalError, match="Part 1 is a dict"):
        ml.combine({})


def test_our_column_names_become_words_and_the_users_stay():
    result = FRAME.rename({"g": "shop_id"}).mleval.auc("y", "p", by="shop_id")
    labels = ml.combine(result).to_dict()["parts"][0]["sections"][0]["tables"][0]["columns"]
    assert {"shop_id", "Rows", "AUC", "AUC, lower bound"} <= set(labels)
    assert [label for label in labels if "_" in label] == ["shop_id"]


def test_a_leaderboard_names_the_best_and_its_rivals():
    right = {"best": 80, "near": 78, "poor": 30}
    answers = pl.concat(
        pl.select(model=pl.lit(name), item=pl.int_range(100), value=pl.int_range(100) < n)
        for name, n in right.items()
    )
    report = ml.combine(answers.mleval.leaderboard("value", model="model", item="item"))
    [part] = report.document.parts
    assert part.findings == [
        "“best” has the best mean of 3 models, but “near” could truly be as good."
    ]
    assert list(report.figures) == ["Leaderboard: Mean by model"]


def test_a_drift_history_says_when():
    reference = scored(3000).select("amount", "p")
    now = reference.with_columns(month=pl.int_range(3000) % 3 + 1)
    now = now.with_columns(pl.col("amount") + 2 * (pl.col("month") == 3))
    report = ml.combine(now.mleval.drift(reference, by="month"), now.mleval.drift(reference))
    assert (
        "“amount” has drifted from the reference. Its drift shows in 3"
        in report.document.parts[0].checks[0].text
    )
    assert list(report.figures) == ["Drift: Drift over time", "Drift: PSI by column"]


def test_importances_name_the_features_that_matter():
    frame = scored(400).with_columns(noise=np.random.default_rng(1).normal(size=400))
    report = ml.combine(frame.mleval.cross_validate("y ~ p + noise", "logistic", k=5).importance())
    assert "1 of its 2 features, and most on “p”" in report.document.parts[0].findings[0]
    assert len(report.figures) == 1


def test_summaries_pass_through_pickle():
    frame = scored(300)
    models = [frame.mleval.fit("y ~ p", "logistic"), frame.mleval.glm("y ~ p")]
    for model in models:
        assert pickle.loads(pickle.dumps(model)).predict(frame).equals(model.predict(frame))
    report = ml.combine(*models, frame.mleval.cross_validate("y ~ p", "lda"))
    assert pickle.loads(pickle.dumps(report)).to_html() == report.to_html()
