"""Every registered metric's influence and intervals, against methods that need no formula."""

import numpy as np
import polars as pl
import pytest

from polars_mleval.inputs.options import Options
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Segments
from tests.metrics.cases import every_case, sample
from tests.support import CLASS_SCORES, CLASSES, close, multiclass, one

# A median moves in jumps, so its influence is a smoothed one.
_NOT_SMOOTH = {"median_ae"}
SMALL = sample(100, decimals=1).with_columns(w=np.repeat(np.linspace(0.3, 2, 25) ** 1.7, 4))
# Rows of a customer are alike: each row occurs twice, in two queries.
_HALF = sample(1600, 1, decimals=3).with_columns(pl.col("w") + 0.2, customer=pl.col("query") // 2)
DESIGNS = {
    "plain": (_HALF, {}),
    "weighted": (_HALF, {"weight": "w"}),
    "clustered": (
        pl.concat([_HALF, _HALF.with_columns(query=-1 - pl.col("query"))]),
        {"cluster": "customer"},
    ),
}
BOOTSTRAP = {"method": "bootstrap", "resamples": 250}
every_design = pytest.mark.parametrize("design", DESIGNS)


def has_interval(case):
    return case.metric.interval is not None


def assert_influence_is_the_derivative(metric, frame, truth, prediction, **options):
    inputs = metric.inputs(Source(frame), truth, prediction, Options(**options), weight="w")
    rows = Rows.checked(frame.select(inputs.exprs()), Segments.of_sizes([40, 60]), inputs)
    with np.errstate(all="ignore"):
        [rows] = metric.reduction.units([rows])
        found = metric.influence(metric.reduction.summarise(rows), rows).values
        expected = []
        for group in range(2):
            own = rows.group(group)
            weigh, steps = metric.reduction.prepare(own), 1e-6 * np.eye(len(own.mass))
            up, down = (metric.value(weigh(own.mass + each))[:, 0] for each in (steps, -steps))
            expected.extend((up - down) / 2e-6)
    known = ~np.isnan(expected)
    np.testing.assert_allclose(found[known], np.array(expected)[known], atol=1e-7)
    return known.sum()


@every_case(lambda case: has_interval(case) and case.metric.name not in _NOT_SMOOTH)
def test_the_influence_is_the_numerical_derivative(case):
    check = assert_influence_is_the_derivative
    assert check(case.metric, SMALL, case.truth, case.prediction) > 15
    if case.prediction == "label":
        assert check(case.metric, SMALL, "y", "p", threshold=0.4, positive=False) > 15


@every_case(lambda case: case.truth == "y")
def test_the_influence_with_several_classes(case):
    frame, metric = (
        multiclass(100).with_columns(pl.col("y", "label").cast(pl.Enum(CLASSES))),
        case.metric,
    )
    prediction = "label" if case.prediction == "label" else CLASS_SCORES
    check = assert_influence_is_the_derivative
    assert check(metric, frame, "y", prediction, positive="bee") > 15
    if not metric.roles.needs_probabilities and metric.name != "selection_rate":
        for average in metric.averages[1:]:
            check(metric, frame, "y", prediction, average=average)


def width(row):
    return row["high"] - row["low"]


@every_case(has_interval)
@every_design
def test_the_interval_is_as_wide_as_the_bootstraps(case, design):
    frame, options = DESIGNS[design]
    found, resampled = (one(case.evaluated(frame, **options, **own)) for own in ({}, BOOTSTRAP))
    assert "bootstrap" in resampled["method"]
    assert "bootstrap" not in found["method"]
    assert found["estimate"] == close(resampled["estimate"])
    assert 0.8 < width(found) / width(resampled) < 1.3


@every_case(lambda case: has_interval(case) and not case.metric.interval.suits_percentiles)
def test_a_biased_metrics_interval_reaches_two_standard_errors(case):
    """Its bootstrap shares the interval's form, so here the rows are resampled by hand."""
    picks = np.random.default_rng(0).integers(0, len(_HALF), (100, len(_HALF)))
    copies = _HALF.select("y", "p")[picks.ravel()].with_columns(
        g=pl.int_range(pl.len()) // len(_HALF)
    )
    error = copies.group_by("g").agg(case.expression())["estimate"].std()
    row = one(case.evaluated(_HALF))
    assert 0.8 < (row["high"] - row["estimate"]) / (1.96 * error) < 1.5


@every_case(has_interval)
@every_design
def test_a_difference_has_an_interval_as_wide_as_the_paired_bootstraps(case, design):
    frame, options = DESIGNS[design]
    found, resampled = (one(case.compared(frame, **options, **own)) for own in ({}, BOOTSTRAP))
    assert found["difference"] == close(found["estimate"] - found["baseline_estimate"])
    assert found["low"] < found["difference"] < found["high"]
    middle = (found["low"] + found["high"]) / 2
    assert middle == pytest.approx(found["difference"], abs=width(found) / 20)
    # The test of a metric that noise inflates also allows for unequal inflation.
    widest = 1.3 if case.metric.interval.suits_percentiles else 2
    assert 0.8 < width(found) / width(resampled) < widest
