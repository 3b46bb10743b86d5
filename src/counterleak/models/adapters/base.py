"""Define what all adapters share: matching columns by name, and interpreting a model's outputs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from counterleak.core.decision import Decision, Outputs
from counterleak.core.errors import InputError
from counterleak.core.schema import bare_name, class_name
from counterleak.core.types import Floats, Ints
from counterleak.models.model import NetworkWeights
from counterleak.models.signature import class_positions, decided_classes, decision_order, form_of


class Adapter(ABC):
    """The base class of adapters for other libraries' models.

    A subclass implements `outputs`, and its constructor sets whichever attributes the model records
    about itself. `infer_outputs` infers the rest from the model's answers.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.feature_names_in_: list[Hashable] = []
        self.n_features_in_: int | None = None
        self.classes_: Sequence[Any] | None = None
        # By position of each categorical input: its categories in the model's order, if it has any.
        self.lists: dict[int, list[Any] | None] = {}
        # Positions of the inputs that the model takes as text, though it lists no categories.
        self.text: list[int] = []
        self.form: Outputs | None = None
        # Whether the model's decisions may be other than the likeliest class.
        self.has_own_rule = False
        # What the model's own decisions call each class, if not by its name in `classes_`.
        self._decision_names: Sequence[str] | None = None

    @abstractmethod
    def outputs(self, rows: pd.DataFrame) -> Any:
        """Return the model's outputs for `rows`, which has the model's columns in its order."""

    @property
    def is_described(self) -> bool:
        """Whether the library says what its outputs and decisions mean, so nothing is inferred."""
        return False

    @property
    def unlisted(self) -> list[int]:
        """Positions of the inputs that are read as category codes, from a list that is not kept."""
        return []

    def decisions(self, rows: pd.DataFrame) -> Any:
        """Return the classes that the model itself decides, or None if it gives only outputs."""
        return None

    def outputs_and_decisions(self, rows: pd.DataFrame) -> tuple[Any, Any]:
        return self.outputs(rows), self.decisions(rows)

    def network_weights(self, prepare: Callable[[pd.DataFrame], Any]) -> NetworkWeights | None:
        """Return the model as a differentiable network, or None if it is not one."""
        return None

    def matched(self, rows: pd.DataFrame) -> Self:
        """Return an adapter with the column names of `rows`, which a model file may respell."""
        spelt: dict[str, list[Hashable]] = {}
        for name in rows.columns:
            spelt.setdefault(bare_name(name), []).append(name)
        same = copy.copy(self)
        same.lists = dict(self.lists)
        same.feature_names_in_ = [
            name if name in rows.columns or len(spelt.get(bare_name(name), ())) != 1
            else spelt[bare_name(name)][0]
            for name in self.feature_names_in_
        ]  # fmt: skip
        return same

    def infer_outputs(self, sample: pd.DataFrame, labels: pd.Series | None, rule: Decision) -> None:
        """Infer what the outputs are, and which class each is for. `labels` are true classes."""
        outputs, decisions = self.outputs_and_decisions(sample)
        if isinstance(outputs, pd.DataFrame) and outputs.shape[1] > 1:
            self.classes_ = list(outputs.columns)
        table = _as_table(outputs, len(sample))
        self.form = self.form or form_of(table, rule.outputs)
        if self.form == "classes":
            self.classes_ = decided_classes(pd.Series(table[:, 0]), labels, rule)
            return
        is_named = self.classes_ is not None
        if self.classes_ is None:
            self.classes_ = range(max(table.shape[1], 2))
        if (decided := _as_classes(decisions, len(sample))) is None:
            return
        if self.is_described:
            self._decision_names = list(map(class_name, self.classes_))
            return
        self.has_own_rule = True
        self._decision_names = names = decision_order(
            decided, self._probabilities(table), self.classes_ if is_named else None, labels, rule
        )
        # Where the decisions are flags, or are not spelt as the labels are, the labels name them.
        are_labels = labels is None or set(names) & set(map(class_name, labels.unique()))
        if not is_named and are_labels and decided.dtype != bool:
            self.classes_ = names

    def scored(self, rows: pd.DataFrame, decides: bool) -> tuple[Floats, Ints | None]:
        """Return the probabilities and, if `decides`, the position of the model's own decision."""
        outputs, decisions = (
            self.outputs_and_decisions(rows) if decides else (self.outputs(rows), None)
        )
        probabilities = self._probabilities(_as_table(outputs, len(rows)))
        if self._decision_names is None or decisions is None:
            return probabilities, None
        return probabilities, class_positions(np.ravel(decisions), self._decision_names)

    def _probabilities(self, table: np.ndarray) -> Floats:
        assert self.classes_ is not None
        if self.form == "classes":
            count = len(self.classes_)
            certain: Floats = np.vstack([np.eye(count), np.full(count, np.nan)])
            return certain.take(class_positions(table[:, 0], self.classes_), axis=0)
        table = table.astype(float)
        if table.shape[1] == 1:
            second = special.expit(table) if self.form == "logits" else table.clip(0, 1)
            return np.hstack([1 - second, second])
        return np.asarray(special.softmax(table, axis=1)) if self.form == "logits" else table


def no_classifier(model: object) -> InputError:
    """Build the error for an object that is not a fitted classifier."""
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


def _as_classes(decisions: Any, count: int) -> pd.Series | None:
    """Return the decisions as a Series, or None if `predict` gave none or gave scores."""
    if decisions is None or np.size(decisions) != count:
        return None
    decided = np.ravel(decisions)
    if decided.dtype.kind == "f" and (decided != decided.round()).mean() > 0.5:
        return None
    return pd.Series(decided)
