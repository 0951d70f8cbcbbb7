"""Threads change nothing: no result, no state, and no deadlock."""

import subprocess
import sys
import threading
import warnings
from typing import ClassVar

import joblib
import polars as pl
import pytest
import sklearn
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

import polars_mleval as ml
from tests.support import ROOT, scored

FRAME = scored(200)


@pytest.fixture
def fits(monkeypatch):
    """For each fit of a LogisticRegression, its thread and one of scikit-learn's settings."""
    seen, fit = [], LogisticRegression.fit

    def spy(self, x, y):
        seen.append((threading.get_ident(), sklearn.get_config()["working_memory"]))
        return fit(self, x, y)

    monkeypatch.setattr(LogisticRegression, "fit", spy)
    return seen


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize(
    "estimator",
    [
        LinearSVC(dual=True),
        GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2, 3]}, cv=KFold(2, shuffle=True)),
    ],
    ids=["liblinear", "inner splitter"],
)
def test_one_seed_gives_one_result(estimator):
    def run(**options):
        return FRAME.mleval.cross_validate("y ~ p + guess", estimator, k=6, **options).predictions

    serial = run(n_jobs=1)
    assert run().equals(serial)
    with joblib.parallel_config(backend="threading", n_jobs=3):
        assert run().equals(serial)


def test_the_configuration_of_sklearn_reaches_the_threads(fits):
    with sklearn.config_context(working_memory=77):
        FRAME.mleval.cross_validate("y ~ p", LogisticRegression(), k=4, n_jobs=2)
    assert {memory for _, memory in fits} == {77}
    assert threading.get_ident() not in dict(fits)


def test_n_jobs_is_as_in_joblib(fits):
    with joblib.parallel_config(n_jobs=1):
        FRAME.mleval.cross_validate("y ~ p", LogisticRegression(), k=3)
    assert set(dict(fits)) == {threading.get_ident()}
    assert FRAME.mleval.cross_validate("y ~ p", "tree", k=3, n_jobs=-2).scores.height == 3
    with pytest.raises(ml.MlevalError, match="cannot be 0"):
        FRAME.mleval.cross_validate("y ~ p", "tree", n_jobs=0)


def test_no_state_is_left_behind():
    wide = FRAME.with_columns(**{f"x{power}": pl.col("q") ** power for power in range(1, 20)})
    FRAME.mleval.cross_validate("y ~ p", "knn", k=2)
    with threadpool_limits(2):
        before = threadpool_info(), list(warnings.filters)
        wide.select("y", "^x.*$").mleval.cross_validate("y ~ .", "knn", k=24, n_jobs=4)
        assert (threadpool_info(), list(warnings.filters)) == before


class Broken(RegressorMixin, BaseEstimator):
    sizes: ClassVar[list] = []

    def fit(self, x, y):
        self.sizes.append(tuple(y))
        raise RuntimeError("broken")


def test_no_fold_starts_after_an_error():
    with pytest.raises(ml.MlevalError, match="failed in fold 0: broken"):
        FRAME.mleval.cross_validate("amount ~ p", Broken(), k=20)
    assert len(set(Broken.sizes)) == 1


def test_inside_map_batches():
    script = """
import polars as pl
from tests.support import scored
import polars_mleval

def score(rows):
    found = rows.struct.unnest().mleval.cross_validate("y ~ p + g", ["lda", "tree"], k=3, n_jobs=2)
    return found.summary["estimate"].sum()

each = pl.struct("y", "p", "g").map_batches(score, pl.Float64, returns_scalar=True)
frame = scored(720).with_columns(part=pl.int_range(720) % 12)
print(frame.group_by("part").agg(each)["y"].count())
"""
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=120
    )
    assert ran.stdout.strip() == "12", ran.stderr
