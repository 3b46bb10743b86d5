"""Every benchmark of speed, one after another.

python benchmarks/speed.py DATA_DIR [features] [scale] [kernels] [whole_audit] [server]
"""

import subprocess
import sys
from pathlib import Path

PARTS = ("features", "scale", "kernels", "whole_audit", "server")

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        print(f"\n## {part}\n", flush=True)
        script = Path(__file__).with_name(f"{part}.py")
        subprocess.run([sys.executable, script, sys.argv[1]], check=True)
