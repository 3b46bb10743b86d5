"""A new attack takes one function or class and one line in a table, as docs/architecture.md says.

The tables are read on import, so the attacks are added in a fresh interpreter.
"""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
from dataclasses import dataclass

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from counterleak.attacks import extraction, membership
from counterleak.attacks.extraction.published import random_queries
from counterleak.attacks.extraction.query_log import query_service


def score(outsider, targets, rng):
    return targets.rows.income.isin(outsider.released.income)


@dataclass(frozen=True)
class Tree(extraction.Attack):
    name = "tree"

    depth: int = 3

    def copy(self, outsider, budgets, repeats, rng):
        batches = [random_queries(outsider, max(budgets), rng) for _ in range(repeats)]
        for explanations in (False, True):
            for log in query_service(outsider.service, outsider.outline, batches, explanations):
                for calls in budgets:
                    seen = log.within(calls)
                    tree = DecisionTreeClassifier(max_depth=self.depth, random_state=0)
                    tree.fit(seen.values, seen.classes)
                    yield extraction.Surrogate(self.spec, explanations, calls, tree.predict)


membership.ATTACKS += (membership.Attack("same_income", "released", score),)
extraction.ATTACKS["tree"] = Tree

import counterleak

counterleak.audit(
    "logistic",
    pd.read_csv("train.csv"),
    target="outcome",
    explainer="dice-kdtree",
    max_targets=100,
    checks=["membership", "extraction"],
    extraction_attacks="tree:depth=6",
).save("out")
"""


@pytest.fixture(scope="module")
def report(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("added")
    train.to_csv(folder / "train.csv", index=False)
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=folder, check=True)
    out = folder / "out"
    return json.loads((out / "report.json").read_text()), (out / "report.html").read_text()


def test_an_added_membership_attack_is_tested_and_reported(report):
    content, page = report
    [added] = [each for each in content["membership"]["attacks"] if each["name"] == "same_income"]
    assert added["auc"]["value"] > 0.55
    assert 0 < added["p_value"] <= 1
    assert "same_income" in page


def test_an_added_extraction_attack_is_configured_and_reported(report):
    content, page = report
    curves = content["extraction"]["curves"]
    assert {point["attack"] for point in curves} == {"tree:depth=6"}
    assert {point["explanations"] for point in curves} == {False, True}
    assert max(point["balanced_agreement"]["value"] for point in curves) > 0.7
    assert "tree:depth=6" in page
