"""The two frames of `drift`, and which of their columns can be compared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from polars_mleval.inputs.columns import Column, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.keys import SPLITS, common_type
from polars_mleval.inputs.numbers import is_text
from polars_mleval.inputs.selections import listed
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.segments import Array
from polars_mleval.queries.drift_bins import SUMS, tallied

_FEWEST_IDS = 50
_MOST_DISTINCT = 100_000
_ID = "not compared: it looks like an ID"


@contextmanager
def _in_reference() -> Iterator[None]:
    try:
        yield
    except MlevalError as error:
        raise MlevalError(f"In the reference: {error}") from None


@dataclass(frozen=True, eq=False)
class Sample:
    source: Source
    shared: Inputs
    # Text as it is, and all else as Float64.
    values: Mapping[str, pl.Expr]

    def selection(self, names: Iterable[str]) -> list[pl.Expr]:
        """The keys, these values and what each row adds to a bin."""
        selected = [*self.source.key_exprs(), *(self.values[name].alias(name) for name in names)]
        shared = self.shared
        if not shared.fields:
            return selected or [pl.int_range(pl.len())]
        if "cluster" in shared:
            selected.append(shared["cluster"].alias("cluster"))
        weight = shared["weight"].fill_null(0) if "weight" in shared else pl.lit(1.0)
        count = pl.when(shared.complete).then(shared.count).otherwise(0.0)
        sums = (count, count * weight, count * weight**2)
        return [*selected, *(expr.alias(name) for name, expr in zip(SUMS, sums, strict=True))]

    def tallied(self, keys: Sequence[str], edges: Mapping[str, Array | None]) -> pl.DataFrame:
        selection = self.selection(edges)
        if isinstance(self.source.frame, pl.DataFrame):
            return tallied(self.source.frame.select(selection), keys, edges)
        return pl.concat(self.source.map(lambda part: tallied(part.select(selection), keys, edges)))

    def survey(self, aggregations: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """One row per partition. The same pass checks the weights, counts and clusters."""
        size = self.shared.count.sum() if "count" in self.shared else pl.len()
        wanted = {"rows": pl.len(), "size": size, **self.shared.witnesses(), **aggregations}
        found = pl.concat(self.source.map(lambda frame: frame.select(**wanted).collect()))
        self.shared.verify(found, witnesses=True)
        return found


@dataclass(frozen=True, eq=False)
class Samples:
    current: Sample
    reference: Sample
    # The user's name for each of "value 0", "value 1", ...
    names: Mapping[str, str]
    text: Sequence[str]
    # Whole numbers that the user did not ask for by name, and so may be row numbers.
    suspects: Sequence[str]
    unsuitable: Mapping[str, str]
    # Whether the user named no columns, so that one which cannot be compared is no mistake.
    is_default: bool

    @classmethod
    def of(
        cls,
        current: Source,
        reference: Source,
        columns: IntoColumns,
        roles: Mapping[str, IntoColumn | None],
    ) -> "Samples":
        shared = Inputs(current.shared(**roles))
        taken = [*current.by, *(field.column for field in shared.fields.values())]
        is_default = columns is None
        chosen = listed(current.schema, columns)
        if is_default:
            chosen += _common_columns(current, reference, taken)
        if not chosen:
            raise MlevalError("columns selects no column. Leave it out to compare them all.")
        new = [current.column(column, "columns") for column in chosen]
        with _in_reference():
            old = [reference.column(column, "columns") for column in chosen]
            reference_shared = Inputs(reference.shared(**roles))
        names, new_values, old_values, unsuitable, text, suspects = {}, {}, {}, {}, [], []
        for index, pair in enumerate(zip(new, old, strict=True)):
            name, dtype = f"value {index}", _shared_type(*pair)
            names[name] = pair[0].name
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
                unsuitable[name] = f"not compared: {dtype.base_type()} columns have no bins"
            elif dtype in (pl.Date, pl.Datetime) and is_default:
                unsuitable[name] = "not compared: dates move on anyway; name it in `columns=`"
            else:
                new_values[name], old_values[name] = (_values(side, dtype) for side in pair)
            if is_text(dtype):
                text.append(name)
            elif dtype.is_integer() and is_default:
                suspects.append(name)
        samples = (
            Sample(current, shared, new_values),
            Sample(reference, reference_shared, old_values),
        )
        return cls(*samples, names, text, suspects, unsuitable, is_default)

    def survey(self) -> tuple[int, dict[str, str]]:
        """The reference's number of rows, and why each column that is left out is."""
        new, old = self.current.values, self.reference.values
        wanted = {name: old[name].approx_n_unique() for name in [*self.text, *self.suspects]}
        wanted |= {f"{name} span": old[name].max() - old[name].min() for name in self.suspects}
        with _in_reference():
            before = self.reference.survey(wanted).row(0, named=True)
        now = self.current.survey({name: new[name].approx_n_unique() for name in self.text})
        skipped = dict(self.unsuitable)
        for name in self.text:
            if _looks_like_id(before[name], before["size"]):
                skipped[name] = _ID
            elif max(before[name], *now[name]) > _MOST_DISTINCT:
                skipped[name] = f"not compared: it has over {_MOST_DISTINCT:,} levels"
        for name in self.suspects:
            # Measurements that lie as close together as row numbers would repeat themselves.
            is_dense = (before[f"{name} span"] or 0) < 1.5 * before[name]
            if is_dense and _looks_like_id(before[name], before["size"]):
                skipped[name] = f"{_ID}; if it is none, name it in `columns=`"
        if skipped and not self.is_default:
            name, reason = next(iter(skipped.items()))
            raise MlevalError(
                f"Column {shown(self.names[name])} is {reason}. Leave it out of `columns`, or if "
                "it holds numbers or dates as text, convert it."
            )
        return before["rows"], skipped


