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
from counterleak.auditor.membership.scoring import BestAttack
from counterleak.auditor.membership.verdict import Strength
from counterleak.auditor.options import Options
from counterleak.core.leaks import LeakKind
from counterleak.stats.controls import CONTROL_LEVEL, Control, passes_unless_significant
from counterleak.stats.intervals import Estimate
from counterleak.stats.roc import Roc

_CONFIDENCE_BANDS = 20
# The level of `Strength.CLEAR`, and the lead in AUC over the controls of `Strength.BEYOND_DRIFT`.
_CLEAR_LEVEL = 0.005
_LEAD = 0.05
# This many people recognised, with no false flag, are never cleared unless chance explains it.
_LEAST_RECOGNISED = 5


class FamilyResults:
    """The attacks' scores and the matches of one game, tested as one family."""

    def __init__(
        self,
        game: Game,
        attack_scores: Sequence[AttackScores],
        matches: Matches,
        columns: ColumnMatches | None,
        options: Options,
    ) -> None:
        self._game, self._attack_scores, alpha = game, attack_scores, options.limits.alpha
        self._alpha, matcher = alpha, game.matcher
        self._excess = matcher.row_excess(matches, True) | matcher.value_excess(
            matches, options.public
        )
        self._weights, self._pairs = matches.weights, [] if columns is None else columns.pairs
        if columns is not None:
            self._weights = np.hstack([matches.weights, columns.weights])
            self._excess["other-columns"] = columns.excess
        self._kinds: list[LeakKind] = list(SHOWS)
        self._kinds += ["other-columns" for _ in self._pairs]
        self._evidence = game.evidence(attack_scores, game.matcher, self._weights)
        self.family = self._evidence.test(game.rng("family"))
        self.p_values, self._match_p_values = self.family.attacks(), self.family.matches()
        self.successful = [
            scored for scored in attack_scores if self.p_values[scored.name] <= alpha
        ]
        alone = [scored for scored in attack_scores if not scored.attack.reads_explanations]
        self.alone = BestAttack.of(alone, game.sample.is_member) if alone else None

    def strengths(self, sham: Sham | None) -> tuple[dict[LeakKind, Strength], Control | None]:
        """Return the evidence for each kind of leak, and the test against the sham if one was due.

        Nearness to members is what a slight drift would show too. Where nothing else is found, it
        must therefore beat the `sham`, which is None if both sides are training rows.
        """
        found: list[tuple[LeakKind, Strength]] = []
        nearness: list[tuple[LeakKind, float]] = []
        for scored in self._telling():
            p_value = self.p_values[scored.name]
            kind = scored.attack.kind if scored.attack.reads_explanations else "model"
            auc = Roc(scored.scores, self._game.sample.is_member).auc().low
            if sham and scored.attack.learns and _repeats_record(auc, sham.record_only_auc):
                found.append((kind, Strength.SUSPECTED))
            elif sham and p_value <= _CLEAR_LEVEL and auc > sham.most_auc + _LEAD:
                found.append((kind, Strength.BEYOND_DRIFT))
            elif scored.attack.access == "released":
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
            no_box = [
                scored for scored in self._attack_scores if scored.attack.access == "released"
            ]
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

    def direction(self) -> Control:
        """Test that non-members score no higher than members, in the no-box attacks and rows."""
        no_box = [each.name for each in self._attack_scores if each.attack.access == "released"]
        return passes_unless_significant(self.family.reversed(no_box, slice(NEAREST + 1)))

    def matches(self) -> tuple[Match, ...]:
        """Return, for each kind of copy that was looked for, the test that says most."""
        found, is_member = {}, self._evidence.is_member
        odds = is_member.sum() / (~is_member).sum()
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
                by_chance = float(is_matched[~is_member].sum() * odds)
                members = int(is_matched[is_member].sum())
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
        is_member = self._evidence.is_member
        is_matched = self._weights[:, column] >= 1
        ours, others = is_matched[is_member].sum(), is_matched[~is_member].sum()
        is_direct = column in (CLOSE, VALUES) or column >= len(SHOWS)
        # Single values are met by chance all the time, and a small holdout may then have no match.
        is_unlikely = column == EXACT or (is_direct and is_member.mean() ** ours <= 2 * self._alpha)
        is_suspect = is_unlikely and ours >= _LEAST_RECOGNISED and not others
        return Strength.SUSPECTED if is_suspect else Strength.NONE

    def _telling(self) -> list[AttackScores]:
        """Return the successful attacks, less those that only repeat what the model gives away.

        Given the confidence, any measure of density tells members apart, so a no-box attack counts
        only if it succeeds clearly by itself. One with shadows never counts, and one that learns
        only if it beats the model's own: they read the model's boundary through any explainer.
        """
        on_model = [scored for scored in self.successful if not scored.attack.reads_explanations]
        if self.alone is None or not on_model:
            return self.successful
        is_member, most = self._game.sample.is_member, self.alone.headline.auc.high
        others = [
            scored
            for scored in self.successful
            if scored.attack.reads_explanations
            and not scored.attack.shadows
            and (scored.attack.access != "released" or self.p_values[scored.name] <= CONTROL_LEVEL)
            and (not scored.attack.learns or Roc(scored.scores, is_member).auc().low > most)
        ]
        # The others must still succeed among targets of equal confidence and class.
        ranks = stats.rankdata(self.alone.scores) / len(is_member)
        keys = [self._evidence.target_blocks, self._game.strata, np.ceil(_CONFIDENCE_BANDS * ranks)]
        evidence = replace(
            self._evidence,
            attacks={scored.name: self._evidence.attacks[scored.name] for scored in others},
            target_blocks=np.unique(keys, axis=1, return_inverse=True)[1],
            matches=self._weights[:, :0],
        )
        p_values = evidence.test(self._game.rng("added")).attacks()
        return on_model + [scored for scored in others if p_values[scored.name] <= self._alpha]


def _repeats_record(auc: float, record_only: Estimate) -> bool:
    """Return whether the record alone tells the sides apart as well as its reply does."""
    return record_only.low > 0.5 and auc <= record_only.high
