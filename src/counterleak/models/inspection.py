"""Read from a fitted scikit-learn estimator which columns it needs, and which are categories."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from counterleak.core.schema import class_name
from counterleak.models.model import Anatomy
from counterleak.nets.layers import Layers

# An encoder's list is taken to describe a column only if it covers this share of the cells. A step
# before the encoder may have put other values under the same name.
_COVERED = 0.9


def recorded_columns(estimator: Any) -> list[Hashable]:
    """The names that the estimator was fitted with. Empty if it was given an array."""
    return list(getattr(estimator, "feature_names_in_", ()))


def needed_columns(estimator: Any, rows: pd.DataFrame) -> list[Hashable]:
    """The recorded columns, less those that a ColumnTransformer drops, such as an ID or a date."""
    names = recorded_columns(estimator)
    sample = rows.iloc[:5][[name for name in names if name in rows.columns]]
    if any(hasattr(part, "transformers_") for part in _parts(estimator)) and can_predict(
        estimator, sample
    ):
        return [
            name for name in sample.columns if not can_predict(estimator, sample.drop(columns=name))
        ]
    return names


def learnt_categories(estimator: Any) -> dict[Hashable, list[Any]]:
    """By column name: the values that the estimator's encoders know."""
    found: dict[Hashable, list[Any]] = {}
    for part in _parts(estimator):
        steps = [step for _, step in getattr(part, "steps", [("", part)])]
        encoder = next((step for step in steps if "Imputer" not in type(step).__name__), None)
        names, lists = recorded_columns(part), getattr(encoder, "categories_", ())
        if len(names) == len(lists):
            found |= {name: each.tolist() for name, each in zip(names, lists, strict=True)}
    return found


def encoded_columns(estimator: Any, rows: pd.DataFrame) -> dict[Hashable, dict[str, Any]]:
    """For each column of `rows` that the estimator encodes: its categories by plain spelling."""
    found = {}
    for name, categories in learnt_categories(estimator).items():
        if name in rows.columns:
            known = {class_name(each): each for each in categories if not pd.isna(each)}
            shares = rows[name].value_counts(normalize=True)
            if (
                sum(share for each, share in shares.items() if class_name(each) in known)
                >= _COVERED
            ):
                found[name] = known
    return found


def anatomy_of(estimator: Any, prepare: Callable[[pd.DataFrame], Any]) -> Anatomy | None:
    """The steps and weights of a linear model or an MLP. `mirror` checks that they tell it all."""
    steps, last = [], estimator
    while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
        *before, last = [step for _, step in getattr(last, "steps", [])] or [last.best_estimator_]
        steps += [step for step in before if hasattr(step, "transform")]
    if not type(last).__module__.startswith("sklearn."):
        return None
    if hasattr(last, "coefs_"):
        layers = Layers.classifier(last.coefs_, last.intercepts_, last.activation)
    elif isinstance(getattr(last, "coef_", None), np.ndarray) and hasattr(last, "intercept_"):
        biases = np.broadcast_to(last.intercept_, len(weights := np.atleast_2d(last.coef_)))
        layers = Layers.classifier([weights.T], [biases])
    else:
        return None

    def inputs(rows: pd.DataFrame) -> Any:
        table = reduce(lambda table, step: step.transform(table), steps, prepare(rows))
        return table if sparse.issparse(table) else np.asarray(table, dtype=float)

    return Anatomy(inputs, layers)


def _parts(thing: Any) -> Iterator[Any]:
    """The estimator and every estimator inside it."""
    if isinstance(thing, list | tuple):
        for each in thing:
            yield from _parts(each)
    elif hasattr(thing, "get_params") and not isinstance(thing, type):
        yield thing
        for value in vars(thing).values():
            yield from _parts(value)


def can_predict(estimator: Any, inputs: Any) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator.predict(inputs)
    except Exception:
        return False
    return True
