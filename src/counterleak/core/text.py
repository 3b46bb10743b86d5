"""Keep users' text from acting where it is shown."""

import re

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula, with an apostrophe in front."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell if _NUMBER.fullmatch(cell.strip()) else f"'{cell}"
    return cell


def printable(text: str) -> str:
    """Users' names and labels may hold line breaks and escape codes, which must not act."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
