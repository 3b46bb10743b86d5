"""Find out which columns a fitted estimator needs, and how it reads their categories.

Some models read a pandas category by its code, and so need their whole list of categories. A
private explainer's rows lack the rare categories, so a list made from them would shift the codes.
"""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from counterleak.core.dtypes import cast
from counterleak.core.errors import InputError
from counterleak.core.schema import class_name
from counterleak.models.adapters import Adapter
from counterleak.models.model import NetworkWeights, Scorer
from counterleak.nets.layers import Layers

# An encoder's list is taken to describe a column only if it covers this share of the cells. A step
# before the encoder may have put other values under the same name.
_COVERED = 0.9
# The number of rows that are used to find which columns the estimator needs.
FIRST_ROWS = 5
# In these libraries, `predict` gives the most probable class.
_LIKELIEST = ("imblearn.", "lightgbm.", "sklearn.", "xgboost.")
_SCORING = ("predict_proba", "decision_function")
_NETWORKS = ("sklearn.discriminant_analysis", "sklearn.linear_model", "sklearn.neural_network")

_TRIAL_ROWS = 500
# Codes are moved up by these amounts, since a model may tell only high ones from low ones.
_SHIFTS = (1, 4, 32)

CategoryLists = Mapping[Hashable, list[Any]]


def recorded_columns(estimator: Any) -> list[Hashable]:
    """Return the column names that the estimator was fitted with, or none if it had an array."""
    return list(getattr(estimator, "feature_names_in_", ()))


def needed_columns(estimator: Any, rows: pd.DataFrame) -> list[Hashable]:
    """Return the recorded columns, except those that a ColumnTransformer drops, such as an ID."""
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
    """Return the categories that the estimator's encoders know, by column name."""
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
    """Return the columns whose categories the model knows as text, even if they are digits."""
    learnt = learnt_categories(estimator).items()
    found = [name for name, known in learnt if any(isinstance(each, str) for each in known)]
    if isinstance(estimator, Adapter) and (names := recorded_columns(estimator)):
        found += [names[j] for j in estimator.text]
    return found


def encoded_columns(estimator: Any, rows: pd.DataFrame) -> dict[Hashable, dict[str, Any]]:
    """Return the categories, by their spelling, of each column that the estimator encodes."""
    return {name: known for name, known, share in _coverage(estimator, rows) if share >= _COVERED}


def check_coverage_is_clear(estimator: Any, rows: pd.DataFrame) -> None:
    """Raise if one more row would decide whether an encoder's list describes a column."""
    for name, _, share in _coverage(estimator, rows):
        if _COVERED - 1 / max(rows[name].count(), 1) <= share < _COVERED:
            raise InputError(
                f"About a tenth of column {name!r} holds categories that the model does not know; "
                "correct those cells before a private fit."
            )


def _coverage(
    estimator: Any, rows: pd.DataFrame
) -> Iterator[tuple[Hashable, dict[str, Any], float]]:
    """Yield each column that an encoder names, its categories, and the share of cells in them."""
    for name, categories in learnt_categories(estimator).items():
        if name in rows.columns:
            known = {class_name(each): each for each in categories if not pd.isna(each)}
            shares = rows[name].value_counts(normalize=True)
            yield name, known, sum(s for each, s in shares.items() if class_name(each) in known)


def may_have_own_rule(estimator: Any) -> bool:
    """Return whether `predict` may give a class other than the most probable one.

    Trying rows cannot rule that out, because few lie as near the boundary as counterfactuals do.
    """
    if isinstance(estimator, Adapter):
        return estimator.has_own_rule
    for part in (estimator, *_parts(estimator)):
        if hasattr(part, "predict") and any(hasattr(part, name) for name in _SCORING):
            module = getattr(part.predict, "__module__", None) or ""
            plain = module.startswith(_LIKELIEST) and not module.startswith("sklearn.svm")
            if not plain or hasattr(part, "response_method"):
                return True
    return False


def network_weights_of(
    estimator: Any, prepare: Callable[[pd.DataFrame], Any]
) -> NetworkWeights | None:
    """Return the weights of a linear model or an MLP, which `extract_network` then verifies."""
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


