"""Everyone the outsider knows of, as a sketch of the population that training was drawn from."""

import numpy as np
import pandas as pd

from counterleak.attacks.membership.units import standardised
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.margins import boundaries, leads
from counterleak.core.profile import Profile
from counterleak.core.service import REFUSED
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.neighbours import Neighbours


class KnownRecords:
    """The targets, followed by the reference rows, with the service's predictions for them."""

    def __init__(self, outsider: Outsider, targets: People) -> None:
        rows = targets.joined(outsider.reference).rows
        self.profile, self.values = Profile.with_values(outsider.schema, rows)
        self.standardised = standardised(self.profile)
        predictions = outsider.service.predict(rows)
        self.classes = predictions.classes
        scored = self.classes != REFUSED
        self._boundaries = boundaries(predictions)
        self.margins = self.margins_of(predictions.probabilities)

        # Only rows outside the favourable class are explained, so only rows in it can be an answer.
        favourable = outsider.schema.favourable
        answerable = scored if favourable is None else self.classes == favourable
        self.exposed: Ints = np.flatnonzero(answerable[: len(targets)])
        # Explainers such as NICE pass over training rows that the model gets wrong.
        self.mislabelled = np.zeros(len(rows), bool)
        if targets.labels is not None:
            self.mislabelled[: len(targets)] = targets.labels != self.classes[: len(targets)]

        # Per cell: minus the log of the share of rows, decided alike, that have the same value.
        alike = pd.DataFrame(self.values).assign(decided=self.classes)
        size = alike.groupby("decided").transform("size").to_numpy()
        counts = [
            alike.groupby(["decided", j], dropna=False).transform("size").to_numpy()
            for j in range(rows.shape[1])
        ]
        self.surprisal: Floats = np.log((size[:, None] + 1) / np.column_stack(counts))

    def margins_of(self, probabilities: Floats) -> Floats:
        """How far inside each class a row lies, in log-odds. Negative means outside."""
        return np.asarray(leads(probabilities) - self._boundaries)

    def is_outside(self, values: Floats, column: Ints | slice = slice(None)) -> Bools:
        """Whether each value lies beyond those of everyone in the crowd."""
        return np.asarray(
            (values < self.profile.low[column]) | (values > self.profile.high[column])
        )

    def nearest(self, points: Floats, decided: int, k: int) -> tuple[Floats, Ints]:
        among = np.flatnonzero(self.classes == decided)
        distances, found = Neighbours(self.profile, self.values[among]).nearest(points, k)
        return distances, among[found]
