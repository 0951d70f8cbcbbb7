"""The one choice between rows in memory, streaming and partitions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_mleval.engine.estimates import Contrast, Measurement
from polars_mleval.engine.job import Job, Request
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.bits import Bits, bit_counts
from polars_mleval.inputs.fields import Field, Inputs
from polars_mleval.inputs.outputs import Result, Schema
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.source import Frame, Source
from polars_mleval.kernels.segments import Segments

# Up to this many rows are read once and kept. More are streamed, which can take two passes.
MOST_ROWS_KEPT = 2_000_000
# A DataFrame is in memory anyway, and NumPy is quicker on one group, but needs room to work.
_MOST_ROWS_AS_ARRAYS = 20_000_000
# Planning the aggregations costs more than it saves on fewer rows.
_WORTH_COUNTING = 5_000
_WORTH_SUMMING = 1_000_000

Present: TypeAlias = Callable[[Sequence[Measurement]], Result]


def estimate(
    source: Source,
    requests: Sequence[Request],
    plan: Plan,
    present: Present,
    schema: Schema,
    *,
    contrasts: Sequence[Contrast] = (Contrast(0),),
    checks: Mapping[str, Field] | None = None,
) -> Frame:
    """Run the requests on the rows that are complete for all of them, for `Source.deliver`.

    `present` gets a measurement for each request. Each has every model's value, and an interval or
    a test for the `contrasts`. `checks` are further fields that the rows must satisfy.
    """
    job = Job(requests, contrasts, plan, checks or {})

    def in_memory(rows: Source, inputs: Inputs) -> Frame:
        return rows.from_rows(inputs, lambda found: present(job.measure(found)), schema)

    def of_cells(cells: pl.DataFrame, groups: Segments) -> Result:
        return present(job.of_cells(source, cells, groups))

    def of_bits(bits: Bits, sums: pl.DataFrame, _: Segments) -> Result:
        # Where some rows have other labels than the likely two, all are counted again.
        if "others" in sums and sums["others"].any():
            cells = job.cells(source).collect()
        else:
            job.inputs.verify(sums, witnesses=True)
            cells = bits.cells_with(sums)
        return of_cells(cells, Segments.of_sizes([len(cells)]))

    def streamed() -> Frame:
        bits = job.bits(source)
        if bits is None or "weight" in job.inputs:
            return source.finish(job.cells(source, bits), of_cells, schema)
        stored, steps = bits.stored()
        counts = source.reduce(job.inputs, bit_counts(job.inputs.selected(), stored), steps=steps)
        return source.finish(counts, partial(of_bits, bits), schema)

    if not job.merges:
        job.refuse_partitions(source)
        return in_memory(source, job.inputs)
    if isinstance(source.frame, pl.DataFrame):
        is_small = len(source.frame) <= _most_rows_in_memory(job, is_grouped=bool(source.keys))
        return in_memory(source, job.inputs) if is_small else streamed()
    if isinstance(source.frame, Partitions) or job.takes_one_pass:
        return streamed()

    def by_size(first_rows: pl.DataFrame) -> pl.DataFrame:
        if len(first_rows) > MOST_ROWS_KEPT:
            return streamed().lazy().collect()
        rows = Source(first_rows, list(source.keys))
        return in_memory(rows, job.inputs.selected()).lazy().collect()

    rows = source.lazy().select(*source.key_exprs(), *job.inputs.exprs())
    return rows.head(MOST_ROWS_KEPT + 1).map_batches(by_size, schema={**source.key_types, **schema})


def _most_rows_in_memory(job: Job, *, is_grouped: bool) -> int:
    """The height up to which a DataFrame is quicker as arrays than streamed."""
    if not job.takes_one_pass:
        return MOST_ROWS_KEPT if is_grouped else _MOST_ROWS_AS_ARRAYS
    return _WORTH_COUNTING if is_grouped or job.has_few_cells else _WORTH_SUMMING
