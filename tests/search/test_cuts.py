"""The search on a tree ensemble's cuts, against trying every combination of slots."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.explainers._search.cuts import CutSearch
from counterleak.models.structure.trees import trees_of


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "max_changes"), [(2, None), (2, 1), (3, 2)])
def test_the_search_finds_the_cheapest_slots(classes, max_changes):
    rng = np.random.default_rng(classes)
    rows = pd.DataFrame(rng.integers(0, 7, (800, 4)).astype(float), columns=list("abcd"))
    merit = rows.a + rows.b * (rows.c % 3) - rows.d + rng.normal(0, 2, len(rows))
    rows.loc[::9, ["a", "c"]] = np.nan
    schema = Schema(tuple("abcd"), ("integer", "integer", "categorical", "integer"), ())
    profile, values = Profile.with_values(schema, rows)
    model = HistGradientBoostingClassifier(
        max_iter=15, max_depth=4, categorical_features=schema.categorical
    ).fit(values, pd.qcut(merit, classes, labels=False))
    search = CutSearch(trees_of(model, profile))
    every = np.array(list(product([*range(7), np.nan], repeat=4)))
    direction = np.array([[1.0]] if classes == 2 else [[-1, 0, 1], [0, -1, 1.0]])
    reaching = search.slots(every[model.predict(every) == classes - 1])

    start = search.slots(values[:40])
    costs = rng.random((40, len(search.column)))
    costs[(costs > 0.8) | np.isnan(search.upper)] = np.inf
    np.put_along_axis(costs, start, 0.0, axis=1)
    costs[np.arange(8), start[:8, 1]] = np.inf
    least = np.zeros((40, len(direction)))
    slots, total = search.cheapest(start, costs, direction, least, max_changes, width=8)

    for own, prices, found, cost in zip(start, costs, slots, total, strict=True):
        allowed = reaching[(reaching != own).sum(axis=1) <= (max_changes or 4)]
        assert cost == pytest.approx(prices[allowed].sum(axis=1).min(initial=np.inf))
        assert np.isinf(cost) or (allowed == found).all(axis=1).any()
    assert np.isfinite(total).sum() > 15
