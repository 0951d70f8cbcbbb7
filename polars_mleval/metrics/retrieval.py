"""Metrics of ranked results. Each is its mean over all the orders of tied scores."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Parameter
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.options import check_integer
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import sorted_runs
from polars_mleval.metrics.result_lists import Hits, RetrievalMetric

_DEEPEST = 10**9


def _check_depth(name: str, k: Any) -> None:
    if k is not None:
        check_integer(name, k, 1, _DEEPEST)


_ANY_DEPTH = (Parameter("k", None, _check_depth),)
_FIRST_TEN = (Parameter("k", 10, partial(check_integer, low=1, high=_DEEPEST)),)
_TEXTBOOK = "Manning, Raghavan and Schütze (2008)"


def _discount(places: Array) -> Array:
    return np.asarray(1 / np.log2(places + 1))


def _ndcg(hits: Hits) -> Array:
    relevant = hits.relevant
    best_first = hits.relevant_gains[sorted_runs(hits.relevant_gains, relevant)[0]]
    places = np.arange(1, len(best_first) + 1) - relevant.spread(relevant.starts)
    ideal = relevant.dot(best_first * (places <= hits.depth), _discount(places))
    return hits.queries.dot(hits.gains, hits.expected(_discount)) / ideal


NDCG = RetrievalMetric(
    name="ndcg",
    label="NDCG",
    of_hits=_ndcg,
    parameters=_ANY_DEPTH,
    definition="sum(relevance / log2(1 + place)) over the first `k` places, as a share of that of "
    "the best order",
    source="Järvelin and Kekäläinen (2002)",
)


@with_shared_parameters
def ndcg(
    relevance: IntoColumn,
    score: IntoColumn,
    *,
    query: IntoColumn,
    k: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Normalised discounted cumulative gain: how near the ranking is to the best one.

    A document gains its relevance over log2(1 + place). For exponential gains, pass `2 **
    pl.col(...) - 1` as the relevance.

    Parameters
    ----------
    relevance : str or Expr
        Each document's grade. Above 0 is relevant, and a null counts as 0.
    score : str or Expr
        Higher scores come first, and ties in any order alike. A null means "not retrieved".
    query : str or Expr
        The key of each document's query, to which `weight` and `count` apply as a whole.
    k : int, optional
        How many places count. By default, all do.
    weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group: the mean over its queries that have a relevant document.

    Examples
    --------
    >>> rows = pl.DataFrame({"q": "shoes", "grade": [0, 1, 1], "score": [0.9, 0.5, 0.1]})
    >>> rows.select(ml.ndcg("grade", "score", query="q").round(3)).item()
    0.693
    """
    return NDCG.using(query=query, k=k)(relevance, score, weight=weight, count=count)


def _reciprocal_rank(hits: Hits) -> Array:
    """The first of r hits among n tied documents has j before it in C(n - j - 1, r - 1) of the
    C(n, r) arrangements.
    """
    from scipy.special import gammaln

    found = hits.queries.sizes > 0
    first = hits.queries.starts[found]
    n, r = hits.tied[first], hits.ties.sizes[hits.ties.ids[first]]
    options = Segments.of_sizes(np.minimum(hits.counted[first], n - r + 1))
    n, r, above = (own[options.ids] for own in (n, r, hits.above[first]))
    j = np.arange(len(n)) - options.starts[options.ids]
    log_ratio = (gammaln(n - j) - gammaln(n)) + (gammaln(n - r + 1) - gammaln(n - r + 1 - j))
    values = np.zeros(len(found))
    values[found] = options.sum(r / n * np.exp(log_ratio) / (above + j + 1))
    return values


MRR = RetrievalMetric(
    name="mrr",
    label="mean reciprocal rank",
    of_hits=_reciprocal_rank,
    parameters=_ANY_DEPTH,
    definition="1 / the place of the first relevant document; 0 if none is in the first `k`",
    source="Voorhees (1999)",
)


