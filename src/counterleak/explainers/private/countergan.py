"""CounteRGAN with noise: as the extraction paper has it, and in a form that has a guarantee."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.explainers.batch import Training
from counterleak.explainers.countergan import CounteRGan
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.explainers.private.state import Generator, Weights
from counterleak.explainers.settings import check_weight
from counterleak.models.model import Model
from counterleak.nets.layers import Layers
from counterleak.privacy.accounting import sgd_spend
from counterleak.privacy.results import Unit

if TYPE_CHECKING:
    from counterleak.explainers._search.gan import GanTrainingSet

# The real rows of all classes that one step of the discriminator sees, on average, at most.
_BATCH = 512


@dataclass(eq=False)
class CounteRGanNoisy(CounteRGan):
    """DP-Adam on the generator, with gradients clipped to 1 and `noise` times that added.

    It has no epsilon. The discriminator reads the training rows without noise, so one row can sway
    every one of the gradients that are clipped.
    """

    name = "countergan-noisy"

    noise: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_weight("noise", self.noise)

    def _train(self, lesson: "GanTrainingSet", target: int, training: Training) -> Layers:
        from counterleak.explainers._search.gan import train_generator

        return train_generator(lesson, self.steps, training.rng, noise=float(self.noise))


@dataclass(eq=False)
class CounteRGanDp(CounteRGan, PrivateExplainer):
    """DP-SGD on the discriminator, which alone reads training rows.

    The generator's inputs and all scales come from a private synthetic table. Each row teaches only
    the discriminator of its own decided class, so the classes share one budget.
    """

    name = "countergan-dp"
    table_share = 0.5
    # Its ranges and categories are those of synthetic rows, so none is one person's.
    keeps_to_common_values = False

    def _fit_rows(self, model: Model, rows: pd.DataFrame, unit: Unit) -> Self:
        self._real = rows
        try:
            return super()._fit_rows(model, rows, unit)
        finally:
            for name in ("_real", "_values", "_decided"):
                vars(self).pop(name, None)

    def _learn(self, training: Training) -> None:
        if self.saved is None:
            from counterleak.explainers._search.gan import whole_rounds

            rate = min(_BATCH / self._learnt.table.about_rows, 0.25)
            spend = sgd_spend(
                "DP-SGD", self._learnt.spends, self.epsilon, rate, whole_rounds(self.steps)
            )
            self._learnt = self._learnt.model_copy(update={"spends": (*self._learnt.spends, spend)})
            self._values = training.profile.encode(self._real)
            self._decided = training.model.predict(self._real).classes
        super()._learn(training)

    def _train(self, lesson: "GanTrainingSet", target: int, training: Training) -> Layers:
        from counterleak.explainers._search.gan import Secret, train_generator

        centre = tuple(self._space.layout.centre.tolist())
        if self.saved is not None:
            for each in self.saved.generators:
                if each.target == target and np.allclose(each.centre, centre):
                    return each.network.layers
            raise InputError(
                f"This {self.name} was saved for another model or decision; fit it again."
            )

        real = self._values[self._decided == target]
        spend = self._learnt.spends[-1]
        # The class's size, as the synthetic table has it. The true one is not paid for.
        size = self._learnt.table.about_rows * np.mean(training.predictions.classes == target)
        secret = Secret(
            len(real),
            lambda rows: self._space.points(real[rows]),
            spend,
            max(spend.sampling_rate * size, 1),
        )
        layers = train_generator(lesson, self.steps, training.rng, secret=secret)
        made = Generator(target=target, centre=centre, network=Weights.of(layers))
        self._learnt = self._learnt.model_copy(
            update={"generators": (*self._learnt.generators, made)}
        )
        return layers
