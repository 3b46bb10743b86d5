"""The result of `reproduce`: as an object, as report.json and report.html, and as CSV per seed."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from counterleak.core.errors import unknown
from counterleak.core.files import write_together
from counterleak.core.text import inert
from counterleak.pipeline.provenance import Input
from counterleak.report import FORMAT, page
from counterleak.reproductions import layouts
from counterleak.reproductions.results import Cell, Skipped, Table


@dataclass(frozen=True, repr=False)
class Reproduction:
    paper: str
    citation: str
    quick: bool
    seeds: int
    tables: tuple[Table, ...]
    skipped: tuple[Skipped, ...]
    inputs: tuple[Input, ...]
    versions: Mapping[str, str]

    @property
    def title(self) -> str:
        return f"The {self.paper} paper beside {'a quick run' if self.quick else 'our run'}"

    @property
    def tally(self) -> str:
        compared = sum(len(each.compared) for each in self.tables)
        agreeing = sum(each.agreeing for each in self.tables)
        if not compared:
            return "The paper prints no figure for these tables."
        return f"Our 95% intervals hold {agreeing:,} of the {compared:,} published figures."

    def per_seed(self, table: str) -> pd.DataFrame:
        """What that table's CSV file holds: its keys, the seed, and a column per measure."""
        tables = {each.design.name: each for each in self.tables}
        if table not in tables:
            raise unknown("table", table, tables, "this report")
        design = tables[table].design
        lines = [
            {
                **dict(zip(design.keys, row.labels, strict=True)),
                "seed": seed,
                **{name: cell.by_seed.get(seed) for name, cell in row.cells.items()},
            }
            for row in tables[table].rows
            for seed in sorted({seed for cell in row.cells.values() for seed in cell.by_seed})
        ]
        names = [each.name for each in design.measures]
        return pd.DataFrame(lines, columns=[*design.keys, "seed", *names])

    def to_dict(self) -> dict[str, Any]:
        """What report.json holds."""
        return {
            "format": FORMAT,
            "paper": self.paper,
            "citation": self.citation,
            "quick": self.quick,
            "seeds": self.seeds,
            "skipped": [asdict(each) for each in self.skipped],
            "inputs": [asdict(each) for each in self.inputs],
            "versions": dict(self.versions),
            "tables": {each.design.name: _plain_table(each) for each in self.tables},
        }

    def to_html(self) -> str:
        return page.render("reproduction.html", found=self, layout=layouts)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json, report.html and a CSV file per table into `folder`, all or none."""
        texts = {
            "report.json": json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n",
            "report.html": self.to_html(),
        }
        for name in (each.design.name for each in self.tables):
            rows = self.per_seed(name).map(inert)
            texts[f"{name}.csv"] = rows.to_csv(
                index=False, float_format="%.6g", lineterminator="\n"
            )
        write_together(Path(folder), texts)

    def __repr__(self) -> str:
        return f"<Reproduction of the {self.paper} paper: {len(self.tables)} tables>"


def _plain_table(table: Table) -> dict[str, Any]:
    rows = [
        dict(zip(table.design.keys, row.labels, strict=True))
        | {name: _plain_cell(cell) for name, cell in row.cells.items()}
        for row in table.rows
    ]
    return {"title": table.design.title, "keys": list(table.design.keys), "rows": rows}


def _plain_cell(cell: Cell) -> dict[str, Any]:
    return {
        "ours": asdict(cell.ours),
        "seeds": len(cell.by_seed),
        "published": cell.published,
        "difference": cell.difference,
        "agrees": cell.agrees,
    }
