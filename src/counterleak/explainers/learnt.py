"""All that a private fit keeps: public facts about the columns, and the mechanisms' outputs."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import field_validator

from counterleak.core.decision import Decision, Settings
from counterleak.core.results.privacy import Spend
from counterleak.core.schema import Kind
from counterleak.nets.layers import ACTIVATIONS, Layers
from counterleak.privacy.table import Number, SyntheticTable


class Column(Settings):
    name: str | int
    kind: Kind
    # Only the dtype's name: a `category` dtype lists values, and one may be a single person's.
    dtype: str
    # Whether a missing value is written as None, which an encoder tells from NaN.
    none: bool = False

    @classmethod
    def of(cls, name: Hashable, kind: Kind, dtype: Any, none: bool) -> Self:
        return cls.model_validate({"name": name, "kind": kind, "dtype": dtype.name, "none": none})

    @field_validator("dtype")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            pd.api.types.pandas_dtype(name)
        except TypeError:
            return "object"
        return name


class Weights(Settings):
    weights: tuple[tuple[tuple[Number, ...], ...], ...]
    biases: tuple[tuple[Number, ...], ...]
    activation: str

    @classmethod
    def of(cls, layers: Layers) -> Self:
        weights, biases = (
            [each.tolist() for each in part] for part in (layers.weights, layers.biases)
        )
        return cls.model_validate(
            {"weights": weights, "biases": biases, "activation": layers.activation}
        )

    @field_validator("activation")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in ACTIVATIONS:
            raise ValueError("there is no such activation")
        return name

    @property
    def layers(self) -> Layers:
        weights, biases = (
            tuple(np.array(each, np.float32) for each in part)
            for part in (self.weights, self.biases)
        )
        return Layers(weights, biases, self.activation)


class Generator(Settings):
    target: int
    # The centre of each number among its inputs, which tells whether it suits a model's space.
    centre: tuple[Number, ...]
    network: Weights


class Learnt(Settings):
    columns: tuple[Column, ...]
    classes: tuple[str, ...]
    decision: Decision
    table: SyntheticTable
    spends: tuple[Spend, ...]
    generators: tuple[Generator, ...] = ()
