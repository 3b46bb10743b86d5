"""The counterfactual distance attack (Pawelczyk, Lakkaraju and Neel, 2023).

Training on a row moves the decision boundary. A member's counterfactual therefore lies at a
different distance than it does under shadow models that were not trained on that row.
"""

import numpy as np

from counterleak.attacks.membership.shadows import moments
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.profile import Profile
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats

# How many of each shadow's own members are explained. They only decide the sign of the score.
_MEMBERS_EXPLAINED = 200


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """Return each target's log distance as a z-score against shadows that did not train on it."""
    profile = outsider.profile.extended(targets.rows)
    saw = np.array([shadow.saw for shadow in outsider.shadows])
    asked = ~saw | (saw.cumsum(axis=1) <= _MEMBERS_EXPLAINED)
    distances = np.array(
        [
            _log_distances(shadow.service, profile, targets, chosen)
            for shadow, chosen in zip(outsider.shadows, asked, strict=True)
        ]
    )
    mean, spread = moments(distances, ~saw)
    # Whether members lie nearer or further depends on the model and the explainer.
    direction = 1 if np.nansum(((distances - mean) / spread)[saw]) >= 0 else -1
    real = _log_distances(outsider.service, profile, targets, np.ones(len(targets), bool))
    return np.asarray(direction * (real - mean) / spread)


def _log_distances(service: Service, profile: Profile, targets: People, asked: Bools) -> Floats:
    """Return the log distance to each target's nearest counterfactual, or NaN if it got none."""
    queries = targets.rows[asked]
    answers = service.explain(queries)
    steps = profile.distances(
        profile.encode(queries)[answers.answered], profile.encode(answers.counterfactuals)
    )
    distances = np.full(len(targets), np.nan)
    np.fmin.at(distances, np.flatnonzero(asked)[answers.answered], steps.sum(axis=1))
    return np.asarray(np.log(distances + 1e-9))
