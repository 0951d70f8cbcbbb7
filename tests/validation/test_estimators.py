"""Any estimator behaves as it does in scikit-learn, which is the standard on the same folds."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context, ensemble, linear_model
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.multiclass import OneVsOneClassifier, OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import polars_mleval as ml
from tests.support import close, scored

SMALL = {"n_estimators": 5, "n_jobs": 1, "random_state": 0}
LIGHT = SMALL | {"verbose": -1, "min_child_samples": 5}
FRAME = scored(150).with_columns(
    word=pl.when("y").then(pl.lit("pos")).otherwise(pl.lit("neg")),
    gappy=pl.when(pl.int_range(150) % 4 > 0).then("q"),
    kind=pl.when(pl.int_range(150) % 9 > 0).then("g"),
    review=pl.format("a {} day in town {}", pl.col("label").cast(pl.String), "customer"),
    day=pl.date(2026, 1, pl.int_range(150) % 28 + 1),
)


@pytest.fixture(autouse=True, scope="module")
def one_core():
    """On so few rows, a booster's threads only wait for each other."""
    with threadpool_limits(1, "openmp"):
        yield


def as_pandas(*names):
    return pd.DataFrame({name: FRAME[name].to_numpy() for name in names}).fillna(np.nan)


def out_of_fold(result, column="score"):
    return result.predictions.sort("row")[column].to_list()


def assert_as_in_sklearn(formula, estimator, x, y=FRAME["y"], theirs=None, **options):
    found = FRAME.mleval.cross_validate(formula, estimator, k=2, **options)
    reference = estimator if theirs is None else theirs
    expected = cross_val_predict(reference, x, y, cv=found.folds, method="predict_proba")
    assert out_of_fold(found) == close(expected[:, 1].tolist(), 1e-6)
    return found


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianNB(),
        linear_model.RidgeClassifier(),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        ensemble.VotingClassifier([("a", GaussianNB()), ("b", LogisticRegression())]),
        OneVsOneClassifier(LogisticRegression()),
        OutputCodeClassifier(GaussianNB(), random_state=0),
        CalibratedClassifierCV(GaussianNB(), cv=2),
        ensemble.GradientBoostingRegressor(n_estimators=3, random_state=0),
        linear_model.GammaRegressor(),
        PLSRegression(1),
        IsotonicRegression(out_of_bounds="clip"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_sample_of_all_estimators(estimator):
    response = "g" if isinstance(estimator, ClassifierMixin) else "amount"
    columns = ["p"] if isinstance(estimator, IsotonicRegression) else ["p", "guess"]
    found = FRAME.mleval.cross_validate(f"{response} ~ {'+'.join(columns)}", estimator, k=2)
    expected = cross_val_predict(estimator, as_pandas(*columns), FRAME[response], cv=found.folds)
    assert out_of_fold(found, "predicted") == close(expected.ravel().tolist())


@pytest.mark.parametrize(
    ("estimator", "theirs"),
    [
        (LGBMClassifier(**LIGHT), None),
        (XGBClassifier(**SMALL), XGBClassifier(**SMALL, enable_categorical=True)),
        (ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5), None),
    ],
    ids=["lightgbm", "xgboost", "scikit-learn"],
)
def test_boosters_get_names_categories_and_nulls(estimator, theirs):
    x = as_pandas("p", "gappy", "kind").astype({"kind": "category"})
    found = assert_as_in_sklearn(
        "word ~ p + gappy + kind", estimator, x, theirs=theirs, positive="pos"
    )
    assert list(found.refit().estimator.feature_names_in_) == ["p", "gappy", "kind"]


def test_lightgbm_learns_from_the_nulls():
    frame = pl.DataFrame({"y": [0, 1] * 100 + [1] * 100, "x": [1, 1, 2, 2] * 50 + [None] * 100})
    found = frame.mleval.cross_validate("y ~ x", LGBMClassifier(**LIGHT), k=5)
    assert found.predictions["score"].count() == 300
    assert found.summary["estimate"][0] == pytest.approx(0.73, abs=0.04)


def test_names_that_boosters_refuse():
    frame = FRAME.select("amount", **{"a[1]": "p", "a<1>": "q", "a:1,": "g"})
    found = frame.mleval.fit("amount ~ .", LGBMRegressor(**LIGHT)).predict(frame)
    plain = FRAME.mleval.fit("amount ~ p + q + g", LGBMRegressor(**LIGHT)).predict(FRAME)
    assert found["predicted"].to_list() == plain["predicted"].to_list()


