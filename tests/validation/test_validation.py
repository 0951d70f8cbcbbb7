from datetime import date, timedelta
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import polars_mleval as ml
from tests.support import close, one, r_data, same, scored

PIMA = ml.datasets.pima().drop("split")[:200]
SWISS = ml.datasets.swiss().drop("Province")


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("svm", scaled(SVC())),
        ("knn", scaled(KNeighborsClassifier())),
        ("tree", DecisionTreeClassifier(random_state=0)),
        ("forest", RandomForestClassifier(random_state=0)),
        (scaled(LogisticRegression()), scaled(LogisticRegression())),
    ],
    ids=lambda model: str(model)[:8],
)
def test_classifiers_score_as_in_sklearn(name, estimator):
    found = PIMA.mleval.cross_validate("diabetes ~ .", name, k=3, positive="pos")
    x, y = PIMA.drop("diabetes").to_numpy(), PIMA["diabetes"].to_numpy()
    expected = model_selection.cross_validate(
        estimator, x, y, cv=found.folds, scoring=["roc_auc", "accuracy"]
    )
    for metric in ("roc_auc", "accuracy"):
        assert found.scores[metric].to_list() == close(expected[f"test_{metric}"].tolist())


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("svm", TransformedTargetRegressor(scaled(SVR()), transformer=StandardScaler())),
        ("knn", scaled(KNeighborsRegressor())),
        ("tree", DecisionTreeRegressor(random_state=0)),
        ("forest", RandomForestRegressor(random_state=0)),
    ],
    ids=lambda model: str(model)[:8],
)
def test_regressors_score_as_in_sklearn(name, estimator):
    found, folds = (
        SWISS.mleval.cross_validate("Fertility ~ .", name, k=3),
        SWISS.mleval.kfold(3).mleval.fold_indices(),
    )
    expected = model_selection.cross_val_score(
        estimator, SWISS.drop("Fertility").to_numpy(), SWISS["Fertility"], cv=folds
    )
    assert found.scores["r2"].to_list() == close(expected.tolist())


def test_a_pipeline_that_codes_its_own_columns():
    frame = scored().select("y", "p", "g")
    coder = make_column_transformer((OneHotEncoder(), ["g"]), (StandardScaler(), ["p"]))
    pipeline = make_pipeline(coder, LogisticRegression())
    found = frame.mleval.cross_validate("y ~ .", pipeline, k=3)
    expected = model_selection.cross_val_score(
        pipeline, frame.drop("y"), frame["y"], cv=found.folds, scoring="roc_auc"
    )
    assert found.scores["roc_auc"].to_list() == close(expected.tolist())


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("amount ~ guess * g + y", "linear"),
        ("amount ~ bs(guess, df=5)", "linear"),
        ("y ~ p + g", "logistic"),
        ("y ~ p + g + q", "lda"),
        ("g ~ p + label", "lda"),
        ("g ~ p + label", "naive_bayes"),
    ],
)
def test_each_fold_equals_a_refit(formula, name):
    frame = scored()
    found = frame.mleval.cross_validate(formula, name, k=4, repeats=2)
    tests = found.predictions.partition_by("repeat", "fold")
    for (train, test), predictions in zip(found.folds, tests, strict=True):
        expected = frame[train].mleval.fit(formula, name).predict(frame[test])
        assert predictions["row"].to_list() == test.tolist()
        # A refit of "logistic" stops where R's `glm` does, which is a little short of the optimum.
        tolerance = 1e-6 if name == "logistic" else 1e-9
        same(*(own.select("^(predicted|score.*)$") for own in (predictions, expected)), tolerance)


def test_linear_and_logistic_are_lm_and_glm():
    frame = scored()
    same(
        frame.mleval.fit("amount ~ p * g", "linear").predict(frame),
        frame.mleval.lm("amount ~ p * g").predict(frame),
    )
    chances = frame.mleval.fit("y ~ p * g", "logistic").predict(frame)["score"]
    assert chances.to_list() == close(
        frame.mleval.glm("y ~ p * g").predict(frame)["predicted"].to_list()
    )


def test_tuning_equals_a_nested_grid_search():
    frame, grid = PIMA.mleval.kfold(4), {"n_neighbors": [1, 5, 25]}
    found = frame.mleval.cross_validate(
        "diabetes ~ .", "knn", folds="fold", grid=grid, positive="pos"
    )
    x, y = PIMA.drop("diabetes").to_numpy(), PIMA["diabetes"].to_numpy()

    def searched(rows):
        inner = model_selection.PredefinedSplit(frame["fold"].gather(rows))
        space = {"kneighborsclassifier__n_neighbors": grid["n_neighbors"]}
        return model_selection.GridSearchCV(
            scaled(KNeighborsClassifier()), space, scoring="roc_auc", cv=inner
        ).fit(x[rows], y[rows])

    expected = [searched(train).score(x[test], y[test]) for train, test in found.folds]
    assert found.scores["roc_auc"].to_list() == close(expected)
    searches = [searched(train) for train, _ in found.folds]
    assert found.tuning["score"].to_list() == close(
        [score for search in searches for score in search.cv_results_["mean_test_score"]]
    )
    assert found.tuning.filter("chosen")["candidate"].to_list() == [
        search.best_index_ for search in searches
    ]
    assert found.refit().predict(PIMA)["score"].to_list() == close(
        searched(np.arange(200)).predict_proba(x)[:, 1].tolist()
    )


