"""From the arguments of `lm` and `glm` to their fit."""

from dataclasses import replace
from typing import get_args

import polars as pl

from polars_mleval.formula.data import Data, prepare
from polars_mleval.formula.parsing import parse
from polars_mleval.formula.transforms import no_rows
from polars_mleval.inputs import labels, numbers
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Field, label_field, number_field
from polars_mleval.inputs.options import Label, check_choice
from polars_mleval.inputs.source import AnyFrame, Source
from polars_mleval.linear.covariance import Vcov
from polars_mleval.linear.families import Binomial, Family
from polars_mleval.linear.fitted import Fitted

_EVENTS = replace(
    numbers.COUNT,
    demand="A Poisson response counts events. For rates, model the count with `offset=`.",
)


def check_vcov(vcov: Vcov | None, cluster: IntoColumn | None) -> None:
    if vcov is not None:
        check_choice("vcov", vcov, get_args(Vcov))
    if cluster is not None and vcov not in (None, "HC0", "HC1"):
        raise MlevalError(f'With `cluster=`, vcov is "HC0" or "HC1", not {vcov!r}.')


def model_data(
    frame: AnyFrame,
    formula: str,
    by: IntoColumns,
    family: Family | None = None,
    positive: Label | None = None,
    offset: IntoColumn | None = None,
    **roles: IntoColumn | None,
) -> Data:
    source = Source(frame.clone() if isinstance(frame, pl.DataFrame) else frame, by, may_read=True)
    shared = source.shared(**roles)
    if offset is not None:
        shared["offset"] = number_field(source.column(offset, "offset"), numbers.FINITE)
    used = [*source.by, *(one.column for one in shared.values())]
    parsed = parse(
        formula, source.schema, {name for one in used for name in one.expr.meta.root_names()}
    )

    def response(column: Column) -> Field:
        if isinstance(family, Binomial):
            return _outcome(source, column, positive, has_trials="weight" in shared)
        if positive is not None:
            raise MlevalError("Only the binomial family has a `positive` class.")
        return number_field(column, numbers.FINITE if family is None else _EVENTS)

    data = prepare(source, parsed, response, shared)
    for predictor in data.design.predictors:
        if predictor.levels is not None and len(predictor.levels) == 1:
            raise MlevalError(
                f"The predictor {shown(predictor.name)} is {predictor.level_names[0]!r} in every "
                f'row. Leave it out: "y ~ . - `{predictor.name}`".'
            )
    return data


def _outcome(source: Source, column: Column, positive: Label | None, *, has_trials: bool) -> Field:
    """The response as 0 and 1, or with weights as the share of so many trials that succeeded."""
    if positive is not None:
        positive = labels.plain_label(positive, "positive")
        labels.check_positive([column], positive)
    values = label_field(column).expr
    seen = pl.concat(source.map(lambda frame: frame.select(values.unique()).collect())).to_series()
    if (
        seen.dtype.is_float()
        and positive is None
        and (seen.drop_nans() != seen.drop_nans().floor()).any()
    ):
        if not has_trials:
            raise MlevalError(
                f"The response {shown(column.name)} holds fractions. If they are shares of "
                "trials, pass the number of trials as `weight=`."
            )
        return number_field(column, numbers.PROBABILITY)
    classes = labels.Classes.find([(column, seen)], positive)
    positive = classes.require_positive()
    if positive is None:
        raise no_rows()
    named = replace(column, name=f"{column.name} = {classes.text(positive)}")
    return Field(named, labels.holds(column, values, positive).cast(pl.Float64))


def require_fit(fitted: Fitted, mend: str = "") -> None:
    """A group that cannot be fitted gets a note. With no groups, that is an error."""
    if not fitted.n.any():
        raise no_rows()
    if fitted.data.reader.groups.keys is None:
        for applies, why in fitted.failures:
            if applies[0]:
                raise MlevalError(f"The model {shown(fitted.data.formula.text)} was {why}.{mend}")
