"""`fit`: one learner, trained on all rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.formula.parsing import Formula, parse
from polars_mleval.formula.transforms import Transform
from polars_mleval.formula.values import verify_finite
from polars_mleval.formula.variables import Variable
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.linear.rowwise import with_outputs
from polars_mleval.render import numbers
from polars_mleval.render.document import Document
from polars_mleval.render.summary import Summary
from polars_mleval.reports.scored import rows_used
from polars_mleval.validation.estimators import UNWEIGHTED, learner_for, name_of
from polars_mleval.validation.learners import Learner, Parameters, Problem, Task, Trained
from polars_mleval.validation.problems import (
    Missing,
    agreed_task,
    columns_in,
    decoded,
    observe,
    output_schema,
    weight_role,
)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summary):
    """A trained learner, as `fit` and `CrossValidation.refit` return it.

    Attributes
    ----------
    name : str
        The learner's name.
    parameters : dict
        The parameters that tuning chose.
    n, n_missing : int
        The number of rows that it was trained on, and of those left out for a null.

    Examples
    --------
    >>> model = ml.datasets.swiss().mleval.fit("Fertility ~ Education", "linear")
    >>> model.name, model.n
    ('linear', 47)
    """

    name: str
    parameters: Parameters
    n: int
    n_missing: int
    _formula: Formula
    _classes: Classes | None
    # The predictors' columns as they were in training.
    _schema: pl.Schema
    _incomplete: list[str]
    _missing: Missing
    _trained: Trained

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn estimator, or None for a built-in learner."""
        return self._trained.estimator

    def _describe(self) -> Document:
        methods = [rows_used(self.n, self.n_missing)]
        methods += about(self._formula.predictor_columns, self._incomplete, self._classes)
        methods += [f"Tuning chose {name} = {value!r}." for name, value in self.parameters.items()]
        findings = [f"{note[0].upper()}{note[1:]}." for note in self._trained.notes]
        subtitle = f"{numbers.counted(self.n, 'row')} · {self._formula.text}"
        return Document(f"Model: {self.name}", subtitle, findings=findings, methods=methods)

    def predict(self, frame: FrameT, *, prefix: str = "") -> FrameT:
        """Add the model's predictions to a frame.

        Every row is scored, also one with a missing predictor or a new level. Only a model that
        was trained with `missing="drop"` gives nulls for a row with a missing predictor.

        Parameters
        ----------
        frame : DataFrame or LazyFrame
            The rows to score. It needs the columns of the predictors.
        prefix : str, default ""
            Text to put before the names of the new columns.

        Returns
        -------
        DataFrame or LazyFrame
            The frame with `predicted`. Two classes also get the positive one's `score`, and more
            classes a `score_CLASS` each. Scores are probabilities, or for a learner that has
            none, such as "svm", the values of its decision function.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.fit("Fertility ~ Education", "linear")
        >>> model.predict(pl.DataFrame({"Education": [10]}))["predicted"].round(1).item()
        71.0
        """
        schema, outputs = Source(frame).schema, output_schema(self._classes)
        exprs = []
        for name, dtype in self._schema.items():
            column = Transform.plain(Variable(name, (name,)), self._schema).expr(schema)
            exprs.append(column.cast(dtype) if schema[name] == pl.Null else column)
        trained, classes, drops = self._trained, self._classes, self._missing == "drop"

        def compute(rows: pl.DataFrame) -> pl.DataFrame:
            for column in rows:
                verify_finite(column.name, column.alias(""))
            known = rows.drop_nulls() if drops else rows
            if known.is_empty():
                return pl.DataFrame(schema=outputs).clear(len(rows))
            found = decoded(classes, trained.predict(known), len(known))
            if len(known) == len(rows):
                return found
            is_known = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
            return found[(is_known.cum_sum().cast(pl.Int64) - 1).set(~is_known, None)]

        return with_outputs(frame, exprs, compute, outputs, prefix)


def trained_model(
    name: str,
    learner: Learner,
    problem: Problem,
    parameters: Parameters,
    missing: Missing,
    n_missing: int,
) -> Model:
    columns = problem.formula.predictor_columns
    if missing != "drop":
        problem = replace(problem, nullable=frozenset(columns))
    with naming(name):
        trained = learner.train(problem, parameters)
    schema = pl.Schema({column: problem.rows.schema[column] for column in columns})
    known = problem.formula, problem.classes, schema, problem.incomplete_columns
    return Model(name, parameters, len(problem), n_missing, *known, missing, trained)


@contextmanager
def naming(model: str) -> Iterator[None]:
    """Say which model a failure belongs to."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        raise MlevalError(f"The model {model!r} failed: {error}") from error


def about(predictors: list[str], incomplete: list[str], classes: Classes | None) -> list[str]:
    lines = [f"Predictors: {numbers.series(predictors, 30) or 'none'}."]
    if incomplete:
        lines.append(
            f"Some rows lack {numbers.series(incomplete, 10)}. A learner that cannot take nulls "
            "gets a stand-in from its training rows, and is told that the value was missing."
        )
    if classes is not None and classes.positive is not None:
        lines.append(f"The positive class is {classes.text(classes.positive)}.")
    return lines


@with_shared_parameters
def fit(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    model: Any,
    *,
    weight: IntoColumn | None = None,
    missing: Missing = "impute",
    positive: Label | None = None,
    task: Task | None = None,
    seed: int = 0,
) -> Model:
    """Train one learner on all the rows that have a truth.

    Parameters
    ----------
    frame
        Shared; see `help(ml)`.
    formula : str
        The response and the predictors, as in "y ~ x + g". A `.` stands for all other columns.
    model : str or estimator
        "linear", "logistic", "lda" or "naive_bayes"; with scikit-learn also "svm", "knn", "tree"
        or "forest"; or any estimator or pipeline that follows scikit-learn's conventions. Your
        own object is copied, and never changed.
    weight
        Shared; see `help(ml)`.
    missing : {"impute", "drop"}, default "impute"
        With "impute", an estimator that takes nulls gets them, and any other learner gets the
        median and a marker for "was missing". "drop" leaves such rows out, as R does.
    positive
        Shared; see `help(ml)`.
    task : {"classification", "regression"}, optional
        Needed only where a response of a few whole numbers could be classes or amounts.
    seed
        Shared; see `help(ml)`.

    Returns
    -------
    Model
        It has `predict(frame)`, and the fitted scikit-learn `estimator` if there is one.

    Examples
    --------
    >>> pima = ml.datasets.pima()
    >>> train, test = (pima.filter(split=name).drop("split") for name in ["train", "test"])
    >>> model = train.mleval.fit("diabetes ~ .", "lda", positive="pos")
    >>> model.predict(test).select("predicted", pl.col("score").round(4)).row(0)
    ('neg', 0.1362)
    """
    source, name, learner = Source(frame, may_read=True), name_of(model), learner_for(model)
    roles = weight_role(source, weight)
    parsed = parse(formula, source.schema, columns_in(roles.values()))
    task = agreed_task({name: learner}, task, positive)
    seen = observe(
        source, [parsed], roles, task=task, positive=positive, missing=missing, seed=seed
    )
    fitted = trained_model(name, learner, seen.problem, {}, missing, seen.n_missing)
    if UNWEIGHTED in fitted._trained.notes:
        raise MlevalError(f"The model {name!r} cannot be trained with weights. Drop `weight=`.")
    return fitted
