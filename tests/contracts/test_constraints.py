"""Whatever the method, a counterfactual that is returned is valid and within the constraints."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from people import KIND_PARAMS, features, make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from counterleak import Config, Decision, InputError
from counterleak.constraints.specification import Constraints, parse_rule
from counterleak.constraints.verification import within_constraints
from counterleak.core.schema import Schema
from counterleak.explainers import CounteRGan, DiceKdTree, Nice, PrivateNice, Scfe, load
from counterleak.pipeline.explainer_source import choose_explainer

JOBS = ["driver", "clerk", "nurse"]


@pytest.fixture(params=KIND_PARAMS)
def kind(request):
    return request.param


@pytest.fixture
def queries(holdout):
    return features(holdout)[:150]


def explained(explainer, model, rows, queries, least):
    """The counterfactuals, of which there are enough to test, and their queries."""
    found = explainer.fit(model, rows).explain(queries).counterfactuals
    before = queries.loc[found.index]
    assert len(found) >= least * len(queries)
    assert (model.predict(found) != model.predict(before)).all()
    return found, before


def test_frozen_features_ranges_and_directions_hold(kind, model, train, queries):
    explainer = kind(
        frozen=["job"], increase_only=["age"], decrease_only=["debt"], ranges={"tenure": (2.5, 20)}
    )
    found, before = explained(explainer, model, train, queries, 0.6)
    assert found.job.equals(before.job)
    assert (found.age >= before.age).all()
    assert ((found.debt <= before.debt) | (found.debt.isna() & before.debt.isna())).all()
    assert found.tenure.between(3, 20).all()
    assert not before.tenure.between(3, 20).all()


def test_precision_holds_and_rounding_never_spoils_validity(kind, model, train, queries):
    explainer = kind(decimals={"income": -4, "debt": 0}, increase_only=["tenure"])
    found, before = explained(explainer, model, train, queries, 0.85)
    assert ((found.income == before.income) | (found.income % 10_000 == 0)).all()
    assert ((found.debt == before.debt) | (found.debt.fillna(0) % 1 == 0)).all()


def test_a_range_holds_in_single_precision(kind):
    rows = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (500, 2)).astype("float32"))
    model = LogisticRegression().fit(rows, rows.sum(axis=1) > 0)
    found, _ = explained(kind(ranges={0: (-0.1, 0.1)}), model, rows, rows[:100], 0.9)
    assert found[0].dtype == "float32"
    assert found[0].astype(float).between(-0.1, 0.1).all()


def test_allowed_categories_hold_and_give_the_order_of_one_way_changes(kind, model, train, queries):
    queries = queries[queries.job != "teacher"]
    explainer = kind(categories={"job": JOBS}, increase_only=["job"])
    found, before = explained(explainer, model, train, queries, 0.9)
    assert (found.job.map(JOBS.index) >= before.job.map(JOBS.index)).all()


def test_a_query_in_a_barred_category_has_to_leave_it(kind, model, train, queries):
    found, _ = explained(
        kind(categories={"job": JOBS}), model, train, queries.assign(job="teacher"), 0.9
    )
    assert set(found.job) <= set(JOBS)


@pytest.mark.parametrize("dtype", [bool, "uint8", float])
def test_exactly_one_column_of_a_group_stays_set(kind, dtype, train):
    rows = pd.get_dummies(train[["job", "age"]], dtype=dtype)
    group = [name for name in rows if name.startswith("job_")]
    model = make_pipeline().fit(rows, train.job.isin(["nurse", "clerk"]))
    explainer = kind(one_hot=[group], frozen=["job_teacher"])
    queries = rows[train.job != "teacher"][:80]
    found, _ = explained(explainer, model, rows, queries, 0.9)
    assert (found[group].astype(int).sum(axis=1) == 1).all()
    assert not found.job_teacher.any()
    pd.testing.assert_series_equal(found.dtypes, rows.dtypes)


def test_rules_between_columns_hold(kind, model, train, queries):
    rules = ["tenure <= age - 18", "`debt` * 40000 < income"]
    found, before = explained(kind(rules=rules), model, train, queries, 0.85)
    assert (found.tenure <= found.age - 18).all()
    assert not (found.debt * 40000 >= found.income).any()
    assert (before.tenure > before.age - 18).any()


def test_a_total_stays_the_sum_of_its_parts(kind, train):
    rows = train[["age", "tenure"]].assign(total=train.age + train.tenure)
    model = make_pipeline().fit(rows, rows.tenure > 14)
    found, _ = explained(kind(rules="total == age + tenure"), model, rows, rows[:80], 0.9)
    assert (found.total == found.age + found.tenure).all()


def changed(found, before):
    return (found != before) & ~(found.isna() & before.isna())


def test_caps_on_the_number_and_size_of_changes_hold_and_most_are_answered(
    kind, model, train, queries
):
    explainer = kind(max_changes=2, max_relative={"income": 0.3, "age": 0.1, "debt": 0.5})
    found, before = explained(explainer, model, train, queries, 0.7)
    assert changed(found, before).sum(axis=1).max() == 2
    for name, share in explainer.max_relative.items():
        assert not ((found[name] - before[name]).abs() > (share + 1e-9) * before[name]).any()
    assert found.debt[before.debt.isna()].isna().all()


def test_a_one_hot_group_is_one_change(kind, train):
    rows = pd.get_dummies(train[["job", "age", "tenure"]], dtype=int)
    group = [name for name in rows if name.startswith("job_")]
    model = make_pipeline().fit(rows, train.job.isin(["nurse", "clerk"]))
    found, before = explained(kind(one_hot=[group], max_changes=1), model, rows, rows[:60], 0.9)
    assert (changed(found, before).sum(axis=1) == 2).all()


@pytest.fixture(scope="module")
def twins():
    """Two numbers and a category, of which any one is enough to change most decisions."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(100, size=(1500, 2)), columns=["a", "b"])
    rows["c"] = rng.choice(["low", "high"], len(rows))
    model = make_pipeline().fit(rows, rows.a + rows.b + 40 * (rows.c == "high") > 120)
    return rows, model, rows.query("30 < a < 60 and 30 < b < 60 and c == 'low'")[:50]


