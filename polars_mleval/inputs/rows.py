"""The rows that count, checked and laid out group after group."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.fields import SHARED_ROLES, Inputs
from polars_mleval.inputs.keys import id_numbers
from polars_mleval.inputs.labels import Classes, distinct_labels
from polars_mleval.inputs.options import Label
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments

T = TypeVar("T")

# A weighted cell keeps the sums of these powers of its rows' weights, for their variance.
POWERS = {2: "mass 2", 3: "mass 3", 4: "mass 4"}
# And how many of its rows have any weight.
WEIGHED = "weighed"
_SIZES = ("count", "mass", *POWERS.values())


def bundled(inputs: Inputs) -> pl.Expr:
    """An aggregation that keeps a group's rows, for `Rows.unbundle`."""
    return pl.struct(inputs.exprs()).implode().alias("rows")


@dataclass(frozen=True, eq=False)
class Rows:
    """Complete rows of positive mass, with a column per role, and "mass" unless all is 1.

    Clusters are small numbers here, whatever their IDs were.
    """

    frame: pl.DataFrame
    groups: Segments
    n: Array
    n_missing: Array
    inputs: Inputs
    # Found once for all groups, so that no group decides alone what the classes are.
    found: Classes | None
    # Each group's keys, where the call has any.
    keys: pl.DataFrame | None = None
    # Whether a row of the frame is a cell that sums up rows.
    are_cells: bool = False
    _remembered: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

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
        spans = inputs.verify(frame)
        for role, (low, high) in spans.items():
            rule = inputs.fields[role].rule
            if rule and rule.ends and (low < rule.ends[0] or high > rule.ends[1]):
                frame = frame.with_columns(frame[role].clip(*rule.ends))
        factors = [role for role in ("weight", "count") if role in inputs]
        if factors:
            mass = reduce(operator.mul, map(frame.get_column, factors))
            frame = frame.hstack([mass.alias("mass")])
        all_weigh = math.prod(spans[role].low for role in factors) > 0
        return cls.of(frame, groups, inputs.selected(within_range=True), all_weigh=all_weigh)

    @classmethod
    def of(
        cls, frame: pl.DataFrame, groups: Segments, inputs: Inputs, *, all_weigh: bool = False
    ) -> "Rows":
        """From verified rows, or from cells of like rows with their "count" and "mass"."""
        counts = frame["count"].fill_null(1).to_numpy() if "count" in frame else None
        total = groups.sizes if counts is None else groups.sum(counts)
        n, kept = total, None
        if "missing" in frame:
            total = total + groups.sum(frame["missing"].to_numpy())
        roles = [role for role in inputs.required_roles if role in frame]
        if any(frame[role].has_nulls() for role in roles):
            kept = frame.select(pl.all_horizontal(pl.col(roles).is_not_null())).to_series()
            n = groups.sum(kept.to_numpy() if counts is None else kept.to_numpy() * counts)
        if WEIGHED in frame:
            frame = frame.with_columns(count=pl.col(WEIGHED).cast(pl.Float64))
        if "mass" in frame and not all_weigh and not (weighty := frame["mass"] > 0).all():
            kept = weighty if kept is None else kept & weighty
        if kept is not None:
            frame = frame.filter(kept)
            groups = Segments.of_sizes(groups.sum(kept.fill_null(False).to_numpy()).astype(int))
        if "cluster" in frame:
            name = inputs.fields["cluster"].column.name
            frame = frame.with_columns(id_numbers(name, frame["cluster"]))
        # Each part of joint inputs has its own classes.
        found = inputs.classes(frame) if inputs.label_columns and not inputs.parts else None
        rows = cls(frame, groups, n.astype(np.int64), (total - n).astype(np.int64), inputs, found)
        rows._check_classes()
        return rows

    @property
    def is_weighted(self) -> bool:
        return "weight" in self.inputs

    def _check_classes(self) -> None:
        if self.inputs.needs_positive:
            self.classes.require_positive()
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

    @cached_property
    def is_plain(self) -> bool:
        """Whether every row weighs 1."""
        return "mass" not in self.frame

    @cached_property
    def mass(self) -> Array:
        return np.ones(len(self.frame)) if self.is_plain else self.values("mass")

    @cached_property
    def counts(self) -> Array:
        return self.values("count") if "count" in self.frame else np.ones(len(self.frame))

    @cached_property
    def is_positive(self) -> Array:
        is_plain_truth = self.frame["truth"].dtype == pl.Boolean and self.classes.positive == 1
        return self.values("truth" if is_plain_truth else self.inputs.is_positive)

    def mass_power(self, power: int) -> Array | None:
        """Each row's count times this power of its weight; None where that is 1 for all."""
        if self.is_plain:
            return None
        if power == 1 or not self.is_weighted:
            return self.mass
        return self.remembered(("power", power), lambda: self.mass_powers(power)(slice(None))[-1])

    def mass_powers(self, highest: int) -> Callable[[slice], list[Array]]:
        """A function that gives `mass_power` from 1 up for a range of rows, on any thread."""
        mass, names = self.mass, ["weight", *POWERS.values()] if self.is_weighted else []
        known = {name: self.values(name) for name in names if name in self.frame}

        def of_range(at: slice) -> list[Array]:
            powers = [mass[at]]
            for name in list(POWERS.values())[: highest - 1]:
                if name in known:
                    powers.append(known[name][at])
                else:
                    powers.append(powers[-1] * known["weight"][at] if known else powers[0])
            return powers

        return of_range

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` gives, which is computed once for these rows."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]  # type: ignore[no-any-return]

    def values(self, column: str | pl.Expr) -> Array:
        if isinstance(column, str):
            return self.frame.get_column(column).to_numpy()
        return self.frame.select(column).to_series().to_numpy()

    def parts(self, chosen: Sequence[tuple[int, Inputs]], found: Classes | None) -> list["Rows"]:
        """Some of the inputs that went into `Inputs.joint`, by their index, with common classes."""
        first = chosen[0][1]
        if found is None and first.label_columns:
            names = dict.fromkeys(
                self.inputs.parts[index][role]
                for index, own in chosen
                for role in own.label_columns
            )
            seen = [(self.inputs.fields[name].column, self.frame[name]) for name in names]
            key = tuple(names), first.scored
            found = self.remembered(
                key, lambda: Classes.find(seen, first.options.positive, first.scored)
            )
        parts = []
        for index, own in chosen:
            roles = {**self.inputs.parts[index], **{name: name for name in _SIZES}}
            frame = pl.DataFrame(
                [self.frame[name].alias(role) for role, name in roles.items() if name in self.frame]
            )
            parts.append(
                replace(self, frame=frame, inputs=own.selected(within_range=True), found=found)
            )
            parts[-1]._check_classes()
        return parts

    def with_positive(self, label: Label) -> "Rows":
        options = replace(self.inputs.options, positive=label, average="auto")
        inputs = replace(self.inputs, options=options)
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
        sums = {"count": count, "mass": count if self.is_plain else pl.col("mass").sum()}
        if self.is_weighted:
            for power, name in POWERS.items():
                product = math.prod([pl.col("weight")] * (power - 1), start=pl.col("mass"))
                sums[name] = (pl.col(name) if name in frame else product).sum()
        cells = frame.lazy().group_by(keys).agg(**sums).sort(keys).collect()
        ids = cells["group"].to_numpy() if "group" in cells else np.zeros(len(cells), np.uint32)
        return replace(self, frame=cells, groups=Segments.of_sorted(ids, len(self.groups)))


def merged_alike(models: Sequence[Rows], roles: Sequence[str]) -> list[Rows]:
    """`Rows.merged` for models on the same rows, which then still line up."""
    shared = [role for role in roles if role in SHARED_ROLES]
    own = [role for role in roles if role not in SHARED_ROLES]
    columns = [
        model.frame[role].alias(f"{index}:{role}")
        for index, model in enumerate(models)
        for role in own
    ]
    together = replace(models[0], frame=models[0].frame.drop(own).hstack(columns))
    cells = together.merged([*(column.name for column in columns), *shared])
    return [
        replace(
            model,
            frame=cells.frame.rename({f"{index}:{role}": role for role in own}),
            groups=cells.groups,
        )
        for index, model in enumerate(models)
    ]
