"""Checks that the attacks succeed only for the right reason, and could succeed at all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from counterleak.attacks.membership import Attack
from counterleak.attacks.outsider import Outsider, People
from counterleak.auditor.duplicates import first_occurrences, has_duplicate
from counterleak.auditor.matching.rows import NEAREST, Matcher
from counterleak.auditor.membership.family import COINCIDENCE_SHARE, Evidence
from counterleak.auditor.membership.game import AttackScores, Game
from counterleak.auditor.membership.results import OwnRecords
from counterleak.auditor.membership.scoring import BestAttack
from counterleak.auditor.release import Release
from counterleak.auditor.splits import DataSplit
from counterleak.core.profile import Profile
from counterleak.core.types import Floats
from counterleak.search.neighbours import Neighbours
from counterleak.stats.controls import CONTROL_LEVEL, Control, passes_unless_significant
from counterleak.stats.digits import decimals_of
from counterleak.stats.intervals import Estimate, far_beyond_chance
from counterleak.stats.roc import Roc

_LEAST_SHAM = 40
# So few planted rows would be seen on a rich table, but anything subtler in them would not.
_LEAST_PLANTED, _MOST_PLANTED = 20, 1_500
_MOST_SOURCES = 20_000
# Planted copies must be seen this many times running, unless they are unmistakable at once.
_PLANTINGS = 5
_UNMISTAKABLE = 1e-9
_MOST_RECORD_COLUMNS = 40
# A release needs this many rows to be compared with the table, between these quantiles.
_LEAST_COMPARED = 10
_BULK = (0.1, 0.9)


def _measure_record(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    values = outsider.profile.encode(targets.rows)[:, :_MOST_RECORD_COLUMNS]
    return np.hstack([values, decimals_of(values)])


# The control of the attacks that learn from a reply: the same classifier, given no reply.
_RECORD_ONLY = Attack("record only", "released", _measure_record, learns=True)


class Sham:
    """A release of training rows that are neither targets nor matched against.

    It says nothing about any target. If attacks still succeed on it, then training and holdout
    differ, and that difference is what they are detecting.
    """

    def __init__(self, game: Game, attacks: Sequence[Attack]) -> None:
        sample = game.sample
        size = max(len(game.shown), _LEAST_SHAM)
        rows = sample.spare.between(0, min(size, max(sample.spare.headcount // 2, 1)), size)
        others = sample.members.take(np.flatnonzero(~np.isin(sample.members.persons, rows.persons)))
        self._game = game
        self._matcher = Matcher(game.schema, others, sample.non_members, game.rng("sham ties"))
        release = Release(rows.rows)
        no_box = [each for each in attacks if each.access == "released"]
        self._attack_scores = game.play(no_box, release)
        self._evidence = self._evidence_of(self._attack_scores, release)

    @cached_property
    def control(self) -> Control:
        return passes_unless_significant(self._evidence.test(self._game.rng("sham")).overall())

    @cached_property
    def most_auc(self) -> float:
        """The upper bound on the AUC that the difference between the two sides gives an attack."""
        return BestAttack.of(self._attack_scores, self._game.sample.is_member).headline.auc.high

    @cached_property
    def record_only_auc(self) -> Estimate:
        """The AUC of a classifier that sees each target's record and no reply."""
        [scored] = self._game.play([_RECORD_ONLY])
        return Roc(scored.scores, self._game.sample.is_member).auc(1 - CONTROL_LEVEL)

    def beaten(self, attack_scores: Sequence[AttackScores], alpha: float) -> Control:
        """Test, pair by pair, whether the real release lies nearer to members than the sham."""
        real, sham = self._evidence_of(attack_scores, self._game.release), self._evidence
        shared = {name: each for name, each in sham.attacks.items() if name in real.attacks}
        paired = real.minus(replace(sham, attacks=shared))
        paired = replace(paired, matches=paired.matches[:, [NEAREST]])
        p_value = paired.test(self._game.rng("paired")).overall()
        return Control(p_value <= alpha, p_value)

    def _evidence_of(self, attack_scores: Sequence[AttackScores], release: Release) -> Evidence:
        return self._game.evidence(
            attack_scores, self._matcher, self._matcher.match(release).weights
        )


