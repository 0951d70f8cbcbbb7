"""From a frame and a formula to the problem that learners are trained on, and back to columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_mleval.formula.parsing import Formula
from polars_mleval.formula.transforms import Transform, learns_from_data, no_rows
from polars_mleval.formula.values import verify_finite
from polars_mleval.formula.variables import columns_of
from polars_mleval.inputs import labels
from polars_mleval.inputs.columns import Column, IntoColumn, named
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.numbers import WEIGHT, as_float, is_text
from polars_mleval.inputs.options import Label, Options, check_choice, check_seed
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array
from polars_mleval.splitting.plans import read_in_fold_order
from polars_mleval.validation.learners import Learner, Output, Problem, Task, unused_name

Missing: TypeAlias = Literal["impute", "drop"]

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
    if task is not None:
        votes["`task=`"] = task
    if positive is not None:
        votes["`positive=`"] = "classification"
    if len(set(votes.values())) > 1:
        each = ", ".join(f"{name} means {vote}" for name, vote in votes.items())
        raise MlevalError(f"The task is unclear: {each}.")
    return next(iter(votes.values()), None)


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows that are used, in the order that random folds follow."""

    problem: Problem
    # Their "row" in the user's frame, their "truth", and a column for each role.
    roles: pl.DataFrame
    # The values of each set of expressions that was carried along.
    carried: Mapping[str, Mapping[str, pl.Series]]
    n_missing: int

    @property
    def is_complete(self) -> Array | None:
        """Which rows have all their predictors, unless all do."""
        if not self.problem.nullable:
            return None
        present = pl.all_horizontal(pl.all().is_not_null())
        return self.problem.rows.select(complete=present).to_series().to_numpy()


def observe(
    source: Source,
    formulas: Sequence[Formula],
    roles: Mapping[str, Column],
    *,
    task: Task | None,
    positive: Label | None,
    missing: Missing,
    seed: int,
    **carried: Mapping[str, pl.Expr],
) -> Observed:
    """Read the frame once. A row needs a truth and a value in each role but "baseline"."""
    check_seed(seed)
    check_choice("missing", missing, get_args(Missing))
    response = formulas[0].response
    if learns_from_data(response):
        raise MlevalError(
            f"The response {shown(response.name)} would be learnt from test rows too."
        )
    predictors = columns_of(variable for formula in formulas for variable in formula.predictors)
    names = list(dict.fromkeys([*response.columns, *predictors]))
    exprs = {"row": pl.int_range(pl.len())} | {role: column.expr for role, column in roles.items()}
    exprs |= {f"used {name}": named(name) for name in names}
    exprs |= {f"{kind} {name}": own[name] for kind, own in carried.items() for name in own}
    read = read_in_fold_order(source.lazy(), **exprs)
    for name in names:
        verify_finite(name, read[f"used {name}"])
    needed = [role for role in roles if role != "baseline"]
    needed += [f"used {name}" for name in response.columns]
    if missing == "drop":
        needed = [*roles, *(f"used {name}" for name in names)]
    given, read = len(read), _having(read, needed)
    n_missing = given - len(read)
    if "weight" in roles:
        WEIGHT.verify(roles["weight"].name, read["weight"])
        read = read.filter(pl.col("weight") > 0)
    if read.is_empty():
        raise no_rows()
    used = pl.DataFrame({name: read[f"used {name}"] for name in names})
    transform = Transform.learn(response, used.lazy(), used.schema)
    if transform.dtype.is_nested():
        raise MlevalError(f"The response {shown(response.name)} must be one column.")
    truth = used.select(truth=transform.expr(used.schema))
    column = Column(response.name, pl.col("truth"), transform.dtype, truth.lazy())
    y, classes = _target(column, truth, task, positive)
    rows = pl.DataFrame(
        [*(used[name] for name in predictors), read["row"].alias(unused_name(names))]
    )
    weight = read["weight"].to_numpy() if "weight" in roles else None
    nullable = frozenset(name for name in predictors if rows[name].has_nulls())
    return Observed(
        Problem(formulas[0], rows, y, weight, classes, seed, nullable),
        read.select("row", *roles).hstack(truth),
        {kind: {name: read[f"{kind} {name}"] for name in own} for kind, own in carried.items()},
        n_missing,
    )


def weight_role(source: Source, weight: IntoColumn | None) -> dict[str, Column]:
    if weight is None:
        return {}
    column = source.column(weight, "weight")
    return {"weight": replace(column, expr=as_float(column))}


def columns_in(columns: Iterable[Column]) -> set[str]:
    return {name for column in columns for name in column.expr.meta.root_names()}


def _having(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    present = [rows[name].is_not_null() for name in names if rows[name].has_nulls()]
    return rows.filter(*present) if present else rows


def _target(
    column: Column, truth: pl.DataFrame, task: Task | None, positive: Label | None
) -> tuple[Array, labels.Classes | None]:
    if (task or _task_of(column, truth.to_series())) == "regression":
        return truth.select(as_float(column)).to_series().to_numpy(), None
    values = truth.select(labels.as_label(column)).to_series()
    classes = _classes(column, values, positive)
    return classes.encode(values), classes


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
    classes.scope(Options())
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


def as_labels(classes: labels.Classes, codes: Array) -> pl.Series:
    return pl.Series(classes.labels).cast(classes.columns[0].dtype).gather(codes)


def decoded(classes: labels.Classes | None, output: Output, size: int) -> pl.DataFrame:
    """The columns of `output_schema`, with each class as the user's own label."""
    frame = pl.DataFrame(schema=output_schema(classes)).clear(size)
    columns = {}
    if output.predicted is not None:
        codes = output.predicted
        columns["predicted"] = pl.Series(codes) if classes is None else as_labels(classes, codes)
    if output.scores is not None:
        for name, code in score_columns(classes).items():
            columns[name] = pl.Series(output.scores[:, code])
    return frame.with_columns(values.alias(name) for name, values in columns.items())
