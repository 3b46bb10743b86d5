"""Estimate how much retraining changes a model's margins, without any training row.

What an additive student cannot explain is partly noise. The constants were fitted to refits of
boosted trees, forests, networks and linear models on 90% of 8,000 rows, on four tables.
"""

from collections.abc import Sequence

import numpy as np

from counterleak.core.profile import same
from counterleak.core.types import Floats
from counterleak.explainers._recourse.features import Amount, Feature
from counterleak.explainers.batch import Training

# The noise of an additive model, and what each logit of the student's mean error adds. A network
# draws its bends anew in each training, whereas most of those of an ensemble of trees come back.
_SMOOTH, _STEPPED = (0.1, 0.8), (0.15, 0.12)
_USUAL_ROWS = 8_000
_NUDGED_ROWS, _NUDGED_FEATURES = 32, 12


def retraining_noise(error: float, is_smooth: bool, rows: int) -> float:
    """Return the scale of the logistic noise that retraining on `rows` rows adds to a margin."""
    base, slope = _SMOOTH if is_smooth else _STEPPED
    size = np.clip((_USUAL_ROWS / max(rows, 1)) ** 0.2, 0.65, 1.3)
    return float(size * (base + slope * min(error, 1.0)))


def is_smooth(training: Training, features: Sequence[Feature]) -> bool:
    """Return whether the model responds to every small change of an amount, as no tree does."""
    if training.model.network_weights is not None:
        return True
    doubtful = np.argsort(training.predictions.probabilities.max(axis=1), kind="stable")
    rows = training.values[doubtful[:_NUDGED_ROWS]]
    amounts = [each for each in features if isinstance(each, Amount)][:_NUDGED_FEATURES]
    trials: list[Floats] = [rows]
    for amount in amounts:
        nudged, own = rows.copy(), amount.amounts(rows)
        step = np.fmax(10**-amount.decimals, 1e-4 * np.ptp(amount.targets))
        nudged[:, amount.columns[0]] += np.where(own > amount.usual[0], -step, step) * np.isfinite(
            own
        )
        trials.append(nudged)
    scores = training.predict(np.vstack(trials)).probabilities.reshape(len(trials), len(rows), -1)
    moved = ~same(np.array(trials[1:]).reshape(-1, *rows.shape), rows).all(axis=2)
    responded = moved & (scores[1:] != scores[0]).any(axis=2)
    used = responded.any(axis=1)
    return bool(used.any() and responded[used].sum() > 0.97 * moved[used].sum())
