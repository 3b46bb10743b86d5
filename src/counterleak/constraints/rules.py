"""Rules between columns, such as `tenure <= age - 18`: linear, and parsed but never run."""

import ast
import math
import re
from dataclasses import dataclass

_MAX_LENGTH = 500
_SIGNS = {ast.LtE: 1, ast.Lt: 1, ast.Eq: 1, ast.GtE: -1, ast.Gt: -1}
# A weight per column, with the constant under None.
_Sum = dict[str | None, float]


@dataclass(frozen=True)
class Rule:
    """The weighted columns plus `constant`, compared with zero."""

    weights: dict[str, float]
    constant: float
    strict: bool
    equal: bool


def parse_rule(text: str) -> Rule:
    """A name that is not a plain word goes in backticks. Raises ValueError."""
    quoted: list[str] = re.findall(r"`([^`]+)`", text)
    names = {f"__{n}": name for n, name in enumerate(quoted)}
    keys = iter(names)
    try:
        source = re.sub(r"`[^`]+`", lambda _: f" {next(keys)} ", text).strip()
        match ast.parse(source, mode="eval").body if len(text) <= _MAX_LENGTH else None:
            case ast.Compare(left, [op], [right]) if type(op) in _SIGNS:
                total = _sum(ast.BinOp(left, ast.Sub(), right), names)
                total = _scaled(total, _SIGNS[type(op)])
                weights = {name: w for name, w in total.items() if name is not None and w}
                if weights and all(map(math.isfinite, total.values())):
                    strict, equal = isinstance(op, ast.Lt | ast.Gt), isinstance(op, ast.Eq)
                    return Rule(weights, total.get(None, 0.0), strict, equal)
    except (SyntaxError, ValueError, ArithmeticError):
        pass
    raise ValueError(
        "a rule is one comparison of sums of columns and numbers, such as "
        "'debt <= 0.4 * income', with backticks around a name that is not a plain word"
    )


def _sum(node: ast.expr, names: dict[str, str]) -> _Sum:
    match node:
        case ast.Constant(int() | float() as number):
            return {None: float(number)}
        case ast.Name(name):
            return {names.get(name, name): 1.0}
        case ast.UnaryOp(ast.USub(), operand):
            return _scaled(_sum(operand, names), -1)
        case ast.BinOp(left, op, right):
            a, b = _sum(left, names), _sum(right, names)
            if isinstance(op, ast.Add | ast.Sub):
                b = _scaled(b, 1 if isinstance(op, ast.Add) else -1)
                return {key: a.get(key, 0.0) + b.get(key, 0.0) for key in a | b}
            if isinstance(op, ast.Mult | ast.Div) and list(b) == [None]:
                return _scaled(a, b[None] if isinstance(op, ast.Mult) else 1 / b[None])
            if isinstance(op, ast.Mult) and list(a) == [None]:
                return _scaled(b, a[None])
    raise ValueError("not linear")


def _scaled(total: _Sum, factor: float) -> _Sum:
    return {key: factor * weight for key, weight in total.items()}
