"""Queries and summaries on a Dask cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

import polars as pl

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.partitions import Partitions, aligned
from polars_mleval.linear.model import glm, lm
from polars_mleval.queries.auc import auc
from polars_mleval.queries.compare import compare
from polars_mleval.queries.confusion import confusion
from polars_mleval.queries.confusion_matrix import confusion_matrix
from polars_mleval.queries.decision_curve import decision_curve
from polars_mleval.queries.drift import drift
from polars_mleval.queries.evaluate import evaluate
from polars_mleval.queries.fairness import fairness
from polars_mleval.queries.gains import gains
from polars_mleval.queries.regression import regression
from polars_mleval.queries.roc import roc
from polars_mleval.reports.classification_report import classification_report
from polars_mleval.reports.regression_report import regression_report

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class _OfFrame(Protocol[P, R]):
    def __call__(self, frame: pl.DataFrame, *arguments: P.args, **options: P.kwargs) -> R: ...


def _method(function: _OfFrame[P, R]) -> Callable[Concatenate["Partitioned", P], R]:
    @wraps(function)
    def method(self: "Partitioned", /, *arguments: P.args, **options: P.kwargs) -> R:
        return function(cast(pl.DataFrame, self._partitions), *arguments, **options)

    return method


@dataclass(frozen=True, eq=False)
class Partitioned:
    """One table in several partitions, as `ml.partitioned` gives it.

    Each method takes the arguments of the function of its name. It runs at once, and a query gives
    a DataFrame.
    """

    _partitions: Partitions

    confusion = _method(confusion)
    confusion_matrix = _method(confusion_matrix)
    evaluate = _method(evaluate)
    compare = _method(compare)
    regression = _method(regression)
    fairness = _method(fairness)
    drift = _method(drift)
    gains = _method(gains)
    decision_curve = _method(decision_curve)
    roc = _method(roc)
    auc = _method(auc)
    lm = _method(lm)
    glm = _method(glm)
    classification_report = _method(classification_report)
    regression_report = _method(regression_report)


def partitioned(frames: Iterable[pl.LazyFrame | pl.DataFrame], *, client: Any) -> Partitioned:
    """Treat several frames as one table, which the workers of a Dask cluster reduce.

    Results equal those for the frames concatenated. An expression is computed within each
    partition, so it must not depend on other rows.

    Parameters
    ----------
    frames : list of LazyFrame
        The partitions, such as one scan per file. The workers must be able to read them.
    client : distributed.Client
        The cluster to run on.

    Returns
    -------
    Partitioned
        It has the calls whose summaries can be merged.

    Examples
    --------
    >>> from distributed import Client
    >>> scored = ml.datasets.pima_predictions()
    >>> with Client(processes=False, dashboard_address="127.0.0.1:0") as client:
    ...     parts = ml.partitioned([scored[:40], scored[40:]], client=client)
    ...     parts.confusion("observed", "predicted", positive="pos")["tp"].item()
    16
    """
    if not (hasattr(client, "submit") and hasattr(client, "gather")):
        raise MlevalError("client must be a `distributed.Client`: pip install distributed")
    return Partitioned(Partitions(aligned(frames), client))
