"""What all explainers share: a method only proposes rows, and this module checks them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.dtypes import none_columns, overlay
from counterleak.core.errors import InputError, unknown
from counterleak.core.profile import Profile, first_of_each, same, twin_groups
from counterleak.core.randomness import stream
from counterleak.core.region import Region
from counterleak.core.schema import Kind, Schema, class_position
from counterleak.core.service import REFUSED
from counterleak.core.tables import as_frame
from counterleak.core.terms import Terms
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers.batch import Queries, Training, needs_explaining, ranks_within
from counterleak.explainers.batch import is_wanted as is_wanted
from counterleak.explainers.results import Explanations
from counterleak.explainers.settings import ExplainerSettings
from counterleak.models.estimators import wrap
from counterleak.models.mirror import Shortcut
from counterleak.models.model import Model
from counterleak.models.signature import as_labels, label_positions

_ALREADY_WANTED = "the outcome is already favourable"
_NOT_FOUND = "no row with the wanted outcome was found"


@dataclass(eq=False, repr=False)
class Explainer(ExplainerSettings, ABC):
    """The constructor stores settings, `fit` learns from rows, and `explain` answers queries."""

    @abstractmethod
    def _learn(self, training: Training) -> None: ...

    @abstractmethod
    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        """Encoded candidates, best first for each query, and the position of each one's query."""

    @property
    def per_query(self) -> int:
        """The most counterfactuals that a query gets."""
        return int(getattr(self, "k", 1))

    @property
    def is_fitted(self) -> bool:
        return hasattr(self, "_model")

    def fit(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        decision: Decision | None = None,
        categorical: Iterable[Any] = (),
    ) -> Self:
        """Learn from the rows `X`, with the true classes `y` if there are any, to explain `model`.

        Args:
            model: A fitted scikit-learn, XGBoost, LightGBM, CatBoost or PyTorch model, an ONNX
                Runtime session, or a function from a frame to probabilities or classes.
            decision: A threshold, a favourable class, or names for the model's outputs.
            categorical: Columns that hold categories, though neither their dtype nor the model
                says so.
        """
        what = "the training data"
        rows = as_frame(X, what)
        given = None if y is None else as_labels(y, len(rows), what)
        if not isinstance(model, Model):
            kinds: dict[str, Kind] = dict.fromkeys(map(str, categorical), "categorical")
            for name in kinds.keys() - set(map(str, rows.columns)):
                raise unknown("column", name, rows.columns, what)
            model = wrap(model, rows, self.constraints.kinds | kinds, decision or Decision(), given)
        rows = model.schema.select(rows, what)
        labels = None if given is None else label_positions(given, model.schema.classes, what)
        return self.fit_checked(model, rows, labels)

    def fit_checked(self, model: Model, rows: pd.DataFrame, labels: Ints | None) -> Self:
        """`fit`, for rows that match the model's schema and labels given as class positions."""
        vars(self).pop("_model", None)
        profile, values = Profile.with_values(self._aimed(model.schema), rows)
        self._terms = Terms(self.constraints, profile, values, rows.dtypes.tolist())
        self._nones = none_columns(rows)
        self._profile, self._shortcut = profile, Shortcut.of(model, profile, values)
        predict = partial((self._shortcut or model).predict_encoded, profile)
        rng = stream(self.seed, "explainer")
        self._learn(
            Training(model, profile, self._terms, values, predict(values), labels, predict, rng)
        )
        self._model = model
        return self

    def explain(self, X: Any) -> Explanations:
        if not self.is_fitted:
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")
        schema = self._profile.schema
        given = as_frame(X, "the queries", schema.columns)
        rows = schema.select(given, "the queries")
        profile, values = self._profile.covering(rows)
        region = Region.of(self._terms, profile, values, rows.dtypes.tolist())
        found, owner, classes = self._answer(profile, region, self._shortcut)
        if len(owner) > 1 and (owner[1:] == owner[:-1]).any():
            distinct = first_of_each(twin_groups(np.column_stack([owner, found])))
            kept = distinct[ranks_within(owner[distinct]) < self.per_query]
            found, owner = found[kept], owner[kept]

        answers, changed = _written_over(given, profile, found, values, owner, self._nones)
        failed = np.flatnonzero(np.bincount(owner, minlength=len(given)) == 0)
        failures = self._reasons(rows, classes, failed)
        return Explanations(
            answers,
            failures,
            queries=given.copy(),
            features=schema.columns,
            answered=owner,
            failed=failed,
            changed=changed,
        )

    def _answer(
        self, profile: Profile, region: Region, shortcut: Shortcut | None
    ) -> tuple[Floats, Ints, Ints]:
        """Valid counterfactuals in the order of their queries, those queries, and their classes."""
        schema, values = profile.schema, region.queries
        predict = partial((shortcut or self._model).predict_encoded, profile)
        queries = Queries(profile, region, predict(values), predict)
        classes = assumed = queries.predictions.classes
        found = values[:0]
        owner: Ints = np.empty(0, np.intp)
        if len(asked := np.flatnonzero(needs_explaining(schema, classes))):
            found, owner = self._propose(queries.take(asked))
            order = np.argsort(owner, kind="stable")
            found, owner = region.stored(found[order]), asked[owner[order]]
            if self._terms.restrictive:
                within = region.take(owner).holds(found)
                found, owner = found[within], owner[within]

        # The model itself judges each row, as the user will get it. One call serves for the queries
        # too, where the search took the shortcut's word for their classes.
        judged = np.vstack([found, values]) if shortcut else found
        decided = self._model.predict_encoded(profile, judged).classes
        classes = decided[len(found) :] if shortcut else classes
        valid = is_wanted(schema, classes[owner], decided[: len(found)])
        valid &= classes[owner] != REFUSED
        if shortcut and not (valid.all() and (classes == assumed).all()):
            # A row on the very boundary, where single precision tips the other way.
            again = np.union1d(owner[~valid], np.flatnonzero(classes != assumed))
            more, whose, _ = self._answer(profile, region.take(again), None)
            kept = ~np.isin(owner, again)
            found, owner = np.vstack([found[kept], more]), np.append(owner[kept], again[whose])
            order = np.argsort(owner, kind="stable")
            return found[order], owner[order], classes
        return found[valid], owner[valid], classes

    def _aimed(self, schema: Schema) -> Schema:
        if self.wanted is None:
            return schema
        wanted = class_position(self.wanted, schema.classes)
        if schema.favourable not in (None, wanted):
            raise InputError("The wanted class is not the favourable one; set only one of them.")
        return replace(schema, favourable=wanted)

    def _reasons(self, rows: pd.DataFrame, classes: Ints, failed: Ints) -> pd.Series:
        reason = _NOT_FOUND + (" within the constraints" if self._terms.restrictive else "")
        reasons = np.full(len(failed), reason, dtype=object)
        reasons[classes[failed] == self._profile.schema.favourable] = _ALREADY_WANTED
        if (refused := classes[failed] == REFUSED).any():
            why = self._model.refusals(rows.iloc[failed[refused]])
            reasons[refused] = np.where(why == "", "the model gave no probabilities", why)
        return pd.Series(reasons, index=rows.index[failed], dtype=str, name="reason")


def _written_over(
    given: pd.DataFrame,
    profile: Profile,
    found: Floats,
    queries: Floats,
    owner: Ints,
    nones: list[Hashable],
) -> tuple[pd.DataFrame, Bools]:
    """The `given` queries with only the changed cells replaced, and which cells those are."""
    names, answers = list(profile.schema.columns), given.take(owner)
    places = np.arange(len(names))
    if given.columns.tolist() != names:
        places = given.columns.get_indexer_for(pd.Index(names))
    changed = np.zeros(answers.shape, bool)
    changed[:, places] = ~same(found, queries[owner])
    for j in np.flatnonzero(changed[:, places].any(axis=0)).tolist():
        column, here = answers[names[j]], changed[:, places[j]]
        cells = profile.cells(found[here, j], j, exact=column.dtype.kind not in "iuf")
        if names[j] in nones and cells.dtype.kind == "O":
            cells[pd.isna(cells)] = None
        answers.isetitem(places[j], overlay(column, here, cells))
    return answers, changed
