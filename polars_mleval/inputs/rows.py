"""The rows that count, checked and laid out group after group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import Inputs, joint_role
from polars_mleval.inputs.labels import Classes, distinct_labels
from polars_mleval.inputs.options import Label
from polars_mleval.kernels.segments import Array, Segments


def bundled(inputs: Inputs) -> pl.Expr:
    """An aggregation that keeps a group's rows, for `Rows.unbundle`."""
    return pl.struct(inputs.exprs()).implode().alias("rows")


@dataclass(frozen=True, eq=False)
class Rows:
    """Complete rows of positive mass. The frame has a column a role, and "mass" unless all is 1."""

    frame: pl.DataFrame
    groups: Segments
    n: Array
    n_missing: Array
    inputs: Inputs
    # Found once for all groups, so that no group decides alone what the classes are.
    found: Classes | None

    @classmethod
    def unbundle(cls, lists: pl.Series, inputs: Inputs) -> "Rows":
        if len(lists) == 1:
            frame = lists[0].struct.unnest()
            return cls.checked(frame, Segments.of_sizes([len(frame)]), inputs)
        frame = lists.explode(empty_as_null=False).struct.unnest()
        return cls.checked(frame, Segments.of_sizes(lists.list.len().to_numpy()), inputs)

    @classmethod
    def checked(cls, frame: pl.DataFrame, groups: Segments, inputs: Inputs) -> "Rows":
        """From the values of `inputs.exprs()`."""
        inputs = inputs.selected()
        inputs.verify(frame)
        if inputs.mass is not None:
            frame = frame.with_columns(mass=inputs.mass)
        return cls.of(frame, groups, inputs)

    @classmethod
    def of(cls, frame: pl.DataFrame, groups: Segments, inputs: Inputs) -> "Rows":
        """From verified rows, or from cells of like rows with their "count" and "mass"."""
        counts = frame["count"].fill_null(1).to_numpy() if "count" in frame else None
        total = groups.sizes if counts is None else groups.sum(counts)
        n, kept = total, None
        roles = [role for role in inputs.fields if role in frame]
        if any(frame[role].has_nulls() for role in roles):
            kept = frame.select(pl.all_horizontal(pl.col(roles).is_not_null())).to_series()
            n = groups.sum(kept.to_numpy() if counts is None else kept.to_numpy() * counts)
        if "mass" in frame and not (weighty := frame["mass"] > 0).all():
            kept = weighty if kept is None else kept & weighty
        if kept is not None:
            frame = frame.filter(kept)
            groups = Segments.of_sizes(groups.sum(kept.fill_null(False).to_numpy()).astype(int))
        found = inputs.classes(frame) if inputs.label_columns else None
        rows = cls(frame, groups, n.astype(np.int64), (total - n).astype(np.int64), inputs, found)
        rows._check_all_scored()
        return rows

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.inputs

    def _check_all_scored(self) -> None:
        if self.inputs.scored and set(self.classes.labels) != set(self.inputs.scored):
            role, truth = next(iter(self.inputs.label_columns.items()))
            seen = distinct_labels(truth.name, self.frame[role])
            unscored = [label for label in seen if label not in self.inputs.scored]
            if unscored:
                raise MlevalError(
                    f"Column {shown(truth.name)} holds {listing(unscored)}, for which the mapping "
                    f"has no score column. It has {listing(self.inputs.scored)}."
                )

    @property
    def classes(self) -> Classes:
        assert self.found is not None
        return self.found

    @property
    def is_plain(self) -> bool:
        """Whether every row weighs 1."""
        return "mass" not in self.frame

    @cached_property
    def mass(self) -> Array:
        return np.ones(len(self.frame)) if self.is_plain else self.values("mass")

    @cached_property
    def counts(self) -> Array:
        return self.values("count") if "count" in self.frame else np.ones(len(self.frame))

    def values(self, column: str | pl.Expr) -> Array:
        if isinstance(column, str):
            return self.frame[column].to_numpy()
        return self.frame.select(column).to_series().to_numpy()

    def part(self, index: int, inputs: Inputs) -> "Rows":
        """The columns of one of the inputs that went into `Inputs.joint`."""
        roles = {joint_role(index, role): role for role in inputs.fields}
        roles |= {"mass": "mass", "count": "count"}
        frame = pl.DataFrame(
            [self.frame[name].alias(role) for name, role in roles.items() if name in self.frame]
        )
        part = replace(self, frame=frame, inputs=inputs.selected())
        part._check_all_scored()
        return part

    def with_positive(self, label: Label) -> "Rows":
        inputs = replace(self.inputs, options=replace(self.inputs.options, positive=label))
        return replace(self, inputs=inputs, found=replace(self.classes, positive=label))

    def group(self, index: int) -> "Rows":
        start, size = int(self.groups.offsets[index]), int(self.groups.sizes[index])
        only = slice(index, index + 1)
        return replace(
            self,
            frame=self.frame.slice(start, size),
            groups=Segments.of_sizes([size]),
            n=self.n[only],
            n_missing=self.n_missing[only],
        )

    def merged(self, columns: Sequence[str]) -> "Rows":
        """One row for all that agree in these columns, in an order that ignores the input's."""
        frame, keys = self.frame, list(columns)
        if len(self.groups) != 1:
            ids = np.repeat(np.arange(len(self.groups), dtype=np.uint32), self.groups.sizes)
            frame, keys = frame.with_columns(group=ids), ["group", *keys]
        count = pl.col("count").sum() if "count" in frame else pl.len().cast(pl.Float64)
        mass = count if self.is_plain else pl.col("mass").sum()
        cells = frame.lazy().group_by(keys).agg(count=count, mass=mass).sort(keys).collect()
        ids = cells["group"].to_numpy() if "group" in cells else np.zeros(len(cells), np.uint32)
        return replace(self, frame=cells, groups=Segments.of_sorted(ids, len(self.groups)))
