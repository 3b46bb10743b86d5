"""An explainer that was saved in format 1 gives the answers that it gave then.

The stored generator is all zeros, so its answers come from the seeded perturbations and the bounds.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from counterleak.explainers import load

STORED = Path(__file__).parent / "format-1"
# Some lie beyond the synthetic rows, which reach from 0 to 100.
QUERIES = pd.DataFrame({"a": np.arange(-30.0, 130, 8), "b": np.arange(120.0, -20, -7)})


def linear():
    model = LogisticRegression().fit(QUERIES, np.arange(len(QUERIES)) % 2)
    model.coef_, model.intercept_ = np.array([[0.1, 0.1]]), np.array([-10.5])
    return model


def function():
    return lambda rows: 1 / (1 + np.exp(10.5 - (rows.a + rows.b).to_numpy() / 10))


@pytest.mark.parametrize("model", [linear, function])
def test_a_saved_generator_answers_as_before(model):
    name = STORED / f"countergan-dp-{model.__name__}"
    found = load(name.with_suffix(".json")).fit(model()).explain(QUERIES).counterfactuals
    before = pd.read_csv(name.with_suffix(".csv"), index_col=0)
    assert len(before) > 5
    pd.testing.assert_frame_equal(found, before, check_index_type=False, rtol=0, atol=0.11)
