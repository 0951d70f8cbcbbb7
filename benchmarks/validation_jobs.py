"""Training, cross-validation and importance, against scikit-learn on the same folds."""

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score

import polars_mleval as ml
from benchmarks.data import linear
from benchmarks.harness import Job


def classified(n, predictors):
    """The frame, and the arrays that scikit-learn is quickest with."""
    frame = linear(n, predictors).with_columns(pl.col("y") > pl.col("y").median())
    return frame, frame.drop("y").to_numpy(order="c"), frame["y"].to_numpy()


def unpenalised():
    """With each solver that may be the fastest."""
    return {
        f"scikit-learn ({solver})": LogisticRegression(C=np.inf, solver=solver)
        for solver in ("lbfgs", "newton-cholesky")
    }


def on_one_core_and_all(estimators, x, y, folds, scoring):
    return {
        f"{name}, n_jobs={n_jobs}": lambda estimator=estimator, n_jobs=n_jobs: cross_val_score(
            estimator, x, y, cv=folds, scoring=scoring, n_jobs=n_jobs
        ).mean()
        for name, estimator in estimators.items()
        for n_jobs in (1, -1)
    }


def validation(n=500_000):
    frame, x, y = classified(n, 15)
    folds = frame.mleval.kfold(10).mleval.fold_indices()

    def estimate(rows, model, metric, k):
        return rows.mleval.cross_validate("y ~ .", model, k=k, metrics=metric).summary["estimate"]

    yield Job(
        '10-fold `"logistic"`, 500k rows, 15 predictors',
        lambda: estimate(frame, "logistic", "accuracy", 10),
        on_one_core_and_all(unpenalised(), x, y, folds, "accuracy"),
        3,
        1e-3,
    )
    for name, size, estimator in [
        ("RandomForestClassifier, 20k", n // 25, RandomForestClassifier(30, random_state=0)),
        ("HistGradientBoosting, 100k", n // 5, HistGradientBoostingClassifier(random_state=0)),
    ]:
        rows = frame.head(size)
        own = rows.mleval.kfold(5).mleval.fold_indices()
        yield Job(
            f"5-fold {name} rows",
            lambda: estimate(rows, estimator, "roc_auc", 5),
            on_one_core_and_all({"scikit-learn": estimator}, x[:size], y[:size], own, "roc_auc"),
        )


def fitting(n=500_000):
    frame, x, y = classified(n, 15)
    yield Job(
        '`fit` and `predict` of `"logistic"`, 500k rows, 15 predictors',
        lambda: frame.mleval.fit("y ~ .", "logistic").predict(frame)["score"].std(),
        {
            name: lambda estimator=estimator: estimator.fit(x, y).predict_proba(x)[:, 1].std()
            for name, estimator in unpenalised().items()
        },
        2,
        1e-2,
    )
    numbers = linear(n, 15)
    amount = numbers["y"].to_numpy()
    yield Job(
        '`fit` and `predict` of `"linear"`, the same',
        lambda: numbers.mleval.fit("y ~ .", "linear").predict(numbers)["predicted"],
        {"scikit-learn": lambda: LinearRegression().fit(x, amount).predict(x)},
        2,
        1e-6,
    )


def importance(n=100_000):
    """Both shuffle each column of all the rows five times. Ours also trains its ten models."""
    frame, x, y = classified(n, 20)
    result = ml.cross_validate(frame, "y ~ .", "logistic", metrics="roc_auc")
    model = LogisticRegression(C=np.inf).fit(x, y)

    def theirs(n_jobs):
        found = permutation_importance(model, x, y, scoring="roc_auc", n_jobs=n_jobs)
        return np.sort(found.importances_mean)

    yield Job(
        "`.importance()`, 100k rows, 20 features, 5 repeats, logistic",
        lambda: result.importance()["importance"].sort(),
        {
            "scikit-learn, n_jobs=1": lambda: theirs(1),
            "scikit-learn, n_jobs=-1": lambda: theirs(-1),
        },
        3,
        # The shuffles are random.
        1 / np.sqrt(n),
    )


GROUPS = [validation, fitting, importance]
