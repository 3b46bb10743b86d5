"""Add an explainer as docs/architecture.md describes, and change the parameters of others."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from people import features
from sklearn import clone
from typer.testing import CliRunner

import counterleak
from counterleak import InputError
from counterleak.cli import app
from counterleak.explainers import EXPLAINERS, Explainer, PrivateNice, load
from counterleak.explainers.private.base import SAVEABLE, PrivateExplainer


@dataclass(eq=False)
class Sampled(Explainer):
    """Propose training rows drawn at random.

    Parameters
    ----------
    tries : int, default=50
        The number of rows proposed for each query.
    """

    name = "sampled"

    tries: int = 50

    def _learn(self, training):
        self._rows = training.rng.permutation(training.values)[: self.tries]

    def _propose(self, queries):
        owner = np.arange(len(queries)).repeat(len(self._rows))
        rows = np.tile(self._rows, (len(queries), 1))
        return queries.feasible_set.take(owner).project(rows), owner


@pytest.fixture
def registered(monkeypatch, tmp_path):
    monkeypatch.setitem(EXPLAINERS, Sampled.name, Sampled)
    monkeypatch.chdir(tmp_path)


def test_a_new_explainer_works_through_explain(registered, model, train, holdout):
    queries = features(holdout)[:20]
    config = {"constraints": {"frozen": ["age"]}}
    found = counterleak.explain(
        model, train, queries, target="outcome", explainer="sampled:tries=200", config=config
    ).counterfactuals
    assert found.index.equals(queries.index)
    assert (model.predict(found) != model.predict(queries)).all()
    assert found.age.equals(queries.age)


def test_a_new_explainer_works_through_the_command_line(registered, train, holdout):
    train.to_csv("train.csv", index=False)
    features(holdout)[:20].to_csv("queries.csv", index=False)

    def answered(spec):
        options = f"--fit logistic --target outcome --explainer {spec} --out out.csv"
        result = CliRunner().invoke(app, f"explain train.csv --queries queries.csv {options}")
        assert result.exit_code == 0, result.output
        return pd.read_csv("out.csv").cf_option.count()

    assert answered("sampled:tries=1") < answered("sampled") == 20


@pytest.mark.slow
def test_a_new_private_explainer_learns_from_synthetic_rows_and_can_be_loaded(
    registered, model, train, holdout, request
):
    @dataclass(eq=False)
    class PrivateSampled(Sampled, PrivateExplainer):
        name = "private-sampled"

    request.addfinalizer(lambda: SAVEABLE.pop(PrivateSampled.name))
    fitted, queries = PrivateSampled(100).fit(model, features(train)), features(holdout)[:20]
    fitted.save("private.json")
    found = load("private.json").fit(model).explain(queries).counterfactuals
    assert found.equals(fitted.explain(queries).counterfactuals)
    assert len(found) == 20
    assert found.income.isin(fitted.synthetic_rows.income).all()


def test_a_new_explainer_inherits_parameters_and_their_docs():
    assert clone(Sampled(7, frozen=["age"])).set_params(seed=2).spec == "sampled:tries=7"
    assert Sampled.__doc__.index("tries : int") < Sampled.__doc__.index("frozen : list")
    assert PrivateNice.__doc__.index("epsilon : float") < PrivateNice.__doc__.index("frozen : list")


@pytest.mark.slow
def test_importing_the_explainers_does_not_import_scikit_learn():
    code = "import sys, counterleak.explainers; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def private(model, train):
    return PrivateNice(100).fit(model, features(train), person=np.arange(len(train)))


def test_set_params_keeps_the_count_of_privacy_spent(private, model, train):
    first = private.privacy
    private.set_params(epsilon=50).fit(model, features(train))
    assert private.privacy.ledger[: len(first.ledger)] == first.ledger
    assert len(private.privacy.ledger) == 2 * len(first.ledger)
    assert private.privacy.epsilon > 120


def test_a_loaded_explainer_keeps_its_guarantee_and_its_clone_has_none(private, model, tmp_path):
    private.save(tmp_path / "private.json")
    loaded = load(tmp_path / "private.json")
    for params in ({"epsilon": 0.1}, {"unit": "row"}):
        with pytest.raises(InputError, match="saved=None"):
            loaded.set_params(**params)
    assert loaded.set_params(frozen=["age"]).fit(model).privacy == private.privacy
    assert (clone(loaded).has_learnt, clone(loaded).unit) == (False, "row")
