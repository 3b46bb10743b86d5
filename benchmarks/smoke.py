"""Run the benchmarks with `--tiny` in one process, to check that they still work.

python benchmarks/smoke.py [NAME ...]
"""

import sys
import time
from importlib import import_module
from pathlib import Path

NOT_BENCHMARKS = {"catalogue", "common", "smoke", "speed"}


def main():
    found = {path.stem for path in Path(__file__).parent.glob("*.py")} - NOT_BENCHMARKS
    names, sys.argv[1:] = sys.argv[1:] or sorted(found), ["--tiny"]
    for name in names:
        start = time.perf_counter()
        print(f"\n## {name}\n", flush=True)
        import_module(name).main()
        print(f"\n{name} took {time.perf_counter() - start:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
