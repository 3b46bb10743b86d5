"""The findings in plain words. The terminal and the page both use these sentences."""

from counterleak.report.wording.extraction import (
    calls_needed,
    copy_at_quoted_calls,
    counterpart,
    extraction_finding,
)
from counterleak.report.wording.kinds import DESCRIPTIONS, kinds_found, main_kinds
from counterleak.report.wording.membership import (
    breakdown_title,
    explanations_add,
    membership_caveats,
    membership_finding,
    not_run,
    unequal,
)
from counterleak.report.wording.numbers import counted, interval, percent
from counterleak.report.wording.overview import (
    decision_rule,
    guarantee,
    limit_name,
    model_note,
    quality_summary,
    title,
)

__all__ = [
    "DESCRIPTIONS",
    "breakdown_title",
    "calls_needed",
    "copy_at_quoted_calls",
    "counted",
    "counterpart",
    "decision_rule",
    "explanations_add",
    "extraction_finding",
    "guarantee",
    "interval",
    "kinds_found",
    "limit_name",
    "main_kinds",
    "membership_caveats",
    "membership_finding",
    "model_note",
    "not_run",
    "percent",
    "quality_summary",
    "title",
    "unequal",
]
