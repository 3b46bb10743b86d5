"""Describe who is most exposed: by group, as the release grows, by linkage, and row by row.

None of this plays a part in the verdict.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special, stats

from counterleak.attacks.membership import Attack, nobox
from counterleak.auditor.groups import group_labels, large_groups, quarters
from counterleak.auditor.matching.rows import EXACT, Matches
from counterleak.auditor.membership.game import Game
from counterleak.auditor.membership.results import Breakdown, GrowthPoint, Linkage, Part
from counterleak.auditor.membership.scoring import BestAttack
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile, duplicate_groups, first_of_each, same
from counterleak.core.service import REFUSED
from counterleak.core.thresholds import boundaries, leads
from counterleak.core.types import Bools, Floats
from counterleak.stats.intervals import LEVEL, Estimate, proportion
from counterleak.stats.roc import Roc

_LEAST_SIDE = 5
_NEARNESS = ("nearest quarter", "second quarter", "third quarter", "farthest quarter")
_RELEASE_SIZES = (30, 100, 300, 1_000, 3_000, 10_000)
_QUICK = Attack("no-box", "released", partial(nobox.score, names=nobox.QUICK), nobox.QUICK)
# For the list of exposed rows.
MAX_SCORED = 20_000
LEAST_BATCH = 2_000
MAX_FALSE_POSITIVE_RATE = 0.01


def break_down(game: Game, best: BestAttack, group: str | None) -> Iterator[Breakdown]:
    """Yield the best attack's success by class, decision, distance to the boundary and group."""
    sample = game.sample
    targets, classes = sample.targets.take(sample.first_rows), np.array(game.schema.classes)
    split = partial(_breakdown, best.scores, sample.is_member)
    if targets.labels is not None:
        yield split("class", None, _named(classes, targets.labels))
    if (seen := game.predictions) is not None:
        yield split("decision", None, _named(classes, seen.classes))
        margins = leads(seen.probabilities) - boundaries(seen)
        own = margins[np.arange(len(margins)), seen.classes]
        if len(np.unique(own[seen.classes != REFUSED])) > len(classes):
            yield split("boundary", None, quarters(pd.Series(own), _NEARNESS))
    if group is not None:
        yield split("group", group, group_labels(targets.groups))


def growth(game: Game, attacks: Sequence[Attack]) -> Iterator[GrowthPoint]:
    """Yield the best of the quick no-box scores and `pairs`, on ever more of the release."""
    quick = [_QUICK, *(attack for attack in attacks if attack.name == "pairs")]
    shown = game.shown
    for size in [*(each for each in _RELEASE_SIZES if 1.5 * each < len(shown)), len(shown)]:
        part = shown.take(np.arange(size))
        best = BestAttack.of(
            replace(game, jobs=1).play(quick, part), game.sample.is_member
        ).headline
        matches = game.matcher.match(part)
        copied = float(matches.weights[game.matcher.is_member, EXACT].sum())
        yield GrowthPoint(size, best.auc, best.tpr_at_1pct_fpr, copied)


def _named(classes: np.ndarray, positions: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(positions, pd.Index(classes))


def _breakdown(
    scores: Floats,
    is_member: Bools,
    by: Literal["class", "decision", "group", "boundary"],
    column: str | None,
    labels: pd.Categorical,
) -> Breakdown:
    parts = []
    for label, chosen in large_groups(labels):
        members, others = (int((chosen & side).sum()) for side in (is_member, ~is_member))
        if min(members, others) >= _LEAST_SIDE:
            roc = Roc(scores[chosen], is_member[chosen])
            parts.append(Part(label, members, others, roc.auc(), roc.tpr_at(0.01)))
    return Breakdown(by, column, tuple(parts), _alike(parts) if len(parts) > 1 else None)


def _alike(parts: Sequence[Part]) -> float:
    """Return Cochran's p-value for equal AUCs, with each variance read from its interval."""
    aucs = np.array([part.auc.value for part in parts])
    widths = np.array([part.auc.high - part.auc.low for part in parts])
    weights = (2 * special.ndtri(0.5 + LEVEL / 2) / widths) ** 2
    spread = weights @ (aucs - np.average(aucs, weights=weights)) ** 2
    return float(stats.chi2.sf(spread, len(parts) - 1))


def link(game: Game, columns: Sequence[Hashable]) -> Linkage | None:
    """Measure explanation linkage (Goethals, Sörensen and Martens, 2023).

    An outsider knows someone's quasi-identifiers, such as age, sex and postcode. A counterfactual
    whose quasi-identifiers fit just one training row tells them the rest of it, if it was copied.
    """
    if not columns or not len(game.release):
        return None
    schema, released = game.schema, game.release.rows
    train, holdout = game.sample.members.rows, game.sample.non_members.rows
    profile = Profile.of(schema, train)
    known, keys = profile.encode(train), [schema.columns.index(name) for name in columns]

    def shares(rows: pd.DataFrame) -> tuple[Estimate, Estimate]:
        values = profile.encode(rows)
        ours, theirs = np.split(duplicate_groups(np.vstack([known, values])[:, keys]), [len(known)])
        single = np.bincount(ours, minlength=theirs.max() + 1)[theirs] == 1
        whole = same(values[single], known[first_of_each(ours)[theirs[single]]]).all(axis=1)
        return proportion(single.mean(), len(rows)), proportion(whole.sum() / len(rows), len(rows))

    (singled_out, disclosed), (by_chance, disclosed_by_chance) = shares(released), shares(holdout)
    return Linkage(tuple(map(str, columns)), singled_out, by_chance, disclosed, disclosed_by_chance)


def exposed_rows(game: Game, score: Callable[[Game], Floats], matches: Matches) -> pd.DataFrame:
    """Return the rows that the best attack flags at 1% false positives, and those copied verbatim.

    Training rows are scored in batches as large as the audit's, each beside the same non-members.
    """
    sample = game.sample
    targets = sample.targets
    others = targets.take(np.flatnonzero(~sample.is_member[targets.order]))
    rng = game.rng("exposed")
    chosen = rng.permutation(len(sample.members))[:MAX_SCORED]
    rates = np.full(len(sample.members), np.nan)
    for part in chunks(len(chosen), max(len(others), LEAST_BATCH)):
        both = sample.members.take(chosen[part]).beside(others)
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
            "row": sample.members.numbers + 1,
            "false_positive_rate": rates.round(6),
            "copied": matches.copied,
        }
    )
    rows = rows[(rows.false_positive_rate <= MAX_FALSE_POSITIVE_RATE) | rows.copied]
    order_by = ["false_positive_rate", "copied", "row"]
    return rows.sort_values(order_by, ascending=[True, False, True], ignore_index=True)
