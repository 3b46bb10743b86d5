"""Write a feature's value for people, with its unit."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from typing import Any, Self

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
# The significant digits of a person's own value, and the most for which a target is written in
# full. A longer target is rounded away from the person's value. Cents are always kept.
_OWN_DIGITS, _TARGET_DIGITS, _ROUNDED_DIGITS = 3, 7, 4
_PRECISE = Context(prec=60)


def one_line(text: object) -> str:
    """Replace line breaks and control codes, so that no value can add a line to a notice."""
    return _CONTROL.sub(" ", str(text))


@dataclass(frozen=True)
class Unit:
    """What is written around a number: a sign that touches it, and words that follow."""

    before: str = ""
    after: str = ""
    words: str = ""
    factor: int = 1

    @classmethod
    def parse(cls, unit: str | None) -> Self:
        """Read a config's unit, such as "$ a month", "% of the limit", "fraction" or "months"."""
        if not (unit := one_line(unit or "").strip()):
            return cls()
        first, _, rest = unit.partition(" ")
        if first == "fraction":
            return cls(after="%", words=rest, factor=100)
        if unit[0] == "%":
            return cls(after="%", words=unit[1:].strip())
        if unicodedata.category(first[-1]) == "Sc":
            return cls(before=first, words=rest)
        return cls(words=unit)

    def own(self, number: float, short: bool = False) -> str:
        """Write a person's own value. If `short`, a sign stands for the whole unit."""
        return self._written(number, _OWN_DIGITS, ROUND_HALF_UP, short)

    def change(self, before: float, after: float) -> tuple[str, str]:
        """Write both ends of a change. Rounding never makes the change look smaller or none."""
        away, back = (
            (ROUND_FLOOR, ROUND_CEILING) if after < before else (ROUND_CEILING, ROUND_FLOOR)
        )
        now = self.own(before, short=True)
        if now == self.own(after, short=True):
            now = self._written(before, _TARGET_DIGITS, back, short=True)
        is_short = float(f"{after:.{_TARGET_DIGITS}g}") == float(f"{after:.15g}")
        digits = _TARGET_DIGITS if is_short else _ROUNDED_DIGITS
        return now, self._written(after, digits, away, short=False)

    def target(self, number: float) -> str:
        """Write a value to reach from one that is missing or special."""
        return self._written(number, _TARGET_DIGITS, ROUND_HALF_UP, short=False)

    def _written(self, number: float, digits: int, rounding: str, short: bool) -> str:
        exact = Decimal(f"{number:.15g}") * self.factor
        decimals = max(digits - 1 - exact.adjusted(), 0 if self.after else 2)
        rounded = exact.quantize(Decimal(1).scaleb(-decimals), rounding, _PRECISE)
        size = abs(rounded).normalize(_PRECISE)
        # Without a unit, four digits may be a year.
        text = f"{size:,f}" if size >= 10_000 or self.before or self.words else f"{size:f}"
        if self.before and text[-2:-1] == ".":
            text += "0"
        text = f"{'-' if rounded < 0 else ''}{self.before}{text}{self.after}"
        is_whole = not self.words or (short and (self.before or self.after))
        return text if is_whole else f"{text} {self.words}"


def category(value: Any) -> str | None:
    """Write a value that is no quantity, or return None if it is missing."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else one_line(value)
