"""From a formula's text to its variables and terms. formulaic does the algebra."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import polars as pl
from formulaic import Formula as Algebra
from formulaic import SimpleFormula
from formulaic.errors import FormulaicError

from polars_mleval.formula.variables import (
    TOKEN,
    column_name,
    column_variable,
    computed_variable,
)
from polars_mleval.formula.variables import Variable as Variable
from polars_mleval.formula.variables import columns_of as columns_of
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.keys import SPLITS


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variable
    terms: tuple[tuple[Variable, ...], ...]
    intercept: bool
    # With cbind(successes, failures) the response is the successes.
    failures: Variable | None = None
    offsets: tuple[Variable, ...] = ()

    @property
    def predictors(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def predictor_columns(self) -> list[str]:
        return columns_of(self.predictors)


@dataclass(frozen=True)
class _Special:
    """A call of `cbind` or `offset`, whose arguments get no coefficient."""

    function: str
    arguments: tuple[Variable, ...]
    name: str


def parse(
    text: str, schema: pl.Schema, reserved: Collection[str] = (), *, specials: bool = False
) -> Formula:
    """Read a formula. `cbind` and `offset` are refused without `specials`.

    A `.` stands for all columns but the response's, an offset's, the `reserved` ones and the split
    that `holdout` makes.
    """
    if not isinstance(text, str) or "~" not in text:
        raise MlevalError(f'A formula is text such as "y ~ x + g", not {shown(text)}.')
    items = list(_items(text, schema))
    if len(items) < 2 or isinstance(items[0], str) or items[1] != "~":
        raise MlevalError(f"The formula {shown(text)} needs one response before its `~`.")
    calls = [item for item in items if isinstance(item, _Special)]
    if calls and not specials:
        raise MlevalError(f"Only `lm` and `glm` take {shown(calls[0].name)} in a formula.")
    response, failures = _response(items[0])
    taken = {
        *reserved,
        *columns_of([response, *(variable for call in calls for variable in call.arguments)]),
    }
    others = [
        Variable(name, (name,))
        for name, dtype in schema.items()
        if name not in taken and dtype != SPLITS
    ]
    found, intercept = _expanded(text, items, others)
    terms, offsets = [], []
    for term in found:
        match term:
            case [_Special("offset", (argument,))]:
                offsets.append(argument)
            case _ if any(isinstance(item, _Special) for item in term):
                raise MlevalError(
                    f"In {shown(text)}, offset(x) must be a term of its own, and cbind(s, f) can "
                    "only be the response."
                )
            case _:
                terms.append(tuple(item for item in term if isinstance(item, Variable)))
    formula = Formula(text, response, tuple(terms), intercept, failures, tuple(offsets))
    if repeated := [
        variable for variable in formula.predictors if variable in (response, failures)
    ]:
        raise MlevalError(f"The response {shown(repeated[0].name)} is among its own predictors.")
    if not terms and not intercept:
        raise MlevalError(f"The formula {shown(text)} has no terms.")
    return formula


def _response(item: Variable | _Special) -> tuple[Variable, Variable | None]:
    match item:
        case Variable():
            return item, None
        case _Special("cbind", (successes, failures)):
            return successes, failures
    raise MlevalError(f"{shown(item.name)} is no response. Write cbind(successes, failures).")


def _items(text: str, schema: pl.Schema) -> Iterator[Variable | _Special | str]:
    """The formula's variables, and as text the signs and numbers between them."""
    position = 0
    while token := TOKEN.search(text, position):
        position = token.end()
        if token[0] == "{":
            *_, closing = _boundaries(text, token.start())
            yield computed_variable(text[position:closing].strip(), schema)
            position = closing + 1
        elif token["word"] and text.startswith(("(", "["), position):
            cuts = _boundaries(text, position)
            position = cuts[-1] + 1
            if trailer := re.match(r"(\[[^\]]*\]|\.\w+\([^()]*\))+", text[position:]):
                position += trailer.end()
            yield _call(text, token, cuts, position, schema)
        elif token["quoted"] is not None or token["word"] not in (None, "."):
            yield column_variable(column_name(token), schema)
        else:
            # The spaces keep a number or a dot apart from its neighbours.
            yield token["sign"] or f" {token[0]} "


def _boundaries(text: str, opening: int) -> list[int]:
    """The positions of an opening bracket, of the commas directly inside it, and of its end."""
    depth, cuts = 0, [opening]
    for token in TOKEN.finditer(text, opening):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0:
            return [*cuts, token.start()]
        if depth == 1 and token[0] == ",":
            cuts.append(token.start())
    raise MlevalError(f"The formula {shown(text)} cannot be read. A bracket is not closed.")


def _call(
    text: str, function: re.Match[str], cuts: list[int], end: int, schema: pl.Schema
) -> Variable | _Special:
    whole = text[function.start() : end]
    if function[0] not in ("cbind", "offset"):
        return computed_variable(whole, schema)
    arguments = (text[start + 1 : stop].strip() for start, stop in pairwise(cuts))
    return _Special(
        function[0], tuple(computed_variable(part, schema) for part in arguments), whole
    )


def _expanded(
    text: str, items: list[Variable | _Special | str], others: list[Variable]
) -> tuple[list[list[Variable | _Special]], bool]:
    """The terms of the right side, and whether it has an intercept."""
    # formulaic sees only these names, so that none of the user's can be taken for syntax.
    distinct = dict.fromkeys(item for item in [*items, *others] if not isinstance(item, str))
    aliases = {item: f"v{place}" for place, item in enumerate(distinct)}
    named = {alias: item for item, alias in aliases.items()}
    words = "".join(item if isinstance(item, str) else f" {aliases[item]} " for item in items)
    try:
        terms = _algebra(words, tuple(aliases[variable] for variable in others))
    except FormulaicError as error:
        reason = re.sub(
            r"`(v\d+)`", lambda alias: f"`{named[alias[1]].name}`", str(error).splitlines()[0]
        )
        raise MlevalError(f"The formula {shown(text)} cannot be read. {reason}") from None
    if terms is None:
        raise MlevalError(f"The formula {shown(text)} has `|`. For one model per group, use `by=`.")
    if any(alias not in named for term in terms if term != ("1",) for alias in term):
        raise MlevalError(
            f"A number in {shown(text)} must be inside a term, as in I(2 * x). If it names a "
            "column, put backticks around it."
        )
    return [[named[alias] for alias in term] for term in terms if term != ("1",)], ("1",) in terms


@lru_cache
def _algebra(words: str, others: tuple[str, ...]) -> tuple[tuple[str, ...], ...] | None:
    """None for a formula of several parts. It is cached because it costs more than a small fit."""
    context = {"__formulaic_variables_available__": list(others)}
    right = Algebra.from_spec(words, context=context).rhs
    if not isinstance(right, SimpleFormula):
        return None
    return tuple(tuple(factor.expr for factor in term.factors) for term in right)
