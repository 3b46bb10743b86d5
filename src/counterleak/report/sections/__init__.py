"""One section of the report for each check: a module here and a template, both under its name."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, Protocol, cast

from counterleak.auditor.results import Findings
from counterleak.report.wording import Advice


class Section(Protocol):
    """What a section's module has. The terminal and the page both use these sentences."""

    def summary(self, result: Any) -> list[str]:
        """Return the sentences for the first screen, the main finding first."""

    def advice(self, result: Any, findings: Findings) -> Iterable[Advice]:
        """Return what to do about the result, most urgent first."""


def section_for(check: str) -> Section:
    return cast(Section, import_module(f"{__name__}.{check}"))
