"""Ranking on partitions. Workers trade ranges of the score, so that none holds all the scores."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, fields
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.inference.delong import Placements
from polars_mleval.inputs.cells import cell_sums, counted
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import holds
from polars_mleval.inputs.outputs import Result, Schema
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Frame, Source, by_group
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sweep import sweep
from polars_mleval.metrics.ranking import positive_role, ranking_scope, scored_classes

_SAMPLED = 10_000
_SUMS = [field.name for field in fields(Placements)]


def quantiles(source: Source, scores: pl.Expr, how_many: int) -> Array:
    """Up to this many distinct scores that occur, the lowest among them, spread evenly by rows."""
    sampled = max(_SAMPLED, 2 * how_many)

    def sample(frame: pl.LazyFrame) -> tuple[Array, Array]:
        values = np.sort(frame.select(scores.drop_nulls().drop_nans()).collect().to_series())
        places = np.unique(np.linspace(0, len(values) - 1, min(sampled, len(values))).astype(int))
        return values[places], np.diff(places, prepend=-1)

    values, masses = (np.concatenate(part) for part in zip(*source.map(sample), strict=True))
    order = np.argsort(values)
    if len(distinct := np.unique(values)) <= how_many:
        return distinct
    places = np.searchsorted(
        np.cumsum(masses[order]), np.arange(how_many) / how_many * masses.sum()
    )
    return np.unique(values[order[places]])


def from_placements(
    source: Source,
    inputs: Inputs,
    compute: Callable[[Rows, str, Sequence[Placements]], Result],
    schema: Schema,
) -> Frame:
    if inputs.options.average in ("micro", "hand_till"):
        raise MlevalError(f'On partitions, use "macro" in place of {inputs.options.average!r}.')
    selected, keys = inputs.selected(), list(source.keys)
    truth = {"truth": pl.when(selected.complete).then(selected["truth"])}
    classes_by_group = source.reduce(inputs, cell_sums(selected), truth)

    def finish(summary: pl.DataFrame, groups: Segments) -> Result:
        inputs.verify(summary, witnesses=True)
        rows = Rows.of(summary, groups, selected)
        scope = ranking_scope(rows)
        if scope == "positive":
            problems = [(positive_role(rows), inputs.is_positive)]
        else:
            column = inputs.fields["truth"]
            problems = [
                (inputs.score_role(label), holds(column.column, column.expr, label))
                for label in scored_classes(rows)
            ]
        group_keys = summary.select(keys)[groups.starts] if keys else None
        each = [_placements(source, inputs, *problem, group_keys) for problem in problems]
        return compute(rows, scope, each)

    return source.finish(classes_by_group, finish, schema)


def _placements(
    source: Source, inputs: Inputs, role: str, positive: pl.Expr, group_keys: pl.DataFrame | None
) -> Placements:
    assert isinstance(source.frame, Partitions)
    partitions, keys, score = source.frame, list(source.keys), counted(inputs, inputs[role])
    edges = quantiles(source, score, max(len(partitions.frames), 2))[1:]
    columns = [*source.key_exprs(), score.alias("score"), positive.alias("positive")]
    columns += [] if inputs.mass is None else [inputs.mass.alias("mass")]

    def split(frame: pl.LazyFrame) -> list[pl.DataFrame]:
        rows = frame.select(columns).drop_nulls("score").collect()
        ranges = np.searchsorted(edges, rows["score"].to_numpy(), side="right")
        return [rows.filter(ranges == index) for index in reversed(range(len(edges) + 1))]

    sums = pl.concat(partitions.exchange(split, len(edges) + 1, partial(_of_range, keys)))
    if group_keys is None:
        ranges = Segments.of_sizes([len(sums)])
    else:
        numbered = group_keys.with_row_index("group")
        sums = sums.join(numbered, keys, nulls_equal=True, maintain_order="left")
        sums = sums.sort("group", maintain_order=True)
        ranges = Segments.of_sorted(sums["group"].to_numpy(), len(group_keys))
    return Placements(*(sums[name].to_numpy() for name in _SUMS)).joined(ranges)


def _of_range(keys: list[str], pieces: list[pl.DataFrame]) -> pl.DataFrame:
    rows, groups = by_group(pl.concat(pieces), keys)
    mass = rows["mass"].to_numpy() if "mass" in rows else None
    swept = sweep(rows["score"].to_numpy(), rows["positive"].to_numpy(), groups, mass)
    sums = pl.DataFrame(dict(zip(_SUMS, astuple(Placements.of(swept)), strict=True)))
    return rows.select(keys)[groups.starts].hstack(sums) if keys else sums


def coarse_cells(source: Source, inputs: Inputs, thresholds: int) -> pl.LazyFrame:
    """Counts by group, truth and score, each score lowered to the nearest of a few thresholds."""
    selected = inputs.selected()
    cells: dict[str, pl.Expr] = {"truth": pl.when(selected.complete).then(selected["truth"])}
    for role in inputs.score_roles or ["score"]:
        edges = pl.lit(pl.Series(quantiles(source, counted(inputs, inputs[role]), thresholds)))
        below = edges.search_sorted(selected[role], side="right").cast(pl.Int64) - 1
        cells[role] = edges.gather(below, null_on_oob=True)
    return source.reduce(inputs, cell_sums(selected), cells)
