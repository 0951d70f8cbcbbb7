"""Class labels: which types go together, which classes there are, and which one is positive."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import WIDE_INTEGER, Column
from polars_mleval.inputs.errors import MlevalError, listing, shown, suggestion
from polars_mleval.inputs.numbers import LARGEST_EXACT, conversion, is_text, refuse_nan
from polars_mleval.inputs.options import Label, Options
from polars_mleval.kernels.segments import Array

MAX_CLASSES = 100_000
MAX_DENSE_CLASSES = 2_000

_MISSING_MARKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
_FOR_PREDICTED_FRACTIONS = (
    "If it is a score or a probability, pass `threshold=` or use a ranking metric; if it is a "
    "measurement, use a regression metric."
)
_FOR_TRUE_FRACTIONS = (
    "For a measurement, a share or a draw, use a regression metric such as `mae`, as `metric=` "
    "where a call takes one. The `mse` of a probability is its Brier score. If the column is a "
    "score, pass the truth first."
)


def as_label(column: Column) -> pl.Expr:
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal):
        return column.expr.cast(WIDE_INTEGER if dtype.scale == 0 else pl.Float64)
    if dtype == pl.Null:
        return column.expr.cast(pl.Boolean)
    if is_text(dtype) or dtype.is_numeric() or dtype == pl.Boolean:
        return column.expr
    raise MlevalError(
        f"Column {shown(column.name)} is {dtype}, but labels must be Boolean, whole numbers or "
        f"text. {conversion(column)}"
    )


def plain_label(value: object, argument: str) -> Label:
    """A label that the user typed, as the text or integer that the columns' labels become."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Real | np.bool_) and float(value).is_integer():
        return int(value)  # type: ignore[arg-type]
    raise MlevalError(f"{argument} must be a Boolean, a whole number or text, not {value!r}.")


def declared_labels(dtypes: Iterable[pl.DataType]) -> list[Label]:
    enums = [dtype for dtype in dtypes if isinstance(dtype, pl.Enum)]
    return list(dict.fromkeys(label for enum in enums for label in enum.categories))


def check_types(columns: Sequence[Column], typed: Iterable[Label]) -> None:
    """Refuse what the schema shows: text against numbers, in the columns or in `typed` labels."""
    known = [column for column in columns if column.dtype != pl.Null]
    if not known:
        return
    first = known[0]
    for other in known[1:]:
        if is_text(other.dtype) != is_text(first.dtype):
            raise MlevalError(
                f"Column {shown(first.name)} ({first.dtype.base_type()}) and column "
                f"{shown(other.name)} ({other.dtype.base_type()}) set text against numbers. "
                "Give both the same labels, or pass `threshold=` if one is a score."
            )
    for label in typed:
        if isinstance(label, str) != is_text(first.dtype):
            raise MlevalError(
                f"The class {label!r} cannot occur in column {shown(first.name)}, which is "
                f"{first.dtype.base_type()}. Write it as the column holds it."
            )


def check_positive(columns: Sequence[Column], positive: Label) -> None:
    """Refuse a positive class that the types rule out."""
    check_types(columns, [positive])
    if all(isinstance(column.dtype, pl.Enum) for column in columns):
        _require_among(positive, declared_labels(column.dtype for column in columns), columns)
    elif all(column.dtype == pl.Boolean for column in columns):
        _require_among(positive, [False, True], columns)


def _require_among(positive: Label, labels: Sequence[Label], columns: Sequence[Column]) -> None:
    if positive not in labels:
        raise MlevalError(
            f"positive={positive!r} is not among the labels of {_names(columns)}: "
            f"{listing(labels)}. {suggestion(positive, [str(label) for label in labels])}"
        )


def _names(columns: Iterable[Column]) -> str:
    return " and ".join(dict.fromkeys(shown(column.name) for column in columns))


def holds(column: Column, values: pl.Expr, label: Label) -> pl.Expr:
    """Whether each row of a label column is this label."""
    if column.dtype == pl.Boolean and label in (0, 1):
        return values if label else ~values
    if column.dtype == pl.Null:
        return values
    return values == label


