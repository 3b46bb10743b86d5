"""The config file: column kinds, the decision rule and limits."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from counterleak.auditor.gate import Limits
from counterleak.core.decision import Decision, Settings
from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.schema import Kind


class Column(Settings):
    kind: Kind


class Config(Settings):
    format: Literal[1] = 1
    columns: dict[str, Column] = {}  # noqa: RUF012 (pydantic copies defaults)
    decision: Decision = Decision()
    limits: Limits = Limits()

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: column.kind for name, column in self.columns.items()}

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with accessing(path):
                content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it again.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        return cls.parse(content, str(path))

    @classmethod
    def parse(cls, content: object, source: str = "The config") -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source} is not valid: {problems(error)}.") from None


def problems(error: ValidationError) -> str:
    """Every problem that pydantic found, on one line."""
    plain = {
        "extra_forbidden": "there is no such setting",
        "model_type": "it should be a table of settings",
    }
    found = {
        ".".join(map(str, each["loc"][:3])): plain.get(each["type"], each["msg"])
        for each in error.errors()
    }
    reasons = {key: text.removeprefix("Value error, ") for key, text in found.items()}
    return "; ".join(f"{key}: {text[:1].lower()}{text[1:]}" for key, text in reasons.items())
