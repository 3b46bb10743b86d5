"""Read an endpoint's JSON answers. Anything unexpected stops the audit.

Fields other than a counterfactual's features and class are collected too, because any of them may
hold a neighbour's ID or name.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from counterleak.config import Endpoint
from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import class_name, class_position
from counterleak.core.service import REFUSED, Predictions, ServiceStopped
from counterleak.serving.codec import MAX_TEXT, Cells, JsonCodec

ABSENT = object()

MAX_COLUMNS = 100
MAX_NAME = 100
# This column holds the names and values of the fields that found no room for a column of their own.
OVERFLOW = "(further fields)"

# The path to a value in JSON: its keys and list positions, outermost first.
Place = tuple[str, ...]


def value_at(content: Any, place: str) -> Any:
    """Return the value at a dotted path of keys and list positions, or `ABSENT`."""
    for key in place.split(".") if place else ():
        if isinstance(content, list) and key.isdecimal() and int(key) < len(content):
            content = content[int(key)]
        elif isinstance(content, dict) and key in content:
            content = content[key]
        else:
            return ABSENT
    return content


@dataclass(frozen=True, eq=False, repr=False)
class ReplyReader:
    """Extract predictions and counterfactuals from the places that the settings name."""

    settings: Endpoint
    codec: JsonCodec
    # Decides the class for a service that returns only probabilities.
    rule: Decision

    def entries(self, answer: Any, place: str, count: int) -> list[Any]:
        """Return the list at `place` in an answer, which must have `count` entries."""
        if (found := value_at(answer, place)) is ABSENT:
            raise ServiceStopped(f"gave an answer with no {place!r}")
        found = [found] if self.settings.rows == "single" else found
        if not isinstance(found, list) or len(found) != count:
            size = f"{len(found):,} entries" if isinstance(found, list) else "no list"
            raise ServiceStopped(f"answered {count:,} rows with {size} in {place!r}")
        return found

    def is_scored(self, entry: Any) -> bool:
        """Return whether an entry holds a class or probabilities."""
        places = self.settings.class_, self.settings.probabilities
        return any(place and value_at(entry, place) is not ABSENT for place in places)

    def predictions(self, entries: Sequence[Any]) -> Predictions:
        """Read one prediction from each entry."""
        classes = self.codec.schema.classes
        parts = [self._parts(entry) for entry in entries]
        decided = np.array([self._position(label) for label, _ in parts], int)
        given = np.array([shares is not None for _, shares in parts], bool)
        probabilities = np.vstack([np.eye(len(classes)), np.full(len(classes), np.nan)])[decided]
        if given.any():
            probabilities[given] = self._probabilities(
                [each for _, each in parts if each is not None]
            )
        undecided = given & (decided == REFUSED)
        decided[undecided] = self.rule.apply(probabilities[undecided], classes)
        return Predictions(decided, probabilities)

    def counterfactuals(self, explanation: Any, query: Cells) -> list[tuple[Cells, Any]]:
        """Return each counterfactual's cells and JSON entry. Omitted features are the query's."""
        settings, codec = self.settings, self.codec
        found = None if explanation is None else value_at(explanation, settings.counterfactuals)
        if found is ABSENT:
            raise ServiceStopped(f"gave an explanation with no {settings.counterfactuals!r}")
        rows = []
        for entry in [] if found is None else found if isinstance(found, list) else [found]:
            row = value_at(entry, settings.instance)
            if isinstance(row, dict) and not row.keys().isdisjoint(codec.names):
                row = codec.named(query) | row
            try:
                rows.append((codec.cells(row), entry))
            except InputError as error:
                where = f"whose {settings.instance!r}" if settings.instance else "that"
                raise ServiceStopped(f"gave a counterfactual {where} {error}") from None
        return rows

    def _parts(self, entry: Any) -> tuple[Any, Any]:
        """Return an entry's class and probabilities. KServe's runtimes give only one, unnamed."""
        settings = self.settings
        if not isinstance(entry, dict):
            is_probability = isinstance(entry, list) or not settings.probabilities
            return (None, entry) if is_probability else (entry, None)
        label, shares = value_at(entry, settings.class_), value_at(entry, settings.probabilities)
        if label is ABSENT and shares is ABSENT:
            names = f"{settings.class_!r} nor {settings.probabilities!r}"
            raise ServiceStopped(f"gave a prediction with neither {names}")
        return None if label is ABSENT else label, None if shares is ABSENT else shares

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: n for n, name in enumerate(self.codec.schema.classes)}

    def _position(self, label: Any) -> int:
        if label is None:
            return REFUSED
        if (position := self._positions.get(class_name(label))) is None:
            raise ServiceStopped(f"decided a class other than {listed(self._positions)}")
        return position

    def _probabilities(self, given: list[Any]) -> np.ndarray:
        """Read probabilities given by class name, in class order, or as one binary score."""
        classes = self.codec.schema.classes
        try:
            rows = [[each[c] for c in classes] if type(each) is dict else each for each in given]
            shares = np.array(rows, float).reshape(len(given), -1)
        except (KeyError, TypeError, ValueError):
            shares = np.empty((0, 0))
        if shares.shape[1] == 1 and len(classes) == 2:
            named = self.rule.class_
            is_first = named is not None and class_position(named, classes) == 0
            shares = np.hstack([1 - shares, shares])[:, :: -1 if is_first else 1]
        if shares.shape[1] != len(classes) or not ((shares >= 0) & (shares <= 1)).all():
            raise ServiceStopped(f"gave no probability from 0 to 1 for each of {listed(classes)}")
        return shares


class OtherFields:
    """The other fields of one call's counterfactuals, in the order in which they are added."""

    def __init__(self, settings: Endpoint, codec: JsonCodec) -> None:
        self._codec, self._instance = codec, settings.instance
        scores = {_place(each) for each in (settings.class_, settings.probabilities) if each}
        instance = _place(settings.instance)
        self._read_in_object = scores | {(*instance, name) for name in codec.names}
        self._read_in_list = scores | {instance}
        self._read_in_explanation = {_place(settings.counterfactuals)}
        if settings.predictions == settings.explanations:
            self._read_in_explanation |= scores
        self._columns: dict[str, None] = {}
        self._rows: list[dict[str, Any]] = []

    def add(self, explanation: Any, query: Cells, found: list[tuple[Cells, Any]]) -> None:
        """Add a row for each counterfactual in `found`, which has their values and entries."""
        if not found:
            return
        shared = self._cells(explanation, "explanation", self._read_in_explanation)
        for cells, entry in found:
            is_object = isinstance(value_at(entry, self._instance), dict)
            read = self._read_in_object if is_object else self._read_in_list
            if value_at(entry, "changed") == self._codec.changed(query, cells):
                # `counterleak serve` sends this list, which only repeats what the values show.
                read = read | {("changed",)}
            own = self._cells(entry, "", read)
            both = {name: _joined([own[name], shared[name]]) for name in own.keys() & shared.keys()}
            self._rows.append(own | shared | both)

    def frame(self, index: pd.Index) -> pd.DataFrame | None:
        """Return the table, or None if the endpoint sent no other field."""
        return pd.DataFrame(self._rows, index) if self._columns else None

    def _cells(self, content: Any, prefix: str, read: Collection[Place]) -> dict[str, Any]:
        values: dict[str, list[Any]] = defaultdict(list)
        lists = set()
        for name, value, is_listed in _scalars(content, prefix, read):
            if name in self._columns or len(self._columns) < MAX_COLUMNS:
                self._columns[name] = None
                values[name].append(value)
            else:
                values[OVERFLOW] += [name.rpartition(".")[2], value]
            if is_listed and name in values:
                lists.add(name)
        return {
            name: each[0] if len(each) == 1 and name not in lists and _is_exact(each[0])
            else _joined(each)
            for name, each in values.items()
        }  # fmt: skip


