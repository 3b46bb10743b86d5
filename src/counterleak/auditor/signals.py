"""Read the family-wise test: which kinds of evidence are significant."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from counterleak.auditor.controls import CONTROL_LEVEL, verbatim_p_value
from counterleak.auditor.copies import Matches
from counterleak.auditor.game import Game, Play
from counterleak.auditor.scoring import Best
from counterleak.auditor.verdict import Signals

_CONFIDENCE_BANDS = 20


class Results:
    """The plays of one game and its copies, tested together."""

    def __init__(
        self,
        game: Game,
        plays: Sequence[Play],
        matches: Matches,
        alpha: float,
        foreign: bool,
        rows_alike: bool,
    ) -> None:
        """A `foreign` release was not made here, so it may hold anybody's rows."""
        self._game, self._plays, self._matches, self._alpha = game, plays, matches, alpha
        self._foreign = foreign
        self._evidence = game.evidence(plays, matches)
        self.family = self._evidence.test(game.rng("family"))
        self.p_values = self.family.attacks()
        self._copied_often = foreign and verbatim_p_value(matches, 1) <= alpha
        self.verbatim = 1.0
        if foreign:
            self.verbatim = verbatim_p_value(matches, fair=rows_alike and self._copied_often)
        self.successful = [play for play in plays if self.p_values[play.name] <= alpha]
        alone = [play for play in plays if not play.attack.reads_explanations]
        self.alone = Best.of(alone, game.sample.is_member) if alone else None

    def signals(self) -> Signals:
        alpha, copies = self._alpha, self.family.copies()
        access = {play.attack.access for play in self.successful}
        model = any(not play.attack.reads_explanations for play in self.successful)
        no_box = [self.p_values[p.name] for p in self._plays if p.attack.access == "released"]
        copied = min(copies, self.verbatim) <= alpha
        return Signals(
            query="query" in access,
            pairs="pairs" in access,
            released=copies <= alpha or "released" in access,
            released_clearly=copies <= alpha or min(no_box, default=1) <= min(alpha, CONTROL_LEVEL),
            model=model,
            explanations=copied or (model and self._beyond_predictions() <= alpha),
            singled_out=self._foreign and self._matches.excess(inside=True).at_all <= CONTROL_LEVEL,
            verbatim=self.verbatim <= alpha,
            copied_often=self._copied_often,
        )

    def _beyond_predictions(self) -> float:
        """Whether successful attacks still succeed among targets of equal confidence and class.

        Given the confidence, any measure of density tells members apart, with or without
        explanations, so a no-box attack counts only if it succeeds clearly by itself. One with
        shadows never counts: it reads the model's boundary, and would through any explainer.
        """
        assert self.alone is not None
        bands = np.ceil(
            _CONFIDENCE_BANDS * stats.rankdata(self.alone.scores) / len(self.alone.scores)
        )
        strata = self._game.strata * (_CONFIDENCE_BANDS + 1) + bands.astype(int)
        attacks = {
            play.name: self._evidence.attacks[play.name]
            for play in self.successful
            if play.attack.reads_explanations
            and not play.attack.shadows
            and (play.attack.access != "released" or self.p_values[play.name] <= CONTROL_LEVEL)
        }
        return (
            replace(self._evidence, attacks=attacks).test(self._game.rng("added"), strata).overall()
        )
