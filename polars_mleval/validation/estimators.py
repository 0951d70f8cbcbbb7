"""scikit-learn's learners, by name or as the user's own estimators."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, shown, suggestion
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array
from polars_mleval.validation import anatomy, forms
from polars_mleval.validation.builtin import BUILT_IN
from polars_mleval.validation.forms import Converter, Form
from polars_mleval.validation.imputation import MISSING_LEVEL, Imputer, with_imputation
from polars_mleval.validation.learners import (
    Learner,
    Output,
    Parameters,
    Problem,
    Task,
    Tested,
    Trained,
)
from polars_mleval.validation.predictions import class_reader, value_reader

NAMED = ("svm", "knn", "tree", "forest")
UNWEIGHTED = "it takes no weights, so it was trained without them"
# How alike an unlisted parameter must be to a listed one to be taken for a slip of the hand.
_SLIP_LIKENESS = 0.9


def learner_for(model: Any) -> Learner:
    if isinstance(model, str) and model in BUILT_IN:
        return BUILT_IN[model]
    if isinstance(model, str) and model not in NAMED:
        raise MlevalError(f"Unknown learner {model!r}. {suggestion(model, [*BUILT_IN, *NAMED])}")
    if find_spec("sklearn") is None:
        raise MlevalError(
            f"The learner {shown(model)} needs scikit-learn: pip install scikit-learn"
        )
    if not isinstance(model, str) and (
        isinstance(model, type)
        or not all(hasattr(model, method) for method in ("get_params", "fit"))
        or anatomy.tags(model).estimator_type not in ("classifier", "regressor", None)
    ):
        raise MlevalError(
            'A model is a name such as "lda", or a scikit-learn estimator that is a classifier or '
            f"a regressor, not {shown(model)}."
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
    def task(self) -> Task | None:
        tasks: dict[str, Task] = {"classifier": "classification", "regressor": "regression"}
        return tasks.get(anatomy.tags(self.model).estimator_type)

    def _fresh(self, task: Task, parameters: Parameters) -> Any:
        """An unfitted copy that shares nothing with the user's model or grid."""
        from sklearn.base import clone

        estimator = _by_name(self.model, task) if isinstance(self.model, str) else clone(self.model)
        full_names = self._full_names(estimator)
        own = {full_names.get(name, name): value for name, value in parameters.items()}
        if own:
            estimator.set_params(**clone(own, safe=False))
        return estimator

    def _full_names(self, estimator: Any) -> dict[str, str]:
        """Its parameters, by the names that a grid may use."""
        names = list(estimator.get_params())
        inner = [name for name in names if "model__" in name]
        if isinstance(self.model, str) and inner:
            return {name.rpartition("__")[2]: name for name in inner}
        return {name: name for name in names}

    def check_settings(self, name: str, settings: Sequence[Parameters], task: Task) -> None:
        estimator = self._fresh(task, {})
        known = list(self._full_names(estimator))
        if not isinstance(self.model, str):
            known += inspect.signature(type(estimator)).parameters
        for parameters in settings:
            unlisted = [parameter for parameter in parameters if parameter not in known]
            # A booster takes parameters that it does not list, and ignores a misspelt one.
            wrong = [key for key in unlisted if get_close_matches(key, known, 1, _SLIP_LIKENESS)]
            try:
                self._fresh(task, parameters)
            except (ValueError, AttributeError):
                wrong = wrong or unlisted
            else:
                wrong = [key for key in wrong if not _is_listed(self._fresh(task, parameters), key)]
            if wrong:
                raise MlevalError(
                    f"{name!r} has no parameter {wrong[0]!r}. {suggestion(wrong[0], known)}"
                )

    def suits_threads(self, settings: Sequence[Parameters], task: Task) -> bool:
        return all(anatomy.suits_threads(self._fresh(task, parameters)) for parameters in settings)

    def train(self, problem: Problem, parameters: Parameters) -> Trained:
        return self._in_first_form(problem, parameters, problem.sample).trained

    def test(self, problem: Problem, parameters: Parameters, rows: pl.DataFrame) -> Tested:
        # Nobody sees the names in a fold's own model, and scikit-learn is quicker without them.
        form = forms.indicator_matrix if isinstance(self.model, str) else None
        return self._in_first_form(problem, parameters, rows, form)

    def _in_first_form(
        self, problem: Problem, parameters: Parameters, rows: pl.DataFrame, only: Form | None = None
    ) -> Tested:
        """In the first form that it accepts: with the nulls if it can, and otherwise imputed."""
        if not problem.formula.terms:
            raise MlevalError("This learner needs at least one predictor.")
        estimator = self._fresh(problem.task, parameters)
        to_try = anatomy.forms_to_try(estimator, problem) if only is None else [only]
        fits = [partial(self._fit, parameters, form) for form in to_try]
        attempts = [partial(with_imputation, problem, fit) for fit in fits]
        if anatomy.may_take_nulls(estimator):
            as_given = [partial(fit, problem) for fit in fits]
            attempts = as_given + attempts if problem.incomplete_columns else as_given
        errors = []
        for attempt in attempts:
            try:
                # Some accept in `fit` a form on which `predict` fails.
                trained = attempt()
                return Tested(trained.predict(rows), trained)
            except Exception as error:
                errors.append(error)
        raise _summed_up(errors) from errors[0]

    def _fit(self, parameters: Parameters, form: Form, problem: Problem) -> Trained:
        estimator = self._fresh(problem.task, parameters)
        anatomy.set_seed(estimator, problem.seed % 2**32)
        convert = _converter(estimator, form, problem)
        features = convert(problem.rows)
        if form is forms.category_table:
            anatomy.declare_categories(estimator, features)
        weight = problem.relative_weight if isinstance(self.model, str) else problem.weight
        if problem.classes is None:
            is_weighted = self._fit_weighted(estimator, features, problem.y, weight)
            read = value_reader(estimator)
        else:
            codes, labels = _labels_for(estimator, problem)
            is_weighted = self._fit_weighted(
                estimator, features, labels[np.searchsorted(codes, problem.y)], weight
            )
            sample = partial(convert, problem.sample)
            read = class_reader(estimator, labels, codes, problem.class_count, sample)
        notes = (UNWEIGHTED,) if weight is not None and not is_weighted else ()
        trained = Trained(lambda rows: read(convert(rows), len(rows)), estimator, notes)
        return _ready_for_new_nulls(trained, problem) if problem.nullable else trained

    def _fit_weighted(self, estimator: Any, features: Any, y: Array, weight: Array | None) -> bool:
        """Says whether the estimator took the weights."""
        from sklearn import config_context

        # The steps of a named learner have requested no metadata, and the user cannot reach them.
        with config_context(enable_metadata_routing=False if isinstance(self.model, str) else None):
            argument = None if weight is None else anatomy.weight_argument(estimator)
            estimator.fit(features, y, **({} if argument is None else {argument: weight}))
        return argument is not None


