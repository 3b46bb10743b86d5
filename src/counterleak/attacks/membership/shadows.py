"""Shadow models, which show what a target's answers look like as a member and as a non-member."""

from collections.abc import Callable

import numpy as np

from counterleak.attacks.outsider import People, Shadow
from counterleak.core.parallel import Jobs, map_jobs
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats

# Fits a fresh model and explainer, of the kinds under audit, on the given rows.
Recipe = Callable[[People, np.random.Generator], Service]

COUNT = 8
MAX_ROWS = 4_000
_REFERENCE_SHARE = 0.75


def shadow_rows(targets: int, reference: int) -> int:
    """Return the number of rows that each shadow is trained on."""
    return min(MAX_ROWS, (targets + 1) // 2 + int(_REFERENCE_SHARE * reference))


def fit_shadows(
    recipe: Recipe, targets: People, reference: People, rng: np.random.Generator, jobs: Jobs
) -> tuple[Shadow, ...]:
    """Fit shadows in complementary pairs, so that each target is a member of exactly half."""
    halves = [rng.permutation(len(targets)) % 2 == 0 for _ in range(COUNT // 2)]
    others = max(shadow_rows(len(targets), len(reference)) - (len(targets) + 1) // 2, 0)

    def fit(plan: tuple[Bools, np.random.Generator]) -> Shadow:
        saw, own = plan
        padding = reference.take(own.permutation(len(reference))[:others])
        rows = targets.take(np.flatnonzero(saw)).joined(padding)
        return Shadow(recipe(rows.take(own.permutation(len(rows))), own), saw)

    plans = zip([*halves, *(~half for half in halves)], rng.spawn(COUNT), strict=True)
    return tuple(map_jobs(fit, list(plans), jobs))


def moments(signals: Floats, counted: Bools) -> tuple[Floats, Floats]:
    """Return each target's mean and spread over the counted shadows (axis 0), or NaN if none is.

    A few shadows say little about one target's spread, so it is shrunk towards the pooled spread.
    """
    counted = counted & np.isfinite(signals)
    count = counted.sum(axis=0)
    mean = np.sum(signals, axis=0, where=counted) / np.where(count, count, np.nan)
    squares = np.sum((signals - mean) ** 2, axis=0, where=counted)
    freedom = np.maximum(count - 1, 0)
    pooled = squares.sum() / max(freedom.sum(), 1) + 1e-12
    return mean, np.sqrt((squares + COUNT * pooled) / (freedom + COUNT))
