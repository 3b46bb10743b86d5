"""Load the training table, and fit a stand-in model on it."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.api.data import Data, Table, load_table
from counterleak.api.features import with_features
from counterleak.api.inputs import ModelSource, names_in
from counterleak.api.recognising import kinds_of
from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.schema import Schema, bare_name, matched, meanings
from counterleak.core.specs import parse_spec
from counterleak.core.tables import TextColumns
from counterleak.core.types import Ints
from counterleak.models.builtin import fit_builtin
from counterleak.models.model import Model
from counterleak.models.private_network import DpMlp
from counterleak.models.signature import classes_in, schema_for


def load_training(
    source: ModelSource, data: Data, config: Config, group: str | None = None
) -> Table:
    target, features, person, what = data.target, data.features, data.person, "the training data"
    train = load_table(
        data.X_train, data.y_train, target, what, source.text_columns, encoding=data.encoding
    )
    if not len(train.rows):
        raise InputError(f"There are no rows in {train.what}.")
    train = _renamed(train, source, config, target)
    asked = None if features is None else names_in(features)
    for name, role in ((target, "target"), (person, "person column")):
        others = [each for each in asked or () if each == name or each not in train.columns]
        if name is not None and meanings(others, [name]):
            raise InputError(f"The {role} {name!r} cannot also be a feature.")
    return with_features(train.noting(person, group), asked, source, config)


def _renamed(train: Table, source: ModelSource, config: Config, target: str | None) -> Table:
    """The columns as the model spells them, or else as the config does."""
    recorded, bare = source.recorded_columns, set(map(bare_name, train.columns))
    # A model file that replaced a name's punctuation goes by the table's name instead.
    respelt = [name for name in recorded if not (source.is_foreign and bare_name(name) in bare)]
    rows = matched(train.rows, respelt)
    # A frame's columns may be numbers, which the config has as text.
    by_text = {str(name): name for name in rows.columns}
    declared = [by_text.get(name, name) for name in config.columns]
    rows = matched(rows, [*meanings(rows.columns, recorded), *declared])
    for name in declared:
        if name not in rows.columns and not meanings([name], [target] if target else []):
            raise train.no_column(name)
    return replace(train, rows=rows, columns=tuple(rows.columns))


def text_columns_of(source: ModelSource, train: Table) -> TextColumns:
    """How to read any other table of the same run."""
    learnt, found = source.text_columns, train.text_columns
    return {
        name: {*found.get(name, ()), *learnt.get(name, ())}
        for name in (*found, *meanings(train.columns, learnt))
    }


def stand_in_schema(train: Table, config: Config) -> Schema:
    if train.labels is None:
        raise InputError("Fitting a stand-in model needs labels; give a target column or y_train.")
    rows = train.rows[in_order(train.rows.columns)]
    kinds = kinds_of(rows, config.kinds, train.what)
    return schema_for(rows, kinds, classes_in(train.labels), config.decision)


def in_order(columns: Iterable[Hashable]) -> list[Hashable]:
    """Sorted, so that neither the order of a file's columns nor their case changes a result."""
    return sorted(columns, key=lambda name: (str(name).casefold(), str(name)))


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
