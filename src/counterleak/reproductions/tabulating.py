"""From the units' sheets to tables: means over the seeds, beside the published figures."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from counterleak.reproductions.results import Cell, Design, Measure, Row, Table
from counterleak.stats.intervals import LEVEL, Estimate

_PUBLISHED = Path(__file__).parent / "published"

Labels = tuple[str, ...]


def tabulate(
    paper: str, design: Design, as_published: Mapping[str, str], lines: pd.DataFrame
) -> Table:
    """`lines` are those of all sheets. Rows keep the order in which they were measured."""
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
    """In order of appearance, except that rows which start alike stay together."""
    first: dict[Labels, int] = {}
    places = {
        labels: [first.setdefault(labels[: n + 1], len(first)) for n in range(len(labels))]
        for labels in rows
    }
    return sorted(rows, key=places.__getitem__)


def _published(
    path: Path, design: Design, implied: Mapping[str, str]
) -> tuple[list[str], dict[Labels, dict[str, str]]]:
    """The keys that the paper's rows have, and by those its figures as it prints them."""
    if not path.is_file():
        return [], {}
    table = pd.read_csv(path, dtype=str).assign(**implied)
    keys = [key for key in design.keys if key in table.columns]
    rows = [{str(name): text for name, text in row.items()} for row in table.to_dict("records")]
    return keys, {tuple(row[key] for key in keys): row for row in rows}


def _cell(measure: Measure, by_seed: Mapping[int, float], printed: str | None) -> Cell:
    values = np.array(list(by_seed.values()))
    mean, half = float(values.mean()), 0.0
    if len(values) > 1:
        half = (
            special.stdtrit(len(values) - 1, 0.5 + LEVEL / 2)
            * values.std(ddof=1)
            / len(values) ** 0.5
        )
    low, high = np.clip([mean - half, mean + half], measure.least, measure.most).tolist()
    ours = Estimate(mean, min(low, mean), max(high, mean))
    if printed is None:
        return Cell(ours, dict(by_seed))
    rounding = 0.5 * 10.0 ** -len(printed.partition(".")[2])
    return Cell(
        ours, dict(by_seed), float(printed), low - rounding <= float(printed) <= high + rounding
    )