@with_shared_parameters
def mrr(
    relevance: IntoColumn,
    score: IntoColumn,
    *,
    query: IntoColumn,
    k: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean reciprocal rank: 1 over the place of the first relevant document, or else 0.

    Parameters
    ----------
    relevance : str or Expr
        Each document's grade. Above 0 is relevant, and a null counts as 0.
    score : str or Expr
        Higher scores come first, and ties in any order alike. A null means "not retrieved".
    query : str or Expr
        The key of each document's query, to which `weight` and `count` apply as a whole.
    k : int, optional
        How many places count. By default, all do.
    weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group: the mean over its queries that have a relevant document.

    Examples
    --------
    >>> rows = pl.DataFrame({"q": "shoes", "grade": [0, 1, 1], "score": [0.9, 0.5, 0.1]})
    >>> rows.select(ml.mrr("grade", "score", query="q")).item()
    0.5
    """
    return MRR.using(query=query, k=k)(relevance, score, weight=weight, count=count)


def _average_precision(hits: Hits) -> Array:
    """Above a hit lie the hits of higher scores, and a fair share of those that tie with it."""
    queries, ties, reciprocal = hits.queries, hits.ties, hits.expected(lambda places: 1 / places)
    certain = ties.spread(ties.starts) - queries.spread(queries.starts) + 1
    density = (ties.spread(ties.sizes) - 1) / np.maximum(hits.tied - 1, 1)
    among_ties = density * (hits.counted / hits.tied - (hits.above + 1) * reciprocal)
    return np.asarray(queries.sum(certain * reciprocal + among_ties) / hits.relevant.sizes)


MEAN_AVERAGE_PRECISION = RetrievalMetric(
    name="mean_average_precision",
    label="mean average precision",
    of_hits=_average_precision,
    parameters=_ANY_DEPTH,
    definition="The mean, over all relevant documents, of the precision at each one's place; 0 "
    "for one that is not in the first `k`",
    source=_TEXTBOOK,
)


@with_shared_parameters
def mean_average_precision(
    relevance: IntoColumn,
    score: IntoColumn,
    *,
    query: IntoColumn,
    k: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean, over a query's relevant documents, of the precision at each one's place.

    One that is not in the first `k` places counts as 0.

    Parameters
    ----------
    relevance : str or Expr
        Each document's grade. Above 0 is relevant, and a null counts as 0.
    score : str or Expr
        Higher scores come first, and ties in any order alike. A null means "not retrieved".
    query : str or Expr
        The key of each document's query, to which `weight` and `count` apply as a whole.
    k : int, optional
        How many places count. By default, all do.
    weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group: the mean over its queries that have a relevant document.

    Examples
    --------
    >>> rows = pl.DataFrame({"q": "shoes", "grade": [0, 1, 1], "score": [0.9, 0.5, 0.1]})
    >>> rows.select(ml.mean_average_precision("grade", "score", query="q").round(3)).item()
    0.583
    """
    return MEAN_AVERAGE_PRECISION.using(query=query, k=k)(
        relevance, score, weight=weight, count=count
    )


def _found(hits: Hits) -> Array:
    return hits.queries.sum(hits.counted / hits.tied)


PRECISION_AT_K = RetrievalMetric(
    name="precision_at_k",
    label="precision at k",
    of_hits=lambda hits: _found(hits) / hits.depth,
    parameters=_FIRST_TEN,
    definition="The share of the first `k` places that hold a relevant document",
    source=_TEXTBOOK,
)


@with_shared_parameters
def precision_at_k(
    relevance: IntoColumn,
    score: IntoColumn,
    *,
    query: IntoColumn,
    k: int = 10,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of the first `k` places that hold a relevant document. An empty place does not.

    Parameters
    ----------
    relevance : str or Expr
        Each document's grade. Above 0 is relevant, and a null counts as 0.
    score : str or Expr
        Higher scores come first, and ties in any order alike. A null means "not retrieved".
    query : str or Expr
        The key of each document's query, to which `weight` and `count` apply as a whole.
    k : int, default 10
        How many places count.
    weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group: the mean over its queries that have a relevant document.

    Examples
    --------
    >>> rows = pl.DataFrame({"q": "shoes", "grade": [0, 1, 1], "score": [0.9, 0.5, 0.1]})
    >>> rows.select(ml.precision_at_k("grade", "score", query="q", k=2)).item()
    0.5
    """
    return PRECISION_AT_K.using(query=query, k=k)(relevance, score, weight=weight, count=count)


RECALL_AT_K = RetrievalMetric(
    name="recall_at_k",
    label="recall at k",
    of_hits=lambda hits: _found(hits) / hits.relevant.sizes,
    parameters=_FIRST_TEN,
    definition="The share of the relevant documents that are in the first `k` places",
    source=_TEXTBOOK,
)


@with_shared_parameters
def recall_at_k(
    relevance: IntoColumn,
    score: IntoColumn,
    *,
    query: IntoColumn,
    k: int = 10,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of a query's relevant documents that are in the first `k` places.

    Parameters
    ----------
    relevance : str or Expr
        Each document's grade. Above 0 is relevant, and a null counts as 0.
    score : str or Expr
        Higher scores come first, and ties in any order alike. A null means "not retrieved".
    query : str or Expr
        The key of each document's query, to which `weight` and `count` apply as a whole.
    k : int, default 10
        How many places count.
    weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group: the mean over its queries that have a relevant document.

    Examples
    --------
    >>> rows = pl.DataFrame({"q": "shoes", "grade": [0, 1, 1], "score": [0.9, 0.5, 0.1]})
    >>> rows.select(ml.recall_at_k("grade", "score", query="q", k=2)).item()
    0.5
    """
    return RECALL_AT_K.using(query=query, k=k)(relevance, score, weight=weight, count=count)
