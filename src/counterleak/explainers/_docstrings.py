"""Complete a class's numpydoc docstring with the parameters and attributes that it inherits."""

import re
from inspect import cleandoc

_HEADING = re.compile(r"\n*^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
# An entry is a line that starts with a name, and the indented or blank lines below it.
_ENTRY = re.compile(r"^((\w+).*(?:\n+ .*)*)", re.MULTILINE)


def inherit_sections(cls: type) -> str:
    """Return the docstring of `cls`, with its own entries followed by those of its bases."""
    summary, *parts = _HEADING.split(cleandoc(cls.__doc__ or ""))
    entries: dict[str, dict[str, str]] = {"Parameters": {}, "Attributes": {}}
    for base in reversed(cls.__mro__):
        _, *inherited = _HEADING.split(cleandoc(base.__doc__ or ""))
        for title, text in zip(inherited[::2], inherited[1::2], strict=True):
            if (known := entries.get(title)) is not None:
                found = {name: entry for entry, name in _ENTRY.findall(text)}
                new = {name: entry for name, entry in found.items() if name not in known}
                entries[title] = new | known | found
    merged = {title: "\n".join(each.values()) for title, each in entries.items() if each}
    sections = merged | dict(zip(parts[::2], parts[1::2], strict=True)) | merged
    blocks = (f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items())
    return "\n\n".join([summary, *blocks])
