"""Describe the data and the counterfactuals, and run the paper's ablations.

The descriptions are Tables 1 and 3 and appendix A. The ablations are appendices C to E, which vary
one setting of the paper's ensemble attack at a time.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.membership.distributions import compare_distributions
from counterleak.auditor.quality import describe_release
from counterleak.auditor.release import Release
from counterleak.core.profile import Profile, duplicate_groups
from counterleak.reproductions.membership.attacks import RAW, figures, no_box_scores
from counterleak.reproductions.membership.trial import (
    CONFIDENCE,
    LEAST_RELEASED,
    SAMPLINGS,
    TARGETS,
    Method,
    Trial,
)
from counterleak.reproductions.units import Sheet, Task


def accuracy(task: Task[Method]) -> pd.DataFrame:
    trial, sheet = Trial(task), Sheet(task)
    decided = trial.model(trial.train).predict(trial.test.rows).classes
    figures = {
        "features": len(trial.schema.columns),
        "rows": len(task.dataset.people),
        "accuracy": np.mean(decided == trial.test.labels),
        "filtered_out": has_duplicate(trial.schema, trial.test.rows, trial.train.rows).mean(),
    }
    sheet.add("table1", figures)
    return sheet.to_frame()


def quality(task: Task[Method]) -> pd.DataFrame:
    trial, sheet = Trial(task), Sheet(task, explainer=task.settings.name)
    release, train = trial.release, trial.train.rows
    described = describe_release(trial.schema, release, train)
    assert described.distance is not None
    figures = {
        "distance": described.distance,
        "exact_matches": _matches(trial, release.rows),
        "exact_matches_of_queries": _matches(trial, trial.queries),
        "validity": len(release) / len(trial.queries),
    }
    sheet.add("table3", figures)
    return sheet.to_frame()


def distributions(task: Task[Method]) -> pd.DataFrame:
    trial, sheet = Trial(task), Sheet(task, explainer=task.settings.name)
    schema, train, released = task.dataset.schema, trial.train.rows, trial.release.rows
    if task.settings.codes_categories:
        # So that every explainer has the same bins, a code counts as the nearest category.
        train, released = (_named(rows, task.dataset.people.rows) for rows in (train, released))
    columns = compare_distributions(schema, train, released)
    variations = [each.total_variation for each in columns]
    sheet.add(
        "distributions",
        {"mean_variation": sum(variations) / len(variations), "most_variation": max(variations)},
    )
    # Another seed's training rows may be cut into other bins.
    for each in columns if task.seed == 0 else ():
        for label, trained, theirs in zip(each.bins, each.training, each.released, strict=True):
            for source, share in (("training", trained), (task.settings.name, theirs)):
                sheet.add(
                    "histograms", {"share": share}, column=each.column, bin=label, rows=source
                )
    return sheet.to_frame()


def _matches(trial: Trial, rows: pd.DataFrame) -> float:
    """Return the paper's re-identification rate: the mean count of equal training rows."""
    profile, train = Profile.with_values(trial.schema, trial.train.rows)
    groups = duplicate_groups(np.vstack([train, profile.encode(rows)]))
    counts = np.bincount(groups[: len(train)], minlength=groups.max() + 1)
    return float(counts[groups[len(train) :]].mean())


def _named(coded: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    rows = coded.copy()
    for name in like.select_dtypes("category").columns:
        rows[name] = like[name].cat.categories[coded[name].round().to_numpy(int)]
    return rows


RELEASE_SIZES = (500, 1_000, 2_000, 5_000, 10_000)
ATTACK_SIZES = (200, 400, 1_000, 2_000)
_BIN = 10

# A row's labels, what is released, and how many targets are asked for.
Variant = tuple[Mapping[str, object], Release, int]


def release_size(task: Task[Method]) -> pd.DataFrame:
    trial = Trial(task)
    order = np.arange(len(trial.release))
    variants = [({"size": n}, trial.release.take(order[:n]), TARGETS) for n in RELEASE_SIZES]
    return _vary(task, trial, "release-size", variants, nested=True)


def attack_size(task: Task[Method]) -> pd.DataFrame:
    trial = Trial(task)
    variants = [({"size": size}, trial.release, size) for size in ATTACK_SIZES]
    return _vary(task, trial, "attack-size", variants, nested=True)


def dice_settings(task: Task[Method]) -> pd.DataFrame:
    trial, method = Trial(task), task.settings
    labels = {
        "proximity": f"{method.proximity:g}",
        "diversity": f"{method.diversity:g}",
        "changes": "numbers" if method.numbers_only else "all",
    }
    return _vary(task, trial, "dice", [(labels, trial.release, TARGETS)])


def confidence_bins(task: Task[Method]) -> pd.DataFrame:
    """Group the queries by confidence, and attack each group's counterfactuals separately."""
    assert task.earlier is not None
    trial, starts = Trial(task), range(50, 100, _BIN)
    bins = np.digitize(100 * task.earlier[CONFIDENCE].to_numpy(), starts[1:])
    releases = (trial.release.take(np.flatnonzero(bins == n)) for n in range(len(starts)))
    variants = [
        ({"confidence": f"{start}-{start + _BIN}"}, release, TARGETS)
        for start, release in zip(starts, releases, strict=True)
    ]
    return _vary(task, trial, "confidence", variants)


def _vary(
    task: Task[Method], trial: Trial, table: str, variants: Iterable[Variant], nested: bool = False
) -> pd.DataFrame:
    """Attack each variant. `nested` variants that are capped to the same size run only once."""
    sheet = Sheet(task, explainer=task.settings.name)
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
