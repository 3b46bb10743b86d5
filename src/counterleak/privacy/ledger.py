"""A record, in the working folder, of every private fit whose result was kept."""

from collections.abc import Hashable, Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import ValidationError

from counterleak.core.decision import Settings
from counterleak.core.errors import InputError
from counterleak.core.files import accessing, write_together
from counterleak.core.results.privacy import Spend

NAME = "counterleak-ledger.json"


class Entry(Settings):
    day: date
    what: str
    # Tables are told apart by their features. A hash of the rows would not be private.
    features: tuple[str, ...]
    spends: tuple[Spend, ...]


class Ledger(Settings):
    format: Literal[1] = 1
    fits: tuple[Entry, ...] = ()

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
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
        """The fits on tables that share a feature with these, and so may share people."""
        names = set(map(str, features))
        return [entry for entry in self.fits if names & set(entry.features)]


def record(
    folder: Path, what: str, features: Iterable[Hashable], spends: tuple[Spend, ...]
) -> Ledger:
    entry = Entry(
        day=datetime.now(UTC).date(), what=what, features=tuple(map(str, features)), spends=spends
    )
    # Two fits at once must not each write the list without the other.
    with accessing(folder, "write to"), FileLock(folder / f".{NAME}.lock"):
        ledger = Ledger(fits=(*Ledger.read(folder).fits, entry))
        write_together(folder, {NAME: ledger.model_dump_json(indent=1) + "\n"})
    return ledger
