"""What must hold for every registered metric, on many awkward little groups."""

import inspect

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polars_mleval as ml
from polars_mleval.engine import estimation, means
from polars_mleval.kernels import row_sweeps, segments, threads
from polars_mleval.metrics.registry import METRICS
from tests.metrics.cases import CASES, PARAMETERS, awkward, every_case, sample, with_all_columns
from tests.support import CLASS_SCORES, close, expanded, multiclass, one, same, scored, value

AWKWARD, SAMPLE = awkward(40), sample(120)
either_weight = pytest.mark.parametrize("weight", [None, "w"])


def by_group(frame, expression, **options):
    found = frame.lazy().group_by("g").agg(expression).sort("g").collect(**options)
    return found["estimate"].to_list()


def assert_is_sound(case, result):
    lowest, highest = case.metric.range
    for estimate, low, high, note in result.select("estimate", "low", "high", "note").rows():
        assert estimate is None or lowest <= estimate <= highest
        if low is None:
            assert note
        else:
            assert lowest <= low <= estimate <= high <= highest
            assert low < high


@every_case()
@either_weight
def test_order_engine_and_interface_do_not_matter(case, weight):
    shuffled = AWKWARD.sample(fraction=1, shuffle=True, seed=0)
    result = case.evaluated(AWKWARD, by="g", weight=weight)
    assert_is_sound(case, result)
    assert result["estimate"].count() > 5
    same(result, case.evaluated(shuffled.lazy(), by="g", weight=weight))
    for frame, engine in [(AWKWARD, "in-memory"), (shuffled, "streaming")]:
        found = by_group(frame, case.expression(weight=weight), engine=engine)
        assert found == close(result["estimate"].to_list())


@every_case()
@either_weight
def test_groups_equal_a_loop_of_filters(case, weight):
    frame = pl.concat([awkward(2, 1), SAMPLE.with_columns(g=pl.lit(7, pl.Int64))])
    result, metric = case.evaluated(frame, by="g", weight=weight), case.expression(weight=weight)
    assert result["g"].to_list() == [None, 1, 7]
    for row in result.iter_slices(1):
        part = frame.filter(pl.col("g").eq_missing(row["g"].item()))
        same(row.drop("g"), case.evaluated(part, weight=weight))
    assert part.select(metric).item() == close(row["estimate"].item())
    expected = dict(result.select("g", "estimate").rows())
    spread = frame.select(metric.over("g"))["estimate"].to_list()
    assert spread == close([expected[key] for key in frame["g"]])


@every_case()
@either_weight
def test_counts_equal_expanded_rows(case, weight):
    frame = AWKWARD.with_row_index("row")
    copies = expanded(frame).with_columns(
        query=10 * pl.col("query") + pl.int_range(pl.len()).over("row")
    )
    expected = case.evaluated(copies, by="g", weight=weight)
    frame = frame.filter(pl.col("times").sum().over("g") > 0)
    same(case.evaluated(frame, by="g", count="times", weight=weight), expected)
    found = by_group(frame, case.expression(count="times", weight=weight))
    assert found == close(expected["estimate"].to_list())


@every_case(lambda case: case.metric.reduction.merges)
def test_streamed_rows_equal_rows_in_memory(case, monkeypatch):
    options = {"by": "g", "weight": "w", "count": "times"}
    expected = case.evaluated(SAMPLE, **options), case.compared(SAMPLE, **options)
    monkeypatch.setattr(estimation, "MOST_ROWS_KEPT", 10)
    same(case.evaluated(SAMPLE.lazy(), **options), expected[0])
    same(case.compared(SAMPLE.lazy(), **options), expected[1])


@every_case()
@either_weight
def test_rows_in_many_blocks_equal_rows_in_one(case, weight, monkeypatch):
    def results():
        return [
            SAMPLE.select(case.expression(weight=weight)),
            case.evaluated(SAMPLE, weight=weight),
            case.compared(SAMPLE, weight=weight),
            case.evaluated(AWKWARD, by="g", weight=weight),
        ]

    expected = results()
    for module in (threads, segments, means):
        monkeypatch.setattr(module, "BLOCK", 17)
    monkeypatch.setattr(segments, "_SHORT_PRODUCT", 5)
    monkeypatch.setattr(row_sweeps, "_PIECE", 17)
    for pair in zip(results(), expected, strict=True):
        same(*pair)


@every_case()
def test_groups_that_are_in_order_already(case):
    frame = AWKWARD.drop_nulls("g")
    same(case.evaluated(frame.sort("g"), by="g"), case.evaluated(frame.lazy(), by="g"))


@every_case(lambda case: case.metric.reduction.merges)
@either_weight
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_short_window_keeps_nothing_of_the_rows_that_left(case, weight, engine):
    frame, metric = AWKWARD.with_row_index("t"), case.expression(weight=weight)
    found = frame.lazy().rolling("t", period="3i").agg(metric).collect(engine=engine)["estimate"]
    copies = pl.concat(frame.with_columns(t=pl.col("t") + lag) for lag in range(3))
    expected = copies.group_by("t").agg(metric).sort("t")["estimate"].head(len(frame))
    # The root of a mean square's rounding error is larger than that error.
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-9, abs=1e-6, nan_ok=True)
    assert found.min() >= case.metric.range[0]


