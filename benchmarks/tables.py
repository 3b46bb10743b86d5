"""The default audit of each table through the command line: its power and its wall time.

python benchmarks/tables.py DATA_DIR
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

# For each table, the columns that are not features. The last column is the target.
TABLES = {
    "heloc": [],
    "acs_income": [],
    "adult": ["fnlwgt", "education-num"],
    "compas": [],
    "gmsc": [],
    "gmsc_raw": [],
    "credit_fraud": [],
    "california_housing": ["MedHouseVal"],
}


def load(folder, name):
    return pd.read_csv(Path(folder) / f"{name}.csv.gz").drop(columns=TABLES[name])


def audit(folder, name, explainer):
    *features, target = load(folder, name).columns
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "counterleak", "audit", Path(folder) / f"{name}.csv.gz"]
        command += ["--target", target, "--features", ",".join(features)]
        start = time.perf_counter()
        subprocess.run([*command, "--explainer", explainer, "--out", out], capture_output=True)
        seconds = time.perf_counter() - start
        return json.loads((Path(out) / "report.json").read_text()), seconds


def main(folder):
    print(
        "| table | explainer | verdict | AUC | TPR at 1% FPR | best no-box AUC "
        "| predictions per target | `adaptive` at 100 calls, with / without | seconds |\n"
        "|---|---|---|--:|--:|--:|--:|--:|--:|"
    )
    for explainer in ("nice", "dice-kdtree"):
        for name in TABLES if explainer == "nice" else list(TABLES)[:3]:
            report, seconds = audit(folder, name, explainer)
            found = report["membership"]
            attacks = {attack["name"]: attack for attack in found["attacks"]}
            no_box = max(a["auc"]["value"] for a in attacks.values() if a["access"] == "released")
            calls = attacks["probe"]["calls"]["predict"] / (2 * found["sampling"]["members"])
            copied = {
                point["explanations"]: point["balanced_agreement"]["value"]
                for point in report["extraction"]["curves"]
                if (point["attack"], point["outsider"], point["calls"])
                == ("adaptive", "schema", 100)
            }
            auc, tpr = (found["headline"][key]["value"] for key in ("auc", "tpr_at_1pct_fpr"))
            print(
                f"| {name} | {explainer} | {found['verdict']} | {auc:.3f} | {tpr:.2f} "
                f"| {no_box:.3f} | {calls:.0f} | {copied[True]:.2f} / {copied[False]:.2f} "
                f"| {seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])
