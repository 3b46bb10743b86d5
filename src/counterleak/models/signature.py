"""Work out a model's classes, what its outputs are, and which class each output is for.

These are inferred from the model's answers for training rows, so no single row may change the
result. When the evidence lies between two interpretations, an error asks the user to choose.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision, Outputs
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import Kind, Schema, class_name, class_position, infer_kinds
from counterleak.core.types import Bools, Floats, Ints

MAX_CLASSES = 100

Result = TypeVar("Result")

# Outputs are probabilities if at most the first share of rows says otherwise, and logits from the
# second share on.
_FEW, _MANY = 0.01, 0.05
# An inference needs at least this many rows.
_MIN_ROWS = 3

# A label names an output only if its rows score that output higher by this many standard errors.
_MIN_Z_SCORE = 3.0


def schema_for(
    rows: pd.DataFrame, kinds: Mapping[str, Kind], classes: tuple[str, ...], rule: Decision
) -> Schema:
    """Build the schema of a model with these features, classes and decision rule."""
    check_class_count(len(classes))
    if rule.class_ is not None:
        class_position(rule.class_, classes)
    favourable = None if rule.favourable is None else class_position(rule.favourable, classes)
    return Schema(tuple(rows.columns), infer_kinds(rows, kinds), classes, favourable)


def check_class_count(count: int) -> None:
    """Raise unless the number of classes is supported."""
    if count < 2:
        raise InputError("The target has only one class; a counterfactual needs at least two.")
    if count > MAX_CLASSES:
        raise InputError(
            f"The target has {count:,} different values, and at most {MAX_CLASSES} classes "
            "are supported; set --target to a column of class labels."
        )


def classes_in(labels: pd.Series) -> tuple[str, ...]:
    """Return the sorted names of the classes among `labels`."""
    return tuple(sorted(_names(labels)))


def label_positions(labels: pd.Series, classes: tuple[str, ...], what: str) -> Ints:
    """Return each label's position in `classes`, or -1 for a class that the model lacks."""
    codes, found = pd.factorize(labels)
    positions = pd.Index(classes).get_indexer(pd.Index([class_name(each) for each in found]))[codes]
    if (positions < 0).mean() > 0.1:
        raise InputError(
            f"The model's classes are {listed(classes)}, but {(positions < 0).mean():.0%} of the "
            f"labels of {what} are something else; check the target column and its spelling."
        )
    return positions


def class_positions(values: Any, classes: Sequence[Any]) -> Ints:
    """Return each value's position among `classes` by its spelling, or -1 if it has none."""
    codes, found = pd.factorize(values)
    positions = {class_name(each): n for n, each in enumerate(classes)}
    by_code: Ints = np.array([*(positions.get(class_name(each), -1) for each in found), -1])
    return by_code[codes]


def form_of(table: np.ndarray, declared: Outputs | None) -> Outputs:
    """Infer whether `table`, with one line per row, holds probabilities, logits or classes."""
    single = table.shape[1] == 1
    if declared == "classes" and not single:
        raise InputError(
            f"The model gives {table.shape[1]} outputs for each row, which cannot be one class; "
            "correct `outputs` under [decision]."
        )
    if declared in ("classes", "logits"):
        return declared
    if single and table.dtype.kind != "f" and declared is None:
        return "classes"
    table = table.astype(float)
    table = table[np.isfinite(table).all(axis=1)]
    valid = ((table >= 0) & (table <= 1)).all(axis=1)
    invalid = np.sum(~(valid & (single | np.isclose(table.sum(axis=1), 1, atol=0.02))))
    are_many = invalid >= _MANY * len(table) + _MIN_ROWS
    if declared:
        if are_many:
            raise InputError(
                "The model's outputs are not probabilities; correct `outputs` under [decision]."
            )
        return declared
    fractions = np.sum(table != table.round())
    if single and invalid and fractions < _MIN_ROWS:
        if not fractions and invalid >= _MIN_ROWS:
            return "classes"
    elif invalid <= _FEW * len(table):
        return "probabilities"
    elif single and (table >= 0).all():
        raise InputError(
            "The model gives scores that are neither probabilities nor logits; "
            "give a function that turns them into probabilities or classes."
        )
    elif are_many:
        return "logits"
    raise InputError(
        "The model's answers do not show what they are; "
        'set `outputs` under [decision] to "probabilities", "logits" or "classes".'
    )


def _infer_stably(values: pd.Series, infer: Callable[[Bools], Result], what: str) -> Result:
    """Return `infer` of all rows, or raise if leaving out values that occur once changes it."""
    result = infer(np.ones(len(values), bool))
    shared = values.duplicated(keep=False).to_numpy()
    if not shared.all() and (not shared.any() or infer(shared) != result):
        raise InputError(
            f"One row {what} that no other has, so the model's classes are not clear; "
            "list them in the model's order as `classes` under [decision]."
        )
    return result


