"""scikit-learn's learners, by name or as the user's own estimators."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import named, require
from polars_mleval.inputs.errors import MlevalError, shown, suggestion
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array
from polars_mleval.validation.builtin import BUILT_IN
from polars_mleval.validation.learners import Learner, Output, Parameters, Problem, Task, Trained

NAMED = ("svm", "knn", "tree", "forest")
# With one of these, a pipeline codes the columns itself, and gets them as they are.
_CODERS = ("ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


def learner_for(model: Any) -> Learner:
    if isinstance(model, str) and model in BUILT_IN:
        return BUILT_IN[model]
    if isinstance(model, str) and model not in NAMED:
        raise MlevalError(f"Unknown learner {model!r}. {suggestion(model, [*BUILT_IN, *NAMED])}")
    if find_spec("sklearn") is None:
        raise MlevalError(
            f"The learner {shown(model)} needs scikit-learn: pip install scikit-learn"
        )
    if not isinstance(model, str) and (isinstance(model, type) or not hasattr(model, "get_params")):
        raise MlevalError(
            f'A model is a name such as "lda" or a scikit-learn estimator, not {shown(model)}.'
        )
    return Estimator(model)


def name_of(model: Any) -> str:
    return model if isinstance(model, str) else type(model).__name__


def _by_name(name: str, task: Task) -> Any:
    from sklearn import ensemble, neighbors, svm, tree
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    classifier, regressor = {
        "svm": (svm.SVC, svm.SVR),
        "knn": (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor),
        "tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
        "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    }[name]
    model = classifier() if task == "classification" else regressor()
    if name in ("tree", "forest"):
        return model
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    if name == "svm" and task == "regression":
        # SVR's C and epsilon are in the response's units, so R's e1071 scales it too.
        return TransformedTargetRegressor(pipeline, transformer=StandardScaler())
    return pipeline


@dataclass(frozen=True, eq=False)
class Estimator(Learner):
    model: Any

    @property
    def task(self) -> Task | None:  # type: ignore[override]
        from sklearn.base import is_classifier, is_regressor

        if isinstance(self.model, str):
            return None
        if is_classifier(self.model):
            return "classification"
        return "regression" if is_regressor(self.model) else None

    def _fresh(self, task: Task) -> tuple[Any, dict[str, str]]:
        """An unfitted copy, and its parameters' full names by the names that a grid may use."""
        from sklearn.base import clone

        by_name = isinstance(self.model, str)
        estimator = _by_name(self.model, task) if by_name else clone(self.model)
        names = {name: name for name in estimator.get_params()}
        if by_name and (own := [name for name in names if "model__" in name]):
            names = {name.rpartition("__")[2]: name for name in own}
        return estimator, names

    def check_parameters(self, name: str, parameters: Parameters, task: Task) -> None:
        known = list(self._fresh(task)[1])
        for parameter in parameters:
            if parameter not in known:
                raise MlevalError(
                    f"{name!r} has no parameter {parameter!r}. {suggestion(parameter, known)}"
                )

    def train(self, problem: Problem, parameters: Parameters) -> Trained:
        classes = problem.classes
        estimator, names = self._fresh("regression" if classes is None else "classification")
        estimator.set_params(**{names[name]: value for name, value in parameters.items()})
        settings = estimator.get_params()
        unseeded = [
            name
            for name, value in settings.items()
            if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, problem.seed % 2**32))
        exprs, features = _raw(problem) if _codes_itself(settings) else _coded(problem)
        labels = None if classes is None else np.array(classes.labels)
        rows = problem.rows.select(exprs(problem.rows.schema))
        estimator.fit(features(rows), problem.y if labels is None else labels[problem.y])

        def apply(rows: pl.DataFrame) -> Output:
            values = features(rows)
            predicted = np.ravel(estimator.predict(values))
            if labels is None:
                return Output(predicted.astype(np.float64))
            return Output(_codes(labels, predicted), _scores(estimator, values, labels))

        return Trained(exprs, apply, estimator, hasattr(estimator, "predict_proba"))


def _codes_itself(settings: Mapping[str, Any]) -> bool:
    return any(type(part).__name__ in _CODERS for part in settings.values())


def _coded(problem: Problem) -> tuple[Any, Any]:
    design = problem.data(one_hot=True).design
    if not design.columns:
        raise MlevalError("This learner needs at least one predictor.")

    def matrix(rows: pl.DataFrame) -> Array:
        # Each level has a column of its own, so a level unseen in training is simply none of them.
        values = design.encode(rows, strict=not problem.is_fold)
        return np.ascontiguousarray(design.matrix(values, len(rows))[:, design.intercept :])

    return design.exprs, matrix


def _raw(problem: Problem) -> tuple[Any, Any]:
    formula = problem.formula
    if any(len(term) > 1 or term[0].code is not None for term in formula.terms):
        raise MlevalError(
            "A pipeline that codes its own columns gets them as they are, so the formula can "
            "only name them. Put transforms and interactions in the pipeline."
        )
    names = formula.predictor_columns

    def exprs(schema: pl.Schema) -> list[pl.Expr]:
        require(schema, names)
        return [
            named(name).cast(pl.String) if is_text(schema[name]) else named(name) for name in names
        ]

    return exprs, lambda rows: rows


def _codes(labels: Array, values: Array) -> Array:
    order = np.argsort(labels)
    return order[np.searchsorted(labels, values, sorter=order)]


def _scores(estimator: Any, values: Any, labels: Array) -> Array | None:
    if hasattr(estimator, "predict_proba"):
        own, absent = estimator.predict_proba(values), 0.0
    elif hasattr(estimator, "decision_function"):
        own, absent = estimator.decision_function(values), -np.inf
        own = np.column_stack([-own, own]) if own.ndim == 1 else own
    else:
        return None
    scores = np.full((len(own), len(labels)), absent)
    scores[:, _codes(labels, estimator.classes_)] = own
    return scores
