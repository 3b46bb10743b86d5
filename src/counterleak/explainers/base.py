"""The base class of all explainers. A method proposes rows, and this module validates them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision
from counterleak.core.deferred import Deferred
from counterleak.core.dtypes import none_columns, overlay
from counterleak.core.errors import InputError, unknown
from counterleak.core.profile import Profile, duplicate_groups, first_of_each, same
from counterleak.core.random import stream
from counterleak.core.schema import Kind, Schema, class_position
from counterleak.core.service import REFUSED, Answers, Predictions
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers.batch import (
    Queries,
    Training,
    is_wanted,
    needs_explaining,
    ranks_within,
)
from counterleak.explainers.reasons.ranking import ReasonRanker
from counterleak.explainers.results import Explanations
from counterleak.explainers.settings import ExplainerSettings
from counterleak.models.model import Model
from counterleak.models.signature import label_positions
from counterleak.models.structure.network import FastPredictor
from counterleak.models.wrapping import wrap
from counterleak.privacy.results import Privacy
from counterleak.tables.frames import as_frame, as_labels, by_position
from counterleak.tables.queries import read_queries

ALREADY_WANTED = "the outcome is already favourable"
NOT_FOUND = "no row with the wanted outcome was found"


class _Found(NamedTuple):
    """Encoded counterfactuals, the position of each one's query, and predictions for both."""

    values: Floats
    owner: Ints
    before: Predictions
    after: Predictions

    def take(self, rows: Ints | Bools) -> "_Found":
        return _Found(self.values[rows], self.owner[rows], self.before, self.after.take(rows))


