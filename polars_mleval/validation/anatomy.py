"""What an estimator is made of, and what follows from that for its input and its settings."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from polars_mleval.validation import forms
from polars_mleval.validation.forms import Form
from polars_mleval.validation.learners import Problem

_BOOSTER_PACKAGES = ("lightgbm", "xgboost", "catboost")
_CODERS = ("ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
# The parameters that hold the estimators to which another one hands its input.
_WRAPPED = ("estimator", "regressor", "estimators", "transformer_list")
_ABOUT_COLUMNS = re.compile(r"categorical_features?|cat_features|.*_cst|.*_constraints")
_SEEDS = ("random_state", "random_seed", "seed")


def parts(value: Any) -> Iterator[Any]:
    """An estimator, and every estimator and setting inside it."""
    if isinstance(value, Mapping):
        inner = list(value.values())
    elif isinstance(value, list | tuple):
        inner = list(value)
    else:
        yield value
        # A frozen estimator is the user's own object, even in a clone.
        is_open = _is_estimator(value) and not _is_a(value, "FrozenEstimator")
        inner = list(value.get_params(deep=False).values()) if is_open else []
    for item in inner:
        yield from parts(item)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _is_a(value: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(value).__mro__)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _is_from(value: Any, *packages: str) -> bool:
    return any(_package(kind) in packages for kind in type(value).__mro__)


def holds_part_from(estimator: Any, *packages: str) -> bool:
    return any(_is_from(part, *packages) for part in parts(estimator))


def tags(value: Any) -> Any:
    """scikit-learn's tags, which are the default ones for an object that declares none."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    try:
        return get_tags(value if _is_estimator(value) else BaseEstimator())
    except AttributeError:
        return get_tags(BaseEstimator())


def _wrapped(estimator: Any) -> list[Any]:
    settings = estimator.get_params(deep=False)
    values = [settings[name] for name in _WRAPPED if name in settings]
    found = [pair[1] for value in values if isinstance(value, list) for pair in value]
    return [inner for inner in found + values if _is_estimator(inner)]


def first_steps(estimator: Any) -> list[Any]:
    """The parts that are given the predictors."""
    if _is_a(estimator, "Pipeline"):
        inner = [step for _, step in estimator.steps if _is_estimator(step)][:1]
    elif hasattr(estimator, "predict") or _is_a(estimator, "FeatureUnion"):
        inner = _wrapped(estimator) if _package(type(estimator)) == "sklearn" else []
    else:
        inner = []
    return [step for part in inner for step in first_steps(part)] or [estimator]


def _is_booster(step: Any) -> bool:
    return _is_from(step, *_BOOSTER_PACKAGES) or _is_a(step, "BaseHistGradientBoosting")


def _is_users_code(step: Any) -> bool:
    is_known = _package(type(step)) == "sklearn" or _is_booster(step)
    return not is_known or _is_a(step, "FunctionTransformer")


def forms_to_try(estimator: Any, problem: Problem) -> list[Form]:
    """The forms that it may accept, those that are closest to the user's columns first."""
    first, everything = first_steps(estimator), list(parts(estimator))
    inputs = [tags(step).input_tags for step in first]
    if any(kind.string and not kind.two_d_array for kind in inputs):
        return [forms.documents]
    if any(kind.dict for kind in inputs):
        return [forms.records]
    if any(_is_a(part, *_CODERS) for part in everything):
        # `make_column_selector`, for one, takes only pandas.
        return [forms.polars_table, forms.pandas_table]
    if all(map(_is_booster, first)):
        return [forms.category_table, forms.indicator_table]
    if not any(map(_is_users_code, first)):
        if forms.has_text(problem) and positional_setting(estimator) is None:
            return [forms.indicator_table, forms.contrast_table]
        return [forms.indicator_table]
    coded: list[Form] = [forms.indicator_table, forms.indicator_matrix]
    if not forms.names_only_columns(problem.formula):
        return coded
    text = [forms.documents] if forms.has_one_text(problem) else []
    # Polars comes last, because LightGBM ends the whole process if it is handed polars' text.
    return [forms.pandas_table, *text, *coded, forms.polars_table]


