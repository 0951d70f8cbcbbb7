"""Polars aggregations that sum up rows, so that a query need not keep them."""

import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import POWERS, WEIGHED


def counted(inputs: Inputs, values: pl.Expr) -> pl.Expr:
    """The values of the rows that count, and null for the others."""
    return pl.when(inputs.counts).then(values)


def total(inputs: Inputs, values: pl.Expr) -> pl.Expr:
    return counted(inputs, values if inputs.mass is None else values * inputs.mass).sum()


def total_mass(inputs: Inputs) -> pl.Expr:
    return inputs.complete.sum() if inputs.mass is None else counted(inputs, inputs.mass).sum()


def zero_unless(contributes: pl.Expr, sum_of_rows: pl.Expr) -> pl.Expr:
    """For an expression: the sum, or exactly 0 if no row contributes to it.

    Polars slides a window's sum by subtracting the rows that leave, and their rounding error stays.
    """
    return pl.when(contributes.any()).then(sum_of_rows).otherwise(0.0)


def mass_where(inputs: Inputs, condition: pl.Expr) -> pl.Expr:
    """For an expression: the mass of the rows that meet a condition. They must be complete."""
    if inputs.mass is None:
        return condition.sum()
    return zero_unless(condition & (inputs.mass > 0), pl.when(condition).then(inputs.mass).sum())


def weight_powers(inputs: Inputs, *, for_intervals: bool = True) -> dict[str, pl.Expr]:
    """Each row's share in the sums that a weighted cell keeps, from the power 0 on."""
    if inputs.mass is None or "weight" not in inputs:
        return {}
    weight = inputs["weight"]
    powers = {WEIGHED: weight > 0}
    if for_intervals:
        powers |= {POWERS[2]: weight**2, POWERS[3]: weight**2 * weight, POWERS[4]: (weight**2) ** 2}
    return {
        name: own * inputs["count"] if "count" in inputs else own for name, own in powers.items()
    }


def cell_sums(inputs: Inputs, *, for_intervals: bool = True) -> dict[str, pl.Expr]:
    """Aggregations that let `Rows.of` take a cell for its rows, where a null key marks the cells
    of incomplete rows.
    """
    count = inputs["count"].fill_null(1).sum() if "count" in inputs else pl.len().cast(pl.Float64)
    mass = count if inputs.mass is None else inputs.mass.sum()
    powers = {
        name: each.sum()
        for name, each in weight_powers(inputs, for_intervals=for_intervals).items()
    }
    return {"count": count, "mass": mass, **powers, **inputs.witnesses()}


def mixed_cell_sums(inputs: Inputs, *, for_intervals: bool = True) -> dict[str, pl.Expr]:
    """`cell_sums` for cells that hold complete and incomplete rows alike."""
    powers = {
        name: counted(inputs, each).sum()
        for name, each in weight_powers(inputs, for_intervals=for_intervals).items()
    }
    return {
        "count": inputs.size(inputs.complete).cast(pl.Float64),
        "missing": inputs.size(~inputs.complete),
        "mass": total_mass(inputs).cast(pl.Float64),
        **powers,
        **inputs.witnesses(),
    }


def label_witness(inputs: Inputs) -> dict[str, pl.Expr]:
    """Enough of the truth's labels, as aggregations, to find the positive class or refuse."""
    dtype = inputs.fields["truth"].column.dtype
    if not inputs.needs_positive or dtype == pl.Boolean:
        return {}
    truth = counted(inputs, inputs["truth"])
    if dtype.is_integer() and inputs.options.positive is None:
        return {"labels": pl.concat_list(truth.min(), truth.max())}
    return {"labels": truth.unique().implode()}


def check_label_witness(aggregates: pl.DataFrame, inputs: Inputs) -> None:
    if "labels" in aggregates:
        seen = aggregates["labels"].explode(empty_as_null=False)
        inputs.classes({"truth": seen}).require_positive()
