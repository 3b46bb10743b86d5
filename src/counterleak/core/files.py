"""Hash inputs, and write outputs whole or not at all."""

import hashlib
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from counterleak.core.errors import InputError


@contextmanager
def accessing(path: Path, verb: str = "read") -> Iterator[None]:
    """Turn an error of the operating system into an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {verb} {path}: {error.strerror or error}.") from error


def sha256(path: Path) -> str:
    """Return the SHA-256 digest of a file, in hexadecimal."""
    with accessing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(folder: Path) -> None:
    """Fail before a long run if its results could not be saved. Creates nothing."""
    with accessing(folder, "write to"):
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: Permission denied.")


def write_together(folder: Path, texts: Mapping[str, str | bytes]) -> None:
    """Replace the named files in `folder`, but only once every one has been written in full."""
    drafts = {name: folder / f".{name}.{secrets.token_hex(4)}.tmp" for name in texts}
    if taken := [name for name in texts if (folder / name).is_dir()]:
        raise InputError(f"Cannot write to {folder}: {taken[0]} there is a folder.")
    with accessing(folder, "write to"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, draft in drafts.items():
                if isinstance(content := texts[name], bytes):
                    draft.write_bytes(content)
                else:
                    draft.write_text(content, encoding="utf-8")
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