@dataclass(eq=False, repr=False)
class Explainer(ExplainerSettings, ABC):
    """The base class of counterfactual explainers.

    The constructor stores parameters, `fit` learns from training rows, and `explain` answers
    queries. A subclass is a dataclass with a `name` that implements `_learn` and `_propose`.
    Proposals that the model or the constraints reject are dropped.

    Attributes
    ----------
    is_fitted : bool
        Whether `explain` can be called.
    is_private : bool
        Whether the explainer is differentially private.
    privacy : Privacy or None
        The guarantee of a fitted private explainer, and None for other explainers.
    per_query : int
        The largest number of counterfactuals that one query gets.
    """

    # Whether a method that copies no rows moves only to values that many training rows have.
    # The reproductions turn this off, because the published methods do not.
    keeps_to_common_values: ClassVar[bool] = True
    is_private: ClassVar[bool] = False

    @abstractmethod
    def _learn(self, training: Training) -> None:
        """Store whatever `_propose` needs from the training rows."""

    @abstractmethod
    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        """Return encoded candidates, best first for each query, and each one's query position."""

    @property
    def per_query(self) -> int:
        """The largest number of counterfactuals that one query gets."""
        return int(getattr(self, "k", 1))

    @property
    def is_fitted(self) -> bool:
        """Whether `explain` can be called."""
        return hasattr(self, "_model")

    @property
    def privacy(self) -> Privacy | None:
        """The differential privacy guarantee, or None for an explainer that has none."""
        return None

    def per_person(self) -> Self:
        """Return the explainer to fit on one row per person, so that any guarantee says so."""
        return self

    def policy_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that a policy may learn from, given the model's training features."""
        return rows

    def served_model(self, model: Model) -> Model:
        """Return the form of `model` that a service may use beside this fitted explainer."""
        return model

    def fit(
        self,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        decision: Decision | None = None,
        categorical: Iterable[Any] = (),
    ) -> Self:
        """Learn from the training rows how to explain a model.

        Parameters
        ----------
        model : estimator or callable
            A fitted scikit-learn, XGBoost, LightGBM, CatBoost or PyTorch model, an ONNX Runtime
            session, or a function from a frame to probabilities or classes.
        X : DataFrame or array of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,), optional
            Their true classes.
        decision : Decision, optional
            A threshold, a favourable class, or names for the model's outputs.
        categorical : list of str, optional
            Columns that hold categories, although neither their dtype nor the model says so.

        Returns
        -------
        self
            The fitted explainer.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
        >>> explainer.is_fitted
        True
        """
        what = "the training data"
        rows = as_frame(X, what)
        kinds = self._declared_kinds(rows, categorical)
        given = None if y is None else as_labels(y, len(rows), what)
        if not isinstance(model, Model):
            model = wrap(model, rows, kinds, decision or Decision(), given)
        rows = model.schema.select(rows, what)
        labels = None if given is None else label_positions(given, model.schema.classes, what)
        return self.fit_checked(model, rows, labels)

    def _declared_kinds(self, rows: pd.DataFrame, categorical: Iterable[Any]) -> dict[str, Kind]:
        """Return the kinds that the user states, and let positions name an array's columns."""
        self._positions = by_position(rows.columns)
        names = [self._positions.get(name, name) for name in map(str, categorical)]
        for name in set(names) - set(map(str, rows.columns)):
            raise unknown("column", name, rows.columns, "the training data")
        return self.constraints.kinds | dict.fromkeys(names, "categorical")

    def _enforced_constraints(self) -> Constraints:
        """Return the constraints that every answer must meet."""
        return self.constraints

    def _name_positions(self, schema: Schema) -> None:
        self._positions = by_position(schema.columns) or self._positions

    def fit_checked(self, model: Model, rows: pd.DataFrame, labels: Ints | None) -> Self:
        """Fit on rows that already match the model's schema, with labels as class positions."""
        vars(self).pop("_model", None)
        self._name_positions(model.schema)
        profile, values = Profile.with_values(self._with_wanted_class(model.schema), rows)
        dtypes = rows.dtypes.tolist()
        self._compiled = CompiledConstraints(self._enforced_constraints(), profile, values, dtypes)
        profile = profile.ignoring(self._compiled.is_code(values), values)
        self._nones = none_columns(rows)
        self._profile, self._fast_predictor = profile, FastPredictor.of(model, profile, values)
        predict = partial((self._fast_predictor or model).predict_encoded, profile)
        rng = stream(self.seed, "explainer")
        training = Training(
            model, profile, self._compiled, values, predict(values), labels, predict, rng
        )
        self._ranker = ReasonRanker(
            training, self._fast_predictor, self.constraints, dtypes, self.seed
        )
        self._learn(training)
        self._model = model
        return self

    def explain(self, X: Any) -> Explanations:
        """Find counterfactuals for each query. The model confirms every one.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_features)
            The queries. Column names match whatever their case and punctuation, and categories
            whatever their case and spacing. Numbers and flags given as text are converted.
            Extra columns are passed through.

        Returns
        -------
        Explanations
            The counterfactuals, and the reason for each query that got none.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
        >>> explainer.explain(pd.DataFrame({"income": [30]})).counterfactuals
           income
        0      50
        """
        if not self.is_fitted:
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")
        given, rows = read_queries(X, self._profile, self._model.spellings)
        found, answers, changed = self._explained(given, rows)
        failed = np.flatnonzero(np.bincount(found.owner, minlength=len(given)) == 0)
        return Explanations(
            answers,
            self._reasons(rows, found.before.classes, failed),
            queries=given.copy(),
            features=self._profile.schema.columns,
            answered=found.owner,
            failed=failed,
            changed=changed,
            classes=self._profile.schema.classes,
            predictions=found.after,
            decisions=found.before.classes,
            reason_features=self._ranker.features,
            favourable=self._profile.schema.favourable,
            find_reasons=Deferred(partial(self._ranker.rank_later, rows.copy(), found.before)),
        )

    def explains(self, model: Model) -> bool:
        """Return whether `model` makes the same decisions as the model given to `fit`."""
        return self._model.decides_like(model)

    def answers(self, rows: pd.DataFrame) -> Answers:
        """Explain a service's rows, which match the schema and are indexed by position."""
        found, answers, _ = self._explained(rows, rows)
        reasons = partial(self._ranker.rank_for_outsiders, rows, found.before)
        return Answers(found.before, answers, found.after, find_reasons=reasons)

    def _explained(
        self, given: pd.DataFrame, rows: pd.DataFrame
    ) -> tuple[_Found, pd.DataFrame, Bools]:
        """Explain `given`, whose features are `rows`. Also return which cells changed."""
        profile, values = self._profile.covering(rows)
        feasible_set = FeasibleSet.of(self._compiled, profile, values, rows.dtypes.tolist())
        found = self._find(profile, feasible_set, self._fast_predictor)
        if len(owner := found.owner) > 1 and (owner[1:] == owner[:-1]).any():
            distinct = first_of_each(duplicate_groups(np.column_stack([owner, found.values])))
            found = found.take(distinct[ranks_within(owner[distinct]) < self.per_query])
        return found, *_apply_changes(
            given, profile, found.values, values, found.owner, self._nones
        )

    def _find(
        self, profile: Profile, feasible_set: FeasibleSet, fast: FastPredictor | None
    ) -> _Found:
        """Run the method, and keep the proposals that the constraints and the model accept."""
        schema, values = profile.schema, feasible_set.queries
        predictor = fast or self._model
        predictions = predictor.predict_encoded(profile, values)
        queries = Queries(profile, feasible_set, predictions, predictor)
        rows, assumed = values[:0], predictions.classes
        owner: Ints = np.empty(0, np.intp)
        if len(asked := np.flatnonzero(needs_explaining(schema, assumed))):
            rows, owner = self._propose(queries.take(asked))
            order = np.argsort(owner, kind="stable")
            rows, owner = feasible_set.stored(rows[order]), asked[owner[order]]
            within = ~(np.isnan(rows) & ~np.isnan(values[owner])).any(axis=1)
            if self._compiled.restrictive:
                within &= feasible_set.take(owner).holds(rows)
            rows, owner = rows[within], owner[within]

        # The model itself judges each row, as the user will get it. One call serves for the queries
        # too, where the search relied on the fast predictor for their classes.
        judged = self._model.predict_encoded(profile, np.vstack([rows, values]) if fast else rows)
        before = judged.take(slice(len(rows), None)) if fast else predictions
        found = _Found(rows, owner, before, judged.take(slice(len(rows))))
        valid = is_wanted(schema, before.classes[owner], found.after.classes)
        valid &= before.classes[owner] != REFUSED
        if not fast or (valid.all() and (before.classes == assumed).all()):
            return found.take(valid)
        # On the boundary, single precision can disagree with the model, so search again without it.
        again = np.union1d(owner[~valid], np.flatnonzero(before.classes != assumed))
        kept = found.take(~np.isin(owner, again))
        more = self._find(profile, feasible_set.take(again), None)
        rows = np.vstack([kept.values, more.values])
        owner = np.append(kept.owner, again[more.owner])
        both = _Found(rows, owner, before, kept.after.joined(more.after))
        return both.take(np.argsort(owner, kind="stable"))

    def _with_wanted_class(self, schema: Schema) -> Schema:
        if self.wanted is None:
            return schema
        wanted = class_position(self.wanted, schema.classes)
        if schema.favourable not in (None, wanted):
            raise InputError(
                "The wanted class is not the favourable one; set only one of wanted and favourable."
            )
        return replace(schema, favourable=wanted)

    def _reasons(self, rows: pd.DataFrame, classes: Ints, failed: Ints) -> pd.Series:
        """Return why each of the `failed` queries got no counterfactual."""
        reason = NOT_FOUND + (" within the constraints" if self._compiled.restrictive else "")
        reasons = np.full(len(failed), reason, dtype=object)
        reasons[classes[failed] == self._profile.schema.favourable] = ALREADY_WANTED
        if (refused := classes[failed] == REFUSED).any():
            why = self._model.refusals(rows.iloc[failed[refused]])
            reasons[refused] = np.where(why == "", "the model gave no probabilities", why)
        return pd.Series(reasons, index=rows.index[failed], dtype=str, name="reason")


def _apply_changes(
    given: pd.DataFrame,
    profile: Profile,
    found: Floats,
    queries: Floats,
    owner: Ints,
    nones: list[Hashable],
) -> tuple[pd.DataFrame, Bools]:
    """Return the `given` queries with only the changed cells replaced, and a mask of those."""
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
