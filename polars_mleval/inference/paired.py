"""Tests of the difference between two models that are scored on the same rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_mleval.inference.distributions import mcnemar_p_value, wald
from polars_mleval.inference.influence import Spread
from polars_mleval.inference.intervals import Doubts, Wald
from polars_mleval.kernels.segments import Array


class Tested(NamedTuple):
    p_value: Array
    low: Array
    high: Array
    # The method's name: one for all groups, or one for each.
    method: str | Array


@dataclass(frozen=True)
class PairedTest:
    """Student's t on the difference of the units' influences. For a mean, the paired t test."""

    # How many more rows to allow for on which the models differ as much as they can.
    prior: float = 0.5
    # Whether few dominant units lower the degrees of freedom, as in `Student`.
    allows_for_tails: bool = False

    def test(self, difference: Array, spread: Spread, confidence: float) -> Tested:
        error = np.sqrt(spread.variance + self.prior * spread.step**2)
        df = spread.tail_df if self.allows_for_tails else spread.df
        return Tested(*wald(difference, error, confidence, df)[1:], "paired t")

    def doubts(self, spread: Spread) -> Doubts:
        return Wald().doubts(spread) if self.allows_for_tails else {}


def _where_plain(spread: Spread, classical: Tested, general: Tested) -> Tested:
    return Tested(
        *(np.where(spread.is_plain, *pair) for pair in zip(classical, general, strict=True))
    )


class McNemar(PairedTest):
    """For a share of all rows, with Bonett and Price's interval."""

    def test(self, difference: Array, spread: Spread, confidence: float) -> Tested:
        n = np.where(spread.is_plain, spread.rows, np.nan)
        net = np.round(difference * n)
        # Each row adds 1, 0 or -1, so the variance tells on how many rows the models differ.
        differing = np.round(np.nan_to_num(spread.variance) * n * (n - 1) + net**2 / n)
        # Wald's interval, after adding one win and one loss.
        shift = net / (n + 2)
        error = np.sqrt(((differing + 2) / (n + 2) - shift**2) / (n + 2))
        p_value = mcnemar_p_value((differing + net) / 2, (differing - net) / 2)
        classical = Tested(p_value, *wald(shift, error, confidence)[2:], "McNemar")
        if spread.is_plain.all():
            return classical
        return _where_plain(spread, classical, super().test(difference, spread, confidence))


class DeLong(PairedTest):
    """For AUCs. With enough plain rows in each class it is a z test, as in pROC."""

    _ENOUGH_ROWS = 10

    def test(self, difference: Array, spread: Spread, confidence: float) -> Tested:
        df = np.where(spread.is_plain & (spread.rows >= self._ENOUGH_ROWS), np.inf, spread.df)
        return Tested(*wald(difference, spread.std_error, confidence, df)[1:], "DeLong")
