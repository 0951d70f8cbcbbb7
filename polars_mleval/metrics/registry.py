"""Every metric by name. A `Metric` that any file of this folder defines is found by itself."""

import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, TypeAlias

import polars_mleval.metrics
from polars_mleval.engine.metric import Metric
from polars_mleval.inputs.errors import MlevalError, suggestion
from polars_mleval.inputs.fields import SHARED_ROLES

IntoMetric: TypeAlias = str | Metric[Any]
IntoMetrics: TypeAlias = IntoMetric | Sequence[IntoMetric]

METRICS: dict[str, Metric[Any]] = {
    value.name: value
    for module in pkgutil.iter_modules(polars_mleval.metrics.__path__)
    if module.name != "registry"
    for value in vars(import_module(f"polars_mleval.metrics.{module.name}")).values()
    if isinstance(value, Metric)
}
_PARAMETERS = {name for own in METRICS.values() for name in own.parameter_names}
# What a misspelt argument may have meant.
_ARGUMENTS = [*sorted(_PARAMETERS), *SHARED_ROLES, "by", "positive", "threshold", "confidence"]


def metric_named(metric: IntoMetric, **parameters: Any) -> Metric[Any]:
    return metrics_named([metric], **parameters)[0]


def metrics_named(metrics: IntoMetrics, **parameters: Any) -> list[Metric[Any]]:
    """Each metric once. A call's `parameters`, where not None, go to those that have them, unless
    `ml.metric` has set them already.
    """
    given = {name: value for name, value in parameters.items() if value is not None}
    for name in parameters:
        if name not in _PARAMETERS:
            raise TypeError(f"There is no argument {name!r}. {suggestion(name, _ARGUMENTS)}")
    found: dict[str, Metric[Any]] = {}
    listed = (
        metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    )
    for chosen in dict.fromkeys(own if isinstance(own, Metric) else _known(own) for own in listed):
        if chosen.name in found:
            raise MlevalError(f"Two metrics are named {chosen.name!r}. Give one another name.")
        own = set(chosen.parameter_names).intersection(given) - chosen.fixed
        found[chosen.name] = chosen.using(**{name: given[name] for name in own}) if own else chosen
    if not found:
        raise MlevalError('Name at least one metric, such as "accuracy", "roc_auc" or "rmse".')
    return list(found.values())


def _known(name: object) -> Metric[Any]:
    if not isinstance(name, str):
        raise MlevalError(
            'Give a metric by its name, such as "roc_auc", or as `ml.metric(...)` or '
            f"`ml.mean_metric(...)`, and not as {type(name).__name__}."
        )
    if name not in METRICS:
        raise MlevalError(f"Unknown metric {name!r}. {suggestion(name, list(METRICS))}")
    return METRICS[name]


def metric(metric: str, /, *, name: str | None = None, **parameters: Any) -> Metric[Any]:
    """A metric with its own parameters, which can stand wherever a metric's name does.

    Parameters
    ----------
    metric : str
        The name of a metric, such as "fbeta".
    name : str, optional
        What results call it. By default, this is the metric's name with the parameters.
    **parameters
        The metric's own parameters, such as `beta=2`, `quantile=0.9` or `k=10`.

    Returns
    -------
    Metric
        Pass it to `evaluate`, `compare` and the like, or call it to get an expression.

    Examples
    --------
    >>> both = ["f1", ml.metric("fbeta", beta=2)]
    >>> scored = ml.datasets.pima_predictions()
    >>> result = scored.mleval.evaluate("observed", both, predicted="predicted", positive="pos")
    >>> result.select("metric", pl.col("estimate").round(3)).rows()
    [('f1', 0.64), ('fbeta(beta=2)', 0.625)]
    """
    chosen = _known(metric).using(**parameters)
    settings = ", ".join(f"{key}={value}" for key, value in parameters.items())
    usual = f"{metric}({settings})" if settings else metric
    return replace(chosen, name=name or usual, fixed=frozenset(parameters))
