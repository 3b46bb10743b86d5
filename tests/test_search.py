import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.search.neighbours import Neighbours
from counterleak.search.walk import walk


@given(
    seed=st.integers(0, 10**6),
    count=st.integers(1, 900),
    kinds=st.lists(st.sampled_from(["numeric", "integer", "categorical"]), min_size=1, max_size=6),
    k=st.integers(1, 5),
    norm=st.sampled_from([1, 2]),
)
def test_neighbours_equal_brute_force_and_the_first_row_wins_ties(seed, count, kinds, k, norm):
    rng = np.random.default_rng(seed)

    def table(size, reach):
        cells = rng.uniform(-reach, reach, (size, len(kinds)))
        cells = np.where([kind == "numeric" for kind in kinds], cells, cells.round())
        return pd.DataFrame(np.where(rng.random(cells.shape) < 0.1, np.nan, cells))

    rows, queries = table(count, 2), table(40, 9)
    profile = Profile.of(Schema(tuple(rows.columns), tuple(kinds), ("a", "b")), rows)
    values, asked = profile.encode(rows), profile.encode(queries)
    distances, found = Neighbours(profile, values).nearest(asked, k, norm)

    everything = np.linalg.norm(profile.gaps(asked[:, None], values), norm, axis=2)
    expected = np.argsort(everything.round(9), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(distances, np.take_along_axis(everything, expected, 1), atol=1e-6)


def test_the_walk_takes_the_best_gain_per_cost_and_stops_when_done():
    def judge(rows, walks):
        merit = rows @ [1.0, 3.0, 2.0]
        return merit, merit >= 3

    starts, goals = np.zeros((2, 3)), np.ones((2, 3))
    costs = np.array([[1.0, 1, 1], [1, 10, 1]])
    assert walk(starts, goals, np.zeros(2), costs, judge).tolist() == [[0, 1, 0], [1, 0, 1]]


def test_a_walk_that_is_never_done_ends_at_its_goal():
    def judge(rows, walks):
        return np.full(len(rows), np.nan), np.zeros(len(rows), bool)

    goals = np.array([[1.0, np.nan, 0.0]])
    ends = walk(np.zeros((1, 3)), goals, np.zeros(1), np.ones((1, 3)), judge)
    np.testing.assert_array_equal(ends, goals)
