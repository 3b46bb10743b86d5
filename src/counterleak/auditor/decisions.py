"""What the model decides for the holdout rows."""

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.outsider import People
from counterleak.core.results.findings import DecisionSummary
from counterleak.core.service import REFUSED
from counterleak.models.model import Model

# A few holdout rows with a new category are normal. More than this is a model that does not fit.
_MOST_REFUSED = 0.05
MAX_DECIDED = 20_000


def summarise_decisions(model: Model, holdout: People) -> DecisionSummary:
    holdout = holdout.take(np.arange(0, len(holdout), -(-len(holdout) // MAX_DECIDED)))
    decided = model.predict(holdout.rows).classes
    refused = decided == REFUSED
    if refused.mean() > _MOST_REFUSED:
        reason = pd.Series(model.refusals(holdout.rows[refused])).mode()[0]
        raise InputError(
            f"The model cannot score {refused.mean():.0%} of the holdout rows: "
            f"{reason or 'it gives no probabilities for them'}."
        )
    classes, favourable = model.schema.classes, model.schema.favourable
    shares = np.bincount(decided[~refused], minlength=len(classes)) / (~refused).sum()
    return DecisionSummary(
        rule=model.rule.describe(),
        favourable=None if favourable is None else classes[favourable],
        shares=dict(zip(classes, shares.tolist(), strict=True)),
        rejected=None if favourable is None else float(1 - shares[favourable]),
        refused=float(refused.mean()),
        accuracy=None if holdout.labels is None else float((decided == holdout.labels).mean()),
    )
