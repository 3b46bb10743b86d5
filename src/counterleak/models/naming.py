"""Name the classes of a model that only numbers them, as XGBoost and PyTorch do."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import class_name
from counterleak.core.types import Floats
from counterleak.models.outputs import without_lone_values

# How many standard errors a label's rows must favour its output by, over all other rows.
_CLEAR = 3.0


def class_names(
    own: Sequence[object], rule: Decision, labels: pd.Series | None, probabilities: Floats
) -> tuple[str, ...]:
    """`labels` are the true classes of the rows that `probabilities` are for.

    Nothing says that whoever numbered the labels sorted them first. So each output is paired with
    the label whose rows it favours, and only if that is beyond doubt.
    """
    names = tuple(map(class_name, own))
    if rule.classes is not None:
        given = tuple(map(class_name, rule.classes))
        if len(set(given)) != len(given) or len(given) != len(names):
            raise InputError(
                f"The model has {len(names)} classes, so give that many distinct names."
            )
        if given != names and set(given) == set(names) and not _numbered(names):
            raise InputError(f"The model's own classes are {listed(names)}, in that order.")
        return given
    if labels is None or not _numbered(names):
        return names
    return without_lone_values(
        labels, lambda kept: _paired(names, labels[kept], probabilities[kept]), "has a label"
    )


def _paired(names: tuple[str, ...], labels: pd.Series, probabilities: Floats) -> tuple[str, ...]:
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
    if evidence[paired, outputs].min() < _CLEAR:
        raise InputError(
            "The model numbers its classes, and its answers do not show which is which; "
            "list the labels in the model's order as the decision's classes."
        )
    return tuple(seen[n] for n in paired)


def _numbered(names: tuple[str, ...]) -> bool:
    return names == tuple(map(str, range(len(names))))
