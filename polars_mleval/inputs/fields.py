"""The inputs of one call: each column in its role, converted, with the rule that it must meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import polars as pl

from polars_mleval.inputs import labels, numbers
from polars_mleval.inputs.columns import Column, IntoColumn
from polars_mleval.inputs.errors import MlevalError, listing, shown
from polars_mleval.inputs.options import Label, Options

Kind: TypeAlias = Literal["labels", "scores", "probabilities", "values"]
IntoScores: TypeAlias = (
    IntoColumn | Mapping[str, IntoColumn] | Mapping[int, IntoColumn] | Mapping[bool, IntoColumn]
)
Scores: TypeAlias = Column | Mapping[Label, Column]

# These say what a row stands for, and so belong to no one model or metric.
SHARED_ROLES = ("weight", "count", "cluster")


@dataclass(frozen=True, eq=False)
class Field:
    column: Column
    expr: pl.Expr
    rule: numbers.Rule | None = None
    is_label: bool = False


def number_field(column: Column, rule: numbers.Rule) -> Field:
    return Field(column, numbers.as_float(column), rule)


def label_field(column: Column) -> Field:
    return Field(column, labels.as_label(column), is_label=True)


def shared_fields(
    weight: Column | None = None, count: Column | None = None, cluster: Column | None = None
) -> dict[str, Field]:
    fields = {}
    if weight is not None:
        fields["weight"] = number_field(weight, numbers.WEIGHT)
    if count is not None:
        fields["count"] = number_field(count, numbers.COUNT)
    if cluster is not None:
        fields["cluster"] = key_field(cluster)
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

    @classmethod
    def of(
        cls, kind: Kind, truth: Column, other: Scores, options: Options, shared: Mapping[str, Field]
    ) -> "Inputs":
        if kind in ("scores", "probabilities"):
            inputs = _score_inputs(kind, truth, other, _with_plain_positive(options))
        elif not isinstance(other, Column):
            raise MlevalError("This metric takes one column of predictions, not a mapping.")
        elif kind == "labels":
            inputs = _label_inputs(truth, other, _with_plain_positive(options))
        else:
            pair = {"truth": truth, "predicted": other}
            inputs = cls({r: number_field(c, numbers.FINITE) for r, c in pair.items()}, options)
        if inputs.options.positive is not None and inputs.label_columns:
            labels.check_positive(list(inputs.label_columns.values()), inputs.options.positive)
        return replace(inputs, fields={**inputs.fields, **shared})

    @classmethod
    def joint(cls, parts: Sequence["Inputs"]) -> "Inputs":
        """Several inputs on the same rows; `Rows.part` takes them apart again."""
        fields = {
            joint_role(index, role): one
            for index, part in enumerate(parts)
            for role, one in part.fields.items()
        }
        scored = tuple(dict.fromkeys(label for part in parts for label in part.scored))
        labelled = [part for part in parts if part.label_columns] or parts
        return cls(fields, labelled[0].options, scored)

    def __getitem__(self, role: str) -> pl.Expr:
        return self.fields[role].expr

    def __contains__(self, role: str) -> bool:
        return role in self.fields

    @property
    def label_columns(self) -> dict[str, Column]:
        return {role: one.column for role, one in self.fields.items() if one.is_label}

    @property
    def score_roles(self) -> list[str]:
        return [f"score {index}" for index in range(len(self.scored))]

    def score_role(self, label: Label) -> str:
        return f"score {self.scored.index(label)}" if self.scored else "score"

    def exprs(self) -> list[pl.Expr]:
        return [one.expr.alias(role) for role, one in self.fields.items()]

    def selected(self) -> "Inputs":
        """The same inputs, for a frame that is the result of selecting `exprs`."""
        fields = {role: replace(one, expr=pl.col(role)) for role, one in self.fields.items()}
        return replace(self, fields=fields)

    @property
    def complete(self) -> pl.Expr:
        return pl.all_horizontal(one.expr.is_not_null() for one in self.fields.values())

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
            f"{role}#{index}": witness
            for role, one in self.fields.items()
            if one.rule is not None
            for index, witness in enumerate(one.rule.witnesses(one.expr))
        }

    def verify(self, frame: pl.DataFrame, *, witnesses: bool = False) -> None:
        """Check each field's rule on the rows themselves, or on their witnesses."""
        for name in frame.columns:
            role, mark, _ = name.partition("#")
            one = self.fields.get(role)
            if one is not None and one.rule is not None and bool(mark) == witnesses:
                one.rule.verify(one.column.name, frame[name], summed=witnesses)

    def classes(self, seen: Mapping[str, pl.Series] | pl.DataFrame) -> labels.Classes:
        seen_in = [(column, seen[role]) for role, column in self.label_columns.items()]
        return labels.Classes.find(seen_in, self.options.positive, self.scored)

    @property
    def is_positive(self) -> pl.Expr:
        """Whether the truth is positive. It is right once `Classes.require_positive` passes."""
        truth, positive = self.fields["truth"], self.options.positive
        if positive is None:
            positive = "" if numbers.is_text(truth.column.dtype) else 1
        return labels.holds(truth.column, truth.expr, positive)


def joint_role(index: int, role: str) -> str:
    return role if role in SHARED_ROLES else f"{index}/{role}"


def _with_plain_positive(options: Options) -> Options:
    if options.positive is None:
        return options
    return replace(options, positive=labels.plain_label(options.positive, "positive"))


def _label_inputs(truth: Column, predicted: Column, options: Options) -> Inputs:
    fields = {"truth": label_field(truth)}
    if options.threshold is None:
        fields["predicted"] = label_field(predicted)
        labels.check_types([truth, predicted], [])
    else:
        score = number_field(predicted, numbers.SCORE)
        flagged = score.expr >= numbers.in_own_type(options.threshold, predicted.dtype)
        fields |= {"predicted": Field(predicted, flagged), "thresholded": score}
    return Inputs(fields, options)


def _score_inputs(kind: Kind, truth: Column, scores: Scores, options: Options) -> Inputs:
    rule = numbers.PROBABILITY if kind == "probabilities" else numbers.SCORE
    fields = {"truth": label_field(truth)}
    if isinstance(scores, Column):
        return Inputs({**fields, "score": number_field(scores, rule)}, options)
    by_class = {labels.plain_label(label, "A class"): column for label, column in scores.items()}
    if len(by_class) < 2:
        raise MlevalError("A mapping from class to score column needs at least two classes.")
    labels.check_types([truth], by_class)
    if options.positive is not None and options.positive not in by_class:
        raise MlevalError(
            f"positive={options.positive!r} has no score column; {listing(by_class)} have."
        )
    for index, column in enumerate(by_class.values()):
        fields[f"score {index}"] = number_field(column, rule)
    return Inputs(fields, options, tuple(by_class))
