"""The one error that users are expected to see, and helpers to word it."""

import difflib
import re
from collections.abc import Iterable

_MOST_LISTED = 8


class InputError(ValueError):
    """Bad input. The message is one sentence with the cause, and holds no training value."""


def listed(names: Iterable[object]) -> str:
    """Quote the first few names."""
    quoted = [repr(str(name)) for name in names]
    extra = len(quoted) - _MOST_LISTED
    return ", ".join(quoted[:_MOST_LISTED]) + (f" and {extra} more" if extra > 0 else "")


def unknown(
    what: str, name: object, known: Iterable[object], where: str = "", otherwise: str = ""
) -> InputError:
    """The error for a name that is not among the known ones. `otherwise` replaces their list."""
    choices = [str(choice) for choice in known]
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.75)
    otherwise = otherwise or f"choose from {listed(choices)}."
    hint = f"did you mean {folded[close[0]]!r}?" if close else otherwise
    place = f" in {where}" if where else ""
    return InputError(f"There is no {what} {str(name)!r}{place}; {hint}")


def redacted(error: BaseException) -> str:
    """Another library's complaint, cut off where it might start to quote the data."""
    words = re.split(r"""[\n:'"\[({=]|\d|\.\s""", str(error), maxsplit=1)[0].strip(" .,-")
    return f"{type(error).__name__}: {words}" if words else type(error).__name__
