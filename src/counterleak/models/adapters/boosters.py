"""Adapt XGBoost, LightGBM and CatBoost: their classifiers, and the boosters that files hold.

The first two read a pandas category by its code, so each column is given the model's own list.
"""

import json
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.schema import class_name
from counterleak.models.adapters.base import Adapter, no_classifier
from counterleak.models.signature import class_positions


class _Booster(Adapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        # A subclass may apply a threshold of its own.
        home = getattr(getattr(model, "predict", None), "__module__", None) or ""
        self.has_own_rule = not home.startswith(("catboost.", "lightgbm.", "xgboost."))

    @property
    def is_described(self) -> bool:
        return not self.has_own_rule

    def decisions(self, rows: pd.DataFrame) -> Any:
        is_classifier = hasattr(self.model, "predict_proba")
        return self.model.predict(self.typed(rows)) if is_classifier else None

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with the model's own categories, and with numbers in other columns."""
        rows = rows.copy(deep=False)
        for j, dtype in enumerate(rows.dtypes.tolist()):
            if (known := self.lists.get(j)) is not None:
                rows.isetitem(j, self._listed(rows.iloc[:, j], known))
            elif j not in self.text and not types.is_numeric_dtype(dtype):
                rows.isetitem(j, rows.iloc[:, j].to_numpy(dtype=float, na_value=np.nan))
        return rows

    def _listed(self, column: pd.Series, known: list[Any]) -> Any:
        """Recode a column with the `known` categories. Any other value becomes missing."""
        return pd.Categorical.from_codes(class_positions(column, known), pd.Index(known))


class XgBoost(_Booster):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        try:
            booster = model.get_booster() if hasattr(model, "get_booster") else model
            objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
        except (AttributeError, ValueError):
            raise no_classifier(model) from None
        if not objective.startswith(("binary:", "multi:", "reg:logistic")):
            raise no_classifier(model)
        self._booster = booster
        raw = objective in ("binary:logitraw", "multi:softmax")
        self.form = "logits" if raw else "probabilities"
        # Under this objective, XGBClassifier compares the logit itself with 0.5.
        self.has_own_rule |= objective == "binary:logitraw" and booster is not model
        self.feature_names_in_ = list(booster.feature_names or ())
        self.n_features_in_ = booster.num_features()
        self.lists = {j: None for j, kind in enumerate(booster.feature_types or ()) if kind == "c"}
        if self.lists and not (stored := booster.get_categories(export_to_arrow=True)).empty():
            self.lists = {j: stored.to_arrow()[j][1].to_pylist() for j in self.lists}

    @property
    def unlisted(self) -> list[int]:
        """Positions of categorical inputs with no stored list, as in files before XGBoost 3.1."""
        return [j for j, known in self.lists.items() if known is None and self.feature_names_in_]

    def outputs(self, rows: pd.DataFrame) -> Any:
        import xgboost

        raw, rows = self.form == "logits", self.typed(rows)
        if not self.lists and type(self.model) is xgboost.XGBClassifier and not raw:
            # XGBoost spends more time on the columns of a small frame than on its trees.
            return self.model.predict_proba(rows.to_numpy(dtype=float, na_value=np.nan))
        if hasattr(self.model, "predict_proba"):
            # A subclass's own `predict` need not give margins.
            margins = partial(xgboost.XGBClassifier.predict, self.model, output_margin=True)
            return margins(rows) if raw else self.model.predict_proba(rows)
        return self._booster.predict(xgboost.DMatrix(rows, enable_categorical=True), raw)

    def _listed(self, column: pd.Series, known: list[Any]) -> Any:
        listed = super()._listed(column, known)
        if (listed.isna() & column.notna().to_numpy()).any():
            raise ValueError("XGBoost takes no category that it was not trained on")
        return listed


class LightGbm(_Booster):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        booster = getattr(model, "booster_", model)
        if not hasattr(booster, "dump_model"):
            raise no_classifier(model)
        objective = booster.dump_model(num_iteration=1).get("objective", "")
        if not objective.startswith(("binary", "multiclass", "cross_entropy")):
            raise no_classifier(model)
        self.form, self.classes_ = "probabilities", getattr(model, "classes_", None)
        names = booster.feature_name()
        self.feature_names_in_ = [] if names[0] == "Column_0" else names
        self.n_features_in_ = len(names)
        given = booster.params.get("categorical_feature", booster.params.get("categorical_column"))
        self.lists = dict.fromkeys(j for j in given or () if isinstance(j, int))
        # LightGBM stores a list for each `category` column, but not which columns those were.
        self._stored: list[list[Any]] = booster.pandas_categorical or []
        if len(self._stored) == len(self.lists):
            self.lists = dict(zip(sorted(self.lists), self._stored, strict=True))

    def matched(self, rows: pd.DataFrame) -> Self:
        """Assign each stored list to the next column that it covers, trying text columns first."""
        same = super().matched(rows)
        names = same.feature_names_in_ or list(rows.columns)
        if len(names) != self.n_features_in_ or not set(names) <= set(rows.columns):
            return same
        numeric = [types.is_numeric_dtype(rows[name]) for name in names]
        sure = [j for j in range(len(names)) if not numeric[j]]
        for places in (sure, sorted({*sure, *self.lists}), range(len(names))):
            waiting, found = list(self._stored), {}
            for j in places:
                if waiting and _covers(waiting[0], rows[names[j]]):
                    found[j] = waiting.pop(0)
            if not waiting:
                same.lists = dict.fromkeys(self.lists) | found
                return same
        raise InputError(
            "The categories in the training data are not those that the LightGBM model lists; "
            "give the rows that it was trained on."
        )

    def outputs(self, rows: pd.DataFrame) -> Any:
        return getattr(self.model, "predict_proba", self.model.predict)(self.typed(rows))


class CatBoost(_Booster):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not hasattr(model, "is_fitted") or not model.is_fitted() or not len(model.classes_):
            raise no_classifier(model)
        self.form, self.classes_ = "probabilities", model.classes_
        self.has_own_rule |= model.get_probability_threshold() != 0.5
        names = model.feature_names_
        self.feature_names_in_ = [] if names == list(map(str, range(len(names)))) else names
        self.n_features_in_ = len(names)
        # It keeps only a hash of each category's text.
        self.text = model.get_cat_feature_indices()
        self.lists = dict.fromkeys(self.text)

    def outputs(self, rows: pd.DataFrame) -> Any:
        import catboost

        return catboost.CatBoost.predict(self.model, self.typed(rows), "Probability")


def _covers(known: list[Any], column: pd.Series) -> bool:
    """Return whether 90% of the cells are in the list, or raise if one row would decide that."""
    counts, names = column.value_counts(), set(map(class_name, known))
    unknown = sum(count for each, count in counts.items() if class_name(each) not in names)
    excess = unknown - counts.sum() / 10
    if 0 < excess <= 1:
        raise InputError(
            f"About a tenth of column {column.name!r} holds categories that the LightGBM model "
            "does not list; correct those cells."
        )
    return bool(excess <= 0)
