"""Whether every collect of a lazy plan is known to give the same rows.

A step or a function that is not listed here counts as unstable, so one that a later polars adds is
safe. The plan is read through the node traverser that polars offers to execution engines, which is
not a stable API.
"""

from contextlib import suppress
from typing import Any

import polars as pl

# A column of this name is one of our splits, which are only ever computed from stable input.
OWN_COLUMN = "polars_mleval part"

# Polars reads these sources in order, but its traverser declines to describe them.
_UNDESCRIBED_SCANS = frozenset({"ipc scan", "scan with BytesIO"})

# A row's value depends on that row alone.
_ROW_WISE = frozenset(
    """
    abs arccos arccosh arcsin arcsinh arctan arctanh as_struct atan2 cbrt ceil clip coalesce cos
    cosh cot cut degrees erf erfc exp fill_null floor hash log log1p max_horizontal mean_horizontal
    min_horizontal negate pow radians replace replace_strict round round_sig_figs set_sorted sign
    sin sinh sqrt sum_horizontal tan tanh
    """.split()  # noqa: SIM905
)
_ROW_WISE_FAMILIES = frozenset(
    {"ArrayFunction", "BooleanFunction", "ListFunction", "StringFunction", "StructFunction"}
    | {"TemporalFunction"}
)
# A value depends on other rows, and is exact. Sums and means are absent: their last bits vary
# between collects, which can move a row across a filter.
_IN_ORDER = frozenset(
    """
    count cum_count cum_max cum_min diff first gather_every last max median min n_unique null_count
    rank repeat reverse shift shift_and_fill fill_null_with_strategy ArrayFunction.Explode
    RangeFunction.IntRange BooleanFunction.IsFirstDistinct BooleanFunction.IsLastDistinct
    BooleanFunction.IsSorted StringFunction.ConcatVertical
    """.split()  # noqa: SIM905
)
_UNSTABLE_VARIANTS = frozenset(
    {"ListFunction.Sample", "ListFunction.SetOperation", "rank random"}
    | {"fill_null_with_strategy mean"}
)


class FixedSource:
    """A Python source that gives the same rows in the same order at every read."""


class _UnstableError(Exception):
    """Ends the walk over a plan."""


def is_stable(frame: object, *, in_order: bool = True) -> bool:
    """Whether each collect gives the same rows and, with `in_order`, in the same order."""
    if not isinstance(frame, pl.LazyFrame):
        return True
    plan = _traverser(frame)
    pending = [(plan.get_node(), in_order)]
    try:
        while pending:
            node, needs_order = pending.pop()
            plan.set_node(node)
            needs_order = _check_step(plan, needs_order)
            pending += [(source, needs_order) for source in plan.get_inputs()]
    except (_UnstableError, NotImplementedError):
        return False
    return True


def hashed_keys(frame: pl.LazyFrame) -> list[str]:
    """The keys of a hash table whose order shows in a row index, or is that of a lone expression.

    Such rows come from `unique` or `group_by` and then `with_row_index`, or from the expressions
    `unique` and `value_counts`. The list is empty for any other plan.
    """
    plan, columns = _traverser(frame), frame.collect_schema().names()
    indices: set[str] = set()
    computed: set[str] = set()
    with suppress(_UnstableError, NotImplementedError):
        while True:
            step, exprs = plan.view_current_node(), plan.get_exprs()
            kind = type(step).__name__
            if kind == "Select" and len(exprs) == 1 and _is_hashed(plan, exprs[0].node):
                return [name for name in columns if name not in indices]
            if kind in ("Distinct", "GroupBy"):
                keys = _unordered_keys(plan, step)
                is_intact = set(keys) <= set(columns) - computed
                return keys if indices and is_intact else []
            if kind == "MapFunction" and step.function[0] == "row_index":
                indices.add(step.function[1])
            elif kind in ("Select", "HStack") and _is_row_wise(plan):
                computed |= {
                    expr.output_name
                    for expr in exprs
                    if getattr(plan.view_expression(expr.node), "name", None) != expr.output_name
                }
            elif kind != "Filter" and not (kind == "MapFunction" and step.function[0] == "unnest"):
                break
            plan.set_node(plan.get_inputs()[0])
    return []


