"""Methods that copy no rows hand out no value of one person's, and no method erases a value."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from people import KINDS
from sklearn.linear_model import LogisticRegression

from counterleak.explainers import CounteRGan, DiceGradient, DiceKdTree, Nice, Prototypes, Scfe

NOT_COPYING = {
    "scfe": Scfe,
    "dice-gradient": partial(DiceGradient, k=2),
    "countergan": partial(CounteRGan, steps=100),
    "black-box": partial(CounteRGan, "black-box", steps=100),
    "prototypes": Prototypes,
}


def applicants(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.4, count).round(2),
            "savings": np.where(rng.random(count) < 0.8, 0, rng.integers(1, 10**7, count)),
            "job": rng.choice(["clerk", "nurse", "driver"], count),
        }
    )


def score(rows):
    is_rare = ~rows.job.isin(["clerk", "nurse", "driver"])
    logit = (rows.income - 40_000) / 3_000 + rows.savings / 2e6 + 30 * is_rare
    return 1 / (1 + np.exp(-logit.clip(-30, 30).to_numpy(float)))


@pytest.mark.slow
@pytest.mark.parametrize("name", NOT_COPYING)
def test_no_extreme_or_category_of_a_few_people_is_handed_out(name):
    rows, queries = applicants(1000, 0), applicants(200, 1)
    rows.loc[0, "income"], rows.loc[1:3, "job"] = 987_654.32, "judge"
    # Oversampling does not make one person many.
    rows = pd.concat([rows, rows.loc[[0, 1] * 20]], ignore_index=True)
    result = NOT_COPYING[name](wanted=1).fit(score, rows).explain(queries)
    assert result.counterfactuals.index.nunique() > 0.9 * (score(queries) < 0.5).sum()
    for column, changes in result.changes.groupby("feature"):
        counts = rows.drop_duplicates()[column].value_counts()
        assert not changes["to"].isin(counts.index[counts < 5]).any()
    assert result.counterfactuals.income.max() < 100_000


@pytest.mark.parametrize("kind", [Scfe, DiceGradient])
def test_a_number_that_runs_into_its_bound_is_round(kind):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3))).add_prefix("x")
    model = LogisticRegression().fit(rows, rows.sum(axis=1) > 0)
    queries = pd.DataFrame({"x0": np.linspace(-3.5, -2.5, 40), "x1": -1.0, "x2": 0.0})
    found = kind(frozen=["x0"]).fit(model, rows).explain(queries).counterfactuals
    assert len(found) > 20
    for name in ("x1", "x2"):
        assert found[name].max() <= rows[name].nlargest(10).min()


def test_an_oversampled_row_is_no_prototype():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3))).add_prefix("x")
    repeated = pd.concat([rows, *[rows[rows.x0 > 1.2]] * 40])
    explainer = Prototypes(wanted=1).fit(lambda rows: (rows.x0 > 1.2).astype(int), repeated)
    found = explainer.explain(rows[:50]).changes["to"].to_numpy(float)
    assert len(found) > 35
    assert not np.isclose(found[:, None], rows.x0, rtol=0, atol=1e-9).any()


def test_declared_ranges_and_categories_reach_beyond_the_common_ones():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2))).add_prefix("x")
    model = LogisticRegression().fit(rows, rows.sum(axis=1) > 0)
    query = pd.DataFrame({"x0": [-6.0], "x1": [0.0]})
    assert Scfe(frozen=["x0"]).fit(model, rows).explain(query).counterfactuals.empty
    wide = Scfe(frozen=["x0"], ranges={"x1": (None, 9)}).fit(model, rows)
    assert 5 < wide.explain(query).counterfactuals.x1.item() < 9

    rows = applicants(500, 0)
    rows.loc[0, "job"] = "judge"
    listed = Scfe(frozen=["income", "savings"], categories={"job": ["clerk", "judge"]}, wanted=1)
    assert set(listed.fit(score, rows).explain(rows[1:20]).counterfactuals.job) == {"judge"}


@pytest.mark.parametrize("name", ["nice", "dice-kdtree", "scfe", "prototypes", "private-nice"])
@pytest.mark.parametrize("share", [0.3, 1.0])
def test_no_known_value_becomes_missing(name, share):
    def model(rows):
        incomplete = rows.savings.isna() | rows.job.isna()
        return ((rows.income > 25_000) | (incomplete & (rows.income > 20_000))).astype(int)

    rows, queries = applicants(600, 0), applicants(60, 1).query("income < 20_000")
    lacks = np.random.default_rng(0).random(600) < share
    rows["savings"] = rows.savings.mask(lacks & (rows.index % 2 == 0))
    rows["job"] = rows.job.mask(lacks & (rows.index % 2 == 1))
    found = KINDS[name](wanted=1).fit(model, rows).explain(queries).counterfactuals
    assert found.notna().all(axis=None)
    assert len(found) > 0.5 * len(queries)


@pytest.mark.parametrize("kind", [Nice, DiceKdTree, Scfe, Prototypes, NOT_COPYING["countergan"]])
@pytest.mark.parametrize("dtype", [bool, int])
def test_the_dropped_level_of_a_one_hot_group_can_be_reached(kind, dtype):
    job = applicants(600, 0).job
    rows = pd.get_dummies(job, drop_first=True, dtype=dtype)
    model, queries = LogisticRegression().fit(rows, job == "clerk"), rows[job != "clerk"][:20]
    found = kind(one_hot=[list(rows)], wanted=True).fit(model, rows).explain(queries)
    assert len(found.counterfactuals) == 20
    assert not found.counterfactuals.any(axis=None)
    held = kind(one_hot=[list(rows)], wanted=True, frozen=["nurse"]).fit(model, rows)
    assert held.explain(queries).counterfactuals.index.equals(queries.index[queries.nurse == 0])
