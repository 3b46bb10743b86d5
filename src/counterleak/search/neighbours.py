"""Exact nearest rows in a table of numbers, categories and missing values.

Rows are cut into compact blocks by median splits, as in a k-d tree. A query skips each block whose
bounding box is too far away and scans the others with vector instructions, so the search prunes
like a tree in few dimensions and runs at brute-force speed in many.
"""

from typing import Any, Literal

import numpy as np

from counterleak.core.parallel import chunks, map_threads
from counterleak.core.profile import Profile
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.coarse import BLOCK, caps_for, coarsened

_QUERIES_PER_JOB = 512
# Categories and missing values are placed so far apart that the kernel can tell, and counts 1.
_FAR = 1e30

# For each query and key: the least and the greatest that a row may have, and whether NaN will do.
Within = tuple[Floats, Floats, Bools]


class Neighbours:
    """An index over encoded rows.

    A number counts its difference over `scale` (the profile's range by default). Another category,
    or a missing value against a present one, counts 1. `keys` are further numbers for each row, by
    which a search can be narrowed.
    """

    def __init__(
        self,
        profile: Profile,
        values: Floats,
        scale: Floats | None = None,
        keys: Floats | None = None,
    ) -> None:
        categorical = profile.schema.categorical
        self._origin = np.where(categorical, 0.0, profile.centre)
        self._factor = np.where(categorical, _FAR, 1 / (profile.span if scale is None else scale))
        self._count, self._categorical = len(values), categorical
        points = self._place(values)
        self._rows = _partition(points)
        # Padding repeats a row of its own block, which leaves the bounding box as it is.
        padded = np.where(self._rows < 0, self._rows[:, :1], self._rows)
        self._blocks = np.ascontiguousarray(points[padded].transpose(0, 2, 1))
        self._lows = np.ascontiguousarray(self._blocks.min(axis=2).T)
        self._highs = np.ascontiguousarray(self._blocks.max(axis=2).T)
        self._caps = caps_for(values, categorical)
        self._coarse = np.ascontiguousarray(self._coarsened(values)[padded].transpose(0, 2, 1))
        keys = (values[:, :0] if keys is None else keys)[padded].transpose(0, 2, 1)
        ends = np.fmin.reduce(keys, axis=2).T, np.fmax.reduce(keys, axis=2).T
        self._keys = [np.ascontiguousarray(each, float) for each in (keys, *ends)]

    def nearest(
        self, values: Floats, k: int = 1, norm: Literal[1, 2] = 1, within: Within | None = None
    ) -> tuple[Floats, Ints]:
        """Return the distances and positions of up to `k` nearest rows. The first row wins a tie.

        Where fewer rows are `within` a query's limits, the rest of its distances are infinite.
        """
        from counterleak.search.kernel import scan

        queries = self._place(values)
        distances = np.full((len(queries), min(k, self._count)), np.inf)
        rows = np.zeros(distances.shape, np.int64)
        index = (self._blocks, self._rows, self._lows, self._highs, norm == 2)
        keys = self._keys if within else [np.empty((0, 0, 0)), *np.empty((2, 0, 0))]
        within = within or (queries[:, :0], queries[:, :0], np.empty((len(queries), 0), bool))

        caps = np.minimum(self._caps, caps_for(values, self._categorical))
        # The coarse test holds for L1 only.
        caps = caps if norm == 1 else caps[:0]

        def search(part: slice) -> None:
            key_filter: Any = (*keys, *(np.ascontiguousarray(each[part]) for each in within))
            coarse = self._coarsened(values[part]), self._coarse, caps
            scan(queries[part], *index, key_filter, coarse, distances[part], rows[part])

        map_threads(search, chunks(len(queries), _QUERIES_PER_JOB))
        return (np.sqrt(distances) if norm == 2 else distances), rows

    def _coarsened(self, values: Floats) -> Ints:
        return coarsened(values, self._origin, self._factor, self._categorical)

    def _place(self, values: Floats) -> Floats:
        points = (values - self._origin) * self._factor
        return np.ascontiguousarray(np.where(np.isnan(points), -2 * _FAR, points))


def _partition(points: Floats) -> Ints:
    """Split the rows into blocks, and return each block's row positions, padded with -1."""
    pending, blocks = [np.arange(len(points))], []
    while pending:
        rows = pending.pop()
        if len(rows) <= BLOCK:
            blocks.append(np.append(rows, np.full(BLOCK - len(rows), -1)))
            continue
        sample = points[rows[:: max(1, len(rows) // 64)]]
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        widest = np.minimum(np.abs(sample - middle), 1).sum(axis=0).argmax()
        cut = BLOCK * ((len(rows) + 2 * BLOCK - 1) // (2 * BLOCK))
        order = np.argpartition(points[rows, widest], cut)
        pending += [rows[order[:cut]], rows[order[cut:]]]
    return np.array(blocks, dtype=np.int64)
