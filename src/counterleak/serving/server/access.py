"""Check who may call the server, and count the calls that each caller has made."""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from counterleak.core.errors import InputError
from counterleak.serving.codec import is_loopback

FORMAT = 1
MIN_KEY_LENGTH = 16
# The one account that everybody shares where there are no keys.
ANYONE = ""


class Keys:
    """The API keys. An account is the hash of its key, so the file of call counts holds no key."""

    def __init__(self, keys: Iterable[str], host: str) -> None:
        keys = list(keys)
        if not keys and not is_loopback(host):
            raise InputError(
                f"Serving on {host!r} needs API keys; give --keys, or set COUNTERLEAK_API_KEYS."
            )
        if any(len(key) < MIN_KEY_LENGTH or not key.isascii() for key in keys):
            raise InputError(f"Each API key must have {MIN_KEY_LENGTH} ASCII characters or more.")
        self._accounts = frozenset(map(_digest, keys))

    def __len__(self) -> int:
        return len(self._accounts)

    def account(self, key: str) -> str | None:
        """Return the account that `key` belongs to, or None if the key is unknown."""
        if not self._accounts:
            return ANYONE
        return digest if (digest := _digest(key)) in self._accounts else None


class QuotaStore:
    """A count of each account's calls, which is written to disk before they are answered."""

    def __init__(self, path: Path, calls: int) -> None:
        self.calls = calls
        try:
            self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
            if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                self.close()
                raise InputError(f"{path} has format {version}; upgrade counterleak to use it.")
            self._db.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                CREATE TABLE IF NOT EXISTS spent (account TEXT PRIMARY KEY, calls INTEGER NOT NULL);
                PRAGMA user_version = {FORMAT};"""
            )
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot keep the call budgets in {path} ({error}); change --calls-file."
            ) from None

    def charge(self, charges: Sequence[tuple[str, int]]) -> list[bool]:
        """Charge each account its calls if they all fit its budget, and return whether they did."""
        # SQLite does the check and the sum in one step, so one host's servers can share a file.
        statement = """INSERT INTO spent SELECT :account, :calls WHERE :calls <= :most
            ON CONFLICT (account) DO UPDATE SET calls = calls + :calls
            WHERE calls + :calls <= :most"""
        with self._db:
            return [
                self._db.execute(
                    statement, {"account": account, "calls": calls, "most": self.calls}
                ).rowcount
                == 1
                for account, calls in charges
            ]

    def close(self) -> None:
        self._db.close()


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
