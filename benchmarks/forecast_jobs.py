"""Forecasts of many series, and ranked results."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds as pds
import pytrec_eval
from utilsforecast import evaluation, losses

import polars_mleval as ml
from benchmarks.harness import Job


def forecasts(series=10_000, length=100):
    generator, size = np.random.default_rng(0), series * length
    level = np.exp(generator.normal(3, 1, series)).repeat(length)

    def sales(start):
        return pl.DataFrame(
            {
                "unique_id": np.arange(size) // length,
                "ds": start + np.arange(size) % length,
                "y": level * generator.gamma(9, 1 / 9, size),
            }
        )

    history = sales(0)
    future = sales(length).with_columns(model=level * generator.gamma(50, 1 / 50, size))
    names = ["mae", "rmse", "wape", "smape", "mase"]

    def scaled():
        scale = history.group_by("unique_id").agg(scale=ml.naive_mae("y", time="ds", season=7))
        return future.join(scale, on="unique_id")

    def with_intervals():
        found = scaled().mleval.evaluate(
            "y", names, predicted="model", scale="scale", by="unique_id"
        )
        return found["estimate"].to_numpy().reshape(series, -1)

    def bare():
        metrics = [
            ml.metric(name, scale="scale") if name == "mase" else ml.metric(name) for name in names
        ]
        found = scaled().lazy().group_by("unique_id").agg(own("y", "model") for own in metrics)
        return found.sort("unique_id").drop("unique_id").collect().to_numpy()

    def peer():
        metrics = [getattr(losses, name) for name in names[:4]]
        metrics.append(partial(losses.mase, seasonality=7))
        found = evaluation.evaluate(future, metrics, train_df=history)
        # Its sMAPE is half of ours.
        return found["model"].to_numpy().reshape(-1, series).T * [1, 1, 1, 2, 1]

    title = f"Five forecast metrics, {series:,} series of {length}"
    yield Job(f"{title}, ours with intervals", with_intervals, {"utilsforecast": peer}, target=2)
    yield Job(f"{title}, as expressions", bare, {"utilsforecast": peer}, target=2)


def retrieval(queries=10_000, documents=100):
    generator, size = np.random.default_rng(0), queries * documents
    grade = generator.choice(4, size, p=[0.8, 0.1, 0.06, 0.04])
    grade[::documents] = 1
    # Scores without ties, even in trec_eval's single precision: peers break ties arbitrarily.
    noisy = (grade + 2 * generator.normal(size=size)).reshape(queries, documents)
    score = noisy.argsort().argsort().ravel() / documents
    frame = pl.DataFrame({"query": np.arange(size) // documents, "grade": grade, "score": score})

    def nested(values):
        rows = values.reshape(queries, documents).tolist()
        names = list(map(str, range(documents)))
        return {str(query): dict(zip(names, row, strict=True)) for query, row in enumerate(rows)}

    evaluator, run = pytrec_eval.RelevanceEvaluator(nested(grade), ["ndcg_cut_10"]), nested(score)

    def by_trec_eval():
        return np.mean([result["ndcg_cut_10"] for result in evaluator.evaluate(run).values()])

    def by_polars_ds(rows):
        each = pds.query_ndcg_score("grade", "score", k=10, ignore_ties=True).alias("ndcg")
        return rows.lazy().group_by("query").agg(each).select(pl.mean("ndcg")).collect().item()

    for words, rows in [
        ("", frame),
        (", shuffled", frame.sample(fraction=1, shuffle=True, seed=0)),
    ]:
        yield Job(
            f"`ndcg` with its interval, {size:,} rows, {queries:,} queries{words}",
            lambda: rows.mleval.evaluate("grade", "ndcg", score="score", query="query", k=10)[
                "estimate"
            ],
            {"polars-ds": lambda: by_polars_ds(rows), "pytrec_eval": by_trec_eval},
            target=3,
        )


GROUPS = [forecasts, retrieval]