def _parts(estimator: Any) -> Iterator[Any]:
    """Yield the estimator and every estimator inside it."""
    if isinstance(estimator, list | tuple):
        for each in estimator:
            yield from _parts(each)
    elif hasattr(estimator, "get_params") and not isinstance(estimator, type):
        yield estimator
        for value in vars(estimator).values():
            yield from _parts(value)


def can_predict(estimator: Any, inputs: Any) -> bool:
    """Return whether the estimator scores `inputs` without an error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if isinstance(estimator, Adapter):
                return not pd.isna(np.asarray(estimator.outputs(inputs))).any()
            estimator.predict(inputs)
    except Exception:
        return False
    return True


def declared_categories(
    rows: pd.DataFrame, categories: Mapping[Any, Sequence[Any]]
) -> CategoryLists:
    """Return the declared `categories` of each column, in the types that `rows` has."""
    by_text, lists = {str(name): known for name, known in categories.items()}, {}
    for name, column in rows.items():
        if (known := by_text.get(str(name))) is not None:
            own = {class_name(each): each for each in column.dropna().unique().tolist()}
            lists[name] = list(dict.fromkeys(own.get(class_name(each), each) for each in known))
    return lists


def with_categories(rows: pd.DataFrame, declared: CategoryLists) -> pd.DataFrame:
    """Return `rows` with the declared categories in their `category` dtypes."""
    rows = rows.copy(deep=False)
    for name, known in declared.items():
        if isinstance(dtype := rows[name].dtype, pd.CategoricalDtype):
            rows[name] = cast(rows[name], pd.CategoricalDtype(known, dtype.ordered))
    return rows


def categories_in_code_order(
    column: pd.Series, declared: CategoryLists, private: bool, synthetic: bool
) -> list[Any]:
    """Return the categories of a column that the model reads by code, or ask the user for them."""
    given, is_typed = declared.get(column.name), isinstance(column.dtype, pd.CategoricalDtype)
    if is_typed and not synthetic:
        own: list[Any] = column.cat.categories.tolist()
        if given is None:
            # pandas may have made the list from the rows, and then one row can add to it.
            is_public = bool((column.value_counts() > 1).all())
        else:
            is_public = list(map(class_name, given)) == list(map(class_name, own))
        if is_public or not private:
            return own
    elif given is None:
        if not private and not synthetic:
            # This is the list that pandas will have made when the model was trained.
            return list(column.astype("category").cat.categories)
    elif not synthetic or column.dropna().isin(given).all():
        return given
    raise InputError(
        f"The model reads column {column.name!r} by its category codes; list all of its "
        f"categories, in the order of those codes, as `categories` under [columns.{column.name}] "
        "in the config, or in public_categories."
    )


def read_by_code(score: Scorer, rows: pd.DataFrame) -> list[Hashable]:
    """Return the columns for which `score` depends on the order of the dtype's categories."""
    names: list[Hashable] = list(rows.select_dtypes("category").columns)
    if not names or not len(rows):
        return []
    rows = rows.iloc[:: 1 + len(rows) // _TRIAL_ROWS]
    probabilities, decided = score(rows)

    def changes(tried: list[Hashable], shift: int) -> bool:
        trial = rows.copy(deep=False)
        for name in tried:
            trial[name] = rows[name].cat.set_categories(_moved(rows[name].cat.categories, shift))
        try:
            other, otherwise = score(trial)
        except Exception:
            # A model may refuse the categories that were made up, whether or not it reads codes.
            return not shift
        is_same = np.allclose(other, probabilities, atol=1e-6)
        return not is_same or (decided is not None and (decided != otherwise).any())

    shifts = [shift for shift in (0, *_SHIFTS) if changes(names, shift)]
    return [name for name in names if any(changes([name], shift) for shift in shifts)]


def _moved(categories: pd.Index, shift: int) -> pd.Index:
    """Put `shift` made-up categories first, or reverse the categories if `shift` is 0."""
    if not shift:
        return categories[::-1]
    return pd.Index([*(f"\0{n}" for n in range(shift)), *categories], dtype=object)
