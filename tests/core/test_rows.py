"""Rows are compared in one way, and the keyed noise of a row never changes."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from counterleak.core.profile import duplicate_groups, same
from counterleak.core.random import keyed_uniform, secret_of

CELLS = st.sampled_from([0.0, -0.0, 1.0, np.nextafter(1, 2), np.nan, -np.nan])
ROWS = pd.DataFrame({"age": [30, 41], "debt": [-0.0, np.nan], "job": ["a", None]})


@given(arrays(float, st.tuples(st.integers(0, 12), st.integers(1, 3)), elements=CELLS))
def test_rows_share_a_group_exactly_when_all_their_cells_are_the_same(values):
    groups = duplicate_groups(values)
    expected = same(values[:, None], values[None]).all(axis=2)
    assert np.array_equal(groups[:, None] == groups, expected)


def test_keyed_noise_keeps_its_values_whatever_the_dtypes():
    # If these changed, a caller could average the noise from before and after an upgrade.
    for rows in (ROWS, ROWS.astype(object), ROWS.astype({"age": float, "job": "category"})):
        assert secret_of(rows) == 12149330288617551677
        assert keyed_uniform(rows, 7, 1).ravel().tolist() == [
            0.10875583404903938,
            0.8694123031909813,
        ]
