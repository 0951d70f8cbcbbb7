"""Queries and summaries on a Dask cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import polars as pl

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.partitions import Partitions, aligned
from polars_mleval.linear.model import glm, lm
from polars_mleval.queries.auc import auc
from polars_mleval.queries.compare import compare
from polars_mleval.queries.confusion import confusion
from polars_mleval.queries.confusion_matrix import confusion_matrix
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.regression import regression
from polars_mleval.queries.roc import roc
from polars_mleval.reports.classification_report import classification_report
from polars_mleval.reports.regression_report import regression_report

P = ParamSpec("P")
R = TypeVar("R")


def _method(
    function: Callable[Concatenate[pl.DataFrame, P], R],
) -> Callable[Concatenate["Partitioned", P], R]:
    @wraps(function)
    def method(self: "Partitioned", /, *arguments: P.args, **options: P.kwargs) -> R:
        return function(cast(pl.DataFrame, self._partitions), *arguments, **options)

    return method


@dataclass(frozen=True, eq=False)
class Partitioned:
    """One table in several partitions. Each method runs at once, and a query gives a DataFrame."""

    _partitions: Partitions

    confusion = _method(confusion)
    confusion_matrix = _method(confusion_matrix)
    evaluate = _method(evaluate)  # type: ignore[arg-type]
    compare = _method(compare)  # type: ignore[arg-type]
    regression = _method(regression)
    roc = _method(roc)
    auc = _method(auc)
    lm = _method(lm)
    glm = _method(glm)
    classification_report = _method(classification_report)
    regression_report = _method(regression_report)


def partitioned(frames: Iterable[pl.LazyFrame | pl.DataFrame], *, client: Any) -> Partitioned:
    """Frames, for instance a scan a file, that the workers of a `distributed.Client` reduce.

    Results equal those for the frames concatenated. An expression is computed within each
    partition, so it must not depend on other rows.
    """
    if not (hasattr(client, "submit") and hasattr(client, "gather")):
        raise MlevalError("client must be a `distributed.Client`: pip install distributed")
    return Partitioned(Partitions(aligned(frames), client))
