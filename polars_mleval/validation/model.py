"""`fit`: one learner, trained on all rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.formula.parsing import Formula, parse
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.numbers import FINITE
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.linear.rowwise import with_outputs
from polars_mleval.render import numbers
from polars_mleval.render.document import Document
from polars_mleval.render.summary import Summary
from polars_mleval.reports.scored import rows_used
from polars_mleval.validation.estimators import learner_for, name_of
from polars_mleval.validation.learners import Parameters, Problem, Task, Trained
from polars_mleval.validation.problems import agreed_task, decoded, define_problem, output_schema
from polars_mleval.validation.trial import naming


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summary):
    """A trained learner. `parameters` are those that tuning chose."""

    name: str
    parameters: Parameters
    n: int
    n_missing: int
    _formula: Formula
    _classes: Classes | None
    _trained: Trained

    @classmethod
    def of(
        cls, name: str, problem: Problem, trained: Trained, parameters: Parameters, n: int
    ) -> "Model":
        return cls(
            name, parameters, n, problem.n_missing, problem.formula, problem.classes, trained
        )

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn estimator; None for a built-in learner."""
        return self._trained.estimator

    def _describe(self) -> Document:
        methods = [rows_used(self.n, self.n_missing), *about(self._formula, self._classes)]
        methods += [f"Tuning chose {name} = {value!r}." for name, value in self.parameters.items()]
        return Document(f"Model: {self.name}", self._formula.text, methods=methods)

    def predict(self, frame: FrameT, *, prefix: str = "") -> FrameT:
        """The frame with `predicted`, and for classes their scores; lazy for a LazyFrame.

        Two classes get the positive one's `score`, and more a `score_CLASS` each. They are
        probabilities, or for a learner without any, such as "svm", its decision function. A row
        with a null predictor gets nulls. `prefix` goes before the new names.
        """
        trained, classes, outputs = self._trained, self._classes, output_schema(self._classes)
        exprs = trained.exprs(Source(frame).schema)
        names = [one.name for one in self._formula.predictors]

        def compute(rows: pl.DataFrame) -> pl.DataFrame:
            for name, column in zip(names, rows, strict=False):
                if column.dtype.is_float():
                    FINITE.verify(name, column)
            known = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
            if not known.any():
                return pl.DataFrame(schema=outputs).clear(len(rows))
            found = decoded(classes, [trained.apply(rows.filter(known))])
            return found.select(
                pl.all().gather(pl.when(known).then(known.cum_sum().cast(pl.Int64) - 1))
            )

        return with_outputs(frame, exprs, compute, outputs, prefix)


def about(formula: Formula, classes: Classes | None) -> list[str]:
    lines = [f"Predictors: {numbers.series(formula.predictor_columns, 30) or 'none'}."]
    if classes is not None and classes.positive is not None:
        lines.append(f"The positive class is {classes.text(classes.positive)}.")
    return lines


def fit(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    model: Any,
    *,
    positive: Label | None = None,
    task: Task | None = None,
    seed: int = 0,
) -> Model:
    """Train a learner, given by name or as a scikit-learn estimator, on the complete rows.

    The names are "linear", "logistic", "lda" and "naive_bayes", and with scikit-learn "svm",
    "knn", "tree" and "forest". `task` is needed only where a response of a few whole numbers
    could be classes or amounts.

    >>> pima = ml.datasets.pima()
    >>> train, test = (pima.filter(split=name).drop("split") for name in ["train", "test"])
    >>> model = train.mleval.fit("diabetes ~ .", "lda", positive="pos")
    >>> model.predict(test).select("predicted", pl.col("score").round(4)).row(0)
    ('neg', 0.1362)
    """
    source, name, learner = Source(frame, may_read=True), name_of(model), learner_for(model)
    task = agreed_task({name: learner}, task, positive)
    problem, _ = define_problem(source, parse(formula, source.schema), task, positive, seed, {})
    with naming(name), np.errstate(all="ignore"):
        return Model.of(name, problem, learner.train(problem, {}), {}, len(problem.rows))
