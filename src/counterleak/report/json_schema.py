"""The JSON Schema of report.json, derived from the classes that the reports are made of."""

from dataclasses import dataclass, fields, make_dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from counterleak.auditor.checks import CHECKS
from counterleak.auditor.membership.results import NotRun, Unfinished
from counterleak.auditor.results import Findings, Run


def json_schema() -> dict[str, Any]:
    """Return the schema. The key of a check may be absent from a report that is older than it."""
    results: dict[str, Any] = {name: check.result_type | None for name, check in CHECKS.items()}
    results["membership"] |= Unfinished
    keys: list[Any] = [("format", Literal[1]), ("run", Run)]
    keys += [(each.name, each.type) for each in fields(Findings) if each.name != "checks"]
    keys += [(name, kind, None) for name, kind in results.items()]
    audit = make_dataclass("Audit", keys, kw_only=True)
    named: list[Any] = [
        ("name", str),
        ("option", str),
        ("objection", str | None),
        ("remedy", str | None, None),
    ]
    candidate = make_dataclass("Candidate", named, bases=(audit,), kw_only=True)

    @dataclass
    class Comparison:
        format: Literal[1]
        recommended: str | None
        option: str | None
        model_leaks: bool
        candidates: list[candidate]  # type: ignore[valid-type]
        not_run: list[NotRun]

    either: Any = audit | Comparison
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "report.json"}
    return dialect | TypeAdapter(either).json_schema(mode="serialization")
