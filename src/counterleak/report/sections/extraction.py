"""The extraction check in plain words, with what to do about its result."""

from collections.abc import Iterator

from counterleak.auditor.extraction.results import Cost, CurvePoint, Extraction
from counterleak.auditor.results import Findings
from counterleak.config import Knowledge
from counterleak.report.wording import Advice, counted, percent
from counterleak.stats.intervals import Estimate

# The budget that the sentence on extraction quotes.
_QUOTED_CALLS = 100
_GOAL = 0.9
# A smaller saving than this is within what repeats differ by.
_CLEAR_SAVING = 0.8


def summary(extraction: Extraction) -> list[str]:
    return [extraction_finding(extraction)]


def advice(extraction: Extraction, findings: Findings) -> Iterator[Advice]:
    if extraction.is_informative:
        yield Advice(
            "Limit the calls that one person can make.",
            "Any model can be extracted with enough of them. The curves below show how many.",
        )


def extraction_finding(extraction: Extraction, outsider: Knowledge = "schema") -> str:
    if extraction.balanced_floor == 1:
        return "The model gives every holdout row the same decision, so there is nothing to copy."
    quoted = [p for p in extraction.best if (p.outsider, p.calls) == (outsider, _QUOTED_CALLS)]
    if not extraction.is_informative or len(quoted) < 2:
        return (
            f"The model turned away {percent(extraction.refused)} of the outsider's queries, so "
            "this audit cannot say how cheaply it can be copied."
        )
    alone, helped = (percent(point.balanced_agreement.value) for point in quoted)
    has = "no real data" if outsider == "schema" else counted(extraction.outsider_rows, "real row")
    cost = next(
        c for c in extraction.costs if (c.outsider, c.balanced_agreement) == (outsider, _GOAL)
    )
    return (
        f"For an outsider with {has}, {_saving(extraction, cost)}. At {_QUOTED_CALLS} calls its "
        f"surrogate reaches {helped} with explanations and {alone} without, where a constant guess "
        f"gets {percent(extraction.balanced_floor)}."
    )


def _saving(extraction: Extraction, cost: Cost) -> str:
    goal = f"{percent(cost.balanced_agreement)} balanced agreement"
    helped, alone = cost.with_explanations, cost.without_explanations
    most = max(point.calls for point in extraction.best)
    if helped is None and alone is None:
        return f"{goal} was not reached in {most:,} calls, with explanations or without"
    ours, theirs = (calls_needed(extraction, each) for each in (helped, alone))
    if alone is None:
        return (
            f"{goal} takes {ours} calls with explanations, and was not reached in {most:,} without"
        )
    if ours == theirs:
        return f"{goal} takes {ours} calls, with explanations or without"
    if helped is not None and helped < _CLEAR_SAVING * alone:
        return f"explanations cut the calls needed to reach {goal} from {theirs} to {ours}"
    return f"{goal} takes {theirs} calls without explanations, and they hardly lower that"


def calls_needed(extraction: Extraction, calls: int | None) -> str:
    if calls is None:
        return "not reached"
    fewest = min(point.calls for point in extraction.best)
    return f"{fewest:,} or fewer" if calls <= fewest else f"about {calls:,}"


def counterpart(extraction: Extraction, point: CurvePoint) -> CurvePoint | None:
    """Return the same attack at the same number of calls, without explanations."""
    wanted = (point.attack, point.outsider, point.calls, False)
    found = (
        p for p in extraction.curves if (p.attack, p.outsider, p.calls, p.explanations) == wanted
    )
    return next(found, None)


def surrogate_at_quoted_calls(findings: Findings) -> Estimate | None:
    """Return the best surrogate's figure for an outsider with explanations and no real data."""
    points = (
        findings.extraction.best
        if findings.extraction and findings.extraction.is_informative
        else ()
    )
    wanted = ("schema", True, _QUOTED_CALLS)
    return next(
        (p.balanced_agreement for p in points if (p.outsider, p.explanations, p.calls) == wanted),
        None,
    )
