"""Convert rows to JSON instances and back, for both the server and the client."""

from collections.abc import Callable, Sequence
from ipaddress import ip_address
from typing import Any

import numpy as np
import orjson
import pandas as pd

from counterleak.core.errors import InputError, listed
from counterleak.core.schema import MAX_MAGNITUDE, Schema

# One row's values, in the order of the schema. None is missing.
Cells = list[Any]

MAX_TEXT = 1_000


def as_json(content: Any) -> bytes:
    """Serialise `content`, which may hold NumPy values, as JSON."""
    return orjson.dumps(content, default=str, option=orjson.OPT_SERIALIZE_NUMPY)


def is_loopback(host: str) -> bool:
    """Return whether `host` is a name or address of this machine's loopback interface."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class JsonCodec:
    """Convert between JSON instances, lists of cells and frames of one schema."""

    def __init__(
        self, schema: Schema, known: pd.DataFrame, respell: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> None:
        """Take the categories from `known`. `respell` corrects any other spelling of them."""
        self.schema, self._respell = schema, respell
        self.names = [str(name) for name in schema.columns]
        self._is_category = schema.categorical.tolist()
        self._known = {
            j: {None: np.nan} | {each: each for each in known.iloc[:, j].dropna().unique().tolist()}
            for j in np.flatnonzero(schema.categorical).tolist()
        }

    def cells(self, instance: Any) -> Cells:
        """Validate an instance, given as an object or a list. No error quotes a value."""
        if isinstance(instance, dict):
            try:
                instance = [instance[name] for name in self.names]
            except KeyError:
                absent = listed(name for name in self.names if name not in instance)
                raise InputError(f"lacks the features {absent}; write null if unknown") from None
        elif not isinstance(instance, list) or len(instance) != len(self.names):
            raise InputError(f"is neither an object nor a list of {len(self.names)} values")
        for name, is_category, cell in zip(self.names, self._is_category, instance, strict=True):
            kind = type(cell)
            if cell is None or (kind in (int, float) and abs(cell) < MAX_MAGNITUDE):
                continue
            if not is_category:
                raise InputError(f"needs null or a number below {MAX_MAGNITUDE:.0e} for {name!r}")
            if kind is not bool and not (kind is str and len(cell) <= MAX_TEXT):
                raise InputError(f"needs a category of up to {MAX_TEXT:,} characters for {name!r}")
        return list(instance)

    def frame(self, rows: Sequence[Cells]) -> pd.DataFrame:
        """Build a frame of the schema's columns from rows of cells."""
        columns: dict[int, Any] = {}
        is_usual = True
        for j, cells in enumerate(zip(*rows, strict=True) if rows else [()] * len(self.names)):
            if (known := self._known.get(j)) is None:
                columns[j] = np.array(cells, float)
            else:
                is_usual = is_usual and all(cell in known for cell in cells)
                columns[j] = pd.Series([known.get(cell, cell) for cell in cells], dtype=object)
        frame = pd.DataFrame(columns, copy=False)
        frame.columns = pd.Index(self.schema.columns)
        return frame if is_usual else self._respell(frame)

    def rows(self, frame: pd.DataFrame) -> list[Cells]:
        """Convert a frame of the schema's columns to rows of cells that JSON can hold."""
        cells = frame.to_numpy(dtype=object, copy=True)
        cells[pd.isna(cells)] = None
        rows: list[Cells] = cells.tolist()
        for j in np.flatnonzero(self.schema.integer).tolist():
            for row in rows:
                if type(cell := row[j]) is float and cell.is_integer() and abs(cell) < 2**53:
                    row[j] = int(cell)
        return rows

    def changed(self, query: Cells, counterfactual: Cells) -> list[str]:
        """Return the names of the features in which the two rows differ."""
        cells = zip(self.names, query, counterfactual, strict=True)
        return [name for name, before, after in cells if before != after]

    def named(self, cells: Cells) -> dict[str, Any]:
        """Return one row as a dictionary by feature name."""
        return dict(zip(self.names, cells, strict=True))
