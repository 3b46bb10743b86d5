"""Attacks on the guarantee itself. An audit cannot stand in for these: it passes with no noise."""

import json
import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from people import features, make_people
from scipy import stats

import counterleak
from counterleak.core.schema import Schema
from counterleak.explainers import CounteRGanDp, PrivateNice
from counterleak.nets.layers import Layers
from counterleak.privacy import accounting, dp_sgd, marginals
from counterleak.privacy.budget import Budget
from counterleak.privacy.results import Spend
from counterleak.privacy.synthesis import Public, synthesise

SECRET_JOB, SECRET_INCOME = "lighthouse keeper", 987_654_321.0


@pytest.fixture(scope="module")
def planted():
    rows = features(make_people(4000, 3))
    rows.loc[0, ["job", "income", "tenure"]] = [SECRET_JOB, SECRET_INCOME, 3]
    return rows.astype({"job": "category"})


def traces(explainer, model, planted, folder):
    """Every place in which the planted row shows."""
    explainer.fit(model, planted)
    explainer.save(folder / "explainer.json")
    odd = features(make_people(300, 4)).assign(
        income=lambda rows: rows.income * 10 ** (rows.index % 7)
    )
    result = explainer.explain(odd)
    changed = result.counterfactuals.income[
        result.counterfactuals.income != odd.income[result.counterfactuals.index]
    ]
    saved = json.loads((folder / "explainer.json").read_text())
    texts = {
        "counterfactual": result.counterfactuals.to_csv() + repr(result),
        "dtype": repr([*result.counterfactuals.dtypes, *explainer.synthetic_rows.dtypes]),
        "file": json.dumps(saved),
        "message": repr([result.failures.tolist(), explainer, explainer.privacy]),
        "state": repr(explainer._profile.levels),
    }
    bounds = [
        changed.max(),
        explainer.synthetic_rows.income.max(),
        explainer._profile.high[0],
    ]
    bounds.append(np.max(saved["learnt"]["table"]["marginals"][0]["intervals"]))
    return {name for name, text in texts.items() if SECRET_JOB in text} | {
        "bound" for each in bounds if each > 1e7
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", [PrivateNice, CounteRGanDp])
def test_a_planted_row_shows_nowhere(kind, model, planted, tmp_path):
    for _ in range(8 if kind is PrivateNice else 1):
        assert traces(kind(), model, planted, tmp_path) == set()


def true_bounds(monkeypatch):
    learn = marginals.numeric

    def mutant(budget, column, allowance, whole, public, codes):
        found = learn(budget, column, allowance, whole, public)
        last = (found.intervals[-1][0], float(column.max()) + 1)
        return found.model_copy(update={"intervals": (*found.intervals[:-1], last)})

    monkeypatch.setattr(marginals, "numeric", mutant)


def true_categories(monkeypatch):
    learn = marginals.categorical

    def mutant(budget, column, allowance, public):
        return learn(budget, column, allowance, column.unique().tolist())

    monkeypatch.setattr(marginals, "categorical", mutant)


def no_noise(monkeypatch):
    monkeypatch.setattr(Budget, "scale", lambda self, share: 1e-3)
    monkeypatch.setattr(Budget, "_pay", lambda self, *cost: None)
    monkeypatch.setattr(Budget, "keys", lambda self, purpose, counts, *rest: dict(counts))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mutate", "shown"),
    [(true_bounds, {"bound"}), (true_categories, {"file"}), (no_noise, {"bound", "file"})],
)
def test_mutants_show_the_planted_row(mutate, shown, model, planted, tmp_path, monkeypatch):
    mutate(monkeypatch)
    assert traces(PrivateNice(), model, planted, tmp_path) >= shown


def proven_epsilon(with_row, without, runs=1500):
    """A lower bound from how often an event happens on neighbouring inputs, wrong once in 1e6."""
    hits, false = (sum(bool(event()) for _ in range(runs)) for event in (with_row, without))
    least = stats.beta.ppf(5e-7, hits, runs - hits + 1) if hits else 0
    most = stats.beta.ppf(1 - 5e-7, false + 1, runs - false) if false < runs else 1
    return np.log(max(least - accounting.DELTA, 1e-12) / most)


