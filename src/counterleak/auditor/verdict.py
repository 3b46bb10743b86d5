"""From test results and controls to one of three verdicts, with its reason."""

from dataclasses import dataclass

from counterleak.core.errors import listed
from counterleak.core.outsider import Access
from counterleak.core.results.membership import Controls, Headline, Source, Verdict

# `none-found` needs the best attack's AUC to be below this with confidence.
MAX_UNSEEN_AUC = 0.60

_LEAKS: dict[Source, str] = {
    "explanations": "The explanations reveal who is in the training data.",
    "model": "The model's predictions reveal who is in the training data, with no explanation.",
    "both": "The predictions reveal who is in the training data, and the explanations reveal more.",
}
_MORE = "; an outsider who can ask for explanations may do better"
_TESTED: dict[Access, str] = {
    "released": f"from the released explanations alone{_MORE}",
    "pairs": f"from the released explanations and their queries{_MORE}",
    "query": "with released explanations or with its own calls",
}


@dataclass(frozen=True)
class Signals:
    """What is significant in the family-wise test."""

    # Attacks that make calls of their own.
    query: bool
    pairs: bool
    # No-box attacks, or the count of copies.
    released: bool
    # That signal is too strong to put down to luck, whatever the sham says.
    released_clearly: bool
    # Predictions alone.
    model: bool
    # Explanations, among targets whose predictions say the same.
    explanations: bool
    # Training rows are singled out far more often than by strangers' rows. Drift cannot cause that.
    singled_out: bool
    # They are copied exactly, and no holdout row is.
    verbatim: bool
    # The same at all of alpha, and not at its share: too little for a leak, and too much to clear.
    copied_often: bool


@dataclass(frozen=True)
class Circumstances:
    access: Access
    refitted: bool
    model_tested: bool
    released: int
    queries_are_members: bool


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    source: Source | None
    reason: str
    trusted: bool


def leak_source(signals: Signals, controls: Controls, refitted: bool) -> Source | None:
    fair = refitted or controls.rows_alike
    beats_sham = controls.beats_sham is not None and controls.beats_sham.passed
    from_release = (
        signals.verbatim
        or (signals.pairs and fair)
        or (signals.released and (refitted or (beats_sham and (fair or signals.singled_out))))
    )
    if not ((signals.query and fair) or (from_release and not _copies_holdout(controls))):
        return None
    if signals.model and fair:
        return "both" if signals.explanations else "model"
    return "explanations"


def rule(signals: Signals, controls: Controls, best: Headline, setting: Circumstances) -> Ruling:
    note = _refit_note(setting)
    fair = setting.refitted or controls.rows_alike
    if source := leak_source(signals, controls, setting.refitted):
        # A few copied rows are a leak that the targets' figures do not show, but those are sound.
        return Ruling("leak", source, _LEAKS[source] + note, trusted=fair)
    if why := spoiled(controls, setting):
        return Ruling("inconclusive", None, why + note, trusted=False)
    if signals.released_clearly or signals.singled_out or signals.copied_often:
        reason = (
            "The explanations lie nearer to training rows than chance allows, but not clearly "
            "nearer than other training rows do, so a slight difference from the holdout could be "
            "the cause."
        )
        return Ruling("inconclusive", None, reason + note, trusted=True)
    if best.auc.high >= MAX_UNSEEN_AUC:
        reason = (
            "No attack succeeded, but there are too few targets to rule out an AUC of "
            f"{best.auc.high:.2f}."
        )
        return Ruling("inconclusive", None, reason + note, trusted=True)
    reason = f"No attack did better than chance {_TESTED[setting.access]}."
    return Ruling("none-found", None, reason + note, trusted=True)


def spoiled(controls: Controls, setting: Circumstances) -> str | None:
    """Why the attacks' failure shows nothing, if it does not."""
    own_records = (
        ". A counterfactual is mostly its own query, so this is what explaining holdout rows looks "
        "like, and such a release holds those people's own records."
    )
    if not setting.released:
        return "There was no counterfactual for the attacks to look at, so nothing was tested."
    if _copies_holdout(controls):
        return f"The explanations are made from holdout rows, copied exactly or nearly{own_records}"
    if setting.queries_are_members:
        return (
            "The queries are training rows, and a counterfactual is mostly its own query, so the "
            "release holds members' own records whatever the explainer does."
        )
    if controls.recoded_columns:
        return (
            f"The release is coded or scaled unlike the training rows in "
            f"{listed(controls.recoded_columns)}, so no copy could be recognised."
        )
    if not (setting.refitted or controls.rows_alike):
        return "Training and holdout rows differ, so attacks can tell them apart without any leak."
    if not controls.direction.passed:
        return (
            "Non-members score higher than members, most likely because the explanations are made "
            f"from holdout rows{own_records}"
        )
    if controls.planted is not None and not controls.planted.passed:
        return "The audit is too weak to see a leak: it missed planted copies of training rows."
    return None


def _copies_holdout(controls: Controls) -> bool:
    return controls.holdout_copies is not None and not controls.holdout_copies.passed


def _refit_note(setting: Circumstances) -> str:
    if not setting.refitted:
        return ""
    note = (
        " Training and holdout differ, so the explainer was tested on a split of the training rows"
    )
    if setting.model_tested:
        return f"{note}, and so was a copy of the model."
    return f"{note}; that leaves what the model itself reveals untested."
