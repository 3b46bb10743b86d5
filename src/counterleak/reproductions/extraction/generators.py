"""CounteRGAN as its authors have it: one pass, and whatever comes out is the answer.

An audit's `countergan` keeps within the data's ranges, rounds, retries and drops what is not valid.
Each of those tells a random query something, and the extraction paper mentions none of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from counterleak.core.encoding import Layout
from counterleak.core.service import Answers, Predictions
from counterleak.explainers import CounteRGan
from counterleak.explainers.batch import Training
from counterleak.models.model import Model
from counterleak.nets.layers import Layers

if TYPE_CHECKING:
    from counterleak.nets.gan import GanTrainingSet

# The paper gives none. This is that of CounteRGAN's authors.
_BATCH = 256
# In standard deviations: further than a generator ever moves a row.
_UNBOUNDED = 1e6


@dataclass(eq=False)
class BareGan(CounteRGan):
    """For a model of two classes that reads real numbers only."""

    # As in `countergan-noisy`, or None for plain Adam.
    noise: float | None = None

    def _train(self, lesson: "GanTrainingSet", target: int, training: Training) -> Layers:
        from counterleak.nets.gan import train_generator

        far = np.full_like(lesson.high, _UNBOUNDED)
        free = lesson._replace(low=-far, high=far)
        return train_generator(free, self.steps, training.rng, self.noise, batch=_BATCH)

    def serve(self) -> "BareService":
        return BareService(self._model, self._space.layout, self._generators)


@dataclass(frozen=True, eq=False, repr=False)
class BareService:
    model: Model
    layout: Layout
    # By the class that each leads into.
    generators: Mapping[int, Layers]

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self.model.predict(rows)

    def explain(self, rows: pd.DataFrame) -> Answers:
        before, values = self.predict(rows), rows.to_numpy(float, copy=True)
        for target, generator in self.generators.items():
            asking = before.classes != target
            values[asking] += self.layout.spread * generator(self.layout.dense(values[asking]))
        found = pd.DataFrame(values, columns=rows.columns)
        return Answers(before, found, self.predict(found))