def distinct_labels(name: str, values: pl.Series, *, predicted: bool = False) -> list[Label]:
    """The labels that occur, sorted, with numbers as integers."""
    if values.dtype.is_integer() and (values.min(), values.max()) == (0, 1):
        return [0, 1]
    distinct = values.unique().drop_nulls()
    if distinct.dtype.is_float():
        if distinct.is_nan().any():
            raise refuse_nan(name)
        fractions = distinct.filter((distinct != distinct.floor()) | distinct.is_infinite())
        if len(fractions):
            remedy = _FOR_PREDICTED_FRACTIONS if predicted else _FOR_TRUE_FRACTIONS
            raise MlevalError(
                f"Column {shown(name)} holds {fractions.min()!r}, which is no class label. {remedy}"
            )
        if (distinct.abs() > LARGEST_EXACT).any():
            raise MlevalError(
                f"Column {shown(name)} holds labels of 2^53 or more, which its type may have "
                "merged. Read it as integers or as text."
            )
    check_class_count(name, len(distinct), MAX_CLASSES)
    labels = distinct.to_list()
    return sorted(labels if is_text(distinct.dtype) else map(int, labels))


def check_class_count(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise MlevalError(
            f"Column {shown(name)} has {count:,} distinct labels, and the limit is {limit:,}. "
            "Is it an ID or a measurement?"
        )


def _as_read(label: str) -> str:
    """Without what a reader would overlook: case, width, invisible marks and a closing stop."""
    text = unicodedata.normalize("NFKC", label)
    if not text.isprintable():
        text = "".join(char for char in text if unicodedata.category(char) not in ("Cc", "Cf"))
    text = text.strip().casefold()
    return text.removesuffix(".") or text


def check_spelling(where: str, labels: Iterable[Label], declared: Iterable[Label]) -> None:
    """Refuse text that would silently become a class of its own, unless an Enum declares it."""
    trusted = set(declared)
    spellings: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str):
            continue
        folded = _as_read(label)
        if folded in _MISSING_MARKS and label not in trusted:
            raise MlevalError(
                f"The label {label!r} in {where} looks like a missing value. Make it null "
                "(`null_values=` when reading, or `replace`), or declare it in a `pl.Enum`."
            )
        other = spellings.setdefault(folded, label)
        if other != label and not {other, label} <= trusted:
            raise MlevalError(
                f"The labels {other!r} and {label!r} in {where} differ only in case or spaces, or "
                "in how they are typed. Mend them with `str.strip_chars().str.to_lowercase()` or "
                "`replace`, or declare both in a `pl.Enum`."
            )


