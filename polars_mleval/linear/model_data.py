"""From the arguments of `lm` and `glm` to their rows."""

from dataclasses import replace
from typing import get_args

import polars as pl

from polars_mleval.formula.data import Data, prepare
from polars_mleval.formula.parsing import parse
from polars_mleval.formula.transforms import no_rows
from polars_mleval.formula.variables import quoted
from polars_mleval.inputs import labels, numbers
from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import Field, Inputs, label_field, number_field
from polars_mleval.inputs.options import Label, check_choice
from polars_mleval.inputs.source import AnyFrame, Source
from polars_mleval.linear.covariance import OF_CLUSTERS, Vcov
from polars_mleval.linear.families import FAMILIES, Family
from polars_mleval.linear.fitted import Fitted


def check_vcov(vcov: Vcov | None, cluster: IntoColumn | None) -> None:
    if vcov is None:
        return
    check_choice("vcov", vcov, get_args(Vcov))
    if cluster is not None and vcov not in OF_CLUSTERS:
        raise MlevalError(f"With `cluster=`, vcov is one of {listing(OF_CLUSTERS)}, not {vcov!r}.")
    if cluster is None and vcov.startswith("CR"):
        raise MlevalError(f"vcov={vcov!r} needs the clusters. Pass their column as `cluster=`.")


def family_of(name: str, link: str | None) -> Family:
    check_choice("family", name, FAMILIES)
    family = FAMILIES[name]
    if link is None:
        return family
    links = {known.name: known for known in family.links}
    check_choice(f"The {name} family's link", link, links)
    return replace(family, link=links[link])


def model_data(
    frame: AnyFrame,
    formula: str,
    by: IntoColumns,
    family: Family,
    positive: Label | None = None,
    offset: IntoColumn | None = None,
    **roles: IntoColumn | None,
) -> Data:
    source = Source(frame.clone() if isinstance(frame, pl.DataFrame) else frame, by, may_read=True)
    shared = source.shared(**roles)
    if offset is not None:
        shared["offset"] = number_field(source.column(offset, "offset"), numbers.FINITE)
    used = [*source.by, *(field.column for field in shared.values())]
    reserved = {name for column in used for name in column.expr.meta.root_names()}
    parsed = parse(formula, source.schema, reserved, specials=True)
    if parsed.failures is not None and not family.has_classes:
        raise MlevalError('cbind(successes, failures) needs `glm` with the "binomial" family.')
    if positive is not None and (parsed.failures is not None or not family.has_classes):
        raise MlevalError("Only a binomial response of labels has a `positive` class.")

    def response(column: Column) -> Field:
        if not family.has_classes:
            return number_field(column, family.rule)
        return _outcome(source, column, positive, family, has_weight="weight" in shared)

    data = prepare(source, parsed, response, shared)
    for predictor in data.design.predictors:
        if predictor.levels is not None and len(predictor.levels) == 1:
            raise MlevalError(
                f"The predictor {shown(predictor.name)} is {predictor.level_names[0]!r} in every "
                f'row. Leave it out: "y ~ . - {quoted(predictor.name)}".'
            )
    return data


def _outcome(
    source: Source, column: Column, positive: Label | None, family: Family, *, has_weight: bool
) -> Field:
    """The response as 0 and 1, or as shares."""
    if positive is not None:
        positive = labels.plain_label(positive, "positive")
        labels.check_positive([column], positive)
    values = label_field(column).expr
    seen = pl.Series([False, True])
    if column.dtype != pl.Boolean:
        distinct = source.map(lambda frame: frame.select(values.unique()).collect())
        seen = pl.concat(distinct).to_series()
    if seen.dtype.is_float() and positive is None and (seen.drop_nans() % 1 > 0).any():
        if not has_weight and not family.estimates_dispersion:
            raise MlevalError(
                f"The response {shown(column.name)} holds fractions. If they are shares of "
                'trials, pass the number of trials as `weight=`; if not, use "quasibinomial".'
            )
        return number_field(column, family.rule)
    classes = labels.Classes.find([(column, seen)], positive)
    positive = classes.require_positive()
    if positive is None:
        raise no_rows()
    named = replace(column, name=f"{column.name} = {classes.text(positive)}")
    return Field(named, labels.holds(column, values, positive).cast(pl.Float64))


def with_prior_weights(data: Data, vcov: Vcov | None) -> Data:
    """A glm's data, with `weight` as trials where it counts them or R's meaning is asked for."""
    fields = dict(data.reader.inputs.fields)
    if "weight" not in fields:
        return data
    if vcov != "classical":
        is_share = fields["y"].rule is numbers.PROBABILITY
        if not is_share or not _is_whole(data.source, fields["weight"].expr):
            return data
    weight = fields.pop("weight")
    if "trials" in fields:
        fields["prior"] = weight
        weight = replace(fields["trials"], expr=fields["trials"].expr * weight.expr)
    return replace(data, reader=replace(data.reader, inputs=Inputs(fields | {"trials": weight})))


def _is_whole(source: Source, values: pl.Expr) -> bool:
    whole = (values == values.floor()).all()
    return all(source.map(lambda frame: frame.select(whole).collect().item()))


def require_fit(fitted: Fitted, mend: str = "") -> None:
    """A group that cannot be fitted gets a note. With no groups, that is an error."""
    if not fitted.n.any():
        raise no_rows()
    if not fitted.data.source.keys:
        for applies, why in fitted.failures:
            if applies[0]:
                raise MlevalError(f"The model {shown(fitted.data.formula.text)} was {why}.{mend}")
