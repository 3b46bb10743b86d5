"""The counterfactual distance attack (Pawelczyk, Lakkaraju and Neel, 2023).

Training moves the decision boundary, so a member's counterfactual lies at another distance than it
does under shadows that never saw the target.
"""

import numpy as np

from counterleak.attacks.membership.shadows import moments
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.profile import Profile
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats

# Per shadow, the targets it saw that are explained too. They only have to settle a sign.
_INSIDERS = 200


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    profile = outsider.profile.extended(targets.rows)
    saw = np.array([shadow.saw for shadow in outsider.shadows])
    asked = ~saw | (saw.cumsum(axis=1) <= _INSIDERS)
    distances = np.array(
        [
            _log_distances(shadow.service, profile, targets, chosen)
            for shadow, chosen in zip(outsider.shadows, asked, strict=True)
        ]
    )
    mean, spread = moments(distances, ~saw)
    # Which tail means member varies with the model and the explainer.
    direction = 1 if np.nansum(((distances - mean) / spread)[saw]) >= 0 else -1
    real = _log_distances(outsider.service, profile, targets, np.ones(len(targets), bool))
    return np.asarray(direction * (real - mean) / spread)


def _log_distances(service: Service, profile: Profile, targets: People, asked: Bools) -> Floats:
    """To each target's nearest counterfactual, or NaN if it got none."""
    queries = targets.rows[asked]
    answers = service.explain(queries)
    gaps = profile.distances(
        profile.encode(queries)[answers.answered], profile.encode(answers.counterfactuals)
    )
    distances = np.full(len(targets), np.nan)
    np.fmin.at(distances, np.flatnonzero(asked)[answers.answered], gaps.sum(axis=1))
    return np.asarray(np.log(distances + 1e-9))
