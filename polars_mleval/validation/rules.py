"""How a built-in learner goes from the user's columns to its output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polars_mleval.formula.design import Design
from polars_mleval.kernels.segments import Array
from polars_mleval.validation.forms import encoded
from polars_mleval.validation.learners import Output, Trained

# From the predictors' values and the number of rows.
Rule: TypeAlias = Callable[[list[Array], int], Output]

_ONE_GROUP = np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class Rulebook:
    design: Design
    rule: Rule
    # For each categorical predictor, by position, how many training rows have each level.
    counts: Mapping[int, Array]

    def apply(self, values: Sequence[Array], size: int) -> Output:
        """A level that no training row has counts as the commonest, unless each has a column."""
        known = list(values)
        if not self.design.one_hot:
            for place, counts in self.counts.items():
                # The last entry is for the code -1.
                is_new = np.append(counts == 0, True)
                known[place] = np.where(is_new[values[place]], counts.argmax(), values[place])
        return self.rule(known, size)

    def trained(self, notes: tuple[str, ...] = ()) -> Trained:
        return Trained(lambda rows: self.apply(encoded(self.design, rows), len(rows)), None, notes)


def level_counts(design: Design, values: Sequence[Array]) -> dict[int, Array]:
    return {
        place: np.bincount(values[place], minlength=len(predictor.levels))
        for place, predictor in enumerate(design.predictors)
        if predictor.levels is not None
    }


def linear_predictor(design: Design, coefficients: Array, values: list[Array], size: int) -> Array:
    """As in R, a term that the training rows do not determine has the coefficient 0."""
    return design.combine(values, coefficients[None], _ONE_GROUP, size)
