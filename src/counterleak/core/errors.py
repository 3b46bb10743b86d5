"""Define the error that users see for bad input, and helpers to word it."""

import difflib
import re
from collections.abc import Iterable

_MOST_LISTED = 8


class InputError(ValueError):
    """The error that counterleak raises for bad input.

    The message is one sentence that names the cause and what to change. It holds no training value,
    so it is safe to log.

    Examples
    --------
    >>> import counterleak
    >>> issubclass(counterleak.InputError, ValueError)
    True
    """


def listed(names: Iterable[object]) -> str:
    """Quote the first few names."""
    quoted = [repr(str(name)) for name in names]
    extra = len(quoted) - _MOST_LISTED
    return ", ".join(quoted[:_MOST_LISTED]) + (f" and {extra} more" if extra > 0 else "")


def unknown(
    what: str, name: object, known: Iterable[object], where: str = "", otherwise: str = ""
) -> InputError:
    """Build the error for an unknown name. It suggests a close one, `otherwise` or all of them."""
    choices = [str(choice) for choice in known]
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.75)
    otherwise = otherwise or f"choose from {listed(choices)}."
    hint = f"did you mean {folded[close[0]]!r}?" if close else otherwise
    place = f" in {where}" if where else ""
    return InputError(f"There is no {what} {str(name)!r}{place}; {hint}")


def first_line(error: BaseException) -> str:
    """Describe an error that cannot quote any data, by its type and its first line."""
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def redacted(error: BaseException) -> str:
    """Describe another library's error, cut off where it might start to quote the data."""
    words = re.split(r"""[\n:'"\[({=]|\d|\.\s""", str(error), maxsplit=1)[0].strip(" .,-")
    return f"{type(error).__name__}: {words}" if words else type(error).__name__