def test_the_cheap_column_does_the_work(kind, twins):
    rows, model, queries = twins
    found, before = explained(kind(costs={"a": 1, "c": 100}), model, rows, queries, 0.9)
    assert (found.b - before.b).abs().mean() > 4 * (found.a - before.a).abs().mean()
    assert (found.c != before.c).mean() < 0.1


def test_a_code_may_stay_but_is_no_target_and_no_start_of_a_line(kind):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(100, size=(1500, 2)), columns=["late", "debt"])
    rows["late"] = rows.late.mask(rng.random(1500) < 0.3, rng.choice([-90, -80], 1500))
    rows["home"] = rng.choice(["owner", "tenant", "unknown"], 1500)
    # The model rewards the codes, so they would be the best advice.
    merit = 0.3 * rows.late + rows.debt - 40 * (rows.home == "unknown") < 30
    model, codes = make_pipeline().fit(rows, merit), {"late": [-90, -80], "home": ["unknown"]}
    explainer = kind(codes=codes, ranges={"late": (-1, 99)})
    found, before = explained(explainer, model, rows, rows[:100], 0.9)
    moved = changed(found, before)
    assert (found.late[moved.late] >= -1).all()
    assert (found.home[moved.home] != "unknown").all()
    assert (found.late < -1).any()


def test_codes_are_left_out_of_ranges_prices_and_rules():
    rows = pd.DataFrame({"a": [-9, 10, 20, 30, 999], "b": [0, 1, 2, 3, 4], "c": list("xyxyx")})
    explainer = Nice(codes={"a": [-9, 999]}, costs={"b": 3, "c": 7}, rules=["a >= b"])
    result = explainer.fit(lambda rows: rows.b > 1, rows).explain(rows[:1])
    assert result.counterfactuals.a.tolist() == [-9]
    compiled = explainer._compiled
    assert compiled.prices.tolist() == [1 / 20, 3, 7]
    before, after = np.array([[10.0, 0, 0], [-9, 1, 0]]), np.array([[20.0, 2, 1], [10, 1, 0]])
    assert compiled.costs(before, after).tolist() == [[0.5, 6, 7], [1, 0, 0]]


def test_a_relative_bound_is_reached_in_single_precision():
    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (500, 1)).astype("float32"))
    model, queries = LogisticRegression().fit(rows, rows[0] > 1.5), rows[rows[0].between(1.4, 1.6)]
    found, before = explained(Scfe(max_relative={0: 0.1}), model, rows, queries, 1)
    assert ((found.astype(float) / before - 1).abs() <= 0.1).all(axis=None)


def test_a_cap_is_met_where_only_classes_are_known():
    rows = pd.DataFrame(np.random.default_rng(0).integers(100, size=(400, 6)), columns=[*"abcdef"])

    def decide(rows):
        return (rows.e > 50) & (rows.f > 50)

    assert Nice(max_changes=2).fit(decide, rows).explain(rows[:50]).failures.empty


