"""Losses for counts and skewed amounts, whose variance grows with their mean."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.means import MeanMetric
from polars_mleval.engine.metric import Parameter
from polars_mleval.inputs import numbers
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import check_number
from polars_mleval.inputs.roles import (
    VALUES,
    Roles,
    ValueRoles,
)
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, log, where
from polars_mleval.metrics.values import mean_loss

_MEAN = numbers.above(
    0, "This deviance needs finite predictions above 0: raise the others, as with `clip(1e-6)`."
)
_NOT_NEGATIVE = numbers.at_least(
    0, "This deviance needs a finite truth that is not negative: filter the other rows out."
)
_POSITIVE = numbers.above(
    0,
    "This deviance needs a finite truth above 0. For a truth with zeros, use `tweedie_deviance` "
    "with `power=1.5`.",
)


def _roles(power: float) -> Roles:
    if power == 0:
        return VALUES
    if power < 0:
        return ValueRoles(predicted=_MEAN)
    return ValueRoles(_NOT_NEGATIVE if power < 2 else _POSITIVE, _MEAN)


def _deviance(inputs: Values, power: float) -> list[Numbers]:
    truth, mean = inputs["truth"], inputs["predicted"]
    if power == 0:
        return [inputs.error**2]
    if power == 1:
        half = where(truth != 0, truth * log(truth / mean), 0.0) + inputs.error
    elif power == 2:
        half = log(mean / truth) - inputs.error / mean
    else:
        half = (
            truth.clip(0) ** (2 - power) / ((1 - power) * (2 - power))
            - truth * mean ** (1 - power) / (1 - power)
            + mean ** (2 - power) / (2 - power)
        )
    # The parts cancel for a right prediction, but for a rounding error of either sign.
    return [where(truth != mean, 2 * half.clip(0), 0.0)]


def _check_power(name: str, power: Any) -> None:
    check_number(name, power)
    if 0 < power < 1:
        raise MlevalError(f"{name} cannot lie between 0 and 1, as {power!r} does. Try 1.5.")


class Tweedie(MeanMetric):
    def using(self, **values: Any) -> Self:
        """The power decides which values are valid."""
        changed = super().using(**values)
        return replace(changed, roles=_roles(changed.settings["power"]))


POISSON_DEVIANCE = mean_loss(
    name="poisson_deviance",
    label="Poisson deviance",
    roles=_roles(1),
    terms=partial(_deviance, power=1),
    definition="mean(2 (truth log(truth / predicted) - truth + predicted))",
    source="McCullagh and Nelder (1989)",
)


@with_shared_parameters
def poisson_deviance(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean Poisson deviance, for predicted counts or rates.

    Parameters
    ----------
    predicted : str or Expr
        The predicted means, which must be above 0. The truth may be 0, but not negative.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 2], "forecast": [1.5, 2.0]})
    >>> rows.select(ml.poisson_deviance("y", "forecast")).item()
    1.5
    """
    return POISSON_DEVIANCE(truth, predicted, weight=weight, count=count)


GAMMA_DEVIANCE = mean_loss(
    name="gamma_deviance",
    label="gamma deviance",
    roles=_roles(2),
    terms=partial(_deviance, power=2),
    definition="mean(2 (log(predicted / truth) + truth / predicted - 1))",
    source="McCullagh and Nelder (1989)",
    has_units=False,
)


@with_shared_parameters
def gamma_deviance(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean gamma deviance, for positive amounts whose errors grow in proportion.

    Parameters
    ----------
    predicted : str or Expr
        The predicted means. They and the truth must be above 0.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [1, 2], "forecast": [2, 1]})
    >>> rows.select(ml.gamma_deviance("y", "forecast").round(3)).item()
    0.5
    """
    return GAMMA_DEVIANCE(truth, predicted, weight=weight, count=count)


TWEEDIE_DEVIANCE = mean_loss(
    Tweedie,
    name="tweedie_deviance",
    label="Tweedie deviance",
    roles=_roles(1.5),
    terms=_deviance,
    parameters=(Parameter("power", 1.5, _check_power),),
    definition="The mean deviance for a variance that grows with the mean to the `power`",
    source="Jørgensen (1987)",
)


@with_shared_parameters
def tweedie_deviance(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    power: float = 1.5,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean Tweedie deviance, for amounts that are often exactly 0, such as claims.

    Parameters
    ----------
    predicted : str or Expr
        The predicted means, which must be above 0 unless `power` is 0.
    power : float, default 1.5
        How the variance grows with the mean: 0 gives the squared error, 1 the Poisson deviance and
        2 the gamma deviance. It cannot lie between 0 and 1. From 1 on, the truth cannot be
        negative, and from 2 on it cannot be 0.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 4], "forecast": [4, 1]})
    >>> rows.select(ml.tweedie_deviance("y", "forecast").round(3)).item()
    6.0
    """
    return TWEEDIE_DEVIANCE.using(power=power)(truth, predicted, weight=weight, count=count)
