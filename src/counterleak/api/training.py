"""Load the training table, with its columns named as the model and the config name them."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from counterleak.api.data import Data, Table, load_table
from counterleak.api.features import with_features
from counterleak.api.inputs import ModelSource, names_in
from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.schema import bare_name, matched, meanings
from counterleak.core.tables import TextColumns
from counterleak.models.private_network import DpMlp


def load_training(
    source: ModelSource, data: Data, config: Config, group: str | None = None
) -> Table:
    target, features, person, what = data.target, data.features, data.person, "the training data"
    text = {**config.text_categories, **source.text_columns}
    named = [name for name, kind in config.kinds.items() if kind == "categorical"]
    train = load_table(
        data.X_train, data.y_train, target, what, text, None, data.encoding, named, person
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


def in_order(columns: Iterable[Hashable]) -> list[Hashable]:
    """Sorted, so that neither the order of a file's columns nor their case changes a result."""
    return sorted(columns, key=lambda name: (str(name).casefold(), str(name)))


def is_private(stand_in: str | None) -> bool:
    return stand_in is not None and stand_in.startswith(DpMlp.name)
