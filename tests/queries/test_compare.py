import numpy as np
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests

import polars_mleval as ml
from tests.support import close, one, same, scored

FRAME = scored(2000).with_columns(
    nobody=False, near=pl.col("p") + (pl.col("q") - pl.col("p")) / 50, flat=0.4
)


def verdict(models, frame=FRAME, truth="y", **options):
    return one(frame.mleval.compare(truth, models, **options))["verdict"]


def test_a_model_cannot_win_by_abstaining():
    frame = pl.DataFrame({"y": 1, "old": [0] * 10 + [1] * 90, "new": [None] * 60 + [1] * 40})
    for source in (frame, frame.lazy()):
        for models in (["old", "new"], ["new", "old"]):
            with pytest.raises(ml.MlevalError, match="model 'new' has no prediction"):
                source.mleval.compare("y", models, metric="accuracy").lazy().collect()
    row = one(frame.mleval.compare("y", ["old", "new"], metric="accuracy", missing="drop"))
    assert (row["n"], row["n_missing"], row["difference"]) == (40, 60, 0)


def test_rows_that_would_not_count_anyway_are_no_abstention():
    frame = pl.DataFrame(
        {
            "y": [1, 0, None, 1, 1],
            "old": [1, 0, 1, None, 1],
            "new": [1, 1, None, None, None],
            "rows": [1, 1, 1, 1, 0],
        }
    )
    assert one(frame.mleval.compare("y", ["old", "new"], metric="f1", count="rows"))["n"] == 2


def test_several_metrics_and_all_pairs_are_adjusted_together():
    names, options = ["roc_auc", "brier", "f1"], {"threshold": 0.5}
    found = FRAME.mleval.compare("y", ["q", "p", "near"], metric=names, pairs="all", **options)
    pairs = [("p", "q"), ("near", "q"), ("near", "p")]
    assert found.select("metric", "model", "baseline").rows() == [
        (name, *pair) for name in names for pair in pairs
    ]
    alone = [
        FRAME.mleval.compare("y", [baseline, model], metric=name, **options)
        for name in names
        for model, baseline in pairs
    ]
    same(found.drop("p_adjusted"), pl.concat(alone).drop("p_adjusted"))
    assert found["p_adjusted"].to_list() == close(
        multipletests(found["p_value"], method="holm")[1].tolist()
    )


@pytest.mark.parametrize("metric", ["roc_auc", "brier"])
def test_a_verdict_follows_the_metrics_direction(metric):
    assert verdict(["q", "p"], metric=metric, margin=0.01) == "better"
    assert verdict(["p", "q"], metric=metric, margin=0.01) == "worse"
    assert verdict(["p", "q"], metric=metric, margin=0.5) == "not_worse"
    assert verdict(["p", "q"], FRAME[:12], metric=metric, margin=0.001) == "unclear"


def test_a_gate_fails_closed():
    assert verdict(["label", "nobody"], metric="precision", margin=1) == "unclear"
    assert verdict(["label", "nobody"], metric="f1", margin=0.05) == "worse"
    assert verdict(["p", "q"], FRAME.clear(), margin=1) == "unclear"
    assert verdict(["p", "q"], FRAME.filter(y=True), margin=1) == "unclear"
    assert (
        verdict(["guess", "other_guess"], truth="amount", metric="max_error", margin=99)
        == "unclear"
    )


def test_an_unchanged_model_passes_a_gate():
    for metric in ("roc_auc", "brier", "f1", "accuracy"):
        options = {"metric": metric, "threshold": 0.5, "margin": 0.01}
        assert verdict({"old": "p", "new": "p"}, **options) == "not_worse"
        assert verdict({"old": "p", "new": "p"}, FRAME[:10], **options) == "unclear"
    for metric in ("r2", "rmse", "bias"):
        models, options = {"old": "guess", "new": "guess"}, {"metric": metric, "margin": 0.05}
        assert verdict(models, truth="amount", **options) == "not_worse"
        assert verdict(models, FRAME[:3], truth="amount", **options) == "unclear"


@pytest.mark.parametrize("metric", ["roc_auc", "brier"])
def test_a_perfect_model_beats_a_constant_one(metric):
    models = {"constant": pl.lit(0.5), "perfect": pl.col("y").cast(float)}
    assert verdict(models, metric=metric, margin=0) == "better"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(1, 0, "better"), (-1, 0, "better"), (1, -2, "worse"), (0, -1, "worse"), (1, -1, "not_worse")],
)
def test_a_bias_is_better_nearer_zero_on_either_side(old, new, expected):
    noise = np.random.default_rng(0).normal(size=(2, 2000))
    frame = pl.DataFrame({"y": 0.0, "old": noise[0] + old, "new": noise[1] + new})
    assert verdict(["old", "new"], frame, metric="bias", margin=0.2) == expected


def test_a_stray_label_does_not_turn_a_metric_into_an_average():
    frame = pl.DataFrame({"y": [0, 1, 1, 0], "old": [0, 1, 0, 0], "new": [0, 1, 2, 0]})
    with pytest.raises(ml.MlevalError, match="predictions also hold 2"):
        frame.mleval.compare("y", ["old", "new"], metric="f1")
    for options, said in [({"positive": 1}, None), ({"average": "macro"}, "average=macro")]:
        row = one(frame.mleval.compare("y", ["old", "new"], metric="f1", **options))
        assert row["parameters"] == said


def test_models_must_score_the_same_classes():
    two = {0: 1 - pl.col("p"), 1: "p"}
    with pytest.raises(ml.MlevalError, match="do not score the same classes"):
        FRAME.mleval.compare("y", {"a": two, "b": {**two, 2: pl.lit(0.0)}}, metric="brier")


def test_each_metric_can_have_its_margin():
    margins = {"roc_auc": 0.5, "brier": 0.001}
    found = FRAME.mleval.compare("y", ["p", "q"], metric=list(margins), margin=margins)
    assert found["verdict"].to_list() == ["not_worse", "worse"]
    with pytest.raises(ml.MlevalError, match="a margin for each"):
        FRAME.mleval.compare("y", ["p", "q"], metric=list(margins), margin={"brier": 0.1})
    with pytest.raises(ml.MlevalError, match="can have no verdict"):
        FRAME.mleval.compare("y", ["label", "nobody"], metric="selection_rate", margin=0.1)


def test_a_bare_print_shows_the_answer():
    with pl.Config(tbl_width_chars=200):
        for result, answers in [
            (FRAME.mleval.compare("y", ["p", "q"], by="g"), ["difference", "low", "p_adjusted"]),
            (FRAME.mleval.compare("y", ["p", "q"], margin=0), ["difference", "verdict"]),
            (FRAME.mleval.confusion("y", "label", by="g"), ["accuracy", "kappa", "sensitivity"]),
            (FRAME.mleval.evaluate("y", "brier", score="p", by="g"), ["estimate", "high", "note"]),
            (FRAME.mleval.regression("amount", "guess", by="g"), ["rmse", "mae", "r2"]),
        ]:
            assert set(answers) <= set(str(result).split())
