"""What a private fit keeps and saves: public facts about columns, and the mechanisms' outputs."""

from collections import Counter
from contextlib import suppress
from itertools import compress
from numbers import Real
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pandas.api import types
from pydantic import field_validator

from counterleak.config import is_list_of_text
from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision, Settings
from counterleak.core.files import write_together
from counterleak.core.schema import Kind
from counterleak.nets.layers import ACTIVATIONS, Layers
from counterleak.privacy.accounting import Spends, total
from counterleak.privacy.results import Privacy, Unit
from counterleak.privacy.synthesis import Public
from counterleak.privacy.table import Marginal, Number, SyntheticTable
from counterleak.tables.stability import unstable

# The dtypes that `convert_dtypes` and `dtype_backend` choose among, by a column's values.
_INFERRED_NULLABLE = (
    ("Int64", "UInt64", "Float64"),
    ("int64[pyarrow]", "uint64[pyarrow]", "double[pyarrow]"),
)


class Column(Settings):
    """The public description of one feature."""

    name: str | int
    kind: Kind
    # Only the dtype's name: a `category` dtype lists values, and one may be a single person's.
    dtype: str
    # Whether a missing value is written as None, which an encoder tells from NaN.
    none: bool = False

    @classmethod
    def of(cls, cells: pd.Series, kind: Kind, marginal: Marginal) -> Self:
        """Describe a training column, given what the mechanisms have released about it."""
        # Only where the released table has missing values: a single row's must not show.
        none = bool(marginal.shares[-1]) and not marginal.hidden and _writes_none(cells)
        dtype = _public_dtype(cells, kind, marginal)
        return cls.model_validate({"name": cells.name, "kind": kind, "dtype": dtype, "none": none})

    @field_validator("dtype")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            pd.api.types.pandas_dtype(name)
        except TypeError:
            return "object"
        return name


def _public_dtype(cells: pd.Series, kind: Kind, marginal: Marginal) -> str:
    """Keep a dtype that the user chose, and derive an inferred one from what is public.

    One empty cell turns integers into float64, and bool into object. One fraction turns Int64
    into Float64.
    """
    dtype, categories = cells.dtype, pd.Series(marginal.categories)
    for whole, *others, fractional in _INFERRED_NULLABLE:
        if dtype.name in (whole, *others, fractional):
            is_whole = kind == "integer" or types.is_integer_dtype(categories)
            is_whole |= kind == "categorical" and marginal.hidden
            return whole if is_whole else fractional
    if dtype.name not in ("int64", "uint64", "float64", "bool", "object", "str"):
        return dtype.name
    if kind != "categorical":
        return "int64" if kind == "integer" else "float64"
    if marginal.hidden:
        return _commonest_type(cells)
    if types.infer_dtype(cells) != "string" and not is_list_of_text(marginal.categories):
        # The config may give the codes of a numbered column as text.
        with suppress(TypeError, ValueError):
            categories = pd.to_numeric(categories) if len(categories) else categories
    return categories.dtype.name


def _commonest_type(cells: pd.Series) -> str:
    """Return the dtype for text, flags or numbers, whichever most of the column's values are."""
    counts = {"str": 0, "bool": 0, "int64": 0}
    for kind, count in Counter(map(type, cells.dropna().tolist())).items():
        is_flag, is_number = issubclass(kind, bool | np.bool_), issubclass(kind, Real)
        counts["bool" if is_flag else "int64" if is_number else "str"] += count
    first, second, _ = sorted(counts, key=lambda name: -counts[name])
    if counts[first] and counts[first] - counts[second] <= 1:
        raise unstable(
            f"whether column {cells.name!r} holds text, flags or numbers",
            "list its categories in the config",
        )
    return first


def _writes_none(cells: pd.Series) -> bool:
    """Return whether most of the column's missing values are None."""
    if not types.is_object_dtype(cells.dtype):
        return False
    lead = sum(1 if each is None else -1 for each in cells[cells.isna()])
    if lead == 1:
        raise unstable(
            f"whether a missing value in column {cells.name!r} is None or NaN", "use one of them"
        )
    return lead > 1


class Weights(Settings):
    """A dense network in a form that JSON can hold."""

    weights: tuple[tuple[tuple[Number, ...], ...], ...]
    biases: tuple[tuple[Number, ...], ...]
    activation: str

    @classmethod
    def of(cls, layers: Layers) -> Self:
        weights = tuple(each.tolist() for each in layers.weights)
        biases = tuple(each.tolist() for each in layers.biases)
        return cls(weights=weights, biases=biases, activation=layers.activation)

    @field_validator("activation")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in ACTIVATIONS:
            raise ValueError("there is no such activation")
        return name

    @property
    def layers(self) -> Layers:
        weights = tuple(np.array(each, np.float32) for each in self.weights)
        biases = tuple(np.array(each, np.float32) for each in self.biases)
        return Layers(weights, biases, self.activation)


class Generator(Settings):
    """CounteRGAN's generator for the class `target`."""

    target: int
    # The centre of each number among its inputs, which tells whether it suits a model's space.
    centre: tuple[Number, ...]
    network: Weights


class PrivateState(Settings):
    """Everything that one private fit has learnt, and what it spent."""

    columns: tuple[Column, ...]
    classes: tuple[str, ...]
    decision: Decision
    table: SyntheticTable
    spends: Spends
    generators: tuple[Generator, ...] = ()

    @property
    def hidden(self) -> list[Column]:
        """The columns that the noise has hidden."""
        return list(compress(self.columns, self.table.hidden))


class SavedModel(Settings):
    """A private `dp-mlp` model in a saved file."""

    table: SyntheticTable
    spends: Spends
    network: Weights


class SavedFile(Settings):
    """The content of a saved explainer's file."""

    format: Literal[1]
    explainer: str
    seed: int
    unit: Unit
    constraints: Constraints
    public: Public
    learnt: PrivateState
    # A `dp-mlp` is saved too, because training it again would spend its budget again.
    model: SavedModel | None = None

    @property
    def privacy(self) -> Privacy:
        """The guarantee for everything in the file."""
        if self.model is None:
            return Privacy(
                *total(self.learnt.spends), self.unit, "explanations", self.learnt.spends
            )
        spends = (*self.model.spends, *self.learnt.spends)
        return Privacy(*total(spends), self.unit, "model and explanations", spends)

    def write(self, path: Path) -> None:
        """Write the file. Any earlier one stays whole until the new one is complete."""
        write_together(path.parent, {path.name: self.model_dump_json(exclude_defaults=True) + "\n"})
