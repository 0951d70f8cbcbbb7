"""`.mleval` on frames and expressions: the package's functions, with the first argument bound."""

from importlib import import_module
from types import MethodType
from typing import Any

import polars as pl

from polars_mleval.inputs.errors import suggestion

_FRAME_METHODS = (
    "auc",
    "best_threshold",
    "calibration",
    "classification_report",
    "compare",
    "comparison_report",
    "confusion",
    "confusion_matrix",
    "cross_validate",
    "evaluate",
    "fit",
    "fold_indices",
    "glm",
    "holdout",
    "kfold",
    "leaks",
    "lm",
    "regression",
    "regression_report",
    "roc",
)


class _Namespace:
    def __init__(self, owner: pl.DataFrame | pl.LazyFrame | pl.Expr) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in (methods := dir(self)):
            raise AttributeError(f"mleval has no {name!r} here. {self._hint(name, methods)}")
        return MethodType(getattr(import_module("polars_mleval"), name), self._owner)

    def _hint(self, name: str, methods: list[str]) -> str:
        if name in _FRAME_METHODS:
            return f"It is a method of frames: `df.mleval.{name}(...)`."
        if name in _expression_methods():
            return f"It is an expression: `df.select(pl.col(truth).mleval.{name}(...))`."
        return suggestion(name, methods)


def _expression_methods() -> list[str]:
    expressions = import_module("polars_mleval.metrics.expressions")
    return [name for name in expressions.METRICS if hasattr(expressions, name)]


@pl.api.register_dataframe_namespace("mleval")
@pl.api.register_lazyframe_namespace("mleval")
class FrameNamespace(_Namespace):
    """Queries and summaries: `df.mleval.confusion(...)` is `ml.confusion(df, ...)`."""

    def __dir__(self) -> list[str]:
        return list(_FRAME_METHODS)


@pl.api.register_expr_namespace("mleval")
class ExprNamespace(_Namespace):
    """Metrics of this truth: `pl.col("y").mleval.roc_auc("p")` is `ml.roc_auc("y", "p")`."""

    def __dir__(self) -> list[str]:
        return _expression_methods()
