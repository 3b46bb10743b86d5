"""Rank the features that held each rejected person back, against typical approved people.

A contribution is an interventional Shapley value of the score for the wanted class against the
decided one (Lundberg et al., 2020). The principal reasons are the most negative contributions.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.profile import Profile
from counterleak.core.random import stream
from counterleak.core.service import REFUSED, Predictions, Reasons
from counterleak.core.types import Floats
from counterleak.explainers.batch import Training, is_wanted, needs_explaining
from counterleak.explainers.reasons.background import typical_rows
from counterleak.explainers.reasons.features import features_of
from counterleak.explainers.reasons.sampling import PermutationShapley
from counterleak.models.structure.network import FastPredictor

MOST_REASONS = 4
# A contribution below this share of a person's largest is rounding error, or as good as none.
_NEGLIGIBLE = 1e-4
_LEAST_PROBABILITY = 1e-9
_CHECKED_ROWS = 64

# From encoded rows to the contribution of each feature.
Contributions = Callable[[Floats], Floats]


class ReasonRanker:
    """Find principal reasons. It keeps made-up typical rows, and none of the training rows."""

    def __init__(
        self,
        training: Training,
        fast: FastPredictor | None,
        one_hot: Iterable[Sequence[str]],
        seed: int,
    ) -> None:
        self._model, self._profile, self._fast = training.model, training.profile, fast
        self._seed, schema = seed, training.profile.schema
        self.features = features_of(schema.columns, one_hot)
        place = {name: n for n, each in enumerate(self.features) for name in each.columns}
        self._feature_of = np.array([place[name] for name in schema.columns])
        classes = np.arange(len(schema.classes))
        self._typical = {
            wanted: typical_rows(training, wanted, stream(seed, "background"))
            for wanted in classes[is_wanted(schema, REFUSED, classes)].tolist()
        }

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
        for pair in np.unique(np.column_stack([decided[asked], wanted]), axis=0).tolist():
            here = asked[(decided[asked] == pair[0]) & (wanted == pair[1])]
            found[here] = self._method(profile, *pair)(values[here])
        return found

    def background(self, wanted: int) -> Floats:
        """Return the typical rows that the model gives the class `wanted`, or all if none."""
        rows = self._typical[wanted]
        approved = self._model.predict_encoded(self._profile, rows).classes == wanted
        return rows[approved] if approved.any() else rows

    def _method(self, profile: Profile, decided: int, wanted: int) -> Contributions:
        score = partial(self._log_odds, profile, decided, wanted)
        rng = stream(self._seed, "permutations")
        return PermutationShapley(score, self.background(wanted), self._feature_of, rng)

    def _log_odds(self, profile: Profile, decided: int, wanted: int, values: Floats) -> Floats:
        probabilities = (self._fast or self._model).predict_encoded(profile, values).probabilities
        logs = np.log(probabilities[:, [wanted, decided]].astype(float).clip(_LEAST_PROBABILITY))
        return np.asarray(logs[:, 0] - logs[:, 1])
