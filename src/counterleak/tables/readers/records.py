"""Read JSON Lines and JSON arrays, with one object for each row, as columns of text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from counterleak.core.errors import InputError
from counterleak.tables.frames import column_order
from counterleak.tables.readers import limits

_START = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')
_SPACE = re.compile(r"\s*")
_BATCH = 20_000


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def values(text: str, path: Path) -> Iterator[Any]:
    """Yield each value of JSON Lines, or each item of a JSON array."""
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path} is not valid JSON at line {error.lineno:,}, column {error.colno:,}; "
                "mend it or save it again."
            ) from None
        except RecursionError:
            raise InputError(f"{path} is nested too deeply to be a table; flatten it.") from None
        yield from value if isinstance(value, list) else [value]


def read(text: str, path: Path) -> pa.Table:
    found, parts = values(text, path), []
    names: dict[str, None] = {}
    orders: Counter[tuple[str, ...]] = Counter()
    count = 0
    while batch := list(islice(found, _BATCH)):
        for row in batch:
            # An object of nothing but lists or objects is a table in some other layout.
            if not isinstance(row, dict) or all(isinstance(v, list | dict) for v in row.values()):
                raise InputError(
                    f"{path} must hold one JSON object for each row; save it as JSON Lines."
                )
            names |= dict.fromkeys(row)
            orders[tuple(row)] += 1
            limits.check_width(len(names), path)
        # Every row gets every column, and an empty cell takes four bytes.
        limits.check_size(4 * (count := count + len(batch)) * len(names), path)
        parts.append(pa.table({name: [_text(row.get(name)) for row in batch] for name in names}))
    if not parts:
        raise InputError(f"{path} is empty.")
    table = pa.concat_tables(parts, promote_options="default").select(column_order(orders))
    columns = [column.fill_null("") for column in table.columns]
    return pa.table(columns, [name.strip() for name in table.column_names])


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)