RHO = accounting.rho_for(1.0)
# Each takes whether the row is there, and says whether the output suggests so.
MECHANISMS = {
    "counts": lambda row: Budget(RHO).counts("", np.array([100 + row, 50]), 1)[0] > 100.5,
    "common key": lambda row: Budget(RHO).keys("", {"a": 100 + row}, 1, 1e-7)["a"] > 100.5,
    "own key": lambda row: (
        "b" in Budget(RHO).keys("", {"a": 100} | ({"b": 1} if row else {}), 1, 1e-7)
    ),
    "best": lambda row: Budget(RHO).best("", np.array([2 * row, 1]), 1) == 0,
}


@pytest.mark.slow
@pytest.mark.parametrize("event", MECHANISMS.values(), ids=MECHANISMS)
def test_each_mechanism_hides_one_row_and_its_mutant_does_not(event, monkeypatch):
    assert proven_epsilon(lambda: event(1), lambda: event(0)) < 1
    no_noise(monkeypatch)
    assert proven_epsilon(lambda: event(1), lambda: event(0), 200) > 1


def test_the_noise_is_as_large_as_the_ledger_says():
    budget = Budget(RHO)
    noise = budget.counts("", np.zeros(20_000, int), 0.25)
    assert noise.std() == pytest.approx((2 * budget.spends[0].rho) ** -0.5, rel=0.04)
    with pytest.raises(RuntimeError, match="does not cover"):
        budget.counts("", np.zeros(1, int), 0.8)


def test_one_row_moves_every_mechanisms_input_by_one_at_most(planted, monkeypatch):
    """Replays one fit's outputs on a neighbouring table, so that both ask the same questions."""
    kinds = ("numeric", "integer", "numeric", "integer", "categorical", "categorical")
    schema, script = Schema(tuple(planted.columns), kinds, ()), []
    real = {name: getattr(Budget, name) for name in ("counts", "keys", "best")}

    def recording(name):
        def call(self, purpose, figures, *rest):
            script.append((name, figures, real[name](self, purpose, figures, *rest)))
            return pickle.loads(pickle.dumps(script[-1][2]))

        return call

    def replaying(self, purpose, figures, *rest):
        name, before, output = script.pop(0)
        moved = (
            pd.Series(before).sub(pd.Series(figures), fill_value=0)
            if name == "keys"
            else before - figures
        )
        assert (np.abs(moved).max() if name == "best" else np.abs(moved).sum()) <= 1
        return output

    seeded = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda: seeded(0))
    for dropped in (0, 1, int(planted.debt.isna().argmax())):
        for name in real:
            monkeypatch.setattr(Budget, name, recording(name))
        first = synthesise(Budget(RHO), schema, planted, Public())
        assert len(script) > 20
        for name in real:
            monkeypatch.setattr(Budget, name, replaying)
        second = synthesise(Budget(RHO), schema, planted.drop(index=dropped), Public())
        # The same outputs of the mechanisms give the same table, so nothing else was read.
        assert (script, first.model_dump(exclude={"seed"})) == (
            [],
            second.model_dump(exclude={"seed"}),
        )


@pytest.mark.slow
def test_one_row_moves_a_step_of_dp_sgd_by_one_at_most_and_the_noise_is_fresh():
    rng = np.random.default_rng(0)
    layers = Layers.initial((5, 8, 2), "tanh", rng)
    rows = rng.normal(size=(4, 5)).astype("f4") * np.array([[1e-3], [1], [1e6], [np.inf]], "f4")

    def step(present):
        return dp_sgd.clipped_sum(layers, jnp.array(rows), lambda out: 50 * out[:, 0], present)

    norms = [
        float(np.linalg.norm(step(np.arange(4) >= 0) - step(np.arange(4) != n))) for n in range(4)
    ]
    assert norms == pytest.approx([1, 1, 1, 0], abs=1e-4)

    spend = Spend("", steps=25, sampling_rate=0.1, noise_multiplier=3)
    first, second = (
        dp_sgd.draw_round(5000, lambda at: at[:, None], spend, layers, 200) for _ in "ab"
    )
    sizes = first.present.sum(axis=1)
    assert (sizes.mean(), sizes.var()) == (pytest.approx(500, abs=10), pytest.approx(450, rel=0.6))
    assert first.noise.std() == pytest.approx(3, rel=0.04)
    assert not np.array_equal(first.noise, second.noise)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.3, 1, 50])
