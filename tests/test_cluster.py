"""On a real cluster of two worker processes, on loopback."""

import os

import joblib
import polars as pl
import pytest
from distributed import Client

import polars_mleval as ml
from tests.support import CLASS_SCORES, multiclass, same, scored


@pytest.fixture(scope="module")
def client():
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=50,
    ) as client:
        yield client


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """One partition is empty, one lacks a class, and one lacks a level and has nulls."""
    parts = [
        scored(900, 0, decimals=3),
        scored().clear(),
        scored(200, 1).filter(y=False),
        scored(500, 2)
        .filter(pl.col("g") != "a")
        .with_columns(pl.when(pl.col("q") < 0.8).then(pl.col("p", "guess"))),
    ]
    folder = tmp_path_factory.mktemp("parts")
    for index, part in enumerate(parts):
        part.write_parquet(folder / f"{index}.parquet")
    return [pl.scan_parquet(path) for path in sorted(folder.iterdir())]


QUERIES = [
    ("confusion", "y", "label"),
    ("confusion_matrix", "y", "label"),
    ("regression", "amount", "guess"),
    ("auc", "y", "p"),
    ("roc", "y", "p"),
    ("decision_curve", "y", "p"),
]


@pytest.mark.parametrize(
    "options", [{}, {"by": "g"}, {"count": "times"}, {"weight": "w", "by": "y"}], ids=str
)
@pytest.mark.parametrize(("query", "truth", "other"), QUERIES)
def test_queries(client, frames, query, truth, other, options):
    found = getattr(ml.partitioned(frames, client=client), query)(truth, other, **options)
    same(found, getattr(pl.concat(frames).mleval, query)(truth, other, **options))


@pytest.mark.parametrize(
    "options", [{"by": "g", "weight": "w"}, {"cluster": "customer", "count": "times"}], ids=str
)
def test_intervals_and_tests(client, frames, options):
    cost = ml.mean_metric("cost", lambda y, flag: (y != flag) * pl.col("amount"))
    names, columns = ["f1", "brier", "ece", cost], {"predicted": "label", "score": "p"}
    for call in [
        lambda on: on.evaluate("y", names, **columns, **options),
        lambda on: on.compare(
            "amount", ["guess", "other_guess"], metric=["mae", "r2"], missing="drop", **options
        ),
        lambda on: on.fairness("y", pl.col("amount") > 10, predicted="label", **options),
        lambda on: on.drift(scored(400, 9), ["q", "label"], **options),
    ]:
        same(call(ml.partitioned(frames, client=client)), call(pl.concat(frames).mleval))


def test_a_metric_that_does_not_merge_is_refused(client, frames):
    with pytest.raises(ml.MlevalError, match="ks needs all rows in one place"):
        ml.partitioned(frames, client=client).evaluate("y", ["brier", "ks"], score="p")


def test_a_curve_of_a_few_thresholds_is_exact_at_them(client, frames):
    few = ml.partitioned(frames, client=client).roc("y", "p", thresholds=10)
    assert len(few) == 11
    same(
        few,
        pl.concat(frames)
        .collect()
        .mleval.roc("y", "p")
        .join(few, "threshold", "semi", maintain_order="left"),
    )


@pytest.mark.parametrize("average", ["macro", "per_class"])
def test_several_classes(client, average):
    frame = multiclass().sort("y")
    parts = ml.partitioned(frame.iter_slices(150), client=client)
    # The interval of an average needs all rows in one place.
    compared = pl.all() if average == "per_class" else pl.col("class", "n", "auc")
    same(
        parts.auc("y", CLASS_SCORES, average=average).select(compared),
        frame.mleval.auc("y", CLASS_SCORES, average=average).select(compared),
    )
    same(
        parts.confusion("y", "label", average=average),
        frame.mleval.confusion("y", "label", average=average),
    )


@pytest.mark.parametrize(
    "options", [{}, {"by": "label", "weight": "w"}, {"cluster": "customer"}], ids=str
)
@pytest.mark.parametrize(
    ("call", "formula"), [("lm", "amount ~ poly(guess, 2) + g"), ("glm", "y ~ p + g")]
)
def test_models(client, frames, call, formula, options):
    found = getattr(ml.partitioned(frames, client=client), call)(formula, **options)
    expected = getattr(pl.concat(frames).mleval, call)(formula, **options)
    same(found.coefficients, expected.coefficients, 1e-8)
    same(found.statistics, expected.statistics, 1e-8)
    assert "Coefficients" in found.to_html()


def test_reports(client, frames):
    parts, local = ml.partitioned(frames, client=client), pl.concat(frames).mleval
    for call, columns in [
        ("classification_report", ("y", "label", "p")),
        ("regression_report", ("amount", "guess")),
    ]:
        found, expected = (getattr(one, call)(*columns, by="g") for one in (parts, local))
        for name in {"confusion", "auc", "regression"} & set(expected.frames):
            same(found.frames[name], expected.frames[name])
        assert "The data are in partitions" in found.to_html()


def test_bad_input_on_a_worker_is_the_same_error(client, frames):
    spoilt = ml.partitioned([*frames, frames[0].with_columns(p=float("nan"))], client=client)
    for call in (
        lambda: spoilt.auc("y", "p"),
        lambda: spoilt.roc("y", "p"),
        lambda: spoilt.lm("amount ~ p"),
    ):
        with pytest.raises(ml.MlevalError, match="'p' holds NaN"):
            call()


def test_an_expression_over_other_rows_is_refused(client, frames):
    with pytest.raises(ml.MlevalError, match="other rows"):
        ml.partitioned(frames, client=client).auc("y", pl.col("p").rank())


def test_cross_validation_on_the_cluster(client):
    from sklearn.tree import DecisionTreeClassifier

    class Remote(DecisionTreeClassifier):
        def fit(self, x, y, here=os.getpid()):  # noqa: B008
            assert os.getpid() != here
            return super().fit(x, y)

    frame = scored()
    with joblib.parallel_config(backend="dask"):
        found = frame.mleval.cross_validate(
            "y ~ p + g", {"tree": Remote(), "logistic": "logistic"}, k=3
        )
    same(found.scores, frame.mleval.cross_validate("y ~ p + g", ["tree", "logistic"], k=3).scores)


@pytest.mark.parametrize("reads_before", [0, 2])
def test_a_worker_lost_midway(client, frames, tmp_path, reads_before):
    def dies_once(rows):
        reads = len(list(tmp_path.iterdir()))
        (tmp_path / str(reads)).touch()
        if reads == reads_before:
            os._exit(1)
        return rows

    parts = ml.partitioned([*frames[1:], frames[0].map_batches(dies_once)], client=client)
    same(parts.auc("y", "p", by="g"), pl.concat(frames).mleval.auc("y", "p", by="g"))
    assert len(list(tmp_path.iterdir())) > reads_before + 1
    client.wait_for_workers(2)
