"""Tables 1 and 3, and appendix A: the data, the counterfactuals, and how alike the two are."""

import numpy as np
import pandas as pd

from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.membership.distributions import compare_distributions
from counterleak.auditor.quality import describe_release
from counterleak.core.profile import Profile, duplicate_groups
from counterleak.reproductions.membership.methods import Method
from counterleak.reproductions.membership.trial import Trial
from counterleak.reproductions.sheet import Sheet
from counterleak.reproductions.units import Unit


def accuracy(unit: Unit[Method]) -> pd.DataFrame:
    trial, sheet = Trial(unit), Sheet(unit)
    decided = trial.model(trial.train).predict(trial.test.rows).classes
    figures = {
        "features": len(trial.schema.columns),
        "rows": len(unit.dataset.people),
        "accuracy": np.mean(decided == trial.test.labels),
        "filtered_out": has_duplicate(trial.schema, trial.test.rows, trial.train.rows).mean(),
    }
    sheet.add("table1", figures)
    return sheet.to_frame()


def quality(unit: Unit[Method]) -> pd.DataFrame:
    trial, sheet = Trial(unit), Sheet(unit, explainer=unit.settings.name)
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


def distributions(unit: Unit[Method]) -> pd.DataFrame:
    trial, sheet = Trial(unit), Sheet(unit, explainer=unit.settings.name)
    schema, train, released = unit.dataset.schema, trial.train.rows, trial.release.rows
    if unit.settings.codes_categories:
        # So that every explainer has the same bins, a code counts as the nearest category.
        train, released = (_named(rows, unit.dataset.people.rows) for rows in (train, released))
    columns = compare_distributions(schema, train, released)
    gaps = [each.total_variation for each in columns]
    sheet.add(
        "distributions", {"mean_variation": sum(gaps) / len(gaps), "most_variation": max(gaps)}
    )
    # Another seed's training rows may be cut into other bins.
    for each in columns if unit.seed == 0 else ():
        for label, trained, theirs in zip(each.bins, each.training, each.released, strict=True):
            for source, share in (("training", trained), (unit.settings.name, theirs)):
                sheet.add(
                    "histograms", {"share": share}, column=each.column, bin=label, rows=source
                )
    return sheet.to_frame()


def _matches(trial: Trial, rows: pd.DataFrame) -> float:
    """The paper's re-identification rate: how many training rows each row equals, on average."""
    profile, train = Profile.with_values(trial.schema, trial.train.rows)
    groups = duplicate_groups(np.vstack([train, profile.encode(rows)]))
    counts = np.bincount(groups[: len(train)], minlength=groups.max() + 1)
    return float(counts[groups[len(train) :]].mean())


def _named(coded: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    rows = coded.copy()
    for name in like.select_dtypes("category").columns:
        rows[name] = like[name].cat.categories[coded[name].round().to_numpy(int)]
    return rows
