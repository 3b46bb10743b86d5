"""The rows that an instance-based explainer draws on, indexed by the class they could answer."""

import numpy as np

from counterleak.core.types import Floats, Ints
from counterleak.explainers.base import Batch, is_wanted
from counterleak.search.neighbours import Neighbours


class Pool:
    def __init__(self, rows: Batch, usable: Ints) -> None:
        self.values: Floats = rows.values[usable]
        self.classes: Ints = rows.predictions.classes[usable]
        self._schema = rows.profile.schema
        self._by_class = {}
        for decided in np.unique(self.classes):
            members = np.flatnonzero(self.classes == decided)
            self._by_class[decided] = members, Neighbours(rows.profile, self.values[members])

    def nearest_unlike(self, queries: Batch, k: int) -> tuple[Ints, Ints]:
        """Up to `k` rows with a wanted class per query, nearest first, and each one's query."""
        owners, rows = [np.empty(0, int)], [np.empty(0, int)]
        distances: list[Floats] = [np.empty(0)]
        for decided, (members, index) in self._by_class.items():
            asking = np.flatnonzero(is_wanted(self._schema, queries.predictions.classes, decided))
            distance, nearest = index.nearest(queries.values[asking], k)
            owners.append(asking.repeat(nearest.shape[1]))
            rows.append(members[nearest].ravel())
            distances.append(distance.ravel())
        owner, row = np.concatenate(owners), np.concatenate(rows)
        order = np.lexsort((row, np.concatenate(distances), owner))
        owner, row = owner[order], row[order]
        rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
        return row[rank < k], owner[rank < k]
