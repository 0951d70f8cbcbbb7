"""Existing predictions, as the output of a model that needs no training."""

import numpy as np
import polars as pl

from polars_mleval.inputs import labels
from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.numbers import FINITE, SCORE, as_float, is_text
from polars_mleval.validation.learners import Output


def baseline_output(column: Column, values: pl.Series, classes: labels.Classes | None) -> Output:
    """Numbers for a regression. For classes, either labels or the positive class's score."""
    if values.has_nulls():
        raise MlevalError(
            f"The baseline {shown(column.name)} has no prediction for {values.null_count():,} of "
            'the rows. Fill them in, or pass missing="drop" to score every model without them.'
        )
    if classes is not None and len(classes.labels) > 2 and _has_fractions(values):
        raise MlevalError(
            f"The baseline {shown(column.name)} holds scores, but one score cannot choose among "
            f"{len(classes.labels):,} classes. Pass a column of predicted classes."
        )
    if classes is not None and (is_text(values.dtype) or len(classes.labels) > 2):
        return _labels(column, values, classes)
    as_float(column)
    numbers = values.cast(pl.Float64)
    (FINITE if classes is None else SCORE).verify(column.name, numbers)
    score = numbers.to_numpy()
    if classes is None:
        return Output(score)
    if not is_text(classes.columns[0].dtype) and np.isin(score, classes.labels).all():
        return _labels(column, values, classes)
    are_probabilities = bool(score.min() >= 0 and score.max() <= 1)
    positive = classes.labels.index(classes.require_positive())
    scores = np.empty((len(score), 2))
    scores[:, positive], scores[:, 1 - positive] = score, 1 - score
    predicted = np.where(score >= 0.5, positive, 1 - positive) if are_probabilities else None
    return Output(predicted, scores, are_probabilities)


def _has_fractions(values: pl.Series) -> bool:
    return values.dtype.is_float() and (values != values.floor()).any()


def _labels(column: Column, values: pl.Series, classes: labels.Classes) -> Output:
    labels.check_types([classes.columns[0], column], [])
    strangers = set(labels.distinct_labels(column.name, values)) - set(classes.labels)
    if strangers:
        raise MlevalError(
            f"The baseline {shown(column.name)} holds {listing(sorted(strangers))}, but the "
            f"classes are {listing(classes.labels)}. Spell them alike."
        )
    codes = classes.encode(values)
    # A label is the bluntest of scores: it ranks the rows, but is no probability.
    return Output(codes, np.eye(len(classes.labels))[codes], are_probabilities=False)
