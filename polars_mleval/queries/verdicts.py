"""Whether a model is better than its baseline, or at least not worse by more than a margin."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from polars_mleval.engine.estimates import Contrast, Measurement
from polars_mleval.engine.metric import Metric
from polars_mleval.inference.intervals import Bounds
from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.inputs.options import check_number
from polars_mleval.kernels.segments import Array

Margin: TypeAlias = float | Mapping[str, float]


def margins_of(margin: Margin, metrics: Sequence[Metric[Any]]) -> dict[str, float]:
    names = [metric.name for metric in metrics]
    margins = dict(margin) if isinstance(margin, Mapping) else dict.fromkeys(names, margin)
    if set(margins) != set(names):
        raise MlevalError(f"Give a margin for each of {listing(names)}, not {listing(margins)}.")
    for metric in metrics:
        check_number("margin", margins[metric.name], 0, closed=True)
        if metric.ideal is None:
            raise MlevalError(
                f"No value of {metric.name} is better than another, so it can have no verdict. "
                "Compare it without `margin=`."
            )
    return margins


def contrasts_for_verdicts(
    pairs: Sequence[Contrast], metrics: Sequence[Metric[Any]]
) -> list[Contrast]:
    """The pairs, and what else a verdict on them may need."""
    contrasts = list(pairs)
    if not all(metric.sign for metric in metrics):
        contrasts += [pair._replace(sign=1) for pair in pairs]
    # An unchanged model is judged by how much its baseline varies.
    if np.isinf([metric.range for metric in metrics]).any():
        contrasts += [Contrast(own) for own in sorted({pair.other or 0 for pair in pairs})]
    return contrasts


def verdicts(
    measurement: Measurement, pair: Contrast, p_adjusted: Array, margins: Mapping[str, float]
) -> Array:
    """Whatever cannot be estimated is "unclear", so that a gate fails closed."""
    model = measurement.estimates[pair.model]
    low, high = _advantage(measurement, pair)
    differs = p_adjusted < 1 - model.confidence
    conditions = [differs & (low > 0), low > -margins[model.metric.name], differs & (high < 0)]
    return np.select(conditions, ["better", "not_worse", "worse"], "unclear")


def _advantage(measurement: Measurement, pair: Contrast) -> Bounds:
    """Bounds on how much better the model is than its baseline."""
    assert pair.other is not None
    model, baseline = measurement.estimates[pair.model], measurement.estimates[pair.other]
    metric, (_, low, high, _) = model.metric, measurement.differences[pair].test
    if metric.sign:
        return (low, high) if metric.sign > 0 else (-high, -low)
    # With a and b measured from the ideal, the advantage is |b| - |a|. For each side of the ideal
    # that a or b may be on, that is their sum or their difference, either way round.
    assert metric.ideal is not None
    _, least, most, _ = measurement.differences[pair._replace(sign=1)].test
    least, most = least - 2 * metric.ideal, most - 2 * metric.ideal
    return (
        np.where(baseline.value > metric.ideal, np.minimum(-high, least), np.minimum(low, -most)),
        np.where(model.value > metric.ideal, np.maximum(-low, -least), np.maximum(high, most)),
    )
