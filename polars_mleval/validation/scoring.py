"""A metric's values for a learner's output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.engine.estimates import Estimate
from polars_mleval.engine.measurement import measure
from polars_mleval.engine.metric import Metric
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import Column, named
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, shared_fields
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.roles import Prediction
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.validation.learners import Output, Problem
from polars_mleval.validation.problems import as_labels

AnyMetric: TypeAlias = Metric[Any]


def _inner(name: str) -> str:
    """A name for a column of ours, in a frame that also holds the user's."""
    return f"polars_mleval {name}"


def further_exprs(metric: AnyMetric, source: Source) -> dict[str, pl.Expr]:
    """What a metric reads besides the truth and the prediction, by its name in `Scorer.further`."""
    if metric.roles.argument == "interval":
        raise MlevalError(
            f"{metric.name} scores predicted intervals, which a learner does not give. To score "
            'one of their ends, use "pinball" with `quantile=`.'
        )
    exprs = {
        _inner(f"{metric.name} {role}"): source.column(column, role).expr
        for role, column in metric.further_columns().items()
    }
    any_number = Column("", pl.lit(1.0), pl.Float64())
    for expr in metric.roles.inputs(any_number, any_number, Options()).exprs():
        exprs |= {name: source.column(name, metric.name).expr for name in expr.meta.root_names()}
    return exprs


def check_has_direction(metric: AnyMetric) -> None:
    if metric.ideal is None:
        raise MlevalError(
            f"No value of {metric.name} is better than another, so it cannot rank models or "
            "columns. Name another metric first."
        )


def known_mean(values: Array) -> Array:
    """The mean of the values that are not NaN, along the last axis."""
    known = ~np.isnan(values)
    with np.errstate(all="ignore"):
        return np.asarray(np.where(known, values, 0).sum(axis=-1) / known.sum(axis=-1))


@dataclass(frozen=True, eq=False)
class Scorer:
    problem: Problem
    # For each of the problem's rows, the values of `further_exprs`.
    further: Mapping[str, pl.Series]

    def of(self, rows: Array, output: Output) -> "Scored":
        return Scored(self, rows, output)

    def check(self, metrics: Sequence[AnyMetric], tests: Sequence[Array], n_missing: int) -> None:
        """Refuse, before any training, a metric that cannot score the truth in these folds."""
        rows, count = np.concatenate(tests), self.problem.class_count
        y = self.problem.y[rows]
        guess = Output(np.broadcast_to(abs(y.mean()) or 1.0, len(y)))
        if count:
            guess = Output(y, np.broadcast_to(1 / count, (len(y), count)))
        scored = self.of(rows, guess)
        for metric in metrics:
            if (reason := scored.refusal(metric)) is not None:
                raise MlevalError(f"{metric.name} cannot be computed: {reason}")
            # Some object only once they are computed, such as to a missing `positive`.
            scored.values(metric, [1], np.zeros(1, np.int64))
            if metric.columns:
                _check_units_whole(metric, scored, [len(test) for test in tests], n_missing)


def _check_units_whole(
    metric: AnyMetric, scored: "Scored", sizes: list[int], n_missing: int
) -> None:
    """A metric of whole queries is wrong on a part of one."""
    units = scored.units(metric, [sum(sizes)])
    demand = f"{metric.name} scores each `{metric.columns[0].name}` as a whole"
    if scored.units(metric, sizes) > units:
        raise MlevalError(f"{demand}, but the folds divide some. Pass the same column as `group=`.")
    if n_missing and units < sum(sizes):
        raise MlevalError(
            f"{demand}, but {n_missing:,} of the rows would be left out for a null. Fill the "
            "nulls, such as an unjudged relevance with 0."
        )