def test_a_saved_explainer_keeps_its_costs_caps_and_codes(model, train, queries, tmp_path):
    given = {"costs": {"age": 2}, "max_relative": {"income": 0.2}, "codes": {"tenure": [0]}}
    explainer = PrivateNice(epsilon=1000, max_changes=2, **given).fit(model, features(train))
    explainer.save(tmp_path / "private.json")
    loaded = load(tmp_path / "private.json").fit(model)
    assert loaded.constraints == explainer.constraints
    pd.testing.assert_frame_equal(*(e.explain(queries).to_frame() for e in (loaded, explainer)))


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ({}, [True, True, True]),
        ({"frozen": ["job"]}, [True, False, True]),
        ({"max_changes": 1}, [True, False, True]),
        ({"max_relative": {"pay": 0.1}}, [True, True, False]),
        ({"codes": {"pay": [-9]}}, [True, True, False]),
        ({"codes": {"job": ["new"]}}, [True, False, True]),
        ({"decimals": {"pay": 1}}, [True, False, True]),
    ],
)
def test_answers_from_elsewhere_are_checked_against_the_constraints(constraints, expected):
    queries = pd.DataFrame({"pay": [3.0, 3.0, 5.0], "job": ["a", "a", "b"]})
    answers = pd.DataFrame({"pay": [3 * 1.1, 3.25, -9], "job": ["a", "new", "b"]})
    schema = Schema(("pay", "job"), ("numeric", "categorical"), ("no", "yes"))
    holds = within_constraints(Constraints(**constraints), schema, queries, queries, answers)
    assert holds.tolist() == expected


def test_where_nothing_can_work_each_query_fails_after_bounded_work(kind, model, train, queries):
    calls = []

    def counted(rows):
        calls.append(len(rows))
        return model.predict_proba(rows.assign(age=40))

    explainer = kind(frozen=features(train).columns.drop("age")).fit(counted, features(train))
    calls.clear()
    reasons = explainer.explain(queries).failures
    assert (
        list(reasons) == ["no row with the wanted outcome was found within the constraints"] * 150
    )
    assert sum(calls) < 150 * 400


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    columns = {
        "whole": rng.integers(-5, 5, 80).astype("int8"),
        "real": rng.normal(size=80).astype(draw(st.sampled_from(["float32", "float64"]))),
        "incomplete": rng.choice([0, 0, 0, 1.5, -7, np.nan], 80),
        "word": rng.choice(["a", "b", "c", None], 80),
        "flag": rng.random(80) < 0.5,
        "constant": np.full(80, 3),
    }
    names = draw(st.lists(st.sampled_from(list(columns)), min_size=1, unique=True))
    rows = pd.DataFrame({name: columns[name] for name in names})
    numbers = [name for name in names if name not in ("word", "flag")]

    def some(choices):
        return draw(st.lists(st.sampled_from(choices), max_size=2, unique=True)) if choices else []

    ends = st.tuples(st.floats(-3, 0.5), st.floats(0.5, 4))
    rules = {
        "frozen": some(names),
        "increase_only": some(numbers),
        "decrease_only": some(numbers),
        "ranges": {name: draw(ends) for name in some(numbers)},
        "decimals": {name: draw(st.integers(0, 2)) for name in some(numbers)},
        "categories": {"word": ["c", "a"]} if "word" in some(names) else {},
        "rules": [f"{pair[0]} <= {pair[1]}"] if len(pair := some(numbers)) == 2 else [],
        "costs": {name: draw(st.sampled_from([1e-6, 50])) for name in some(names)},
        "max_changes": draw(st.sampled_from([None, 1, 2])),
        "max_relative": {name: draw(st.floats(0, 2)) for name in some(numbers)},
        "codes": {name: [-7, -5, 2] for name in some(numbers)},
    }
    if draw(st.booleans()):
        rows[["h0", "h1", "h2"]] = np.eye(3, dtype=int)[rng.integers(3, size=80)]
        rules["one_hot"] = [["h0", "h1", "h2"]]
    classifier = draw(st.sampled_from([DecisionTreeClassifier(random_state=0), None]))
    return rows, make_pipeline(classifier).fit(rows, rng.integers(3, size=80)), rules