def decided_classes(decided: pd.Series, labels: pd.Series | None, rule: Decision) -> list[str]:
    """Infer the classes of a model that returns only its decisions."""

    def infer(seen: set[str], known: set[str]) -> list[str]:
        # A class that is never decided on these rows may still be the one that is wanted.
        if rule.classes is None:
            return sorted(known if seen <= known else seen)
        declared = list(map(class_name, rule.classes))
        numbers = list(map(str, range(len(declared))))
        lists = (numbers,) if set(declared) == set(numbers) else (declared, numbers)
        return next((names for names in lists if seen <= set(names)), sorted(seen))

    def given(known: set[str]) -> list[str]:
        return _infer_stably(
            decided, lambda kept: infer(_names(decided[kept]), known), "gets a decision"
        )

    if labels is None:
        return given(set())
    return _infer_stably(labels, lambda kept: given(_names(labels[kept])), "has a label")


def decision_order(
    decided: pd.Series,
    probabilities: Floats,
    own: Sequence[Any] | None,
    labels: pd.Series | None,
    rule: Decision,
) -> list[str]:
    """Return, for each column of `probabilities`, the decision that stands for its class.

    `own` are the model's names for those columns, if it has any.
    """
    count = probabilities.shape[1]
    known = set() if labels is None else _names(labels)

    def infer(kept: Bools) -> list[str]:
        seen = _names(decided[kept])
        if own is not None and seen <= _names(pd.Series(own)) and len(own) == count:
            return list(map(class_name, own))
        if len(seen) == count:
            return _favoured(decided[kept], probabilities[kept], "")
        for names in (rule.classes or (), range(count), (False, True)):
            if len(names) == count and seen <= set(map(class_name, names)):
                return list(map(class_name, names))
        if 1 < len(seen) == count - 1 and len(known) == count and seen < known:
            return _favoured(decided[kept], probabilities[kept], (known - seen).pop())
        raise InputError(
            f"The model scores {count} classes, but its own decisions take {len(seen)} different "
            "values; list them in the order of its scores as `classes` under [decision], "
            "or give a function that returns only the decision."
        )

    return _infer_stably(decided, infer, "gets a decision")


def _favoured(decided: pd.Series, probabilities: Floats, spare: str) -> list[str]:
    """Pair each decision with the score that favours it, and `spare` with any other score."""
    from scipy.optimize import linear_sum_assignment

    means = pd.DataFrame(probabilities).groupby(decided.to_numpy()).mean().fillna(0)
    decisions, columns = linear_sum_assignment(means.to_numpy(), maximize=True)
    names = dict(zip(columns, map(class_name, means.index[decisions]), strict=True))
    return [names.get(n, spare) for n in range(probabilities.shape[1])]


def _names(values: pd.Series) -> set[str]:
    return set(map(class_name, values.dropna().unique()))


def class_names(
    own: Sequence[object], rule: Decision, labels: pd.Series | None, probabilities: Floats
) -> tuple[str, ...]:
    """Name the model's classes, even if it only numbers them, as XGBoost and PyTorch do.

    `labels` are the true classes of the rows that `probabilities` are for. The labels need not have
    been numbered in sorted order, so each output is paired with the label whose rows it scores
    highest, provided that the evidence is clear.
    """
    names = tuple(map(class_name, own))
    if rule.classes is not None:
        given = tuple(map(class_name, rule.classes))
        if len(set(given)) != len(given) or len(given) != len(names):
            raise InputError(
                f"`classes` under [decision] needs {len(names)} distinct names, one for each class."
            )
        if given != names and set(given) == set(names) and not _numbered(names):
            raise InputError(
                f"`classes` under [decision] must be in the model's order, {listed(names)}."
            )
        return given
    if labels is None or not _numbered(names):
        return names
    return _infer_stably(
        labels, lambda kept: _paired(names, labels[kept], probabilities[kept]), "has a label"
    )


def _paired(names: tuple[str, ...], labels: pd.Series, probabilities: Floats) -> tuple[str, ...]:
    """Name each numbered output after the label whose rows it scores highest."""
    codes, found = pd.factorize(labels)
    seen = [class_name(each) for each in found]
    if set(seen) <= set(names) or len(set(seen)) != len(names):
        return names
    if set(seen) == {"False", "True"}:
        return "False", "True"

    from scipy.optimize import linear_sum_assignment

    ranks = pd.DataFrame(probabilities).rank(pct=True).fillna(0.5).to_numpy()
    counts = np.bincount(codes)[:, None]
    means = np.eye(len(seen))[codes].T @ ranks / counts
    errors = np.sqrt((1 / counts - 1 / len(codes)) / 12)
    evidence = (means - ranks.mean(axis=0)) / errors
    outputs, paired = linear_sum_assignment(evidence.T, maximize=True)
    if evidence[paired, outputs].min() < _MIN_Z_SCORE:
        raise InputError(
            "The model numbers its classes, and its answers do not show which is which; "
            "list the labels in the model's order as `classes` under [decision]."
        )
    return tuple(seen[n] for n in paired)


def _numbered(names: tuple[str, ...]) -> bool:
    return names == tuple(map(str, range(len(names))))
