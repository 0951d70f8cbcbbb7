"""Which columns are no longer distributed as they were in a reference."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inference.distributions import adjusted
from polars_mleval.inference.stability import MISSING, Histogram, stability_index, stability_test
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.keys import dense, identities
from polars_mleval.inputs.options import check_confidence, check_integer, check_number
from polars_mleval.inputs.outputs import Result, notes
from polars_mleval.inputs.source import Frame, FrameT, Source, by_group
from polars_mleval.kernels.segments import Array, tally
from polars_mleval.queries.drift_bins import (
    ALL_ROWS,
    SUMS,
    reference_edges,
    tallied,
    with_level_bins,
)
from polars_mleval.queries.drift_samples import Samples
from polars_mleval.queries.results import floats

_SCHEMA = {
    "column": pl.String,
    "psi": pl.Float64,
    "drifted": pl.Boolean,
    **floats("p_value", "p_adjusted", "null_rate", "reference_null_rate"),
    "n": pl.Int64,
    "note": pl.String,
}
_MEASURES = ("psi", "p_value", "null_rate", "reference_null_rate")
_MOST_BINS = 100
# A lazy reference with no more values than this is read once and kept.
_MOST_VALUES_HELD = 10_000_000


@with_shared_parameters
def drift(
    frame: FrameT,
    reference: Frame,
    columns: IntoColumns = None,
    *,
    bins: int = 10,
    min_psi: float = 0.1,
    by: IntoColumns = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> FrameT:
    """Compare each column's distribution with a reference, and say which have drifted.

    A column has drifted if the change is both large (`psi` is at least `min_psi`) and too clear
    to be chance (`p_adjusted` is below `1 - confidence`). With `by="month"`, each month is
    compared with the whole reference. `weight`, `count` and `cluster` apply to both frames.

    Parameters
    ----------
    reference : DataFrame or LazyFrame
        The rows to compare with, such as the training data.
    columns : str, Expr, selector or a list of them, optional
        The features or scores to compare. By default, all columns that both frames have.
    bins : int, default 10
        How many quantile bins of the reference a numeric column is cut into. Text has a bin for
        each level. Missing values (null or NaN) have a bin of their own.
    min_psi : float, default 0.1
        The smallest population stability index that counts as drift.
    frame, by, weight, count, cluster, confidence
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group and column, with `column`, `psi`, `drifted`, `p_value`, `p_adjusted`
        (Holm's, over the whole result), `null_rate`, `reference_null_rate`, `n` and `note`.
        `drifted` is null where a column could not be tested, and the note says why.

    Examples
    --------
    >>> pima = ml.datasets.pima()
    >>> young, old = pima.filter(pl.col("age") < 30), pima.filter(pl.col("age") >= 30)
    >>> result = old.mleval.drift(young, ["glucose", "pedigree"])
    >>> result.select("column", pl.col("psi").round(2), "drifted").rows()
    [('glucose', 0.46, True), ('pedigree', 0.15, False)]
    """
    check_integer("bins", bins, 2, _MOST_BINS)
    check_number("min_psi", min_psi, 0, closed=True)
    check_confidence(confidence)
    if not isinstance(reference, pl.DataFrame | pl.LazyFrame):
        raise MlevalError(
            "reference must be a polars DataFrame or LazyFrame of the rows to compare with, "
            f"not {type(reference).__name__}."
        )
    current, before = Source(frame, by), Source(reference)
    roles = {"weight": weight, "count": count, "cluster": cluster}
    samples = Samples.of(current, before, columns, roles)

    def result() -> pl.DataFrame:
        with np.errstate(all="ignore"):
            return _compared(samples, bins, min_psi, confidence)

    if isinstance(frame, pl.LazyFrame):
        keys = {key: column.dtype for key, column in zip(current.keys, current.by, strict=True)}
        return current.deliver(pl.defer(result, schema={**keys, **_SCHEMA}), _SCHEMA, frame)
    return current.deliver(result(), _SCHEMA, frame)


def _compared(samples: Samples, bins: int, min_psi: float, confidence: float) -> pl.DataFrame:
    current, reference = samples.current, samples.reference
    size, skipped = samples.survey()
    names = [name for name in samples.names if name not in skipped]
    before: Frame = reference.source.lazy().select(reference.selection(names))
    if isinstance(reference.source.frame, pl.DataFrame) or size * len(names) <= _MOST_VALUES_HELD:
        before = before.lazy().collect(engine="in-memory")
    numeric = [name for name in names if name not in samples.text]
    edges: dict[str, Array | None] = dict.fromkeys(names)
    edges.update(zip(numeric, reference_edges(before, numeric, size, bins), strict=True))

    keys = list(current.source.keys)
    clusters = ["cluster"] if "cluster" in current.shared else []
    old = tallied(before, clusters, edges)
    new, groups = by_group(current.tallied([*keys, *clusters], edges), keys)
    key_rows = new.select(keys)[groups.starts] if keys else None
    new = _numbered(new, groups.ids, current.shared)
    old = _numbered(old, np.zeros(len(old), np.int64), reference.shared)

    found = np.full((len(_MEASURES), len(groups), len(samples.names)), np.nan)
    new_parts, old_parts = (side.partition_by("column", as_dict=True) for side in (new, old))
    for place, name in enumerate(samples.names):
        if name in edges:
            entries = new_parts.get((name,), new.clear()), old_parts.get((name,), old.clear())
            found[:, :, place] = _measured(*entries, len(groups), edges[name])
    sizes = new_parts.get((ALL_ROWS,), new.clear())
    n = tally(sizes["group"].to_numpy(), sizes["count"].to_numpy(), len(groups))
    result = _result(found, n, samples.names, skipped, min_psi, confidence).frame(_SCHEMA)
    if key_rows is None:
        return result
    return key_rows[np.repeat(np.arange(len(groups)), len(samples.names))].hstack(result)


def _numbered(entries: pl.DataFrame, group: Array, shared: Inputs) -> pl.DataFrame:
    """The entries that stand for rows, with their groups and clusters as numbers."""
    entries = entries.with_columns(group=group).filter(pl.col("count") > 0)
    if "cluster" not in shared:
        return entries
    cluster = identities(shared.fields["cluster"].column.name, entries["cluster"])
    return entries.with_columns(
        cluster=cluster * (group.max(initial=0) + 1) + entries["group"].to_numpy()
    )


def _measured(new: pl.DataFrame, old: pl.DataFrame, groups: int, edges: Array | None) -> Array:
    """The `_MEASURES` of one column, for each group."""
    if edges is None:
        new, old, bins = with_level_bins(new, old)
    else:
        bins = len(edges) + 2
    current, reference = _histogram(new, groups, bins), _histogram(old, 1, bins)
    measures = [
        stability_index(current, reference),
        stability_test(current, reference, ordered=edges is not None),
        *(side.masses[:, MISSING] / side.total[:, 0] for side in (current, reference)),
    ]
    return np.stack(np.broadcast_arrays(*measures))


def _histogram(entries: pl.DataFrame, groups: int, bins: int) -> Histogram:
    weighty = entries["mass"].to_numpy() > 0
    group, place, count, mass, squares = (
        entries[name].to_numpy()[weighty] for name in ("group", "bin", *SUMS)
    )
    cluster = dense(entries["cluster"].to_numpy()[weighty])[0] if "cluster" in entries else None
    return Histogram((groups, bins), group, place, count, mass, squares, cluster)


def _result(
    found: Array,
    n: Array,
    names: Mapping[str, str],
    skipped: Mapping[str, str],
    min_psi: float,
    confidence: float,
) -> Result:
    measures = dict(zip(_MEASURES, found.reshape(len(_MEASURES), -1), strict=True))
    psi, p_value = measures["psi"], measures["p_value"]
    p_adjusted = adjusted(p_value)
    drifted = np.where(np.isnan(p_value), np.nan, (psi >= min_psi) & (p_adjusted < 1 - confidence))
    place, n = np.tile(np.arange(len(names)), len(n)), np.repeat(n, len(names))
    reasons = [
        (np.isnan(measures["null_rate"]), "no rows to compare"),
        (np.isnan(measures["reference_null_rate"]), "the reference has no rows"),
        (~np.isnan(psi) & np.isnan(p_value), "no test: too few clusters"),
    ]
    why_skipped = pl.Series([skipped.get(name) for name in names], dtype=pl.String)[place]
    return Result(
        {
            "column": pl.Series(names.values(), dtype=pl.String)[place],
            **measures,
            "drifted": drifted,
            "p_adjusted": p_adjusted,
            "n": n,
            "note": why_skipped.fill_null(notes(len(n), reasons)),
        }
    )