def test_xgboost_weighs_the_positive_class_and_bears_an_absent_one():
    heavy = XGBClassifier(**SMALL, scale_pos_weight=50)
    assert FRAME.mleval.fit("word ~ p", heavy, positive="neg").predict(FRAME)["score"].min() > 0.3
    lone = FRAME.with_columns(g=FRAME["g"].scatter(0, "A lone one"))
    found = lone.mleval.cross_validate("g ~ p", XGBClassifier(**SMALL), k=2)
    assert found.predictions.filter(row=0)["score_A lone one"].item() == 0


def test_positions_are_those_of_the_users_columns():
    booster = ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=[1])
    fitted = FRAME.mleval.fit("amount ~ g + times + p", booster).estimator
    assert list(fitted.feature_names_in_) == ["g", "times", "p"]
    assert fitted.is_categorical_.tolist() == [True, True, False]
    assert booster.categorical_features == [1]
    mixed = ensemble.VotingRegressor([("booster", booster), ("ridge", Ridge())])
    with pytest.raises(ml.MlevalError, match="picks out columns"):
        FRAME.mleval.fit("amount ~ g + times", mixed)


def test_an_estimator_that_needs_independent_columns():
    x = pd.get_dummies(as_pandas("p", "g"), drop_first=True, dtype=float)
    assert_as_in_sklearn("y ~ p + g", QuadraticDiscriminantAnalysis(), x)


def test_pipelines_for_mixed_tables():
    by_type = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    pipeline = make_pipeline(by_type, LogisticRegression())
    assert_as_in_sklearn("y ~ gappy + kind", pipeline, as_pandas("gappy", "kind"))
    with_text = make_column_transformer((TfidfVectorizer(), "review"), (SimpleImputer(), ["gappy"]))
    pipeline = make_pipeline(with_text, LogisticRegression())
    assert_as_in_sklearn("y ~ review + gappy", pipeline, FRAME.select("review", "gappy"))


def test_pipelines_for_text_and_records():
    text = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = assert_as_in_sklearn("y ~ review", text, FRAME["review"].to_list()).refit()
    scores = model.predict(pl.DataFrame({"review": [None, ""]}))["score"]
    assert scores[0] == scores[1]
    with pytest.raises(ml.MlevalError, match="one column of text"):
        FRAME.mleval.fit("y ~ review + p", text)
    records = make_pipeline(DictVectorizer(), LogisticRegression())
    assert_as_in_sklearn("y ~ p + g", records, FRAME.select("p", "g").to_dicts())


@pytest.mark.parametrize(
    ("step", "x"),
    [
        (lambda x: x.select("p", pl.col("day").dt.weekday()), FRAME.select("p", "day")),
        (lambda x: x.assign(day=x["day"].dt.weekday), as_pandas("p", "day")),
    ],
    ids=["polars", "pandas"],
)
def test_a_first_step_of_the_users_own(step, x):
    pipeline = make_pipeline(FunctionTransformer(step), LogisticRegression())
    assert_as_in_sklearn("y ~ p + day", pipeline, x)


def test_a_pipeline_that_hands_text_on_to_lightgbm():
    pipeline = make_pipeline(FunctionTransformer(), LGBMClassifier(**LIGHT))
    x = pd.get_dummies(as_pandas("p", "g"), dtype=float)
    assert_as_in_sklearn("y ~ p + g", pipeline, x)


def test_estimators_in_a_grid_are_cloned():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", LogisticRegression())])
    choices = [LogisticRegression(), KNeighborsClassifier(1)]
    grid = [{"model": choices}, {"model": choices[:1], "model__C": [0.01]}]
    frame, x, y = FRAME.mleval.kfold(3), as_pandas("p", "guess"), FRAME["y"].to_numpy()
    found = frame.mleval.cross_validate("y ~ p + guess", pipeline, folds="fold", grid=grid)
    expected = []
    for train, test in found.folds:
        inner = PredefinedSplit(frame["fold"].gather(train))
        search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=inner)
        expected.append(search.fit(x.iloc[train], y[train]).score(x.iloc[test], y[test]))
    assert found.scores["roc_auc"].to_list() == close(expected)
    assert not any(hasattr(choice, "classes_") for choice in choices)


def test_a_booster_tunes_a_parameter_that_it_does_not_list():
    booster, options = LGBMClassifier(**LIGHT), {"k": 2, "metrics": "sensitivity"}
    grid = {"scale_pos_weight": [1, 30]}
    found = FRAME.mleval.cross_validate("y ~ p", booster, grid=grid, **options)
    assert found.tuning.filter("chosen")["value"].to_list() == ["30", "30"]
    with pytest.raises(ml.MlevalError, match="Did you mean 'max_depth'"):
        FRAME.mleval.cross_validate("y ~ p", booster, grid={"max_dept": [1]})


