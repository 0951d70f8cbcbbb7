"""Paired tests between models."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, get_args

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import Adjustment, adjusted
from polars_mleval.inference.paired import paired_tests
from polars_mleval.inference.resampling import Method, Plan
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs, IntoScores
from polars_mleval.inputs.options import Average, Label, Options, check_choice
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import FrameT, Result, Source, notes, repeated, stacked
from polars_mleval.metrics.aggregation import check_average
from polars_mleval.metrics.registry import metric_named
from polars_mleval.queries.evaluate import NO_BOUND
from polars_mleval.queries.results import NO_ROWS, SIZES, floats

IntoModels: TypeAlias = Mapping[str, IntoScores] | Sequence[str]

SCHEMA = {
    **dict.fromkeys(["model", "baseline", "metric"], pl.String),
    **floats("estimate", "baseline_estimate", "difference", "low", "high", "p_value", "p_adjusted"),
    "method": pl.String,
    **SIZES,
    "note": pl.String,
}
NO_TEST = "no test: the models do not differ enough from row to row, or the rows are too few"


def named_models(models: IntoModels) -> dict[str, IntoScores]:
    if isinstance(models, list | tuple) and all(isinstance(name, str) for name in models):
        models = {name: name for name in models}
    if not isinstance(models, Mapping) or len(models) < 2:
        raise MlevalError(
            'Pass two or more models, the baseline first, as {"old": "score_1", "new": "score_2"} '
            "or as a list of column names."
        )
    return {str(name): column for name, column in models.items()}


def compare(
    frame: FrameT,
    truth: IntoColumn,
    models: IntoModels,
    *,
    metric: str = "roc_auc",
    by: IntoColumns = None,
    positive: Label | None = None,
    average: Average = "auto",
    threshold: float | None = None,
    beta: float = 1.0,
    quantile: float = 0.5,
    bins: int = 10,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    adjust: Adjustment = "holm",
    method: Method = "auto",
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
) -> FrameT:
    """Each challenger against the first of `models`, on the rows that all of them have scored.

    `difference` is the challenger's value less the baseline's, and `low` and `high` bound it. The
    test is DeLong's for the AUC, McNemar's for accuracy, a paired t test for a mean loss, and
    otherwise, or with `weight` or `cluster`, a paired bootstrap. `p_adjusted` allows for all the
    rows of the result, across groups too.

    >>> result = ml.datasets.pima().mleval.compare("diabetes", ["mass", "glucose"], positive="pos")
    >>> result.select("model", pl.col("difference").round(3), "method").row(0)
    ('glucose', 0.142, 'DeLong')
    """
    check_choice("adjust", adjust, get_args(Adjustment))
    chosen, plan = metric_named(metric), Plan(confidence, resamples, seed, method)
    options = Options(positive, average, threshold, beta, quantile, bins)
    check_average(chosen, options)
    source, columns = Source(frame, by), named_models(models)
    baseline, *challengers = columns
    parts = [
        source.inputs(chosen.kind, truth, one, options, weight=weight, count=count, cluster=cluster)
        for one in columns.values()
    ]

    def compute(rows: Rows) -> Result:
        size = len(rows.groups)
        summaries = (chosen.reduction.summarise(rows.part(*part)) for part in enumerate(parts))
        estimates = np.array([chosen.value(summary) for summary in summaries])
        differences = estimates[1:] - estimates[0]
        tests = paired_tests(chosen, parts, rows, differences, plan)
        exists = ~np.isnan(differences)
        p_values = np.where(exists, [test.p_value for test in tests], np.nan)
        p_adjusted = adjusted(p_values, adjust)
        results = []
        for at, (name, test) in enumerate(zip(challengers, tests, strict=True)):
            texts = {
                "model": name,
                "baseline": baseline,
                "metric": chosen.name,
                "method": test.method,
            }
            reasons = [
                (rows.n == 0, NO_ROWS),
                chosen.note(differences[at], rows.n),
                (
                    exists[at] & np.isnan(p_values[at]),
                    NO_BOUND if test.method == "none" else NO_TEST,
                ),
            ]
            numbers = {
                "estimate": estimates[at + 1],
                "baseline_estimate": estimates[0],
                "difference": differences[at],
                "low": np.where(exists[at], test.low, np.nan),
                "high": np.where(exists[at], test.high, np.nan),
                "p_value": p_values[at],
                "p_adjusted": p_adjusted[at],
                "n": rows.n,
                "n_missing": rows.n_missing,
            }
            words = {column: repeated(text, size) for column, text in texts.items()}
            results.append(Result({**words, **numbers, "note": notes(size, reasons)}))
        return stacked(results, SCHEMA, size)

    return source.deliver(source.from_rows(Inputs.joint(parts), compute, SCHEMA), SCHEMA, frame)
