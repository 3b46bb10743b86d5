"""Turn the attacks' scores into figures, and pick a headline without the winner's curse."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import stats

from counterleak.attacks.outsider import ACCESS, Access
from counterleak.auditor.membership.game import AttackScores
from counterleak.auditor.membership.results import AttackResult, Headline, PrPoints, RocPoints
from counterleak.core.types import Bools, Floats
from counterleak.stats.intervals import LEVEL, Estimate, within_unit
from counterleak.stats.roc import Roc, auc_gain

_FOLDS = 5
_CURVE_POINTS = 46


def summarise(scored: AttackScores, is_member: Bools, p_value: float) -> AttackResult:
    roc = Roc(scored.scores, is_member)
    # A fixed grid: the curve's own corners would show the order of individual targets.
    fpr = np.geomspace(1 / roc.non_members, 1, _CURVE_POINTS)
    tpr = roc.tpr(fpr)
    return AttackResult(
        name=scored.name,
        access=scored.attack.access,
        auc=roc.auc(),
        tpr_at_1pct_fpr=roc.tpr_at(0.01),
        tpr_at_10pct_fpr=roc.tpr_at(0.1),
        pr_auc=roc.pr_auc(),
        p_value=p_value,
        calls=scored.calls,
        roc=RocPoints(_rounded(fpr), _rounded(tpr)),
        pr=PrPoints(_rounded(tpr), _rounded(tpr / (tpr + fpr))),
    )


class BestAttack:
    """The strongest of several attacks.

    Each fifth of the targets is scored by the attack that did best on the other four, so luck in
    the choice does not inflate the value. The bounds hold for the best attack, whichever it is.
    """

    def __init__(self, scores: Mapping[str, Floats], is_member: Bools) -> None:
        ranks = stats.rankdata(list(scores.values()), axis=1)
        fold = np.empty(len(is_member), int)
        fold[np.argsort(is_member, kind="stable")] = np.arange(len(is_member)) % _FOLDS
        chosen = [
            int(np.argmax([Roc(each[rest], is_member[rest]).merit() for each in ranks]))
            for rest in fold != np.arange(_FOLDS)[:, None]
        ]
        self.name = list(scores)[Counter(chosen).most_common(1)[0][0]]
        self.scores: Floats = ranks[np.array(chosen)[fold], np.arange(len(fold))]
        self._crossed = Roc(self.scores, is_member)
        self._rocs = [Roc(each, is_member) for each in ranks]
        # The level at which all the attacks' lower bounds hold at once.
        self._joint = 1 - (1 - LEVEL) / len(ranks)

    @classmethod
    def of(cls, attack_scores: Sequence[AttackScores], is_member: Bools) -> "BestAttack":
        return cls({scored.name: scored.scores for scored in attack_scores}, is_member)

    @cached_property
    def headline(self) -> Headline:
        aucs = [(roc.auc(self._joint), roc.auc()) for roc in self._rocs]
        tprs = [(roc.tpr_at(0.01, self._joint), roc.tpr_at(0.01)) for roc in self._rocs]
        return Headline(
            self.name,
            _of_best(self._crossed.auc().value, aucs),
            _of_best(float(self._crossed.tpr(0.01)), tprs),
        )

    def epsilon(self) -> float:
        return max(roc.epsilon(self._joint) for roc in self._rocs)


def by_access(
    attack_scores: Sequence[AttackScores], is_member: Bools, most: Access
) -> dict[Access, Headline]:
    """Return, for each access up to the `most` tested, the best attack that needs no more."""
    found, allowed = {}, []
    for access in ACCESS[: ACCESS.index(most) + 1]:
        allowed.append(access)
        if any(each.attack.access == access for each in attack_scores):
            within = [each for each in attack_scores if each.attack.access in allowed]
            found[access] = BestAttack.of(within, is_member).headline
    return found


def explanations_add(
    alone: BestAttack,
    successful: Sequence[AttackScores],
    attack_scores: Sequence[AttackScores],
    is_member: Bools,
) -> Estimate:
    """Return the AUC that the best attack, alone or joined with the model's, adds to that."""
    scores = {scored.name: scored.scores for scored in attack_scores}
    for scored in successful:
        if scored.attack.reads_explanations:
            scores[f"{scored.name} and the model"] = stats.rankdata(scored.scores) + alone.scores
    return auc_gain(BestAttack(scores, is_member).scores, alone.scores, is_member)


def _rounded(shares: Floats) -> tuple[float, ...]:
    return tuple(shares.round(5).tolist())


def _of_best(value: float, intervals: list[tuple[Estimate, Estimate]]) -> Estimate:
    # Any one lucky attack could raise the lower bound, so those must hold jointly. The upper bound
    # fails only if that of the truly best attack does.
    low = max(joint.low for joint, _ in intervals)
    return within_unit(value, low, max(single.high for _, single in intervals))