def _looks_like_id(distinct: float, rows: float) -> bool:
    return distinct >= _FEWEST_IDS and distinct > 0.8 * rows


def _common_columns(current: Source, reference: Source, taken: Sequence[Column]) -> list[str]:
    used = {name for column in taken for name in column.expr.meta.root_names()}
    used |= {name for name, dtype in current.schema.items() if dtype == SPLITS}
    lost = {
        name.strip().casefold(): name for name in reference.schema if name not in current.schema
    }
    for name in current.schema:
        if name not in reference.schema and (twin := lost.get(name.strip().casefold())):
            raise MlevalError(
                f"The frame has a column {shown(name)}, which the reference calls {shown(twin)}. "
                "Give it the same name in both."
            )
    names = [name for name in current.schema if name in reference.schema and name not in used]
    if not names:
        raise MlevalError(
            "The frame and the reference have no column in common to compare. Give the columns "
            "the same names in both."
        )
    return names


def _shared_type(new: Column, old: Column) -> pl.DataType:
    if new.dtype.is_nested() or old.dtype.is_nested():
        return new.dtype if new.dtype.is_nested() else old.dtype
    if {new.dtype, old.dtype} == {pl.Float32(), pl.Float64()}:
        # Otherwise a level such as 0.1 would be two different values.
        return pl.Float32()
    try:
        return common_type(new.name, old.dtype, new.dtype)
    except MlevalError:
        raise MlevalError(
            f"Column {shown(new.name)} is {new.dtype}, but {old.dtype} in the reference. "
            "Cast one of them, or leave it out of `columns=`."
        ) from None


def _values(column: Column, dtype: pl.DataType) -> pl.Expr:
    if is_text(dtype):
        return column.expr if is_text(column.dtype) else column.expr.cast(pl.String)
    if dtype.is_temporal():
        return column.expr.cast(dtype).to_physical().cast(pl.Float64)
    if dtype == pl.Float32:
        return column.expr.cast(pl.Float32).cast(pl.Float64)
    return column.expr.cast(pl.Float64)
