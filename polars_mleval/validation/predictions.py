"""Reads a fitted estimator's predictions, taking neither their shape nor their meaning on trust."""

from collections.abc import Callable
from typing import Any

import numpy as np

from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.kernels.segments import Array
from polars_mleval.validation.learners import Output

# A class's score is highest on nearly all the rows that are put in that class.
_LEAST_AGREEMENT = 0.8
_SUM_TOLERANCE = 1e-4


def value_reader(estimator: Any) -> Callable[[Any, int], Output]:
    def read(features: Any, size: int) -> Output:
        values = _one_per_row(estimator.predict(features), size).astype(np.float64)
        if not np.isfinite(values).all():
            raise MlevalError("It predicted NaN or infinity for some rows.")
        return Output(values)

    return read


def class_reader(
    estimator: Any, labels: Array, codes: Array, class_count: int, sample: Callable[[], Any]
) -> Callable[[Any, int], Output]:
    """The estimator was taught `labels`, which stand for `codes`. `sample` gives training rows."""
    _score_each_class(estimator)
    order = np.argsort(labels)

    def codes_of(values: Array) -> Array:
        places = order[np.searchsorted(labels, values, sorter=order) % len(labels)]
        if (unknown := labels[places] != values).any():
            raise MlevalError(f"It predicted {listing(set(values[unknown]))}, which is no class.")
        return np.asarray(codes[places])

    columns = codes_of(np.asarray(getattr(estimator, "classes_", labels[order])))
    method = next(
        (name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)), None
    )

    def read_by(method: str | None, features: Any, size: int) -> Output:
        predicted = codes_of(_one_per_row(estimator.predict(features), size))
        if method is None:
            return Output(predicted)
        own = np.asarray(getattr(estimator, method)(features), np.float64).reshape(size, -1)
        claims_probabilities = method == "predict_proba"
        if own.shape[1] == 1 and len(columns) == 2:
            own = np.column_stack([1 - own if claims_probabilities else -own, own])
        if own.shape[1] != len(columns):
            return Output(predicted)
        if np.isnan(own).any():
            raise MlevalError(f"Its `{method}` gave NaN for some rows.")
        are_probabilities = claims_probabilities and _are_probabilities(own)
        scores = np.full((size, class_count), 0.0 if are_probabilities else -np.inf)
        scores[:, columns] = own
        return Output(predicted, scores, are_probabilities)

    if method == "decision_function" and len(columns) > 2:
        features = sample()
        tried = read_by(method, features, len(features))
        agreement = (
            0 if tried.scores is None else (tried.scores.argmax(1) == tried.predicted).mean()
        )
        if agreement < _LEAST_AGREEMENT:
            method = None
    return lambda features, size: read_by(method, features, size)


def _score_each_class(estimator: Any) -> None:
    """Have a support vector machine score each class, and not each pair. Its fit is the same."""
    if getattr(estimator, "decision_function_shape", None) == "ovo":
        estimator.decision_function_shape = "ovr"
    if hasattr(estimator, "steps"):
        _score_each_class(estimator.steps[-1][1])
    for name in ("best_estimator_", "final_estimator_", "estimator_"):
        if name in vars(estimator):
            _score_each_class(getattr(estimator, name))


def _one_per_row(predicted: Any, size: int) -> Array:
    values = np.asarray(predicted)
    if values.size != size:
        raise MlevalError(f"Its `predict` gave the shape {values.shape} for {size:,} rows.")
    return values.ravel()


def _are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and np.abs(scores.sum(axis=1) - 1).max() < _SUM_TOLERANCE)
