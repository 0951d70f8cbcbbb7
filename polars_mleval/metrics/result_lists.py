"""The reduction of documents to queries: each query's list of results, and its value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from polars_mleval.engine.means import Means, Moments, Terms
from polars_mleval.engine.metric import ColumnParameter
from polars_mleval.engine.notes import Note
from polars_mleval.inputs import numbers
from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import (
    SHARED_ROLES,
    Field,
    Inputs,
    key_field,
    number_field,
)
from polars_mleval.inputs.keys import dense, identities
from polars_mleval.inputs.options import Options
from polars_mleval.inputs.roles import (
    Prediction,
    Roles,
    single_column,
)
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.elementwise import Numbers
from polars_mleval.kernels.segments import Array, Segments, grouping
from polars_mleval.kernels.sorting import sorted_runs
from polars_mleval.metrics.bounded import BoundedMean

_RELEVANCE = numbers.at_least(
    0, "Relevance must be finite and not negative: `clip(0)` makes such documents irrelevant."
)


class _Documents(Inputs):
    def with_fields(self, fields: Mapping[str, Field]) -> Inputs:
        """A weight or the like belongs to a query, so it must not drop single documents."""
        kept = {role: own for role, own in fields.items() if role not in SHARED_ROLES}
        for role in SHARED_ROLES:
            if role in fields:
                kept[f"query {role}"] = replace(fields[role], may_be_null=True)
        return super().with_fields(kept)


class _DocumentRoles(Roles):
    argument = "score"
    task = None

    def _inputs(self, truth: Column, prediction: Prediction, options: Options) -> Inputs:
        relevance = number_field(truth, _RELEVANCE)
        score = number_field(single_column(prediction), numbers.SCORE)
        # Dropping a document that nobody has judged would move up those below it.
        judged = replace(relevance, expr=relevance.expr.fill_null(0.0))
        return _Documents({"truth": judged, "score": replace(score, may_be_null=True)})


@dataclass(frozen=True, eq=False)
class Hits:
    """The retrieved, relevant documents of each query, from the highest score down."""

    queries: Segments
    gains: Array
    # For each, how many documents score higher, and how many score the same, itself included.
    above: Array
    tied: Array
    # The relevant documents of each query, retrieved or not.
    relevant: Segments
    relevant_gains: Array
    # How many places count. No list is longer if the metric has no `k`.
    depth: int

    @classmethod
    def of(cls, gains: Array, scores: Array, queries: Segments, k: int | None) -> "Hits":
        """From documents that lie query by query. A NaN score marks one that is not retrieved."""
        is_relevant, depth = gains > 0, k or int(queries.sizes.max(initial=0))
        places = np.flatnonzero(is_relevant)
        relevant, relevant_gains = queries.keeping(places), gains[places]
        if (missed := np.isnan(scores)).any():
            kept = np.flatnonzero(~missed)
            queries, scores = queries.keeping(kept), scores[kept]
            gains, is_relevant = gains[kept], is_relevant[kept]
        order, ends = sorted_runs(scores, queries)
        places = np.flatnonzero(is_relevant[order])
        hits, firsts, tied = queries.keeping(places), places, np.ones(len(places), np.int64)
        if not ends.all():
            runs = Segments(np.append(0, np.flatnonzero(ends) + 1))
            run = runs.ids[places]
            firsts, tied = runs.starts[run], runs.sizes[run]
        above = firsts - hits.spread(queries.starts)
        return cls(hits, gains[order[places]], above, tied, relevant, relevant_gains, depth)

    @cached_property
    def counted(self) -> Array:
        """For each hit, how many of the places that it may take are within the depth."""
        return np.asarray(np.clip(self.depth - self.above, 0, self.tied))

    @cached_property
    def ties(self) -> Segments:
        """The runs of hits that have the same query and score."""
        starts = np.diff(self.above, prepend=-1) != 0
        starts[self.queries.starts[self.queries.sizes > 0]] = True
        return Segments(np.append(np.flatnonzero(starts), len(starts)))

    def expected(self, worth: Callable[[Array], Array]) -> Array:
        """For each hit, the mean worth of the places that it may take, which start at 1."""
        starts = np.minimum(self.above, self.depth)
        ends = starts + self.counted
        totals = np.append(0, np.cumsum(worth(np.arange(1, ends.max(initial=0) + 1))))
        return np.asarray((totals[ends] - totals[starts]) / self.tied)


@dataclass(frozen=True, kw_only=True)
class Queries(Means):
    of_hits: Callable[[Hits], Array]
    k: int | None
    merges = False

    def aggregations(self, inputs: Inputs) -> None:
        return None

    def units(self, models: Sequence[Rows]) -> Sequence[Rows]:
        documents = models[0]
        if documents.n_missing.any():
            raise MlevalError(
                "A retrieval metric needs every document of a query, but another metric or column "
                "of this call leaves out rows with a null. Compute it in a call of its own."
            )
        order, queries, groups = _by_query(documents)
        gains = documents.values("truth")[order]
        values = []
        for model in models:
            hits = Hits.of(gains, model.values("score")[order], queries, self.k)
            values.append(np.where(hits.relevant.sizes > 0, self.of_hits(hits).clip(0, 1), np.nan))
        return _query_rows(documents, order, queries, groups, values)


def _by_query(documents: Rows) -> tuple[Array | slice, Segments, Segments]:
    """The order that brings each query's documents together, where they then lie, and where each
    group's queries do.
    """
    name, groups = documents.inputs.fields["query"].column.name, documents.groups
    codes = identities(name, documents.frame["query"]) + 1
    if len(groups) > 1:
        codes += groups.ids * (codes.max(initial=0) + 1)
    codes, count = dense(codes)
    order: Array | slice = slice(None)
    if (codes[1:] >= codes[:-1]).all():
        queries = Segments.of_sorted(codes, count)
    else:
        order, queries = grouping(codes, count)
    return order, queries, groups.keeping(queries.starts)


def _query_rows(
    documents: Rows, order: Array | slice, queries: Segments, groups: Segments, values: list[Array]
) -> list[Rows]:
    """One row per query for each model's values. Those without a key or a value are missing."""
    given, frame = documents.inputs.fields, documents.frame
    roles = {role: f"query {role}" for role in SHARED_ROLES if f"query {role}" in given}
    ordered = frame.select("query", **roles)[order]
    firsts = ordered[queries.starts]
    for role, name in roles.items():
        differs = ordered[role].ne_missing(firsts[role].gather(queries.ids))
        if (differs & ordered["query"].is_not_null()).any():
            raise MlevalError(
                f"Column {shown(given[name].column.name)} varies within a query, but `{role}=` "
                "applies to whole queries here. Give all of a query's rows one value, as with "
                f"`.max().over({shown(given['query'].column.name)})`."
            )
    fields = {role: replace(given[name], may_be_null=False) for role, name in roles.items()}
    inputs = Inputs({"value": Field(given["truth"].column, pl.col("value")), **fields})
    has_key, models = firsts["query"].is_not_null().to_numpy(), []
    for own in values:
        value = pl.Series("value", np.where(has_key, own, np.nan), nan_to_null=True)
        rows = Rows.checked(firsts.with_columns(value).drop("query"), groups, inputs)
        models.append(replace(rows, keys=documents.keys))
    return models


def _value(inputs: Values) -> list[Numbers]:
    return [inputs["value"]]


def _query_field(column: Column) -> Field:
    return replace(key_field(column), may_be_null=True)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RetrievalMetric(BoundedMean):
    """The mean of a value that each query has."""

    of_hits: Callable[[Hits], Array]
    roles: Roles = field(default_factory=_DocumentRoles)
    terms: Terms = _value
    columns: tuple[ColumnParameter, ...] = (ColumnParameter("query", _query_field),)
    pools_over_folds: bool = False

    def __post_init__(self) -> None:
        """It is no mean of the frame's own rows, so `is_mean` stays false."""

    @cached_property
    def reduction(self) -> Queries:
        return Queries(self.terms, of_hits=self.of_hits, k=self.settings["k"])

    def notes(self, summary: Moments, values: Array, has_rows: Array) -> list[Note]:
        return [Note("remark", ~has_rows, self.name, "a query with nothing relevant is left out")]