@pytest.mark.parametrize("kind", [PrivateNice, CounteRGanDp])
def test_the_ledger_adds_up_to_the_claim(kind, epsilon, model, planted):
    settings = {"steps": 50} if kind is CounteRGanDp else {}
    privacy = kind(epsilon=epsilon, **settings).fit(model, planted).privacy
    assert 0.98 * epsilon < privacy.epsilon <= epsilon
    assert privacy.delta == 1e-5 > 50 * sum(spend.delta for spend in privacy.ledger) > 0
    if kind is PrivateNice:
        # A second opinion, from the library whose mechanisms these are.
        dp = pytest.importorskip("opendp.prelude")
        scale = (2 * sum(spend.rho for spend in privacy.ledger)) ** -0.5
        same = dp.m.make_gaussian(dp.atom_domain(T=int), dp.absolute_distance(T=int), scale)
        assert dp.c.make_zCDP_to_approxDP(same).map(1).epsilon(0.99e-5) <= epsilon


def test_the_accountant_gives_known_figures_and_refuses_absurd_ones():
    assert accounting.total([Spend("", RHO, 1e-7)] * 30)[0] == pytest.approx(6.7, abs=0.4)
    with pytest.raises(counterleak.InputError, match="epsilon must be"):
        PrivateNice(epsilon=1e9)
    assert accounting.sgd_spend("", [], 1000, 0.25, 100_000).noise_multiplier > 1


@pytest.mark.slow
def test_the_seed_does_not_fix_the_noise_and_a_second_fit_is_counted(model, planted):
    explainer = PrivateNice(seed=1).fit(model, planted)
    first = explainer.learnt.table.marginals
    assert explainer.fit(model, planted).learnt.table.marginals != first
    assert explainer.privacy.epsilon == pytest.approx(1.46, abs=0.02)


@pytest.mark.slow
def test_too_few_rows_ask_for_public_facts_and_then_work(model, planted):
    few = planted[:25]
    with pytest.raises(counterleak.InputError, match="declare public bounds") as raised:
        PrivateNice().fit(model, few)
    assert SECRET_JOB not in str(raised.value)
    bounds = {"income": (0, 80_000), "age": (18, 80), "debt": (0, 2), "tenure": (0, 30)}
    categories = {"job": ["clerk", "nurse"], "owner": [False, True]}
    rows = PrivateNice(bounds=bounds, public_categories=categories).fit(model, few).synthetic_rows
    assert all(rows[name].dropna().between(*ends).all() for name, ends in bounds.items())
    assert set(rows.job) <= {"clerk", "nurse"}


@pytest.mark.slow
def test_a_person_with_many_rows_counts_once(model, planted):
    rows = pd.concat([planted, planted.iloc[[0] * 2000]])
    assert SECRET_JOB in set(PrivateNice().fit(model, rows).synthetic_rows.job)
    explainer = PrivateNice().fit(model, rows, person=rows.index)
    assert (explainer.privacy.unit, SECRET_JOB in set(explainer.synthetic_rows.job)) == (
        "person",
        False,
    )


@pytest.mark.slow
def test_a_private_model_and_its_explanations_have_one_epsilon(planted):
    table = make_people(6000, 5)
    table.loc[0, ["job", "income"]] = [SECRET_JOB, SECRET_INCOME]
    report = counterleak.audit(
        "dp-mlp", table, target="outcome", explainer="private-nice", checks="membership"
    )
    privacy = report.to_dict()["privacy"]
    assert (privacy["covers"], privacy["unit"]) == ("model and explanations", "row")
    assert 1.4 < privacy["epsilon"] < 1.5
    assert report.findings.decision.accuracy > 0.75
