"""What `fit` and `cross_validate` train, and what they get back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.data import Data, prepare
from polars_mleval.formula.parsing import Formula
from polars_mleval.formula.variables import Variable
from polars_mleval.inputs.columns import Column, named
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array

Task: TypeAlias = Literal["classification", "regression"]
Parameters: TypeAlias = Mapping[str, Any]

_SAMPLE_ROWS = 200


@dataclass(frozen=True, eq=False)
class Output:
    """Each row's predicted value or class code, and any scores, with a column for each class."""

    predicted: Array | None
    scores: Array | None = None
    are_probabilities: bool = True

    def __getitem__(self, rows: Array | slice) -> "Output":
        predicted = None if self.predicted is None else self.predicted[rows]
        scores = None if self.scores is None else self.scores[rows]
        return Output(predicted, scores, self.are_probabilities)

    @classmethod
    def joined(cls, outputs: Sequence["Output"]) -> "Output":
        """The rows of all the outputs. What one of them lacks, the whole lacks."""

        def whole(parts: list[Array | None]) -> Array | None:
            known = [part for part in parts if part is not None]
            return np.concatenate(known) if len(known) == len(parts) else None

        return cls(
            whole([output.predicted for output in outputs]),
            whole([output.scores for output in outputs]),
            all(output.are_probabilities for output in outputs),
        )


@dataclass(frozen=True, eq=False)
class Trained:
    # From a frame that has the predictors' columns as the user keeps them.
    predict: Callable[[pl.DataFrame], Output]
    # The fitted scikit-learn estimator, if it is one.
    estimator: Any = None
    # What a reader should know of how it was trained.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Tested:
    """A model that was trained without one fold, and its output for the rows of that fold."""

    output: Output
    trained: Trained


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows to train on."""

    formula: Formula
    # The predictors' columns, and last one of our own, so that even `y ~ 1` has a height.
    rows: pl.DataFrame
    # The response as a number or as a class's code.
    y: Array
    weight: Array | None
    classes: Classes | None
    seed: int
    # The columns that may be null in the rows to be predicted.
    nullable: frozenset[str]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> "Problem":
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, rows=self.rows[rows], y=self.y[rows], weight=weight)

    def using(self, formula: Formula) -> "Problem":
        """The same rows, with only the columns that this formula needs."""
        names = [*formula.predictor_columns, self.rows.columns[-1]]
        rows = pl.DataFrame([self.rows[name] for name in names])
        return replace(self, formula=formula, rows=rows, nullable=self.nullable & set(names))

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes.labels)

    @property
    def sample(self) -> pl.DataFrame:
        """A few of the rows, from all over."""
        return self.rows.gather_every(max(len(self) // _SAMPLE_ROWS, 1))

    @cached_property
    def incomplete_columns(self) -> list[str]:
        return [name for name in self.formula.predictor_columns if self.rows[name].has_nulls()]

    @cached_property
    def relative_weight(self) -> Array | None:
        """The weights with a mean of 1, so that their unit changes no fit."""
        return None if self.weight is None else self.weight / self.weight.mean()

    def data(self, *, one_hot: bool = False) -> Data:
        """The rows in the form that the linear models take. None of them may have a null."""
        target = unused_name(self.rows.columns)
        rows = self.rows.with_columns(pl.Series(target, self.y, pl.Float64))
        shared = {}
        if self.relative_weight is not None:
            name = unused_name(rows.columns)
            rows = rows.with_columns(pl.Series(name, self.relative_weight))
            shared["weight"] = Field(Column(name, named(name), pl.Float64()), named(name))
        formula = replace(self.formula, response=Variable(target, (target,)))
        return prepare(Source(rows), formula, lambda y: Field(y, y.expr), shared, one_hot=one_hot)


class Learner(ABC):
    @property
    def task(self) -> Task | None:
        """None for a learner that does both."""
        return None

    @abstractmethod
    def train(self, problem: Problem, parameters: Parameters) -> Trained: ...

    def test(self, problem: Problem, parameters: Parameters, rows: pl.DataFrame) -> Tested:
        trained = self.train(problem, parameters)
        return Tested(trained.predict(rows), trained)

    def all_folds(self, problem: Problem, parts: Array, count: int) -> list[Tested | None]:
        """Each of `count` parts of complete rows, tested by a model of all the others.

        This is for a learner that can share work between the folds. None stands for a fold that
        is left to `test`.
        """
        return [None] * count

    def check_settings(self, name: str, settings: Sequence[Parameters], task: Task) -> None:
        """Refuse a grid that it cannot take."""
        if any(settings):
            raise MlevalError(f"The learner {name!r} has nothing to tune. Give it no `grid`.")

    def suits_threads(self, settings: Sequence[Parameters], task: Task) -> bool:
        """Whether several fits at once gain time, and give what they give one after another."""
        return True


def values_of(rows: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name, which the methods of a Series might take for a pattern."""
    return rows.get_column(name).alias("")


def unused_name(taken: Sequence[str]) -> str:
    return "_" * (max(map(len, taken), default=0) + 1)


def most_likely(log_odds: Array) -> Output:
    """From each class's log probability, up to a constant for each row."""
    if log_odds.shape[1] == 2:
        return from_logit(log_odds[:, 1] - log_odds[:, 0])
    best = log_odds.argmax(axis=1)
    chances = np.exp(log_odds - np.take_along_axis(log_odds, best[:, None], axis=1))
    chances /= chances.sum(axis=1, keepdims=True)
    return Output(best, chances)


def from_logit(logit: Array) -> Output:
    """From the log odds of the second of two classes."""
    chances = np.exp([logit, -logit])
    chances += 1
    return Output((logit > 0).astype(np.int64), np.reciprocal(chances, out=chances).T)
