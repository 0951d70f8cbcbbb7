"""Linear combinations of coefficients, written as text such as "a - b"."""

import ast
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_mleval.formula.variables import NUMBER, quoted
from polars_mleval.inputs.errors import MlevalError, shown, suggestion
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance
from polars_mleval.linear.estimates import estimate_table
from polars_mleval.linear.fitted import Fitted

_NOT_LINEAR = (
    "It must add or subtract coefficients, each perhaps times a number, as in 'a - 2 * b'."
)


def contrasts(
    fitted: Fitted, covariance: Covariance, confidence: float, texts: Sequence[str]
) -> pl.DataFrame:
    solution = fitted.solution
    parsed = np.array([_weights(text, fitted.data.design.names) for text in texts])
    weights, constants = parsed[:, :-1], parsed[:, -1]
    is_known = fitted.estimates.determines(weights[None])
    estimates = np.where(is_known, solution.coefficients @ weights.T + constants, np.nan)
    return estimate_table(
        fitted,
        covariance,
        confidence,
        texts,
        estimates,
        weights @ solution.whitening,
        [(~is_known, "aliased: the rows do not determine it")],
        fitted.family.ratio,
    )


def _weights(text: str, names: list[str]) -> Array:
    """Each coefficient's weight, and last a constant. "a = b" stands for a - b."""
    if not isinstance(text, str):
        raise MlevalError(f'A contrast is text such as "a - b", not {shown(text)}.')
    places = {quoted(name): place for place, name in enumerate(names)}
    places |= {name: at for at, name in enumerate(names) if name and not re.fullmatch(NUMBER, name)}
    known = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    pieces = re.finditer(
        rf"(?P<name>{known})(?![\w.\[(:])|(?P<number>{NUMBER})|[-+*/()=]|(?P<other>[^-+*/=\s]+)",
        text,
    )
    code = []
    for piece in pieces:
        if piece["other"]:
            hint = suggestion(piece[0], names)
            raise MlevalError(f"The model has no coefficient {shown(piece[0])}. {hint}")
        code.append(f"_{places[piece[0]]}" if piece["name"] else piece[0])
    sides = " ".join(code).replace("= =", "=").split("=", 1)
    try:
        tree = ast.parse(" - ".join(f"({side})" for side in sides), mode="eval")
        weights = _evaluated(tree.body, len(names))
    except (SyntaxError, ValueError):
        raise MlevalError(f"The contrast {shown(text)} cannot be read. {_NOT_LINEAR}") from None
    if not weights[:-1].any():
        raise MlevalError(f"The contrast {shown(text)} depends on no coefficient.")
    return weights


def _evaluated(node: ast.expr, size: int) -> Array:
    places = np.arange(size + 1)
    match node:
        case ast.Name(name):
            return np.where(places == int(name[1:]), 1.0, 0)
        case ast.Constant(int(number) | float(number)):
            return np.where(places == size, float(number), 0)
        case ast.UnaryOp(sign, operand):
            return _evaluated(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left, right = _evaluated(first, size), _evaluated(second, size)
            match operator:
                case ast.Add():
                    return np.asarray(left + right)
                case ast.Sub():
                    return np.asarray(left - right)
                case ast.Mult() if not (left[:-1].any() and right[:-1].any()):
                    return np.asarray(left * right[-1] if left[:-1].any() else right * left[-1])
                case ast.Div() if right[-1] and not right[:-1].any():
                    return np.asarray(left / right[-1])
    raise ValueError
