"""The config file: column kinds, the decision rule, constraints, limits and the endpoint."""

import tomllib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from counterleak.auditor.gate import Limits
from counterleak.core.constraints import Constraints
from counterleak.core.decision import Decision, Settings, problems
from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.schema import Kind
from counterleak.core.text import decoded
from counterleak.privacy.stability import is_list_of_text
from counterleak.privacy.synthesis import Bounds, Categories, Public
from counterleak.serving.remote.settings import Endpoint


class Column(Settings):
    """`bounds` and `categories` are facts that anyone may know. A private fit gets them free."""

    kind: Kind | None = None
    feature: bool = True
    bounds: Bounds | None = None
    categories: Categories | None = None


class Config(Settings):
    format: Literal[1] = 1
    columns: dict[str, Column] = {}  # noqa: RUF012 (pydantic copies defaults)
    decision: Decision = Decision()
    constraints: Constraints = Constraints()
    limits: Limits = Limits()
    endpoint: Endpoint = Endpoint()

    @property
    def kinds(self) -> dict[str, Kind]:
        kinds = self.constraints.kinds
        for name, column in self.columns.items():
            if kind := column.kind or ("categorical" if column.categories else None):
                kinds[name] = kind
        return kinds

    @property
    def ignored(self) -> set[str]:
        return {name for name, column in self.columns.items() if not column.feature}

    def with_kinds(self, kinds: Mapping[str, Kind]) -> Self:
        """The config with these kinds for the columns that it gives none."""
        added = {
            name: self.columns.get(name, Column()).model_copy(update={"kind": kind})
            for name, kind in kinds.items()
            if name not in self.kinds
        }
        return self.model_copy(update={"columns": self.columns | added})

    def limiting_calls(self, calls: int | None) -> Endpoint:
        if calls is None:
            return self.endpoint
        changed = {"endpoint": self.endpoint.model_dump() | {"max_calls": calls}}
        return self.parse(changed, "The limit on calls").endpoint

    @property
    def public(self) -> Public:
        return Public(
            bounds={name: each.bounds for name, each in self.columns.items() if each.bounds},
            categories={
                name: each.categories for name, each in self.columns.items() if each.categories
            },
        )

    @property
    def text_categories(self) -> dict[Hashable, list[str]]:
        """The declared categories of the columns that hold text, whatever their rows are."""
        return {
            name: [str(each) for each in categories]
            for name, categories in self.public.categories.items()
            if is_list_of_text(categories)
        }

    def with_categories(self, lists: Mapping[str, Categories]) -> Self:
        """The config with these categories for the columns that it gives none."""
        added = {
            name: self.columns.get(name, Column()).model_copy(update={"categories": categories})
            for name, categories in lists.items()
            if name not in self.public.categories
        }
        return self.model_copy(update={"columns": self.columns | added})

    @classmethod
    def load(cls, path: Path, encoding: str | None = None) -> Self:
        try:
            with accessing(path):
                content = tomllib.loads(decoded(path.read_bytes(), encoding, path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        return cls.parse(content, str(path))

    @classmethod
    def parse(cls, content: object, source: str = "The config") -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source} is not valid: {problems(error)}.") from None
