"""One contract for every explainer. Constraints have theirs in test_constraints.py."""

import copy
import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from people import KIND_PARAMS, features, make_people, make_pipeline
from sklearn import clone, pipeline
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import counterleak
from counterleak import Decision, InputError
from counterleak.explainers import CounteRGan, DiceKdTree


@pytest.fixture(scope="module", params=KIND_PARAMS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(kind, model, train):
    return kind().fit(model, features(train), train.outcome)


@pytest.fixture
def queries(holdout):
    return features(holdout).iloc[:100].set_axis([f"applicant {n}" for n in range(100)])


def assert_flipped(model, queries, result, share=1.0):
    found = result.counterfactuals
    assert (model.predict(found) != model.predict(queries.loc[found.index])).all()
    assert found.index.nunique() >= share * len(queries)
    assert sorted({*found.index, *result.failures.index}) == sorted(queries.index)
    pd.testing.assert_series_equal(found.dtypes, queries.dtypes)


def least_share_answered(kind):
    """Return the share of queries that must be answered. A generator may miss a few."""
    return 0.9 if isinstance(kind(), CounteRGan) else 1.0


def test_every_query_gets_a_valid_counterfactual(fitted, model, queries):
    before = queries.copy()
    result = fitted.explain(queries)
    assert_flipped(model, queries, result)
    assert result.counterfactuals.index.equals(queries.index)
    pd.testing.assert_frame_equal(queries, before)


def test_changed_numbers_have_the_precision_and_range_of_training(fitted, train, queries):
    found = fitted.explain(queries).counterfactuals
    known = getattr(fitted, "synthetic_rows", train)
    for name, decimals in {"income": 2, "debt": 3}.items():
        new = found[name][found[name] != queries[name]].dropna()
        assert new.equals(new.round(decimals))
        assert new.between(known[name].min(), known[name].max()).all()
    assert set(found.job) <= set(train.job)


def test_columns_are_matched_by_name_and_extra_ones_kept(fitted, queries):
    shuffled = queries.iloc[:, ::-1].assign(note="hello")
    expected = fitted.explain(queries).counterfactuals.iloc[:, ::-1].assign(note="hello")
    pd.testing.assert_frame_equal(fitted.explain(shuffled).counterfactuals, expected)


def test_an_index_may_repeat(fitted, queries):
    result = fitted.explain(queries.set_axis([7] * 100))
    expected = fitted.explain(queries).counterfactuals.set_axis([7] * 100)
    pd.testing.assert_frame_equal(result.counterfactuals, expected)


def test_an_answer_does_not_depend_on_its_batch(fitted, queries):
    alone = pd.concat([fitted.explain(queries[n : n + 1]).counterfactuals for n in range(8)])
    together = fitted.explain(queries).counterfactuals[:8]
    pd.testing.assert_frame_equal(alone, together, rtol=1e-3, atol=2e-3)


def test_the_same_seed_gives_the_same_result(kind, fitted, model, train, queries):
    # Privacy noise ignores the seed, so a private explainer repeats only once it is saved.
    unfitted = kind(saved=fitted.learnt) if fitted.is_private else kind()
    again = copy.copy(unfitted).fit(model, features(train), train.outcome).explain(queries)
    assert again.counterfactuals.equals(fitted.explain(queries).counterfactuals)
    assert not unfitted.is_fitted


def test_a_clone_is_unfitted_and_has_the_same_parameters(fitted):
    for cloned in (clone(fitted), fitted.clone()):
        assert type(cloned) is type(fitted)
        assert cloned.get_params() == fitted.get_params()
        assert not cloned.is_fitted
        assert not (cloned.is_private and cloned.has_learnt)
    assert fitted.is_fitted


def test_get_params_gives_every_argument_of_the_constructor(kind):
    explainer = kind(frozen=["age"], seed=3)
    params = explainer.get_params()
    assert params.keys() == inspect.signature(type(explainer)).parameters.keys()
    assert (params["frozen"], params["seed"]) == (["age"], 3)
    assert clone(explainer).frozen is not explainer.frozen


def test_set_params_takes_effect_and_the_old_fit_no_longer_answers(fitted, queries):
    explainer = copy.copy(fitted)
    assert explainer.set_params(frozen=["age"]) is explainer
    assert explainer.constraints.frozen == ("age",)
    with pytest.raises(InputError, match="not fitted"):
        explainer.explain(queries)


@pytest.mark.parametrize(
    ("params", "cause"), [({"frozn": []}, "did you mean 'frozen'"), ({"seed": -1}, "seed must")]
)
def test_a_refused_parameter_changes_nothing(params, cause, fitted):
    explainer = copy.copy(fitted)
    with pytest.raises(InputError, match=cause):
        explainer.set_params(increase_only=["age"], **params)
    assert explainer.is_fitted
    assert explainer.get_params() == fitted.get_params()


def test_the_docstring_explains_every_parameter_once(kind):
    section = type(kind()).__doc__.split("Parameters\n----------\n")[1].split("\nAttributes\n")[0]
    documented = re.findall(r"^(\w+) : .+\n    \S", section, re.MULTILINE)
    assert sorted(documented) == sorted(kind().get_params())


def test_only_a_private_explainer_has_a_guarantee_and_hides_rows_from_policies(fitted, train):
    rows = features(train)
    assert (fitted.privacy is not None) == fitted.is_private
    assert fitted.policy_rows(rows).columns.equals(rows.columns)
    assert fitted.policy_rows(rows).merge(rows).empty == fitted.is_private


def test_a_fitted_explainer_can_be_pickled(fitted, queries):
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.explain(queries).counterfactuals.equals(fitted.explain(queries).counterfactuals)


def test_rows_far_outside_the_data_are_explained(kind, fitted, model, queries):
    odd = queries.assign(income=queries.income * 300, age=queries.age - 2000, job="astronaut")
    assert_flipped(model, odd, fitted.explain(odd), least_share_answered(kind))


@pytest.mark.slow
def test_narrow_nullable_and_category_dtypes_reach_the_model_and_the_result(kind, train, queries):
    dtypes = {"age": "int8", "income": "float32", "tenure": "Int16", "job": "category"}

    def typed(rows):
        return rows.astype(dtypes).assign(code=pd.Categorical(rows.age % 3 * 10, [20, 0, 10]))

    rows = typed(features(train))

    class Strict(HistGradientBoostingClassifier):
        def predict_proba(self, X):
            assert X.dtypes.equals(rows.dtypes)
            return super().predict_proba(X)

    model, queries = Strict(max_iter=20).fit(rows, train.outcome), typed(queries)
    result = kind().fit(model, rows).explain(queries)
    assert_flipped(model, queries, result, least_share_answered(kind))


def test_categories_stored_as_integers_stay_categories(kind, train):
    rows = pd.DataFrame({"band": (train.income // 8000).astype("int16") * 7, "owner": train.owner})
    model = pipeline.make_pipeline(OneHotEncoder(), LogisticRegression()).fit(rows, train.outcome)
    result = kind().fit(model, rows).explain(rows[:60])
    assert_flipped(model, rows[:60], result, least_share_answered(kind))
    assert set(result.counterfactuals.band) <= set(rows.band)


def test_none_stays_none_for_an_encoder_that_tells_it_from_nan(kind):
    words = np.random.default_rng(0).choice(np.array(["a", "b", None]), (200, 2))
    rows = pd.DataFrame(words, columns=["first", "second"], dtype=object)
    model = make_pipeline().fit(rows, rows["first"].isna())
    assert_flipped(model, rows[:30], kind().fit(model, rows).explain(rows[:30]), share=0.2)


def test_a_rare_feature_can_change_and_a_constant_one_does_no_harm(kind):
    rng = np.random.default_rng(0)
    gains = np.where(rng.random(600) < 0.04, rng.uniform(5, 9, 600), 0.0)
    rows = pd.DataFrame({"gains": gains, "constant": 3.0, "noise": rng.normal(size=600)})
    model = RandomForestClassifier(5, max_features=None, random_state=0).fit(rows, gains > 0)
    result = kind().fit(model, rows).explain(rows[:60])
    assert_flipped(model, rows[:60], result, least_share_answered(kind))
    assert (result.counterfactuals.constant == 3).all()


def test_unchanged_values_stay_exact_to_the_bit(kind, train, queries):
    huge = 2**60 + 1
    rows = features(train).assign(serial=huge)
    model = make_pipeline().fit(rows, train.outcome)
    queries = queries.assign(serial=huge, income=queries.income + 1 / 3)
    # A private explainer learns only a range for the constant, so it might move it.
    frozen = ["income", "serial"] if kind().is_private else ["income"]
    result = kind(frozen=None if kind is DiceKdTree else frozen).fit(model, rows).explain(queries)
    found = result.counterfactuals
    assert len(found) > 50
    assert found.serial.tolist() == [huge] * len(found)
    assert kind is DiceKdTree or found.income.equals(queries.income[found.index])


@pytest.mark.parametrize("threshold", [0.2, 0.8])
def test_a_threshold_is_honoured_in_both_directions(kind, threshold, model, train, queries):
    rule = Decision(class_="declined", threshold=threshold)
    found = kind().fit(model, train, decision=rule).explain(queries).counterfactuals
    before, after = (
        model.predict_proba(r)[:, 1] >= threshold for r in (queries.loc[found.index], found)
    )
    assert (before != after).all()
    assert set(before) == {False, True}
    assert len(found) >= 100 * least_share_answered(kind)


def test_only_rows_outside_the_favourable_class_are_explained(kind, model, train, queries):
    result = kind().fit(model, train, decision=Decision(favourable="approved")).explain(queries)
    declined = queries.index[model.predict(queries) == "declined"]
    assert list(result.counterfactuals.index) == list(declined)
    assert set(result.failures) == {"the outcome is already favourable"}


@pytest.mark.slow
def test_several_classes_in_an_odd_order(kind):
    table = make_people(900, 3, classes=("low", "mid", "high"))
    rows, queries = features(table), features(table)[:80]
    model = make_pipeline().fit(rows, table.outcome)
    result = kind().fit(model, rows, table.outcome).explain(queries)
    assert_flipped(model, queries, result, least_share_answered(kind))
    found = kind(wanted="mid").fit(model, rows).explain(queries).counterfactuals
    assert set(model.predict(found)) == {"mid"}
    assert len(found) >= least_share_answered(kind) * (model.predict(queries) != "mid").sum()


@pytest.mark.slow
def test_only_the_queries_that_the_model_refuses_fail(kind, train, queries):
    rows, queries = features(train).drop(columns="debt"), queries.drop(columns="debt")
    columns = make_pipeline(unknown="error")[0]
    columns.transformers[0][1].steps.pop(0)
    model = pipeline.make_pipeline(columns, LogisticRegression()).fit(rows, train.outcome)
    queries.loc["applicant 7", "job"] = "astronaut"
    queries.loc["applicant 9", "income"] = np.nan
    result = kind().fit(model, rows).explain(queries)
    assert len(result.counterfactuals) == 98
    assert result.failures.to_dict() == {
        "applicant 7": "the model does not accept a category that training lacks in column 'job'",
        "applicant 9": "the model does not accept a missing value in column 'income'",
    }


def test_missing_training_values_that_the_model_refuses_are_named(kind, train):
    rows = train[["income", "age"]]
    model = pipeline.make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, train.outcome)
    with pytest.raises(InputError, match="missing values in 'income'"):
        kind().fit(model, rows.assign(income=rows.income.where(rows.index != 1001)))


def test_a_model_with_one_answer_gives_failures_with_a_reason(kind, train, queries):
    result = kind().fit(lambda rows: np.full(len(rows), 0.9), features(train)).explain(queries)
    assert result.counterfactuals.empty
    assert result.failures.tolist() == ["no row with the wanted outcome was found"] * 100


def test_a_result_holds_nothing_of_the_training_table(kind, model, train, queries):
    rows = features(train).astype({"job": pd.CategoricalDtype([*train.job.unique(), "spy"])})
    result = kind().fit(model, rows).explain(queries[:2].astype({"job": "category"}))
    saved = pickle.dumps(result)
    assert b"spy" not in saved
    assert sum(income.tobytes() in saved for income in train.income.to_numpy()) <= 2


def test_arrays_and_empty_queries(kind):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = LogisticRegression().fit(rows, rows[:, 0] > 0)
    explainer = kind().fit(model, rows)
    found = explainer.explain(rows[:20]).counterfactuals
    assert (model.predict(found.to_numpy()) != model.predict(rows[:20])).sum() == 20
    assert explainer.explain(rows[:0]).counterfactuals.shape == (0, 3)


@pytest.mark.slow
def test_the_models_work_does_not_grow_with_the_training_rows(kind):
    rng, calls = np.random.default_rng(0), []

    def model(rows):
        calls.append(len(rows))
        return rows.x0 + rows.x1

    explainer = kind().fit(model, rng.normal(size=(200_000, 4)))
    assert sum(calls) < 300_000
    calls.clear()
    assert len(
        explainer.explain(rng.normal(size=(50, 4))).counterfactuals
    ) >= 50 * least_share_answered(kind)
    # The search for the least cost has to call a model whose structure it cannot read.
    assert sum(calls) < (15_000 if explainer.name == "optimal" else 5_000)


def test_explaining_before_fitting_is_an_error(kind, queries):
    with pytest.raises(InputError, match="not fitted"):
        kind().explain(queries)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dice-gradient:k=2", "scfe", "countergan"])
def test_an_audit_takes_the_explainer_with_the_configs_constraints(name, train):
    config = {"constraints": {"frozen": ["age", "debt", "job", "owner"], "wanted": "approved"}}
    report = counterleak.audit(
        "boosting",
        train[:500],
        target="outcome",
        explainer=name,
        config=config,
        checks="membership",
        max_targets=40,
    )
    quality = report.findings.explanations
    assert (quality.explainer, quality.copies_of_training_rows) == (name, 0)
    assert 1 <= quality.changed_features <= 2
