"""Each model's score on each item, from long data."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import check_spelling, declared_labels
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.queries.means import numbered

Missing: TypeAlias = Literal["error", "drop"] | float

MAX_MODELS = 500
MAX_SCORES = 100_000_000


@dataclass(frozen=True, eq=False)
class Items:
    """The first axis of each array holds a group's models, in the order of their names.

    A group with fewer models than another leaves its last places empty.
    """

    # One row per item, with its weight and cluster.
    rows: Rows
    # By model and item.
    scores: Array
    # By model and group: whether the place is taken, and how many items lack a value.
    present: Array
    n_unscored: Array
    # By group: whether every answer is right or wrong, 1 or 0.
    are_marks: Array
    # The models' names, group after group.
    names: pl.Series

    @classmethod
    def of(cls, rows: Rows, missing: Missing) -> "Items":
        """From rows with the roles "value", "scored", "model", and "item 0", "item 1" and so on."""
        model, model_rows, models = numbered(rows, ["model"])
        parts = [role for role in rows.inputs.fields if role.startswith("item ")]
        item, item_rows, items = numbered(rows, parts)
        shape = int(models.sizes.max(initial=1)), len(item_rows)
        _check_size(rows, *shape)
        for role in {"weight", "cluster"} & set(rows.inputs.fields):
            _check_one_per_item(rows, role, item_rows[item])
        cell = (model - rows.groups.spread(models.starts)) * shape[1] + item

        def table(values: Array) -> Array:
            return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)

        given, scored = table(rows.counts), table(rows.counts * rows.values("scored"))
        totals = table(rows.counts * rows.values("value"))
        present = np.arange(shape[0])[:, None] < models.sizes
        expected = items.spread(present)
        unscored = expected & ((scored == 0) | (scored < given))
        names = rows.frame["model"].gather(model_rows)
        check_spelling(
            shown(rows.inputs.fields["model"].column.name),
            names.unique().sort(),
            declared_labels([names.dtype]),
        )
        if missing == "error":
            _check_all_scored(unscored & scored.any(axis=0), items, models, names)
        if isinstance(missing, str):
            scores = totals / np.maximum(scored, 1)
            kept = np.flatnonzero(~(expected & (scored == 0)).any(axis=0))
        else:
            given = np.maximum(given, 1)
            scores, kept = (totals + missing * (given - scored)) / given, np.arange(shape[1])
        values = rows.values("value")
        are_marks = rows.groups.sum((values != 0) & (values != 1)) == 0
        if not isinstance(missing, str) and not 0 <= missing <= 1:
            are_marks &= ~items.sum(unscored).any(axis=0)
        compared = _as_rows(rows, item_rows[kept], items.keeping(kept))
        return cls(
            compared, scores.take(kept, axis=1), present, items.sum(unscored), are_marks, names
        )


def _as_rows(rows: Rows, examples: Array, groups: Segments) -> Rows:
    """Items are the units of a leaderboard. A count only repeats a sample within one."""
    fields = rows.inputs.fields
    inputs = Inputs(
        {role: fields[role] for role in ("model", "weight", "cluster") if role in fields}
    )
    frame = rows.frame.select(inputs.exprs())[examples]
    if rows.is_weighted:
        frame = frame.with_columns(mass=pl.col("weight"))
    sizes = groups.sizes
    return replace(
        rows, frame=frame, groups=groups, n=sizes, n_missing=np.zeros_like(sizes), inputs=inputs
    )


def _check_size(rows: Rows, models: int, items: int) -> None:
    name = shown(rows.inputs.fields["model"].column.name)
    if models > MAX_MODELS:
        raise MlevalError(
            f"Column {name} holds {models:,} models, and a leaderboard takes at most "
            f"{MAX_MODELS}. Is it an ID, or are `model` and `item` swapped?"
        )
    if models * items > MAX_SCORES:
        raise MlevalError(
            f"{models:,} models on {items:,} items make more than {MAX_SCORES:,} scores. Check "
            "that `item` is the same for every model's answer to an item, and not an ID of the row."
        )


def _check_one_per_item(rows: Rows, role: str, example: Array) -> None:
    values = rows.frame[role]
    if (differs := values != values.gather(example)).any():
        item = rows.frame["item 0"].filter(differs).sort()[0]
        raise MlevalError(
            f"An item has one {role}, but {shown(rows.inputs.fields[role].column.name)} has "
            f"several values for item {shown(item)}. If these rows are different items, pass "
            "`item` a list of the columns that tell them apart."
        )


def _check_all_scored(unscored: Array, items: Segments, models: Segments, names: pl.Series) -> None:
    lacking = items.sum(unscored)
    if lacking.any():
        place, group = np.unravel_index(lacking.argmax(), lacking.shape)
        name = names[int(models.starts[group] + place)]
        raise MlevalError(
            f"Model {shown(name)} lacks a value for {lacking.max():,.0f} of "
            f"{items.sizes[group]:,} items, and could win by skipping the hard ones. Say what a "
            'missing answer is worth, as in `missing=0`, or pass `missing="drop"` to compare the '
            "models on the items that all of them answered."
        )
