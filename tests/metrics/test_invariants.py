"""What must hold for every metric in the table, on awkward little frames."""

from functools import partial

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polars_mleval.metrics.registry import METRICS
from tests.support import CLASS_SCORES, close, expanded, multiclass, one, same, scored, value

COLUMNS = {
    "labels": ("y", "label"),
    "scores": ("y", "p"),
    "probabilities": ("y", "p"),
    "values": ("amount", "guess"),
}
every_metric = pytest.mark.parametrize("name", METRICS)


def expression(name, other=None, **options):
    truth, usual = COLUMNS[METRICS[name].kind]
    return METRICS[name](truth, usual if other is None else other, **options).alias("estimate")


def evaluated(frame, name, **options):
    truth, other = COLUMNS[METRICS[name].kind]
    argument = "score" if other == "p" else "predicted"
    return frame.mleval.evaluate(truth, name, **{argument: other}, resamples=40, **options)


def maybe(strategy):
    return st.one_of(strategy, strategy, strategy, st.none())


ROW = st.fixed_dictionaries(
    {
        "y": maybe(st.booleans()),
        "label": maybe(st.booleans()),
        "p": maybe(st.integers(1, 9).map(lambda tenths: tenths / 10)),
        "amount": maybe(st.integers(-3, 9).map(lambda thirds: thirds / 3)),
        "guess": maybe(st.integers(-3, 9).map(float)),
        "w": st.sampled_from([0.0, 0.1, 1.0, 7.3]),
        "times": st.integers(0, 3),
        "g": st.sampled_from(["a", "b", None]),
    }
)
SCHEMA = {
    name: dtype
    for name, dtype in scored(2).schema.items()
    if name in {"y", "label", "p", "amount", "guess", "w", "times", "g"}
}
FRAMES = st.one_of(
    st.lists(ROW, max_size=25).map(partial(pl.DataFrame, schema=SCHEMA)),
    st.integers(0, 99).map(lambda seed: scored(90, seed, decimals=1)),
)
WEIGHTS = st.sampled_from([None, "w"])


@every_metric
@given(frame=FRAMES, weight=WEIGHTS)
def test_order_engine_and_interface_do_not_matter(name, frame, weight):
    metric = expression(name, weight=weight)
    expected = frame.select(metric).item()
    assert expected is None or METRICS[name].range[0] <= expected <= METRICS[name].range[1]
    assert frame.reverse().select(metric).item() == close(expected)
    for engine in ("in-memory", "streaming"):
        assert frame.lazy().select(metric).collect(engine=engine).item() == close(expected)
    query = evaluated(frame, name, weight=weight)
    same(query, evaluated(frame.reverse().lazy(), name, weight=weight))
    row = one(query)
    assert row["estimate"] == close(expected)
    if row["low"] is None:
        assert row["note"]
    else:
        assert row["low"] - 1e-12 <= row["estimate"] <= row["high"] + 1e-12
        assert row["low"] < row["high"]


@every_metric
@given(frame=FRAMES, weight=WEIGHTS)
def test_groups_equal_a_loop_of_filters(name, frame, weight):
    metric, keys = expression(name, weight=weight), frame["g"].unique().sort().to_list()
    parts = [frame.filter(pl.col("g").eq_missing(key)) for key in keys]
    expected = [part.select(metric).item() for part in parts]
    for source in (frame, frame.lazy()):
        found = source.group_by("g").agg(metric).sort("g").lazy().collect()
        assert found["estimate"].to_list() == close(expected)
    spread = frame.select(metric.over("g"))["estimate"].to_list()
    assert spread == close([expected[keys.index(key)] for key in frame["g"]])
    query = evaluated(frame, name, by="g", weight=weight)
    assert query["g"].to_list() == keys
    for place, part in enumerate(parts):
        same(query[place].drop("g"), evaluated(part, name, weight=weight))


@every_metric
@given(frame=FRAMES, weight=WEIGHTS)
def test_counts_equal_expanded_rows(name, frame, weight):
    expected = value(expanded(frame), expression(name, weight=weight))
    assert value(frame, expression(name, count="times", weight=weight)) == close(expected)
    same(
        evaluated(frame, name, count="times", weight=weight),
        evaluated(expanded(frame), name, weight=weight),
    )


@pytest.mark.parametrize("name", [name for name, one in METRICS.items() if one.kind != "values"])
@given(frame=FRAMES, dtype=st.sampled_from([pl.String, pl.Categorical, pl.Enum(["yes", "no"])]))
def test_renamed_labels(name, frame, dtype):
    expected, labels = value(frame, expression(name)), pl.col("y", "label")
    words = labels.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String).cast(dtype)
    for renamed, positive in [(words, "yes"), (labels.cast(pl.UInt8), None), (7.0 - labels, 6)]:
        found = value(frame.with_columns(renamed.name.keep()), expression(name, positive=positive))
        assert found == close(expected)


@every_metric
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_windows(name, engine):
    frame, metric = scored(120).with_row_index("t").cast({"t": pl.Int64}), expression(name)
    tumbling = frame.lazy().group_by_dynamic("t", every="40i").agg(metric).collect(engine=engine)
    expected = [frame.slice(start, 40).select(metric).item() for start in (0, 40, 80)]
    assert tumbling["estimate"].to_list() == close(expected)
    rolling = frame.lazy().rolling("t", period="40i").agg(metric).collect(engine=engine)
    assert rolling["estimate"].gather([39, 79, 119]).to_list() == close(expected)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, one in METRICS.items()
        if one.kind in ("labels", "scores") and "kappa_" not in name
    ],
)
def test_several_classes_by_group_and_count(name, average):
    frame, other = multiclass(90), "label" if METRICS[name].kind == "labels" else CLASS_SCORES
    options = {} if name == "kappa" else {"average": average}
    found = frame.group_by("g").agg(expression(name, other, count="times", **options)).sort("g")
    expected = [
        value(expanded(frame).filter(g=key), expression(name, other, **options)) for key in "abc"
    ]
    assert found["estimate"].to_list() == close(expected)


@given(frame=FRAMES, weight=WEIGHTS)
def test_queries_equal_expressions(frame, weight):
    options = {"by": "g", "weight": weight}
    for query in [
        frame.mleval.confusion("y", "label", **options),
        frame.mleval.regression("amount", "guess", **options),
        frame.mleval.auc("y", "p", **options).rename({"auc": "roc_auc"}),
    ]:
        names = [name for name in query.columns if name in METRICS]
        each = {name: expression(name, weight=weight) for name in names}
        same(query.select("g", *names), frame.group_by("g").agg(**each).sort("g"))


@pytest.mark.parametrize("name", dir(pl.col("y").mleval))
def test_the_namespace_is_the_function(name):
    frame, (truth, other) = scored(), COLUMNS[METRICS[name].kind]
    found = frame.select(getattr(pl.col(truth).mleval, name)(pl.col(other)))
    assert found.to_dicts() == [{name: close(value(frame, expression(name)))}]


@pytest.mark.parametrize("name", [name for name, one in METRICS.items() if one.kind != "labels"])
def test_a_scalar_prediction_is_a_constant_column(name):
    frame, mean = scored(), pl.col(COLUMNS[METRICS[name].kind][1]).mean()
    for scalar in (mean, pl.lit(0.3)):
        expected = value(frame.with_columns(same=scalar), expression(name, "same"))
        assert frame.select(expression(name, scalar)).item() == close(expected)
        assert one(frame.lazy().group_by(pl.col("g") != "").agg(expression(name, scalar)))[
            "estimate"
        ] == close(expected)
