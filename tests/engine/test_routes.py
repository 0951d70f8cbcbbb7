"""Rows in memory, cells and bits give one answer."""

import polars as pl
import pytest

import polars_mleval as ml
from polars_mleval.engine import estimation, job
from polars_mleval.inputs import bits, numbers, source
from polars_mleval.metrics.registry import METRICS
from tests.support import CLASS_SCORES, CLASSES, multiclass, same, scored

FRAME = scored(400).with_columns(
    day=pl.int_range(pl.len()) // 3, q=pl.when(pl.col("customer") > 3).then("q")
)
MERGING = [
    metric
    for metric in METRICS.values()
    if metric.reduction.merges and not metric.columns and metric.roles.argument != "interval"
]
DESIGNS = [
    {},
    {"by": "g"},
    {"weight": "w", "count": "times"},
    {"cluster": "customer", "weight": "w", "by": "g"},
    {"time": "day", "cluster": "customer"},
]


def both_ways(monkeypatch, query):
    """The query's result with its rows kept, and streamed in small batches."""
    kept = query().lazy().collect()
    for limit in ("MOST_ROWS_KEPT", "_WORTH_COUNTING", "_WORTH_SUMMING", "_MOST_ROWS_AS_ARRAYS"):
        monkeypatch.setattr(estimation, limit, 10)
    monkeypatch.setattr(job, "_BATCH", 150)
    monkeypatch.setattr(source, "_WORTH_FILTERING", 10)
    return kept, query().lazy().collect()


@pytest.mark.parametrize("options", DESIGNS, ids=str)
def test_metrics_of_numbers(monkeypatch, options):
    chosen = [metric for metric in MERGING if metric.roles.task == "regression"]
    on = FRAME.lazy().mleval
    same(
        *both_ways(monkeypatch, lambda: on.evaluate("amount", chosen, predicted="guess", **options))
    )


@pytest.mark.parametrize("options", DESIGNS, ids=str)
def test_metrics_of_two_classes(monkeypatch, options):
    chosen = [
        metric
        for metric in MERGING
        if metric.roles.task == "classification" and metric.name != "top_k_accuracy"
    ]

    def query():
        models, drop = ["p", "q"], {"missing": "drop", "threshold": 0.5}
        found = FRAME.mleval.evaluate("y", chosen, predicted="label", score="q", **options)
        tested = FRAME.mleval.compare("y", models, metric=chosen, **drop, **options)
        return pl.concat([found, tested], how="diagonal")

    same(*both_ways(monkeypatch, query))


def test_several_classes(monkeypatch):
    frame, names = multiclass().sort("y"), ["f1", "log_loss", "brier", "ece"]
    columns = {"predicted": "label", "score": CLASS_SCORES, "weight": "w"}
    same(*both_ways(monkeypatch, lambda: frame.mleval.evaluate("y", names, **columns)))


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8, pl.Float32, pl.Enum(["1", "0"])], ids=str)
@pytest.mark.parametrize("third_class", [False, True])
@pytest.mark.parametrize("weight", [None, "w"])
def test_labels_as_bits(monkeypatch, dtype, third_class, weight):
    labels = pl.col("y", "label").cast(pl.Int8)
    if third_class and dtype.is_numeric():
        labels = labels * (1 + (pl.col("g") == "a"))
    frame = FRAME.with_columns(
        pl.when(pl.col("customer") > 3)
        .then((labels.cast(pl.String) if dtype == pl.Enum else labels).cast(dtype))
        .name.keep()
    )
    options = {"count": "times", "weight": weight, "positive": "1" if dtype == pl.Enum else None}
    same(*both_ways(monkeypatch, lambda: frame.mleval.confusion("y", "label", **options)))