@dataclass(frozen=True)
class Classes:
    """The classes of one problem, in the order of their codes."""

    labels: tuple[Label, ...]
    positive: Label | None
    columns: tuple[Column, ...]
    # Whether the call names them all, so that they do not depend on the rows.
    are_fixed: bool = False
    has_binary_truth: bool = False

    @classmethod
    def find(
        cls,
        seen_in: Sequence[tuple[Column, pl.Series]],
        positive: Label | None,
        scored: Sequence[Label] = (),
    ) -> "Classes":
        """The classes in some columns, the truth first. `scored` are those that have a score."""
        columns = tuple(column for column, _ in seen_in)
        if all(column.dtype == pl.Boolean for column in columns) and set(scored) <= {0, 1}:
            return cls((0, 1), 1 if positive is None else positive, columns)
        each = [
            distinct_labels(column.name, values, predicted=column.name != columns[0].name)
            for column, values in seen_in
        ]
        declared = declared_labels(column.dtype for column in columns)
        seen = sorted({label for labels in each for label in labels}.union(scored))
        labels = list(dict.fromkeys([*declared, *seen]))
        given = [] if positive is None else [positive]
        check_spelling(_names(columns), [*labels, *given], declared)
        _check_overlap(columns, each)
        if positive is not None and len(seen) > 1:
            _require_among(positive, labels, columns)
        labels = list(dict.fromkeys([*declared, *sorted([*seen, *given])]))
        if not any(is_text(column.dtype) for column in columns) and set(labels) <= {0, 1}:
            return cls((0, 1), 1 if positive is None else positive, columns)
        return cls(tuple(labels), positive, columns, bool(scored), each[0] == [0, 1] and not scored)

    def text(self, label: Label) -> str:
        if self.columns[0].dtype == pl.Boolean and label in (0, 1):
            return "true" if label else "false"
        return str(label)

    def encode(self, values: pl.Series) -> Array:
        if values.is_empty():
            return np.zeros(0, np.int64)
        if is_text(values.dtype):
            known = pl.Enum([str(label) for label in self.labels])
            return values.cast(pl.String).cast(known).to_physical().to_numpy().astype(np.int64)
        if self.labels == (0, 1):
            return values.cast(pl.Int64).to_numpy()
        labels = pl.Series(self.labels, dtype=WIDE_INTEGER)
        return labels.search_sorted(values.cast(WIDE_INTEGER)).to_numpy().astype(np.int64)

    def require_positive(self, otherwise: str = "") -> Label | None:
        """The positive class; None only where there are no labels at all."""
        if self.positive is None and self.labels:
            stray = ""
            if len(self.labels) == 3 and {0, 1} < set(self.labels):
                stray = " If the third label is a mistake or a row of totals, filter it out."
            raise MlevalError(
                f"Which class is positive? The labels of {_names(self.columns)} include "
                f"{listing(self.labels)}, and only Boolean and 0/1 labels say so themselves. "
                f"Pass `positive=`{otherwise}.{stray}"
            )
        return self.positive

    def scope(self, options: Options) -> str:
        """What `average` comes to for these classes: "positive", or the name of an average."""
        if options.average != "auto":
            return options.average
        if self.positive is None and len(self.labels) > 2:
            if self.has_binary_truth:
                raise MlevalError(
                    f"Column {shown(self.columns[0].name)} holds 0 and 1, but the predictions also "
                    f"hold {listing(label for label in self.labels if label not in (0, 1))}. Mend "
                    'those rows, or pass `positive=1` or `average="macro"`.'
                )
            # Whole numbers mean "1 is positive" wherever the other labels happen to be absent.
            if not (options.sees_all_rows or self.are_fixed or isinstance(self.labels[0], str)):
                raise MlevalError(
                    f"The labels of {_names(self.columns)} include {listing(self.labels)}. An "
                    "expression reads whole numbers as 0 and 1 unless you say otherwise, so pass "
                    '`average="macro"` or `positive=`.'
                )
            return "macro"
        self.require_positive(' or `average="macro"`')
        return "positive"

    def against_the_rest(self) -> "Classes":
        """The two classes that a threshold tells apart, as text: all others, and the positive."""
        positive = self.require_positive()
        if positive is None:
            return self
        others = [label for label in self.labels if label != positive]
        name = self.text(positive)
        rest = self.text(others[0]) if len(others) == 1 else f"not {name}"
        return Classes((rest, name), name, self.columns)


def _check_overlap(columns: Sequence[Column], each: Sequence[Sequence[Label]]) -> None:
    for column, labels in zip(columns[1:], each[1:], strict=True):
        if columns[0].name in set(each[0]) - set(labels) and column.name in set(labels) - set(
            each[0]
        ):
            raise MlevalError(
                f"Column {shown(column.name)} holds text equal to its own name, as does column "
                f"{shown(columns[0].name)}. If the file repeats its header, filter those rows out."
            )
        if len(labels) > 1 and len(each[0]) > 1 and not set(labels) & set(each[0]):
            raise MlevalError(
                f"Column {shown(columns[0].name)} ({listing(each[0])}) and column "
                f"{shown(column.name)} ({listing(labels)}) have no label in common. "
                "Spell the classes alike, for instance with `replace_strict`."
            )
