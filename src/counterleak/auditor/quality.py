"""Measure what the model decides, and how useful its explanations are to those who get them.

Prediction gain, realism and actionability are the extraction paper's (section 6.4). Validity,
distance and copies are the membership paper's (table 3), and diversity is DiCE's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from counterleak.attacks.outsider import People
from counterleak.auditor.duplicates import first_occurrences, has_duplicate_among
from counterleak.auditor.groups import group_labels, large_groups
from counterleak.auditor.records import Records
from counterleak.auditor.release import Release
from counterleak.auditor.results import DecisionSummary, GroupQuality, Quality
from counterleak.auditor.splits import split
from counterleak.auditor.target import MAX_RETRAINED_ROWS, AuditTarget
from counterleak.core.errors import InputError
from counterleak.core.parallel import Jobs, map_jobs
from counterleak.core.profile import Profile, same
from counterleak.core.random import stream
from counterleak.core.schema import Schema, class_position
from counterleak.core.service import REFUSED, Answers
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers.batch import is_wanted
from counterleak.models.cloning import Learner
from counterleak.models.model import Model
from counterleak.nets.autoencoder import Autoencoder
from counterleak.serving.function import FunctionExplainer
from counterleak.stats.intervals import Estimate, repeated_share

# A few holdout rows with a new category are normal. More than this is a model that does not fit.
_MOST_REFUSED = 0.05
MAX_DECIDED = 20_000
_RETRAININGS, _RETRAINED_SHARE = 3, 0.9


def retrain(learner: Learner, train: Records, seed: int, jobs: Jobs) -> tuple[Model, ...]:
    """Return clones of the model trained on 90% of the people, or none if that cannot be done."""
    if train.labels is None or len(train) > MAX_RETRAINED_ROWS:
        return ()

    def fit(rng: np.random.Generator) -> Model:
        kept = split(train, _RETRAINED_SHARE, rng)[0]
        assert kept.labels is not None
        return learner(kept.rows[kept.labels >= 0], kept.labels[kept.labels >= 0], rng)

    try:
        return tuple(map_jobs(fit, stream(seed, "survival").spawn(_RETRAININGS), jobs))
    except InputError:
        return ()


def measure_quality(
    audited: AuditTarget,
    people: Records,
    answers: Answers,
    group: str | None = None,
    retrained: Sequence[Model] = (),
) -> Quality:
    """Measure those of the answers to `people` that do change the decision."""
    assert audited.explainer is not None
    schema, name, queries = audited.data.schema, audited.explainer.spec, people.rows
    # An explainer that was fitted elsewhere may have another model or decision rule in mind.
    before, after = answers.predictions, answers.counterfactual_predictions
    valid = is_wanted(schema, before.classes[answers.answered], after.classes)
    if isinstance(audited.explainer, FunctionExplainer):
        valid &= audited.explainer.meets_constraints(audited.data.train.rows, queries, answers)
    answers = Answers(before, answers.counterfactuals[valid], after.take(valid))
    found, wanted = answers.counterfactuals, getattr(audited.explainer, "wanted", None)
    content = schema.favourable if wanted is None else class_position(wanted, schema.classes)
    is_owed, owner = answers.predictions.classes != content, answers.answered
    owed = int(is_owed.sum())
    validity = len(np.unique(owner)) / owed if owed else None
    if not len(found):
        return Quality(name, owed, validity)

    rows = _Compared(schema, audited.data.train.rows, queries, found)
    by_group = () if group is None else tuple(_by_group(people.groups, is_owed, owner, rows))
    reached = answers.counterfactual_predictions
    rises = reached.probabilities - answers.predictions.probabilities[owner]
    # One fixed yardstick for a table, whatever the audit's seed.
    errors = Autoencoder(rows.known, rows.train, stream(0, "realism")).errors
    return replace(
        rows.changes(Quality(name, owed, validity, None, None, rows.copies), owner),
        copies_by_chance=rows.copies_by_chance,
        prediction_gain=_mean(rises[np.arange(len(owner)), reached.classes]),
        realism=_mean(errors(rows.found)),
        realism_of_queries=_mean(errors(rows.asked[owner])),
        diversity=_diversity(rows.profile, rows.found, owner),
        survival=_survival(retrained, answers),
        group=group,
        by_group=by_group,
        by_group_p_value=_same_validity(by_group),
    )


def _survival(retrained: Sequence[Model], answers: Answers) -> Estimate | None:
    if not retrained:
        return None
    before, schema = answers.predictions.classes[answers.answered], retrained[0].schema
    lasts = [
        is_wanted(schema, before, each.predict(answers.counterfactuals).classes)
        for each in retrained
    ]
    return repeated_share(np.array(lasts, float), np.zeros(len(before), int), np.ones(1))


def _by_group(
    groups: np.ndarray, is_owed: Bools, owner: Ints, rows: "_Compared"
) -> Iterator[GroupQuality]:
    is_answered = np.isin(np.arange(len(groups)), owner)
    before = rows.asked[owner]
    distances = rows.profile.distances(before, rows.found).sum(axis=1)
    changes = (~same(before, rows.found)).sum(axis=1)
    for label, chosen in large_groups(group_labels(groups)):
        shares = float(is_owed[chosen].mean()), _mean(is_answered[chosen & is_owed])
        sizes = _mean(distances[chosen[owner]]), _mean(changes[chosen[owner]])
        yield GroupQuality(label, int(chosen.sum()), *shares, *sizes)


def _same_validity(groups: Sequence[GroupQuality]) -> float | None:
    """Return the p-value of the least likely group, by Fisher's test against all the others."""
    owed = np.array([round(each.people * each.rejected) for each in groups], int)
    answered = np.rint(owed * [each.validity or 0 for each in groups]).astype(int)
    counts = np.column_stack([answered, owed - answered])[owed > 0]
    if len(counts) < 2:
        return None
    tests = [stats.fisher_exact([own, counts.sum(axis=0) - own]).pvalue for own in counts]
    # With two groups, both tests are the same one.
    return min(float(min(tests)) * (len(tests) if len(tests) > 2 else 1), 1.0)


