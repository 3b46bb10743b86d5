"""Fit a fresh copy of the user's estimator, with the same settings, on other rows."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError, redacted
from counterleak.core.schema import class_name
from counterleak.core.types import Floats, Ints
from counterleak.models.adapters import adapted
from counterleak.models.adapters.retraining import MissingSettingsError, retrained
from counterleak.models.estimators import wrap
from counterleak.models.inspection import recorded_columns
from counterleak.models.model import Model

# From rows and the positions of their classes to a model. Raises InputError if it cannot be done.
Learner = Callable[[pd.DataFrame, Ints, np.random.Generator], Model]


def cloner(estimator: Any, model: Model, template: pd.DataFrame) -> Learner:
    """`model` wraps `estimator`, and `template` has the dtypes of its training rows."""
    schema = model.schema
    kinds = dict(zip(map(str, schema.columns), schema.kinds, strict=True))

    def learn(rows: pd.DataFrame, labels: Ints, rng: np.random.Generator) -> Model:
        rows = cast_like(rows, template)
        try:
            with warnings.catch_warnings(action="ignore"):
                fitted, classes = _refitted(estimator, model, rows, labels, rng)
                clone = wrap(fitted, rows, kinds, Decision())
        except MemoryError:
            raise
        except MissingSettingsError as error:
            raise InputError(f"the model cannot be trained again ({error})") from None
        except Exception as error:
            raise InputError(f"the model cannot be trained again ({redacted(error)})") from None
        # A class may be missing from so few rows, and the schema may have named numbered classes.
        own = [class_name(each) for each in classes]
        positions = [own.index(name) for name in clone.schema.classes]

        def score(queries: pd.DataFrame) -> tuple[Floats, None]:
            probabilities = np.zeros((len(queries), len(schema.classes)))
            probabilities[:, positions] = clone.predict(
                queries[list(clone.schema.columns)]
            ).probabilities
            return probabilities, None

        alike = positions == list(range(len(own))) and clone.schema.columns == schema.columns
        network_weights = clone.network_weights if alike else None
        return Model(schema, score, rows, model.rule, network_weights=network_weights, typed=True)

    return learn


def _refitted(
    estimator: Any, model: Model, rows: pd.DataFrame, labels: Ints, rng: np.random.Generator
) -> tuple[Any, Sequence[Any]]:
    """Return the fitted copy, and what it calls each of the classes of `model`."""
    from sklearn.base import clone

    # A search has done its job, and would multiply the time.
    chosen = getattr(estimator, "best_estimator_", estimator)
    booster = retrained(adapted(chosen), rows[list(model.schema.columns)], labels, rng)
    if booster is not None:
        return booster, range(len(model.schema.classes))
    fresh = clone(chosen)
    seeds = [name for name in fresh.get_params() if name.rpartition("__")[2] == "random_state"]
    fresh.set_params(**{name: int(rng.integers(2**31)) for name in seeds})
    inputs = rows if recorded_columns(adapted(estimator)) else rows.to_numpy()
    return fresh.fit(inputs, np.asarray(estimator.classes_)[labels]), estimator.classes_