def planted(game: Game, alpha: float) -> Control:
    """Test whether a release of this size would be seen if it were made as real tools make it.

    Its rows come from the training rows nearest to the queries. Half are those rows with some
    numbers nudged, as DiCE's are, and half take only some of their values, as NICE's do.
    """
    release, members, rng = game.release, game.sample.members, game.rng("planted")
    if len(release) < _LEAST_PLANTED:
        return Control(False, 1.0)
    sources = members.rows.iloc[rng.permutation(len(members))[:_MOST_SOURCES]]
    asked = release.rows if release.queries is None else release.queries
    profile = Profile.of(game.schema, sources).extended(asked)
    known, worst = profile.encode(sources), 0.0
    index = Neighbours(profile, known)
    for _ in range(_PLANTINGS):
        part = release.take(rng.permutation(len(release))[:_MOST_PLANTED])
        queries = profile.encode(part.rows if part.queries is None else part.queries)
        # A tool skips the nearest rows that have the query's own decision.
        near = index.nearest(queries, 8)[1]
        copies = known[near[np.arange(len(near)), rng.integers(near.shape[1], size=len(near))]]
        rows = profile.decode(_disguised(profile, copies, queries, rng))
        matches = game.matcher.match(replace(part, rows=rows, other_columns=None))
        p_value = min(each.p_value for each in game.matcher.row_excess(matches, True).values())
        if p_value <= _UNMISTAKABLE:
            return Control(True, max(worst, p_value / COINCIDENCE_SHARE))
        compared = game.evidence([], game.matcher, matches.weights).test(rng).overall()
        if (worst := max(worst, min(p_value / COINCIDENCE_SHARE, compared))) > alpha:
            break
    return Control(worst <= alpha, worst)


def _disguised(
    profile: Profile, copies: Floats, queries: Floats, rng: np.random.Generator
) -> Floats:
    """Return each copy with a third of its numbers nudged, or half of its values the query's."""
    draws, schema = rng.random(copies.shape), profile.schema
    nudged = copies + rng.uniform(0.2, 1, copies.shape) * (queries - copies)
    nudged = np.where(schema.integer, nudged.round(), nudged)
    is_nudged = (draws < 1 / 3) & ~schema.categorical & ~np.isnan(nudged)
    is_partial = rng.random((len(copies), 1)) < 0.5
    partial = np.where(draws < 0.5, queries, copies)
    return np.where(is_partial, partial, np.where(is_nudged, nudged, copies))


def own_records(queries: pd.DataFrame, data: DataSplit) -> OwnRecords:
    """Count the queries that are training or holdout rows.

    Anyone's query may have a duplicate in training, so the holdout's duplicates give the chance.
    """
    schema, train, holdout = data.schema, data.train, data.holdout
    queries = queries.iloc[first_occurrences(schema, queries)]
    trained, held = (has_duplicate(schema, queries, side.rows) for side in (train, holdout))
    p_value = far_beyond_chance(trained[~held], has_duplicate(schema, holdout.rows, train.rows))
    return OwnRecords(
        len(queries), int(trained.sum()), int(held.sum()), bool(p_value <= CONTROL_LEVEL)
    )


def recoded_columns(released: pd.DataFrame, data: DataSplit) -> tuple[str, ...]:
    """Return the columns that a tool wrote in its own codes or scale, which hides any copy."""
    schema, known = data.schema, data.train.joined(data.holdout).rows
    if len(released) < _LEAST_COMPARED:
        return ()
    profile = Profile.of(schema, known)
    theirs, ours = (pd.DataFrame(profile.encode(rows)) for rows in (released, known))
    strange = (theirs < 0) | (theirs.isna() & ours.notna().all())
    unknown = schema.categorical & (strange.to_numpy().mean(axis=0) > 0.5)
    (low, high), (usual_low, usual_high) = (
        each.quantile(list(_BULK)).to_numpy() for each in (theirs, ours)
    )
    apart = ~schema.categorical & ((high < usual_low) | (low > usual_high))
    # A rare class lies apart too, but it is not squeezed together, and it is among the known rows.
    apart &= (
        (high - low < (usual_high - usual_low) / 4) | (high < profile.low) | (low > profile.high)
    )
    # Counterfactuals do move a column or two, but not most of them.
    moved = apart & (apart.sum() >= max((~schema.categorical).sum() / 3, 2))
    return tuple(str(schema.columns[j]) for j in np.flatnonzero(unknown | moved))
