"""Average marginal effects: how the mean prediction moves with each of the user's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.design import Design
from polars_mleval.formula.predictors import Predictor
from polars_mleval.inputs.errors import MlevalError, shown, suggestion
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance
from polars_mleval.linear.estimates import estimate_table
from polars_mleval.linear.fitted import Estimates, Fitted

_MOST_LEVELS = 100


@dataclass(frozen=True)
class _Slope:
    """The derivative by a numeric column, or by one element of an Array."""

    name: str
    # The predictors that read it, each with the place of its derivative among the batch's values;
    # or None for the column itself, whose derivative is 1.
    through: tuple[tuple[int, int | None], ...]
    element: int = 0


def marginal_effects(
    fitted: Fitted, covariance: Covariance, confidence: float, chosen: Sequence[str]
) -> pl.DataFrame:
    design, estimates = fitted.data.design, fitted.estimates
    wanted, derivatives = _plan(design, chosen)

    def summarise(batch: Batch) -> Array:
        rows = _Rows(estimates, batch)
        sums = [
            np.broadcast_to(batch.total(rows.mass), (len(design.names) + 1, len(batch.n_missing)))
        ]
        for item in wanted:
            sums += [rows.slope(item)] if isinstance(item, _Slope) else rows.at_each_level(item)
        return np.array(sums)

    extended = replace(design, predictors=(*design.predictors, *derivatives))
    totals = replace(fitted.data.with_design(extended), held=None).total(summarise)
    # For each slope and level, and for each group: the mean, and then its gradient.
    means = iter((totals[1:] / totals[0]).mT)
    names, lines, gaps = [], [], []
    for item in wanted:
        if isinstance(item, _Slope):
            names.append(item.name)
            lines.append(next(means))
            gaps.append(np.zeros((2, len(fitted.n)), bool))
            continue
        predictor, present = design.predictors[item], fitted.data.present[item]
        levels, first = np.array([next(means) for _ in present.T]), present.argmax(axis=1)
        reference = levels[first, np.arange(len(first))]
        for level, label in list(enumerate(predictor.level_names))[1:]:
            names.append(f"{predictor.name}[T.{label}]")
            lines.append(levels[level] - reference)
            is_absent = ~present[:, level] | (first == level)
            gaps.append(np.array([is_absent, np.full(len(first), _is_entangled(design, item))]))
    if not names:
        raise MlevalError("The model has no predictor that could have a marginal effect.")
    found, (is_absent, is_entangled) = np.stack(lines, axis=1), np.stack(gaps, axis=2)
    assert estimates.displaced is not None
    gradients = found[..., 1:] * ~estimates.displaced[:, None]
    is_aliased = ~estimates.determines(gradients) & ~is_absent
    reasons = [
        (is_absent, "this group lacks the level, or has it as its reference"),
        (is_entangled, "another term computes with its column, so it cannot change alone"),
        (is_aliased, "aliased: the rows do not determine it"),
    ]
    values = np.where(is_absent | is_entangled | is_aliased, np.nan, found[..., 0])
    directions = np.nan_to_num(gradients) @ fitted.solution.whitening
    return estimate_table(fitted, covariance, confidence, names, values, directions, reasons, None)


def _plan(design: Design, chosen: Sequence[str]) -> tuple[list[_Slope | int], list[Predictor]]:
    """The slopes and categorical predictors, in the formula's order, and the derivatives needed."""
    readers: dict[str | int, list[int]] = {}
    for place, predictor in enumerate(design.predictors):
        for key in [place] if predictor.is_categorical else _numeric_columns(predictor):
            readers.setdefault(key, []).append(place)
    readers = _chosen(design, readers, chosen)
    wanted: list[_Slope | int] = []
    derivatives: list[Predictor] = []
    for key, places in readers.items():
        if isinstance(key, int):
            wanted.append(key)
            continue
        through: list[tuple[int, int | None]] = []
        for place in places:
            transform = design.predictors[place].transform
            if transform.variable.code is None:
                through.append((place, None))
            else:
                through.append((place, len(design.predictors) + len(derivatives)))
                derivatives.append(Predictor(transform.derivative(key)))
        first = design.predictors[places[0]].transform
        suffixes = first.suffixes if first.variable.code is None else ("",)
        wanted += [_Slope(key + end, tuple(through), index) for index, end in enumerate(suffixes)]
    return wanted, derivatives


