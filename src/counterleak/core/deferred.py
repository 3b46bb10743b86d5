"""A value that is computed when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """Call `compute` at most once, and then let go of it.

    A pickle or a copy has the value, and nothing that `compute` holds, such as a model.
    """

    _value: Value

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute

    def __call__(self) -> Value:
        if (compute := self._compute) is not None:
            self._value = compute()
            self._compute = None
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return {"_value": self(), "_compute": None}
