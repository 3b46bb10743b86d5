"""The config file: column kinds, the decision rule, constraints and limits."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from counterleak.auditor.gate import Limits
from counterleak.core.constraints import Constraints
from counterleak.core.decision import Decision, Settings, problems
from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.schema import Kind


class Column(Settings):
    kind: Kind


class Config(Settings):
    format: Literal[1] = 1
    columns: dict[str, Column] = {}  # noqa: RUF012 (pydantic copies defaults)
    decision: Decision = Decision()
    constraints: Constraints = Constraints()
    limits: Limits = Limits()

    @property
    def kinds(self) -> dict[str, Kind]:
        declared = {name: column.kind for name, column in self.columns.items()}
        return self.constraints.kinds | declared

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
