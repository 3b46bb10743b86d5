"""Policies that are added as docs/architecture.md says work through `--policy`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from people import features
from typer.testing import CliRunner

from counterleak import Decision
from counterleak.cli import app
from counterleak.explainers import Nice
from counterleak.models.wrapping import wrap
from counterleak.serving.policies import POLICIES, Policy, Shaping, build_service


@dataclass(frozen=True)
class Capped(Policy):
    name = "capped"

    most: float = 0.9

    def apply(self, service, secret):
        return CappedService(service, self.most)


@dataclass(frozen=True)
class CappedService:
    service: object
    most: float

    def predict(self, rows):
        return self.capped(self.service.predict(rows))

    def explain(self, rows):
        answers = self.service.explain(rows)
        return replace(
            answers,
            predictions=self.capped(answers.predictions),
            counterfactual_predictions=self.capped(answers.counterfactual_predictions),
        )

    def capped(self, predictions):
        probabilities = predictions.probabilities.clip(1 - self.most, self.most)
        return replace(predictions, probabilities=probabilities)


@dataclass(frozen=True)
class MinimumAge(Shaping):
    name = "minimum-age"

    years: int = 18

    def around(self, propose, training):
        age = training.profile.schema.columns.index("age")

        def shaped(queries):
            served = np.flatnonzero(queries.values[:, age] >= self.years)
            candidates, owner = propose(queries.take(served))
            return candidates, served[owner]

        return shaped


@pytest.fixture
def explain(tmp_path, monkeypatch, train, holdout):
    monkeypatch.chdir(tmp_path)
    for policy in (Capped, MinimumAge):
        monkeypatch.setitem(POLICIES, policy.name, policy)
    train[:300].to_csv("train.csv", index=False)
    holdout[:40].to_csv("queries.csv", index=False)

    def run(*specs):
        line = "explain train.csv --target outcome --queries queries.csv --explainer nice"
        line += " --fit logistic --out found.csv"
        options = [word for spec in specs for word in ("--policy", spec)]
        result = CliRunner().invoke(app, [*line.split(), *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return pd.read_csv("found.csv")

    return run


def test_a_new_plain_policy_changes_the_probabilities(explain):
    plain, capped = explain(), explain("capped:most=0.6")
    assert plain.cf_probability.max() > 0.7
    np.testing.assert_allclose(capped.cf_probability, plain.cf_probability.clip(upper=0.6))


@pytest.mark.parametrize("others", [(), ("similar", "margin")], ids=str)
def test_a_new_shaping_policy_chooses_who_is_answered(explain, holdout, others):
    found = explain("minimum-age:years=40", *others)
    answered = set(found.dropna(subset="cf_probability").cf_query - 1)
    old_enough = set(np.flatnonzero(holdout.age[:40] >= 40))
    assert answered == old_enough
    assert 5 < len(old_enough) < 35


def test_shaping_policies_see_the_queries_from_the_highest_order_down(model, train):
    calls = []

    def recording(position):
        class Recording(Shaping):
            order = position

            def around(self, propose, training):
                return lambda queries: calls.append(position) or propose(queries)

        return Recording()

    rows = features(train[:200])
    wrapped = wrap(model, rows, {}, Decision())
    policies = [*map(recording, (2, 3, 1)), Capped(0.6)]
    answers = build_service(wrapped, Nice().fit(wrapped, rows), rows, policies).explain(rows[:5])
    assert calls[:3] == [3, 2, 1]
    assert answers.predictions.probabilities.max() == 0.6
