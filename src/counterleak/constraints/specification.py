"""What a counterfactual may change, as the user states it."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from counterleak.constraints.rules import parse_rule
from counterleak.core.decision import Label, Settings
from counterleak.core.schema import Kind


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _plain(label: Any) -> Any:
    return label.item() if hasattr(label, "item") else label


def _ordered(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = (
        -math.inf if ends[0] is None else ends[0],
        math.inf if ends[1] is None else ends[1],
    )
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError("a range is its lowest value and then its highest")
    # JSON has no infinity, and a report records the config.
    return None if math.isinf(low) else low, None if math.isinf(high) else high


def _parsed(text: str) -> str:
    parse_rule(text)
    return text


# A frame's columns may be numbered, and are matched by their text.
Name = Annotated[str, BeforeValidator(lambda n: str(n) if isinstance(_plain(n), int) else n)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Value = Annotated[Label, BeforeValidator(_plain)]
Range = Annotated[tuple[float | None, float | None], AfterValidator(_ordered)]


class Constraints(Settings):
    """The `[constraints]` of a config, which are also the keywords of every explainer."""

    frozen: Names = ()
    ranges: dict[Name, Range] = {}  # noqa: RUF012 (pydantic copies defaults)
    increase_only: Names = ()
    decrease_only: Names = ()
    decimals: dict[Name, Annotated[int, Field(ge=-15, le=15)]] = {}  # noqa: RUF012
    categories: dict[Name, Annotated[tuple[Value, ...], Field(min_length=1)]] = {}  # noqa: RUF012
    one_hot: tuple[Annotated[tuple[Name, ...], Field(min_length=2)], ...] = ()
    rules: Annotated[
        tuple[Annotated[str, AfterValidator(_parsed)], ...], BeforeValidator(_listed)
    ] = ()
    wanted: Value | None = None

    @property
    def kinds(self) -> dict[str, Kind]:
        """A column with allowed categories is categorical, even if they are numbers."""
        return dict.fromkeys(self.categories, "categorical")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the same constraints, with the columns in `names` under their new names."""

        def rename(columns: Iterable[str]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in columns)

        changes: dict[str, Any] = {"one_hot": tuple(map(rename, self.one_hot))}
        for key in ("frozen", "increase_only", "decrease_only"):
            changes[key] = rename(getattr(self, key))
        for key in ("ranges", "decimals", "categories"):
            changes[key] = {names.get(name, name): v for name, v in getattr(self, key).items()}
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _groups_apart(self) -> Self:
        members = [name for group in self.one_hot for name in group]
        if len(set(members)) < len(members):
            raise ValueError("a column can be in only one one-hot group, and only once")
        return self