def test_noise_with_a_wide_grid_scores_at_chance():
    honest, optimised = [], []
    for seed in range(3):
        generator = np.random.default_rng(seed)
        frame = pl.DataFrame(generator.normal(size=(60, 40))).with_columns(y=np.arange(60) % 2)
        options = {"k": 3, "stratify": "y", "metrics": "accuracy"}
        grid = {"max_features": [1], "random_state": list(range(25))}
        honest.append(
            frame.mleval.cross_validate("y ~ .", "tree", grid=grid, **options)
            .summary["estimate"]
            .item()
        )
        each = {str(n): DecisionTreeClassifier(max_features=1, random_state=n) for n in range(25)}
        optimised.append(
            frame.mleval.cross_validate("y ~ .", each, **options).summary["estimate"].max()
        )
    assert np.mean(honest) < 0.57 < np.mean(optimised)


def test_labels_that_depend_on_the_group_score_at_chance():
    generator, who = np.random.default_rng(0), np.repeat(np.arange(150), 4)
    x = generator.normal(size=(150, 3))[who] + generator.normal(0, 0.01, (600, 3))
    frame = pl.DataFrame(x).with_columns(who=who, y=who % 2)
    leaky = frame.mleval.cross_validate("y ~ . - who", "knn", k=5)
    grouped = frame.mleval.cross_validate(
        "y ~ .", "knn", k=5, group="who", grid={"n_neighbors": [1, 3]}
    )
    assert (
        grouped.summary["low"][0]
        < 0.5
        < grouped.summary["high"][0]
        < 0.75
        < leaky.summary["low"][0]
    )


class Spy(ClassifierMixin, BaseEstimator):
    """Its only feature is the row's number."""

    seen: ClassVar[list] = []

    def __init__(self, knob=0):
        self.knob = knob

    def fit(self, x, y):
        assert x.shape[1] == 1
        self.rows_, self.classes_ = x[:, 0].astype(int), np.unique(y)
        return self

    def predict(self, x):
        self.seen.append((self.rows_, x[:, 0].astype(int)))
        return np.full(len(x), self.classes_[0])