@pytest.mark.slow
@pytest.mark.parametrize("kind", KIND_PARAMS)
@settings(max_examples=8)
@given(case=cases())
def test_whatever_the_table_model_and_constraints(kind, case):
    rows, model, rules = case
    build = partial(kind, steps=50) if isinstance(kind(), CounteRGan) else kind
    result = build(**rules).fit(model, rows).explain(rows)
    found = result.counterfactuals
    assert sorted([*found.index, *result.failures.index]) == list(rows.index)
    pd.testing.assert_series_equal(found.dtypes, rows.dtypes)
    if found.empty:
        return
    before = rows.loc[found.index]
    assert (model.predict(found) != model.predict(before)).all()
    kept = (found == before) | (found.isna() & before.isna())
    still_missing = kept & (found.isna() | found.isin(rules["codes"]))
    assert (kept | ~found.isin(rules["codes"])).all(axis=None)
    grouped = kept.columns.isin(["h0", "h1", "h2"])
    counts = (~kept.loc[:, ~grouped]).sum(axis=1) + (~kept.loc[:, grouped]).any(axis=1)
    assert (counts <= (rules["max_changes"] or np.inf)).all()
    for name, share in rules["max_relative"].items():
        old, new = before[name].astype(float), found[name].astype(float)
        assert (kept[name] | ((new - old).abs() <= (share + 1e-9) * old.abs())).all()
    assert kept[rules["frozen"]].all(axis=None)
    for name in rules["increase_only"]:
        assert (kept[name] | (found[name] > before[name])).all()
    for name in rules["decrease_only"]:
        assert (kept[name] | (found[name] < before[name])).all()
    for name, (low, high) in rules["ranges"].items():
        assert (still_missing[name] | found[name].astype(float).between(low, high)).all()
    for name, decimals in rules["decimals"].items():
        new = found[name][~kept[name]].astype(float)
        np.testing.assert_allclose(new, new.round(decimals), atol=1e-6)
    for name, allowed in rules["categories"].items():
        assert (still_missing[name] | found[name].isin(allowed)).all()
    for rule in rules["rules"]:
        assert not found.mask(still_missing).eval(rule.replace("<=", ">")).any()
    for group in rules.get("one_hot", ()):
        assert (np.sort(found[group], axis=1) == [0, 0, 1]).all()


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ({"frozen": ["Age"]}, "no feature 'Age'.*did you mean 'age'"),
        ({"ranges": {"age": (60, 20)}}, "lowest value and then its highest"),
        ({"ranges": {"job": (0, 1)}}, "'job' is categorical, so it cannot have a range"),
        ({"increase_only": ["job"]}, "list its categories in order"),
        ({"categories": {"job": ["Nurse"]}}, "None of the allowed categories of column 'job'"),
        ({"one_hot": [["age", "owner"]]}, "not one-hot: row 1 "),
        ({"one_hot": [["age", "owner"], ["age", "debt"]]}, "only one one-hot group"),
        ({"rules": ["age <= job"]}, "'job' is categorical, so it cannot have a rule"),
        ({"rules": ["age * tenure <= 3"]}, "one comparison of sums"),
        ({"costs": {"age": 0}}, "costs.age: input should be greater than 0"),
        ({"costs": {"age": np.inf}}, "costs.age: input should be a finite number"),
        ({"costs": {"Age": 1}}, "no feature 'Age'"),
        ({"max_changes": 0}, "max_changes: input should be greater than or equal to 1"),
        ({"max_changes": True}, "max_changes: it should be a number"),
        ({"max_relative": {"age": -0.1}}, "max_relative.age: input should be greater than or"),
        ({"max_relative": {"job": 0.1}}, "'job' holds a category.*remove it from max_relative"),
        ({"codes": {"age": ["none"]}}, "'age' is numeric, so its codes must be numbers"),
        ({"codes": {"age": [np.nan]}}, "missing values need none"),
        ({"codes": {"age": -9}}, "codes.age: .*a list"),
        ({"wanted": "aproved"}, "did you mean 'approved'"),
        ({"wanted": "declined"}, "not the favourable one"),
    ],
)
def test_a_constraint_that_cannot_be_meant_names_its_cause(constraints, cause, model, train):
    with pytest.raises(InputError, match=cause):
        Nice(**constraints).fit(model, train, decision=Decision(favourable="approved"))


@pytest.mark.parametrize(
    "text",
    ["__import__('os').getcwd() < 1", "a < b < c", "a != b", "1 < 2", "a / 0 < 1", "(" * 400, "a"],
)
def test_a_rule_is_never_run_and_only_linear_ones_parse(text):
    with pytest.raises(ValueError, match="one comparison"):
        parse_rule(text)


def test_a_rule_is_moved_to_one_side():
    rule = parse_rule("(a - `b-c`) / 2 > -3 * d + 1")
    assert (rule.weights, rule.constant) == ({"a": -0.5, "b-c": 0.5, "d": -3}, 1)
    assert rule.strict


def test_a_configs_constraints_join_the_explainers_own(model, train):
    config = Config.parse({"constraints": {"frozen": ["age"]}})
    own = Scfe(increase_only="tenure", seed=5)
    joined = choose_explainer(own, config, seed=1).explainer
    assert (joined.constraints.frozen, joined.constraints.increase_only) == (("age",), ("tenure",))
    assert (own.frozen, joined.seed, choose_explainer("scfe", config, seed=1).explainer.seed) == (
        None,
        5,
        1,
    )
    with pytest.raises(InputError, match="both set 'frozen'"):
        choose_explainer(Scfe(frozen=["job"]), config, 0)
    with pytest.raises(InputError, match="fitted already, without the config's 'frozen'"):
        choose_explainer(DiceKdTree().fit(model, train), config, 0)
