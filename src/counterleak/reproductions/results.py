"""A reproduction's tables, which show our means over the seeds beside the published figures."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from counterleak.stats.intervals import Estimate, student_half_width

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Measure:
    """A quantity that a table reports, such as the AUC."""

    name: str
    label: str
    digits: int = 3
    # The bounds at which an interval is clipped.
    least: float = 0.0
    most: float | None = 1.0

    @classmethod
    def count(cls, name: str, label: str) -> Self:
        return cls(name, label, digits=0, most=None)


@dataclass(frozen=True)
class Plot:
    """A chart of a table's first measure against one key, with a panel per value of the others."""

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
    """The contents of a table, and its layout on the page."""

    name: str
    title: str
    # The text under the title. Names between backticks are shown as code.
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
    """One measure in one row of a table."""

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
    """A table of results: its design and its rows."""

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
    """A dataset or a part that was not run, and the reason."""

    name: str
    reason: str


_PUBLISHED = Path(__file__).parent / "published"


def tabulate(
    paper: str, design: Design, as_published: Mapping[str, str], lines: pd.DataFrame
) -> Table:
    """Build a table from the lines of all sheets. Rows stay in the order of measurement."""
    own = lines[lines.table == design.name].reindex(
        columns=[*design.keys, "measure", "seed", "value"]
    )
    found: dict[Labels, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for *labels, name, seed, value in own.itertuples(index=False):
        found[tuple(labels)][name][int(seed)] = value
    keys, published = _published(_PUBLISHED / f"{paper}-{design.name}.csv", design, as_published)
    rows = []
    for row in _nested(list(found)):
        printed = published.get(tuple(row[design.keys.index(key)] for key in keys), {})
        cells = {
            each.name: _cell(each, found[row][each.name], printed.get(each.name))
            for each in design.measures
            if each.name in found[row]
        }
        rows.append(Row(row, cells))
    return Table(design, tuple(rows))


def _nested(rows: list[Labels]) -> list[Labels]:
    """Sort rows by first appearance, keeping those with the same leading labels together."""
    first: dict[Labels, int] = {}
    places = {
        labels: [first.setdefault(labels[: n + 1], len(first)) for n in range(len(labels))]
        for labels in rows
    }
    return sorted(rows, key=places.__getitem__)


def _published(
    path: Path, design: Design, implied: Mapping[str, str]
) -> tuple[list[str], dict[Labels, dict[str, str]]]:
    """Return the keys of the paper's rows, and each row's figures as the paper prints them."""
    if not path.is_file():
        return [], {}
    table = pd.read_csv(path, dtype=str).assign(**implied)
    keys = [key for key in design.keys if key in table.columns]
    rows = [{str(name): text for name, text in row.items()} for row in table.to_dict("records")]
    return keys, {tuple(row[key] for key in keys): row for row in rows}


def _cell(measure: Measure, by_seed: Mapping[int, float], printed: str | None) -> Cell:
    values = np.array(list(by_seed.values()))
    mean, half = float(values.mean()), student_half_width(values) if len(values) > 1 else 0.0
    low, high = np.clip([mean - half, mean + half], measure.least, measure.most).tolist()
    ours = Estimate(mean, min(low, mean), max(high, mean))
    if printed is None:
        return Cell(ours, dict(by_seed))
    rounding = 0.5 * 10.0 ** -len(printed.partition(".")[2])
    published = float(printed)
    return Cell(ours, dict(by_seed), published, low - rounding <= published <= high + rounding)
