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
# The noise grows where the wanted class has fewer rows than this, up to the second factor.
_USUAL_ROWS, _MOST_FOR_FEW_ROWS = 3_000, 1.8
_MOST_LOSS = 0.13
_NUDGED_ROWS, _NUDGED_FEATURES = 32, 12
# A nudge, as a share of the column's range.
_NUDGE = 1e-3


def retraining_noise(error: float, is_smooth: bool, wanted_rows: float) -> float:
    """Return the scale of the logistic noise that retraining adds to a margin.

    `error` is the student's mean error in logits, and `wanted_rows` the size of the wanted class.
    """
    base, slope = _SMOOTH if is_smooth else _STEPPED
    size = np.clip((_USUAL_ROWS / max(wanted_rows, 1)) ** 0.15, 1, _MOST_FOR_FEW_ROWS)
    return float(size * (base + slope * min(error, 1.0)))


def retraining_loss(error: float, is_smooth: bool) -> float:
    """Return the share of a plan's gain that retraining may take back.

    The search prefers the features whose slopes a network happens to exaggerate.
    """
    return min(error, _MOST_LOSS) if is_smooth else 0.0


def is_smooth(training: Training, features: Sequence[Feature]) -> bool:
    """Return whether the model responds to every small change of an amount, as no tree does."""
    if training.model.network_weights is not None:
        return True
    doubtful = np.argsort(training.predictions.probabilities.max(axis=1), kind="stable")
    rows = training.values[doubtful[:_NUDGED_ROWS]]
    trials: list[Floats] = [rows]
    for amount in [each for each in features if isinstance(each, Amount)]:
        step = _NUDGE * np.ptp(amount.targets)
        # The next value of a coarse column is often across a tree's cut.
        if step < 10**-amount.decimals or len(trials) > _NUDGED_FEATURES:
            continue
        nudged, own = rows.copy(), amount.amounts(rows)
        step = np.fmin(step, 10**-amount.decimals * np.ceil(step / 10 ** (1 - amount.decimals)))
        nudged[:, amount.columns[0]] += np.where(own > amount.usual[0], -step, step) * np.isfinite(
            own
        )
        trials.append(nudged)
    scores = training.predict(np.vstack(trials)).probabilities.reshape(len(trials), len(rows), -1)
    moved = np.asarray(~same(np.array(trials[1:]).reshape(-1, *rows.shape), rows).all(axis=2))
    responded = moved & (scores[1:] != scores[0]).any(axis=2)
    used = responded.any(axis=1)
    return bool(used.any() and responded[used].sum() > 0.97 * moved[used].sum())
