"""A generalised linear model's likelihood, and the deviances of smaller models."""

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.fitting import reweighted


def log_likelihood(fitted: Fitted) -> Array:
    """As in R, an unknown dispersion is taken to be the mean deviance."""
    family, dispersion = fitted.family, np.ones(len(fitted.n))
    if family.outcome is None:
        return np.full(len(fitted.n), np.nan)
    if family.estimates_dispersion:
        rows = fitted.data.total(
            lambda batch: batch.total(
                batch.get("count", 1)
                * batch.get("weight", 1)
                * family.repeats(batch.get("trials", 1))
            )
        )
        dispersion = fitted.deviance / rows

    def summarise(batch: Batch) -> Array:
        own, trials = family.at(batch.group), batch.get("trials", 1)
        each = own.saturated(batch.y, trials, dispersion[batch.group])
        return batch.total(each * (batch.get("weight", 1) * batch.get("count", 1)))

    return np.asarray(fitted.data.total(summarise) - fitted.deviance / (2 * dispersion))


def smaller_fit(fitted: Fitted, kept: Array) -> tuple[Array, Array]:
    """The deviance and the rank with only the intercept and the columns that are `kept`."""
    data, family, design = fitted.data, fitted.family, fitted.data.design
    if kept.all():
        return fitted.deviance, fitted.solution.rank
    if kept.any() or (design.intercept and "offset" in data.reader.inputs):
        smaller = reweighted(data.with_design(design.only(kept)), family)
        return smaller.where_fitted(smaller.deviance), smaller.solution.rank
    assert fitted.mean is not None
    level = family.link.eta(fitted.mean) if design.intercept else np.zeros(len(fitted.n))

    def summarise(batch: Batch) -> Array:
        eta = level[batch.group] + batch.get("offset", 0)
        return batch.total(family.at(batch.group).deviance(batch.y, eta) * batch.get("mass", 1))

    return data.total(summarise), np.full(len(level), int(design.intercept))


def null_deviance(fitted: Fitted) -> Array:
    """The deviance with the intercept and the offset alone."""
    return smaller_fit(fitted, np.zeros(len(fitted.data.design.columns), bool))[0]
