"""Read an endpoint's JSON answers. Anything unexpected stops the audit, and is never guessed at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from counterleak.config import Endpoint
from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import class_name, class_position
from counterleak.core.service import REFUSED, Predictions, ServiceStopped
from counterleak.serving.codec import Cells, JsonCodec

ABSENT = object()


def dig(content: Any, place: str) -> Any:
    for key in place.split(".") if place else ():
        if isinstance(content, list) and key.isdecimal() and int(key) < len(content):
            content = content[int(key)]
        elif isinstance(content, dict) and key in content:
            content = content[key]
        else:
            return ABSENT
    return content


@dataclass(frozen=True, eq=False, repr=False)
class Reader:
    settings: Endpoint
    codec: JsonCodec
    # For a service that tells probabilities and no class.
    rule: Decision

    def entries(self, answer: Any, place: str, count: int) -> list[Any]:
        if (found := dig(answer, place)) is ABSENT:
            raise ServiceStopped(f"gave an answer with no {place!r}")
        found = [found] if self.settings.rows == "single" else found
        if not isinstance(found, list) or len(found) != count:
            size = f"{len(found):,} entries" if isinstance(found, list) else "no list"
            raise ServiceStopped(f"answered {count:,} rows with {size} in {place!r}")
        return found

    def is_scored(self, entry: Any) -> bool:
        places = self.settings.class_, self.settings.probabilities
        return any(place and dig(entry, place) is not ABSENT for place in places)

    def predictions(self, entries: Sequence[Any]) -> Predictions:
        classes = self.codec.schema.classes
        parts = [self._parts(entry) for entry in entries]
        decided = np.array([self._position(label) for label, _ in parts], int)
        told = np.array([shares is not None for _, shares in parts], bool)
        probabilities = np.vstack([np.eye(len(classes)), np.full(len(classes), np.nan)])[decided]
        if told.any():
            probabilities[told] = self._shares([each for _, each in parts if each is not None])
        undecided = told & (decided == REFUSED)
        decided[undecided] = self.rule.apply(probabilities[undecided], classes)
        return Predictions(decided, probabilities)

    def counterfactuals(self, explanation: Any, query: Cells) -> list[tuple[Cells, Any]]:
        """Each one's values, and its entry. It need only name the features that it changes."""
        settings, codec = self.settings, self.codec
        found = None if explanation is None else dig(explanation, settings.counterfactuals)
        if found is ABSENT:
            raise ServiceStopped(f"gave an explanation with no {settings.counterfactuals!r}")
        rows = []
        for entry in [] if found is None else found if isinstance(found, list) else [found]:
            row = dig(entry, settings.instance)
            if isinstance(row, dict) and not row.keys().isdisjoint(codec.names):
                row = codec.named(query) | row
            try:
                rows.append((codec.cells(row), entry))
            except InputError as error:
                where = f"whose {settings.instance!r}" if settings.instance else "that"
                raise ServiceStopped(f"gave a counterfactual {where} {error}") from None
        return rows

    def _parts(self, entry: Any) -> tuple[Any, Any]:
        """The class and the probabilities. KServe's own runtimes give one or the other, bare."""
        settings = self.settings
        if not isinstance(entry, dict):
            is_share = isinstance(entry, list) or not settings.probabilities
            return (None, entry) if is_share else (entry, None)
        label, shares = dig(entry, settings.class_), dig(entry, settings.probabilities)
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

    def _shares(self, told: list[Any]) -> np.ndarray:
        """By class name, or in the order of the classes, or one number for one of two classes."""
        classes = self.codec.schema.classes
        try:
            rows = [[each[c] for c in classes] if type(each) is dict else each for each in told]
            shares = np.array(rows, float).reshape(len(told), -1)
        except (KeyError, TypeError, ValueError):
            shares = np.empty((0, 0))
        if shares.shape[1] == 1 and len(classes) == 2:
            named = self.rule.class_
            is_first = named is not None and class_position(named, classes) == 0
            shares = np.hstack([1 - shares, shares])[:, :: -1 if is_first else 1]
        if shares.shape[1] != len(classes) or not ((shares >= 0) & (shares <= 1)).all():
            raise ServiceStopped(f"gave no probability from 0 to 1 for each of {listed(classes)}")
        return shares
