"""A record, in the working folder, of every private fit that was started."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import ValidationError

from counterleak.core.decision import Settings
from counterleak.core.errors import InputError
from counterleak.core.files import accessing, write_together
from counterleak.privacy.accounting import Spends
from counterleak.privacy.results import Spend

NAME = "counterleak-ledger.json"


class Entry(Settings):
    """One private fit, and what it spent."""

    day: date
    what: str
    # Tables are told apart by their features. A hash of the rows would not be private.
    features: tuple[str, ...]
    spends: Spends


class Ledger(Settings):
    """The content of the ledger file."""

    format: Literal[1] = 1
    fits: tuple[Entry, ...] = ()

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
        """Read the folder's ledger, or return an empty one if it has none."""
        path = folder / NAME
        try:
            with accessing(path):
                return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            raise InputError(
                f"{path} is damaged or in a newer format, so the budget spent is unknown; "
                "restore it, or move it away to start a new count."
            ) from None

    def about(self, features: Iterable[Hashable]) -> list[Entry]:
        """Return the fits on tables that share one of these features, and so may share people."""
        names = set(map(str, features))
        return [entry for entry in self.fits if names & set(entry.features)]


def record(
    folder: Path, what: str, features: Iterable[Hashable], spends: tuple[Spend, ...]
) -> Entry:
    """Add a fit to the folder's ledger, and return its entry."""
    entry = Entry(
        day=datetime.now(UTC).date(), what=what, features=tuple(map(str, features)), spends=spends
    )
    with _editing(folder) as fits:
        fits.append(entry)
    return entry


def settle(folder: Path, entry: Entry, spends: tuple[Spend, ...]) -> None:
    """Replace what was recorded before a fit with what the fit has spent."""
    with _editing(folder) as fits:
        if entry in fits:
            del fits[len(fits) - 1 - fits[::-1].index(entry)]
        fits.append(entry.model_copy(update={"spends": spends}))


@contextmanager
def _editing(folder: Path) -> Iterator[list[Entry]]:
    # Two fits at once must not each write the list without the other.
    with accessing(folder, "write to"), FileLock(folder / f".{NAME}.lock"):
        fits = list(Ledger.read(folder).fits)
        yield fits
        write_together(folder, {NAME: Ledger(fits=tuple(fits)).model_dump_json(indent=1) + "\n"})
