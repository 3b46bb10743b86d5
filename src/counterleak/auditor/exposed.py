"""Which training rows are the most exposed. Only on request, and as row numbers only."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.auditor.copies import Matches
from counterleak.auditor.game import Game
from counterleak.core.jobs import chunks
from counterleak.core.types import Floats

MAX_SCORED = 20_000
LEAST_BATCH = 2_000
MAX_FALSE_POSITIVE_RATE = 0.01


def exposed_rows(game: Game, score: Callable[[Game], Floats], matches: Matches) -> pd.DataFrame:
    """The rows that the best attack flags at 1% false positives, and those copied verbatim.

    Training rows are scored in batches as large as the audit's, each beside the same non-members.
    """
    sample = game.sample
    targets = sample.targets
    others = targets.take(np.flatnonzero(~sample.is_member[targets.order]))
    rng = game.rng("exposed")
    chosen = rng.permutation(len(sample.inside))[:MAX_SCORED]
    rates = np.full(len(sample.inside), np.nan)
    for part in chunks(len(chosen), max(len(others), LEAST_BATCH)):
        both = sample.inside.take(chosen[part]).beside(others)
        order = rng.permutation(len(both))
        # Every row is a target of its own here, whoever's it is.
        batch = replace(both.take(order), persons=np.arange(len(both)))
        scores = np.empty(len(both))
        is_member = order < len(both) - len(others)
        scores[order] = score(
            replace(game, sample=replace(sample, targets=batch, is_member=is_member))
        )
        ours, theirs = np.split(scores, [len(both) - len(others)])
        rates[chosen[part]] = 1 - np.searchsorted(np.sort(theirs), ours) / len(theirs)
    rows = pd.DataFrame(
        {
            "row": sample.inside.numbers + 1,
            "false_positive_rate": rates.round(6),
            "copied": matches.copied,
        }
    )
    rows = rows[(rows.false_positive_rate <= MAX_FALSE_POSITIVE_RATE) | rows.copied]
    order_by = ["false_positive_rate", "copied", "row"]
    return rows.sort_values(order_by, ascending=[True, False, True], ignore_index=True)
