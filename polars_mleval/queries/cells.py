"""Queries that need only to know which of a few ranges each row's score lies in."""

from collections.abc import Callable

import polars as pl

from polars_mleval.inputs.cells import cell_sums, counted
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.outputs import Result, Schema
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Frame, Source
from polars_mleval.kernels.segments import Segments


def from_cells(
    source: Source, inputs: Inputs, key: pl.Expr, compute: Callable[[Rows], Result], schema: Schema
) -> Frame:
    """`Source.from_rows`, but rows that agree in their truth, cluster and `key` come as one.

    Such a cell has the lowest of its rows' scores. Cells can be streamed, and made on partitions.
    """
    selected = inputs.selected()
    cells = {"truth": counted(selected, selected["truth"]), "pool": key}
    if "cluster" in inputs:
        cells["cluster"] = selected["cluster"]
    sums = {**cell_sums(selected), "score": counted(selected, selected["score"]).min()}

    def finish(summary: pl.DataFrame, groups: Segments) -> Result:
        inputs.verify(summary, witnesses=True)
        return compute(Rows.of(summary, groups, selected))

    return source.finish(source.reduce(inputs, sums, cells), finish, schema)
