"""Measure the power and CPU time of each table's default audit, through the command line.

python benchmarks/tables.py DATA_DIR
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import (
    TABLES,
    cases,
    load,
    make_parser,
    print_header,
    print_row,
    sized,
    timed,
)


def child_seconds():
    return os.times().children_user + os.times().children_system


def audit(table, explainer):
    with tempfile.TemporaryDirectory() as out:
        path, (*features, target) = Path(out) / "table.csv.gz", table.columns
        table.to_csv(path, index=False)
        command = [sys.executable, "-m", "counterleak", "audit", path, "--out", out]
        command += ["--target", target, "--features", ",".join(features), "--explainer", explainer]
        command += sized([], ["--max-targets", "40", "--extraction-attack", "adaptive"])
        seconds, done = timed(subprocess.run, command, capture_output=True, clock=child_seconds)
        assert done.returncode in (0, 3, 4), done.stderr
        return json.loads((Path(out) / "report.json").read_text()), seconds


def main():
    folder = make_parser(__doc__).parse_args().data
    figures = ["AUC", "TPR at 1% FPR", "best no-box AUC", "predictions per target"]
    figures += ["`adaptive` at 100 calls, with / without", "CPU seconds"]
    print_header(["table", "explainer", "verdict"], figures)
    for explainer in cases(["nice", "dice-kdtree"]):
        for name in cases(TABLES if explainer == "nice" else list(TABLES)[:3]):
            report, seconds = audit(load(folder, name), explainer)
            found = report["membership"]
            attacks = {attack["name"]: attack for attack in found["attacks"]}
            no_box = max(a["auc"]["value"] for a in attacks.values() if a["access"] == "released")
            calls = attacks["probe"]["calls"]["predict"] / (2 * found["sampling"]["members"])
            agreement = {
                point["explanations"]: point["balanced_agreement"]["value"]
                for point in report["extraction"]["curves"]
                if (point["attack"], point["outsider"], point["calls"])
                == ("adaptive", "schema", 100)
            }
            auc, tpr = (found["headline"][key]["value"] for key in ("auc", "tpr_at_1pct_fpr"))
            print_row(
                name,
                explainer,
                found["verdict"],
                f"{auc:.3f}",
                f"{tpr:.2f}",
                f"{no_box:.3f}",
                f"{calls:.0f}",
                f"{agreement[True]:.2f} / {agreement[False]:.2f}",
                f"{seconds:.1f}",
            )


if __name__ == "__main__":
    main()
