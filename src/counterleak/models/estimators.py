"""Any fitted classifier, pipeline or prediction function as a `Model`."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like, none_columns
from counterleak.core.errors import InputError, listed, redacted
from counterleak.core.schema import Kind, Schema, infer_kinds, select_columns
from counterleak.core.types import Floats, Ints
from counterleak.models.foreign import Foreign, adapted
from counterleak.models.foreign.base import no_classifier
from counterleak.models.inspection import (
    anatomy_of,
    can_predict,
    encoded_columns,
    may_have_own_rule,
    needed_columns,
    recorded_columns,
)
from counterleak.models.model import Model
from counterleak.models.naming import class_names
from counterleak.models.signature import MAX_CLASSES, classes_in, schema_for

# Rows on which to look for a rule of the model's own. A plain network has none to find.
_CHECKED_ROWS, _CHECKED_FOR_NETWORKS = 5_000, 500
_CHECKED_PER_LABEL = 100


def prepared(model: Any, rows: pd.DataFrame) -> Any:
    """The model with scikit-learn's face, and with the column names of `rows`."""
    estimator = adapted(model)
    if isinstance(estimator, Foreign):
        return estimator.matched(rows)
    if getattr(estimator, "classes_", None) is None or not hasattr(estimator, "predict"):
        raise no_classifier(estimator)
    if np.ndim(estimator.classes_[0]):
        raise InputError("The model has several outputs; give a classifier with one target.")
    return estimator


def wrap(
    estimator: Any,
    rows: pd.DataFrame,
    kinds: Mapping[str, Kind],
    rule: Decision,
    labels: pd.Series | None = None,
    *,
    categories: Mapping[Any, Sequence[Any]] | None = None,
    private: bool = False,
    synthetic: bool = False,
) -> Model:
    """`rows` are the training rows, whose dtypes the estimator is given from then on.

    Their `labels` name the classes of a model that only numbers them.
    """
    estimator = prepared(estimator, rows)
    foreign = isinstance(estimator, Foreign)
    rows, kinds = _features(estimator, rows, kinds)
    # scikit-learn records only names that are text, so without them it was given an array.
    unnamed = hasattr(estimator, "n_features_in_") and not recorded_columns(estimator)
    as_array = unnamed and not foreign and isinstance(rows.columns[0], str)
    scorer = _Scorer(estimator, rows.iloc[:0], none_columns(rows), as_array, decides=True)
    anatomy = anatomy_of(estimator, scorer.inputs)
    sample = _checked(
        rows, labels, _CHECKED_FOR_NETWORKS if anatomy and not foreign else _CHECKED_ROWS
    )
    try:
        if foreign:
            with warnings.catch_warnings(action="ignore"):
                estimator.study(rows.iloc[sample], () if labels is None else classes_in(labels))
        probabilities, decided = scorer(rows.iloc[sample])
    except InputError:
        raise
    except Exception as error:
        raise _misfit(scorer, rows.iloc[sample], error) from None
    if not np.isfinite(probabilities).all():
        raise _misfit(
            scorer, rows.iloc[sample], ValueError("it gives no probability for some rows")
        )
    graded = estimator.form != "classes" if foreign else hasattr(estimator, "predict_proba")
    if rule.threshold is not None and not graded:
        raise InputError("A decision threshold needs probabilities, and the model gives none.")
    truth = None if labels is None else labels.iloc[sample]
    schema = schema_for(
        rows, kinds, class_names(estimator.classes_, rule, truth, probabilities), rule
    )
    # Calling predict as well doubles the cost, so it is kept only for models with their own rule.
    decides = may_have_own_rule(estimator) or (decided != probabilities.argmax(1)).any()
    scorer = replace(scorer, decides=bool(decides) and rule.threshold is None)
    return Model(
        schema, scorer, rows, rule, anatomy=None if scorer.decides else anatomy, typed=True
    )


def _features(
    estimator: Any, rows: pd.DataFrame, kinds: Mapping[str, Kind]
) -> tuple[pd.DataFrame, Mapping[str, Kind]]:
    """The columns that the estimator reads, in its order, and `kinds` with those it encodes."""
    names = needed_columns(estimator, rows)
    rows = select_columns(rows, names or rows.columns, "the training data")
    expected = getattr(estimator, "n_features_in_", None)
    if not names and expected not in (None, rows.shape[1]):
        raise InputError(
            f"The model was fitted on {expected} unnamed features, but the data has "
            f"{rows.shape[1]}; choose the features, in the model's order."
        )
    if not len(rows):
        raise InputError("The training data has no rows.")
    listed_at = list(estimator.lists) if isinstance(estimator, Foreign) else []
    encoded = [*encoded_columns(estimator, rows), *rows.columns[listed_at]]
    kinds = {**dict.fromkeys(map(str, encoded), "categorical"), **kinds}
    schema = Schema(tuple(rows.columns), infer_kinds(rows, kinds), classes=())
    return schema.select(rows, "the training data"), kinds


def _checked(rows: pd.DataFrame, labels: pd.Series | None, count: int) -> Ints:
    """Positions of about `count` rows, of each column's first gap, and of some of every label."""
    picked = [np.arange(0, len(rows), 1 + len(rows) // count), rows.isna().to_numpy().argmax(0)]
    if labels is not None:
        codes = pd.factorize(labels)[0]
        picked += [
            np.flatnonzero(codes == n)[:_CHECKED_PER_LABEL]
            for n in range(min(codes.max() + 1, MAX_CLASSES))
        ]
    return np.unique(np.concatenate(picked))


@dataclass(frozen=True, repr=False)
class _Scorer:
    estimator: Any
    template: pd.DataFrame
    nones: list[Hashable]
    as_array: bool
    decides: bool

    def __call__(self, rows: pd.DataFrame) -> tuple[Floats, Ints | None]:
        inputs = self.inputs(rows)
        # Attacks send odd rows on purpose, and these warnings would quote their values.
        with warnings.catch_warnings(action="ignore"):
            return self._probabilities(inputs), self._decisions(inputs) if self.decides else None

    def inputs(self, rows: pd.DataFrame) -> Any:
        rows = cast_like(rows, self.template)
        for name in self.nones:
            rows = rows.copy(deep=False)
            rows[name] = rows[name].astype(object).where(rows[name].notna(), None)
        return rows.to_numpy() if self.as_array else rows

    def _decisions(self, inputs: Any) -> Ints:
        decided = np.ravel(self.estimator.predict(inputs))
        return np.asarray(pd.Index(self.estimator.classes_).get_indexer(pd.Index(decided)))

    def _probabilities(self, inputs: Any) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(inputs), dtype=float)
        count = len(self.estimator.classes_)
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(inputs), dtype=float)
            if margins.ndim == 1:
                margins = np.column_stack([np.zeros_like(margins), margins])
            if margins.shape[1] == count:
                return np.asarray(special.softmax(margins, axis=1))
        return np.eye(count)[self._decisions(inputs)]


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
