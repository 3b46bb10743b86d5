"""Turn the attacks' scores into figures, and pick a headline without the winner's curse."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import stats

from counterleak.auditor.game import Play
from counterleak.core.results.figures import Estimate
from counterleak.core.results.membership import AttackResult, Headline, RocPoints
from counterleak.core.types import Bools
from counterleak.stats.intervals import LEVEL, within_unit
from counterleak.stats.roc import Roc

_FOLDS = 5
_CURVE_POINTS = 46


def summarise(play: Play, is_member: Bools, p_value: float) -> AttackResult:
    roc = Roc(play.scores, is_member)
    # A fixed grid: the curve's own corners would show the order of individual targets.
    fpr = np.geomspace(1 / roc.non_members, 1, _CURVE_POINTS)
    return AttackResult(
        name=play.attack.name,
        access=play.attack.access,
        auc=roc.auc(),
        tpr_at_1pct_fpr=roc.tpr_at(0.01),
        tpr_at_10pct_fpr=roc.tpr_at(0.1),
        pr_auc=roc.pr_auc(),
        p_value=p_value,
        calls=play.calls,
        roc=RocPoints(tuple(fpr.tolist()), tuple(roc.tpr(fpr).tolist())),
    )


def headline(plays: Sequence[Play], is_member: Bools) -> Headline:
    """The strength of the best attack.

    Each fifth of the targets is scored by the attack that did best on the other four, so luck in
    the choice does not inflate the value. The bounds hold for the best attack, whichever it is.
    """
    ranks = np.array([stats.rankdata(play.scores) for play in plays])
    fold = np.empty(len(is_member), int)
    fold[np.argsort(is_member, kind="stable")] = np.arange(len(is_member)) % _FOLDS
    chosen = []
    for held in range(_FOLDS):
        rocs = [Roc(each[fold != held], is_member[fold != held]) for each in ranks]
        chosen.append(int(np.argmax([roc.auc().value + roc.tpr(0.01) for roc in rocs])))
    crossed = Roc(ranks[np.array(chosen)[fold], np.arange(len(fold))], is_member)

    rocs = [Roc(each, is_member) for each in ranks]
    joint = joint_level(len(plays))
    return Headline(
        name=plays[Counter(chosen).most_common(1)[0][0]].attack.name,
        auc=_of_best(crossed.auc().value, [(r.auc(joint), r.auc()) for r in rocs]),
        tpr_at_1pct_fpr=_of_best(
            float(crossed.tpr(0.01)), [(r.tpr_at(0.01, joint), r.tpr_at(0.01)) for r in rocs]
        ),
    )


def joint_level(count: int) -> float:
    """The level at which `count` lower bounds hold all at once."""
    return 1 - (1 - LEVEL) / count


def _of_best(value: float, intervals: list[tuple[Estimate, Estimate]]) -> Estimate:
    # Any one lucky attack could raise the lower bound, so those must hold jointly. The upper bound
    # fails only if that of the truly best attack does.
    low = max(joint.low for joint, _ in intervals)
    return within_unit(value, low, max(single.high for _, single in intervals))