def test_a_setting_that_fails_is_not_chosen():
    found = FRAME.mleval.cross_validate("y ~ p", "knn", k=2, grid={"n_neighbors": [500, 5]})
    assert found.tuning["chosen"].to_list() == [False, True] * 2
    assert "n_neighbors" in found.tuning["note"][0]
    assert "were not chosen" in found.document.sections[-1].tables[0].notes[0]


class PairwiseScores(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.inner_ = SVC(decision_function_shape="ovo").fit(x, y)
        return self

    def predict(self, x):
        return self.inner_.predict(x)

    def decision_function(self, x):
        return self.inner_.decision_function(x)


@pytest.mark.parametrize("classes", [3, 4])
def test_scores_of_pairs_are_not_taken_for_scores_of_classes(classes):
    frame = pl.select(y=pl.int_range(60) % classes).with_columns(
        x=pl.col("y") * 10 + pl.int_range(60) / 60
    )
    machine = SVC(decision_function_shape="ovo")
    models = {"bare": machine, "piped": make_pipeline(clone(machine)), "hidden": PairwiseScores()}
    found = frame.mleval.cross_validate("y ~ x", models, k=2, stratify="y").summary
    assert found.filter(metric="accuracy")["estimate"].to_list() == [1, 1, 1]
    areas = found.filter(metric="roc_auc")
    assert areas["estimate"].to_list() == [1, 1, None]
    assert areas["note"][2] == "no roc_auc: the model gives no scores"


def test_raw_margins_are_no_probabilities():
    raw = XGBClassifier(**SMALL, objective="binary:logitraw")
    found = FRAME.mleval.cross_validate("y ~ p", raw, k=2, metrics=["roc_auc", "brier"]).summary
    assert found["estimate"][0] > 0.6
    assert found["note"][1] == "no brier: the model gives no probabilities"


class Abstainer(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.full(len(x), np.nan)


def test_a_model_that_fails_leaves_the_others_their_scores():
    found = FRAME.mleval.cross_validate("amount ~ guess", [Abstainer(), "linear"], k=2)
    alone = FRAME.mleval.cross_validate("amount ~ guess", "linear", k=2)
    assert found.summary.filter(model="linear").equals(alone.summary)
    assert found.best == "linear"
    assert found.summary["estimate"][0] is None
    assert "failed in fold 0: It predicted NaN" in found.summary["note"][0]
    assert "Abstainer” failed in fold 0" in found.document.checks[0].text
    assert found.compare()["note"].item() == "no test: 'Abstainer' has no rmse"
    assert found.importance()["importance"].is_null().to_list() == [True, False]


@pytest.mark.parametrize("formula", ["y ~ p + q", "amount ~ guess"])
def test_a_named_learner_takes_weights_under_metadata_routing(formula):
    def predictions():
        return FRAME.mleval.cross_validate(formula, "svm", k=2, weight="w").predictions

    expected = predictions()
    with config_context(enable_metadata_routing=True):
        assert predictions().equals(expected)


def test_weights_reach_the_last_step():
    pipeline = make_pipeline(StandardScaler(), Ridge(50))
    frame = FRAME.filter(pl.col("w") > 0)
    found = frame.mleval.cross_validate("amount ~ guess", pipeline, k=2, weight="w")
    weights = {"ridge__sample_weight": frame["w"].to_numpy()}
    expected = cross_val_predict(
        pipeline, frame.select("guess"), frame["amount"], cv=found.folds, params=weights
    )
    assert out_of_fold(found, "predicted") == close(expected.tolist())
    unweighted = frame.mleval.cross_validate("amount ~ guess", "knn", k=2, weight="w")
    assert "takes no weights" in unweighted.summary["note"][0]
    with pytest.raises(ml.MlevalError, match="cannot be trained with weights"):
        frame.mleval.fit("amount ~ guess", "knn", weight="w")


def test_a_model_survives_pickling():
    model = FRAME.mleval.fit("y ~ gappy + kind", LGBMClassifier(**LIGHT))
    assert pickle.loads(pickle.dumps(model)).predict(FRAME).equals(model.predict(FRAME))


def test_a_clusterer_is_refused():
    with pytest.raises(ml.MlevalError, match="a classifier or a regressor"):
        FRAME.mleval.fit("y ~ p", KMeans(2))
