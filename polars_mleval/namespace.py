"""`.mleval` on frames and expressions: the package's functions, with the first argument bound."""

import inspect
from functools import cache
from importlib import import_module
from types import MethodType
from typing import Any

import polars as pl

from polars_mleval.inputs.errors import suggestion


class _Namespace:
    # The first parameter of the functions that are methods here.
    _binds: str

    def __init__(self, owner: pl.DataFrame | pl.LazyFrame | pl.Expr) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if _first_parameter(name) != self._binds:
            raise AttributeError(f"mleval has no {name!r} here. {self._hint(name)}")
        return MethodType(getattr(import_module("polars_mleval"), name), self._owner)

    def __dir__(self) -> list[str]:
        names = import_module("polars_mleval").__all__
        return [name for name in names if _first_parameter(name) == self._binds]

    def _hint(self, name: str) -> str:
        if _first_parameter(name) == "frame":
            return f"It is a method of frames: `df.mleval.{name}(...)`."
        if _first_parameter(name) == "truth":
            return f"It is an expression: `df.select(pl.col(truth).mleval.{name}(...))`."
        return suggestion(name, dir(self))


@cache
def _first_parameter(name: str) -> str | None:
    function = getattr(import_module("polars_mleval"), name, None)
    if not inspect.isfunction(function):
        return None
    first = next(iter(inspect.signature(function).parameters))
    # A ranking's truth is its relevance.
    return "truth" if first == "relevance" else first


@pl.api.register_dataframe_namespace("mleval")
@pl.api.register_lazyframe_namespace("mleval")
class FrameNamespace(_Namespace):
    """Queries and summaries: `df.mleval.confusion(...)` is `ml.confusion(df, ...)`."""

    _binds = "frame"


@pl.api.register_expr_namespace("mleval")
class ExprNamespace(_Namespace):
    """Metrics of this truth: `pl.col("y").mleval.roc_auc("p")` is `ml.roc_auc("y", "p")`."""

    _binds = "truth"
