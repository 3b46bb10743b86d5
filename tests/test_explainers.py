"""One contract for every explainer, then what is particular to each."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people import features, make_people, make_pipeline
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from counterleak import Decision, InputError
from counterleak.explainers import EXPLAINERS, DiceKdTree, Nice


@pytest.fixture(params=EXPLAINERS.values(), ids=EXPLAINERS)
def kind(request):
    return request.param


@pytest.fixture
def queries(holdout):
    return features(holdout).iloc[:100].set_axis([f"applicant {n}" for n in range(100)])


def assert_flipped(model, queries, result):
    found = result.counterfactuals
    assert len(found)
    assert (model.predict(found) != model.predict(queries.loc[found.index])).all()
    pd.testing.assert_series_equal(found.dtypes, queries.dtypes)


def test_every_query_gets_a_valid_counterfactual(kind, model, train, queries):
    result = kind().fit(model, features(train), train.outcome).explain(queries)
    assert_flipped(model, queries, result)
    assert result.counterfactuals.index.equals(queries.index)
    assert result.failures.empty


def test_columns_are_matched_by_name_and_extra_ones_kept(kind, model, train, queries):
    explainer = kind().fit(model, train)
    shuffled = queries.iloc[:, ::-1].assign(note="hello")
    expected = explainer.explain(queries).counterfactuals.iloc[:, ::-1].assign(note="hello")
    pd.testing.assert_frame_equal(explainer.explain(shuffled).counterfactuals, expected)


def test_narrow_and_nullable_dtypes_reach_the_model_and_the_result(kind, train, queries):
    dtypes = {"age": "int8", "income": "float32", "tenure": "Int16", "job": "category"}
    rows = features(train).astype(dtypes)

    class Strict(HistGradientBoostingClassifier):
        def predict_proba(self, X):
            assert X.dtypes.equals(rows.dtypes)
            return super().predict_proba(X)

    model = Strict(max_iter=20).fit(rows, train.outcome)
    queries = queries.astype(rows.dtypes)
    result = kind().fit(model, rows).explain(queries)
    assert_flipped(model, queries, result)
    assert result.failures.empty


def test_a_threshold_and_a_favourable_class_are_honoured(kind, model, train, queries):
    rule = Decision(class_="declined", threshold=0.2, favourable="approved")
    result = kind().fit(model, train, decision=rule).explain(queries)
    rejected = model.predict_proba(queries)[:, 1] >= 0.2
    assert list(result.counterfactuals.index) == list(queries.index[rejected])
    assert (model.predict_proba(result.counterfactuals)[:, 1] < 0.2).all()
    assert set(result.failures) == {"the outcome is already favourable"}


def test_several_classes(kind):
    table = make_people(900, 3, classes=("low", "mid", "high"))
    rows = features(table)
    model = make_pipeline().fit(rows, table.outcome)
    assert_flipped(model, rows[:80], kind().fit(model, rows, table.outcome).explain(rows[:80]))
    upwards = kind().fit(model, rows, decision=Decision(favourable="high")).explain(rows[:80])
    assert set(model.predict(upwards.counterfactuals)) == {"high"}


def test_only_the_query_that_the_model_refuses_fails(kind, train, queries):
    model = make_pipeline(unknown="error").fit(features(train), train.outcome)
    queries.loc["applicant 7", "job"] = "astronaut"
    result = kind().fit(model, train).explain(queries)
    assert len(result.counterfactuals) == 99
    assert result.failures.to_dict() == {
        "applicant 7": "the model does not accept a category that training lacks in column 'job'"
    }


@pytest.mark.parametrize("kind", [Nice, DiceKdTree])
def test_no_row_with_another_outcome_is_a_failure_with_a_reason(kind, model, train, queries):
    approved = train[model.predict(features(train)) == "approved"]
    result = kind().fit(model, approved).explain(queries)
    assert list(result.failures.index) == list(queries.index[model.predict(queries) == "approved"])
    assert set(result.failures) == {"no row with the wanted outcome was found"}


def test_a_result_lists_no_category_that_it_does_not_use(kind, model, train, queries):
    rows = features(train).astype({"job": pd.CategoricalDtype([*train.job.unique(), "spy"])})
    found = kind().fit(model, rows).explain(queries.astype({"job": "category"})).counterfactuals
    assert "spy" not in found.job.cat.categories


def test_arrays_and_empty_queries(kind):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = LogisticRegression().fit(rows, rows[:, 0] > 0)
    explainer = kind().fit(model, rows)
    found = explainer.explain(rows[:20]).counterfactuals
    assert (model.predict(found.to_numpy()) != model.predict(rows[:20])).all()
    assert explainer.explain(rows[:0]).counterfactuals.shape == (0, 3)


def test_explaining_before_fitting_is_an_error(kind, queries):
    with pytest.raises(InputError, match="not fitted"):
        kind().explain(queries)


@pytest.mark.parametrize("explainer", EXPLAINERS.values())
@given(seed=st.integers(0, 10**6), numbers=st.integers(0, 3), words=st.integers(0, 3))
def test_whatever_the_table_counterfactuals_are_valid(explainer, seed, numbers, words):
    rng = np.random.default_rng(seed)
    columns = {f"n{j}": rng.choice([0, 0, 0, 1.5, -7, np.nan], 60) for j in range(numbers)}
    columns |= {f"w{j}": rng.choice(["a", "b", "c"], 60) for j in range(words)}
    rows = pd.DataFrame(columns | {"constant": 3, "flag": rng.random(60) < 0.5})
    model = make_pipeline(DecisionTreeClassifier(random_state=0)).fit(
        rows, rng.integers(3, size=60)
    )
    result = explainer().fit(model, rows).explain(rows)
    if len(set(model.predict(rows))) == 1:
        assert len(result.failures) == 60
    else:
        assert_flipped(model, rows, result)
        assert len(result.failures) <= (0 if explainer in (Nice, DiceKdTree) else 30)


def plain_nice(model, rows, labels, query):
    """The published algorithm, one query and one feature at a time."""
    before = model.predict(query[None])[0]
    pool = rows[(model.predict(rows) == labels) & (labels != before)]
    neighbour = pool[(np.abs(pool - query) / np.ptp(rows, axis=0)).sum(axis=1).argmin()]
    while model.predict(query[None])[0] == before:
        steps = [np.where(np.arange(len(query)) == j, neighbour, query) for j in range(len(query))]
        steps = [step for step in steps if (step != query).any()]
        query = steps[model.predict_proba(steps)[:, 1 - before].argmax()]
    return query


def test_nice_equals_the_published_algorithm():
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(300, 5)) * [1, 10, 100, 1, 1], rng.normal(size=(40, 5))
    labels = (rows @ [1, 0.1, 0.01, 1, 0] + rng.normal(size=300) > 0).astype(int)
    model = LogisticRegression().fit(rows, labels)
    found = Nice().fit(model, rows, labels).explain(queries).counterfactuals
    np.testing.assert_array_equal(found, [plain_nice(model, rows, labels, q) for q in queries])


def test_nice_keeps_unchanged_values_to_the_bit(train, queries):
    huge = 2**60 + 1
    rows = features(train).assign(serial=huge)
    model = make_pipeline().fit(rows, train.outcome)
    found = Nice().fit(model, rows).explain(queries.assign(serial=huge)).counterfactuals
    assert found.serial.tolist() == [huge] * len(queries)


def test_nice_for_proximity_moves_less_but_changes_more(model, train, queries):
    numbers = ["income", "age", "debt", "tenure"]
    span = train[numbers].max() - train[numbers].min()

    def moves(reward):
        found = Nice(reward).fit(model, train).explain(queries).counterfactuals
        return (found[numbers] - queries[numbers]).abs() / span

    sparse, near = moves("sparsity"), moves("proximity")
    assert near.sum().sum() < sparse.sum().sum()
    assert (near > 0).sum().sum() > (sparse > 0).sum().sum()


def test_dice_kdtree_returns_k_distinct_training_rows(model, train, queries):
    doubled = pd.concat([train, train])
    found = DiceKdTree(k=3).fit(model, doubled).explain(queries).counterfactuals
    assert found.index.tolist() == queries.index.repeat(3).tolist()
    assert not found.reset_index().duplicated().any()
    assert len(found.merge(features(train))) == len(found)