def _scalars(content: Any, prefix: str, read: Collection[Place]) -> Iterator[tuple[str, Any, bool]]:
    """Yield each value outside the places `read`, with its name and whether it is in a list."""
    depth = max(map(len, read))
    # A stack, because JSON may be nested more deeply than Python can recurse.
    waiting: list[tuple[Any, Place, str, bool]] = [(content, (), prefix, False)]
    while waiting:
        value, place, name, is_listed = waiting.pop()
        if value is None or place in read:
            continue
        if isinstance(value, dict):
            for key, item in reversed(value.items()):
                if (inner := (*place, key)[: depth + 1]) not in read:
                    dotted = f"{name}.{key}" if name else key
                    waiting.append((item, inner, dotted[-MAX_NAME:], is_listed))
        elif isinstance(value, list):
            for n in reversed(range(len(value))):
                waiting.append((value[n], (*place, str(n))[: depth + 1], name, True))
        else:
            yield name or "value", value, is_listed


def _place(dotted: str) -> Place:
    return tuple(dotted.split(".")) if dotted else ()


def _is_exact(value: Any) -> bool:
    """Return whether a column of floats would keep the value exactly, unlike a long ID."""
    return isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)


def _joined(values: list[Any]) -> str:
    return " ".join(map(str, values[:MAX_TEXT]))[:MAX_TEXT]
