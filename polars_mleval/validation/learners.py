"""What `fit` and `cross_validate` train, and what they get back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.data import Data, prepare
from polars_mleval.formula.design import Design
from polars_mleval.formula.parsing import Formula
from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array

Task: TypeAlias = Literal["classification", "regression"]
Parameters: TypeAlias = Mapping[str, Any]


class Output(NamedTuple):
    """Each row's predicted value or class code, and any scores: a column a class."""

    predicted: Array
    scores: Array | None = None


@dataclass(frozen=True, eq=False)
class Trained:
    # What it reads from a frame of this schema, and its output for complete rows of that.
    exprs: Callable[[pl.Schema], list[pl.Expr]]
    apply: Callable[[pl.DataFrame], Output]
    # The fitted scikit-learn estimator, if it is one.
    estimator: Any = None
    gives_probabilities: bool = True

    @classmethod
    def on(cls, design: Design, rule: "Rule") -> "Trained":
        return cls(design.exprs, lambda rows: rule(design.encode(rows), len(rows)))

    def output(self, rows: pl.DataFrame) -> Output:
        return self.apply(rows.select(self.exprs(rows.schema)) if self.exprs(rows.schema) else rows)


# From the predictors' values and the number of rows.
Rule: TypeAlias = Callable[[list[Array], int], Output]


@dataclass(frozen=True, eq=False)
class Problem:
    """Complete rows, and in `target` the response as a number or a class's code."""

    formula: Formula
    rows: pl.DataFrame
    target: str
    classes: Classes | None
    seed: int
    n_missing: int
    is_fold: bool = False

    @property
    def y(self) -> Array:
        return self.rows[self.target].to_numpy()

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes.labels)

    def data(self, *, one_hot: bool = False) -> Data:
        def response(column: Column) -> Field:
            return Field(column, pl.col(self.target).cast(pl.Float64))

        return prepare(Source(self.rows), self.formula, response, {}, one_hot=one_hot)


class Learner(ABC):
    # None for a learner that does both.
    task: Task | None = None

    @abstractmethod
    def train(self, problem: Problem, parameters: Parameters) -> Trained: ...

    def check_parameters(self, name: str, parameters: Parameters, task: Task) -> None:
        """Refuse a grid that it cannot take."""
        if parameters:
            raise MlevalError(f"The learner {name!r} has nothing to tune. Give it no `grid`.")


def most_likely(log_odds: Array) -> Output:
    """From each class's log probability, up to a constant a row."""
    best = log_odds.argmax(axis=1)
    chances = np.exp(log_odds - np.take_along_axis(log_odds, best[:, None], axis=1))
    chances /= chances.sum(axis=1, keepdims=True)
    return Output(best, chances)
