"""The paper's appendices C to E: its ensemble, with one thing varied at a time."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from counterleak.auditor.release import Release
from counterleak.reproductions.membership.attacks import RAW, figures, no_box_scores
from counterleak.reproductions.membership.methods import Method
from counterleak.reproductions.membership.trial import (
    CONFIDENCE,
    LEAST_RELEASED,
    SAMPLINGS,
    TARGETS,
    Trial,
)
from counterleak.reproductions.sheet import Sheet
from counterleak.reproductions.units import Unit

RELEASE_SIZES = (500, 1_000, 2_000, 5_000, 10_000)
ATTACK_SIZES = (200, 400, 1_000, 2_000)
_BIN = 10

# A row's labels, what is released, and how many targets are asked for.
Variant = tuple[Mapping[str, object], Release, int]


def release_size(unit: Unit[Method]) -> pd.DataFrame:
    trial = Trial(unit)
    order = np.arange(len(trial.release))
    variants = [({"size": n}, trial.release.take(order[:n]), TARGETS) for n in RELEASE_SIZES]
    return _vary(unit, trial, "release-size", variants, nested=True)


def attack_size(unit: Unit[Method]) -> pd.DataFrame:
    trial = Trial(unit)
    variants = [({"size": size}, trial.release, size) for size in ATTACK_SIZES]
    return _vary(unit, trial, "attack-size", variants, nested=True)


def dice_settings(unit: Unit[Method]) -> pd.DataFrame:
    trial, method = Trial(unit), unit.settings
    labels = {
        "proximity": f"{method.proximity:g}",
        "diversity": f"{method.diversity:g}",
        "changes": "numbers" if method.numbers_only else "all",
    }
    return _vary(unit, trial, "dice", [(labels, trial.release, TARGETS)])


def confidence_bins(unit: Unit[Method]) -> pd.DataFrame:
    """The bins group the queries, and each bin's counterfactuals are a release of their own."""
    assert unit.earlier is not None
    trial, starts = Trial(unit), range(50, 100, _BIN)
    bins = np.digitize(100 * unit.earlier[CONFIDENCE].to_numpy(), starts[1:])
    releases = (trial.release.take(np.flatnonzero(bins == n)) for n in range(len(starts)))
    variants = [
        ({"confidence": f"{start}-{start + _BIN}"}, release, TARGETS)
        for start, release in zip(starts, releases, strict=True)
    ]
    return _vary(unit, trial, "confidence", variants)


def _vary(
    unit: Unit[Method], trial: Trial, table: str, variants: Iterable[Variant], nested: bool = False
) -> pd.DataFrame:
    """A small table caps the sizes, and `nested` variants of the same sizes are the same game."""
    sheet = Sheet(unit, explainer=unit.settings.name)
    known: dict[tuple[str, int, int], dict[str, float]] = {}
    for labels, release, targets in variants:
        for sampling in SAMPLINGS if len(release) >= LEAST_RELEASED else ():
            game = trial.game(sampling, release, targets)
            is_member = game.sample.is_member
            key = sampling, len(release), len(is_member)
            if not nested or key not in known:
                known[key] = figures(no_box_scores(game)[RAW], is_member)
            sizes = {"released": len(release), "targets": len(is_member)}
            sheet.add(table, known[key] | sizes, sampling=sampling, **labels)
    return sheet.to_frame()
