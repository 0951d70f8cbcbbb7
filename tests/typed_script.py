"""For type checkers: a DataFrame gives a DataFrame, and a LazyFrame a LazyFrame."""

from typing import assert_type

import polars as pl

import polars_mleval as ml


def script(eager: pl.DataFrame, lazy: pl.LazyFrame, client: object) -> None:
    assert_type(ml.confusion(eager, "y", "label", by=["a", pl.col("b")]), pl.DataFrame)
    assert_type(ml.confusion(lazy, "y", "label"), pl.LazyFrame)
    assert_type(lazy.pipe(ml.auc, "y", {"a": "p", "b": "q"}), pl.LazyFrame)
    assert_type(ml.kfold(lazy, 5, stratify="y"), pl.LazyFrame)
    assert_type(ml.compare(eager, "y", {"old": "p", "new": "q"}), pl.DataFrame)
    assert_type(ml.evaluate(lazy, "y", ["f1", ml.metric("fbeta", beta=2)]), pl.LazyFrame)
    assert_type(ml.drift(lazy, eager), pl.LazyFrame)
    assert_type(ml.fairness(eager, "y", "sex", predicted="label"), pl.DataFrame)
    assert_type(ml.mean_metric("gap", lambda y, x: x - y)("y", "x"), pl.Expr)
    assert_type(ml.roc_auc("y", "p", positive="pos"), pl.Expr)
    assert_type(ml.lm(lazy, "y ~ x").coefficients, pl.DataFrame)
    assert_type(ml.lm(eager, "y ~ x").predict(lazy), pl.LazyFrame)
    assert_type(ml.cross_validate(eager, "y ~ x", "lda").refit().predict(eager), pl.DataFrame)
    assert_type(ml.partitioned([lazy], client=client).auc("y", "p"), pl.DataFrame)
    assert_type(ml.combine(ml.lm(eager, "y ~ x"), ("Data", eager)).to_html(), str)
    # Strict checking reports an ignore that is not needed, so these must be errors.
    ml.confusion(eager, "y", "label", average="macros")  # type: ignore[arg-type]
    ml.rmse("y", "x", positive=1)  # type: ignore[call-arg]
