"""Lay out a reproduction's tables for report.html, as grids of figures and as charts."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from counterleak.report import charts
from counterleak.report.charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Line, path, scale
from counterleak.reproductions.results import Cell, Design, Labels, Measure, Plot, Row, Table

_MOST_COLUMNS = 8
_STYLES = 6
# More bands than this hide each other.
_MOST_BANDS = 4

Item = TypeVar("Item")


@dataclass(frozen=True)
class Grid:
    keys: Labels
    # Follows a measure's name, to say what its columns are.
    by: str
    # Each measure, with the headings of its columns.
    groups: list[tuple[Measure, list[str]]]
    rows: list[tuple[Labels, list[tuple[Measure, Cell | None]]]]

    @property
    def title(self) -> str:
        return "; ".join(measure.label for measure, _ in self.groups)


def by_dataset(table: Table) -> dict[str, list[Row]]:
    return {
        name: rows for (name,), rows in _grouped(table.rows, lambda row: row.labels[:1]).items()
    }


def grids(design: Design, rows: Iterable[Row], skip: int) -> list[Grid]:
    """Return grids that omit the first `skip` keys, splitting the measures so none is too wide."""
    cut = len(design.keys) - len(design.across)
    lines = {
        labels: {row.labels[cut:]: row.cells for row in own}
        for labels, own in _grouped(rows, lambda row: row.labels[skip:cut]).items()
    }
    columns = list(dict.fromkeys(column for line in lines.values() for column in line))
    step, found = max(_MOST_COLUMNS // max(len(columns), 1), 1), []
    by = f", by {' and '.join(design.across)}" if design.across else ""
    for start in range(0, len(design.measures), step):
        used = {
            measure: [
                c
                for c in columns
                if any(measure.name in line.get(c, ()) for line in lines.values())
            ]
            for measure in design.measures[start : start + step]
        }
        cells = [
            (labels, [(m, line.get(c, {}).get(m.name)) for m in used for c in used[m]])
            for labels, line in lines.items()
        ]
        groups = [(measure, ["\n".join(each) for each in own]) for measure, own in used.items()]
        found.append(Grid(design.keys[skip:cut], by, groups, cells))
    return found


def panels(design: Design, plot: Plot, rows: Iterable[Row]) -> list[tuple[str, Chart]]:
    """Return one captioned chart for each value of the keys that the plot does not use."""

    def labels(keys: Iterable[str]) -> Callable[[Row], Labels]:
        places = [design.keys.index(key) for key in keys]
        return lambda row: tuple(row.labels[place] for place in places)

    others = [key for key in design.keys[1:] if key not in (plot.x, *plot.lines)]
    measure, at, found = design.measures[0], labels([plot.x]), []
    for panel, own in _grouped(rows, labels(others)).items():
        lines = _grouped(own, labels(plot.lines))
        curves = {
            name: {float(at(row)[0]): row.cells[measure.name] for row in lines[name]}
            for name in plot.only or lines
        }
        caption = ", ".join(filter(None, (plot.title, *panel)))
        found.append((caption, _chart(plot, measure, curves)))
    return found


def _chart(plot: Plot, measure: Measure, curves: dict[Labels, dict[float, Cell]]) -> Chart:
    across = sorted({at for curve in curves.values() for at in curve})
    x, diagonal = scale(across[0], across[-1], LEFT, RIGHT, log=True), []
    if plot.kind == "roc":
        y, ticks = scale(across[0], 1, BOTTOM, TOP, log=True), (0.01, 0.1, 1)
        x_ticks, y_ticks = charts.percent_ticks(x, ticks), charts.percent_ticks(y, ticks)
        diagonal = [Line("guessing", "floor", path(x, y, [(across[0], across[0]), (1, 1)]))]
    else:
        least = min(cell.ours.value for curve in curves.values() for cell in curve.values())
        tenths = range(min(math.floor(10 * least), 5), 11)
        y = scale(tenths[0] / 10, 1, BOTTOM, TOP, log=False)
        x_ticks = [(x(tick), f"{tick:,.0f}") for tick in across]
        y_ticks = charts.percent_ticks(y, [tenth / 10 for tenth in tenths])
    lines = []
    firsts = [name[0] for name in curves]
    colours = list(dict.fromkeys(firsts))
    for n, (name, curve) in enumerate(curves.items()):
        # Lines that share their first label share a colour, and differ in their dashes.
        colour = colours.index(name[0]) % _STYLES
        dashes = firsts[:n].count(name[0]) if firsts.count(firsts[0]) > 1 else colour
        # A curve's last line is the constant guess.
        is_floor = plot.kind == "curve" and n == len(curves) - 1
        label, style = (
            (name[-1], "floor") if is_floor else (", ".join(name), f"c{colour} d{dashes}")
        )
        line = charts.banded(label, style, x, y, list(curve), [c.ours for c in curve.values()])
        is_plain = is_floor or plot.kind == "roc" or len(curves) - 1 > _MOST_BANDS
        lines.append(Line(label, style, line.points) if is_plain else line)
    description = f"{measure.label} against {plot.x_title.lower()}"
    return Chart(description, plot.x_title, measure.label, x_ticks, y_ticks, lines + diagonal)


def _grouped(items: Iterable[Item], key: Callable[[Item], Labels]) -> dict[Labels, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
