"""Principal reasons: their values against Shapley's definition, and what they keep private."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline
from scipy import special
from sklearn import pipeline
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import counterleak
from counterleak import Decision, InputError
from counterleak.explainers import Nice, PrivateNice
from counterleak.explainers.reasons.trees import TreeShapley

APPROVED = Decision(favourable="approved")


def contributions(explainer, rows):
    return explainer._ranker.contributions(rows, explainer._model.predict(rows))


def by_definition(explainer, score, rows, wanted=0):
    """Return Shapley values from the mean score of every coalition over the background."""
    profile, background = explainer._profile, explainer._ranker.background(wanted)
    values, count = profile.encode(rows), rows.shape[1]
    coalitions = np.array(list(product([False, True], repeat=count)))
    mixes = np.where(coalitions[:, None], values[:, None, None], background)
    scores = score(profile.decode(mixes.reshape(-1, count), rows.dtypes.tolist()))
    worth, sizes = scores.reshape(mixes.shape[:3]).mean(axis=2), coalitions.sum(1, keepdims=True)
    inside = special.beta(np.maximum(sizes, 1), count - sizes + 1)
    outside = special.beta(sizes + 1, np.maximum(count - sizes, 1))
    return worth @ np.where(coalitions, inside, -outside)


def declined(model, table, count):
    rows = features(table)
    return rows[model.predict(rows) == "declined"][:count]


def with_ratio(rows):
    return rows.assign(burden=rows.debt / rows.income)


def test_a_linear_model_has_its_closed_form():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    model = LogisticRegression().fit(rows, rows @ [1, -2, 0.5] + rng.logistic(size=3000) > 0)
    result = Nice(wanted=True, frozen=list("abc")).fit(model, rows).explain(rows[:40])
    approved = model.predict(rows)
    expected = (rows[:40] - rows[approved].mean())[~approved[:40]] * model.coef_[0]
    reasons = result.principal_reasons
    assert result.counterfactuals.empty
    assert reasons[reasons["rank"] == 1].feature.to_dict() == expected.idxmin(axis=1).to_dict()
    for query, reason in reasons.iterrows():
        assert reason.value == rows.at[query, reason.feature]
        assert reason.contribution == pytest.approx(expected.at[query, reason.feature], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["boosting", "forest", "three classes"])
def test_trees_have_exact_shapley_values(kind, train):
    classifier = HistGradientBoostingClassifier(max_iter=10, learning_rate=0.3)
    if kind == "forest":
        classifier = RandomForestClassifier(5, random_state=0)
    elif kind == "three classes":
        train = make_people(1000, 0, ("declined", "referred", "approved"))
    model = make_pipeline(classifier).fit(features(train), train.outcome)

    def score(rows):
        approved, other = model.predict_proba(rows)[:, :2].T
        return -other if kind == "forest" else np.log(approved / other)

    rows = declined(model, train, 3).assign(debt=[np.nan, 1.0, 2.0])
    rows = rows[model.predict(rows) == "declined"]
    explainer = Nice().fit(model, features(train), decision=APPROVED)
    expected = by_definition(explainer, score, rows)
    found = contributions(explainer, rows)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(contributions(explainer, rows[-1:]), found[-1:], atol=1e-14)


@pytest.mark.slow
def test_paths_with_many_features_are_exact_too():
    # Each tree peels off one feature at a time, so a path has more of them than a table can index.
    rows = pd.DataFrame(np.random.default_rng(0).random((600, 14)) < 0.07).add_prefix("x") * 1
    model = RandomForestClassifier(1, bootstrap=False, random_state=0)
    model.fit(rows, rows.sum(axis=1) == 0)
    query = pd.DataFrame([[1] * 3 + [0] * 11, [1] * 14], columns=rows.columns)
    found = contributions(Nice(wanted=True).fit(model, rows), query)
    np.testing.assert_allclose(found, -query / query.sum(axis=1).to_numpy()[:, None], atol=1e-12)


@pytest.mark.slow
def test_a_derived_ratio_is_shared_among_its_columns(train):
    steps = make_pipeline(HistGradientBoostingClassifier(max_iter=20)).steps
    model = pipeline.Pipeline([("ratio", FunctionTransformer(with_ratio)), *steps])
    model.fit(features(train), train.outcome)
    rows = declined(model, train, 8)
    explainer = Nice().fit(model, features(train), decision=APPROVED)
    found = contributions(explainer, rows)
    expected = by_definition(explainer, lambda rows: -model.decision_function(rows), rows)
    assert isinstance(explainer._ranker._exact[1, 0], TreeShapley)
    np.testing.assert_allclose(found.sum(axis=1), expected.sum(axis=1))
    assert np.abs(found - expected).sum() < 0.2 * np.abs(expected).sum()


def test_the_estimate_for_any_model_is_close_and_adds_up(train):
    def logit(rows):
        return (rows.income / 2e4 * (1 + rows.owner) + rows.tenure / 15 - 3).to_numpy(float)

    rows = features(train)
    explainer = Nice(wanted=1).fit(lambda rows: special.expit(logit(rows)), rows)
    rows = rows[logit(rows) < 0][:5]
    found, expected = contributions(explainer, rows), by_definition(explainer, logit, rows, 1)
    np.testing.assert_allclose(found.sum(axis=1), expected.sum(axis=1), atol=1e-6)
    assert np.abs(found - expected).sum() < 0.2 * np.abs(expected).sum()
    assert not found[:, [1, 2, 4]].any()
    np.testing.assert_array_equal(contributions(explainer, rows[3:4]), found[3:4])


def test_a_one_hot_group_is_one_reason(train):
    rows = pd.get_dummies(features(train)[["job", "tenure"]], dtype=int)
    explainer = Nice(wanted=True, one_hot=[list(rows.columns[1:])])
    explainer.fit(lambda rows: rows.job_nurse == 1, rows)
    reasons = explainer.explain(rows[rows.job_clerk == 1][:2]).principal_reasons
    assert reasons[["rank", "feature", "value"]].to_numpy().tolist() == [[1, "job", "clerk"]] * 2


@pytest.mark.parametrize("approved", [3, 40, 400])
def test_the_background_has_no_value_of_one_person(approved):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=800), "b": rng.lognormal(size=800), "c": "usual"})
    rows.loc[rows.a.idxmax(), ["b", "c"]] = 1e9, "rare"
    cut = rows.a.nlargest(approved).min()
    explainer = Nice(wanted=True).fit(lambda rows: rows.a >= cut, rows)
    background = explainer._profile.decode(explainer._ranker._typical[1])
    assert not np.isin(background[["a", "b"]], rows[["a", "b"]]).any()
    assert background.b.max() < 100
    assert set(background.c) == {"usual"}


@pytest.mark.slow
def test_a_private_explainer_s_reasons_come_from_its_saved_table(model, train, holdout, tmp_path):
    fitted = PrivateNice(epsilon=5).fit(model, features(train), decision=APPROVED)
    fitted.save(tmp_path / "private.json")
    loaded = counterleak.explainers.load(tmp_path / "private.json").fit(model)
    rows = declined(model, holdout, 10)
    reasons = fitted.explain(rows).principal_reasons
    assert set(reasons.index) == set(rows.index)
    pd.testing.assert_frame_equal(loaded.explain(rows).principal_reasons, reasons)


def test_reasons_wait_to_be_read_and_a_pickle_has_no_model(train):
    calls, cut = [], [30_000]

    def model(rows):
        calls.append(len(rows))
        return rows.income > cut[0]

    explainer = Nice(wanted=True).fit(model, features(train))
    result, late = (explainer.explain(features(train)[:9]) for _ in range(2))
    before = len(calls)
    restored = pickle.loads(pickle.dumps(result))
    assert len(calls) > before
    assert set(restored.principal_reasons.feature) == {"income"}
    cut[0] = 0
    pd.testing.assert_frame_equal(result.principal_reasons, restored.principal_reasons)
    with pytest.raises(InputError, match="model has changed"):
        _ = late.principal_reasons


@pytest.mark.parametrize("policy", ["round", "labels-only", "laplace", "budget", "margin"])
def test_policies_on_probabilities_withhold_contributions(policy, model, train, holdout):
    rows, config = declined(model, holdout, 3), {"decision": {"favourable": "approved"}}
    plain, guarded = (
        counterleak.explain(
            model, features(train), rows, explainer="nice", config=config, policies=policies
        ).principal_reasons
        for policies in ((), policy)
    )
    kept = policy in ("budget", "margin")
    pd.testing.assert_frame_equal(guarded, plain if kept else plain.assign(contribution=np.nan))


def test_a_service_gives_the_same_reasons_without_contributions(model, train, holdout):
    explainer = Nice().fit(model, features(train), decision=APPROVED)
    rows = features(holdout)[:10].reset_index(drop=True)
    served = explainer.answers(rows).principal_reasons
    expected = explainer.explain(rows).principal_reasons.assign(contribution=np.nan)
    pd.testing.assert_frame_equal(served.to_frame(), expected)
