"""The former home of `tables.stability`, until the private explainers import that."""

from counterleak.config import is_list_of_text
from counterleak.tables.stability import (
    check_kinds,
    check_text,
    check_unit,
    number_kinds,
    unstable,
    widened,
    with_number_kinds,
)

__all__ = [
    "check_kinds",
    "check_text",
    "check_unit",
    "is_list_of_text",
    "number_kinds",
    "unstable",
    "widened",
    "with_number_kinds",
]
