"""Checks that the attacks succeed only for the right reason, and could succeed at all."""

import numpy as np
import pandas as pd
from scipy import stats

from counterleak.auditor.copies import Matcher
from counterleak.auditor.game import Game
from counterleak.core.features import ranked_codes
from counterleak.core.profile import Profile
from counterleak.core.results import Control
from counterleak.core.schema import Schema

# Each control acts at this level, so that a clean audit is rarely spoiled.
CONTROL_LEVEL = 0.01
PLANTED_SHARE = 0.1
PLANTED_LEAST = 40
_MOST_NAMED = 5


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

    def beaten(self, alpha: float) -> Control:
        """A paired test of whether the real release gives away more."""
        game = self._game
        real = game.no_box_evidence(game.outsider.released, self._matcher)
        p_value = real.minus(self._evidence).test(game.rng("paired")).overall()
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


def differing_columns(
    schema: Schema, train: pd.DataFrame, holdout: pd.DataFrame
) -> tuple[str, ...]:
    """The columns whose distributions differ most clearly. They explain a verdict, never set it."""
    profile = Profile.of(schema, pd.concat([train, holdout]))
    values = np.vstack([profile.encode(train), profile.encode(holdout)])
    side = np.arange(len(values)) < len(train)
    found = []
    for j, cells in enumerate(values.T):
        missing = np.isnan(cells)
        if j in profile.levels:
            bins = np.minimum(ranked_codes(cells), 20)
        else:
            bins = np.floor(10 * (stats.rankdata(np.nan_to_num(cells)) - 1) / len(cells))
        test = stats.chi2_contingency(
            stats.contingency.crosstab(side, np.where(missing, -1, bins))[1]
        )
        if test.pvalue < CONTROL_LEVEL / values.shape[1]:
            found.append((-test.statistic, str(schema.columns[j])))
    return tuple(name for _, name in sorted(found)[:_MOST_NAMED])