def may_take_nulls(estimator: Any) -> bool:
    """A pipeline's own tags do not say, so those of its parts are asked."""
    if any(_is_users_code(step) and hasattr(step, "transform") for step in first_steps(estimator)):
        return True
    inputs = (tags(part).input_tags for part in parts(estimator) if _is_estimator(part))
    return any(kind.allow_nan or kind.string or kind.dict for kind in inputs)


def positional_setting(estimator: Any) -> str | None:
    """The name of a setting that picks out columns, if a part that is given them has one."""
    for step in first_steps(estimator):
        for name, value in step.get_params(deep=False).items():
            if _ABOUT_COLUMNS.fullmatch(name) and isinstance(value, list | tuple | np.ndarray):
                return str(name)
    return None


def listed_categories(step: Any, names: Sequence[str]) -> list[int]:
    """The positions of the columns that a booster's own setting calls categories."""
    listed = step.get_params(deep=False).get(_category_setting(step))
    if listed is None or isinstance(listed, str):
        return []
    picks = [list(names).index(pick) if isinstance(pick, str) else pick for pick in listed]
    return list(np.arange(len(names))[picks].tolist())


def _category_setting(step: Any) -> str:
    return "cat_features" if _is_from(step, "catboost") else "categorical_features"


def declare_categories(estimator: Any, table: Any) -> None:
    """Tell the boosters that need telling which columns of a pandas table are categories."""
    places = np.flatnonzero(table.dtypes == "category").tolist()
    for step in first_steps(estimator) if places else []:
        setting = _category_setting(step)
        reads_types = isinstance(step.get_params(deep=False).get(setting, "from_dtype"), str)
        if _is_from(step, "xgboost"):
            step.set_params(enable_categorical=True)
        elif _is_from(step, "catboost") or not reads_types:
            every = {*places, *listed_categories(step, table.columns)}
            step.set_params(**{setting: tuple(sorted(every))})


def set_seed(estimator: Any, seed: int) -> None:
    """Seed each part that the user left unseeded, inner splitters included."""
    for part in parts(estimator):
        if not _is_estimator(part):
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
            continue
        settings = part.get_params(deep=False)
        takes_seed = "random_state" in {*settings, *inspect.signature(type(part)).parameters}
        if takes_seed and all(settings.get(name) is None for name in _SEEDS):
            part.set_params(random_state=seed)


def weight_argument(estimator: Any) -> str | None:
    """The keyword by which `fit` takes weights, if it does."""
    from sklearn import get_config

    if _is_a(estimator, "Pipeline"):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        is_routed = get_config()["enable_metadata_routing"]
        return inner if inner is None or is_routed else f"{name}__{inner}"
    arguments = inspect.signature(estimator.fit).parameters
    if "sample_weight" in arguments:
        return "sample_weight"
    passes_on = any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values())
    inner_names = {weight_argument(inner) for inner in _wrapped(estimator)}
    return inner_names.pop() if passes_on and len(inner_names) == 1 else None


def suits_threads(value: Any) -> bool:
    """Whether every part is known to share no state between fits, and to run on one core."""
    for part in parts(value):
        if isinstance(part, str):
            # liblinear has one random generator for the whole process.
            is_safe = part != "liblinear"
        elif part is None or isinstance(part, Number | type | np.generic | np.ndarray | range):
            is_safe = True
        else:
            uses_global_generator = _is_a(part, "LinearSVC", "LinearSVR") or (
                getattr(part, "probability", False) is True
            )
            is_safe = _package(type(part)) == "sklearn" and not (
                uses_global_generator or _is_booster(part) or _is_a(part, "FrozenEstimator")
            )
        if not is_safe:
            return False
    return True
