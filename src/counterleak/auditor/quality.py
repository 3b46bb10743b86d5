"""How useful the explanations are to the people who get them.

Prediction gain, realism and actionability are the extraction paper's (section 6.4). Validity,
distance and copies are the membership paper's (table 3), and diversity is DiCE's.
"""

import numpy as np
import pandas as pd

from counterleak.auditor.subject import Subject
from counterleak.core.profile import Profile, same, twin_groups
from counterleak.core.randomness import stream
from counterleak.core.results.quality import Quality
from counterleak.core.schema import class_position
from counterleak.core.service import Answers
from counterleak.core.types import Floats, Ints
from counterleak.nets.autoencoder import Autoencoder


def measure_quality(subject: Subject, queries: pd.DataFrame, answers: Answers) -> Quality:
    schema, found, name = subject.model.schema, answers.counterfactuals, subject.explainer.spec
    wanted = getattr(subject.explainer, "wanted", None)
    content = schema.favourable if wanted is None else class_position(wanted, schema.classes)
    owed, owner = int(np.sum(answers.predictions.classes != content)), answers.answered
    validity = len(np.unique(owner)) / owed if owed else None
    if not len(found):
        return Quality(name, owed, validity, None, None, None)

    known, train = Profile.with_values(schema, subject.train.rows)
    profile = known.extended(queries, found)
    asked, after = profile.encode(queries), profile.encode(found)
    before = asked[owner]
    gaps = profile.gaps(before, after)
    in_spreads = np.abs(after - before) / profile.spread
    groups = twin_groups(np.vstack([train, after, asked]))
    has_twin = groups[len(train) :] <= groups[: len(train)].max()
    reached = answers.counterfactual_predictions
    rises = reached.probabilities - answers.predictions.probabilities[owner]
    # One fixed yardstick for a table, whatever the audit's seed.
    errors = Autoencoder(known, train, stream(0, "realism")).errors
    return Quality(
        explainer=name,
        queries=owed,
        validity=validity,
        changed_features=_mean((~same(before, after)).sum(axis=1)),
        distance=_mean(gaps.sum(axis=1)),
        copies_of_training_rows=_mean(has_twin[: len(after)]),
        copies_by_chance=_mean(has_twin[len(after) :]),
        prediction_gain=_mean(rises[np.arange(len(owner)), reached.classes]),
        actionability=_mean(
            np.where(schema.categorical | np.isnan(in_spreads), gaps, in_spreads).sum(axis=1)
        ),
        realism=_mean(errors(after)),
        realism_of_queries=_mean(errors(before)),
        diversity=_diversity(profile, after, owner),
    )


def _diversity(profile: Profile, rows: Floats, owner: Ints) -> float | None:
    """The mean distance between two counterfactuals of the same query."""
    order = np.argsort(owner, kind="stable")
    rows, owner, distances = rows[order], owner[order], [np.empty(0)]
    for apart in range(1, np.bincount(owner).max()):
        first = np.flatnonzero(owner[:-apart] == owner[apart:])
        distances.append(profile.gaps(rows[first], rows[first + apart]).sum(axis=1))
    return _mean(np.concatenate(distances))


def _mean(values: np.ndarray) -> float | None:
    """None if there is nothing to average, as when a policy hides the probabilities."""
    return float(values[finite].mean()) if (finite := np.isfinite(values)).any() else None
