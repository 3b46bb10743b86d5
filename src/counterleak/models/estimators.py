"""Any fitted scikit-learn classifier or pipeline as a `Model`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError, listed, redacted
from counterleak.core.schema import Kind, class_name, select_columns
from counterleak.core.types import Floats, Ints
from counterleak.models.inspection import anatomy_of, can_predict, encoded_columns, needed_columns
from counterleak.models.model import Model
from counterleak.models.signature import schema_for

_CHECKED_ROWS = 20_000


def wrap(estimator: Any, rows: pd.DataFrame, kinds: Mapping[str, Kind], rule: Decision) -> Model:
    """`rows` are the training rows, whose dtypes the estimator is given from then on."""
    classes = _classes_of(estimator)
    names = needed_columns(estimator, rows)
    rows = select_columns(rows, names or rows.columns, "the training data")
    expected = getattr(estimator, "n_features_in_", None)
    if not names and expected not in (None, rows.shape[1]):
        raise InputError(
            f"The model was fitted on {expected} unnamed features, but the data has "
            f"{rows.shape[1]}; choose the features, in the model's order."
        )
    encoded: dict[str, Kind] = {
        str(name): "categorical" for name in encoded_columns(estimator, rows)
    }
    schema = schema_for(rows, {**encoded, **kinds}, classes, rule)
    rows = schema.select(rows, "the training data")
    # scikit-learn records only names that are text, so without them it was given an array.
    as_array = expected is not None and not names and isinstance(rows.columns[0], str)
    scorer = _Scorer(estimator, rows.iloc[:0], as_array, decides=True)
    sample = rows.iloc[:: 1 + len(rows) // _CHECKED_ROWS]
    try:
        probabilities, decided = scorer(sample)
    except Exception as error:
        raise _misfit(scorer, sample, error) from None
    if rule.threshold is not None and not hasattr(estimator, "predict_proba"):
        raise InputError("A decision threshold needs probabilities, and the model gives none.")
    # Calling predict as well doubles the cost, so it is kept only for models with their own rule.
    decides = hasattr(estimator, "response_method") or (decided != probabilities.argmax(1)).any()
    scorer = replace(scorer, decides=bool(decides) and rule.threshold is None)
    anatomy = None if scorer.decides else anatomy_of(estimator, scorer.inputs)
    return Model(schema, scorer, rows, rule, anatomy=anatomy)


@dataclass(frozen=True, repr=False)
class _Scorer:
    estimator: Any
    template: pd.DataFrame
    as_array: bool
    decides: bool

    def __call__(self, rows: pd.DataFrame) -> tuple[Floats, Ints | None]:
        inputs = self.inputs(rows)
        # Attacks send odd rows on purpose, and these warnings would quote their values.
        with warnings.catch_warnings(action="ignore"):
            return self._probabilities(inputs), self._decisions(inputs) if self.decides else None

    def inputs(self, rows: pd.DataFrame) -> Any:
        rows = cast_like(rows, self.template)
        return rows.to_numpy() if self.as_array else rows

    def _decisions(self, inputs: Any) -> Ints:
        decided = self.estimator.predict(inputs)
        return np.asarray(pd.Index(self.estimator.classes_).get_indexer(decided))

    def _probabilities(self, inputs: Any) -> Floats:
        count = len(self.estimator.classes_)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(inputs), dtype=float)
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(inputs), dtype=float)
            if margins.ndim == 1:
                margins = np.column_stack([np.zeros_like(margins), margins])
            if margins.shape[1] == count:
                return np.asarray(special.softmax(margins, axis=1))
        return np.eye(count)[self._decisions(inputs)]


def _classes_of(estimator: Any) -> tuple[str, ...]:
    classes = getattr(estimator, "classes_", None)
    if classes is None or not hasattr(estimator, "predict"):
        raise InputError(
            f"The model is a {type(estimator).__name__} with no classes; "
            "give a fitted scikit-learn classifier or pipeline."
        )
    if np.ndim(classes[0]):
        raise InputError("The model has several outputs; give a classifier with one target.")
    return tuple(class_name(label) for label in classes)


def _misfit(scorer: _Scorer, rows: pd.DataFrame, error: Exception) -> InputError:
    """Name the columns at fault where a simple trial shows them."""
    gaps = rows.columns[rows.isna().any()]
    if len(gaps) and can_predict(scorer.estimator, scorer.inputs(rows.dropna())):
        return InputError(
            f"The model does not accept the missing values in {listed(gaps)}; "
            "give the rows as it was trained on them, or a pipeline that fills them in."
        )
    known = encoded_columns(scorer.estimator, rows)
    text = [n for n in rows.select_dtypes(exclude=["number", "bool"]).columns if n not in known]
    zeroed = rows.copy()
    zeroed[text] = 0.0
    if text and can_predict(scorer.estimator, scorer.inputs(zeroed)):
        return InputError(
            f"The model expects numbers, but there is text in {listed(text)}; "
            "correct those cells, or give the whole pipeline with its encoders."
        )
    return InputError(f"The model does not fit the data ({redacted(error)}).")