@pytest.mark.parametrize("rare", ["no", "maybe", None])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("predicted", "threshold"), [("label", None), ("p", 0.4)])
def test_two_words_as_bits(monkeypatch, rare, weight, predicted, threshold):
    """The odd row is not among those that are sampled."""
    monkeypatch.setattr(bits, "_SAMPLED", 10)
    frame = FRAME.with_columns(pl.col("y", "label").replace_strict({True: "yes", False: "no"}))
    frame[1, "label"] = rare
    options = {"positive": "yes", "weight": weight, "threshold": threshold}
    same(*both_ways(monkeypatch, lambda: frame.mleval.confusion("y", predicted, **options)))


def test_weighted_cells_of_two_models_and_a_threshold(monkeypatch):
    frame = FRAME.with_columns(w=pl.when(pl.col("day") != 7).then("w"))
    options = {"metric": ["f1", "mcc"], "threshold": 0.5, "weight": "w", "missing": "drop"}
    same(*both_ways(monkeypatch, lambda: frame.mleval.compare("y", ["p", "q"], **options)))


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(
    ("bad", "message"), [(float("nan"), "NaN"), (float("inf"), "inf"), (-1.0, "holds -1.0")]
)
def test_one_bad_weight_is_found(monkeypatch, is_streamed, is_chunked, bad, message):
    monkeypatch.setattr(numbers, "_WORTH_THREADS", 10)
    if is_streamed:
        monkeypatch.setattr(estimation, "_WORTH_COUNTING", 10)
        monkeypatch.setattr(source, "_WORTH_FILTERING", 10)
    frame = FRAME.with_columns(FRAME["w"].clone().scatter(333, bad))
    frame = pl.concat(frame.iter_slices(64), rechunk=not is_chunked)
    with pytest.raises(ml.MlevalError, match=message):
        frame.mleval.confusion("y", "label", weight="w")


def test_streamed_rows_are_checked(monkeypatch):
    monkeypatch.setattr(estimation, "MOST_ROWS_KEPT", 10)
    frame = FRAME.lazy().with_columns(high=pl.col("p") + (pl.col("day") == 100))
    with pytest.raises(ml.MlevalError, match="'high' holds"):
        frame.mleval.evaluate("y", "brier", score="high").collect()
    with pytest.raises(ml.MlevalError, match="'q' has no prediction"):
        frame.mleval.compare("y", ["p", "q"], metric="brier").collect()


def test_a_plan_that_changes_between_its_two_reads_is_refused(monkeypatch):
    monkeypatch.setattr(estimation, "MOST_ROWS_KEPT", 10)
    sizes = iter(range(400, 0, -1))
    shrinking = pl.defer(lambda: FRAME.head(next(sizes)), schema=FRAME.schema)
    with pytest.raises(ml.MlevalError, match="other rows when it was read a second time"):
        shrinking.mleval.evaluate("y", "brier", score="p").collect()


def test_many_streamed_queries_at_once(monkeypatch):
    monkeypatch.setattr(estimation, "MOST_ROWS_KEPT", 10)
    queries = [FRAME.lazy().mleval.evaluate("y", "brier", score="p") for _ in range(12)]
    for found in pl.collect_all(queries):
        same(found, FRAME.mleval.evaluate("y", "brier", score="p"))


def test_a_metric_does_not_depend_on_the_others_in_its_call():
    frame = FRAME.cast({"y": pl.Int8, "label": pl.Int8})
    scores = {0: 1 - pl.col("p"), 1: "p", 2: pl.lit(0.0)}
    both = frame.mleval.evaluate("y", ["f1", "log_loss"], predicted="label", score=scores)
    same(both[0], frame.mleval.evaluate("y", "f1", predicted="label"))
    unsure = pl.when(pl.col("g") == "a").then(-1).otherwise("label")
    both = frame.mleval.evaluate("y", ["roc_auc", "accuracy"], predicted=unsure, score="p")
    same(both[0], frame.mleval.evaluate("y", "roc_auc", score="p"))


