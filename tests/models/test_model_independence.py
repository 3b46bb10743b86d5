"""One row, among the queries or in training, changes nothing of how a model treats the others."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people import features, make_pipeline
from sklearn import pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from counterleak import Decision, InputError
from counterleak.core.service import REFUSED
from counterleak.models.adapters.boosters import _covers
from counterleak.models.wrapping import wrap

SHARES = {"clerk": 0.2, "nurse": 0.4, "judge": 0.9}
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "job": RNG.choice(["clerk", "nurse"], 400),
        "age": RNG.integers(20, 70, 400),
        "tenure": RNG.integers(0, 20, 400),
        "branch": RNG.integers(1, 4, 400),
    }
)


def particular(rows):
    """It knows a job and a code that `ROWS` lack, and refuses some values only together."""
    is_impossible = (rows.tenure > rows.age - 1) | ((rows.tenure < 0) & (rows.tenure != -9))
    if is_impossible.any() or (rows.tenure.isna() & (rows.job != "judge")).any():
        raise ValueError
    bonus = 0.05 * (rows.branch.astype(str) == "2")
    return np.array([SHARES[job] for job in rows.job]) + bonus.to_numpy()


PARTICULAR = wrap(particular, ROWS, {"branch": "categorical"}, Decision())
QUERY = st.tuples(
    st.sampled_from(["clerk", "judge", "judge", "zzz", None]),
    st.sampled_from([5, 30, 200]),
    st.sampled_from([3, 19, 40, -9, -8, -10, np.nan]),
    st.sampled_from([1, 2, 2, 7, 2.5, np.nan]),
)


@given(st.lists(QUERY, min_size=2, max_size=8))
@pytest.mark.slow
def test_a_row_is_scored_in_any_batch_as_it_is_alone(cells):
    queries = pd.DataFrame(cells, columns=ROWS.columns)
    alone = [PARTICULAR.predict(queries[n : n + 1]).probabilities for n in range(len(queries))]
    np.testing.assert_array_equal(PARTICULAR.predict(queries).probabilities, np.vstack(alone))


@pytest.mark.slow
def test_a_rare_category_is_scored_among_hundreds_of_typos():
    queries = ROWS[:300].assign(job=[f"typo {n}" for n in range(300)])
    queries.loc[137, "job"] = "judge"
    assert list(np.flatnonzero(PARTICULAR.predict(queries).classes != REFUSED)) == [137]


def test_thousands_of_refusals_of_one_kind_take_few_calls(train, monkeypatch):
    rows = features(train)
    judged = rows.assign(job=rows.job.mask(rows.index < 3, "judge"))
    estimator = make_pipeline(unknown="error").fit(judged, train.outcome)
    model, calls, score = wrap(estimator, rows, {}, Decision()), [], estimator.predict_proba
    monkeypatch.setattr(estimator, "predict_proba", lambda X: calls.append(1) or score(X))
    queries = rows.assign(job=[f"typo {n}" if n != 700 else "judge" for n in range(len(rows))])
    assert list(np.flatnonzero(model.predict(queries).classes != REFUSED)) == [700]
    assert len(calls) < 30


def reading(answers, labels=None, **rule):
    """What is made of a model with these outputs, or None if it is refused."""
    rows = pd.DataFrame({"n": np.arange(len(answers))})
    labels = None if labels is None else pd.Series(labels)
    try:
        model = wrap(lambda rows: answers[rows.n.to_numpy()], rows, {}, Decision(**rule), labels)
    except InputError:
        return None
    return model.schema.classes, model.predict(rows[-1:]).probabilities.round(6).tolist()


@pytest.mark.parametrize(
    ("usual", "odd", "readings"),
    [
        (np.linspace(0.1, 0.9, 200), -0.3, 2),
        (np.linspace(0.1, 0.9, 5_010), -0.3, 1),
        (np.linspace([0.1, 0.9], [0.7, 0.3], 200), [2.0, 5.0], 2),
        (np.resize([0.0, 1.0], 200), 2.0, 2),
        (np.resize([-1.0, 1.0], 200), 0.5, 2),
        (np.resize(np.array(["no", "yes"], object), 200), "fraud", 2),
    ],
)
def test_no_single_output_turns_one_reading_into_another(usual, odd, readings):
    found = [reading(np.concatenate([[odd] * n, usual]) if n else usual) for n in range(20)]
    assert found[0] is not None
    assert len({str(each) for each in found if each}) == readings
    assert all(None in pair or pair[0] == pair[1] for pair in pairwise(found))


def test_one_label_never_names_a_class():
    scores, decisions = np.linspace(0, 1, 200), np.repeat(["no", "yes"], 100)
    for outputs, usual in ((scores, np.repeat([2, 1], 100)), (decisions, decisions)):
        assert set(reading(outputs, usual)[0]) == set(map(str, usual))
        assert reading(outputs, ["fraud case", *usual[1:]]) is None
    declared = reading(decisions, ["fraud case", *decisions[1:]], classes=("no", "yes"))
    assert declared[0] == ("no", "yes")


def test_declared_outputs_are_read_as_declared():
    scores = np.linspace(0.1, 0.75, 100)
    assert reading(scores, outputs="probabilities")[1] == [[0.25, 0.75]]
    assert reading(scores, outputs="logits")[1][0][1] == pytest.approx(1 / (1 + np.exp(-0.75)))
    assert reading(np.resize([0.0, 1.0], 100), outputs="classes", class_=1, threshold=0.3) is None
    assert reading(scores * 100, outputs="probabilities") is None


def test_a_missing_value_is_written_as_the_encoder_learnt_it():
    rows = pd.DataFrame({"job": pd.Series(["clerk", "nurse", None] * 20, dtype=object)})
    estimator = pipeline.make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    truth = estimator.fit(rows, rows.job.isna()).predict_proba(rows)
    model = wrap(estimator, rows.dropna(), {}, Decision())
    np.testing.assert_allclose(model.predict(rows).probabilities, truth)


def test_a_model_that_knows_synthetic_rows_forgets_the_real_dtypes():
    def score(rows):
        return 0.1 + 0.8 * (rows.branch.astype(str) == "2").to_numpy()

    with_missing = pd.concat([ROWS, ROWS[:1].assign(branch=np.nan)], ignore_index=True)
    for real in (ROWS, with_missing):
        model = wrap(score, real, {}, Decision(), private=True)
        assert list(model.with_reference_rows(ROWS).predict(ROWS).classes) == list(ROWS.branch == 2)
        assert model.with_reference_rows(ROWS).decides_like(model)


def by_code(rows):
    return 0.1 + 0.8 * (rows.job.cat.codes.to_numpy() >= 2)


def test_a_category_without_a_code_is_refused_and_a_wrong_list_stops_a_private_fit():
    rows = ROWS.astype({"job": pd.CategoricalDtype(["judge", "nurse", "clerk"])})
    queries = ROWS[:3].assign(job=["judge", "zzz", "clerk"])
    assert list(wrap(by_code, rows, {}, Decision()).predict(queries).classes) == [0, REFUSED, 1]
    with pytest.raises(InputError, match="in the order of those codes"):
        wrap(by_code, rows, {}, Decision(), categories={"job": sorted(SHARES)}, private=True)


def test_codes_are_noticed_where_the_synthetic_rows_have_only_low_ones():
    with pytest.raises(InputError, match="by its category codes"):
        wrap(by_code, ROWS.astype({"job": "category"}), {}, Decision(), synthetic=True)


def test_synthetic_rows_may_hold_combinations_that_the_model_refuses():
    rows = ROWS.assign(age=ROWS.age.mask(ROWS.index % 50 == 9, 0))
    model = wrap(particular, rows, {}, Decision(), synthetic=True)
    assert list(model.predict(rows).classes == REFUSED) == list(rows.age == 0)
    with pytest.raises(InputError, match="does not fit the data"):
        wrap(particular, rows, {}, Decision())


def test_decisions_that_match_no_scores_are_refused():
    class ThreeWay:
        def predict_proba(self, rows):
            return rows.age.to_numpy() / 100

        def predict(self, rows):
            return np.array(["decline", "refer", "approve"])[np.digitize(rows.age, [30, 50])]

    with pytest.raises(InputError, match="scores 2 classes, but its own decisions take 3"):
        wrap(ThreeWay(), ROWS, {}, Decision())


def test_a_private_fit_takes_no_category_code_from_one_row():
    def by_code(rows):
        return 0.1 + rows.job.cat.codes.to_numpy() / 4

    wrap(by_code, ROWS.astype({"job": "category"}), {}, Decision(), private=True)
    rows = ROWS.assign(job=pd.Categorical(["actuary", *ROWS.job[1:]]))
    wrap(by_code, rows, {}, Decision())
    with pytest.raises(InputError, match="by its category codes"):
        wrap(by_code, rows, {}, Decision(), private=True)


def test_one_row_does_not_move_a_lightgbm_list_to_another_column():
    def covers(unknown):
        return _covers(["clerk"], pd.Series(["clerk"] * (100 - unknown) + ["judge"] * unknown))

    assert (covers(10), covers(12)) == (True, False)
    with pytest.raises(InputError, match="About a tenth"):
        covers(11)


def test_a_model_with_an_input_for_each_category_asks_for_the_rare_ones():
    def by_dummies(rows):
        return pd.get_dummies(rows.job).to_numpy(float) @ list(SHARES.values())

    rows = ROWS.astype({"job": "category"})
    with pytest.raises(InputError, match="list all of its categories"):
        wrap(by_dummies, rows, {}, Decision(), synthetic=True)
    model = wrap(by_dummies, rows, {}, Decision(), categories={"job": [*SHARES]}, synthetic=True)
    assert set(model.predict(rows).probabilities[:, 1]) == {0.2, 0.4}
