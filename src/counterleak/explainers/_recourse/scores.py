"""Put any model's predictions on one scale: logits whose largest is the decided class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from counterleak.core.schema import class_position
from counterleak.core.service import REFUSED, Predictions
from counterleak.core.types import Bools, Floats
from counterleak.models.model import Model

# Margins are cut off here, because a forest or a model that gives only labels can be certain.
MAX_MARGIN = 10.0
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Scale:
    """Logits that are shifted so that the decision boundary lies where two of them are equal."""

    # The class that has a threshold, and the logit of that threshold.
    threshold: tuple[int, float] | None
    # Whether the model is always certain, so that its margins say nothing of distance.
    is_hard: bool

    @classmethod
    def of(cls, model: Model, predictions: Predictions) -> Self:
        """Take the threshold from the rule, or from `predictions` if the model has its own."""
        rule, classes = model.rule, model.schema.classes
        scored, threshold = predictions.take(predictions.classes != REFUSED), None
        if rule.threshold is not None:
            threshold = class_position(rule.class_, classes), float(_logit(rule.threshold))
        elif len(classes) == 2 and (scored.probabilities.argmax(axis=1) != scored.classes).any():
            cut = np.quantile(scored.probabilities[:, 1], np.mean(scored.classes == 0))
            threshold = 1, float(_logit(float(cut)))
        return cls(threshold, bool(np.isin(scored.probabilities, (0, 1)).all()))

    def logits(self, predictions: Predictions) -> Floats:
        """Return a logit for each row and class. A refused row has NaN."""
        logits = np.log(np.maximum(predictions.probabilities, _LEAST_PROBABILITY), dtype=float)
        if self.threshold is not None:
            position, cut = self.threshold
            rival = np.delete(logits, position, axis=1).max(axis=1)
            logits[:, position] = rival + _logit(predictions.probabilities[:, position]) - cut
        return logits

    def margins(self, predictions: Predictions, wanted: Bools) -> Floats:
        """Return the lead of each row's best `wanted` class over every other class."""
        logits = self.logits(predictions)
        best = np.where(wanted, logits, -np.inf).argmax(axis=1)
        is_best = best[:, None] == np.arange(logits.shape[1])
        lead = logits[is_best] - np.where(is_best, -np.inf, logits).max(axis=1)
        return np.asarray(lead.clip(-MAX_MARGIN, MAX_MARGIN))


def _logit(probability: Floats | float) -> Floats:
    inside = np.clip(np.asarray(probability, float), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(np.log(inside / (1 - inside)))
