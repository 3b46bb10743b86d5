"""Exact nearest rows in a table of numbers, categories and missing values.

Rows are cut into compact blocks by median splits, as in a k-d tree. A query skips each block whose
bounding box is too far away and scans the others with vector instructions, so the search prunes
like a tree in few dimensions and runs at brute-force speed in many.
"""

from typing import Literal

import numpy as np

from counterleak.core.jobs import chunks, map_threads
from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints

_BLOCK = 128
_QUERIES_PER_JOB = 512
# Categories and missing values are placed so far apart that the kernel can tell, and counts 1.
_FAR = 1e30


class Neighbours:
    """An index over encoded rows.

    A number counts its difference over `scale` (the profile's range by default). Another category,
    or a missing value against a present one, counts 1.
    """

    def __init__(self, profile: Profile, values: Floats, scale: Floats | None = None) -> None:
        categorical = profile.schema.categorical
        self._origin = np.where(categorical, 0.0, profile.centre)
        self._factor = np.where(categorical, _FAR, 1 / (profile.span if scale is None else scale))
        self._count = len(values)
        points = self._place(values)
        self._rows = _partition(points)
        # Padding repeats a row of its own block, which leaves the bounding box as it is.
        padded = np.where(self._rows < 0, self._rows[:, :1], self._rows)
        self._blocks = np.ascontiguousarray(points[padded].transpose(0, 2, 1))
        self._lows = np.ascontiguousarray(self._blocks.min(axis=2).T)
        self._highs = np.ascontiguousarray(self._blocks.max(axis=2).T)

    def nearest(self, values: Floats, k: int = 1, norm: Literal[1, 2] = 1) -> tuple[Floats, Ints]:
        """Distances to, and positions of, up to `k` nearest rows. The first row wins a tie."""
        from counterleak.search.kernel import scan

        queries = self._place(values)
        distances = np.full((len(queries), min(k, self._count)), np.inf)
        rows = np.zeros(distances.shape, np.int64)
        index = (self._blocks, self._rows, self._lows, self._highs)
        map_threads(
            lambda part: scan(queries[part], *index, norm == 2, distances[part], rows[part]),
            chunks(len(queries), _QUERIES_PER_JOB),
        )
        return (np.sqrt(distances) if norm == 2 else distances), rows

    def _place(self, values: Floats) -> Floats:
        points = (values - self._origin) * self._factor
        return np.ascontiguousarray(np.where(np.isnan(points), -2 * _FAR, points))


def _partition(points: Floats) -> Ints:
    """One line of row positions per block, padded with -1."""
    pending, blocks = [np.arange(len(points))], []
    while pending:
        rows = pending.pop()
        if len(rows) <= _BLOCK:
            blocks.append(np.append(rows, np.full(_BLOCK - len(rows), -1)))
            continue
        sample = points[rows[:: max(1, len(rows) // 64)]]
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        widest = np.minimum(np.abs(sample - middle), 1).sum(axis=0).argmax()
        cut = _BLOCK * ((len(rows) + 2 * _BLOCK - 1) // (2 * _BLOCK))
        order = np.argpartition(points[rows, widest], cut)
        pending += [rows[order[:cut]], rows[order[cut:]]]
    return np.array(blocks, dtype=np.int64)