@every_case()
def test_no_rows_give_a_null_and_a_note(case):
    assert SAMPLE.clear().select(case.expression()).item() is None
    row = one(case.evaluated(SAMPLE.clear()))
    assert (row["estimate"], row["n"]) == (None, 0)
    assert "no rows" in row["note"]
    assert case.evaluated(SAMPLE.clear(), by="g").is_empty()


def maybe(strategy):
    return st.one_of(strategy, strategy, strategy, st.none())


_AMOUNT = maybe(st.integers(1, 40).map(lambda thirds: thirds / 3))
_COLUMNS = {
    **dict.fromkeys(["y", "label"], maybe(st.booleans())),
    **dict.fromkeys(["amount", "guess", "other_guess"], _AMOUNT),
    "p": maybe(st.integers(0, 10).map(lambda tenths: tenths / 10)),
    "w": st.sampled_from([0.0, 0.1, 1.0, 7.3]),
}
_SCHEMA = scored(2).select(*_COLUMNS).schema


@settings(max_examples=100)
@given(
    name=st.sampled_from(sorted(CASES)),
    rows=st.lists(st.fixed_dictionaries(_COLUMNS), max_size=12),
    weight=st.sampled_from([None, "w"]),
)
def test_any_little_frame(name, rows, weight):
    case, frame = CASES[name], with_all_columns(pl.DataFrame(rows, _SCHEMA))
    result = case.evaluated(frame, weight=weight)
    assert_is_sound(case, result)
    assert value(frame.reverse(), case.expression(weight=weight)) == close(result["estimate"][0])


@every_case(lambda case: case.truth == "y")
def test_renamed_labels(case):
    expected, labels = value(AWKWARD, case.expression()), pl.col("y", "label")
    words = labels.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
    for renamed, positive in [
        *(
            (words.cast(dtype), "yes")
            for dtype in (pl.String, pl.Categorical, pl.Enum(["yes", "no"]))
        ),
        (labels.cast(pl.UInt8), None),
        (7.0 - labels, 6),
    ]:
        frame = AWKWARD.with_columns(renamed.name.keep())
        assert value(frame, case.expression(positive=positive)) == close(expected)


@every_case()
def test_windows(case):
    frame, metric = SAMPLE.with_row_index("t").cast({"t": pl.Int64}), case.expression()
    expected = by_group(frame.with_columns(g=pl.col("t") // 40), metric)
    for engine in ("in-memory", "streaming"):
        tumbling = frame.lazy().group_by_dynamic("t", every="40i").agg(metric)
        assert tumbling.collect(engine=engine)["estimate"].to_list() == close(expected)
        rolling = frame.lazy().rolling("t", period="40i").agg(metric).collect(engine=engine)
        assert rolling["estimate"].gather([39, 79, 119]).to_list() == close(expected)


def _has_averages(case):
    function = getattr(ml, case.metric.name, ml.kappa)
    return "average" in inspect.signature(function).parameters


@every_case(_has_averages)
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_several_classes_by_group_and_count(case, average):
    frame, other = multiclass(90), "label" if case.prediction == "label" else CLASS_SCORES
    found = by_group(frame, case.expression(other, count="times", average=average))
    metric = case.expression(other, average=average)
    assert found == close([value(expanded(frame).filter(g=key), metric) for key in "abc"])


@either_weight
def test_queries_equal_expressions(weight):
    options = {"by": "g", "weight": weight}
    for query in [
        AWKWARD.mleval.confusion("y", "label", **options),
        AWKWARD.mleval.regression("amount", "guess", **options),
        AWKWARD.mleval.auc("y", "p", **options).rename({"auc": "roc_auc"}),
    ]:
        names = [name for name in query.columns if name in METRICS]
        each = {name: CASES[name].expression(weight=weight) for name in names}
        same(query.select("g", *names), AWKWARD.group_by("g").agg(**each).sort("g"))


@every_case()
def test_each_metric_has_a_function_and_a_method(case):
    name, metric = case.metric.name, case.metric
    options = {own: PARAMETERS[own] for own in metric.parameter_names if own in PARAMETERS}
    if name.startswith("kappa_"):
        name, options["weighting"] = name.split("_")
    columns = case.prediction if isinstance(case.prediction, tuple) else [case.prediction]
    shared = {"weight": "w", "count": "times"}
    found = getattr(pl.col(case.truth).mleval, name)(*columns, **options, **shared)
    assert SAMPLE.select(found).to_dicts() == [
        {name: close(value(SAMPLE, case.expression(**shared)))}
    ]
    function = getattr(ml, name)
    documented = function.__doc__.split("Parameters")[1].split("Returns")[0]
    assert [own for own in inspect.signature(function).parameters if own not in documented] == []


@every_case(lambda case: case.prediction in ("p", "guess"))
def test_a_scalar_prediction_is_a_constant_column(case):
    for scalar in (pl.col(case.prediction).mean(), pl.lit(0.3)):
        expected = value(SAMPLE.with_columns(same=scalar), case.expression("same"))
        assert SAMPLE.select(case.expression(scalar)).item() == close(expected)
        assert by_group(SAMPLE.with_columns(g=0), case.expression(scalar)) == close([expected])
