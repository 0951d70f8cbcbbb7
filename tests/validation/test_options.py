"""Formulas, baselines, weights, keys and kept columns."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict

import polars_mleval as ml
from tests.support import close, multiclass, same, scored

FRAME = scored(200).with_row_index("key")


def test_several_formulas_score_as_each_does_alone():
    formulas = {"old": "y ~ q", "new": "y ~ q + p"}
    found = FRAME.mleval.cross_validate(formulas, ["lda", "logistic"], k=4)
    names = ["old: lda", "old: logistic", "new: lda", "new: logistic"]
    assert found.scores["model"].unique(maintain_order=True).to_list() == names
    alone = FRAME.mleval.cross_validate("y ~ q + p", "lda", k=4)
    same(found.scores.filter(model="new: lda").drop("model"), alone.scores.drop("model"))
    assert found.refit("old: lda").predict(FRAME.select("q"))["score"].count() == len(FRAME)
    assert FRAME.mleval.cross_validate(formulas, "lda").compare()["model"].item() == "new"
    with pytest.raises(ml.MlevalError, match="same response"):
        FRAME.mleval.cross_validate({"a": "amount ~ p", "b": "log(amount) ~ p"}, "linear")


def test_a_function_whose_name_ends_like_a_spline():
    found = FRAME.mleval.cross_validate("abs(amount) ~ guess", "linear", k=3)
    same(found.scores, FRAME.mleval.cross_validate("amount ~ guess", "linear", k=3).scores)


@pytest.mark.parametrize(
    ("baseline", "metric", "reference", "lacking"),
    [
        (pl.col("p"), "brier", metrics.brier_score_loss, []),
        (pl.col("p") * 500, "roc_auc", metrics.roc_auc_score, ["accuracy", "log_loss"]),
        (pl.col("label"), "f1", metrics.f1_score, ["log_loss"]),
    ],
    ids=["probability", "score", "label"],
)
def test_a_baseline_is_scored_on_the_same_folds(baseline, metric, reference, lacking):
    frame = FRAME.select("y", "q", old=baseline)
    asked = [metric, "accuracy", "log_loss"]
    found = frame.mleval.cross_validate("y ~ .", "lda", k=4, baseline="old", metrics=asked)
    expected = [reference(frame[test]["y"], frame[test]["old"]) for _, test in found.folds]
    assert found.scores.filter(model="old")[metric].to_list() == close(expected)
    unscored = found.summary.filter(pl.col("estimate").is_null())
    assert unscored["metric"].to_list() == lacking
    assert (found.best, found.refit().name) == ("old", "lda")
    assert found.compare().select("model", "baseline").row(0) == ("lda", "old")
    alone = FRAME.mleval.cross_validate("y ~ q", "lda", k=4, metrics=asked)
    same(found.scores.filter(model="lda"), alone.scores)


def test_a_baseline_cannot_abstain():
    frame = FRAME.with_columns(old=pl.when(pl.col("key") >= 30).then("guess"))
    with pytest.raises(ml.MlevalError, match="'old' has no prediction for 30"):
        frame.mleval.cross_validate("amount ~ p", "linear", baseline="old")
    found = frame.mleval.cross_validate("amount ~ p", "linear", baseline="old", missing="drop")
    assert found.scores.group_by("model").agg(pl.col("n").sum())["n"].to_list() == [170, 170]


@pytest.mark.parametrize(
    ("response", "name", "estimator", "metric", "reference"),
    [
        ("amount", "linear", LinearRegression(), "mae", metrics.mean_absolute_error),
        ("y", "logistic", LogisticRegression(C=1e12, tol=1e-10), "brier", metrics.brier_score_loss),
    ],
)
def test_weights_count_in_training_and_in_scoring(response, name, estimator, metric, reference):
    frame = FRAME.filter(pl.col("w") > 0).select(response, "p", "q", "w")
    found = frame.mleval.cross_validate(f"{response} ~ .", name, weight="w", metrics=metric)
    weights = {"sample_weight": frame["w"].to_numpy()}
    method = "predict" if name == "linear" else "predict_proba"
    expected = cross_val_predict(
        estimator, frame["p", "q"], frame[response], cv=found.folds, params=weights, method=method
    ).reshape(len(frame), -1)[:, -1]
    assert found.predictions.sort("row")[:, -1].to_list() == close(expected.tolist(), 1e-5)
    estimate = reference(frame[response], expected, **weights)
    assert found.summary["estimate"].item() == close(estimate, 1e-6)


@pytest.mark.parametrize("name", ["lda", "naive_bayes", "svm"])
def test_the_unit_of_the_weights_changes_nothing(name):
    frame = FRAME.filter(pl.col("w") > 0)
    found = frame.mleval.cross_validate("y ~ p + g", name, k=3, weight=pl.col("w") / 1024)
    train, test = found.folds[0]
    expected = frame[train].mleval.fit("y ~ p + g", name, weight="w").predict(frame[test])
    assert found.predictions.filter(fold=0)["score"].to_list() == close(expected["score"].to_list())


def test_a_key_decides_the_folds_whatever_the_order():
    frame = FRAME.select("y", "p", "key")
    options = {"k": 3, "id": "key"}
    found = frame.mleval.cross_validate("y ~ .", "knn", grid={"n_neighbors": [3, 9]}, **options)
    assert found.predictions.sort("key")["fold"].equals(frame.mleval.kfold(**options)["fold"])
    assert found.refit().estimator.n_features_in_ == 1
    forward, backward = (
        rows.mleval.cross_validate("y ~ .", "lda", **options) for rows in (frame, frame.reverse())
    )
    same(forward.summary, backward.summary)


def test_kept_columns_stay_with_their_rows_after_an_unstable_step():
    plan = FRAME.lazy().unique("key")
    found = plan.mleval.cross_validate("amount ~ guess", "linear", keep=["key", "g"])
    joined = found.predictions.join(FRAME, ["key", "g", "amount"])
    assert len(joined) == len(FRAME)
    assert "row" not in found.predictions
    with pytest.raises(ml.MlevalError, match="keep="):
        _ = found.folds
    with pytest.raises(ml.MlevalError, match="Collect it first"):
        plan.with_columns(fold=pl.col("key") % 3).mleval.fold_indices()


def test_keeping_a_column_changes_no_score():
    frame = FRAME.select("y", "p", "q")
    kept = frame.mleval.cross_validate("y ~ .", "lda", keep=["p", "y"])
    same(kept.scores, frame.mleval.cross_validate("y ~ .", "lda").scores)
    assert kept.predictions.columns == ["model", "fold", "row", "y", "p", "predicted", "score"]
    with pytest.raises(ml.MlevalError, match="'score' has the name of a column of the result"):
        frame.mleval.cross_validate("y ~ p", "lda", keep=pl.col("q").alias("score"))


def test_a_plan_is_read_once():
    generator, reads = np.random.default_rng(0), []

    def read():
        reads.append(1)
        return pl.DataFrame({"x": generator.random(50) + 1}).with_columns(y=pl.col("x").exp())

    plan = pl.defer(read, schema={"x": pl.Float64, "y": pl.Float64})
    found = plan.mleval.cross_validate("log(y) ~ x", "linear", k=3, metrics="mae")
    assert len(reads) == 1
    assert found.summary["estimate"].item() < 1e-12


def test_metrics_take_their_parameters():
    asked = ["fbeta", ml.metric("fbeta", beta=0.5)]
    found = FRAME.mleval.cross_validate("y ~ p", "lda", metrics=asked, beta=2)
    truth, predicted = found.predictions["y"], found.predictions["predicted"]
    assert found.summary.select("metric", "parameters", "estimate").rows() == [
        (name, f"beta={beta}", close(metrics.fbeta_score(truth, predicted, beta=beta)))
        for name, beta in [("fbeta", 2), ("fbeta(beta=0.5)", 0.5)]
    ]
    assert "beta=2" in str(found)
    with pytest.raises(TypeError, match="Did you mean 'beta'"):
        FRAME.mleval.cross_validate("y ~ p", "lda", betta=2)


def test_a_metric_of_the_users_own_reads_their_labels_and_columns():
    frame = FRAME.with_columns(y=pl.when("y").then(pl.lit("bad")).otherwise(pl.lit("good")))
    lost = ml.mean_metric(
        "lost", lambda y, said: ((y == "bad") & (said == "good")) * pl.col("amount")
    )
    options = {"metrics": lost, "positive": "bad", "k": 2, "keep": "amount"}
    grid = {"class_weight": [None, {"bad": 50}]}
    found = frame.mleval.cross_validate("y ~ p", LogisticRegression(), grid=grid, **options)
    assert found.tuning.filter("chosen")["candidate"].to_list() == [1, 1]
    found = frame.mleval.cross_validate("y ~ p", ["naive_bayes", "lda"], **options)
    missed = found.predictions.filter(model="lda", y="bad", predicted="good")["amount"].sum()
    assert found.summary["estimate"][1] == close(missed / len(frame))
    assert found.compare(lost)["metric"].item() == "lost"
    assert found.importance(model="lda")["importance"].item() > 0
    assert "the best lost" in str(found)


@pytest.mark.parametrize("weight", [None, pl.col("search") % 3 + 1], ids=["plain", "weighted"])
def test_a_ranking_is_scored_by_whole_queries(weight):
    frame = FRAME.select("p", "q", search=pl.col("key") // 5, grade=pl.col("y") + pl.col("times"))
    options = {"metrics": ml.metric("ndcg", k=3), "query": "search", "k": 4, "weight": weight}
    with pytest.raises(ml.MlevalError, match=r"folds divide some.*`group=`"):
        frame.mleval.cross_validate("grade ~ .", "linear", **options)
    unjudged = frame.with_columns(pl.col("grade").replace(0, None))
    with pytest.raises(ml.MlevalError, match="Fill the nulls"):
        unjudged.mleval.cross_validate("grade ~ .", "linear", group="search", **options)
    found = frame.mleval.cross_validate(
        "grade ~ .", "linear", group=pl.col("search") // 2, **options
    )
    expected = []
    for own in found.predictions.sort("fold", "row").partition_by("fold"):
        grades, scores = (own[name].to_numpy().reshape(-1, 5) for name in ("grade", "predicted"))
        weights = None if weight is None else own["row"].to_numpy()[::5] // 5 % 3 + 1
        expected.append(metrics.ndcg_score(grades, scores, k=3, sample_weight=weights))
    assert found.scores["ndcg(k=3)"].to_list() == close(expected)
    assert found.summary["low"].item() < np.mean(expected) < found.summary["high"].item()


def test_forecast_metrics_read_the_baseline_and_a_scale():
    frame = FRAME.select("amount", "guess", "other_guess", size=pl.col("times") + 1)
    options = {"metrics": ["relative_mae", "mase"], "baseline": "other_guess", "scale": "size"}
    found = frame.mleval.cross_validate("amount ~ .", "linear", **options)
    errors = (
        found.predictions.filter(model="linear").sort("row")["predicted"] - frame["amount"]
    ).abs()
    theirs = (frame["other_guess"] - frame["amount"]).abs()
    expected = [
        1,
        (theirs / frame["size"]).mean(),
        errors.mean() / theirs.mean(),
        (errors / frame["size"]).mean(),
    ]
    assert found.summary["estimate"].to_list() == close(expected)
    assert found.importance()["feature"].to_list() == ["guess"]


def test_predictions_that_a_metric_cannot_take_cost_only_that_score():
    frame = FRAME.with_columns(sales=(pl.col("guess") - 11).clip(0))
    found = frame.mleval.cross_validate(
        "sales ~ guess", ["linear", "tree"], metrics=["rmsle", "mae"]
    )
    assert found.summary["estimate"].is_null().to_list() == [True, False, False, False]
    assert found.summary["note"][0].startswith("no rmsle: Column 'predicted' holds -")
    with pytest.raises(ml.MlevalError, match="rmsle cannot be computed"):
        frame.mleval.cross_validate("I(-amount) ~ guess", "linear", metrics="rmsle")


@pytest.mark.parametrize(
    ("labels", "positive"), [(pl.col("y"), "dog"), (pl.col("y").rank("dense"), 4)], ids=str
)
def test_a_rare_positive_class_may_be_absent_from_an_inner_fold(labels, positive):
    options = {"k": 3, "positive": positive, "grid": {"max_depth": [2, 3]}}
    frame = multiclass().with_columns(labels)
    found = frame.mleval.cross_validate("y ~ p_dog", "tree", metrics=["f1", "kappa"], **options)
    truth, predicted = found.predictions["y"], found.predictions["predicted"]
    expected = [
        metrics.f1_score(truth == positive, predicted == positive),
        metrics.cohen_kappa_score(truth, predicted),
    ]
    assert found.summary["estimate"].to_list() == close(expected)