def describe_release(schema: Schema, release: Release, train: pd.DataFrame) -> Quality:
    """Measure what can be said of a given release without its explainer."""
    queries = release.rows[:0] if release.queries is None else release.queries
    rows = _Compared(schema, train, queries, release.rows)
    count = len(first_occurrences(schema, queries)) or len(release)
    plain = Quality("released", count, None, None, None, rows.copies)
    return rows.changes(plain, np.arange(len(queries))) if len(queries) else plain


class _Compared:
    """Training rows, queries and counterfactuals, all in one encoding."""

    def __init__(
        self, schema: Schema, train: pd.DataFrame, queries: pd.DataFrame, found: pd.DataFrame
    ) -> None:
        self.known, self.train = Profile.with_values(schema, train)
        self.profile = self.known.extended(queries, found)
        self.asked, self.found = self.profile.encode(queries), self.profile.encode(found)
        is_duplicate = has_duplicate_among(np.vstack([self.found, self.asked]), self.train)
        self.copies, self.copies_by_chance = map(_mean, np.split(is_duplicate, [len(found)]))

    def changes(self, quality: Quality, owner: Ints) -> Quality:
        profile, before, after = self.profile, self.asked[owner], self.found
        distances, in_spreads = (
            profile.distances(before, after),
            np.abs(after - before) / profile.spread,
        )
        efforts = np.where(profile.schema.categorical | np.isnan(in_spreads), distances, in_spreads)
        return replace(
            quality,
            changed_features=_mean((~same(before, after)).sum(axis=1)),
            distance=_mean(distances.sum(axis=1)),
            actionability=_mean(efforts.sum(axis=1)),
        )


def _diversity(profile: Profile, rows: Floats, owner: Ints) -> float | None:
    """Return the mean distance between two counterfactuals of the same query."""
    order = np.argsort(owner, kind="stable")
    rows, owner, distances = rows[order], owner[order], [np.empty(0)]
    for apart in range(1, np.bincount(owner).max()):
        first = np.flatnonzero(owner[:-apart] == owner[apart:])
        distances.append(profile.distances(rows[first], rows[first + apart]).sum(axis=1))
    return _mean(np.concatenate(distances))


def _mean(values: np.ndarray) -> float | None:
    """Return the mean of the finite values, or None, as when a policy hides the probabilities."""
    return float(values[finite].mean()) if (finite := np.isfinite(values)).any() else None


def summarise_decisions(model: Model, holdout: People) -> DecisionSummary:
    holdout = holdout.take(np.arange(0, len(holdout), -(-len(holdout) // MAX_DECIDED)))
    decided = model.predict(holdout.rows).classes
    refused = decided == REFUSED
    if refused.mean() > _MOST_REFUSED:
        reason = pd.Series(model.refusals(holdout.rows[refused])).mode()[0]
        raise InputError(
            f"The model cannot score {refused.mean():.0%} of the holdout rows: "
            f"{reason or 'it gives no probabilities for them'}."
        )
    classes, favourable = model.schema.classes, model.schema.favourable
    shares = np.bincount(decided[~refused], minlength=len(classes)) / (~refused).sum()
    return DecisionSummary(
        rule=model.rule.describe(),
        favourable=None if favourable is None else classes[favourable],
        shares=dict(zip(classes, shares.tolist(), strict=True)),
        rejected=None if favourable is None else float(1 - shares[favourable]),
        refused=float(refused.mean()),
        accuracy=None if holdout.labels is None else float((decided == holdout.labels).mean()),
    )
