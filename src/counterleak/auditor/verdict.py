"""From test results and controls to one of three verdicts, with its reason."""

from dataclasses import dataclass

from counterleak.core.results.membership import Controls, Headline, Source, Verdict

# `none-found` needs the best attack's AUC to be below this with confidence.
MAX_UNSEEN_AUC = 0.60

_LEAKS: dict[Source, str] = {
    "explanations": "The explanations reveal who is in the training data.",
    "model": "The model's predictions reveal who is in the training data, with no explanation.",
    "both": "The predictions reveal who is in the training data, and the explanations reveal more.",
}
_REFITTED = (
    " Training and holdout differ, so the explainer was tested on a split of the training rows;"
    " that leaves what the model itself reveals untested."
)


@dataclass(frozen=True)
class Signals:
    """What is significant in the family-wise test."""

    # Attacks that make calls of their own.
    query: bool
    # No-box attacks, or the count of copies.
    released: bool
    # Predictions alone.
    model: bool
    # Explanations, among targets whose predictions say the same.
    explanations: bool


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    source: Source | None
    reason: str
    trusted: bool


def leak_source(signals: Signals, controls: Controls, refitted: bool) -> Source | None:
    fair = refitted or controls.rows_alike
    beats_sham = controls.beats_sham is not None and controls.beats_sham.passed
    if not ((signals.query and fair) or (signals.released and (refitted or beats_sham))):
        return None
    if signals.model and fair:
        return "both" if signals.explanations else "model"
    return "explanations"


def rule(
    signals: Signals, controls: Controls, best: Headline, refitted: bool, released: int
) -> Ruling:
    note = _REFITTED if refitted else ""
    fair = refitted or controls.rows_alike
    if source := leak_source(signals, controls, refitted):
        return Ruling("leak", source, _LEAKS[source] + note, trusted=fair)

    if not released:
        reason = (
            "The explainer produced no counterfactual for any holdout row, so there was nothing "
            "to test."
        )
        return Ruling("inconclusive", None, reason, trusted=False)

    def unsure(reason: str, trusted: bool = False) -> Ruling:
        return Ruling("inconclusive", None, reason + note, trusted)

    if not fair:
        return unsure(
            "Training and holdout rows differ, so attacks can tell them apart without any leak."
        )
    if not controls.direction.passed:
        return unsure(
            "Non-members score higher than members, most likely because the explanations draw on "
            "holdout rows."
        )
    if controls.planted is not None and not controls.planted.passed:
        return unsure(
            "The audit is too weak to see a leak: it missed training rows planted among the "
            "explanations."
        )
    if signals.released:
        return unsure(
            "The explanations lie nearer to training rows than chance allows, but no nearer than "
            "other training rows do, so a slight difference from the holdout could be the cause.",
            trusted=True,
        )
    if best.auc.high >= MAX_UNSEEN_AUC:
        return unsure(
            "No attack succeeded, but there are too few targets to rule out an AUC of "
            f"{best.auc.high:.2f}.",
            trusted=True,
        )
    reason = "No attack did better than chance, with released explanations or with its own calls."
    return Ruling("none-found", None, reason + note, trusted=True)
