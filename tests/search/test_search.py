import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people import features, make_people

from counterleak.core.encoding import Layout
from counterleak.core.profile import Profile, duplicate_groups
from counterleak.core.schema import Schema, infer_kinds
from counterleak.models.builtin.network import NetworkClassifier
from counterleak.nets.layers import Layers
from counterleak.search.neighbours import Neighbours
from counterleak.search.walk import Steps, walk


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**6),
    count=st.integers(1, 900),
    kinds=st.lists(st.sampled_from(["numeric", "integer", "categorical"]), min_size=1, max_size=21),
    missing_share=st.sampled_from([0, 0.002, 0.1]),
    k=st.integers(1, 5),
    norm=st.sampled_from([1, 2]),
)
def test_neighbours_equal_brute_force_and_the_first_row_wins_ties(
    seed, count, kinds, missing_share, k, norm
):
    rng = np.random.default_rng(seed)

    def table(size, reach):
        cells = rng.uniform(-reach, reach, (size, len(kinds)))
        cells = np.where([kind == "numeric" for kind in kinds], cells, cells.round())
        return pd.DataFrame(np.where(rng.random(cells.shape) < missing_share, np.nan, cells))

    rows, queries = table(count, 2), table(40, 9)
    profile = Profile.of(Schema(tuple(rows.columns), tuple(kinds), ("a", "b")), rows)
    values, asked = profile.encode(rows), profile.encode(queries)
    distances, found = Neighbours(profile, values).nearest(asked, k, norm)

    everything = np.linalg.norm(profile.distances(asked[:, None], values), norm, axis=2)
    expected = np.argsort(everything.round(9), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(distances, np.take_along_axis(everything, expected, 1), atol=1e-6)


@given(seed=st.integers(0, 10**6), count=st.integers(1, 900), k=st.integers(1, 4))
def test_a_narrowed_search_equals_brute_force(seed, count, k):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 3)))
    profile, values = Profile.with_values(Schema((0, 1, 2), ("numeric",) * 3, ("a", "b")), rows)
    keys = np.where(rng.random((count, 2)) < 0.1, np.nan, (2 * values[:, :2]).round())
    asked, low = rng.normal(size=(30, 3)), rng.integers(-6, 6, (30, 2)).astype(float)
    high, missing = low + rng.integers(-1, 4, (30, 2)), rng.random((30, 2)) < 0.3
    index = Neighbours(profile, values, keys=keys)
    distances, _ = index.nearest(asked, k, within=(low, high, missing))

    taken = (low[:, None] <= keys) & (keys <= high[:, None]) | missing[:, None] & np.isnan(keys)
    everything = profile.distances(asked[:, None], values).sum(axis=2)
    expected = np.sort(np.where(taken.all(axis=2), everything, np.inf), axis=1)[:, :k]
    np.testing.assert_allclose(distances, expected, atol=1e-6)


def weighted(steps):
    merit = steps.candidates @ [1.0, 3.0, 2.0]
    return merit, merit >= 3


def test_the_walk_takes_the_best_reward_and_stops_when_done():
    costs = np.array([[1.0, 1, 1], [1, 10, 1]])
    ends, ended = walk(
        np.zeros((2, 3)),
        np.ones((2, 3)),
        np.zeros(2),
        weighted,
        np.arange(3),
        lambda gains, walks, columns: gains / costs[walks, columns],
    )
    assert ends.tolist() == [[0, 1, 0], [1, 0, 1]]
    assert ended.all()


def test_the_columns_of_a_group_are_copied_together():
    starts, goals, leaders = np.zeros((1, 3)), np.array([[1.0, 0.9, 1]]), np.array([0, 1, 0])
    ends, _ = walk(starts, goals, np.zeros(1), weighted, leaders)
    assert ends.tolist() == [[1, 0, 1]]


def test_a_walk_that_is_never_done_ends_at_its_goal():
    def judge(steps):
        return np.full(len(steps.row), np.nan), np.zeros(len(steps.row), bool)

    goals = np.array([[1.0, np.nan, 0.0]])
    ends, ended = walk(np.zeros((1, 3)), goals, np.zeros(1), judge, np.arange(3))
    np.testing.assert_array_equal(ends, goals)
    assert not ended.any()


def test_a_network_scores_steps_as_it_scores_the_rows_that_they_lead_to():
    rows = features(make_people(200, seed=0))
    profile, values = Profile.with_values(Schema(tuple(rows), infer_kinds(rows, {}), ()), rows)
    layout = Layout(profile)
    layers = Layers.initial((layout.size, 8, 3), "relu", np.random.default_rng(0))
    network, (row, column) = NetworkClassifier(layout, layers), np.nonzero(np.ones((100, 6)))
    steps = Steps(values[:100], values[100:], row, column, row, np.arange(6))
    quick = network.after_swaps(steps.rows, steps.goals, row, column)
    np.testing.assert_allclose(quick, network(steps.candidates), atol=1e-5)


@given(seed=st.integers(0, 10**6), count=st.integers(0, 200), width=st.integers(1, 6))
def test_duplicates_are_numbered_in_order_of_appearance(seed, count, width):
    values = np.random.default_rng(seed).choice([0, 1, np.nan], (count, width))
    numbers = {}
    expected = [numbers.setdefault(row.tobytes(), len(numbers)) for row in values]
    assert duplicate_groups(values).tolist() == expected
