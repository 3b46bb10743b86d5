"""Each kind of leak in plain words, with what to do about it."""

from typing import NamedTuple

from counterleak.auditor.membership.results import Match, Membership
from counterleak.core.errors import listed
from counterleak.core.leaks import LeakKind
from counterleak.report.wording import counted


class Description(NamedTuple):
    """A short name, the report's title, and the advice with its reason."""

    name: str
    title: str
    action: str
    detail: str


_COMPARE = "Run counterleak compare to find explanations that are safe."
DESCRIPTIONS: dict[LeakKind, Description] = {
    "whole-rows": Description(
        "whole training rows",
        "These explanations hand out whole training records",
        f"Stop answering with real rows, on every path. {_COMPARE}",
        "Check fallbacks for unusual queries too. Adding noise or leaving out exact copies does "
        "not help; a private explainer does.",
    ),
    "other-columns": Description(
        "IDs or other columns of training rows",
        "These explanations name people in the training data",
        "Remove the column that comes from the training file, and audit again.",
        "A neighbour's ID, date or name identifies them whatever the heading above it says.",
    ),
    "partial-rows": Description(
        "partial or nudged copies of training rows",
        "These explanations reveal who is in the training data",
        f"Do not ship these explanations. {_COMPARE}",
        "They are built from real training rows, and a well-chosen question shows whose. Removing "
        "names or leaving out exact copies does not help; a private explainer does.",
    ),
    "values": Description(
        "single values of training rows",
        "These explanations hand out values of people in the training data",
        "Stop taking values from the training rows. Use round numbers or a private explainer.",
        "Snapping to observed values, or drawing them at random, shows rare values that belong to "
        "one person.",
    ),
    "extremes": Description(
        "one person's extreme value or category",
        "These explanations hand out one person's extreme value or category",
        "Use bounds and categories that many people share, or that are public.",
        "A column's minimum or maximum is often one person's value. If these are public facts, "
        "list them as bounds or categories in the config.",
    ),
    "own-record": Description(
        "answers that differ for a member's own record",
        "The answer to a person's own record shows whether they are in the training data",
        "Answer everyone in the same way, whether or not they are in the training data.",
        "Look for stored answers, look-ups, and margins or scores that depend on the distance to "
        "training rows. An overfitted model's boundary can show through the answers too.",
    ),
    "inference": Description(
        "membership inference from the answers",
        "These explanations reveal who is in the training data",
        f"Do not ship these explanations. {_COMPARE}",
        "The answers lean towards real training rows, and a well-chosen question shows whose.",
    ),
    "model": Description(
        "membership inference from the model's predictions",
        "This model reveals who is in its training data",
        "Retrain the model so that it overfits less.",
        "Its predictions alone give members away, and no change of explainer repairs that.",
    ),
}
# A copy of a row also shows as its values, and to the attacks. Those need no words of their own.
_IMPLIED: dict[LeakKind, tuple[LeakKind, ...]] = {
    "whole-rows": ("partial-rows", "values", "extremes", "inference"),
    "partial-rows": ("values", "extremes", "inference"),
    "values": ("extremes", "inference"),
}


def main_kinds(membership: Membership) -> list[LeakKind]:
    """Return the kinds of leak that were found, less those that follow from another."""
    kinds, matches = list(membership.kinds), {each.kind: each for each in membership.matches}
    if "values" in kinds and "partial-rows" in kinds and "whole-rows" not in kinds:
        values, rows = (
            each.members - (each.members_by_chance or 0)
            for each in (matches["values"], matches["partial-rows"])
        )
        # Values drawn from many rows do now and then meet in one answer.
        if values > 2 * rows and not membership.headline.name.startswith("probe"):
            kinds.remove("partial-rows")
    implied = {each for kind in kinds for each in _IMPLIED.get(kind, ())}
    if implied and membership.headline.name != "own_record":
        implied.add("own-record")
    return [kind for kind in kinds if kind not in implied]


def kinds_found(membership: Membership) -> str | None:
    """Return a sentence that names the kinds of leak that were found or are suspected."""
    kinds = main_kinds(membership) or list(membership.suspected)
    if not kinds:
        return None
    names = "; ".join(DESCRIPTIONS[kind].name for kind in kinds)
    return f"{'Found' if membership.kinds else 'Suspected'}: {names}."


def match_finding(match: Match) -> str:
    """Return a sentence on how many members one kind of copy concerns."""
    members = counted(match.members, "member")
    chance = "more than coincidence allows"
    if match.members_by_chance is not None:
        chance = f"where chance gives {match.members_by_chance:,.0f}"
    where = f" in {listed(match.columns)}" if match.columns else ""
    if match.kind == "other-columns":
        given, known = match.columns
        return f"The answers' column {given!r} holds the {known!r} of {members}, {chance}."
    if match.kind == "extremes":
        return f"The answers hold an extreme value or a category that one member alone has{where}."
    what = {
        "whole-rows": "equal the whole records of",
        "partial-rows": "are partial or nudged copies of the records of",
        "values": f"hold rare values{where} of",
    }
    return f"Some answers {what[match.kind]} {members}, {chance}."
