"""Runs fits side by side, with the results and the state that they leave one after another."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import check_integer
from polars_mleval.kernels.threads import is_inside_polars

T = TypeVar("T")
R = TypeVar("R")


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None:
        check_integer("n_jobs", n_jobs, -sys.maxsize)
    if n_jobs == 0:
        raise MlevalError("n_jobs cannot be 0. Use 1 for one fit at a time, or -1 for all cores.")


def side_by_side(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None, *, suits_threads: bool
) -> Iterator[R]:
    """The results in the order of the items, which are drawn only as workers become free.

    Work that suits threads gets all cores unless told otherwise. Other work runs as it does in
    scikit-learn: one item at a time, or in processes if `n_jobs` asks for more.
    """
    backend, configured = get_active_backend()
    n_jobs = configured if n_jobs is None else n_jobs
    if n_jobs is None and suits_threads:
        n_jobs = -1
    if is_inside_polars() or (getattr(backend, "uses_threads", False) and not suits_threads):
        n_jobs = 1
    prefer = "threads" if suits_threads else None
    parallel = Parallel(n_jobs, prefer=prefer, return_as="generator", pre_dispatch="n_jobs")
    sklearn = sys.modules.get("sklearn")
    config = None if sklearn is None else sklearn.get_config()
    with ExitStack() as restoring:
        if config is not None and suits_threads and n_jobs != 1:
            from threadpoolctl import threadpool_limits

            # scikit-learn changes both for a moment. Threads that overlap restore the wrong ones.
            restoring.enter_context(threadpool_limits(None))
            restoring.enter_context(warnings.catch_warnings())
        yield from parallel(delayed(_configured)(config, function, item) for item in items)


def _configured(config: dict[str, Any] | None, function: Callable[[T], R], item: T) -> R:
    """scikit-learn's `set_config` holds only for the thread that called it."""
    if config is None:
        return function(item)
    from sklearn import config_context

    with config_context(**config):
        return function(item)