def _numeric_columns(predictor: Predictor) -> Iterator[str]:
    variable = predictor.transform.variable
    for name, dtype in zip(variable.columns, predictor.transform.sources, strict=True):
        if not is_text(dtype) and dtype != pl.Boolean:
            yield name


def _chosen(
    design: Design, readers: dict[str | int, list[int]], chosen: Sequence[str]
) -> dict[str | int, list[int]]:
    columns = {
        key: (key,) if isinstance(key, str) else design.predictors[key].transform.variable.columns
        for key in readers
    }
    known = list(dict.fromkeys(name for names in columns.values() for name in names))
    for name in chosen:
        if name not in known:
            raise MlevalError(
                f"The model has no predictor {shown(name)}. {suggestion(name, known)}"
            )
    if chosen:
        return {key: places for key, places in readers.items() if set(columns[key]) & set(chosen)}
    for predictor in design.predictors:
        if predictor.levels is not None and len(predictor.levels) > _MOST_LEVELS:
            raise MlevalError(
                f"{shown(predictor.name)} has {len(predictor.levels):,} levels, and each costs as "
                'much as a fit. Name the columns that you want, as in `marginal_effects("x")`.'
            )
    return readers


def _is_entangled(design: Design, place: int) -> bool:
    """Whether a column of categories is also read by another variable."""
    variable = design.predictors[place].transform.variable
    others = design.predictors[:place] + design.predictors[place + 1 :]
    return variable.code is None and any(
        variable.columns[0] in other.transform.variable.columns for other in others
    )


class _Rows:
    """Sums over a batch, for each group, of a quantity and of its gradient by the coefficients."""

    def __init__(self, estimates: Estimates, batch: Batch) -> None:
        self.batch, self.design, self.link = batch, estimates.design, estimates.family.link
        self.mass = np.broadcast_to(batch.get("mass", 1.0), len(batch))
        self.coefficients = estimates.solution.coefficients
        self.matrix = self.design.matrix(batch.values, len(batch)).T
        self.eta = estimates.linear_predictor(batch)

    def _changed(self, place: int, values: Array) -> Iterator[tuple[int, Array]]:
        """The columns that hold a predictor, by position, when it has these values."""
        changed = [*self.batch.values[:place], values, *self.batch.values[place + 1 :]]
        for index, coded in enumerate(self.design.columns, self.design.intercept):
            if any(part.predictor == place for part in coded.parts):
                yield index, self.design.column(changed, coded, slice(None))

    def _sums(self, values: Array, multiplier: Array) -> Array:
        """The sums of the values, and of each of the model's columns times the multiplier."""
        weighted = multiplier * self.mass
        lines = [values * self.mass, *(column * weighted for column in self.matrix)]
        return np.array([self.batch.total(line) for line in lines])

    def slope(self, item: _Slope) -> Array:
        batch, steepness = self.batch, self.link.slope(self.eta)
        rise, direct = np.zeros(len(batch)), np.zeros((len(self.matrix), len(batch.n_missing)))
        for place, source in item.through:
            own = batch.values[place]
            unit = np.arange(own.shape[1]) == item.element if own.ndim == 2 else 1
            slopes = np.ones(own.shape) * unit if source is None else batch.values[source]
            for index, column in self._changed(place, slopes):
                rise += self.coefficients[batch.group, index] * column
                direct[index] += batch.total(self.mass * steepness * column)
        sums = self._sums(steepness * rise, steepness * self.link.bend(self.eta) * rise)
        sums[1:] += direct
        return sums

    def at_each_level(self, place: int) -> list[Array]:
        batch, predictor, found = self.batch, self.design.predictors[place], []
        for level in range(len(predictor.level_names)):
            codes = predictor.marked(np.full(len(batch), level), batch.group)
            changes = [(at, new - self.matrix[at]) for at, new in self._changed(place, codes)]
            eta = self.eta + sum(self.coefficients[batch.group, at] * by for at, by in changes)
            steepness = self.link.slope(eta)
            sums = self._sums(self.link.mean(eta), steepness)
            for index, change in changes:
                sums[1 + index] += batch.total(self.mass * steepness * change)
            found.append(sums)
        return found
