"""The JSON Schema of report.json, derived from the classes that the reports are made of."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from counterleak.auditor.membership.results import Membership, NotRun
from counterleak.auditor.results import Findings, Run, Unfinished


@dataclass(frozen=True, kw_only=True)
class Audit(Findings):
    """What `counterleak audit` writes."""

    format: Literal[1]
    membership: Membership | Unfinished | None  # type: ignore[assignment]
    run: Run


@dataclass(frozen=True, kw_only=True)
class Candidate(Audit):
    """One audit of a comparison."""

    name: str
    option: str
    objection: str | None


@dataclass(frozen=True)
class Comparison:
    """What `counterleak compare` writes."""

    format: Literal[1]
    recommended: str | None
    option: str | None
    model_leaks: bool
    candidates: list[Candidate]
    not_run: list[NotRun]


def json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "report.json"}
    return dialect | TypeAdapter(Audit | Comparison).json_schema(mode="serialization")
