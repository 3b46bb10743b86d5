"""A model adapter that is added as docs/architecture.md says works through the public API."""

import pytest
from people import features

import counterleak
from counterleak.models.adapters import ADAPTERS, Adapter


class Scorecard:
    """A model from an imaginary library, with none of scikit-learn's methods."""

    __module__ = "scorecards.models"
    inputs = ("tenure", "age")

    def points(self, matrix):
        return (matrix[:, 1] - 40.5) / 10 + matrix[:, 0] / 100


class ScorecardAdapter(Adapter):
    def __init__(self, model):
        super().__init__(model)
        self.feature_names_in_ = list(model.inputs)
        self.classes_ = ["denied", "approved"]
        self.form = "logits"

    def outputs(self, rows):
        return self.model.points(rows.to_numpy(dtype=float))


def test_a_new_adapter_lets_its_librarys_models_be_explained(monkeypatch, train, holdout):
    scorecard, queries = Scorecard(), features(holdout[:20])

    def explain():
        return counterleak.explain(scorecard, features(train[:300]), queries, explainer="nice")

    def approves(rows):
        return scorecard.points(rows[list(scorecard.inputs)].to_numpy(dtype=float)) > 0

    with pytest.raises(counterleak.InputError, match="Scorecard"):
        explain()
    monkeypatch.setitem(ADAPTERS, "scorecards", ScorecardAdapter)
    found = explain().counterfactuals
    assert len(found) == len(queries)
    assert (approves(found) != approves(queries)).all()
