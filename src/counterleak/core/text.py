"""Decode users' text, and escape it for spreadsheets and terminals."""

import re
from pathlib import Path

from counterleak.core.errors import InputError

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# A spreadsheet that is set to semicolons or tabs starts a new cell after either.
_FORMULA = re.compile(r"(^(?=[\t\r])|(?:^|[;\t])(?=(?:[^\S\t]|\")*[-=+@\uff1d\uff0b\uff0d\uff20]))")


def decoded(content: bytes, encoding: str | None, path: Path) -> str:
    """Decode `content` as Unicode if it is that, and otherwise as `encoding`.

    A code page is never guessed, because a table has too few words to tell them apart.
    """
    # Imported here, because the command line's help needs this module.
    import chardet

    given = encoding or "utf-8"
    try:
        found = chardet.detect(
            content,
            max_bytes=len(content) + 1,
            include_encodings=[*_UNICODE, given],
            no_match_encoding=given,
        )
    except ValueError:
        raise InputError(f"There is no encoding {given!r}; name one such as cp1252.") from None
    try:
        text = content.decode(found["encoding"] or given).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'Unicode'} text; save it as UTF-8, or name its code page "
            "with --encoding, such as cp1252 for Western Windows."
        ) from None
    # One row in a code page must not garble the UTF-8 of all the others.
    if encoding and not content.isascii():
        as_utf8 = content.decode(errors="replace")
        broken = as_utf8.count("\ufffd") - text.count("\ufffd")
        non_ascii = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
        if 0 < broken < non_ascii - broken:
            raise InputError(f"{path} mixes UTF-8 with another encoding; save all of it as UTF-8.")
    return text


def escape_formulas(cell: object) -> object:
    """Escape text with an apostrophe wherever a spreadsheet would start a formula."""
    if isinstance(cell, str) and not _NUMBER.fullmatch(cell.strip()):
        return _FORMULA.sub(r"\1'", cell)
    return cell


def printable(text: str) -> str:
    """Escape line breaks and control codes, so that a terminal shows them as text."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