def test_a_class_that_a_group_lacks_does_not_change_its_interval():
    words = pl.col("y", "label").replace_strict({True: "yes", False: "no"})
    frame, names = scored(200, prevalence=0.05).with_columns(words), ["kappa", "mcc"]
    declared = frame.cast(dict.fromkeys(["y", "label"], pl.Enum(["no", "maybe", "yes"])))
    same(*(own.mleval.evaluate("y", names, predicted="label") for own in (frame, declared)))


@pytest.mark.parametrize(
    "types",
    [
        (pl.String, pl.String),
        (pl.Categorical, pl.String),
        (pl.Enum(CLASSES), pl.Enum(CLASSES[::-1])),
        (pl.Enum(CLASSES), pl.Categorical),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["accuracy", "f1", "specificity", "balanced_accuracy"])
def test_an_expression_of_text_labels_equals_the_query(types, name):
    frame = multiclass().with_columns(label=pl.when(pl.col("times") < 3).then("label"))
    frame = frame.cast(dict(zip(["y", "label"], types, strict=True)))
    options = {"positive": "dog", "weight": "w"}
    found = frame.group_by("g").agg(estimate=ml.metric(name)("y", "label", **options)).sort("g")
    expected = frame.mleval.evaluate("y", name, predicted="label", by="g", **options)
    same(found, expected.select("g", "estimate"))


@pytest.mark.parametrize("metric", [ml.accuracy, ml.f1])
def test_an_expression_checks_text_labels_across_its_groups(metric):
    frame = pl.DataFrame({"g": [1, 1, 2, 2], "y": ["a", "b", "a", "B"], "label": ["a"] * 4})
    with pytest.raises(ml.MlevalError, match="differ only in case"):
        frame.group_by("g").agg(metric("y", "label", positive="a"))


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), (True, False), (1, 0), (5, 7)])
def test_a_window_without_predicted_positives_has_no_weighted_precision(yes, no):
    weights = [0.8, 0.6, 0.5, 1, 1, 1, 1]
    frame = pl.DataFrame({"t": range(7), "y": [yes] * 3 + [no] * 4, "w": weights})
    found = frame.rolling("t", period="3i").agg(ml.precision("y", "y", positive=yes, weight="w"))
    assert found["precision"].to_list() == [1] * 5 + [None] * 2


def test_a_window_without_demand_has_no_wape():
    frame = pl.DataFrame({"t": range(7), "y": [0.8, 0.6, 0.5, 0, 0, 0, 0], "guess": [0.3] * 7})
    frame = frame.with_columns(pl.col("guess").shift(1))
    found = frame.rolling("t", period="3i").agg(ml.wape("y", "guess"))
    assert found["wape"].is_null().to_list() == [True] + [False] * 4 + [True] * 2


def test_a_cluster_in_a_row_that_does_not_count_is_not_checked():
    frame = pl.DataFrame({"y": [None, 1, 2, 3], "p": [1, 2, 2, 4], "c": ["a ", "a", "b", "c"]})
    found = frame.mleval.evaluate("y", "mae", predicted="p", cluster="c")
    assert found["estimate"].item() == 2 / 3
    with pytest.raises(ml.MlevalError, match="'c' holds 'a ' beside"):
        frame.fill_null(0).mleval.regression_report("y", "p", cluster="c")


def test_a_key_that_is_wrongly_marked_as_sorted_is_not_taken_for_runs():
    frame = pl.DataFrame({"g": [1, 2, 1, 2]}).set_sorted("g")
    assert not source.Source(frame, "g")._is_in_order()


def test_integers_that_are_all_wrong_have_an_accuracy():
    frame = pl.DataFrame({"y": [1, 2, 3, 4], "guess": [2, 3, 2, 3]})
    assert frame.select(ml.accuracy("y", "guess")).item() == 0
    with pytest.raises(ml.MlevalError, match="no label in common"):
        frame.select(ml.accuracy("y", pl.col("guess") + 10))
