"""What a unit measures: one line per figure, with the table and the row that it belongs to."""

from collections.abc import Mapping

import pandas as pd

from counterleak.reproductions.units import Settings, Unit


class Sheet:
    def __init__(self, unit: Unit[Settings], **labels: object) -> None:
        """`labels` hold for every line."""
        self._shared = {"dataset": unit.dataset.name, **labels}
        self._seed = unit.seed
        self._lines: list[dict[str, object]] = []

    def add(self, table: str, figures: Mapping[str, float], **labels: object) -> None:
        texts = {key: str(label) for key, label in (self._shared | labels).items()}
        self._lines += [
            {"table": table, **texts, "seed": self._seed, "measure": name, "value": float(value)}
            for name, value in figures.items()
        ]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines)
