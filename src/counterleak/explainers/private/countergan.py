"""CounteRGAN with a differential privacy guarantee."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.explainers.batch import Training
from counterleak.explainers.countergan import CounteRGan
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.explainers.private.state import Generator, Weights
from counterleak.models.model import Model
from counterleak.nets.layers import Layers
from counterleak.privacy.accounting import sgd_spend
from counterleak.privacy.results import Unit

if TYPE_CHECKING:
    from counterleak.explainers._search.gan import GanTrainingSet

# The largest expected number of real rows in one step of the discriminators, over all classes.
_BATCH = 512


@dataclass(eq=False)
class CounteRGanDp(CounteRGan, PrivateExplainer):
    """Train CounteRGAN with DP-SGD on the discriminator, which alone reads training rows.

    The generator's inputs and all scales come from a private synthetic table. Each row trains only
    the discriminator of its own decided class, so the classes share one budget.

    Examples
    --------
    >>> from counterleak.explainers import CounteRGanDp
    >>> CounteRGanDp(epsilon=2).spec
    'countergan-dp:epsilon=2'
    """

    name = "countergan-dp"
    table_share = 0.5
    # Its ranges and categories are those of synthetic rows, so none identifies a person.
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
            spent, steps = self._learnt.spends, whole_rounds(self.steps)
            spend = sgd_spend("DP-SGD", spent, self.epsilon, rate, steps)
            self._learnt = self._learnt.model_copy(update={"spends": (*spent, spend)})
            # Hidden columns get the same filler as the synthetic rows, or they would tell the
            # discriminator which rows are real. Each row's is drawn independently of the others.
            filler = np.random.default_rng().choice(training.values, len(self._real))
            hidden = self._learnt.table.hidden
            self._values = np.where(hidden, filler, training.profile.encode(self._real))
            self._decided = training.model.predict(self._real).classes
        super()._learn(training)

    def _train(self, data: "GanTrainingSet", target: int, training: Training) -> Layers:
        from counterleak.explainers._search.gan import PrivateRows, train_generator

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
        # Estimate the class's size from the synthetic table, because the true size is not private.
        size = self._learnt.table.about_rows * np.mean(training.predictions.classes == target)
        divisor = max(spend.sampling_rate * size, 1)
        private_rows = PrivateRows(
            len(real), lambda rows: self._space.points(real[rows]), spend, divisor
        )
        layers = train_generator(data, self.steps, training.rng, private_rows=private_rows)
        trained = Generator(target=target, centre=centre, network=Weights.of(layers))
        generators = (*self._learnt.generators, trained)
        self._learnt = self._learnt.model_copy(update={"generators": generators})
        return layers
