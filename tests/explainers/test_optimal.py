"""`optimal` against trying every row of a small table, and what it may not hand out."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from counterleak import InputError
from counterleak.explainers import Optimal

NUMBERS, JOBS = ["a", "b", "c"], ["cook", "nurse", "pilot"]
EVERY_ROW = pd.DataFrame(
    product(range(9), range(9), range(9), JOBS, [(1, 0), (0, 1), (0, 0)]),
    columns=[*NUMBERS, "job", "home"],
)
EVERY_ROW[["rents", "owns"]] = EVERY_ROW.pop("home").tolist()
PRICES = {"a": 0.11, "b": 0.17, "c": 0.29, "job": 0.4}
MODELS = {
    "linear": LogisticRegression,
    "boosting": lambda: GradientBoostingClassifier(n_estimators=12, learning_rate=0.4),
    "forest": lambda: RandomForestClassifier(4, max_depth=5, random_state=0),
}
# Constraints, and which of all rows they leave open to a query.
LIMITS = {
    "none": ({}, lambda rows, query: rows.a >= 0),
    "one way": (
        {"increase_only": ["c"], "frozen": ["job"], "ranges": {"a": (2, 5)}},
        lambda rows, query: (rows.c >= query.c) & (rows.job == query.job) & rows.a.between(2, 5),
    ),
    "one change": ({"max_changes": 1}, lambda rows, query: changes(rows, query).sum(axis=1) <= 1),
    "rule": ({"rules": ["a + b <= 9"]}, lambda rows, query: rows.a + rows.b <= 9),
}


def changes(rows, query):
    moved = rows != query
    return moved[[*NUMBERS, "job"]].assign(home=moved.rents | moved.owns)


def cost(rows, query):
    moved = changes(rows, query)
    amounts = sum((rows[name] - query[name]).abs() * PRICES[name] for name in NUMBERS)
    return amounts + PRICES["job"] * moved.job + moved.home


def fitted_model(name, classes):
    rows = EVERY_ROW.sample(1500, random_state=0)
    merit = rows.a + 1.3 * rows.b - 2.1 * rows.c + 4 * (rows.job == "nurse") + 9 * rows.owns
    labels = pd.qcut(merit + np.random.default_rng(0).normal(0, 2, 1500), classes, labels=False)
    return make_pipeline(MODELS[name]()).fit(rows, labels), rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes", "limit", "prove"),
    [
        *(("linear", 2, limit, False) for limit in LIMITS),
        ("linear", 3, "none", True),
        ("boosting", 2, "none", False),
        ("boosting", 2, "one way", False),
        ("boosting", 3, "rule", True),
        ("forest", 2, "one change", True),
    ],
)
def test_no_row_is_cheaper_than_the_answer(name, classes, limit, prove):
    model, rows = fitted_model(name, classes)
    constraints, is_open = LIMITS[limit]
    explainer = Optimal(prove, costs=PRICES, one_hot=[["rents", "owns"]], **constraints)
    queries, decided = rows[:12], model.predict(EVERY_ROW)
    result = explainer.fit(model, rows).explain(queries)
    for label, query in queries.iterrows():
        valid = EVERY_ROW[(decided != decided[label]) & is_open(EVERY_ROW, query)]
        answer = result.counterfactuals[result.counterfactuals.index == label]
        assert len(answer) == min(len(valid), 1)
        assert cost(answer, query).sum() == pytest.approx(cost(valid, query).nsmallest(1).sum())
    assert len(result.counterfactuals) > 5
    assert result.proved.all() if prove else result.proved is None


@pytest.mark.slow
def test_the_solver_finds_nothing_cheaper_for_a_linear_model_with_cents_and_missing_values():
    table = make_people(800, 0)
    model, rows = make_pipeline().fit(features(table), table.outcome), features(table)
    queries = pd.concat([rows[:8], rows[rows.debt.isna()][:4]])
    plain, proved = (
        Optimal(prove, costs={"debt": 0.1}).fit(model, rows).explain(queries)
        for prove in (False, True)
    )
    assert proved.proved.all()
    pd.testing.assert_frame_equal(plain.counterfactuals, proved.counterfactuals)


@pytest.mark.slow
def test_a_failure_is_proved_impossible_but_not_when_time_runs_out():
    model, rows = fitted_model("boosting", 2)
    stuck = Optimal(prove=True, frozen=list(rows)).fit(model, rows).explain(rows[:3])
    assert (len(stuck.failures), stuck.proved.tolist()) == (3, [True] * 3)

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 12))).add_prefix("x")
    forest = RandomForestClassifier(30, random_state=0).fit(rows, rows.sum(axis=1) > 0)
    far = rows.loc[[rows.sum(axis=1).idxmin()]]
    hurried = Optimal(prove=True, time_limit=1e-3).fit(forest, rows).explain(far)
    assert (len(hurried.counterfactuals), hurried.proved.tolist()) == (1, [False])


@pytest.mark.slow
def test_no_answer_holds_the_training_value_that_is_a_threshold():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"income": rng.choice(9_000, 600, replace=False), "x": rng.random(600)})
    labels = rows.income / 9_000 + rows.x + rng.normal(0, 0.2, 600) > 1
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=10).fit(rows, labels)
    changed = Optimal().fit(model, rows).explain(rows[:200]).changes
    thresholds = model.get_booster().trees_to_dataframe().Split.dropna().astype("float32")
    assert set(changed.feature) == {"income", "x"}
    assert not changed.to.astype("float32").isin(thresholds).any()
    assert changed.to[changed.feature == "x"].map(lambda x: round(x, 5) == x).mean() > 0.95


def test_a_model_without_structure_gets_nearly_the_least_change():
    rows = pd.DataFrame(np.random.default_rng(0).random((1000, 5))).add_prefix("x")
    weights = np.array([1, 2, 3, 4, 5.0])

    def model(rows):
        return 1 / (1 + np.exp(7.5 - rows.to_numpy() @ weights))

    queries = rows[(rows @ weights).between(5.5, 7) & (rows.x4 < 0.5)]
    found = Optimal().fit(model, rows).explain(queries).counterfactuals
    least = (7.5 - queries @ weights) / 5
    assert ((found - queries).abs().sum(axis=1, skipna=False) / least).between(1, 1.02).all()
    with pytest.raises(InputError, match="prove needs a linear model or a tree ensemble"):
        Optimal(prove=True).fit(model, rows)


@pytest.mark.parametrize("settings", [{"prove": "yes"}, {"time_limit": 0}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Optimal(**settings)
