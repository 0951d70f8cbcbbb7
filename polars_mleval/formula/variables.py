"""From the text of one variable, such as `log(dose)`, to Python code and the columns it reads."""

import ast
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import polars as pl

from polars_mleval.formula.functions import LEARNT, PLAIN
from polars_mleval.inputs.columns import require
from polars_mleval.inputs.errors import MlevalError, shown, suggestion

# A word may hold any character outside ASCII, since Python's own idea of a name is too narrow.
WORD = r"(?:[\w.]|[^\s\x00-\x7f])+"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
TOKEN = re.compile(
    rf"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    |`(?P<quoted>(?:[^`]|``)*)`
    |(?P<number>{NUMBER}(?!{WORD}))
    |(?P<word>{WORD})
    |(?P<sign>%in%|%/%|%%|&&|\|\||[!=]=|\S)""",
    re.VERBOSE,
)
# As `and` and `or`, R's `&` and `|` keep their rank below the comparisons.
_R_IN_PYTHON = {
    "^": "**",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "!": "not",
    "%%": "%",
    "%/%": "//",
    "%in%": "in",
    "TRUE": "True",
    "FALSE": "False",
    "Boundary.knots": "boundary_knots",
    "as.factor": "factor",
    "as.numeric": "as_numeric",
}
_SUM_CODINGS = ("Sum", "Sum()", "sum", "contr.sum", "'contr.sum'", "'sum'")


@dataclass(frozen=True)
class Variable:
    """A column, or Python code in which `_0`, `_1`, ... stand for `columns`."""

    name: str
    columns: tuple[str, ...]
    code: str | None = None
    # Whether the formula says, by C(...), that its values are categories.
    declared: bool = False
    # Whether its levels are compared with their mean, and not with a reference level.
    sum_coded: bool = False
    reference: str | None = None


def columns_of(variables: Iterable[Variable]) -> list[str]:
    return list(dict.fromkeys(name for variable in variables for name in variable.columns))


def quoted(name: str) -> str:
    """A column's name as a formula takes it, whatever it holds."""
    return f"`{name.replace('`', '``')}`"


def column_name(token: re.Match[str]) -> str:
    return token["word"] or token["quoted"].replace("``", "`")


def column_variable(name: str, schema: pl.Schema) -> Variable:
    require(schema, [name])
    return Variable(name, (name,))


def computed_variable(text: str, schema: pl.Schema) -> Variable:
    try:
        tree = ast.parse("".join(_as_python(text, schema)).strip(), mode="eval").body
    except SyntaxError:
        raise MlevalError(
            f"The term {shown(text)} cannot be read. Put backticks around a name that holds "
            "spaces or signs."
        ) from None
    declared, sum_coded, reference = _calls(tree, "C", "factor", "relevel"), False, None
    if declared:
        assert isinstance(tree, ast.Call)
        sum_coded, reference = _coding(text, tree)
        tree = tree.args[0]
        if isinstance(tree, ast.Call) and _calls(tree, "factor") and len(tree.args) == 1:
            tree = tree.args[0]
    translator = _Translator(schema)
    code = ast.unparse(translator.visit(tree))
    if not translator.columns:
        raise MlevalError(f"The term {shown(text)} uses no column.")
    plain = code == "_0"
    name = translator.columns[0] if plain and not declared else text
    columns = tuple(translator.columns)
    return Variable(name, columns, None if plain else code, declared, sum_coded, reference)


def _as_python(text: str, schema: pl.Schema) -> Iterator[str]:
    """The pieces of the code, with each column as Q("name"), which Python cannot alter."""
    end, follows_value = 0, False
    for token in TOKEN.finditer(text):
        yield text[end : token.start()].replace("\n", " ")
        end, word = token.end(), token["word"]
        is_operator = word is not None and keyword.iskeyword(word) and follows_value
        is_function_or_keyword = re.match(r"\(|\s*=(?!=)", text[end:]) is not None
        is_column = word in schema and not is_operator and not is_function_or_keyword
        if is_column or token["quoted"] is not None:
            yield f"Q({column_name(token)!r})"
        elif token[0] in _R_IN_PYTHON:
            yield f" {_R_IN_PYTHON[token[0]]} "
        else:
            yield token[0]
        follows_value = token["sign"] in (None, ")", "]") and not is_operator


def _calls(node: ast.AST, *functions: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) in functions


def _coding(text: str, call: ast.Call) -> tuple[bool, str | None]:
    """Whether a call of C, factor or relevel asks for sum contrasts, and its reference level."""
    options = [*call.args[1:], *(option.value for option in call.keywords)]
    if call.args and not options:
        return False, None
    if call.args and len(options) == 1:
        [option] = options
        names_level = _calls(call, "relevel") or any(given.arg == "ref" for given in call.keywords)
        if names_level and isinstance(option, ast.Constant):
            level = option.value
            return False, str(level).lower() if isinstance(level, bool) else str(level)
        # A column may be named "sum", and has then been taken for one.
        if re.sub(r"^Q\('(.*)'\)$", r"\1", ast.unparse(option)) in _SUM_CODINGS:
            return True, None
    raise MlevalError(
        f"The coding in {shown(text)} is unknown. Write C(g) for categories, C(g, ref='b') to "
        "choose the reference level, or C(g, Sum) for sum contrasts."
    )


def _numpy_call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("np"), function), list(arguments), [])


def _joined(function: str, values: Iterable[ast.expr]) -> ast.expr:
    return reduce(lambda left, right: _numpy_call(function, left, right), values)


class _Translator(ast.NodeTransformer):
    """Numbers the columns in a term's code, and makes its logic work on arrays."""

    def __init__(self, schema: pl.Schema) -> None:
        self.schema = schema
        self.columns: list[str] = []

    def _column(self, name: str) -> ast.AST:
        require(self.schema, [name])
        if name not in self.columns:
            self.columns.append(name)
        return ast.Name(f"_{self.columns.index(name)}")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node if ast.unparse(node).startswith("np.") else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            # Booleans add as 0 and 1, as in R; NumPy's + on two of them means "or".
            node.left = ast.BinOp(node.left, ast.Mult(), ast.Constant(1))
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return _joined("logical_and" if isinstance(node.op, ast.And) else "logical_or", node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _numpy_call("logical_not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        comparisons = [
            _numpy_call("isin", left, right)
            if isinstance(operator, ast.In)
            else ast.Compare(left, [operator], [right])
            for left, operator, right in links
        ]
        return _joined("logical_and", comparisons)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _calls(node, "Q") and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id not in PLAIN and function.id not in LEARNT:
            hint = suggestion(function.id, [*PLAIN, *LEARNT])
            raise MlevalError(f"A formula has no function {function.id!r} here. {hint}")
        node.func = ast.Constant(None)
        self.generic_visit(node)
        node.func = function
        return node
