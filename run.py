"""Set up a virtual environment from the lock file, then run the tests or counterleak in it.

python run.py demo
python run.py test [pytest options]
python run.py audit TRAIN --target COL
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up() -> None:
    """Does nothing if the environment was built from the same files in the same place."""
    lock, stamp = ROOT / "requirements.lock", VENV / "installed-from"
    sources = lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    fingerprint = hashlib.sha256(sources).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == fingerprint:
        return
    print(f"Installing into {VENV}. This takes a minute or two, once.", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    for arguments in (["--requirement", lock], ["--no-deps", "--editable", ROOT]):
        command = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}The installation failed; see pip's output above.")
    stamp.write_text(fingerprint)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything is installed)
        sys.exit("counterleak needs Python 3.11 or later.")
    set_up()
    if arguments[:1] == ["test"]:
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "counterleak", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
