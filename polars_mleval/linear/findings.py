"""The plain sentences that open and close the summary of an `lm` or a `glm`."""

import numpy as np
import polars as pl

from polars_mleval.formula.design import Design
from polars_mleval.formula.variables import columns_of
from polars_mleval.linear.assessment import Assessment
from polars_mleval.render import numbers
from polars_mleval.reports.scored import rows_used

_PHRASES = {
    "rises": "rises with",
    "falls": "falls with",
    "higher": "is higher where",
    "lower": "is lower where",
    "depends": "depends on",
}


def findings(found: Assessment) -> list[str]:
    sentences = [*_missing(found), *_overdispersion(found)]
    if found.terms is None:
        return [*sentences, *_of_groups(found)]
    if not found.covariance.is_too_small[0]:
        sentences += [*_overall(found), *_terms(found, found.terms)]
    if aliased := found.coefficients.filter(pl.col("estimate").is_null())["term"].to_list():
        sentences.append(f"Aliased, and so not estimated: {numbers.series(aliased, 10)}.")
    return sentences


def _missing(found: Assessment) -> list[str]:
    if found.missing is None:
        return []
    (share, columns), fitted = found.missing, found.fitted
    where = f" in {numbers.series(columns)}" if columns else ""
    return [
        f"Nulls{where} left out {numbers.counted(fitted.n_missing.sum(), 'row')}, or "
        f"{numbers.percent(share)} of all. The model describes only the other "
        f"{numbers.count(fitted.n.sum())}, which may differ from them."
    ]


def _overdispersion(found: Assessment) -> list[str]:
    covariance, start = found.covariance, found.fitted.family.overdispersion
    excessive = covariance.dispersion.is_excessive
    if not excessive.any():
        return []
    evidence = f" in {numbers.counted(excessive.sum(), 'group')}"
    if found.terms is not None:
        evidence = f" (dispersion {numbers.number(covariance.dispersion.pearson[0], 3)})"
    outcome = "The standard errors are robust, and allow for that."
    if covariance.is_too_small.any():
        outcome = (
            "The classical standard errors are then too small, so no conclusion is drawn from "
            "them. Leave out `vcov` for errors that hold."
        )
    return [f"{start}{evidence}. {outcome}"]


def overall_test_name(found: Assessment) -> str:
    if found.covariance.is_robust[0]:
        return "robust Wald test"
    return "F test" if np.isfinite(found.overall.df_error[0]) else "likelihood-ratio test"


def _overall(found: Assessment) -> list[str]:
    if found.is_overall_clear is None or not found.fitted.data.design.intercept:
        return []
    verdict = "do not clearly improve on"
    if found.is_overall_clear:
        verdict = "explain the response better than"
    return [
        f"Together, the predictors {verdict} a model without them ({overall_test_name(found)}, "
        f"{numbers.p_phrase(found.overall.p_value[0])})."
    ]


def _terms(found: Assessment, terms: pl.DataFrame) -> list[str]:
    name = found.fitted.data.reader.inputs.fields["y"].column.name
    subject = pl.concat_str("term", "level", separator=" is ", ignore_nulls=True)
    ranked = terms.sort("p_value", maintain_order=True).with_columns(subject)
    moves = [
        f"{phrase} {numbers.series(names)}"
        for verdict, phrase in _PHRASES.items()
        if (names := ranked.filter(verdict=verdict)["term"].to_list())
    ]
    sentences, tested = [], terms["p_adjusted"].count()
    if tested:
        allowing, claim = "In this model", "no effect is clear"
        if len(terms) > 1:
            allowing = "Allowing for the other terms"
        if tested > 1:
            allowing += f" and for {tested:,} tests"
            claim = "no single term has a clear effect"
        if moves:
            joined = ", and ".join(filter(None, [", ".join(moves[:-1]), moves[-1]]))
            claim = f"{found.fitted.family.predicts.format(name)} {joined}"
        sentences.append(f"{allowing}, {claim}.")
    if untested := terms.filter(verdict="untested")["term"].to_list():
        sentences.append(f"No test is possible for {numbers.series(untested, 10)}.")
    return sentences


def _of_groups(found: Assessment) -> list[str]:
    fitted, keys = found.fitted, ", ".join(found.fitted.data.source.keys.values())
    sentences = [
        f"There is a model for each of {numbers.counted(len(fitted.n), 'group')} by {keys}."
    ]
    if failed := int((~fitted.exists).sum()):
        sentences.append(f"{failed:,} of them could not be fitted; `statistics` notes why.")
    return sentences


def methods(found: Assessment) -> list[str]:
    fitted, fields = found.fitted, found.fitted.data.reader.inputs.fields
    response = fields["y"].column.name
    lines = [
        rows_used(int(fitted.n.sum()), int(fitted.n_missing.sum())),
        f"{_how_fitted(found)} The response is {response}.",
    ]
    labels = {"weight": "weight", "trials": "number of trials", "count": "count"}
    if not fitted.family.has_classes:
        labels["trials"] = "prior weight"
    lines += [
        f"The {label} is {fields[role].column.description}."
        for role, label in (labels | {"cluster": "cluster", "offset": "offset"}).items()
        if role in fields
    ]
    design, schema = fitted.data.design, fitted.data.source.schema
    numeric = [predictor for predictor in design.predictors if not predictor.is_categorical]
    read = columns_of(predictor.transform.variable for predictor in numeric)
    if times := [name for name in read if schema[name].is_temporal()]:
        lines.append(f"Time is counted in days for {numbers.series(times, 10)}.")
    return [*lines, _errors(found), *_codings(design)]


def _how_fitted(found: Assessment) -> str:
    fitted, family = found.fitted, found.fitted.family
    if fitted.iterations is None:
        return "Fitted by least squares."
    method = "quasi-likelihood" if family.outcome is None else "maximum likelihood"
    how = (
        f"Fitted by {method}, {family.name.replace('_', ' ')} family with {family.link.name} link."
    )
    if not fitted.exists.any():
        return how
    steps = numbers.counted(fitted.iterations[fitted.exists].max(), "iteration")
    if found.terms is None:
        return f"{how} Each fit that is shown converged in at most {steps}."
    return f"{how} The fit converged in {steps}."


def _errors(found: Assessment) -> str:
    covariance = found.covariance
    kind = covariance.name
    if covariance.is_for_dispersion.any():
        kind += ", but never below those of quasi-likelihood"
    if covariance.is_robust.any() and not covariance.is_robust.all():
        kind = f"classical, except where a group may be overdispersed. There they are {kind}"
    if covariance.units is not None:
        kind += ", with Satterthwaite's degrees of freedom"
    elif (
        found.fitted.theta is not None and kind == "classical" and np.isfinite(covariance.df).any()
    ):
        kind += ", with t tests where there are too few rows to take theta as known"
    intervals = "" if found.fitted.is_linear else " Intervals are Wald's."
    return f"Standard errors are {kind}.{intervals}"


def _codings(design: Design) -> list[str]:
    places = (part.predictor for coded in design.columns for part in coded.parts if part.contrasted)
    references, sums = [], []
    for predictor in (design.predictors[place] for place in dict.fromkeys(places)):
        if predictor.is_sum_coded:
            sums.append(predictor.name)
        else:
            references.append(f"{predictor.level_names[0]} for {predictor.name}")
    lines = [f"Reference levels: {numbers.series(references, 10)}."] if references else []
    if sums:
        lines.append(f"Each level of {numbers.series(sums, 10)} is compared with the levels' mean.")
    return lines