def spied(**options):
    place = pl.int_range(240)
    day = pl.lit(date(2026, 1, 1)) + pl.duration(days=place * 7 % 60)
    frame = pl.select(id=place, y=place % 2, who=place * 7 % 60 // 3 + 20 * (place % 5), day=day)
    frame = frame.select(
        "id", "y", *(options[role] for role in ("group", "time") if role in options)
    )
    Spy.seen.clear()
    frame.mleval.cross_validate(
        "y ~ .", Spy(), k=3, grid={"knob": [0, 1]}, metrics="accuracy", n_jobs=1, **options
    )
    # Three outer folds, each after five inner folds for each of two settings.
    assert len(Spy.seen) == 3 * 11
    for start in range(0, 33, 11):
        *inner, (outer_train, _) = Spy.seen[start : start + 11]
        assert set(np.concatenate([rows for pair in inner for rows in pair])) <= set(outer_train)
    return [(frame[train], frame[test]) for train, test in Spy.seen]


@pytest.mark.parametrize(
    "options", [{}, {"group": "who"}, {"time": "day"}, {"time": "day", "group": "who"}], ids=str
)
def test_a_spy_sees_no_test_row_group_or_later_time(options):
    for train, test in spied(**options):
        for name in {"id", "who"} & set(train.columns):
            assert not set(train[name]) & set(test[name])
        assert "day" not in train or train["day"].max() < test["day"].min()


@pytest.mark.parametrize("spans", [("1d", "12d"), (timedelta(1), timedelta(12))])
def test_gap_and_window(spans):
    for train, test in spied(time="day", gap=spans[0], window=spans[1]):
        assert test["day"].min() - train["day"].max() == timedelta(2)
        assert test["day"].min() - train["day"].min() <= timedelta(13)


def test_the_corrected_resampled_t():
    found = PIMA.mleval.cross_validate(
        "diabetes ~ .", ["naive_bayes", "lda"], k=5, repeats=2, positive="pos"
    )
    bayes, lda = found.scores["roc_auc"].to_numpy().reshape(2, 10)
    widening = np.sqrt(1 / 10 + 1 / 4)
    error = lda.std(ddof=1) * widening / (lda.mean() * (1 - lda.mean()))
    expected = tuple(special.expit(stats.t(9, special.logit(lda.mean()), error).interval(0.95)))
    assert found.summary.filter(model="lda", metric="roc_auc").select("low", "high").row(
        0
    ) == close(expected)
    statistic = (lda - bayes).mean() / ((lda - bayes).std(ddof=1) * widening)
    assert one(found.compare())["p_value"] == close(2 * stats.t.sf(abs(statistic), 9))
    assert found.best == ("lda" if lda.mean() > bayes.mean() else "naive_bayes")


def test_predictions_feed_the_queries():
    found = PIMA.mleval.cross_validate("diabetes ~ .", ["lda", "tree"], k=3, positive="pos")
    areas = found.predictions.mleval.auc("diabetes", "score", by=["model", "fold"], positive="pos")
    assert areas["auc"].to_list() == close(found.scores["roc_auc"].to_list())
    iris = r_data("iris").mleval.cross_validate(
        "Species ~ .", ["lda", "svm"], k=3, metrics=["f1", "log_loss"]
    )
    macro = iris.predictions.mleval.confusion("Species", "predicted", by=["model", "fold"])
    assert macro["f1"].to_list() == close(iris.scores["f1"].to_list())
    assert (
        iris.scores.filter(model="svm")["note"].to_list()
        == ["no log_loss: the model gives no probabilities"] * 3
    )


def test_given_folds_with_repeats_are_those_of_kfold():
    options = {"stratify": "diabetes", "k": 3, "repeats": 2}
    given = PIMA.mleval.kfold(**options).mleval.cross_validate(
        "diabetes ~ .", "lda", folds="fold", positive="pos"
    )
    own = PIMA.mleval.cross_validate("diabetes ~ .", "lda", positive="pos", **options)
    same(given.scores, own.scores)
    same(
        given.refit().predict(PIMA),
        PIMA.mleval.fit("diabetes ~ .", "lda", positive="pos").predict(PIMA),
    )


def test_folds_without_a_positive_are_noted():
    frame = pl.DataFrame({"y": [0] * 10 + [1] * 2, "x": [*range(10), 4, 11]})
    found = frame.mleval.cross_validate("y ~ x", "lda", k=4, stratify="y")
    assert found.scores["n"].to_list() == [3] * 4
    assert found.scores["note"].str.contains("lacks positives").sum() == 2
    assert found.summary["n_folds"][0] == 2


def test_a_failure_names_its_model_and_fold():
    with pytest.raises(ml.MlevalError, match=r"'wide' failed in fold \d.*n_neighbors"):
        scored(20).mleval.cross_validate("y ~ p", {"wide": KNeighborsClassifier(50)}, k=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "times ~ p", "model": "tree"}, "classes or amounts"),
        ({"model": ["linear", "lda"]}, "task is unclear"),
        ({"metrics": "rmse"}, "does not score classification"),
        ({"grid": {"x": [1]}}, "nothing to tune"),
        ({"folds": "g", "group": "customer"}, "divide some groups"),
        ({"gap": 3}, "needs `time=`"),
        ({"formula": "scale(amount) ~ p", "model": "linear"}, "learnt from test rows"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ml.MlevalError, match=message):
        scored().mleval.cross_validate(**{"formula": "y ~ p", "model": "lda"} | options)


def test_leave_one_out_pools_its_predictions():
    found = SWISS.mleval.cross_validate("Fertility ~ .", "linear", k=47)
    left_out = (
        SWISS.mleval.lm("Fertility ~ .")
        .diagnostics()
        .select(pl.col("residual") / (1 - pl.col("leverage")))
    )
    errors = left_out.to_numpy()
    assert found.summary["estimate"].to_list()[:2] == close(
        [np.sqrt(np.mean(errors**2)), np.abs(errors).mean()]
    )
    assert "pooled" in str(found)


def test_a_column_that_happens_to_be_called_repeat():
    frame = scored().with_columns(repeat=pl.col("y").cast(int)).mleval.kfold(3)
    with pytest.raises(ml.MlevalError, match="rename it"):
        frame.mleval.cross_validate("amount ~ p", "linear", folds="fold")


@pytest.mark.parametrize(("dtype", "start"), [(pl.UInt8, 0), (pl.Int64, 2**60)])
@pytest.mark.parametrize(("gap", "window", "train"), [(1, 2, [2, 3]), (1.5, 50, [0, 1, 2, 3])])
def test_gap_and_window_in_whole_numbers(dtype, start, gap, window, train):
    times = pl.Series([start + step for step in range(10)], dtype=dtype)
    frame = pl.DataFrame({"t": times}).mleval.kfold(2, time="t")
    [(found, _)] = frame.mleval.fold_indices(time="t", gap=gap, window=window)
    assert found.tolist() == train
