"""Read the principal reasons in an endpoint's explanations.

A reason names a feature and repeats the query's own value of it, which reveals no training row.
Anything else that a reason holds is left in the explanation, to be audited as another field.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from counterleak.core.schema import class_name
from counterleak.core.service import Reasons
from counterleak.serving.codec import Cells, JsonCodec

KEY = "principal_reasons"


class ReasonReader:
    """The principal reasons of one call's explanations, in the order in which they are read."""

    def __init__(self, codec: JsonCodec) -> None:
        self._codec = codec
        self._columns = dict(zip(codec.names, codec.schema.columns, strict=True))
        self._found: list[tuple[int, Hashable, Any]] = []
        self.has_reasons = False

    def take(self, explanation: Any, position: int, query: Cells) -> Any:
        """Record the reasons for the query at `position`, and return the rest of `explanation`."""
        if not isinstance(explanation, dict) or not isinstance(explanation.get(KEY), list):
            return explanation
        self.has_reasons, own = True, self._codec.named(query)
        return explanation | {KEY: [self._take(each, position, own) for each in explanation[KEY]]}

    def reasons(self) -> Reasons:
        """Return all the reasons that were recorded."""
        return Reasons(
            np.fromiter((query for query, _, _ in self._found), int),
            np.fromiter((feature for _, feature, _ in self._found), object),
            np.fromiter((value for _, _, value in self._found), object),
        )

    def _take(self, reason: Any, position: int, own: dict[str, Any]) -> Any:
        if not isinstance(reason, dict) or not isinstance(name := reason.get("feature"), str):
            return reason
        given = reason.get("value")
        if name in own:
            value = own[name]
            is_own = given == value or _plain(given) == _plain(value)
        elif group := _one_hot_columns(name, own):
            is_own = isinstance(given, str) and any(
                own[column] == 1 and column.endswith(given) for column in group
            )
            value = given if is_own else None
        else:
            return reason
        self._found.append((position, self._columns.get(name, name), value))
        read = ("feature", "value") if is_own else ("feature",)
        return {key: each for key, each in reason.items() if key not in read}


def _plain(value: Any) -> str:
    """Return a value as text, without the case and spacing that a server may have corrected."""
    return " ".join(class_name(value).casefold().split())


def _one_hot_columns(name: str, own: dict[str, Any]) -> list[str]:
    """Return the columns of a group, which is named by listing them or by their shared prefix."""
    if set(columns := name.split(" / ")) <= own.keys():
        return columns
    return [column for column in own if column.startswith(name)]
