"""Scores from a target's nearest rows: DCR and DCR-Diff (Chen et al.), DPI (Ward et al.) and MC."""

import numpy as np

from counterleak.attacks.membership.nobox.data import NoBoxData, Norm
from counterleak.core.parallel import chunks
from counterleak.core.types import Floats

# From this many released rows per reference row, DPI's neighbourhoods often hold no reference row.
_LOPSIDED = 4
# Distances that differ by less than this share are one distance, rounded differently.
_ROUNDING = 1e-9
_CELLS = 1_000_000


def dcr(piles: NoBoxData, norm: Norm) -> Floats:
    return -piles.near(norm).to_released[:, 0] * (piles.unit or 1)


def dcr_diff(piles: NoBoxData, norm: Norm) -> Floats:
    near = piles.near(norm)
    return (near.to_reference[:, 0] - near.to_released[:, 0]) * (piles.unit or 1)


def dpi(piles: NoBoxData, norm: Norm, k: int) -> Floats:
    """Among the k nearest of both piles: released rows over reference rows, or k if none is."""
    near = piles.near(norm)
    released, reference = near.to_released[:, :k], near.to_reference[:, :k]
    order = np.argsort(np.hstack([released, reference]), axis=1, kind="stable")[:, :k]
    others = (order >= released.shape[1]).sum(axis=1)
    ratio = (order.shape[1] - others) / np.maximum(others, 1)
    if len(piles.released) > _LOPSIDED * len(piles.reference):
        # Most targets would tie at k. Order those by how far off the first reference row is.
        ratio += np.where(others, 0, 1 - released[:, -1] / np.maximum(reference[:, 0], 1e-300))
    return np.asarray(ratio)


def mc(piles: NoBoxData) -> Floats:
    """The share of released rows that are nearer than the median target's nearest one is."""
    squares = piles.near(2).to_released ** 2
    # If most targets are copied, the median is 0, and then the copies themselves count.
    radius = max(float(np.median(squares[:, 0])) * (1 - _ROUNDING), 1e-300)
    inside = (squares < radius).sum(axis=1)
    crowded = np.flatnonzero(squares[:, -1] < radius)
    if len(crowded):
        rows, repeats = np.unique(piles.released, axis=0, return_counts=True)
        for part in chunks(len(crowded), _CELLS // rows.size):
            gaps = piles.profile.distances(piles.targets[crowded[part], None], rows)
            inside[crowded[part]] = ((gaps**2).sum(axis=2) < radius) @ repeats
    return np.asarray(inside / len(piles.released))
