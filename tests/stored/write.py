"""Write one file of each kind that counterleak stores, and the answers that go with them.

Run it in an empty folder whenever a format changes. `format-1` was written by commit 99a26b8, and
must never be written again: its purpose is to show that old files still open.
"""

import json
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[1]))

from servers import client, instances, serving
from stored.applicants import make_applicants, score

import counterleak

KEYS = "stored-key-number-one", "stored-key-number-two"
SETTINGS = """
[decision]
class = "approved"
threshold = 0.6
favourable = "approved"

[constraints]
increase_only = ["age"]
ranges = { income = [0, 85] }

[limits]
max_auc = 0.6
min_validity = 0.9
"""
SAVED = {
    "private-nice": (score, "private-nice"),
    "countergan-dp": (score, "countergan-dp:steps=100"),
    "dp-mlp": ("dp-mlp", "private-nice"),
}


def main():
    train, queries = make_applicants(4_000, 0), make_applicants(12, 1)
    queries.drop(columns="outcome").to_csv("queries.csv", index=False)
    columns = counterleak.init(train, target="outcome").partition("[decision]")[0]
    Path("config.toml").write_text(columns + SETTINGS)
    parsed = counterleak.Config.parse(tomllib.loads(Path("config.toml").read_text()))
    Path("config.json").write_text(parsed.model_dump_json(indent=1, exclude_unset=True))
    given = {"target": "outcome", "config": "config.toml"}
    for name, (model, explainer) in SAVED.items():
        counterleak.fit(model, train, explainer=explainer, save=f"{name}.json", **given)
        model = None if name == "dp-mlp" else model
        result = counterleak.explain(model, None, "queries.csv", explainer=f"{name}.json")
        result.save(f"{name}-answers.csv")

    result = counterleak.explain(score, train, "queries.csv", explainer="dice-kdtree", **given)
    for suffix in ("csv", "json", "parquet", "xlsx"):
        result.save(f"explanations.{suffix}")

    with TemporaryDirectory() as folder:
        options = {"explainer": "private-nice.json", "max_targets": 40, **given}
        options["extraction_attacks"] = "adaptive"
        counterleak.audit(score, train, make_applicants(400, 2), **options).save(folder)
        report = json.loads(Path(folder, "report.json").read_text())
        Path("report.json").write_text(json.dumps(report))

    line = "--explainer dp-mlp.json --policy budget:calls=10"
    with serving(".", line, COUNTERLEAK_API_KEYS=",".join(KEYS)) as server, client() as http:
        for key, count in zip(KEYS, (7, 2), strict=True):
            body, headers = {"instances": instances(queries[:count])}, {"X-API-Key": key}
            http.post(f"{server.url}:predict", json=body, headers=headers).raise_for_status()
        server.process.terminate()
        server.process.wait()


if __name__ == "__main__":
    main()
