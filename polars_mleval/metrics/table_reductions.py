"""The reductions of labels to confusion tables."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_mleval.engine.reduction import Reduction
from polars_mleval.inputs.bits import as_bits, bit_masses, bit_sums, positive_bits
from polars_mleval.inputs.cells import counted, mass_where
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.numbers import is_text
from polars_mleval.inputs.rows import Rows, merged_alike
from polars_mleval.kernels.segments import Array, EvenSegments, Segments
from polars_mleval.metrics.confusion_tables import Tables
from polars_mleval.metrics.table_cells import PAIR, Cells, TwoClassCells

# Below this many rows, grouping them into cells costs more than it saves.
_WORTH_MERGING = 5_000
_ENDS = ("min", "max")


class TableReduction(Reduction[Tables]):
    merges = True
    has_sums = False

    def __eq__(self, other: object) -> bool:
        """The subclasses differ only in an expression's shortcuts, so queries share one table."""
        return isinstance(other, TableReduction)

    def __hash__(self) -> int:
        return hash(TableReduction)

    def condensed(self, models: Sequence[Rows]) -> Sequence[Rows]:
        """Cells in place of many rows, unless the rows' clusters or times would split them up."""
        rows = models[0]
        has_units = "cluster" in rows.inputs or "time" in rows.inputs
        if rows.are_cells or has_units or len(rows.frame) <= _WORTH_MERGING:
            return models
        return merged_alike(models, PAIR)

    def prepare(self, rows: Rows) -> Callable[[Array], Tables]:
        cells = Cells.of(rows)
        return lambda mass: Tables(cells, mass)

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        """Count the bits of two classes that the schema names, and keep only any other rows."""
        bits = as_bits(inputs)
        if bits is None:
            return None
        sums = bit_sums(inputs, bits)
        if not bits.is_open:
            return sums
        return sums | {"others": pl.struct(inputs.exprs()).filter(~bits.fits).implode()}

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Tables:
        bits = as_bits(inputs)
        assert bits is not None
        mass = bit_masses(aggregates, 4)
        has_others = "others" in aggregates and aggregates["others"].list.len().max()
        classes = None if has_others else inputs.classes(bits.labels)
        if classes is not None and len(classes.labels) == 2:
            if inputs.options.threshold is not None:
                if classes.require_positive() == classes.labels[0]:
                    mass = mass.reshape(-1, 2, 2)[:, ::-1].ravel()
                classes = classes.against_the_rest()
            return _of_four_cells(mass, classes, inputs)
        groups: Segments = EvenSegments.of_width(4, len(aggregates))
        cells = bits.cells(len(aggregates)).with_columns(mass=mass, group=groups.ids)
        if has_others:
            others = aggregates.select("others").with_row_index("group")
            others = others.explode("others", empty_as_null=False).unnest("others")
            own_mass = inputs.selected().mass
            others = others.with_columns(mass=1.0 if own_mass is None else own_mass)
            others = others.drop_nulls(inputs.required_roles)
            cells = pl.concat([cells, others.select(cells.columns)], how="vertical_relaxed")
            cells = cells.sort("group")
            groups = Segments.of_sorted(cells["group"].to_numpy(), len(aggregates))
        return self.summarise(Rows.of(cells, groups, inputs.selected()))


def _distinct_labels(inputs: Inputs) -> dict[str, pl.Expr]:
    """All that the checks of text labels need to see of a group."""
    return {
        f"seen {role}": counted(inputs, inputs[role]).unique().implode()
        for role in inputs.label_columns
    }


def _seen_classes(aggregates: pl.DataFrame, inputs: Inputs) -> Classes:
    lists = {role: aggregates[f"seen {role}"] for role in inputs.label_columns}
    return inputs.classes({role: own.explode(empty_as_null=False) for role, own in lists.items()})


def _of_four_cells(mass: Array, classes: Classes, inputs: Inputs) -> Tables:
    groups = EvenSegments.of_width(4, len(mass) // 4)
    return Tables(TwoClassCells(classes, inputs.options, groups, None), mass)


class PositiveTableReduction(TableReduction):
    """For a metric of the positive class against the rest, whose four cells polars can add up.

    Numbers other than 0 and 1 are refused unless the call says what to make of them, so one such
    row tells enough.
    """

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        bits, options = as_bits(inputs), inputs.options
        if options.average != "auto":
            return super().aggregations(inputs)
        if bits is None and options.positive is not None:
            return bit_sums(inputs, positive_bits(inputs, options.positive)) | _distinct_labels(
                inputs
            )
        if bits is None or not bits.is_open or options.positive is not None:
            return super().aggregations(inputs)
        odd = {
            role: counted(inputs, pl.when(~(is_0 | is_1)).then(inputs[role])).max()
            for role, (is_0, is_1) in bits.keys.items()
            if role in inputs.label_columns
        }
        return bit_sums(inputs, bits) | odd

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Tables:
        if "seen truth" in aggregates:
            classes = _seen_classes(aggregates, inputs).against_the_rest()
            return _of_four_cells(bit_masses(aggregates, 4), classes, inputs)
        if any(aggregates[role].count() for role in inputs.label_columns if role in aggregates):
            seen = {
                role: pl.concat([aggregates[role], pl.Series([0, 1], dtype=aggregates[role].dtype)])
                for role in inputs.label_columns
            }
            inputs.classes(seen).scope(inputs.options)
        return super().of_aggregates(aggregates, inputs)


class AgreementReduction(TableReduction):
    """For a metric that only asks which rows are right, and so needs no table of the classes."""

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        types = [column.dtype for column in inputs.label_columns.values()]
        if len(types) < 2:
            return super().aggregations(inputs)
        truth, predicted = (inputs[role] for role in PAIR)
        if all(dtype.is_integer() for dtype in types) and inputs.options.positive is None:
            seen = {f"{end} {role}": getattr(inputs[role], end)() for role in PAIR for end in _ENDS}
        elif all(map(is_text, types)) and as_bits(inputs) is None:
            seen = _distinct_labels(inputs)
            if types[0] != types[1]:
                truth, predicted = truth.cast(pl.String), predicted.cast(pl.String)
        else:
            return super().aggregations(inputs)
        agrees = truth == predicted
        sums = {"right": mass_where(inputs, agrees), "wrong": mass_where(inputs, ~agrees)}
        return sums | seen | inputs.witnesses()

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Tables:
        if "right" not in aggregates:
            return super().of_aggregates(aggregates, inputs)
        if "seen truth" in aggregates:
            _seen_classes(aggregates, inputs)
        else:
            ends = {role: pl.concat(aggregates[f"{end} {role}"] for end in _ENDS) for role in PAIR}
            spans = sorted((own.min(), own.max()) for own in ends.values() if own.count())
            if len(spans) == 2 and spans[0][1] < spans[1][0]:  # type: ignore[operator]
                # Refuses two columns that code their classes differently.
                inputs.classes(ends)
        mass = np.zeros((len(aggregates), 4))
        mass[:, 0], mass[:, 1] = aggregates["right"].to_numpy(), aggregates["wrong"].to_numpy()
        classes = Classes((0, 1), 1, tuple(inputs.label_columns.values()))
        return _of_four_cells(mass.ravel(), classes, inputs)


TABLES = TableReduction()
