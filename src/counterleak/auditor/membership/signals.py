"""Test all attacks and matches together, and say how strong the evidence for each leak is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from counterleak.auditor.matching.other_columns import ColumnMatches
from counterleak.auditor.matching.rows import CLOSE, EXACT, NEAREST, SHOWS, VALUES, Matches
from counterleak.auditor.membership.controls import Sham
from counterleak.auditor.membership.family import COINCIDENCE_SHARE
from counterleak.auditor.membership.game import AttackScores, Game
from counterleak.auditor.membership.results import Match
from counterleak.auditor.membership.scoring import Best
from counterleak.auditor.membership.verdict import Strength
from counterleak.core.leaks import LeakKind
from counterleak.stats.coincidence import Excess
from counterleak.stats.controls import CONTROL_LEVEL, Control
from counterleak.stats.intervals import Estimate
from counterleak.stats.roc import Roc

_CONFIDENCE_BANDS = 20
# The level of `Strength.CLEAR`, and the lead in AUC over the controls of `Strength.BEYOND_DRIFT`.
_CLEAR_LEVEL = 0.005
_LEAD = 0.05
# This many people recognised, with no false flag, are never cleared unless chance explains it.
_LEAST_RECOGNISED = 5


class Results:
    """The attacks' scores and the matches of one game, tested as one family."""

    def __init__(
        self,
        game: Game,
        plays: Sequence[AttackScores],
        matches: Matches,
        columns: ColumnMatches | None,
        excess: dict[LeakKind, Excess],
        alpha: float,
    ) -> None:
        """`excess` has the tests against coincidence."""
        self._game, self._plays, self._excess, self._alpha = game, plays, excess, alpha
        self._weights, self._pairs = matches.weights, [] if columns is None else columns.pairs
        if columns is not None:
            self._weights = np.hstack([matches.weights, columns.weights])
        self._kinds: list[LeakKind] = list(SHOWS)
        self._kinds += ["other-columns" for _ in self._pairs]
        self._evidence = game.evidence(plays, game.matcher, self._weights)
        self.family = self._evidence.test(game.rng("family"))
        self.p_values, self._match_p_values = self.family.attacks(), self.family.matches()
        self.successful = [play for play in plays if self.p_values[play.name] <= alpha]
        alone = [play for play in plays if not play.attack.reads_explanations]
        self.alone = Best.of(alone, game.sample.is_member) if alone else None

    def strengths(self, sham: Sham | None) -> tuple[dict[LeakKind, Strength], Control | None]:
        """Return the evidence for each kind of leak, and the test against the sham if one was due.

        Nearness to members is what a slight drift would show too. Where nothing else is found, it
        must therefore beat the `sham`, which is None if both sides are training rows.
        """
        found: list[tuple[LeakKind, Strength]] = []
        nearness: list[tuple[LeakKind, float]] = []
        for play in self._telling():
            p_value = self.p_values[play.name]
            kind = play.attack.kind if play.attack.reads_explanations else "model"
            auc = Roc(play.scores, self._game.sample.is_member).auc().low
            if sham and play.attack.learns and _repeats_record(auc, sham.record_only_auc):
                found.append((kind, Strength.SUSPECTED))
            elif sham and p_value <= _CLEAR_LEVEL and auc > sham.most_auc + _LEAD:
                found.append((kind, Strength.BEYOND_DRIFT))
            elif play.attack.access == "released":
                nearness.append((kind, p_value))
            else:
                found.append((kind, self._strength(p_value)))
        for column, (kind, p_value) in enumerate(
            zip(self._kinds, self._match_p_values, strict=True)
        ):
            if column != NEAREST:
                found.append((kind, max(self._strength(p_value), self._one_sided(column))))
            elif p_value <= self._alpha:
                nearness.append((kind, p_value))
        for kind, excess in self._excess.items():
            if excess.p_value / COINCIDENCE_SHARE <= self._alpha:
                found.append((kind, Strength.BEYOND_CHANCE))
            elif excess.p_value <= min(CONTROL_LEVEL, self._alpha) or excess.unexplained:
                found.append((kind, Strength.SUSPECTED))

        paired = None
        if sham and nearness and all(each < Strength.SIGNIFICANT for _, each in found):
            no_box = [play for play in self._plays if play.attack.access == "released"]
            paired = sham.beaten(no_box, self._alpha)
        for kind, p_value in nearness:
            if paired is None or paired.passed:
                found.append((kind, self._strength(p_value)))
            elif p_value <= CONTROL_LEVEL or kind == "partial-rows":
                found.append((kind, Strength.SUSPECTED))
        strengths: dict[LeakKind, Strength] = defaultdict(lambda: Strength.NONE)
        for kind, strength in found:
            strengths[kind] = max(strengths[kind], strength)
        return dict(strengths), paired

    def matches(self) -> tuple[Match, ...]:
        """Return, for each kind of copy that was looked for, the test that says most."""
        found, is_inside = {}, self._evidence.is_inside
        odds = is_inside.sum() / (~is_inside).sum()
        for kind, excess in self._excess.items():
            p_value = min(excess.p_value / COINCIDENCE_SHARE, 1.0)
            found[kind] = Match(kind, excess.people, None, excess.columns, p_value)
        for column, (kind, p_value) in enumerate(
            zip(self._kinds, self._match_p_values, strict=True)
        ):
            weights, columns = self._weights[:, column], found[kind].columns
            is_matched = weights >= min(1, weights.max()) if weights.any() else weights > 0
            if p_value <= found[kind].p_value:
                columns = self._pairs[column - len(SHOWS)] if kind == "other-columns" else ()
                by_chance = float(is_matched[~is_inside].sum() * odds)
                members = int(is_matched[is_inside].sum())
                found[kind] = Match(kind, members, by_chance, columns, float(p_value))
        # Without a finding, the columns are those of a coincidence.
        return tuple(
            each if each.p_value <= self._alpha else replace(each, columns=())
            for each in found.values()
        )

    def _strength(self, p_value: float) -> Strength:
        if p_value > self._alpha:
            return Strength.NONE
        return Strength.CLEAR if p_value <= _CLEAR_LEVEL else Strength.SIGNIFICANT

    def _one_sided(self, column: int) -> Strength:
        """Suspect a leak where several members have a row or value matched, and no one else has."""
        is_inside = self._evidence.is_inside
        is_matched = self._weights[:, column] >= 1
        members, others = is_matched[is_inside].sum(), is_matched[~is_inside].sum()
        is_direct = column in (CLOSE, VALUES) or column >= len(SHOWS)
        # Single values are met by chance all the time, and a small holdout may then have no match.
        is_unlikely = column == EXACT or (
            is_direct and is_inside.mean() ** members <= 2 * self._alpha
        )
        is_suspect = is_unlikely and members >= _LEAST_RECOGNISED and not others
        return Strength.SUSPECTED if is_suspect else Strength.NONE

    def _telling(self) -> list[AttackScores]:
        """Return the successful attacks, less those that only repeat what the model gives away.

        Given the confidence, any measure of density tells members apart, so a no-box attack counts
        only if it succeeds clearly by itself. One with shadows never counts, and one that learns
        only if it beats the model's own: they read the model's boundary through any explainer.
        """
        on_model = [play for play in self.successful if not play.attack.reads_explanations]
        if self.alone is None or not on_model:
            return self.successful
        is_member, most = self._game.sample.is_member, self.alone.headline.auc.high
        others = [
            play
            for play in self.successful
            if play.attack.reads_explanations
            and not play.attack.shadows
            and (play.attack.access != "released" or self.p_values[play.name] <= CONTROL_LEVEL)
            and (not play.attack.learns or Roc(play.scores, is_member).auc().low > most)
        ]
        # The others must still succeed among targets of equal confidence and class.
        ranks = stats.rankdata(self.alone.scores) / len(is_member)
        keys = [self._evidence.target_blocks, self._game.strata, np.ceil(_CONFIDENCE_BANDS * ranks)]
        evidence = replace(
            self._evidence,
            attacks={play.name: self._evidence.attacks[play.name] for play in others},
            target_blocks=np.unique(keys, axis=1, return_inverse=True)[1],
            matches=self._weights[:, :0],
        )
        p_values = evidence.test(self._game.rng("added")).attacks()
        return on_model + [play for play in others if p_values[play.name] <= self._alpha]


def _repeats_record(auc: float, record_only: Estimate) -> bool:
    """Return whether the record alone tells the sides apart as well as its reply does."""
    return record_only.low > 0.5 and auc <= record_only.high
