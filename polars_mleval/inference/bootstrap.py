"""The bootstrap of any statistics of a group's masses."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polars_mleval.inference.resampling import Plan, Sampler, distinct_rows
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.progress import progress
from polars_mleval.kernels.segments import Array


def replicates(
    models: Sequence[Rows],
    prepare: Callable[[Sequence[Rows]], Callable[[Array], Array]],
    plan: Plan,
) -> Iterator[tuple[int, Array, int]]:
    """For each group with rows: its index, the statistics in each resample, and its units.

    `prepare` takes one group's rows for each model, and gives the function from resampled masses
    to statistics, with the resamples along the last axis.
    """
    cells = distinct_rows(models)
    wanted = np.flatnonzero(cells[0].groups.sizes).tolist()
    with progress(len(wanted) * plan.resamples, "resamples") as bar:
        for index in wanted:
            group = [model.group(index) for model in cells]
            sampler, chunks = Sampler.of(group[0]), []
            for chunk in plan.run(sampler.draw, len(group[0].frame), prepare(group)):
                chunks.append(chunk)
                bar.update(chunk.shape[-1])
            yield index, np.concatenate(chunks, axis=-1), sampler.units


def summary_of(
    values: Array, units: int, size: float, confidence: float
) -> tuple[float, float, float]:
    """The variance and the percentile interval of one statistic's replicates.

    They are NaN if it is undefined in over a fifth of them, or varies by no more than the rounding
    error of a number of this size.
    """
    from scipy.special import ndtr, stdtrit

    kept = values[~np.isnan(values)]
    if units < 2 or len(kept) < 0.8 * len(values) or np.ptp(kept) <= 1e-12 * size:
        return np.nan, np.nan, np.nan
    # Hesterberg's expanded percentiles: few units make the resamples vary too little.
    tail = ndtr(stdtrit(units - 1, (1 - confidence) / 2) / np.sqrt(1 - 1 / units))
    low, high = np.quantile(kept, [tail, 1 - tail], method="weibull")
    return kept.var(ddof=1) * units / (units - 1), low, high
