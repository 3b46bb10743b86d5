"""What is particular to each explainer."""

import numpy as np
import pandas as pd
import pytest
from people import features, make_pipeline
from scipy.spatial.distance import pdist
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from counterleak import InputError
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.explainers import CounteRGan, DiceGradient, DiceKdTree, Nice, Scfe
from counterleak.explainers.dice_gradient import _similarities, _spread
from counterleak.nets.autoencoder import Autoencoder

NUMBERS = ["income", "age", "debt", "tenure"]


@pytest.fixture
def queries(holdout):
    return features(holdout)[:100]


def moves(explainer, model, train, queries):
    found = explainer.fit(model, train).explain(queries).counterfactuals
    differences = found[NUMBERS] - queries.loc[found.index, NUMBERS]
    return differences.abs() / (train[NUMBERS].max() - train[NUMBERS].min())


def plain_nice(model, rows, labels, query):
    """The published algorithm, one query and one feature at a time."""
    before = model.predict(query[None])[0]
    candidates = rows[(model.predict(rows) == labels) & (labels != before)]
    neighbour = candidates[(np.abs(candidates - query) / np.ptp(rows, axis=0)).sum(axis=1).argmin()]
    while model.predict(query[None])[0] == before:
        steps = [np.where(np.arange(len(query)) == j, neighbour, query) for j in range(len(query))]
        steps = [step for step in steps if (step != query).any()]
        query = steps[model.predict_proba(steps)[:, 1 - before].argmax()]
    return query


@pytest.mark.parametrize(
    "model", [LogisticRegression(), HistGradientBoostingClassifier(max_iter=9)]
)
def test_nice_equals_the_published_algorithm(model):
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(300, 5)) * [1, 10, 100, 1, 1], rng.normal(size=(40, 5))
    labels = (rows @ [1, 0.1, 0.01, 1, 0] + rng.normal(size=300) > 0).astype(int)
    found = Nice().fit(model.fit(rows, labels), rows, labels).explain(queries).counterfactuals
    np.testing.assert_array_equal(found, [plain_nice(model, rows, labels, q) for q in queries])


def test_nice_copies_single_precision_values_exactly_into_wider_queries():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).round(2), dtype="float32")
    model = LogisticRegression().fit(rows, rows.sum(axis=1) > 0)
    found = Nice().fit(model, rows).explain(rows[:50].astype(float)).counterfactuals
    assert len(found) == 50
    assert np.isin(found, rows.astype(float)).all()


def test_nice_for_proximity_moves_less_but_changes_more(model, train, holdout):
    # The two differ by a few per cent, which a hundred queries would not show reliably.
    queries = features(holdout)
    sparse, near = (moves(Nice(each), model, train, queries) for each in ("sparsity", "proximity"))
    assert near.sum().sum() < sparse.sum().sum()
    assert (near > 0).sum().sum() > (sparse > 0).sum().sum()


def test_nice_for_plausibility_stays_closer_to_the_data():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1100, 2)).repeat(3, axis=1) + 0.1 * rng.normal(size=(1100, 6))
    rows, queries = rows[:1000], rows[1000:] + rng.normal(size=(100, 6))
    model = LogisticRegression().fit(rows, rows.sum(axis=1) + 3 * rng.normal(size=1000) > 0)

    def scatter(reward):
        found = Nice(reward).fit(model, rows).explain(queries).counterfactuals.to_numpy()
        return found.reshape(100, 2, 3).var(axis=2).mean()

    assert scatter("plausibility") < 0.95 * scatter("sparsity")


def test_the_autoencoder_tells_rows_like_its_own_from_shuffled_ones():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 2)).repeat(3, axis=1) * [1, 10, 100, 1, 1, 1]
    profile = Profile.of(Schema(tuple(range(6)), ("numeric",) * 6, ()), pd.DataFrame(rows))
    errors = Autoencoder(profile, rows[:800], rng).errors
    assert 10 * errors(rows[800:]).mean() < errors(rng.permuted(rows[800:], axis=0)).mean()


def test_dice_kdtree_returns_k_distinct_training_rows(model, train, queries):
    doubled = pd.concat([train, train])
    found = DiceKdTree(k=3).fit(model, doubled).explain(queries).counterfactuals
    assert found.index.tolist() == queries.index.repeat(3).tolist()
    assert not found.reset_index().duplicated().any()
    assert len(found.merge(features(train))) == len(found)


def test_dice_kdtree_finds_a_row_whenever_one_is_within_the_constraints(model, train, holdout):
    rows, queries = features(train), features(holdout)
    explainer = DiceKdTree(frozen=["age", "job"], increase_only=["tenure"]).fit(model, rows)
    pairs = queries.assign(own=model.predict(queries), query=queries.index).merge(
        rows.assign(other=model.predict(rows)), on=["age", "job"]
    )
    possible = pairs["query"][(pairs.own != pairs.other) & (pairs.tenure_y >= pairs.tenure_x)]
    assert 0 < possible.nunique() < len(queries)
    # A row that lacks a value serves only if it is still valid with the query's value there.
    certain = possible[pairs.debt_y.notna() | pairs.debt_x.isna()]
    assert set(certain) <= set(explainer.explain(queries).counterfactuals.index) <= set(possible)


