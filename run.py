"""Set up a virtual environment from the lock file, then run the tests or counterleak in it.

python run.py demo
python run.py test [pytest options]
python run.py test -m "not slow"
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
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def set_up() -> None:
    """Build the environment, unless it was already built here from the same files."""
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


def run_tests(options: list[str]) -> int:
    """Run pytest with one single-threaded worker on each core. A later `-n` overrides that."""
    command = [PYTHON, "-m", "pytest", "-n", "auto", "--dist", "loadfile", *options]
    return subprocess.call(command, cwd=ROOT, env=dict.fromkeys(THREAD_LIMITS, "1") | os.environ)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything is installed)
        sys.exit("counterleak needs Python 3.11 or later.")
    set_up()
    if arguments[:1] == ["test"]:
        return run_tests(arguments[1:])
    return subprocess.call([PYTHON, "-m", "counterleak", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
