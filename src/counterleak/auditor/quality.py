"""How useful the explanations are to the people who get them."""

import numpy as np
import pandas as pd

from counterleak.auditor.subject import Subject
from counterleak.auditor.twins import has_twin
from counterleak.core.profile import Profile, same
from counterleak.core.results.quality import Quality
from counterleak.core.service import Answers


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
