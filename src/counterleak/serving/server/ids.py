"""Repeat a request's IDs in its reply, so that the caller can match answers to people."""

from collections.abc import Set
from functools import lru_cache
from itertools import islice
from typing import Any

from counterleak.tables.identifiers import is_named_id, words_of

# These bound the work that one request can cause.
_MOST_FIELDS = 200
_LONGEST_NAME = 100


def pass_ids_through(
    request: dict[str, Any],
    instances: list[Any],
    reply: dict[str, list[dict[str, Any]]],
    features: Set[str],
    person: str | None,
) -> dict[str, Any]:
    """Return the reply with the request's `id`, and each instance's IDs in its own entries."""
    others = {
        name: None
        for instance in instances
        if type(instance) is dict and len(instance) > len(features)
        for name in instance
        if name not in features and len(name) <= _LONGEST_NAME
    }
    if names := [name for name in islice(others, _MOST_FIELDS) if name == person or _is_id(name)]:
        ids = [_ids(instance, names) for instance in instances]
        reply = {
            key: [own | entry for own, entry in zip(ids, entries, strict=True)]
            for key, entries in reply.items()
        }
    return _ids(request, ["id"]) | reply


@lru_cache(1_024)
def _is_id(name: str) -> bool:
    return is_named_id(words_of(name), distinct=1, count=1)


def _ids(content: Any, names: list[str]) -> dict[str, Any]:
    """Return the named fields that hold text, or a number that was parsed without loss."""
    if type(content) is not dict:
        return {}
    return {
        name: value
        for name in names
        if type(value := content.get(name)) in (str, int)
        or (type(value) is float and abs(value) < 2**53)
    }