def _is_hashed(plan: Any, node: int) -> bool:
    function = getattr(plan.view_expression(node), "function_data", ())
    # The first option of either function asks for an order.
    return function[:2] in (("unique", False), ("value_counts", False))


def _unordered_keys(plan: Any, step: Any) -> list[str]:
    if type(step).__name__ == "GroupBy":
        return [] if step.maintain_order else [key.output_name for key in step.keys]
    _, subset, maintain_order = step.options[:3]
    return [] if maintain_order else list(subset or plan.get_schema())


def _traverser(frame: pl.LazyFrame) -> Any:
    return frame._ldf.with_optimizations(pl.QueryOptFlags.none()._pyoptflags).visit()


def _check_step(plan: Any, needs_order: bool) -> bool:
    """Raise unless the current step is stable. Return whether its inputs must be in order."""
    try:
        step = plan.view_current_node()
    except NotImplementedError as error:
        if str(error) in _UNDESCRIBED_SCANS:
            return False
        raise
    keeps_order, reads_order = _order_of(step)
    if needs_order and not keeps_order:
        raise _UnstableError
    return not _is_row_wise(plan) or needs_order or reads_order


def _is_row_wise(plan: Any) -> bool:
    """Raise unless the current step's expressions are stable. Return whether all are row-wise."""
    exprs = [expr.node for expr in plan.get_exprs() if expr.output_name != OWN_COLUMN]
    all_row_wise = True
    while exprs:
        inputs, is_row_wise = _inputs_of(plan.view_expression(exprs.pop()))
        exprs += inputs
        all_row_wise &= is_row_wise
    return all_row_wise


def _order_of(step: Any) -> tuple[bool, bool]:
    """Whether a step's rows come in a fixed order, and whether they depend on its input's order."""
    match type(step).__name__:
        case "Scan" | "DataFrameScan" | "Cache" | "SimpleProjection":
            return True, False
        case "Filter" | "Select" | "HStack":
            return True, False
        case "PythonScan" if isinstance(getattr(step.options[0], "io_source", None), FixedSource):
            return True, False
        case "MapFunction" if step.function[0] in ("explode", "unnest", "hint_sorted"):
            return True, False
        case "MapFunction" if step.function[0] == "row_index":
            return True, True
        case "MapFunction" if step.function[0] == "unpivot":
            return False, False
        case "Slice" | "HConcat":
            return True, True
        case "Union":
            return step.maintain_order, False
        case "Sort":
            return step.sort_options[0], False
        case "GroupBy":
            return step.maintain_order, True
        case "Distinct":
            keep, subset, maintain_order = step.options[:3]
            if keep == "any" and subset is not None:
                raise _UnstableError
            return maintain_order and keep != "any", subset is not None
        case "Join" if step.predicate is None:
            how, maintain_order = step.options[0], step.options[5]
            if how[0] == "AsOf":
                return True, True
            return maintain_order in ("left_right", "right_left"), False
    raise _UnstableError


def _inputs_of(expr: Any) -> tuple[list[int], bool]:
    """Raise unless an expression's last operation is stable. Say too whether it is row-wise."""
    match type(expr).__name__:
        case "Column":
            return [], True
        case "Literal":
            return [], type(expr.value).__name__ != "PySeries" or expr.value.len() == 1
        case "Len":
            return [], False
        case "Alias" | "Cast":
            return [expr.expr], True
        case "BinaryExpr":
            return [expr.left, expr.right], True
        case "Ternary":
            return [expr.predicate, expr.truthy, expr.falsy], True
        case "Agg" if expr.name in _IN_ORDER:
            return expr.arguments, False
        case "Window" if expr.options.kind == "groups_to_rows" and expr.order_by is None:
            return [expr.function, *expr.partition_by], False
        case "Function":
            function, *options = expr.function_data
            name = str(function)
            if _UNSTABLE_VARIANTS & {name, *(f"{name} {option}" for option in options[:1])}:
                raise _UnstableError
            if name in _IN_ORDER:
                return expr.input, False
            if name in _ROW_WISE or type(function).__name__ in _ROW_WISE_FAMILIES:
                return expr.input, True
    raise _UnstableError
