"""Rank the features that held each rejected person back, against typical approved people.

A contribution is an interventional Shapley value of the score for the wanted class against the
decided one (Lundberg et al., 2020). The principal reasons are the most negative contributions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from counterleak.constraints.specification import Constraints
from counterleak.core.errors import InputError
from counterleak.core.profile import Profile
from counterleak.core.random import stream
from counterleak.core.service import REFUSED, Predictions, Reasons
from counterleak.core.types import Floats
from counterleak.explainers.batch import Training, is_wanted, needs_explaining
from counterleak.explainers.reasons.background import typical_rows
from counterleak.explainers.reasons.features import features_of
from counterleak.explainers.reasons.linear import LinearShapley
from counterleak.explainers.reasons.sampling import PermutationShapley
from counterleak.explainers.reasons.trees import TreeShapley
from counterleak.models.model import Model
from counterleak.models.structure.network import FastPredictor

MOST_REASONS = 4
# A contribution below this share of a person's largest is rounding error, or as good as none.
_NEGLIGIBLE = 1e-4
_LEAST_PROBABILITY = 1e-9
_CHECKED_ROWS = 64

# From encoded rows to the contribution of each feature.
Contributions = Callable[[Profile, Floats], Floats]


class ReasonRanker:
    """Find principal reasons. It keeps made-up typical rows, and none of the training rows."""

    def __init__(
        self,
        training: Training,
        fast: FastPredictor | None,
        constraints: Constraints,
        dtypes: Sequence[Any],
        seed: int,
    ) -> None:
        self._model, self._profile, self._fast = training.model, training.profile, fast
        self._dtypes, self._seed, schema = dtypes, seed, training.profile.schema
        self.features = features_of(schema, constraints)
        place = {name: n for n, each in enumerate(self.features) for name in each.columns}
        self._feature_of = np.array([place[name] for name in schema.columns])
        classes = np.arange(len(schema.classes))
        self._typical = {
            wanted: typical_rows(training, wanted, stream(seed, "background"))
            for wanted in classes[is_wanted(schema, REFUSED, classes)].tolist()
        }
        # By decided and wanted class, the methods that have been needed so far.
        self._exact: dict[tuple[int, int], Contributions | None] = {}
        self._sampled: dict[tuple[int, int], Contributions] = {}

    def rank(self, rows: pd.DataFrame, predictions: Predictions) -> Reasons:
        """Return the principal reasons of `rows`, for which the model made `predictions`."""
        contributions = self.contributions(rows, predictions)
        worst = np.argsort(contributions, axis=1, kind="stable")[:, :MOST_REASONS]
        sizes = np.take_along_axis(contributions, worst, axis=1)
        owner, place = np.nonzero(sizes < _NEGLIGIBLE * sizes[:, :1].clip(max=0))
        named = worst[owner, place]
        values = np.empty(len(owner), object)
        for n in np.unique(named).tolist():
            values[named == n] = self.features[n].values(rows)[owner[named == n]]
        names = np.fromiter((each.name for each in self.features), object)
        return Reasons(owner, names[named], values, sizes[owner, place])

    def rank_for_outsiders(self, rows: pd.DataFrame, predictions: Predictions) -> Reasons:
        """Do as `rank` does, but withhold the contributions, as a service must."""
        return self.rank(rows, predictions).without_contributions()

    def rank_later(self, rows: pd.DataFrame, predictions: Predictions) -> Reasons:
        """Do as `rank` does, unless the user has refitted the model in place since it predicted."""
        if len(some := rows.iloc[:_CHECKED_ROWS]):
            now = self._model.predict_encoded(*self._profile.covering(some)).probabilities
            if not np.allclose(now, predictions.probabilities[: len(now)], 0, 0.01, equal_nan=True):
                raise InputError("The model has changed since these queries; explain them again.")
        return self.rank(rows, predictions)

    def contributions(self, rows: pd.DataFrame, predictions: Predictions) -> Floats:
        """Return every feature's contribution for each row, or zeros if it needs no explaining."""
        profile, values = self._profile.covering(rows)
        schema, decided = profile.schema, predictions.classes
        found = np.zeros((len(rows), len(self.features)))
        if not len(asked := np.flatnonzero(needs_explaining(schema, decided))):
            return found
        # Of several classes that would do, the person is compared with the most probable.
        allowed = is_wanted(schema, decided[asked, None], np.arange(len(schema.classes)))
        wanted = np.where(allowed, predictions.probabilities[asked], -1).argmax(axis=1)
        for before, after in set(zip(decided[asked].tolist(), wanted.tolist(), strict=True)):
            here = asked[(decided[asked] == before) & (wanted == after)]
            found[here] = self._between(before, after, profile, values[here])
        return found

    def background(self, wanted: int) -> Floats:
        """Return the typical rows that the model gives the class `wanted`, or all if none."""
        rows = self._typical[wanted]
        classes = self._model.predict_encoded(self._profile, rows).classes
        usable = (classes == wanted, classes != REFUSED)
        return next((rows[each] for each in usable if each.any()), rows)

    def _between(self, decided: int, wanted: int, profile: Profile, values: Floats) -> Floats:
        """Return exact contributions where the model and the row allow, and otherwise estimates."""
        if (decided, wanted) not in self._exact:
            self._exact[decided, wanted] = self._exact_method(decided, wanted)
        exact, shape = self._exact[decided, wanted], (len(values), len(self.features))
        found = exact(profile, values) if exact else np.full(shape, np.nan)
        if (rest := np.isnan(found[:, 0])).any():
            if (decided, wanted) not in self._sampled:
                self._sampled[decided, wanted] = PermutationShapley(
                    partial(_log_odds, self._fast or self._model, decided, wanted),
                    self._profile,
                    self.background(wanted),
                    self._feature_of,
                    stream(self._seed, "permutations"),
                )
            found[rest] = self._sampled[decided, wanted](profile, values[rest])
        return found

    def _exact_method(self, decided: int, wanted: int) -> Contributions | None:
        classes = np.eye(len(self._profile.schema.classes))
        # Two classes have one score, which is that of the second.
        direction = (classes[wanted] - classes[decided])[1 if len(classes) == 2 else 0 :]
        known = self._model, self._profile
        # A linear model needs only the columns' means, which all the typical rows keep best.
        return TreeShapley.of(
            *known, self.background(wanted), self._feature_of, direction, self._dtypes
        ) or LinearShapley.of(*known, self._typical[wanted], self._feature_of, direction)

    def __getstate__(self) -> dict[str, Any]:
        # The methods hold local functions, which cannot be pickled, and are quick to build again.
        return vars(self) | {"_exact": {}, "_sampled": {}}


def _log_odds(
    model: Model | FastPredictor, decided: int, wanted: int, profile: Profile, values: Floats
) -> Floats:
    probabilities = model.predict_encoded(profile, values).probabilities
    logs = np.log(probabilities[:, [wanted, decided]].astype(float).clip(_LEAST_PROBABILITY))
    return np.asarray(logs[:, 0] - logs[:, 1])
