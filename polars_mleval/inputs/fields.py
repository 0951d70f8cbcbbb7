"""The inputs of one call: each column in its role, converted, with the rule that it must meet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import polars as pl

from polars_mleval.inputs import labels, numbers
from polars_mleval.inputs.columns import Column, IntoColumn
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.keys import check_time
from polars_mleval.inputs.options import Label, Options
from polars_mleval.kernels.caching import cached_property

IntoScores: TypeAlias = (
    IntoColumn | Mapping[str, IntoColumn] | Mapping[int, IntoColumn] | Mapping[bool, IntoColumn]
)
Scores: TypeAlias = Column | Mapping[Label, Column]

# These say what a row stands for, and so belong to no one model or metric.
SHARED_ROLES = ("weight", "count", "cluster", "time")


@dataclass(frozen=True, eq=False)
class Field:
    column: Column
    expr: pl.Expr
    rule: numbers.Rule | None = None
    is_label: bool = False
    # Whether it is the Boolean that a threshold makes of a score.
    is_flag: bool = False
    # Whether a null is a value of its own, and no reason to leave the row out.
    may_be_null: bool = False

    def is_like(self, other: "Field") -> bool:
        alike = (self.rule, self.is_label, self.may_be_null, self.column.name)
        theirs = (other.rule, other.is_label, other.may_be_null, other.column.name)
        return alike == theirs and self.expr.meta.eq(other.expr)


def number_field(column: Column, rule: numbers.Rule) -> Field:
    return Field(column, numbers.as_float(column), rule.for_type(column.dtype))


def label_field(column: Column) -> Field:
    return Field(column, labels.as_label(column), is_label=True)


def shared_fields(
    weight: Column | None = None,
    count: Column | None = None,
    cluster: Column | None = None,
    time: Column | None = None,
) -> dict[str, Field]:
    fields = {}
    if weight is not None:
        fields["weight"] = number_field(weight, numbers.WEIGHT)
    if count is not None:
        fields["count"] = number_field(count, numbers.COUNT)
    if cluster is not None:
        fields["cluster"] = key_field(cluster)
    if time is not None:
        check_time(time)
        fields["time"] = key_field(time)
    return fields


def key_field(column: Column) -> Field:
    """A column whose values only need to be told apart and sorted."""
    if column.dtype == pl.Object:
        raise MlevalError(f"Column {shown(column.name)} holds Python objects. Cast it first.")
    return Field(column, column.expr, numbers.SCORE if column.dtype.is_float() else None)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Fields by role: "truth", "predicted", "score", "score 0" and so on, and the shared ones."""

    fields: Mapping[str, Field]
    options: Options = field(default_factory=Options)
    # The class that each of "score 0", "score 1", ... is for.
    scored: tuple[Label, ...] = ()
    # Whether the columns mean nothing without a positive class.
    needs_positive: bool = False
    # In joint inputs, the name here of each role of each part.
    parts: tuple[Mapping[str, str], ...] = ()
    # Columns that hold steps, such as those of `steps`, already.
    stored: Mapping[str, pl.Expr] = field(default_factory=dict)

    @classmethod
    def joint(cls, parts: Sequence["Inputs"]) -> "Inputs":
        """Several inputs on the same rows, with each column once. `Rows.parts` takes them apart."""
        fields: dict[str, Field] = {}
        names: list[dict[str, str]] = [{} for _ in parts]
        for index, part in enumerate(parts):
            for role, own in part.fields.items():
                earlier = (each[role] for each in names[:index] if role in each)
                unused = role if role not in fields else f"{index}/{role}"
                name = next((name for name in earlier if fields[name].is_like(own)), unused)
                fields.setdefault(name, own)
                names[index][role] = name
        return cls(fields, parts[0].options, parts=tuple(names))

    def with_fields(self, fields: Mapping[str, Field]) -> "Inputs":
        return replace(self, fields={**self.fields, **fields})

    def part(self, index: int, inputs: "Inputs") -> "Inputs":
        """One of the inputs that went into `joint`, for a frame that has the joint columns."""
        names = self.parts[index]
        fields = {
            role: replace(own, expr=pl.col(names[role])) for role, own in inputs.fields.items()
        }
        # A row counts only if it is complete for every part.
        for name in self.required_roles:
            if name not in names.values():
                fields[f"other {name}"] = Field(self.fields[name].column, pl.col(name))
        return replace(inputs, fields=fields)

    def is_like(self, other: "Inputs") -> bool:
        return (
            (self.options, self.scored, self.needs_positive, list(self.fields))
            == (other.options, other.scored, other.needs_positive, list(other.fields))
        ) and all(own.is_like(other.fields[role]) for role, own in self.fields.items())

    def __getitem__(self, role: str) -> pl.Expr:
        """The role's values, with rounding error past the ends of its range taken off."""
        own = self.fields[role]
        if own.rule is None or own.rule.ends is None:
            return own.expr
        return own.expr.clip(*own.rule.ends)

    def unclipped(self, role: str) -> pl.Expr:
        return self.fields[role].expr

    def __contains__(self, role: str) -> bool:
        return role in self.fields

    @property
    def label_columns(self) -> dict[str, Column]:
        return {role: own.column for role, own in self.fields.items() if own.is_label}

    @property
    def score_roles(self) -> list[str]:
        return [f"score {index}" for index in range(len(self.scored))]

    def score_role(self, label: Label) -> str:
        return f"score {self.scored.index(label)}" if self.scored else "score"

    def exprs(self) -> list[pl.Expr]:
        return [own.expr.alias(role) for role, own in self.fields.items()]

    def selected(self, *, within_range: bool = False) -> "Inputs":
        """The same inputs, for a frame that is the result of selecting `exprs`.

        `within_range` says that rounding error past the ends of a range has been taken off.
        """
        fields = {}
        for role, own in self.fields.items():
            rule = replace(own.rule, ends=None) if own.rule and within_range else own.rule
            fields[role] = replace(own, expr=pl.col(role), rule=rule)
        return replace(self, fields=fields)

    @property
    def required_roles(self) -> list[str]:
        return [role for role, own in self.fields.items() if not own.may_be_null]

    @cached_property
    def complete(self) -> pl.Expr:
        if "complete" in self.stored:
            return self.stored["complete"]
        return pl.all_horizontal(
            self.fields[role].expr.is_not_null() for role in self.required_roles
        )

    @cached_property
    def counts(self) -> pl.Expr:
        """Whether a row is complete and has any mass."""
        if "counts" in self.stored:
            return self.stored["counts"]
        return self.complete if self.mass is None else self.complete & (self.mass > 0)

    def steps(self) -> dict[str, pl.Expr]:
        """What many aggregations start from, and polars would compute again for each of them."""
        steps = {"complete": self.complete, "counts": self.counts}
        if all(role in self and self.fields[role].rule for role in ("truth", "predicted")):
            steps["error"] = self.error
        return steps

    def after(self, steps: Iterable[str], prefix: str) -> "Inputs":
        """The same inputs, for a frame that has these steps as columns with this prefix."""
        return replace(self, stored={**self.stored, **{own: pl.col(prefix + own) for own in steps}})

    @property
    def count(self) -> pl.Expr:
        """How many rows a row stands for."""
        return self.fields["count"].expr if "count" in self else pl.lit(1.0)

    @property
    def mass(self) -> pl.Expr | None:
        """What a row weighs in an estimate; None where every row weighs 1."""
        factors = [self[role] for role in ("weight", "count") if role in self]
        if len(factors) == 2:
            return factors[0] * factors[1]
        return factors[0] if factors else None

    def size(self, where: pl.Expr) -> pl.Expr:
        """How many rows those that meet a condition stand for. A null count is one lost row."""
        if "count" in self:
            return pl.when(where).then(self["count"].fill_null(1)).sum()
        return where.sum()

    def witnesses(self) -> dict[str, pl.Expr]:
        """Aggregates for `verify`, in a reduction that does not keep the rows."""
        return {
            f"{role}#": own.rule.witness(own.expr)
            for role, own in self.fields.items()
            if own.rule is not None
        }

    def verify(self, frame: pl.DataFrame, *, witnesses: bool = False) -> dict[str, numbers.Span]:
        """Check each field's rule on the rows themselves, or on their witnesses.

        It gives the span of each column that it has checked.
        """
        spans = {}
        for name in frame.columns:
            role, mark, _ = name.partition("#")
            own = self.fields.get(role)
            if own is not None and own.rule is not None and bool(mark) == witnesses:
                values = frame.get_column(name)
                spans[name] = own.rule.verify(own.column.name, values, summed=witnesses)
        return spans

    def classes(self, seen: Mapping[str, pl.Series] | pl.DataFrame) -> labels.Classes:
        seen_in = [(column, seen[role]) for role, column in self.label_columns.items()]
        return labels.Classes.find(seen_in, self.options.positive, self.scored)

    def is_class(self, label: Label) -> pl.Expr:
        truth = self.fields["truth"]
        return labels.holds(truth.column, truth.expr, label)

    @property
    def is_positive(self) -> pl.Expr:
        """Whether the truth is positive. It is right once `Classes.require_positive` passes."""
        if self.options.positive is not None:
            return self.is_class(self.options.positive)
        return self.is_class("" if numbers.is_text(self.fields["truth"].column.dtype) else 1)

    @cached_property
    def error(self) -> pl.Expr:
        if "error" in self.stored:
            return self.stored["error"]
        return self["predicted"] - self["truth"]
