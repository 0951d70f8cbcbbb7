"""From the formulas, models and grids that a user names to the candidates that are compared."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.parsing import Formula, parse
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.options import check_choice
from polars_mleval.validation.estimators import learner_for, name_of
from polars_mleval.validation.learners import Learner, Parameters

Grid: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    formula: Formula
    learner: Learner
    # The settings that tuning chooses among; without a grid, one that is empty.
    settings: Sequence[Parameters]

    @property
    def is_tuned(self) -> bool:
        return any(self.settings)


def formulas_of(
    formula: str | Mapping[str, str], schema: pl.Schema, reserved: Collection[str]
) -> dict[str, Formula]:
    """By name, which is empty for a single formula."""
    if isinstance(formula, list | tuple):
        raise MlevalError('Name each formula, as in {"small": "y ~ a", "large": "y ~ a + b"}.')
    texts = formula if isinstance(formula, Mapping) else {"": formula}
    if not texts:
        raise MlevalError("Pass at least one formula.")
    formulas = {str(name): parse(text, schema, reserved) for name, text in texts.items()}
    first, *others = (parsed.response for parsed in formulas.values())
    for response in others:
        if (response.columns, response.code) != (first.columns, first.code):
            raise MlevalError(
                f"Scores for {shown(first.name)} and for {shown(response.name)} cannot be "
                "compared. Give all the formulas the same response."
            )
    return formulas


def candidates_of(
    formulas: Mapping[str, Formula], model: Any, grid: Grid | None
) -> list[Candidate]:
    """Each model with each formula."""
    models = _named_models(model)
    grids = _grids_by_model(grid or {}, models)
    candidates = []
    for label, formula in formulas.items():
        for name, own in models.items():
            joint = f"{label}: {name}" if label and len(models) > 1 else label or name
            settings = _settings(grids.get(name, {}))
            candidates.append(Candidate(joint, formula, learner_for(own), settings))
    return candidates


def _named_models(model: Any) -> dict[str, Any]:
    if isinstance(model, Mapping):
        models = {str(name): own for name, own in model.items()}
    else:
        listed = model if isinstance(model, list | tuple) else [model]
        models = {name_of(own): own for own in listed}
        if len(models) < len(listed):
            raise MlevalError("Two models share a name. Pass a mapping from names to models.")
    if not models:
        raise MlevalError("Pass at least one model.")
    return models


def _is_grid(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, Mapping) for item in value)
    return isinstance(value, Mapping)


def _grids_by_model(grid: Grid, models: Mapping[str, Any]) -> Mapping[str, Grid]:
    if not _is_grid(grid):
        raise MlevalError('`grid` is a mapping such as {"max_depth": [2, 4, 8]}.')
    # A list of mappings may also be the values of a parameter, such as `class_weight`.
    if isinstance(grid, Mapping) and all(
        isinstance(own, Mapping) or (name in models and _is_grid(own) and own)
        for name, own in grid.items()
    ):
        for name in grid:
            check_choice("model in the grid", name, models)
        return grid
    if len(models) > 1:
        raise MlevalError(
            'With several models, name the one to tune: grid={"tree": {"max_depth": [2, 4]}}.'
        )
    return dict.fromkeys(models, grid)


def _settings(grid: Grid) -> list[Parameters]:
    """Every combination, in the order of scikit-learn's search, so that ties fall alike."""
    if not isinstance(grid, Mapping):
        return [parameters for part in grid for parameters in _settings(part)]
    for parameter, values in grid.items():
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise MlevalError(f"The grid's {parameter!r} needs a list of values, not {values!r}.")
    names = sorted(grid)
    return [
        dict(zip(names, values, strict=True)) for values in product(*(grid[name] for name in names))
    ]
