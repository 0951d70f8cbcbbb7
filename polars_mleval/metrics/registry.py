"""Every metric by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from polars_mleval.inputs.errors import MlevalError, suggestion
from polars_mleval.metrics import calibration, labels, probability, ranking, values
from polars_mleval.metrics.definition import Metric

METRICS: dict[str, Metric[Any]] = {
    metric.name: metric
    for family in (labels, ranking, probability, calibration, values)
    for metric in family.METRICS
}
METRICS["recall"] = replace(METRICS["sensitivity"], name="recall", label="Recall")


def metric_named(name: str) -> Metric[Any]:
    if not isinstance(name, str) or name not in METRICS:
        raise MlevalError(f"Unknown metric {name!r}. {suggestion(name, list(METRICS))}")
    return METRICS[name]


def metrics_named(names: str | Sequence[str]) -> list[Metric[Any]]:
    metrics = [metric_named(name) for name in ([names] if isinstance(names, str) else names)]
    if not metrics:
        raise MlevalError('Name at least one metric, such as "accuracy", "roc_auc" or "rmse".')
    return list(dict.fromkeys(metrics))
