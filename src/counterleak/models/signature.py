"""Work out what a model reads and what it answers."""

from collections.abc import Mapping

import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import Kind, Schema, class_name, class_position, infer_kinds
from counterleak.core.types import Ints

MAX_CLASSES = 100


def schema_for(
    rows: pd.DataFrame, kinds: Mapping[str, Kind], classes: tuple[str, ...], rule: Decision
) -> Schema:
    check_class_count(len(classes))
    if rule.class_ is not None:
        class_position(rule.class_, classes)
    favourable = None if rule.favourable is None else class_position(rule.favourable, classes)
    return Schema(tuple(rows.columns), infer_kinds(rows, kinds), classes, favourable)


def check_class_count(count: int) -> None:
    if count < 2:
        raise InputError("The target has only one class; a counterfactual needs at least two.")
    if count > MAX_CLASSES:
        raise InputError(
            f"The target has {count:,} different values, and at most {MAX_CLASSES} classes "
            "are supported; choose a column of class labels."
        )


def classes_in(labels: pd.Series) -> tuple[str, ...]:
    return tuple(sorted({class_name(label) for label in labels.dropna().unique()}))


def label_positions(labels: pd.Series, classes: tuple[str, ...], what: str) -> Ints:
    """Each label's position in `classes`, or -1 for a class that the model never learnt."""
    codes, found = pd.factorize(labels)
    positions = pd.Index(classes).get_indexer(pd.Index([class_name(each) for each in found]))[codes]
    if (positions < 0).mean() > 0.1:
        raise InputError(
            f"The model's classes are {listed(classes)}, but {(positions < 0).mean():.0%} of the "
            f"labels of {what} are something else; check the target column and its spelling."
        )
    return positions
