"""What an explainer returns, and a view of just what changed."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.files import write_together
from counterleak.core.service import Predictions
from counterleak.core.text import printable
from counterleak.core.types import Bools, Ints
from counterleak.explainers import formats
from counterleak.explainers.batch import ranks_within

# Views list the first queries only. The frames hold them all.
SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanations:
    # Valid counterfactuals only, with the queries' columns and dtypes, under their query's index.
    counterfactuals: pd.DataFrame
    # For each query that got none, the reason.
    failures: pd.Series
    queries: pd.DataFrame = field(kw_only=True)
    # The columns that the model reads. Any others are passed through.
    features: tuple[Hashable, ...] = field(kw_only=True)
    # For each counterfactual and each failure, the position of its query: an index may repeat.
    answered: Ints = field(kw_only=True)
    failed: Ints = field(kw_only=True)
    # For each counterfactual and column, whether it differs from the query.
    changed: Bools = field(kw_only=True)
    # The names of the classes, and what the model says of each counterfactual.
    classes: tuple[str, ...] = field(kw_only=True)
    predictions: Predictions = field(kw_only=True)

    @property
    def outcomes(self) -> pd.DataFrame:
        """The class that each counterfactual reaches, and its probability, or NaN if withheld."""
        reached = self.predictions.classes
        probabilities = self.predictions.probabilities[np.arange(len(reached)), reached]
        columns = {"class": np.array(self.classes)[reached], "probability": probabilities}
        outcomes = pd.DataFrame(columns, self.counterfactuals.index)
        return outcomes.astype({"class": "string", "probability": float})

    @property
    def options(self) -> Ints:
        """Each counterfactual's number among those of its query, from 1."""
        return ranks_within(self.answered) + 1

    @property
    def changes(self) -> pd.DataFrame:
        """One row per changed value, under its query's index: option, feature, from and to."""
        rows, columns = np.nonzero(self.changed)
        before, after = np.empty(len(rows), object), np.empty(len(rows), object)
        for j in np.unique(columns).tolist():
            here = columns == j
            before[here] = _cells(self.queries.iloc[self.answered[rows[here]], j])
            after[here] = _cells(self.counterfactuals.iloc[rows[here], j])
        index = self.counterfactuals.index[rows]
        table = pd.DataFrame({"from": before, "to": after}, index, dtype=object)
        table.insert(0, "feature", self.queries.columns[columns])
        table.insert(0, "option", self.options[rows])
        return table

    def to_frame(self) -> pd.DataFrame:
        """What a CSV or Parquet file holds: a row for each counterfactual and for each failure."""
        return formats.as_table(self)

    def to_dict(self) -> dict[str, Any]:
        """What a JSON file holds."""
        return formats.as_dict(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv, .parquet or .json file, whole or not at all."""
        path = Path(path)
        write_together(path.parent, {path.name: formats.writer_for(path)(self)})

    @property
    def _summary(self) -> str:
        count, failed = len(self.queries), len(self.failed)
        return f"{count - failed:,} of {count:,} queries got a counterfactual."

    def _lines(self) -> list[tuple[str, str]]:
        """For the first queries: a label, and one change or the reason why there is none."""
        lines = []
        options = self.options
        for position, label in enumerate(self.queries.index[:SHOWN]):
            rows = np.flatnonzero(self.answered == position)
            for row in rows.tolist():
                name = f"{label}, option {options[row]}" if len(rows) > 1 else str(label)
                for j in np.flatnonzero(self.changed[row]).tolist():
                    before, after = self.queries.iat[position, j], self.counterfactuals.iat[row, j]
                    change = f"{_shown(before)} → {_shown(after)}"
                    lines.append((name, f"{self.queries.columns[j]}: {change}"))
                    name = ""
            reasons = self.failures.to_numpy()[self.failed == position]
            lines += [(str(label), f"none: {reason}") for reason in reasons]
        if len(self.queries) > SHOWN:
            lines.append(("…", f"and {len(self.queries) - SHOWN:,} more queries"))
        return lines

    def __repr__(self) -> str:
        lines = [(printable(label), printable(text)) for label, text in self._lines()]
        width = max((len(label) for label, _ in lines), default=0)
        return "\n".join([self._summary, *(f"{label:{width}}  {text}" for label, text in lines)])

    def _repr_html_(self) -> str:
        # Notebooks would otherwise typeset what lies between two dollar signs.
        rows = "".join(
            f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
            for label, text in self._lines()
        )
        start = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<caption>{self._summary}</caption>{rows}</table>"


def _cells(column: pd.Series) -> np.ndarray:
    return column.to_numpy(dtype=object)


def _shown(value: object) -> str:
    return "missing" if pd.isna(np.array([value], object))[0] else str(value)
