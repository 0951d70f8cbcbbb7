"""From a frame and a formula to the problem that learners are trained on, and back to columns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from polars_mleval.formula.parsing import Formula, columns_of
from polars_mleval.formula.transforms import Transform, learns_from_data, no_rows
from polars_mleval.inputs import labels
from polars_mleval.inputs.columns import Column, content_order, named
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import number_field
from polars_mleval.inputs.numbers import FINITE, is_text
from polars_mleval.inputs.options import Label, check_choice, check_seed
from polars_mleval.inputs.source import Source
from polars_mleval.validation.learners import Learner, Output, Problem, Task

_MOST_CLASSES = 1_000
# Whole numbers with more distinct values than this are taken for a measurement.
_MOST_NUMERIC_CLASSES = 20


def agreed_task(
    learners: Mapping[str, Learner], task: Task | None, positive: Label | None
) -> Task | None:
    """The task, if the learners or the arguments settle it."""
    if task is not None:
        check_choice("task", task, get_args(Task))
    votes = {repr(name): learner.task for name, learner in learners.items() if learner.task}
    votes |= {"`task=`": task} if task else {}
    votes |= {} if positive is None else {"`positive=`": "classification"}
    if len(set(votes.values())) > 1:
        each = ", ".join(f"{name} means {vote}" for name, vote in votes.items())
        raise MlevalError(f"The task is unclear: {each}.")
    return next(iter(votes.values()), None)


def define_problem(
    source: Source,
    formula: Formula,
    task: Task | None,
    positive: Label | None,
    seed: int,
    roles: Mapping[str, Column],
) -> tuple[Problem, pl.DataFrame]:
    """The problem on the complete rows, and for the same rows their "row", "truth" and roles."""
    check_seed(seed)
    response, names = formula.response, columns_of([formula.response, *formula.predictors])
    if learns_from_data(response):
        raise MlevalError(
            f"The response {shown(response.name)} would be learnt from test rows too."
        )
    used = source.lazy().select(map(named, names))
    transform = Transform.learn(response, used.drop_nulls(), source.schema)
    extras = {"row": pl.int_range(pl.len()), "truth": transform.expr(source.schema)}
    extras |= {role: one.expr for role, one in roles.items()}
    structs = {"values": pl.struct(map(named, names)), "extras": pl.struct(**extras)}  # type: ignore[call-overload]
    if (order := content_order(source.frame)) is not None:
        structs = {name: struct.gather(order) for name, struct in structs.items()}
    both = source.lazy().select(**structs)
    rows, beside = (column.struct.unnest() for column in both.collect(engine="in-memory"))
    given = len(beside)
    for values in rows:
        if values.dtype.is_float():
            FINITE.verify(values.name, values)
    if incomplete := [column.is_null() for column in (*rows, *beside) if column.has_nulls()]:
        keep = ~pl.select(pl.any_horizontal(incomplete)).to_series()
        rows, beside = rows.filter(keep), beside.filter(keep)
    if rows.is_empty():
        raise no_rows()
    column = Column(response.name, pl.col("truth"), transform.dtype, beside.lazy())
    classes = None
    if (task or _task_of(column, beside["truth"])) == "regression":
        target = beside.select(number_field(column, FINITE).expr).to_series()
    else:
        truth = beside.select(labels.as_label(column)).to_series()
        classes = _classes(column, truth, positive)
        target = pl.Series(classes.encode(truth))
    # Longer than any of the frame's names, so equal to none.
    name = "_" * (max(map(len, names)) + 1)
    return Problem(
        formula, rows.with_columns(target.alias(name)), name, classes, seed, given - len(rows)
    ), beside


def _task_of(column: Column, values: pl.Series) -> Task:
    if is_text(column.dtype) or column.dtype == pl.Boolean:
        return "classification"
    distinct = values.unique().cast(pl.Float64).sort()
    if len(distinct) > _MOST_NUMERIC_CLASSES or (distinct != distinct.floor()).any():
        return "regression"
    if set(distinct) <= {0, 1}:
        return "classification"
    raise MlevalError(
        f"Are the values of {shown(column.name)} ({listing(map(int, distinct))}) classes or "
        'amounts? Pass task="classification" or task="regression".'
    )


def _classes(column: Column, truth: pl.Series, positive: Label | None) -> labels.Classes:
    if positive is not None:
        positive = labels.plain_label(positive, "positive")
        labels.check_positive([column], positive)
    distinct = truth.unique()
    seen = labels.distinct_labels(column.name, distinct)
    labels.check_class_count(column.name, len(seen), _MOST_CLASSES)
    if len(seen) < 2:
        raise MlevalError(f"Column {shown(column.name)} has only the class {listing(seen)}.")
    column = replace(column, origin=None)
    found = labels.Classes.find([(column, distinct)], positive)
    # An Enum may declare classes that never occur.
    classes = replace(found, labels=tuple(label for label in found.labels if label in seen))
    if positive is not None and positive not in seen:
        raise MlevalError(f"positive={positive!r} never occurs in {shown(column.name)}.")
    classes.scope("auto")
    return classes


def score_columns(classes: labels.Classes | None) -> dict[str, int]:
    """The name of each score column, and the code of its class."""
    if classes is None:
        return {}
    if len(classes.labels) == 2:
        return {"score": classes.labels.index(classes.require_positive())}
    return {f"score_{classes.text(label)}": code for code, label in enumerate(classes.labels)}


def output_schema(classes: labels.Classes | None) -> dict[str, pl.DataType]:
    predicted = pl.Float64() if classes is None else classes.columns[0].dtype
    return {"predicted": predicted, **dict.fromkeys(score_columns(classes), pl.Float64())}


def decoded(classes: labels.Classes | None, outputs: Iterable[Output]) -> pl.DataFrame:
    """The outputs one after another, with each class as the user's own label."""
    frames = []
    for predicted, scores in outputs:
        values = pl.Series(predicted)
        if classes is not None:
            values = pl.Series(classes.labels).cast(classes.columns[0].dtype).gather(predicted)
        columns = {
            name: np.full(len(values), np.nan) if scores is None else scores[:, code]
            for name, code in score_columns(classes).items()
        }
        frames.append(pl.DataFrame({"predicted": values, **columns}, nan_to_null=True))
    return pl.concat(frames)
