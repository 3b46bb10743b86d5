"""What a reproduction finds: tables in which our figures stand beside the published ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from counterleak.stats.intervals import Estimate


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    digits: int = 3
    # What an interval is cut off at.
    least: float = 0.0
    most: float | None = 1.0

    @classmethod
    def count(cls, name: str, label: str) -> Self:
        return cls(name, label, digits=0, most=None)


@dataclass(frozen=True)
class Plot:
    """A table's first measure against one of its keys. Each value of the others gets a panel."""

    kind: Literal["roc", "curve"]
    x: str
    x_title: str
    # The keys that tell lines apart.
    lines: tuple[str, ...]
    title: str = ""
    # If only some lines are drawn: their labels, in order.
    only: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True)
class Design:
    """What a table holds, and how the page lays it out."""

    name: str
    title: str
    # Names in it stand between backticks.
    note: str
    # What tells its rows apart. The first is always the dataset.
    keys: tuple[str, ...]
    measures: tuple[Measure, ...]
    # The last of those keys, which the page spreads over columns.
    across: tuple[str, ...] = ()
    plots: tuple[Plot, ...] = ()
    # Whether the page shows the figures, and whether as bars.
    listed: bool = True
    bars: bool = False


@dataclass(frozen=True)
class Cell:
    # The mean over the seeds, with Student's interval. One seed gives an interval of no width.
    ours: Estimate
    by_seed: Mapping[int, float] = field(repr=False)
    published: float | None = None
    # Whether the interval holds the published figure, as far as that is printed.
    agrees: bool | None = None

    @property
    def difference(self) -> float | None:
        return None if self.published is None else self.ours.value - self.published


@dataclass(frozen=True)
class Row:
    # One for each of the design's keys.
    labels: tuple[str, ...]
    # By measure.
    cells: Mapping[str, Cell]


@dataclass(frozen=True)
class Table:
    design: Design
    rows: tuple[Row, ...]

    @property
    def compared(self) -> list[Cell]:
        """The cells that the paper has a figure for."""
        cells = (cell for row in self.rows for cell in row.cells.values())
        return [cell for cell in cells if cell.published is not None]

    @property
    def agreeing(self) -> int:
        return sum(bool(cell.agrees) for cell in self.compared)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str
