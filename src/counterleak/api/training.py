"""Load the training table, and fit a stand-in model on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from counterleak.api.cleaning import check_text_columns
from counterleak.api.data import Table, choose_features, load_table
from counterleak.api.inputs import ModelSource, names_in
from counterleak.config import Config
from counterleak.core.errors import InputError, unknown
from counterleak.core.schema import Schema
from counterleak.core.specs import parse_spec
from counterleak.core.types import Ints
from counterleak.models.builtin import fit_builtin
from counterleak.models.model import Model
from counterleak.models.private_network import DpMlp
from counterleak.models.signature import classes_in, schema_for


def load_training(
    source: ModelSource,
    rows: Any,
    labels: Any,
    target: str | None,
    features: str | Sequence[str] | None,
    config: Config,
    person: str | None,
    group: str | None = None,
) -> Table:
    train = load_table(rows, labels, target, "the training data", source.text_columns)
    for name in config.columns:
        if name != target and name not in map(str, train.rows.columns):
            raise unknown("column", name, train.rows.columns, train.what)
    asked = None if features is None else names_in(features)
    if person is not None and person in (asked or ()):
        raise InputError(f"The person column {person!r} cannot also be a feature.")
    train = train.noting(person, group)
    return train.only(choose_features(train, asked, source.recorded_columns, target))


def stand_in_schema(train: Table, config: Config) -> Schema:
    if train.labels is None:
        raise InputError("Fitting a stand-in model needs labels; give a target column or y_train.")
    # Sorted, so that the order of a file's columns changes nothing.
    rows = train.rows[sorted(train.rows.columns, key=str)]
    check_text_columns(rows, config.kinds, train.what)
    return schema_for(rows, config.kinds, classes_in(train.labels), config.decision)


def is_private(stand_in: str | None) -> bool:
    return stand_in is not None and stand_in.startswith(DpMlp.name)


def fit_stand_in(
    spec: str,
    schema: Schema,
    config: Config,
    rows: pd.DataFrame,
    labels: Ints,
    rng: np.random.Generator,
) -> Model:
    if len(np.unique(labels)) < 2:
        raise InputError("Only one class is left in the training rows; the others are too rare.")
    if is_private(spec):
        network = parse_spec(spec, {DpMlp.name: DpMlp}, "built-in model")
        return network.fit(schema, rows, labels, config.decision, config.public, rng)
    return fit_builtin(spec, schema, rows, labels, config.decision, rng)
