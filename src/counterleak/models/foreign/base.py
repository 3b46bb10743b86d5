"""What the adapters share: matching columns by name, and making sense of a model's outputs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from counterleak.core.errors import InputError
from counterleak.core.schema import bare_name, class_name
from counterleak.core.types import Floats
from counterleak.models.model import Anatomy


class Foreign(ABC):
    """A subclass fills in what its model records about itself, and `study` finds the rest."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.feature_names_in_: list[Hashable] = []
        self.n_features_in_: int | None = None
        self.classes_: Sequence[Any] | None = None
        # By position of each categorical input: its categories in the model's order, if it has any.
        self.lists: dict[int, list[Any] | None] = {}
        # Positions of the inputs that the model takes as text, though it lists no categories.
        self.text: list[int] = []
        # What the outputs are: "probabilities", "logits" or "classes".
        self.form: str | None = None

    @abstractmethod
    def outputs(self, rows: pd.DataFrame) -> Any:
        """`rows` has the model's columns in its order."""

    def anatomy(self, prepare: Callable[[pd.DataFrame], Any]) -> Anatomy | None:
        return None

    def matched(self, rows: pd.DataFrame) -> Self:
        """A copy that goes by the names of `rows`. Model files replace spaces and punctuation."""
        spelt: dict[str, list[Hashable]] = {}
        for name in rows.columns:
            spelt.setdefault(bare_name(name), []).append(name)
        same = copy.copy(self)
        same.feature_names_in_ = [
            name if name in rows.columns or len(spelt.get(bare_name(name), ())) != 1
            else spelt[bare_name(name)][0]
            for name in self.feature_names_in_
        ]  # fmt: skip
        return same

    def study(self, sample: pd.DataFrame, labels: Sequence[str]) -> None:
        """Tell from the outputs for training rows what they are. `labels` are the true classes."""
        outputs = self.outputs(sample)
        if isinstance(outputs, pd.DataFrame) and outputs.shape[1] > 1:
            self.classes_ = list(outputs.columns)
        table = _as_table(outputs, len(sample))
        self.form = self.form or _form_of(table)
        if self.form == "classes":
            seen = {class_name(each) for each in pd.unique(table[:, 0]) if not pd.isna(each)}
            # A class that is never decided on these rows may still be the one that is wanted.
            self.classes_ = sorted(set(labels) if seen <= set(labels) else seen)
        elif self.classes_ is None:
            self.classes_ = range(max(table.shape[1], 2))

    def predict_proba(self, rows: pd.DataFrame) -> Floats:
        table = _as_table(self.outputs(rows), len(rows))
        if self.form == "classes":
            codes, found = pd.factorize(table[:, 0])
            places = pd.Index(self.classes_ or ()).get_indexer(pd.Index(map(class_name, found)))
            count = len(self.classes_ or ())
            certain: Floats = np.vstack([np.eye(count), np.full(count, np.nan)])
            return certain.take(np.append(places, -1)[codes], axis=0)
        table = table.astype(float)
        if table.shape[1] == 1:
            second = special.expit(table) if self.form == "logits" else table
            return np.hstack([1 - second, second])
        return np.asarray(special.softmax(table, axis=1)) if self.form == "logits" else table

    def predict(self, rows: pd.DataFrame) -> Any:
        return np.array(self.classes_, dtype=object)[self.predict_proba(rows).argmax(axis=1)]


def no_classifier(model: object) -> InputError:
    return InputError(
        f"The model is a {type(model).__name__} with no classes; give a fitted scikit-learn "
        "classifier or pipeline, another library's classifier, or a prediction function."
    )


def _as_table(outputs: Any, count: int) -> np.ndarray:
    table = np.asarray(outputs)
    if table.ndim not in (1, 2) or len(table) != count:
        raise InputError(
            f"The model answered {count:,} rows with shape {table.shape}; it must give one class, "
            "one probability or one line of probabilities for each row."
        )
    return table[:, None] if table.ndim == 1 else table


def _form_of(table: np.ndarray) -> str:
    single = table.shape[1] == 1
    if single and table.dtype.kind != "f":
        return "classes"
    table = table.astype(float)
    table = table[np.isfinite(table).all(axis=1)]
    if single and (table == table.round()).all() and not np.isin(table, (0, 1)).all():
        return "classes"
    within = ((table >= 0) & (table <= 1)).all()
    if within and (single or np.allclose(table.sum(axis=1), 1, atol=0.02)):
        return "probabilities"
    if single and (table >= 0).all():
        raise InputError(
            "The model gives scores that are neither probabilities nor logits; "
            "give a function that turns them into probabilities or classes."
        )
    return "logits"
