"""Checks that the attacks succeed only for the right reason, and could succeed at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.auditor.copies import EXACT, Matcher, Matches
from counterleak.auditor.family import VERBATIM_SHARE
from counterleak.auditor.game import Game, Play
from counterleak.auditor.release import Release
from counterleak.core.results.membership import Control
from counterleak.membership import Attack

# Each control acts at this level, so that a clean audit is rarely spoiled.
CONTROL_LEVEL = 0.01
PLANTED_SHARE = 0.1
PLANTED_LEAST = 40


class Sham:
    """A release of training rows that are neither targets nor matched against.

    It says nothing about any target. If attacks still succeed on it, then training and holdout
    differ, and that difference is what they are detecting.
    """

    def __init__(self, game: Game, attacks: Sequence[Attack]) -> None:
        sample = game.sample
        size = max(len(game.shown), PLANTED_LEAST)
        rows = sample.spare.between(0, min(size, sample.spare.headcount // 2), size)
        others = sample.inside.take(np.flatnonzero(~np.isin(sample.inside.persons, rows.persons)))
        self._game = game
        self._matcher = Matcher(game.schema, others, sample.outside, game.rng("sham ties"))
        release = Release(rows.rows)
        plays = game.play([each for each in attacks if each.access == "released"], release)
        self._evidence = game.evidence(plays, self._matcher.match(release))

    def control(self) -> Control:
        return passes_unless_significant(self._evidence.test(self._game.rng("sham")).overall())

    def beaten(self, plays: Sequence[Play], alpha: float, copies_only: bool) -> Control:
        """A paired test of whether the real release gives away more.

        Where the rows are known to differ, only copies count: distance attacks feel a shift more
        with some releases than with others, so beating the sham would prove nothing.
        """
        game = self._game
        real = game.evidence(plays, self._matcher.match(game.release))
        played = {} if copies_only else real.attacks
        shared = {name: each for name, each in self._evidence.attacks.items() if name in played}
        paired = real.minus(replace(self._evidence, attacks=shared))
        p_value = paired.test(game.rng("paired")).overall()
        return Control(p_value <= alpha, p_value)


def passes_unless_significant(p_value: float) -> Control:
    return Control(p_value > CONTROL_LEVEL, p_value)


def planted(game: Game, alpha: float) -> Control:
    """Swap part of the release for training rows, and see whether the count of copies notices."""
    release, inside, rng = game.release, game.sample.inside, game.rng("planted")
    count = min(max(round(PLANTED_SHARE * len(release)), PLANTED_LEAST), len(release), len(inside))
    copies = inside.take(rng.choice(len(inside), count, replace=False)).rows
    release = release.take(rng.permutation(len(release)))
    rows = pd.concat([copies, release.rows.iloc[count:]], ignore_index=True)
    matches = game.matcher.match(replace(release, rows=rows))
    p_value = game.evidence([], matches).test(rng).copies()
    # A handful of verbatim rows would be seen, but anything subtler in so few would not.
    if count >= PLANTED_LEAST / 2:
        p_value = min(p_value, verbatim_p_value(matches))
    return Control(p_value <= alpha, p_value)


def verbatim_p_value(matches: Matches, share: float = VERBATIM_SHARE, fair: bool = False) -> float:
    """For training rows being copied far beyond chance while no holdout row is.

    It does not compare the two sides' shares, so it holds under drift and with a small holdout.
    If the split is `fair`, though, it is further evidence that every copy fell on the one side.
    """
    if matches.excess(inside=False).exact_copies:
        return 1.0
    excess = matches.excess(inside=True)
    people = min(excess.exact_copies, int(np.count_nonzero(matches.weights[:, EXACT])))
    # Someone with more rows is likelier to be copied.
    inside = np.average(matches.is_inside, weights=2 ** (matches.sizes / 2))
    return min(excess.exactly * (float(inside**people) if fair else 1) / share, 1.0)
