"""Writes peer_results.json, with utilsforecast 0.2.17 and pytrec-eval-terrier 0.5."""

import json
from pathlib import Path

import numpy as np
import polars as pl


def forecasts(generator):
    from utilsforecast import losses

    rows = pl.DataFrame({"series": np.repeat([0, 1, 2], 16), "day": np.tile(np.arange(16), 3)})
    means = np.repeat([0.7, 5, 80], 16)
    rows = rows.with_columns(
        **{name: generator.poisson(means) * 1.0 for name in ("y", "model", "baseline")}
    )
    history = rows.filter(pl.col("day") < 10).select("series", "day", "y")
    bounds = {"model-lo-80": pl.col("model") - 2, "model-hi-80": pl.col("model") + 3}
    future = rows.filter(pl.col("day") >= 10).with_columns(**bounds)
    options = {
        "mase": {"seasonality": 3, "train_df": history, "time_col": "day"},
        "rmae": {"baseline": "baseline"},
        "wape": {},
        "smape": {},
        "coverage": {"level": 80},
        "winkler_score": {"level": 80},
    }
    results = {
        name: getattr(losses, name)(future, ["model"], id_col="series", **own).sort("series")
        for name, own in options.items()
    }
    return {
        "history": history.to_dict(as_series=False),
        "forecasts": future.to_dict(as_series=False),
        "utilsforecast": {name: result["model"].to_list() for name, result in results.items()},
    }


def rankings(generator):
    """Without ties. Some documents are not judged, and some are not retrieved."""
    import pytrec_eval

    documents = pl.DataFrame(
        {
            "query": [f"q{index % 6}" for index in range(66)],
            "grade": [3] * 6 + generator.choice([None, 0, 0, 1, 2], 60).tolist(),
            "score": [None if at % 5 == 0 else at for at in generator.permutation(66).tolist()],
        }
    )
    judged, run = {}, {}
    for document, (query, grade, score) in enumerate(documents.rows()):
        for table, number in [(judged, grade), (run, score)]:
            if number is not None:
                table.setdefault(query, {})[str(document)] = number
    names = ["ndcg", "ndcg_cut_5", "recip_rank", "map", "map_cut_5", "P_10", "recall_5"]
    results = pytrec_eval.RelevanceEvaluator(judged, names).evaluate(run).values()
    return {
        "documents": documents.to_dict(as_series=False),
        "pytrec_eval": {name: np.mean([result[name] for result in results]) for name in names},
    }


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    text = json.dumps(forecasts(generator) | rankings(generator))
    Path(__file__).with_name("peer_results.json").write_text(text + "\n", "utf-8")
