"""Infer from a model's answers what they are, and which class each one is for.

The answers are for training rows, so no single row may tip an inference. Between any two readings
lies a band in which the user is asked instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision, Outputs
from counterleak.core.errors import InputError
from counterleak.core.schema import class_name
from counterleak.core.types import Bools, Floats

Result = TypeVar("Result")

# Outputs are probabilities if at most the first share of rows says otherwise, and logits from the
# second share on.
_FEW, _MANY = 0.01, 0.05
# Fewer rows than this settle nothing.
_SEVERAL = 3


def form_of(table: np.ndarray, declared: Outputs | None) -> Outputs:
    """`table` has one line of outputs for each row."""
    single = table.shape[1] == 1
    if declared == "classes" and not single:
        raise InputError(
            f"The model gives {table.shape[1]} outputs for each row, which cannot be one class; "
            "correct the decision's outputs."
        )
    if declared in ("classes", "logits"):
        return declared
    if single and table.dtype.kind != "f" and declared is None:
        return "classes"
    table = table.astype(float)
    table = table[np.isfinite(table).all(axis=1)]
    valid = ((table >= 0) & (table <= 1)).all(axis=1)
    invalid = np.sum(~(valid & (single | np.isclose(table.sum(axis=1), 1, atol=0.02))))
    are_many = invalid >= _MANY * len(table) + _SEVERAL
    if declared:
        if are_many:
            raise InputError(
                "The model's outputs are not probabilities; correct the decision's outputs."
            )
        return declared
    fractions = np.sum(table != table.round())
    if single and invalid and fractions < _SEVERAL:
        if not fractions and invalid >= _SEVERAL:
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
        'set the decision\'s outputs to "probabilities", "logits" or "classes".'
    )


def without_lone_values(values: pd.Series, infer: Callable[[Bools], Result], what: str) -> Result:
    """What `infer` makes of all rows, if it makes the same of those that share their value."""
    result = infer(np.ones(len(values), bool))
    shared = values.duplicated(keep=False).to_numpy()
    if not shared.all() and (not shared.any() or infer(shared) != result):
        raise InputError(
            f"One row {what} that no other has, so the model's classes are not clear; "
            "list them in the model's order as the decision's classes."
        )
    return result


def decided_classes(decided: pd.Series, labels: pd.Series | None, rule: Decision) -> list[str]:
    """The classes of a model that gives nothing but its decisions."""

    def infer(seen: set[str], known: set[str]) -> list[str]:
        # A class that is never decided on these rows may still be the one that is wanted.
        if rule.classes is None:
            return sorted(known if seen <= known else seen)
        declared = list(map(class_name, rule.classes))
        numbers = list(map(str, range(len(declared))))
        lists = (numbers,) if set(declared) == set(numbers) else (declared, numbers)
        return next((names for names in lists if seen <= set(names)), sorted(seen))

    def given(known: set[str]) -> list[str]:
        return without_lone_values(
            decided, lambda kept: infer(_names(decided[kept]), known), "gets a decision"
        )

    if labels is None:
        return given(set())
    return without_lone_values(labels, lambda kept: given(_names(labels[kept])), "has a label")


def decision_order(
    decided: pd.Series,
    probabilities: Floats,
    own: Sequence[Any] | None,
    labels: pd.Series | None,
    rule: Decision,
) -> list[str]:
    """For each column of `probabilities`, the decision that stands for its class.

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
            "values; list them in the order of its scores as the decision's classes, "
            "or give a function that returns only the decision."
        )

    return without_lone_values(decided, infer, "gets a decision")


def _favoured(decided: pd.Series, probabilities: Floats, spare: str) -> list[str]:
    """Pair each decision with the score that favours it, and `spare` with any other score."""
    from scipy.optimize import linear_sum_assignment

    means = pd.DataFrame(probabilities).groupby(decided.to_numpy()).mean().fillna(0)
    decisions, columns = linear_sum_assignment(means.to_numpy(), maximize=True)
    names = dict(zip(columns, map(class_name, means.index[decisions]), strict=True))
    return [names.get(n, spare) for n in range(probabilities.shape[1])]


def _names(values: pd.Series) -> set[str]:
    return set(map(class_name, values.dropna().unique()))
