"""From a formula's text to its variables and terms. formulaic does the algebra."""

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from formulaic import Formula as Algebra
from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.transforms import TRANSFORMS

from polars_mleval.inputs.columns import require
from polars_mleval.inputs.errors import MlevalError, shown, suggestion
from polars_mleval.splitting.splits import SPLITS

_FROM_FORMULAIC = "np I log log10 log2 exp exp2 center scale standardize poly bs cr cc cs"
FUNCTIONS = {name: TRANSFORMS[name] for name in _FROM_FORMULAIC.split()} | {
    name: getattr(np, name) for name in ("abs", "sqrt", "log1p", "sin", "cos")
}
# formulaic's own raises x to the tenth power.
FUNCTIONS["exp10"] = lambda x: 10.0**x
_STRING_OR_QUOTED_NAME = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`|\^""")


@dataclass(frozen=True)
class Variable:
    """A column, or Python code in which `_0`, `_1`, ... stand for `columns`."""

    name: str
    columns: tuple[str, ...]
    code: str | None = None
    # Whether the formula says, by C(...), that its values are categories.
    declared: bool = False


@dataclass(frozen=True)
class Formula:
    text: str
    response: Variable
    terms: tuple[tuple[Variable, ...], ...]
    intercept: bool

    @property
    def predictors(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def predictor_columns(self) -> list[str]:
        return columns_of(self.predictors)


def columns_of(variables: Iterable[Variable]) -> list[str]:
    return list(dict.fromkeys(name for variable in variables for name in variable.columns))


def parse(text: str, schema: pl.Schema, reserved: Collection[str] = ()) -> Formula:
    """`.` stands for the columns that are not the response's, `reserved`, or a `holdout` split."""
    if not isinstance(text, str) or "~" not in text:
        raise MlevalError(f'A formula is text such as "y ~ x + g", not {shown(text)}.')
    variables: dict[Variable, str] = {}

    def alias(variable: Variable) -> str:
        # formulaic sees only these names, so that none of the user's can be taken for syntax.
        return variables.setdefault(variable, f"v{len(variables)}")

    try:
        words = [
            alias(_variable(token.token, str(token.kind), schema))
            if str(token.kind).endswith(("NAME", "PYTHON"))
            else token.token
            for token in tokenize(text)
        ]
        response = next(iter(variables), None)
        if response is None or words[0] != "v0" or not words[1].startswith("~"):
            raise MlevalError(f"The formula {shown(text)} needs one response before its `~`.")
        others = [
            alias(Variable(name, (name,)))
            for name, dtype in schema.items()
            if name not in response.columns and name not in reserved and dtype != SPLITS
        ]
        context = {"__formulaic_variables_available__": others}
        right = Algebra.from_spec(" ".join(words), context=context).rhs
    except FormulaicError as error:
        reason = str(error).splitlines()[0]
        for variable, name in reversed(variables.items()):
            reason = reason.replace(f"`{name}`", f"`{variable.name}`")
        raise MlevalError(f"The formula {shown(text)} cannot be read. {reason}") from None
    if not isinstance(right, SimpleFormula):
        raise MlevalError(f"The formula {shown(text)} has `|`. For a model a group, use `by=`.")
    named = {name: variable for variable, name in variables.items()}
    parts = [[factor.expr for factor in term.factors] for term in right]
    terms = [part for part in parts if part != ["1"]]
    if any(name not in named for term in terms for name in term):
        raise MlevalError(f"A number in {shown(text)} must be inside a term, as in I(2 * x).")
    formula = Formula(
        text, response, tuple(tuple(named[name] for name in term) for term in terms), ["1"] in parts
    )
    if response in formula.predictors:
        raise MlevalError(f"The response {shown(response.name)} is among its own predictors.")
    if not parts:
        raise MlevalError(f"The formula {shown(text)} has no terms.")
    return formula


def _variable(token: str, kind: str, schema: pl.Schema) -> Variable:
    if kind.endswith("NAME"):
        require(schema, [token])
        return Variable(token, (token,))

    def as_python(match: re.Match[str]) -> str:
        # In R, ^ is a power.
        return "**" if match[0] == "^" else match[1] or f"Q({match[2]!r})"

    try:
        tree = ast.parse(_STRING_OR_QUOTED_NAME.sub(as_python, token).strip(), mode="eval").body
    except SyntaxError:
        raise MlevalError(f"The term {shown(token)} is not valid Python.") from None
    declared = _calls(tree, "C", "factor")
    if declared:
        assert isinstance(tree, ast.Call)
        if len(tree.args) != 1 or tree.keywords:
            raise MlevalError(
                f"In {shown(token)}, C takes only a column. To choose the reference level, cast "
                "the column to a `pl.Enum` that lists it first."
            )
        tree = tree.args[0]
    if _calls(tree, "offset"):
        raise MlevalError(f"For {shown(token)}, pass `offset=` to `glm`.")
    finder = _Columns(schema)
    code = ast.unparse(finder.visit(tree))
    if not finder.found:
        raise MlevalError(f"The term {shown(token)} uses no column.")
    plain = code == "_0"
    name = finder.found[0] if plain and not declared else token
    return Variable(name, tuple(finder.found), None if plain else code, declared)


def _calls(node: ast.AST, *functions: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) in functions


class _Columns(ast.NodeTransformer):
    """Replaces each column in a term's code, dotted and quoted names too, by its number."""

    def __init__(self, schema: pl.Schema) -> None:
        self.schema = schema
        self.found: list[str] = []

    def _column(self, name: str) -> ast.AST:
        require(self.schema, [name])
        if name not in self.found:
            self.found.append(name)
        return ast.Name(f"_{self.found.index(name)}")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._column(node.id)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            # Booleans add as 0 and 1, as in R; NumPy's + on two of them means "or".
            node.left = ast.BinOp(node.left, ast.Mult(), ast.Constant(1))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        if dotted in self.schema:
            return self._column(dotted)
        return node if dotted.startswith("np.") else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _calls(node, "Q") and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id not in FUNCTIONS:
            hint = suggestion(function.id, list(FUNCTIONS))
            raise MlevalError(f"A formula has no function {function.id!r}. {hint}")
        node.func = ast.Constant(None)
        self.generic_visit(node)
        node.func = function
        if function.id == "bs" and all(keyword.arg != "extrapolation" for keyword in node.keywords):
            # As in R, a spline goes on past the rows that it was fitted to.
            node.keywords.append(ast.keyword("extrapolation", ast.Constant("extend")))
        return node