@pytest.mark.slow
@pytest.mark.parametrize("classifier", [None, HistGradientBoostingClassifier(max_iter=20)])
def test_dice_gradient_gives_k_distinct_rows_that_its_weights_spread(classifier, train, queries):
    model = make_pipeline(classifier).fit(features(train), train.outcome)

    def distance_and_spread(**weights):
        found = DiceGradient(k=3, **weights).fit(model, train).explain(queries).counterfactuals
        assert not found.reset_index().duplicated().any()
        assert len(found) >= 295
        assert (model.predict(found) != model.predict(queries.loc[found.index])).all()
        scaled = (found[NUMBERS] - queries.loc[found.index, NUMBERS]) / train[NUMBERS].std()
        closest = (
            scaled.fillna(0).groupby(level=0).apply(lambda rows: pdist(rows, "cityblock").min())
        )
        return scaled.abs().sum(axis=1).mean(), closest.mean()

    diverse = distance_and_spread(diversity=5)
    assert diverse[1] > 1.2 * distance_and_spread(diversity=0)[1]
    loose, close = (distance_and_spread(diversity=5, proximity=each)[0] for each in (0.01, 50))
    # A linear model's cheapest answers are found with little weight on proximity already.
    assert loose > (0.95 if classifier is None else 1.15) * close


def test_the_gradient_of_diversity_equals_finite_differences():
    rng = np.random.default_rng(0)
    points, costs, nudge = rng.normal(size=(5, 3, 4)), rng.random(4), rng.normal(size=(5, 3, 4))
    up, down = (np.linalg.det(_similarities(points + h * nudge, costs)) for h in (1e-6, -1e-6))
    slopes = (_spread(points, costs) * nudge).sum(axis=(1, 2))
    np.testing.assert_allclose(slopes, (up - down) / 2e-6, rtol=1e-3)


def test_scfe_finds_the_cheapest_way_across_a_linear_boundary():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 3)) * [1, 100, 1]
    model = LogisticRegression().fit(rows, rows @ [1, 0.03, 0.5] + rng.logistic(size=2000) > 0)
    queries = rows[:100] / 2
    found = Scfe().fit(model, rows).explain(queries).counterfactuals.to_numpy()
    best = np.abs(model.decision_function(queries) / model.coef_[0, 1])
    assert ((found != queries) == [False, True, False]).all()
    np.testing.assert_allclose(np.abs(found - queries)[:, 1], best, rtol=0.02, atol=0.2)


@pytest.mark.parametrize("kind", [DiceGradient, Scfe])
def test_a_plateau_is_left_without_copying_a_training_value(kind):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 12))).add_prefix("x")

    def model(rows):
        return (rows.x0.between(0.5, 0.7) & (rows.x1.abs() > 1)).astype(int)

    found = kind(wanted=1).fit(model, rows).explain(rows[:50]).counterfactuals
    assert len(found) == (model(rows[:50]) == 0).sum() == model(found).sum()
    changed = found.to_numpy()[found != rows.loc[found.index]]
    assert not np.isin(changed, rows).any()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["differentiable", "black-box"])
def test_countergan_pulls_rows_towards_the_data_of_the_wanted_class(form):
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.5
    rows = rng.normal(size=(2000, 2)) + labels[:, None] * [4, 3]
    # The model ignores the second feature, so only the discriminator can ask for that to move.
    # It starts at 0, and a GAN's runs end anywhere from 1 to 4.
    found = pd.concat(
        CounteRGan(form, passes=1, wanted=1, seed=seed)
        .fit(lambda rows: 3 * (rows.x0 - 2), rows)
        .explain(rows[~labels])
        .counterfactuals
        for seed in range(3)
    )
    assert len(found) > 0.8 * 3 * (~labels).sum()
    assert found.x1.mean() > 1


@pytest.mark.slow
def test_countergan_depends_on_its_seed(model, train, queries):
    first, second = (moves(CounteRGan(steps=50, seed=n), model, train, queries) for n in (1, 2))
    assert not first.equals(second)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Nice("sparsty"), "did you mean 'sparsity'"),
        (lambda: DiceGradient(k=21), "k must be a whole number from 1 to 20"),
        (lambda: DiceGradient(proximity=float("nan")), "proximity must be a number"),
        (lambda: CounteRGan("white"), "no form 'white'"),
        (lambda: Scfe(seed=-1), "seed"),
    ],
)
def test_a_bad_setting_is_refused_at_once(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
