"""Checks that the attacks succeed only for the right reason, and could succeed at all."""

import numpy as np
import pandas as pd

from counterleak.auditor.copies import Matcher
from counterleak.auditor.game import Game
from counterleak.core.results.membership import Control

# Each control acts at this level, so that a clean audit is rarely spoiled.
CONTROL_LEVEL = 0.01
PLANTED_SHARE = 0.1
PLANTED_LEAST = 40


class Sham:
    """A release of training rows that are neither targets nor matched against.

    It says nothing about any target. If attacks still succeed on it, then training and holdout
    differ, and that difference is what they are detecting.
    """

    def __init__(self, game: Game, size: int) -> None:
        sample = game.sample
        rows = sample.spare[: min(size, len(sample.spare) // 2)]
        others = sample.inside.take(np.setdiff1d(np.arange(len(sample.inside)), rows))
        self._game = game
        self._matcher = Matcher(game.outsider.schema, others, sample.outside, game.rng("sham ties"))
        self._evidence = game.no_box_evidence(sample.inside.take(rows).rows, self._matcher)

    def control(self) -> Control:
        return passes_unless_significant(self._evidence.test(self._game.rng("sham")).overall())

    def beaten(self, alpha: float, copies_only: bool) -> Control:
        """A paired test of whether the real release gives away more.

        Where the rows are known to differ, only copies count: distance attacks feel a shift more
        with some releases than with others, so beating the sham would prove nothing.
        """
        game = self._game
        real = game.no_box_evidence(game.outsider.released, self._matcher)
        test = real.minus(self._evidence).test(game.rng("paired"))
        p_value = test.copies() if copies_only else test.overall()
        return Control(p_value <= alpha, p_value)


def passes_unless_significant(p_value: float) -> Control:
    return Control(p_value > CONTROL_LEVEL, p_value)


def planted(game: Game, alpha: float) -> Control:
    """Swap part of the release for training rows, and see whether the audit notices."""
    released, inside = game.outsider.released, game.sample.inside
    rng = game.rng("planted")
    count = min(
        max(round(PLANTED_SHARE * len(released)), PLANTED_LEAST), len(released), len(inside)
    )
    copies = inside.take(rng.choice(len(inside), count, replace=False)).rows
    spiked = pd.concat([copies, released.iloc[count:]], ignore_index=True)
    p_value = game.no_box_evidence(spiked, game.matcher).test(rng).overall()
    return Control(p_value <= alpha, p_value)
