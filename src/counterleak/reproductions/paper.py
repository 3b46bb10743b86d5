"""What it takes to reproduce a paper: its tables of data, its tables of results, and the work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from counterleak.attacks.membership import Attack
from counterleak.reproductions.datasets import Dataset, Source
from counterleak.reproductions.results import Design
from counterleak.reproductions.units import Runner


@dataclass(frozen=True)
class Part:
    """What `--only` chooses among."""

    name: str
    tables: tuple[Design, ...]
    # If the paper makes it for some datasets only: those.
    datasets: tuple[str, ...] | None = None
    # The labels of the rows that the published figures belong to, where their file has none.
    as_published: Mapping[str, str] = field(default_factory=dict)

    def covers(self, dataset: Dataset) -> bool:
        return self.datasets is None or dataset.name in self.datasets


@dataclass(frozen=True, eq=False, repr=False)
class Order:
    datasets: Sequence[Dataset]
    parts: Sequence[Part]
    seeds: range
    quick: bool
    # The user's own.
    attacks: Sequence[Attack]


@dataclass(frozen=True)
class Paper:
    name: str
    citation: str
    sources: tuple[Source, ...]
    parts: tuple[Part, ...]
    seeds: int
    # Returns sheets.
    measure: Callable[[Order, Runner], list[pd.DataFrame]]
    # The part to which a user's own attacks add rows, if there is one.
    attacked: str | None = None
