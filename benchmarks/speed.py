"""Run every benchmark of speed, each in a fresh process.

python benchmarks/speed.py DATA_DIR [features] [scale] [kernels] [whole_audit] [server]
"""

import subprocess
import sys
from pathlib import Path

from common import parse_parts, sized

READS_TABLES = {
    "features": True,
    "scale": False,
    "kernels": False,
    "whole_audit": True,
    "server": True,
}

if __name__ == "__main__":
    folder, parts = parse_parts(__doc__, READS_TABLES)
    for part in parts:
        print(f"\n## {part}\n", flush=True)
        arguments = sized([folder] * READS_TABLES[part], ["--tiny"])
        script = Path(__file__).with_name(f"{part}.py")
        subprocess.run([sys.executable, script, *arguments], check=True)