def _is_listed(estimator: Any, parameter: str) -> bool:
    """Whether the part that it belongs to names it among its arguments."""
    owner, _, own = parameter.rpartition("__")
    part = estimator.get_params()[owner] if owner else estimator
    return own in inspect.signature(type(part)).parameters


def _converter(estimator: Any, form: Form, problem: Problem) -> Converter:
    convert = form(problem)
    setting = anatomy.positional_setting(estimator)
    has_indicators = form in (forms.indicator_table, forms.indicator_matrix)
    terms = len(problem.formula.terms)
    if setting is not None and has_indicators and convert(problem.sample).shape[1] != terms:
        raise MlevalError(
            f"`{setting}` picks out columns, but this estimator needs a column for each level, "
            "which would shift them. Code the categories in a pipeline."
        )
    is_table = form in (forms.indicator_table, forms.contrast_table, forms.category_table)
    if is_table and anatomy.holds_part_from(estimator, "lightgbm", "xgboost"):
        return lambda rows: forms.with_plain_names(convert(rows))
    if form is forms.category_table and anatomy.holds_part_from(estimator, "catboost"):
        return lambda rows: _for_catboost(convert(rows), estimator)
    return convert


def _for_catboost(table: Any, estimator: Any) -> Any:
    """CatBoost takes its categories as text, of which none may be missing."""
    names = list(table.select_dtypes("category"))
    for step in anatomy.first_steps(estimator):
        names += list(table.columns[anatomy.listed_categories(step, table.columns)])
    for name in set(names):
        text = table[name].astype(str).where(table[name].notna(), MISSING_LEVEL)
        table[name] = text.astype("category")
    return table


def _labels_for(estimator: Any, problem: Problem) -> tuple[Array, Array]:
    """The codes of the classes that occur, and the labels under which the estimator gets them."""
    classes = problem.classes
    assert classes is not None
    codes = np.flatnonzero(np.bincount(problem.y))
    labels = np.array(classes.labels)[codes]
    if not anatomy.holds_part_from(estimator, "xgboost"):
        return codes, labels
    # XGBoost takes only 0, 1, 2 and so on, and its `scale_pos_weight` is that of the class 1.
    if len(codes) == problem.class_count == 2 and is_text(classes.columns[0].dtype):
        return codes, (labels == classes.positive).astype(np.int64)
    return codes, np.argsort(np.argsort(labels))


def _ready_for_new_nulls(trained: Trained, problem: Problem) -> Trained:
    """Fill the nulls of a column that had none in training, if the estimator fails on them."""
    imputer, example = Imputer.learn(problem), problem.rows.head(1)
    takes_null = dict.fromkeys(problem.incomplete_columns, True)

    def accepts(name: str) -> bool:
        if name not in takes_null:
            try:
                trained.predict(example.with_columns(example[name].clear(1)))
                takes_null[name] = True
            except Exception:
                takes_null[name] = False
        return takes_null[name]

    def predict(rows: pl.DataFrame) -> Output:
        refused = [name for name in imputer.fills if rows[name].has_nulls() and not accepts(name)]
        return trained.predict(imputer.filled(rows, refused))

    return replace(trained, predict=predict)


def _summed_up(errors: Sequence[Exception]) -> MlevalError:
    """One error from those of all the forms that were tried."""
    reasons = list(dict.fromkeys(str(error).strip() or repr(error) for error in errors))
    if len(reasons) == 1:
        return MlevalError(reasons[0])
    listed = " | ".join(reason.splitlines()[0] for reason in reasons)
    return MlevalError(f"It failed on the predictors in each form that was tried: {listed}")
