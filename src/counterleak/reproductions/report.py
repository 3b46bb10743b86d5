"""The result of `reproduce`, and its report.json, report.html and CSV files."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from counterleak.core.errors import unknown
from counterleak.core.text import escape_formulas
from counterleak.pipeline.provenance import Input
from counterleak.report import FORMAT, page, save_report
from counterleak.reproductions import layouts
from counterleak.reproductions.results import Cell, Skipped, Table


@dataclass(frozen=True, repr=False)
class Reproduction:
    """The result of `reproduce`: our measurements beside a paper's published figures.

    Attributes
    ----------
    paper : str
        `"membership"` or `"extraction"`.
    citation : str
        The paper's title and, where known, its authors.
    quick : bool
        Whether this was a quick run, whose figures are not comparable with the paper's.
    seeds : int
        The number of seeds that each mean is taken over.
    tables : tuple of Table
        The tables of results. `table.design.name` is the name that `per_seed` takes.
    skipped : tuple of Skipped
        The `name` of each dataset or part that was not run, and the `reason`.
    inputs : tuple of Input
        The name and SHA-256 digest of each file that was read.
    versions : mapping of str to str
        The versions of counterleak and of the libraries that it computes with.

    Examples
    --------
    This uses a simulated table with the columns of COMPAS.

    >>> import numpy as np
    >>> import counterleak
    >>> counts = ["age", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
    >>> rows = pd.DataFrame(np.random.default_rng(0).integers(50, size=(400, 5)), columns=counts)
    >>> rows = rows.assign(sex="F", race="A", c_charge_degree="M", low_risk=rows.age > 25)
    >>> rows.to_csv("compas.csv", index=False)
    >>> result = counterleak.reproduce("membership", ".", quick=True, only="table1")
    >>> result.per_seed("table1")[["dataset", "seed", "rows"]]
      dataset  seed   rows
    0  compas     0  400.0
    1  compas     1  400.0
    2  compas     2  400.0
    >>> list(result.to_dict()["tables"])
    ['table1']
    >>> result.save("results")
    >>> sorted(os.listdir("results"))
    ['report.html', 'report.json', 'table1.csv']
    """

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
        """The heading of report.html."""
        return f"The {self.paper} paper beside {'a quick run' if self.quick else 'our run'}"

    @property
    def tally(self) -> str:
        """A sentence that says how many published figures lie within our intervals."""
        compared = sum(len(each.compared) for each in self.tables)
        agreeing = sum(each.agreeing for each in self.tables)
        if not compared:
            return "The paper prints no figure for these tables."
        return f"Our 95% intervals hold {agreeing:,} of the {compared:,} published figures."

    def per_seed(self, table: str) -> pd.DataFrame:
        """Return one table's measurements for each seed, as its CSV file holds them.

        Parameters
        ----------
        table : str
            The table's name, such as `"table4"`.

        Returns
        -------
        pandas.DataFrame
            One column for each of the table's keys, one for the seed, and one for each measure.

        Raises
        ------
        InputError
            If the reproduction has no table of that name.
        """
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
        """Return the contents of report.json.

        Returns
        -------
        dict
            The attributes as plain values. `"tables"` maps each table's name to its title, keys
            and rows. A row gives our estimate, the published figure and their difference.
        """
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
        """Return the contents of report.html.

        Returns
        -------
        str
            A self-contained page with every table and chart.
        """
        return page.render(
            "reproduction.html", "counterleak.reproductions", found=self, layout=layouts
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json, report.html and one CSV file per table, either all of them or none.

        Parameters
        ----------
        folder : str or path-like
            The folder to write into. It is created if it does not exist.
        """
        files = {}
        for name in (each.design.name for each in self.tables):
            rows = self.per_seed(name).map(escape_formulas)
            files[f"{name}.csv"] = rows.to_csv(
                index=False, float_format="%.6g", lineterminator="\n"
            )
        save_report(folder, self.to_dict(), self.to_html(), files)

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
