"""`recourse` gives advice that lasts and that a person can follow."""

import itertools

import numpy as np
import pandas as pd
import pytest
from people import features
from sklearn.ensemble import HistGradientBoostingClassifier

from counterleak import Decision, InputError
from counterleak.explainers import PrivateNice, Recourse
from counterleak.explainers._recourse.knapsack import STAY, cheapest_plans

pytestmark = pytest.mark.slow


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.asarray(logits, float)))


def advise(model, rows, queries, **settings):
    """Return the answers, which lead to class 1, and their queries."""
    explainer = Recourse(epsilon=1000, wanted=1, **settings).fit(model, rows)
    found = explainer.explain(queries).counterfactuals
    return found, queries.loc[found.index]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.uniform(0, 100, (2000, 4)).round(3), columns=list("abcd"))


def test_answers_survive_retraining_more_often_than_those_of_private_nice(train, holdout):
    def fitted(table):
        return HistGradientBoostingClassifier(max_iter=40).fit(numbers(table), table.outcome)

    def numbers(table):
        return features(table).select_dtypes("number")

    model = fitted(train)
    refits = [fitted(train.sample(frac=0.9, random_state=seed)) for seed in range(2)]
    ours = Recourse(epsilon=1000).fit(model, numbers(train))
    theirs = PrivateNice(epsilon=1000, saved=ours.learnt).fit(model)
    survival = []
    for explainer in (ours, theirs):
        found = explainer.explain(numbers(holdout)[:200]).counterfactuals
        survival.append(np.mean([each.predict(found) for each in refits] == model.predict(found)))
    assert survival[0] > max(0.85, survival[1])


def test_changes_are_round_and_follow_the_trend_and_not_its_wiggles(rows):
    def model(rows):
        return sigmoid((rows.a - rows.b) / 15 + 0.8 * np.sin(rows.a) + 0.8 * np.sin(rows.b))

    found, before = advise(model, rows, rows[:200])
    assert len(found) == (model(rows[:200]) < 0.5).sum()
    assert (found.a >= before.a).all()
    assert (found.b <= before.b).all()
    assert found[["c", "d"]].equals(before[["c", "d"]])
    new = found.to_numpy()[found != before]
    assert np.mean(new % 1 == 0) > 0.9


def test_a_middle_range_is_reached_from_both_sides(rows):
    found, before = advise(lambda rows: sigmoid(2 - abs(rows.a - 50) / 8), rows, rows[:100])
    assert len(found) == (abs(rows.a[:100] - 50) > 16).sum()
    assert ((found.a - 50) * (before.a - 50) >= 0).all()


def test_a_model_without_any_general_direction_is_explained(rows):
    def model(rows):
        return ((rows.a > 50) ^ (rows.b > 50)).astype(int)

    found, before = advise(model, rows, rows[:60])
    assert len(found) == (model(rows[:60]) == 0).sum()
    assert (found != before).sum(axis=1).mean() < 1.5


def test_a_model_that_gives_only_labels_gets_answers_clear_of_its_boundary(rows):
    found, _ = advise(lambda rows: (rows.a + rows.b > 120).astype(int), rows, rows[:100])
    assert 121 < (found.a + found.b).median() < 140


def test_a_threshold_is_passed_with_a_modest_margin(rows):
    def risk(rows):
        return sigmoid(-rows.a / 20)

    rule = Decision(class_=1, threshold=0.12, favourable=0)
    result = Recourse(epsilon=1000).fit(risk, rows, decision=rule).explain(rows[:100])
    assert 0.05 < risk(result.counterfactuals).min() <= risk(result.counterfactuals).max() < 0.11


@pytest.mark.parametrize("codes", [[-9, -8, -7], [-999], [-1]])
def test_undeclared_negative_codes_are_never_advised(codes):
    rng = np.random.default_rng(0)
    months = np.where(rng.random(2000) < 0.3, rng.choice(codes, 2000), rng.integers(0, 60, 2000))
    rows = pd.DataFrame({"months": months, "score": rng.integers(0, 100, 2000)})

    def model(rows):
        return sigmoid(np.where(rows.months < 0, 3, -rows.months / 30) + (rows.score - 60) / 10)

    found, before = advise(model, rows, rows[:200])
    assert len(found) == (model(rows[:200]) <= 0.5).sum()
    assert ((found.months >= 0) | (found.months == before.months)).all()


def test_real_negative_amounts_are_advised(rows):
    rows = (rows - 20).round().astype(int)
    found, _ = advise(lambda rows: sigmoid(-5 - rows.a), rows, rows[:50])
    assert len(found) == (rows.a[:50] >= -5).sum()


def test_an_income_is_not_multiplied_because_a_few_people_earn_far_more(rows):
    rows = rows.assign(income=np.random.default_rng(0).lognormal(8, 1, len(rows)).round())

    def model(rows):
        return sigmoid((rows.a - 60) / 15 + 0.5 * np.log((rows.income + 1) / 3000))

    found, before = advise(model, rows, rows[rows.income > 1500][:200])
    assert len(found) > 50
    assert (found.income <= 1.5 * before.income).all()


def test_alternatives_change_different_features(rows):
    queries = rows[rows.sum(axis=1).between(185, 199) & (rows.max(axis=1) < 70)][:20]
    found, before = advise(lambda rows: sigmoid(rows.sum(axis=1) / 5 - 40), rows, queries, k=3)
    assert len(found) == 3 * len(queries) > 0
    assert (found != before).groupby(level=0).sum().max(axis=None) == 1


def test_a_saved_explainer_gives_the_same_answers_in_any_batch(model, train, holdout):
    explainer, queries = Recourse(epsilon=50, k=2).fit(model, train), features(holdout)[:60]
    again = Recourse(epsilon=50, k=2, saved=explainer.learnt).fit(model)
    expected = explainer.explain(queries).counterfactuals.loc[queries.index[::-3]]
    pd.testing.assert_frame_equal(again.explain(queries[::-3]).counterfactuals, expected)


def test_k_is_checked():
    with pytest.raises(InputError, match="k must be a whole number from 1 to 10"):
        Recourse(k=0)


@pytest.mark.parametrize("max_changes", [None, 1, 2])
def test_the_knapsack_agrees_with_trying_every_plan(max_changes):
    rng = np.random.default_rng(0)
    units, costs = rng.integers(0, 6, (10, 4, 2)), rng.integers(1, 20, (10, 4, 2)).astype(float)
    plans = cheapest_plans(units, costs, 12, max_changes)
    every = np.array(list(itertools.product([STAY, 0, 1], repeat=4)))
    every = every[(every != STAY).sum(axis=1) <= (max_changes or 4)]

    def totals(table, plans):
        return np.where(plans == STAY, 0, table[np.arange(4), plans]).sum(axis=1)

    for query, level in itertools.product(range(10), range(12)):
        enough, plan = every[totals(units[query], every) >= level], plans[query, [level]]
        if len(enough):
            assert (enough == plan).all(axis=1).any()
            assert totals(costs[query], plan) == totals(costs[query], enough).min()
        else:
            assert (plan == STAY).all()
