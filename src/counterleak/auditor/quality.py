"""What the model decides, and how useful the explanations are to the people who get them."""

import numpy as np
import pandas as pd

from counterleak.auditor.copies import has_twin
from counterleak.auditor.subject import Subject
from counterleak.core.errors import InputError
from counterleak.core.profile import Profile, same
from counterleak.core.results import DecisionSummary, Quality
from counterleak.core.service import REFUSED, Answers

# A few holdout rows with a new category are normal. More than this is a model that does not fit.
_MOST_REFUSED = 0.05


def summarise_decisions(subject: Subject) -> DecisionSummary:
    model, holdout = subject.model, subject.holdout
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


def measure_quality(subject: Subject, queries: pd.DataFrame, answers: Answers) -> Quality:
    schema, found, name = subject.model.schema, answers.counterfactuals, subject.explainer.spec
    owed = int(np.sum(answers.predictions.classes != schema.favourable))
    validity = len(np.unique(answers.answered)) / owed if owed else None
    if not len(found):
        return Quality(name, owed, validity, None, None, None)
    profile = Profile.of(schema, subject.train.rows).extended(queries, found)
    before, after = profile.encode(queries)[answers.answered], profile.encode(found)
    return Quality(
        explainer=name,
        queries=owed,
        validity=validity,
        changed_features=float((~same(before, after)).sum(axis=1).mean()),
        distance=float(profile.gaps(before, after).sum(axis=1).mean()),
        copies_of_training_rows=float(has_twin(schema, found, subject.train.rows).mean()),
    )
