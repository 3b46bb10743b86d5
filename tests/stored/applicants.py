"""The rows and the model behind the stored files. The model's weights are written out, so that
it is the same on every processor."""

import numpy as np
import pandas as pd


def make_applicants(count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.integers(1_000, 9_000, count) / 100,
            "age": rng.integers(20, 70, count),
            "job": np.array(["clerk", "driver", "nurse"])[rng.integers(0, 3, count)],
        }
    )
    return rows.assign(outcome=np.where(score(rows).approved > 0.5, "approved", "declined"))


def score(rows):
    merit = (rows.income - 50.005) / 9 + (rows.age - 45) / 17 + 0.71 * (rows.job == "nurse")
    approved = 1 / (1 + np.exp(-merit.astype(float)))
    return pd.DataFrame({"approved": approved, "declined": 1 - approved})
