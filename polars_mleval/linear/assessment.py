"""All that the summary of an `lm` or a `glm` concludes, as data that is not yet worded."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from polars_mleval.formula.data import Data
from polars_mleval.formula.design import Design
from polars_mleval.inference.distributions import adjusted
from polars_mleval.inputs.columns import named
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.linear import hypotheses
from polars_mleval.linear.covariance import Covariance, Test
from polars_mleval.linear.diagnostics import residual_quantiles
from polars_mleval.linear.fitted import Fitted

_MANY_MISSING = 0.05


@dataclass(frozen=True, eq=False)
class Assessment:
    fitted: Fitted
    covariance: Covariance
    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    confidence: float
    # If many rows were left out: their share, and the columns with nulls, most first.
    missing: tuple[float, list[str]] | None
    # The rest is for a model without groups.
    overall: Test
    is_overall_clear: bool | None = None
    # The tests of whole terms, with "p_adjusted", "verdict", and a two-level term's "level".
    # The verdict "untested" has no p-value, and "level" only says that the response is not 0.
    terms: pl.DataFrame | None = None
    residual_quantiles: list[float] | None = None
    deviance_explained: float | None = None


def assess(
    fitted: Fitted,
    covariance: Covariance,
    overall: Test,
    coefficients: pl.DataFrame,
    statistics: pl.DataFrame,
    confidence: float,
) -> Assessment:
    given = (fitted, covariance, coefficients, statistics, confidence, _missing(fitted), overall)
    source = fitted.data.source
    if source.keys:
        return Assessment(*given)
    null = statistics["null_deviance"][0] if "null_deviance" in statistics else None
    return Assessment(
        *given,
        None if np.isnan(overall.p_value[0]) else bool(overall.p_value[0] < 1 - confidence),
        term_verdicts(fitted, covariance, confidence),
        None if isinstance(source.frame, Partitions) else residual_quantiles(fitted),
        float(1 - fitted.deviance[0] / null) if null else None,
    )


def term_verdicts(fitted: Fitted, covariance: Covariance, confidence: float) -> pl.DataFrame:
    """Wald's test of each term, with Holm's adjustment within each group and a verdict."""
    design, tests = fitted.data.design, hypotheses.of_terms(fitted, covariance, "wald")
    roles = [_role(design, term) for term in range(len(design.terms))]
    is_level = np.array([role == "level" for role in roles], bool)
    p_adjusted = np.array([adjusted(line) for line in np.where(is_level, np.nan, tests.p_value)])
    first = np.searchsorted(design.term_of, np.arange(len(roles)))
    is_up = (fitted.solution.coefficients[:, first] > 0) == fitted.family.link.rises
    verdicts = np.select(
        [is_level, np.isnan(p_adjusted), p_adjusted >= 1 - confidence]
        + [np.array([role == own for role in roles], bool) for own in ("number", "switch")],
        [
            "level",
            "untested",
            "unclear",
            np.where(is_up, "rises", "falls"),
            np.where(is_up, "higher", "lower"),
        ],
        "depends",
    )
    levels = [
        design.predictors[term[0]].level_names[1] if role == "switch" else None
        for term, role in zip(design.terms, roles, strict=True)
    ]
    return hypotheses.term_table(fitted, tests).with_columns(
        p_adjusted=pl.Series(p_adjusted.ravel(), nan_to_null=True),
        verdict=pl.Series(verdicts.ravel(), dtype=pl.String),
        level=pl.Series(levels * len(fitted.n), dtype=pl.String),
    )


def _role(design: Design, term: int) -> Literal["number", "switch", "level", "other"]:
    """The sign of a coefficient is an effect only if no other column moves with it."""
    own = [coded for coded in design.columns if coded.term == term]
    predictors = [design.predictors[place] for place in design.terms[term]]
    if all(predictor.is_categorical for predictor in predictors) and not design.intercept:
        is_first = own[0] is next(
            coded
            for coded in design.columns
            if design.predictors[coded.parts[0].predictor].is_categorical
        )
        if is_first:
            return "level"
    read = set(predictors[0].transform.variable.columns)
    users = sum(
        any(read.intersection(design.predictors[at].transform.variable.columns) for at in other)
        for other in design.terms
    )
    if len(own) > 1 or len(predictors) > 1 or users > 1 or predictors[0].is_sum_coded:
        return "other"
    return "switch" if predictors[0].is_categorical else "number"


def _missing(fitted: Fitted) -> tuple[float, list[str]] | None:
    left_out = float(fitted.n_missing.sum())
    share = left_out / (left_out + float(fitted.n.sum()))
    return (share, _columns_with_nulls(fitted.data)) if share >= _MANY_MISSING else None


def _columns_with_nulls(data: Data) -> list[str]:
    fields, count = data.reader.inputs.fields.values(), data.reader.inputs.count.fill_null(1)
    used = [name for field in fields for name in field.expr.meta.root_names()]
    names = list(dict.fromkeys([*data.formula.predictor_columns, *used]))
    nulls = [(named(name).is_null() * count).sum().alias(name) for name in names]
    totals = pl.concat(data.source.map(lambda frame: frame.select(nulls).collect())).sum()
    counts = totals.row(0, named=True)
    return sorted(filter(counts.__getitem__, names), key=lambda name: -counts[name])
