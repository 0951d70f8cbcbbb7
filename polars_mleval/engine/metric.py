"""What a metric is: its inputs, its parameters, a reduction, a formula, and a direction."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.expression import aggregate
from polars_mleval.engine.notes import Note
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Influence, Spread
from polars_mleval.inference.intervals import IntervalMethod
from polars_mleval.inference.paired import PairedTest
from polars_mleval.inputs.columns import Column, IntoColumn, require
from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.inputs.fields import Field, Inputs
from polars_mleval.inputs.options import Average, Label, Options
from polars_mleval.inputs.roles import IntoPrediction, Prediction, Roles
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array, defined

S = TypeVar("S")


@dataclass(frozen=True, eq=False)
class Parameter:
    """A number that a metric depends on. `check` takes its name and value."""

    name: str
    value: Any
    check: Callable[[str, Any], None]


@dataclass(frozen=True, eq=False)
class ColumnParameter:
    """A further column that a metric reads, in the role of this name."""

    name: str
    field: Callable[[Column], Field]
    value: IntoColumn | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Metric(ABC, Generic[S]):
    """A metric with its parameters, as `ml.metric` and `ml.mean_metric` give it.

    Pass it wherever a metric's name can stand, or call it to get an expression.

    Examples
    --------
    >>> f2 = ml.metric("fbeta", beta=2)
    >>> f2.name, f2.direction
    ('fbeta(beta=2)', 'higher')
    """

    name: str
    # For readers, as it stands inside a sentence.
    label: str
    roles: Roles
    definition: str
    source: str
    # Where it has no value although there are rows.
    undefined: str | None = None
    range: tuple[float, float] = (0, 1)
    # The best value; None if no value is better than another.
    ideal: float | None = 1
    # Whether it is in the truth's units or their square, and so has no scale of its own.
    has_units: bool = False
    # Whether it is the mean of a value that each row has alone, and so unbiased in small groups.
    is_mean: bool = False
    # Whether the predictions of several fits may be scored together, in place of fold by fold.
    pools_over_folds: bool = True
    # Whether a group's value moves with its mix of classes although the model is the same.
    follows_prevalence: bool = False
    parameters: tuple[Parameter, ...] = ()
    columns: tuple[ColumnParameter, ...] = ()
    # The parameters that `ml.metric` has set, which a call's own arguments leave alone.
    fixed: frozenset[str] = frozenset()
    # None where no interval is possible, for the reason in `no_interval`.
    interval: IntervalMethod | None
    no_interval: str = "too few rows, or too little variation"
    paired_test: PairedTest = field(default_factory=PairedTest)
    averages: tuple[Average, ...] = ("auto", "macro", "weighted", "micro")

    @property
    @abstractmethod
    def reduction(self) -> Reduction[S]: ...

    @abstractmethod
    def formula(self, summary: S) -> Array: ...

    def influence(self, summary: S, rows: Rows) -> Influence | None:
        """Each row's influence on the value. A metric without one is bootstrapped."""
        return None

    def plain_spread(self, summary: S) -> Spread | None:
        """A quicker way to the spread of independent, unweighted rows, if there is one."""
        return None

    def interval_for(self, summary: S) -> IntervalMethod | None:
        return self.interval

    def average_of(self, summary: S) -> str | None:
        """The name of the average over classes that the value is, if it is one."""
        return None

    def value(self, summary: S) -> Array:
        """One value per group, NaN where it is undefined."""
        with np.errstate(all="ignore"):
            return defined(self.formula(summary))

    def notes(self, summary: S, values: Array, has_rows: Array) -> list[Note]:
        """Why a group that has rows has no value, and what else a reader must know of it."""
        lacking = np.isnan(values) & has_rows
        if self.undefined is None:
            return [Note("too_large", lacking, self.name)]
        return [Note("undefined", lacking, self.name, self.undefined)]

    @property
    def heading(self) -> str:
        """The label as it starts a line, with the values of its parameters."""
        text = self.label[0].upper() + self.label[1:]
        return f"{text} ({self.settings_text})" if self.settings_text else text

    @property
    def sign(self) -> int:
        """1 if higher is better, -1 if lower is, and 0 if neither always is."""
        if self.ideal not in self.range:
            return 0
        return 1 if self.ideal == self.range[1] else -1

    @property
    def direction(self) -> str:
        if self.sign:
            return "higher" if self.sign > 0 else "lower"
        return "neither" if self.ideal is None else f"nearer {self.ideal:g}"

    def goodness(self, values: Any) -> Array:
        """Numbers that are higher for better values. NaN where none is better."""
        numbers = np.asarray(values, dtype=np.float64)
        if self.sign:
            return self.sign * numbers
        return -np.abs(numbers - (math.nan if self.ideal is None else self.ideal))

    @property
    def settings(self) -> dict[str, Any]:
        return {parameter.name: parameter.value for parameter in self.parameters}

    @property
    def settings_text(self) -> str | None:
        given = [f"{name}={value:g}" for name, value in self.settings.items() if value is not None]
        return ", ".join(given) or None

    @property
    def parameter_names(self) -> list[str]:
        return [*self.settings, *(column.name for column in self.columns)]

    def using(self, **values: Any) -> Self:
        """The same metric, with these values of its parameters."""
        for name in values:
            if name not in self.parameter_names:
                has = listing(self.parameter_names) or "none"
                raise MlevalError(f"{self.name} has no parameter {name!r}. It has {has}.")
        parameters = [
            replace(own, value=values.get(own.name, own.value)) for own in self.parameters
        ]
        for parameter in parameters:
            if parameter.name in values:
                parameter.check(parameter.name, parameter.value)
        columns = [replace(own, value=values.get(own.name, own.value)) for own in self.columns]
        return replace(self, parameters=tuple(parameters), columns=tuple(columns))

    def further_columns(self) -> dict[str, IntoColumn]:
        for column in self.columns:
            if column.value is None:
                raise MlevalError(f"{self.name} needs a column as `{column.name}=`.")
        return {column.name: column.value for column in self.columns if column.value is not None}

    def check_average(self, average: Average) -> None:
        if average == "per_class":
            raise MlevalError(
                'average="per_class" gives one row per class, which only `confusion` and `auc` '
                "can. Use one of them, or name one class with `positive=`."
            )
        if average not in self.averages:
            raise MlevalError(f'average="{average}" is for the AUC, not {self.name}. Use "macro".')

    def inputs_of(
        self, truth: Column, prediction: Prediction, options: Options, further: Mapping[str, Column]
    ) -> Inputs:
        self.check_average(options.average)
        fields = {column.name: column.field(further[column.name]) for column in self.columns}
        return self.roles.inputs(truth, prediction, options).with_fields(fields)

    def inputs(
        self,
        source: Source,
        truth: IntoColumn,
        prediction: IntoPrediction,
        options: Options,
        **shared: IntoColumn | None,
    ) -> Inputs:
        """Its columns in a frame. `shared` are `weight`, `count`, `cluster` and `time`."""
        further = {role: source.column(own, role) for role, own in self.further_columns().items()}
        require(source.schema, self.roles.others)
        columns = source.column(truth, "truth"), source.scores(prediction, self.roles.argument)
        return self.inputs_of(*columns, options, further).with_fields(source.shared(**shared))

    @with_shared_parameters
    def __call__(
        self,
        truth: IntoColumn,
        prediction: IntoPrediction,
        *,
        positive: Label | None = None,
        average: Average = "auto",
        threshold: float | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr:
        """The metric as an aggregating expression.

        Parameters
        ----------
        prediction : str or Expr
            The predictions, in the form that the metric's own function takes.
        truth, positive, average, threshold, weight, count
            Shared; see `help(ml)`.

        Returns
        -------
        Expr
            One Float64 per group, under the metric's name.

        Examples
        --------
        >>> f2 = ml.metric("fbeta", beta=2)
        >>> pl.DataFrame({"y": [1, 1, 1, 0], "flag": [1, 1, 0, 1]}).select(f2("y", "flag")).item()
        0.6666666666666666
        """
        options = Options(positive, average, threshold, sees_all_rows=False)
        return aggregate(self, truth, prediction, options, weight=weight, count=count)

    def __repr__(self) -> str:
        return f"<metric {self.name}>"
