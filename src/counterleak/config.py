"""The config file: column kinds, the decision rule, constraints, limits and the endpoint."""

import tomllib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import pandas as pd
from pydantic import Field, ValidationError, model_validator

from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision, Settings, problems
from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.leaks import CopyKind
from counterleak.core.schema import Kind
from counterleak.core.text import decoded
from counterleak.privacy.synthesis import Bounds, Categories, Public

# `schema`: the columns and their rough scale. `rows`: a few real rows as well.
Knowledge = Literal["schema", "rows"]


Share = Annotated[float | None, Field(ge=0, le=1)]


class Limits(Settings):
    """`alpha` is the level of the family-wise test. The others are for a CI gate."""

    alpha: Annotated[float, Field(ge=0.001, le=0.5)] = 0.05
    max_auc: Annotated[float | None, Field(ge=0.5, le=1)] = None
    max_tpr_at_1pct_fpr: Share = None
    min_validity: Share = None
    max_balanced_agreement: Share = None
    calls: Annotated[int | None, Field(ge=10, le=10_000)] = None
    outsider: Knowledge = "schema"
    waive: tuple[CopyKind, ...] = ()

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.max_balanced_agreement is None) != (self.calls is None):
            raise ValueError("max_balanced_agreement and calls go together, so set both or neither")
        if self.waive and not self.covers_membership:
            raise ValueError("waive applies only beside max_auc or max_tpr_at_1pct_fpr")
        return self

    @property
    def covers_membership(self) -> bool:
        return self.max_auc is not None or self.max_tpr_at_1pct_fpr is not None


MAX_CALLS = 500_000


class Endpoint(Settings):
    """A place in a JSON body is given as keys joined by dots, and "" is the thing itself."""

    max_calls: Annotated[int, Field(ge=1)] = MAX_CALLS
    batch: Annotated[int, Field(ge=1, le=10_000)] = 1_000
    timeout: Annotated[float, Field(gt=0, le=3_600)] = 60
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    token_env: str = "COUNTERLEAK_TOKEN"
    token_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "Authorization"

    # Added to the URL's path.
    predict: str = ":predict"
    explain: str = ":explain"
    # Where the rows go in a request, and as what. A `single` row is an object, with no list.
    instances: str = "instances"
    rows: Literal["objects", "lists", "single"] = "objects"
    # In an answer: the lists with an entry per row.
    predictions: str = "predictions"
    explanations: str = "explanations"
    # In a prediction, and in a counterfactual if the service scores those.
    class_: Annotated[str, Field(alias="class")] = "class"
    probabilities: str = "probabilities"
    # In an explanation, and then in each of those.
    counterfactuals: str = "counterfactuals"
    instance: str = "instance"

    @property
    def is_kserve(self) -> bool:
        return self.predict == ":predict"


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


def is_list_of_text(categories: Sequence[object]) -> bool:
    """Tell whether a column with these declared categories holds text, whatever its rows are."""
    words = pd.Series([str(each) for each in categories], dtype=object)
    is_number = pd.to_numeric(words, errors="coerce").notna().all()
    return not is_number and not words.str.lower().isin(["true", "false"]).all()
