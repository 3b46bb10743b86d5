"""What a counterfactual may change, as the user states it.

Rules between columns, such as `tenure <= age - 18`, are linear. They are parsed and never run.
"""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from counterleak.core.decision import Label, Settings
from counterleak.core.schema import Kind

_MAX_LENGTH = 500
_SIGNS = {ast.LtE: 1, ast.Lt: 1, ast.Eq: 1, ast.GtE: -1, ast.Gt: -1}
# A weight per column, with the constant under None.
_Sum = dict[str | None, float]


@dataclass(frozen=True)
class Rule:
    """A linear rule: the weighted sum of columns plus `constant` is below or equal to zero."""

    weights: dict[str, float]
    constant: float
    strict: bool
    equal: bool


def parse_rule(text: str) -> Rule:
    """Parse a rule, or raise ValueError. A name that is not a plain word goes in backticks."""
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
    """Return the weights of a linear expression, or raise ValueError for any other."""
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


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _plain(label: Any) -> Any:
    return label.item() if hasattr(label, "item") else label


def _ordered(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low = -math.inf if ends[0] is None else ends[0]
    high = math.inf if ends[1] is None else ends[1]
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError("a range is its lowest value and then its highest")
    # JSON has no infinity, and a report records the config.
    return None if math.isinf(low) else low, None if math.isinf(high) else high


def _no_flag(number: Any) -> Any:
    if isinstance(number, bool):
        raise ValueError("it should be a number, not true or false")
    return number


def _no_scalar(codes: Any) -> Any:
    if isinstance(codes, Label):
        raise ValueError("the codes of a column are a list, such as [-9, -8]")
    return codes


def _present(code: Label) -> Label:
    if isinstance(code, float) and not math.isfinite(code):
        raise ValueError("a code is a finite number or a category; missing values need none")
    return code


def _parsed(text: str) -> str:
    parse_rule(text)
    return text


# A frame's columns may be numbered, and are matched by their text.
Name = Annotated[str, BeforeValidator(lambda n: str(n) if isinstance(_plain(n), int) else n)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Value = Annotated[Label, BeforeValidator(_plain)]
RuleText = Annotated[str, AfterValidator(_parsed)]
Range = Annotated[tuple[float | None, float | None], AfterValidator(_ordered)]
Amount = Annotated[float, Field(allow_inf_nan=False, le=1e30), BeforeValidator(_no_flag)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_no_flag)]
Code = Annotated[Value, AfterValidator(_present)]
Codes = Annotated[tuple[Code, ...], Field(min_length=1), BeforeValidator(_no_scalar)]


class Constraints(Settings):
    """The `[constraints]` of a config, which are also the keywords of every explainer."""

    frozen: Names = ()
    ranges: dict[Name, Range] = {}  # noqa: RUF012 (pydantic copies defaults)
    increase_only: Names = ()
    decrease_only: Names = ()
    decimals: dict[Name, Annotated[int, Field(ge=-15, le=15)]] = {}  # noqa: RUF012
    categories: dict[Name, Annotated[tuple[Value, ...], Field(min_length=1)]] = {}  # noqa: RUF012
    one_hot: tuple[Annotated[tuple[Name, ...], Field(min_length=2)], ...] = ()
    rules: Annotated[tuple[RuleText, ...], BeforeValidator(_listed)] = ()
    costs: dict[Name, Annotated[Amount, Field(gt=0)]] = {}  # noqa: RUF012
    max_changes: Count | None = None
    max_relative: dict[Name, Annotated[Amount, Field(ge=0)]] = {}  # noqa: RUF012
    codes: dict[Name, Codes] = {}  # noqa: RUF012
    wanted: Value | None = None

    @property
    def kinds(self) -> dict[str, Kind]:
        """The columns that are categorical because they have allowed categories."""
        return dict.fromkeys(self.categories, "categorical")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the same constraints, with the columns in `names` under their new names."""

        def rename(columns: Iterable[str]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in columns)

        changes: dict[str, Any] = {"one_hot": tuple(map(rename, self.one_hot))}
        for key in ("frozen", "increase_only", "decrease_only"):
            changes[key] = rename(getattr(self, key))
        for key in ("ranges", "decimals", "categories", "costs", "max_relative", "codes"):
            changes[key] = {names.get(name, name): v for name, v in getattr(self, key).items()}
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _groups_apart(self) -> Self:
        members = [name for group in self.one_hot for name in group]
        if len(set(members)) < len(members):
            raise ValueError("a column can be in only one one-hot group, and only once")
        return self