@dataclass(frozen=True, eq=False)
class Scored:
    """An output beside the truth of the problem's rows that it is for."""

    scorer: Scorer
    rows: Array
    output: Output
    # Each metric's checked columns, or why it has none.
    _checked: dict[AnyMetric, tuple[Rows, pl.DataFrame] | str] = field(default_factory=dict)

    def refusal(self, metric: AnyMetric) -> str | None:
        """Why the metric cannot score this output, if it cannot."""
        if metric not in self._checked:
            try:
                frame, inputs = self._inputs(metric)
                frame = frame.select(inputs.exprs())
                self._checked[metric] = Rows.checked(frame, _whole(frame), inputs), frame
            except MlevalError as error:
                self._checked[metric] = str(error)
        found = self._checked[metric]
        return found if isinstance(found, str) else None

    def values(
        self, metric: AnyMetric, sizes: Array | list[int], places: Array | None = None
    ) -> Array:
        """The metric in consecutive groups of all the rows, or of those at these places."""
        if self.refusal(metric) is not None:
            return np.full(len(sizes), np.nan)
        with np.errstate(all="ignore"):
            [rows] = metric.reduction.prepared_units([self._rows(metric, sizes, places)])
            return metric.value(metric.reduction.summarise(rows))

    def units(self, metric: AnyMetric, sizes: list[int]) -> int:
        """How many of the things that it counts, such as queries, these groups hold in all."""
        with np.errstate(all="ignore"):
            [units] = metric.reduction.units([self._rows(metric, sizes)])
        return int((units.n + units.n_missing).sum())

    def _rows(
        self, metric: AnyMetric, sizes: Array | list[int], places: Array | None = None
    ) -> Rows:
        whole, frame = self._of(metric)
        frame = frame if places is None else frame[places]
        return Rows.checked(frame, Segments.of_sizes(sizes), whole.inputs)

    def estimate(
        self, metric: AnyMetric, size: int, clusters: Array | None, plan: Plan
    ) -> Estimate:
        """What `evaluate` makes of the first so many rows, as if one model had scored them."""
        whole, frame = self._of(metric)
        frame, inputs = frame.head(size), whole.inputs
        if clusters is not None:
            column = Column("group", pl.lit(pl.Series(clusters, dtype=pl.Int64)), pl.Int64())
            inputs = inputs.with_fields(shared_fields(cluster=column))
            frame = frame.select(inputs.exprs())
        return measure(metric, Rows.checked(frame, _whole(frame), inputs), plan)

    def unscored(self, metric: AnyMetric) -> int:
        """How many rows lack a further column that the metric reads."""
        return int(self._of(metric)[0].n_missing[0])

    def _of(self, metric: AnyMetric) -> tuple[Rows, pl.DataFrame]:
        self.refusal(metric)
        found = self._checked[metric]
        assert not isinstance(found, str)
        return found

    def _inputs(self, metric: AnyMetric) -> tuple[pl.DataFrame, Inputs]:
        problem, classes, roles = self.scorer.problem, self.scorer.problem.classes, metric.roles
        columns = {name: values.gather(self.rows) for name, values in self.scorer.further.items()}

        def column(name: str, values: pl.Series, shown: str | None = None) -> Column:
            columns[_inner(name)] = values
            return Column(shown or name, named(_inner(name)), values.dtype)

        # A user's own metric gets the user's own labels. For the others, Booleans are quickest.
        as_flags = problem.class_count == 2 and roles.task == "classification"

        def decoded(codes: Array) -> pl.Series:
            if classes is None:
                return pl.Series(codes)
            if as_flags:
                return pl.Series(codes == classes.labels.index(classes.require_positive()))
            return as_labels(classes, codes)

        truth = column("truth", decoded(problem.y[self.rows]), problem.formula.response.name)
        prediction: Prediction
        if classes is None or roles.argument != "score":
            if self.output.predicted is None:
                raise MlevalError("the model gives no predicted classes")
            prediction = column("predicted", decoded(self.output.predicted))
        else:
            scores = self.output.scores
            if scores is None or (roles.needs_probabilities and not self.output.are_probabilities):
                lacking = "probabilities" if roles.needs_probabilities else "scores"
                raise MlevalError(f"the model gives no {lacking}")
            if classes.positive is not None and (len(classes.labels) == 2 or roles.task is None):
                own = scores[:, classes.labels.index(classes.positive)]
                prediction = column("score", pl.Series(own))
            else:
                prediction = {
                    label: column(f"score_{label}", pl.Series(scores[:, code]))
                    for code, label in enumerate(classes.labels)
                }
        options = Options()
        if classes is not None and not as_flags:
            options = Options(classes.positive, "macro" if classes.positive is None else "auto")
        further = {
            role: column(role, columns[_inner(f"{metric.name} {role}")])
            for role in metric.further_columns()
        }
        inputs = metric.inputs_of(truth, prediction, options, further)
        if classes is not None and len(classes.labels) > 2 and inputs.label_columns:
            # Every class exists, even for rows among which a rare one does not occur.
            inputs = replace(inputs, scored=inputs.scored or classes.labels)
        if problem.weight is not None:
            weight = column("weight", pl.Series(problem.weight[self.rows]))
            inputs = inputs.with_fields(shared_fields(weight=weight))
        return pl.DataFrame(columns), inputs


def _whole(frame: pl.DataFrame) -> Segments:
    return Segments.of_sizes([len(frame)])
