"""Read from a fitted scikit-learn estimator which columns it needs, and which are categories."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from counterleak.core.errors import InputError
from counterleak.core.schema import class_name
from counterleak.models.adapters import Adapter
from counterleak.models.model import NetworkWeights
from counterleak.nets.layers import Layers

# An encoder's list is taken to describe a column only if it covers this share of the cells. A step
# before the encoder may have put other values under the same name.
_COVERED = 0.9
# The rows on which it is tried which columns the estimator needs.
FIRST_ROWS = 5
_LIKELIEST = ("imblearn.", "lightgbm.", "sklearn.", "xgboost.")
_SCORING = ("predict_proba", "decision_function")
_NETWORKS = ("sklearn.discriminant_analysis", "sklearn.linear_model", "sklearn.neural_network")


def recorded_columns(estimator: Any) -> list[Hashable]:
    """The names that the estimator was fitted with. Empty if it was given an array."""
    return list(getattr(estimator, "feature_names_in_", ()))


def needed_columns(estimator: Any, rows: pd.DataFrame) -> list[Hashable]:
    """The recorded columns, less those that a ColumnTransformer drops, such as an ID or a date."""
    names = recorded_columns(estimator)
    steps = [step for part in _parts(estimator) for step in getattr(part, "transformers_", ())]
    if not any(isinstance(step, str) and step == "drop" for _, step, _ in steps):
        return names
    sample = rows.iloc[:FIRST_ROWS][[name for name in names if name in rows.columns]]
    if not can_predict(estimator, sample):
        return names
    return [
        name for name in sample.columns if not can_predict(estimator, sample.drop(columns=name))
    ]


def learnt_categories(estimator: Any) -> dict[Hashable, list[Any]]:
    """By column name: the values that the estimator's encoders know."""
    found: dict[Hashable, list[Any]] = {}
    if isinstance(estimator, Adapter) and (names := recorded_columns(estimator)):
        return {names[j]: known for j, known in estimator.lists.items() if known is not None}
    for part in _parts(estimator):
        steps = [step for _, step in getattr(part, "steps", [("", part)])]
        encoder = next((step for step in steps if "Imputer" not in type(step).__name__), None)
        names, lists = recorded_columns(part), getattr(encoder, "categories_", ())
        if len(names) == len(lists):
            found |= {name: each.tolist() for name, each in zip(names, lists, strict=True)}
    return found


def text_columns(estimator: Any) -> list[Hashable]:
    """Those whose categories the model knows as text, even if a file holds only digits."""
    learnt = learnt_categories(estimator).items()
    found = [name for name, known in learnt if any(isinstance(each, str) for each in known)]
    if isinstance(estimator, Adapter) and (names := recorded_columns(estimator)):
        found += [names[j] for j in estimator.text]
    return found


def encoded_columns(estimator: Any, rows: pd.DataFrame) -> dict[Hashable, dict[str, Any]]:
    """For each column of `rows` that the estimator encodes: its categories by plain spelling."""
    return {name: known for name, known, share in _coverage(estimator, rows) if share >= _COVERED}


def check_coverage_is_clear(estimator: Any, rows: pd.DataFrame) -> None:
    """Stop where one more row would decide whether an encoder's list describes a column."""
    for name, _, share in _coverage(estimator, rows):
        if _COVERED - 1 / max(rows[name].count(), 1) <= share < _COVERED:
            raise InputError(
                f"About a tenth of column {name!r} holds categories that the model does not know; "
                "correct those cells before a private fit."
            )


def _coverage(
    estimator: Any, rows: pd.DataFrame
) -> Iterator[tuple[Hashable, dict[str, Any], float]]:
    """Each column that an encoder names, its categories, and the share of cells among them."""
    for name, categories in learnt_categories(estimator).items():
        if name in rows.columns:
            known = {class_name(each): each for each in categories if not pd.isna(each)}
            shares = rows[name].value_counts(normalize=True)
            yield name, known, sum(s for each, s in shares.items() if class_name(each) in known)


def may_have_own_rule(estimator: Any) -> bool:
    """Whether `predict` may be other than the likeliest class.

    Rows alone cannot rule that out: few of them lie as near the boundary as counterfactuals do.
    """
    if isinstance(estimator, Adapter):
        return estimator.has_own_rule
    for part in (estimator, *_parts(estimator)):
        if hasattr(part, "predict") and any(hasattr(part, name) for name in _SCORING):
            home = getattr(part.predict, "__module__", None) or ""
            plain = home.startswith(_LIKELIEST) and not home.startswith("sklearn.svm")
            if not plain or hasattr(part, "response_method"):
                return True
    return False


def network_weights_of(
    estimator: Any, prepare: Callable[[pd.DataFrame], Any]
) -> NetworkWeights | None:
    """The steps and weights of a linear model or an MLP. `extract_network` checks that they tell it all."""
    if isinstance(estimator, Adapter):
        return estimator.network_weights(prepare)
    steps, last = [], estimator
    while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
        *before, last = [step for _, step in getattr(last, "steps", [])] or [last.best_estimator_]
        steps += [step for step in before if hasattr(step, "transform")]
    if not type(last).__module__.startswith(_NETWORKS) and type(last).__name__ != "LinearSVC":
        return None
    if hasattr(last, "coefs_"):
        layers = Layers.classifier(last.coefs_, last.intercepts_, last.activation)
    elif isinstance(getattr(last, "coef_", None), np.ndarray) and hasattr(last, "intercept_"):
        biases = np.broadcast_to(last.intercept_, len(weights := np.atleast_2d(last.coef_)))
        layers = Layers.classifier([weights.T], [biases])
    else:
        return None
    return NetworkWeights(partial(_transformed, prepare, steps), layers)


def _transformed(
    prepare: Callable[[pd.DataFrame], Any], steps: list[Any], rows: pd.DataFrame
) -> Any:
    table = reduce(lambda table, step: step.transform(table), steps, prepare(rows))
    return table if sparse.issparse(table) else np.asarray(table, dtype=float)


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
            if isinstance(estimator, Adapter):
                return not pd.isna(np.asarray(estimator.outputs(inputs))).any()
            estimator.predict(inputs)
    except Exception:
        return False
    return True
