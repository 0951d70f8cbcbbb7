"""The plain sentences that open the summary of an `lm` or a `glm`."""

from typing import Any

import numpy as np
import polars as pl

from polars_mleval.formula.design import Coded, Design
from polars_mleval.inference.distributions import adjusted, chi2_p_value
from polars_mleval.linear.covariance import Covariance
from polars_mleval.linear.fitted import Fitted
from polars_mleval.render import numbers

# True Poisson counts have up to 1.16 of deviance a degree of freedom, when their mean is small.
_OVERDISPERSED = 1.3


def findings(
    fitted: Fitted,
    covariance: Covariance,
    row: dict[str, Any],
    terms: pl.DataFrame,
    confidence: float,
) -> list[str]:
    """From the row of statistics, and the coefficients less the intercept."""
    family, data = fitted.estimates.family, fitted.data
    name = data.reader.inputs.fields["y"].column.name
    response = f"the chance of {name}" if family and family.name == "binomial" else name
    sentences = _overdispersion(fitted, covariance, row) or [
        *_overall(row, covariance, confidence),
        *_clear_terms(data.design, terms, response, confidence),
    ]
    if aliased := terms.filter(pl.col("estimate").is_null())["term"].to_list():
        sentences.append(f"Aliased, and so not estimated: {numbers.series(aliased, 10)}.")
    return sentences


def _overdispersion(fitted: Fitted, covariance: Covariance, row: dict[str, Any]) -> list[str]:
    """Said in place of the claims that it would make unsafe."""
    family = fitted.estimates.family
    if family is None or family.name != "poisson" or covariance.name != "classical":
        return []
    deviance, df = row["deviance"], row["df_residual"]
    if deviance <= _OVERDISPERSED * df or not chi2_p_value(np.array([deviance]), df)[0] < 0.01:
        return []
    return [
        f"The counts vary more than a Poisson model allows: the deviance is {deviance / df:,.1f} "
        "times its degrees of freedom. So the tests and intervals below overstate certainty; "
        'refit with vcov="HC3".'
    ]


def _overall(row: dict[str, Any], covariance: Covariance, confidence: float) -> list[str]:
    p_value, test = row.get("f_p_value"), "F test"
    if "deviance" in row and covariance.name == "classical" and row["df_null"] > row["df_residual"]:
        fall, df = row["null_deviance"] - row["deviance"], row["df_null"] - row["df_residual"]
        p_value, test = float(chi2_p_value(np.array([fall]), df)[0]), "likelihood-ratio test"
    if p_value is None:
        return []
    verdict = (
        "explain the response better than"
        if p_value < 1 - confidence
        else "do not clearly improve on"
    )
    return [
        f"Together, the predictors {verdict} a model without them ({test}, "
        f"{numbers.p_phrase(p_value)})."
    ]


def _clear_terms(
    design: Design, terms: pl.DataFrame, response: str, confidence: float
) -> list[str]:
    sentences = []
    if tested := terms["p_value"].count():
        is_clear = adjusted(terms["p_value"].to_numpy()) < 1 - confidence
        marked = terms.with_columns(role=pl.Series([_role(design, one) for one in design.columns]))
        clear = marked.filter(is_clear).sort("p_value", maintain_order=True)
        sides = {
            "rises with": clear.filter(pl.col("estimate") > 0, role="effect"),
            "falls with": clear.filter(pl.col("estimate") < 0, role="effect"),
            "depends on": clear.filter(role="part"),
        }
        moves = [
            f"{verb} {numbers.series(found['term'].to_list())}"
            for verb, found in sides.items()
            if len(found)
        ]
        allowing = (
            f"Allowing for the other terms and for {tested:,} tests"
            if tested > 1
            else "In this model"
        )
        if moves or clear.is_empty():
            claim = f"{response} {', and '.join(moves)}" if moves else "no effect is clear"
            sentences.append(f"{allowing}, {claim}.")
    return sentences


def _role(design: Design, coded: Coded) -> str:
    """A sign is an "effect" only if no other column moves with it. A "level" has no baseline."""
    [first, *others] = coded.parts
    predictor = design.predictors[first.predictor]
    if not others and predictor.is_categorical and not first.contrasted:
        return "level"
    columns = [
        {name for at in term for name in design.predictors[at].transform.variable.columns}
        for term in design.terms
    ]
    shared = sum(bool(columns[coded.term] & one) for one in columns) > 1
    return "part" if others or shared or len(predictor.transform.suffixes) > 1 else "effect"
